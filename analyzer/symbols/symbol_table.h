/* The functions of an ELF symbol table, by address. */
#ifndef ANALYZER_SYMBOLS_SYMBOL_TABLE_H
#define ANALYZER_SYMBOLS_SYMBOL_TABLE_H

#include "analyzer/symbols/elf_file.h"

struct symbol_table;

/* Indexes the file's full table, or else its exported symbols. `file` must outlive the result. */
struct symbol_table *symbol_table_new(const struct elf_file *file);
void symbol_table_free(struct symbol_table *table);

/* The mangled name of the function whose bytes include `address`, or NULL: never the nearest. */
const char *symbol_table_find(struct symbol_table *table, uint64_t address);

#endif
