/* Runs the replayer, in a child process, under one scenario. */
#ifndef ANALYZER_WHATIF_RUN_H
#define ANALYZER_WHATIF_RUN_H

#include "analyzer/whatif/scenario.h"
#include "analyzer/whatif/script.h"

struct run_settings {
    const char *replayer; /* its path */
    int script_fd;
    int64_t idle_ms, max_resident_bytes;
    int64_t timeout_ns; /* 0 for none */
    bool real_time;
};

enum run_outcome { RUN_DONE, RUN_NO_ALLOCATOR, RUN_FAILED };

/* Sets `result` for RUN_DONE, and `error` otherwise. The child inherits no allocator setting.
 * The scenario is left with the library that was found. */
enum run_outcome replay_run(const struct run_settings *settings, struct scenario *scenario,
                            struct replay_result *result, GError **error);

#endif
