#include "preload/recorder/heaps/core.h"

#include <fcntl.h>
#include <gelf.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/base/error.h"
#include "common/system/spans.h"
#include "preload/recorder/stop/registers.h"
#include "preload/wire/arch/machine.h"
#include "schema/trace_format.h"

#define ADDRESS_LIMIT (UINT64_C(1) << 56)

enum {
    COMMAND_BYTES = 80,
    NAME_BYTES = 16,
    PID_FIELDS_BYTES = 16,
    MAX_UNWRITTEN_BSS_BYTES = 1 << 20
};

/* The most that may lie between the start of an unlisted mapping and the next listed one. */
#define MAX_UNLISTED_BYTES (UINT64_C(1) << 38)

struct parser {
    struct core *core;
    Elf *elf;
    int fd;
    bool sparse;
    const uint8_t *bytes;
    uint64_t size, unread_bytes; /* segments that overlap must not multiply the work */
    unsigned word;
    GArray *files, *loads; /* struct region; a load's `offset` is in the core */
    GArray *pieces;
    GArray *empty;      /* struct span: writable loads with no contents */
    GHashTable *inodes; /* by path */
    uint64_t entry, stack;
};

static bool is_range(uint64_t start, uint64_t end)
{
    return start < end && end <= ADDRESS_LIMIT && (start | end) % page_bytes() == 0;
}

static uint64_t last_end(const GArray *regions)
{
    return regions->len > 0 ? g_array_index(regions, struct region, regions->len - 1).end : 0;
}

/* Notes */

static uint64_t note_word(const struct parser *parser, const uint8_t *note, uint64_t index)
{
    return word_from(note + index * parser->word, parser->word);
}

/* A count, a page size, three words for each mapping, and then their paths. */
static void take_files(struct parser *parser, const uint8_t *note, size_t size)
{
    uint64_t words = size / parser->word, count = words >= 2 ? note_word(parser, note, 0) : 0;
    if (count == 0 || count > (words - 2) / 3)
        return;
    const char *name = (const char *)note + (2 + 3 * count) * parser->word, *end;
    for (uint64_t i = 0; i < count && (end = memchr(name, 0, (const char *)note + size - name));
         i++, name = end + 1) {
        struct region file = {
            .start = note_word(parser, note, 2 + 3 * i),
            .end = note_word(parser, note, 3 + 3 * i),
            .offset = note_word(parser, note, 4 + 3 * i) * note_word(parser, note, 1),
            .path = g_string_chunk_insert_const(parser->core->paths, name),
        };
        if (!g_hash_table_contains(parser->inodes, file.path))
            g_hash_table_insert(parser->inodes, (void *)file.path, GSIZE_TO_POINTER(i + 1));
        file.inode = GPOINTER_TO_SIZE(g_hash_table_lookup(parser->inodes, file.path));
        if (is_range(file.start, file.end) && file.start >= last_end(parser->files))
            g_array_append_val(parser->files, file);
    }
}

/* struct elf_prstatus: signals, four ids, four times, the registers, and a flag. */
static void take_thread(struct parser *parser, const uint8_t *note, size_t size)
{
    size_t word = parser->word, id = 16 + 2 * word, registers = id + PID_FIELDS_BYTES + 8 * word;
    if (size < registers + word)
        return;
    struct thread_registers thread = {.id = (pid_t)word_from(note + id, sizeof(pid_t))};
    if (registers_take_general(&thread, note + registers, size - registers - word))
        g_array_append_val(parser->core->threads, thread);
}

/* struct elf_prpsinfo ends with four ids, a name and the command. */
static void take_identity(struct core *core, const uint8_t *note, size_t size)
{
    if (size < PID_FIELDS_BYTES + NAME_BYTES + COMMAND_BYTES)
        return;
    const uint8_t *command = note + size - COMMAND_BYTES;
    core->pid = (pid_t)word_from(command - NAME_BYTES - PID_FIELDS_BYTES, sizeof(pid_t));
    g_free(core->command);
    core->command = g_strchomp(g_strndup((const char *)command, COMMAND_BYTES));
}

static void take_note(struct parser *parser, unsigned type, const uint8_t *note, size_t size)
{
    GArray *threads = parser->core->threads;
    if (type == NT_FILE) {
        take_files(parser, note, size);
    } else if (type == NT_PRSTATUS) {
        take_thread(parser, note, size);
    } else if (type == NT_PRPSINFO) {
        take_identity(parser->core, note, size);
    } else if (type == NT_AUXV) {
        parser->entry = auxiliary_value(note, size, parser->word, AT_ENTRY);
        parser->stack = auxiliary_value(note, size, parser->word, AT_EXECFN);
    } else if (threads->len > 0) {
        registers_take(&g_array_index(threads, struct thread_registers, threads->len - 1), type,
                       note, size);
    }
}

