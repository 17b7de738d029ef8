/* The recorder's side of the memory that it shares with one image (wire/layout.h). */
#ifndef PRELOAD_RECORDER_SERVE_RINGS_H
#define PRELOAD_RECORDER_SERVE_RINGS_H

#include "preload/recorder/serve/stacks.h"
#include "preload/wire/consumer.h"

struct ring_reader {
    struct ring_consumer ring;
    uint64_t *words; /* taken from the ring; those from `next` to `end` are still to be acted on */
    size_t next, end, capacity;
    uint64_t stamp;
    uint64_t taken_words;
    uint32_t tid;
    uint32_t id_count;
    uint32_t *stacks_by_id; /* RING_STACK_IDS of them, from the first that is given */
    struct script_path script;
    struct stack_path path;
};

struct rings {
    int fd;
    struct ring_plan plan;
    struct image_page *page;
    GPtrArray *readers; /* of the rings mapped so far */
    uint64_t mapped_bytes, clock;
    bool damaged; /* by a stray write: nothing more is read */
};

/* Makes a sparse file in memory, named after the session, whose size nobody can change. Returns its
 * first RING_HEADER_BYTES, mapped, or NULL. */
void *shared_file_create(const char *session, uint64_t size, int *fd);

bool rings_create(struct rings *rings, const char *session, uint32_t pointer_bytes, bool small);

/* Lets the process run on untraced, and frees everything. `message` may be NULL. */
void rings_close(struct rings *rings, const char *message);

/* Returns false, and marks them damaged, if the page shows a stray write. A value read from the
 * page is believed only if this passes afterwards. */
bool rings_check(struct rings *rings);

/* Maps the rings that the process has added. Returns false if its page makes no sense. */
bool rings_map_new(struct rings *rings);

/* What they take up in the process, with the resident part of their stack caches. */
struct memory_totals rings_totals(const struct rings *rings);

/* The usable bytes of all the blocks that were freed: when the rings were last read, and by now. */
uint64_t rings_freed_bytes(const struct rings *rings);
uint64_t rings_freed_bytes_now(struct rings *rings);

/* For a difference with those, which can run ahead of the records. */
static inline uint64_t at_least_zero(uint64_t difference)
{
    return difference > INT64_MAX ? 0 : difference;
}

#endif
