/* Writers that describe fragtrace's commands in another language, while the project is built.
 *
 * `command` is one element of what `fragtrace help --json` prints. Each writer prints that
 * command's part of its template to standard output.
 */
#ifndef SCRIPTS_PACKAGE_FILL_H
#define SCRIPTS_PACKAGE_FILL_H

#include <glib.h>
#include <jansson.h>

void write_roff(const json_t *command);
void write_bash(const json_t *command);
void write_zsh(const json_t *command);

/* The string under `key`, or NULL. */
static inline const char *text_of(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}

#endif
