/* Every block gets a label: its one holder, or that several share it. Labels spread breadth first,
 * so each block is read at most twice, no edge is stored, and the first way to a block is a
 * shortest one. Roots come in rounds, and a later round gets only what is left: a pointer that a
 * thread has in hand does not make it a joint holder of a global's blocks. */
#include "common/scan/packed.h"
#include "common/scan/roots.h"

enum { UNREACHED, LOST, INDIRECT, SHARED, INHERITED, NAMED, FIRST_HOLDER };

enum { BATCH_BLOCKS = 32, PREFETCHED_WORDS = 8 };

/* Programs keep tags in the bits of a pointer that no address uses. */
enum { FEWEST_ADDRESS_BITS = 47 };

struct holder {
    enum trace_holder_kind kind;
    const char *name;
};

struct scan {
    const struct scan_input *input;
    struct scan_result *result;
    struct block_index index;
    struct range_map roots;
    unsigned word_bytes;
    uint64_t mask;
    struct packed_search *packed; /* while that is how memory is read */
    GArray *holders;              /* by label */
    GHashTable *labels;           /* by a holder's name */

    uint32_t *label;            /* by block */
    uint32_t *via;              /* by block: the nearest one of another stack on the way to it */
    uint32_t *order;            /* the blocks as they were reached */
    uint32_t reached, followed; /* counts of those */
    uint32_t round_label;       /* labels below it are settled */
    GArray *disputed;           /* blocks that turned out to be shared, and are to be read again */
};

/* What a pointer was found in. A root's label is looked up only if it holds one. */
struct source {
    uint32_t label, block;
    const struct range *root;
    uint64_t label_end;
};

static uint32_t label_of_holder(struct scan *scan, enum trace_holder_kind kind, const char *text)
{
    char *name = g_string_chunk_insert_const(scan->result->names, text);
    uint32_t label = GPOINTER_TO_UINT(g_hash_table_lookup(scan->labels, name));
    if (label == 0) {
        label = scan->holders->len;
        g_hash_table_insert(scan->labels, name, GUINT_TO_POINTER(label));
        g_array_append_vals(scan->holders, &(struct holder){kind, name}, 1);
    }
    return label;
}

static uint32_t label_of_root(struct scan *scan, struct source *source, uint64_t address)
{
    g_autofree char *name = root_name(source->root, address, &source->label_end);
    return label_of_holder(scan, source->root->flags, name);
}

static void reach(struct scan *scan, const struct source *source, uint32_t block)
{
    uint32_t *label = &scan->label[block], from = source->block;
    if (*label == UNREACHED) {
        const struct scan_block *blocks = scan->index.blocks;
        bool same_stack = from != NO_BLOCK && blocks[from].stack == blocks[block].stack;
        *label = source->label;
        scan->via[block] = same_stack ? scan->via[from] : from;
        scan->order[scan->reached++] = block;
    } else if (*label == LOST) {
        *label = INDIRECT;
    } else if (*label >= scan->round_label && *label != source->label) {
        *label = SHARED;
        g_array_append_val(scan->disputed, block);
    }
}

static inline void take_pointer(struct scan *scan, struct source *source, uint64_t address,
                                uint32_t block)
{
    if (source->root != NULL && address >= source->label_end)
        source->label = label_of_root(scan, source, address);
    reach(scan, source, block);
}

static inline void take_word(struct scan *scan, struct source *source, uint64_t address,
                             uint64_t word)
{
    uint32_t block = block_index_find(&scan->index, word & scan->mask);
    const uint8_t *header_bytes = scan->input->names.header_bytes;
    if (block != NO_BLOCK &&
        (header_bytes == NULL ||
         (word & scan->mask) - scan->index.blocks[block].address >= header_bytes[block]))
        take_pointer(scan, source, address, block);
}

struct finder {
    struct scan *scan;
    struct source *source;
};

static void take_packed_pointer(void *context, uint64_t address, uint32_t block)
{
    const struct finder *finder = context;
    const uint8_t *header_bytes = finder->scan->input->names.header_bytes;
    if (finder->scan->label[block] == UNREACHED &&
        (header_bytes == NULL || header_bytes[block] == 0))
        take_pointer(finder->scan, finder->source, address, block);
}

