/* Lists what an injected shim changes in the program, so that detaching can undo it. */
#ifndef PRELOAD_SHIM_ELF_JOURNAL_H
#define PRELOAD_SHIM_ELF_JOURNAL_H

#include "preload/wire/attach.h"
#include "preload/wire/compiler.h"

extern EXPORT struct attach_state fragtrace_attach_state;

/* Changes to words are listed from now on. Earlier ones are to the tracer's own libraries. */
void journal_open(void);

/* Called before a word is changed. Returns false if it must not be, as the list is full. */
bool journal_word(uintptr_t address, uintptr_t value);

/* Leaves a change of code for the injector to make. Returns false if the list is full. */
bool journal_code(const uint8_t *code, const uint8_t *replacement, size_t size);

#endif
