/* Each account has a few keys, made so that any pair that passes a filter shares one. Where one
 * list of names is part of another, the longer has the shorter's rarest name; so an account has one
 * key as the part, and one for each of its names as the whole. */
#include "analyzer/gate/candidates.h"

struct entry {
    uint64_t key;
    guint payer;
    guint next; /* the entries between this one and that are spent */
};

struct cursor {
    uint64_t key;
    guint at;
};

struct candidates {
    GArray *payers;
    const struct filter *filters;
    bool skips_spent;
    GHashTable *uses[2]; /* by whether they are payers: how many accounts have each name */
    GArray *entries;     /* by key, and then by payer */
};

static uint64_t mix(uint64_t key, uint64_t value)
{
    key = (key ^ value) * UINT64_C(0x9e3779b97f4a7c15);
    return key ^ key >> 29;
}

static void add_key(GArray *keys, uint64_t prefix, const void *name)
{
    uint64_t key = mix(prefix, (uintptr_t)name);
    g_array_append_val(keys, key);
}

/* NULL stands for the rarest name of an empty list, which is part of every other. */
static void add_nesting_keys(GArray *keys, uint64_t prefix, const GPtrArray *names, guint skipped,
                             bool is_payer, GHashTable *other_uses)
{
    uint64_t as_part = mix(prefix, is_payer), as_whole = mix(prefix, !is_payer);
    const void *rarest = NULL;
    guint fewest = G_MAXUINT;
    add_key(keys, as_whole, NULL);
    for (guint i = skipped; i < names->len; i++) {
        guint uses = GPOINTER_TO_UINT(g_hash_table_lookup(other_uses, names->pdata[i]));
        if (uses > 0)
            add_key(keys, as_whole, names->pdata[i]);
        if (uses < fewest) {
            fewest = uses;
            rarest = names->pdata[i];
        }
    }
    add_key(keys, as_part, rarest);
}

static void add_keys(GArray *keys, uint64_t prefix, unsigned likenesses, const GPtrArray *names,
                     bool is_payer, GHashTable *other_uses)
{
    if (likenesses & NESTED)
        add_nesting_keys(keys, mix(prefix, NESTED), names, 0, is_payer, other_uses);
    if (likenesses & NESTED_CALLERS)
        add_nesting_keys(keys, mix(prefix, NESTED_CALLERS), names, 1, is_payer, other_uses);
    if ((likenesses & SAME_FUNCTION) && names->len >= 1)
        add_key(keys, mix(prefix, SAME_FUNCTION), names->pdata[0]);
    if ((likenesses & SAME_TWO_FUNCTIONS) && names->len >= 2)
        add_key(keys, mix(mix(prefix, SAME_TWO_FUNCTIONS), (uintptr_t)names->pdata[1]),
                names->pdata[0]);
}

static GArray *keys_of(const struct candidates *candidates, const struct account *account,
                       bool is_payer)
{
    GArray *keys = g_array_new(false, false, sizeof(uint64_t));
    for (const struct filter *filter = candidates->filters; filter->likenesses != 0; filter++) {
        int64_t traits[MAX_TRAITS] = {0};
        size_t count = filter->traits != NULL ? filter->traits(account, is_payer, traits) : 1;
        for (size_t i = 0; i < count; i++)
            add_keys(keys, mix((uintptr_t)filter, (uint64_t)traits[i]), filter->likenesses,
                     account->site->identity, is_payer, candidates->uses[!is_payer]);
    }
    return keys;
}

static GHashTable *count_uses(const GArray *accounts)
{
    GHashTable *uses = g_hash_table_new(NULL, NULL);
    for (guint i = 0; i < accounts->len; i++) {
        const GPtrArray *names = g_array_index(accounts, struct account, i).site->identity;
        for (guint n = 0; n < names->len; n++) {
            guint count = GPOINTER_TO_UINT(g_hash_table_lookup(uses, names->pdata[n]));
            g_hash_table_insert(uses, names->pdata[n], GUINT_TO_POINTER(count + 1));
        }
    }
    return uses;
}

