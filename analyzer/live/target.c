#include "analyzer/live/target.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/base/credentials.h"
#include "common/base/error.h"
#include "common/base/text.h"
#include "common/system/proc.h"
#include "common/trace/control.h"

enum { MOST_LISTED = 8, STAT_PARENT = 4 };

#define HOW_TO_TRACE "start it with 'fragtrace record -- COMMAND'"

static char *read_proc(pid_t pid, const char *name, gsize *length)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/%s", pid, name);
    char *text = NULL;
    g_file_get_contents(path, &text, length, NULL);
    return text;
}

char *target_command(const struct target *target)
{
    gsize length = 0;
    g_autofree char *text = read_proc(target->pid, "cmdline", &length);
    for (gsize i = 0; i < length; i++) {
        if (text[i] == '\0')
            text[i] = '\x1f';
    }
    return length > 0 ? g_strchomp(credentials_mask(text, '\x1f')) : NULL;
}

char *target_executable(const struct target *target)
{
    g_autofree char *link = g_strdup_printf("/proc/%d/exe", target->pid);
    return g_file_read_link(link, NULL);
}

bool target_ended(const struct target *target)
{
    g_autofree char *status = read_proc(target->pid, "status", NULL);
    /* A main thread that has exited is a zombie too, while the others run on. */
    return status == NULL || (strstr(status, "\nState:\tZ") && strstr(status, "\nThreads:\t1\n"));
}

/* Returns 0, ENOENT if the map shows no ring, ESRCH if it is empty, or why it cannot be read. */
static int session_in_map(const char *path, char *session)
{
    g_autofree char *line = NULL;
    size_t capacity = 0;
    int result = ESRCH;
    FILE *map = fopen(path, "re");
    if (map == NULL)
        return errno;
    while (result != 0 && getline(&line, &capacity, map) > 0) {
        const char *name = strstr(line, " " CONTROL_RING_PATH);
        result = name != NULL ? 0 : ENOENT;
        if (name != NULL) {
            name += sizeof CONTROL_RING_PATH;
            g_strlcpy(session, name, MIN(strcspn(name, " \n"), TRACE_SESSION_BYTES) + 1);
        }
    }
    fclose(map);
    return result;
}

/* Once the main thread has exited, only the other threads have a map. */
static int find_session(struct target *target)
{
    g_autofree char *folder = g_strdup_printf("/proc/%d/task", target->pid);
    g_autoptr(GDir) tasks = g_dir_open(folder, 0, NULL);
    int result = ESRCH;
    for (const char *task; result == ESRCH && tasks && (task = g_dir_read_name(tasks));) {
        g_autofree char *path = g_build_filename(folder, task, "maps", NULL);
        result = session_in_map(path, target->session);
    }
    return result;
}

bool target_describe(pid_t pid, struct target *target)
{
    g_autofree char *name = read_proc(pid, "comm", NULL);
    *target = (struct target){.pid = pid};
    g_strlcpy(target->name, name != NULL ? g_strchomp(name) : "", sizeof target->name);
    return name != NULL;
}

static bool refuse(const struct target *target, int cause, GError **error)
{
    if (cause == EACCES || cause == EPERM)
        return fail(error, "no permission to look at process %d (%s); run as its user or as root",
                    target->pid, target->name);
    if (target_ended(target))
        return fail(error, "process %d (%s) has ended", target->pid, target->name);
    return fail(error,
                "process %d (%s) is not traced; use 'fragtrace attach', " HOW_TO_TRACE
                ", or take one snapshot with 'fragtrace inspect %d'",
                target->pid, target->name, target->pid);
}

/* The kernel's name is cut at 15 bytes, so the first argument's file name counts too. */
static bool has_name(const struct target *target, const char *name)
{
    g_autofree char *first = read_proc(target->pid, "cmdline", NULL);
    const char *slash = first != NULL ? strrchr(first, '/') : NULL;
    return strcmp(target->name, name) == 0 || g_strcmp0(first, name) == 0 ||
           (slash != NULL && strcmp(slash + 1, name) == 0);
}

static bool refuse_ambiguous(const char *name, const GArray *traced, GError **error)
{
    g_autoptr(GString) list = g_string_new(NULL);
    for (guint i = 0; i < MIN(traced->len, MOST_LISTED); i++) {
        const struct target *each = &g_array_index(traced, struct target, i);
        g_autofree char *command = target_command(each);
        g_autofree char *brief = text_shortened(command, 50);
        g_string_append_printf(list, "%s%d (%s)", i > 0 ? ", " : "", each->pid, brief);
    }
    return fail(error, "'%s' is ambiguous: %u traced processes have that name; give one pid: %s%s",
                name, traced->len, list->str, traced->len > MOST_LISTED ? ", ..." : "");
}

