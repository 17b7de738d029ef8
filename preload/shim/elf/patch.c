#include "preload/shim/elf/patch.h"

#include <sys/auxv.h>

#include "preload/shim/elf/dynamic.h"
#include "preload/wire/sys.h"

static long memory_fd = -1;

void patch_begin(void)
{
    memory_fd = SYS(openat, AT_FDCWD, "/proc/self/mem", O_RDWR | O_CLOEXEC | O_LARGEFILE);
}

void patch_end(void)
{
    if (memory_fd >= 0)
        SYS(close, memory_fd);
    memory_fd = -1;
}

static const ElfW(Phdr) * program_headers(const struct link_map *module, size_t *count)
{
    if (module == _r_debug.r_map) {
        *count = getauxval(AT_PHNUM);
        return (const ElfW(Phdr) *)getauxval(AT_PHDR);
    }
    const ElfW(Ehdr) *header = (const ElfW(Ehdr) *)dynamic_extent(module->l_ld).start;
    *count = header != NULL ? header->e_phnum : 0;
    return header != NULL ? (const ElfW(Phdr) *)((const char *)header + header->e_phoff) : NULL;
}

static int protection_at(const struct link_map *module, uintptr_t address)
{
    size_t count;
    const ElfW(Phdr) *segments = program_headers(module, &count);
    int prot = PROT_READ;
    for (size_t i = 0; i < count; i++) {
        uintptr_t start = module->l_addr + segments[i].p_vaddr, end = start + segments[i].p_memsz;
        if (segments[i].p_type == PT_GNU_RELRO && address >= page_floor(start) &&
            address < page_floor(end))
            return PROT_READ;
        if (segments[i].p_type == PT_LOAD && address >= start && address < end)
            prot |= (segments[i].p_flags & PF_W ? PROT_WRITE : 0) |
                    (segments[i].p_flags & PF_X ? PROT_EXEC : 0);
    }
    return prot;
}

/* /proc/self/mem writes through page protection without changing it, which splits no mapping and
 * is allowed where writable code is not. Some kernels refuse it. */
static bool poke(const struct link_map *module, uintptr_t address, const void *bytes, size_t size)
{
    if (memory_fd >= 0 &&
        SYS(pwrite64, memory_fd, bytes, size, CPU_FILE_OFFSET(address)) == (long)size)
        return true;
    int prot = protection_at(module, address);
    uintptr_t start = page_floor(address), length = page_ceiling(address + size) - start;
    if (SYS(mprotect, start, length, prot | PROT_WRITE) != 0)
        return false;
    memcpy((void *)address, bytes, size);
    SYS(mprotect, start, length, prot);
    return true;
}

bool patch_libc_code(const struct binding *bindings, size_t count)
{
    bool all = libc_module != NULL;
    for (size_t i = 0; i < count && all; i++) {
        struct definition stub = dynamic_find_in(libc_module, bindings[i].name);
        uint8_t jump[CPU_MAX_JUMP_BYTES];
        size_t size = cpu_encode_jump(jump, (uintptr_t)stub.address, (uintptr_t)bindings[i].hook);
        all = stub.module != NULL && stub.symbol->st_size >= size &&
              poke(stub.module, (uintptr_t)stub.address, jump, size);
    }
    return all;
}

/* What to rebind: slots for these names or, where `old` is given, slots that hold those values. */
struct rebinding {
    const struct binding *bindings;
    void *const *old;
    size_t count;
    uintptr_t lowest, highest; /* of the old values */
};

