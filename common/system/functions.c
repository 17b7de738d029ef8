#include "common/system/functions.h"

#include <gelf.h>
#include <glib.h>
#include <stdbool.h>
#include <string.h>

/* Functions are filed by the span of addresses in which they start, which takes two passes over the
 * table where sorting it would hold up the traced program for milliseconds. */
enum { FUNCTIONS_PER_BUCKET = 4 };

struct functions {
    struct function *all; /* in bucket order */
    uint32_t *firsts;     /* of each bucket, and one past the last */
    uint64_t lowest, bucket_bytes, bucket_count, longest;
};

static Elf_Scn *find_table(Elf *elf, GElf_Shdr *header)
{
    Elf_Scn *best = NULL;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section)) != NULL;) {
        if (gelf_getshdr(section, header) == NULL)
            continue;
        if (header->sh_type == SHT_SYMTAB || (header->sh_type == SHT_DYNSYM && best == NULL))
            best = section;
    }
    return best != NULL && gelf_getshdr(best, header) != NULL ? best : NULL;
}

static GArray *list_symbols(Elf *elf, unsigned types)
{
    GArray *list = g_array_new(FALSE, FALSE, sizeof(struct function));
    GElf_Shdr header;
    Elf_Scn *table = find_table(elf, &header);
    Elf_Data *symbols = table != NULL ? elf_getdata(table, NULL) : NULL;
    GElf_Sym symbol;
    for (int i = 0; symbols != NULL && gelf_getsym(symbols, i, &symbol) != NULL; i++) {
        int type = GELF_ST_TYPE(symbol.st_info);
        if (!(types >> type & 1) || symbol.st_shndx == SHN_UNDEF || symbol.st_size == 0 ||
            symbol.st_size > UINT32_MAX)
            continue;
        struct function function = {symbol.st_value,
                                    elf_strptr(elf, header.sh_link, symbol.st_name),
                                    (uint32_t)symbol.st_size, 0, GELF_ST_BIND(symbol.st_info)};
        if (function.name != NULL && *function.name != '\0')
            g_array_append_val(list, function);
    }
    return list;
}

static uint64_t bucket_of(const struct functions *functions, uint64_t address)
{
    return MIN((address - functions->lowest) / functions->bucket_bytes,
               functions->bucket_count - 1);
}

static struct functions *read_symbols(Elf *elf, unsigned types)
{
    g_autoptr(GArray) list = list_symbols(elf, types);
    const struct function *listed = (const struct function *)(void *)list->data;
    struct functions *functions = g_new0(struct functions, 1);
    uint64_t highest = 0;
    functions->lowest = UINT64_MAX;
    for (size_t i = 0; i < list->len; i++) {
        functions->lowest = MIN(functions->lowest, listed[i].start);
        functions->longest = MAX(functions->longest, listed[i].size);
        highest = MAX(highest, listed[i].start);
    }
    functions->bucket_count = list->len / FUNCTIONS_PER_BUCKET + 1;
    functions->bucket_bytes = MAX((highest - functions->lowest) / functions->bucket_count, 1);
    functions->firsts = g_new0(uint32_t, functions->bucket_count + 1);
    functions->all = g_new(struct function, list->len);
    for (size_t i = 0; i < list->len; i++)
        functions->firsts[bucket_of(functions, listed[i].start)]++;
    for (size_t i = 0; i < functions->bucket_count; i++)
        functions->firsts[i + 1] += functions->firsts[i];
    for (size_t i = list->len; i-- > 0;)
        functions->all[--functions->firsts[bucket_of(functions, listed[i].start)]] = listed[i];
    return functions;
}

struct functions *functions_read(Elf *elf)
{
    return read_symbols(elf, 1 << STT_FUNC | 1 << STT_GNU_IFUNC);
}

struct functions *variables_read(Elf *elf)
{
    return read_symbols(elf, 1 << STT_OBJECT);
}

void functions_free(struct functions *functions)
{
    g_free(functions->all);
    g_free(functions->firsts);
    g_free(functions);
}

const struct function *functions_all(const struct functions *functions, size_t *count)
{
    *count = functions->firsts[functions->bucket_count];
    return functions->all;
}

static bool is_better(const struct function *candidate, const struct function *best,
                      enum alias_rule rule)
{
    if (best == NULL || candidate->start != best->start)
        return best == NULL || candidate->start > best->start;
    if ((candidate->binding == STB_LOCAL) != (best->binding == STB_LOCAL))
        return best->binding == STB_LOCAL;
    return rule == ALIAS_FEWEST_UNDERSCORES &&
           strspn(candidate->name, "_") < strspn(best->name, "_");
}

struct function *functions_find(struct functions *functions, uint64_t address, enum alias_rule rule)
{
    if (address < functions->lowest)
        return NULL;
    uint64_t reach = MIN(functions->longest, address - functions->lowest);
    uint64_t first = bucket_of(functions, address - reach);
    struct function *best = NULL;
    for (uint64_t bucket = bucket_of(functions, address) + 1; best == NULL && bucket-- > first;) {
        for (uint32_t i = functions->firsts[bucket]; i < functions->firsts[bucket + 1]; i++) {
            struct function *function = &functions->all[i];
            if (address - function->start < function->size && is_better(function, best, rule))
                best = function;
        }
    }
    return best;
}
