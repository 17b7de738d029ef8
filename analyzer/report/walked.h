/* The words for a heap that `inspect` or `attach` walked. It has no stacks and no past, so classes
 * of blocks stand in for call sites. */
#ifndef ANALYZER_REPORT_WALKED_H
#define ANALYZER_REPORT_WALKED_H

#include "analyzer/report/finding.h"

bool is_walked(const json_t *process);

/* Rows of block_classes, each with a `name`. */
json_t *walked_classes(const struct moment *moment, int64_t most);

/* Each completes a finding: of pinned or releasable memory, and of live data. */
void walked_blame_survivors(const struct moment *moment, json_t *finding);
void walked_blame_live(const struct moment *moment, json_t *finding);

/* The same two for `attach`, where `site` stands for the blocks that were there already. */
void walked_blame_old_survivors(const struct moment *moment, json_t *finding, const json_t *site);
void walked_mention_old_blocks(const struct moment *moment, json_t *finding);

/* Adds "Cannot tell" if a walk was asked for and gave no blocks; returns whether so. */
bool find_failed_walk(const struct moment *moment, json_t *findings);

#endif
