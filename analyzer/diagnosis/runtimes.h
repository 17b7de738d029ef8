/* What the diagnosis knows of each language runtime: one row each. */
#ifndef ANALYZER_DIAGNOSIS_RUNTIMES_H
#define ANALYZER_DIAGNOSIS_RUNTIMES_H

#include <stdbool.h>

/* A runtime takes memory from the kernel, and places objects in it unseen. */
struct runtime {
    const char *name;
    const char *file;        /* a regular expression for the name of a file of its code */
    bool collected;          /* it has a garbage-collected heap */
    const char *advice;      /* how to see inside; or NULL */
    const char *fork_advice; /* how to keep pages shared after a fork; or NULL */
};

/* The runtime whose code is in this file, or NULL. Of two in one process, the earlier row is the
 * one that runs it. */
const struct runtime *runtime_in_file(const char *path);

#endif
