/* fragtrace inspect: has the recorder write one snapshot of a running process, or of a core. */
#include <inttypes.h>
#include <sys/wait.h>

#include "analyzer/cli/recording.h"
#include "common/base/install.h"
#include "common/base/units.h"

/* The core's path, or the pid. */
static char *source_of(const struct arguments *arguments, GError **error)
{
    const char *core = option_text(arguments, "core"), *operand = arguments->operands[0];
    int64_t pid = 0;
    if ((core != NULL) == (operand != NULL))
        fail_usage(error, "give either a PID or --core FILE");
    else if (core != NULL && option_given(arguments, "tree"))
        fail_usage(error, "a core holds one process; leave out --tree");
    else if (core != NULL)
        return g_strdup(core);
    else if (!parse_count(operand, &pid, NULL) || pid == 0 || pid > INT32_MAX)
        fail_usage(error,
                   "'%s' is not a pid; find one with ps or pgrep, or name a core with --core",
                   operand);
    else if (option_given(arguments, "holders") && !option_given(arguments, "heap"))
        fail_usage(error,
                   "--holders needs the blocks; add --heap, which stops the process briefly");
    else
        return g_strdup_printf("%" PRId64, pid);
    return NULL;
}

static int run(const struct arguments *arguments, GError **error)
{
    g_autofree char *source = source_of(arguments, error);
    if (source == NULL)
        return STATUS_ERROR;
    g_autofree char *recorder = installed_path("lib/fragtrace/fragtrace-recorder", error);
    if (recorder == NULL)
        return STATUS_ERROR;
    const char *output = option_text(arguments, "output");
    g_autofree char *keep = g_strconcat("keep=", option_text(arguments, "keep"), NULL);
    g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
    g_strv_builder_add_many(builder, recorder, "inspect", output != NULL ? output : "",
                            option_given(arguments, "keep") ? keep : NULL, NULL);
    g_strv_builder_add_many(builder, "--",
                            option_given(arguments, "core")   ? "core"
                            : option_given(arguments, "heap") ? "heap"
                                                              : "map",
                            source, option_given(arguments, "holders") ? "holders" : "",
                            option_given(arguments, "tree") ? "tree" : "", NULL);
    g_auto(GStrv) words = g_strv_builder_end(builder);
    int status = 0;
    if (!g_spawn_sync(NULL, words, NULL, G_SPAWN_CHILD_INHERITS_STDIN, NULL, NULL, NULL, NULL,
                      &status, error))
        return STATUS_ERROR;
    if (WIFSIGNALED(status))
        fail(error, "the inspection was ended by signal %d; if memory ran out, free some",
             WTERMSIG(status));
    return status == 0 ? STATUS_OK : STATUS_ERROR;
}

const struct command inspect_command = {
    .name = "inspect",
    .summary = "Take one snapshot of a process that is not being traced, or of a core",
    .usage = "PID [OPTIONS]\n--core FILE [OPTIONS]",
    .description =
        "Reads the map, holes and resident pages of a running process from /proc, without "
        "stopping or changing it. With --heap or --core it also finds the blocks of its heap, "
        "under glibc, jemalloc, tcmalloc or mimalloc. "
        "The result is a trace with no call stacks, which every other command accepts.",
    .examples =
        (const struct example[]){
            {"fragtrace inspect 4242 --heap -o now.frag",
             "See what fills the heap of process 4242"},
            {"fragtrace inspect --tree 4242", "See a server with all its workers"},
            {"fragtrace inspect --core core.4242 --holders",
             "The same from its core, with who holds it"},
            {0},
        },
    .options =
        (const struct option_spec[]){
            {.name = "heap", .help = "Stop the process for a moment, and walk its heap"},
            {.name = "tree", .help = "Also take each of its descendants, and their total"},
            {.name = "core",
             .kind = OPTION_FILE,
             .value_name = "FILE",
             .help = "Walk the heap in this core, from the kernel or gdb"},
            {.name = "holders",
             .help = "Also scan for pointers, to find lost blocks and what holds the rest"},
            {.name = "output",
             .letter = 'o',
             .kind = OPTION_FILE,
             .value_name = "FILE",
             .help = "Where to write; %p is the pid (default fragtrace.%p.frag)"},
            KEEP_OPTION,
            {0},
        },
    .max_operands = 1,
    .run = run,
};
