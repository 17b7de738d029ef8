/* fragtrace-replay: carries out a script against whichever allocator is loaded, and measures it.
 * It links libc alone and allocates nothing for itself. See analyzer/replay/script.h. */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "analyzer/whatif/child/heap_apart.h"
#include "analyzer/whatif/child/own_memory.h"
#include "analyzer/whatif/child/workers.h"
#include "schema/trace_codec.h"

enum { CHECK_LIMIT_EVERY_BYTES = 16 << 20 };

struct slot {
    char *block;
    uint64_t size_bytes : 63;
    uint64_t apart : 1;
};

/* Only the worker whose turn it is uses this. */
static struct {
    const uint8_t *next, *end;
    struct slot *slots;
    uint64_t flags, idle_ms, max_resident_bytes;
    uint64_t page_bytes, unchecked_bytes;
    uint64_t due_ms; /* on the monotonic clock */
} replay;

static struct {
    void *(*malloc)(size_t), *(*calloc)(size_t, size_t), *(*realloc)(void *, size_t);
    int (*posix_memalign)(void **, size_t, size_t);
    void (*free)(void *);
} allocator = {malloc, calloc, realloc, posix_memalign, free};

static uint64_t field(void)
{
    uint64_t value = 0;
    replay.next = trace_get_varint(replay.next, replay.end, &value);
    if (replay.next == NULL) {
        errno = EINVAL;
        give_up("reading the script");
    }
    return value;
}

static uint64_t now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000 + (uint64_t)now.tv_nsec / 1000000;
}

static void sleep_until(uint64_t due_ms)
{
    struct timespec due = {(time_t)(due_ms / 1000), (long)(due_ms % 1000) * 1000000};
    while (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &due, NULL) == EINTR)
        continue;
}

static void check_limit(void)
{
    replay.unchecked_bytes = 0;
    if (process_resident_bytes() > replay.max_resident_bytes)
        _exit(REPLAY_OVER_LIMIT);
}

/* Writes to each page of the range. */
static void touch(char *start, uint64_t size_bytes)
{
    for (char *end = start + size_bytes; start < end;) {
        uint64_t rest = replay.page_bytes - ((uintptr_t)start & (replay.page_bytes - 1));
        *(volatile char *)start = 1;
        replay.unchecked_bytes += rest < size_bytes ? rest : size_bytes;
        if (replay.unchecked_bytes > CHECK_LIMIT_EVERY_BYTES)
            check_limit();
        start += rest;
    }
}

static void release(struct slot slot)
{
    if (slot.apart)
        heap_apart_free(slot.block, slot.size_bytes);
    else
        allocator.free(slot.block);
}

static void *call_allocator(enum script_step step, size_t size_bytes, size_t alignment)
{
    void *block = NULL;
    if (step == STEP_CALLOC)
        return allocator.calloc(1, size_bytes);
    if (step != STEP_ALIGNED || alignment < sizeof block)
        return allocator.malloc(size_bytes);
    return allocator.posix_memalign(&block, alignment, size_bytes) == 0 ? block : NULL;
}

static void allocate(enum script_step step, bool apart)
{
    struct slot *slot = &replay.slots[field()];
    struct slot old = *slot;
    size_t size_bytes = field();
    size_t alignment = step == STEP_ALIGNED ? (size_t)1 << field() : 0;
    bool resizing = step == STEP_REALLOC;
    bool moving = resizing && (apart || old.apart);

    *slot = (struct slot){.size_bytes = size_bytes, .apart = apart};
    if (apart)
        slot->block = heap_apart_allocate(size_bytes);
    else if (resizing && !moving)
        slot->block = allocator.realloc(old.block, size_bytes > 0 ? size_bytes : 1);
    else
        slot->block = call_allocator(step, size_bytes, alignment);
    if (slot->block == NULL)
        _exit(REPLAY_ALLOCATION_FAILED);
    if (moving)
        release(old);
    if (size_bytes < SCRIPT_LARGE_BYTES)
        touch(slot->block, size_bytes);
}

static void touch_large_block(void)
{
    char *start = replay.slots[field()].block;
    start += field();
    touch(start, field());
}