static void take_memory(struct scan *scan, struct source *source, struct span rest)
{
    unsigned size = scan->word_bytes;
    rest.start += -rest.start & (size - 1);
    for (struct memory_piece piece; memory_next(scan->input->memory, &rest, &piece);) {
        if (scan->packed != NULL) {
            packed_search_piece(scan->packed, piece, take_packed_pointer,
                                &(struct finder){scan, source});
            continue;
        }
        for (uint64_t at = piece.start; at + size <= piece.end; at += size)
            take_word(scan, source, at, word_from(piece.bytes + (at - piece.start), size));
    }
}

static uint64_t usable_end(const struct scan_block *block)
{
    return block->address + block->size_bytes + block->slack_bytes;
}

/* The word in which a block ends is part data, and part whatever was there before. An old pointer
 * with new low bytes lands anywhere near its target, so that word must give a block's very start.
 */
static void take_slack(struct scan *scan, uint32_t index, uint32_t label)
{
    const struct scan_block *block = &scan->index.blocks[index];
    struct source source = {.label = label, .block = index};
    uint64_t end = block->address + block->size_bytes, torn = end & -(uint64_t)scan->word_bytes;
    uint8_t bytes[sizeof(uint64_t)];

    if (torn != end && torn + scan->word_bytes <= usable_end(block) &&
        memory_read(scan->input->memory, torn, bytes, scan->word_bytes)) {
        uint64_t address = word_from(bytes, scan->word_bytes) & scan->mask;
        uint32_t target = block_index_find(&scan->index, address);
        if (target != NO_BLOCK && scan->index.blocks[target].address == address)
            take_word(scan, &source, torn, address);
    }
    take_memory(scan, &source, (struct span){end, usable_end(block)});
}

static void take_block(struct scan *scan, uint32_t index, uint32_t label, bool with_slack)
{
    const struct scan_block *block = &scan->index.blocks[index];
    take_memory(scan, &(struct source){.label = label, .block = index},
                (struct span){block->address, block->address + block->size_bytes});
    if (with_slack)
        take_slack(scan, index, label);
}

/* Following a pointer takes five dependent loads, each a cache miss in a large heap. Each pass
 * starts one of them for a batch of blocks, so that the misses overlap. */
static void prefetch(const struct scan *scan, const uint32_t *batch, uint32_t count)
{
    struct memory_piece starts[BATCH_BLOCKS] = {0};
    uint64_t words[BATCH_BLOCKS * PREFETCHED_WORDS];
    size_t word_count = 0;
    for (uint32_t i = 0; i < count; i++)
        __builtin_prefetch(&scan->index.blocks[batch[i]]);
    for (uint32_t i = 0; i < count; i++) {
        const struct scan_block *block = &scan->index.blocks[batch[i]];
        uint64_t size = MIN(block->size_bytes, (uint64_t)PREFETCHED_WORDS * scan->word_bytes);
        memory_next(scan->input->memory, &(struct span){block->address, block->address + size},
                    &starts[i]);
        __builtin_prefetch(starts[i].bytes);
    }
    for (const struct memory_piece *piece = starts; piece < starts + count; piece++) {
        for (uint64_t at = 0; piece->start + at + scan->word_bytes <= piece->end;
             at += scan->word_bytes) {
            words[word_count] = word_from(piece->bytes + at, scan->word_bytes);
            word_count += words[word_count] - scan->index.low < scan->index.extent;
        }
    }
    block_index_prefetch(&scan->index, words, word_count, scan->label);
}

static void follow(struct scan *scan, bool with_slack)
{
    while (scan->followed < scan->reached) {
        if (scan->followed % BATCH_BLOCKS == 0)
            prefetch(scan, scan->order + scan->followed,
                     MIN(scan->reached - scan->followed, BATCH_BLOCKS));
        uint32_t block = scan->order[scan->followed++];
        take_block(scan, block, scan->label[block], with_slack);
    }
    while (scan->disputed->len > 0) {
        uint32_t block = g_array_index(scan->disputed, uint32_t, scan->disputed->len - 1);
        g_array_set_size(scan->disputed, scan->disputed->len - 1);
        take_block(scan, block, SHARED, with_slack);
    }
    scan->round_label = scan->holders->len;
}

/* Blocks inside a root are no part of it. */
static void take_root(struct scan *scan, const struct range *root)
{
    struct source source = {.block = NO_BLOCK, .root = root};
    uint64_t at = root->start;
    for (uint32_t i = block_index_from(&scan->index, at);
         i < scan->index.count && scan->index.blocks[i].address < root->end; i++) {
        take_memory(scan, &source, (struct span){at, scan->index.blocks[i].address});
        at = usable_end(&scan->index.blocks[i]);
    }
    take_memory(scan, &source, (struct span){at, root->end});
}

