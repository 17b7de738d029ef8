/* The encoder and decoder of each record that is one trace_record. Private to this folder.
 *
 * To add one, give it a tag, a member of trace_record, the two functions and a row of `codecs`. */
#ifndef COMMON_TRACE_CODECS_H
#define COMMON_TRACE_CODECS_H

#include "common/trace/fields.h"

/* What the records so far have defined. The writer and the reader each keep one. */
struct codec_state {
    uint32_t version, last_stack, running, forks;
    GArray *page_bytes;                           /* uint32_t, by process; 0 once it has ended */
    GString *texts[6];                            /* of the last record taken */
    uint64_t addresses[TRACE_MAX_SCAN_ADDRESSES]; /* likewise */
    GArray *rows;                                 /* uint64_t; likewise */
};

void codec_state_init(struct codec_state *state, uint32_t version);
void codec_state_clear(struct codec_state *state);

/* The page size of a running process. For any other it sets a fault. */
uint32_t require_process(struct fields *fields, const struct codec_state *state, uint32_t process);

void codec_put(GByteArray *out, const struct trace_record *record);

/* Takes the body for `record`'s tag and process. Returns false for an optional record that it does
 * not know, and for a faulty one, which leaves `state` as it was. */
bool codec_take(struct fields *fields, struct trace_record *record, struct codec_state *state);

#endif
