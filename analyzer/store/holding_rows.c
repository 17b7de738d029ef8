/* Threads, locked memory, and the memory that descriptors hold. */
#include "analyzer/store/process_rows.h"

void write_threads(struct rows *rows, const struct process *process)
{
    for (guint i = 0; i < process->threads.all->len; i++) {
        const struct thread_life *thread = process->threads.all->pdata[i];
        bool seen = thread->handle != 0;
        if (thread->id != 0)
            rows_add(rows, "_threads",
                     NUMBERS(process->id, thread->id, unless_zero(thread->creator_stack),
                             thread->started_ns, thread->ended_ns, known_if(seen, thread->joined),
                             known_if(seen, thread->detached), thread->released_ns,
                             unless_zero(thread->segment_id)),
                     TEXTS(unless_empty(thread->name)));
    }
}

/* `range` is the first that overlaps the piece. */
static void write_locked_piece(const struct process_rows *writer, const struct piece *piece,
                               const struct trace_locked *range, const struct trace_locked *end)
{
    uint64_t bytes[TRACE_CONTENTS_BLANK + 1] = {0}, all_bytes = 0;
    for (const struct trace_locked *at = range; at < end && at->address < piece->end; at++) {
        uint64_t overlap =
            range_overlap(piece->start, piece->end, at->address, at->address + at->size);
        bytes[at->contents] += overlap;
        all_bytes += overlap;
    }
    uint64_t resident_bytes = MIN(all_bytes, piece->usage.resident);
    rows_add(writer->rows, "_locked",
             NUMBERS(writer->snapshot, piece->start, resident_bytes,
                     known_if(bytes[TRACE_CONTENTS_UNKNOWN] == 0,
                              MIN(bytes[TRACE_CONTENTS_BLANK], resident_bytes)),
                     unless_zero(range->stack), known_if(range->stack != 0, range->by_mlockall)),
             NO_TEXTS);
}

static void write_locked(const struct process_rows *writer, const GArray *locked)
{
    const GArray *pieces = writer->census->layout.pieces;
    const struct trace_locked *range = (void *)locked->data, *end = range + locked->len;
    for (guint i = 0; i < pieces->len; i++) {
        const struct piece *piece = &g_array_index(pieces, struct piece, i);
        while (range < end && range->address + range->size <= piece->start)
            range++;
        if (range < end && range->address < piece->end && piece->usage.resident > 0)
            write_locked_piece(writer, piece, range, end);
    }
}

void write_held(const struct process_rows *writer)
{
    static const char *const kinds[] = {
        [TRACE_MEMFD] = "memfd",
        [TRACE_DELETED_FILE] = "deleted_file",
        [TRACE_SYSTEM_V_SEGMENT] = "system_v",
    };
    const struct held *held = &writer->process->held;
    if (held->locked->len > 0)
        write_locked(writer, held->locked);
    for (guint i = 0; i < held->files->len; i++) {
        const struct trace_memory_files *files =
            &g_array_index(held->files, struct trace_memory_files, i);
        rows_add(writer->rows, "_memory_files",
                 NUMBERS(writer->snapshot, unless_zero(files->stack), files->count, files->bytes,
                         files->unused_bytes),
                 TEXTS(kinds[files->kind], unless_empty(files->path)));
    }
}
