/* What a baseline keeps of a run: a few totals, and bytes by call site. */
#ifndef ANALYZER_GATE_PROFILE_H
#define ANALYZER_GATE_PROFILE_H

#include "analyzer/gate/identity.h"

enum site_kind {
    SITE_LEAK,    /* blocks never freed */
    SITE_MAPPING, /* mappings never released */
    SITE_GROWTH,  /* growing stacks; bytes are for each mark */
    SITE_KINDS,
};

struct site {
    GPtrArray *identity;
    int64_t bytes;
    int64_t count; /* of blocks, mappings or stacks */

    /* Only in a run's profile: */
    int64_t incidental_bytes; /* counted by budgets, but too changeable for a baseline */
    int64_t stack_id;         /* of the stack with the most bytes */
    int64_t stack_bytes;
    bool leaked; /* a growing site whose blocks are also leaks */
};

struct profile {
    GHashTable *sites[SITE_KINDS]; /* identity -> struct site */
    int64_t peak_live_bytes;
    int64_t failed_allocations;
    bool debug_info; /* every executable had it */
};

struct profile *profile_new(void);
void profile_free(struct profile *profile);
typedef struct profile Profile;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Profile, profile_free)

/* Finds or adds the site, and takes `identity`. */
struct site *profile_site(struct profile *profile, enum site_kind kind, GPtrArray *identity);

/* A new array of the profile's sites, in order of identity. */
GPtrArray *profile_sites(const struct profile *profile, enum site_kind kind);

/* The sum of the sites' `bytes`. */
int64_t profile_bytes(const struct profile *profile, enum site_kind kind);

#endif
