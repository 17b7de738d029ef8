#include "preload/shim/events/session.h"

#include <pthread.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "preload/shim/events/emit.h"
#include "preload/shim/events/fork.h"
#include "preload/shim/events/memory.h"
#include "preload/shim/events/peak.h"
#include "preload/shim/events/warning.h"
#include "preload/shim/scripts/readable.h"
#include "preload/shim/unwind/verify.h"
#include "preload/wire/connection.h"
#include "preload/wire/sys.h"

struct sampling session_sampling;

static char assignment[sizeof SESSION_VARIABLE "=" + TRACE_SESSION_BYTES] = SESSION_VARIABLE "=";
static char *const name = assignment + sizeof SESSION_VARIABLE;
static const char *origin;
static struct join_request description;
static struct join_reply membership;
static struct session_page *session;
static long own_pid;
bool session_recording;

bool session_is_own(void)
{
    return SYS(getpid, 0) == own_pid;
}

const char *session_assignment(void)
{
    return assignment;
}

const struct join_reply *session_membership(void)
{
    return &membership;
}

const char *session_origin(void)
{
    return origin;
}

static struct image_page *map_shared_memory(const int fds[2])
{
    if (session == NULL) {
        long mapped =
            sys_mmap(NULL, RING_HEADER_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, fds[0], 0);
        if (sys_failed(mapped))
            return NULL;
        session = (struct session_page *)mapped;
    }
    return channels_open(fds[1], &membership.plan, session);
}

/* Starts to record, given the recorder's answer. */
static bool enter(const int fds[2])
{
    struct image_page *image = map_shared_memory(fds);
    SYS(close, fds[0]);
    SYS(close, fds[1]);
    if (image == NULL)
        return false;
    if (membership.ptracer != 0) /* Yama lets only ancestors trace unasked */
        SYS(prctl, PR_SET_PTRACER, membership.ptracer);
    session_recording = true;
    session_sampling = membership.sampling;
    peak_prepare();
    walk_cut_count = &image->stacks_cut;
    process.detours = verifying_stacks ? DETOUR_VERIFY : 0;
    atomic_store(&process.image, image);
    tracer_memory_visit(emit_tracer_memory);
    channel_acquire();
    return true;
}

/* A child has no other thread yet, so it can lift its descriptor limit briefly. */
static enum join_result join_as_child(int fds[2])
{
    uint64_t limits[2] = {0};
    bool known = SYS(prlimit64, 0, RLIMIT_NOFILE, NULL, limits) == 0;
    uint64_t lifted[2] = {limits[1], limits[1]};
    if (known)
        SYS(prlimit64, 0, RLIMIT_NOFILE, lifted, NULL);
    enum join_result result = connection_join(name, &description, &membership, fds);
    if (known)
        SYS(prlimit64, 0, RLIMIT_NOFILE, limits, NULL);
    return result;
}

static void adopt_child(struct fork_point point)
{
    process_lock();
    own_pid = SYS(getpid, 0);
    if (session_recording && !atomic_load(&process.settled)) {
        int fds[2];
        readable_start_over();
        session_recording = false;
        description.parent_key = membership.key;
        description.fork_serial = point.serial;
        description.flags &= ~TRACE_PROCESS_APPROXIMATE_FORK;
        description.flags |= point.exact ? 0 : TRACE_PROCESS_APPROXIMATE_FORK;
        bool joined = join_as_child(fds) == JOINED;
        if (!joined) {
            atomic_store(&shared_channel.ring.image->lost_pid, (uint32_t)own_pid);
            atomic_fetch_add(&shared_channel.ring.image->lost_children, 1);
        }
        channels_discard();
        if (joined)
            enter(fds);
    }
    atomic_store(&process.settled, true);
    process_unlock();
}

struct image_page *session_settle(void)
{
    if (session != NULL && self.lock_depth == 0)
        adopt_child((struct fork_point){0});
    return atomic_load(&process.image);
}

static void in_forked_child(void)
{
    if (process.settled && session_is_own()) { /* an earlier handler has allocated */
        fork_end_in_child();
        return;
    }
    /* Already so, where the kernel honours MADV_WIPEONFORK. */
    process.image = NULL;
    process.settled = false;
    process.lock = process.detours = 0;
    adopt_child(fork_end_in_child());
}

void session_prepare(void)
{
    SYS(madvise, &process, sizeof process, MADV_WIPEONFORK);
    channels_prepare();
    /* Registered first, where the shim is preloaded, so fork_begin runs after every other handler
     * has taken its locks. */
    pthread_atfork(fork_begin, fork_end_in_parent, in_forked_child);
}

static enum join_result ask_to_join(const char *given_name, const struct join_request *given,
                                    int fds[2])
{
    strncpy(name, given_name, TRACE_SESSION_BYTES);
    own_pid = SYS(getpid, 0);
    description = *given;
    return connection_join(name, &description, &membership, fds);
}

bool session_attach(const char *given_name, const struct join_request *given)
{
    int fds[2];
    atomic_store(&process.settled, true);
    readable_start_over();
    channels_discard();
    if (session != NULL)
        SYS(munmap, session, RING_HEADER_BYTES);
    session = NULL;
    if (ask_to_join(given_name, given, fds) != JOINED || !enter(fds))
        return false;
    emit_record(NULL, RING_STARTED, NULL, 0);
    return true;
}

void session_join(const char *given_name, const char *given_origin,
                  const struct join_request *given)
{
    int fds[2];
    origin = given_origin;
    enum join_result result = ask_to_join(given_name, given, fds);
    if (result == JOIN_DENIED)
        warn_user("this process does not descend from the recorded command, so it runs untraced; "
                  "unset " SESSION_VARIABLE " and set " OUTPUT_VARIABLE
                  " to give it a trace of its own");
    if (result == JOINED) {
        session_prepare();
        if (enter(fds))
            emit_request(RING_STARTED, NULL, 0);
    }
    atomic_store(&process.settled, true);
}

static void explain(struct image_page *image, enum ring_status reason)
{
    char message[IMAGE_MESSAGE_BYTES] = "";
    if (image->magic != IMAGE_MAGIC) {
        warn_user(
            "the program overwrote the tracer's memory; it runs on, and the trace is incomplete");
    } else if (reason == RING_RECORDER_DEAD) {
        warn_user("the recorder has died; the program runs on, and the trace is incomplete");
    } else if (reason == RING_RECORDER_STUCK) {
        warn_user(
            "the recorder is not responding; the program runs on, and the trace is incomplete");
    } else {
        memcpy(message, image->message, sizeof message - 1);
        if (message[0] != '\0')
            warn_user(message);
    }
}

void session_stop(enum ring_status reason)
{
    struct image_page *image = atomic_exchange(&process.image, NULL);
    if (image == NULL)
        return;
    session_recording = false;
    atomic_store(&image->abandoned, 1);
    if (!membership.launched)
        explain(image, reason);
}

void session_announce(enum join_kind kind, const char *path)
{
    struct join_request request = {
        .version = CONTROL_VERSION, .kind = kind, .parent_key = membership.key};
    strncpy(request.path, path, sizeof request.path - 1);
    struct image_page *image = process.image;
    /* The recorder may hear of the parent's exit before it has read this. */
    if (connection_notify(name, &request) && image != NULL)
        atomic_store(&image->has_spawned, 1);
}
