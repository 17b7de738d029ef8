/* Decides whose code a frame is. */
#ifndef ANALYZER_SYMBOLS_ROLES_H
#define ANALYZER_SYMBOLS_ROLES_H

#include "analyzer/symbols/symbols.h"

struct roles;

/* `wrappers` is the user's patterns, and ends in NULL. */
struct roles *roles_new(char *const *wrappers);
void roles_free(struct roles *roles);

/* The role of all of a module's code, from its file name; FRAME_PROGRAM where names must tell. */
enum frame_role roles_of_module(const struct roles *roles, const char *file_name);

/* The role of a frame in a FRAME_PROGRAM module. Answers are remembered by the addresses of the
 * frame's strings, which must outlive `roles`. */
enum frame_role roles_of_frame(struct roles *roles, const struct symbol_frame *frame);

/* Whether a frame is the JVM's or node's own. `file_name` is its module's, and is remembered too.
 */
bool roles_in_engine(struct roles *roles, const char *file_name, const struct symbol_frame *frame);

#endif
