#include "analyzer/gate/traced_run.h"

#include <errno.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/personality.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/base/error.h"
#include "common/base/file_kind.h"
#include "common/base/units.h"

static volatile sig_atomic_t recorder_pid;

/* A terminal signals the whole process group; a CI runner may signal this process alone. */
static void pass_on(int number, siginfo_t *info, G_GNUC_UNUSED void *context)
{
    if (info->si_code != SI_KERNEL && recorder_pid > 0)
        kill(recorder_pid, number);
}

static bool wait_passing_signals(pid_t pid, int *status)
{
    static const int signals[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT};
    struct sigaction action = {.sa_sigaction = pass_on, .sa_flags = SA_SIGINFO | SA_RESTART};
    struct sigaction before[G_N_ELEMENTS(signals)];
    recorder_pid = pid;
    for (size_t i = 0; i < G_N_ELEMENTS(signals); i++)
        sigaction(signals[i], &action, &before[i]);
    bool waited = waitpid(pid, status, 0) == pid;
    for (size_t i = 0; i < G_N_ELEMENTS(signals); i++)
        sigaction(signals[i], &before[i], NULL);
    return waited;
}

/* What a program allocates can depend on its addresses: CPython adds a 128 KiB table whenever its
 * arenas straddle a multiple of 16 GiB. A container may refuse this, and the gate then goes on. */
static bool fix_addresses_of_children(void)
{
    enum { QUERY = -1 };
    int current = personality((unsigned)QUERY);
    return current >= 0 && ((current & ADDR_NO_RANDOMIZE) ||
                            personality((unsigned)current | ADDR_NO_RANDOMIZE) >= 0);
}

static bool run_record(struct traced_run *run, char *const *program, bool quiet, GError **error)
{
    g_autoptr(GString) pattern = g_string_new(run->trace_path);
    g_string_replace(pattern, "%", "%%", 0);
    g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
    g_strv_builder_add_many(builder, "fragtrace", "record", "-o", pattern->str, NULL);
    if (run->keep != NULL)
        g_strv_builder_add_many(builder, "--keep", run->keep, NULL);
    if (run->scans)
        g_strv_builder_add(builder, "--holders");
    if (run->objects)
        g_strv_builder_add(builder, "--objects");
    g_strv_builder_add(builder, "--");
    g_strv_builder_addv(builder, (const char **)program);
    g_auto(GStrv) words = g_strv_builder_end(builder);

    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    if (quiet)
        posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
    /* An inherited SIG_IGN would discard the status. */
    signal(SIGCHLD, SIG_DFL);
    run->randomised = !fix_addresses_of_children();
    pid_t pid;
    int status;
    errno = posix_spawn(&pid, "/proc/self/exe", &actions, NULL, words, environ);
    bool ran = errno == 0 && wait_passing_signals(pid, &status);
    if (ran)
        run->exit_status = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
    else
        fail_errno(error, "cannot run fragtrace record");
    posix_spawn_file_actions_destroy(&actions);
    return ran;
}

static int64_t changed_ns(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 ? status.st_ctim.tv_sec * NS_PER_SECOND + status.st_ctim.tv_nsec
                                    : 0;
}

bool traced_run_record(struct traced_run *run, char *const *program, bool quiet, GError **error)
{
    if (run->trace_path == NULL) {
        run->temporary_folder = g_dir_make_tmp("fragtrace-check-XXXXXX", NULL);
        if (run->temporary_folder == NULL)
            return fail(error, "cannot make a folder in %s for the trace; set TMPDIR, or give -o",
                        g_get_tmp_dir());
        run->trace_path = g_build_filename(run->temporary_folder, "run.frag", NULL);
    }
    /* Where recording cannot start, the trace of an earlier run may remain. */
    int64_t before_ns = changed_ns(run->trace_path);
    if (!run_record(run, program, quiet, error))
        return false;
    return (file_kind(run->trace_path) == FILE_TRACE && changed_ns(run->trace_path) != before_ns) ||
           fail(error, "%s was not recorded, so nothing was checked", program[0]);
}

void traced_run_clear(struct traced_run *run)
{
    if (run->temporary_folder != NULL) {
        unlink(run->trace_path);
        rmdir(run->temporary_folder);
    }
    g_free(run->trace_path);
    g_free(run->temporary_folder);
}
