#include "preload/recorder/binaries/perf_map.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    MAX_FOLDERS = 4,
    MAX_NAME_BYTES = 2048,
    MAX_ENTRIES = 1 << 20,
    CHUNK_BYTES = 64 << 10,
    TAIL_BYTES = 64,
    /* A file's time is known only to a clock tick. */
    CLOCK_SLACK_MS = 20,
};

struct entry {
    uint64_t start, end;
    uint32_t symbol; /* 0 until it is in the trace */
    char name[];
};

struct request {
    uint64_t address;
    uint32_t frame;
};

struct perf_map {
    pid_t pid;
    const struct proc *proc;
    struct writer *writer;
    char file_name[32];       /* "" until the first request */
    int folders[MAX_FOLDERS]; /* as the process sees them, likeliest first */
    size_t folder_count;
    uid_t owner;
    int64_t started_ms; /* since the Unix epoch */

    GTree *entries; /* by start; none overlap */
    GArray *waiting;
    bool changed; /* since the waiting requests were last tried */
    off_t offset;
    char tail[TAIL_BYTES]; /* what precedes `offset`, to notice a file that was written anew */
};

/* The last number on a line of /proc/PID/status, which may be NULL. */
static long last_in_line(const GString *status, const char *key, long fallback)
{
    const char *line = status != NULL ? strstr(status->str, key) : NULL;
    const char *tab = line ? memrchr(line, '\t', strcspn(line + 1, "\n") + 1) : NULL;
    return tab != NULL ? strtol(tab, NULL, 10) : fallback;
}

