/* `fragtrace trim`: predicts what a process's allocator can give back, and has it do so. */
#ifndef PRELOAD_RECORDER_LAUNCH_TRIM_H
#define PRELOAD_RECORDER_LAUNCH_TRIM_H

/* `words` is PID INTERVAL_NS LEAST_BYTES, and then any of tree, dry-run and json. With an interval
 * of 0 it trims once. Returns the exit status. */
int trim(char **words);

#endif
