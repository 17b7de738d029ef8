#include "common/scan/roots.h"

#include <fcntl.h>
#include <gelf.h>
#include <inttypes.h>
#include <unistd.h>

#include "common/system/functions.h"
#include "common/system/mapped_file.h"

enum { ARENA_POINTERS = 267 }; /* in glibc's main arena, from the first fast bin to the last bin */

struct module {
    const struct region *data; /* its first writable one */
    int fd;
    Elf *elf;
    uint64_t bias;
    struct functions *variables; /* read at the first lookup */
};

/* The loader write-protects the start of a module's data once it has filled it in. */
static bool may_hold_pointers(const struct map *map, size_t index)
{
    const struct region *region = &map->regions[index], *next = region + 1;
    if ((region->flags & TRACE_REGION_TRACER) || g_str_has_prefix(region->path, "[v"))
        return false;
    if (region->flags & (TRACE_REGION_WRITE | TRACE_REGION_SHARED))
        return region->flags & TRACE_REGION_WRITE;
    return !(region->flags & TRACE_REGION_FILE) ||
           (index + 1 < map->count && next->inode == region->inode &&
            (next->flags & TRACE_REGION_WRITE));
}

GArray *scan_ranges(const struct map *map)
{
    GArray *ranges = g_array_new(FALSE, FALSE, sizeof(struct span));
    for (size_t i = 0; i < map->count; i++) {
        if (may_hold_pointers(map, i))
            g_array_append_vals(ranges, &(struct span){map->regions[i].start, map->regions[i].end},
                                1);
    }
    return ranges;
}

static void close_module(void *pointer)
{
    struct module *module = pointer;
    g_clear_pointer(&module->variables, functions_free);
    elf_end(module->elf);
    close(module->fd);
}

