/* Turns return addresses into the trace's frames. A frame is a place in a module, so it is the same
 * in every process and after the module is loaded again elsewhere. */
#ifndef PRELOAD_RECORDER_OBSERVE_FRAMES_H
#define PRELOAD_RECORDER_OBSERVE_FRAMES_H

#include "preload/recorder/observe/code_map.h"
#include "preload/recorder/observe/perf_map.h"

/* The code of one process image. */
struct code_space {
    struct code_map *map;
    uint32_t process;
    struct perf_map *generated; /* names its frames that are in no module */
};

struct cached_frame {
    uint64_t address;
    uint32_t serial, frame;
};

enum { FRAME_CACHE_BITS = 16 };

struct frames {
    struct cached_frame cache[1 << FRAME_CACHE_BITS];
    GHashTable *by_place;
    struct writer *writer;
};

void frames_init(struct frames *frames, struct writer *writer);
uint32_t frames_intern(struct frames *frames, struct code_space *space, uint64_t address);

static inline struct cached_frame *frames_slot(struct frames *frames, uint64_t address)
{
    return &frames->cache[(address ^ address >> FRAME_CACHE_BITS) % (1 << FRAME_CACHE_BITS)];
}

/* Writes the frame's definition the first time. 0 past the trace's limit. */
static inline uint32_t frames_find(struct frames *frames, struct code_space *space, uint32_t serial,
                                   uint64_t address)
{
    const struct cached_frame *cached = frames_slot(frames, address);
    if (G_LIKELY(cached->address == address && cached->serial == serial))
        return cached->frame;
    return frames_intern(frames, space, address);
}

#endif
