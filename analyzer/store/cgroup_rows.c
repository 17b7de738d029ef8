#include "analyzer/store/cgroup_rows.h"

static void write_sample(struct rows *rows, const struct trace_cgroup_sample *sample,
                         uint64_t time_ns)
{
    uint64_t numbers[1 + CGROUP_FIGURES] = {time_ns};
    memcpy(numbers + 1, sample->figures, CGROUP_FIGURES * sizeof *numbers);
    rows_add(rows, "_cgroup_samples", numbers, G_N_ELEMENTS(numbers),
             TEXTS(sample->path, unless_empty(sample->limit_path)));
}

void write_cgroup_record(struct rows *rows, const struct trace_record *record, uint64_t *last_ns)
{
    static const char *const categories[CGROUP_CATEGORIES] = CGROUP_CATEGORY_NAMES;
    const struct trace_cgroup_holder *holder = &record->cgroup_holder;
    const struct trace_oom_kill *kill = &record->oom_kill;
    if (record->tag == TRACE_CGROUP_HOLDER) {
        rows_add(rows, "_cgroup_holders",
                 NUMBERS(*last_ns, holder->count, holder->bytes, holder->largest_bytes,
                         unless_zero(holder->pid)),
                 TEXTS(categories[holder->category], holder->name));
        return;
    }
    /* Times are the views' keys, and order a kill among the samples that share its clock. */
    *last_ns = MAX(record->time_ns, *last_ns + 1);
    if (record->tag == TRACE_CGROUP_SAMPLE)
        write_sample(rows, &record->cgroup, *last_ns);
    else
        rows_add(rows, "_oom_kills",
                 NUMBERS(*last_ns, unless_zero(kill->process), unless_zero(kill->pid), kill->bytes),
                 TEXTS(unless_empty(kill->name)));
}
