/* The mapping calls. Each hook makes the system call itself and records it under the process lock,
 * so that records are in the kernel's order. */
#ifndef PRELOAD_SHIM_HOOKS_SEGMENTS_H
#define PRELOAD_SHIM_HOOKS_SEGMENTS_H

#include <stdarg.h>

#include "preload/wire/sys.h"
#include "schema/trace_format.h"

struct mapping_call {
    struct caller caller;
    enum trace_tag tag;
    long arguments[5];
    uint64_t offset; /* of mmap */
};

/* Finds the mapping functions of other libraries, to which segments_forward passes a call on. */
void segments_find(void);
long segments_forward(struct mapping_call *call);

/* As in hooks.h, for libc's mapping stubs, which its malloc and pthread_create call directly. */
bool segments_redirect(void);

#define MAPPING_CALL(tag, offset, ...) (&(struct mapping_call){CALLER, tag, {__VA_ARGS__}, offset})

/* Defines the six functions with the given linkage, name prefix and way to make the call. */
/* NOLINTBEGIN(bugprone-macro-parentheses): `linkage` is no expression */
#define MAPPING_FUNCTIONS(linkage, prefix, make) \
    linkage void *prefix##mmap64(void *address, size_t size, int prot, int flags, int fd, \
                                 off64_t offset) \
    { \
        return (void *)make( \
            MAPPING_CALL(TRACE_MMAP, offset, (long)address, size, prot, flags, fd)); \
    } \
    linkage void *prefix##mmap(void *address, size_t size, int prot, int flags, int fd, \
                               off_t offset) \
    { \
        return (void *)make(MAPPING_CALL(TRACE_MMAP, (unsigned long)offset, (long)address, size, \
                                         prot, flags, fd)); \
    } \
    linkage int prefix##munmap(void *address, size_t size) \
    { \
        return (int)make(MAPPING_CALL(TRACE_MUNMAP, 0, (long)address, size)); \
    } \
    linkage int prefix##mprotect(void *address, size_t size, int prot) \
    { \
        return (int)make(MAPPING_CALL(TRACE_MPROTECT, 0, (long)address, size, prot)); \
    } \
    linkage int prefix##madvise(void *address, size_t size, int advice) \
    { \
        return (int)make(MAPPING_CALL(TRACE_MADVISE, 0, (long)address, size, advice)); \
    } \
    linkage void *prefix##mremap(void *address, size_t size, size_t new_size, int flags, ...) \
    { \
        va_list rest; \
        va_start(rest, flags); \
        void *target = flags & (MREMAP_FIXED | MREMAP_DONTUNMAP) ? va_arg(rest, void *) : NULL; \
        va_end(rest); \
        return (void *)make( \
            MAPPING_CALL(TRACE_MREMAP, 0, (long)address, size, new_size, flags, (long)target)); \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

#endif
