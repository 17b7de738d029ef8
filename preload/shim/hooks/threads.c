/* The lives of threads: who creates each, its name, and whether it is joined or detached.
 *
 * These functions are rebound in libc, not exported. A new thread announces itself and then jumps
 * to its routine, so the program finds no further frame on its stack. It gets a ring only if it
 * allocates. */
#include <pthread.h>
#include <sys/prctl.h>

#include "preload/shim/events/memory.h"
#include "preload/shim/hooks/hooks.h"
#include "preload/shim/hooks/shapes.h"

enum { LAUNCHES_PER_MAPPING = 128 };

/* What a new thread needs from its creator. Its address ties their records together. */
struct launch {
    void *(*routine)(void *); /* C11's returns an int, in the same register */
    void *argument;
    uintptr_t flags; /* trace_thread_flags */
    struct launch *next_free;
};

static struct launch *free_launches; /* under the process lock */

static void emit_thread(const struct caller *caller, struct ring_thread body)
{
    if (process.image != NULL)
        emit_record(caller, RING_THREAD_INFO, &body, sizeof body);
}

static void release_launch(struct launch *launch)
{
    process_lock();
    launch->next_free = free_launches;
    free_launches = launch;
    process_unlock();
}

static void map_launches(void)
{
    struct launch *launches = tracer_map(LAUNCHES_PER_MAPPING * sizeof *launches);
    for (size_t i = 0; launches != NULL && i < LAUNCHES_PER_MAPPING; i++)
        release_launch(&launches[i]);
}

/* NULL if the thread must start unannounced. */
static struct launch *prepare_launch(struct caller caller, size_t routine, size_t argument,
                                     uintptr_t flags)
{
    if (session_image() == NULL)
        return NULL;
    process_lock();
    if (free_launches == NULL)
        map_launches();
    struct launch *launch = free_launches;
    if (launch != NULL) {
        free_launches = launch->next_free;
        *launch = (struct launch){(void *(*)(void *))routine, (void *)argument, flags, NULL};
        emit_thread(&caller, (struct ring_thread){.action = TRACE_THREAD_CREATE,
                                                  .token = (uintptr_t)launch,
                                                  .argument = argument});
    }
    process_unlock();
    return launch;
}

static __attribute__((noinline)) void announce(struct launch *launch)
{
    process_lock();
    emit_thread(NULL, (struct ring_thread){.action = TRACE_THREAD_START,
                                           .handle = pthread_self(),
                                           .token = (uintptr_t)launch,
                                           .flags = launch->flags});
    release_launch(launch);
    process_unlock();
    channel_watch_exit();
}

static void *start(void *pointer)
{
    struct launch launch = *(struct launch *)pointer;
    announce(pointer);
    return launch.routine(launch.argument);
}

static void *finish_create(struct launch *launch, void *result)
{
    if ((int)(intptr_t)result != 0)
        release_launch(launch);
    return result;
}

/* EAGAIN also stands for a stack that could not be mapped, which is already recorded. */
static void record_refusal(struct caller caller)
{
    if (self.refusal == 0)
        emit_failure(&caller, TRACE_FAILED_THREAD, 0, EAGAIN, 0, 0);
}

static uintptr_t flags_of(const pthread_attr_t *attributes)
{
    int state = PTHREAD_CREATE_JOINABLE;
    void *stack = NULL;
    size_t size = 0;
    if (attributes != NULL) {
        pthread_attr_getdetachstate(attributes, &state);
        pthread_attr_getstack(attributes, &stack, &size);
    }
    /* glibc keeps a stack's top, which is 0 unless the program has given one. */
    bool given = stack != NULL && (uintptr_t)stack + size != 0;
    return (state == PTHREAD_CREATE_DETACHED ? TRACE_THREAD_DETACHED : 0) |
           (given ? TRACE_THREAD_GIVEN_STACK : 0);
}

HOOK(pthread_create)
{
    struct launch *launch = prepare_launch(CALLER, c, d, flags_of((const pthread_attr_t *)b));
    if (launch == NULL)
        return real_pthread_create(a, b, c, d);
    self.refusal = 0;
    void *result = real_pthread_create(a, b, (size_t)start, (size_t)launch);
    if ((int)(intptr_t)result == EAGAIN)
        record_refusal(CALLER);
    return finish_create(launch, result);
}

HOOK(thrd_create)
{
    struct launch *launch = prepare_launch(CALLER, b, c, 0);
    if (launch == NULL)
        return real_thrd_create(a, b, c, d);
    self.refusal = 0;
    void *result = real_thrd_create(a, (size_t)start, (size_t)launch, d);
    if ((int)(intptr_t)result != 0)
        record_refusal(CALLER);
    return finish_create(launch, result);
}

#define JOINING(name) \
    HOOK(name) \
    { \
        void *result = real_##name(a, b, c, d); \
        if ((int)(intptr_t)result == 0) \
            emit_thread(NULL, (struct ring_thread){.action = TRACE_THREAD_JOIN, .handle = a}); \
        return result; \
    }

/* Recorded first: afterwards the handle may be another thread's. */
#define DETACHING(name) \
    HOOK(name) \
    { \
        emit_thread(NULL, (struct ring_thread){.action = TRACE_THREAD_DETACH, .handle = a}); \
        return real_##name(a, b, c, d); \
    }

JOINING(pthread_join)
JOINING(pthread_tryjoin_np)
JOINING(pthread_timedjoin_np)
JOINING(pthread_clockjoin_np)
JOINING(thrd_join)
DETACHING(pthread_detach)
DETACHING(thrd_detach)

/* A `handle` of 0 is the calling thread. */
static void emit_name(uintptr_t handle, const char *name)
{
    struct ring_thread body = {.action = TRACE_THREAD_NAME, .handle = handle};
    memcpy(body.name, name, strnlen(name, sizeof body.name - 1));
    emit_thread(NULL, body);
}

HOOK(pthread_setname_np)
{
    void *result = real_pthread_setname_np(a, b, c, d);
    if ((int)(intptr_t)result == 0)
        emit_name(a != pthread_self() ? a : 0, (const char *)b);
    return result;
}

static int (*real_prctl)(int, ...);

static int hook_prctl(int option, size_t a, size_t b, size_t c, size_t d)
{
    int result = real_prctl(option, a, b, c, d);
    if (option == PR_SET_NAME && result == 0)
        emit_name(0, (const char *)a);
    return result;
}

void threads_redirect(void)
{
    static const struct binding bindings[] = {
        BINDING(pthread_create),
        BINDING(thrd_create),
        BINDING(pthread_join),
        BINDING(pthread_tryjoin_np),
        BINDING(pthread_timedjoin_np),
        BINDING(pthread_clockjoin_np),
        BINDING(thrd_join),
        BINDING(pthread_detach),
        BINDING(thrd_detach),
        BINDING(pthread_setname_np),
        BINDING(prctl),
    };
    patch_glibc(bindings, COUNT_OF(bindings));
}
