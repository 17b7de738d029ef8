/* Starts a shim that `fragtrace attach` has loaded into a running program; see wire/attach.h. */
#include "preload/shim/elf/journal.h"
#include "preload/shim/elf/patch.h"
#include "preload/shim/events/modules.h"
#include "preload/shim/events/session.h"
#include "preload/shim/hooks/allocator.h"
#include "preload/shim/hooks/linked.h"
#include "preload/shim/hooks/objects.h"
#include "preload/shim/hooks/shared_entries.h"
#include "preload/shim/start/startup.h"

static struct join_request description;
static const struct interpreter *found;

/* Every other thread is stopped and may hold any lock, so this takes none and never allocates. The
 * heap has been walked already. */
static bool enter(uint32_t flags)
{
    struct join_request request = description;
    request.flags |= flags;
    modules_start_over();
    patch_begin();
    shim_rebind(&request);
    patch_end();
    bool joined = session_attach(fragtrace_attach_state.session, &request);
    interpreters_follow(found, &request);
    if (joined && request.language == TRACE_LANGUAGE_PYTHON &&
        session_membership()->object_rate != 0)
        objects_attach(session_membership()->object_rate);
    return joined;
}

static void link_allocator(void)
{
    patch_begin();
    linked_redirect(&description);
    shared_entries_redirect(&fragtrace_attach_state);
    patch_end();
    fragtrace_attach_state.walkable &= !allocator_is_linked();
    fragtrace_attach_state.link = 0;
}

static int64_t thread_offset(const void *variable)
{
    return (intptr_t)variable - (intptr_t)cpu_thread_pointer();
}

void injected_prepare(const struct join_request *given, const struct interpreter *given_interpreter)
{
    struct attach_state *state = &fragtrace_attach_state;
    description = *given;
    found = given_interpreter;
    patch_end();
    if (given->language == TRACE_LANGUAGE_PYTHON)
        objects_prepare_attach();
    session_prepare();
    journal_open();
    state->walkable =
        next_allocator.is_glibc &&
        !(given->flags & (TRACE_PROCESS_BLOCKS_HIDDEN | TRACE_PROCESS_TWO_ALLOCATORS));
    state->enter = (uintptr_t)enter;
    state->plan = linked_is_possible() ? (uintptr_t)&linked_plan : 0;
    if (next_allocator.is_known && !(given->flags & TRACE_PROCESS_BLOCKS_HIDDEN))
        shared_entries_list(state);
    state->link = (uintptr_t)link_allocator;
    state->image = (uintptr_t)&process.image;
    state->recording = (uintptr_t)&session_recording;
    state->channel_offset = thread_offset(&self.channel);
    state->busy_offsets[0] = thread_offset(&self.writing);
    state->busy_offsets[1] = thread_offset(&self.lock_depth);
    state->version = ATTACH_VERSION;
}
