/* Pays for a run's sites out of a baseline's, so that each byte of the baseline is spent once.
 *
 * A site is paid first by the site with its identity. A rebuild can lose frames to tail calls and
 * fold identical functions into one, so what is still unpaid may then draw on what similar sites
 * have left over. docs/ci.md gives the rules.
 */
#ifndef ANALYZER_GATE_MATCHING_H
#define ANALYZER_GATE_MATCHING_H

#include "analyzer/gate/footprint.h"

struct account {
    const struct site *site;
    const struct site *counterpart; /* with its identity in the other footprint, or NULL */
    int64_t open_bytes;             /* of the run's site, unpaid; of the baseline's, unspent */
    int64_t open_count;
};

/* Arrays of struct account, most open bytes first, for the sites that differ. */
struct matching {
    GArray *run, *baseline;
};

/* The caller frees the arrays, which point into both footprints. */
struct matching match_sites(const struct footprint *run, const struct footprint *baseline,
                            enum site_kind kind);

#endif
