/* What a baseline keeps of a run: a few totals, and bytes by call site. */
#ifndef ANALYZER_GATE_FOOTPRINT_H
#define ANALYZER_GATE_FOOTPRINT_H

#include "analyzer/gate/suppressions.h"
#include "analyzer/query/identity.h"

enum site_kind {
    SITE_LOST,    /* blocks that a scan at the end found lost, directly or not */
    SITE_LEAK,    /* blocks never freed, those included */
    SITE_MAPPING, /* mappings never released */
    SITE_GROWTH,  /* growing stacks; bytes are for each mark */
    SITE_PEAK,    /* the most that stacks had live; only names the cause of a higher peak */
    SITE_KINDS,
};

/* What one stack of one process adds to a site. */
struct share {
    int64_t process_id, stack_id, bytes;
};

struct site {
    GPtrArray *identity;
    int64_t bytes;
    int64_t count; /* of blocks, mappings or stacks */

    /* Only in a run's footprint: */
    int64_t incidental_bytes; /* counted by budgets, but too changeable for a baseline */
    int64_t stack_id;         /* of the stack with the most bytes */
    int64_t stack_bytes;
    GArray *shares;
    bool leaked; /* a growing site whose blocks are also leaks */
};

struct footprint {
    GTree *sites[SITE_KINDS]; /* identity maps of struct site */
    json_t *totals;    /* a run has the columns of gate/totals, and a baseline some of them */
    bool with_objects; /* Python's small objects count as blocks */
    bool debug_info;   /* every executable had it */
    bool scanned;      /* some process was, so SITE_LOST means something */
};

/* As gate/sites and baselines spell them. */
extern const char *const site_kind_names[SITE_KINDS];

struct footprint *footprint_new(void);
void footprint_free(struct footprint *footprint);
typedef struct footprint Footprint;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Footprint, footprint_free)

/* Reads a run's from the views. Leaves out the stacks that `suppressions` match, and tallies them
 * there. On failure it is incomplete. */
struct footprint *footprint_measure(sqlite3 *db, struct stack_reader *stacks, GArray *suppressions,
                                    GError **error);

int64_t footprint_bytes(const struct footprint *footprint, enum site_kind kind,
                        bool with_incidental);
int64_t footprint_count(const struct footprint *footprint, enum site_kind kind);

#endif
