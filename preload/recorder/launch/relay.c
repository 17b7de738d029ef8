#include "preload/recorder/launch/relay.h"

#include <stdbool.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

struct witness {
    pid_t pid;
    int fd;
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

int relay_next_signal(siginfo_t *info)
{
    sigset_t all;
    sigfillset(&all);
    return sigwaitinfo(&all, info);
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
    for (int number; recv(fd, &number, sizeof number, 0) == sizeof number;) {
        sigset_t set = only(number);
        bool seen = sigtimedwait(&set, NULL, &(struct timespec){0}) == number;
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

static bool went_to_the_group(const struct witness *witness, int number)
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
    return send(witness->fd, &number, sizeof number, MSG_NOSIGNAL) == sizeof number &&
           recv(witness->fd, &seen, sizeof seen, 0) == sizeof seen && seen;
}

static void pass_on(const struct witness *witness, pid_t command, const siginfo_t *info)
{
    if (info->si_signo == SIGCHLD)
        return;
    bool delivered = went_to_the_group(witness, info->si_signo) && getpgid(command) == getpgrp();
    bool from_within = info->si_code <= 0 && (info->si_pid == command || info->si_pid == getpid());
    if (!delivered && !from_within)
        kill(command, info->si_signo);
}

/* So that the shell sees the job stop. SIGSTOP is left out: a debugger's comes to the command
 * alone, and nobody would continue the launcher. */
static void stop_likewise(int number)
{
    if (number == SIGSTOP)
        return;
    sigset_t set = only(number);
    raise(number);
    sigprocmask(SIG_UNBLOCK, &set, NULL);
    sigprocmask(SIG_BLOCK, &set, NULL);
}

int relay_until_exit(pid_t command)
{
    struct witness witness = start_witness();
    siginfo_t info;
    for (;;) {
        info.si_pid = 0;
        waitid(P_PID, (id_t)command, &info, WEXITED | WNOHANG | WNOWAIT);
        if (info.si_pid != 0)
            break;
        waitid(P_PID, (id_t)command, &info, WSTOPPED | WNOHANG);
        if (info.si_pid != 0)
            stop_likewise(info.si_status);
        else if (relay_next_signal(&info) > 0)
            pass_on(&witness, command, &info);
    }
    if (witness.pid > 0) {
        kill(witness.pid, SIGKILL);
        waitpid(witness.pid, NULL, 0);
    }
    return info.si_code == CLD_EXITED ? info.si_status : 128 + info.si_status;
}
