#include "analyzer/store/load.h"

#include "analyzer/symbols/names.h"

static void write_group(struct rows *rows, uint32_t snapshot, const struct trace_scan_group *group)
{
    static const char *const kinds[] = {
        [TRACE_HOLDER_LOST] = "lost",       [TRACE_HOLDER_INDIRECT] = "indirect",
        [TRACE_HOLDER_SHARED] = "several",  [TRACE_HOLDER_GLOBAL] = "global",
        [TRACE_HOLDER_THREAD] = "thread",   [TRACE_HOLDER_MAPPING] = "mapping",
        [TRACE_HOLDER_PARENT] = "parent",   [TRACE_HOLDER_KERNEL] = "kernel",
        [TRACE_HOLDER_GARBAGE] = "garbage",
    };
    const char *named_path = unless_empty(group->named_path);
    g_autofree char *holder = group->kind == TRACE_HOLDER_GLOBAL && named_path == NULL
                                  ? name_demangle(group->holder)
                                  : g_strdup(group->holder);
    g_autoptr(GString) path = g_string_new(group->path_cut ? "[null," : "[");
    for (uint32_t i = group->path_length; i-- > 0;)
        g_string_append_printf(path, "%" G_GUINT64_FORMAT ",", stack_key(group->path[i]));
    g_string_append_printf(path, "%" G_GUINT64_FORMAT "]", stack_key(group->stack));
    rows_add(rows, "_scan_groups",
             NUMBERS(snapshot, stack_key(group->stack), group->bytes, group->blocks,
                     known_if(group->path_length > 0, stack_key(group->path[0]))),
             TEXTS(kinds[group->kind], unless_empty(holder), path->str, named_path));
}

void write_scan(struct rows *rows, const struct trace_scan *scan, enum store_detail detail)
{
    if (scan->part == TRACE_SCAN_GROUP) {
        write_group(rows, scan->snapshot, &scan->group);
    } else if (scan->part == TRACE_SCAN_DONE) {
        rows_add(rows, "_scans", NUMBERS(scan->snapshot, scan->cost.stopped_ns, scan->cost.scan_ns),
                 NO_TEXTS);
    } else if (detail >= STORE_BLOCKS) {
        for (uint32_t i = 0; i < scan->address_count; i++)
            rows_add(rows, "_lost_blocks",
                     NUMBERS(scan->snapshot, scan->addresses[i], scan->part == TRACE_SCAN_INDIRECT),
                     NO_TEXTS);
    }
}
