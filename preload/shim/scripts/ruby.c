/* Ruby 3.1 to 4.0. Each fiber has an execution context, whose control frames lie in one array. */
#include <pthread.h>
#include <stdio.h>

#include "preload/shim/elf/loaded.h"
#include "preload/shim/scripts/interpreter.h"

static const struct layout {
    char major;
    int minor;
    uint8_t context, native_thread; /* in a thread; without the second, its id is there too */
    uint8_t thread_id;
    uint8_t frame_bytes;
    uint8_t lines, parent; /* in the body of an instruction sequence */
    uint8_t embedded_text; /* in a string */
} layouts[] = {
    {'3', 1, 40, 0, 80, 64, 120, 168, 16},  {'3', 2, 48, 40, 8, 64, 112, 160, 24},
    {'3', 3, 48, 40, 16, 56, 112, 160, 24}, {'3', 4, 48, 40, 16, 56, 112, 160, 24},
    {'4', 0, 48, 40, 16, 56, 112, 168, 24},
};

enum {
    CONTEXT_STACK = 0,
    CONTEXT_STACK_WORDS = 8,
    CONTEXT_FRAME = 16,
    CONTEXT_THREAD = 48,
    THREAD_BYTES_READ = 88,

    FRAME_PC = 0,
    FRAME_CODE = 16,
    FRAME_ENVIRONMENT = 32, /* its first word holds the flags */
    FRAME_MARK = 1,
    FRAME_IS_ENTRY = 0x20,
    FRAME_IS_NATIVE = 0x80,

    OBJECT_BYTES = 40,
    TYPE_MASK = 0x1f,
    TYPE_STRING = 5,
    TYPE_ARRAY = 7,
    CODE_TYPE_MASK = 0xf01f,
    CODE_TYPE = 0x701a,
    STRING_IS_APART = 1 << 13,
    STRING_LENGTH_SHIFT = 14, /* in 3.1, if it is embedded */
    STRING_LENGTH_MASK = 31,
    STRING_LENGTH = 16,
    STRING_TEXT = 24,
    ARRAY_IS_EMBEDDED = 1 << 13,
    ARRAY_EMBEDDED = 16,
    ARRAY_ELEMENTS = 32,

    CODE_BODY = 16,
    BODY_KIND = 0,
    BODY_WORDS = 4,
    BODY_INSTRUCTIONS = 8,
    BODY_PATH = 64,
    BODY_LABEL = 80,
    BODY_BYTES_READ = 176,
    KIND_EVAL = 6,
    MAX_NESTED_EVALS = 16,
    LINES_ENTRIES = 0,
    LINES_COUNT = 16,
    LINES_INDEX = 24,
    LINE_ENTRY_BYTES = 12,

    /* The index gives a position's rank among the entries. The first positions have 7 bits each,
     * nine to a word. Blocks follow: a rank, seven further ranks of 9 bits, and a bitmap. */
    INDEX_FIRST_POSITIONS = 54,
    INDEX_BLOCKS = 48,
    BLOCK_POSITIONS = 512,
    BLOCK_RANKS = 8,
    BLOCK_BITS = 16,
    BLOCK_BYTES = 80,

    WATCHED_BITS = 12,
    WATCHED_SLOTS = 1 << WATCHED_BITS,
    WATCHED_RUN = 8,
};

static struct layout layout;
static struct thread_data thread_data;
static _Atomic size_t context_offset; /* in that; SIZE_MAX until it is known */

/* The bodies of the code that has been described, in a hash table. When one is freed, other code
 * may get its addresses, so a new version begins, in which nothing has been described. */
static const void *_Atomic watched[WATCHED_SLOTS + WATCHED_RUN];
static _Atomic uint32_t code_version;

static void start_version(void)
{
    for (size_t i = 0; i < COUNT_OF(watched); i++)
        atomic_store_explicit(&watched[i], NULL, memory_order_relaxed);
    code_version++;
}

/* The slot that has the block, or else an empty one; NULL if there is neither. */
ALWAYS_INLINE const void *_Atomic *watched_slot(const void *block)
{
    size_t first = (uintptr_t)block * UINT64_C(0x9e3779b97f4a7c15) >> (64 - WATCHED_BITS);
    for (const void *_Atomic *slot = &watched[first]; slot < &watched[first + WATCHED_RUN]; slot++)
        if (*slot == NULL || *slot == block)
            return slot;
    return NULL;
}

