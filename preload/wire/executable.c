#include "preload/wire/executable.h"

#include <elf.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "preload/wire/sys.h"

enum { MAX_INTERPRETERS = 5, HEAD_BYTES = 256, MAX_SEGMENTS = 64 };

union head {
    Elf32_Ehdr elf32;
    Elf64_Ehdr elf64;
    char text[HEAD_BYTES];
};

static bool read_at(int fd, void *out, size_t size, uint64_t offset)
{
    return SYS(pread64, fd, out, size, CPU_FILE_OFFSET(offset)) > 0;
}

static bool gains_privilege(int fd, const struct statx *status)
{
    if (SYS(prctl, PR_GET_NO_NEW_PRIVS, 0) == 1)
        return false;
    if (((status->stx_mode & S_ISUID) ? status->stx_uid : geteuid()) != getuid())
        return true;
    bool sets_group = (status->stx_mode & S_ISGID) && (status->stx_mode & S_IXGRP);
    if ((sets_group ? status->stx_gid : getegid()) != getgid())
        return true;
    return getuid() != 0 && SYS(fgetxattr, fd, "security.capability", NULL, 0) > 0;
}

/* The file offset of the loader's path, or 0 if the program names none. */
static uint64_t find_interpreter(int fd, const union head *head, bool wide)
{
    unsigned count = wide ? head->elf64.e_phnum : head->elf32.e_phnum;
    for (unsigned i = 0; i < count && i < MAX_SEGMENTS; i++) {
        union {
            Elf64_Phdr elf64;
            Elf32_Phdr elf32;
        } segment = {0};
        size_t size = wide ? sizeof segment.elf64 : sizeof segment.elf32;
        uint64_t offset = (wide ? head->elf64.e_phoff : head->elf32.e_phoff) + i * size;
        if (read_at(fd, &segment, size, offset) && segment.elf32.p_type == PT_INTERP)
            return wide ? segment.elf64.p_offset : segment.elf32.p_offset;
    }
    return 0;
}

static bool names_glibc_loader(const char *path)
{
    const char *slash = strrchr(path, '/');
    return strncmp(slash != NULL ? slash + 1 : path, "ld-linux", 8) == 0;
}

static struct executable probe_elf(int fd, union head *head, bool is_loader)
{
    bool wide = head->text[EI_CLASS] == ELFCLASS64;
    struct executable result = {EXECUTABLE_FOREIGN, wide ? 8 : 4};
    if (head->elf32.e_machine != (wide ? CPU_MACHINE_64 : CPU_MACHINE_32))
        return result;
    uint64_t offset = find_interpreter(fd, head, wide);
    if (offset == 0)
        result.kind = is_loader ? EXECUTABLE_DYNAMIC : EXECUTABLE_STATIC;
    else if (read_at(fd, head->text, HEAD_BYTES - 1, offset) && names_glibc_loader(head->text))
        result.kind = EXECUTABLE_DYNAMIC;
    return result;
}

/* Returns the interpreter's path, which points into `head`, or NULL with `result` filled. */
static const char *probe_file(int folder_fd, const char *path, union head *head,
                              struct executable *result)
{
    struct statx status = {0};
    long found = SYS(statx, folder_fd, path, AT_EMPTY_PATH, STATX_BASIC_STATS, &status);
    if (found == -ENOENT || found == -ENOTDIR || (found == 0 && !S_ISREG(status.stx_mode))) {
        result->kind = EXECUTABLE_MISSING;
        return NULL;
    }
    bool is_loader = names_glibc_loader(path), own_fd = path[0] != '\0';
    int fd = own_fd ? (int)SYS(openat, folder_fd, path, O_RDONLY | O_CLOEXEC) : folder_fd;
    char *interpreter = NULL;
    memset(head, 0, sizeof *head);
    read_at(fd, head->text, HEAD_BYTES - 1, 0);
    if (memcmp(head->text, "#!", 2) == 0) {
        interpreter = head->text + 2 + strspn(head->text + 2, " \t");
        interpreter[strcspn(interpreter, " \t\n")] = '\0';
    } else if (found == 0 && gains_privilege(fd, &status)) {
        result->kind = EXECUTABLE_PRIVILEGED;
    } else if (memcmp(head->text, ELFMAG, SELFMAG) == 0) {
        *result = probe_elf(fd, head, is_loader);
    }
    if (own_fd && fd >= 0)
        SYS(close, fd);
    return interpreter != NULL && interpreter[0] != '\0' ? interpreter : NULL;
}

struct executable executable_probe(int folder_fd, const char *path)
{
    struct executable result = {EXECUTABLE_DYNAMIC, sizeof(void *)};
    union head head;
    for (int i = 0; i < MAX_INTERPRETERS && path != NULL; i++)
        path = probe_file(i == 0 ? folder_fd : AT_FDCWD, path, &head, &result);
    return result;
}
