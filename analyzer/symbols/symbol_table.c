#include "analyzer/symbols/symbol_table.h"

#include <gelf.h>

#include "analyzer/symbols/range_index.h"

/* Set in an index value so that, among aliases, the exported name wins. */
#define LOCAL_SYMBOL (UINT32_C(1) << 31)

struct symbol_table {
    Elf *elf;
    Elf_Data *symbols;
    size_t names; /* the string table's section */
    struct range_index *functions;
};

struct symbol_table *symbol_table_new(const struct elf_file *file)
{
    struct symbol_table *table = g_new0(struct symbol_table, 1);
    Elf_Scn *section = file->symbols != NULL ? file->symbols : file->exported;
    GElf_Shdr header;
    table->functions = range_index_new();
    if (section == NULL || gelf_getshdr(section, &header) == NULL)
        return table;
    table->elf = file->elf;
    table->symbols = elf_getdata(section, NULL);
    table->names = header.sh_link;

    GElf_Sym symbol;
    for (int i = 0; gelf_getsym(table->symbols, i, &symbol) != NULL; i++) {
        int type = GELF_ST_TYPE(symbol.st_info);
        if ((type != STT_FUNC && type != STT_GNU_IFUNC) || symbol.st_shndx == SHN_UNDEF)
            continue;
        uint32_t local = GELF_ST_BIND(symbol.st_info) == STB_LOCAL ? LOCAL_SYMBOL : 0;
        range_index_add(table->functions, symbol.st_value, symbol.st_value + symbol.st_size,
                        local | i);
    }
    return table;
}

void symbol_table_free(struct symbol_table *table)
{
    if (table == NULL)
        return;
    range_index_free(table->functions);
    g_free(table);
}

const char *symbol_table_find(struct symbol_table *table, uint64_t address)
{
    uint32_t value;
    GElf_Sym symbol;
    if (!range_index_find(table->functions, address, &value) ||
        gelf_getsym(table->symbols, (int)(value & ~LOCAL_SYMBOL), &symbol) == NULL)
        return NULL;
    const char *name = elf_strptr(table->elf, table->names, symbol.st_name);
    return name != NULL && *name != '\0' ? name : NULL;
}
