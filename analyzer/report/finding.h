/* What the verdict's detectors share. verdict.h describes a finding.
 *
 * A detector looks at one moment and appends the findings that it is sure of. Its queries report
 * through the moment's error, and read as empty once that is set.
 */
#ifndef ANALYZER_REPORT_FINDING_H
#define ANALYZER_REPORT_FINDING_H

#include "analyzer/report/moment.h"
#include "analyzer/report/sites.h"
#include "common/base/units.h"

#define HUGE_PAGE_REMEDY \
    "Turn huge pages off for this program with prctl(PR_SET_THP_DISABLE, 1), or stop asking for " \
    "them with MADV_HUGEPAGE."
#define SHRINKING_REMEDY "Copy the data to a new block of the right size, and free the large one."

/* Appends a problem to `findings`, which owns it, and returns it. */
json_t *finding_add(json_t *findings, const char *kind, const char *title, int64_t bytes);
/* Marks it as an explanation that asks for no repair. */
void finding_set_harmless(json_t *finding);

/* Names the mechanism; docs/guide.md has the names. Without evidence for one, leave it null. */
void finding_set_cause(json_t *finding, const char *cause);

/* Adds a sentence to the summary. */
void finding_say(json_t *finding, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* What a script needs to apply a remedy. Any part may be left out. */
struct remedy {
    const char *environment; /* "NAME=VALUE", or several with spaces between */
    const char *call;        /* a function's name */
    int64_t saves_bytes;     /* only where it is computed: it is a promise */
};
#define REMEDY(...) (&(const struct remedy){__VA_ARGS__})

/* Adds a remedy with its first sentence; add the best first. `remedy` may be NULL.
 *
 *   finding_remedy(finding, REMEDY(.call = "malloc_trim", .saves_bytes = bytes), "Call ...");
 */
void finding_remedy(json_t *finding, const struct remedy *remedy, const char *format, ...)
    G_GNUC_PRINTF(3, 4);
/* Adds a sentence to the last remedy, or starts the first. */
void finding_advise(json_t *finding, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* Gives the finding its sites, taking the reference. Returns the first, or NULL if there is none.
 * A site may bring its own `resident_bytes`; otherwise that is its `bytes`. */
const json_t *finding_blame(json_t *finding, json_t *sites);

/* Whether this much memory is worth anyone's time in a process of this size. */
bool is_substantial(const struct moment *moment, int64_t bytes);

/* Says so if the finding's memory may be inflated by huge pages. Nothing records which parts of a
 * block or a mapping were touched, so that stays a possibility. */
void mention_huge_pages(const struct moment *moment, json_t *finding);

/* Says how full annotated pools are, if they are a real share of the finding; returns whether so.
 */
bool mention_pools(const struct moment *moment, json_t *finding);

/* Advises a limit on glibc's arenas. */
void advise_one_arena(const struct moment *moment, json_t *finding);

/* Whether one of the findings is a problem with this cause; given NULL, with any. */
bool findings_with(const json_t *findings, const char *cause);

/* Whether a finding is only worth a mention after the verdict, and is never the verdict itself. */
bool finding_is_aside(const json_t *finding);

/* Allocations that failed, and address space or limits about to run out. */
void find_failures(const struct moment *moment, json_t *findings);
void find_invalid_requests(const struct moment *moment, json_t *findings);
void find_limits(const struct moment *moment, json_t *findings);
/* Blocks that a pointer scan found lost. */
void find_lost(const struct moment *moment, json_t *findings);
/* Says what holds the blocks of findings about live or growing memory, or how to learn that. */
void mention_holders(const struct moment *moment, json_t *findings);
/* Call sites and mappings that keep growing. */
void find_growth(const struct moment *moment, json_t *findings);
/* Free memory that stays resident in heaps. */
void find_heap_waste(const struct moment *moment, json_t *findings);
/* Blocks that take much more room than was asked for. Comes after find_growth(). */
void find_padding(const struct moment *moment, json_t *findings);
/* A process that was killed while it grew. */
void find_killed(const struct moment *moment, json_t *findings);
/* The stacks of threads that were never joined. Comes before find_growth(). */
void find_unjoined_threads(const struct moment *moment, json_t *findings);
/* Locked memory that is unused. Returns whether that explains the heaps' free memory. */
bool find_locked(const struct moment *moment, json_t *findings);
/* Memory that is held, but not mapped. */
void find_descriptors(const struct moment *moment, json_t *findings);
/* Pages that forked processes no longer share. */
void find_copied_pages(const struct moment *moment, json_t *findings);
/* Pool annotations that made no sense. */
void find_pool_misuse(const struct moment *moment, json_t *findings);
/* What the memory in use is. Comes last, and sees to it that there is a verdict.
 */
void find_usage(const struct moment *moment, json_t *findings);

#endif
