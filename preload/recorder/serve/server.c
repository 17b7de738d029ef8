#include "preload/recorder/serve/server.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "preload/recorder/binaries/linked_allocator.h"
#include "preload/recorder/serve/drain.h"
#include "preload/recorder/serve/scanner.h"
#include "preload/recorder/serve/tree.h"

union request {
    struct control_request control;
    struct join_request join;
};

/* Less than `top` waits for an answer: behind a long scan, old figures are better than none. */
enum { LONGEST_POSTPONEMENT_MS = 3000 };

struct postponed {
    int fd;
    uint64_t since_ns;
    struct control_request request;
};

static void watch(const struct server *server, int fd)
{
    struct epoll_event event = {.events = EPOLLIN};
    epoll_ctl(server->recording->poller, EPOLL_CTL_ADD, fd, &event);
}

void server_init(struct server *server, struct recording *recording)
{
    *server = (struct server){recording, g_array_new(FALSE, FALSE, sizeof(int)),
                              g_array_new(FALSE, FALSE, sizeof(int)), G_QUEUE_INIT,
                              dup(recording->options.listener)};
    watch(server, recording->options.listener);
}

/* Objects are sampled for the sake of their lines, so not without script frames. Any process
 * gets a rate, since it may load Python later. */
static uint16_t choose_object_rate(const struct settings *settings,
                                   const struct join_request *request)
{
    enum { DEFAULT_RATE = 16 };
    if (request->flags & TRACE_PROCESS_BLOCKS_HIDDEN)
        return 0;
    if (settings->objects || settings->no_scripts)
        return settings->objects ? 1 : 0;
    return settings->sample >= TRACE_MAX_OBJECT_WEIGHT ? TRACE_MAX_OBJECT_WEIGHT : DEFAULT_RATE;
}

static void answer_join(struct recording *recording, int fd, pid_t pid,
                        const struct join_request *request, int memory)
{
    enum control_status status = CONTROL_BAD_REQUEST;
    struct image *image = request->pointer_bytes == 4 || request->pointer_bytes == 8
                              ? tree_join(recording, pid, request, &status)
                              : NULL;
    struct join_reply reply = {.status = status, .launched = recording->options.launched};
    alignas(struct cmsghdr) char control[CMSG_SPACE(2 * sizeof(int))] = {0};
    struct iovec body = {&reply, sizeof reply};
    struct msghdr message = {.msg_iov = &body, .msg_iovlen = 1};
    if (image != NULL) {
        int fds[2] = {recording->session_fd, image->rings.fd};
        if (image->proc.mem < 0)
            image->proc.mem = fcntl(memory, F_DUPFD_CLOEXEC, 0);
        reply.key = image->key;
        reply.ptracer = (uint32_t)scanner_pid_in(image);
        reply.plan = image->rings.plan;
        reply.scripts = !recording->options.settings.no_scripts;
        reply.sampling = image->counters.sampling;
        reply.object_rate = choose_object_rate(&recording->options.settings, request);
        message.msg_control = control;
        message.msg_controllen = sizeof control;
        struct cmsghdr *header = CMSG_FIRSTHDR(&message);
        *header = (struct cmsghdr){CMSG_LEN(sizeof fds), SOL_SOCKET, SCM_RIGHTS};
        memcpy(CMSG_DATA(header), fds, sizeof fds);
    }
    sendmsg(fd, &message, MSG_NOSIGNAL | MSG_DONTWAIT);
    if (image != NULL && recording->options.hooks != NULL)
        recording->options.hooks->joined(image);
}

/* No reply means that there is no plan. */
static void answer_linked(struct recording *recording, int fd, pid_t pid,
                          const struct join_request *request)
{
    const struct tree_process *process = tree_admit(recording, pid, request);
    if (process == NULL)
        return;
    struct proc proc;
    proc_open(&proc, process->proc_number);
    const struct linked_plan *plan = linked_allocator_plan(&proc);
    proc_close(&proc);
    if (plan->summary.outcome != LINKED_NONE)
        send(fd, plan, sizeof *plan, MSG_NOSIGNAL | MSG_DONTWAIT);
}

