#include "preload/shim/elf/journal.h"

struct attach_state fragtrace_attach_state;

static struct attach_state *const state = &fragtrace_attach_state;
static struct word_patch words[MAX_WORD_PATCHES];

void journal_open(void)
{
    state->words = (uintptr_t)words;
}

bool journal_word(uintptr_t address, uintptr_t value)
{
    uintptr_t before;
    if (state->words == 0)
        return true;
    if (state->word_count >= MAX_WORD_PATCHES)
        return false;
    memcpy(&before, (const void *)address, sizeof before);
    words[state->word_count++] = (struct word_patch){address, before, value};
    return true;
}

bool journal_code(const uint8_t *code, const uint8_t *replacement, size_t size)
{
    if (state->code_count == MAX_CODE_PATCHES || size > CPU_MAX_JUMP_BYTES)
        return false;
    struct code_patch *patch = &state->code[state->code_count++];
    *patch = (struct code_patch){.address = (uintptr_t)code, .size = size};
    memcpy(patch->before, code, size);
    memcpy(patch->after, replacement, size);
    return true;
}
