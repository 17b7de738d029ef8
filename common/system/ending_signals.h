/* The signals with which a user ends a command, for code that must finish a step first. */
#ifndef COMMON_SYSTEM_ENDING_SIGNALS_H
#define COMMON_SYSTEM_ENDING_SIGNALS_H

#include <signal.h>
#include <stdbool.h>

static inline sigset_t ending_signals(void)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGINT);
    sigaddset(&set, SIGTERM);
    sigaddset(&set, SIGHUP);
    return set;
}

static inline void hold_ending_signals(void)
{
    sigset_t set = ending_signals();
    sigprocmask(SIG_BLOCK, &set, NULL);
}

/* Whether one has come while they were held. */
static inline bool has_ending_signal(void)
{
    sigset_t set = ending_signals(), pending;
    sigpending(&pending);
    sigandset(&pending, &pending, &set);
    return !sigisemptyset(&pending);
}

#endif
