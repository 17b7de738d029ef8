/* Tells fragtrace's own files from others by their first bytes. */
#ifndef COMMON_BASE_FILE_KIND_H
#define COMMON_BASE_FILE_KIND_H

#include <stddef.h>

/* A loaded database has this PRAGMA application_id: "Frag". */
enum { DATABASE_APPLICATION_ID = 0x46726167 };

enum file_kind { FILE_UNREADABLE, FILE_EMPTY, FILE_TRACE, FILE_DATABASE, FILE_OTHER };

/* FILE_UNREADABLE leaves the cause in errno. Only a regular file is read. */
enum file_kind file_kind(const char *path);

/* The command that unpacks a file that starts with these bytes, such as "gzip -d"; or NULL. */
const char *unpacking_command(const void *head, size_t size_bytes);

#endif
