#include "preload/recorder/snapshot/memory_files.h"

#include <dirent.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <sys/vfs.h>
#include <unistd.h>

#define DELETED " (deleted)"

enum {
    SEGMENT_SLOTS = 1 << 15, /* no two segments that exist have the same remainder by this */
    CLOCK_TICK_US = 10000,   /* file times are this coarse */
};

struct origin {
    struct file_id id;
    uint32_t stack;
};

static guint hash_id(const void *id)
{
    return (guint)((const struct file_id *)id)->inode;
}

static gboolean same_id(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(struct file_id)) == 0;
}

GHashTable *file_id_set_new(void)
{
    return g_hash_table_new_full(hash_id, same_id, g_free, NULL);
}

/* Keyed by descriptor or slot, so a later file takes the place of one that was closed. */
GHashTable *memory_file_origins_new(void)
{
    return g_hash_table_new_full(NULL, NULL, NULL, g_free);
}

static void note_origin(GHashTable *origins, int key, struct origin origin)
{
    g_hash_table_insert(origins, GINT_TO_POINTER(key), g_memdup2(&origin, sizeof origin));
}

bool file_examine(int folder, const char *name, struct statx *status, struct file_id *id)
{
    if (statx(folder, name, AT_STATX_DONT_SYNC | AT_NO_AUTOMOUNT, STATX_BASIC_STATS | STATX_BTIME,
              status) != 0)
        return false;
    *id = (struct file_id){(uint64_t)status->stx_dev_major << 32 | status->stx_dev_minor,
                           status->stx_ino};
    return true;
}

void memory_file_opened(GHashTable *origins, const struct proc *proc, uint32_t fd, uint32_t stack)
{
    g_autofree char *name = g_strdup_printf("fd/%u", fd);
    struct origin origin = {.stack = stack};
    struct statx status;
    if (file_examine(proc->folder, name, &status, &origin.id) && S_ISREG(status.stx_mode))
        note_origin(origins, (int)fd, origin);
}

void memory_segment_made(GHashTable *origins, uint32_t id, uint32_t stack)
{
    note_origin(origins, -1 - (int)(id % SEGMENT_SLOTS), (struct origin){{0, id}, stack});
}

bool file_is_in_ram(int folder, const char *name)
{
    struct statfs system;
    int fd = openat(folder, name, O_PATH | O_CLOEXEC);
    if (fd < 0)
        return false;
    bool in_ram = fstatfs(fd, &system) == 0 &&
                  (system.f_type == TMPFS_MAGIC || system.f_type == HUGETLBFS_MAGIC);
    close(fd);
    return in_ram;
}

static int64_t microseconds(struct statx_timestamp time)
{
    return time.tv_sec * G_USEC_PER_SEC + time.tv_nsec / 1000;
}

static bool read_file(int folder, const char *name, struct memory_file *file)
{
    char path[PATH_MAX] = "";
    struct statx status;
    if (readlinkat(folder, name, path, sizeof path - 1) <= 0 || !g_str_has_suffix(path, DELETED) ||
        !file_examine(folder, name, &status, &file->id) || !S_ISREG(status.stx_mode) ||
        status.stx_nlink > 0 || status.stx_blocks == 0 || !file_is_in_ram(folder, name))
        return false;
    file->kind = g_str_has_prefix(path, "/memfd:") ? TRACE_MEMFD : TRACE_DELETED_FILE;
    file->bytes = status.stx_blocks * FILE_BLOCK_BYTES;
    file->made_us =
        microseconds(status.stx_mask & STATX_BTIME ? status.stx_btime : status.stx_mtime);
    file->accessed_us = microseconds(status.stx_atime);
    file->path = g_strndup(path, strlen(path) - strlen(DELETED));
    return true;
}

static void read_descriptors(int proc_folder, GArray *files)
{
    int folder = openat(proc_folder, "fd", O_RDONLY | O_CLOEXEC);
    DIR *descriptors = folder >= 0 ? fdopendir(folder) : NULL;
    if (descriptors == NULL)
        return;
    g_autoptr(GHashTable) seen = file_id_set_new();
    for (const struct dirent *entry; (entry = readdir(descriptors)) != NULL;) {
        struct memory_file file = {0};
        if (!read_file(folder, entry->d_name, &file))
            continue;
        if (g_hash_table_add(seen, g_memdup2(&file.id, sizeof file.id)))
            g_array_append_val(files, file);
        else
            g_free(file.path);
    }
    closedir(descriptors);
}

