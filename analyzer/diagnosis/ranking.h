/* The fourth stage: which causes matter, and which comes first. Every threshold of the diagnosis is
 * here or in ranking.c, with its reason. It touches no database.
 *
 * More waste never gives a healthier verdict, and less evidence never gives a more confident one.
 */
#ifndef ANALYZER_DIAGNOSIS_RANKING_H
#define ANALYZER_DIAGNOSIS_RANKING_H

#include "analyzer/diagnosis/causes.h"
#include "common/base/units.h"

/* Shares, as one part in so many. */
enum {
    MOST = 2,        /* a cause is named only where it accounts for this much */
    MUCH = 4,        /* enough to deserve a sentence, or a remedy of its own */
    NEGLIGIBLE = 10, /* less than this changes no advice */
    SLIGHT = 50,     /* within what a busy process's size wanders */
    UNCHANGED = 1000,
    SPLIT_SPACE = 16, /* the largest free region, of a space that no large request will fit in */
};

enum {
    /* Two points make a line whatever happens; time alone says less than marks do. */
    FEWEST_MARKS = 3,
    FEWEST_UNMARKED_STEPS = 4,
    LEAST_UNMARKED_RISE_BYTES = 4 << 10, /* a snapshot in passing catches a few temporaries */
    SURE_ERRORS = 2,                     /* the two ends of a sampled series may err apart */

    ARENA_ROOM_PERCENT = 150, /* an arena may well need half again the room of its blocks */
    ROOMY_HOLE_BLOCKS = 4,    /* in a hole of so many, any alignment can be met */
    FEWEST_ARENAS = 3,        /* that can fill an address space; two come with any thread */

    /* So many processes, of which none has a third of their memory, are a pool of workers. */
    FEWEST_WORKERS = 4,
    WORKER_SHARE = 3,

    /* A private allocator takes many large blocks of one size. */
    FEWEST_SLABS = 16,
    SMALLEST_SLAB_BYTES = 32 << 10,

    /* A function is a wrapper if the mean size from one of its lines differs so much by caller. */
    WRAPPER_SIZE_RATIO = 4,
    MOST_WRAPPERS = 2, /* on one stack: further out, sizes vary because programs do */
    /* Further out, a shared caller is an event loop or an interpreter more often than a culprit. */
    MOST_CALLER_DEPTH = 8,
    FEWEST_CALLEES = 4,

    /* These bound the work, and the length of a report. */
    MOST_STACKS_READ = 2000,
    MOST_STACKS_COMPARED = 200,
    MOST_SERIES = 8,
    MOST_OTHER_MOMENTS = 2,
    FINDING_SITES = 3,
};

/* Shorter than this, a state is a step in the program's work, such as between two batches. */
#define BRIEF_NS (NS_PER_SECOND * 6 / 10)
/* The smallest figure that is worth a row in a table. */
#define LISTED_BYTES MIB
/* Below this, a mapping for each block wastes more than it saves. */
#define LEAST_MAPPED_BYTES (32 * KIB)
/* A promised saving may be this far off, or an eighth. */
#define PROMISE_SLACK_BYTES (4 * MIB)

/* For queries:
 *   suspects, a_tenth  so many processes are judged, if a tenth as large as the largest
 *   patience_ns        workers that finish early wait a while to be joined
 *   queue_*            a queue's waits grow, to a length that is no scheduling delay, and its
 *                      consumer takes a real share of it
 *   kill_lead_ns       so long before a kill, the cgroup was already as it was then
 *   last_stretch       the part of a killed process's life in which it must have risen */
#define RANKING_PARAMETERS \
    bind_int(":most", MOST), bind_int(":a_tenth", NEGLIGIBLE), \
        bind_int(":listed_bytes", LISTED_BYTES), bind_int(":stacks_read", MOST_STACKS_READ), \
        bind_int(":arena_room_percent", ARENA_ROOM_PERCENT), bind_int(":suspects", 4), \
        bind_int(":patience_ns", 5 * NS_PER_SECOND), bind_int(":queue_wait_ratio", 4), \
        bind_int(":queue_wait_ns", NS_PER_SECOND / 4), bind_int(":queue_served", 20), \
        bind_int(":queue_blocks", 16), bind_int(":last_stretch", 4), bind_int(":slight", SLIGHT), \
        bind_int(":kill_lead_ns", 2 * NS_PER_SECOND)

static inline bool is_most(int64_t part, int64_t whole)
{
    return part > 0 && part >= whole / MOST;
}

static inline bool is_much(int64_t part, int64_t whole)
{
    return part > 0 && part >= whole / MUCH;
}

static inline bool is_negligible(int64_t part, int64_t whole)
{
    return part < whole / NEGLIGIBLE;
}

/* A `limit` of 0 is none. */
static inline bool is_near(int64_t figure, int64_t limit)
{
    return limit > 0 && figure >= limit - limit / NEGLIGIBLE;
}

/* Whether this much waste is worth anyone's time in a process of this size. */
bool is_substantial(const struct evidence *evidence, int64_t bytes);
/* Whether this much memory in use could be why someone opened the report. */
bool is_notable(const struct evidence *evidence, int64_t bytes);

/* The one definition of growth. `places` rise, and are marks or times. */
bool ranking_is_growth(const int64_t *places, const double *bytes, size_t count,
                       double noise_bytes);
/* The step at which the later half of a series begins. */
size_t ranking_middle_step(const int64_t *places, size_t count);
/* Whether it rises nearly as fast in that half as over the whole. */
bool ranking_is_even(const int64_t *places, const double *bytes, size_t count);

enum standing {
    STANDING_ASIDE, /* told after the verdict, and never the verdict itself */
    STANDING_HEALTHY,
    STANDING_EXPLANATION,
    STANDING_SUSPECT, /* growth that one run cannot prove to be a leak */
    STANDING_PROBLEM,
    STANDING_URGENT, /* running out comes first, however few bytes were asked for */
};

/* Why a finding stands lower than its cause would. */
enum excuse {
    EXCUSE_NONE,
    EXCUSE_TEARDOWN, /* the program was on its way out */
    EXCUSE_BRIEF,    /* the memory is in use shortly before or after */
    EXCUSE_IN_USE,   /* most of it serves a purpose now */
    EXCUSE_USED_LATER,
    EXCUSE_USUAL,       /* it is what that allocator or runtime needs to work */
    EXCUSE_UNPROVEN,    /* it may be a job's data or a warm-up */
    EXCUSE_REPLACED,    /* other stacks shrank as much */
    EXCUSE_CONSEQUENCE, /* another finding has its cause */
    EXCUSE_IMPRECISE,   /* the sample's error is nearly as large */
};

struct finding {
    enum cause_id cause;
    enum heap_part part; /* PART_COUNT for a cause that stands alone */
    const char *kind;    /* the part's, or else the cause's */
    int64_t bytes, error_bytes, weight;
    enum standing standing;
    enum excuse excuse;
    bool problem;
};

/* At least one finding, the verdict first. */
struct verdict {
    struct finding findings[CAUSE_COUNT];
    size_t count;
    int preference; /* percent: how much its moment counts against another's */
};

/* Whether a cause that stands alone is large enough to be a finding at all. */
bool ranking_clears_floor(enum cause_id cause, const struct evidence *evidence);

struct verdict ranking_judge(const struct evidence *evidence);

/* Which of several moments explains most. Of equals, the last. */
size_t ranking_best(const struct verdict *const *verdicts, size_t count);

/* Whether a moment's verdict adds to what those that were told have found. */
bool ranking_is_news(const struct verdict *verdict, const struct verdict *const *told,
                     size_t count);

#endif
