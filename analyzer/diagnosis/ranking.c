#include "analyzer/diagnosis/ranking.h"

#include <stdlib.h>

/* Allocators keep a few MiB in caches by design. In a large process a smaller share is still a lot
 * of memory. */
bool is_substantial(const struct evidence *e, int64_t bytes)
{
    return (bytes >= 8 * MIB && bytes >= e->snapshot.resident_bytes / 5) ||
           (bytes >= 256 * MIB && bytes >= e->snapshot.resident_bytes / NEGLIGIBLE);
}

/* Any interpreter takes a dozen MiB to start. */
#define NOTABLE_BYTES (16 * MIB)
/* A worker copies about all of that, and of its framework, merely by running. */
#define RUNTIME_COPY_BYTES (24 * MIB)
/* A large interpreter brings this much code. */
#define NOTABLE_FILE_BYTES (128 * MIB)
/* Mappings come in large pieces, and a server starts threads as its clients come. */
#define LEAST_MAPPED_RISE_BYTES (4 * MIB)
/* A runtime's caches and its compiler keep a little more whatever the program does. */
#define LEAST_RUNTIME_RISE_BYTES (16 * KIB)
#define SLIGHT_RISE_BYTES (256 * KIB)
/* A shorter rise is a program loading its data; one that is proved by time alone needs longer. */
#define SHORTEST_RISE_NS NS_PER_SECOND
#define SHORTEST_LEAK_NS (3 * NS_PER_SECOND)
/* A process that ends by itself within this is a job, and a runtime so young is still warming up.
 */
#define YOUNG_NS (60 * NS_PER_SECOND)

enum {
    FEWEST_SUCCESSORS =
        100, /* starting ever more threads ends in failure, however small they are */
    FEWEST_ALIGNED_HOLES = 16, /* fewer are a fixed cost, and no growth */
    SUSPECT_SHARE = 20,        /* unproved growth leads once it is this part of the process */
    LOST_WEIGHT = 100,         /* a lost block is certain, and there will be more */
};

bool is_notable(const struct evidence *e, int64_t bytes)
{
    return bytes >= NOTABLE_BYTES && is_substantial(e, bytes);
}

/* Growth */

size_t ranking_middle_step(const int64_t *places, size_t count)
{
    int64_t middle = places[0] + (places[count - 1] - places[0]) / 2;
    size_t step = 0;

    while (step + 2 < count && llabs(places[step + 1] - middle) < llabs(places[step] - middle))
        step++;
    return step;
}

/* It reaches a new high three times, or twice in a short series; it has been level at the end for
 * less time than once passed between two highs; the later half has a quarter of its rise since the
 * second step; and its falls are within a quarter of its rise. The view `growth` has the same rule.
 */
bool ranking_is_growth(const int64_t *places, const double *bytes, size_t count, double noise_bytes)
{
    size_t last = count - 1, high = 0, highs = 0;
    double fall = 0, rise = bytes[last] - bytes[0];
    double late = bytes[last] - bytes[ranking_middle_step(places, count)];
    int64_t longest_wait = 0;

    for (size_t step = 1; step < count; step++) {
        fall += MAX(0, bytes[step - 1] - bytes[step]);
        if (bytes[step] <= bytes[high])
            continue;
        longest_wait = highs++ > 0 ? MAX(longest_wait, places[step] - places[high]) : 0;
        high = step;
    }
    return highs >= (count <= 4 ? 2 : 3) && rise >= noise_bytes && fall * MUCH <= rise &&
           places[last] - places[high] < longest_wait + (places[last] - places[0]) / NEGLIGIBLE &&
           late > 0 && late * MUCH >= bytes[last] - bytes[1];
}

bool ranking_is_even(const int64_t *places, const double *bytes, size_t count)
{
    size_t last = count - 1, middle = ranking_middle_step(places, count);

    return (bytes[last] - bytes[middle]) * (double)(places[last] - places[0]) * 3 >=
           (bytes[last] - bytes[0]) * (double)(places[last] - places[middle]) * 2;
}

static bool is_slight(const struct evidence *e, const struct growth *growth)
{
    return MAX(growth->bytes, growth->grown_bytes) <
           MAX(SLIGHT_RISE_BYTES, e->snapshot.resident_bytes / SLIGHT);
}

