#include "preload/recorder/inject/hooks.h"

#include "common/base/allocators.h"
#include "common/base/error.h"
#include "preload/recorder/binaries/linked_allocator.h"
#include "preload/recorder/inject/call.h"
#include "preload/recorder/inject/entries.h"
#include "preload/recorder/inject/safe_point.h"
#include "preload/recorder/snapshot/description.h"
#include "preload/recorder/snapshot/thread_descriptors.h"
#include "preload/recorder/stop/stop.h"

enum {
    SETTLE_US = 100000, /* in each stop */
    RETRY_PAUSE_US = 20000,
    EXACT_STOPS = 10, /* after which a thread may stay inside the allocator */
    MAX_STOPS = 40,
    MAX_WALKS = 5,
};

struct attempt {
    struct attachment *attachment; /* NULL unless installing */
    struct tracee *tracee;
    const char *session;
    int stops, walks;
    bool done;
};

/* Memory that holds anything else has been put to another use, or changed by the program. */
static void replace(const struct tracee *tracee, uint64_t address, const void *expected,
                    const void *bytes, size_t size)
{
    uint8_t found[CPU_MAX_JUMP_BYTES];
    if (size <= sizeof found && tracee_read(tracee, address, found, size) &&
        memcmp(found, expected, size) == 0)
        tracee_write(tracee, address, bytes, size);
}

static void zero(const struct tracee *tracee, uint64_t address, size_t size)
{
    tracee_write(tracee, address, &(uint64_t){0}, size);
}

static uint64_t state_field(const struct tracee *tracee, size_t offset)
{
    return tracee->state_address + offset;
}

static bool repeat_while_stopped(struct attempt *attempt, stopped_work *work, GError **error)
{
    for (; attempt->stops < MAX_STOPS; attempt->stops++, g_usleep(RETRY_PAUSE_US)) {
        if (!while_stopped(attempt->tracee->pid, work, attempt, error))
            return false;
        if (attempt->done)
            return true;
    }
    return fail(error,
                "the threads of process %d never all came to points where its code can safely be "
                "changed; try again, or use `fragtrace inspect --heap`",
                attempt->tracee->pid);
}

static bool link_if_safe(GArray *threads, void *context, GError **error)
{
    struct attempt *attempt = context;
    struct tracee *tracee = attempt->tracee;
    if (!tracee_refresh(tracee, error))
        return false;
    if (tracee->state.link == 0)
        return attempt->done = true;
    pid_t id = safe_thread(tracee, threads, PLACE_BUSY);
    g_autofree struct borrowed_thread *thread = g_new(struct borrowed_thread, 1);
    if (id == 0 || !thread_borrow(thread, tracee, id, error))
        return id == 0;
    if (tracee->state.entries_state == ENTRIES_LISTED)
        entries_plan(tracee);
    if (tracee->state.plan != 0)
        tracee_write(tracee, tracee->state.plan, linked_allocator_plan(&tracee->proc),
                     sizeof(struct linked_plan));
    thread_call(thread, tracee->state.link, ARGUMENTS(0));
    thread_give_back(thread);
    return attempt->done = true;
}

bool hooks_link(struct tracee *tracee, GError **error)
{
    if (tracee->state.plan != 0) /* it may take long, and is kept */
        linked_allocator_plan(&tracee->proc);
    return tracee->state.link == 0 ||
           repeat_while_stopped(&(struct attempt){.tracee = tracee}, link_if_safe, error);
}

/* Returns false if another stop may do better. */
static bool walk_heap(struct attempt *attempt, GArray *threads)
{
    struct attachment *attachment = attempt->attachment;
    if (attachment->capture.allocator == NULL)
        return true;
    g_clear_error(&attachment->doubt);
    attachment->walked = heap_capture_take(threads, &attachment->capture, &attachment->doubt) &&
                         heap_capture_walk(&attachment->capture, &attachment->doubt);
    const struct heap_walk *walk = attachment->capture.walk;
    return (walk != NULL && walk->outcome != WALK_INCONSISTENT) || ++attempt->walks >= MAX_WALKS;
}

/* A thread that glibc did not make may have any thread pointer. */
static void forget_channels(const struct tracee *tracee, const GArray *threads)
{
    g_autoptr(Memory) memory =
        memory_live(tracee->proc.mem, tracee->proc.pagemap, sizeof(uint64_t));
    for (size_t i = 0; i < threads->len; i++) {
        uint64_t own = g_array_index(threads, struct thread_registers, i).thread_pointer;
        if (descriptor_of_thread(memory, own) != 0)
            zero(tracee, own + tracee->state.channel_offset, sizeof own);
    }
}

static bool enter(struct attachment *attachment, const GArray *threads, pid_t id, GError **error)
{
    const struct tracee *tracee = &attachment->tracee;
    const struct attach_state *state = &tracee->state;
    g_autofree struct borrowed_thread *thread = g_new(struct borrowed_thread, 1);
    if (!thread_borrow(thread, tracee, id, error))
        return false;
    tracee_write(tracee, state_field(tracee, offsetof(struct attach_state, session)),
                 attachment->session, strlen(attachment->session) + 1);
    forget_channels(tracee, threads);
    for (const struct code_patch *at = state->code; at < state->code + state->code_count; at++)
        replace(tracee, at->address, at->before, at->after, at->size);
    uint32_t flags = TRACE_PROCESS_ATTACHED | (attachment->walked ? 0 : TRACE_PROCESS_NOT_WALKED);
    bool joined = (uint8_t)thread_call(thread, state->enter, ARGUMENTS(flags)) != 0;
    thread_give_back(thread);
    return joined || fail(error,
                          "process %d could not join the recording; it needs three free "
                          "descriptors, 4 MiB of address space and the right to use Unix sockets",
                          tracee->pid);
}

