#include "preload/recorder/launch/inspect.h"

#include <errno.h>
#include <string.h>

#include "common/base/error.h"
#include "preload/recorder/launch/trace_output.h"
#include "preload/recorder/observe/description.h"
#include "preload/recorder/observe/snapshot.h"

static struct join_request guess_request(const struct map *map)
{
    static const struct {
        const char *file, *family;
    } allocators[] = {{"/libc.so", "glibc"},
                      {"/libjemalloc", "jemalloc"},
                      {"/libtcmalloc", "tcmalloc"},
                      {"/libmimalloc", "mimalloc"}};
    struct join_request request = {
        .flags = TRACE_PROCESS_INSPECTED,
        .pointer_bytes = map->regions[map->count - 1].end > UINT32_MAX ? 8 : 4,
    };
    for (size_t kind = 0; kind < G_N_ELEMENTS(allocators); kind++) {
        for (size_t i = 0; i < map->count; i++) {
            if (strstr(map->regions[i].path, allocators[kind].file) == NULL)
                continue;
            g_strlcpy(request.allocator, allocators[kind].family, sizeof request.allocator);
            g_strlcpy(request.path, map->regions[i].path, sizeof request.path);
        }
    }
    return request;
}

static bool write_trace(pid_t pid, const struct proc *proc, const struct snapshot *snapshot,
                        const char *path, GError **error)
{
    int fd = trace_output_create(path, error);
    if (fd < 0)
        return false;
    struct writer *writer = writer_new(fd, pid, "");
    struct join_request request = guess_request(snapshot->map);
    struct trace_process *description = description_new(proc, &request);
    description->pid = (uint32_t)pid;
    writer_put(writer, &(struct trace_record){.tag = TRACE_PROCESS, .image = *description});
    description_release(description);
    snapshot_write(snapshot, writer, proc, TRACE_SNAPSHOT_END, NULL);
    writer_put(writer,
               &(struct trace_record){.tag = TRACE_PROCESS_END,
                                      .process_end = {TRACE_ENDED_RUNNING, UNKNOWN, false}});
    int cause = writer_finish(writer, "inspect");
    return cause == 0 || fail(error, "cannot write %s: %s; make room or choose another place", path,
                              g_strerror(cause));
}

bool inspect(pid_t pid, const char *path, GError **error)
{
    struct proc proc;
    struct snapshot snapshot;
    proc_open(&proc, pid);
    snapshot_take_untraced(&snapshot, &proc);
    snapshot.flags |= TRACE_SNAPSHOT_SETTLED;
    bool done = false;
    if (proc.error == ENOENT || proc.error == ESRCH)
        fail(error, "there is no process %d; find the right pid with ps or pgrep", pid);
    else if (proc.error != 0)
        fail(error, "cannot read the memory map of process %d: %s; run as its user, or as root",
             pid, g_strerror(proc.error));
    else if (snapshot.map == NULL || snapshot.map->count == 0)
        fail(error,
             "process %d has no memory: it has exited, or is a kernel thread; name a "
             "running program",
             pid);
    else
        done = write_trace(pid, &proc, &snapshot, path, error);
    snapshot_clear(&snapshot);
    proc_close(&proc);
    return done;
}
