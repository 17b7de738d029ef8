/* Stands for secure_getenv in a renamed jemalloc, so that it reads the variable that one built with
 * --with-jemalloc-prefix=_rjem_ does. */
#include <stdlib.h>

char *prefixed_getenv(const char *name)
{
    (void)name;
    return getenv("_RJEM_MALLOC_CONF");
}
