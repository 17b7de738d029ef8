#include <libiberty/demangle.h>

#include "analyzer/store/load.h"

void write_block_class(struct rows *rows, uint32_t process, const struct trace_block_class *class)
{
    g_autofree char *type = cplus_demangle_v3(class->type, DMGL_TYPES);
    rows_add(rows, "_block_classes",
             NUMBERS(unless_zero(class->snapshot), class->min_bytes, class->max_bytes,
                     class->blocks, class->bytes, class->pinned_bytes, process),
             TEXTS(type != NULL ? type : unless_empty(class->type)));
}
