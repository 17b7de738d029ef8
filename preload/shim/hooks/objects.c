#include "preload/shim/hooks/objects.h"

#include "preload/shim/elf/journal.h"
#include "preload/shim/elf/loaded.h"
#include "preload/shim/hooks/blocks.h"
#include "preload/shim/hooks/object_marks.h"
#include "preload/shim/hooks/python_collector.h"
#include "preload/shim/scripts/python.h"
#include "preload/shim/unwind/near_frames.h"

enum {
    DOMAIN_MEMORY = 1,
    DOMAIN_OBJECTS = 2,
    LARGEST_OBJECT_BYTES = 512, /* pymalloc passes larger requests on to malloc */
    MALLOC_NOT_CALLED = 1,      /* in self.last_block, which every call of malloc changes */
};

/* PyMemAllocatorEx and PyObjectArenaAllocator. */
static struct object_allocator {
    void *context;
    void *(*malloc)(void *context, size_t size);
    void *(*calloc)(void *context, size_t count, size_t size);
    void *(*realloc)(void *context, void *block, size_t size);
    void (*free)(void *context, void *block);
} pymalloc;

static struct arena_allocator {
    void *context;
    void *(*map)(void *context, size_t size);
    void (*unmap)(void *context, void *arena, size_t size);
} arenas;

static const char *(*allocator_name)(void);
static void (*get_allocator)(int domain, struct object_allocator *allocator);
static void (*set_allocator)(int domain, struct object_allocator *allocator);
static void (*get_arena_allocator)(struct arena_allocator *allocator);
static void (*set_arena_allocator)(struct arena_allocator *allocator);

static struct near_frames python_frames;
static uint32_t object_rate;
THREAD_LOCAL bool objects_mapping_arena;
static THREAD_LOCAL bool took_arena; /* since begin_object */
/* The call that makes this 0 is recorded. It is 0 in a new thread. */
static THREAD_LOCAL int32_t countdown;

/* Python's frames come from the same allocator, in other sizes. pymalloc may call malloc for its
 * tables as it takes an arena, but the object is then in that arena. */
static void *map_arena(void *context, size_t size)
{
    objects_mapping_arena = size == (python_minor >= 10 ? 1 << 20 : 256 << 10);
    void *arena = arenas.map(context, size);
    took_arena |= objects_mapping_arena && arena != NULL;
    objects_mapping_arena = false;
    return arena;
}

/* From 1 to twice the rate less 1, so the rate on average. A fixed gap could fall into step with a
 * loop, and always miss one of its objects. */
static int32_t random_gap(void)
{
    static _Atomic uint32_t state;
    uint32_t random = sampled_next_random(atomic_load_explicit(&state, memory_order_relaxed));
    atomic_store_explicit(&state, random, memory_order_relaxed);
    return (int32_t)((uint64_t)random * (2 * object_rate - 1) >> 32) + 1;
}

/* Whether to record a call that has used up the countdown. A new thread starts as if it were
 * somewhere inside a gap, which the shorter of two gaps is close to. */
static bool start_gap(void)
{
    bool is_first = countdown < 0;
    countdown = random_gap();
    if (LIKELY(!is_first))
        return true;
    int32_t other = random_gap();
    countdown = (other < countdown ? other : countdown) - 1;
    if (countdown > 0)
        return false;
    countdown = random_gap();
    return true;
}

/* The interpreter's own frames are many, slow to walk, and never shown. An object keeps its whole
 * native stack only if an extension is close to it. */
ALWAYS_INLINE void emit_object(const struct caller *caller, void *object, size_t size,
                               size_t usable)
{
    uint64_t usable_and_kind = usable | (uint64_t)trace_object_alignment(object_rate)
                                            << RING_ALIGNMENT_SHIFT;
    if (UNLIKELY(!object_mark(object, usable)))
        return;
    if (LIKELY(near_frames_are_within(&python_frames, caller)))
        emit_script_block(caller, (uintptr_t)object, size, usable_and_kind);
    else
        emit_block(caller, RING_ALIGNED, (uintptr_t)object, size, usable_and_kind);
}

