#include "preload/recorder/serve/image_notes.h"

#include <inttypes.h>

#include "preload/recorder/binaries/linked_allocator.h"

static void note_limitations(const struct image *image, bool approximate_fork)
{
    struct recording *recording = image->recording;
    if (image->description->flags & TRACE_PROCESS_WRAPPERS_ONLY)
        recording_note(recording, image->number, TRACE_NOTE_DEGRADED,
                       "Process %d may not change its own code, or a debugger has a breakpoint in "
                       "the way, so the mappings that libc makes for malloc and threads may lack "
                       "call stacks, scripts have no frames, and a child started with a cleared "
                       "environment may not be traced. Totals are still the kernel's.",
                       image->pid);
    if (image->description->flags & TRACE_PROCESS_TWO_ALLOCATORS)
        recording_note(recording, image->number, TRACE_NOTE_DEGRADED,
                       "Process %d uses mimalloc beside glibc's malloc. The blocks of both are "
                       "recorded, but what is said of glibc does not hold for mimalloc's heaps.",
                       image->pid);
    if (approximate_fork)
        recording_note(recording, image->number, TRACE_NOTE_DEGRADED,
                       "Process %d was cloned without fork(), or another thread of its parent ran "
                       "on during a slow fork, so the blocks that it inherited are approximate.",
                       image->pid);
    if (image->proc.error != 0)
        recording_note(recording, image->number, TRACE_NOTE_DEGRADED,
                       "The memory map of process %d cannot be read (%s), so its regions, resident "
                       "pages and perhaps function names are missing. Record as root to get them.",
                       image->pid, g_strerror(image->proc.error));
}

static void note_unknown_interpreter(const struct image *image, const char *name)
{
    if (name[0] != '\0' && !image->recording->options.settings.no_scripts)
        recording_note(image->recording, image->number, TRACE_NOTE_DEGRADED,
                       "Process %d runs a build of %.*s whose frames cannot be read, so its call "
                       "stacks are native only. Script lines need a 64-bit release of CPython 3.9 "
                       "to 3.14 with the GIL, Ruby 3.1 to 4.0, PHP 8.1, 8.2, 8.4 or 8.5 without "
                       "threads, or Debian's Perl 5.36 or 5.40.",
                       image->pid, INTERPRETER_NAME_BYTES, name);
}

static void note_linked_allocator(const struct image *image, const struct join_request *request)
{
    g_autofree char *text = linked_allocator_note(&request->linked, image->pid);
    if (text != NULL)
        recording_note(image->recording, image->number, TRACE_NOTE_DEGRADED, "%s", text);
}

void image_note_start(struct image *image, const struct join_request *request,
                      bool approximate_fork)
{
    note_limitations(image, approximate_fork);
    if (request->language == TRACE_LANGUAGE_NONE)
        note_unknown_interpreter(image, request->interpreter);
    note_linked_allocator(image, request);
    image->missed_frees.are_possible = request->linked.outcome == LINKED_EXPORTED;
}

static void note_losses(struct image *image)
{
    struct recording *recording = image->recording;
    const struct image_page *page = image->rings.page;
    bool abandoned = atomic_load(&page->abandoned);
    if (!rings_check(&image->rings)) {
        recording_note(recording, image->number, TRACE_NOTE_LOST_EVENTS,
                       "Process %d (%s) overwrote the tracer's memory, so its later events are "
                       "missing. Look for a stray write with AddressSanitizer or Valgrind.",
                       image->pid, image->description->command);
    } else if (abandoned) {
        image->fate.incomplete = true;
        recording_note(recording, image->number, TRACE_NOTE_LOST_EVENTS,
                       "The recorder made no progress for 10 seconds, so process %d (%s) ran on "
                       "untraced. Check whether it was stopped or its disk stalled.",
                       image->pid, image->description->command);
    } else if (atomic_load(&page->stacks_verified) > 0) {
        recording_note(recording, image->number, TRACE_NOTE_DEGRADED,
                       "Verified %" PRIu64 " stacks against a plain unwind: %" PRIu64 " differed.",
                       atomic_load(&page->stacks_verified), atomic_load(&page->stacks_wrong));
    }
}

static void note_cut_stacks(const struct image *image)
{
    uint64_t cut = atomic_load(&image->rings.page->stacks_cut);
    uint64_t all = MAX(cut, image->counters.allocations + image->counters.mappings);
    if (cut > 0 && cut >= all / 100 && !image->rings.damaged)
        recording_note(image->recording, image->number, TRACE_NOTE_DEGRADED,
                       "About %.0f%% of the call stacks of process %d end early, in code that has "
                       "neither usable unwind tables nor frame pointers. Build it with "
                       "-fasynchronous-unwind-tables, or have its runtime keep frame pointers.",
                       100.0 * (double)cut / (double)all, image->pid);
}

void image_note_end(struct image *image)
{
    note_losses(image);
    note_cut_stacks(image);
    if (!image->rings.damaged)
        note_unknown_interpreter(image, image->rings.page->unknown_interpreter);
}