/* Repeated marks show repeated work, so any growth across them counts. */
static bool is_a_rise(const struct evidence *e, const struct growth *growth, int64_t least_bytes)
{
    if (growth->is_marked)
        return growth->grown_bytes >=
               MAX(least_bytes, e->runtime != NULL ? LEAST_RUNTIME_RISE_BYTES : 1);
    bool has_shrunk = growth->net_late_bytes < -growth->grown_bytes;
    return growth->bytes >= least_bytes &&
           growth->span_ns >= (has_shrunk ? SHORTEST_LEAK_NS : SHORTEST_RISE_NS) &&
           !is_slight(e, growth);
}

/* Otherwise only time has passed. A job builds up its data, at full speed or to free it again, and
 * a warm-up slows down or is a small share. */
static bool may_be_ordinary(const struct evidence *e, const struct growth *growth)
{
    bool young = e->process.life_ns < YOUNG_NS,
         collected = e->runtime != NULL && e->runtime->collected;

    return growth->span_ns < SHORTEST_LEAK_NS || !growth->is_even ||
           growth->idle_ns >= MAX(SHORTEST_RISE_NS, growth->span_ns / MUCH) ||
           (e->process.finished && is_most(growth->busy_ns, growth->span_ns)) ||
           (young && (growth->is_freed_at_end ||
                      (collected && (g_strcmp0(growth->type, "anonymous") == 0 ||
                                     (e->process.finished && !growth->is_programs))) ||
                      ((e->process.finished || collected) &&
                       is_negligible(growth->bytes, e->snapshot.resident_bytes))));
}

static enum excuse excuse_growth(const struct evidence *e, const struct growth *growth)
{
    if (llabs(growth->net_late_bytes) < growth->late_bytes / MOST)
        return EXCUSE_REPLACED;
    if (!growth->is_marked)
        return may_be_ordinary(e, growth) ? EXCUSE_UNPROVEN : EXCUSE_NONE;
    bool is_own_leak = growth->is_programs && growth->grown_bytes >= SLIGHT_RISE_BYTES;
    return e->runtime != NULL && is_slight(e, growth) && !is_own_leak ? EXCUSE_USUAL : EXCUSE_NONE;
}

/* Cgroups */

/* Without a limit to press on, a part of the charge must outweigh a build tool or a test runner
 * that started along with the service. */
#define NOTABLE_CHARGE_BYTES (64 * MIB)
#define NOTABLE_UNTRACED_BYTES (128 * MIB)

/* The charge sits at the limit whenever page cache is allowed to fill it, so only what cannot be
 * dropped presses on it. A trace that is cut may have missed the last of the rise. */
static bool is_pressed(const struct cgroup_evidence *cgroup)
{
    int64_t held_bytes = cgroup_held_bytes(cgroup), limit_bytes = cgroup->limit_bytes;

    return cgroup->kills > 0 || (is_most(held_bytes, limit_bytes) &&
                                 is_near(held_bytes + cgroup->neighbours_bytes +
                                             (cgroup->is_cut ? limit_bytes / NEGLIGIBLE : 0),
                                         limit_bytes));
}

static bool is_crowded(const struct cgroup_evidence *cgroup)
{
    int64_t held_bytes = cgroup_held_bytes(cgroup), limit_bytes = cgroup->limit_bytes;

    return limit_bytes > 0 &&
           (held_bytes >= limit_bytes - limit_bytes / MUCH ||
            (is_most(held_bytes, limit_bytes) && is_near(cgroup->charged_bytes, limit_bytes)));
}

/* In a cgroup that holds much else, the rest is no business of the process's until it is killed.
 * Shared memory that it maps is told with its own. */
static bool is_notable_charge(enum cause_id cause, const struct evidence *e, int64_t bytes)
{
    const struct cgroup_evidence *cgroup = &e->cgroup;
    bool is_large =
        (cgroup->limit_bytes > 0 && is_much(bytes, cgroup->limit_bytes) && bytes >= NOTABLE_BYTES);

    if (bytes == 0 || !(cgroup->is_own || cgroup->traced_kills > 0))
        return false;
    if (is_pressed(cgroup))
        return true;
    if (cause == CAUSE_WORKERS)
        return is_crowded(cgroup);
    is_large |= bytes >= (cause == CAUSE_UNTRACED ? NOTABLE_UNTRACED_BYTES : NOTABLE_CHARGE_BYTES);
    return is_large && bytes > cgroup->most_traced_bytes &&
           !(cause == CAUSE_TMPFS && is_most(e->ledger.shared, bytes) && !is_crowded(cgroup));
}