static void take_roots(struct scan *scan, bool of_threads)
{
    struct range root;
    for (uint64_t at = 0; range_map_find(&scan->roots, at, UINT64_MAX, &root); at = root.end) {
        if ((root.flags == TRACE_HOLDER_THREAD) == of_threads)
            take_root(scan, &root);
    }
}

static struct range root_of_thread(const struct scan *scan, guint index)
{
    return (struct range){0, UINT64_MAX,
                          &g_array_index(scan->input->threads, struct thread_registers, index),
                          TRACE_HOLDER_THREAD};
}

static void take_registers(struct scan *scan)
{
    for (guint i = 0; i < scan->input->threads->len; i++) {
        struct range root = root_of_thread(scan, i);
        const struct thread_registers *thread = root.owner;
        struct source source = {.block = NO_BLOCK, .root = &root};
        for (size_t n = 0; n < thread->word_count; n++)
            take_word(scan, &source, 0, thread->words[n]);
    }
}

static void take_outside_pointers(struct scan *scan)
{
    const GArray *pointers = scan->input->pointers;
    for (guint i = 0; pointers != NULL && i < pointers->len; i++) {
        const struct scan_pointer *pointer = &g_array_index(pointers, struct scan_pointer, i);
        struct source source = {.label = label_of_holder(scan, pointer->kind, pointer->holder),
                                .block = NO_BLOCK};
        take_word(scan, &source, 0, pointer->word);
    }
}

static bool is_in_settled_block(const struct scan *scan, uint64_t address)
{
    uint32_t block = block_index_find(&scan->index, address);
    return block != NO_BLOCK && !scan->index.blocks[block].resizing;
}

/* Notes where a new block would be if `word` pointed at it, or at the allocator's header for it. */
static void guess_block(const struct scan *scan, struct range_map *guesses, uint64_t word,
                        uint64_t size_bytes)
{
    uint64_t after_header = word + 2 * (uint64_t)scan->word_bytes;
    if (word < TRACE_ADDRESS_LIMIT &&
        !(is_in_settled_block(scan, word) && is_in_settled_block(scan, after_header)))
        range_map_set(guesses, (struct range){.start = word, .end = after_header + size_bytes});
}

/* Once realloc has released the old block, its pointers are only in the new one, which is not known
 * yet. The thread must have its address at hand, in a register or a recent frame. */
static void take_resize(struct scan *scan, const struct range *root, uint64_t size_bytes)
{
    enum { RECENT_FRAMES_BYTES = 16 << 10 };
    const struct thread_registers *thread = root->owner;
    struct range_map guesses;
    range_map_init(&guesses);
    for (size_t i = 0; i < thread->word_count; i++)
        guess_block(scan, &guesses, thread->words[i], size_bytes);
    for (uint64_t at = 0; at < RECENT_FRAMES_BYTES; at += scan->word_bytes) {
        uint64_t word =
            memory_word(scan->input->memory, thread->stack_pointer - RED_ZONE_BYTES + at);
        guess_block(scan, &guesses, word, size_bytes);
    }
    struct source source = {.block = NO_BLOCK, .root = root};
    struct range guess;
    for (uint64_t at = 0; range_map_find(&guesses, at, UINT64_MAX, &guess); at = guess.end)
        take_memory(scan, &source, (struct span){guess.start, guess.end});
    range_map_clear(&guesses);
}

/* A thread in another pid namespace has another id, so then it may be any of them. */
static void take_resizes(struct scan *scan)
{
    const GArray *resizes = scan->input->resizes, *threads = scan->input->threads;
    for (guint i = 0; resizes != NULL && i < resizes->len; i++) {
        const struct scan_resize *resize = &g_array_index(resizes, struct scan_resize, i);
        guint match = 0;
        while (match < threads->len &&
               g_array_index(threads, struct thread_registers, match).id != resize->thread)
            match++;
        for (guint n = 0; n < threads->len; n++) {
            struct range root = root_of_thread(scan, n);
            if (n == match || match == threads->len)
                take_resize(scan, &root, resize->usable_bytes);
        }
    }
}

/* What only may be a pointer keeps a block from being lost, but takes it from no holder. A block's
 * slack is such a place: few programs use it, so it mostly has what an earlier block left there. */
static void take_doubtful(struct scan *scan)
{
    scan->round_label = UINT32_MAX;
    for (uint32_t index = 0; index < scan->index.count; index++) {
        if (scan->label[index] == NAMED)
            take_block(scan, index, SHARED, true);
        if (scan->label[index] == UNREACHED || scan->label[index] == NAMED)
            continue;
        take_slack(scan, index, scan->label[index]);
    }
    take_resizes(scan);
    follow(scan, true);
}

