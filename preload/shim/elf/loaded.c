#include "preload/shim/elf/loaded.h"

#include <pthread.h>

#include "preload/wire/sys.h"

enum { MAX_LINK_MAP_WORDS = 128, MAX_THREAD_DATA_WORD = 160 };

/* The start of _dl_find_object's result, which older headers do not declare. */
struct found_object {
    unsigned long long flags;
    uintptr_t start, end;
    const struct link_map *map;
    const void *frame_index;
    unsigned long long rest[16];
};

/* Three runs of a link_map's private fields. Each is alike in every glibc, but their places are
 * not, so they are sought in the shim's own link_map, where the values are known. */
struct header_fields {
    const ElfW(Phdr) * segments;
    uintptr_t entry;
    ElfW(Half) count;
};

struct extent_fields {
    uintptr_t start, end;
};

struct thread_data_fields {
    uintptr_t image, image_bytes, bytes, alignment, first_byte, offset, index;
};

extern const ElfW(Ehdr) __ehdr_start __attribute__((visibility("hidden")));

struct extent shim_extent, loader_extent;

static int (*find_object)(uintptr_t address, struct found_object *found);
static size_t header_word, extent_word; /* 0: not found */
static void (*lock_list)(void), (*unlock_list)(void);

static const void *private_fields(const struct link_map *map, size_t word)
{
    return (const uintptr_t *)map + word;
}

static void find_private_fields(void)
{
    uintptr_t start = (uintptr_t)&__ehdr_start;
    for (size_t word = sizeof *shim_module / sizeof start;
         word < MAX_LINK_MAP_WORDS && extent_word == 0; word++) {
        const struct header_fields *header = private_fields(shim_module, word);
        const struct extent_fields *extent = private_fields(shim_module, word);
        if ((uintptr_t)header->segments == start + __ehdr_start.e_phoff &&
            header->count == __ehdr_start.e_phnum)
            header_word = word;
        else if (header_word != 0 && extent->start == start &&
                 extent->end > (uintptr_t)&extent_word)
            extent_word = word;
    }
}

const ElfW(Phdr) * loaded_segments(const struct link_map *map, size_t *count)
{
    const struct header_fields *header = private_fields(map, header_word);
    *count = header_word != 0 ? header->count : 0;
    return header->segments;
}

static const ElfW(Phdr) * thread_segment(const struct link_map *map)
{
    size_t count;
    const ElfW(Phdr) *segments = loaded_segments(map, &count);
    for (size_t i = 0; i < count; i++)
        if (segments[i].p_type == PT_TLS)
            return &segments[i];
    return NULL;
}

struct thread_data loaded_thread_data(const struct link_map *map)
{
    const ElfW(Phdr) *own = thread_segment(shim_module);
    for (size_t word = header_word; own != NULL && word < MAX_THREAD_DATA_WORD; word++) {
        const struct thread_data_fields *fields = private_fields(shim_module, word);
        if (fields->image == shim_module->l_addr + own->p_vaddr &&
            fields->image_bytes == own->p_filesz && fields->bytes == own->p_memsz) {
            fields = private_fields(map, word);
            return (struct thread_data){fields->index, fields->bytes};
        }
    }
    return (struct thread_data){0};
}

/* The thread's vector has two words for each module, after two that hold its length. */
const void *loaded_own_thread_data(struct thread_data data)
{
    const uintptr_t *vector = cpu_thread_vector();
    return data.index <= vector[-2] && vector[2 * data.index] != UINTPTR_MAX
               ? (const void *)vector[2 * data.index]
               : NULL;
}

static struct loaded_module describe(const struct link_map *map)
{
    struct loaded_module module = {.map = map};
    size_t count;
    const ElfW(Phdr) *segments = loaded_segments(map, &count);
    for (size_t i = 0; i < count; i++) {
        uintptr_t start = map->l_addr + segments[i].p_vaddr;
        if (segments[i].p_type == PT_GNU_EH_FRAME)
            module.frame_index = (const void *)start;
        if (segments[i].p_type != PT_LOAD)
            continue;
        if (module.extent.bytes == 0)
            module.extent.start = page_floor(start);
        module.extent.bytes = start + segments[i].p_memsz - module.extent.start;
    }
    return module;
}

/* Empty if the address is in none, or the segments are unknown. */
static struct extent segment_at(const struct link_map *map, uintptr_t address)
{
    size_t count;
    const ElfW(Phdr) *segments = loaded_segments(map, &count);
    for (size_t i = 0; i < count; i++) {
        struct extent extent = {map->l_addr + segments[i].p_vaddr, segments[i].p_memsz};
        if (segments[i].p_type == PT_LOAD && extent_contains(extent, address))
            return extent;
    }
    return (struct extent){0};
}

/* The kernel leaves gaps between the segments of the program and the loader, which later modules
 * may fill. */
static const struct link_map *search_permanent(uintptr_t address)
{
    const struct link_map *map = _r_debug.r_map;
    while (map != NULL && segment_at(map, address).bytes == 0)
        map = map != last_permanent_module ? map->l_next : NULL;
    return map;
}

/* Reads only the link_maps: a module is unmapped before it leaves the list. */
static const struct link_map *search_later(uintptr_t address)
{
    const struct link_map *map = last_permanent_module->l_next;
    for (; map != NULL; map = map->l_next) {
        const struct extent_fields *extent = private_fields(map, extent_word);
        if (address >= extent->start && address < extent->end)
            break;
    }
    return map;
}

static struct loaded_module find_in_list(uintptr_t address)
{
    if (extent_word == 0)
        return (struct loaded_module){0};
    const struct link_map *map = search_permanent(address);
    if (map == NULL && lock_list != NULL && last_permanent_module->l_next != NULL) {
        lock_list();
        map = search_later(address);
        unlock_list();
    }
    return map != NULL ? describe(map) : (struct loaded_module){0};
}

struct loaded_module loaded_module_at(uintptr_t address)
{
    struct found_object found;
    if (find_object == NULL)
        return find_in_list(address);
    if (find_object(address, &found) != 0)
        return (struct loaded_module){0};
    /* Where the kernel left gaps between a module's segments, the result covers just one. */
    if (header_word != 0)
        return describe(found.map);
    return (struct loaded_module){
        found.map, {found.start, found.end - found.start}, found.frame_index};
}

struct extent loaded_extent(const struct link_map *map)
{
    return header_word != 0 ? describe(map).extent : loaded_module_at((uintptr_t)map->l_ld).extent;
}

void loaded_guard_list(void (*lock)(void), void (*unlock)(void))
{
    lock_list = lock;
    unlock_list = unlock;
}

void loaded_prepare(void)
{
    find_object = dynamic_find_in(libc_module, "_dl_find_object").address;
    find_private_fields();
    shim_extent = loaded_extent(shim_module);
    struct loaded_module loader = loaded_module_at(_r_debug.r_brk);
    loader_extent = header_word != 0 && loader.map != NULL ? segment_at(loader.map, _r_debug.r_brk)
                                                           : loader.extent;
}
