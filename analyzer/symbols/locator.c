#include "analyzer/symbols/locator.h"

#include <dlfcn.h>
#include <elfutils/libdwelf.h>
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "common/base/error.h"

#define SYSTEM_DEBUG_DIR "/usr/lib/debug"

/* Bounds on the search of each --debug-dir, which may be a whole build tree. */
enum { MAX_SCAN_DEPTH = 8, MAX_SCAN_ENTRIES = 20000 };

struct locator {
    char **debug_dirs;
    char *sysroot;
    GHashTable *scanned; /* build id -> GPtrArray of paths under debug_dirs; made on first use */
};

struct search {
    const char *build_id;
    char *folder, *name; /* of the module, as recorded */
    char *link;          /* from its .gnu_debuglink, or NULL */
    struct located best;
};

struct locator *locator_new(const struct symbol_options *options)
{
    struct locator *locator = g_new0(struct locator, 1);
    locator->debug_dirs = options->debug_dirs ? g_strdupv(options->debug_dirs) : g_new0(char *, 1);
    locator->sysroot = g_strdup(options->sysroot);
    return locator;
}

void locator_free(struct locator *locator)
{
    g_strfreev(locator->debug_dirs);
    g_free(locator->sysroot);
    g_clear_pointer(&locator->scanned, g_hash_table_unref);
    g_free(locator);
}

void located_clear(struct located *located)
{
    g_clear_pointer(&located->file, elf_file_close);
    g_clear_pointer(&located->rejected, g_free);
}

static int information(const struct elf_file *file)
{
    if (file == NULL)
        return -1;
    return 4 * file->has_debug_info + 2 * (file->symbols != NULL) + (file->exported != NULL);
}

static bool satisfied(const struct search *search)
{
    return search->best.file != NULL && search->best.file->has_debug_info;
}

/* Considers the file that up to three parts, joined, name. */
static void consider(struct search *search, const char *first, const char *second,
                     const char *third)
{
    if (satisfied(search))
        return;
    g_autofree char *path = g_build_filename(first, second, third, NULL);
    g_autoptr(ElfFile) file = elf_file_open(path);
    if (file == NULL)
        return;
    if (strcmp(file->build_id, search->build_id) != 0) {
        if (search->best.rejected == NULL)
            search->best.rejected = g_steal_pointer(&path);
        return;
    }
    GElf_Word checksum;
    if (search->link == NULL)
        search->link = g_strdup(dwelf_elf_gnu_debuglink(file->elf, &checksum));
    if (information(file) > information(search->best.file)) {
        elf_file_close(search->best.file);
        search->best.file = g_steal_pointer(&file);
    }
}

static void search_beside_module(struct search *search, const char *root)
{
    g_autofree char *folder = g_build_filename(root, search->folder, NULL);
    g_autofree char *usual = g_strconcat(search->name, ".debug", NULL);
    consider(search, folder, search->name, NULL);
    if (search->link != NULL) {
        consider(search, folder, search->link, NULL);
        consider(search, folder, ".debug", search->link);
    }
    consider(search, folder, usual, NULL);
}

static void search_debug_dir(struct search *search, const char *root)
{
    g_autofree char *by_id =
        g_strdup_printf("%.2s/%s.debug", search->build_id, search->build_id + 2);
    g_autofree char *usual = g_strconcat(search->name, ".debug", NULL);
    consider(search, root, ".build-id", by_id);
    consider(search, root, search->name, NULL);
    const char *name = search->link != NULL ? search->link : usual;
    consider(search, root, search->folder, name);
    consider(search, root, name, NULL);
}

static void scan(GHashTable *found, const char *path, int depth, int *entries_left)
{
    g_autoptr(ElfFile) file = elf_file_open(path);
    if (file != NULL) {
        GPtrArray *paths = g_hash_table_lookup(found, file->build_id);
        if (paths == NULL) {
            paths = g_ptr_array_new_with_free_func(g_free);
            g_hash_table_insert(found, g_strdup(file->build_id), paths);
        }
        g_ptr_array_add(paths, g_strdup(path));
        return;
    }
    g_autoptr(GDir) folder = depth < MAX_SCAN_DEPTH ? g_dir_open(path, 0, NULL) : NULL;
    const char *name;
    while (folder != NULL && (name = g_dir_read_name(folder)) != NULL && (*entries_left)-- > 0) {
        if (strcmp(name, ".build-id") == 0 || strcmp(name, ".git") == 0)
            continue;
        g_autofree char *child = g_build_filename(path, name, NULL);
        scan(found, child, depth + 1, entries_left);
    }
}

