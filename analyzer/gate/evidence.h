/* Whether a trace holds enough for the gate to judge it. */
#ifndef ANALYZER_GATE_EVIDENCE_H
#define ANALYZER_GATE_EVIDENCE_H

#include "analyzer/gate/result.h"

/* Adds to the result each reason why the gate cannot tell, and the recorder's other notes as
 * warnings. Returns whether there is no such reason. */
bool evidence_is_whole(sqlite3 *db, json_t *result, GError **error);

/* Warns of executables whose sites may not match a baseline's, for want of symbols. */
void evidence_warn_of_symbols(sqlite3 *db, json_t *result, GError **error);

/* Warns if the recorded command itself failed. */
void evidence_warn_of_status(sqlite3 *db, json_t *result, GError **error);

#endif
