/* Optional annotations for programs that fragtrace traces. For C and C++.
 *
 * Include this file and link nothing: the functions come from the tracer, and each call does
 * nothing when the program is not traced. Other languages look the same names up at run time, as
 * dlsym(RTLD_DEFAULT, name) does.
 *
 * Any thread may call them. They leave errno alone, copy the text that they are given, and never
 * read or write through `pool` or `address`. A call that makes no sense, such as a second return of
 * one segment, is reported and otherwise ignored.
 *
 * This file is under the MIT licence; copy it into your project if that is convenient.
 */
#ifndef FRAGTRACE_H
#define FRAGTRACE_H

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

/* An executable that is not position-independent settles a weak symbol when it is linked, unless
 * the compiler goes through the global offset table. Where it does not, ask the loader instead. */
#if defined(FRAGTRACE_DEFINING)
#define FRAGTRACE_API __attribute__((visibility("default")))
#elif defined(__PIC__)
#define FRAGTRACE_API __attribute__((weak, visibility("default")))
#elif (defined(__x86_64__) || defined(__i386__)) && !defined(__clang__) && __GNUC__ >= 7
#define FRAGTRACE_API __attribute__((weak, noplt, visibility("default")))
#else
#define FRAGTRACE_API
#define FRAGTRACE_USE_DLSYM
#endif

/* Takes a snapshot with this label, and returns once it is taken. */
FRAGTRACE_API void fragtrace_mark(const char *label);

/* Starts describing a pool. `pool` is any value that tells it from the other pools that exist at
 * the same time; its address is the usual choice. `capacity_bytes` is what it holds, in use or
 * not. */
FRAGTRACE_API void fragtrace_pool_create(const void *pool, const char *name, size_t capacity_bytes);

/* Ends a pool and the blocks in it. Segments that are still out count as never returned. */
FRAGTRACE_API void fragtrace_pool_destroy(const void *pool);

/* The pool has grown or shrunk, and now holds `capacity_bytes`. No other call changes that. */
FRAGTRACE_API void fragtrace_pool_resize(const void *pool, size_t capacity_bytes);

/* The pool has handed out a segment (a buffer) for the first time. */
FRAGTRACE_API void fragtrace_pool_segment_fresh(const void *pool, const void *address,
                                                size_t size_bytes);

/* The pool has handed out a segment that it had got back. */
FRAGTRACE_API void fragtrace_pool_segment_reused(const void *pool, const void *address,
                                                 size_t size_bytes);

/* A segment goes back, and the blocks inside it end. Call this before another thread can take
 * it. */
FRAGTRACE_API void fragtrace_pool_segment_return(const void *pool, const void *address);

/* A block has been allocated from the pool, inside one of its segments or not. */
FRAGTRACE_API void fragtrace_pool_alloc(const void *pool, const void *address, size_t size_bytes);

/* A block is freed. Call this before another thread can allocate it. */
FRAGTRACE_API void fragtrace_pool_free(const void *pool, const void *address);

#ifdef __cplusplus
}
#endif

/* The rest makes each call conditional on the tracer being there. */
#ifndef FRAGTRACE_DEFINING

#ifdef FRAGTRACE_USE_DLSYM
#include <dlfcn.h>
#include <errno.h>

/* `*cache` starts as null, and points to itself once the function is known to be absent. */
static __inline__ int fragtrace_find(void **cache, const char *name, void *function)
{
    static void *default_scope; /* RTLD_DEFAULT, which needs _GNU_SOURCE */
    /* dlsym may allocate, and the caller may be the program's own malloc. */
    static __thread volatile int looking;
    void *found = __atomic_load_n(cache, __ATOMIC_RELAXED);
    if (!found) {
        int saved_errno = errno;
        if (looking)
            return 0;
        looking = 1;
        found = dlsym(default_scope, name);
        if (!found) {
            dlerror();
            found = cache;
        }
        looking = 0;
        __atomic_store_n(cache, found, __ATOMIC_RELAXED);
        errno = saved_errno;
    }
    __builtin_memcpy(function, &found, sizeof found);
    return found != cache;
}

#define FRAGTRACE_CALL(name, arguments) \
    static void *cache; \
    __typeof__(&name) function; \
    if (fragtrace_find(&cache, #name, &function)) \
    function arguments
#else
#define FRAGTRACE_CALL(name, arguments) \
    if (name) \
    name arguments
#endif

/* The empty statement prevents a tail call, which would drop the caller from the stack. */
#define FRAGTRACE_IF_TRACED(name, parameters, arguments) \
    static __inline__ __attribute__((always_inline)) void name##_if_traced parameters \
    { \
        FRAGTRACE_CALL(name, arguments); \
        __asm__ __volatile__(""); \
    }

FRAGTRACE_IF_TRACED(fragtrace_mark, (const char *label), (label))
FRAGTRACE_IF_TRACED(fragtrace_pool_create, (const void *p, const char *name, size_t n),
                    (p, name, n))
FRAGTRACE_IF_TRACED(fragtrace_pool_destroy, (const void *p), (p))
FRAGTRACE_IF_TRACED(fragtrace_pool_resize, (const void *p, size_t n), (p, n))
FRAGTRACE_IF_TRACED(fragtrace_pool_segment_fresh, (const void *p, const void *a, size_t n),
                    (p, a, n))
FRAGTRACE_IF_TRACED(fragtrace_pool_segment_reused, (const void *p, const void *a, size_t n),
                    (p, a, n))
FRAGTRACE_IF_TRACED(fragtrace_pool_segment_return, (const void *p, const void *a), (p, a))
FRAGTRACE_IF_TRACED(fragtrace_pool_alloc, (const void *p, const void *a, size_t n), (p, a, n))
FRAGTRACE_IF_TRACED(fragtrace_pool_free, (const void *p, const void *a), (p, a))

#define fragtrace_mark(label) fragtrace_mark_if_traced(label)
#define fragtrace_pool_create(p, name, n) fragtrace_pool_create_if_traced(p, name, n)
#define fragtrace_pool_destroy(p) fragtrace_pool_destroy_if_traced(p)
#define fragtrace_pool_resize(p, n) fragtrace_pool_resize_if_traced(p, n)
#define fragtrace_pool_segment_fresh(p, a, n) fragtrace_pool_segment_fresh_if_traced(p, a, n)
#define fragtrace_pool_segment_reused(p, a, n) fragtrace_pool_segment_reused_if_traced(p, a, n)
#define fragtrace_pool_segment_return(p, a) fragtrace_pool_segment_return_if_traced(p, a)
#define fragtrace_pool_alloc(p, a, n) fragtrace_pool_alloc_if_traced(p, a, n)
#define fragtrace_pool_free(p, a) fragtrace_pool_free_if_traced(p, a)

#endif
#endif
