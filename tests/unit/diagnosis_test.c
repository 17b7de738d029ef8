/* Causes and their ranking, on literal evidence; and their properties, on random evidence. */
#include "analyzer/diagnosis/ranking.h"

enum { TRIALS = 20000 };

#define TRACED \
    (KNOWN_BLOCKS | KNOWN_EVERY_BLOCK | KNOWN_STACKS | KNOWN_HISTORY | KNOWN_LEDGER | KNOWN_PAGES)

static void use_allocator(struct evidence *e, enum allocator_id id, const char *library)
{
    e->allocator = &allocator_descriptors[id];
    e->release = allocator_release(e->allocator, library);
}

/* A service under glibc at a mark, with so many MiB live, pinned and releasable. Its heap was full
 * once. */
static struct evidence service(int64_t live, int64_t pinned, int64_t releasable)
{
    int64_t heap = (live + pinned + releasable) * MIB;
    struct evidence e = {
        .known = TRACED,
        .spell = {.occasion = AT_MARK, .is_marked = true, .was_live = true},
        .ledger = {.live = live * MIB, .pinned = pinned * MIB, .releasable = releasable * MIB},
        .snapshot = {.resident_bytes = heap + 2 * MIB,
                     .live_bytes = live * MIB,
                     .peak_heap_bytes = heap,
                     .exact = true},
        .process = {.life_ns = 3600 * NS_PER_SECOND, .peak_live_bytes = heap},
        .waste = {.freed_bytes = (pinned + releasable) * MIB},
        .heaps = {.resident_bytes = heap},
    };
    use_allocator(&e, ALLOCATOR_GLIBC, NULL);
    return e;
}

static struct finding first(struct evidence e)
{
    return ranking_judge(&e).findings[0];
}

static struct finding finding_of(struct evidence e, enum cause_id cause)
{
    struct verdict verdict = ranking_judge(&e);
    for (size_t i = 0; i < verdict.count; i++) {
        if (verdict.findings[i].cause == cause)
            return verdict.findings[i];
    }
    g_error("there is no finding of cause %d", cause);
}

static void test_free_heap_is_judged_in_total(void)
{
    g_assert_cmpint(first(service(4, 1, 1)).cause, ==, CAUSE_HEALTHY);
    g_assert_cmpint(first(service(170, 15, 15)).cause, ==, CAUSE_LIVE_DATA);
    struct evidence split = service(125, 29, 31);
    struct verdict verdict = ranking_judge(&split);
    g_assert_true(verdict.findings[0].problem && verdict.findings[1].problem);
    g_assert_cmpint(verdict.findings[0].part, ==, PART_RELEASABLE);
    g_assert_cmpint(verdict.findings[0].bytes, ==, 31 * MIB);
    g_assert_cmpint(verdict.findings[1].part, ==, PART_PINNED);
}

static void test_a_mechanism_comes_before_survivors(void)
{
    struct evidence e = service(30, 10, 120);
    g_assert_cmpint(first(e).cause, ==, CAUSE_SCATTERED_SURVIVORS);
    e.snapshot.peak_heap_bytes = 32 * MIB;
    e.arenas.wasteful = 8;
    e.arenas.repeated_bytes = 130 * MIB;
    g_assert_cmpint(first(e).cause, ==, CAUSE_ARENAS);
    e.waste.aligned_bytes = 125 * MIB;
    e.holes.aligned_block_bytes = MIB;
    g_assert_cmpint(first(e).cause, ==, CAUSE_ALIGNMENT);
    e.known &= ~KNOWN_HISTORY;
    g_assert_cmpint(first(e).cause, ==, CAUSE_SCATTERED_SURVIVORS);
}

static void test_huge_pages_need_pages_that_no_block_covered(void)
{
    struct evidence e = service(10, 0, 100);
    e.heaps.in_huge_pages = 100 * MIB;
    g_assert_cmpint(first(e).cause, ==, CAUSE_SCATTERED_SURVIVORS);
    e.waste.freed_bytes = 0;
    g_assert_cmpint(first(e).cause, ==, CAUSE_HUGE_PAGES);
    e.known &= ~(KNOWN_HISTORY | KNOWN_STACKS);
    g_assert_cmpint(first(e).cause, !=, CAUSE_HUGE_PAGES);
}