GArray *scan_modules_open(const struct map *map, const struct proc *proc)
{
    GArray *modules = g_array_new(FALSE, FALSE, sizeof(struct module));
    g_array_set_clear_func(modules, close_module);
    elf_version(EV_CURRENT);
    uint64_t code_inode = 0;
    for (const struct region *at = map->regions; at < map->regions + map->count; at++) {
        if (at->flags & TRACE_REGION_EXECUTE)
            code_inode = at->inode;
        if (at->inode == 0 || at->inode != code_inode || !(at->flags & TRACE_REGION_WRITE))
            continue;
        code_inode = 0;
        int fd = proc != NULL ? region_open_file(proc, at)
                              : open(at->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
        if (fd >= 0)
            g_array_append_vals(modules, &(struct module){.data = at, .fd = fd}, 1);
    }
    return modules;
}

/* Gives another owner to whatever is a root in that range. */
static void reassign(struct range_map *roots, struct range range)
{
    struct range old;
    for (uint64_t at = range.start; range_map_find(roots, at, range.end, &old); at = old.end)
        range_map_set(roots, (struct range){old.start, old.end, range.owner, range.flags});
}

/* The main arena lies among libc's globals, and points at chunks that have since become parts of
 * blocks. It ends in a bin that is never used, which links to itself. */
static void remove_main_arena(struct range_map *roots, struct memory *memory,
                              const struct region *data)
{
    uint64_t word = memory_pointer_bytes(memory);
    for (uint64_t at = data->end - 2 * word; at >= data->start + ARENA_POINTERS * word;
         at -= word) {
        if (memory_word(memory, at) == at - 2 * word &&
            memory_word(memory, at + word) == at - 2 * word) {
            range_map_remove(roots, at - (ARENA_POINTERS - 2) * word, at + 2 * word);
            return;
        }
    }
}

/* Returns the size of its thread-local variables. */
static uint64_t add_module(struct range_map *roots, struct memory *memory, struct module *module)
{
    const struct region *data = module->data;
    uint64_t local_bytes = 0;
    GElf_Phdr segment;
    module->elf = elf_begin(module->fd, ELF_C_READ, NULL);
    for (int i = 0; gelf_getphdr(module->elf, i, &segment) != NULL; i++) {
        if (segment.p_type == PT_TLS)
            local_bytes = segment.p_memsz + segment.p_align;
        if (segment.p_type != PT_LOAD || !(segment.p_flags & PF_W))
            continue;
        if (segment.p_offset < data->offset + page_bytes())
            module->bias = data->start - data->offset + segment.p_offset - segment.p_vaddr;
    }
    for (int i = 0; gelf_getphdr(module->elf, i, &segment) != NULL; i++) {
        uint64_t start = module->bias + segment.p_vaddr;
        if (segment.p_type == PT_LOAD && (segment.p_flags & PF_W))
            reassign(roots,
                     (struct range){start, start + segment.p_memsz, module, TRACE_HOLDER_GLOBAL});
    }
    if (strstr(data->path, "/libc.so") != NULL || strstr(data->path, "/libc-2.") != NULL)
        remove_main_arena(roots, memory, data);
    return local_bytes;
}

static bool spans(struct span span, uint64_t address)
{
    return address >= span.start && address < span.end;
}

/* Drops the part of a stack that is not in use. Of a thread that has exited only the descriptor is.
 * A coroutine's stack, or one whose thread runs elsewhere just now, stays whole. */
static void add_stack(struct range_map *roots, const struct scan_input *input, struct span stack,
                      bool is_first, uint64_t local_bytes)
{
    struct thread_registers *owner = NULL;
    unsigned users = 0;
    for (guint i = 0; i < input->threads->len; i++) {
        struct thread_registers *thread =
            &g_array_index(input->threads, struct thread_registers, i);
        bool on_it = spans(stack, thread->stack_pointer);
        bool at_top = spans(stack, thread->thread_pointer);
        users += on_it || at_top;
        owner = on_it && (at_top || is_first) ? thread : owner;
    }
    if (users == 1 && owner != NULL) {
        range_map_remove(roots, stack.start,
                         MAX(stack.start, owner->stack_pointer - RED_ZONE_BYTES));
        reassign(roots, (struct range){stack.start, stack.end, owner, TRACE_HOLDER_THREAD});
    } else if (users == 0) {
        struct span kept = input->threading->descriptor_in(input->memory, stack, local_bytes);
        range_map_remove(roots, stack.start, kept.start);
        range_map_remove(roots, kept.end, stack.end);
    }
}

static void add_threads(struct range_map *roots, const struct scan_input *input,
                        uint64_t local_bytes)
{
    for (size_t i = 0; i < input->map->count; i++) {
        const struct region *region = &input->map->regions[i];
        if (strcmp(region->path, "[stack]") == 0)
            add_stack(roots, input, (struct span){region->start, region->end}, true, local_bytes);
    }
    for (guint i = 0; input->stacks != NULL && i < input->stacks->len; i++)
        add_stack(roots, input, g_array_index(input->stacks, struct span, i), false, local_bytes);
    for (guint i = 0; i < input->threads->len; i++) {
        struct thread_registers *thread =
            &g_array_index(input->threads, struct thread_registers, i);
        struct span locals = input->threading->locals(thread->thread_pointer, local_bytes);
        if (thread->thread_pointer != 0)
            reassign(roots, (struct range){locals.start, locals.end, thread, TRACE_HOLDER_THREAD});
    }
}

void roots_find(struct range_map *roots, const struct scan_input *input)
{
    range_map_init(roots);
    for (size_t i = 0; i < input->map->count; i++) {
        struct region *region = &input->map->regions[i];
        if (may_hold_pointers(input->map, i))
            range_map_set(roots,
                          (struct range){region->start, region->end, region, TRACE_HOLDER_MAPPING});
    }
    for (guint i = 0; i < input->excluded->len; i++) {
        struct span span = g_array_index(input->excluded, struct span, i);
        range_map_remove(roots, span.start, span.end);
    }
    uint64_t local_bytes = 0;
    for (guint i = 0; i < input->modules->len; i++)
        local_bytes +=
            add_module(roots, input->memory, &g_array_index(input->modules, struct module, i));
    add_threads(roots, input, local_bytes);
}

static char *global_name(struct module *module, uint64_t address, uint64_t *end)
{
    if (module->variables == NULL)
        module->variables = variables_read(module->elf);
    const struct function *variable =
        functions_find(module->variables, address - module->bias, ALIAS_FEWEST_UNDERSCORES);
    if (variable != NULL) {
        *end = module->bias + variable->start + variable->size;
        return g_strdup(variable->name);
    }
    *end = address + 1;
    g_autofree char *file = g_path_get_basename(module->data->path);
    return g_strconcat("unnamed data of ", file, NULL);
}

char *root_name(const struct range *root, uint64_t address, uint64_t *end)
{
    *end = root->end;
    if (root->flags == TRACE_HOLDER_GLOBAL)
        return global_name(root->owner, address, end);
    if (root->flags == TRACE_HOLDER_THREAD)
        return g_strdup_printf("thread %d", ((const struct thread_registers *)root->owner)->id);
    const struct region *region = root->owner;
    return *region->path != '\0' ? g_strdup(region->path)
                                 : g_strdup_printf("mapping at 0x%" PRIx64, region->start);
}
