/* A file of code that traced processes have mapped: its identity, layout and function names.
 *
 * The file is opened as soon as it is seen, since it may be deleted before a name is needed, and is
 * read rather than mapped, since it may be truncated. One module serves every process that maps it.
 */
#ifndef PRELOAD_RECORDER_OBSERVE_MODULE_H
#define PRELOAD_RECORDER_OBSERVE_MODULE_H

#include "common/system/proc.h"
#include "common/system/regions.h"
#include "common/trace/writer.h"

struct module;

/* The module behind an executable region. Never NULL: a file that cannot be opened has no names.
 * Each call is matched by one of module_release. */
struct module *module_acquire(const struct proc *proc, const struct region *region);
struct module *module_share(struct module *module);
void module_release(struct module *module);

/* What to subtract from an address in that region to get the module's own address. */
uint64_t module_bias(const struct module *module, const struct region *region);

/* Each returns a number in the trace, and writes the definition the first time. */
uint32_t module_number(struct module *module, struct writer *writer);
/* 0 if no function covers `address`. */
uint32_t module_symbol(struct module *module, struct writer *writer, uint64_t address);

#endif
