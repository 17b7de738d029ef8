#include "preload/recorder/serve/tree.h"

#include <poll.h>
#include <sys/epoll.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "preload/recorder/serve/doorbell.h"
#include "preload/recorder/serve/drain.h"

enum {
    /* A failed fork leaves no sign, and the session's last member may be an untraced daemon. */
    FORK_PATIENCE_MS = 3000,
    FORK_MEMORY_MS = 60000,
    MAX_ANCESTORS = 256,
    POLL_MS = 20,
    STAT_PARENT = 4,
    STAT_CHILD_FAULTS = 11,
};

static bool has_died(const struct tree_process *process)
{
    if (process->pidfd < 0)
        return process->dead || proc_start_time(process->proc_number) != process->start_time;
    struct pollfd state = {.fd = process->pidfd, .events = POLLIN};
    return process->dead || poll(&state, 1, 0) > 0;
}

void tree_mark_dead(struct recording *recording, struct tree_process *process)
{
    if (process->dead)
        return;
    process->dead = true;
    g_ptr_array_add(recording->dead, process);
}

static void note_child_of(struct recording *recording, uint32_t parent)
{
    for (guint i = recording->images->len; i-- > 0;) {
        const struct image *image = recording->images->pdata[i];
        if (image->number == parent && image->process != NULL) {
            image->process->has_known_child = true;
            return;
        }
    }
}

struct tree_process *tree_adopt(struct recording *recording, pid_t pid, uint32_t parent)
{
    struct tree_process *former = g_hash_table_lookup(recording->processes, GINT_TO_POINTER(pid));
    if (former != NULL)
        tree_mark_dead(recording, former);
    struct tree_process *process = g_new0(struct tree_process, 1);
    process->pid = pid;
    process->parent = parent;
    process->pidfd = (int)syscall(SYS_pidfd_open, pid, 0);
    process->proc_number = proc_number(process->pidfd, pid);
    if (parent == 0)
        process->child_faults = proc_stat_field(process->proc_number, STAT_CHILD_FAULTS);
    note_child_of(recording, parent);
    g_hash_table_insert(recording->processes, GINT_TO_POINTER(pid), process);
    struct epoll_event event = {.events = EPOLLIN, .data.ptr = process};
    if (process->pidfd < 0)
        process->start_time = proc_start_time(process->proc_number);
    if (process->pidfd < 0
            ? process->start_time == UNKNOWN
            : epoll_ctl(recording->poller, EPOLL_CTL_ADD, process->pidfd, &event) != 0)
        tree_mark_dead(recording, process);
    return process;
}

void tree_poll(struct recording *recording)
{
    static uint64_t next_ns;
    if (recording->now_ns < next_ns)
        return;
    next_ns = recording->now_ns + MILLISECONDS(POLL_MS);
    GHashTableIter processes;
    g_hash_table_iter_init(&processes, recording->processes);
    for (struct tree_process *process; g_hash_table_iter_next(&processes, NULL, (void **)&process);)
        if (process->pidfd < 0 && has_died(process))
            tree_mark_dead(recording, process);
}

static struct tree_process *find(struct recording *recording, pid_t pid)
{
    return g_hash_table_lookup(recording->processes, GINT_TO_POINTER(pid));
}

/* A pid may be in use again before its last owner has been reaped here. */
static struct tree_process *find_alive(struct recording *recording, pid_t pid)
{
    struct tree_process *process = find(recording, pid);
    return process != NULL && !has_died(process) ? process : NULL;
}

struct image *tree_image(struct recording *recording, pid_t pid)
{
    const struct tree_process *process = find_alive(recording, pid);
    return process != NULL ? process->image : NULL;
}

static void end_image(struct tree_process *process, enum trace_ended_by how, int status)
{
    monitor_finish(process->image);
    process->parent = process->image->number;
    image_end(g_steal_pointer(&process->image), how, status);
}

static void forget(struct recording *recording, struct tree_process *process)
{
    if (find(recording, process->pid) == process)
        g_hash_table_remove(recording->processes, GINT_TO_POINTER(process->pid));
    if (process->dead)
        g_ptr_array_remove(recording->dead, process);
    recording->root_ended |= process->pid == recording->options.root_pid;
    if (process->pidfd >= 0)
        close(process->pidfd);
    g_free(process->awaited_path);
    g_free(process);
}

