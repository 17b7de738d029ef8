/* Unlike x86's, this kernel deals with an interrupted system call before it stops the thread. It
 * forgets the call's number; and if the call is to start again, it puts back the first argument and
 * rewinds to the instruction. So a thread's registers are read here from what is left, and a call
 * is set to start again by passing the thread through it, for the kernel to rewind once more. */
#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "preload/wire/arch/continued_call.h"

enum {
    LOOKED_BACK = 10, /* instructions, for the one that loads a call's number */
    SEARCHED_STACK_BYTES = 16 << 10,
    SEARCH_STEP_BYTES = 4096,
    MAX_DETOURS = 8,          /* stops for other reasons, on the way to a call's */
    STREAMING_SET = 0x40b,    /* NT_ARM_SSVE */
    SHADOW_STACK_SET = 0x410, /* NT_ARM_GCS */
};

static bool get_whole(pid_t id, long set, void *bytes, size_t size)
{
    size_t got = size;
    return cpu_set_get(id, set, bytes, &got) && got == size;
}

static bool put_general(pid_t id, const struct user_regs_struct *general)
{
    return cpu_set_put(id, NT_PRSTATUS, general, sizeof *general);
}

/* -1 except at a stop for a system call. */
static int call_number(pid_t id)
{
    int number = -1;
    get_whole(id, NT_ARM_SYSTEM_CALL, &number, sizeof number);
    return number;
}

static bool set_call_number(pid_t id, int number)
{
    return cpu_set_put(id, NT_ARM_SYSTEM_CALL, &number, sizeof number);
}

static bool read_memory(pid_t id, uint64_t address, void *out, size_t size)
{
    return process_vm_readv(id, &(struct iovec){out, size}, 1,
                            &(struct iovec){(void *)address, size}, 1, 0) == (ssize_t)size;
}

/* Before Linux 5.3. /proc shows it, but only while the thread has a call's number. Later kernels
 * forget it when they are given one. */
static bool read_first_argument_in_proc(pid_t id, unsigned long long *argument)
{
    char path[64], text[64] = "", *rest;
    snprintf(path, sizeof path, "/proc/%d/task/%d/syscall", id, id);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    bool was_read = set_call_number(id, 0) && read(fd, text, sizeof text - 1) > 0;
    set_call_number(id, -1);
    close(fd);
    *argument = strtoull(text + 1, &rest, 0);
    return was_read && text[0] == '0' && rest != text + 1;
}

/* That of the thread's last call. ptrace gives it only at a stop that is labelled as a call's. */
static bool read_first_argument(pid_t id, unsigned long long *argument)
{
    enum { GET_CALL = 0x420e, AT_FILTER = 3, FIRST_ARGUMENT = 4 }; /* PTRACE_GET_SYSCALL_INFO */
    siginfo_t label,
        borrowed = {.si_signo = SIGTRAP, .si_code = SIGTRAP | PTRACE_EVENT_SECCOMP << 8};
    uint64_t words[FIRST_ARGUMENT + 1] = {0};
    if (ptrace(PTRACE_GETSIGINFO, id, 0L, &label) != 0 ||
        ptrace(PTRACE_SETSIGINFO, id, 0L, &borrowed) != 0)
        return false;
    bool is_too_old = ptrace((int)GET_CALL, id, sizeof words, words) < 0 && errno == EIO;
    ptrace(PTRACE_SETSIGINFO, id, 0L, &label);
    *argument = words[FIRST_ARGUMENT];
    return is_too_old ? read_first_argument_in_proc(id, argument) : (uint8_t)words[0] == AT_FILTER;
}

/* An allocator makes the others with its locks held, often twice with one first argument. */
static bool may_wait(const struct user_regs_struct *r)
{
    unsigned operation = (unsigned)r->regs[1] & FUTEX_CMD_MASK;
    switch (r->regs[8]) {
    case SYS_futex:
        return operation == FUTEX_WAIT || operation == FUTEX_WAIT_BITSET;
    case SYS_brk:
    case SYS_mmap:
    case SYS_munmap:
    case SYS_mremap:
    case SYS_mprotect:
    case SYS_madvise:
    case SYS_clone:
    case SYS_close:
    case SYS_getpid:
    case SYS_getrandom:
    case SYS_sched_yield:
    case SYS_sched_getaffinity:
    case SYS_rt_sigprocmask:
    case SYS_rt_sigreturn:
        return false;
    default:
        return true;
    }
}

