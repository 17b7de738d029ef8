/* The gate's result (result.h) for people and for CI systems. Users' text stays text. */
#ifndef ANALYZER_GATE_RENDER_H
#define ANALYZER_GATE_RENDER_H

#include "analyzer/gate/result.h"

#define MARKDOWN_TITLE "### fragtrace check\n"

/* Each appends a whole document. The text is styled where standard output is a terminal. */
void render_text(GString *out, const json_t *result);
void render_markdown(GString *out, const json_t *result);
void render_junit(GString *out, const json_t *result);

/* Shared by the three. Their text is safe on a terminal. */

/* A site, its stack and its processes: those with this command line, or given NULL all. */
void render_site(GString *out, const json_t *site, const char *command, int indent);
/* A check's first sites with their stacks, or its first rows, as indented lines. */
void render_details(GString *out, const json_t *check, int indent);
/* A new array of sentences: warnings, improvements and unused suppressions, each with its kind. */
GPtrArray *render_remarks(const json_t *result);
/* The command that accepts the run, without credentials, for a document that will be shared. */
char *render_shared_accept_command(const json_t *result);
/* The last line: "Passed.", or why not. */
char *render_conclusion(const json_t *result);

#endif
