/* Names the holders of a CPython process's blocks as its code does: app.cache -> dict -> Session.
 *
 * A block belongs to the nearest global that leads to it, or else to the nearest variable of a
 * running function. Weak references and the collector's lists hold nothing. What only cycles hold
 * is found as the collector finds it, by reference counts. The pointer scan gets the rest.
 */
#ifndef PRELOAD_RECORDER_HEAPS_PYTHON_HOLDERS_H
#define PRELOAD_RECORDER_HEAPS_PYTHON_HOLDERS_H

#include "common/scan/scan.h"
#include "preload/recorder/heaps/python_objects.h"

/* scan_run, with those names unless `python` is NULL. The input's blocks need not include
 * pymalloc's: paths lead through those all the same. */
struct scan_result *python_scan(struct python *python, const struct scan_input *input);

#endif
