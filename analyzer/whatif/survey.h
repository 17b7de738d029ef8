/* The pass before planning, for what a trace tells only after the fact. */
#ifndef ANALYZER_WHATIF_SURVEY_H
#define ANALYZER_WHATIF_SURVEY_H

#include "analyzer/whatif/large_blocks.h"
#include "common/trace/file.h"

struct ancestor {
    uint32_t process;
    uint32_t fork; /* at which the next one branches off; 0 for the last */
};

/* Teaches `blocks` how full the process's large blocks are. Returns a new array of struct ancestor:
 * the images whose heap the process inherited, oldest first, and then the process itself. */
GArray *survey_trace(struct trace_file *file, uint32_t process, struct large_blocks *blocks);

#endif
