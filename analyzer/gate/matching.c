#include "analyzer/gate/matching.h"

typedef bool may_pay(const struct account *debtor, const struct account *payer);

static struct account *account_at(GArray *accounts, guint index)
{
    return &g_array_index(accounts, struct account, index);
}

/* One account for each site with more bytes than the other profile has at the same identity. */
static GArray *open_accounts(const struct profile *profile, const struct profile *other,
                             enum site_kind kind)
{
    g_autoptr(GPtrArray) sites = profile_sites(profile, kind);
    GArray *accounts = g_array_new(false, false, sizeof(struct account));
    for (guint i = 0; i < sites->len; i++) {
        const struct site *site = sites->pdata[i];
        const struct site *same = g_hash_table_lookup(other->sites[kind], site->identity);
        struct account account = {site, same, site->bytes - (same ? same->bytes : 0),
                                  site->count - (same ? same->count : 0)};
        if (account.open_bytes > 0)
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

static void settle(const struct matching *matching, may_pay *rule)
{
    for (guint i = 0; i < matching->run->len; i++) {
        struct account *debtor = account_at(matching->run, i);
        for (guint j = 0; j < matching->baseline->len && debtor->open_bytes > 0; j++) {
            struct account *payer = account_at(matching->baseline, j);
            if (payer->open_bytes == 0 || !rule(debtor, payer))
                continue;
            int64_t bytes = MIN(debtor->open_bytes, payer->open_bytes);
            reduce(debtor, bytes);
            reduce(payer, bytes);
        }
    }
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
    return same_blocks(debtor, payer) && frames_lost(debtor, payer);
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
    return same_blocks(debtor, payer) && are_neighbours(debtor, payer);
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

struct matching match_sites(const struct profile *run, const struct profile *baseline,
                            enum site_kind kind)
{
    struct matching matching = {open_accounts(run, baseline, kind),
                                open_accounts(baseline, run, kind)};
    /* A short identity is part of many others, so it chooses last; and sure matches go first. */
    g_array_sort(matching.run, longest_first);
    g_array_sort(matching.baseline, longest_first);
    settle(&matching, frames_lost_with_same_blocks);
    settle(&matching, same_blocks_moved);
    settle(&matching, mixed_blocks_moved);
    settle(&matching, frames_lost);
    settle(&matching, reached_another_way);
    g_array_sort(matching.run, most_open_first);
    g_array_sort(matching.baseline, most_open_first);
    return matching;
}

void matching_clear(struct matching *matching)
{
    g_array_unref(matching->run);
    g_array_unref(matching->baseline);
}