static void take_notes(struct parser *parser, uint64_t offset, uint64_t size)
{
    Elf_Data *data = elf_getdata_rawchunk(parser->elf, (int64_t)offset, size, ELF_T_NHDR);
    GElf_Nhdr header;
    for (size_t at = 0, name, body;
         data != NULL && (at = gelf_getnote(data, at, &header, &name, &body)) > 0;)
        take_note(parser, header.n_type, (const uint8_t *)data->d_buf + body, header.n_descsz);
}

/* Memory */

static void hold(struct parser *parser, struct region *load, uint64_t start, uint64_t end)
{
    struct memory_piece piece = {load->start + start, load->start + end,
                                 parser->bytes + load->offset + start};
    GArray *pieces = parser->pieces;
    if (load->bytes[REGION_RSS] > 0 &&
        g_array_index(pieces, struct memory_piece, pieces->len - 1).end == piece.start)
        g_array_index(pieces, struct memory_piece, pieces->len - 1).end = piece.end;
    else
        g_array_append_val(pieces, piece);
    load->bytes[REGION_RSS] += end - start;
}

static void hold_stored_pages(struct parser *parser, struct region *load, uint64_t size)
{
    uint64_t mask = page_bytes() - 1;
    for (uint64_t at = 0; at < size;) {
        off_t data = lseek(parser->fd, (off_t)(load->offset + at), SEEK_DATA);
        off_t hole = data >= 0 ? lseek(parser->fd, data, SEEK_HOLE) : -1;
        uint64_t start = ((uint64_t)data - load->offset) & ~mask;
        if (hole <= data || start >= size)
            return;
        at = MIN(((uint64_t)hole - load->offset + mask) & ~mask, size);
        hold(parser, load, start, at);
    }
}

static void hold_written_pages(struct parser *parser, struct region *load, uint64_t size)
{
    for (uint64_t at = 0, page = page_bytes(); at < size; at += page) {
        const uint8_t *bytes = parser->bytes + load->offset + at;
        if (bytes[0] != 0 || memcmp(bytes, bytes + 1, page - 1) != 0)
            hold(parser, load, at, at + page);
    }
}

static void take_segment(struct parser *parser, const GElf_Phdr *segment)
{
    uint64_t offset = MIN(segment->p_offset, parser->size);
    uint64_t size = MIN(MIN(segment->p_filesz, parser->size - offset), parser->unread_bytes);
    parser->unread_bytes -= size;
    parser->core->missing_bytes += MIN(segment->p_filesz - size, UINT64_C(1) << 40);
    struct region load = {
        .start = segment->p_vaddr,
        .end = segment->p_vaddr + segment->p_memsz,
        .offset = offset,
        .flags = (segment->p_flags & PF_R ? TRACE_REGION_READ : 0) |
                 (segment->p_flags & PF_W ? TRACE_REGION_WRITE : 0) |
                 (segment->p_flags & PF_X ? TRACE_REGION_EXECUTE : 0),
        .path = "",
    };
    if (segment->p_type == PT_NOTE)
        take_notes(parser, offset, size);
    if (segment->p_type != PT_LOAD || !is_range(load.start, load.end) ||
        load.start < last_end(parser->loads))
        return;
    size = MIN(size, segment->p_memsz) & -page_bytes();
    if (segment->p_filesz == 0 && (load.flags & TRACE_REGION_WRITE))
        spans_add(parser->empty, (struct span){load.start, load.end});
    parser->core->lists_all &= offset % page_bytes() == 0;
    /* gdb's segments do not start at a page of the file, so its holes are not the process's. */
    if (parser->sparse && offset % page_bytes() == 0)
        hold_stored_pages(parser, &load, size);
    else
        hold_written_pages(parser, &load, size);
    g_array_append_val(parser->loads, load);
}

/* The map */