/* The child keeps a row of its own, so that nobody takes the recording for complete. */
static void record_lost_children(struct recording *recording, struct image *image)
{
    uint32_t lost = atomic_load(&image->rings.page->lost_children);
    if (lost == image->fate.lost_children || !rings_check(&image->rings))
        return;
    pid_t pid = (pid_t)(atomic_load(&image->rings.page->lost_pid) & INT32_MAX);
    struct trace_record record = {.tag = TRACE_PROCESS, .image = *image->description};
    record.image.pid = (uint32_t)pid;
    record.image.parent = image->number;
    record.image.coverage = TRACE_COVERAGE_NONE;
    uint32_t child = image_put(image, &record);
    uint32_t others = lost - image->fate.lost_children - 1;
    g_autofree char *more =
        others > 0 ? g_strdup_printf(", and so did %u more", others) : g_strdup("");
    recording_note(
        recording, child, TRACE_NOTE_LOST_EVENTS,
        "Process %d, forked from %s, could not join the recording and ran untraced%s. Raise the "
        "limits on descriptors and address space, and keep it in the recorder's network namespace.",
        pid, image->description->command, more);
    if (child != 0)
        writer_put(recording->writer,
                   &(struct trace_record){.tag = TRACE_PROCESS_END,
                                          .process_end = {TRACE_ENDED_RUNNING, UNKNOWN, false}});
    for (guint i = 0; i < recording->forks->len; i++) {
        struct inheritance *fork = recording->forks->pdata[i];
        fork->given_up |= fork->key == image->key;
    }
    image->fate.lost_children = lost;
}

/* Go starts programs by system calls of its own. One that then loads no shim leaves only its mark
 * on the parent's accounts. */
static void note_unseen_children(struct recording *recording, const struct tree_process *process)
{
    if (process->has_known_child || atomic_load(&process->image->rings.page->has_spawned) ||
        (process->image->description->flags & TRACE_PROCESS_ATTACHED))
        return;
    uint64_t faults = proc_stat_field(process->proc_number, STAT_CHILD_FAULTS);
    if (faults != UNKNOWN && faults > process->child_faults)
        recording_note(recording, process->image->number, TRACE_NOTE_UNTRACED,
                       "Process %d ran (unknown) untraced: it started a program by a raw system "
                       "call, and that was static or had its environment cleared.",
                       process->pid);
}

void tree_review(struct recording *recording, struct image *image)
{
    record_lost_children(recording, image);
    if (image->fate.exit_status < 0 && !image->rings.damaged &&
        !atomic_load(&image->rings.page->abandoned))
        return;
    struct tree_process *process = image->process;
    if (image->fate.exit_status >= 0) {
        note_unseen_children(recording, process);
        end_image(process, TRACE_ENDED_EXIT, image->fate.exit_status);
        forget(recording, process);
    } else {
        end_image(process, TRACE_ENDED_RUNNING, -1);
    }
}

/* For an image whose threads are gone. It may turn out to have asked to exit. */
static void drain_to_the_end(struct recording *recording, struct image *image)
{
    monitor_finish(image);
    drain(image);
    monitor_finish(image);
    record_lost_children(recording, image);
}

void tree_reap(struct recording *recording, struct tree_process *process)
{
    struct image *image = process->image;
    cgroup_watch_note_death(recording);
    if (image != NULL) {
        drain_to_the_end(recording, image);
        int status = proc_wait_status(process->pidfd, process->proc_number);
        if (image->fate.exec_path != NULL) {
            process->awaited_path = g_strdup(image->fate.exec_path);
            end_image(process, TRACE_ENDED_EXEC, -1);
        } else if (status >= 0 && WIFEXITED(status)) {
            end_image(process, TRACE_ENDED_EXIT, WEXITSTATUS(status));
        } else if (status < 0 && image->fate.exit_status >= 0) {
            end_image(process, TRACE_ENDED_EXIT, image->fate.exit_status);
        } else {
            end_image(process, TRACE_ENDED_SIGNAL, status >= 0 ? 128 + WTERMSIG(status) : -1);
        }
    }
    /* The query gate/untraced takes the path from between "ran" and "untraced". */
    if (process->awaited_path != NULL)
        recording_note(recording, process->parent,
                       process->pid == recording->options.root_pid ? TRACE_NOTE_UNTRACED_ROOT
                                                                   : TRACE_NOTE_UNTRACED,
                       "Process %d ran %s untraced: it is static, setuid or built for another C "
                       "library, could not load the shim, or was killed as it started.",
                       process->pid, process->awaited_path);
    forget(recording, process);
}

static uint32_t image_with_key(struct recording *recording, uint64_t key)
{
    return GPOINTER_TO_UINT(g_hash_table_lookup(recording->keys, &key));
}

void tree_spawn(struct recording *recording, pid_t pid, const struct join_request *request)
{
    uint32_t parent = image_with_key(recording, request->parent_key);
    struct tree_process *process = find(recording, pid);
    if (parent == 0 || (process != NULL && process->image != NULL))
        return;
    if (process == NULL)
        process = tree_adopt(recording, pid, parent);
    g_clear_pointer(&process->awaited_path, g_free);
    if (request->kind == JOIN_SPAWNING)
        process->awaited_path = g_strndup(request->path, sizeof request->path);
}

