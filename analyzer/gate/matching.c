#include "analyzer/gate/candidates.h"

#include <string.h>

typedef bool may_pay(const struct account *debtor, const struct account *payer);

/* Bounds on rearranging payments, which only thousands of unrelated sites reach. Past them, a site
 * stays unpaid, so the gate errs towards failing. */
enum { MAX_CHAIN = 64, MAX_STEPS = 5 * 1000 * 1000 };

struct payment {
    struct account *debtor;
    int64_t bytes;
};

struct flow {
    struct matching matching;
    GArray **payments;             /* by payer: what it has paid, as struct payment */
    struct candidates *candidates; /* while payments are rearranged */
    guint *visited;                /* by payer: the last round in which a chain reached it */
    guint round;
    int64_t steps_left;
};

/* Whether, ignoring the first `skipped` names of each, one is the other with names left out. */
static bool identity_nested(const GPtrArray *left, const GPtrArray *right, guint skipped)
{
    const GPtrArray *part = left->len <= right->len ? left : right;
    const GPtrArray *whole = part == left ? right : left;
    guint matched = skipped;
    for (guint i = skipped; i < whole->len && matched < part->len; i++)
        matched += whole->pdata[i] == part->pdata[matched];
    return matched >= part->len;
}

static bool identity_shares(const GPtrArray *left, const GPtrArray *right, guint innermost)
{
    return MIN(left->len, right->len) >= innermost &&
           memcmp(left->pdata, right->pdata, innermost * sizeof *left->pdata) == 0;
}

static struct account *account_at(GArray *accounts, guint index)
{
    return &g_array_index(accounts, struct account, index);
}

/* Lost blocks go by their number: their sizes may follow a path's length, or be 0. */
static int64_t lost_excess(const struct account *account)
{
    if (account->open_count <= 0)
        return 0;
    if (account->open_bytes > 0)
        return account->open_bytes;
    return account->open_count * MAX(account->site->bytes / account->site->count, 1);
}

/* One account for each site with more bytes than the other footprint has at the same identity. */
static GArray *open_accounts(const struct footprint *footprint, const struct footprint *other,
                             enum site_kind kind)
{
    g_autoptr(GPtrArray) sites = identity_map_values(footprint->sites[kind]);
    GArray *accounts = g_array_new(false, false, sizeof(struct account));
    for (guint i = 0; i < sites->len; i++) {
        const struct site *site = sites->pdata[i];
        const struct site *same = g_tree_lookup(other->sites[kind], site->identity);
        struct account account = {.site = site,
                                  .counterpart = same,
                                  .open_bytes = site->bytes - (same ? same->bytes : 0),
                                  .open_count = site->count - (same ? same->count : 0)};
        if (kind == SITE_LOST)
            account.open_bytes = lost_excess(&account);
        if (account.open_bytes <= 0)
            continue;
        g_array_append_val(accounts, account);
    }
    return accounts;
}

static void reduce(struct account *account, int64_t bytes)
{
    double share = (double)bytes / (double)account->open_bytes;
    account->open_count -= (int64_t)((double)account->open_count * share + 0.5);
    account->open_bytes -= bytes;
}

static bool same_blocks(const struct account *debtor, const struct account *payer)
{
    return debtor->open_bytes == payer->open_bytes ||
           (debtor->open_count > 0 && payer->open_count > 0 &&
            debtor->open_bytes / debtor->open_count == payer->open_bytes / payer->open_count);
}

static bool frames_lost(const struct account *debtor, const struct account *payer)
{
    return identity_nested(debtor->site->identity, payer->site->identity, 0);
}

static bool frames_lost_with_same_blocks(const struct account *debtor, const struct account *payer)
{
    return frames_lost(debtor, payer) && same_blocks(debtor, payer);
}

/* Only sites beside one another can be identical functions that were folded, or one that was
 * renamed. The blocks must also bear it out, or mending one leak would pay for a new one. */
static bool are_neighbours(const struct account *debtor, const struct account *payer)
{
    const GPtrArray *a = debtor->site->identity, *b = payer->site->identity;
    return identity_shares(a, b, 1) || identity_nested(a, b, 1);
}

static bool same_blocks_moved(const struct account *debtor, const struct account *payer)
{
    return are_neighbours(debtor, payer) && same_blocks(debtor, payer);
}

/* A site that only does more or less of its own work keeps its mean block size. */
static bool mix_changed(const struct account *account)
{
    const struct site *site = account->site, *other = account->counterpart;
    return other != NULL && site->count > 0 && other->count > 0 &&
           site->bytes / site->count != other->bytes / other->count;
}

static bool mixed_blocks_moved(const struct account *debtor, const struct account *payer)
{
    bool parted = mix_changed(payer) && debtor->counterpart == NULL;
    bool joined = mix_changed(debtor) && payer->counterpart == NULL;
    return (parted || joined) && are_neighbours(debtor, payer);
}

static bool reached_another_way(const struct account *debtor, const struct account *payer)
{
    return identity_shares(debtor->site->identity, payer->site->identity, 2);
}

static size_t blocks_traits(const struct account *account, G_GNUC_UNUSED bool is_payer,
                            int64_t traits[MAX_TRAITS])
{
    traits[0] = account->open_bytes;
    traits[1] = account->open_count > 0 ? -(account->open_bytes / account->open_count) : 0;
    return 2;
}

/* 1 where the payer may have parted, and 0 where the debtor may have been joined. */
static size_t mixed_traits(const struct account *account, bool is_payer, int64_t traits[MAX_TRAITS])
{
    traits[0] = mix_changed(account) == is_payer;
    return mix_changed(account) || account->counterpart == NULL;
}

