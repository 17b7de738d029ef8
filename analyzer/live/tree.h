/* Reads the counters of every process of a recording, and finds the recording that replaces it when
 * the service restarts. */
#ifndef ANALYZER_LIVE_TREE_H
#define ANALYZER_LIVE_TREE_H

#include "analyzer/live/target.h"
#include "analyzer/query/json.h"

struct live_tree;

/* `name` is what the user called the target, or NULL if that was a pid. */
struct live_tree *live_tree_new(const struct target *target, const char *name);
void live_tree_free(struct live_tree *tree);

/* A new object with the keys of `top --tree --json`. It has no processes if the recording has
 * ended, or after an error. Rates cover the time since the last call. */
json_t *live_tree_read(struct live_tree *tree, GError **error);

/* Once the recording or its command has ended, moves on to a later recording of the service, if
 * there is one: of a process with that name, or for a pid, with the same command line. */
void live_tree_follow_restart(struct live_tree *tree);

#endif
