#include "common/system/cgroup.h"

#include <dirent.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "common/system/mounts.h"

/* Version 1 shows "no limit" as a number near 2^63. */
#define NO_LIMIT (UINT64_C(1) << 62)

static const struct version {
    unsigned number;
    const char *mount_type, *controller; /* the latter as /proc/PID/cgroup lists it */
    const char *charge_file, *limit_file, *kills_file;
    const char *prefix, *anonymous_key, *files_key; /* in memory.stat */
} versions[] = {
    {1, "cgroup", "memory", "memory.usage_in_bytes", "memory.limit_in_bytes", "memory.oom_control",
     "total_", "rss", "cache"},
    {2, "cgroup2", "", "memory.current", "memory.max", "memory.events", "", "anon", "file"},
};

struct cgroup {
    const struct version *version;
    char *process_path; /* the process's own group, which may lie below this one */
    char *path;
    int folder;
    unsigned ancestors; /* those that the mount shows */
};

static bool list_has(const char *list, const char *word)
{
    g_auto(GStrv) words = g_strsplit(list, ",", 0);
    return strcmp(list, word) == 0 || g_strv_contains((const char *const *)words, word);
}

/* A line of /proc/PID/cgroup is "NUMBER:CONTROLLERS:PATH". */
static char *read_path(int proc_folder, const struct version *version)
{
    g_autoptr(GString) text = read_file_at(proc_folder, "cgroup");
    g_auto(GStrv) lines = g_strsplit(text != NULL ? text->str : "", "\n", 0);
    for (char **line = lines; *line != NULL; line++) {
        g_auto(GStrv) fields = g_strsplit(*line, ":", 3);
        if (g_strv_length(fields) == 3 && list_has(fields[1], version->controller))
            return g_strdup(fields[2]);
    }
    return NULL;
}

/* The rest of `path` below `root`, or NULL if it lies elsewhere. The kernel gives both from the
 * reader's cgroup namespace, so either starts with "/.." where it lies outside that. */
static const char *path_below(const char *path, const char *root)
{
    size_t length = strcmp(root, "/") != 0 ? strlen(root) : 0;
    if (strncmp(path, root, length) != 0)
        return NULL;
    const char *rest = strcmp(path, "/") != 0 ? path + length : "";
    bool leaves = strcmp(rest, "/..") == 0 || g_str_has_prefix(rest, "/../");
    return (*rest == '/' || *rest == '\0') && !leaves ? rest : NULL;
}

