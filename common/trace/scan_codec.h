/* The encoder and decoder of TRACE_POINTER_SCAN. Private to this folder. */
#ifndef COMMON_TRACE_SCAN_CODEC_H
#define COMMON_TRACE_SCAN_CODEC_H

#include "common/trace/codecs.h"

void put_scan(GByteArray *out, const struct trace_record *record);
void take_scan(struct fields *fields, struct trace_record *record, struct codec_state *state);

#endif