/* An older trace has only the charge and the limit, at each snapshot. */
static bool is_full_of_heap(const struct evidence *e)
{
    const struct cgroup_evidence *cgroup = &e->cgroup;

    if (cgroup->limit_bytes == 0 && cgroup->traced_kills == 0)
        return is_near(e->limits.cgroup_bytes, e->limits.cgroup_limit_bytes) &&
               is_most(e->tree.anonymous_bytes, e->limits.cgroup_limit_bytes);
    return cgroup_leading_part(cgroup) == CHARGE_OF_HEAP && is_pressed(cgroup) &&
           (cgroup->is_own || cgroup->traced_kills > 0 ||
            is_most(cgroup->traced_bytes, cgroup->limit_bytes));
}

static bool is_killed_growing(const struct evidence *e)
{
    return e->final_rise.bytes >= MAX(LEAST_MAPPED_RISE_BYTES, e->snapshot.resident_bytes / SLIGHT);
}

/* Away from the limit, a part competes with the heap's problems by its size, without being one.
 * A moment that knows of a kill says more than one before it. */
static void weigh_charge(struct finding *finding, const struct cgroup_evidence *cgroup)
{
    finding->weight *= cgroup->kills > 0 ? MOST : 1;
    if (finding->cause == CAUSE_CGROUP || is_pressed(cgroup))
        return;
    finding->standing = STANDING_PROBLEM;
    finding->problem = is_crowded(cgroup);
}

/* What is a finding at all */

/* A call that failed with much the same free space already tells of it. */
static bool is_space_split(const struct evidence *e)
{
    return e->limits.largest_free_bytes < e->limits.free_bytes / SPLIT_SPACE &&
           !(e->failure.lacked_room && is_most(e->failure.free_bytes, e->limits.free_bytes));
}

static bool is_near_a_limit(const struct evidence *e)
{
    return e->failure.count == 0 && !is_space_split(e) &&
           (is_near(e->snapshot.virtual_bytes, e->limits.address_limit_bytes) ||
            is_near(e->snapshot.private_bytes, e->limits.data_limit_bytes) ||
            is_near(e->limits.mappings, e->limits.max_mappings) ||
            (e->limits.free_bytes > 0 &&
             is_negligible(e->limits.free_bytes, e->snapshot.virtual_bytes)));
}

bool ranking_clears_floor(enum cause_id cause, const struct evidence *e)
{
    int64_t bytes = cause_bytes(cause, e);

    if (!knows(e, causes[cause].needs))
        return false;
    switch (cause) {
    case CAUSE_SPLIT_SPACE:
        return is_space_split(e);
    case CAUSE_FAILED_FOR_ROOM:
        return e->failure.count > 0 && e->failure.lacked_room;
    case CAUSE_FAILED_AT_LIMIT:
        return e->failure.count > 0 && !e->failure.lacked_room;
    case CAUSE_NEAR_LIMIT:
        return is_near_a_limit(e);
    case CAUSE_LOST:
        return e->lost.blocks > 0;
    case CAUSE_INVALID_REQUEST:
        return e->misuse.invalid_requests > 0;
    case CAUSE_POOL_MISUSE:
        return e->misuse.pool_calls > 0;
    case CAUSE_NO_PAGES:
        return !knows(e, KNOWN_LEDGER) ||
               (knows(e, KNOWN_BLOCKS) && !knows(e, KNOWN_PAGES) && !e->process.walk_failed);
    case CAUSE_FAILED_WALK:
        return e->process.walk_failed;
    case CAUSE_KILLED:
        return is_killed_growing(e);
    case CAUSE_CGROUP: /* the finding of a kill tells of the cgroup too */
        return is_full_of_heap(e) && !is_killed_growing(e);
    case CAUSE_TMPFS:
    case CAUSE_UNTRACED:
    case CAUSE_KERNEL:
    case CAUSE_WORKERS:
    case CAUSE_PAGE_CACHE:
        return is_notable_charge(cause, e, bytes);
    case CAUSE_GROWING_BLOCKS:
        return is_a_rise(e, &e->blocks, 0);
    case CAUSE_GROWING_MAPPINGS:
        return is_a_rise(e, &e->mappings,
                         g_strcmp0(e->mappings.type, "stack") == 0 && !e->mappings.is_marked
                             ? NOTABLE_BYTES
                             : LEAST_MAPPED_RISE_BYTES) &&
               (e->runtime == NULL || !e->runtime->collected || bytes >= LEAST_MAPPED_RISE_BYTES);
    case CAUSE_UNJOINED_THREADS:
        return is_substantial(e, bytes) || e->unjoined.successors >= FEWEST_SUCCESSORS;
    case CAUSE_LOCKED: /* locking everything costs a few MiB, and a buffer has some slack */
        return is_notable(e, bytes) && bytes >= e->locked.bytes / 3;
    case CAUSE_COPIED: /* children that run one after another cost only what one does */
        return is_substantial(e, e->copied.at_once_bytes);
    case CAUSE_MAPPED: /* where blocks are hidden, even a small heap cannot be called healthy */
        return is_notable(e, bytes) || (!knows(e, KNOWN_BLOCKS) && bytes >= LISTED_BYTES);
    case CAUSE_FILES:
        return is_notable(e, bytes) && bytes >= NOTABLE_FILE_BYTES;
    case CAUSE_UNCOLLECTED:
    case CAUSE_PRIVATE_DECAY:
    case CAUSE_PRIVATE_POOL:
    case CAUSE_BLANK:
    case CAUSE_LIVE_DATA:
    case CAUSE_MISSED_PEAK:
    case CAUSE_STACKS:
    case CAUSE_SHARED:
    case CAUSE_STATIC:
        return is_notable(e, bytes);
    case CAUSE_HEALTHY:
        return false;
    default:
        return is_substantial(e, bytes);
    }
}

