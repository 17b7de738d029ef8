/* How the sites of sites.h are shown. */
#ifndef ANALYZER_DIAGNOSIS_SITE_NAMES_H
#define ANALYZER_DIAGNOSIS_SITE_NAMES_H

#include "analyzer/diagnosis/moment.h"

/* A site's name for a sentence: shortened, without C++ parameters, and with the nearest named
 * caller where it is only an address. It lasts until exit. `site` may be NULL, or any row that has
 * function and stack_id. */
const char *site_name(const struct moment *moment, const json_t *site);

/* Whether it stands for what the process had when `attach` began, which has no stack. */
bool site_predates_attaching(const json_t *process, const json_t *site);

/* Adds `frames` (see query/stack.h), the script_ keys and any `mixed_frames` to each object that
 * has a stack_id. Returns `sites`. */
json_t *sites_with_frames(const struct moment *moment, json_t *sites);

/* A function's name without template arguments and parameters, which the caller frees. */
char *brief_function(const char *function);

/* Of frames that start at a site, the nearest caller with another real name; or NULL. */
const char *named_caller(const json_t *frames);

/* "40 B", "1.02 KiB to 1.99 KiB" or "shop::Order, 216 B", for a row of block_classes. It lasts
 * until exit. */
const char *block_class_name(const json_t *class);

/* The same, to follow "blocks of" in a sentence. */
const char *block_class_phrase(const json_t *class);

#endif