_Noreturn static void finish(void)
{
    sleep_until(now_ms() + replay.idle_ms);
    if (replay.flags & REPLAY_TRIM)
        malloc_trim(0);
    struct replay_result result = measure_allocator();
    result.by_own_names = allocator.malloc != malloc;
    if (write(REPLAY_RESULT_FD, &result, sizeof result) != sizeof result)
        give_up("writing the result");
    _exit(REPLAY_DONE);
}

/* Every worker runs this. It returns when the worker is to exit. */
static void run_steps(void)
{
    while (replay.next < replay.end) {
        uint8_t byte = *replay.next++;
        enum script_step step = byte & ~STEP_CHOSEN;
        switch (step) {
        case STEP_FREE:
            release(replay.slots[field()]);
            break;
        case STEP_TOUCH:
            touch_large_block();
            break;
        case STEP_TRIM:
            malloc_trim(0);
            break;
        case STEP_SWITCH:
            if (!workers_switch(field()))
                return;
            break;
        case STEP_EXIT:
            workers_end(field());
            break;
        case STEP_FORK:
            workers_fork();
            break;
        case STEP_TIME:
            replay.due_ms += field();
            if (replay.flags & REPLAY_REAL_TIME)
                sleep_until(replay.due_ms);
            break;
        default:
            allocate(step, (byte & STEP_CHOSEN) && (replay.flags & REPLAY_ISOLATE));
        }
    }
    finish();
}

/* The loader only warns about a library that it cannot preload. */
static bool malloc_is_libcs(void)
{
    Dl_info found, libc;
    return dladdr(dlsym(RTLD_NEXT, "malloc"), &found) &&
           dladdr(dlsym(RTLD_NEXT, "gnu_get_libc_version"), &libc) &&
           found.dli_fbase == libc.dli_fbase;
}

/* Some builds of mimalloc, conda-forge's among them, do not replace malloc. */
static bool use_mimallocs_names(void)
{
    allocator.malloc = (void *(*)(size_t))dlsym(RTLD_NEXT, "mi_malloc");
    allocator.calloc = (void *(*)(size_t, size_t))dlsym(RTLD_NEXT, "mi_calloc");
    allocator.realloc = (void *(*)(void *, size_t))dlsym(RTLD_NEXT, "mi_realloc");
    allocator.posix_memalign =
        (int (*)(void **, size_t, size_t))dlsym(RTLD_NEXT, "mi_posix_memalign");
    allocator.free = (void (*)(void *))dlsym(RTLD_NEXT, "mi_free");
    return allocator.malloc && allocator.calloc && allocator.realloc && allocator.posix_memalign &&
           allocator.free;
}

/* If memory runs out after all, the kernel should pick this process and not the user's service. */
static void be_expendable(void)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    int fd = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);
    if (fd >= 0) {
        ssize_t ignored = write(fd, "1000", 4);
        (void)ignored;
        close(fd);
    }
}

static const struct script_header *map_script(void)
{
    struct stat status;
    if (fstat(STDIN_FILENO, &status) != 0)
        give_up("reading the script");
    const uint8_t *script = mmap(NULL, status.st_size, PROT_READ, MAP_PRIVATE, STDIN_FILENO, 0);
    if (script == MAP_FAILED)
        give_up("mapping the script");
    replay.next = script + sizeof(struct script_header);
    replay.end = script + status.st_size;
    return (const struct script_header *)script;
}

int main(int argc, char **argv)
{
    if (argc != REPLAY_ARGUMENT_COUNT) {
        fputs("fragtrace-replay is a part of 'fragtrace whatif'; run that instead\n", stderr);
        return REPLAY_BROKEN;
    }
    if (getenv("LD_PRELOAD") != NULL && malloc_is_libcs() && !use_mimallocs_names())
        return REPLAY_NOT_PRELOADED;
    be_expendable();
    replay.flags = strtoull(argv[REPLAY_ARGUMENT_FLAGS], NULL, 10);
    replay.idle_ms = strtoull(argv[REPLAY_ARGUMENT_IDLE_MS], NULL, 10);
    replay.max_resident_bytes = strtoull(argv[REPLAY_ARGUMENT_MAX_RESIDENT_BYTES], NULL, 10);
    replay.page_bytes = (uint64_t)getpagesize();
    replay.due_ms = now_ms();

    const struct script_header *header = map_script();
    replay.slots = own_table(header->slots * sizeof *replay.slots);
    workers_init(header->workers, run_steps);
    run_steps();
    return REPLAY_BROKEN;
}
