/* The variables that tune a process's allocator: what they hold, and how to change one option and
 * keep the others. Each new string is "NAME=VALUE", as `struct remedy` takes it. */
#ifndef ANALYZER_REPORT_TUNING_H
#define ANALYZER_REPORT_TUNING_H

#include "analyzer/report/moment.h"

/* Whether the variables match a regular expression, whatever the case. */
bool tuning_matches(const struct moment *moment, const char *pattern);

/* `options` is as MALLOC_CONF spells them: "a:1,b:2". */
char *tuning_for_jemalloc(const struct moment *moment, const char *options);

/* And these as GLIBC_TUNABLES does: "glibc.malloc.a=1:glibc.malloc.b=2". */
char *tuning_for_tunables(const struct moment *moment, const char *options);

/* `tunable` follows "glibc.malloc.". `variable` is its alias, which is used unless GLIBC_TUNABLES
 * already sets the tunable. */
char *tuning_for_glibc(const struct moment *moment, const char *tunable, const char *variable,
                       int64_t value);

#endif
