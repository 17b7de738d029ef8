#include "preload/shim/elf/dynamic.h"

#include "preload/wire/attach.h"
#include "preload/wire/compiler.h"

enum { HIDDEN_VERSION = 0x8000 };

static const char *const companions[] = {"libpthread.so.0", "libdl.so.2", "librt.so.1"};

const struct link_map *shim_module, *libc_module, *last_permanent_module;
bool shim_is_injected;
const struct link_map *glibc_modules[COUNT_OF(companions) + 2];

static const struct link_map *next_permanent(const struct link_map *map)
{
    return map != last_permanent_module ? map->l_next : NULL;
}

static bool starts_with(const char *text, const char *prefix)
{
    while (*prefix != '\0' && *text == *prefix)
        text++, prefix++;
    return *prefix == '\0';
}

static const struct link_map *module_named(const char *name)
{
    const struct link_map *map = _r_debug.r_map;
    for (; map != NULL; map = next_permanent(map)) {
        const char *names = dynamic_pointer(map, DT_STRTAB);
        if (names != NULL && dynamic_same_name(names + dynamic_value(map, DT_SONAME), name))
            break;
    }
    return map;
}

void dynamic_prepare(void)
{
    for (const struct link_map *map = _r_debug.r_map; map != NULL; map = map->l_next) {
        if (map->l_ld == _DYNAMIC) {
            shim_module = map;
            shim_is_injected = starts_with(map->l_name, ATTACH_PATH_PREFIX);
        }
        last_permanent_module = map;
    }
    if (shim_is_injected) /* the loader follows libc and all that the executable needs itself */
        last_permanent_module = dynamic_find_first("_rtld_global").module;
    libc_module = dynamic_find_first("gnu_get_libc_version").module;
    glibc_modules[0] = libc_module;
    for (size_t i = 0, count = 1; i < COUNT_OF(companions); i++) {
        glibc_modules[count] = module_named(companions[i]);
        count += glibc_modules[count] != NULL;
    }
}

uintptr_t dynamic_value(const struct link_map *module, ElfW(Sxword) tag)
{
    for (const ElfW(Dyn) *entry = module->l_ld; entry != NULL && entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == tag)
            return entry->d_un.d_val;
    return 0;
}

/* The loader relocates only some of these entries, and only where the section is writable. */
const void *dynamic_pointer(const struct link_map *module, ElfW(Sxword) tag)
{
    uintptr_t value = dynamic_value(module, tag);
    return (const void *)(value != 0 && value < module->l_addr ? value + module->l_addr : value);
}

bool dynamic_same_name(const char *a, const char *b)
{
    while (*a != '\0' && *a == *b)
        a++, b++;
    return *a == *b;
}

static const ElfW(Sym) * symbol_at(const struct link_map *module, uint32_t index)
{
    return (const ElfW(Sym) *)dynamic_pointer(module, DT_SYMTAB) + index;
}

static bool defines(const struct link_map *module, uint32_t index, const char *name)
{
    const ElfW(Sym) *symbol = symbol_at(module, index);
    const char *names = dynamic_pointer(module, DT_STRTAB);
    return symbol->st_shndx != SHN_UNDEF && dynamic_same_name(names + symbol->st_name, name);
}

/* The searches go on from the symbol numbered `after`, unless that is 0. */
static uint32_t search_gnu_hash(const struct link_map *module, const uint32_t *table,
                                const char *name, uint32_t after)
{
    uint32_t hash = 5381, bucket_count = table[0], first_symbol = table[1];
    for (const char *next = name; *next != '\0'; next++)
        hash = hash * 33 + (uint8_t)*next;
    const uint32_t *buckets = (const uint32_t *)((const ElfW(Addr) *)(table + 4) + table[2]);
    const uint32_t *hashes = buckets + bucket_count;
    for (uint32_t index = bucket_count > 0 ? buckets[hash % bucket_count] : 0; index != 0;
         index++) {
        uint32_t entry = hashes[index - first_symbol];
        if (index > after && (entry | 1) == (hash | 1) && defines(module, index, name))
            return index;
        if (entry & 1)
            break;
    }
    return 0;
}

static uint32_t search_old_hash(const struct link_map *module, const uint32_t *table,
                                const char *name, uint32_t after)
{
    uint32_t hash = 0, bucket_count = table[0];
    for (const char *next = name; *next != '\0'; next++) {
        hash = (hash << 4) + (uint8_t)*next;
        hash = (hash ^ (hash >> 24 & 0xf0)) & 0x0fffffff;
    }
    uint32_t index = after != 0         ? table[2 + bucket_count + after]
                     : bucket_count > 0 ? table[2 + hash % bucket_count]
                                        : 0;
    while (index != 0 && !defines(module, index, name))
        index = table[2 + bucket_count + index];
    return index;
}

