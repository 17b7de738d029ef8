/* What a stopped or dumped thread's registers hold, on any CPU. */
#ifndef COMMON_SYSTEM_REGISTERS_H
#define COMMON_SYSTEM_REGISTERS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

/* Each is the most that any machine has. */
enum { REGISTER_WORDS = 768, RED_ZONE_BYTES = 128 };

struct thread_registers {
    pid_t id;
    unsigned pointer_bytes;
    uint64_t stack_pointer, instruction_pointer;
    uint64_t thread_pointer; /* 0 if not known */
    bool in_system_call;
    size_t word_count, general_count; /* the vector registers follow the general ones */
    uint64_t words[REGISTER_WORDS];   /* all that may hold a pointer */
};

#endif
