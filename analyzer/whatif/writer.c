#include "analyzer/whatif/writer.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "common/base/error.h"
#include "schema/trace_codec.h"

enum { MAX_STEP_BYTES = 1 + 3 * TRACE_MAX_VARINT_BYTES };

struct script_writer {
    FILE *file;
};

struct script_writer *script_writer_new(GError **error)
{
    g_autofree char *path = g_build_filename(g_get_tmp_dir(), "fragtrace-XXXXXX", NULL);
    int fd = g_mkstemp_full(path, O_RDWR | O_CLOEXEC, 0600);
    if (fd < 0) {
        fail_errno(error, "the replay needs a temporary file; set TMPDIR to another folder than %s",
                   g_get_tmp_dir());
        return NULL;
    }
    unlink(path);
    struct script_writer *writer = g_new0(struct script_writer, 1);
    writer->file = fdopen(fd, "w+");
    fseek(writer->file, sizeof(struct script_header), SEEK_SET);
    return writer;
}

void script_writer_free(struct script_writer *writer)
{
    if (writer != NULL)
        fclose(writer->file);
    g_free(writer);
}

void script_write(struct script_writer *writer, unsigned step, const uint64_t *fields, size_t count)
{
    if (writer == NULL)
        return;
    uint8_t bytes[MAX_STEP_BYTES] = {(uint8_t)step}, *out = bytes + 1;
    for (size_t i = 0; i < count; i++)
        out = trace_put_varint(out, fields[i]);
    for (const uint8_t *byte = bytes; byte < out; byte++)
        putc_unlocked(*byte, writer->file);
}

int script_writer_finish(struct script_writer *writer, struct script_header header, GError **error)
{
    int fd = -1;
    if (fflush(writer->file) == 0 && !ferror(writer->file) &&
        pwrite(fileno(writer->file), &header, sizeof header, 0) == sizeof header)
        fd = fcntl(fileno(writer->file), F_DUPFD_CLOEXEC, 0);
    if (fd < 0)
        fail_errno(error, "the replay's script does not fit in %s; set TMPDIR to a larger folder",
                   g_get_tmp_dir());
    return fd;
}