static void rebind_table(const struct link_map *module, const cpu_relocation *table, size_t bytes,
                         const struct rebinding *wanted)
{
    const ElfW(Sym) *symbols = dynamic_pointer(module, DT_SYMTAB);
    const char *names = dynamic_pointer(module, DT_STRTAB);
    for (size_t i = 0; table != NULL && i < bytes / sizeof *table; i++) {
        size_t symbol = CPU_RELOCATION_SYMBOL(table[i].r_info);
        uintptr_t slot = module->l_addr + table[i].r_offset, value = 0;
        if (symbol == 0 || !cpu_relocation_holds_address(CPU_RELOCATION_TYPE(table[i].r_info)))
            continue;
        memcpy(&value, (const void *)slot, sizeof value);
        if (wanted->old != NULL && (value < wanted->lowest || value > wanted->highest))
            continue;
        for (size_t j = 0; j < wanted->count; j++)
            if ((wanted->old != NULL ? (uintptr_t)wanted->old[j] == value
                                     : (uintptr_t)wanted->bindings[j].hook != value) &&
                dynamic_same_name(names + symbols[symbol].st_name, wanted->bindings[j].name))
                poke(module, slot, &wanted->bindings[j].hook, sizeof value);
    }
}

static void rebind(const struct link_map *module, const struct rebinding *wanted)
{
    /* Relative relocations come first, name no symbol, and can run to hundreds of thousands. */
    const cpu_relocation *data = dynamic_pointer(module, CPU_DT_RELOCATIONS);
    size_t relative = dynamic_value(module, CPU_DT_RELATIVE_COUNT);
    if (data != NULL)
        rebind_table(module, data + relative,
                     dynamic_value(module, CPU_DT_RELOCATION_BYTES) - relative * sizeof *data,
                     wanted);
    rebind_table(module, dynamic_pointer(module, DT_JMPREL), dynamic_value(module, DT_PLTRELSZ),
                 wanted);
}

void patch_imports(const struct link_map *module, const struct binding *bindings, size_t count)
{
    rebind(module, &(struct rebinding){.bindings = bindings, .count = count});
}

void patch_own_imports(void)
{
    static const char *const names[] = {
        "getauxval", "getegid", "geteuid", "getgid",  "getuid",  "memcmp",  "memcpy",
        "mempcpy",   "memrchr", "memset",  "stpcpy",  "strcmp",  "strcspn", "strlen",
        "strncmp",   "strncpy", "strnlen", "strpbrk", "strrchr", "strspn",  "strstr",
    };
    struct binding bindings[COUNT_OF(names)];
    size_t count = 0;
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        bindings[count] =
            (struct binding){names[i], dynamic_find_in(libc_module, names[i]).address, NULL};
        count += bindings[count].hook != NULL;
    }
    patch_imports(shim_module, bindings, count);
}

/* Returns the function that the name stood for, or NULL. */
static void *redefine(const struct link_map *module, const struct binding *binding)
{
    struct definition old = dynamic_find_in(module, binding->name);
    if (old.module == NULL || ELF32_ST_TYPE(old.symbol->st_info) != STT_FUNC)
        return NULL;
    if (binding->original != NULL)
        *binding->original = old.address;
    ElfW(Addr) value = (uintptr_t)binding->hook - module->l_addr;
    poke(module, (uintptr_t)&old.symbol->st_value, &value, sizeof value);
    return old.address;
}

void patch_definitions(const struct link_map *module, const struct binding *bindings, size_t count)
{
    for (size_t i = 0; i < count; i++)
        redefine(module, &bindings[i]);
}

void patch_everywhere(const struct link_map *module, const struct binding *bindings, size_t count)
{
    void *old[MAX_BINDINGS];
    struct rebinding wanted = {bindings, old, count, UINTPTR_MAX, 0};
    for (size_t i = 0; i < wanted.count; i++) {
        old[i] = redefine(module, &bindings[i]);
        if (old[i] != NULL && (uintptr_t)old[i] < wanted.lowest)
            wanted.lowest = (uintptr_t)old[i];
        if ((uintptr_t)old[i] > wanted.highest)
            wanted.highest = (uintptr_t)old[i];
    }
    for (const struct link_map *user = _r_debug.r_map; user != NULL && wanted.highest != 0;
         user = user->l_next)
        rebind(user, &wanted);
}
