#include "preload/recorder/observe/snapshot.h"

#include "common/system/limits.h"

enum { RUNS_PER_RECORD = 16 << 10 };

struct piece {
    struct region region;
    size_t first_run, run_count;
};

struct region region_piece(const struct region *region, uint64_t start, const GArray *tracer_spans,
                           size_t *next)
{
    struct region piece = *region;
    piece.start = start;
    for (; tracer_spans != NULL && *next < tracer_spans->len; ++*next) {
        const struct span *span = &g_array_index(tracer_spans, struct span, *next);
        if (span->end <= start)
            continue;
        piece.end = MIN(piece.end, span->start <= start ? span->end : span->start);
        if (span->start <= start)
            piece.flags |= TRACE_REGION_TRACER;
        break;
    }
    return piece;
}

/* Returns the resident bytes. */
static uint64_t find_runs(struct snapshot *snapshot, int pagemap, const struct region *whole,
                          struct piece *piece)
{
    struct span range = {piece->region.start, piece->region.end};
    g_autoptr(GArray) runs = g_array_new(FALSE, FALSE, sizeof(struct span));
    if (whole->bytes[REGION_RSS] == whole->end - whole->start)
        g_array_append_val(runs, range);
    else if (!residency_read(pagemap, range, runs))
        snapshot->flags &= ~(uint32_t)TRACE_SNAPSHOT_HAS_PAGES;
    piece->first_run = snapshot->runs->len;
    piece->run_count = runs->len;
    g_array_append_vals(snapshot->runs, runs->data, runs->len);
    uint64_t bytes = 0;
    for (size_t i = 0; i < runs->len; i++)
        bytes +=
            g_array_index(runs, struct span, i).end - g_array_index(runs, struct span, i).start;
    return bytes;
}

static void count(struct memory_totals *totals, const struct region *region)
{
    uint64_t size = region->end - region->start;
    uint32_t kind = region->flags & (TRACE_REGION_WRITE | TRACE_REGION_SHARED);
    totals->virtual_bytes += size;
    if (kind == TRACE_REGION_WRITE || (region->flags & TRACE_REGION_GROWS_DOWN))
        totals->private_bytes += size;
    totals->resident_bytes += region->bytes[REGION_RSS];
}

/* Where a region is split, each figure is shared out by resident pages; the last piece gets what is
 * left, so that the pieces add up to the kernel's figure. */
static void add_pieces(struct snapshot *snapshot, int pagemap, const struct region *region,
                       const GArray *tracer_spans, size_t *next_span)
{
    struct region left = *region;
    bool has_pages = region->bytes[REGION_RSS] > 0 && !(region->flags & TRACE_REGION_TRACER) &&
                     (region->bytes[REGION_ANONYMOUS] > 0 || (region->flags & TRACE_REGION_SHARED));
    while (left.start < left.end) {
        struct piece piece = {.region = region_piece(&left, left.start, tracer_spans, next_span)};
        uint64_t resident = has_pages ? find_runs(snapshot, pagemap, region, &piece) : 0;
        uint64_t resident_left = left.bytes[REGION_RSS];
        for (int i = 0; i < REGION_FIGURES && piece.region.end < left.end; i++) {
            double share = resident < resident_left
                               ? (double)left.bytes[i] / (double)resident_left * (double)resident
                               : (double)left.bytes[i];
            piece.region.bytes[i] = resident > 0 ? (uint64_t)share : 0;
            left.bytes[i] -= piece.region.bytes[i];
        }
        if (piece.region.flags & TRACE_REGION_TRACER) {
            count(&snapshot->tracer, &piece.region);
            piece.run_count = 0;
        }
        g_array_append_val(snapshot->pieces, piece);
        left.start = piece.region.end;
    }
}

void snapshot_take(struct snapshot *snapshot, struct proc *proc, const GArray *tracer_spans)
{
    *snapshot = (struct snapshot){
        .map = map_read(proc->smaps),
        .pieces = g_array_new(FALSE, FALSE, sizeof(struct piece)),
        .runs = g_array_new(FALSE, FALSE, sizeof(struct span)),
    };
    if (snapshot->map == NULL) {
        if (!proc_totals(proc, &snapshot->kernel))
            snapshot->kernel = (struct memory_totals){UNKNOWN, UNKNOWN, UNKNOWN};
        return;
    }
    snapshot->flags = TRACE_SNAPSHOT_HAS_REGIONS | TRACE_SNAPSHOT_HAS_PAGES;
    size_t next_span = 0;
    for (size_t i = 0; i < snapshot->map->count; i++) {
        count(&snapshot->kernel, &snapshot->map->regions[i]);
        add_pieces(snapshot, proc->pagemap, &snapshot->map->regions[i], tracer_spans, &next_span);
    }
}

static void write_piece(struct writer *writer, const struct piece *piece, const GArray *runs)
{
    const struct region *region = &piece->region;
    WRITER_NUMBERS(writer, region->start, region->end - region->start, region->flags,
                   region->offset);
    writer_string(writer, region->path);
    writer_numbers(writer, region->bytes, REGION_FIGURES);
    writer_end(writer, TRACE_REGION);

    uint64_t position = region->start, page = page_bytes();
    for (size_t i = 0; i < piece->run_count; i++) {
        const struct span *run = &g_array_index(runs, struct span, piece->first_run + i);
        WRITER_NUMBERS(writer, (run->start - position) / page, (run->end - run->start) / page);
        position = run->end;
        if (i + 1 == piece->run_count || (i + 1) % RUNS_PER_RECORD == 0)
            writer_end(writer, TRACE_PAGES);
    }
}

void snapshot_write(const struct snapshot *snapshot, struct writer *writer, const struct proc *proc,
                    enum trace_snapshot_kind kind, const char *label)
{
    const struct memory_totals *kernel = &snapshot->kernel;
    struct limits limits = proc_limits(proc);
    struct system_memory system = system_memory();
    struct cgroup_memory cgroup = {UNKNOWN, UNKNOWN};
    if (kind != TRACE_SNAPSHOT_BASELINE)
        cgroup = cgroup_memory(proc);

    uint64_t resident = kernel->resident_bytes - snapshot->tracer.resident_bytes;
    writer_index(writer, (uint64_t[]){++writer->snapshot_count, writer->process, kind,
                                      writer->time_us * 1000,
                                      kernel->resident_bytes != UNKNOWN ? resident : 0});
    WRITER_NUMBERS(writer, kind, snapshot->flags);
    writer_string(writer, label);
    WRITER_NUMBERS(writer, kernel->virtual_bytes + 1, kernel->private_bytes + 1,
                   kernel->resident_bytes + 1, cgroup.charge_bytes + 1, cgroup.limit_bytes + 1,
                   limits.address_bytes + 1, limits.data_bytes + 1, system.max_map_count + 1,
                   system.overcommit_mode + 1, system.ram_and_swap_bytes + 1,
                   system.commit_limit_bytes + 1, system.committed_bytes + 1,
                   snapshot->map != NULL ? snapshot->map->count : 0);
    writer_end(writer, TRACE_SNAPSHOT);
    for (size_t i = 0; i < snapshot->pieces->len; i++)
        write_piece(writer, &g_array_index(snapshot->pieces, struct piece, i), snapshot->runs);
    writer_end(writer, TRACE_SNAPSHOT_DONE);
}

void snapshot_clear(struct snapshot *snapshot)
{
    map_free(snapshot->map);
    g_array_unref(snapshot->pieces);
    g_array_unref(snapshot->runs);
}
