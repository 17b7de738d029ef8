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
/* The same for its global and static variables. */
struct functions *variables_read(Elf *elf);
void functions_free(struct functions *functions);

/* Every one, in no order. */
const struct function *functions_all(const struct functions *functions, size_t *count);

/* Which of several global, or else local, names for one function is chosen. Baselines hold these
 * names, so a caller cannot change its rule. */
enum alias_rule { ALIAS_FIRST_LISTED, ALIAS_FEWEST_UNDERSCORES };

/* The function that covers `address`, or NULL. */
struct function *functions_find(struct functions *functions, uint64_t address,
                                enum alias_rule rule);

#endif
