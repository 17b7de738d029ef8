/* fragtrace mark */
#include "analyzer/cli/command.h"
#include "analyzer/live/target.h"
#include "common/base/units.h"

/* A snapshot of hundreds of gigabytes takes seconds. */
enum { TIMEOUT_MS = 60 * 1000 };

static int run(const struct arguments *arguments, GError **error)
{
    const char *label = arguments->operands[1];
    struct control_request request = {.kind = option_given(arguments, "tree") ? CONTROL_MARK_TREE
                                                                              : CONTROL_MARK};
    struct control_reply reply;
    struct target target;

    if (*label == '\0' || strlen(label) >= sizeof request.label) {
        fail_usage(error, "a label has from 1 to %s bytes",
                   human_count(sizeof request.label - 1).text);
        return STATUS_ERROR;
    }
    g_strlcpy(request.label, label, sizeof request.label);
    if (!target_find(arguments->operands[0], option_given(arguments, "tree"), &target, error) ||
        !target_call(&target, &request, &reply, TIMEOUT_MS, error))
        return STATUS_ERROR;
    return STATUS_OK;
}

const struct command mark_command = {
    .name = "mark",
    .summary = "Take a labelled snapshot of a running traced process",
    .usage = "[--tree] PID|NAME LABEL",
    .description = "Marks a phase of a program that does not call fragtrace_mark() itself, and "
                   "returns once the snapshot is taken. Other commands find it with --at LABEL. "
                   "Use one label for each round of a repeated test, and the growth view shows "
                   "which sites keep growing.",
    .options =
        (const struct option_spec[]){
            {.name = "tree", .help = "Mark every traced process of the same recording"},
            {0},
        },
    .examples =
        (const struct example[]){
            {"fragtrace mark 4242 warmed-up", "Mark process 4242"},
            {"fragtrace mark redis-server round", "Mark the one traced process of that name"},
            {"fragtrace mark --tree 4242 loaded", "Mark a server and all its workers"},
            {0},
        },
    .min_operands = 2,
    .max_operands = 2,
    .run = run,
};
