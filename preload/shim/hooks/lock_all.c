#include "preload/shim/hooks/lock_all.h"

#include <sys/resource.h>

#include "preload/shim/events/channel.h"
#include "preload/shim/events/memory.h"
#include "preload/wire/sys.h"

enum { LOCK_ON_FAULT = 1 }; /* for mlock2 */

/* Under the process lock. */
static uintptr_t sought, next_start, next_end;
static uint64_t program_bytes;
static int lock_flags;

static void visit_tracer(memory_visitor *visit)
{
    tracer_memory_visit(visit);
    channels_visit_memory(visit);
}

static void unlock(const void *start, size_t bytes)
{
    SYS(munlock, start, bytes);
}

/* Keeps the lowest range that ends above `sought`. */
static void consider(const void *address, size_t bytes)
{
    uintptr_t start = page_floor((uintptr_t)address),
              end = page_ceiling((uintptr_t)address + bytes);
    if (end > sought && start < next_start) {
        next_start = start;
        next_end = end;
    }
}

/* The kernel may have merged the tracer's mappings with the program's. */
static void visit_without_tracer(uintptr_t start, uintptr_t end, memory_visitor *visit)
{
    for (sought = start; sought < end; sought = next_end) {
        next_start = next_end = end;
        visit_tracer(consider);
        if (next_start > sought)
            visit((const void *)sought, next_start - sought);
    }
}

/* A line of the map starts with "START-END ". The kernel's own page, at the top, does not count.
 * Returns false if the map cannot be read. */
static bool visit_program(memory_visitor *visit)
{
    long fd = SYS(openat, AT_FDCWD, "/proc/thread-self/maps", O_RDONLY | O_CLOEXEC), size = -1;
    uint64_t numbers[2] = {0};
    size_t field = 0;
    char text[512] = "";
    while (fd >= 0 && (size = SYS(read, fd, text, sizeof text)) > 0) {
        for (const char *at = text; at < text + size; at++) {
            if (*at == '\n') {
                if (numbers[0] <= INT64_MAX)
                    visit_without_tracer((uintptr_t)numbers[0], (uintptr_t)numbers[1], visit);
                numbers[0] = numbers[1] = field = 0;
            } else if (*at == '-' || *at == ' ') {
                field++;
            } else if (field < 2) {
                numbers[field] =
                    numbers[field] * 16 + (uint64_t)(*at <= '9' ? *at - '0' : *at - 'a' + 10);
            }
        }
    }
    if (fd >= 0)
        SYS(close, fd);
    return size == 0;
}

static void count(const void *start, size_t bytes)
{
    (void)start;
    program_bytes += bytes;
}

/* As in mlockall, a range that cannot be brought in is no failure. */
static void lock(const void *start, size_t bytes)
{
    if (lock_flags & MCL_ONFAULT)
        SYS(mlock2, start, bytes, LOCK_ON_FAULT);
    else
        SYS(mlock, start, bytes);
}

/* The kernel's test is of the whole address space, whatever is locked already. */
static long lock_piecemeal(int flags)
{
    program_bytes = 0;
    if (!visit_program(count) || program_bytes > sys_limit(RLIMIT_MEMLOCK))
        return -ENOMEM;
    if (flags & MCL_FUTURE)
        SYS(mlockall, flags & ~MCL_CURRENT);
    else if (process.locks_future)
        SYS(munlockall, 0);
    lock_flags = flags;
    visit_program(lock);
    return 0;
}

long lock_all(int flags)
{
    struct image_page *image = process.image;
    mapping_begin(image);
    long result = SYS(mlockall, flags);
    if (result == 0)
        visit_tracer(unlock);
    else if (result == -ENOMEM)
        result = lock_piecemeal(flags);
    if (result == 0)
        process.locks_future = flags & MCL_FUTURE;
    mapping_end(image);
    return result;
}
