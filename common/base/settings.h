/* What a recording is asked to do. The command line and the environment are read by one table. */
#ifndef COMMON_BASE_SETTINGS_H
#define COMMON_BASE_SETTINGS_H

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

enum { DEFAULT_KEEP = 1 };

/* 0 is the default of each but `keep`: off, or no limit. */
struct settings {
    int64_t keep; /* how many earlier traces of the same name stay */
    int64_t max_bytes, window_bytes, duration_ns;
    int64_t no_wait; /* end when the root does */
    int64_t no_scripts, objects;
    int64_t holders;      /* scan for pointers at marks and ends */
    int64_t sample, salt; /* one page in so many; a salt of 0 is drawn at random */
};

/* Whether an option of this name is a setting. */
bool settings_has(const char *option);

/* Takes the FRAGTRACE_ variables and then `words`, each "OPTION=VALUE", up to "--" or NULL. A
 * flag's value is 1. Returns the place where it stopped, or NULL. */
char **settings_read(struct settings *settings, char **words, GError **error);

#endif