static void watch(const void *body)
{
    const void *_Atomic *slot = watched_slot(body);
    const void *old = NULL;
    if (slot == NULL || (!atomic_compare_exchange_strong(slot, &old, body) && old != body))
        start_version();
}

static void on_free(void *block)
{
    const void *_Atomic *slot = watched_slot(block);
    if (UNLIKELY(slot != NULL && *slot != NULL))
        start_version();
    interpreter_free(block);
}

/* The pointer to a context dangles between two Ruby threads that use one native thread. */
ALWAYS_INLINE bool is_own_context(const char *context)
{
    if (!can_read(context, CONTEXT_THREAD + sizeof context))
        return false;
    const char *thread = pointer_at(context, CONTEXT_THREAD);
    if (!can_read(thread, THREAD_BYTES_READ) || pointer_at(thread, layout.context) != context)
        return false;
    const char *native =
        layout.native_thread != 0 ? pointer_at(thread, layout.native_thread) : thread;
    return follow(native, layout.thread_id) == (const char *)pthread_self();
}

/* Since 3.3 Ruby does not export that pointer, so it is found by what it holds. */
static __attribute__((noinline)) void find_context(const char *data)
{
    for (size_t offset = 0; offset + sizeof data <= thread_data.bytes; offset += sizeof data)
        if (is_own_context(follow(data, offset)))
            context_offset = offset;
}

static const char *this_context(void)
{
    const char *data = loaded_own_thread_data(thread_data);
    if (UNLIKELY(context_offset == SIZE_MAX) && data != NULL)
        find_context(data);
    const char *context = context_offset != SIZE_MAX ? follow(data, context_offset) : NULL;
    return is_own_context(context) ? context : NULL;
}

static bool walk(struct script_frames *found, bool resized)
{
    (void)resized;
    const char *context = this_context();
    if (context == NULL)
        return false;
    uintptr_t stack = FIELD_AT(uintptr_t, context, CONTEXT_STACK);
    uintptr_t stack_bytes = FIELD_AT(size_t, context, CONTEXT_STACK_WORDS) * sizeof stack;
    const char *frame = pointer_at(context, CONTEXT_FRAME);
    if ((uintptr_t)frame - stack >= stack_bytes)
        return false;
    uint32_t version = code_version;
    size_t frame_bytes = layout.frame_bytes;
    size_t count = (stack + stack_bytes - (uintptr_t)frame) / frame_bytes;
    count = count < SCRIPT_MAX_STEPS ? count : SCRIPT_MAX_STEPS;
    if (count == 0 || !can_read_all(frame, count * frame_bytes))
        return false;
    /* The outermost frame is a dummy. */
    for (; count > 1 && !frames_are_full(found); count--, frame += frame_bytes) {
        const char *environment = pointer_at(frame, FRAME_ENVIRONMENT);
        uintptr_t flags =
            can_read(environment, sizeof flags) ? FIELD_AT(uintptr_t, environment, 0) : 0;
        if (!(flags & FRAME_MARK))
            return false;
        if (flags & FRAME_IS_NATIVE)
            continue;
        const char *code = pointer_at(frame, FRAME_CODE), *pc = pointer_at(frame, FRAME_PC);
        if (code != NULL && pc != NULL)
            frames_add(found, code, (uintptr_t)pc, version);
        if (flags & FRAME_IS_ENTRY)
            frames_end_evaluator(found);
    }
    return true;
}

/* 0 for what is no object. */
static uintptr_t flags_of(const char *object)
{
    return can_read(object, OBJECT_BYTES) ? FIELD_AT(uintptr_t, object, 0) : 0;
}

static bool add_name(struct ring_script_place *place, const char *string)
{
    uintptr_t flags = flags_of(string);
    if ((flags & TYPE_MASK) != TYPE_STRING)
        return false;
    bool is_apart = flags & STRING_IS_APART;
    size_t length = is_apart || layout.embedded_text > STRING_LENGTH
                        ? FIELD_AT(size_t, string, STRING_LENGTH)
                        : flags >> STRING_LENGTH_SHIFT & STRING_LENGTH_MASK;
    const char *text = is_apart ? pointer_at(string, STRING_TEXT) : string + layout.embedded_text;
    if (!place_append(place, text, length))
        return false;
    place_end_name(place);
    return true;
}

