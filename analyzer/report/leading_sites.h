/* The report's main table. */
#ifndef ANALYZER_REPORT_LEADING_SITES_H
#define ANALYZER_REPORT_LEADING_SITES_H

#include "analyzer/diagnosis/moment.h"

/* The sites that pin, hold, leave unfreed or allocate the most, as diagnosis/site_ranking.h says,
 * each with all of those figures in place of `bytes`. */
json_t *sites_leading(const struct moment *moment, int64_t most);

#endif