/* Of the others with that name, it gives one, and why that is not among them. */
static GArray *list_named(const char *name, struct target *other, int *cause)
{
    GArray *traced = g_array_new(false, false, sizeof(struct target));
    g_autoptr(GDir) processes = g_dir_open("/proc", 0, NULL);
    struct target each;
    for (const char *entry; processes != NULL && (entry = g_dir_read_name(processes)) != NULL;) {
        pid_t pid = (pid_t)strtol(entry, NULL, 10);
        if (pid <= 0 || pid == getpid() || !target_describe(pid, &each) || !has_name(&each, name))
            continue;
        int result = find_session(&each);
        if (result == 0) {
            g_array_append_val(traced, each);
        } else {
            *other = each;
            *cause = result;
        }
    }
    return traced;
}

GArray *targets_named(const char *name)
{
    return list_named(name, &(struct target){0}, &(int){0});
}

static void keep_first_of_each_recording(GArray *targets)
{
    g_autoptr(GHashTable) seen = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    struct target *all = (void *)targets->data;
    guint kept = 0;
    for (guint i = 0; i < targets->len; i++) {
        if (g_hash_table_add(seen, g_strdup(all[i].session)))
            all[kept++] = all[i];
    }
    g_array_set_size(targets, kept);
}

static bool find_by_name(const char *name, bool for_tree, struct target *target, GError **error)
{
    struct target other = {0};
    int cause = 0;
    g_autoptr(GArray) traced = list_named(name, &other, &cause);
    if (for_tree)
        keep_first_of_each_recording(traced);
    if (traced->len > 1)
        return refuse_ambiguous(name, traced, error);
    if (traced->len == 1) {
        *target = g_array_index(traced, struct target, 0);
        return true;
    }
    if (cause != 0)
        return refuse(&other, cause, error);
    return fail(error, "no process is named '%s'; " HOW_TO_TRACE, name);
}

/* A shell's $! is the pid of `fragtrace record`, which stands for the command that it ran. Its
 * recorder is a child too, and maps the same rings. */
static bool find_recorded_command(struct target *target)
{
    g_autoptr(GDir) processes = g_dir_open("/proc", 0, NULL);
    struct target child;
    for (const char *entry; processes != NULL && (entry = g_dir_read_name(processes)) != NULL;) {
        pid_t pid = (pid_t)strtol(entry, NULL, 10);
        if (pid > 0 && proc_stat_field(pid, STAT_PARENT) == (uint64_t)target->pid &&
            target_describe(pid, &child) && !g_str_has_prefix(child.name, "fragtrace-rec") &&
            find_session(&child) == 0) {
            *target = child;
            return true;
        }
    }
    return false;
}

bool target_is_name(const char *word)
{
    return word[strspn(word, "0123456789")] != '\0';
}

bool target_find(const char *word, bool for_tree, struct target *target, GError **error)
{
    guint64 pid = 0;
    if (*word == '\0')
        return fail_usage(error, "the process's pid or name is empty");
    if (target_is_name(word))
        return find_by_name(word, for_tree, target, error);
    if (!g_ascii_string_to_unsigned(word, 10, 1, INT32_MAX, &pid, NULL) ||
        !target_describe((pid_t)pid, target))
        return fail(error, "there is no process %s; check the pid with ps", word);
    int cause = find_session(target);
    if (cause == ENOENT && g_str_equal(target->name, "fragtrace") && find_recorded_command(target))
        return true;
    return cause == 0 || refuse(target, cause, error);
}

bool target_call(const struct target *target, struct control_request *request,
                 struct control_reply *reply, int timeout_ms, GError **error)
{
    request->pid = (uint32_t)target->pid;
    int cause = control_call(target->session, request, reply, timeout_ms);
    return (cause == 0 && reply->status == CONTROL_OK) || target_fail(target, cause, reply, error);
}

bool target_fail(const struct target *target, int cause, const struct control_reply *reply,
                 GError **error)
{
    const char *problem;
    if (target_ended(target))
        problem = "has ended";
    else if (cause == ETIMEDOUT)
        problem = "has a recorder that does not answer; check whether that is stopped";
    else if (cause != 0)
        problem = "has no recorder that can be reached: its recording has ended, or it is in "
                  "another container, where this command must then run";
    else if (reply->status == CONTROL_DENIED)
        problem = "is recorded by another user; run as that user or as root";
    else if (reply->status == CONTROL_NOT_TRACED)
        problem = "is no longer traced, or has another pid in its recorder's container";
    else
        problem = "is recorded by another release of fragtrace; use that one";
    return fail(error, "process %d (%s) %s", target->pid, target->name, problem);
}
