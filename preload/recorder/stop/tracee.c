#include "preload/recorder/stop/tracee.h"

#include <fcntl.h>
#include <unistd.h>

#include "common/base/error.h"
#include "preload/recorder/stop/stop.h"

enum { MAX_SEGMENTS = 64, MAX_DYNAMIC_ENTRIES = 1024, MAX_CHAIN = 1024, MAX_NAME_BYTES = 64 };

bool tracee_read(const struct tracee *tracee, uint64_t address, void *out, size_t size)
{
    return pread(tracee->memory, out, size, (off_t)address) == (ssize_t)size;
}

bool tracee_write(const struct tracee *tracee, uint64_t address, const void *bytes, size_t size)
{
    return pwrite(tracee->memory, bytes, size, (off_t)address) == (ssize_t)size;
}

static bool defines(const struct tracee *tracee, const struct tracee_module *module, uint32_t index,
                    const char *name, Elf64_Sym *symbol)
{
    char found[MAX_NAME_BYTES];
    size_t size = MIN(strlen(name) + 1, sizeof found);
    return tracee_read(tracee, module->symbols + index * sizeof *symbol, symbol, sizeof *symbol) &&
           tracee_read(tracee, module->names + symbol->st_name, found, size) &&
           memcmp(found, name, size) == 0 && symbol->st_shndx != SHN_UNDEF;
}

bool tracee_find(const struct tracee *tracee, const struct tracee_module *module, const char *name,
                 Elf64_Sym *symbol)
{
    struct {
        uint32_t buckets, first_symbol, filter_words, shift;
    } table;
    if (!tracee_read(tracee, module->hash_table, &table, sizeof table) || table.buckets == 0)
        return false;
    uint32_t index = 0, entry = 0;
    uint64_t buckets = module->hash_table + sizeof table + table.filter_words * sizeof(uint64_t);
    uint64_t chains = buckets + table.buckets * sizeof index;
    /* GLib's hash is the one that the table uses. */
    tracee_read(tracee, buckets + g_str_hash(name) % table.buckets * sizeof index, &index,
                sizeof index);
    for (int i = 0; i < MAX_CHAIN && index != 0 && !(entry & 1); i++, index++) {
        if (!tracee_read(tracee, chains + (index - table.first_symbol) * sizeof entry, &entry,
                         sizeof entry))
            break;
        if (defines(tracee, module, index, name, symbol))
            return true;
    }
    return false;
}

uint64_t tracee_symbol(const struct tracee *tracee, const struct tracee_module *module,
                       const char *name)
{
    Elf64_Sym symbol;
    return tracee_find(tracee, module, name, &symbol) ? module->bias + symbol.st_value : 0;
}

/* The loader relocates these entries only where the section is writable. */
static void read_dynamic(const struct tracee *tracee, struct tracee_module *module, uint64_t at)
{
    Elf64_Dyn entry;
    for (int i = 0; i < MAX_DYNAMIC_ENTRIES; i++, at += sizeof entry) {
        if (!tracee_read(tracee, at, &entry, sizeof entry) || entry.d_tag == DT_NULL)
            return;
        uint64_t address = entry.d_un.d_ptr + (entry.d_un.d_ptr < module->bias ? module->bias : 0);
        if (entry.d_tag == DT_GNU_HASH)
            module->hash_table = address;
        else if (entry.d_tag == DT_SYMTAB)
            module->symbols = address;
        else if (entry.d_tag == DT_STRTAB)
            module->names = address;
    }
}

/* A file that is mapped only to be read has no code where its headers say. */
static bool read_module(const struct tracee *tracee, uint64_t start, struct tracee_module *module)
{
    Elf64_Ehdr header;
    Elf64_Phdr segments[MAX_SEGMENTS];
    if (!tracee_read(tracee, start, &header, sizeof header) ||
        memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_phnum > MAX_SEGMENTS ||
        !tracee_read(tracee, start + header.e_phoff, segments, header.e_phnum * sizeof *segments))
        return false;
    *module = (struct tracee_module){.start = start};
    for (const Elf64_Phdr *at = segments; at < segments + header.e_phnum; at++) {
        if (at->p_type == PT_LOAD && at->p_offset == 0)
            module->bias = start - at->p_vaddr;
        if (at->p_type == PT_LOAD && (at->p_flags & PF_X))
            module->code = (struct span){module->code.end != 0 ? module->code.start
                                                               : module->bias + at->p_vaddr,
                                         module->bias + at->p_vaddr + at->p_memsz};
        if (at->p_type == PT_DYNAMIC)
            read_dynamic(tracee, module, module->bias + at->p_vaddr);
    }
    const struct region *code = map_find(tracee->map, module->code.start);
    return code != NULL && (code->flags & TRACE_REGION_EXECUTE) &&
           code->inode == map_find(tracee->map, start)->inode;
}

/* Reading a device's memory may have effects, so only files with code in them are looked at. */
static bool may_start_module(const struct map *map, const struct region *first)
{
    if (first->offset != 0 || (first->inode == 0 && strcmp(first->path, "[vdso]") != 0))
        return false;
    for (const struct region *at = first; at < map->regions + map->count; at++) {
        if (at->inode != first->inode && at->inode != 0)
            break;
        if (at->flags & TRACE_REGION_EXECUTE)
            return true;
    }
    return false;
}