static enum standing usual_standing(enum cause_id cause)
{
    if (cause <= CAUSE_CGROUP)
        return STANDING_URGENT;
    bool explains =
        cause >= CAUSE_LIVE_DATA || cause == CAUSE_LAZY_FREE || cause == CAUSE_LOCKED_UNREAD;
    return explains ? STANDING_EXPLANATION : STANDING_PROBLEM;
}

/* Exemptions */

/* Free memory is waste only where it stays. A mark says that its moment matters. Otherwise it must
 * not be used again, and what is left of a peak must outlast a step of the work; in a job, which
 * only its peak costs, it must outlast one without any work. */
static enum excuse excuse_free_heap(const struct evidence *e, enum heap_part part)
{
    bool is_job = e->process.finished && e->process.life_ns < YOUNG_NS;
    int64_t lasts_ns = is_job ? e->spell.quiet_ns : e->spell.free_ns;
    /* Samples can miss a peak, and a busy process runs on while its pages are read. */
    bool was_live =
        e->spell.was_live ||
        (!e->snapshot.exact &&
         is_most(e->process.peak_live_bytes - e->snapshot.live_bytes, free_heap_bytes(e)));

    if (e->spell.is_marked || !knows(e, KNOWN_STACKS))
        return EXCUSE_NONE;
    if (e->snapshot.in_teardown || e->process.only_launches)
        return EXCUSE_TEARDOWN;
    if (e->spell.occasion == AT_END && part == PART_PINNED)
        return EXCUSE_NONE;
    bool is_brief = was_live && lasts_ns < CLAMP(e->process.life_ns / SLIGHT, BRIEF_NS, YOUNG_NS);
    if (e->spell.occasion == AT_END)
        return is_brief && e->process.finished && !is_substantial(e, part_bytes(PART_PINNED, e))
                   ? EXCUSE_TEARDOWN
                   : EXCUSE_NONE;
    return is_brief || e->spell.is_reused ? EXCUSE_BRIEF : EXCUSE_NONE;
}

static enum excuse excuse_if(bool holds, enum excuse excuse)
{
    return holds ? excuse : EXCUSE_NONE;
}

static enum excuse excuse_cause(const struct evidence *e, const struct finding *finding)
{
    int64_t bytes = finding->bytes;

