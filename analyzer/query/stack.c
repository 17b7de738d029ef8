#include "analyzer/query/stack.h"

#include <inttypes.h>
#include <string.h>

#include "common/base/text.h"
#include "common/base/units.h"

enum { WIDEST_FUNCTION = 160 };

static json_t *text_or_null(const char *text)
{
    return json_text(*text != '\0' ? text : NULL);
}

bool frame_is_own(const struct stack_frame *frame)
{
    const char *path = frame->module + (g_str_has_prefix(frame->module, "/usr/") ? 4 : 0);

    return frame->in_program && (*path != '\0' || frame->named) &&
           !g_str_has_prefix(path, "/lib") && !g_str_has_prefix(path, "/bin/") &&
           !g_str_has_prefix(path, "/sbin/");
}

json_t *frame_to_json(const struct stack_frame *frame)
{
    const char *slash = strrchr(frame->module, '/');
    return json_pack("{so so so si so so sb}", "function", text_or_null(frame->function), "file",
                     text_or_null(frame->file), "line",
                     frame->line != 0 ? json_integer(frame->line) : json_null(), "inlined",
                     frame->inlined, "module", text_or_null(slash ? slash + 1 : frame->module),
                     "role", text_or_null(frame->role), "own", frame_is_own(frame));
}

json_t *stack_frames(StackReader *reader, int64_t stack_id, const char *site_function,
                     GError **error)
{
    struct stack stack = stack_reader_read(reader, stack_id, error);
    g_autoptr(json_t) frames = json_array();
    g_autofree char *site = text_to_utf8(site_function);
    bool found = false;

    for (size_t i = 0; i < stack.count; i++) {
        json_t *frame = frame_to_json(&stack.frames[i]);
        if (!found && (found = field_is(frame, "function", site)))
            json_array_clear(frames);
        json_array_append_new(frames, frame);
    }
    return *error == NULL ? g_steal_pointer(&frames) : NULL;
}

json_t *stack_mixed_frames(StackReader *reader, int64_t stack_id, GError **error)
{
    struct stack stack = stack_reader_read_mixed(reader, stack_id, error);
    json_t *frames = json_array();

    for (size_t i = stack.first; i < stack.count; i++) {
        if (!stack.frames[i].in_interpreter)
            json_array_append_new(frames, frame_to_json(&stack.frames[i]));
    }
    return frames;
}

char *brief_function(const char *function)
{
    GString *brief = g_string_new(NULL);
    int depth = 0;

    if (function == NULL)
        return g_string_free(g_string_append(brief, "(no stack)"), FALSE);
    for (const char *next = function; *next != '\0'; next++) {
        bool follows_name =
            next > function && (g_ascii_isalnum(next[-1]) || strchr("_>", next[-1]));
        if ((*next == '<' || *next == '(') && (depth > 0 || follows_name))
            depth++;
        else if (depth > 0 && (*next == '>' || *next == ')'))
            depth--;
        else if (depth == 0)
            g_string_append_c(brief, *next);
    }
    /* Brackets that do not pair, or that name an operator, are part of the name. */
    if (depth != 0 || strstr(function, "operator") != NULL || strstr(function, "::") == NULL)
        g_string_assign(brief, function);
    if (g_str_has_suffix(brief->str, " const") && strchr(brief->str, '(') == NULL)
        g_string_truncate(brief, brief->len - strlen(" const"));
    return g_string_free(brief, FALSE);
}

const char *named_caller(const json_t *frames)
{
    const char *site = field_text(json_array_get(frames, 0), "function");

    for (size_t i = 1; i < json_array_size(frames) && g_strcmp0(site, "main") != 0; i++) {
        const json_t *frame = json_array_get(frames, i);
        const char *function = field_text(frame, "function");
        if (field_is(frame, "role", "program") && !is_address(function) &&
            g_strcmp0(function, site) != 0 && strcmp(function, "_start") != 0)
            return function;
    }
    return NULL;
}

