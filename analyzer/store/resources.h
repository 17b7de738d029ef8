/* Files embedded at build time: schema/tables.sql, schema/views, analyzer/query/sql and
 * analyzer/web. A resource is named by its path from the repository's root. */
#ifndef ANALYZER_STORE_RESOURCES_H
#define ANALYZER_STORE_RESOURCES_H

#include <stddef.h>

struct resource {
    const char *name;
    const char *data; /* followed by a NUL that size_bytes does not count */
    size_t size_bytes;
};

/* In the order given above, each group sorted by name. The last entry has a NULL name. */
extern const struct resource resources[];

/* The contents of a resource. Aborts if there is none of that name, which is a bug. */
const char *resource_text(const char *name);

#endif
