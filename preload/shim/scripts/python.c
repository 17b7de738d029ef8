/* CPython 3.9 to 3.14, with the GIL. A thread may read its own frames without holding it. */
#include "preload/shim/scripts/python.h"

#include <pthread.h>
#include <stdio.h>
#include <wchar.h>

#include "preload/shim/scripts/python_lines.h"

enum {
    OLDEST_MINOR = 9,
    OBJECT_TYPE = 8,
    TYPE_NAME = 24,
    TYPE_BASIC_SIZE = 32,
    TYPE_DEALLOC = 48,
    BYTES_LENGTH = 16,
    BYTES_DATA = 32,
    TEXT_LENGTH = 16,
    TEXT_STATE = 32,
    TEXT_IS_COMPACT = 1 << 5,
    TEXT_IS_ASCII = 1 << 6,
    FRAME_IS_ENTRY = 68, /* in 3.11 */
    FRAME_BYTES_READ = 76,
    FRAME_OBJECT_BYTES_READ = 108,
    OWNED_BY_GENERATOR = 1,
    OWNED_BY_EVALUATOR = 3, /* and above */
    REFERENCE_TAG_BITS = 3,
    CODE_VERSIONS = 1 << 12,
};

static const struct layout {
    uint8_t thread_id, current, in_cframe;      /* of a thread state, and on to its frame */
    uint8_t previous, code, instruction, owner; /* of a frame */
    uint8_t file, name, first_line, lines;      /* of a code object */
    uint8_t first_traceable, code_bytes;        /* likewise; its bytecode follows */
    uint8_t ascii_text, other_text;             /* of a string */
} layouts[] = {
    {176, 24, 0, 24, 32, 104, 0, 104, 112, 40, 120, 0, 176, 48, 72},   /* 3.9 */
    {176, 24, 0, 24, 32, 96, 0, 104, 112, 40, 120, 0, 176, 48, 72},    /* 3.10 */
    {152, 56, 8, 48, 32, 56, 69, 112, 120, 72, 136, 168, 184, 48, 72}, /* 3.11 */
    {136, 56, 0, 8, 0, 56, 70, 112, 120, 68, 136, 176, 192, 40, 56},   /* 3.12 */
    {152, 72, 0, 8, 0, 56, 70, 112, 120, 68, 136, 184, 200, 40, 56},   /* 3.13 */
    {152, 72, 0, 8, 0, 56, 74, 112, 120, 68, 136, 192, 208, 40, 56},   /* 3.14 */
};

const struct link_map *python_module;
long python_minor;
void (*python_while_starting)(bool has_started);

static struct layout layout;
static char *code_type, *text_type, *bytes_type;
static const void *(*this_thread_state)(void), *(*running_thread_state)(void);
static int (*is_finalizing)(void);
static void (*code_dealloc)(void *);
static _Atomic uint32_t code_versions[CODE_VERSIONS];
static _Atomic uint64_t codes_freed;

static _Atomic uint32_t *version_of(const void *code)
{
    return &code_versions[(uintptr_t)code / 16 % CODE_VERSIONS];
}

/* Other code may get the same address, and even names at the same addresses. */
static void on_code_dealloc(void *code)
{
    atomic_fetch_add_explicit(version_of(code), 1, memory_order_relaxed);
    atomic_fetch_add_explicit(&codes_freed, 1, memory_order_relaxed);
    code_dealloc(code);
}

static void report_start(void)
{
    void (*report)(bool) = python_while_starting;
    bool has_started = this_thread_state() != NULL;
    python_while_starting = NULL;
    report(has_started);
    python_while_starting = has_started ? NULL : report;
}

/* Python's configuration is wide strings, so it calls this at every stage of its start, and seldom
 * later. It imports it even where it has an allocator linked in. */
static size_t on_wcslen(const wchar_t *text)
{
    if (UNLIKELY(python_while_starting != NULL))
        report_start();
    return wcslen(text);
}

static void add_frame(struct script_frames *found, const void *code, intptr_t offset)
{
    frames_add(found, code, (uintptr_t)offset,
               atomic_load_explicit(version_of(code), memory_order_relaxed));
}

ALWAYS_INLINE bool is_instance(const char *object, const char *type, size_t bytes)
{
    return can_read(object, bytes) && pointer_at(object, OBJECT_TYPE) == type;
}

/* Up to 3.10 each frame is an object, and has a call of the evaluator to itself. */
static bool walk_frame_objects(struct script_frames *found, const char *frame)
{
    for (; frame != NULL && !frames_are_full(found); frame = pointer_at(frame, layout.previous)) {
        if (!can_read(frame, FRAME_OBJECT_BYTES_READ))
            return false;
        intptr_t last = FIELD_AT(int, frame, layout.instruction);
        add_frame(found, pointer_at(frame, layout.code), python_minor == 10 ? 2 * last : last);
        frames_end_evaluator(found);
    }
    return true;
}

