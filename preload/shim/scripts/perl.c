/* Perl 5.36 and 5.40 as Debian builds them, with threads. Frames are found as caller() finds them:
 * each context names a subroutine, and the statement that called it. */
#include <pthread.h>
#include <stdio.h>

#include "preload/shim/scripts/interpreter.h"

#define OPTIONS(hashing) \
    " HAS_TIMES MULTIPLICITY PERLIO_LAYERS" hashing " USE_64_BIT_ALL USE_64_BIT_INT USE_ITHREADS " \
    "USE_LARGE_FILES USE_LOCALE_COLLATE USE_LOCALE_NUMERIC USE_LOCALE_TIME USE_PERLIO " \
    "USE_REENTRANT_API"

/* The offsets in the interpreter that differ between them. */
static const struct build {
    int version, compiling, phase;
    const char *options;
} builds[] = {
    {36, 1936, 2512, OPTIONS("")},
    {40, 1720, 2216, OPTIONS(" PERL_HASH_FUNC_SIPHASH13 PERL_HASH_USE_SBOX32")},
};

enum {
    PERL_BYTES = 3768,
    PERL_STATEMENT = 208,
    PERL_STACK = 224,
    PHASE_START = 1,
    PHASE_END = 5,

    STACK_CONTEXTS = 8,
    STACK_PREVIOUS = 16,
    STACK_TOP = 32,
    STACK_MAX = 36,

    CONTEXT_BYTES = 104,
    CONTEXT_CALLER = 16,
    CONTEXT_RETURN = 48,
    CONTEXT_SUB = 72,
    TYPE_MASK = 15,
    TYPE_SUB = 9,
    TYPE_FORMAT = 10,
    TYPE_EVAL = 11,
    EVAL_IS_BLOCK = 0xc0,

    STATEMENT_LINE = 36,
    STATEMENT_FILE = 48,
    STATEMENT_SEQUENCE = 60,

    VALUE_FLAGS = 12,
    VALUE_TYPE_MASK = 0xff,
    VALUE_IS_GLOB = 9,
    HASH_HAS_NAME = 0x2000000,
    SUB_PACKAGE = 32,
    SUB_NAME = 56,
    SUB_FLAGS = 92,
    SUB_HAS_NO_GLOB = 0x8000,
    GLOB_NAME = 32,
    GLOB_PACKAGE = 40,
    HASH_NAME = 32,
    HASH_NAME_COUNT = 60,
    KEY_LENGTH = 4,
    KEY_TEXT = 8,
};

static struct build build;
static void *const *first_perl;
static const pthread_key_t *perl_key;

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

/* The compiler's statement changes in place, and is no line that runs. */
static void add_frame(struct script_frames *found, const char *perl, const void *statement,
                      const void *sub)
{
    if (statement != NULL && statement != perl + build.compiling)
        frames_add(found, statement, (uintptr_t)sub,
                   FIELD_AT(uint32_t, statement, STATEMENT_SEQUENCE) * 65599 +
                       FIELD_AT(uint32_t, statement, STATEMENT_LINE));
}

/* Returns the statement that is running outside the context. */
static const void *leave_context(struct script_frames *found, const char *perl,
                                 const void *statement, const char *context)
{
    uint8_t flags = FIELD_AT(uint8_t, context, 0), type = flags & TYPE_MASK;
    bool is_sub = type == TYPE_SUB || type == TYPE_FORMAT;
    if (!is_sub && (type != TYPE_EVAL || (flags & EVAL_IS_BLOCK)))
        return statement;
    const void *caller = pointer_at(context, CONTEXT_CALLER);
    /* Until its first statement, a subroutine still has its caller's. */
    if (statement != caller)
        add_frame(found, perl, statement, is_sub ? pointer_at(context, CONTEXT_SUB) : NULL);
    if (pointer_at(context, CONTEXT_RETURN) == NULL)
        frames_end_evaluator(found);
    return caller;
}

