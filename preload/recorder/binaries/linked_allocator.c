#include "preload/recorder/binaries/linked_allocator.h"

#include <fcntl.h>
#include <gelf.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/base/allocators.h"
#include "preload/recorder/binaries/linked_entries.h"

enum { QUICKLY_SEARCHED_BYTES = 4 << 20 };

struct executable_file {
    Elf *elf;
    const char *constants;
    size_t constant_bytes;
    bool stripped, has_malloc, imports_sbrk, is_python;
    bool has_variable[ALLOCATOR_COUNT];
};

/* The GNU hash table, if there is one, rules out most definitions without a look at their names. */
static void read_dynamic_symbols(struct executable_file *file, Elf_Scn *section, size_t names,
                                 const Elf_Data *table)
{
    const uint32_t *words = table != NULL ? table->d_buf : NULL;
    size_t count = words != NULL ? table->d_size / sizeof *words : 0;
    size_t first = count >= 4 ? words[1] : SIZE_MAX;
    size_t filter_words = gelf_getclass(file->elf) == ELFCLASS64 ? 2 : 1;
    size_t hashes = count >= 4 ? 4 + words[2] * filter_words + words[0] : 0;
    uint32_t of_malloc = g_str_hash("malloc") | 1, of_python = g_str_hash("Py_Initialize") | 1;
    Elf_Data *symbols = elf_getdata(section, NULL);
    GElf_Sym symbol;
    for (size_t i = 0; i < first || hashes + i - first < count; i++) {
        uint32_t hash = i >= first ? words[hashes + i - first] | 1 : of_malloc;
        if (hash != of_malloc && hash != of_python)
            continue;
        if (gelf_getsym(symbols, (int)i, &symbol) == NULL)
            return;
        const char *name = elf_strptr(file->elf, names, symbol.st_name);
        bool defined = symbol.st_shndx != SHN_UNDEF;
        file->has_malloc |= defined && g_strcmp0(name, "malloc") == 0;
        file->is_python |= defined && g_strcmp0(name, "Py_Initialize") == 0;
        file->imports_sbrk |= !defined && g_strcmp0(name, "sbrk") == 0;
    }
}

static void read_thread_locals(struct executable_file *file, Elf_Scn *section, size_t names)
{
    Elf_Data *symbols = elf_getdata(section, NULL);
    GElf_Sym symbol;
    file->stripped = false;
    for (int i = 0; gelf_getsym(symbols, i, &symbol) != NULL; i++) {
        const char *name = GELF_ST_TYPE(symbol.st_info) == STT_TLS
                               ? elf_strptr(file->elf, names, symbol.st_name)
                               : NULL;
        FOR_EACH_ALLOCATOR (each)
            file->has_variable[each->id] |= name != NULL && each->thread_name != NULL &&
                                            strstr(name, each->thread_name) != NULL;
    }
}

static Elf_Scn *find_section(Elf *elf, const char *name, GElf_Shdr *header)
{
    size_t names = 0;
    Elf_Scn *section = NULL;
    elf_getshdrstrndx(elf, &names);
    while ((section = elf_nextscn(elf, section)) != NULL)
        if (gelf_getshdr(section, header) != NULL &&
            g_strcmp0(elf_strptr(elf, names, header->sh_name), name) == 0)
            break;
    return section;
}

static void read_sections(struct executable_file *file)
{
    GElf_Shdr header;
    const Elf_Data *constants = elf_rawdata(find_section(file->elf, ".rodata", &header), NULL);
    const Elf_Data *table = elf_getdata(find_section(file->elf, ".gnu.hash", &header), NULL);
    if (constants != NULL && constants->d_buf != NULL) {
        file->constants = constants->d_buf;
        file->constant_bytes = constants->d_size;
    }
    Elf_Scn *section = find_section(file->elf, ".dynsym", &header);
    if (section != NULL)
        read_dynamic_symbols(file, section, header.sh_link, table);
    file->stripped = true;
    if ((section = find_section(file->elf, ".symtab", &header)) != NULL)
        read_thread_locals(file, section, header.sh_link);
}

/* The program waits, and may have many megabytes of constants. Beside glibc's malloc, a jemalloc
 * still imports sbrk; CPython has a mimalloc that it seldom uses, and calls from within. */
static bool is_worth_searching(const struct executable_file *file,
                               const struct allocator_descriptor *family)
{
    bool is_mimalloc = family->id == ALLOCATOR_MIMALLOC;
    if (file->has_malloc || (is_mimalloc && file->is_python))
        return file->has_malloc;
    if (!file->stripped)
        return file->has_variable[family->id];
    return is_mimalloc ? file->constant_bytes <= QUICKLY_SEARCHED_BYTES
                       : file->imports_sbrk && family->id == ALLOCATOR_JEMALLOC;
}