/* A frame that has not reached its first line is half built, and no traceback shows it. */
ALWAYS_INLINE void add_if_complete(struct script_frames *found, const struct layout *at,
                                   const char *frame, uint8_t owner)
{
    uintptr_t address = FIELD_AT(uintptr_t, frame, at->code) & ~(uintptr_t)REFERENCE_TAG_BITS;
    const char *code = (const char *)address;
    if (!is_instance(code, code_type, at->code_bytes))
        return;
    intptr_t offset =
        (intptr_t)(FIELD_AT(uintptr_t, frame, at->instruction) - address - at->code_bytes);
    if (owner == OWNED_BY_GENERATOR ||
        offset >= 2 * (intptr_t)FIELD_AT(int, code, at->first_traceable))
        add_frame(found, code, offset);
}

/* An instruction lies in its code, so it stands for that too. */
ALWAYS_INLINE struct seen_record see(const char *frame, int minor)
{
    const struct layout *at = &layouts[minor - OLDEST_MINOR];
    return (struct seen_record){FIELD_AT(uintptr_t, frame, at->instruction),
                                pointer_at(frame, at->previous),
                                minor == 11 ? FIELD_AT(uint8_t, frame, FRAME_IS_ENTRY) : 0};
}

/* The records stand for code that is still there, in memory that can still be read. */
ALWAYS_INLINE uint64_t seen_version(void)
{
    return atomic_load_explicit(&codes_freed, memory_order_relaxed) + readable_losses;
}

/* 3.11 and 3.12 have a structure on the C stack between a thread and its frames. */
ALWAYS_INLINE bool has_cframe(int minor)
{
    return minor < 13;
}

/* One call into C often makes thousands of objects. The frames are reached through the records, so
 * that no load waits for the one before. */
ALWAYS_INLINE bool are_as_seen(const struct script_frames *found, const char *state, int minor)
{
    const struct layout *at = &layouts[minor - OLDEST_MINOR];
    const char *frame = found->seen_innermost;
    if (state == NULL || state != found->seen_thread || seen_version() != found->seen_version ||
        pointer_at(state, at->current) != found->seen_current ||
        (has_cframe(minor) && pointer_at(found->seen_current, at->in_cframe) != frame))
        return false;
    for (const struct seen_record *seen = found->seen; frame != NULL; frame = seen++->previous) {
        struct seen_record now = see(frame, minor);
        if (((now.instruction ^ seen->instruction) |
             ((uintptr_t)now.previous ^ (uintptr_t)seen->previous) |
             (minor == 11 ? now.is_entry ^ seen->is_entry : 0)) != 0)
            return false;
    }
    return true;
}

ALWAYS_INLINE bool walk_frames(struct script_frames *found, const char *state, uint64_t version,
                               int minor)
{
    const struct layout *at = &layouts[minor - OLDEST_MINOR];
    found->is_unchanged = are_as_seen(found, state, minor);
    if (found->is_unchanged)
        return true;
    const char *current = found->seen_current = pointer_at(state, at->current);
    const char *frame = has_cframe(minor) ? follow(current, at->in_cframe) : current;
    found->seen_innermost = frame;
    uint32_t step = 0;
    for (; frame != NULL && step < SCRIPT_MAX_STEPS && !frames_are_full(found); step++) {
        if (!can_read(frame, FRAME_BYTES_READ))
            return false;
        struct seen_record seen = found->seen[step % COUNT_OF(found->seen)] = see(frame, minor);
        uint8_t owner = FIELD_AT(uint8_t, frame, at->owner);
        if (owner < OWNED_BY_EVALUATOR)
            add_if_complete(found, at, frame, owner);
        if (minor == 11 ? seen.is_entry : owner >= OWNED_BY_EVALUATOR)
            frames_end_evaluator(found);
        frame = seen.previous;
    }
    found->seen_thread = frame == NULL && step > 0 && step <= COUNT_OF(found->seen) ? state : NULL;
    found->seen_version = version;
    return true;
}

/* A thread's state dangles once another thread has deleted it, as finalization does too. */
static bool walk(struct script_frames *found, bool resized)
{
    (void)resized;
    uint64_t version = seen_version();
    const char *state = is_finalizing() ? NULL : this_thread_state();
    if (!can_read(state, layout.thread_id + sizeof(pthread_t)) ||
        FIELD_AT(pthread_t, state, layout.thread_id) != pthread_self())
        return false;
    /* A copy of the loop for each version has its offsets as constants. */
    switch (python_minor) {
    case 11:
        return walk_frames(found, state, version, 11);
    case 12:
        return walk_frames(found, state, version, 12);
    case 13:
        return walk_frames(found, state, version, 13);
    case 14:
        return walk_frames(found, state, version, 14);
    default:
        return walk_frame_objects(found, pointer_at(state, layout.current));
    }
}