/* A path is a string, or an array of that and the real path. */
static const char *path_in(const char *object)
{
    uintptr_t flags = flags_of(object);
    if ((flags & TYPE_MASK) != TYPE_ARRAY)
        return object;
    return flags & ARRAY_IS_EMBEDDED ? pointer_at(object, ARRAY_EMBEDDED)
                                     : follow(pointer_at(object, ARRAY_ELEMENTS), 0);
}

/* How many entries start at or before the position; 0 if that cannot be read. */
static size_t rank_of(const char *index, size_t position)
{
    if (position < INDEX_FIRST_POSITIONS)
        return (uintptr_t)follow(index, position / 9 * sizeof(uint64_t)) >> position % 9 * 7 & 0x7f;
    position -= INDEX_FIRST_POSITIONS;
    const char *block = index + INDEX_BLOCKS + position / BLOCK_POSITIONS * BLOCK_BYTES;
    if (!can_read(block, BLOCK_BYTES))
        return 0;
    size_t word = position % BLOCK_POSITIONS / 64;
    uint64_t bits = FIELD_AT(uint64_t, block, BLOCK_BITS + word * sizeof bits);
    size_t before = word > 0 ? FIELD_AT(uint64_t, block, BLOCK_RANKS) >> (word - 1) * 9 & 0x1ff : 0;
    return FIELD_AT(uint32_t, block, 0) + before +
           (size_t)__builtin_popcountll(bits << (63 - position % 64));
}

static uint32_t line_at(const char *lines, size_t position)
{
    size_t count = FIELD_AT(uint32_t, lines, LINES_COUNT);
    size_t rank = count > 1 ? rank_of(pointer_at(lines, LINES_INDEX), position) : count;
    if (rank == 0 || rank > count)
        return 0;
    const char *entry = pointer_at(lines, LINES_ENTRIES) + (rank - 1) * LINE_ENTRY_BYTES;
    int32_t line = can_read(entry, sizeof line) ? FIELD_AT(int32_t, entry, 0) : 0;
    return line > 0 ? (uint32_t)line : 0;
}

static const char *body_of(const char *code)
{
    bool is_code = (flags_of(code) & CODE_TYPE_MASK) == CODE_TYPE;
    const char *body = is_code ? pointer_at(code, CODE_BODY) : NULL;
    return can_read(body, BODY_BYTES_READ) ? body : NULL;
}

/* A backtrace names a string that is evaluated after the code around it. */
static const char *label_of(const char *body)
{
    for (int i = 0; i < MAX_NESTED_EVALS && FIELD_AT(int, body, BODY_KIND) == KIND_EVAL; i++) {
        const char *outer = body_of(pointer_at(body, layout.parent));
        body = outer != NULL ? outer : body;
    }
    return pointer_at(body, BODY_LABEL);
}

static bool describe(const struct script_frame *frame, struct ring_script_place *place)
{
    const char *body = body_of(frame->code);
    if (body == NULL)
        return false;
    watch(body);
    /* The instruction that is to be run next. */
    size_t next = (frame->position - FIELD_AT(uintptr_t, body, BODY_INSTRUCTIONS)) / sizeof next;
    if (next <= FIELD_AT(uint32_t, body, BODY_WORDS))
        place->line = line_at(body + layout.lines, next > 0 ? next - 1 : 0);
    return add_name(place, label_of(body)) && add_name(place, path_in(pointer_at(body, BODY_PATH)));
}

static bool accept_module(const struct link_map *module, struct join_request *description)
{
    const char *version = "";
    const int *patch_level; /* negative before a release */
    const struct import imports[] = {
        {"ruby_version", &version},
        {"ruby_patchlevel", &patch_level},
    };
    bool imported = interpreter_import(module, imports, COUNT_OF(imports));
    snprintf(description->interpreter, sizeof description->interpreter, "Ruby %.16s", version);
    layout = (struct layout){0};
    for (size_t i = 0; i < COUNT_OF(layouts); i++)
        if (released_minor(version, layouts[i].major) == layouts[i].minor)
            layout = layouts[i];
    thread_data = loaded_thread_data(module);
    context_offset = SIZE_MAX;
    start_version();
    if (!imported || *patch_level < 0 || layout.major == 0 || thread_data.bytes == 0 ||
        !dynamic_imports(module, "free"))
        return false;
    interpreter_watch(module, "free", (void *)on_free);
    return true;
}

const struct interpreter ruby_interpreter = {
    TRACE_LANGUAGE_RUBY, "ruby_init", accept_module, walk, describe, NULL};
