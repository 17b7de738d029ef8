#include "preload/recorder/binaries/module.h"

#include <gelf.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/system/functions.h"
#include "common/system/mapped_file.h"

/* Files that no process maps any more stay open, as the next one often does, but not without end.
 */
enum { MAX_IDLE_OPEN = 128, AMPLE_DESCRIPTORS = 2048 };

struct module {
    char *path;
    GByteArray *build_id;
    GArray *segments; /* the executable ones, as GElf_Phdr */
    struct span bss;  /* the pages of the last segment that are not in the file */
    uint32_t number, users;
    int fd;
    Elf *elf;
    struct functions *functions; /* read at the first lookup */
};

static GHashTable *modules; /* by path, inode, size and time */
static GQueue idle = G_QUEUE_INIT;

static void read_build_id(struct module *module, const GElf_Phdr *segment)
{
    Elf_Data *notes =
        elf_getdata_rawchunk(module->elf, (int64_t)segment->p_offset, segment->p_filesz,
                             segment->p_align == 8 ? ELF_T_NHDR8 : ELF_T_NHDR);
    GElf_Nhdr note;
    size_t at = 0, name, value;
    while (notes != NULL && module->build_id->len == 0 &&
           (at = gelf_getnote(notes, at, &note, &name, &value)) > 0) {
        const uint8_t *bytes = notes->d_buf;
        if (note.n_type == NT_GNU_BUILD_ID && note.n_namesz == 4 && !memcmp(bytes + name, "GNU", 4))
            g_byte_array_append(module->build_id, bytes + value, note.n_descsz);
    }
}

static uint64_t page_end(uint64_t address)
{
    return (address + page_bytes() - 1) & -page_bytes();
}

static void read_headers(struct module *module, int fd)
{
    elf_version(EV_CURRENT);
    module->fd = fd;
    module->elf = elf_begin(fd, ELF_C_READ, NULL);
    GElf_Phdr segment;
    g_array_set_size(module->segments, 0);
    for (int i = 0; gelf_getphdr(module->elf, i, &segment) != NULL; i++) {
        if (segment.p_type == PT_LOAD && (segment.p_flags & PF_X))
            g_array_append_val(module->segments, segment);
        else if (segment.p_type == PT_NOTE)
            read_build_id(module, &segment);
        if (segment.p_type == PT_LOAD)
            module->bss = (struct span){page_end(segment.p_vaddr + segment.p_filesz),
                                        page_end(segment.p_vaddr + segment.p_memsz)};
    }
}

static void attach_file(struct module *module, int fd)
{
    read_headers(module, fd);
    /* Where descriptors are scarce, the names are read now, needed or not. */
    if (sysconf(_SC_OPEN_MAX) < AMPLE_DESCRIPTORS && module->elf != NULL) {
        module->functions = functions_read(module->elf);
        elf_cntl(module->elf, ELF_C_FDDONE);
        close(module->fd);
        module->fd = -1;
    }
}

static void detach_file(struct module *module)
{
    g_clear_pointer(&module->functions, functions_free);
    g_clear_pointer(&module->elf, elf_end);
    if (module->fd >= 0)
        close(module->fd);
    module->fd = -1;
}

static struct module *module_new(const char *path)
{
    struct module *module = g_new0(struct module, 1);
    module->path = g_strndup(
        path, strlen(path) - (g_str_has_suffix(path, DELETED_SUFFIX) ? strlen(DELETED_SUFFIX) : 0));
    module->build_id = g_byte_array_new();
    module->segments = g_array_new(FALSE, FALSE, sizeof(GElf_Phdr));
    module->fd = -1;
    return module;
}

static struct module *module_share(struct module *module)
{
    if (module->users++ == 0)
        g_queue_remove(&idle, module);
    return module;
}

/* The module behind an executable region, with one more user. A file that cannot be opened gives
 * one without names. */
static struct module *module_acquire(const struct proc *proc, const struct region *region)
{
    if (modules == NULL)
        modules = g_hash_table_new(g_str_hash, g_str_equal);
    struct stat status = {0};
    int fd = region_open_file(proc, region);
    if (fd >= 0)
        fstat(fd, &status);
    g_autofree char *key =
        g_strdup_printf("%" PRIu64 " %jd %jd.%ld %s", region->inode, (intmax_t)status.st_size,
                        (intmax_t)status.st_ctim.tv_sec, status.st_ctim.tv_nsec, region->path);
    struct module *module = g_hash_table_lookup(modules, key);
    if (module == NULL) {
        module = module_new(region->path);
        g_hash_table_insert(modules, g_steal_pointer(&key), module);
    }
    if (fd >= 0 && module->elf == NULL && module->fd < 0)
        attach_file(module, fd);
    else if (fd >= 0)
        close(fd);
    return module_share(module);
}

static void module_release(struct module *module)
{
    if (--module->users > 0)
        return;
    g_queue_push_tail(&idle, module);
    if (idle.length > MAX_IDLE_OPEN)
        detach_file(g_queue_pop_head(&idle));
}

/* What to subtract from an address in that region to get the module's own address. */
static uint64_t module_bias(const struct module *module, const struct region *region)
{
    uint64_t bias = region->start - region->offset;
    for (size_t i = 0; i < module->segments->len; i++) {
        const GElf_Phdr *segment = &g_array_index(module->segments, GElf_Phdr, i);
        if (region->offset < segment->p_offset + segment->p_filesz &&
            region->offset + (region->end - region->start) > segment->p_offset)
            return bias + segment->p_offset - segment->p_vaddr;
    }
    return bias;
}

