/* The live figures of an image's annotated pools, for `fragtrace top`. */
#ifndef PRELOAD_RECORDER_SERVE_POOLS_H
#define PRELOAD_RECORDER_SERVE_POOLS_H

#include <glib.h>

#include "preload/wire/records.h"
#include "schema/control.h"

/* Empty, or what a child of `parent` inherits. Release it with g_tree_unref. */
GTree *pools_new(GTree *parent);

/* `call` is untrusted. */
void pools_apply(GTree *pools, const struct ring_pool *call);

/* Lists the pools with the most capacity. */
void pools_read(GTree *pools, struct control_counters *counters);

#endif
