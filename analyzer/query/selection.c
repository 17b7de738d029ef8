#include "analyzer/query/selection.h"

#include <inttypes.h>
#include <string.h>

#include "common/base/error.h"
#include "common/base/text.h"
#include "common/base/units.h"

#define LABEL_PREFIX "label:"
enum { MOST_LISTED = 12 };

static void fail_no_process(sqlite3 *db, const char *option, int64_t number, GError **error)
{
    g_autoptr(json_t) rows = query_rows(db, SQL("selection/processes"), NULL, error);
    g_autoptr(GString) list = g_string_new(NULL);

    for (size_t i = 0; i < MIN(json_array_size(rows), MOST_LISTED); i++) {
        const json_t *row = json_array_get(rows, i);
        g_autofree char *title = text_shortened(field_text(row, "title"), 60);
        g_string_append_printf(list, "\n--process %" PRId64 "  (pid %" PRId64 ")  %s",
                               field_int(row, "process_id"), field_int(row, "pid"), title);
    }
    if (json_array_size(rows) > MOST_LISTED)
        g_string_append(list, "\nand more: see the `processes` view");
    fail(error, "no process matches --%s %" PRId64 "; the recording has:%s", option, number,
         list->str);
}

int64_t select_largest_process(sqlite3 *db, GError **error)
{
    int64_t id = statement_int(db, SQL("selection/largest_process"), NULL, error);
    if (id == 0)
        fail(error, "the recording ends before its first snapshot; record it again");
    return id;
}

int64_t select_numbered_process(sqlite3 *db, int64_t number, bool is_pid, GError **error)
{
    int64_t id =
        statement_int(db, SQL("selection/numbered_process"),
                      BIND(bind_int(":is_pid", is_pid), bind_int(":number", number)), error);
    if (id == 0)
        fail_no_process(db, is_pid ? "pid" : "process", number, error);
    return id;
}

static int64_t last_snapshot(sqlite3 *db, int64_t process_id, GError **error)
{
    return statement_int(db, SQL("selection/last"), BIND(bind_int(":process", process_id)), error);
}

int64_t peak_snapshot(sqlite3 *db, int64_t process_id, GError **error)
{
    return statement_int(db, SQL("selection/peak"),
                         BIND(bind_int(":process", process_id), PEAK_PARAMETERS), error);
}

/* A bare number is not a time here: it is more likely a mistyped label or id. */
static bool read_moment(const char *when, int64_t *time_ns)
{
    return *when != '\0' && g_ascii_isalpha(when[strlen(when) - 1]) &&
           parse_time(when, time_ns, NULL);
}

/* The marks of a process in order, as {snapshot_id, label}. Labels are compared as valid UTF-8,
 * so one that is not can be typed as it is or as the report spells it. */
static json_t *marks_of(sqlite3 *db, int64_t process_id, GError **error)
{
    return query_rows(db, SQL("selection/marks"), BIND(bind_int(":process", process_id)), error);
}

/* One mark of a label. Numbers count those that a window has dropped. */
struct use {
    int64_t snapshot_id, number;
};

/* The label's use that matches either field of `wanted`, or else all zero; and its last. */
static struct use find_use(const json_t *marks, const char *label, struct use wanted,
                           struct use *last)
{
    struct use found = *last = (struct use){0};
    g_autofree char *typed = text_for_terminal(label);

    FOR_EACH_ITEM (mark, marks) {
        g_autofree char *spelt = text_for_terminal(field_text(mark, "label"));
        if (strcmp(spelt, typed) != 0)
            continue;
        last->snapshot_id = field_int(mark, "snapshot_id");
        last->number += 1 + field_int(mark, "skipped_marks");
        if (last->snapshot_id == wanted.snapshot_id || last->number == wanted.number)
            found = *last;
    }
    return found;
}

static int64_t process_with_mark(sqlite3 *db, const char *label, int64_t uses, GError **error)
{
    g_autofree char *stored = text_to_utf8(label);
    return statement_int(db, SQL("selection/process_with_mark"),
                         BIND(bind_text(":label", stored), bind_int(":uses", uses)), error);
}

static void fail_no_mark(sqlite3 *db, int64_t process_id, const char *label, GError **error)
{
    g_autoptr(json_t) rows =
        query_rows(db, SQL("selection/labels"), BIND(bind_int(":process", process_id)), error);
    int64_t other = process_with_mark(db, label, 1, error);
    g_autoptr(GString) choices = g_string_new("end, peak, a time such as 12.5s");

    if (other != 0) {
        fail(error, "process %" PRId64 " has no mark '%s', but another has; add --process %" PRId64,
             process_id, label, other);
        return;
    }
    for (size_t i = 0; i < MIN(json_array_size(rows), MOST_LISTED); i++) {
        g_autofree char *known = text_shortened(field_text(json_array_get(rows, i), "label"), 40);
        g_string_append_printf(choices, i == 0 ? ", or a mark: %s" : ", %s", known);
    }
    fail(error, "process %" PRId64 " has no mark '%s'; use %s%s", process_id, label, choices->str,
         json_array_size(rows) > MOST_LISTED ? ", ..." : "");
}

