#include "preload/recorder/snapshot/tmpfs_files.h"

#include <dirent.h>
#include <fcntl.h>
#include <unistd.h>

#include "common/system/mounts.h"
#include "preload/recorder/snapshot/cgroup_holders.h"
#include "preload/recorder/snapshot/memory_files.h"

enum {
    MAX_ENTRIES = 50000,
    MAX_DEPTH = 16,
    MAX_PROCESSES = 64, /* whose descriptors are read; workers mostly hold the same files */
    LARGE_FILE_PARTS = 16,
};

struct walk {
    const struct tmpfs_search *search;
    GHashTable *holders;
    GHashTable *seen;  /* struct file_id: a mount may be bound twice, and a file linked twice */
    GHashTable *users; /* of the members */
    unsigned entries;
};

static bool is_new(struct walk *walk, struct file_id id)
{
    return g_hash_table_add(walk->seen, g_memdup2(&id, sizeof id));
}

static void add_file(struct walk *walk, const char *folder, const char *name,
                     const struct statx *status)
{
    uint64_t bytes = status->stx_blocks * FILE_BLOCK_BYTES, total = walk->search->bytes;
    /* A file may have grown since the charge was read. */
    if (bytes == 0 || bytes / 2 > total || status->stx_mtime.tv_sec < walk->search->since_seconds ||
        !g_hash_table_contains(walk->users, GUINT_TO_POINTER(status->stx_uid)))
        return;
    g_autofree char *path =
        g_strconcat(folder, bytes >= total / LARGE_FILE_PARTS ? name : "", NULL);
    cgroup_holders_add(walk->holders, path, 0, bytes);
}

/* Closes `folder`. `path` ends with a slash. */
static void walk_folder(struct walk *walk, int folder, const char *path, unsigned depth)
{
    DIR *entries = folder >= 0 ? fdopendir(folder) : NULL;
    if (entries == NULL)
        return;
    struct statx status;
    struct file_id own, id;
    bool is_wanted = file_examine(folder, ".", &status, &own) && is_new(walk, own);
    for (const struct dirent *entry;
         is_wanted && walk->entries++ < MAX_ENTRIES && (entry = readdir(entries)) != NULL;) {
        const char *name = entry->d_name;
        if ((entry->d_type != DT_REG && entry->d_type != DT_DIR) || strcmp(name, ".") == 0 ||
            strcmp(name, "..") == 0 || !file_examine(folder, name, &status, &id) ||
            id.device != own.device)
            continue;
        if (S_ISREG(status.stx_mode) && is_new(walk, id)) {
            add_file(walk, path, name, &status);
        } else if (S_ISDIR(status.stx_mode) && depth < MAX_DEPTH) {
            g_autofree char *inner = g_strconcat(path, name, "/", NULL);
            walk_folder(walk, openat(folder, name, O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC), inner,
                        depth + 1);
        }
    }
    closedir(entries);
}

/* Returns whether the process's mounts could be reached. */
static bool walk_mounts(struct walk *walk, int proc_folder)
{
    g_autoptr(GArray) mounts = mounts_read(proc_folder, "tmpfs");
    bool reached = false;
    for (guint i = 0; i < mounts->len; i++) {
        const char *point = g_array_index(mounts, struct mount, i).point;
        int folder = open_folder_of_process(proc_folder, point);
        if (folder < 0)
            continue;
        reached = true;
        g_autofree char *path = g_build_path("/", point, "/", NULL);
        if (file_is_in_ram(folder, "."))
            walk_folder(walk, folder, path, 0);
        else
            close(folder);
    }
    return reached;
}

static void add_nameless_files(struct walk *walk, int proc_folder, pid_t pid)
{
    g_autoptr(GArray) files = memory_files_of(proc_folder, pid);
    for (guint i = 0; i < files->len; i++) {
        const struct memory_file *file = &g_array_index(files, struct memory_file, i);
        g_autofree char *name = file->path != NULL ? g_strconcat(file->path, " (deleted)", NULL)
                                                   : g_strdup("System V segments");
        if (is_new(walk, file->id) && !g_str_has_prefix(name, "/memfd:fragtrace"))
            cgroup_holders_add(walk->holders, name, pid, file->bytes);
    }
}

void tmpfs_files_find(const struct tmpfs_search *search, GHashTable *holders)
{
    g_autoptr(GHashTable) seen = file_id_set_new();
    g_autoptr(GHashTable) users = g_hash_table_new(NULL, NULL);
    struct walk walk = {search, holders, seen, users, 0};
    const struct cgroup_member *members = (const void *)search->members->data;
    for (guint i = 0; i < search->members->len; i++)
        g_hash_table_add(users, GUINT_TO_POINTER(members[i].user));

    g_autofree char *trace_path = g_strdup_printf("/proc/self/fd/%d", search->trace_fd);
    struct statx status;
    struct file_id trace;
    if (file_examine(AT_FDCWD, trace_path, &status, &trace))
        is_new(&walk, trace);

    bool has_walked = false;
    for (guint i = 0; i < MIN(search->members->len, MAX_PROCESSES); i++) {
        int folder = cgroup_member_open(&members[i]);
        if (folder < 0)
            continue;
        has_walked = has_walked || walk_mounts(&walk, folder);
        add_nameless_files(&walk, folder, members[i].pid);
        close(folder);
    }
}
