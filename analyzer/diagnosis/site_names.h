/* How the sites of sites.h are shown. */
#ifndef ANALYZER_DIAGNOSIS_SITE_NAMES_H
#define ANALYZER_DIAGNOSIS_SITE_NAMES_H

#include "analyzer/diagnosis/moment.h"

/* A site's name for a sentence: shortened, without C++ parameters, and with the nearest named
 * caller where it is only an address. It lasts until exit. `site` may be NULL, or any row that has
 * function and stack_id. */
const char *site_name(const struct moment *moment, const json_t *site);
/* The same for its nearest caller that has a name; or NULL. */
const char *site_caller_name(const struct moment *moment, const json_t *site);

/* Whether it stands for what the process had when `attach` began, which has no stack. */
bool site_predates_attaching(const json_t *process, const json_t *site);

/* "40 B", "1.02 KiB to 1.99 KiB" or "shop::Order, 216 B", for a row of block_classes. It lasts
 * until exit. */
const char *block_class_name(const json_t *class);

/* The same, to follow "blocks of" in a sentence. */
const char *block_class_phrase(const json_t *class);

#endif