/* What is mapped is the ledger's to count. */
static void subtract_mappings(GArray *files, const struct map *map)
{
    g_autoptr(GHashTable) by_inode = g_hash_table_new(g_int64_hash, g_int64_equal);
    for (guint i = 0; i < files->len; i++) {
        struct memory_file *file = &g_array_index(files, struct memory_file, i);
        if (file->path != NULL)
            g_hash_table_insert(by_inode, &file->id.inode, file);
    }
    for (const struct region *region = map->regions; region < map->regions + map->count; region++) {
        struct memory_file *file = g_hash_table_lookup(by_inode, &region->inode);
        if (file != NULL && g_str_has_prefix(region->path, file->path))
            file->bytes -= MIN(file->bytes, region->end - region->start);
    }
}

static void read_segments(pid_t pid, GArray *files)
{
    enum { ID = 1, CREATOR = 4, ATTACHMENTS = 6, ATTACHED = 11, CHANGED = 13, RESIDENT, FIELDS };
    g_autoptr(GString) table = read_file_at(AT_FDCWD, "/proc/sysvipc/shm");
    char *next = table != NULL ? strchr(table->str, '\n') : NULL;
    for (; next != NULL && next[1] != '\0'; next = strchr(next, '\n')) {
        int64_t fields[FIELDS];
        for (int i = 0; i < FIELDS; i++)
            fields[i] = g_ascii_strtoll(next, &next, 10);
        struct memory_file file = {
            .id = {0, (uint64_t)fields[ID]},
            .kind = TRACE_SYSTEM_V_SEGMENT,
            .bytes = (uint64_t)fields[RESIDENT],
            .made_us = fields[CHANGED] * G_USEC_PER_SEC,
            .accessed_us = fields[ATTACHED] * G_USEC_PER_SEC,
        };
        if (fields[CREATOR] == pid && fields[ATTACHMENTS] == 0)
            g_array_append_val(files, file);
    }
}

static void clear_file(void *file)
{
    g_free(((struct memory_file *)file)->path);
}

GArray *memory_files_of(int proc_folder, pid_t pid)
{
    GArray *files = g_array_new(FALSE, FALSE, sizeof(struct memory_file));
    g_array_set_clear_func(files, clear_file);
    read_descriptors(proc_folder, files);
    read_segments(pid, files);
    return files;
}

GArray *memory_files_read(const struct proc *proc, pid_t pid, const struct map *map)
{
    GArray *files = memory_files_of(proc->folder, pid);
    if (files->len > 0)
        subtract_mappings(files, map);
    return files;
}

static void find_stacks(GArray *files, GHashTable *origins)
{
    g_autoptr(GHashTable) by_id = g_hash_table_new(hash_id, same_id);
    GHashTableIter each;
    g_hash_table_iter_init(&each, origins);
    for (void *origin; g_hash_table_iter_next(&each, NULL, &origin);)
        g_hash_table_add(by_id, origin);
    for (guint i = 0; i < files->len; i++) {
        struct memory_file *file = &g_array_index(files, struct memory_file, i);
        const struct origin *origin = g_hash_table_lookup(by_id, &file->id);
        file->stack = origin != NULL ? origin->stack : 0;
    }
}

static int64_t group_of(const struct memory_file *file)
{
    return (int64_t)file->stack << 8 | file->kind;
}

static int by_group_newest_first(const void *left, const void *right)
{
    const struct memory_file *a = left, *b = right;
    int64_t order =
        group_of(a) != group_of(b) ? group_of(a) - group_of(b) : b->made_us - a->made_us;
    return (order > 0) - (order < 0);
}

/* A pool goes back to its files. A leak makes a new one each time, and leaves the others alone. */
static const struct memory_file *write_group(const struct memory_file *newest,
                                             const struct memory_file *end, struct writer *writer)
{
    struct trace_memory_files group = {newest->stack, newest->kind, .path = newest->path};
    const struct memory_file *file = newest;
    for (; file < end && group_of(file) == group_of(newest); file++) {
        group.count += file->bytes > 0;
        group.bytes += file->bytes;
        if (file->accessed_us <= newest->made_us + CLOCK_TICK_US)
            group.unused_bytes += file->bytes;
    }
    if (group.bytes > 0)
        writer_put(writer, &(struct trace_record){.tag = TRACE_MEMORY_FILES, .files = group});
    return file;
}

void memory_files_write(GArray *files, GHashTable *origins, struct writer *writer)
{
    if (files->len == 0)
        return;
    find_stacks(files, origins);
    g_array_sort(files, by_group_newest_first);
    const struct memory_file *next = (void *)files->data, *end = next + files->len;
    while (next < end)
        next = write_group(next, end, writer);
}
