/* CPython 3.9 to 3.14, with the GIL. A thread may read its own frames without holding it. */
#include "preload/shim/scripts/python.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "preload/wire/sys.h"

enum {
    OLDEST_MINOR = 9,
    OBJECT_TYPE = 8,
    TYPE_NAME = 24,
    TYPE_BASIC_SIZE = 32,
    TYPE_DEALLOC = 48,
    TEXT_LENGTH = 16,
    TEXT_STATE = 32,
    TEXT_IS_COMPACT = 1 << 5,
    TEXT_IS_ASCII = 1 << 6,
    FRAME_IS_ENTRY = 68, /* in 3.11 */
    OWNED_BY_GENERATOR = 1,
    OWNED_BY_EVALUATOR = 3, /* and above */
    REFERENCE_TAG_BITS = 3,
    CODE_VERSIONS = 1 << 12,
    WALKER_PATIENCE_MS = 2000,
};

static const struct layout {
    uint8_t current, in_cframe;                      /* from a thread state to its frame */
    uint8_t previous, code, instruction, owner;      /* of a frame */
    uint8_t file, name, first_traceable, code_bytes; /* of a code object; its bytecode follows */
    uint8_t ascii_text, other_text;                  /* of a string */
} layouts[] = {
    {24, 0, 24, 32, 104, 0, 104, 112, 0, 176, 48, 72},   /* 3.9 */
    {24, 0, 24, 32, 96, 0, 104, 112, 0, 176, 48, 72},    /* 3.10 */
    {56, 8, 48, 32, 56, 69, 112, 120, 168, 184, 48, 72}, /* 3.11 */
    {56, 0, 8, 0, 56, 70, 112, 120, 176, 192, 40, 56},   /* 3.12 */
    {72, 0, 8, 0, 56, 70, 112, 120, 184, 200, 40, 56},   /* 3.13 */
    {72, 0, 8, 0, 56, 74, 112, 120, 192, 208, 40, 56},   /* 3.14 */
};

const struct link_map *python_module;
long python_minor;
void (*python_while_starting)(bool has_started);

static struct layout layout;
static char *code_type;
static const void *(*this_thread_state)(void);
static int (*is_finalizing)(void);
static int (*line_of)(const void *code, int offset);
static void (*code_dealloc)(void *);
static _Atomic uint32_t code_versions[CODE_VERSIONS];
static _Atomic uint32_t walkers;
static const char *single_threaded; /* NULL before glibc 2.32 */

static _Atomic uint32_t *version_of(const void *code)
{
    return &code_versions[(uintptr_t)code / 16 % CODE_VERSIONS];
}

/* Other code may get the same address, and even names at the same addresses. */
static void on_code_dealloc(void *code)
{
    atomic_fetch_add_explicit(version_of(code), 1, memory_order_relaxed);
    code_dealloc(code);
}

/* Finalization frees the states of daemon threads that still run. No walk starts once it has begun,
 * and nothing is freed until those under way have ended. */
static void await_walkers(void)
{
    atomic_thread_fence(memory_order_seq_cst);
    for (int waited_ms = 0; atomic_load(&walkers) > 0; waited_ms++) {
        if (waited_ms == WALKER_PATIENCE_MS)
            atomic_store(&walkers, 0);
        sys_futex_wait(&walkers, atomic_load(&walkers), 1);
    }
}

static void report_start(void)
{
    void (*report)(bool) = python_while_starting;
    bool has_started = this_thread_state() != NULL;
    python_while_starting = NULL;
    report(has_started);
    python_while_starting = has_started ? NULL : report;
}

static bool may_have_threads(void)
{
    return single_threaded == NULL || !*single_threaded;
}

static void on_free(void *block)
{
    if (UNLIKELY(python_while_starting != NULL))
        report_start();
    if (may_have_threads() && UNLIKELY(is_finalizing()))
        await_walkers();
    interpreter_free(block);
}

static void forget_walkers(void)
{
    atomic_store(&walkers, 0);
}

static void add_frame(struct script_frames *found, const void *code, intptr_t offset)
{
    frames_add(found, code, (uintptr_t)offset,
               atomic_load_explicit(version_of(code), memory_order_relaxed));
}

/* Up to 3.10 each frame is an object, and has a call of the evaluator to itself. */
static void walk_frame_objects(struct script_frames *found, const void *frame)
{
    for (; frame != NULL && !frames_are_full(found); frame = pointer_at(frame, layout.previous)) {
        intptr_t last = FIELD_AT(int, frame, layout.instruction);
        add_frame(found, pointer_at(frame, layout.code), python_minor == 10 ? 2 * last : last);
        frames_end_evaluator(found);
    }
}

/* A frame that has not reached its first line is half built, and no traceback shows it. */
static void add_if_complete(struct script_frames *found, const void *frame, uint8_t owner)
{
    const char *code =
        (const char *)(FIELD_AT(uintptr_t, frame, layout.code) & ~(uintptr_t)REFERENCE_TAG_BITS);
    if (code == NULL || pointer_at(code, OBJECT_TYPE) != code_type)
        return;
    intptr_t offset =
        (const char *)pointer_at(frame, layout.instruction) - code - layout.code_bytes;
    if (owner == OWNED_BY_GENERATOR ||
        offset >= 2 * (intptr_t)FIELD_AT(int, code, layout.first_traceable))
        add_frame(found, code, offset);
}