static gboolean has_proc_number(void *pid, void *process, void *number)
{
    (void)pid;
    return ((const struct tree_process *)process)->proc_number == GPOINTER_TO_INT(number);
}

/* For a process started behind the shim's back, by a static program or a raw system call. */
static struct tree_process *adopt_by_ancestry(struct recording *recording, pid_t pid)
{
    int pidfd = (int)syscall(SYS_pidfd_open, pid, 0);
    uint64_t number = (uint64_t)proc_number(pidfd, pid);
    if (pidfd >= 0)
        close(pidfd);
    for (int i = 0; i < MAX_ANCESTORS; i++) {
        number = proc_stat_field((pid_t)number, STAT_PARENT);
        if (number == 0 || number == UNKNOWN)
            break;
        const struct tree_process *ancestor =
            g_hash_table_find(recording->processes, has_proc_number, GINT_TO_POINTER((int)number));
        if (ancestor != NULL && !has_died(ancestor))
            return tree_adopt(recording, pid,
                              ancestor->image != NULL ? ancestor->image->number : ancestor->parent);
    }
    return NULL;
}

/* NULL if the parent's state at the fork is not known. */
static struct inheritance *claim_inheritance(struct recording *recording,
                                             const struct join_request *request)
{
    struct image *parent = NULL;
    for (guint i = 0; i < recording->images->len && parent == NULL; i++)
        if (((struct image *)recording->images->pdata[i])->key == request->parent_key)
            parent = recording->images->pdata[i];
    if (parent != NULL)
        drain(parent);
    if (parent != NULL && monitor_holds_events(&parent->monitor)) {
        monitor_finish(parent);
        drain(parent);
    }
    for (guint i = 0; i < recording->forks->len; i++) {
        const struct inheritance *fork = recording->forks->pdata[i];
        if (fork->key == request->parent_key && fork->serial == request->fork_serial)
            return g_ptr_array_steal_index(recording->forks, i);
    }
    return parent != NULL && parent->fate.exit_status < 0 ? image_fork(parent, 0) : NULL;
}

struct tree_process *tree_admit(struct recording *recording, pid_t pid,
                                const struct join_request *request)
{
    struct tree_process *process = find_alive(recording, pid);
    if (process != NULL)
        return process;
    if (request->parent_key == 0)
        return adopt_by_ancestry(recording, pid);
    uint32_t parent = image_with_key(recording, request->parent_key);
    return parent != 0 ? tree_adopt(recording, pid, parent) : NULL;
}

struct image *tree_join(struct recording *recording, pid_t pid, const struct join_request *request,
                        enum control_status *status)
{
    struct tree_process *process = tree_admit(recording, pid, request);
    *status = process != NULL ? CONTROL_NOT_TRACED : CONTROL_DENIED;
    if (process == NULL)
        return NULL;
    if (process->image != NULL) {
        drain_to_the_end(recording, process->image);
        end_image(process, TRACE_ENDED_EXEC, -1);
    }
    g_clear_pointer(&process->awaited_path, g_free);

    bool forked = request->parent_key != 0;
    struct inheritance *inheritance = forked ? claim_inheritance(recording, request) : NULL;
    struct image *image =
        image_new(recording, pid, process->proc_number, process->parent, request, inheritance);
    if (image == NULL) {
        recording_note(recording, process->parent, TRACE_NOTE_UNTRACED_ROOT,
                       "The recorder had no room for the rings of process %d, which ran untraced. "
                       "Raise its limits on open files and file size.",
                       pid);
    } else {
        *status = CONTROL_OK;
        image->process = process;
        image->fate.incomplete = forked && (inheritance == NULL || inheritance->fork == 0);
        if (forked && inheritance == NULL)
            recording_note(recording, image->number, TRACE_NOTE_LOST_EVENTS,
                           "Process %d was cloned without fork() from one that had ended by its "
                           "first allocation, so the blocks that it inherited are unknown.",
                           pid);
    }
    g_clear_pointer(&inheritance, inheritance_free);
    return process->image = image;
}

bool tree_is_empty(struct recording *recording)
{
    bool expecting = false;
    for (guint i = recording->forks->len; i-- > 0;) {
        const struct inheritance *fork = recording->forks->pdata[i];
        uint64_t age_ns = recording->now_ns - fork->time_ns;
        expecting |= !fork->given_up && age_ns < MILLISECONDS(FORK_PATIENCE_MS);
        if (age_ns > MILLISECONDS(FORK_MEMORY_MS))
            g_ptr_array_remove_index(recording->forks, i);
    }
    return g_hash_table_size(recording->processes) == 0 &&
           !(expecting && doorbell_has_members(recording));
}
