#include "analyzer/live/tree.h"

#include <errno.h>

#include "analyzer/live/reading.h"
#include "analyzer/query/metrics.h"
#include "common/trace/control.h"

enum { ANSWER_TIMEOUT_MS = 5000 };

/* A pid makes a poor label, so each process has the lowest number that no other of its program has.
 * The worker that replaces another thus continues its series. */
struct member {
    char *program;
    unsigned worker;
    struct control_counters before;
};

struct live_tree {
    struct target target;
    char *name, *command; /* what tells the service again; `command` may be NULL */
    bool by_name;
    int64_t found_us;
    uint64_t read_ns;    /* on the recording's clock */
    GHashTable *members; /* by pid */
};

static void free_member(void *pointer)
{
    struct member *member = pointer;
    g_free(member->program);
    g_free(member);
}

static GHashTable *new_members(void)
{
    return g_hash_table_new_full(NULL, NULL, NULL, free_member);
}

static void remember(struct live_tree *tree, const struct target *target)
{
    char *command = tree->by_name ? NULL : target_command(target);
    if (command == NULL)
        return;
    g_free(tree->name);
    g_free(tree->command);
    tree->name = g_strdup(target->name);
    tree->command = command;
}

struct live_tree *live_tree_new(const struct target *target, const char *name)
{
    struct live_tree *tree = g_new(struct live_tree, 1);
    *tree = (struct live_tree){.target = *target,
                               .name = g_strdup(name != NULL ? name : target->name),
                               .by_name = name != NULL,
                               .found_us = g_get_monotonic_time(),
                               .members = new_members()};
    remember(tree, target);
    return tree;
}

void live_tree_free(struct live_tree *tree)
{
    g_hash_table_unref(tree->members);
    g_free(tree->name);
    g_free(tree->command);
    g_free(tree);
}

/* Returns as control_call does. */
static int call(const struct target *target, enum control_kind kind, uint32_t pid,
                struct control_reply *reply)
{
    return control_call(target->session, &(struct control_request){.kind = kind, .pid = pid}, reply,
                        ANSWER_TIMEOUT_MS);
}

/* The root comes first. A recording that has ended has none, and is no error. */
static GArray *list_pids(const struct target *target, struct control_tree *whole, GError **error)
{
    GArray *pids = g_array_new(FALSE, FALSE, sizeof(uint32_t));
    struct control_reply reply;
    uint32_t last = 0;
    do {
        int cause = call(target, CONTROL_TREE, last, &reply);
        if (cause != 0 || reply.status != CONTROL_OK) {
            if (cause != ECONNREFUSED && cause != ECONNRESET)
                target_fail(target, cause, &reply, error);
            return g_array_set_size(pids, 0);
        }
        *whole = reply.tree;
        for (uint32_t i = 0; i < MIN(whole->count, CONTROL_MAX_PIDS); i++) {
            last = whole->pids[i];
            g_array_insert_val(pids, last == whole->root_pid ? 0 : pids->len, last);
        }
    } while (whole->count >= CONTROL_MAX_PIDS);
    return pids;
}

static char *label_of(const char *program, unsigned worker)
{
    return g_strdup_printf("%u %s", worker, program);
}

/* Those that stay keep their numbers, and newcomers fill the gaps. */
static void number_workers(GHashTable *members, const GArray *pids)
{
    g_autoptr(GHashTable) taken = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (int newcomers = 0; newcomers <= 1; newcomers++) {
        for (guint i = 0; i < pids->len; i++) {
            struct member *member =
                g_hash_table_lookup(members, GUINT_TO_POINTER(g_array_index(pids, uint32_t, i)));
            if (member == NULL || (member->worker == UINT_MAX) != newcomers)
                continue;
            if (newcomers)
                member->worker = 0;
            while (!g_hash_table_add(taken, label_of(member->program, member->worker)))
                member->worker++;
        }
    }
}

/* Returns its reading, and moves it to `members`; or NULL if it has just ended or called exec. */
static json_t *read_member(struct live_tree *tree, uint32_t pid, GHashTable *members)
{
    struct control_reply reply;
    struct target target;
    if (!target_describe((pid_t)pid, &target) ||
        call(&tree->target, CONTROL_COUNTERS, pid, &reply) != 0 || reply.status != CONTROL_OK)
        return NULL;
    g_autofree char *command = target_command(&target);
    g_autofree char *executable = target_executable(&target);
    char *program = metrics_program(command != NULL ? command : target.name, executable);

    struct member *member = NULL;
    if (!g_hash_table_steal_extended(tree->members, GUINT_TO_POINTER(pid), NULL,
                                     (void **)&member)) {
        member = g_new0(struct member, 1);
        member->before.time_ns = tree->read_ns;
    }
    if (g_strcmp0(member->program, program) != 0)
        member->worker = UINT_MAX;
    g_free(member->program);
    member->program = program;
    g_hash_table_insert(members, GUINT_TO_POINTER(pid), member);
    json_t *reading =
        reading_new(pid, command != NULL ? command : target.name, &reply.counters, &member->before);
    member->before = reply.counters;
    return reading;
}