static void answer(int fd, const struct control_reply *reply)
{
    send(fd, reply, sizeof *reply, MSG_NOSIGNAL | MSG_DONTWAIT);
}

/* A peer that waits for snapshots. */
struct marker {
    int fd;
    unsigned awaited;
};

static void count_mark(struct image *image G_GNUC_UNUSED, const struct snapshot_request *request)
{
    struct marker *marker = request->data;
    if (--marker->awaited > 0)
        return;
    answer(marker->fd, &(struct control_reply){.status = CONTROL_OK});
    close(marker->fd);
    g_free(marker);
}

/* Drains it first, so that the answer covers all that it has done, unless its events are held. */
static bool is_running(struct image *image)
{
    drain(image);
    return !image->rings.damaged && image->fate.exit_status < 0 && image->fate.exec_path == NULL;
}

/* Takes over the connection. */
static void mark(struct image *image, int fd, struct control_request *request)
{
    struct recording *recording = image->recording;
    struct marker *marker = g_memdup2(&(struct marker){fd, 1}, sizeof *marker);
    struct snapshot_request snapshot = {
        .kind = TRACE_SNAPSHOT_MARK, .label = request->label, .done = count_mark, .data = marker};

    request->label[sizeof request->label - 1] = '\0';
    monitor_request(image, snapshot);
    if (request->kind != CONTROL_MARK_TREE)
        return;
    recording->tree_sampler.mark_rest_until_ns = 0;
    for (guint i = 0; i < recording->images->len; i++) {
        struct image *other = recording->images->pdata[i];
        if (other != image && is_running(other)) {
            marker->awaited++;
            monitor_request(other, snapshot);
        }
    }
}

/* Returns whether the connection is done with. */
static bool obey(struct server *server, int fd, struct control_request *request, uint64_t since_ns)
{
    struct control_reply reply = {.status = CONTROL_OK};
    struct image *image = tree_image(server->recording, (pid_t)request->pid);
    if (image == NULL || !is_running(image)) {
        reply.status = CONTROL_NOT_TRACED;
    } else if (monitor_holds_events(&image->monitor) &&
               server->recording->now_ns - since_ns < MILLISECONDS(LONGEST_POSTPONEMENT_MS)) {
        struct postponed postponed = {fd, since_ns, *request};
        g_queue_push_tail(&server->postponed, g_memdup2(&postponed, sizeof postponed));
        return false;
    } else if (request->kind == CONTROL_COUNTERS) {
        counters_read(image, &reply.counters);
    } else {
        mark(image, fd, request);
        return false;
    }
    answer(fd, &reply);
    return true;
}

/* Returns likewise. */
static bool dispatch(struct server *server, int fd, union request *request, size_t size, int memory)
{
    struct ucred peer = {0};
    socklen_t peer_bytes = sizeof peer;
    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &peer_bytes) != 0)
        return true;
    uint32_t kind = request->control.version == CONTROL_VERSION ? request->control.kind : 0;
    struct control_reply reply = {.status = CONTROL_BAD_REQUEST};
    if (size == sizeof request->join && kind == JOIN_IMAGE) {
        answer_join(server->recording, fd, peer.pid, &request->join, memory);
        return true;
    }
    if (size == sizeof request->join && kind == JOIN_LINKED) {
        answer_linked(server->recording, fd, peer.pid, &request->join);
        return true;
    }
    if (size == sizeof request->join && (kind == JOIN_SPAWNING || kind == JOIN_SPAWN_FAILED)) {
        tree_spawn(server->recording, peer.pid, &request->join);
        return true;
    }
    if (peer.uid != 0 && peer.uid != geteuid()) {
        reply.status = CONTROL_DENIED;
    } else if (size == sizeof request->control && kind == CONTROL_FLUSH) {
        g_array_append_val(server->flushes, fd);
        return false;
    } else if (size == sizeof request->control && kind >= CONTROL_MARK &&
               kind <= CONTROL_MARK_TREE) {
        return obey(server, fd, &request->control, server->recording->now_ns);
    } else if (size == sizeof request->control && kind == CONTROL_TREE) {
        reply.status = CONTROL_OK;
        counters_read_tree(server->recording, request->control.pid, &reply.tree);
    }
    answer(fd, &reply);
    return true;
}

