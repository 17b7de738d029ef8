/* Fills in a struct thread_registers, from ptrace or from a core's notes. */
#ifndef PRELOAD_RECORDER_STOP_REGISTERS_H
#define PRELOAD_RECORDER_STOP_REGISTERS_H

#include "common/system/registers.h"

/* Takes in the registers of NT_PRSTATUS, and returns false if no process has that many. */
bool registers_take_general(struct thread_registers *thread, const void *set, size_t size);
/* After that, takes in what matters of a set of any other type. */
void registers_take(struct thread_registers *thread, unsigned type, const void *set, size_t size);

/* Of a thread in a ptrace stop. If the stop made a system call fail with EINTR, as it does
 * epoll_wait, that call is also set to start again. */
bool registers_of_stopped(pid_t id, struct thread_registers *thread);

#endif
