#include "analyzer/symbols/elf_file.h"

#include <elfutils/libdwelf.h>
#include <fcntl.h>
#include <gelf.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

char *build_id_text(const void *bytes, size_t size_bytes)
{
    GString *text = g_string_sized_new(2 * size_bytes);
    for (size_t i = 0; i < size_bytes; i++)
        g_string_append_printf(text, "%02x", ((const uint8_t *)bytes)[i]);
    return g_string_free(text, false);
}

static void find_sections(struct elf_file *file)
{
    size_t names;
    if (elf_getshdrstrndx(file->elf, &names) != 0)
        return;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section)) != NULL;) {
        GElf_Shdr header;
        if (gelf_getshdr(section, &header) == NULL || header.sh_type == SHT_NOBITS)
            continue;
        const char *name = elf_strptr(file->elf, names, header.sh_name);
        if (header.sh_type == SHT_SYMTAB)
            file->symbols = section;
        else if (header.sh_type == SHT_DYNSYM)
            file->exported = section;
        else if (g_strcmp0(name, ".debug_info") == 0 || g_strcmp0(name, ".zdebug_info") == 0)
            file->has_debug_info = true;
    }
}

static Elf *map_elf(const char *path)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        return NULL;
    elf_version(EV_CURRENT);
    Elf *elf = elf_begin(fd, ELF_C_READ_MMAP, NULL);
    if (elf != NULL && (elf_kind(elf) != ELF_K_ELF || elf_cntl(elf, ELF_C_FDREAD) != 0))
        g_clear_pointer(&elf, elf_end);
    close(fd);
    return elf;
}

struct elf_file *elf_file_open(const char *path)
{
    /* Paths come from a trace, and merely opening a device can have effects. */
    struct stat status;
    if (stat(path, &status) != 0 || !S_ISREG(status.st_mode))
        return NULL;
    Elf *elf = map_elf(path);
    if (elf == NULL)
        return NULL;

    struct elf_file *file = g_new0(struct elf_file, 1);
    const void *id = NULL;
    ssize_t id_bytes = dwelf_elf_gnu_build_id(elf, &id);
    file->path = g_strdup(path);
    file->build_id = build_id_text(id, MAX(id_bytes, 0));
    file->size_bytes = status.st_size;
    file->modified_ns = status.st_mtim.tv_sec * UINT64_C(1000000000) + status.st_mtim.tv_nsec;
    file->elf = elf;
    find_sections(file);
    return file;
}

void elf_file_close(struct elf_file *file)
{
    if (file == NULL)
        return;
    elf_end(file->elf);
    g_free(file->path);
    g_free(file->build_id);
    g_free(file);
}
