/* Catches peaks of resident memory that last only until a release, which sampling would miss. */
#ifndef PRELOAD_SHIM_EVENTS_PEAK_H
#define PRELOAD_SHIM_EVENTS_PEAK_H

enum { PEAK_RELEASE_BYTES = 256 << 10 };

/* Called as each process image joins. */
void peak_prepare(void);

/* Called before a release of PEAK_RELEASE_BYTES or more, and before a thread ends. If the resident
 * size may be at a new high, waits for the recorder to look; while another thread waits, only if it
 * has risen by half. */
void peak_before_release(void);

#endif