char *frame_location(const json_t *frame)
{
    const char *file = field_text(frame, "file"), *module = field_text(frame, "module");
    const char *function = field_text(frame, "function");

    if (file != NULL && field_int(frame, "line") > 0) {
        g_autofree char *name = text_source_name(file);
        return g_strdup_printf("%s:%" PRId64, name, field_int(frame, "line"));
    }
    if (module == NULL || *module == '\0')
        return g_strdup("");

    g_autofree char *name = g_path_get_basename(module);
    g_autofree char *unnamed = g_strconcat(name, "+0x", NULL);
    return g_strdup(function != NULL && g_str_has_prefix(function, unnamed) ? "" : name);
}

static size_t frames_of_interest(const json_t *frames)
{
    size_t index, count = json_array_size(frames);
    json_t *frame;

    json_array_foreach (frames, index, frame) {
        if (field_is(frame, "function", "main"))
            return index + 1;
        /* What lies beyond is _start, which a stripped program does not name. */
        if (field_is(frame, "function", "__libc_start_main"))
            break;
        if (field_is(frame, "role", "program") && !field_is(frame, "function", "_start"))
            count = index + 1;
    }
    return count;
}

bool is_address(const char *function)
{
    return function == NULL || strstr(function, "+0x") != NULL || g_str_has_prefix(function, "0x");
}

static void append_frame(GString *out, const json_t *frame, size_t indent)
{
    g_autofree char *function = text_shortened(field_text(frame, "function"), WIDEST_FUNCTION);
    g_autofree char *location = frame_location(frame);
    g_autofree char *safe = text_for_terminal(location);

    g_string_append_printf(out, "%*s%s%s%s%s\n", (int)indent, "", function,
                           *safe != '\0' ? "  " : "", safe,
                           field_int(frame, "inlined") ? " (inlined)" : "");
}

static bool tells_owner(const json_t *frame)
{
    return json_is_true(json_object_get(frame, "own")) &&
           !is_address(field_text(frame, "function"));
}

static bool tells_name(const json_t *frame)
{
    return !is_address(field_text(frame, "function"));
}

static bool tells_little(const json_t *frame)
{
    return frame != NULL;
}

/* After the site, the innermost of the user's own frames tell most, and then any with a name. */
static bool *choose_frames(const json_t *frames, size_t count, size_t most)
{
    static bool (*const tests[])(const json_t *) = {tells_owner, tells_name, tells_little};
    bool *chosen = g_new0(bool, count + 1);
    size_t left = most - 1;

    chosen[0] = true;
    for (size_t test = 0; test < G_N_ELEMENTS(tests); test++) {
        for (size_t i = 1; i < count && left > 0; i++) {
            if (!chosen[i] && tests[test](json_array_get(frames, i))) {
                chosen[i] = true;
                left--;
            }
        }
    }
    return chosen;
}

static void append_gap(GString *out, const json_t *frames, size_t first, size_t end, size_t indent)
{
    const char *module = field_text(json_array_get(frames, first), "module");
    g_autofree char *safe = text_for_terminal(module);

    for (size_t i = first; i < end && module != NULL; i++)
        module = field_is(json_array_get(frames, i), "module", module) ? module : NULL;
    g_string_append_printf(out, "%*s... %zu more frame%s%s%s\n", (int)indent, "", end - first,
                           plural((int64_t)(end - first)), module != NULL ? " in " : "",
                           module != NULL ? safe : "");
}

void stack_append(GString *out, const json_t *frames, size_t indent, size_t most)
{
    size_t count = most == 0 ? json_array_size(frames) : frames_of_interest(frames);
    g_autofree bool *chosen = choose_frames(frames, count, most == 0 ? SIZE_MAX : most);

    for (size_t first = 0, end; first < count; first = end) {
        for (end = first + 1; end < count && !chosen[first] && !chosen[end];)
            end++;
        if (chosen[first])
            append_frame(out, json_array_get(frames, first), indent);
        else
            append_gap(out, frames, first, end, indent);
    }
}
