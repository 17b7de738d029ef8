/* The forms in which a reading of a whole tree (tree.h) is shown. Each appends whole lines that are
 * safe for a terminal. */
#ifndef ANALYZER_LIVE_TREE_READING_H
#define ANALYZER_LIVE_TREE_READING_H

#include "analyzer/query/json.h"

void tree_reading_append_lines(const json_t *reading, GString *out);
/* `first` is the reading that changes are measured from. */
void tree_reading_append_screen(const json_t *reading, const json_t *first, size_t columns,
                                GString *out);

/* Every sample has `service` as a label. */
void tree_reading_append_metrics(const json_t *reading, const char *service, GString *out);

#endif
