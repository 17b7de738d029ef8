/* An ELF file, mapped for reading, with what identifies it and what it holds. */
#ifndef ANALYZER_SYMBOLS_ELF_FILE_H
#define ANALYZER_SYMBOLS_ELF_FILE_H

#include <elfutils/libdw.h>
#include <glib.h>
#include <libelf.h>
#include <stdbool.h>
#include <stdint.h>

struct elf_file {
    char *path;
    char *build_id; /* hexadecimal; "" if it has none */
    uint64_t size_bytes, modified_ns;
    Elf *elf;
    Elf_Scn *symbols;  /* .symtab, or NULL */
    Elf_Scn *exported; /* .dynsym, or NULL */
    bool has_debug_info;
};

/* Returns NULL unless `path` is a regular, readable ELF file. Never blocks on a FIFO, and holds no
 * descriptor afterwards, so a trace may name any number of modules. */
struct elf_file *elf_file_open(const char *path);
void elf_file_close(struct elf_file *file);

typedef struct elf_file ElfFile;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ElfFile, elf_file_close)

/* A build id's bytes as lower-case hexadecimal. The caller frees it. */
char *build_id_text(const void *bytes, size_t size_bytes);

#endif
