/* Calls that create a file or a System V segment, which can keep memory in RAM unmapped. They are
 * rebound in libc, not exported, and only to learn their call stacks. The recorder finds out what a
 * descriptor is, so the program makes no new kind of system call. dlclose is rebound with them. */
#include <fcntl.h>
#include <stdio.h>

#include "preload/shim/hooks/hooks.h"
#include "preload/shim/hooks/shapes.h"
#include "preload/shim/scripts/readable.h"

static void emit_resource(struct caller caller, struct ring_resource body)
{
    if (process.image != NULL)
        emit_record(&caller, RING_RESOURCE, &body, sizeof body);
}

static bool creates(size_t flags)
{
    return (flags & O_CREAT) || (flags & O_TMPFILE) == O_TMPFILE;
}

/* For a function that returns a number, which is negative for a failure. */
#define ACQUIRING(name, wanted, ...) \
    HOOK(name) \
    { \
        if (!(wanted)) \
            return real_##name(a, b, c, d); \
        void *result = real_##name(a, b, c, d); \
        int number = (int)(intptr_t)result; \
        if (number >= 0) \
            emit_resource(CALLER, (struct ring_resource){__VA_ARGS__}); \
        return result; \
    }

#define OPENING(name, wanted) ACQUIRING(name, wanted, RING_RESOURCE_FILE, number, 0)

#define STREAMING(name, wanted) \
    HOOK(name) \
    { \
        FILE *stream = real_##name(a, b, c, d); \
        if (stream != NULL && (wanted)) \
            emit_resource(CALLER, (struct ring_resource){RING_RESOURCE_FILE, stream->_fileno, 0}); \
        return stream; \
    }

#define RESOURCES(X) \
    X(ACQUIRING, shmget, true, RING_RESOURCE_SEGMENT, number, 0) \
    X(OPENING, memfd_create, true) \
    X(OPENING, shm_open, true) \
    X(OPENING, open, creates(b)) \
    X(OPENING, open64, creates(b)) \
    X(OPENING, openat, creates(c)) \
    X(OPENING, openat64, creates(c)) \
    X(OPENING, mkstemp, true) \
    X(OPENING, mkstemp64, true) \
    X(OPENING, mkostemp, true) \
    X(OPENING, mkostemp64, true) \
    X(STREAMING, tmpfile, true) \
    X(STREAMING, tmpfile64, true) \
    X(STREAMING, fopen, *(const char *)b != 'r') \
    X(STREAMING, fopen64, *(const char *)b != 'r')

#define DEFINE(shape, ...) shape(__VA_ARGS__)
#define LIST(shape, name, ...) BINDING(name),

RESOURCES(DEFINE)

/* The loader unmaps with system calls of its own. */
HOOK(dlclose)
{
    struct withdrawal *withdrawal = withdrawal_begin(0, SIZE_MAX);
    void *result = real_dlclose(a, b, c, d);
    withdrawal_end(withdrawal);
    return result;
}

void resources_redirect(void)
{
    static const struct binding bindings[] = {RESOURCES(LIST) BINDING(dlclose)};
    patch_glibc(bindings, COUNT_OF(bindings));
}