static json_t *read_members(struct live_tree *tree, const GArray *pids)
{
    GHashTable *members = new_members();
    json_t *readings = json_array();
    for (guint i = 0; i < pids->len; i++) {
        json_t *reading = read_member(tree, g_array_index(pids, uint32_t, i), members);
        if (reading != NULL)
            json_array_append_new(readings, reading);
    }
    g_hash_table_unref(tree->members);
    tree->members = members;
    number_workers(members, pids);
    FOR_EACH_ITEM (reading, readings) {
        const struct member *member =
            g_hash_table_lookup(members, GUINT_TO_POINTER((guint)field_int(reading, "pid")));
        json_object_set_new(reading, "program", json_text(member->program));
        json_object_set_new(reading, "worker", json_integer(member->worker));
    }
    return readings;
}

static json_t *total_of(const json_t *processes, uint64_t pss_bytes)
{
    static const char *const summed[] = {"resident_bytes", "live_usable_bytes",
                                         "allocations_per_second", "allocated_bytes_per_second"};
    size_t count = json_array_size(processes);
    json_t *total = json_pack("{sIso}", "processes", (json_int_t)count, "pss_bytes",
                              reading_figure(count > 0 ? pss_bytes : 0));
    for (size_t i = 0; i < G_N_ELEMENTS(summed); i++) {
        uint64_t sum = 0;
        for (size_t each = 0; each < count; each++)
            sum += (uint64_t)field_int(json_array_get(processes, each), summed[i]);
        json_object_set_new(total, summed[i], reading_figure(sum));
    }
    return total;
}

static json_t *cgroup_of(const uint64_t *figures)
{
    static const char *const categories[] = CGROUP_CATEGORY_NAMES;
    uint64_t other = figures[CGROUP_CHARGE];
    json_t *ledger = json_object();
    for (size_t i = 0; i < CGROUP_CATEGORIES; i++) {
        json_object_set_new(ledger, categories[i], reading_figure(figures[i]));
        other -= MIN(figures[i], other);
    }
    json_object_set_new(ledger, "other", reading_figure(other));
    return json_pack("{sosososososo}", "charged_bytes", reading_figure(figures[CGROUP_CHARGE]),
                     "working_set_bytes", reading_figure(figures[CGROUP_WORKING_SET]), "swap_bytes",
                     reading_figure(figures[CGROUP_SWAP]), "limit_bytes",
                     reading_figure(figures[CGROUP_LIMIT]), "oom_kills",
                     reading_figure(figures[CGROUP_OOM_KILLS]), "ledger", ledger);
}

json_t *live_tree_read(struct live_tree *tree, GError **error)
{
    struct control_tree whole = {0};
    struct target root;
    g_autoptr(GArray) pids = list_pids(&tree->target, &whole, error);
    json_t *processes = read_members(tree, pids);
    tree->read_ns = whole.time_ns;
    if (whole.root_pid != 0 && target_describe((pid_t)whole.root_pid, &root))
        remember(tree, &root);
    return json_pack("{sIsososo}", "time_ns", (json_int_t)whole.time_ns, "total",
                     total_of(processes, whole.pss_bytes), "cgroup",
                     whole.has_cgroup ? cgroup_of(whole.cgroup) : json_null(), "processes",
                     processes);
}

/* A recording that was there before is another instance of the program. */
static bool is_successor(const struct live_tree *tree, const struct target *candidate)
{
    struct control_reply reply;
    g_autofree char *command = target_command(candidate);
    return strcmp(candidate->session, tree->target.session) != 0 &&
           (tree->by_name || g_strcmp0(command, tree->command) == 0) &&
           call(candidate, CONTROL_TREE, 0, &reply) == 0 && reply.status == CONTROL_OK &&
           g_get_monotonic_time() - (int64_t)(reply.tree.time_ns / 1000) > tree->found_us;
}

void live_tree_follow_restart(struct live_tree *tree)
{
    struct control_reply reply;
    if (call(&tree->target, CONTROL_TREE, UINT32_MAX, &reply) == 0 && reply.tree.root_pid != 0)
        return;
    g_autoptr(GArray) candidates = targets_named(tree->name);
    for (guint i = 0; i < candidates->len; i++) {
        const struct target *candidate = &g_array_index(candidates, struct target, i);
        if (is_successor(tree, candidate)) {
            tree->target = *candidate;
            tree->found_us = g_get_monotonic_time();
            tree->read_ns = 0;
            g_hash_table_remove_all(tree->members);
            return;
        }
    }
}
