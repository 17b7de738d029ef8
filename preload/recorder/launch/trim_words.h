/* What `trim` prints of one process. */
#ifndef PRELOAD_RECORDER_LAUNCH_TRIM_WORDS_H
#define PRELOAD_RECORDER_LAUNCH_TRIM_WORDS_H

#include "preload/recorder/heaps/walkers.h"
#include "preload/recorder/inject/release.h"

struct trim_result {
    pid_t pid;
    struct release release;
    struct heap_release prediction;
    bool predicted, called;
};

/* A line on standard output. */
void trim_print(const struct trim_result *result, bool json);

/* Why the process was not trimmed, and what else would give its memory back, as a new string. */
char *trim_refusal(const struct trim_result *result, const struct proc *proc, const GError *cause);

#endif