static bool has_text(const struct executable_file *file, const char *text)
{
    return file->constants != NULL &&
           memmem(file->constants, file->constant_bytes, text, strlen(text)) != NULL;
}

static const struct function *ending_in(const struct functions *symbols, const char *suffix)
{
    size_t count;
    const struct function *all = functions_all(symbols, &count);
    for (size_t i = 0; i < count; i++)
        if (g_str_has_suffix(all[i].name, suffix))
            return &all[i];
    return NULL;
}

/* A prefix of jemalloc's goes before all its public names, the variable for messages included. */
static char *find_prefix(const struct linked_names *names, const struct functions *variables)
{
    static const char sign[] = "malloc_message";
    const struct function *variable = ending_in(variables, sign);
    g_autofree char *given =
        variable != NULL ? g_strndup(variable->name, strlen(variable->name) - strlen(sign)) : NULL;
    const char *const prefixes[] = {"_rjem_", "je_", given != NULL ? given : ""};
    for (size_t i = 0; i < G_N_ELEMENTS(prefixes); i++)
        if (linked_function(names, prefixes[i], "mallocx") != NULL ||
            (linked_function(names, prefixes[i], "malloc") != NULL &&
             (*prefixes[i] != '\0' || given != NULL)))
            return g_strdup(prefixes[i]);
    return NULL;
}

/* Symbols may have been renamed after the build, so only its texts tell what jemalloc reads. */
static void find_variable(const struct executable_file *file, const char *prefix, char *variable)
{
    const char *end = file->constants + file->constant_bytes, *at = file->constants;
    for (;
         (at = memmem(at, (size_t)(end - at), JEMALLOC_VARIABLE, sizeof JEMALLOC_VARIABLE)) != NULL;
         at++) {
        const char *start = at;
        while (start > file->constants &&
               (g_ascii_isupper(start[-1]) || start[-1] == '_' || g_ascii_isdigit(start[-1])))
            start--;
        size_t length = (size_t)(at - start);
        bool fits = prefix != NULL ? length == strlen(prefix) &&
                                         g_ascii_strncasecmp(start, prefix, length) == 0
                                   : start == file->constants || start[-1] == '\0';
        if (fits && length > 0)
            g_strlcpy(variable, start, LINKED_NAME_BYTES);
    }
}

/* jemalloc 5 ends a variable with the root of its tree, which has this size only for 48-bit
 * addresses and pages of 4 KiB. */
static void find_page_map(const struct functions *variables, struct linked_plan *plan)
{
    enum { ROOT_BYTES = 8 << LINKED_PAGE_MAP_BITS, MAX_HEAD_BYTES = 1024 };
    const struct function *map = ending_in(variables, "je_arena_emap_global");
    const struct function *sizes = ending_in(variables, "je_sz_index2size_tab");
    if (map == NULL)
        map = ending_in(variables, "je_extents_rtree");
    if (map == NULL || sizes == NULL || map->size - ROOT_BYTES > MAX_HEAD_BYTES ||
        MAX(map->start + map->size, sizes->start) > UINT32_MAX)
        return;
    plan->page_map = (uint32_t)(map->start + map->size - ROOT_BYTES);
    plan->class_sizes = (uint32_t)sizes->start;
    plan->class_count = sizes->size / sizeof(uint64_t);
}

static void read_jemalloc(const struct executable_file *file, struct linked_names *names,
                          struct linked_plan *plan)
{
    struct functions *variables = variables_read(file->elf);
    names->prefix = find_prefix(names, variables);
    if (names->prefix != NULL || !plan->summary.has_malloc)
        find_variable(file, names->prefix, plan->summary.variable);
    find_page_map(variables, plan);
    functions_free(variables);
}

/* Rust calls the allocator's own functions, so following the exported ones would miss its frees. */
static enum linked_outcome choose_outcome(const struct executable_file *file,
                                          const struct linked_names *names)
{
    if (linked_has_own_names(names))
        return LINKED_WHOLE;
    if (!file->stripped)
        return LINKED_NONE;
    return file->has_malloc && !has_text(file, "/rustc/") ? LINKED_EXPORTED : LINKED_STRIPPED;
}

static void plan_family(const struct executable_file *file,
                        const struct allocator_descriptor *family, struct linked_plan *plan)
{
    struct linked_summary *summary = &plan->summary;
    struct linked_names names;
    linked_names_read(&names, file->elf);
    names.own_start = family->own_start;
    memset(plan, 0, sizeof *plan);
    summary->has_malloc = file->has_malloc;
    g_strlcpy(summary->family, family->name, sizeof summary->family);
    if (family->own_start == NULL)
        read_jemalloc(file, &names, plan);
    summary->outcome = choose_outcome(file, &names);
    if (linked_is_traced(summary) && gelf_getclass(file->elf) != ELFCLASS64)
        summary->outcome = LINKED_NARROW;
    if (linked_is_traced(summary))
        linked_entries_plan(file->elf, &names, plan);
    linked_names_clear(&names);
}

