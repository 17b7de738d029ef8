/* `check --per-test`: the gate's side of pytest/fragtrace_pytest.py, which repeats the tests. */
#ifndef ANALYZER_GATE_PER_TEST_H
#define ANALYZER_GATE_PER_TEST_H

#include "analyzer/gate/checks.h"

/* Sets the variables by which a pytest that this process starts loads the plugin. Returns the new
 * path of a temporary file that the plugin will write to, or NULL. */
char *per_test_prepare(const struct gate_request *request, GError **error);

/* Removes that file, and returns a new array of its lines: {test, pid, outcome, marks}. */
json_t *per_test_collect(const char *path);

/* Adds a check for each test that keeps memory whenever it runs, and one for all the others. */
void check_tests(const struct gate *gate, GError **error);

#endif
