#include "common/trace/cgroup_codec.h"

void put_cgroup_sample(GByteArray *out, const struct trace_record *record)
{
    put_text(out, record->cgroup.path);
    put_text(out, record->cgroup.limit_path);
    for (size_t i = 0; i < CGROUP_FIGURES; i++)
        PUT_NUMBERS(out, record->cgroup.figures[i] + 1);
}

void take_cgroup_sample(struct fields *fields, struct trace_record *record,
                        struct codec_state *state)
{
    uint64_t *figures = (void *)g_array_set_size(state->rows, CGROUP_FIGURES)->data;
    record->cgroup.path = take_text(fields, state->texts[0], '?');
    record->cgroup.limit_path = take_text(fields, state->texts[1], '?');
    record->cgroup.figures = figures;
    for (size_t i = 0; i < CGROUP_FIGURES; i++)
        figures[i] = take_optional(fields);
    uint64_t rest = figures[CGROUP_CHARGE];
    bool adds_up = rest < TRACE_ADDRESS_LIMIT;
    for (size_t i = 0; i < CGROUP_CATEGORIES; rest -= figures[i++])
        adds_up &= figures[i] <= rest;
    fields_require(fields, adds_up, "a cgroup's parts exceed its charge");
}

void put_cgroup_holder(GByteArray *out, const struct trace_record *record)
{
    const struct trace_cgroup_holder *holder = &record->cgroup_holder;
    PUT_NUMBERS(out, holder->category, holder->count, holder->bytes, holder->largest_bytes,
                holder->pid);
    put_text(out, holder->name);
}

void take_cgroup_holder(struct fields *fields, struct trace_record *record,
                        struct codec_state *state)
{
    struct trace_cgroup_holder *holder = &record->cgroup_holder;
    holder->category = take_at_most(fields, CGROUP_CATEGORIES - 1);
    holder->count = take_u32(fields);
    holder->bytes = take_extent(fields);
    holder->largest_bytes = take_at_most(fields, holder->bytes);
    holder->pid = take_u32(fields);
    holder->name = take_text(fields, state->texts[0], '?');
}

void put_oom_kill(GByteArray *out, const struct trace_record *record)
{
    const struct trace_oom_kill *kill = &record->oom_kill;
    PUT_NUMBERS(out, kill->process, kill->pid, kill->bytes + 1);
    put_text(out, kill->name);
}

void take_oom_kill(struct fields *fields, struct trace_record *record, struct codec_state *state)
{
    struct trace_oom_kill *kill = &record->oom_kill;
    kill->process = take_id(fields, state->page_bytes->len - 1);
    kill->pid = take_u32(fields);
    kill->bytes = take_optional(fields);
    kill->name = take_text(fields, state->texts[0], '?');
}
