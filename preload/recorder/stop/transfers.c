#include "preload/recorder/stop/transfers.h"

#include <errno.h>
#include <limits.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include "preload/recorder/stop/descriptor.h"
#include "preload/recorder/stop/filters.h"
#include "preload/recorder/stop/thread.h"

/* What a call's arguments are, after its descriptor. */
enum shape {
    BUFFER,   /* address, size */
    VECTOR,   /* struct iovec, count */
    MESSAGE,  /* struct msghdr */
    MESSAGES, /* struct mmsghdr, count */
    SENDFILE, /* descriptor, offset, size; the kernel moves the offset on */
    NO_DATA,
};

static const struct kind {
    int number;
    enum shape shape;
    bool sends;
    unsigned flags_at; /* the argument with MSG_ flags, or 0 */
    int on_socket;     /* the call that does the same with flags, or 0 */
} kinds[] = {
    {SYS_write, BUFFER, true, 0, SYS_sendto},   {SYS_read, BUFFER, false, 0, 0},
    {SYS_writev, VECTOR, true, 0, SYS_sendmsg}, {SYS_readv, VECTOR, false, 0, 0},
    {SYS_pwritev2, VECTOR, true, 0, 0},         {SYS_preadv2, VECTOR, false, 0, 0},
    {SYS_sendto, BUFFER, true, 3, 0},           {SYS_recvfrom, BUFFER, false, 3, 0},
    {SYS_sendmsg, MESSAGE, true, 2, 0},         {SYS_recvmsg, MESSAGE, false, 2, 0},
    {SYS_sendmmsg, MESSAGES, true, 3, 0},       {SYS_recvmmsg, MESSAGES, false, 3, 0},
    {SYS_sendfile, SENDFILE, true, 0, 0},       {SYS_connect, NO_DATA, true, 0, 0},
    {SYS_accept, NO_DATA, false, 0, 0},         {SYS_accept4, NO_DATA, false, 0, 0},
};

/* The kernel moves no more in one call. */
#define MOST_BYTES (INT_MAX & -page_bytes())

struct transfer {
    struct continuation *plan;
    pid_t pid;
    const struct kind *kind;
    struct system_call call;
    struct descriptor descriptor;
    uint64_t flags;
};

static const struct kind *kind_of(int64_t number)
{
    for (size_t i = 0; i < G_N_ELEMENTS(kinds); i++)
        if (kinds[i].number == number)
            return &kinds[i];
    return NULL;
}

bool is_transfer(int64_t number)
{
    return kind_of(number) != NULL;
}

static bool may_call(const struct transfer *transfer, int number)
{
    return filters_judge(transfer->plan->id, &number, 1, NULL) == FILTER_HARMLESS;
}

/* The most bytes that the call would have waited for. A short write to a file has another cause. */
static uint64_t awaited_bytes(const struct transfer *transfer)
{
    const struct descriptor *descriptor = &transfer->descriptor;
    bool is_file = descriptor->type == S_IFREG || descriptor->type == S_IFBLK;
    if (transfer->kind->shape == SENDFILE)
        return descriptor->type != S_IFIFO ? MOST_BYTES : 0;
    if (transfer->kind->sends ? !is_file : descriptor->is_stream && (transfer->flags & MSG_WAITALL))
        return MOST_BYTES;
    return MIN(descriptor->least_bytes, MOST_BYTES);
}

/* A socket whose peer goes raises SIGPIPE only in a call that has sent nothing. The address and any
 * ancillary data went with the first bytes. */
static struct system_call call_for_rest(struct transfer *transfer)
{
    const struct kind *kind = transfer->kind;
    if (transfer->descriptor.type == S_IFSOCK && kind->on_socket != 0 &&
        may_call(transfer, kind->on_socket))
        kind = kind_of(kind->on_socket);
    if (kind->flags_at == 0)
        return transfer->call;
    struct system_call call = {kind->number, {transfer->call.arguments[0]}};
    call.arguments[kind->flags_at] =
        kind->sends ? (transfer->flags | MSG_NOSIGNAL) & ~(uint64_t)MSG_FASTOPEN : transfer->flags;
    return call;
}

/* `place` and `count` are those of a buffer or of a vector, as the call takes them. */
static void add_piece(struct transfer *transfer, uint64_t place, uint64_t count, uint64_t whole)
{
    struct system_call call = call_for_rest(transfer);
    struct msghdr message = {.msg_iov = (struct iovec *)place, .msg_iovlen = count};
    if (kind_of(call.number)->shape == MESSAGE) {
        call.arguments[1] = continuation_add_data(transfer->plan, &message, sizeof message);
    } else {
        call.arguments[1] = place;
        call.arguments[2] = count;
    }
    continuation_add_call(transfer->plan, call, whole);
}

/* The rest of one element, and then the program's own later ones. */
static void add_rest_of_vector(struct transfer *transfer, uint64_t vector, uint64_t count)
{
    uint64_t done = (uint64_t)transfer->plan->done, awaited = awaited_bytes(transfer), end = 0;
    struct iovec element;
    for (uint64_t i = 0; i < count && done < awaited; i++) {
        if (!thread_read(transfer->plan->id, vector + i * sizeof element, &element, sizeof element))
            return;
        end += element.iov_len;
        if (end <= done)
            continue;
        struct iovec rest = {(char *)element.iov_base + element.iov_len - (end - done),
                             MIN(end, awaited) - done};
        add_piece(transfer, continuation_add_data(transfer->plan, &rest, sizeof rest), 1,
                  rest.iov_len);
        if (i + 1 < count && end < awaited && awaited == MOST_BYTES)
            add_piece(transfer, vector + (i + 1) * sizeof element, count - i - 1, 0);
        return;
    }
}

