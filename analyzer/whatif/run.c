#include "analyzer/whatif/run.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/base/error.h"
#include "common/base/units.h"

/* The loader splits LD_PRELOAD at spaces and colons, so such a library goes by descriptor. */
enum { LIBRARY_FD = REPLAY_RESULT_FD + 1 };
#define LIBRARY_FD_PATH "/proc/self/fd/4"

enum { RESULT, MESSAGES, LIBRARY, FILE_COUNT };

static char **environment_for(const struct scenario *scenario, bool by_descriptor)
{
    char **variables = g_strdupv(scenario->settings);
    const char *search_path = g_getenv("LD_LIBRARY_PATH");
    if (search_path != NULL)
        variables = g_environ_setenv(variables, "LD_LIBRARY_PATH", search_path, false);
    if (scenario->library != NULL)
        variables = g_environ_setenv(variables, "LD_PRELOAD",
                                     by_descriptor ? LIBRARY_FD_PATH : scenario->library, true);
    return variables;
}

/* The timer outlasts exec. */
static void set_deadline(void *data)
{
    const struct run_settings *settings = data;
    int64_t us = (settings->timeout_ns + 999) / 1000;
    setitimer(ITIMER_REAL, &(struct itimerval){.it_value = {us / 1000000, us % 1000000}}, NULL);
}

static bool spawn_and_wait(const struct run_settings *settings, const struct scenario *scenario,
                           const int *files, int *status, GError **error)
{
    unsigned flags = scenario->flags | (settings->real_time ? REPLAY_REAL_TIME : 0);
    g_auto(GStrv) words = g_new0(char *, REPLAY_ARGUMENT_COUNT + 1);
    words[0] = g_strdup(settings->replayer);
    words[REPLAY_ARGUMENT_FLAGS] = g_strdup_printf("%u", flags);
    words[REPLAY_ARGUMENT_IDLE_MS] = g_strdup_printf("%" PRId64, settings->idle_ms);
    words[REPLAY_ARGUMENT_MAX_RESIDENT_BYTES] =
        g_strdup_printf("%" PRId64, settings->max_resident_bytes);
    g_auto(GStrv) variables = environment_for(scenario, files[LIBRARY] >= 0);
    const int sources[] = {files[RESULT], files[LIBRARY]};
    const int targets[] = {REPLAY_RESULT_FD, LIBRARY_FD};
    GPid child;

    if (!g_spawn_async_with_pipes_and_fds(
            NULL, (const char *const *)words, (const char *const *)variables,
            G_SPAWN_DO_NOT_REAP_CHILD, set_deadline, (void *)settings, settings->script_fd,
            files[MESSAGES], files[MESSAGES], sources, targets, files[LIBRARY] >= 0 ? 2 : 1, &child,
            NULL, NULL, NULL, error))
        return false;
    if (TEMP_FAILURE_RETRY(waitpid(child, status, 0)) < 0)
        return fail_errno(error, "cannot wait for the replay");
    return true;
}

static enum run_outcome explain(const struct run_settings *settings,
                                const struct scenario *scenario, int status, const char *messages,
                                GError **error)
{
    int code = WIFEXITED(status) ? WEXITSTATUS(status) : -1;
    if (code == REPLAY_NOT_PRELOADED && scenario->package != NULL)
        fail(error, "%s is not installed; on Debian it is in the package %s", scenario->allocator,
             scenario->package);
    else if (code == REPLAY_NOT_PRELOADED)
        fail(error, "%s cannot be preloaded, or does not define malloc; name a 64-bit allocator",
             scenario->library);
    else if (code == REPLAY_OVER_LIMIT)
        fail(error, "it needs more than %s of memory; raise --max-memory if there is more",
             human_size(settings->max_resident_bytes).text);
    else if (code == REPLAY_ALLOCATION_FAILED)
        fail(error, "an allocation failed that the program made; check ulimit -v and free memory");
    else if (WIFSIGNALED(status) && WTERMSIG(status) == SIGALRM)
        fail(error, "it was still running after %s; allow more with --timeout",
             human_time(settings->timeout_ns).text);
    else if (WIFSIGNALED(status))
        fail(error, "it was ended by a signal (%s)%s%s", g_strsignal(WTERMSIG(status)),
             *messages != '\0' ? ": " : "", messages);
    else
        fail(error, "it stopped with status %d: %s", code, messages);
    return code == REPLAY_NOT_PRELOADED ? RUN_NO_ALLOCATOR : RUN_FAILED;
}

static enum run_outcome run_with(const struct run_settings *settings,
                                 const struct scenario *scenario, const int *files,
                                 struct replay_result *result, GError **error)
{
    char messages[512] = "";
    int status = 0;
    if (!spawn_and_wait(settings, scenario, files, &status, error))
        return RUN_FAILED;
    if (pread(files[MESSAGES], messages, sizeof messages - 1, 0) > 0)
        g_strstrip(messages);
    if (status != 0 || pread(files[RESULT], result, sizeof *result, 0) != sizeof *result)
        return explain(settings, scenario, status, messages, error);
    if (*messages != '\0')
        print_warning("the allocator of %s printed: %s", scenario->name->str, messages);
    return RUN_DONE;
}

static enum run_outcome run_once(const struct run_settings *settings,
                                 const struct scenario *scenario, struct replay_result *result,
                                 GError **error)
{
    enum run_outcome outcome = RUN_FAILED;
    bool by_descriptor = scenario->library != NULL && strpbrk(scenario->library, " :") != NULL;
    int files[FILE_COUNT] = {
        [RESULT] = memfd_create("result", MFD_CLOEXEC),
        [MESSAGES] = memfd_create("messages", MFD_CLOEXEC),
        [LIBRARY] = by_descriptor ? open(scenario->library, O_RDONLY | O_CLOEXEC) : -1,
    };
    if (files[RESULT] < 0 || files[MESSAGES] < 0 || (by_descriptor && files[LIBRARY] < 0))
        fail_errno(error, "cannot start it");
    else
        outcome = run_with(settings, scenario, files, result, error);
    for (int i = 0; i < FILE_COUNT; i++) {
        if (files[i] >= 0)
            close(files[i]);
    }
    return outcome;
}

enum run_outcome replay_run(const struct run_settings *settings, struct scenario *scenario,
                            struct replay_result *result, GError **error)
{
    enum run_outcome outcome;
    while ((outcome = run_once(settings, scenario, result, error)) == RUN_NO_ALLOCATOR &&
           scenario_fall_back(scenario))
        g_clear_error(error);
    return outcome;
}
