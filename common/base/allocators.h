/* Looks up allocators' descriptors, and reads and changes the variables that tune them. */
#ifndef COMMON_BASE_ALLOCATORS_H
#define COMMON_BASE_ALLOCATORS_H

#include "schema/allocators.h"

/* Each gives NULL for one that is not known. `name` may be NULL. */
const struct allocator_descriptor *allocator_named(const char *name);
const struct allocator_descriptor *allocator_of_library(const char *path);
const struct allocator_modifier *allocator_modifier(const struct allocator_descriptor *allocator,
                                                    const char *name);

/* What holds for the release in the library at `path`, which is NULL for one that is linked in. */
const struct allocator_release *allocator_release(const struct allocator_descriptor *allocator,
                                                  const char *path);

/* Whether NAME=VALUE from an environment tunes an allocator. */
bool is_allocator_setting(const char *entry);

/* Where JEMALLOC_VARIABLE starts in NAME=VALUE, if NAME ends with it; else NULL. */
const char *without_jemalloc_prefix(const char *entry);

/* Below, `settings` is a process's variables, one NAME=VALUE a line, or NULL. */

/* Whether they match a regular expression, whatever the case. */
bool settings_match(const char *settings, const char *pattern);

/* Whether the process already runs as `setting` would have it. */
bool allocator_setting_is_applied(const struct allocator_setting *setting, const char *settings);

/* What to put in the environment for an allocator_setting's `value`: one or more NAME=VALUE. A list
 * keeps the options that the process had. The caller frees it. */
char *allocator_assignment(const struct allocator_descriptor *allocator, const char *settings,
                           const char *value);

#endif
