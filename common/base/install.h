/* Finds the other files of the installed tree from this executable, so that the tree can move. */
#ifndef COMMON_BASE_INSTALL_H
#define COMMON_BASE_INSTALL_H

#include <glib.h>

/* The absolute path of a file such as "lib/libfragtrace.so" or "lib/fragtrace/NAME", which the
 * caller frees; NULL if it is not there. */
char *installed_path(const char *relative_path, GError **error);

#endif
