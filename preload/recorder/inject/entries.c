#include "preload/recorder/inject/entries.h"

#include "preload/wire/arch/instructions.h"

enum { MAX_FUNCTION_BYTES = 1 << 20 };

/* The moved bytes may run past a short function only into padding, and none of its branches may
 * land among them. A breakpoint there belongs to a probe. */
static bool can_replace(const uint8_t *code, size_t size, const struct shared_entry *entry,
                        size_t taken)
{
    uint64_t end = entry->address + taken;
    struct instruction next;
    for (size_t at = 0; at < entry->bytes || entry->function + at < end; at += next.bytes) {
        next = cpu_decode(code + at, size - at, entry->function + at);
        bool is_moved = entry->function + at < end;
        if (next.bytes == 0 || (next.target > entry->function && next.target < end) ||
            (at >= entry->bytes ? !next.is_padding : is_moved && cpu_is_breakpoint(code + at)))
            return false;
    }
    return true;
}

/* The code is read from memory, as the library may have been replaced on disk. */
static bool plan_entry(const struct tracee *tracee, struct shared_entry *entry)
{
    size_t size = MIN(entry->bytes, MAX_FUNCTION_BYTES) + CPU_MAX_PROLOGUE_BYTES;
    g_autofree uint8_t *code = g_malloc(size);
    if (entry->bytes > MAX_FUNCTION_BYTES || !tracee_read(tracee, entry->function, code, size))
        return false;
    size_t pad = cpu_is_landing_pad(code) ? CPU_LANDING_PAD_BYTES : 0;
    entry->address = entry->function + pad;
    size_t taken = cpu_move_prologue(code + pad, size - pad, entry->address, &entry->moved);
    return taken > 0 && can_replace(code, size, entry, taken);
}

void entries_plan(const struct tracee *tracee)
{
    struct shared_entry entries[MAX_SHARED_ENTRIES];
    memcpy(entries, tracee->state.entries, sizeof entries);
    for (size_t i = 0; i < G_N_ELEMENTS(entries); i++)
        if (entries[i].function != 0 && !plan_entry(tracee, &entries[i]))
            return;
    if (tracee_write(tracee, tracee->state_address + offsetof(struct attach_state, entries),
                     entries, sizeof entries))
        tracee_write(tracee, tracee->state_address + offsetof(struct attach_state, entries_state),
                     &(uint32_t){ENTRIES_PLANNED}, sizeof(uint32_t));
}
