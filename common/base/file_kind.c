#include "common/base/file_kind.h"

#include <glib.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "schema/trace_format.h"

#define SQLITE_MAGIC "SQLite format 3"
enum { APPLICATION_ID_OFFSET = 68 };

enum file_kind file_kind(const char *path)
{
    char head[APPLICATION_ID_OFFSET + sizeof(uint32_t)] = {0};
    uint32_t application_id;
    struct stat status;

    if (stat(path, &status) != 0)
        return FILE_UNREADABLE;
    if (!S_ISREG(status.st_mode))
        return FILE_OTHER;
    FILE *file = fopen(path, "rbe");
    if (file == NULL)
        return FILE_UNREADABLE;
    size_t size_bytes = fread(head, 1, sizeof head, file);
    fclose(file);

    if (size_bytes == 0)
        return FILE_EMPTY;
    if (memcmp(head, TRACE_MAGIC, strlen(TRACE_MAGIC)) == 0)
        return FILE_TRACE;
    memcpy(&application_id, head + APPLICATION_ID_OFFSET, sizeof application_id);
    if (memcmp(head, SQLITE_MAGIC, sizeof SQLITE_MAGIC) == 0 &&
        GUINT32_FROM_BE(application_id) == DATABASE_APPLICATION_ID)
        return FILE_DATABASE;
    return FILE_OTHER;
}