static int open_ancestor(int folder, unsigned level)
{
    g_autoptr(GString) path = g_string_new(".");
    while (level-- > 0)
        g_string_append(path, "/..");
    return openat(folder, path->str, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

static char *ancestor_path(const char *path, uint64_t level)
{
    char *ancestor = g_strdup(path);
    for (char *slash; level > 0 && (slash = strrchr(ancestor, '/')) != NULL; level--)
        slash[slash == ancestor] = '\0';
    return ancestor;
}

/* In version 2, a group without the memory controller is accounted for by an ancestor. */
static struct cgroup *open_in_mount(const struct version *version, const char *path,
                                    const struct mount *mount, int viewer)
{
    const char *rest = path_below(path, mount->root);
    if (rest == NULL || strcmp(mount->type, version->mount_type) != 0 ||
        (*version->controller != '\0' && !list_has(mount->options, version->controller)))
        return NULL;
    unsigned depth = 0;
    for (const char *next = rest; *next != '\0'; next++)
        depth += *next == '/';
    g_autofree char *place = g_strconcat(mount->point, rest, NULL);
    int leaf = open_folder_of_process(viewer, place);
    if (leaf < 0)
        return NULL;
    struct cgroup *cgroup = NULL;
    for (unsigned level = 0; level <= depth && cgroup == NULL; level++) {
        int folder = open_ancestor(leaf, level);
        if (faccessat(folder, version->charge_file, R_OK, 0) == 0) {
            cgroup = g_atomic_rc_box_new(struct cgroup);
            *cgroup = (struct cgroup){version, g_strdup(path), ancestor_path(path, level), folder,
                                      depth - level};
        } else if (folder >= 0) {
            close(folder);
        }
    }
    close(leaf);
    return cgroup;
}

static struct cgroup *open_in_mounts(const struct version *version, const char *path,
                                     const GArray *mounts, int viewer)
{
    struct cgroup *cgroup = NULL;
    for (guint i = 0; i < mounts->len && cgroup == NULL; i++)
        cgroup = open_in_mount(version, path, &g_array_index(mounts, struct mount, i), viewer);
    return cgroup;
}

/* Read once: a machine that runs containers has thousands. */
static void *read_own_mounts(void *self)
{
    return mounts_read(GPOINTER_TO_INT(self), "cgroup");
}

static struct cgroup *open_path(const struct version *version, const char *path, int proc_folder)
{
    static GOnce once = G_ONCE_INIT;
    int self = open("/proc/self", O_PATH | O_CLOEXEC);
    struct cgroup *cgroup =
        open_in_mounts(version, path, g_once(&once, read_own_mounts, GINT_TO_POINTER(self)), self);
    if (self >= 0)
        close(self);
    if (cgroup != NULL)
        return cgroup;
    g_autoptr(GArray) mounts = mounts_read(proc_folder, "cgroup");
    return open_in_mounts(version, path, mounts, proc_folder);
}

/* Where both versions are mounted and version 1 has the controller, version 2 does not. */
struct cgroup *cgroup_open(int proc_folder)
{
    for (size_t i = 0; i < G_N_ELEMENTS(versions); i++) {
        g_autofree char *path = read_path(proc_folder, &versions[i]);
        if (path != NULL)
            return open_path(&versions[i], path, proc_folder);
    }
    return NULL;
}

struct cgroup *cgroup_ref(struct cgroup *cgroup)
{
    return g_atomic_rc_box_acquire(cgroup);
}

static void clear_cgroup(void *pointer)
{
    struct cgroup *cgroup = pointer;
    g_free(cgroup->process_path);
    g_free(cgroup->path);
    close(cgroup->folder);
}

void cgroup_unref(struct cgroup *cgroup)
{
    g_atomic_rc_box_release_full(cgroup, clear_cgroup);
}

/* Version 1 shows a process that is exiting as being in the root. */
bool cgroup_still_holds(const struct cgroup *cgroup, int proc_folder)
{
    g_autofree char *path = read_path(proc_folder, cgroup->version);
    return path == NULL || strcmp(path, cgroup->process_path) == 0 ||
           (cgroup->version->number == 1 && strcmp(path, "/") == 0);
}

unsigned cgroup_version(const struct cgroup *cgroup)
{
    return cgroup->version->number;
}

char *cgroup_path(const struct cgroup *cgroup, uint64_t level)
{
    return ancestor_path(cgroup->path, level);
}

int64_t cgroup_age_seconds(const struct cgroup *cgroup)
{
    struct stat status;
    return fstat(cgroup->folder, &status) == 0 ? time(NULL) - status.st_ctime : 0;
}

/* With a line break in front, so that every key has one. */
static GString *read_stat(int folder)
{
    GString *stat = read_file_at(folder, "memory.stat");
    return stat != NULL ? g_string_prepend_c(stat, '\n') : NULL;
}

static uint64_t stat_figure(const GString *stat, const char *prefix, const char *name)
{
    g_autofree char *key = g_strdup_printf("\n%s%s ", prefix, name);
    return number_after(stat, key);
}

static uint64_t or_zero(uint64_t figure)
{
    return figure != UNKNOWN ? figure : 0;
}

static uint64_t working_set(const struct version *version, const GString *stat, uint64_t charge)
{
    return charge - MIN(charge, or_zero(stat_figure(stat, version->prefix, "inactive_file")));
}

static struct cgroup_limit limit_of(const struct version *version, int folder, uint64_t bytes,
                                    uint64_t level)
{
    uint64_t charge = bytes < NO_LIMIT ? read_number_at(folder, version->charge_file, "") : UNKNOWN;
    if (charge == UNKNOWN)
        return (struct cgroup_limit){UNKNOWN, UNKNOWN, UNKNOWN, UNKNOWN};
    g_autoptr(GString) stat = read_stat(folder);
    return (struct cgroup_limit){bytes, charge,
                                 bytes - MIN(bytes, working_set(version, stat, charge)), level};
}

struct cgroup_limit cgroup_read_limit(const struct cgroup *cgroup)
{
    const struct version *version = cgroup->version;
    struct cgroup_limit binding = {UNKNOWN, cgroup_read_charge(cgroup), UNKNOWN, UNKNOWN};
    for (unsigned level = 0; level <= cgroup->ancestors; level++) {
        int folder = open_ancestor(cgroup->folder, level);
        if (folder < 0)
            break;
        struct cgroup_limit limit =
            limit_of(version, folder, read_number_at(folder, version->limit_file, ""), level);
        binding = limit.room_bytes < binding.room_bytes ? limit : binding;
        close(folder);
    }
    /* Only version 1 tells of the ancestors above a container's mount. */
    if (version->number == 1 && cgroup->ancestors == 0) {
        uint64_t bytes =
            read_number_at(cgroup->folder, "memory.stat", "\nhierarchical_memory_limit ");
        if (bytes < MIN(binding.bytes, NO_LIMIT))
            binding = limit_of(version, cgroup->folder, bytes, UNKNOWN);
    }
    return binding;
}

uint64_t cgroup_read_charge(const struct cgroup *cgroup)
{
    return read_number_at(cgroup->folder, cgroup->version->charge_file, "");
}

uint64_t cgroup_read_oom_kills(const struct cgroup *cgroup)
{
    return read_number_at(cgroup->folder, cgroup->version->kills_file, "\noom_kill ");
}

/* Before Linux 5.18 there is no total, and the parts that are listed leave out some, such as the
 * buffers of pipes. All that is neither anonymous nor a file is then the kernel's. */
static uint64_t kernel_bytes(const struct cgroup *cgroup, const GString *stat, uint64_t rest)
{
    if (cgroup->version->number == 1)
        return or_zero(read_number_at(cgroup->folder, "memory.kmem.usage_in_bytes", ""));
    uint64_t total = stat_figure(stat, "", "kernel");
    return total != UNKNOWN ? total + or_zero(stat_figure(stat, "", "sock")) : rest;
}

static uint64_t take_part(uint64_t *rest, uint64_t bytes)
{
    bytes = MIN(*rest, or_zero(bytes));
    *rest -= bytes;
    return bytes;
}

/* The kernel updates the parts a little later than the charge, so they can exceed it. */
static void split_charge(const struct cgroup *cgroup, const GString *stat,
                         struct cgroup_figures *figures)
{
    const struct version *version = cgroup->version;
    uint64_t rest = figures->charge_bytes;
    uint64_t files = or_zero(stat_figure(stat, version->prefix, version->files_key));
    figures->anonymous_bytes =
        take_part(&rest, stat_figure(stat, version->prefix, version->anonymous_key));
    figures->shared_bytes = take_part(&rest, stat_figure(stat, version->prefix, "shmem"));
    figures->cache_bytes = take_part(&rest, files - MIN(files, figures->shared_bytes));
    figures->kernel_bytes = take_part(&rest, kernel_bytes(cgroup, stat, rest));
    figures->droppable_bytes =
        MIN(figures->cache_bytes, or_zero(stat_figure(stat, version->prefix, "active_file")) +
                                      or_zero(stat_figure(stat, version->prefix, "inactive_file")));
}

struct cgroup_figures cgroup_read(const struct cgroup *cgroup)
{
    const struct version *version = cgroup->version;
    g_autoptr(GString) stat = read_stat(cgroup->folder);
    uint64_t charge = stat != NULL ? cgroup_read_charge(cgroup) : UNKNOWN;
    struct cgroup_figures figures = {
        .charge_bytes = charge,
        .working_set_bytes = charge != UNKNOWN ? working_set(version, stat, charge) : UNKNOWN,
        .swap_bytes = version->number == 1
                          ? stat_figure(stat, version->prefix, "swap")
                          : read_number_at(cgroup->folder, "memory.swap.current", ""),
        .stack_bytes = stat_figure(stat, "", "kernel_stack"),
        .page_table_bytes = stat_figure(stat, "", "pagetables"),
        .socket_bytes = stat_figure(stat, "", "sock"),
        .reclaimable_slab_bytes = stat_figure(stat, "", "slab_reclaimable"),
    };
    split_charge(cgroup, stat, &figures);
    figures.limit = cgroup_read_limit(cgroup);
    /* Last, so that figures which come with the old count are from before the kill. */
    figures.oom_kills = cgroup_read_oom_kills(cgroup);
    return figures;
}

static void add_pids(int parent, const char *name, GArray *pids)
{
    int folder = openat(parent, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *children = folder >= 0 ? fdopendir(folder) : NULL;
    if (children == NULL)
        return;
    g_autoptr(GString) text = read_file_at(folder, "cgroup.procs");
    for (char *next = text != NULL ? text->str : "", *end;; next = end) {
        pid_t pid = (pid_t)g_ascii_strtoll(next, &end, 10);
        if (end == next)
            break;
        g_array_append_val(pids, pid);
    }
    for (const struct dirent *entry; (entry = readdir(children)) != NULL;)
        if (entry->d_type == DT_DIR && entry->d_name[0] != '.')
            add_pids(folder, entry->d_name, pids);
    closedir(children);
}

GArray *cgroup_read_pids(const struct cgroup *cgroup)
{
    GArray *pids = g_array_new(FALSE, FALSE, sizeof(pid_t));
    add_pids(cgroup->folder, ".", pids);
    return pids;
}