static void plan_file(int fd, struct linked_plan *plan)
{
    elf_version(EV_CURRENT);
    struct executable_file file = {.elf = elf_begin(fd, ELF_C_READ_MMAP, NULL)};
    if (file.elf != NULL)
        read_sections(&file);
    FOR_EACH_ALLOCATOR (each) {
        if (plan->summary.outcome == LINKED_NONE && each->text != NULL &&
            is_worth_searching(&file, each) && has_text(&file, each->text))
            plan_family(&file, each, plan);
    }
    elf_end(file.elf);
}

/* The file is mapped: the kernel lets nobody truncate a program that runs. */
const struct linked_plan *linked_allocator_plan(const struct proc *proc)
{
    static struct linked_plan none;
    static GHashTable *plans;
    static GMutex lock;
    G_GNUC_UNUSED g_autoptr(GMutexLocker) held = g_mutex_locker_new(&lock);
    struct stat status;
    if (fstatat(proc->folder, "exe", &status, 0) != 0)
        return &none;
    if (plans == NULL)
        plans = g_hash_table_new(g_str_hash, g_str_equal);
    g_autofree char *key =
        g_strdup_printf("%ju %ju %jd.%ld", (uintmax_t)status.st_dev, (uintmax_t)status.st_ino,
                        (intmax_t)status.st_ctim.tv_sec, status.st_ctim.tv_nsec);
    struct linked_plan *plan = g_hash_table_lookup(plans, key);
    int fd = plan == NULL ? openat(proc->folder, "exe", O_RDONLY | O_CLOEXEC) : -1;
    if (fd < 0)
        return plan != NULL ? plan : &none;
    plan = g_new0(struct linked_plan, 1);
    plan_file(fd, plan);
    close(fd);
    if (plan->summary.outcome == LINKED_NONE) {
        g_free(plan);
        plan = &none;
    }
    g_hash_table_insert(plans, g_steal_pointer(&key), plan);
    return plan;
}

static char *describe_obstacle(const struct linked_summary *summary)
{
    g_autofree char *name = g_strndup(summary->obstacle, sizeof summary->obstacle);
    switch (summary->outcome) {
    case LINKED_STRIPPED:
        return g_strdup("the names of its functions are stripped. Run a build that has symbols");
    case LINKED_UNMOVABLE:
        return g_strdup_printf("its %s cannot safely be patched. Link it as a shared library",
                               name);
    case LINKED_BYPASSED:
        return g_strdup_printf("%s goes past its known entry points. Build it without link-time "
                               "optimisation, or link it as a shared library",
                               name);
    case LINKED_CHANGED:
        return g_strdup_printf("its %s is not as in the file. Remove any breakpoint or probe there",
                               name);
    case LINKED_NARROW:
        return g_strdup("only 64-bit code can be patched. Link it as a shared library");
    case LINKED_BESIDE_OTHER:
        return g_strdup("a third allocator provides malloc. Run it without that one");
    default:
        return g_strdup("the process may not change its code. Link it as a shared library");
    }
}

char *linked_allocator_settings(const struct linked_summary *summary)
{
    g_autofree char *family = g_strndup(summary->family, sizeof summary->family);
    g_autofree char *own =
        g_strdup_printf("%.*s=", (int)sizeof summary->variable, summary->variable);
    const struct allocator_descriptor *allocator = allocator_named(family);
    return allocator == NULL || allocator->text == NULL
               ? g_strdup("its own setting")
               : allocator_assignment(allocator, own,
                                      allocator_release(allocator, NULL)->purge.value);
}

char *linked_allocator_note(const struct linked_summary *summary, pid_t pid)
{
    if (summary->outcome == LINKED_NONE ||
        (summary->outcome == LINKED_WHOLE && summary->has_malloc))
        return NULL;
    g_autofree char *family = g_strndup(summary->family, sizeof summary->family);
    if (summary->outcome == LINKED_WHOLE)
        return g_strdup_printf("Process %d has %s linked in beside glibc's malloc. The blocks of "
                               "both are recorded, but glibc's arenas and caches are not read.",
                               pid, family);
    if (summary->outcome == LINKED_EXPORTED)
        return g_strdup_printf("Process %d has %s linked in and is stripped, so only the functions "
                               "that it exports are followed. If it calls the allocator's own, "
                               "the blocks that they make are missed. Run a "
                               "build that has symbols to be sure.",
                               pid, family);
    g_autofree char *obstacle = describe_obstacle(summary);
    g_autofree char *settings = linked_allocator_settings(summary);
    return g_strdup_printf("Process %d has %s linked in, whose blocks are not recorded: %s. If it "
                           "keeps freed memory, %s makes it purge at once.",
                           pid, family, obstacle, settings);
}
