#include "preload/recorder/launch/relay.h"

#include <glib.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum { UNIT_SIGNAL_MS = 200 }; /* for a supervisor to get round to the witness */

struct witness {
    pid_t pid;
    int fd;
};

struct question {
    int number, wait_ms;
};

void relay_prepare(struct relay *relay)
{
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, &relay->original_mask);
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL}, &relay->original_child_action);
}

void relay_restore(const struct relay *relay)
{
    sigaction(SIGCHLD, &relay->original_child_action, NULL);
    sigprocmask(SIG_SETMASK, &relay->original_mask, NULL);
}

/* Returns the signal's number, or -1. A negative time is no limit. */
static int take_signal(const sigset_t *set, siginfo_t *info, int64_t wait_ms)
{
    struct timespec limit = {wait_ms / 1000, wait_ms % 1000 * 1000000};
    return sigtimedwait(set, info, wait_ms >= 0 ? &limit : NULL);
}

static int next_signal(siginfo_t *info, int64_t wait_ms)
{
    sigset_t all;
    sigfillset(&all);
    return take_signal(&all, info, wait_ms);
}

static sigset_t only(int number)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, number);
    return set;
}

/* Answers, for each signal's number, whether that signal is pending here. */
static _Noreturn void bear_witness(int fd)
{
    prctl(PR_SET_NAME, "signal-witness");
    for (struct question asked; recv(fd, &asked, sizeof asked, 0) == sizeof asked;) {
        sigset_t set = only(asked.number);
        bool seen = take_signal(&set, NULL, asked.wait_ms) == asked.number;
        send(fd, &seen, sizeof seen, MSG_NOSIGNAL);
    }
    _exit(0);
}

/* The kernel signals a group's newest member first, so the witness has it before the launcher. */
static struct witness start_witness(void)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends) != 0)
        return (struct witness){-1, -1};
    pid_t pid = fork();
    close(ends[pid == 0 ? 0 : 1]);
    if (pid == 0)
        bear_witness(ends[1]);
    return (struct witness){pid, ends[0]};
}

static bool has_witnessed(const struct witness *witness, struct question question)
{
    bool seen = false;
    /* SIGSTOP to the group and SIGCONT to the launcher alone leave the witness stopped. */
    siginfo_t stop = {0};
    if (witness->pid < 0 ||
        (waitid(P_PID, (id_t)witness->pid, &stop, WSTOPPED | WNOHANG) == 0 && stop.si_pid != 0)) {
        if (stop.si_pid != 0)
            kill(witness->pid, SIGCONT);
        return false;
    }
    return send(witness->fd, &question, sizeof question, MSG_NOSIGNAL) == sizeof question &&
           recv(witness->fd, &seen, sizeof seen, 0) == sizeof seen && seen;
}

static void pass_on(struct relay *relay, const struct witness *witness, const siginfo_t *info)
{
    if (info->si_signo == SIGCHLD)
        return;
    pid_t command = relay->command;
    relay->terminated |= info->si_signo == SIGTERM;
    bool in_turn = relay->parent_signals_all && info->si_pid == getppid();
    bool delivered =
        has_witnessed(witness, (struct question){info->si_signo, in_turn ? UNIT_SIGNAL_MS : 0}) &&
        (in_turn || getpgid(command) == getpgrp());
    bool from_within = info->si_code <= 0 && (info->si_pid == command || info->si_pid == getpid());
    if (!delivered && !from_within)
        kill(command, info->si_signo);
}

static void raise_blocked(int number)
{
    sigset_t set = only(number);
    raise(number);
    sigprocmask(SIG_UNBLOCK, &set, NULL);
    sigprocmask(SIG_BLOCK, &set, NULL);
}

/* Orphans come to PID 1. Returns whether the command has ended, as `info` then says. */
static bool reap_all_but_command(struct relay *relay, struct witness *witness, siginfo_t *info)
{
    for (;;) {
        int status = 0;
        info->si_pid = 0;
        waitid(P_ALL, 0, info, WEXITED | WNOHANG | WNOWAIT);
        if (info->si_pid == 0 || info->si_pid == relay->command)
            return info->si_pid != 0;
        waitpid(info->si_pid, &status, 0);
        if (info->si_pid == witness->pid)
            witness->pid = -1;
        if (info->si_pid == relay->recorder) {
            relay->recorder = 0;
            relay->recorder_status = status;
        }
    }
}

int relay_until_exit(struct relay *relay)
{
    struct witness witness = start_witness();
    siginfo_t info;
    while (!reap_all_but_command(relay, &witness, &info)) {
        waitid(P_PID, (id_t)relay->command, &info, WSTOPPED | WNOHANG);
        /* The shell must see the job stop. SIGSTOP is left out: a debugger's comes to the command
         * alone, and nobody would continue the launcher. */
        if (info.si_pid != 0 && info.si_status != SIGSTOP)
            raise_blocked(info.si_status);
        else if (info.si_pid == 0 && next_signal(&info, -1) > 0)
            pass_on(relay, &witness, &info);
    }
    if (witness.pid > 0) {
        kill(witness.pid, SIGKILL);
        waitpid(witness.pid, NULL, 0);
    }
    return info.si_code == CLD_EXITED ? W_EXITCODE(info.si_status, 0)
                                      : W_EXITCODE(0, info.si_status);
}

int relay_await_recorder(struct relay *relay, int patience_ms)
{
    int64_t due_ms = g_get_monotonic_time() / 1000 + patience_ms;
    while (relay->recorder > 0) {
        if (waitpid(relay->recorder, &relay->recorder_status, WNOHANG | WUNTRACED) != 0) {
            if (!WIFSTOPPED(relay->recorder_status))
                break;
            kill(relay->recorder, SIGCONT);
            continue;
        }
        int64_t left_ms = MAX(due_ms - g_get_monotonic_time() / 1000, 0);
        int number = next_signal(NULL, patience_ms >= 0 ? left_ms : -1);
        if ((patience_ms >= 0 && left_ms == 0) || number == SIGINT || number == SIGTERM ||
            number == SIGHUP || number == SIGQUIT) {
            kill(relay->recorder, SIGINT);
            patience_ms = -1;
        }
    }
    return relay->recorder_status;
}

int relay_end_likewise(int status)
{
    if (!WIFSIGNALED(status))
        return WEXITSTATUS(status);
    prctl(PR_SET_DUMPABLE, 0);
    signal(WTERMSIG(status), SIG_DFL);
    raise_blocked(WTERMSIG(status));
    return 128 + WTERMSIG(status);
}
