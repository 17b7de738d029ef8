#include "analyzer/symbols/range_index.h"

#include <glib.h>

struct range {
    uint64_t start, end;
    uint64_t reach; /* the highest end of this range and all before it */
    uint32_t value;
};

struct range_index {
    GArray *ranges;
    bool sorted;
};

struct range_index *range_index_new(void)
{
    struct range_index *index = g_new0(struct range_index, 1);
    index->ranges = g_array_new(false, false, sizeof(struct range));
    return index;
}

void range_index_free(struct range_index *index)
{
    if (index == NULL)
        return;
    g_array_unref(index->ranges);
    g_free(index);
}

void range_index_add(struct range_index *index, uint64_t start, uint64_t end, uint32_t value)
{
    if (start == 0 || end <= start)
        return;
    struct range range = {.start = start, .end = end, .value = value};
    g_array_append_val(index->ranges, range);
    index->sorted = false;
}

bool range_index_add_die(struct range_index *index, Dwarf_Die *die, uint32_t value)
{
    Dwarf_Addr base, start, end;
    bool any = false;
    for (ptrdiff_t at = 0; (at = dwarf_ranges(die, at, &base, &start, &end)) > 0; any = true)
        range_index_add(index, start, end, value);
    return any;
}

/* Searches go backwards, so the preferred one of equals comes last. */
static int compare_ranges(const void *left, const void *right)
{
    const struct range *a = left, *b = right;
    if (a->start != b->start)
        return a->start < b->start ? -1 : 1;
    return (a->value < b->value) - (a->value > b->value);
}

static void sort_ranges(struct range_index *index)
{
    g_array_sort(index->ranges, compare_ranges);
    uint64_t reach = 0;
    for (guint i = 0; i < index->ranges->len; i++) {
        struct range *range = &g_array_index(index->ranges, struct range, i);
        range->reach = reach = MAX(reach, range->end);
    }
    index->sorted = true;
}

bool range_index_find(struct range_index *index, uint64_t address, uint32_t *value)
{
    if (!index->sorted)
        sort_ranges(index);
    const struct range *ranges = (const struct range *)index->ranges->data;
    size_t low = 0, high = index->ranges->len;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (ranges[middle].start <= address)
            low = middle + 1;
        else
            high = middle;
    }
    while (low > 0 && ranges[--low].reach > address) {
        if (ranges[low].end > address) {
            *value = ranges[low].value;
            return true;
        }
    }
    return false;
}
