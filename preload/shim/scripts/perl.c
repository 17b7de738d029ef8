/* Perl 5.36 and 5.40 as Debian builds them, with threads. Frames are found as caller() finds them:
 * each context names a subroutine, and the statement that called it. */
#include <pthread.h>
#include <stdio.h>

#include "preload/shim/scripts/interpreter.h"

#define OPTIONS(hashing) \
    " HAS_TIMES MULTIPLICITY PERLIO_LAYERS" hashing " USE_64_BIT_ALL USE_64_BIT_INT USE_ITHREADS " \
    "USE_LARGE_FILES USE_LOCALE_COLLATE USE_LOCALE_NUMERIC USE_LOCALE_TIME USE_PERLIO " \
    "USE_REENTRANT_API"

#define NEW_HASHING " PERL_HASH_FUNC_SIPHASH13 PERL_HASH_USE_SBOX32"

/* One offset in the interpreter differs between them, and with the size of the CPU's jmp_buf. */
static const struct build {
    int version, perl_bytes, phase;
    const char *options;
} builds[] = {
    {36, 3768, 2512, OPTIONS("")},
    {36, 3864, 2608, OPTIONS("")},
    {40, 3768, 2216, OPTIONS(NEW_HASHING)},
    {40, 3864, 2312, OPTIONS(NEW_HASHING)},
};

enum {
    PERL_STATEMENT = 208,
    PERL_STACK = 224,
    PHASE_START = 1,
    PHASE_END = 5,

    STACK_CONTEXTS = 8,
    STACK_PREVIOUS = 16,
    STACK_TOP = 32,
    STACK_MAX = 36,
    STACK_BYTES_READ = 40,

    CONTEXT_BYTES = 104,
    CONTEXT_CALLER = 16,
    CONTEXT_RETURN = 48,
    CONTEXT_SUB = 72,
    CONTEXT_OUTER_CALLS = 80, /* of the same subroutine */
    TYPE_MASK = 15,
    TYPE_SUB = 9,
    TYPE_FORMAT = 10,
    TYPE_EVAL = 11,
    EVAL_IS_BLOCK = 0xc0,

    STATEMENT_TYPE = 32,
    STATEMENT_TYPE_MASK = 0x1ff,
    STATEMENT_LINE = 36,
    STATEMENT_FILE = 48,
    STATEMENT_SEQUENCE = 60,
    STATEMENT_BYTES_READ = 64,

    VALUE_FLAGS = 12,
    VALUE_BYTES_READ = 16,
    VALUE_TYPE_MASK = 0xff,
    VALUE_IS_GLOB = 9,
    VALUE_IS_HASH = 12,
    VALUE_IS_SUB = 13,
    VALUE_IS_FORMAT = 14,
    HASH_HAS_NAME = 0x2000000,
    SUB_PACKAGE = 32,
    SUB_NAME = 56,
    SUB_FLAGS = 92,
    SUB_BYTES_READ = 96,
    SUB_HAS_NO_GLOB = 0x8000,
    GLOB_NAME = 32,
    GLOB_PACKAGE = 40,
    HASH_NAME = 32,
    HASH_NAME_COUNT = 60,
    HASH_BYTES_READ = 64,
    KEY_LENGTH = 4,
    KEY_TEXT = 8,
};

static struct build build;
static void *const *first_perl;
static const pthread_key_t *perl_key;
static unsigned statement_type; /* nextstate; the debugger's dbstate follows it */

static const char *this_perl(void)
{
    return *first_perl != NULL ? pthread_getspecific(*perl_key) : NULL;
}

/* Perl leaves a thread's pointer dangling when it frees the interpreter. */
static void on_free(void *block)
{
    if (UNLIKELY(block == this_perl()) && block != NULL)
        pthread_setspecific(*perl_key, NULL);
    interpreter_free(block);
}

/* A statement may have been freed, with the subroutine that runs it. The compiler's own changes in
 * place, and is no line that runs. Neither has a statement's type. */
ALWAYS_INLINE bool is_statement(const char *statement)
{
    return can_read(statement, STATEMENT_BYTES_READ) &&
           (FIELD_AT(uint16_t, statement, STATEMENT_TYPE) & STATEMENT_TYPE_MASK) - statement_type <
               2;
}

ALWAYS_INLINE void add_frame(struct script_frames *found, const char *statement, const void *sub)
{
    if (is_statement(statement))
        frames_add(found, statement, (uintptr_t)sub,
                   FIELD_AT(uint32_t, statement, STATEMENT_SEQUENCE) * 65599 +
                       FIELD_AT(uint32_t, statement, STATEMENT_LINE));
}

/* Returns the statement that is running outside the context. */
static const char *leave_context(struct script_frames *found, const char *statement,
                                 const char *context)
{
    uint8_t flags = FIELD_AT(uint8_t, context, 0), type = flags & TYPE_MASK;
    bool is_sub = type == TYPE_SUB || type == TYPE_FORMAT;
    if (!is_sub && (type != TYPE_EVAL || (flags & EVAL_IS_BLOCK)))
        return statement;
    const char *caller = pointer_at(context, CONTEXT_CALLER);
    /* Until its first statement, a subroutine still has its caller's; in a recursion that may be
     * its own. */
    if (statement != caller ||
        (type == TYPE_SUB && FIELD_AT(int32_t, context, CONTEXT_OUTER_CALLS) > 0))
        add_frame(found, statement, is_sub ? pointer_at(context, CONTEXT_SUB) : NULL);
    if (pointer_at(context, CONTEXT_RETURN) == NULL)
        frames_end_evaluator(found);
    return caller;
}

