#include "common/base/output.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/base/error.h"
#include "common/base/file_kind.h"
#include "common/base/same_file.h"

/* Temporary files for the signal handler to remove. No command has more outputs open at once. */
static _Atomic(const char *) unfinished[8];

void output_remove_unfinished(void)
{
    for (size_t i = 0; i < G_N_ELEMENTS(unfinished); i++) {
        const char *path = unfinished[i];
        if (path != NULL)
            unlink(path);
    }
}

static void remove_unfinished_and_die(int signal_number)
{
    output_remove_unfinished();
    raise(signal_number);
}

static void replace_unfinished(const char *old_path, const char *new_path)
{
    for (size_t i = 0; i < G_N_ELEMENTS(unfinished); i++) {
        if (unfinished[i] == old_path) {
            unfinished[i] = new_path;
            return;
        }
    }
}

static void clean_up_on_signals(void)
{
    static const int signals[] = {SIGINT, SIGTERM, SIGHUP};
    struct sigaction action = {.sa_handler = remove_unfinished_and_die, .sa_flags = SA_RESETHAND};
    struct sigaction old;

    for (size_t i = 0; i < G_N_ELEMENTS(signals); i++) {
        if (sigaction(signals[i], NULL, &old) == 0 && old.sa_handler == SIG_DFL)
            sigaction(signals[i], &action, NULL);
    }
}

/* A recorder locks its trace before the first byte is written. */
static bool is_being_recorded(const char *path)
{
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return false;
    bool locked = flock(descriptor, LOCK_SH | LOCK_NB) != 0 && errno == EWOULDBLOCK;
    close(descriptor);
    return locked;
}

static bool may_replace(const char *path, const struct stat *target, enum output_kind kind,
                        const char *input_path, GError **error)
{
    enum file_kind found = file_kind(path);
    const char *reason = NULL;
    struct stat input;

    if (S_ISDIR(target->st_mode))
        reason = "is a folder";
    else if (input_path != NULL && stat(input_path, &input) == 0 && is_same_file(&input, target))
        reason = "is the input";
    else if (found == FILE_TRACE || (found == FILE_EMPTY && is_being_recorded(path)))
        reason = "is a trace";
    else if (kind == OUTPUT_DOCUMENT && found == FILE_DATABASE)
        reason = "is a loaded database";
    else if (kind == OUTPUT_DATABASE && found != FILE_DATABASE && found != FILE_EMPTY)
        reason = "exists and is not a fragtrace database";
    else if (access(path, W_OK) != 0)
        reason = "is write-protected";
    return reason == NULL ||
           fail(error, "will not overwrite %s, which %s; choose another name", path, reason);
}

static bool fail_to_write(const char *path, GError **error)
{
    return fail(error, "cannot write %s: %s; choose a writable folder with free space", path,
                g_strerror(errno));
}

/* `replaced` is NULL for a new file. */
static void open_temporary(struct output *output, enum output_kind kind,
                           const struct stat *replaced)
{
    g_autofree char *folder = g_path_get_dirname(output->path);
    g_autofree char *name = g_build_filename(folder, ".fragtrace-XXXXXX", NULL);
    int descriptor =
        g_mkstemp_full(name, O_RDWR | O_CLOEXEC, kind == OUTPUT_DATABASE ? 0600 : 0666);

    if (descriptor < 0)
        return;
    if (replaced != NULL)
        fchmod(descriptor, replaced->st_mode & 0777);
    output->temporary_path = g_steal_pointer(&name);
    replace_unfinished(NULL, output->temporary_path);
    clean_up_on_signals();
    output->stream = fdopen(descriptor, "wb");
}

struct output *output_open(const char *path, enum output_kind kind, const char *input_path,
                           GError **error)
{
    g_autoptr(Output) output = g_new0(struct output, 1);
    bool standard = strcmp(path, "-") == 0 || strcmp(path, "/dev/stdout") == 0;
    struct stat target;
    bool exists = !standard && stat(path, &target) == 0;

    if (standard && kind == OUTPUT_DATABASE) {
        fail_usage(error, "a database cannot go to standard output; name a file");
        return NULL;
    }
    if (exists && !may_replace(path, &target, kind, input_path, error))
        return NULL;

    /* Through a symbolic link, it is the file that is replaced and not the link. */
    char *resolved = exists ? realpath(path, NULL) : NULL;
    output->path = g_strdup(resolved != NULL ? resolved : path);
    free(resolved);
    if (standard)
        output->stream = stdout;
    else if (exists && !S_ISREG(target.st_mode))
        output->stream = fopen(path, "wbe");
    else
        open_temporary(output, kind, exists ? &target : NULL);
    if (output->stream == NULL) {
        fail_to_write(path, error);
        return NULL;
    }
    return g_steal_pointer(&output);
}

static void forget_temporary(struct output *output)
{
    replace_unfinished(output->temporary_path, NULL);
    g_clear_pointer(&output->temporary_path, g_free);
}

bool output_commit(struct output *output, GError **error)
{
    if (fflush(output->stream) != 0 || ferror(output->stream))
        return fail_to_write(output->path, error);
    if (output->temporary_path == NULL)
        return true;
    if (fsync(fileno(output->stream)) != 0 || rename(output->temporary_path, output->path) != 0)
        return fail_to_write(output->path, error);
    forget_temporary(output);
    return true;
}

void output_free(struct output *output)
{
    if (output == NULL)
        return;
    if (output->stream != NULL && output->stream != stdout)
        fclose(output->stream);
    if (output->temporary_path != NULL) {
        unlink(output->temporary_path);
        forget_temporary(output);
    }
    g_free(output->path);
    g_free(output);
}

bool output_write(const char *path, const char *input_path, const void *data, size_t size_bytes,
                  GError **error)
{
    g_autoptr(Output) output = output_open(path, OUTPUT_DOCUMENT, input_path, error);
    if (output == NULL)
        return false;
    if (size_bytes > 0)
        fwrite(data, 1, size_bytes, output->stream);
    return output_commit(output, error);
}

char *output_default_name(const char *input_path, const char *suffix)
{
    g_autofree char *name = g_path_get_basename(input_path);
    if (g_str_has_suffix(name, ".frag") || g_str_has_suffix(name, ".db"))
        *strrchr(name, '.') = '\0';
    return g_strconcat(name, suffix, NULL);
}

char *output_expand_name(const char *pattern, int64_t root_pid)
{
    GString *name = g_string_new(NULL);

    for (const char *next = pattern; *next != '\0'; next++) {
        bool escape = next[0] == '%' && (next[1] == 'p' || next[1] == '%');
        if (escape && *++next == 'p')
            g_string_append_printf(name, "%" PRId64, root_pid);
        else
            g_string_append_c(name, *next);
    }
    return g_string_free(name, FALSE);
}
