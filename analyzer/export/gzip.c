#include "analyzer/export/gzip.h"

#define ZLIB_CONST
#include <zlib.h>

enum { GZIP_HEADER = 16, MEMORY_LEVEL = 8, STEP_BYTES = 1 << 20 };

GString *gzip(const GString *bytes)
{
    GString *out = g_string_new(NULL);
    z_stream stream = {.next_in = (const Bytef *)bytes->str};
    int status = deflateInit2(&stream, Z_DEFAULT_COMPRESSION, Z_DEFLATED, MAX_WBITS + GZIP_HEADER,
                              MEMORY_LEVEL, Z_DEFAULT_STRATEGY);

    /* zlib counts what is available in 32 bits, so both sides advance in steps. */
    while (status == Z_OK) {
        size_t left = bytes->len - stream.total_in;
        g_string_set_size(out, stream.total_out + STEP_BYTES);
        stream.next_out = (Bytef *)out->str + stream.total_out;
        stream.avail_out = STEP_BYTES;
        stream.avail_in = MIN(left, STEP_BYTES);
        status = deflate(&stream, left <= STEP_BYTES ? Z_FINISH : Z_NO_FLUSH);
    }
    if (status != Z_STREAM_END)
        g_error("cannot compress: %s", zError(status));
    g_string_truncate(out, stream.total_out);
    deflateEnd(&stream);
    return out;
}