static bool install_if_settled(struct attempt *attempt, GArray *threads, GError **error)
{
    struct attachment *attachment = attempt->attachment;
    struct tracee *tracee = attempt->tracee;
    if (!tracee_refresh(tracee, error))
        return false;
    if (tracee->state.session[0] != '\0')
        return fail(error, "another `fragtrace attach` has just begun on process %d; end it first",
                    tracee->pid);
    bool exact = attachment->capture.allocator != NULL && tracee->state.walkable &&
                 attempt->stops < EXACT_STOPS;
    enum thread_place wanted = exact ? PLACE_LOCK_WAIT : PLACE_BUSY;
    enum thread_place worst = settle_threads(tracee, threads, wanted, SETTLE_US);
    pid_t id = worst <= wanted ? safe_thread(tracee, threads, PLACE_BUSY) : 0;
    if (id == 0 || !walk_heap(attempt, threads))
        return true;
    attachment->exact = worst <= PLACE_LOCK_WAIT;
    attempt->done = true;
    return enter(attachment, threads, id, error);
}

static bool install(GArray *threads, void *context, GError **error)
{
    struct attempt *attempt = context;
    int64_t began_us = g_get_monotonic_time();
    bool fine = install_if_settled(attempt, threads, error);
    attempt->attachment->stopped_ns += (g_get_monotonic_time() - began_us) * 1000;
    return fine;
}

/* The allocator whose calls the shim will see, if it is one that can be walked. */
static const char *traced_allocator(const struct tracee *tracee, const struct map *map)
{
    const struct linked_summary *linked = &linked_allocator_plan(&tracee->proc)->summary;
    const struct allocator_descriptor *shared = allocator_named(description_guess(map).allocator);
    if (tracee->state.walkable)
        return "glibc";
    if (linked->outcome != LINKED_NONE)
        return linked_is_traced(linked) ? linked->family : NULL;
    return shared != NULL && shared->id != ALLOCATOR_GLIBC ? shared->name : NULL;
}

bool hooks_install(struct attachment *attachment, GError **error)
{
    struct tracee *tracee = &attachment->tracee;
    struct heap_capture *capture = &attachment->capture;
    g_autoptr(Map) map = map_read(tracee->proc.smaps);
    const char *allocator = map != NULL ? traced_allocator(tracee, map) : NULL;
    *capture = (struct heap_capture){.proc = &tracee->proc, .pointer_bytes = 8};
    if (allocator == NULL)
        fail(&attachment->doubt, "its allocator is not one whose heap can be walked and traced");
    else if (heap_capture_prepare(capture, map, &attachment->doubt))
        capture->allocator = allocator;
    return repeat_while_stopped(&(struct attempt){attachment, tracee, NULL, 0, 0, false}, install,
                                error);
}

static void undo_words(const struct tracee *tracee)
{
    size_t count = tracee->state.word_count;
    g_autofree struct word_patch *words = g_new(struct word_patch, count);
    if (!tracee_read(tracee, tracee->state.words, words, count * sizeof *words))
        return;
    for (const struct word_patch *at = words + count; at-- > words;)
        replace(tracee, at->address, &at->after, &at->before, sizeof at->before);
    zero(tracee, state_field(tracee, offsetof(struct attach_state, word_count)), sizeof(uint32_t));
}

/* Each step may be repeated, and the last marks them all done. No thread is inside a short jump; a
 * long one has a second instruction. */
static bool remove_if_settled(GArray *threads, void *context, GError **error)
{
    struct attempt *attempt = context;
    struct tracee *tracee = attempt->tracee;
    const struct attach_state *state = &tracee->state;
    if (!tracee_refresh(tracee, error))
        return false;
    if (state->version != ATTACH_VERSION || strcmp(state->session, attempt->session) != 0)
        return attempt->done = true;
    zero(tracee, state->image, sizeof(uint64_t));
    zero(tracee, state->recording, sizeof(bool));
    undo_words(tracee);
    for (size_t i = 0; i < threads->len; i++)
        if (tracee_is_in_patch(
                tracee, g_array_index(threads, struct thread_registers, i).instruction_pointer))
            return true;
    for (const struct code_patch *at = state->code; at < state->code + state->code_count; at++)
        replace(tracee, at->address, at->after, at->before, at->size);
    zero(tracee, state_field(tracee, offsetof(struct attach_state, session)), 1);
    return attempt->done = true;
}

bool hooks_remove(struct tracee *tracee, const char *session, GError **error)
{
    g_autofree char *name = g_strdup(session); /* it may lie in the tracee's state */
    return repeat_while_stopped(&(struct attempt){.tracee = tracee, .session = name},
                                remove_if_settled, error);
}
