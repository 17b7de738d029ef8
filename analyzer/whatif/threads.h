/* Gives each recorded thread a worker, and writes the steps that switch to and end workers.
 *
 * Exits matter: a thread's cache and arena pin memory until then. A thread's clean-up follows the
 * record of its end, so its worker exits only when another thread next runs. */
#ifndef ANALYZER_WHATIF_THREADS_H
#define ANALYZER_WHATIF_THREADS_H

#include <stdbool.h>

#include "analyzer/whatif/writer.h"

struct replay_threads;

/* `writer` must outlive the result. */
struct replay_threads *replay_threads_new(struct script_writer *writer);
void replay_threads_free(struct replay_threads *threads);

/* Makes the next steps that thread's. An ended thread that only frees is not started again. */
void replay_threads_enter(struct replay_threads *threads, uint32_t id, bool only_frees);

void replay_threads_end(struct replay_threads *threads, uint32_t id);

/* Ends the workers of the threads that have ended. */
void replay_threads_settle(struct replay_threads *threads);

/* That thread forks, and becomes the first thread of the child. */
void replay_threads_fork(struct replay_threads *threads, uint32_t id);

/* How many workers the script needs. */
uint32_t replay_threads_count(const struct replay_threads *threads);

/* The current thread allocates. */
void replay_threads_note_allocation(struct replay_threads *threads, uint64_t time_ns,
                                    uint64_t size_bytes);

/* How many threads allocated side by side, if they did so for much of the memory; else 0. */
uint32_t replay_threads_racing(const struct replay_threads *threads);

#endif
