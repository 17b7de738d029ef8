#include "analyzer/whatif/child/own_memory.h"

#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

void give_up(const char *what)
{
    dprintf(STDERR_FILENO, "%s: %s\n", what, strerror(errno));
    _exit(REPLAY_BROKEN);
}

void *own_table(size_t size_bytes)
{
    void *table = mmap(NULL, size_bytes + 1, PROT_READ | PROT_WRITE,
                       MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (table == MAP_FAILED)
        give_up("mapping a table");
    return table;
}

void *own_stack(size_t size_bytes)
{
    int fd = memfd_create("stack", MFD_CLOEXEC);
    if (fd < 0 || ftruncate(fd, (off_t)size_bytes) != 0)
        give_up("creating a stack");
    void *stack = mmap(NULL, size_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE, fd, 0);
    if (stack == MAP_FAILED)
        give_up("mapping a stack");
    close(fd);
    return stack;
}

uint64_t process_resident_bytes(void)
{
    char text[128] = "";
    int fd = open("/proc/self/statm", O_RDONLY | O_CLOEXEC);
    if (fd < 0 || read(fd, text, sizeof text - 1) <= 0)
        give_up("reading /proc/self/statm");
    close(fd);
    return strtoull(text + strcspn(text, " "), NULL, 10) * (uint64_t)getpagesize();
}

/* Takes a region's first line: range, permissions, offset, device, inode and perhaps a path. */
static bool is_allocators(const char *line)
{
    for (int field = 0; field < 5; field++) {
        line += strcspn(line, " ");
        line += strspn(line, " ");
    }
    return *line == '\0' || strcmp(line, "[heap]") == 0 || strncmp(line, "[anon:", 6) == 0;
}

static void add_smaps_line(const char *line, bool *counting, struct replay_result *result)
{
    static const char anonymous[] = "Anonymous:";
    char *rest;
    uint64_t start = strtoull(line, &rest, 16);
    if (*rest == '-') {
        *counting = is_allocators(line);
        if (*counting)
            result->virtual_bytes += strtoull(rest + 1, NULL, 16) - start;
    } else if (*counting && strncmp(line, anonymous, sizeof anonymous - 1) == 0) {
        result->resident_bytes += strtoull(line + sizeof anonymous - 1, NULL, 10) * 1024;
    }
}

/* The zero-filled end of a module's data has no path either, and is no part of a heap. */
static int subtract_static_data(struct dl_phdr_info *module, size_t size, void *data)
{
    (void)size;
    struct replay_result *result = data;
    uint64_t page = (uint64_t)getpagesize();
    for (int i = 0; i < module->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &module->dlpi_phdr[i];
        if (segment->p_type != PT_LOAD)
            continue;
        uint64_t start = module->dlpi_addr + segment->p_vaddr + page - 1;
        uint64_t end = (start + segment->p_memsz) / page * page;
        for (uint64_t at = (start + segment->p_filesz) / page * page; at < end; at += page) {
            unsigned char state = 0;
            result->virtual_bytes -= page;
            if (mincore((void *)(uintptr_t)at, page, &state) == 0 && (state & 1) &&
                result->resident_bytes >= page)
                result->resident_bytes -= page;
        }
    }
    return 0;
}

struct replay_result measure_allocator(void)
{
    struct replay_result result = {0};
    char chunk[4096], line[256];
    size_t length = 0;
    bool counting = false;
    ssize_t got;

    int fd = open("/proc/self/smaps", O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        give_up("opening /proc/self/smaps");
    while ((got = read(fd, chunk, sizeof chunk)) > 0) {
        for (ssize_t i = 0; i < got; i++) {
            if (chunk[i] == '\n') {
                line[length] = '\0';
                add_smaps_line(line, &counting, &result);
                length = 0;
            } else if (length < sizeof line - 1) {
                line[length++] = chunk[i];
            }
        }
    }
    if (got < 0)
        give_up("reading /proc/self/smaps");
    close(fd);
    dl_iterate_phdr(subtract_static_data, &result);
    return result;
}
