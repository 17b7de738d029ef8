/* Memory that is not the program's to answer for, known by its native stack. */
#ifndef ANALYZER_GATE_INCIDENTAL_H
#define ANALYZER_GATE_INCIDENTAL_H

#include "analyzer/query/stack_reader.h"

/* Blocks that libc keeps, and whose size or number depends on the machine or on timing. */
bool is_incidental_leak(const struct stack *stack, int64_t blocks);

/* What a JIT compiler, or the virtual machine around it, allocates for its own purposes. */
bool is_of_jit(const struct stack *stack);

/* libc keeps locales and threads' stacks mapped, and the program has no way to release them. */
bool is_mapped_by_system(const struct stack *stack);

#endif