static bool is_running(const char *perl)
{
    if (perl == NULL || !can_read(perl + build.phase, sizeof(int)))
        return false;
    int phase = FIELD_AT(int, perl, build.phase);
    return phase >= PHASE_START && phase <= PHASE_END;
}

static bool walk(struct script_frames *found, bool resized)
{
    const char *perl = this_perl();
    if (!is_running(perl))
        return false;
    const char *stack = follow(perl, PERL_STACK), *statement = follow(perl, PERL_STATEMENT);
    /* The block that moved may be a full array of contexts. */
    if (!can_read(stack, STACK_BYTES_READ) ||
        (resized && FIELD_AT(int32_t, stack, STACK_TOP) >= FIELD_AT(int32_t, stack, STACK_MAX)))
        return false;
    for (intptr_t steps = SCRIPT_MAX_STEPS; stack != NULL;
         stack = pointer_at(stack, STACK_PREVIOUS)) {
        if (!can_read(stack, STACK_BYTES_READ))
            return false;
        intptr_t count = (intptr_t)FIELD_AT(int32_t, stack, STACK_TOP) + 1;
        const char *end = pointer_at(stack, STACK_CONTEXTS) + count * CONTEXT_BYTES;
        count = count < steps ? count : steps;
        const char *first = end - count * CONTEXT_BYTES;
        if (count < 0 || (count > 0 && !can_read_all(first, (size_t)(end - first))))
            return false;
        while (end > first && !frames_are_full(found))
            statement = leave_context(found, statement, end -= CONTEXT_BYTES);
        if ((steps -= count + 1) <= 0)
            return true;
    }
    uint32_t inner = found->count;
    add_frame(found, statement, NULL);
    if (found->count > inner)
        frames_end_evaluator(found);
    return true;
}

/* 0 for what is no value. */
static uint32_t flags_of(const char *value)
{
    return can_read(value, VALUE_BYTES_READ) ? FIELD_AT(uint32_t, value, VALUE_FLAGS) : 0;
}

static bool append_key(struct ring_script_place *place, const char *key)
{
    return key == NULL ||
           (can_read(key, KEY_TEXT) &&
            place_append(place, key + KEY_TEXT, FIELD_AT(uint32_t, key, KEY_LENGTH)));
}

static bool append_package(struct ring_script_place *place, const char *package)
{
    if ((flags_of(package) & (HASH_HAS_NAME | VALUE_TYPE_MASK)) != (HASH_HAS_NAME | VALUE_IS_HASH))
        return true;
    const char *body = pointer_at(package, 0);
    if (!can_read(body, HASH_BYTES_READ))
        return false;
    const char *name = pointer_at(body, HASH_NAME);
    bool has_several = FIELD_AT(int32_t, body, HASH_NAME_COUNT) != 0;
    return append_key(place, has_several ? follow(name, 0) : name) && place_append(place, "::", 2);
}

static bool append_sub(struct ring_script_place *place, const char *sub)
{
    uint32_t type = flags_of(sub) & VALUE_TYPE_MASK;
    const char *body = type == VALUE_IS_SUB || type == VALUE_IS_FORMAT ? pointer_at(sub, 0) : NULL;
    if (!can_read(body, SUB_BYTES_READ))
        return false;
    const char *name = pointer_at(body, SUB_NAME);
    if (FIELD_AT(uint32_t, body, SUB_FLAGS) & SUB_HAS_NO_GLOB)
        return append_package(place, pointer_at(body, SUB_PACKAGE)) && append_key(place, name);
    if ((flags_of(name) & VALUE_TYPE_MASK) != VALUE_IS_GLOB)
        return true;
    const char *glob = pointer_at(name, 0);
    return append_package(place, follow(glob, GLOB_PACKAGE)) &&
           append_key(place, follow(glob, GLOB_NAME));
}

static bool describe(const struct script_frame *frame, struct ring_script_place *place)
{
    const char *sub = (const char *)frame->position;
    if (!is_statement(frame->code) ||
        !(sub != NULL ? append_sub(place, sub) : place_append(place, "<main>", SIZE_MAX)))
        return false;
    place_end_name(place);
    place->line = FIELD_AT(uint32_t, frame->code, STATEMENT_LINE);
    const char *file = pointer_at(frame->code, STATEMENT_FILE);
    if (!place_append(place, file != NULL ? file : "", SIZE_MAX))
        return false;
    place_end_name(place);
    return true;
}

static bool accept_module(const struct link_map *module, struct join_request *description)
{
    const uint8_t *version = &(uint8_t){0};
    const uint16_t *perl_bytes;
    const char *options, *const *operations;
    const struct import imports[] = {
        {"PL_version", &version},           {"PL_curinterp", &first_perl},
        {"PL_thr_key", &perl_key},          {"PL_interp_size", &perl_bytes},
        {"PL_bincompat_options", &options}, {"PL_op_name", &operations},
    };
    bool imported = interpreter_import(module, imports, COUNT_OF(imports));
    snprintf(description->interpreter, sizeof description->interpreter, "Perl 5.%d", *version);
    build = (struct build){0};
    for (size_t i = 0; imported && i < COUNT_OF(builds); i++)
        if (builds[i].version == *version && builds[i].perl_bytes == *perl_bytes)
            build = builds[i];
    if (build.options == NULL || strcmp(options, build.options) != 0)
        return false;
    for (statement_type = 0; strcmp(operations[statement_type], "nextstate") != 0;)
        statement_type++;
    interpreter_watch(module, "free", (void *)on_free);
    return true;
}

const struct interpreter perl_interpreter = {
    TRACE_LANGUAGE_PERL, "perl_alloc", accept_module, walk, describe, NULL};