/* The kernel has overwritten the size of the room for ancillary data. Going on without it would
 * lose descriptors, which is worse than a short count. */
static void add_rest_of_message(struct transfer *transfer)
{
    struct msghdr message;
    if (thread_read(transfer->plan->id, transfer->call.arguments[1], &message, sizeof message) &&
        (transfer->kind->sends || message.msg_control == NULL ||
         !transfer->descriptor.passes_rights))
        add_rest_of_vector(transfer, (uintptr_t)message.msg_iov, message.msg_iovlen);
}

/* An interrupted recvmmsg leaves the interruption in the socket, as its next error. */
static void add_rest_of_messages(struct transfer *transfer)
{
    struct system_call call = transfer->call;
    uint64_t done = (uint64_t)transfer->plan->done,
             count = MIN((uint32_t)call.arguments[2], IOV_MAX);
    if (done >= count || transfer->descriptor.is_stream || (transfer->flags & MSG_WAITFORONE))
        return;
    if (!transfer->kind->sends)
        descriptor_clear_error(transfer->pid, (int)call.arguments[0]);
    call.arguments[1] += done * sizeof(struct mmsghdr);
    call.arguments[2] = count - done;
    continuation_add_call(transfer->plan, call, 0);
}

static void add_rest(struct transfer *transfer)
{
    struct system_call call = transfer->call;
    enum shape shape = transfer->kind->shape;
    uint64_t done = (uint64_t)transfer->plan->done;
    uint64_t size = MIN(call.arguments[shape == SENDFILE ? 3 : 2], awaited_bytes(transfer));
    if (shape == BUFFER && done < size) {
        add_piece(transfer, call.arguments[1] + done, size - done, 0);
    } else if (shape == SENDFILE && done < size) {
        call.arguments[3] = size - done;
        continuation_add_call(transfer->plan, call, 0);
    } else if (shape == VECTOR) {
        add_rest_of_vector(transfer, call.arguments[1], call.arguments[2]);
    } else if (shape == MESSAGE) {
        add_rest_of_message(transfer);
    } else if (shape == MESSAGES) {
        add_rest_of_messages(transfer);
    }
}

/* A terminal that waits for a least count starts its timer at the first byte. */
static bool add_wait(struct transfer *transfer, int64_t slept_us)
{
    const struct descriptor *descriptor = &transfer->descriptor;
    bool is_terminal = descriptor->type == S_IFCHR;
    if (descriptor->timeout_us == 0 ||
        (is_terminal && descriptor->least_bytes > 0 && transfer->plan->done == 0) ||
        !may_call(transfer, SYS_ppoll))
        return false;
    struct pollfd awaited = {(int)transfer->call.arguments[0],
                             transfer->kind->sends ? POLLOUT : POLLIN, 0};
    int error = is_terminal ? 0 : transfer->call.number == SYS_connect ? EINPROGRESS : EAGAIN;
    continuation_add_wait(transfer->plan, awaited, MAX(0, descriptor->timeout_us - slept_us),
                          error);
    return true;
}

/* It has taken nothing, so it can start from the beginning. */
static void peek_again(struct transfer *transfer)
{
    uint64_t done = (uint64_t)transfer->plan->done;
    if (transfer->kind->shape != BUFFER ||
        done >= MIN(transfer->call.arguments[2], awaited_bytes(transfer)))
        return;
    transfer->plan->done = 0;
    continuation_add_call(transfer->plan, transfer->call, 0);
}

/* Its arguments are a buffer's, with no descriptor before them. */
static void plan_random_bytes(struct continuation *plan, struct system_call call)
{
    uint64_t done = (uint64_t)plan->done, size = MIN(call.arguments[1], MOST_BYTES);
    call.arguments[0] += done;
    call.arguments[1] = size - done;
    if (done > 0 && done < size)
        continuation_add_call(plan, call, 0);
}

void transfer_plan(struct continuation *plan, pid_t pid, int64_t slept_us)
{
    struct transfer transfer = {
        .plan = plan, .pid = pid, .call = cpu_system_call_of(&plan->registers)};
    const struct kind *kind = transfer.kind = kind_of(transfer.call.number);
    if (transfer.call.number == SYS_getrandom)
        plan_random_bytes(plan, transfer.call);
    if (kind == NULL || (plan->done == 0 && !cpu_is_waiting(&plan->registers)))
        return;
    transfer.flags = kind->flags_at != 0 ? transfer.call.arguments[kind->flags_at] : 0;
    transfer.descriptor =
        descriptor_of(pid, plan->id, (int)transfer.call.arguments[0], kind->sends);
    if (transfer.descriptor.type == 0 || (transfer.flags & (MSG_DONTWAIT | MSG_OOB | MSG_ERRQUEUE)))
        return;
    if ((transfer.flags & MSG_PEEK) && plan->done > 0) {
        peek_again(&transfer);
        return;
    }
    size_t waits = add_wait(&transfer, slept_us);
    if (plan->done > 0)
        add_rest(&transfer);
    else if (waits > 0)
        continuation_add_call(plan, transfer.call, 0);
    if (plan->step_count == waits)
        plan->step_count = 0;
}