ALWAYS_INLINE void begin_object(void)
{
    self.last_block = MALLOC_NOT_CALLED;
    took_arena = false;
}

/* What pymalloc took from malloc has been recorded there. No hook here counts as being in the
 * allocator, so that arenas stay apart from malloc's mappings. */
static void *end_object(const struct caller *caller, void *block, uint64_t size)
{
    bool in_arena = self.last_block == MALLOC_NOT_CALLED || took_arena;
    if (start_gap() && in_arena && block != NULL && size - 1 < LARGEST_OBJECT_BYTES)
        emit_object(caller, block, (size_t)size,
                    (size_t)(size + OBJECT_STEP_BYTES - 1) & -(size_t)OBJECT_STEP_BYTES);
    return block;
}

/* A request that is bound for malloc leaves no frame of these hooks on its stack, which would have
 * to be walked the slow way. */
static void *object_malloc(void *context, size_t size)
{
    if (LIKELY(size > LARGEST_OBJECT_BYTES || --countdown > 0))
        return pymalloc.malloc(context, size);
    struct caller caller = CALLER;
    begin_object();
    return end_object(&caller, pymalloc.malloc(context, size), size);
}

static void *object_calloc(void *context, size_t count, size_t size)
{
    if (LIKELY(count * size > LARGEST_OBJECT_BYTES || --countdown > 0))
        return pymalloc.calloc(context, count, size);
    struct caller caller = CALLER;
    begin_object();
    return end_object(&caller, pymalloc.calloc(context, count, size), array_bytes(count, size));
}

/* Recorded as a release and an allocation: a thread has one resize open at a time, and pymalloc
 * may resize its table of arenas meanwhile. An object that stays where it is stays in the sample,
 * or out of it. */
static void *object_realloc(void *context, void *block, size_t size)
{
    size_t usable = object_unmark(block);
    if (usable == 0 && size > LARGEST_OBJECT_BYTES)
        return pymalloc.realloc(context, block, size);
    struct caller caller = CALLER;
    if (usable != 0)
        emit_free((uintptr_t)block, usable * object_rate);
    begin_object();
    void *result = pymalloc.realloc(context, block, size);
    if (result != NULL && result != block)
        return --countdown > 0 ? result : end_object(&caller, result, size);
    if (usable != 0)
        emit_object(&caller, block, result != NULL ? size : usable, usable);
    return result;
}

static __attribute__((noinline)) void free_recorded(void *context, void *block, size_t usable)
{
    uintptr_t how = python_collector_is_running() ? TRACE_COLLECTED_OBJECT : 0;
    emit_free((uintptr_t)block + how, usable * object_rate);
    pymalloc.free(context, block);
}

static void object_free(void *context, void *block)
{
    size_t usable = object_unmark(block);
    if (LIKELY(usable == 0))
        pymalloc.free(context, block);
    else
        free_recorded(context, block, usable);
}

static struct object_allocator object_hooks(void)
{
    return (struct object_allocator){pymalloc.context, object_malloc, object_calloc, object_realloc,
                                     object_free};
}

static struct arena_allocator arena_hooks(void)
{
    return (struct arena_allocator){arenas.context, map_arena, arenas.unmap};
}

static bool allocator_is(const char *name)
{
    const char *current = allocator_name();
    return current != NULL && strcmp(current, name) == 0;
}

/* Only whoever asked for every object is told. */
static void note_hidden(void)
{
    if (object_rate == 1)
        emit_record(NULL, RING_OBJECTS_HIDDEN, NULL, 0);
}

/* Python sets its allocators as it reads PYTHONMALLOC and its options, which undoes any wrapping.
 * Both domains use the same functions. */
