/* TRACE_CHECKPOINT's encoder and decoder, for codecs.c, and the width of its rows. */
#ifndef COMMON_TRACE_CHECKPOINT_CODEC_H
#define COMMON_TRACE_CHECKPOINT_CODEC_H

#include "common/trace/codecs.h"

size_t checkpoint_width(enum checkpoint_part part);

void put_checkpoint(GByteArray *out, const struct trace_record *record);
void take_checkpoint(struct fields *fields, struct trace_record *record, struct codec_state *state);

#endif