    switch (finding->cause) {
    case CAUSE_GROWING_BLOCKS:
        return excuse_growth(e, &e->blocks);
    case CAUSE_GROWING_MAPPINGS:
        return excuse_growth(e, &e->mappings);
    case CAUSE_ALIGNMENT:
        return excuse_if(malloc_free_bytes(e) <
                             FEWEST_ALIGNED_HOLES * MIN(e->holes.aligned_block_bytes, MIB),
                         EXCUSE_USUAL);
    case CAUSE_DECAY: /* the delay is there so that a working program finds some pages ready */
        return excuse_if(!is_much(bytes, e->snapshot.resident_bytes) ||
                             (bytes < NOTABLE_BYTES && !is_most(bytes, e->snapshot.resident_bytes)),
                         EXCUSE_USUAL);
    case CAUSE_UNCOLLECTED: /* every collector needs some room to work in */
        return excuse_if(!is_most(bytes, e->snapshot.resident_bytes), EXCUSE_USUAL);
    case CAUSE_PRIVATE_DECAY:
        return excuse_if(e->spell.occasion != AT_MARK && e->spell.quiet_ns < BRIEF_NS,
                         EXCUSE_BRIEF);
    case CAUSE_HUGE_PAGES:
        return excuse_if(excuse_free_heap(e, PART_RELEASABLE) == EXCUSE_TEARDOWN, EXCUSE_TEARDOWN);
    case CAUSE_COPIED:
        return excuse_if(e->runtime != NULL && e->copied.most_bytes < RUNTIME_COPY_BYTES,
                         EXCUSE_USUAL);
    case CAUSE_UNJOINED_THREADS:
        return excuse_if(!is_most(e->unjoined.forgotten, e->unjoined.threads), EXCUSE_USED_LATER);
    case CAUSE_DESCRIPTORS:
        if (!is_most(e->memory_files.unused_bytes, bytes))
            return EXCUSE_IN_USE;
        return excuse_if(e->memory_files.used_later_bytes > bytes - bytes / MUCH,
                         EXCUSE_USED_LATER);
    case CAUSE_LOCKED:
        return excuse_if(is_most(e->locked.blank_bytes, bytes) &&
                             is_most(e->locked.used_later_bytes, bytes),
                         EXCUSE_USED_LATER);
    case CAUSE_BLANK: /* a block in passing may have been cleared just now, to be filled next */
        return excuse_if(is_most(e->blank.used_later_bytes, bytes) ||
                             (e->spell.occasion == IN_PASSING && e->spell.quiet_ns < BRIEF_NS),
                         EXCUSE_BRIEF);
    default:
        return EXCUSE_NONE;
    }
}

/* Between two collections garbage rises as a leak does, so what may be garbage needs more bytes. */
static bool is_suspect(const struct finding *finding, const struct evidence *e)
{
    bool may_be_garbage = finding->cause == CAUSE_GROWING_BLOCKS && e->runtime != NULL &&
                          e->runtime->collected && e->blocks.is_freed_at_end &&
                          !e->blocks.is_programs;

    return finding->bytes >=
               MAX(LEAST_MAPPED_RISE_BYTES, e->snapshot.resident_bytes / SUSPECT_SHARE) &&
           (!may_be_garbage || is_much(finding->bytes, e->process.peak_live_bytes));
}

/* An exemption lowers a finding, and never deletes it. */
static void lower(struct finding *finding, enum excuse excuse, const struct evidence *e)
{
    bool is_growth =
        finding->cause == CAUSE_GROWING_BLOCKS || finding->cause == CAUSE_GROWING_MAPPINGS;
    enum standing standing = STANDING_ASIDE;

    if (excuse == EXCUSE_NONE)
        return;
    if (excuse == EXCUSE_UNPROVEN && is_suspect(finding, e))
        standing = STANDING_SUSPECT;
    else if (!is_growth &&
             (excuse == EXCUSE_IN_USE || excuse == EXCUSE_USED_LATER || excuse == EXCUSE_USUAL))
        standing = STANDING_EXPLANATION;
    finding->excuse = standing < finding->standing ? excuse : finding->excuse;
    finding->standing = MIN(finding->standing, standing);
    finding->problem = false;
}

static int64_t error_of(const struct evidence *e, const struct finding *finding)
{
    const int64_t of_parts[] = {e->errors.pinned, e->errors.releasable, e->errors.cached, 0};

    if (finding->part != PART_COUNT)
        return of_parts[finding->part];
    if (finding->cause == CAUSE_LIVE_DATA)
        return e->errors.live + e->errors.padding;
    return finding->cause == CAUSE_PADDING ? e->errors.padding : 0;
}

static struct finding *add_finding(struct verdict *verdict, const struct evidence *e,
                                   enum cause_id cause, enum heap_part part, int64_t bytes)
{
    struct finding *finding = &verdict->findings[verdict->count++];