/* Reads everything again, for the sake of the blocks that are still unreached. */
static void take_packed(struct scan *scan)
{
    scan->packed = packed_search_new(&scan->index, scan->label, scan->word_bytes, scan->mask);
    if (scan->packed == NULL)
        return;
    take_roots(scan, false);
    take_roots(scan, true);
    scan->followed = 0;
    follow(scan, true);
}

static void take_inherited(struct scan *scan)
{
    for (uint32_t i = 0; i < scan->index.count; i++) {
        if (scan->index.blocks[i].inherited && scan->label[i] == UNREACHED)
            reach(scan, &(struct source){.label = INHERITED, .block = NO_BLOCK}, i);
    }
    scan->round_label = UINT32_MAX;
    follow(scan, true);
}

/* As in Valgrind, a block is indirect if another lost one leads to it, and one of a cycle is not.
 */
static void divide_lost(struct scan *scan)
{
    scan->round_label = UINT32_MAX;
    for (uint32_t i = 0; i < scan->index.count; i++) {
        if (scan->label[i] != UNREACHED)
            continue;
        reach(scan, &(struct source){.label = INDIRECT, .block = NO_BLOCK}, i);
        while (scan->followed < scan->reached)
            take_block(scan, scan->order[scan->followed++], INDIRECT, false);
        scan->label[i] = LOST;
    }
}

static struct trace_scan_group new_group(const struct scan *scan, uint32_t block)
{
    uint32_t label = scan->label[block];
    struct holder holder = g_array_index(scan->holders, struct holder, label);
    struct trace_scan_group group = {
        .kind = holder.kind, .holder = holder.name, .stack = scan->index.blocks[block].stack};
    while (label >= SHARED && (block = scan->via[block]) != NO_BLOCK && !group.path_cut) {
        group.path_cut = group.path_length == TRACE_MAX_PATH_STEPS;
        if (!group.path_cut)
            group.path[group.path_length++] = scan->index.blocks[block].stack;
    }
    return group;
}

/* `places` finds the group by `number` and the block's stack. */
static struct trace_scan_group *count_in_group(struct scan *scan, GHashTable *places,
                                               uint32_t number, uint32_t block)
{
    _Static_assert(sizeof(void *) == sizeof(uint64_t), "a key holds a number and a stack");
    GArray *groups = scan->result->groups;
    void *key = GSIZE_TO_POINTER((uint64_t)number * 0x100000001 ^ scan->index.blocks[block].stack);
    guint place = GPOINTER_TO_UINT(g_hash_table_lookup(places, key));
    if (place == 0) {
        struct trace_scan_group group = new_group(scan, block);
        place = g_array_append_val(groups, group)->len;
        g_hash_table_insert(places, key, GUINT_TO_POINTER(place));
    }
    struct trace_scan_group *group = &g_array_index(groups, struct trace_scan_group, place - 1);
    group->bytes += scan->index.blocks[block].size_bytes;
    group->blocks++;
    return group;
}

/* Blocks that the input names are settled from the start, and are never in `order`. */
static void sum_up_named(struct scan *scan)
{
    const struct scan_names *names = &scan->input->names;
    GArray *groups = scan->result->groups;
    g_autoptr(GHashTable) places = g_hash_table_new(NULL, NULL);
    for (uint32_t block = 0; block < scan->index.count; block++) {
        if (scan->label[block] != NAMED)
            continue;
        size_t known = groups->len;
        struct trace_scan_group *group = count_in_group(scan, places, names->paths[block], block);
        if (groups->len > known)
            names->describe(names->context, names->paths[block], group, scan->result->names);
    }
}

/* Going by `order` gives each group the path of its nearest block. */
static void sum_up(struct scan *scan)
{
    g_autoptr(GHashTable) places = g_hash_table_new(NULL, NULL);
    for (uint32_t i = 0; i < scan->reached; i++) {
        uint32_t block = scan->order[i],
                 ahead = scan->order[MIN(i + BATCH_BLOCKS, scan->reached - 1)];
        __builtin_prefetch(&scan->index.blocks[ahead]);
        __builtin_prefetch(&scan->label[ahead]);
        count_in_group(scan, places, scan->label[block], block);
    }
    for (uint32_t i = 0; i < scan->index.count; i++) {
        if (scan->label[i] < SHARED)
            g_array_append_vals(scan->result->lost[scan->label[i] == INDIRECT],
                                &scan->index.blocks[i].address, 1);
    }
}

