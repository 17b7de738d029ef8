#include "common/system/registers.h"

#include <elf.h>
#include <errno.h>
#include <sys/ptrace.h>
#include <sys/uio.h>

#include "common/system/memory.h"

/* Places in the general set. */
static const struct register_layout {
    unsigned pointer_bytes, count, result, call, instruction, stack;
    uint64_t close_call;
} wide = {8, 27, 10, 15, 16, 19, 3}, narrow = {4, 17, 6, 11, 12, 15, 6};

enum {
    WIDE_THREAD_POINTER = 21,
    VECTOR_SET_BYTES = 512,
    VECTORS_OFFSET = 160,
    VECTORS_BYTES = 256,
    WIDE_VECTORS_OFFSET = 576, /* what AVX and AVX-512 add */
    WIDE_VECTORS_END = 2688,
    SEGMENT_BYTES = 16, /* struct user_desc; glibc uses the first, whose second word is its base */
    RESTART_UNLESS_HANDLED = 514, /* the kernel's ERESTARTNOHAND */
};

static void add_words(struct thread_registers *thread, const uint8_t *bytes, size_t size)
{
    for (size_t at = 0; at < size && thread->word_count < REGISTER_WORDS;
         at += thread->pointer_bytes)
        thread->words[thread->word_count++] = word_from(bytes + at, thread->pointer_bytes);
}

static bool take_general(struct thread_registers *thread, const void *set, size_t size)
{
    const struct register_layout *layout = size == (size_t)wide.count * 8 ? &wide : &narrow;
    if (size != (size_t)layout->count * layout->pointer_bytes)
        return false;
    *thread = (struct thread_registers){.id = thread->id, .pointer_bytes = layout->pointer_bytes};
    add_words(thread, set, size);
    thread->general_count = thread->word_count;
    thread->in_system_call = thread->words[layout->call] <= INT32_MAX;
    thread->stack_pointer = thread->words[layout->stack];
    thread->instruction_pointer = thread->words[layout->instruction];
    thread->thread_pointer = layout == &wide ? thread->words[WIDE_THREAD_POINTER] : 0;
    return true;
}

bool registers_take(struct thread_registers *thread, unsigned type, const void *set, size_t size)
{
    if (type == NT_PRSTATUS)
        return take_general(thread, set, size);
    if (type == NT_X86_XSTATE && size > WIDE_VECTORS_OFFSET) {
        add_words(thread, (const uint8_t *)set + VECTORS_OFFSET, VECTORS_BYTES);
        add_words(thread, (const uint8_t *)set + WIDE_VECTORS_OFFSET,
                  MIN(size, WIDE_VECTORS_END) - WIDE_VECTORS_OFFSET);
    } else if (type == NT_PRFPREG && size == VECTOR_SET_BYTES && thread->pointer_bytes == 8)
        add_words(thread, (const uint8_t *)set + VECTORS_OFFSET, VECTORS_BYTES);
    else if (type == NT_386_TLS && size >= SEGMENT_BYTES && thread->pointer_bytes == 4)
        thread->thread_pointer = word_from((const uint8_t *)set + 4, 4);
    else
        return false;
    return true;
}

/* A signal's handler still gets its EINTR. A second close could hit another thread's descriptor. */
static void restart_call(const struct thread_registers *thread, struct iovec *set)
{
    const struct register_layout *layout = thread->pointer_bytes == 8 ? &wide : &narrow;
    uint64_t mask = UINT64_MAX >> (64 - 8 * layout->pointer_bytes),
             call = thread->words[layout->call];
    if (call > mask / 2 || call == layout->close_call ||
        thread->words[layout->result] != ((uint64_t)-EINTR & mask))
        return;
    int64_t result = -RESTART_UNLESS_HANDLED;
    memcpy((uint8_t *)set->iov_base + (size_t)layout->result * layout->pointer_bytes, &result,
           layout->pointer_bytes);
    ptrace(PTRACE_SETREGSET, thread->id, (long)NT_PRSTATUS, set);
}

static bool fetch(struct thread_registers *thread, unsigned type, struct iovec *set)
{
    set->iov_len = WIDE_VECTORS_END;
    return ptrace(PTRACE_GETREGSET, thread->id, (long)type, set) == 0 &&
           registers_take(thread, type, set->iov_base, set->iov_len);
}

bool registers_of_stopped(pid_t id, struct thread_registers *thread)
{
    uint64_t bytes[WIDE_VECTORS_END / sizeof(uint64_t)];
    struct iovec set = {.iov_base = bytes};
    thread->id = id;
    if (!fetch(thread, NT_PRSTATUS, &set))
        return false;
    restart_call(thread, &set);
    if (!fetch(thread, NT_X86_XSTATE, &set))
        fetch(thread, NT_PRFPREG, &set);
    fetch(thread, NT_386_TLS, &set);
    return true;
}
