/* Narrows down the baseline's sites that a rule of matching.c could pair with a site of the run, so
 * that not every pair is tried. It never misses one, but may offer some that the rule rejects. */
#ifndef ANALYZER_GATE_CANDIDATES_H
#define ANALYZER_GATE_CANDIDATES_H

#include "analyzer/gate/matching.h"

/* What two identities must have in common: one of these at least. */
enum likeness {
    NESTED = 1,         /* one is the other with names left out */
    NESTED_CALLERS = 2, /* the same, apart from the innermost function */
    SAME_FUNCTION = 4,
    SAME_TWO_FUNCTIONS = 8,
};

enum { MAX_TRAITS = 2 };

/* Writes numbers, of which two accounts must also share one, and returns how many. */
typedef size_t traits_of(const struct account *account, bool is_payer, int64_t traits[MAX_TRAITS]);

struct filter {
    unsigned likenesses;
    traits_of *traits; /* or NULL */
};

struct candidates;

/* For the pairs that pass any of `filters`, which end with a zero and must outlast it. The payers'
 * traits are read now. With `skips_spent`, a payer is left out once it has no open bytes. */
struct candidates *candidates_new(struct matching matching, const struct filter *filters,
                                  bool skips_spent);
void candidates_free(struct candidates *candidates);
typedef struct candidates Candidates;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Candidates, candidates_free)

/* A new search, which the caller frees. */
GArray *candidates_search(const struct candidates *candidates, const struct account *debtor);
/* Gives the search's next payer, as an index of `matching.baseline`, lowest first. One may come
 * more than once. */
bool candidates_next(struct candidates *candidates, GArray *search, guint *payer);

#endif
