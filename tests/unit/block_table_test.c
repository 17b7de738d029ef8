/* block_table.h against an array with an entry for each address. */
#include "common/model/block_table.h"

enum { BASE = 1 << 30, ADDRESSES = 40 * BUCKET_SPAN_BYTES, COPIES = 3, ROUNDS = 24, STEPS = 3000 };

struct pair {
    struct block_table table;
    uint32_t ids[ADDRESSES]; /* 0 where no block starts */
};

static void change(struct pair *pair, uint32_t offset, uint32_t new_id)
{
    struct block old = {0};
    if (new_id != 0)
        block_table_put(&pair->table, BASE + offset, &(struct block){.id = new_id}, &old);
    else
        g_assert_cmpint(block_table_take(&pair->table, BASE + offset, &old), ==,
                        pair->ids[offset] != 0);
    g_assert_cmpuint(old.id, ==, pair->ids[offset]);
    pair->ids[offset] = new_id;
    const struct block *found = block_table_find(&pair->table, BASE + offset);
    g_assert_cmpuint(found != NULL ? found->id : 0, ==, new_id);
}

static void check_walk(const struct pair *pair)
{
    struct block_cursor cursor;
    block_cursor_init(&cursor, &pair->table);
    for (uint32_t offset = 0; offset < ADDRESSES; offset++) {
        if (pair->ids[offset] == 0)
            continue;
        const struct placed_block *placed = block_cursor_peek(&cursor);
        g_assert_nonnull(placed);
        g_assert_cmpuint(placed->address, ==, BASE + offset);
        g_assert_cmpuint(placed->block->id, ==, pair->ids[offset]);
        cursor.at++;
    }
    g_assert_null(block_cursor_peek(&cursor));
    block_cursor_clear(&cursor);
}

/* Rounds differ in how crowded and aligned their addresses are, and in whether the table grows. */
static void change_at_random(struct pair *pair, uint32_t *last_id)
{
    int span = g_test_rand_bit() ? ADDRESSES : BUCKET_SPAN_BYTES;
    uint32_t mask = g_test_rand_int_range(0, 4) == 0 ? ~0U : ~7U;
    double puts = g_test_rand_bit() ? 0.9 : 0.1;
    for (int step = 0; step < STEPS; step++)
        change(pair, g_test_rand_int_range(0, span) & mask,
               g_test_rand_double() < puts ? ++*last_id : 0);
}

static void test_copies_change_apart(void)
{
    g_autofree struct pair *pairs = g_new0(struct pair, COPIES);
    uint32_t last_id = 0;
    for (int i = 0; i < COPIES; i++)
        block_table_init(&pairs[i].table);
    for (int round = 0; round < ROUNDS; round++) {
        struct pair *parent = &pairs[round % COPIES], *child = &pairs[(round + 1) % COPIES];
        block_table_clear(&child->table);
        *child = *parent;
        block_table_copy(&child->table, &parent->table);
        change_at_random(&pairs[g_test_rand_int_range(0, COPIES)], &last_id);
        change_at_random(child, &last_id);
        for (int i = 0; i < COPIES; i++)
            check_walk(&pairs[i]);
    }
    for (int i = 0; i < COPIES; i++)
        block_table_clear(&pairs[i].table);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/block_table/copies_change_apart", test_copies_change_apart);
    return g_test_run();
}
