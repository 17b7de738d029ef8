/* Finds the files that describe a module. Every file returned has the build id asked for, so a
 * module without a build id gets none. docs/symbols.md lists the places searched. */
#ifndef ANALYZER_SYMBOLS_LOCATOR_H
#define ANALYZER_SYMBOLS_LOCATOR_H

#include "analyzer/symbols/elf_file.h"
#include "analyzer/symbols/symbols.h"

struct locator;

struct located {
    struct elf_file *file; /* the most informative one, or NULL */
    bool from_system;      /* a separate debug file that no option pointed to */
    char *rejected;        /* the first file passed over for its build id, or NULL */
};

struct locator *locator_new(const struct symbol_options *options);
void locator_free(struct locator *locator);

/* `path` is where the module was when it was recorded. The caller clears the result. */
struct located locator_find(struct locator *locator, const char *path, const char *build_id);
void located_clear(struct located *located);

#endif
