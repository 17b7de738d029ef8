/* How much memory this process can take without pushing others out. */
#ifndef ANALYZER_WHATIF_AVAILABLE_H
#define ANALYZER_WHATIF_AVAILABLE_H

#include <stdint.h>

/* The least of MemAvailable and the room in each enclosing cgroup; INT64_MAX if none is known. */
int64_t available_memory_bytes(void);

#endif