/* A branch may lead past a call, so the code before it must agree that x8 has a call's number. */
static bool is_after_call(const uint32_t *next, const struct user_regs_struct *r)
{
    for (int back = 2; back <= LOOKED_BACK && next[-1] == A64_SYSTEM_CALL; back++) {
        uint32_t found = next[-back];
        bool copies = (found & 0x7fe0ffff) == 0x2a0003e8,
             widens = (found & 0xfffffc1f) == 0x93407c08;
        if (a64_moves_to_x8(found))
            return (found >> 5 & 0xffff) == r->regs[8];
        if (copies || widens || found == cpu_continuation_stub[1])
            return true;
    }
    return false;
}

bool cpu_registers_get(pid_t id, cpu_registers *registers)
{
    struct user_regs_struct *r = &registers->general;
    *registers = (cpu_registers){.call = (uint64_t)(int64_t)call_number(id)};
    if (!get_whole(id, NT_PRSTATUS, r, sizeof *r) ||
        !get_whole(id, NT_ARM_TLS, &registers->thread_pointer, sizeof registers->thread_pointer))
        return false;
    registers->first_argument = r->regs[0];
    registers->is_at_call_stop = (int64_t)registers->call >= 0;
    uint32_t code[LOOKED_BACK + 1], *next = code + LOOKED_BACK;
    if (registers->is_at_call_stop ||
        !read_memory(id, r->pc - LOOKED_BACK * sizeof *code, code, sizeof code))
        return true;
    if (*next == A64_SYSTEM_CALL) {
        registers->was_rewound = may_wait(r) &&
                                 read_first_argument(id, &registers->first_argument) &&
                                 registers->first_argument == r->regs[0];
        if (registers->was_rewound) {
            registers->call = r->regs[8];
            r->regs[0] = (uint64_t)-RESTART;
            r->pc += CPU_SYSTEM_CALL_BYTES;
        }
    } else if (is_after_call(next, r) && read_first_argument(id, &registers->first_argument)) {
        registers->call = r->regs[8];
    }
    return true;
}

static struct user_regs_struct before_its_call(const cpu_registers *registers)
{
    struct user_regs_struct r = registers->general;
    if (cpu_is_waiting(registers)) {
        r.regs[0] = registers->first_argument;
        r.pc -= CPU_SYSTEM_CALL_BYTES;
    }
    return r;
}

/* The result with which the kernel interrupts a call. */
static int restart_of(int number)
{
    switch (number) {
    case SYS_restart_syscall:
        return RESTART_WITH_BLOCK;
    case SYS_ppoll:
    case SYS_pselect6:
    case SYS_epoll_pwait:
    case SYS_io_pgetevents:
    case SYS_rt_sigsuspend:
    case SYS_rt_sigtimedwait:
    case SYS_clock_nanosleep:
    case SYS_msgrcv:
    case SYS_msgsnd:
        return RESTART_UNLESS_HANDLED;
    default:
        return RESTART;
    }
}

static bool run_to_call_stop(pid_t id, struct user_regs_struct *r, cpu_awaiter *await)
{
    for (int i = 0; i < MAX_DETOURS; i++) {
        if (ptrace(PTRACE_SYSCALL, id, 0L, 0L) != 0 || !await(id, PTRACE_SYSCALL))
            break;
        if (call_number(id) >= 0)
            return get_whole(id, NT_PRSTATUS, r, sizeof *r);
    }
    return false;
}

/* Only at such a stop can x7 be set. */
static bool run_to_plain_stop(pid_t id, cpu_awaiter *await)
{
    return ptrace(PTRACE_INTERRUPT, id, 0L, 0L) == 0 && ptrace(PTRACE_CONT, id, 0L, 0L) == 0 &&
           await(id, PTRACE_CONT);
}

/* Such a call does nothing when that is -1, and no seccomp filter minds it. */
static bool checks_second_argument(int number)
{
    static const int calls[] = {SYS_read,     SYS_write,      SYS_readv,   SYS_writev,
                                SYS_sendto,   SYS_recvfrom,   SYS_sendmsg, SYS_recvmsg,
                                SYS_sendmmsg, SYS_recvmmsg,   SYS_connect, SYS_sendfile,
                                SYS_ppoll,    SYS_epoll_pwait};
    for (size_t i = 0; i < sizeof calls / sizeof *calls; i++)
        if (calls[i] == number)
            return true;
    return false;
}

