/* Lets the recorder sleep until a traced thread, a descriptor or a signal needs it.
 *
 * Traced processes keep no descriptor, so they wake it through a futex in the session page, which
 * cannot be polled. A second thread therefore watches the descriptors, and rings the same bell.
 */
#ifndef PRELOAD_RECORDER_SERVE_DOORBELL_H
#define PRELOAD_RECORDER_SERVE_DOORBELL_H

#include "preload/recorder/serve/recording.h"

/* Creates the session page and the poller, and starts to watch. SIGINT, SIGTERM and SIGHUP become
 * requests to stop. Returns false, with errno set, on failure. */
bool doorbell_install(struct recording *recording);

/* Whether any process has the session page mapped, as a forked child has before it joins. */
bool doorbell_has_members(struct recording *recording);

/* Read before a round; a ring after that cuts the next sleep short. */
uint32_t doorbell_count(const struct recording *recording);
void doorbell_sleep(const struct recording *recording, uint32_t count, long milliseconds);

/* Whether the poller has events. Once they are handled, doorbell_rearm resumes the watch. */
bool doorbell_has_events(void);
void doorbell_rearm(void);

bool doorbell_interrupted(void);

/* Under a supervisor, only SIGINT interrupts. This says whether the service has been told to end.
 */
bool doorbell_terminated(void);

#endif
