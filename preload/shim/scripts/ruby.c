/* Ruby 3.1. Each fiber has an execution context, whose control frames lie in one array. */
#include <dlfcn.h>
#include <stdio.h>

#include "preload/shim/scripts/interpreter.h"

enum {
    CODE_BODY = 16,
    BODY_INSTRUCTIONS = 8,
    FRAME_IS_ENTRY = 0x20,
    FRAME_IS_NATIVE = 0x80,
    STRING_IS_APART = 1 << 13,
    STRING_LENGTH_SHIFT = 14,
    STRING_LENGTH_MASK = 31,
    MAX_STACK_WORDS = 1 << 27,
};

struct control_frame {
    const uintptr_t *pc, *sp;
    const void *code, *receiver;
    const uintptr_t *environment; /* its first word holds the flags */
    const void *others[3];
};

struct context {
    const uintptr_t *stack;
    size_t stack_words;
    const struct control_frame *innermost;
};

struct string {
    uintptr_t flags, class;
    union {
        char embedded[24];
        struct {
            size_t length;
            const char *text;
        };
    };
};

static void *const *machine;
static int (*is_collecting)(void);
static size_t (*collections)(void);
static unsigned (*line_of)(const void *code, size_t position);
static const struct string *(*label_of)(const void *code), *(*path_of)(const void *code);

/* Ruby's thread-local pointer to its context lies as far from this in every thread. */
static THREAD_LOCAL char anchor;
static uintptr_t context_distance;

/* The collector moves objects and protects their pages. It also frees code, so what was known of an
 * address holds only until the next collection. */
static void walk(struct script_frames *found, bool resized)
{
    (void)resized;
    const struct context *context =
        *(const struct context *const *)((uintptr_t)&anchor + context_distance);
    if (context == NULL || *machine == NULL || context->stack_words > MAX_STACK_WORDS ||
        (uintptr_t)context->innermost - (uintptr_t)context->stack >=
            context->stack_words * sizeof(uintptr_t) ||
        is_collecting())
        return;
    uint32_t version = (uint32_t)collections();
    const struct control_frame *outermost =
        (const struct control_frame *)(context->stack + context->stack_words) - 1;
    /* The outermost frame is a dummy. */
    for (const struct control_frame *frame = context->innermost;
         frame < outermost && !frames_are_full(found); frame++) {
        if (frame->environment[0] & FRAME_IS_NATIVE)
            continue;
        if (frame->code != NULL && frame->pc != NULL)
            frames_add(found, frame->code, (uintptr_t)frame->pc, version);
        if (frame->environment[0] & FRAME_IS_ENTRY)
            frames_end_evaluator(found);
    }
}

static void add_name(struct ring_script_place *place, const struct string *name)
{
    if (name->flags & STRING_IS_APART)
        place_append(place, name->text, name->length);
    else
        place_append(place, name->embedded,
                     name->flags >> STRING_LENGTH_SHIFT & STRING_LENGTH_MASK);
    place_end_name(place);
}

static void describe(const struct script_frame *frame, struct ring_script_place *place)
{
    const uintptr_t *first = pointer_at(pointer_at(frame->code, CODE_BODY), BODY_INSTRUCTIONS);
    size_t next = (size_t)((const uintptr_t *)frame->position - first); /* to be run */
    int line = (int)line_of(frame->code, next > 0 ? next - 1 : 0);
    place->line = line > 0 ? (uint32_t)line : 0;
    add_name(place, label_of(frame->code));
    add_name(place, path_of(frame->code));
}

const struct interpreter *ruby_find(struct join_request *description)
{
    static const struct interpreter ruby = {TRACE_LANGUAGE_RUBY, walk, describe, NULL};
    struct definition version = dynamic_find_first("ruby_version");
    if (version.module == NULL || dynamic_find_first("ruby_init").module == NULL)
        return NULL;
    snprintf(description->interpreter, sizeof description->interpreter, "Ruby %.16s",
             (const char *)version.address);
    const struct import imports[] = {
        {"ruby_current_vm_ptr", &machine}, {"rb_during_gc", &is_collecting},
        {"rb_gc_count", &collections},     {"rb_iseq_line_no", &line_of},
        {"rb_iseq_label", &label_of},      {"rb_iseq_path", &path_of},
    };
    const ElfW(Sym) *context = dynamic_find_in(version.module, "ruby_current_ec").symbol;
    if (sizeof(void *) != 8 || strncmp(version.address, "3.1.", 4) != 0 || context == NULL ||
        ELF32_ST_TYPE(context->st_info) != STT_TLS ||
        !interpreter_import(version.module, imports, COUNT_OF(imports)))
        return NULL;
    context_distance = (uintptr_t)dlsym(RTLD_DEFAULT, "ruby_current_ec") - (uintptr_t)&anchor;
    return &ruby;
}
