#include "common/trace/scan_codec.h"

static void put_group(GByteArray *out, const struct trace_scan_group *group)
{
    PUT_NUMBERS(out, group->kind, group->stack, group->bytes, group->blocks);
    put_text(out, group->holder);
    PUT_NUMBERS(out, group->path_cut, group->path_length);
    for (uint32_t i = 0; i < group->path_length; i++)
        PUT_NUMBERS(out, group->path[i]);
    if (group->named_path != NULL)
        put_text(out, group->named_path);
}

void put_scan(GByteArray *out, const struct trace_record *record)
{
    const struct trace_scan *scan = &record->scan;
    PUT_NUMBERS(out, scan->snapshot, scan->part);
    if (scan->part == TRACE_SCAN_GROUP) {
        put_group(out, &scan->group);
    } else if (scan->part == TRACE_SCAN_DONE) {
        PUT_NUMBERS(out, scan->cost.stopped_ns, scan->cost.scan_ns);
    } else {
        PUT_NUMBERS(out, scan->address_count);
        for (uint32_t i = 0; i < scan->address_count; i++)
            PUT_NUMBERS(out, scan->addresses[i] - (i > 0 ? scan->addresses[i - 1] : 0));
    }
}

static void take_group(struct fields *fields, struct trace_scan_group *group,
                       struct codec_state *state)
{
    group->kind = take_at_most(fields, TRACE_HOLDER_GARBAGE);
    group->stack = take_id(fields, state->last_stack);
    group->bytes = take_extent(fields);
    group->blocks = take_u32(fields);
    group->holder = take_text(fields, state->texts[0], '?');
    group->path_cut = take_at_most(fields, 1);
    group->path_length = take_at_most(fields, TRACE_MAX_PATH_STEPS);
    for (uint32_t i = 0; i < group->path_length; i++)
        group->path[i] = take_id(fields, state->last_stack);
    group->named_path = take_text(fields, state->texts[1], '?');
}

static void take_addresses(struct fields *fields, struct trace_scan *scan, uint64_t *addresses)
{
    scan->address_count = take_at_most(fields, TRACE_MAX_SCAN_ADDRESSES);
    scan->addresses = addresses;
    uint64_t address = 0;
    for (uint32_t i = 0; i < scan->address_count; i++)
        addresses[i] = address += take_at_most(fields, TRACE_ADDRESS_LIMIT - address);
}

void take_scan(struct fields *fields, struct trace_record *record, struct codec_state *state)
{
    struct trace_scan *scan = &record->scan;
    scan->snapshot = take_at_most(fields, TRACE_MAX_SNAPSHOTS);
    scan->part = take_at_most(fields, TRACE_SCAN_DONE);
    if (scan->part == TRACE_SCAN_GROUP) {
        take_group(fields, &scan->group, state);
    } else if (scan->part == TRACE_SCAN_DONE) {
        scan->cost.stopped_ns = take_number(fields);
        scan->cost.scan_ns = take_number(fields);
    } else {
        take_addresses(fields, scan, state->addresses);
    }
}
