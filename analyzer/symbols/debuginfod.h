/* Downloads debug files, only where the user has set $DEBUGINFOD_URLS. */
#ifndef ANALYZER_SYMBOLS_DEBUGINFOD_H
#define ANALYZER_SYMBOLS_DEBUGINFOD_H

/* Returns the path of the file in libdebuginfod's cache, which the caller frees and must verify,
 * or NULL. `build_id` is hexadecimal. May wait for the network. */
char *debuginfod_fetch(const char *build_id);

#endif