static int64_t marked_snapshot(sqlite3 *db, int64_t process_id, const char *when, GError **error)
{
    g_autoptr(json_t) marks = marks_of(db, process_id, error);
    struct use last;
    const char *hash = strrchr(when, '#');
    int64_t number;

    find_use(marks, when, (struct use){0}, &last);
    if (last.number > 0)
        return last.snapshot_id;
    if (hash == NULL || !parse_count(hash + 1, &number, NULL)) {
        fail_no_mark(db, process_id, when, error);
        return 0;
    }

    g_autofree char *label = g_strndup(when, hash - when);
    struct use use = find_use(marks, label, (struct use){.number = number}, &last);
    if (last.number == 0)
        fail_no_mark(db, process_id, label, error);
    else if (number < 1 || number > last.number)
        fail(error,
             "there is no '%s': that mark has %" PRId64
             " snapshot%s; use a number from 1 to %" PRId64,
             when, last.number, plural(last.number), last.number);
    else if (use.snapshot_id == 0)
        fail(error, "the window has dropped '%s'; use its first or last number, or a time", when);
    return use.snapshot_id;
}

/* The label that WHEN names, or NULL. */
static const char *label_in(const char *when)
{
    int64_t time_ns;

    if (when == NULL || strcmp(when, "end") == 0 || strcmp(when, "peak") == 0 ||
        read_moment(when, &time_ns))
        return NULL;
    return g_str_has_prefix(when, LABEL_PREFIX) ? when + strlen(LABEL_PREFIX) : when;
}

int64_t select_process_at(sqlite3 *db, const char *when, GError **error)
{
    const char *label = label_in(when), *hash = label != NULL ? strrchr(label, '#') : NULL;
    int64_t id = label != NULL ? process_with_mark(db, label, 1, error) : 0, number;

    if (id == 0 && hash != NULL && parse_count(hash + 1, &number, NULL)) {
        g_autofree char *repeated = g_strndup(label, hash - label);
        id = process_with_mark(db, repeated, number, error);
    }
    return id != 0 ? id : select_largest_process(db, error);
}

static int64_t nearest_snapshot(sqlite3 *db, int64_t process_id, int64_t time_ns, GError **error)
{
    return statement_int(db, SQL("selection/nearest"),
                         BIND(bind_int(":process", process_id), bind_int(":time", time_ns)), error);
}

int64_t select_snapshot(sqlite3 *db, int64_t process_id, const char *when, GError **error)
{
    const char *label = label_in(when);
    int64_t time_ns, id;

    if (label != NULL)
        return marked_snapshot(db, process_id, label, error);
    if (g_strcmp0(when, "peak") == 0)
        id = peak_snapshot(db, process_id, error);
    else if (when != NULL && read_moment(when, &time_ns))
        id = nearest_snapshot(db, process_id, time_ns, error);
    else
        id = last_snapshot(db, process_id, error);
    if (id == 0)
        fail(error, "process %" PRId64 " has no snapshot; choose another with --process",
             process_id);
    return id;
}

static char *mark_when(const json_t *marks, const char *label, int64_t snapshot_id)
{
    struct use final,
        use = find_use(marks, label, (struct use){.snapshot_id = snapshot_id}, &final);
    int64_t time_ns;

    bool last = use.number == final.number;
    bool clashes =
        strcmp(label, "end") == 0 || strcmp(label, "peak") == 0 || read_moment(label, &time_ns);
    const char *prefix =
        (clashes && last) || g_str_has_prefix(label, LABEL_PREFIX) ? LABEL_PREFIX : "";
    return last ? g_strconcat(prefix, label, NULL)
                : g_strdup_printf("%s%s#%" PRId64, prefix, label, use.number);
}

char *snapshot_when(sqlite3 *db, int64_t snapshot_id, GError **error)
{
    g_autoptr(json_t) snapshot =
        query_row(db, SQL("selection/snapshot"), BIND(bind_int(":snapshot", snapshot_id)), error);
    int64_t process_id = field_int(snapshot, "process_id");

    if (snapshot == NULL) {
        fail(error, "there is no snapshot %" PRId64, snapshot_id);
        return NULL;
    }
    if (field_is(snapshot, "kind", "mark")) {
        g_autoptr(json_t) marks = marks_of(db, process_id, error);
        return marks != NULL ? mark_when(marks, field_text(snapshot, "label"), snapshot_id) : NULL;
    }
    if (snapshot_id == last_snapshot(db, process_id, error))
        return g_strdup("end");
    if (snapshot_id == peak_snapshot(db, process_id, error))
        return g_strdup("peak");

    double seconds = (double)field_int(snapshot, "time_ns") / 1e9;
    g_autofree char *rounded = g_strdup_printf("%.3fs", seconds);
    if (select_snapshot(db, process_id, rounded, error) == snapshot_id)
        return g_steal_pointer(&rounded);
    return g_strdup_printf("%.6fs", seconds);
}