static void scan_init(struct scan *scan, const struct scan_input *input)
{
    static const struct holder fixed[FIRST_HOLDER] = {
        [LOST] = {.kind = TRACE_HOLDER_LOST},
        [INDIRECT] = {.kind = TRACE_HOLDER_INDIRECT},
        [SHARED] = {.kind = TRACE_HOLDER_SHARED},
        [INHERITED] = {TRACE_HOLDER_PARENT, "the parent process"},
    };
    *scan = (struct scan){
        .input = input,
        .result = g_new(struct scan_result, 1),
        .word_bytes = memory_pointer_bytes(input->memory),
        .holders =
            g_array_append_vals(g_array_new(FALSE, FALSE, sizeof *fixed), fixed, FIRST_HOLDER),
        .labels = g_hash_table_new(NULL, NULL),
        .label = g_new0(uint32_t, input->blocks->len),
        .via = g_new(uint32_t, input->blocks->len),
        .order = g_new(uint32_t, input->blocks->len),
        .round_label = FIRST_HOLDER,
        .disputed = g_array_new(FALSE, FALSE, sizeof(uint32_t)),
    };
    *scan->result = (struct scan_result){
        g_array_new(FALSE, FALSE, sizeof(struct trace_scan_group)),
        {g_array_new(FALSE, FALSE, sizeof(uint64_t)), g_array_new(FALSE, FALSE, sizeof(uint64_t))},
        g_string_chunk_new(256)};
    block_index_init(&scan->index, input->blocks);
    unsigned address_bits = g_bit_storage(scan->index.low + scan->index.extent);
    scan->mask = UINT64_MAX >> (64 - MAX(address_bits, FEWEST_ADDRESS_BITS));
    roots_find(&scan->roots, input);
    for (uint32_t i = 0; input->names.paths != NULL && i < scan->index.count; i++) {
        scan->label[i] = input->names.paths[i] != 0 ? NAMED : UNREACHED;
        scan->via[i] = NO_BLOCK;
    }
}

static void scan_clear(struct scan *scan)
{
    block_index_clear(&scan->index);
    range_map_clear(&scan->roots);
    g_array_unref(scan->holders);
    g_hash_table_unref(scan->labels);
    g_free(scan->label);
    g_free(scan->via);
    g_free(scan->order);
    g_array_unref(scan->disputed);
}

struct scan_result *scan_run(const struct scan_input *input)
{
    struct scan scan;
    scan_init(&scan, input);
    take_roots(&scan, false);
    follow(&scan, false);
    take_roots(&scan, true);
    take_registers(&scan);
    follow(&scan, false);
    take_outside_pointers(&scan);
    follow(&scan, false);
    take_doubtful(&scan);
    take_packed(&scan);
    take_inherited(&scan);
    g_clear_pointer(&scan.packed, g_free);
    divide_lost(&scan);
    sum_up(&scan);
    sum_up_named(&scan);
    scan_clear(&scan);
    return scan.result;
}

void scan_result_free(struct scan_result *result)
{
    g_array_unref(result->groups);
    g_array_unref(result->lost[0]);
    g_array_unref(result->lost[1]);
    g_string_chunk_free(result->names);
    g_free(result);
}

void scan_write(const struct scan_result *result, struct writer *writer, uint32_t snapshot,
                struct trace_scan_cost cost)
{
    struct trace_record record = {.tag = TRACE_POINTER_SCAN,
                                  .scan = {.snapshot = snapshot, .part = TRACE_SCAN_GROUP}};
    for (guint i = 0; i < result->groups->len; i++) {
        record.scan.group = g_array_index(result->groups, struct trace_scan_group, i);
        writer_put(writer, &record);
    }
    for (int indirect = 0; indirect < 2; indirect++) {
        const GArray *lost = result->lost[indirect];
        record.scan.part = indirect ? TRACE_SCAN_INDIRECT : TRACE_SCAN_LOST;
        for (guint at = 0; at < lost->len; at += TRACE_MAX_SCAN_ADDRESSES) {
            record.scan.addresses = &g_array_index(lost, uint64_t, at);
            record.scan.address_count = MIN(lost->len - at, TRACE_MAX_SCAN_ADDRESSES);
            writer_put(writer, &record);
        }
    }
    record.scan.part = TRACE_SCAN_DONE;
    record.scan.cost = cost;
    writer_put(writer, &record);
}
