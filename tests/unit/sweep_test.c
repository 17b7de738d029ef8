/* sweep.h against a count of every byte, for several page and header sizes. */
#include "common/model/sweep.h"

enum { BASE = 1 << 30, PAGES = 16, STACKS = 3, ROUNDS = 10 };
enum byte_kind { FREE, LIVE, PADDING, KINDS };

struct heap_picture {
    uint64_t page_bytes, header_bytes;
    struct block_table blocks;
    uint8_t *kinds;         /* by byte */
    unsigned stacks[PAGES]; /* a bit for each that has a block on the page */
    bool resident[PAGES];
    struct hole_totals holes;
};

/* Blocks either touch, or leave a gap that is large enough to be a hole. */
static void scatter_blocks(struct heap_picture *heap)
{
    uint64_t page = heap->page_bytes, end = PAGES * page, at = 0;
    for (uint64_t id = 1;; id++) {
        uint64_t gap =
            g_test_rand_bit() ? 0 : g_test_rand_int_range(32, g_test_rand_bit() ? 64 : 3 * page);
        struct block old,
            block = {
                .id = id,
                .size_bytes =
                    g_test_rand_int_range(1, g_test_rand_int_range(0, 8) ? 200 : 3 * page),
                .slack_bytes =
                    g_test_rand_int_range(0, g_test_rand_int_range(0, 20) ? 16 : 2 * page),
                .stack = g_test_rand_int_range(0, STACKS),
            };
        uint64_t start = at + gap, address = start + heap->header_bytes;
        uint64_t stop = address + block.size_bytes + block.slack_bytes;
        if (stop >= end)
            break;
        block_table_put(&heap->blocks, BASE + address, &block, &old);
        memset(heap->kinds + start, PADDING, stop - start);
        memset(heap->kinds + address, LIVE, block.size_bytes);
        for (uint64_t i = start / page; i <= (stop - 1) / page; i++)
            heap->stacks[i] |= 1U << block.stack;
        heap->holes.count += gap > 0;
        heap->holes.bytes += gap;
        at = stop;
    }
    heap->holes.count++;
    heap->holes.bytes += end - at;
}

static void compare(const struct heap_picture *heap, const struct sweep *sweep,
                    const struct heap_contents *contents)
{
    uint64_t bytes[KINDS] = {0}, releasable = 0, shares = 0;
    for (uint64_t at = 0; at < PAGES * heap->page_bytes; at++) {
        if (heap->resident[at / heap->page_bytes])
            ++*(heap->stacks[at / heap->page_bytes] != 0 ? &bytes[heap->kinds[at]] : &releasable);
    }
    g_assert_cmpuint(contents->live_bytes, ==, bytes[LIVE]);
    g_assert_cmpuint(contents->padding_bytes, ==, bytes[PADDING]);
    g_assert_cmpuint(contents->pinned_bytes, ==, bytes[FREE]);
    g_assert_cmpuint(contents->releasable_bytes, ==, releasable);
    g_assert_cmpuint(contents->holes.count, ==, heap->holes.count);
    g_assert_cmpuint(contents->holes.bytes, ==, heap->holes.bytes);
    g_assert_cmpuint(contents->holes.resident_bytes, ==, bytes[FREE] + releasable);
    for (unsigned stack = 0; stack < STACKS; stack++) {
        uint64_t sole_pages = 0;
        for (int page = 0; page < PAGES; page++)
            sole_pages += heap->resident[page] && heap->stacks[page] == 1U << stack;
        g_assert_cmpuint(sweep->pins[stack].sole_bytes, ==, sole_pages * heap->page_bytes);
        shares += sweep->pins[stack].pinned_bytes;
    }
    g_assert_cmpuint(shares, ==, bytes[FREE]);
}

static void sweep_random_heap(uint64_t page_bytes, uint64_t header_bytes)
{
    g_autofree uint8_t *kinds = g_malloc0(PAGES * page_bytes);
    struct heap_picture heap = {
        .page_bytes = page_bytes, .header_bytes = header_bytes, .kinds = kinds};
    struct page_run runs[PAGES];
    struct trace_snapshot snapshot = {.runs = runs};
    block_table_init(&heap.blocks);
    scatter_blocks(&heap);
    for (int page = 0; page < PAGES; page++) {
        heap.resident[page] = g_test_rand_int_range(0, 4) > 0;
        if (heap.resident[page])
            runs[snapshot.run_count++] =
                (struct page_run){BASE + page * page_bytes, BASE + (page + 1) * page_bytes};
    }
    struct sweep sweep;
    sweep_init(&sweep, &snapshot, &heap.blocks,
               &(struct sweep_options){
                   .page_bytes = page_bytes, .header_bytes = header_bytes, .stack_count = STACKS});
    struct heap_contents contents = sweep_heap(&sweep, BASE, BASE + PAGES * page_bytes, 1);
    compare(&heap, &sweep, &contents);
    sweep_clear(&sweep);
    block_table_clear(&heap.blocks);
}

static void test_random_heaps(void)
{
    for (int round = 0; round < ROUNDS; round++) {
        for (uint64_t page_bytes = 4 << 10; page_bytes <= 64 << 10; page_bytes *= 4)
            sweep_random_heap(page_bytes, round % 2 * sizeof(uint64_t));
    }
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/sweep/random_heaps", test_random_heaps);
    return g_test_run();
}
