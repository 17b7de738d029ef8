#include "analyzer/gate/profile.h"

struct profile *profile_new(void)
{
    struct profile *profile = g_new0(struct profile, 1);
    for (int kind = 0; kind < SITE_KINDS; kind++)
        profile->sites[kind] = g_hash_table_new_full(identity_hash, identity_equal,
                                                     (GDestroyNotify)g_ptr_array_unref, g_free);
    return profile;
}

void profile_free(struct profile *profile)
{
    for (int kind = 0; kind < SITE_KINDS; kind++)
        g_hash_table_unref(profile->sites[kind]);
    g_free(profile);
}

struct site *profile_site(struct profile *profile, enum site_kind kind, GPtrArray *identity)
{
    struct site *site = g_hash_table_lookup(profile->sites[kind], identity);
    if (site != NULL) {
        g_ptr_array_unref(identity);
        return site;
    }
    site = g_new0(struct site, 1);
    site->identity = identity;
    g_hash_table_insert(profile->sites[kind], identity, site);
    return site;
}

static int by_identity(const void *left, const void *right)
{
    const struct site *const *a = left, *const *b = right;
    return identity_compare((*a)->identity, (*b)->identity);
}

GPtrArray *profile_sites(const struct profile *profile, enum site_kind kind)
{
    GPtrArray *sites = g_ptr_array_new();
    GHashTableIter each;
    void *site;
    g_hash_table_iter_init(&each, profile->sites[kind]);
    while (g_hash_table_iter_next(&each, NULL, &site))
        g_ptr_array_add(sites, site);
    g_ptr_array_sort(sites, by_identity);
    return sites;
}

int64_t profile_bytes(const struct profile *profile, enum site_kind kind)
{
    int64_t bytes = 0;
    GHashTableIter each;
    void *site;
    g_hash_table_iter_init(&each, profile->sites[kind]);
    while (g_hash_table_iter_next(&each, NULL, &site))
        bytes += ((const struct site *)site)->bytes;
    return bytes;
}
