/* Opening a trace keeps its database in $XDG_CACHE_HOME/fragtrace, for the next time.
 *
 * An entry is keyed by the trace's content, this executable and the symbol options, and is used
 * only while the same symbol files are found. The folder is private and bounded; the entries used
 * longest ago go first. Any number of commands may share it, and it may be deleted at any time.
 */
#include "analyzer/store/store.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "analyzer/store/database_file.h"
#include "analyzer/store/load.h"
#include "analyzer/store/statement.h"
#include "common/base/error.h"
#include "common/base/file_kind.h"
#include "common/base/units.h"

enum { MAX_ENTRIES = 64, ABANDONED_AFTER_SECONDS = 3600 };
static const int64_t DEFAULT_MAX_BYTES = 2 * GIB;

struct entry {
    char *path;
    int64_t used_ns, size_bytes;
};

/* NULL unless it is a folder that only this user can enter. */
static char *private_folder(void)
{
    /* The XDG specification has a relative path ignored, which GLib does not do. */
    const char *cache = g_get_user_cache_dir();
    g_autofree char *folder = g_path_is_absolute(cache)
                                  ? g_build_filename(cache, "fragtrace", NULL)
                                  : g_build_filename(g_get_home_dir(), ".cache", "fragtrace", NULL);
    struct stat status;
    if (g_mkdir_with_parents(folder, 0700) != 0 || stat(folder, &status) != 0 ||
        status.st_uid != geteuid() || ((status.st_mode & 077) != 0 && chmod(folder, 0700) != 0))
        return NULL;
    return g_steal_pointer(&folder);
}

static char *entry_key(const struct trace_file *file, const struct store_options *options)
{
    /* Two builds of one version may load differently. */
    struct stat self = {0};
    stat("/proc/self/exe", &self);
    struct symbolizer *symbolizer = symbolizer_new(&options->symbols);
    g_autofree char *symbol_options = symbols_fingerprint(symbolizer);
    symbolizer_free(symbolizer);
    g_autofree char *identity = g_strdup_printf(
        "%s %s %s %d %jd %jd", file->digest, FRAGTRACE_VERSION, symbol_options,
        options->omits_object_sample, (intmax_t)self.st_size, (intmax_t)self.st_mtime);
    char *key = g_compute_checksum_for_string(G_CHECKSUM_SHA256, identity, -1);
    key[32] = '\0';
    return key;
}

static char *entry_path(const char *folder, const char *key, int detail)
{
    return g_strdup_printf("%s/%s-%d.db", folder, key, detail);
}

static bool has_current_symbols(sqlite3 *db, const struct store_options *options)
{
    struct symbolizer *symbolizer = symbolizer_new(&options->symbols);
    bool declared = declare_stored_modules(db, symbolizer);
    g_autofree char *fingerprint = symbols_fingerprint(symbolizer);
    symbolizer_free(symbolizer);
    return declared && statement_int(db, "SELECT symbols_fingerprint = :now FROM _recording",
                                     BIND(bind_text(":now", fingerprint)), NULL);
}

/* Removes an entry that is damaged or out of date. */
static sqlite3 *open_entry(const char *path, const struct store_options *options)
{
    if (utimensat(AT_FDCWD, path, NULL, 0) != 0 && access(path, F_OK) != 0)
        return NULL;
    sqlite3 *db = database_open(path, options->detail, NULL);
    if (db != NULL && has_current_symbols(db, options))
        return db;
    sqlite3_close(db);
    unlink(path);
    return NULL;
}

static int newest_first(const void *left, const void *right)
{
    int64_t a = ((const struct entry *)left)->used_ns, b = ((const struct entry *)right)->used_ns;
    return (a < b) - (a > b);
}

/* Also removes the temporary files of loads that were killed. */
static GArray *list_entries(const char *folder)
{
    GArray *entries = g_array_new(FALSE, FALSE, sizeof(struct entry));
    g_autoptr(GDir) listing = g_dir_open(folder, 0, NULL);
    for (const char *name; listing != NULL && (name = g_dir_read_name(listing)) != NULL;) {
        g_autofree char *path = g_build_filename(folder, name, NULL);
        struct stat status;
        if (lstat(path, &status) != 0 || !S_ISREG(status.st_mode))
            continue;
        if (g_str_has_prefix(name, ".fragtrace-")) {
            if (time(NULL) - status.st_mtime > ABANDONED_AFTER_SECONDS)
                unlink(path);
        } else if (g_pattern_match_simple("*-?.db", name)) {
            struct entry entry = {g_steal_pointer(&path),
                                  status.st_mtim.tv_sec * NS_PER_SECOND + status.st_mtim.tv_nsec,
                                  status.st_size};
            g_array_append_val(entries, entry);
        }
    }
    g_array_sort(entries, newest_first);
    return entries;
}

/* An entry that is open stays readable after it is removed. */
static void trim(const char *folder)
{
    const char *setting = g_getenv("FRAGTRACE_CACHE_SIZE");
    int64_t left_bytes;
    if (setting == NULL || !parse_size(setting, &left_bytes, NULL))
        left_bytes = DEFAULT_MAX_BYTES;
    g_autoptr(GArray) entries = list_entries(folder);
    for (guint i = 0; i < entries->len; i++) {
        struct entry *entry = &g_array_index(entries, struct entry, i);
        if (i < MAX_ENTRIES && entry->size_bytes <= left_bytes)
            left_bytes -= entry->size_bytes;
        else
            unlink(entry->path);
        g_free(entry->path);
    }
}

/* NULL if the cache cannot be used. */
static sqlite3 *cache_open(struct trace_file *file, const struct store_options *options)
{
    g_autofree char *folder = private_folder();
    if (folder == NULL)
        return NULL;
    g_autofree char *key = entry_key(file, options);
    for (int detail = options->detail; detail <= STORE_ALLOCATIONS; detail++) {
        g_autofree char *path = entry_path(folder, key, detail);
        sqlite3 *db = open_entry(path, options);
        if (db != NULL)
            return db;
    }

    g_autofree char *path = entry_path(folder, key, options->detail);
    if (!database_write(path, file, options, NULL))
        return NULL;
    sqlite3 *db = database_open(path, options->detail, NULL);
    for (int detail = STORE_SUMMARY; detail < (int)options->detail; detail++) {
        g_autofree char *superseded = entry_path(folder, key, detail);
        unlink(superseded);
    }
    trim(folder);
    return db;
}

sqlite3 *store_open(const char *path, const struct store_options *options, GError **error)
{
    if (file_kind(path) == FILE_DATABASE)
        return database_open(path, options->detail, error);
    struct trace_file *file = trace_file_open(path, error);
    if (file == NULL)
        return NULL;
    /* A trace that is growing never has the same content twice. */
    sqlite3 *db = file->growing ? NULL : cache_open(file, options);
    if (db == NULL)
        db = database_load_temporary(file, options, error);
    trace_file_close(file);
    return db;
}

bool store_load(const char *trace_path, const char *output, const struct store_options *options,
                GError **error)
{
    if (file_kind(trace_path) == FILE_DATABASE)
        return fail(error, "%s is already a loaded database; query it as it is, or name its trace",
                    trace_path);
    struct trace_file *file = trace_file_open(trace_path, error);
    if (file == NULL)
        return false;
    struct store_options detailed = *options;
    detailed.detail = MAX(options->detail, STORE_BLOCKS);
    bool written = database_write(output, file, &detailed, error);
    trace_file_close(file);
    return written;
}