static void test_remote_frees_depend_on_the_release(void)
{
    struct evidence e = service(10, 0, 100);
    e.holes.whole_slab_bytes = e.waste.remote_bytes = 100 * MIB;
    use_allocator(&e, ALLOCATOR_MIMALLOC, "/lib/libmimalloc.so.2.0");
    g_assert_cmpint(first(e).cause, ==, CAUSE_REMOTE_FREES);
    use_allocator(&e, ALLOCATOR_MIMALLOC, "/lib/libmimalloc.so.3.2");
    g_assert_cmpint(first(e).cause, ==, CAUSE_DECAY);
    e.waste.free_only_bytes = 100 * MIB;
    g_assert_cmpint(first(e).cause, ==, CAUSE_REMOTE_FREES);
    use_allocator(&e, ALLOCATOR_MIMALLOC, "/lib/libmimalloc.so.3.0");
    g_assert_cmpint(first(e).cause, ==, CAUSE_DECAY);
}

static void test_free_heap_must_last(void)
{
    struct evidence e = service(1, 0, 100);
    e.spell = (struct spell){
        .occasion = AT_STEADY_STATE, .free_ns = 600 * NS_PER_SECOND, .was_live = true};
    g_assert_true(first(e).problem);
    e.spell.is_reused = true;
    g_assert_cmpint(finding_of(e, CAUSE_SCATTERED_SURVIVORS).excuse, ==, EXCUSE_BRIEF);
    e.snapshot.in_teardown = true;
    g_assert_cmpint(first(e).cause, ==, CAUSE_HEALTHY);
    g_assert_cmpint(finding_of(e, CAUSE_SCATTERED_SURVIVORS).excuse, ==, EXCUSE_TEARDOWN);
}

static struct growth rise(int64_t bytes, bool is_marked)
{
    return (struct growth){bytes,
                           bytes,
                           bytes / 2,
                           bytes / 2,
                           .span_ns = 100 * NS_PER_SECOND,
                           .is_marked = is_marked,
                           .is_even = true};
}

static void test_marks_prove_a_slow_leak_in_a_runtime(void)
{
    static const struct runtime runtime = {.name = "Python"};
    struct evidence e = service(110, 0, 0);
    e.runtime = &runtime;
    e.blocks = rise(1400 * KIB, true);
    g_assert_cmpint(first(e).cause, ==, CAUSE_LIVE_DATA);
    g_assert_cmpint(finding_of(e, CAUSE_GROWING_BLOCKS).excuse, ==, EXCUSE_USUAL);
    e.blocks.is_programs = true;
    g_assert_true(first(e).cause == CAUSE_GROWING_BLOCKS && first(e).problem);
}

static void test_growth_that_is_no_leak(void)
{
    struct evidence e = service(100, 0, 0);
    e.blocks = rise(40 * MIB, false);
    g_assert_true(first(e).cause == CAUSE_GROWING_BLOCKS && first(e).problem);
    e.process.finished = true;
    e.blocks.busy_ns = e.blocks.span_ns;
    g_assert_true(first(e).cause == CAUSE_GROWING_BLOCKS && !first(e).problem);
    e.blocks.net_late_bytes = 0;
    g_assert_cmpint(first(e).cause, ==, CAUSE_LIVE_DATA);
    g_assert_cmpint(finding_of(e, CAUSE_GROWING_BLOCKS).excuse, ==, EXCUSE_REPLACED);
}

