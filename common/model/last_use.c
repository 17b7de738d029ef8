#include "common/model/last_use.h"

#include "common/base/allocators.h"
#include "common/model/page_runs.h"

enum {
    GROUP_POINTS = 64,
    FOLLOWED_BYTES = 32 << 20, /* of one block; allocators map longer ones apart */
    MALLOC_ALIGNMENT_LOG2 = 4,
    IDLE_EVENTS = 16, /* so few are unlikely to leave the allocator's fast path */
};

enum { LIVE = 1, FREE = 2, PADDING = 4, ALIGNED = 8, SHRUNK = 16, COUNTED = 32, FREE_ONLY = 64 };

struct last_use_thread {
    uint32_t id, events; /* the latter wraps */
    bool ended;
};

/* Point n is the address (n + 1) * LAST_USE_STRIDE - 1. All zero has never been in a block. */
struct point {
    uint32_t stack, size_bytes;
    uint32_t owner, freer; /* threads */
    uint32_t owner_events; /* at the free */
    uint8_t flags;
};

struct group {
    uint64_t number;
    struct point points[GROUP_POINTS];
};

void last_use_init(struct last_use *uses)
{
    *uses = (struct last_use){
        .groups = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL),
        .threads = g_hash_table_new_full(g_int_hash, g_int_equal, g_free, NULL),
    };
}

void last_use_inherit(struct last_use *uses, const struct last_use *parent)
{
    GHashTableIter each;
    g_hash_table_iter_init(&each, parent->groups);
    for (void *group; g_hash_table_iter_next(&each, &group, NULL);)
        g_hash_table_add(uses->groups, g_memdup2(group, sizeof(struct group)));
    uses->live_bytes = parent->live_bytes;
    uses->peak_bytes = parent->peak_bytes;
}

void last_use_clear(struct last_use *uses)
{
    g_hash_table_unref(uses->groups);
    g_hash_table_unref(uses->threads);
}

static struct last_use_thread *find_thread(const struct last_use *uses, uint32_t id)
{
    return g_hash_table_lookup(uses->threads, &id);
}

void last_use_enter_thread(struct last_use *uses, uint32_t thread, size_t count)
{
    if (uses->thread == NULL || uses->thread->id != thread)
        uses->thread = find_thread(uses, thread);
    if (uses->thread == NULL) {
        uses->thread = g_new0(struct last_use_thread, 1);
        uses->thread->id = thread;
        g_hash_table_add(uses->threads, uses->thread);
    }
    uses->thread->events += (uint32_t)count;
    uses->thread->ended = false;
}

void last_use_end_thread(struct last_use *uses, uint32_t thread)
{
    struct last_use_thread *found = find_thread(uses, thread);
    if (found != NULL)
        found->ended = true;
}

static uint64_t point_address(uint64_t number)
{
    return (number + 1) * LAST_USE_STRIDE - 1;
}

/* Walks the points of one block. */
struct walk {
    struct last_use *uses;
    struct group *group;
    uint64_t next, end;
};

static struct walk walk_block(struct last_use *uses, uint64_t address, const struct block *block)
{
    uint64_t start = address - MIN(uses->header_bytes, address);
    uint64_t end = address + MIN(block->size_bytes + block->slack_bytes, FOLLOWED_BYTES);
    return (struct walk){uses, NULL, start / LAST_USE_STRIDE, end / LAST_USE_STRIDE};
}

static struct point *walk_next(struct walk *walk)
{
    uint64_t number = walk->next / GROUP_POINTS;
    if (walk->next >= walk->end)
        return NULL;
    if (walk->group == NULL || walk->group->number != number)
        walk->group = g_hash_table_lookup(walk->uses->groups, &number);
    if (walk->group == NULL) {
        walk->group = g_new0(struct group, 1);
        walk->group->number = number;
        g_hash_table_add(walk->uses->groups, walk->group);
    }
    return &walk->group->points[walk->next++ % GROUP_POINTS];
}

static void set_flags(struct last_use *uses, struct point *point, unsigned flags)
{
    uses->live_bytes += flags & COUNTED ? LAST_USE_STRIDE : 0;
    uses->live_bytes -= point->flags & COUNTED ? LAST_USE_STRIDE : 0;
    uses->peak_bytes = MAX(uses->peak_bytes, uses->live_bytes);
    point->flags = (uint8_t)flags;
}