/* `path` is relative to the process's folder in /proc, or absolute. */
static bool add_folder(struct perf_map *map, const char *path)
{
    int fd = openat(map->proc->folder, path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (fd >= 0)
        map->folders[map->folder_count++] = fd;
    return fd >= 0;
}

static const char *find_variable(const GString *environment, const char *start)
{
    for (size_t at = 0; environment != NULL && at < environment->len;) {
        if (strncmp(environment->str + at, start, strlen(start)) == 0)
            return environment->str + at + strlen(start);
        at += strlen(environment->str + at) + 1;
    }
    return NULL;
}

/* The folders are held open, so that the file is found after the process and its namespaces are
 * gone. If it is gone already, the recorder's own /tmp is the best guess. */
static void locate(struct perf_map *map)
{
    static const char *const variables[MAX_FOLDERS - 1] = {
        "DOTNET_PerfMapJitDumpPath=", "COMPlus_PerfMapJitDumpPath=", "TMPDIR="};
    g_autoptr(GString) environment = read_file_at(map->proc->folder, "environ");
    g_autoptr(GString) status = read_file_at(map->proc->folder, "status");
    for (size_t i = 0; i < G_N_ELEMENTS(variables); i++) {
        const char *value = find_variable(environment, variables[i]);
        if (value == NULL)
            continue;
        g_autofree char *path = g_build_filename(*value == '/' ? "root" : "cwd", value, NULL);
        add_folder(map, path);
    }
    if (!add_folder(map, "root/tmp"))
        add_folder(map, "/tmp");
    /* The runtime knows itself by its pid in the innermost namespace. */
    snprintf(map->file_name, sizeof map->file_name, "perf-%ld.map",
             last_in_line(status, "\nNSpid:", map->pid));
    map->owner = (uid_t)last_in_line(status, "\nUid:", geteuid());
}

static int compare_starts(const void *left, const void *right, void *unused)
{
    (void)unused;
    uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;
    return a < b ? -1 : a > b;
}

struct perf_map *perf_map_new(pid_t pid, const struct proc *proc, struct writer *writer)
{
    struct perf_map *map = g_new0(struct perf_map, 1);
    map->pid = pid;
    map->proc = proc;
    map->writer = writer;
    map->started_ms = g_get_real_time() / 1000;
    map->entries = g_tree_new_full(compare_starts, NULL, NULL, g_free);
    map->waiting = g_array_new(false, false, sizeof(struct request));
    return map;
}

void perf_map_free(struct perf_map *map)
{
    for (size_t i = 0; i < map->folder_count; i++)
        close(map->folders[i]);
    g_tree_unref(map->entries);
    g_array_unref(map->waiting);
    g_free(map);
}

/* The last entry that has any address from `first` to `last`. */
static struct entry *find_entry(const struct perf_map *map, uint64_t first, uint64_t last)
{
    GTreeNode *after = g_tree_upper_bound(map->entries, &last);
    GTreeNode *node = after ? g_tree_node_previous(after) : g_tree_node_last(map->entries);
    struct entry *entry = node != NULL ? g_tree_node_value(node) : NULL;
    return entry != NULL && entry->end > first ? entry : NULL;
}

/* A line is "START SIZE NAME", in hexadecimal. New code replaces whatever it overlaps. */
static void add_line(struct perf_map *map, char *line)
{
    uint64_t start = strtoull(line, &line, 16);
    uint64_t end = start + strtoull(line, &line, 16);
    if (end <= start || *line != ' ' || *g_strstrip(line) == '\0')
        return;
    for (const struct entry *old; (old = find_entry(map, start, end - 1)) != NULL;)
        g_tree_remove(map->entries, &old->start);
    if (g_tree_nnodes(map->entries) >= MAX_ENTRIES)
        return;
    size_t size = strnlen(line, MAX_NAME_BYTES) + 1;
    struct entry *entry = g_malloc(sizeof *entry + size);
    entry->start = start;
    entry->end = end;
    entry->symbol = 0;
    g_strlcpy(entry->name, line, size);
    g_tree_insert(map->entries, &entry->start, entry);
    map->changed = true;
}

static int open_file(const struct perf_map *map, off_t *size)
{
    for (size_t i = 0; i < map->folder_count; i++) {
        struct stat status;
        int fd = openat(map->folders[i], map->file_name,
                        O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
        if (fd < 0)
            continue;
        if (fstat(fd, &status) == 0 && S_ISREG(status.st_mode) &&
            (status.st_uid == map->owner || status.st_uid == 0) &&
            (int64_t)status.st_mtim.tv_sec * 1000 + status.st_mtim.tv_nsec / 1000000 +
                    CLOCK_SLACK_MS >=
                map->started_ms) {
            *size = status.st_size;
            return fd;
        }
        close(fd);
    }
    return -1;
}

static void read_tail(int fd, off_t end, char tail[TAIL_BYTES])
{
    off_t size = MIN(end, TAIL_BYTES);
    if (pread(fd, memset(tail, 0, TAIL_BYTES), size, end - size) != size)
        memset(tail, 0, TAIL_BYTES);
}

/* Reads the whole lines that are new. Java writes its file anew each time; the others append. */
static void catch_up(struct perf_map *map)
{
    static char chunk[CHUNK_BYTES];
    off_t size = 0;
    int fd = open_file(map, &size);
    if (fd < 0)
        return;
    read_tail(fd, map->offset, chunk);
    if (memcmp(chunk, map->tail, TAIL_BYTES) != 0)
        map->offset = 0;
    for (ssize_t got;
         map->offset < size && (got = pread(fd, chunk, CHUNK_BYTES, map->offset)) > 0;) {
        char *line = chunk;
        for (char *end; (end = memchr(line, '\n', chunk + got - line)) != NULL; line = end + 1) {
            *end = '\0';
            add_line(map, line);
        }
        if (line == chunk && got < CHUNK_BYTES)
            break;
        map->offset += line > chunk ? line - chunk : got;
    }
    read_tail(fd, map->offset, map->tail);
    close(fd);
}

static bool answer(const struct perf_map *map, struct request request)
{
    struct entry *entry = find_entry(map, request.address, request.address);
    if (entry == NULL)
        return false;
    if (entry->symbol == 0)
        entry->symbol = writer_symbol(map->writer, entry->name);
    writer_name_frame(map->writer, request.frame, entry->symbol);
    return true;
}

void perf_map_request(struct perf_map *map, uint32_t frame, uint64_t return_address)
{
    /* A call may be a method's last instruction. */
    struct request request = {return_address - 1, frame};
    if (map->file_name[0] == '\0')
        locate(map);
    catch_up(map);
    if (!answer(map, request))
        g_array_append_val(map->waiting, request);
}

void perf_map_update(struct perf_map *map)
{
    if (map->waiting->len == 0)
        return;
    catch_up(map);
    for (guint i = map->changed ? map->waiting->len : 0; i-- > 0;) {
        if (answer(map, g_array_index(map->waiting, struct request, i)))
            g_array_remove_index_fast(map->waiting, i);
    }
    map->changed = false;
}