static void test_a_rise_of_garbage_does_not_hide_the_live_data(void)
{
    static const struct runtime runtime = {.name = "Node.js", .collected = true};
    struct evidence e = service(200, 0, 0);
    e.runtime = &runtime;
    e.process.life_ns = 10 * NS_PER_SECOND;
    e.blocks = rise(30 * MIB, false);
    g_assert_cmpint(first(e).cause, ==, CAUSE_GROWING_BLOCKS);
    e.blocks.is_freed_at_end = true;
    g_assert_cmpint(first(e).cause, ==, CAUSE_LIVE_DATA);
    g_assert_cmpint(finding_of(e, CAUSE_GROWING_BLOCKS).excuse, ==, EXCUSE_UNPROVEN);
    e.snapshot.live_bytes = 0;
    g_assert_cmpint(first(e).cause, ==, CAUSE_LIVE_DATA);
    e.blocks.bytes = 150 * MIB;
    g_assert_cmpint(first(e).cause, ==, CAUSE_GROWING_BLOCKS);
}

static bool grows(const double *bytes, size_t count)
{
    static const int64_t places[] = {0, 1, 2, 3, 4, 5, 6, 7};
    return ranking_is_growth(places, bytes, count, 1);
}

static void test_the_definition_of_growth(void)
{
    g_assert_true(grows((double[]){1, 2, 3}, 3));
    g_assert_true(grows((double[]){0, 900, 901, 902, 903, 904, 905, 906}, 8));
    g_assert_true(grows((double[]){1, 1, 2, 2, 4, 4, 8, 8}, 8));
    g_assert_false(grows((double[]){1, 2, 3, 4, 4, 4, 4, 4}, 8));
    g_assert_false(grows((double[]){1, 1, 1, 1, 1, 1, 1, 90}, 8));
    g_assert_false(grows((double[]){1, 9, 1, 10, 1, 11, 1, 12}, 8));
}

static void test_a_few_lost_bytes_do_not_lead(void)
{
    struct evidence e = service(54, 0, 0);
    e.known |= KNOWN_SCAN;
    e.lost.blocks = 1;
    e.lost.bytes = KIB;
    g_assert_cmpint(first(e).cause, ==, CAUSE_LIVE_DATA);
    g_assert_true(finding_of(e, CAUSE_LOST).problem);
    e.lost.bytes = 400 * KIB;
    g_assert_cmpint(first(e).cause, ==, CAUSE_LOST);
}

static size_t best_of(struct evidence one, struct evidence other)
{
    struct verdict a = ranking_judge(&one), b = ranking_judge(&other);
    return ranking_best((const struct verdict *[]){&a, &b}, 2);
}

static void test_the_moment_that_explains_the_run(void)
{
    struct evidence queue = service(200, 0, 0), failure = service(1, 0, 0);
    queue.backlog.bytes = 200 * MIB;
    failure.failure.count = 1;
    g_assert_cmpint(best_of(service(244, 0, 0), service(1, 0, 0)), ==, 0);
    g_assert_cmpint(best_of(service(200, 0, 0), service(9, 190, 0)), ==, 1);
    g_assert_cmpint(best_of(service(4000, 0, 0), service(1, 0, 9)), ==, 0);
    g_assert_cmpint(best_of(queue, service(1, 0, 210)), ==, 0);
    g_assert_cmpint(best_of(failure, queue), ==, 0);
}

static void test_moments(void)
{
    const int64_t second = NS_PER_SECOND;
    const struct course_sample samples[] = {{0, 0, 0},
                                            {second, 100, 100},
                                            {2 * second, 100, 10},
                                            {9 * second, 100, 10},
                                            {10 * second, 100, 0}};
    const struct course_snapshot snapshots[] = {
        {1, second / 2, IN_PASSING, .resident_bytes = 50, .live_bytes = 50},
        {2, second, IN_PASSING, .resident_bytes = 100, .live_bytes = 100},
        {3, 3 * second, AT_STEADY_STATE, .resident_bytes = 100, .live_bytes = 10,
         .free_heap_bytes = 90},
        {4, 9 * second + 1, IN_PASSING, true, .resident_bytes = 100, .free_heap_bytes = 100},
        {5, 10 * second, AT_END, true, .resident_bytes = 100, .free_heap_bytes = 100},
    };
    g_autoptr(GArray) sample_array = g_array_new(FALSE, FALSE, sizeof *samples);
    g_autoptr(GArray) snapshot_array = g_array_new(FALSE, FALSE, sizeof *snapshots);
    struct course course = {g_array_append_vals(sample_array, samples, G_N_ELEMENTS(samples)),
                            g_array_append_vals(snapshot_array, snapshots, G_N_ELEMENTS(snapshots)),
                            2};
    g_autoptr(GArray) ids = moments_candidates(&course);
    struct spell spell = moments_spell(&course, 3);

    g_assert_cmpmem(ids->data, ids->len * sizeof(int64_t), ((int64_t[]){2, 3, 5}),
                    3 * sizeof(int64_t));
    g_assert_true(spell.was_live && !spell.is_reused);
    g_assert_cmpint(spell.free_ns, ==, 8 * second);
}

