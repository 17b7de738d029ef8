/* fragtrace inspect: has the recorder write one snapshot of a running process. */
#include <inttypes.h>

#include "analyzer/cli/command.h"
#include "common/base/install.h"
#include "common/base/output.h"
#include "common/base/units.h"

static int run(const struct arguments *arguments, GError **error)
{
    int64_t pid = 0;
    if (!parse_count(arguments->operands[0], &pid, NULL) || pid == 0 || pid > INT32_MAX) {
        fail_usage(error, "'%s' is not a pid; find one with ps or pgrep", arguments->operands[0]);
        return STATUS_ERROR;
    }
    g_autofree char *recorder = installed_path("lib/fragtrace/fragtrace-recorder", error);
    if (recorder == NULL)
        return STATUS_ERROR;
    const char *output = option_text(arguments, "output");
    g_autofree char *path = output_expand_name(output != NULL ? output : "fragtrace.%p.frag", pid);
    g_autofree char *number = g_strdup_printf("%" PRId64, pid);
    char *words[] = {recorder, "inspect", number, path, NULL};
    int status = 0;
    if (!g_spawn_sync(NULL, words, NULL, G_SPAWN_DEFAULT, NULL, NULL, NULL, NULL, &status, error) ||
        status != 0)
        return STATUS_ERROR;
    print_message("wrote %s; next: fragtrace report %s", path, path);
    return STATUS_OK;
}

const struct command inspect_command = {
    .name = "inspect",
    .summary = "Take one snapshot of a process that is not being traced",
    .usage = "PID [OPTIONS]",
    .description =
        "Reads the map, holes and resident pages of a running process from /proc, without "
        "stopping or changing it. The result is a trace with no blocks and no call "
        "stacks, which every other command accepts.",
    .examples =
        (const struct example[]){
            {"fragtrace inspect 4242 -o now.frag", "Look at process 4242"},
            {0},
        },
    .options =
        (const struct option_spec[]){
            {.name = "output",
             .letter = 'o',
             .kind = OPTION_FILE,
             .value_name = "FILE",
             .help = "Where to write; %p is the pid (default fragtrace.%p.frag)"},
            {0},
        },
    .min_operands = 1,
    .max_operands = 1,
    .run = run,
};
