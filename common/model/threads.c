#include "common/model/threads.h"

void threads_init(struct threads *threads)
{
    *threads = (struct threads){
        .all = g_ptr_array_new_with_free_func(g_free),
        .by_id = g_hash_table_new(NULL, NULL),
        .by_handle = g_hash_table_new(g_int64_hash, g_int64_equal),
        .creations = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL),
    };
}

void threads_clear(struct threads *threads)
{
    g_hash_table_unref(threads->by_id);
    g_hash_table_unref(threads->by_handle);
    g_hash_table_unref(threads->creations);
    g_ptr_array_unref(threads->all);
}

static struct thread_life *add(struct threads *threads)
{
    struct thread_life *thread = g_new0(struct thread_life, 1);
    thread->ended_ns = thread->released_ns = UNKNOWN;
    g_ptr_array_add(threads->all, thread);
    return thread;
}

static void begin(struct threads *threads, struct thread_life *thread, uint32_t id,
                  uint64_t time_ns)
{
    thread->id = id;
    thread->started_ns = time_ns;
    g_hash_table_insert(threads->by_id, GUINT_TO_POINTER(id), thread);
}

struct thread_life *threads_get(struct threads *threads, uint32_t id, uint64_t time_ns)
{
    struct thread_life *thread = g_hash_table_lookup(threads->by_id, GUINT_TO_POINTER(id));
    if (thread == NULL)
        begin(threads, thread = add(threads), id, time_ns);
    threads->last_id = id;
    return thread;
}

/* Its creator may name or detach a thread before it has run. */
static struct thread_life *with_handle(struct threads *threads, uint64_t handle)
{
    struct thread_life *thread = g_hash_table_lookup(threads->by_handle, &handle);
    if (thread == NULL) {
        thread = add(threads);
        thread->handle = handle;
        g_hash_table_insert(threads->by_handle, &thread->handle, thread);
    }
    return thread;
}

static void release(struct threads *threads, struct thread_life *thread, uint64_t time_ns)
{
    if (thread->handle == 0 || thread->released_ns != UNKNOWN)
        return;
    thread->joined = !thread->detached;
    thread->released_ns = time_ns;
    g_hash_table_remove(threads->by_handle, &thread->handle);
}

static void create(struct threads *threads, const struct trace_record *record)
{
    struct thread_creation creation = {record->life.token, record->life.stack, ""};
    g_strlcpy(creation.name, threads_get(threads, record->thread, record->time_ns)->name,
              sizeof creation.name);
    g_hash_table_add(threads->creations, g_memdup2(&creation, sizeof creation));
}

/* A handle lies in its thread's stack. That it is in use again shows that its last thread was
 * joined, though the record of that may still be to come. */
static void start(struct threads *threads, const struct address_space *space,
                  const struct trace_record *record)
{
    const struct trace_thread *life = &record->life;
    struct thread_life *thread = with_handle(threads, life->handle);
    if (thread->id != 0) {
        release(threads, thread, record->time_ns);
        thread = with_handle(threads, life->handle);
    }
    begin(threads, thread, record->thread, record->time_ns);
    thread->detached |= (life->flags & TRACE_THREAD_DETACHED) != 0;

    const struct thread_creation *creation = g_hash_table_lookup(threads->creations, &life->token);
    if (creation != NULL) {
        thread->creator_stack = creation->stack;
        if (thread->name[0] == '\0')
            g_strlcpy(thread->name, creation->name, sizeof thread->name);
        g_hash_table_remove(threads->creations, &life->token);
    }
    struct range range;
    if (!(life->flags & TRACE_THREAD_GIVEN_STACK) &&
        range_map_find(&space->mapped, life->handle, life->handle + 1, &range))
        thread->segment_id = ((const struct segment *)range.owner)->id;
}

static void apply_life(struct threads *threads, const struct address_space *space,
                       const struct trace_record *record)
{
    const struct trace_thread *life = &record->life;
    if (life->action == TRACE_THREAD_CREATE) {
        create(threads, record);
    } else if (life->action == TRACE_THREAD_START) {
        start(threads, space, record);
    } else if (life->action == TRACE_THREAD_NAME) {
        struct thread_life *thread = life->handle != 0
                                         ? with_handle(threads, life->handle)
                                         : threads_get(threads, record->thread, record->time_ns);
        g_strlcpy(thread->name, life->name, sizeof thread->name);
    } else if (life->action == TRACE_THREAD_JOIN || life->action == TRACE_THREAD_DETACH) {
        bool detaches = life->action == TRACE_THREAD_DETACH;
        struct thread_life *thread = detaches
                                         ? with_handle(threads, life->handle)
                                         : g_hash_table_lookup(threads->by_handle, &life->handle);
        if (thread == NULL)
            return;
        thread->detached |= detaches;
        if (thread->ended_ns != UNKNOWN)
            release(threads, thread, record->time_ns);
    }
}

void threads_apply(struct threads *threads, const struct address_space *space,
                   const struct trace_record *record)
{
    if (record->tag == TRACE_MALLOC || record->tag == TRACE_MMAP) {
        if (record->thread != threads->last_id)
            threads_get(threads, record->thread, record->time_ns);
    } else if (record->tag == TRACE_THREAD_INFO) {
        apply_life(threads, space, record);
    } else if (record->tag == TRACE_THREAD_END) {
        struct thread_life *thread = threads_get(threads, record->thread, record->time_ns);
        thread->ended_ns = record->time_ns;
        if (thread->detached)
            release(threads, thread, record->time_ns);
    }
}
