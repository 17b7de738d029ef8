/* Reads a run's profile from the views. */
#ifndef ANALYZER_GATE_MEASURE_H
#define ANALYZER_GATE_MEASURE_H

#include "analyzer/gate/profile.h"
#include "analyzer/gate/suppressions.h"

/* SQL: the images that the gate judges, and a condition on a row's process_id. One that ended in
 * exec is a wrapper script, or a fork on its way to another program. */
#define JUDGED_PROCESSES "(SELECT * FROM processes WHERE ended_by IS NOT 'exec')"
#define IS_JUDGED "process_id IN (SELECT process_id FROM " JUDGED_PROCESSES ")"

/* SQL: the paths of judged executables that are in a stack and lack debug information. */
#define EXECUTABLES_WITHOUT_DEBUG_INFO \
    "SELECT DISTINCT path, symbols FROM modules WHERE symbols != 'debug_info'" \
    " AND path IN (SELECT executable FROM " JUDGED_PROCESSES ")"

/* Leaves out the stacks that `suppressions` match, and tallies them there. */
struct profile *measure_run(sqlite3 *db, struct suppressions *suppressions, GError **error);

#endif
