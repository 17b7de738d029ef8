/* Finds the other files of the installed tree from this executable, so that the tree can move. */
#ifndef COMMON_BASE_INSTALL_H
#define COMMON_BASE_INSTALL_H

#include <glib.h>

/* The absolute path of a file, which the caller frees; NULL if it is not there. `relative_path`
 * starts above the executable's folder: from the prefix for bin/fragtrace, as in
 * "lib/libfragtrace.so", and from lib/ for the recorder. */
char *installed_path(const char *relative_path, GError **error);

#endif