static void add_region(struct parser *parser, GArray *regions, struct region region,
                       const struct region *file)
{
    region.offset = 0;
    region.bytes[REGION_PSS] = region.bytes[REGION_RSS];
    if (file == NULL || (region.flags & TRACE_REGION_WRITE))
        region.bytes[REGION_ANONYMOUS] = region.bytes[REGION_PRIVATE_DIRTY] =
            region.bytes[REGION_RSS];
    if (file != NULL) {
        region.offset = file->offset;
        region.inode = file->inode;
        region.path = file->path;
        region.flags |= TRACE_REGION_FILE;
        if (g_str_has_prefix(file->path, "/dev/zero") || g_str_has_prefix(file->path, "/SYSV") ||
            g_str_has_prefix(file->path, "/dev/shm/") || g_str_has_prefix(file->path, "/memfd:"))
            region.flags |= TRACE_REGION_SHARED;
        if (parser->entry >= region.start && parser->entry < region.end)
            parser->core->executable = file->path;
    } else if (parser->stack >= region.start && parser->stack < region.end) {
        region.path = "[stack]";
        region.flags |= TRACE_REGION_GROWS_DOWN;
    }
    if (region.start >= last_end(regions))
        g_array_append_val(regions, region);
}

/* gdb has no segment for a file's unchanged pages, so their permissions are a guess. */
static struct map *join_map(struct parser *parser)
{
    GArray *regions = g_array_new(FALSE, FALSE, sizeof(struct region));
    for (size_t i = 0, j = 0; i < parser->loads->len || j < parser->files->len;) {
        const struct region *load =
            i < parser->loads->len ? &g_array_index(parser->loads, struct region, i) : NULL;
        struct region *file =
            j < parser->files->len ? &g_array_index(parser->files, struct region, j) : NULL;
        if (load != NULL && (file == NULL || load->start <= file->start)) {
            file = file != NULL && file->start == load->start ? file : NULL;
            add_region(parser, regions, *load, file);
            i++;
        } else if (file != NULL) {
            file->flags = TRACE_REGION_READ | (file->offset != 0 ? TRACE_REGION_EXECUTE : 0);
            add_region(parser, regions, *file, file);
        }
        j += file != NULL;
    }
    struct map *map = g_new(struct map, 1);
    *map = (struct map){g_string_new(NULL), regions, (void *)regions->data, regions->len};
    return map;
}

/* kernel.core_sort_vma puts the smallest first, so that a core which is cut short keeps most. */
static int compare_segments(const void *left, const void *right)
{
    const GElf_Phdr *a = left, *b = right;
    return (a->p_vaddr > b->p_vaddr) - (a->p_vaddr < b->p_vaddr);
}

static void take_segments(struct parser *parser)
{
    g_autoptr(GArray) segments = g_array_new(FALSE, FALSE, sizeof(GElf_Phdr));
    GElf_Phdr segment;
    for (int i = 0; gelf_getphdr(parser->elf, i, &segment) != NULL; i++)
        g_array_append_val(segments, segment);
    g_array_sort(segments, compare_segments);
    for (size_t i = 0; i < segments->len; i++)
        take_segment(parser, &g_array_index(segments, GElf_Phdr, i));
}

/* The kernel also leaves out a private mapping that was never written. That is what a file's is
 * taken to be, and the zeroed data that follows one. */
static uint64_t count_left_out(const struct map *map, const GArray *empty)
{
    uint64_t bytes = 0;
    for (const struct region *at = map->regions; at < map->regions + map->count; at++) {
        bool is_bss =
            at > map->regions && at[-1].end == at->start &&
            at[-1].flags == (TRACE_REGION_FILE | TRACE_REGION_READ | TRACE_REGION_WRITE) &&
            at->end - at->start <= MAX_UNWRITTEN_BSS_BYTES;
        if ((at->flags & TRACE_REGION_SHARED) || !((at->flags & TRACE_REGION_FILE) || is_bss))
            bytes += spans_overlap(empty, (struct span){at->start, at->end});
    }
    return bytes;
}

static bool parse(struct parser *parser, const char *path, GError **error)
{
    GElf_Ehdr header;
    if (gelf_getehdr(parser->elf, &header) == NULL || header.e_type != ET_CORE)
        return fail(error,
                    "%s is not a core file; unpack it if it is compressed, as `coredumpctl "
                    "dump -o FILE` does",
                    path);
    parser->word = header.e_ident[EI_CLASS] == ELFCLASS64 ? 8 : 4;
    if (header.e_machine != machine_of(parser->word, page_bytes()).elf_machine)
        return fail(error, "%s is a core from another kind of machine; inspect it on one like that",
                    path);
    take_segments(parser);
    parser->core->map = join_map(parser);
    parser->core->memory = memory_of_pieces(parser->pieces, parser->word);
    if (parser->core->threads->len == 0 || parser->core->map->count == 0)
        return fail(error,
                    "%s is cut short or damaged: it lists no threads or no memory; make "
                    "room, raise `ulimit -c`, and dump again",
                    path);
    parser->core->left_out_bytes = count_left_out(parser->core->map, parser->empty);
    return true;
}

