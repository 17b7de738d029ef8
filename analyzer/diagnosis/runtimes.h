/* What the diagnosis knows of each language runtime: one row each. */
#ifndef ANALYZER_DIAGNOSIS_RUNTIMES_H
#define ANALYZER_DIAGNOSIS_RUNTIMES_H

#include "analyzer/query/json.h"

/* Native memory that a runtime's own code takes for the program's objects. */
struct runtime_memory {
    const char *function; /* a regular expression for one on the stack */
    const char *name;
    const char *advice; /* or NULL */
    bool is_collected;  /* the collector frees it with its object */
};

/* A runtime takes memory from the kernel, and places objects in it unseen. */
struct runtime {
    const char *name;
    const char *file;        /* a regular expression for the name of a file of its code */
    bool collected;          /* it has a garbage-collected heap */
    const char *advice;      /* how to see inside; or NULL */
    const char *fork_advice; /* how to keep pages shared after a fork; or NULL */

    /* Garbage. These are NULL where there is none to speak of. */
    const char *collect;          /* what to call to collect it now */
    const char *collect_function; /* the name of that alone */
    const char *garbage_advice;   /* how to have less of it */
    bool counts_references;       /* so only cycles wait for the collector */

    /* Of generated code: the options or variables that name it, with spaces between; or NULL. */
    const char *naming_flags;
    const char *functions_are;         /* its word for them */
    struct runtime_memory memories[4]; /* ends with an empty one */
};

/* The runtime whose code is in one of these files, rows with a `path`; or NULL. Of two in one
 * process, the earlier row is the one that runs it. */
const struct runtime *runtime_in_files(const json_t *files);

#endif