const ElfW(Sym) *
    dynamic_next_version(const struct link_map *module, const char *name, const ElfW(Sym) * after)
{
    const uint32_t *gnu = dynamic_pointer(module, DT_GNU_HASH);
    const uint32_t *old = gnu == NULL ? dynamic_pointer(module, DT_HASH) : NULL;
    uint32_t previous = after != NULL ? (uint32_t)(after - symbol_at(module, 0)) : 0;
    uint32_t index = gnu != NULL   ? search_gnu_hash(module, gnu, name, previous)
                     : old != NULL ? search_old_hash(module, old, name, previous)
                                   : 0;
    return index != 0 ? symbol_at(module, index) : NULL;
}

struct relocations dynamic_relocations(const struct link_map *module)
{
    /* Relative relocations come first, name no symbol, and can run to hundreds of thousands. */
    const cpu_relocation *data = dynamic_pointer(module, CPU_DT_RELOCATIONS);
    size_t relative = dynamic_value(module, CPU_DT_RELATIVE_COUNT);
    struct relocations found = {.calls = dynamic_pointer(module, DT_JMPREL)};
    if (data != NULL) {
        found.data = data + relative;
        found.count = found.data_count =
            dynamic_value(module, CPU_DT_RELOCATION_BYTES) / sizeof *data - relative;
    }
    if (found.calls != NULL)
        found.count += dynamic_value(module, DT_PLTRELSZ) / sizeof *data;
    return found;
}

/* The hash table cannot tell where imports end: it is a stub in a module that exports nothing. */
bool dynamic_imports(const struct link_map *module, const char *name)
{
    const ElfW(Sym) *symbols = symbol_at(module, 0);
    const char *names = dynamic_pointer(module, DT_STRTAB);
    struct relocations all = dynamic_relocations(module);
    for (size_t i = 0; i < all.count; i++) {
        const ElfW(Sym) *symbol = &symbols[CPU_RELOCATION_SYMBOL(relocation_at(&all, i)->r_info)];
        if (symbol->st_shndx == SHN_UNDEF && dynamic_same_name(names + symbol->st_name, name))
            return true;
    }
    return false;
}

static bool is_glibc_version(const struct link_map *module, unsigned number)
{
    const ElfW(Verdef) *version = dynamic_pointer(module, DT_VERDEF);
    while (version != NULL && version->vd_ndx != number)
        version =
            version->vd_next != 0 ? (const void *)((const char *)version + version->vd_next) : NULL;
    const char *names = dynamic_pointer(module, DT_STRTAB);
    if (version == NULL || names == NULL)
        return false;
    const ElfW(Verdaux) *label = (const void *)((const char *)version + version->vd_aux);
    return starts_with(names + label->vda_name, "GLIBC_");
}

/* glibc's checking allocator has only hidden versions: the very ones that programs ask for. */
static const ElfW(Sym) * choose_version(const struct link_map *module, const char *name)
{
    const ElfW(Sym) *symbol = NULL, *hidden = NULL;
    while ((symbol = dynamic_next_version(module, name, symbol)) != NULL) {
        const ElfW(Half) *versions = dynamic_pointer(module, DT_VERSYM);
        unsigned version = versions != NULL ? versions[symbol - symbol_at(module, 0)] : 0;
        if (!(version & HIDDEN_VERSION))
            return symbol;
        if (is_glibc_version(module, version & ~HIDDEN_VERSION))
            hidden = symbol;
    }
    return hidden;
}

struct definition dynamic_find_in(const struct link_map *module, const char *name)
{
    const ElfW(Sym) *symbol = choose_version(module, name);
    if (symbol == NULL)
        return (struct definition){0};
    void *address = (void *)(module->l_addr + symbol->st_value);
    if (ELF32_ST_TYPE(symbol->st_info) == STT_GNU_IFUNC)
        address = cpu_resolve_ifunc(address);
    return (struct definition){module, symbol, address};
}

static struct definition find_from(const struct link_map *module, const char *name)
{
    struct definition found = {0};
    for (; module != NULL && found.module == NULL; module = next_permanent(module))
        found = dynamic_find_in(module, name);
    return found;
}

struct definition dynamic_find_first(const char *name)
{
    return find_from(_r_debug.r_map, name);
}

struct definition dynamic_find_next(const char *name)
{
    return find_from((shim_is_injected ? _r_debug.r_map : shim_module)->l_next, name);
}
