#include "preload/recorder/stop/filters.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "preload/recorder/stop/thread.h"

enum { STAT_PARENT = 4, MAX_ANCESTORS = 256 };

/* A filter's registers and memory before one instruction, over every way that leads there. Each
 * holds 32 bits, or UNKNOWN. */
enum { ACCUMULATOR = BPF_MEMWORDS, INDEX, CELLS };
struct machine {
    bool reached;
    uint64_t cells[CELLS];
};

static void reach(struct machine *next, const struct machine *from)
{
    for (size_t i = 0; i < CELLS; i++)
        next->cells[i] =
            !next->reached || next->cells[i] == from->cells[i] ? from->cells[i] : UNKNOWN;
    next->reached = true;
}

static uint64_t loaded(struct sock_filter at, const struct machine *machine, int call)
{
    if (BPF_MODE(at.code) == BPF_ABS && at.k == offsetof(struct seccomp_data, nr))
        return (uint32_t)call;
    if (BPF_MODE(at.code) == BPF_ABS && at.k == offsetof(struct seccomp_data, arch))
        return CPU_AUDIT_ARCH;
    if (BPF_MODE(at.code) == BPF_MEM)
        return machine->cells[at.k % BPF_MEMWORDS];
    return BPF_MODE(at.code) == BPF_IMM ? at.k : UNKNOWN;
}

static uint64_t operand(struct sock_filter at, const struct machine *machine)
{
    return BPF_SRC(at.code) == BPF_X ? machine->cells[INDEX] : at.k;
}

/* Of arithmetic, filters use only masks on a call's number. */
static void execute(struct sock_filter at, struct machine *machine, int call)
{
    uint64_t *cells = machine->cells, other = operand(at, machine);
    switch (BPF_CLASS(at.code)) {
    case BPF_LD:
    case BPF_LDX:
        cells[BPF_CLASS(at.code) == BPF_LD ? ACCUMULATOR : INDEX] = loaded(at, machine, call);
        break;
    case BPF_ST:
    case BPF_STX:
        cells[at.k % BPF_MEMWORDS] = cells[BPF_CLASS(at.code) == BPF_ST ? ACCUMULATOR : INDEX];
        break;
    case BPF_ALU:
        cells[ACCUMULATOR] =
            BPF_OP(at.code) == BPF_AND && cells[ACCUMULATOR] != UNKNOWN && other != UNKNOWN
                ? cells[ACCUMULATOR] & other
                : UNKNOWN;
        break;
    default:
        if (BPF_MISCOP(at.code) == BPF_TAX)
            cells[INDEX] = cells[ACCUMULATOR];
        else
            cells[ACCUMULATOR] = cells[INDEX];
    }
}

/* The kernel has checked that every jump goes forward, and stays within the filter. */
static void jump(struct sock_filter at, struct machine *machine)
{
    uint64_t left = machine->cells[ACCUMULATOR], right = operand(at, machine);
    if (BPF_OP(at.code) == BPF_JA) {
        reach(machine + 1 + at.k, machine);
        return;
    }
    bool either = left == UNKNOWN || right == UNKNOWN;
    bool holds = BPF_OP(at.code) == BPF_JEQ   ? left == right
                 : BPF_OP(at.code) == BPF_JGT ? left > right
                 : BPF_OP(at.code) == BPF_JGE ? left >= right
                                              : (left & right) != 0;
    if (either || holds)
        reach(machine + 1 + at.jt, machine);
    if (either || !holds)
        reach(machine + 1 + at.jf, machine);
}

/* Actions rank as signed numbers, the harshest first. SIGSYS is fatal or unexpected. */
static enum filter_verdict verdict_of(uint64_t action)
{
    if (action == UNKNOWN)
        return FILTER_MAY_KILL;
    return (int32_t)(action & SECCOMP_RET_ACTION_FULL) < (int32_t)SECCOMP_RET_ERRNO
               ? FILTER_KILLS
               : FILTER_HARMLESS;
}

/* Runs the filter for all arguments at once. */
static enum filter_verdict run_filter(const struct sock_filter *code, size_t length, int call)
{
    g_autofree struct machine *machines = g_new0(struct machine, length + 1);
    enum filter_verdict best = FILTER_KILLS, worst = FILTER_HARMLESS;
    machines[0].reached = true;
    for (size_t i = 0; i < length; i++) {
        struct machine *machine = &machines[i];
        if (!machine->reached)
            continue;
        if (BPF_CLASS(code[i].code) == BPF_RET) {
            enum filter_verdict verdict = verdict_of(
                BPF_RVAL(code[i].code) == BPF_A ? machine->cells[ACCUMULATOR] : code[i].k);
            best = MIN(best, verdict);
            worst = MAX(worst, verdict);
        } else if (BPF_CLASS(code[i].code) == BPF_JMP) {
            jump(code[i], machine);
        } else {
            execute(code[i], machine, call);
            reach(machine + 1, machine);
        }
    }
    return best == worst ? worst : FILTER_MAY_KILL;
}

