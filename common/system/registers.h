/* A thread's registers, from the sets that ptrace gives and that a core holds. This is all that
 * common/ knows of the CPU: x86-64, and its 32-bit processes. */
#ifndef COMMON_SYSTEM_REGISTERS_H
#define COMMON_SYSTEM_REGISTERS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

enum { REGISTER_WORDS = 640, RED_ZONE_BYTES = 128 };

struct thread_registers {
    pid_t id;
    unsigned pointer_bytes;
    uint64_t stack_pointer, instruction_pointer;
    uint64_t thread_pointer; /* its own variables lie just below; 0 if not known */
    bool in_system_call;
    size_t word_count, general_count; /* the vector registers follow the general ones */
    uint64_t words[REGISTER_WORDS];   /* all that may hold a pointer */
};

/* Takes in a set of the type NT_PRSTATUS (its registers alone), and after that NT_X86_XSTATE,
 * NT_PRFPREG or NT_386_TLS. Returns false for another type or size. */
bool registers_take(struct thread_registers *thread, unsigned type, const void *set, size_t size);

/* Of a thread in a ptrace stop. If the stop made a system call fail with EINTR, as it does
 * epoll_wait, that call is also set to start again, with its whole timeout. */
bool registers_of_stopped(pid_t id, struct thread_registers *thread);

#endif