/* Without the module's own file there is no debug link, and a debug file may have any name. */
static void search_by_content(struct locator *locator, struct search *search)
{
    if (locator->scanned == NULL) {
        locator->scanned = g_hash_table_new_full(g_str_hash, g_str_equal, g_free,
                                                 (GDestroyNotify)g_ptr_array_unref);
        for (char **root = locator->debug_dirs; *root != NULL; root++)
            scan(locator->scanned, *root, 0, &(int){MAX_SCAN_ENTRIES});
    }
    GPtrArray *paths = g_hash_table_lookup(locator->scanned, search->build_id);
    for (guint i = 0; paths != NULL && i < paths->len; i++)
        consider(search, paths->pdata[i], NULL, NULL);
}

/* libdebuginfod would wait 90 s for each file, in silence. */
#define DEFAULT_TIMEOUT_SECONDS "5"

typedef void *begin_function(void);
typedef int find_function(void *client, const unsigned char *build_id, int bytes, char **path);

static void *client;
static find_function *find_debuginfo;

/* The library brings in libcurl and a TLS stack, which would slow every start if it were linked.
 * The client lasts as long as the process, and so do its connections. */
static void start_client(void)
{
    g_setenv("DEBUGINFOD_TIMEOUT", DEFAULT_TIMEOUT_SECONDS, false);
    g_setenv("DEBUGINFOD_RETRY_LIMIT", "0", false);
    void *library = dlopen("libdebuginfod.so.1", RTLD_NOW | RTLD_LOCAL);
    begin_function *begin = library ? (begin_function *)dlsym(library, "debuginfod_begin") : NULL;
    find_debuginfo = begin ? (find_function *)dlsym(library, "debuginfod_find_debuginfo") : NULL;
    client = find_debuginfo ? begin() : NULL;
    if (client == NULL)
        print_warning("DEBUGINFOD_URLS is set, but libdebuginfod.so.1 cannot be loaded; install "
                      "libdebuginfod1");
}

static void stop_asking(const char *urls, int cause)
{
    print_warning("no debug files came from %s (%s), so it is not asked again in this command; "
                  "unset DEBUGINFOD_URLS, or allow more seconds with DEBUGINFOD_TIMEOUT",
                  urls, cause == ETIME ? "it does not answer" : g_strerror(cause));
    client = NULL;
}

/* Downloads a debug file, only where the user has set $DEBUGINFOD_URLS. Returns its path in
 * libdebuginfod's cache, which the caller frees and must verify, or NULL. */
static char *debuginfod_fetch(const char *build_id)
{
    static bool started;
    const char *urls = g_getenv("DEBUGINFOD_URLS");
    if (urls == NULL || *urls == '\0')
        return NULL;
    if (!started)
        start_client();
    started = true;
    if (client == NULL)
        return NULL;

    char *path = NULL;
    int fd = find_debuginfo(client, (const unsigned char *)build_id, 0, &path);
    if (fd == -ETIME || fd == -ECONNREFUSED || fd == -EHOSTUNREACH)
        stop_asking(urls, -fd);
    if (fd < 0)
        return NULL;
    close(fd);
    return path;
}

static void search_system(const struct locator *locator, struct search *search)
{
    if (locator->sysroot != NULL) {
        g_autofree char *root = g_build_filename(locator->sysroot, SYSTEM_DEBUG_DIR, NULL);
        search_debug_dir(search, root);
    }
    search_debug_dir(search, SYSTEM_DEBUG_DIR);
    if (!satisfied(search)) {
        g_autofree char *fetched = debuginfod_fetch(search->build_id);
        if (fetched != NULL)
            consider(search, fetched, NULL, NULL);
    }
    search->best.from_system = satisfied(search);
}

struct located locator_find(struct locator *locator, const char *path, const char *build_id)
{
    size_t digits = strspn(build_id, "0123456789abcdef");
    if (digits < 4 || digits % 2 != 0 || build_id[digits] != '\0')
        return (struct located){0};

    g_autofree char *folder = g_path_get_dirname(path);
    g_autofree char *name = g_path_get_basename(path);
    struct search search = {.build_id = build_id, .folder = folder, .name = name};
    if (locator->sysroot != NULL)
        search_beside_module(&search, locator->sysroot);
    search_beside_module(&search, "");
    for (char **root = locator->debug_dirs; *root != NULL; root++)
        search_debug_dir(&search, *root);
    if (!satisfied(&search))
        search_by_content(locator, &search);
    if (!satisfied(&search))
        search_system(locator, &search);

    if (satisfied(&search))
        g_clear_pointer(&search.best.rejected, g_free);
    g_free(search.link);
    return search.best;
}
