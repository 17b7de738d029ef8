#include "preload/recorder/stop/registers.h"

#include <errno.h>

#include "common/system/memory.h"
#include "preload/recorder/stop/thread.h"
#include "preload/wire/arch/register_sets.h"

static void add_words(struct thread_registers *thread, const uint8_t *set, size_t at, size_t end)
{
    unsigned word = thread->pointer_bytes;
    for (; at + word <= end && thread->word_count < REGISTER_WORDS; at += word)
        thread->words[thread->word_count++] = word_from(set + at, word);
}

static const struct general_set *general_set_of(size_t size)
{
    for (size_t i = 0; i < G_N_ELEMENTS(general_sets); i++)
        if (size == (size_t)general_sets[i].count * general_sets[i].pointer_bytes)
            return &general_sets[i];
    return NULL;
}

bool registers_take_general(struct thread_registers *thread, const void *set, size_t size)
{
    const struct general_set *layout = general_set_of(size);
    if (layout == NULL)
        return false;
    *thread = (struct thread_registers){.id = thread->id, .pointer_bytes = layout->pointer_bytes};
    add_words(thread, set, 0, size);
    thread->general_count = thread->word_count;
    thread->in_system_call =
        layout->call < layout->count && thread->words[layout->call] <= INT32_MAX;
    thread->stack_pointer = thread->words[layout->stack];
    thread->instruction_pointer = thread->words[layout->instruction];
    thread->thread_pointer = thread->words[layout->thread_pointer];
    return true;
}

void registers_take(struct thread_registers *thread, unsigned type, const void *set, size_t size)
{
    for (size_t i = 0; i < G_N_ELEMENTS(register_parts); i++) {
        const struct register_part *part = &register_parts[i];
        if (part->type == type && part->thread_pointer_bytes == 0)
            add_words(thread, set, part->start, MIN(part->end, size));
        else if (part->type == type && part->thread_pointer_bytes == thread->pointer_bytes &&
                 part->end <= size)
            thread->thread_pointer =
                word_from((const uint8_t *)set + part->start, thread->pointer_bytes);
        if (part->type == type && part->outlives_calls)
            thread->general_count = thread->word_count;
    }
}

/* A signal's handler still gets its EINTR. A second close could hit another thread's descriptor. */
static void restart_call(const struct thread_registers *thread, struct iovec *set)
{
    const struct general_set *layout = general_set_of(set->iov_len);
    uint64_t mask = UINT64_MAX >> (64 - 8 * layout->pointer_bytes);
    if (!thread->in_system_call || thread->words[layout->call] == layout->close_call ||
        thread->words[layout->result] != ((uint64_t)-EINTR & mask))
        return;
    int64_t result = -RESTART_UNLESS_HANDLED;
    memcpy((uint8_t *)set->iov_base + (size_t)layout->result * layout->pointer_bytes, &result,
           layout->pointer_bytes);
    cpu_set_put(thread->id, NT_PRSTATUS, set->iov_base, set->iov_len);
}

static bool fetch(pid_t id, unsigned type, struct iovec *set)
{
    set->iov_len = REGISTER_SET_BYTES;
    return cpu_set_get(id, type, set->iov_base, &set->iov_len);
}

bool registers_of_stopped(pid_t id, struct thread_registers *thread)
{
    uint64_t bytes[REGISTER_SET_BYTES / sizeof(uint64_t)];
    struct iovec set = {.iov_base = bytes};
    thread->id = id;
    if (!fetch(id, NT_PRSTATUS, &set) || !registers_take_general(thread, bytes, set.iov_len))
        return false;
    const struct general_set *layout = general_set_of(set.iov_len);
    cpu_registers whole;
    if (layout->call < layout->count)
        restart_call(thread, &set);
    else if (cpu_registers_get(id, &whole))
        thread->in_system_call = (int64_t)CPU_SYSTEM_CALL(&whole) >= 0;
    for (size_t i = 0; i < G_N_ELEMENTS(register_parts); i++) {
        unsigned type = register_parts[i].type;
        if ((i == 0 || type != register_parts[i - 1].type) && fetch(id, type, &set))
            registers_take(thread, type, bytes, set.iov_len);
    }
    return true;
}
