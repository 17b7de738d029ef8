#include "preload/recorder/perf_map.h"

#include <fcntl.h>
#include <glib.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

enum {
    MAX_FOLDERS = 4,
    MAX_NAME_BYTES = 2048,
    MAX_ENTRIES = 1 << 20,
    CHUNK_BYTES = 64 << 10,
    TAIL_BYTES = 64,
    /* A process's start and a file's time are each known only to a clock tick. */
    CLOCK_SLACK_MS = 20,
};

struct entry {
    uint64_t start, end;
    char name[];
};

struct request {
    uint64_t address;
    uint32_t frame;
};

struct perf_map {
    perf_map_found *found;
    void *context;
    char file_name[32];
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

static char *read_proc(pid_t pid, const char *name, gsize *length)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/%s", pid, name);
    char *text = NULL;
    return g_file_get_contents(path, &text, length, NULL) ? text : g_strdup("");
}

/* The last number on a line of /proc/PID/status. */
static long last_in_line(const char *status, const char *key, long fallback)
{
    const char *line = strstr(status, key);
    const char *tab = line ? memrchr(line, '\t', strcspn(line + 1, "\n") + 1) : NULL;
    return tab != NULL ? strtol(tab, NULL, 10) : fallback;
}

static int64_t to_ms(struct timespec time)
{
    return (int64_t)time.tv_sec * 1000 + time.tv_nsec / 1000000;
}

/* For a process that has just gone, the recorder's own start stands in. */
static int64_t start_time_ms(pid_t pid)
{
    enum { START_TIME_FIELD = 22 };
    g_autofree char *stat = read_proc(pid, "stat", NULL);
    const char *field = strrchr(stat, ')');
    for (int number = 2; field != NULL && number < START_TIME_FIELD; number++)
        field = strchr(field + 1, ' ');
    if (field == NULL)
        return pid != getpid() ? start_time_ms(getpid()) : 0;
    struct timespec now, uptime;
    clock_gettime(CLOCK_REALTIME, &now);
    clock_gettime(CLOCK_BOOTTIME, &uptime);
    return to_ms(now) - to_ms(uptime) + strtoll(field, NULL, 10) * 1000 / sysconf(_SC_CLK_TCK);
}

static void add_folder(struct perf_map *map, const char *path)
{
    int fd = map->folder_count < MAX_FOLDERS ? open(path, O_PATH | O_DIRECTORY | O_CLOEXEC) : -1;
    if (fd >= 0)
        map->folders[map->folder_count++] = fd;
}

static void find_folders(struct perf_map *map, pid_t pid)
{
    static const char *const variables[] = {
        "DOTNET_PerfMapJitDumpPath=", "COMPlus_PerfMapJitDumpPath=", "TMPDIR="};
    gsize length = 0;
    g_autofree char *environment = read_proc(pid, "environ", &length);
    for (size_t i = 0; i < G_N_ELEMENTS(variables); i++) {
        const char *each = environment;
        while (each < environment + length && !g_str_has_prefix(each, variables[i]))
            each += strlen(each) + 1;
        if (each >= environment + length)
            continue;
        each += strlen(variables[i]);
        g_autofree char *path =
            g_strdup_printf("/proc/%d/%s/%s", pid, *each == '/' ? "root" : "cwd", each);
        add_folder(map, path);
    }
    g_autofree char *usual = g_strdup_printf("/proc/%d/root/tmp", pid);
    add_folder(map, access(usual, F_OK) == 0 ? usual : "/tmp");
}

static int compare_starts(const void *left, const void *right, void *unused)
{
    (void)unused;
    uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;
    return a < b ? -1 : a > b;
}

struct perf_map *perf_map_new(pid_t pid, perf_map_found *found, void *context)
{
    g_autofree char *status = read_proc(pid, "status", NULL);
    struct perf_map *map = g_new0(struct perf_map, 1);
    map->found = found;
    map->context = context;
    /* The runtime knows itself by its pid in the innermost namespace. */
    snprintf(map->file_name, sizeof map->file_name, "perf-%ld.map",
             last_in_line(status, "\nNSpid:", pid));
    map->owner = (uid_t)last_in_line(status, "\nUid:", geteuid());
    map->started_ms = start_time_ms(pid);
    map->entries = g_tree_new_full(compare_starts, NULL, NULL, g_free);
    map->waiting = g_array_new(false, false, sizeof(struct request));
    find_folders(map, pid);
    return map;
}

void perf_map_free(struct perf_map *map)
{
    if (map == NULL)
        return;
    for (size_t i = 0; i < map->folder_count; i++)
        close(map->folders[i]);
    g_tree_unref(map->entries);
    g_array_unref(map->waiting);
    g_free(map);
}

/* The last entry that has any address from `first` to `last`. */
static const struct entry *find_entry(const struct perf_map *map, uint64_t first, uint64_t last)
{
    GTreeNode *after = g_tree_upper_bound(map->entries, &last);
    GTreeNode *node = after ? g_tree_node_previous(after) : g_tree_node_last(map->entries);
    const struct entry *entry = node != NULL ? g_tree_node_value(node) : NULL;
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
            to_ms(status.st_mtim) + CLOCK_SLACK_MS >= map->started_ms) {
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
    const struct entry *entry = find_entry(map, request.address, request.address);
    if (entry != NULL)
        map->found(map->context, request.frame, entry->name);
    return entry != NULL;
}

void perf_map_request(struct perf_map *map, uint32_t frame, uint64_t return_address)
{
    /* A call may be a method's last instruction. */
    struct request request = {return_address - 1, frame};
    catch_up(map);
    if (!answer(map, request))
        g_array_append_val(map->waiting, request);
}

void perf_map_update(struct perf_map *map)
{
    if (map == NULL || map->waiting->len == 0)
        return;
    catch_up(map);
    for (guint i = map->changed ? map->waiting->len : 0; i-- > 0;) {
        if (answer(map, g_array_index(map->waiting, struct request, i)))
            g_array_remove_index_fast(map->waiting, i);
    }
    map->changed = false;
}