/* In one of glibc's heaps a block ends a header before the next aligned address. */
static bool is_mapped_alone(const struct last_use *uses, uint64_t address,
                            const struct block *block)
{
    return uses->header_bytes > 0 &&
           (address + block->size_bytes + block->slack_bytes) % (2 * uses->header_bytes) == 0;
}

void last_use_allocate(struct last_use *uses, uint64_t address, const struct block *block,
                       unsigned alignment_log2)
{
    unsigned flags = LIVE | (alignment_log2 > MALLOC_ALIGNMENT_LOG2 ? ALIGNED : 0) |
                     (is_mapped_alone(uses, address, block) ? 0 : COUNTED);
    struct walk walk = walk_block(uses, address, block);

    for (struct point *point; (point = walk_next(&walk)) != NULL;) {
        bool holds_data = point_address(walk.next - 1) - address < block->size_bytes;
        set_flags(uses, point, flags | (holds_data ? 0 : PADDING));
        point->stack = block->stack;
        point->size_bytes = (uint32_t)MIN(block->size_bytes, UINT32_MAX);
        point->owner = uses->thread->id;
    }
}

void last_use_free(struct last_use *uses, uint64_t address, const struct block *block,
                   bool has_allocated)
{
    struct walk walk = walk_block(uses, address, block);

    for (struct point *point; (point = walk_next(&walk)) != NULL;) {
        const struct last_use_thread *owner =
            point->owner == uses->thread->id ? uses->thread : find_thread(uses, point->owner);
        set_flags(uses, point, FREE | (point->flags & ALIGNED) | (has_allocated ? 0 : FREE_ONLY));
        point->freer = uses->thread->id;
        point->owner_events = owner != NULL ? owner->events : 0;
    }
}

void last_use_resize(struct last_use *uses, uint64_t address, const struct block *old,
                     uint64_t new_bytes)
{
    struct walk walk = walk_block(uses, address, old);

    for (struct point *point; new_bytes < old->size_bytes && (point = walk_next(&walk)) != NULL;)
        point->flags |= SHRUNK;
}

struct tally {
    const struct last_use *uses;
    const struct address_space *space;
    const struct allocator_caches *rule; /* or NULL */
    GHashTable *by_stack;
    GHashTable *cached; /* bytes, by thread and size class */
    GHashTable *caches; /* a set of threads and stacks */
    GPtrArray *rows;
};

/* Allocators have about four classes for each doubling. */
static uint64_t size_class(uint64_t bytes)
{
    uint64_t step = (uint64_t)1 << (MAX(g_bit_storage(bytes), 7) - 3);
    return (bytes + step - 1) & -step;
}

static void *pair(uint32_t high, uint64_t low)
{
    return GSIZE_TO_POINTER((uint64_t)high << 32 | low);
}

static void count_cached(struct tally *tally, struct waste *waste, const struct point *point)
{
    const struct allocator_caches *rule = tally->rule;
    const struct last_use_thread *freer = find_thread(tally->uses, point->freer);
    if (rule == NULL || point->size_bytes > rule->largest_bytes || freer == NULL || freer->ended)
        return;
    void *bin = pair(point->freer, rule->shared ? 0 : size_class(point->size_bytes));
    uint64_t bytes = GPOINTER_TO_SIZE(g_hash_table_lookup(tally->cached, bin));
    if (bytes >= MAX(rule->bytes_each, rule->blocks_each * point->size_bytes))
        return;
    g_hash_table_insert(tally->cached, bin, GSIZE_TO_POINTER(bytes + LAST_USE_STRIDE));
    waste->cached_bytes += LAST_USE_STRIDE;
    waste->caching_threads += g_hash_table_add(tally->caches, pair(point->freer, point->stack));
}

static bool waits_for_owner(const struct last_use *uses, const struct point *point)
{
    const struct last_use_thread *owner = find_thread(uses, point->owner);
    return point->owner != point->freer && owner != NULL &&
           owner->events - point->owner_events <= IDLE_EVENTS;
}