/* Of several libcs, as after dlmopen, the one that was loaded first lies highest. */
static void add_module(struct tracee *tracee, struct tracee_module module, bool is_vdso)
{
    bool is_loader = tracee_symbol(tracee, &module, "_rtld_global") != 0;
    module.allocates = is_loader || is_vdso || tracee_symbol(tracee, &module, "malloc") != 0;
    g_array_append_val(tracee->modules, module);
    if (is_loader)
        tracee->loader = module;
    else if (module.allocates && tracee_symbol(tracee, &module, "gnu_get_libc_version") != 0)
        tracee->libc = module;
    else if (module.allocates && tracee_symbol(tracee, &module, "fragtrace_pool_create") != 0)
        tracee->shim = module;
}

/* Unlike glibc's malloc, the others call these libraries with their locks held: libgcc_s to count
 * bits, libm and unwinders to sample, the C++ runtime, and libpthread where that is apart. */
static void mark_allocators_helpers(struct tracee *tracee)
{
    static const char *const signs[] = {"_Unwind_Backtrace", "exp", "unw_backtrace", "__cxa_throw",
                                        "pthread_mutex_trylock"};
    struct tracee_module *modules = (void *)tracee->modules->data;
    bool has_other = false;
    for (size_t i = 0; i < tracee->modules->len; i++)
        has_other |= modules[i].allocates && modules[i].bias != tracee->libc.bias &&
                     modules[i].bias != tracee->loader.bias &&
                     modules[i].code.start != tracee->shim.code.start &&
                     tracee_symbol(tracee, &modules[i], "malloc") != 0;
    for (size_t i = 0; has_other && i < tracee->modules->len; i++)
        for (size_t n = 0;
             n < G_N_ELEMENTS(signs) && !module_holds(&modules[i], tracee->entry_point); n++)
            modules[i].allocates |= tracee_symbol(tracee, &modules[i], signs[n]) != 0;
}

bool tracee_refresh(struct tracee *tracee, GError **error)
{
    g_clear_pointer(&tracee->map, map_free);
    const struct map *map = tracee->map = map_read(tracee->proc.maps);
    if (map == NULL)
        return fail(error, "process %d has exited or run another program; try again", tracee->pid);
    g_array_set_size(tracee->modules, 0);
    tracee->libc = tracee->loader = tracee->shim = (struct tracee_module){0};
    struct tracee_module module;
    for (const struct region *at = map->regions; at < map->regions + map->count; at++)
        if (may_start_module(map, at) && read_module(tracee, at->start, &module))
            add_module(tracee, module, at->inode == 0);
    mark_allocators_helpers(tracee);
    tracee->state_address = tracee_symbol(tracee, &tracee->shim, ATTACH_SYMBOL);
    if (!tracee_read(tracee, tracee->state_address, &tracee->state, sizeof tracee->state))
        tracee->state = (struct attach_state){0};
    tracee->state.code_count = MIN(tracee->state.code_count, MAX_CODE_PATCHES);
    tracee->state.word_count = MIN(tracee->state.word_count, MAX_WORD_PATCHES);
    tracee->state.session[TRACE_SESSION_BYTES] = '\0';
    return true;
}

const struct tracee_module *tracee_module_at(const struct tracee *tracee, uint64_t address)
{
    const struct tracee_module *modules = (const void *)tracee->modules->data;
    for (size_t i = 0; i < tracee->modules->len; i++)
        if (module_holds(&modules[i], address))
            return &modules[i];
    return NULL;
}

bool tracee_is_in_allocator(const struct tracee *tracee, uint64_t address)
{
    const struct tracee_module *module = tracee_module_at(tracee, address);
    return module != NULL && module->allocates;
}

bool tracee_is_in_patch(const struct tracee *tracee, uint64_t ip)
{
    const struct attach_state *state = &tracee->state;
    for (const struct code_patch *at = state->code; at < state->code + state->code_count; at++)
        if (ip > at->address && ip < at->address + at->size)
            return true;
    return false;
}

uint64_t tracee_spare_code(const struct tracee *tracee, size_t offset, size_t size)
{
    const struct tracee_module *modules[] = {&tracee->libc, &tracee->loader,
                                             tracee_module_at(tracee, tracee->entry_point)};
    for (size_t i = 0; i < G_N_ELEMENTS(modules); i++) {
        uint64_t end = modules[i] != NULL ? modules[i]->code.end : 0;
        end += -end % (1 << CPU_INSTRUCTION_SHIFT);
        if (-end % page_bytes() >= offset + size)
            return end + offset;
    }
    return 0;
}

bool tracee_open(struct tracee *tracee, pid_t pid, GError **error)
{
    *tracee = (struct tracee){.pid = pid,
                              .modules = g_array_new(FALSE, FALSE, sizeof(struct tracee_module))};
    proc_open(&tracee->proc, pid);
    tracee->memory = openat(tracee->proc.folder, "mem", O_RDWR | O_CLOEXEC);
    if (tracee->proc.folder < 0)
        return fail(error, "there is no process %d; find the right pid with ps or pgrep", pid);
    g_autoptr(GString) vector = read_file_at(tracee->proc.folder, "auxv");
    if (vector != NULL)
        tracee->entry_point = auxiliary_value(vector->str, vector->len, sizeof(uint64_t), AT_ENTRY);
    return check_memory_open(&tracee->proc, error) && tracee_refresh(tracee, error);
}

void tracee_close(struct tracee *tracee)
{
    if (tracee->memory >= 0)
        close(tracee->memory);
    proc_close(&tracee->proc);
    g_clear_pointer(&tracee->map, map_free);
    g_clear_pointer(&tracee->modules, g_array_unref);
}