/* The rules that do not depend on what has been paid so far. */
static bool always_may_pay(const struct account *debtor, const struct account *payer)
{
    return frames_lost(debtor, payer) || reached_another_way(debtor, payer) ||
           mixed_blocks_moved(debtor, payer);
}

enum { NEIGHBOURS = SAME_FUNCTION | NESTED_CALLERS };

static const struct rule {
    may_pay *holds;
    struct filter filters[3]; /* each pair for which it holds passes one */
} same_site = {frames_lost_with_same_blocks, {{NESTED, blocks_traits}}},
  moved = {same_blocks_moved, {{NEIGHBOURS, blocks_traits}}},
  nested = {frames_lost, {{NESTED, NULL}}},
  lasting = {always_may_pay, {{NESTED | SAME_TWO_FUNCTIONS, NULL}, {NEIGHBOURS, mixed_traits}}};

static void settle_debtor(struct flow *flow, struct account *debtor, may_pay *holds,
                          struct candidates *candidates)
{
    g_autoptr(GArray) search = candidates_search(candidates, debtor);
    for (guint j; debtor->open_bytes > 0 && candidates_next(candidates, search, &j);) {
        struct account *payer = account_at(flow->matching.baseline, j);
        if (!holds(debtor, payer))
            continue;
        int64_t bytes = MIN(debtor->open_bytes, payer->open_bytes);
        reduce(debtor, bytes);
        reduce(payer, bytes);
        g_array_append_vals(flow->payments[j], &(struct payment){debtor, bytes}, 1);
    }
}

static void settle(struct flow *flow, const struct rule *rule)
{
    g_autoptr(Candidates) candidates = candidates_new(flow->matching, rule->filters, true);
    for (guint i = 0; i < flow->matching.run->len; i++) {
        if (account_at(flow->matching.run, i)->open_bytes > 0)
            settle_debtor(flow, account_at(flow->matching.run, i), rule->holds, candidates);
    }
}

/* Finds up to `wanted` bytes for the debtor, if need be by moving a payer's other debtors to other
 * payers: an augmenting path, as in a maximum flow. Returns the bytes found. */
static int64_t find_bytes(struct flow *flow, struct account *debtor, int64_t wanted, int depth)
{
    if (depth >= MAX_CHAIN || flow->steps_left <= 0)
        return 0;
    g_autoptr(GArray) search = candidates_search(flow->candidates, debtor);
    for (guint j; candidates_next(flow->candidates, search, &j); flow->steps_left--) {
        struct account *payer = account_at(flow->matching.baseline, j);
        if (flow->visited[j] == flow->round || !always_may_pay(debtor, payer))
            continue;
        flow->visited[j] = flow->round;
        int64_t found = MIN(wanted, payer->open_bytes);
        payer->open_bytes -= found;
        for (guint k = 0; found == 0 && k < flow->payments[j]->len; k++) {
            struct payment *other = &g_array_index(flow->payments[j], struct payment, k);
            if (other->bytes > 0 && other->debtor != debtor)
                found = find_bytes(flow, other->debtor, MIN(wanted, other->bytes), depth + 1);
            other->bytes -= found;
        }
        if (found > 0) {
            g_array_append_vals(flow->payments[j], &(struct payment){debtor, found}, 1);
            return found;
        }
    }
    return 0;
}

/* A site with a choice of payers may have emptied the only one that another could use. A search
 * that fails leaves its marks, as those payers can be of no use to the next one either. */
static void rearrange(struct flow *flow)
{
    g_autoptr(Candidates) candidates = candidates_new(flow->matching, lasting.filters, false);
    flow->candidates = candidates;
    for (guint i = 0; i < flow->matching.run->len; i++) {
        struct account *debtor = account_at(flow->matching.run, i);
        int64_t found;
        while (debtor->open_bytes > 0 &&
               (found = find_bytes(flow, debtor, debtor->open_bytes, 0)) > 0) {
            debtor->open_bytes -= found;
            flow->round++;
        }
    }
}

static void pay(struct matching matching)
{
    guint payers = matching.baseline->len;
    struct flow flow = {matching, g_new(GArray *, payers), .visited = g_new0(guint, payers),
                        .round = 1, .steps_left = MAX_STEPS};
    for (guint j = 0; j < payers; j++)
        flow.payments[j] = g_array_new(false, false, sizeof(struct payment));
    /* The surest matches go first, so that what is left unpaid is the likeliest culprit. */
    settle(&flow, &same_site);
    settle(&flow, &moved);
    settle(&flow, &nested);
    settle(&flow, &lasting);
    settle(&flow, &moved);
    rearrange(&flow);
    for (guint j = 0; j < payers; j++)
        g_array_unref(flow.payments[j]);
    g_free(flow.payments);
    g_free(flow.visited);
}

static int longest_first(const void *left, const void *right)
{
    const struct account *a = left, *b = right;
    return (int)b->site->identity->len - (int)a->site->identity->len;
}

static int most_open_first(const void *left, const void *right)
{
    const struct account *a = left, *b = right;
    return (a->open_bytes < b->open_bytes) - (a->open_bytes > b->open_bytes);
}

struct matching match_sites(const struct footprint *run, const struct footprint *baseline,
                            enum site_kind kind)
{
    struct matching matching = {open_accounts(run, baseline, kind),
                                open_accounts(baseline, run, kind)};
    /* A short identity is part of many others, so it chooses last. */
    g_array_sort(matching.run, longest_first);
    g_array_sort(matching.baseline, longest_first);
    pay(matching);
    g_array_sort(matching.run, most_open_first);
    g_array_sort(matching.baseline, most_open_first);
    return matching;
}