static bool is_growth_in(const int64_t *live_mib, guint count)
{
    g_autoptr(GArray) snapshots = g_array_new(FALSE, FALSE, sizeof(struct course_snapshot));
    double bytes[SERIES_STEPS];

    for (guint i = 0; i < count; i++) {
        struct course_snapshot each = {i + 1, i * NS_PER_SECOND, IN_PASSING,
                                       .busy_ns = i * NS_PER_SECOND,
                                       .live_bytes = live_mib[i] * MIB};
        g_array_append_val(snapshots, each);
    }
    g_autoptr(GArray) all = moments_series(&(struct course){.snapshots = snapshots});
    const struct series *series = &g_array_index(all, struct series, 0);
    for (size_t step = 0; step < series->count; step++)
        bytes[step] = (double)series->steps[step]->live_bytes;
    return ranking_is_growth(series->places, bytes, series->count, 1);
}

static void test_buffer_caught_doubling(void)
{
    const int64_t doubling[] = {1, 12, 25, 75, 50, 50, 150, 100, 100};
    const int64_t in_waves[] = {1, 12, 25, 75, 26, 50, 150, 100, 100};
    const int64_t caught_twice[] = {1, 12, 25, 75, 75, 50, 150, 150, 100};
    const int64_t beside_much_else[] = {501, 512, 525, 575, 550, 550, 650, 600, 600};

    g_assert_true(is_growth_in(doubling, G_N_ELEMENTS(doubling)));
    g_assert_true(is_growth_in(caught_twice, G_N_ELEMENTS(caught_twice)));
    g_assert_true(is_growth_in(beside_much_else, G_N_ELEMENTS(beside_much_else)));
    g_assert_false(is_growth_in(in_waves, G_N_ELEMENTS(in_waves)));
}

/* Nothing half of the time, and otherwise evenly spread over the powers of two up to `most`. */
static int64_t some(int64_t most)
{
    return g_test_rand_bit()
               ? 0
               : (int64_t)((double)(most >> g_test_rand_int_range(0, 12)) * g_test_rand_double());
}

static struct evidence random_evidence(void)
{
    struct evidence e = service(some(4000), some(4000), some(4000));
    int64_t free_bytes = free_heap_bytes(&e);

    use_allocator(&e, (enum allocator_id)g_test_rand_int_range(0, ALLOCATOR_COUNT), NULL);
    e.known |= KNOWN_SCAN | KNOWN_ALLOCATOR_STATE;
    e.snapshot.resident_bytes += e.ledger.mapped = some(4 * GIB);
    e.snapshot.peak_heap_bytes -= some(free_bytes);
    e.waste = (__typeof__(e.waste)){free_bytes - some(free_bytes),
                                    some(free_bytes),
                                    0,
                                    some(free_bytes),
                                    some(free_bytes),
                                    0,
                                    some(free_bytes),
                                    some(free_bytes),
                                    9};
    e.arenas = (__typeof__(e.arenas)){some(64), some(free_bytes), some(free_bytes),
                                      some(free_bytes), some(free_bytes)};
    e.heaps.in_huge_pages = some(free_bytes);
    e.blocks = rise(some(e.ledger.live), g_test_rand_bit());
    e.backlog.bytes = some(e.ledger.live);
    e.blank.bytes = some(e.ledger.live);
    e.lost.blocks = e.lost.bytes = some(e.ledger.live);
    return e;
}

