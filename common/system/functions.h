/* The functions in an ELF file's own symbol table, by address. */
#ifndef COMMON_SYSTEM_FUNCTIONS_H
#define COMMON_SYSTEM_FUNCTIONS_H

#include <libelf.h>
#include <stdint.h>

struct function {
    uint64_t start;
    const char *name; /* lives as long as the Elf */
    uint32_t size;
    uint32_t number; /* for the caller; 0 at first */
    uint8_t binding;
};

struct functions;

/* Uses .symtab, or .dynsym in a stripped file. Never NULL. */
struct functions *functions_read(Elf *elf);
void functions_free(struct functions *functions);

/* The function that covers `address`, or NULL. Among aliases it is the most public one. */
struct function *functions_find(struct functions *functions, uint64_t address);

#endif