struct span module_bss(const struct proc *proc, const struct region *code)
{
    g_autoptr(GByteArray) build_id = g_byte_array_new();
    g_autoptr(GArray) segments = g_array_new(FALSE, FALSE, sizeof(GElf_Phdr));
    struct module module = {.build_id = build_id, .segments = segments};
    read_headers(&module, region_open_file(proc, code));
    detach_file(&module);
    uint64_t bias = module_bias(&module, code);
    return (struct span){bias + module.bss.start, bias + module.bss.end};
}

uint32_t module_number(struct module *module, struct writer *writer)
{
    if (module->number == 0)
        module->number = writer_module(writer, module->path, module->build_id);
    return module->number;
}

uint32_t module_symbol(struct module *module, struct writer *writer, uint64_t address)
{
    if (module->elf == NULL)
        return 0;
    if (module->functions == NULL)
        module->functions = functions_read(module->elf);
    struct function *function =
        functions_find(module->functions, address, ALIAS_FEWEST_UNDERSCORES);
    if (function == NULL)
        return 0;
    if (function->number == 0)
        function->number = writer_symbol(writer, function->name);
    return function->number;
}

/* Shared executable mappings are a JIT compiler's second view of its code, not modules. */
static bool holds_module_code(const struct region *region)
{
    uint32_t kind = region->flags & (TRACE_REGION_EXECUTE | TRACE_REGION_SHARED);
    return kind == TRACE_REGION_EXECUTE && (region->inode != 0 || !strcmp(region->path, "[vdso]"));
}

static struct code_map *code_map_new(void)
{
    static uint32_t serials;
    struct code_map *map = g_rc_box_new(struct code_map);
    *map = (struct code_map){g_array_new(FALSE, FALSE, sizeof(struct code_range)), ++serials};
    return map;
}

/* Returns whether any of the modules is new. */
static bool add_mapped(struct code_map *map, const struct code_map *old, const struct proc *proc,
                       const struct map *now)
{
    bool changed = false;
    for (size_t i = 0; now != NULL && i < now->count; i++) {
        const struct region *region = &now->regions[i];
        if (!holds_module_code(region))
            continue;
        const struct code_range *known = old != NULL ? code_map_find(old, region->start) : NULL;
        struct code_range range = {region->start, region->end, region->inode, 0, NULL};
        if (known != NULL && known->start == range.start && known->end == range.end &&
            known->inode == range.inode) {
            range.module = module_share(known->module);
        } else {
            range.module = module_acquire(proc, region);
            changed = true;
        }
        range.bias = module_bias(range.module, region);
        g_array_append_val(map->ranges, range);
    }
    return changed;
}

/* Adds the old ranges that lie outside `start` to `end`. */
static void add_others(struct code_map *map, const struct code_map *old, uint64_t start,
                       uint64_t end)
{
    for (size_t i = 0; old != NULL && i < old->ranges->len; i++) {
        const struct code_range *range = &g_array_index(old->ranges, struct code_range, i);
        if (range->end <= start || range->start >= end) {
            module_share(range->module);
            g_array_append_vals(map->ranges, range, 1);
        }
    }
}

/* The old map stays where it is still right, and with it whatever is cached under its serial. */
static void replace(struct code_map **map, struct code_map *fresh, bool has_new_modules)
{
    struct code_map *unused = fresh;
    if (has_new_modules || *map == NULL || fresh->ranges->len != (*map)->ranges->len) {
        unused = *map;
        *map = fresh;
    }
    if (unused != NULL)
        code_map_release(unused);
}

void code_map_refresh_below(struct code_map **map, const struct proc *proc, uint64_t end)
{
    g_autoptr(Map) now = map_read_below(proc->maps, end);
    if (now == NULL && *map != NULL)
        return;
    struct code_map *fresh = code_map_new();
    bool changed = add_mapped(fresh, *map, proc, now);
    if (now != NULL && now->count > 0)
        add_others(fresh, *map, 0, MAX(end, now->regions[now->count - 1].end));
    replace(map, fresh, changed);
}

void code_map_refresh(struct code_map **map, const struct proc *proc)
{
    code_map_refresh_below(map, proc, UINT64_MAX);
}

void code_map_remove(struct code_map **map, uint64_t start, uint64_t end)
{
    struct code_map *fresh = code_map_new();
    add_others(fresh, *map, start, end);
    replace(map, fresh, false);
}

static void clear(void *pointer)
{
    GArray *ranges = ((struct code_map *)pointer)->ranges;
    for (size_t i = 0; i < ranges->len; i++)
        module_release(g_array_index(ranges, struct code_range, i).module);
    g_array_unref(ranges);
}

void code_map_release(struct code_map *map)
{
    g_rc_box_release_full(map, clear);
}

static int compare_address(const void *key, const void *element)
{
    uint64_t address = *(const uint64_t *)key;
    const struct code_range *range = element;
    return address < range->start ? -1 : address >= range->end;
}

const struct code_range *code_map_find(const struct code_map *map, uint64_t address)
{
    if (map->ranges->len == 0)
        return NULL;
    return bsearch(&address, map->ranges->data, map->ranges->len, sizeof(struct code_range),
                   compare_address);
}

const char *code_map_find_path(const struct code_map *map, const char *pattern)
{
    for (guint i = 0; i < map->ranges->len; i++) {
        const char *path = g_array_index(map->ranges, struct code_range, i).module->path;
        if (g_pattern_match_simple(pattern, path))
            return path;
    }
    return NULL;
}
