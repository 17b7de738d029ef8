#include "preload/shim/elf/patch.h"

#include "preload/shim/elf/journal.h"
#include "preload/shim/elf/loaded.h"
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

/* PROT_NONE if it is unknown. */
static int protection_at(const struct link_map *module, uintptr_t address)
{
    size_t count;
    const ElfW(Phdr) *segments = loaded_segments(module, &count);
    int prot = PROT_NONE;
    for (size_t i = 0; i < count; i++) {
        uintptr_t start = module->l_addr + segments[i].p_vaddr, end = start + segments[i].p_memsz;
        if (segments[i].p_type == PT_GNU_RELRO && address >= page_floor(start) &&
            address < page_floor(end))
            return PROT_READ;
        if (segments[i].p_type == PT_LOAD && address >= start && address < end)
            prot |= PROT_READ | (segments[i].p_flags & PF_W ? PROT_WRITE : 0) |
                    (segments[i].p_flags & PF_X ? PROT_EXEC : 0);
    }
    return prot;
}

/* /proc/self/mem writes through page protection without changing it, which splits no mapping and
 * is allowed where writable code is not. The kernel then flushes the instruction cache too. Some
 * kernels refuse it. No `module` means own code. */
static bool poke(const struct link_map *module, uintptr_t address, const void *bytes, size_t size)
{
    if (memory_fd >= 0 &&
        SYS(pwrite64, memory_fd, bytes, size, CPU_FILE_OFFSET(address)) == (long)size)
        return true;
    int prot = module != NULL ? protection_at(module, address) : PROT_READ | PROT_EXEC;
    uintptr_t start = page_floor(address), length = page_ceiling(address + size) - start;
    if (prot == PROT_NONE || SYS(mprotect, start, length, prot | PROT_WRITE) != 0)
        return false;
    for (size_t i = 0; i < size; i++) /* memcpy may not be libc's yet */
        ((volatile char *)address)[i] = ((const char *)bytes)[i];
    SYS(mprotect, start, length, prot);
    __builtin___clear_cache((char *)address, (char *)address + size);
    return true;
}

bool patch_code(const struct link_map *module, uintptr_t address, const void *bytes, size_t size)
{
    return shim_is_injected ? journal_code((const uint8_t *)address, bytes, size)
                            : poke(module, address, bytes, size);
}

bool patch_own_code(void *address, const void *bytes, size_t size)
{
    return poke(NULL, (uintptr_t)address, bytes, size);
}

static void poke_word(const struct link_map *module, uintptr_t address, uintptr_t value)
{
    if (journal_word(address, value))
        poke(module, address, &value, sizeof value);
}

static bool read_from_file(const struct link_map *module, uintptr_t address, void *out, size_t size)
{
    size_t count;
    const ElfW(Phdr) *segments = loaded_segments(module, &count);
    long fd = SYS(openat, AT_FDCWD, module->l_name, O_RDONLY | O_CLOEXEC), got = 0;
    for (size_t i = 0; i < count; i++) {
        uintptr_t offset = address - module->l_addr - segments[i].p_vaddr;
        if (segments[i].p_type == PT_LOAD && offset < segments[i].p_filesz)
            got = SYS(pread64, fd, out, size, CPU_FILE_OFFSET(segments[i].p_offset + offset));
    }
    SYS(close, fd);
    return got == (long)size;
}

/* A debugger puts back the byte that was under its breakpoint, which would tear a jump there. */
static bool covers_breakpoint(const uint8_t *code, const uint8_t *original, size_t size)
{
    for (size_t i = 0; i < size; i += 1 << CPU_INSTRUCTION_SHIFT)
        if (cpu_is_breakpoint(code + i) && !cpu_is_breakpoint(original + i))
            return true;
    return false;
}

/* The jump goes after a breakpoint where the instructions up to there do no harm. */
static bool divert(struct definition stub, void *hook)
{
    const uint8_t *code = stub.address;
    uint8_t original[2 * CPU_MAX_JUMP_BYTES] = {0}, jump[CPU_MAX_JUMP_BYTES];
    if (!covers_breakpoint(code, original, sizeof original) ||
        !read_from_file(stub.module, (uintptr_t)code, original, sizeof original))
        memcpy(original, code, sizeof original);
    for (size_t at = 0, skip = 1; skip != 0 && at <= CPU_MAX_JUMP_BYTES; at += skip) {
        size_t size = cpu_encode_jump(jump, (uintptr_t)code + at, (uintptr_t)hook);
        skip = cpu_harmless_bytes(original + at);
        if (!cpu_is_landing_pad(original + at) &&
            !covers_breakpoint(code + at, original + at, size))
            return at + size <= stub.symbol->st_size &&
                   patch_code(stub.module, (uintptr_t)code + at, jump, size);
    }
    return false;
}

bool patch_libc_code(const struct binding *bindings, size_t count)
{
    bool all = true;
    const void *previous = NULL; /* aliases are listed together */
    for (size_t i = 0; i < count; i++) {
        struct definition stub = dynamic_find_in(libc_module, bindings[i].name);
        if (stub.module != NULL && stub.address != previous)
            all &= divert(stub, bindings[i].hook);
        previous = stub.address;
    }
    return all;
}

