/* Masks the credentials in a command line, for documents that are made to be shared.
 *
 * It knows them by the name of an option or a variable, by the short options of common clients, by
 * their place in a URL, a header or a connection string, and by the form of well-known tokens. It
 * also looks inside an argument that is itself a command, as for `sh -c`.
 */
#ifndef COMMON_BASE_CREDENTIALS_H
#define COMMON_BASE_CREDENTIALS_H

/* `command` is any bytes: arguments joined by `separator`, or given a space, a line as a shell
 * would split it. Returns a new string, with spaces between the arguments and "***" in place of
 * each credential. NULL gives NULL. */
char *credentials_mask(const char *command, char separator);

#endif