    *finding = (struct finding){.cause = cause, .part = part, .bytes = bytes, .weight = bytes};
    finding->standing = usual_standing(cause);
    finding->problem = finding->standing >= STANDING_PROBLEM;
    finding->kind = part != PART_COUNT ? parts[part].kind : causes[cause].kind;
    if (cause == CAUSE_LOST)
        finding->weight *= LOST_WEIGHT;
    if ((cause >= CAUSE_TMPFS && cause <= CAUSE_WORKERS) || cause == CAUSE_CGROUP)
        weigh_charge(finding, &e->cgroup);
    finding->error_bytes = error_of(e, finding);
    lower(finding, part != PART_COUNT ? excuse_free_heap(e, part) : EXCUSE_NONE, e);
    lower(finding, excuse_cause(e, finding), e);
    lower(finding, excuse_if(finding->error_bytes > bytes / 3 * 2, EXCUSE_IMPRECISE), e);
    return finding;
}

/* Free heap */

/* Of the causes that account for most of a part, or of all the parts that they cover: the one that
 * explains most, and is no consequence of another. */
static enum cause_id cause_of_part(const struct evidence *e, enum heap_part part)
{
    enum cause_id best = CAUSE_UNEXPLAINED;
    uint64_t fitting = 0;

    for (enum cause_id cause = 0; cause < CAUSE_COUNT; cause++) {
        int64_t whole =
            causes[cause].parts == BIT(part) ? part_bytes(part, e) : malloc_free_bytes(e);
        if ((causes[cause].parts & BIT(part)) && is_most(cause_bytes(cause, e), whole))
            fitting |= BIT(cause);
    }
    for (enum cause_id cause = 0; cause < CAUSE_COUNT; cause++) {
        if ((fitting & BIT(cause)) && !(causes[cause].follows & fitting) &&
            cause_bytes(cause, e) > cause_bytes(best, e))
            best = cause;
    }
    return best;
}

/* Waste is judged in total, and the largest part carries the weight of all. */
static void add_free_heap(struct verdict *verdict, const struct evidence *e)
{
    enum heap_part largest = 0;
    int64_t total = 0;

    for (enum heap_part part = 0; part < PART_COUNT; part++) {
        total += part_bytes(part, e);
        largest = part_bytes(part, e) > part_bytes(largest, e) ? part : largest;
    }
    for (enum heap_part part = 0; is_substantial(e, total) && part < PART_COUNT; part++) {
        int64_t bytes = part_bytes(part, e);
        if (is_much(bytes, total) || is_substantial(e, bytes))
            add_finding(verdict, e, cause_of_part(e, part), part, bytes)->weight =
                part == largest ? total : bytes;
    }
}

/* Order */

static bool follows(const struct finding *finding, const struct finding *other)
{
    return (causes[finding->cause].follows & BIT(other->cause)) && other->part == PART_COUNT &&
           other->standing >= STANDING_SUSPECT && (other->problem || !finding->problem) &&
           is_most(other->bytes, finding->bytes);
}

/* A problem that is nothing beside the memory in use is not why the process is large. What marks or
 * a failed call prove is a fault at any size. */
static enum standing standing_beside(const struct finding *finding, int64_t explained_bytes)
{
    bool is_proved =
        finding->cause == CAUSE_GROWING_BLOCKS || finding->cause == CAUSE_GROWING_MAPPINGS ||
        finding->cause == CAUSE_UNJOINED_THREADS || finding->cause == CAUSE_INVALID_REQUEST ||
        finding->cause == CAUSE_POOL_MISUSE || finding->cause == CAUSE_UNEXPLAINED;
    bool is_dwarfed = finding->standing == STANDING_SUSPECT
                          ? finding->weight < explained_bytes / SUSPECT_SHARE
                          : finding->standing == STANDING_PROBLEM && !is_proved &&
                                is_negligible(finding->weight, explained_bytes);

    return is_dwarfed ? STANDING_ASIDE : finding->standing;
}

static int64_t explained_bytes(const struct verdict *verdict)
{
    int64_t bytes = 0;

    for (size_t i = 0; i < verdict->count; i++) {
        if (verdict->findings[i].standing == STANDING_EXPLANATION)
            bytes = MAX(bytes, verdict->findings[i].bytes);
    }
    return bytes;
}

