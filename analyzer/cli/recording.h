/* What the commands that write a trace share: passing their options on to the recorder. */
#ifndef ANALYZER_CLI_RECORDING_H
#define ANALYZER_CLI_RECORDING_H

#include "analyzer/cli/command.h"

/* clang-format off */
#define KEEP_OPTION \
    {.name = "keep", .kind = OPTION_COUNT, .value_name = "N", \
     .help = "Keep N earlier traces of that name, as FILE.1 and so on (default 1)"}

#define RECORDING_OPTIONS \
    {.name = "output", .letter = 'o', .kind = OPTION_FILE, .value_name = "FILE", \
     .help = "Where to write; %p is the pid (default fragtrace.%p.frag)"}, \
    KEEP_OPTION, \
    {.name = "max-size", .kind = OPTION_SIZE, .value_name = "SIZE", \
     .help = "Finish the trace at about this size; the program runs on"}, \
    {.name = "window", .kind = OPTION_SIZE, .value_name = "SIZE", \
     .help = "Keep about this much of the latest events, and a checkpoint"}, \
    {.name = "duration", .kind = OPTION_TIME, .value_name = "TIME", \
     .help = "Finish the trace after this long; the program runs on"}, \
    {.name = "sample", .kind = OPTION_COUNT, .value_name = "N", \
     .help = "Record the blocks on one page in N, such as 64, and estimate the rest"}, \
    {.name = "no-scripts", .help = "Leave out the frames of Python, Ruby, PHP and Perl"}
/* clang-format on */

/* Runs the recorder in place of this process, with these words. Returns only on failure. */
void run_recorder(const char *const *words, GError **error);

/* The same for a mode that writes a trace, with `subject` after the settings. */
void become_recorder(const struct arguments *arguments, const char *mode,
                     const char *const *subject, GError **error);

#endif
