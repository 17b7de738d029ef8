#include "common/system/spans.h"

GArray *spans_new(void)
{
    return g_array_new(FALSE, FALSE, sizeof(struct span));
}

void spans_add(GArray *spans, struct span span)
{
    struct span *last = spans->len > 0 ? &g_array_index(spans, struct span, spans->len - 1) : NULL;
    if (last != NULL && (last->end == span.start || last->start == span.end))
        *last = (struct span){MIN(last->start, span.start), MAX(last->end, span.end)};
    else
        g_array_append_val(spans, span);
}

static int compare_spans(const void *left, const void *right)
{
    const struct span *a = left, *b = right;
    return (a->start > b->start) - (a->start < b->start);
}

void spans_join(GArray *spans)
{
    g_array_sort(spans, compare_spans);
    struct span *all = (void *)spans->data;
    guint count = 0;
    for (size_t i = 0; i < spans->len; i++) {
        if (count > 0 && all[i].start <= all[count - 1].end)
            all[count - 1].end = MAX(all[count - 1].end, all[i].end);
        else
            all[count++] = all[i];
    }
    g_array_set_size(spans, count);
}

uint64_t spans_bytes(const GArray *spans)
{
    const struct span *all = (const void *)spans->data;
    uint64_t bytes = 0;
    for (size_t i = 0; i < spans->len; i++)
        bytes += all[i].end - all[i].start;
    return bytes;
}

size_t spans_search(const GArray *spans, uint64_t address)
{
    size_t low = 0;
    for (size_t high = spans->len; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (g_array_index(spans, struct span, middle).end <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

const struct span *spans_holding(const GArray *spans, uint64_t address)
{
    size_t index = spans != NULL ? spans_search(spans, address) : 0;
    const struct span *span =
        spans != NULL && index < spans->len ? &g_array_index(spans, struct span, index) : NULL;
    return span != NULL && span->start <= address ? span : NULL;
}

uint64_t spans_overlap(const GArray *spans, struct span range)
{
    const struct span *all = (const void *)spans->data;
    uint64_t bytes = 0;
    for (size_t i = spans_search(spans, range.start);
         range.start < range.end && i < spans->len && all[i].start < range.end; i++)
        bytes += MIN(all[i].end, range.end) - MAX(all[i].start, range.start);
    return bytes;
}
