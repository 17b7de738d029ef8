/* PHP 8.1, 8.2, 8.4 and 8.5, built without threads, in any of its servers. Its one executor keeps a
 * list of calls, each with its function and the instruction that it last saved. */
#include <stdio.h>

#include "preload/shim/scripts/interpreter.h"
#include "preload/wire/sys.h"

static const struct layout {
    int minor;
    uint16_t current;                  /* in the executor's globals */
    uint8_t count, instructions, file; /* of a function; its first line follows the last */
} layouts[] = {
    {1, 488, 68, 72, 144},
    {2, 488, 80, 88, 152},
    {4, 488, 96, 104, 168},
    {5, 512, 96, 104, 168},
};

enum {
    CALL_INSTRUCTION = 0,
    CALL_FUNCTION = 24,
    CALL_FLAGS = 40,
    CALL_PREVIOUS = 48,
    CALL_BYTES_READ = 56,
    CALL_IS_ENTRY = 1 << 17,

    FUNCTION_KIND = 0,
    FUNCTION_NAME = 8,
    FUNCTION_CLASS = 16,
    FUNCTION_BYTES_READ = 180,
    KIND_USER = 2,
    KIND_EVAL = 4,
    CLASS_NAME = 8,

    INSTRUCTION_LINE = 24,
    INSTRUCTION_BYTES = 32,

    STRING_TYPE = 4,
    STRING_HASH = 8,
    STRING_LENGTH = 16,
    STRING_TEXT = 24,
    TYPE_MASK = 15,
    TYPE_STRING = 6,
};

static struct layout layout;
static const char *executor;

/* Libraries may start threads, but only the first one runs PHP. */
static bool runs_php(void)
{
    static THREAD_LOCAL enum { UNKNOWN, FIRST, OTHER } thread;
    if (UNLIKELY(thread == UNKNOWN))
        thread = SYS(gettid, 0) == SYS(getpid, 0) ? FIRST : OTHER;
    return thread == FIRST;
}

static bool is_string(const char *string)
{
    return can_read(string, STRING_TEXT) &&
           (FIELD_AT(uint32_t, string, STRING_TYPE) & TYPE_MASK) == TYPE_STRING;
}

/* PHP keeps the hash of a string once it has been a key, as most names have. */
static uint32_t hash_of(const char *string)
{
    if (!is_string(string))
        return 0;
    uint32_t hash = FIELD_AT(uint32_t, string, STRING_HASH);
    size_t length = FIELD_AT(size_t, string, STRING_LENGTH);
    if (hash != 0 || length >= READABLE_GRANULE_BYTES ||
        !can_read(string + STRING_TEXT, length + 1))
        return hash;
    for (size_t i = 0; i < length; i++)
        hash = hash * 33 + FIELD_AT(uint8_t, string, STRING_TEXT + i);
    return hash;
}

static const char *class_name_of(const char *function)
{
    return follow(pointer_at(function, FUNCTION_CLASS), CLASS_NAME);
}

/* Each request may compile other code to the same addresses, so a version is a hash of the names.
 */
static uint32_t version_of(const char *function)
{
    return (hash_of(pointer_at(function, layout.file)) * 65599 + hash_of(class_name_of(function))) *
               65599 +
           hash_of(pointer_at(function, FUNCTION_NAME));
}

static bool is_script_function(const char *function)
{
    uint8_t kind =
        can_read(function, FUNCTION_BYTES_READ) ? FIELD_AT(uint8_t, function, FUNCTION_KIND) : 0;
    return kind == KIND_USER || kind == KIND_EVAL;
}

/* The function's first line, if the call has saved none of its instructions yet. */
static uint32_t line_of(const char *function, const char *instruction)
{
    uintptr_t offset = (uintptr_t)instruction - FIELD_AT(uintptr_t, function, layout.instructions);
    if (offset / INSTRUCTION_BYTES < FIELD_AT(uint32_t, function, layout.count) &&
        can_read(instruction, INSTRUCTION_BYTES))
        return FIELD_AT(uint32_t, instruction, INSTRUCTION_LINE);
    return FIELD_AT(uint32_t, function, layout.file + sizeof function);
}

static bool walk(struct script_frames *found, bool resized)
{
    (void)resized;
    const char *call = runs_php() ? follow(executor, layout.current) : NULL;
    for (int steps = SCRIPT_MAX_STEPS; call != NULL && steps > 0 && !frames_are_full(found);
         call = pointer_at(call, CALL_PREVIOUS), steps--) {
        if (!can_read(call, CALL_BYTES_READ))
            return false;
        const char *function = pointer_at(call, CALL_FUNCTION);
        if (!is_script_function(function))
            continue;
        frames_add(found, function, line_of(function, pointer_at(call, CALL_INSTRUCTION)),
                   version_of(function));
        if (FIELD_AT(uint32_t, call, CALL_FLAGS) & CALL_IS_ENTRY)
            frames_end_evaluator(found);
    }
    return true;
}

static bool append_string(struct ring_script_place *place, const char *string)
{
    return is_string(string) &&
           place_append(place, string + STRING_TEXT, FIELD_AT(size_t, string, STRING_LENGTH));
}

static bool append_function(struct ring_script_place *place, const char *function)
{
    const char *name = pointer_at(function, FUNCTION_NAME), *class_name = class_name_of(function);
    if (name == NULL)
        return place_append(place, "{main}", SIZE_MAX);
    if (class_name != NULL && !(append_string(place, class_name) && place_append(place, "::", 2)))
        return false;
    return append_string(place, name);
}

static bool describe(const struct script_frame *frame, struct ring_script_place *place)
{
    place->line = (uint32_t)frame->position;
    if (!is_script_function(frame->code) || !append_function(place, frame->code))
        return false;
    place_end_name(place);
    if (!append_string(place, pointer_at(frame->code, layout.file)))
        return false;
    place_end_name(place);
    return true;
}

/* The engine makes its banner as it starts. Its major version is PHP's less 4. */
static bool accept_module(const struct link_map *module, struct join_request *description)
{
    static const char start[] = "Zend Engine v";
    const char *(*get_banner)(void) = dynamic_find_in(module, php_interpreter.sign).address;
    const char *banner = get_banner();
    if (banner == NULL || strncmp(banner, start, strlen(start)) != 0)
        return false;
    const char *version = banner + strlen(start);
    snprintf(description->interpreter, sizeof description->interpreter, "PHP %d%.*s",
             *version - '0' + 4, (int)strcspn(version + 1, ","), version + 1);
    layout = (struct layout){0};
    for (size_t i = 0; i < COUNT_OF(layouts); i++)
        if (released_minor(version, '4') == layouts[i].minor)
            layout = layouts[i];
    return layout.current != 0 &&
           interpreter_import(module, &(struct import){"executor_globals", &executor}, 1);
}

const struct interpreter php_interpreter = {
    TRACE_LANGUAGE_PHP, "get_zend_version", accept_module, walk, describe, NULL};