static void walk_frames(struct script_frames *found, const void *frame)
{
    for (; frame != NULL && !frames_are_full(found); frame = pointer_at(frame, layout.previous)) {
        uint8_t owner = FIELD_AT(uint8_t, frame, layout.owner);
        if (owner < OWNED_BY_EVALUATOR)
            add_if_complete(found, frame, owner);
        if (python_minor == 11 ? FIELD_AT(bool, frame, FRAME_IS_ENTRY)
                               : owner >= OWNED_BY_EVALUATOR)
            frames_end_evaluator(found);
    }
}

/* A locked instruction also waits for the last event's stores into the ring. */
static void count_walkers(int change)
{
    if (may_have_threads())
        atomic_fetch_add(&walkers, (uint32_t)change);
}

static void walk(struct script_frames *found, bool resized)
{
    (void)resized;
    count_walkers(1);
    const void *state = is_finalizing() ? NULL : this_thread_state();
    const void *frame = state != NULL ? pointer_at(state, layout.current) : NULL;
    if (frame != NULL && (python_minor == 11 || python_minor == 12))
        frame = pointer_at(frame, layout.in_cframe);
    if (python_minor <= 10)
        walk_frame_objects(found, frame);
    else
        walk_frames(found, frame);
}

static void end_walk(void)
{
    count_walkers(-1);
}

/* In UTF-8. Python keeps each undecodable byte of a path as a surrogate. */
static void append_character(struct ring_script_place *place, uint32_t character)
{
    static const uint8_t first_bits[] = {0, 0xc0, 0xe0, 0xf0};
    char bytes[4];
    bool is_byte = character < 0x80 || (character >= 0xdc80 && character <= 0xdcff);
    size_t more = is_byte ? 0 : character < 0x800 ? 1 : character < 0x10000 ? 2 : 3;
    for (size_t i = more; i > 0; i--, character >>= 6)
        bytes[i] = (char)(0x80 | (character & 0x3f));
    bytes[0] = (char)(first_bits[more] | character);
    place_append(place, bytes, more + 1);
}

/* An instance of a subclass of str is not compact, and gives an empty name. */
static void add_name(struct ring_script_place *place, const char *text)
{
    uint32_t state = FIELD_AT(uint32_t, text, TEXT_STATE), width = state >> 2 & 7;
    size_t length = state & TEXT_IS_COMPACT ? FIELD_AT(size_t, text, TEXT_LENGTH) : 0;
    if (state & TEXT_IS_ASCII) {
        place_append(place, text + layout.ascii_text, length);
    } else {
        const char *characters = text + layout.other_text;
        for (size_t i = 0; i < length && i < SCRIPT_NAME_BYTES; i++)
            append_character(place, width == 1   ? FIELD_AT(uint8_t, characters, i)
                                    : width == 2 ? FIELD_AT(uint16_t, characters, 2 * i)
                                                 : FIELD_AT(uint32_t, characters, 4 * i));
    }
    place_end_name(place);
}

static void describe(const struct script_frame *frame, struct ring_script_place *place)
{
    int line = line_of(frame->code, (int)frame->position);
    place->line = line > 0 ? (uint32_t)line : 0;
    add_name(place, pointer_at(frame->code, layout.name));
    add_name(place, pointer_at(frame->code, layout.file));
}

/* Layouts change between pre-releases, such as 3.14.0a1. */
static bool choose_layout(const char *version)
{
    if (strncmp(version, "3.", 2) != 0)
        return false;
    const char *rest = version + 2;
    /* Not strtol, for which newer headers pick a symbol of glibc 2.38. */
    for (python_minor = 0; *rest >= '0' && *rest <= '9' && python_minor < 1000; rest++)
        python_minor = python_minor * 10 + (*rest - '0');
    if (sizeof(void *) != 8 || python_minor < OLDEST_MINOR ||
        python_minor >= OLDEST_MINOR + (long)COUNT_OF(layouts))
        return false;
    layout = layouts[python_minor - OLDEST_MINOR];
    rest += strspn(rest, ".0123456789");
    return *rest == ' ' || *rest == '+';
}

/* Builds without the GIL, and those that trace references, have larger headers. */
static bool has_usual_objects(void)
{
    return FIELD_AT(size_t, code_type, TYPE_BASIC_SIZE) == layout.code_bytes &&
           strcmp(pointer_at(code_type, TYPE_NAME), "code") == 0;
}

const struct interpreter *python_find(struct join_request *description)
{
    static const struct interpreter python = {TRACE_LANGUAGE_PYTHON, walk, describe, end_walk};
    struct definition get_version = dynamic_find_first("Py_GetVersion");
    if (get_version.module == NULL)
        return NULL;
    const char *version = ((const char *(*)(void))get_version.address)();
    snprintf(description->interpreter, sizeof description->interpreter, "Python %.*s",
             (int)strcspn(version, " "), version);
    if (!choose_layout(version))
        return NULL;
    const struct import imports[] = {
        {"PyCode_Type", &code_type},
        {"PyCode_Addr2Line", &line_of},
        {"PyGILState_GetThisThreadState", &this_thread_state},
        {python_minor >= 13 ? "Py_IsFinalizing" : "_Py_IsFinalizing", &is_finalizing},
    };
    if (!interpreter_import(get_version.module, imports, COUNT_OF(imports)) || !has_usual_objects())
        return NULL;
    void (**dealloc)(void *) = (void (**)(void *))(code_type + TYPE_DEALLOC);
    python_module = get_version.module;
    single_threaded = dynamic_find_first("__libc_single_threaded").address;
    code_dealloc = *dealloc;
    *dealloc = on_code_dealloc;
    interpreter_watch_free(get_version.module, on_free);
    pthread_atfork(NULL, NULL, forget_walkers);
    return &python;
}