/* A signal on the way would find no call to interrupt. */
static bool run_to_entry(pid_t id, struct user_regs_struct *r, cpu_awaiter *await)
{
    uint64_t blocked, all = UINT64_MAX;
    if (ptrace(PTRACE_SETOPTIONS, id, 0L, (long)PTRACE_O_TRACESYSGOOD) != 0 ||
        ptrace(PTRACE_GETSIGMASK, id, sizeof blocked, &blocked) != 0 ||
        ptrace(PTRACE_SETSIGMASK, id, sizeof all, &all) != 0)
        return false;
    bool is_there = run_to_call_stop(id, r, await);
    return ptrace(PTRACE_SETSIGMASK, id, sizeof blocked, &blocked) == 0 && is_there;
}

/* The thread is about to make the call. It makes a harmless one instead, which then gets the result
 * `-restart` or, if that is 0, the call's usual one. Returns the call's number, or -1. */
static int have_call_rewound(pid_t id, int restart, cpu_awaiter *await)
{
    struct user_regs_struct r, spoiled;
    if (!run_to_entry(id, &r, await))
        return -1;
    int number = call_number(id);
    spoiled = r;
    spoiled.regs[1] = UINT64_MAX;
    if (!(checks_second_argument(number) ? put_general(id, &spoiled)
                                         : set_call_number(id, SYS_getpid)) ||
        !run_to_call_stop(id, &spoiled, await))
        return -1;
    r.regs[0] = (uint64_t)(int64_t) - (restart != 0 ? restart : restart_of(number));
    return put_general(id, &r) && run_to_plain_stop(id, await) ? number : -1;
}

bool cpu_registers_set(pid_t id, const cpu_registers *registers, cpu_awaiter *await)
{
    if (registers->is_at_call_stop)
        return put_general(id, &registers->general) && set_call_number(id, (int)registers->call);
    struct user_regs_struct now, wanted = before_its_call(registers);
    if ((call_number(id) >= 0 && !run_to_plain_stop(id, await)) ||
        !get_whole(id, NT_PRSTATUS, &now, sizeof now) || !put_general(id, &wanted))
        return false;
    int restart = (int)-CPU_SYSTEM_RESULT(registers);
    bool is_as_found = registers->was_rewound && restart == RESTART;
    if (!cpu_is_waiting(registers) || (is_as_found && now.pc == wanted.pc))
        return true;
    return have_call_rewound(id, is_as_found ? 0 : restart, await) >= 0;
}

/* A sleep goes on through restart_syscall, whose number the kernel loads only as the thread
 * resumes.
 */
bool cpu_learn_restart(pid_t id, cpu_registers *registers, cpu_awaiter *await)
{
    if (!cpu_is_waiting(registers))
        return true;
    int number = have_call_rewound(id, 0, await);
    registers->call = registers->general.regs[8] = (uint64_t)number;
    return number >= 0;
}

/* The frame that it has come back from is then still there. One on an alternate stack is missed. */
static bool has_left_handler(pid_t id, const struct user_regs_struct *r)
{
    uint8_t stack[SEARCHED_STACK_BYTES];
    size_t size = sizeof stack;
    while (size > 0 && !read_memory(id, r->sp - size, stack, size))
        size -= SEARCH_STEP_BYTES;
    return memmem(stack, size, r, offsetof(struct user_regs_struct, pstate)) != NULL;
}

static bool is_epoll_descriptor(pid_t id, unsigned long long descriptor)
{
    char path[64], target[32] = "";
    snprintf(path, sizeof path, "/proc/%d/fd/%llu", id, descriptor);
    return readlink(path, target, sizeof target - 1) > 0 && strstr(target, "[eventpoll]") != NULL;
}

/* A return from a handler leaves a thread just after the call that the signal cut short, but with
 * the first argument of rt_sigreturn. */
bool cpu_call_is_certain(pid_t id, const cpu_registers *registers)
{
    return registers->was_rewound || (!has_left_handler(id, &registers->general) &&
                                      (registers->call != SYS_epoll_pwait ||
                                       is_epoll_descriptor(id, registers->first_argument)));
}

/* What ptrace gives for scalable vectors starts with this. */
struct scalable_head {
    uint32_t size, max_size;
    uint16_t length, max_length, flags, unused;
};

static bool has_live_set(pid_t id, long set)
{
    struct scalable_head head;
    return get_whole(id, set, &head, sizeof head) && (head.flags & 1);
}