/* UNKNOWN before Linux 5.9. */
static uint64_t filter_count(pid_t id)
{
    g_autoptr(GString) status = thread_file(id, "status");
    return number_after(status, "\nSeccomp_filters:");
}

/* The furthest of a process and its ancestors that has as many filters, and so the same ones. */
static pid_t filters_source(pid_t id, uint64_t count)
{
    for (int i = 0; i < MAX_ANCESTORS; i++) {
        uint64_t parent = proc_stat_field(id, STAT_PARENT);
        if (parent == UNKNOWN || filter_count((pid_t)parent) != count)
            break;
        id = (pid_t)parent;
    }
    return id;
}

/* A container's first process, or one that its runtime has added, which has the same profile. */
static bool is_from_runtime(pid_t id, uint64_t count)
{
    return proc_stat_field(id, STAT_PARENT) == 0 && filter_count(1) == count;
}

static bool has_own_filters(pid_t id)
{
    uint64_t count = filter_count(id);
    if (count == UNKNOWN || count != filter_count(getpid()))
        return false;
    pid_t its = filters_source(id, count), own = filters_source(getpid(), count);
    return its == own || (is_from_runtime(its, count) && is_from_runtime(own, count));
}

/* A child makes the call, with arguments that nothing accepts, and leaves no core. */
static enum filter_verdict try_call(int call)
{
    int status = 0;
    if (call == SYS_rt_sigreturn) /* it would crash; no program can do without it */
        return FILTER_HARMLESS;
    pid_t child = (pid_t)syscall(SYS_clone, 0, 0, 0, 0, 0);
    if (child == 0) {
        prctl(PR_SET_DUMPABLE, 0);
        syscall(call, -1L, -1L, -1L, -1L, -1L, -1L);
        _exit(0);
    }
    if (child < 0 || waitpid(child, &status, __WALL) < 0)
        return FILTER_UNREADABLE;
    return WIFSIGNALED(status) && WTERMSIG(status) == SIGSYS ? FILTER_KILLS : FILTER_HARMLESS;
}

/* The filters are the tracer's own, so one answer for each call holds for all threads. */
static enum filter_verdict try_call_once(int call)
{
    enum { MAX_CALLS = 1024 };
    static _Atomic uint8_t harmless[MAX_CALLS];
    enum filter_verdict verdict = harmless[call % MAX_CALLS] ? FILTER_HARMLESS : try_call(call);
    harmless[call % MAX_CALLS] = verdict == FILTER_HARMLESS;
    return verdict;
}

static GPtrArray *read_filters(pid_t id)
{
    GPtrArray *filters = g_ptr_array_new_with_free_func((GDestroyNotify)g_bytes_unref);
    struct sock_filter code[BPF_MAXINSNS];
    for (long length;
         (length = ptrace(PTRACE_SECCOMP_GET_FILTER, id, (long)filters->len, code)) > 0;)
        g_ptr_array_add(filters, g_bytes_new(code, (size_t)length * sizeof *code));
    return filters;
}

static enum filter_verdict run_filters(const GPtrArray *filters, int call)
{
    enum filter_verdict worst = FILTER_HARMLESS;
    for (size_t i = 0, size; i < filters->len; i++) {
        const struct sock_filter *code = g_bytes_get_data(filters->pdata[i], &size);
        enum filter_verdict verdict = run_filter(code, size / sizeof *code, call);
        worst = MAX(worst, verdict);
    }
    return worst;
}

enum filter_verdict filters_judge(pid_t id, const int *calls, size_t count, size_t *culprit)
{
    g_autoptr(GString) status = thread_file(id, "status");
    uint64_t mode = number_after(status, "\nSeccomp:");
    if (mode != SECCOMP_MODE_STRICT && mode != SECCOMP_MODE_FILTER)
        return FILTER_HARMLESS;
    g_autoptr(GPtrArray) filters = read_filters(id);
    if (mode == SECCOMP_MODE_FILTER && filters->len == 0 && !has_own_filters(id))
        return FILTER_UNREADABLE;
    enum filter_verdict worst = FILTER_HARMLESS;
    for (size_t i = 0; i < count; i++) {
        enum filter_verdict verdict = mode == SECCOMP_MODE_STRICT ? FILTER_KILLS
                                      : filters->len > 0          ? run_filters(filters, calls[i])
                                                                  : try_call_once(calls[i]);
        if (verdict > worst && culprit != NULL)
            *culprit = i;
        worst = MAX(worst, verdict);
    }
    return worst;
}
