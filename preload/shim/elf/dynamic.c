#include "preload/shim/elf/dynamic.h"

#include <dlfcn.h>

#include "preload/wire/arch/cpu.h"

enum { HIDDEN_VERSION = 0x8000 };

struct extent shim_extent, loader_extent;
const struct link_map *shim_module, *libc_module;

struct extent dynamic_extent(const void *address)
{
    struct dl_find_object found;
    if (_dl_find_object((void *)address, &found) != 0)
        return (struct extent){0};
    uintptr_t start = (uintptr_t)found.dlfo_map_start;
    return (struct extent){start, (uintptr_t)found.dlfo_map_end - start};
}

void dynamic_prepare(void)
{
    shim_extent = dynamic_extent(_DYNAMIC);
    loader_extent = dynamic_extent((const void *)_r_debug.r_brk);
    for (const struct link_map *map = _r_debug.r_map; map != NULL; map = map->l_next)
        if (map->l_ld == _DYNAMIC)
            shim_module = map;
    libc_module = dynamic_find_first("gnu_get_libc_version").module;
}

uintptr_t dynamic_value(const struct link_map *module, ElfW(Sxword) tag)
{
    for (const ElfW(Dyn) *entry = module->l_ld; entry != NULL && entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == tag)
            return entry->d_un.d_val;
    return 0;
}

/* The loader relocates these entries only where the section is writable. */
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

static bool defines(const struct link_map *module, uint32_t index, const char *name)
{
    const ElfW(Sym) *symbol = (const ElfW(Sym) *)dynamic_pointer(module, DT_SYMTAB) + index;
    const char *names = dynamic_pointer(module, DT_STRTAB);
    const ElfW(Half) *versions = dynamic_pointer(module, DT_VERSYM);
    return symbol->st_shndx != SHN_UNDEF && dynamic_same_name(names + symbol->st_name, name) &&
           (versions == NULL || !(versions[index] & HIDDEN_VERSION));
}

static uint32_t search_gnu_hash(const struct link_map *module, const uint32_t *table,
                                const char *name)
{
    uint32_t hash = 5381, bucket_count = table[0], first_symbol = table[1];
    for (const char *next = name; *next != '\0'; next++)
        hash = hash * 33 + (uint8_t)*next;
    const uint32_t *buckets = (const uint32_t *)((const ElfW(Addr) *)(table + 4) + table[2]);
    const uint32_t *hashes = buckets + bucket_count;
    for (uint32_t index = bucket_count > 0 ? buckets[hash % bucket_count] : 0; index != 0;
         index++) {
        uint32_t entry = hashes[index - first_symbol];
        if ((entry | 1) == (hash | 1) && defines(module, index, name))
            return index;
        if (entry & 1)
            break;
    }
    return 0;
}

static uint32_t search_old_hash(const struct link_map *module, const uint32_t *table,
                                const char *name)
{
    uint32_t hash = 0, bucket_count = table[0];
    for (const char *next = name; *next != '\0'; next++) {
        hash = (hash << 4) + (uint8_t)*next;
        hash = (hash ^ (hash >> 24 & 0xf0)) & 0x0fffffff;
    }
    uint32_t index = bucket_count > 0 ? table[2 + hash % bucket_count] : 0;
    while (index != 0 && !defines(module, index, name))
        index = table[2 + bucket_count + index];
    return index;
}

struct definition dynamic_find_in(const struct link_map *module, const char *name)
{
    const uint32_t *gnu = dynamic_pointer(module, DT_GNU_HASH);
    const uint32_t *old = gnu == NULL ? dynamic_pointer(module, DT_HASH) : NULL;
    uint32_t index = gnu != NULL   ? search_gnu_hash(module, gnu, name)
                     : old != NULL ? search_old_hash(module, old, name)
                                   : 0;
    if (index == 0)
        return (struct definition){0};
    const ElfW(Sym) *symbol = (const ElfW(Sym) *)dynamic_pointer(module, DT_SYMTAB) + index;
    void *address = (void *)(module->l_addr + symbol->st_value);
    if (ELF32_ST_TYPE(symbol->st_info) == STT_GNU_IFUNC)
        address = cpu_resolve_ifunc(address);
    return (struct definition){module, symbol, address};
}

static struct definition find_from(const struct link_map *module, const char *name)
{
    struct definition found = {0};
    for (; module != NULL && found.module == NULL; module = module->l_next)
        found = dynamic_find_in(module, name);
    return found;
}

struct definition dynamic_find_first(const char *name)
{
    return find_from(_r_debug.r_map, name);
}

struct definition dynamic_find_next(const char *name)
{
    return find_from(shim_module->l_next, name);
}