/* What to rebind: slots for these names or, where `old` is given, slots that hold those values.
 * Without `bindings`, the slots of libc's functions. */
struct rebinding {
    const struct binding *bindings;
    void *const *old;
    size_t count;
    uintptr_t lowest, highest; /* of the old values */
};

static void *libc_function(const char *name)
{
    if (dynamic_find_in(shim_module, name).module != NULL)
        return NULL;
    struct definition own = dynamic_find_in(libc_module, name);
    unsigned type = own.module != NULL ? ELF32_ST_TYPE(own.symbol->st_info) : STT_NOTYPE;
    return type == STT_FUNC || type == STT_GNU_IFUNC ? own.address : NULL;
}

/* What a slot that now holds `value` should hold, or NULL to leave it. */
static void *new_value(const struct rebinding *wanted, const char *name, uintptr_t value)
{
    if (wanted->bindings == NULL)
        return libc_function(name);
    if (wanted->old != NULL && (value < wanted->lowest || value > wanted->highest))
        return NULL;
    for (size_t i = 0; i < wanted->count; i++) {
        const struct binding *binding = &wanted->bindings[i];
        if ((wanted->old != NULL && (uintptr_t)wanted->old[i] != value) ||
            !dynamic_same_name(name, binding->name))
            continue;
        if (binding->hook == NULL && binding->original != NULL)
            *binding->original = (void *)value;
        return binding->hook;
    }
    return NULL;
}

static void rebind(const struct link_map *module, const struct rebinding *wanted)
{
    const ElfW(Sym) *symbols = dynamic_pointer(module, DT_SYMTAB);
    const char *names = dynamic_pointer(module, DT_STRTAB);
    struct relocations all = dynamic_relocations(module);
    for (size_t i = 0; i < all.count; i++) {
        const cpu_relocation *each = relocation_at(&all, i);
        size_t symbol = CPU_RELOCATION_SYMBOL(each->r_info);
        uintptr_t slot = module->l_addr + each->r_offset, value = 0;
        if (symbol == 0 || !cpu_relocation_holds_address(CPU_RELOCATION_TYPE(each->r_info)))
            continue;
        __builtin_memcpy(&value, (const void *)slot, sizeof value);
        void *hook = new_value(wanted, names + symbols[symbol].st_name, value);
        if (hook != NULL && (uintptr_t)hook != value)
            poke_word(module, slot, (uintptr_t)hook);
    }
}

void patch_imports(const struct link_map *module, const struct binding *bindings, size_t count)
{
    rebind(module, &(struct rebinding){.bindings = bindings, .count = count});
}

void patch_imports_to_libc(const struct link_map *module)
{
    static const struct rebinding to_libc;
    rebind(module, &to_libc);
}

/* Changes every version that is the same function. Returns that function, or NULL. */
static void *redefine(const struct link_map *module, const struct binding *binding)
{
    struct definition old = dynamic_find_in(module, binding->name);
    if (old.module == NULL || ELF32_ST_TYPE(old.symbol->st_info) != STT_FUNC)
        return NULL;
    if (binding->original != NULL)
        *binding->original = old.address;
    ElfW(Addr) value = (uintptr_t)binding->hook - module->l_addr;
    for (const ElfW(Sym) *symbol = NULL;
         (symbol = dynamic_next_version(module, binding->name, symbol)) != NULL;)
        if (module->l_addr + symbol->st_value == (uintptr_t)old.address)
            poke_word(module, (uintptr_t)&symbol->st_value, value);
    return old.address;
}

void patch_definitions(const struct link_map *module, const struct binding *bindings, size_t count)
{
    for (size_t i = 0; i < count; i++)
        redefine(module, &bindings[i]);
}

/* The loader looks up malloc and its like at start-up, and keeps them in its read-only data. */
static void rebind_loader(const struct rebinding *wanted)
{
    size_t count;
    const struct link_map *loader = loaded_module_at(loader_extent.start).map;
    const ElfW(Phdr) *segments = loaded_segments(loader, &count);
    for (const ElfW(Phdr) *at = segments; at < segments + count; at++) {
        const uintptr_t *words = (const uintptr_t *)(loader->l_addr + at->p_vaddr);
        for (size_t n = 0; at->p_type == PT_GNU_RELRO && n < at->p_memsz / sizeof *words; n++)
            for (size_t i = 0; i < wanted->count && words[n] != 0; i++)
                if (words[n] == (uintptr_t)wanted->old[i])
                    poke_word(loader, (uintptr_t)&words[n], (uintptr_t)wanted->bindings[i].hook);
    }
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
    if (shim_is_injected && wanted.highest != 0)
        rebind_loader(&wanted);
}

void patch_glibc(const struct binding *bindings, size_t count)
{
    for (size_t i = 0; glibc_modules[i] != NULL; i++)
        patch_everywhere(glibc_modules[i], bindings, count);
}
