#include "preload/recorder/launch/old_blocks.h"

#include "common/base/error.h"
#include "preload/recorder/heaps/block_classes.h"

/* Leaves only those whose frees a sampled recording will hear of. */
static void count_old_blocks(struct counters *counters, struct block_list *blocks)
{
    struct block_list kept = {0};
    struct block_reader reader = {.list = blocks};
    for (struct span block; block_reader_next(&reader, &block);) {
        uint64_t bytes = block.end - block.start;
        uint64_t weight = sampling_weight(&counters->sampling, block.start, bytes);
        counters->usable_bytes += bytes * weight;
        if (weight != 0)
            block_list_add(&kept, block);
    }
    counters->inherited_blocks += kept.count;
    block_list_clear(blocks);
    *blocks = kept;
}

static void write_walked(struct image *image, const struct attachment *attachment)
{
    const struct heap_capture *capture = &attachment->capture;
    struct writer *writer = image->recording->writer;
    writer_select(writer, image->number, 0);
    block_classes_write(capture, 0, writer);
    count_old_blocks(&image->counters, &capture->walk->blocks);
    heap_walk_write(capture->walk, writer);
    if (!attachment->exact)
        recording_note(image->recording, image->number, TRACE_NOTE_DEGRADED,
                       "A thread of process %d may have been inside malloc or free as tracing "
                       "began, so one block for each such thread may be miscounted.",
                       image->pid);
}

void old_blocks_write(struct image *image, const struct attachment *attachment)
{
    uint32_t entries = attachment->tracee.state.entries_state;
    if (entries == ENTRIES_LISTED || entries == ENTRIES_PLANNED)
        recording_note(image->recording, image->number, TRACE_NOTE_LOST_EVENTS,
                       "The code of the allocator of process %d could not be patched, as when a "
                       "probe is set in it. Blocks that are freed through a pointer to free that "
                       "was copied earlier look live. Remove the probe and restart it, or use "
                       "`fragtrace record`.",
                       image->pid);
    if (attachment->walked) {
        write_walked(image, attachment);
        return;
    }
    g_autofree char *text = g_strdup_printf(
        "The blocks that process %d had before tracing began are unknown: %s. Only later ones are "
        "counted.",
        image->pid, attachment->doubt->message);
    recording_note(image->recording, image->number, TRACE_NOTE_DEGRADED, "%s", text);
    if (image->pid == image->recording->options.root_pid)
        print_message("%s", text);
}