/* `*memory` is the descriptor that came with the request, or -1. There is room for only one. */
static ssize_t receive(int fd, union request *request, int *memory)
{
    alignas(struct cmsghdr) char control[CMSG_LEN(sizeof *memory)] = {0};
    struct iovec body = {request, sizeof *request};
    struct msghdr message = {.msg_iov = &body,
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = sizeof control};
    ssize_t size = recvmsg(fd, &message, MSG_CMSG_CLOEXEC);
    *memory = -1;
    if (size >= 0 && message.msg_controllen == sizeof control)
        memcpy(memory, CMSG_DATA(CMSG_FIRSTHDR(&message)), sizeof *memory);
    return size;
}

/* A peer that cannot be accepted would wait in vain, and keep the listener ready for ever. The
 * spare descriptor lets it be turned away. */
static int accept_peer(struct server *server)
{
    int listener = server->recording->options.listener, fd;
    while ((fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK)) < 0 &&
           errno == EMFILE && server->spare >= 0) {
        close(server->spare);
        int refused = accept(listener, NULL, NULL);
        if (refused >= 0)
            close(refused);
        server->spare = dup(listener);
        if (refused < 0)
            break;
    }
    return fd;
}

void server_serve(struct server *server)
{
    enum { MAX_SILENT_PEERS = 512 };
    GArray *connections = server->connections;
    for (int fd; (fd = accept_peer(server)) >= 0;) {
        g_array_append_val(connections, fd);
        watch(server, fd);
    }
    guint waiting = 0;
    for (guint i = 0; i < connections->len; i++) {
        int fd = g_array_index(connections, int, i);
        union request request = {0};
        int memory;
        ssize_t size = receive(fd, &request, &memory);
        if (size < 0 && errno == EAGAIN && connections->len - i <= MAX_SILENT_PEERS) {
            g_array_index(connections, int, waiting++) = fd;
            continue;
        }
        epoll_ctl(server->recording->poller, EPOLL_CTL_DEL, fd, NULL);
        if (size <= 0 || dispatch(server, fd, &request, (size_t)size, memory))
            close(fd);
        if (memory >= 0)
            close(memory);
    }
    g_array_set_size(connections, waiting);
}

bool server_retry_postponed(struct server *server)
{
    guint count = server->postponed.length;
    for (guint i = 0; i < count; i++) {
        g_autofree struct postponed *postponed = g_queue_pop_head(&server->postponed);
        if (obey(server, postponed->fd, &postponed->request, postponed->since_ns))
            close(postponed->fd);
    }
    return server->postponed.length < count;
}

void server_answer_flushes(struct server *server)
{
    for (guint i = 0; i < server->flushes->len; i++) {
        answer(g_array_index(server->flushes, int, i),
               &(struct control_reply){.status = CONTROL_OK});
        close(g_array_index(server->flushes, int, i));
    }
    g_array_set_size(server->flushes, 0);
}

void server_close(struct server *server)
{
    for (struct postponed *late; (late = g_queue_pop_head(&server->postponed)) != NULL;) {
        answer(late->fd, &(struct control_reply){.status = CONTROL_NOT_TRACED});
        close(late->fd);
        g_free(late);
    }
    server_answer_flushes(server);
    close(server->recording->options.listener);
    if (server->spare >= 0)
        close(server->spare);
    for (guint i = 0; i < server->connections->len; i++)
        close(g_array_index(server->connections, int, i));
    g_array_unref(server->connections);
    g_array_unref(server->flushes);
}