static bool has_shadow_stack(pid_t id)
{
    uint64_t state[3];
    return get_whole(id, SHADOW_STACK_SET, state, sizeof state) && (state[0] & 1);
}

bool cpu_is_in_special_mode(pid_t id)
{
    return has_live_set(id, STREAMING_SET) || has_shadow_stack(id);
}

bool cpu_vectors_get(pid_t id, struct cpu_vectors *vectors)
{
    bool is_scalable = has_live_set(id, NT_ARM_SVE);
    vectors->set = is_scalable ? NT_ARM_SVE : NT_PRFPREG;
    vectors->size = sizeof vectors->bytes;
    return cpu_set_get(id, vectors->set, vectors->bytes, &vectors->size);
}

/* Invalid flags for the alternate stack make the kernel leave that as it is. It ignores the link,
 * which keeps this from being taken for a handler's frame. */
static struct cpu_signal_frame signal_frame_of(const struct user_regs_struct *general,
                                               const struct cpu_vectors *vectors, uint64_t blocked)
{
    enum { INVALID = 0x100 };
    struct cpu_signal_frame frame = {.link = INVALID,
                                     .alternate_stack.ss_flags = INVALID,
                                     .blocked = blocked,
                                     .general = *general,
                                     .vectors.part = {CPU_VECTORS_MAGIC, sizeof frame.vectors}};
    const struct scalable_head *head = (const void *)vectors->bytes;
    bool is_scalable = vectors->set == NT_ARM_SVE;
    const uint8_t *first = vectors->bytes + (is_scalable ? sizeof *head : 0);
    size_t each = is_scalable ? head->length : sizeof *frame.vectors.registers;
    size_t predicates = is_scalable ? (17 * (each / 8) + 15) & ~(size_t)15 : 0;
    for (size_t i = 0; i < 32; i++)
        memcpy(frame.vectors.registers[i], first + i * each, sizeof *frame.vectors.registers);
    memcpy(&frame.vectors.status, first + 32 * each + predicates, sizeof(uint32_t));
    memcpy(&frame.vectors.control, first + 32 * each + predicates + 4, sizeof(uint32_t));
    return frame;
}

/* Returns its size. No CPU has vectors so long that they would need a further area. */
static size_t add_scalable_part(uint8_t *place, const struct cpu_vectors *vectors)
{
    enum { MAGIC = 0x53564501, MAX_LENGTH = 64 };
    const struct scalable_head *head = (const void *)vectors->bytes;
    if (vectors->set != NT_ARM_SVE || head->length > MAX_LENGTH)
        return 0;
    size_t size =
        (sizeof *head + 32 * (size_t)head->length + 17 * (size_t)(head->length / 8) + 15) &
        ~(size_t)15;
    memcpy(place, vectors->bytes, size);
    memcpy(place, &(struct scalable_head){MAGIC, (uint32_t)size, head->length, 0, 0, 0},
           sizeof *head);
    return size;
}

void cpu_make_frame(struct cpu_frame *frame, uint64_t top, const cpu_registers *registers,
                    const struct cpu_vectors *vectors, uint64_t blocked, uint64_t stub)
{
    (void)stub; /* it goes into the link register */
    struct user_regs_struct resumed = before_its_call(registers);
    struct cpu_signal_frame head = signal_frame_of(&resumed, vectors, blocked);
    memset(frame->bytes, 0, sizeof frame->bytes);
    memcpy(frame->bytes, &head, sizeof head);
    frame->size = sizeof head + add_scalable_part(frame->bytes + sizeof head, vectors) +
                  sizeof(struct cpu_state_part[2]);
    frame->address = (top - frame->size) & -(uint64_t)CPU_STACK_ALIGNMENT;
}

/* A system call discards all but the plain part of the vectors. */
bool cpu_ending_of(pid_t id, const cpu_registers *r, int64_t done, struct cpu_ending *ending)
{
    struct cpu_vectors vectors = {.set = NT_PRFPREG, .size = sizeof vectors.bytes};
    uint64_t blocked;
    if (cpu_is_in_special_mode(id) || !cpu_set_get(id, vectors.set, vectors.bytes, &vectors.size) ||
        ptrace(PTRACE_GETSIGMASK, id, sizeof blocked, &blocked) != 0)
        return false;
    *ending = (struct cpu_ending){.frame = signal_frame_of(&r->general, &vectors, blocked)};
    ending->done = done;
    ending->first_argument = r->first_argument;
    return true;
}