/* With the GIL, the state that is running is this thread's. Before 3.11 no walk leaves records. */
static bool is_as_seen(const struct script_frames *found)
{
    const char *state = running_thread_state();
    return python_minor == 11   ? are_as_seen(found, state, 11)
           : python_minor == 12 ? are_as_seen(found, state, 12)
           : python_minor == 13 ? are_as_seen(found, state, 13)
                                : are_as_seen(found, state, 14);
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

static bool append_text(struct ring_script_place *place, const char *text)
{
    uint32_t state = FIELD_AT(uint32_t, text, TEXT_STATE), width = state >> 2 & 7;
    size_t length = state & TEXT_IS_COMPACT ? FIELD_AT(size_t, text, TEXT_LENGTH) : 0;
    if (state & TEXT_IS_ASCII)
        return place_append(place, text + layout.ascii_text, length);
    const char *at = text + layout.other_text;
    for (size_t i = 0; i < length && i < SCRIPT_NAME_BYTES; i++, at += width) {
        if ((width != 1 && width != 2 && width != 4) || !can_read(at, width))
            return false;
        append_character(place, width == 1   ? FIELD_AT(uint8_t, at, 0)
                                : width == 2 ? FIELD_AT(uint16_t, at, 0)
                                             : FIELD_AT(uint32_t, at, 0));
    }
    return true;
}

/* An instance of a subclass of str gives an empty name. */
static bool add_name(struct ring_script_place *place, const char *text)
{
    if (!can_read(text, TEXT_STATE + sizeof(uint32_t)) ||
        (pointer_at(text, OBJECT_TYPE) == text_type && !append_text(place, text)))
        return false;
    place_end_name(place);
    return true;
}

static uint32_t line_of(const struct script_frame *frame)
{
    const char *lines = pointer_at(frame->code, layout.lines);
    if (!is_instance(lines, bytes_type, BYTES_DATA))
        return 0;
    struct line_table table = {frame->code, frame->marks & ~(uintptr_t)SCRIPT_IS_ENTRY,
                               (const uint8_t *)lines + BYTES_DATA,
                               FIELD_AT(size_t, lines, BYTES_LENGTH),
                               FIELD_AT(int32_t, frame->code, layout.first_line)};
    return python_line_at(python_minor, &table, (intptr_t)frame->position);
}

static bool describe(const struct script_frame *frame, struct ring_script_place *place)
{
    if (!is_instance(frame->code, code_type, layout.code_bytes))
        return false;
    place->line = line_of(frame);
    return add_name(place, pointer_at(frame->code, layout.name)) &&
           add_name(place, pointer_at(frame->code, layout.file));
}

/* Builds without the GIL, and those that trace references, have larger headers. */
static bool has_usual_objects(void)
{
    return FIELD_AT(size_t, code_type, TYPE_BASIC_SIZE) == layout.code_bytes &&
           strcmp(pointer_at(code_type, TYPE_NAME), "code") == 0;
}

static bool accept_module(const struct link_map *module, struct join_request *description)
{
    const char *(*get_version)(void) = dynamic_find_in(module, python_interpreter.sign).address;
    const char *version = get_version();
    snprintf(description->interpreter, sizeof description->interpreter, "Python %.*s",
             (int)strcspn(version, " "), version);
    python_minor = released_minor(version, '3');
    if (python_minor < OLDEST_MINOR || python_minor >= OLDEST_MINOR + (long)COUNT_OF(layouts))
        return false;
    layout = layouts[python_minor - OLDEST_MINOR];
    const struct import imports[] = {
        {"PyCode_Type", &code_type},
        {"PyUnicode_Type", &text_type},
        {"PyBytes_Type", &bytes_type},
        {"PyGILState_GetThisThreadState", &this_thread_state},
        {python_minor >= 13 ? "PyThreadState_GetUnchecked" : "_PyThreadState_UncheckedGet",
         &running_thread_state},
        {python_minor >= 13 ? "Py_IsFinalizing" : "_Py_IsFinalizing", &is_finalizing},
    };
    if (!interpreter_import(module, imports, COUNT_OF(imports)) || !has_usual_objects())
        return false;
    void (**dealloc)(void *) = (void (**)(void *))(code_type + TYPE_DEALLOC);
    if (*dealloc != on_code_dealloc)
        code_dealloc = *dealloc;
    *dealloc = on_code_dealloc;
    python_module = module;
    interpreter_watch(module, "wcslen", (void *)on_wcslen);
    return true;
}

const struct interpreter python_interpreter = {
    TRACE_LANGUAGE_PYTHON, "Py_GetVersion", accept_module, walk, describe, is_as_seen};