static void walk(struct script_frames *found, bool resized)
{
    const char *perl = this_perl();
    if (perl == NULL || FIELD_AT(int, perl, build.phase) < PHASE_START ||
        FIELD_AT(int, perl, build.phase) > PHASE_END)
        return;
    const void *stack = pointer_at(perl, PERL_STACK), *statement = pointer_at(perl, PERL_STATEMENT);
    /* The block that moved may be a full array of contexts. */
    if (stack == NULL ||
        (resized && FIELD_AT(int32_t, stack, STACK_TOP) >= FIELD_AT(int32_t, stack, STACK_MAX)))
        return;
    for (; stack != NULL; stack = pointer_at(stack, STACK_PREVIOUS)) {
        const char *contexts = pointer_at(stack, STACK_CONTEXTS);
        for (intptr_t i = FIELD_AT(int32_t, stack, STACK_TOP); i >= 0 && !frames_are_full(found);
             i--)
            statement = leave_context(found, perl, statement, contexts + i * CONTEXT_BYTES);
    }
    uint32_t inner = found->count;
    add_frame(found, perl, statement, NULL);
    if (found->count > inner)
        frames_end_evaluator(found);
}

static void append_key(struct ring_script_place *place, const char *key)
{
    if (key != NULL)
        place_append(place, key + KEY_TEXT, FIELD_AT(uint32_t, key, KEY_LENGTH));
}

static void append_package(struct ring_script_place *place, const void *package)
{
    if (package == NULL || !(FIELD_AT(uint32_t, package, VALUE_FLAGS) & HASH_HAS_NAME))
        return;
    const void *body = pointer_at(package, 0), *name = pointer_at(body, HASH_NAME);
    if (name != NULL && FIELD_AT(int32_t, body, HASH_NAME_COUNT) != 0)
        name = pointer_at(name, 0);
    append_key(place, name);
    place_append(place, "::", 2);
}

static void append_sub(struct ring_script_place *place, const void *sub)
{
    const void *body = pointer_at(sub, 0), *name = pointer_at(body, SUB_NAME);
    if (FIELD_AT(uint32_t, body, SUB_FLAGS) & SUB_HAS_NO_GLOB) {
        append_package(place, pointer_at(body, SUB_PACKAGE));
        append_key(place, name);
    } else if (name != NULL &&
               (FIELD_AT(uint32_t, name, VALUE_FLAGS) & VALUE_TYPE_MASK) == VALUE_IS_GLOB) {
        append_package(place, pointer_at(pointer_at(name, 0), GLOB_PACKAGE));
        append_key(place, pointer_at(pointer_at(name, 0), GLOB_NAME));
    }
}

static void describe(const struct script_frame *frame, struct ring_script_place *place)
{
    const char *file = pointer_at(frame->code, STATEMENT_FILE);
    place->line = FIELD_AT(uint32_t, frame->code, STATEMENT_LINE);
    if (frame->position != 0)
        append_sub(place, (const void *)frame->position);
    else
        place_append(place, "<main>", SCRIPT_NAME_BYTES);
    place_end_name(place);
    place_append(place, file != NULL ? file : "", SCRIPT_NAME_BYTES);
    place_end_name(place);
}

const struct interpreter *perl_find(struct join_request *description)
{
    static const struct interpreter perl = {TRACE_LANGUAGE_PERL, walk, describe, NULL};
    struct definition version = dynamic_find_first("PL_version");
    if (version.module == NULL)
        return NULL;
    snprintf(description->interpreter, sizeof description->interpreter, "Perl 5.%d",
             *(const uint8_t *)version.address);
    const uint16_t *perl_bytes;
    const char *options;
    const struct import imports[] = {
        {"PL_curinterp", &first_perl},
        {"PL_thr_key", &perl_key},
        {"PL_interp_size", &perl_bytes},
        {"PL_bincompat_options", &options},
    };
    for (size_t i = 0; i < COUNT_OF(builds); i++)
        if (builds[i].version == *(const uint8_t *)version.address)
            build = builds[i];
    if (sizeof(void *) != 8 || build.options == NULL ||
        !interpreter_import(version.module, imports, COUNT_OF(imports)) ||
        *perl_bytes != PERL_BYTES || strcmp(options, build.options) != 0)
        return NULL;
    interpreter_watch_free(version.module, on_free);
    return &perl;
}
