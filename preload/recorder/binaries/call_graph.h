/* The functions of a 64-bit executable, and which of them call or jump to which. Their bounds come
 * from its unwind tables and symbols, so a stripped file has them too. A function is named by its
 * address in the file, and is decoded when it is first reached. */
#ifndef PRELOAD_RECORDER_BINARIES_CALL_GRAPH_H
#define PRELOAD_RECORDER_BINARIES_CALL_GRAPH_H

#include <glib.h>
#include <stdbool.h>

#include "common/system/functions.h"

typedef struct call_graph CallGraph;

/* `elf` must have been mapped, and must outlive the graph. */
CallGraph *call_graph_new(Elf *elf, const struct functions *symbols);
void call_graph_free(CallGraph *graph);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(CallGraph, call_graph_free)

/* The code from `address` to the next function, with its `size`; NULL if that is not code. */
const uint8_t *call_graph_code(const CallGraph *graph, uint64_t address, size_t *size);

/* The functions that this one calls or jumps into directly, as uint64_t. The graph owns them. */
const GArray *call_graph_callees(CallGraph *graph, uint64_t function);

/* Those that call or jump to this one from afar, in a new array. It reads all the code. */
GArray *call_graph_callers(CallGraph *graph, uint64_t function);

/* Whether a function that has been decoded branches to an address above `start` and below `end`. */
bool call_graph_branches_into(const CallGraph *graph, uint64_t start, uint64_t end);

#endif
