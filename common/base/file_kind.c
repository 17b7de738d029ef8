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

const char *unpacking_command(const void *head, size_t size_bytes)
{
    static const struct {
        const char *magic, *command;
    } formats[] = {
        {"\x1f\x8b", "gzip -d"}, {"\x28\xb5\x2f\xfd", "zstd -d"}, {"\3757zXZ", "xz -d"},
        {"BZh", "bzip2 -d"},     {"\x04\x22\x4d\x18", "lz4 -d"},  {"PK\3\4", "unzip"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(formats); i++) {
        size_t length = strlen(formats[i].magic);
        if (size_bytes >= length && memcmp(head, formats[i].magic, length) == 0)
            return formats[i].command;
    }
    return NULL;
}