static int lowest_key_first(const void *left, const void *right)
{
    const struct entry *a = left, *b = right;
    return (a->key > b->key) - (a->key < b->key);
}

static struct entry *entry_at(const struct candidates *candidates, guint at)
{
    return &g_array_index(candidates->entries, struct entry, at);
}

static bool is_spent(const struct candidates *candidates, guint payer)
{
    return candidates->skips_spent &&
           g_array_index(candidates->payers, struct account, payer).open_bytes == 0;
}

struct candidates *candidates_new(struct matching matching, const struct filter *filters,
                                  bool skips_spent)
{
    struct candidates *candidates = g_new(struct candidates, 1);
    *candidates = (struct candidates){matching.baseline,
                                      filters,
                                      skips_spent,
                                      {count_uses(matching.run), count_uses(matching.baseline)},
                                      g_array_new(false, false, sizeof(struct entry))};
    for (guint payer = 0; payer < matching.baseline->len; payer++) {
        if (is_spent(candidates, payer))
            continue;
        g_autoptr(GArray) keys =
            keys_of(candidates, &g_array_index(matching.baseline, struct account, payer), true);
        for (guint i = 0; i < keys->len; i++)
            g_array_append_vals(candidates->entries,
                                &(struct entry){g_array_index(keys, uint64_t, i), payer, 0}, 1);
    }
    g_array_sort(candidates->entries, lowest_key_first); /* which is stable */
    for (guint at = 0; at < candidates->entries->len; at++)
        entry_at(candidates, at)->next = at + 1;
    return candidates;
}

void candidates_free(struct candidates *candidates)
{
    g_hash_table_unref(candidates->uses[0]);
    g_hash_table_unref(candidates->uses[1]);
    g_array_unref(candidates->entries);
    g_free(candidates);
}

static guint first_with_key(const struct candidates *candidates, uint64_t key)
{
    guint low = 0, high = candidates->entries->len;
    while (low < high) {
        guint middle = low + (high - low) / 2;
        if (entry_at(candidates, middle)->key < key)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

GArray *candidates_search(const struct candidates *candidates, const struct account *debtor)
{
    g_autoptr(GArray) keys = keys_of(candidates, debtor, false);
    GArray *search = g_array_sized_new(false, false, sizeof(struct cursor), keys->len);
    for (guint i = 0; i < keys->len; i++) {
        uint64_t key = g_array_index(keys, uint64_t, i);
        g_array_append_vals(search, &(struct cursor){key, first_with_key(candidates, key)}, 1);
    }
    return search;
}

/* Moves the cursor past spent payers, and lets later searches leap over them. NULL at its end. */
static const struct entry *current_entry(struct candidates *candidates, struct cursor *cursor)
{
    guint from = cursor->at, count = candidates->entries->len;
    while (cursor->at < count && is_spent(candidates, entry_at(candidates, cursor->at)->payer))
        cursor->at = entry_at(candidates, cursor->at)->next;
    while (from < cursor->at) {
        struct entry *spent = entry_at(candidates, from);
        from = spent->next;
        spent->next = cursor->at;
    }
    return cursor->at < count && entry_at(candidates, cursor->at)->key == cursor->key
               ? entry_at(candidates, cursor->at)
               : NULL;
}

bool candidates_next(struct candidates *candidates, GArray *search, guint *payer)
{
    struct cursor *lowest = NULL;
    for (guint i = search->len; i-- > 0;) {
        if (current_entry(candidates, &g_array_index(search, struct cursor, i)) == NULL)
            g_array_remove_index_fast(search, i);
    }
    for (guint i = 0; i < search->len; i++) {
        struct cursor *cursor = &g_array_index(search, struct cursor, i);
        if (lowest == NULL ||
            entry_at(candidates, cursor->at)->payer < entry_at(candidates, lowest->at)->payer)
            lowest = cursor;
    }
    if (lowest != NULL)
        *payer = entry_at(candidates, lowest->at++)->payer;
    return lowest != NULL;
}