static bool has_problem(const struct evidence *e, bool of_free_heap)
{
    struct verdict verdict = ranking_judge(e);
    bool found = false;

    for (size_t i = 0; i < verdict.count; i++) {
        const struct finding *each = &verdict.findings[i];
        /* The backlog that it follows from is the problem, and stands for it. */
        found |= (each->problem || each->excuse == EXCUSE_CONSEQUENCE) &&
                 (!of_free_heap || each->part != PART_COUNT || each->cause == CAUSE_HUGE_PAGES);
    }
    return found;
}

static void test_more_waste_is_never_healthier(void)
{
    for (int trial = 0; trial < TRIALS; trial++) {
        struct evidence e = random_evidence(), more = e;
        int64_t bytes = some(GIB);
        *(g_test_rand_bit() ? &more.ledger.pinned : &more.ledger.releasable) += bytes;
        more.snapshot.resident_bytes += bytes;
        more.heaps.resident_bytes += bytes;
        more.waste.freed_bytes += bytes;
        g_assert_false(has_problem(&e, true) && !has_problem(&more, true));
        g_assert_false(first(e).standing > STANDING_HEALTHY &&
                       is_substantial(&more, free_heap_bytes(&more)) &&
                       first(more).standing == STANDING_HEALTHY);
    }
}

static void test_less_evidence_is_never_more_confident(void)
{
    for (int trial = 0; trial < TRIALS; trial++) {
        struct evidence e = random_evidence(), less = e;
        less.known &= ~(1U << g_test_rand_int_range(0, 8));
        struct verdict verdict = ranking_judge(&less);
        for (size_t i = 0; i < verdict.count; i++)
            g_assert_true(knows(&less, causes[verdict.findings[i].cause].needs));
        g_assert_false(has_problem(&less, false) && !has_problem(&e, false) &&
                       !is_substantial(&e, free_heap_bytes(&e)));
        g_assert_false(!knows(&less, KNOWN_LEDGER | KNOWN_PAGES) &&
                       verdict.findings[0].standing == STANDING_HEALTHY);
    }
}

static void test_an_exemption_deletes_nothing(void)
{
    for (int trial = 0; trial < TRIALS; trial++) {
        struct evidence e = random_evidence(), ending = e;
        ending.spell.is_marked = false;
        ending.snapshot.in_teardown = true;
        struct verdict before = ranking_judge(&e);
        for (size_t i = 0; i < before.count; i++)
            g_assert_cmpint(finding_of(ending, before.findings[i].cause).cause, ==,
                            before.findings[i].cause);
    }
}

int main(int count, char **words)
{
    g_test_init(&count, &words, NULL);
    g_test_add_func("/diagnosis/total", test_free_heap_is_judged_in_total);
    g_test_add_func("/diagnosis/mechanisms", test_a_mechanism_comes_before_survivors);
    g_test_add_func("/diagnosis/huge_pages", test_huge_pages_need_pages_that_no_block_covered);
    g_test_add_func("/diagnosis/remote_frees", test_remote_frees_depend_on_the_release);
    g_test_add_func("/diagnosis/lasting", test_free_heap_must_last);
    g_test_add_func("/diagnosis/slow_leak", test_marks_prove_a_slow_leak_in_a_runtime);
    g_test_add_func("/diagnosis/no_leak", test_growth_that_is_no_leak);
    g_test_add_func("/diagnosis/garbage_rise", test_a_rise_of_garbage_does_not_hide_the_live_data);
    g_test_add_func("/diagnosis/growth", test_the_definition_of_growth);
    g_test_add_func("/diagnosis/lost", test_a_few_lost_bytes_do_not_lead);
    g_test_add_func("/diagnosis/run", test_the_moment_that_explains_the_run);
    g_test_add_func("/diagnosis/moments", test_moments);
    g_test_add_func("/diagnosis/buffer-caught-doubling", test_buffer_caught_doubling);
    g_test_add_func("/diagnosis/more_waste", test_more_waste_is_never_healthier);
    g_test_add_func("/diagnosis/less_evidence", test_less_evidence_is_never_more_confident);
    g_test_add_func("/diagnosis/exemptions", test_an_exemption_deletes_nothing);
    return g_test_run();
}