static void count_point(struct tally *tally, const struct point *point, uint64_t address)
{
    struct waste *waste = g_hash_table_lookup(tally->by_stack, GUINT_TO_POINTER(point->stack));
    if (waste == NULL) {
        waste = g_new0(struct waste, 1);
        waste->stack = point->stack;
        g_hash_table_insert(tally->by_stack, GUINT_TO_POINTER(point->stack), waste);
        g_ptr_array_add(tally->rows, waste);
    }
    waste->shrunk_bytes += point->flags & SHRUNK ? LAST_USE_STRIDE : 0;
    if (point->flags & PADDING) {
        waste->padding_bytes += LAST_USE_STRIDE;
        return;
    }
    waste->freed_bytes += LAST_USE_STRIDE;
    waste->aligned_bytes += point->flags & ALIGNED ? LAST_USE_STRIDE : 0;
    waste->remote_bytes += waits_for_owner(tally->uses, point) ? LAST_USE_STRIDE : 0;
    waste->free_only_bytes += point->flags & FREE_ONLY ? LAST_USE_STRIDE : 0;
    if (range_map_overlap(&tally->space->purged, address, address + 1) > 0)
        waste->purged_bytes += LAST_USE_STRIDE;
    else
        count_cached(tally, waste, point);
}

static int compare_groups(const void *left, const void *right)
{
    const struct group *a = left, *b = right;
    return (a->number > b->number) - (a->number < b->number);
}

/* In order of address, so that time follows the groups and not the size of a heap. */
static void count_groups(struct tally *tally, const struct layout *layout)
{
    g_autoptr(GList) groups =
        g_list_sort(g_hash_table_get_keys(tally->uses->groups), compare_groups);
    struct run_cursor runs = run_cursor_at(layout->snapshot, 0);
    const struct piece *pieces = (const struct piece *)layout->pieces->data;
    size_t piece = 0, count = layout->pieces->len;

    for (const GList *each = groups; each != NULL; each = each->next) {
        const struct group *group = each->data;
        for (size_t i = 0; i < GROUP_POINTS; i++) {
            uint64_t address = point_address(group->number * GROUP_POINTS + i);
            while (piece < count && pieces[piece].end <= address)
                piece++;
            if ((group->points[i].flags & (FREE | PADDING)) && piece < count &&
                pieces[piece].start <= address && pieces[piece].type == MEMORY_HEAP &&
                !pieces[piece].of_pymalloc && run_cursor_count(&runs, address, address + 1) > 0)
                count_point(tally, &group->points[i], address);
        }
    }
}

GPtrArray *last_use_waste(const struct last_use *uses, const struct layout *layout,
                          const struct address_space *space, const char *allocator)
{
    g_autoptr(GHashTable) by_stack = g_hash_table_new(NULL, NULL);
    g_autoptr(GHashTable) cached = g_hash_table_new(NULL, NULL);
    g_autoptr(GHashTable) caches = g_hash_table_new(NULL, NULL);
    struct tally tally = {
        uses, space, NULL, by_stack, cached, caches, g_ptr_array_new_with_free_func(g_free)};
    const struct allocator_descriptor *known = allocator_named(allocator);

    if (known != NULL && known->caches.largest_bytes > 0)
        tally.rule = &known->caches;
    count_groups(&tally, layout);
    return tally.rows;
}

/* A thread that has ended matters only while it owns a point. */
void last_use_save(const struct last_use *uses, const struct checkpoint_sink *sink)
{
    g_autoptr(GHashTable) owners = g_hash_table_new(NULL, NULL);
    g_autoptr(GList) groups = g_hash_table_get_keys(uses->groups);
    for (const GList *each = groups; each != NULL; each = each->next) {
        const struct group *group = each->data;
        for (size_t i = 0; i < GROUP_POINTS; i++) {
            const struct point *point = &group->points[i];
            if (point->flags == 0)
                continue;
            g_hash_table_add(owners, GUINT_TO_POINTER(point->owner));
            SAVE_ROW(sink, CHECKPOINT_USE, NULL, group->number * GROUP_POINTS + i, point->stack,
                     point->size_bytes, point->owner, point->freer, point->owner_events,
                     point->flags);
        }
    }
    g_autoptr(GList) threads = g_hash_table_get_keys(uses->threads);
    for (const GList *each = threads; each != NULL; each = each->next) {
        const struct last_use_thread *thread = each->data;
        if (!thread->ended || g_hash_table_contains(owners, GUINT_TO_POINTER(thread->id)))
            SAVE_ROW(sink, CHECKPOINT_USE_THREAD, NULL, thread->id, thread->events, thread->ended);
    }
}

void last_use_restore_point(struct last_use *uses, const uint64_t *row)
{
    struct walk walk = {uses, NULL, row[0], row[0] + 1};
    *walk_next(&walk) = (struct point){(uint32_t)row[1], (uint32_t)row[2], (uint32_t)row[3],
                                       (uint32_t)row[4], (uint32_t)row[5], (uint8_t)row[6]};
}