static void wrap_pymalloc(bool has_started)
{
    struct object_allocator current;
    get_allocator(DOMAIN_OBJECTS, &current);
    if (has_started && current.malloc != object_malloc && !allocator_is("malloc"))
        note_hidden();
    if (has_started || !allocator_is("pymalloc"))
        return;
    pymalloc = current;
    struct object_allocator hooks = object_hooks();
    set_allocator(DOMAIN_MEMORY, &hooks);
    set_allocator(DOMAIN_OBJECTS, &hooks);
    if (arenas.map == NULL) {
        get_arena_allocator(&arenas);
        struct arena_allocator wrapped = arena_hooks();
        set_arena_allocator(&wrapped);
    }
}

static bool import_functions(void)
{
    static const struct import imports[] = {
        {"_PyMem_GetCurrentAllocatorName", &allocator_name},
        {"PyMem_GetAllocator", &get_allocator},
        {"PyMem_SetAllocator", &set_allocator},
        {"PyObject_GetArenaAllocator", &get_arena_allocator},
        {"PyObject_SetArenaAllocator", &set_arena_allocator},
    };
    near_frames_start(&python_frames, loaded_extent(python_module));
    python_collector_find();
    return interpreter_import(python_module, imports, COUNT_OF(imports));
}

void objects_watch(uint32_t rate)
{
    object_rate = rate;
    arenas.map = NULL; /* Python may have been unloaded, and loaded again */
    object_marks_clear();
    if (import_functions())
        python_while_starting = wrap_pymalloc;
    else
        note_hidden();
}

static bool uses_malloc;

void objects_prepare_attach(void)
{
    if (!import_functions())
        return;
    uses_malloc = allocator_is("malloc");
    if (allocator_is("pymalloc")) {
        get_allocator(DOMAIN_OBJECTS, &pymalloc);
        get_arena_allocator(&arenas);
    }
}

/* Makes each table of functions in [at, end) that equals `old` equal to `new`. */
static void replace_between(uintptr_t at, uintptr_t end, const void *old, const void *new,
                            size_t size)
{
    const uintptr_t *old_words = old, *new_words = new;
    for (at = (at + sizeof at - 1) & -sizeof at; at != 0 && at + size <= end; at += sizeof at) {
        uintptr_t *words = (uintptr_t *)at;
        if (words[1] != old_words[1] || memcmp(words, old, size) != 0)
            continue;
        for (size_t i = 1; i < size / sizeof *words; i++) {
            if (journal_word((uintptr_t)&words[i], new_words[i]))
                words[i] = new_words[i];
        }
    }
}

/* From 3.12 Python's own setter takes a lock, and no version exports its tables. They are in the
 * data that the file gives a value, after what the loader has made read-only. */
static void replace_tables(const void *old, const void *new, size_t size)
{
    size_t count;
    const ElfW(Phdr) *segments = loaded_segments(python_module, &count);
    uintptr_t base = python_module->l_addr, writable = 0;
    for (const ElfW(Phdr) *each = segments; each < segments + count; each++) {
        if (each->p_type == PT_GNU_RELRO)
            writable = base + each->p_vaddr + each->p_memsz;
    }
    for (const ElfW(Phdr) *each = segments; each < segments + count; each++) {
        uintptr_t start = base + each->p_vaddr;
        if (each->p_type == PT_LOAD && (each->p_flags & PF_W))
            replace_between(start > writable ? start : writable, start + each->p_filesz, old, new,
                            size);
    }
}

void objects_attach(uint32_t rate)
{
    object_rate = rate;
    if (pymalloc.malloc == NULL) {
        if (!uses_malloc)
            note_hidden();
        return;
    }
    struct object_allocator hooks = object_hooks();
    struct arena_allocator wrapped = arena_hooks();
    object_marks_clear();
    replace_tables(&pymalloc, &hooks, sizeof hooks);
    replace_tables(&arenas, &wrapped, sizeof wrapped);
}
