/* The evidence that live blocks are only garbage, which awaits a runtime's collector. */
#ifndef ANALYZER_DIAGNOSIS_GARBAGE_H
#define ANALYZER_DIAGNOSIS_GARBAGE_H

#include "analyzer/diagnosis/moment.h"

/* A new array of {stack_id, bytes}. A scan is exact. Without one, a stack's blocks count if they
 * have piled up since the collector last freed about as many of them. */
json_t *garbage_stacks(const struct moment *moment);
int64_t garbage_bytes(const struct moment *moment);

/* What the runtime's own code made a stack's blocks for; or NULL. */
const struct runtime_memory *runtime_memory_of(const struct moment *moment, int64_t stack_id);

#endif
