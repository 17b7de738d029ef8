/* The codecs of the records that describe a cgroup. Private to this folder. */
#ifndef COMMON_TRACE_CGROUP_CODEC_H
#define COMMON_TRACE_CGROUP_CODEC_H

#include "common/trace/codecs.h"

void put_cgroup_sample(GByteArray *out, const struct trace_record *record);
void take_cgroup_sample(struct fields *fields, struct trace_record *record,
                        struct codec_state *state);

void put_cgroup_holder(GByteArray *out, const struct trace_record *record);
void take_cgroup_holder(struct fields *fields, struct trace_record *record,
                        struct codec_state *state);

void put_oom_kill(GByteArray *out, const struct trace_record *record);
void take_oom_kill(struct fields *fields, struct trace_record *record, struct codec_state *state);

#endif