static struct core *read_core(int fd, const struct stat *status, const char *path, GError **error)
{
    GMappedFile *file = g_mapped_file_new_from_fd(fd, FALSE, error);
    if (file == NULL)
        return NULL;
    g_autoptr(Core) core = g_new(struct core, 1);
    *core = (struct core){
        .command = g_strdup(""),
        .executable = "",
        .threads = g_array_new(FALSE, FALSE, sizeof(struct thread_registers)),
        .lists_all = true,
        .file = file,
        .paths = g_string_chunk_new(4096),
    };
    g_autoptr(GArray) files = g_array_new(FALSE, FALSE, sizeof(struct region));
    g_autoptr(GArray) loads = g_array_new(FALSE, FALSE, sizeof(struct region));
    g_autoptr(GArray) pieces = g_array_new(FALSE, FALSE, sizeof(struct memory_piece));
    g_autoptr(GArray) empty = spans_new();
    g_autoptr(GHashTable) inodes = g_hash_table_new(NULL, NULL);
    elf_version(EV_CURRENT);
    struct parser parser = {
        .core = core,
        .elf = elf_begin(fd, ELF_C_READ, NULL),
        .fd = fd,
        .sparse = lseek(fd, 0, SEEK_HOLE) < status->st_size,
        .bytes = (const uint8_t *)g_mapped_file_get_contents(file),
        .size = g_mapped_file_get_length(file),
        .unread_bytes = g_mapped_file_get_length(file),
        .files = files,
        .loads = loads,
        .pieces = pieces,
        .empty = empty,
        .inodes = inodes,
    };
    bool parsed = parse(&parser, path, error);
    elf_end(parser.elf);
    return parsed ? g_steal_pointer(&core) : NULL;
}

struct core *core_open(const char *path, GError **error)
{
    struct stat status;
    struct core *core = NULL;
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0 || fstat(fd, &status) != 0)
        fail_errno(error, "cannot read %s", path);
    else if (!S_ISREG(status.st_mode))
        fail(error, "%s is not a regular file; save the core to one", path);
    else
        core = read_core(fd, &status, path, error);
    if (fd >= 0)
        close(fd);
    return core;
}

/* mmap gives the start of a page, just below other mappings. Those of a 32-bit process leave no gap
 * that tells such an address from a number. */
static bool may_start_mapping(const GArray *mapped, uint64_t word)
{
    if (word <= UINT32_MAX || word % page_bytes() != 0)
        return false;
    size_t above = spans_search(mapped, word);
    return above < mapped->len &&
           g_array_index(mapped, struct span, above).start - word - 1 < MAX_UNLISTED_BYTES &&
           (above == 0 || g_array_index(mapped, struct span, above - 1).end != word);
}

static uint64_t find_unlisted_in(struct memory *memory, struct span range, const GArray *mapped)
{
    for (struct memory_piece piece; memory_next(memory, &range, &piece);) {
        for (uint64_t at = 0; at + sizeof(uint64_t) <= piece.end - piece.start;
             at += sizeof(uint64_t))
            if (may_start_mapping(mapped, word_from(piece.bytes + at, sizeof(uint64_t))))
                return word_from(piece.bytes + at, sizeof(uint64_t));
    }
    return 0;
}

/* Stacks and the loader's data keep the addresses of mappings that are long gone. */
uint64_t core_find_unlisted(const struct map *map, struct memory *memory, const GArray *stacks)
{
    g_autoptr(GArray) mapped = spans_new();
    const struct region *end = map->regions + map->count;
    for (const struct region *at = map->regions; at < end; at++)
        spans_add(mapped, (struct span){at->start, at->end});
    uint64_t found = 0;
    for (const struct region *at = map->regions; at < end && found == 0; at++) {
        struct span range = {at->start, at->end};
        if ((at->flags & TRACE_REGION_WRITE) && !(at->flags & TRACE_REGION_GROWS_DOWN) &&
            strstr(at->path, "/ld-") == NULL && spans_overlap(stacks, range) == 0)
            found = find_unlisted_in(memory, range, mapped);
    }
    return found;
}

void core_free(struct core *core)
{
    if (core == NULL)
        return;
    g_free(core->command);
    map_free(core->map);
    memory_free(core->memory);
    g_array_unref(core->threads);
    g_mapped_file_unref(core->file);
    g_string_chunk_free(core->paths);
    g_free(core);
}