/* Ways of running out are not weighed, but keep the order of the table. */
static int by_rank(const void *left, const void *right)
{
    const struct finding *a = left, *b = right;

    if (a->standing != b->standing)
        return a->standing > b->standing ? -1 : 1;
    if (a->weight != b->weight && a->standing != STANDING_URGENT)
        return a->weight > b->weight ? -1 : 1;
    return (int)a->cause - (int)b->cause;
}

/* Of moments that are much alike, one that somebody chose or that lasted says most. */
static int preference(const struct evidence *e)
{
    static const int percents[] = {[AT_MARK] = 115,
                                   [AT_STEADY_STATE] = 112,
                                   [AT_END] = 110,
                                   [AT_FAILURE] = 120,
                                   [IN_PASSING] = 100};
    return e->snapshot.in_teardown && e->spell.occasion != AT_MARK ? 90
                                                                   : percents[e->spell.occasion];
}

struct verdict ranking_judge(const struct evidence *e)
{
    struct verdict verdict = {.preference = preference(e)};
    bool has_verdict = false;

    add_free_heap(&verdict, e);
    for (enum cause_id cause = 0; cause < CAUSE_COUNT; cause++) {
        if (causes[cause].kind != NULL && ranking_clears_floor(cause, e))
            add_finding(&verdict, e, cause, PART_COUNT, cause_bytes(cause, e));
    }
    struct verdict before = verdict;
    for (struct finding *each = verdict.findings; each < verdict.findings + verdict.count; each++) {
        for (size_t i = 0; i < before.count; i++)
            lower(each, excuse_if(follows(each, &before.findings[i]), EXCUSE_CONSEQUENCE), e);
        each->standing = standing_beside(each, explained_bytes(&before));
        has_verdict |= each->standing != STANDING_ASIDE;
    }
    if (!has_verdict)
        add_finding(&verdict, e, CAUSE_HEALTHY, PART_COUNT, e->snapshot.resident_bytes)->standing =
            STANDING_HEALTHY;
    qsort(verdict.findings, verdict.count, sizeof *verdict.findings, by_rank);
    return verdict;
}

/* A moment's verdict, as it stands among those of all the others. */
static struct finding verdict_among(const struct verdict *verdict, const struct verdict *const *all,
                                    size_t count)
{
    struct finding finding = verdict->findings[0];

    for (size_t i = 0; i < count; i++) {
        finding.standing = standing_beside(&finding, explained_bytes(all[i]));
        if (follows(&finding, &all[i]->findings[0]))
            finding.standing = MIN(finding.standing, STANDING_HEALTHY);
    }
    finding.weight = finding.weight / 100 * verdict->preference + verdict->preference;
    return finding;
}

size_t ranking_best(const struct verdict *const *verdicts, size_t count)
{
    struct finding best = verdict_among(verdicts[0], verdicts, count);
    size_t chosen = 0;

    for (size_t i = 1; i < count; i++) {
        struct finding each = verdict_among(verdicts[i], verdicts, count);
        /* A failure stays on record, so a later moment knows all that an earlier one does. */
        bool is_later_news = each.standing == STANDING_URGENT && best.standing == STANDING_URGENT &&
                             each.cause != best.cause && each.cause <= CAUSE_KILLED;
        bool is_better =
            is_later_news || (each.cause == best.cause && each.standing == best.standing
                                  ? each.weight >= best.weight
                                  : by_rank(&each, &best) <= 0);
        best = is_better ? each : best;
        chosen = is_better ? i : chosen;
    }
    return chosen;
}

/* Beside a problem, only another problem is news. */
bool ranking_is_news(const struct verdict *verdict, const struct verdict *const *told, size_t count)
{
    const struct finding *news = &verdict->findings[0];

    if (news->standing == STANDING_HEALTHY || news->cause >= CAUSE_NO_PAGES ||
        (news->cause == CAUSE_CGROUP && told[0]->findings[0].cause == CAUSE_KILLED))
        return false;
    for (size_t i = 0; i < count; i++) {
        const struct finding *first = &told[i]->findings[0];
        if (follows(news, first) || (!news->problem && first->standing > STANDING_HEALTHY &&
                                     (first->problem || is_most(first->bytes, news->bytes))))
            return false;
        for (const struct finding *each = first; each < first + told[i]->count; each++) {
            if (g_str_equal(each->kind, news->kind) && each->problem >= news->problem &&
                each->bytes >= news->bytes / MOST)
                return false;
        }
    }
    return true;
}
