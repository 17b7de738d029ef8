#include "analyzer/store/resources.h"

#include <glib.h>
#include <string.h>

const char *resource_text(const char *name)
{
    for (const struct resource *resource = resources; resource->name != NULL; resource++) {
        if (strcmp(resource->name, name) == 0)
            return resource->data;
    }
    g_error("%s is not embedded", name);
}
