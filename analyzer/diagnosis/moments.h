/* The first stage: which of a process's snapshots are worth judging, and what went on around each.
 * It touches no database. */
#ifndef ANALYZER_DIAGNOSIS_MOMENTS_H
#define ANALYZER_DIAGNOSIS_MOMENTS_H

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

enum occasion { AT_MARK, AT_FAILURE, AT_STEADY_STATE, AT_END, IN_PASSING };

/* The members of these two are the columns of queries in query/sql/evidence.sql. */
struct course_sample {
    int64_t time_ns, resident_bytes, live_bytes;
};

struct course_snapshot {
    int64_t snapshot_id, time_ns, occasion, in_teardown, exact, busy_ns;
    int64_t resident_bytes, private_bytes, live_bytes, free_heap_bytes;
    int64_t series, place; /* of a mark: its label's first snapshot, and how many came before it */
};

/* A process's life, in order of time. */
struct course {
    GArray *samples, *snapshots;
    int64_t peak_id; /* as `--at peak` chooses */
};

/* A new array of snapshot ids, in order: the peak, a failure, the steady states, the marks and the
 * one in passing that have most free heap, the last moment before teardown, and the end. */
GArray *moments_candidates(const struct course *course);

/* What the timeline shows around a snapshot. */
struct spell {
    int64_t free_ns;  /* for how long half of its free heap stayed free */
    int64_t quiet_ns; /* for how long its live bytes hardly changed */
    bool was_live;    /* that free heap was in use before */
    bool is_marked;   /* it is a mark, or the end after a mark that showed the same */
    bool is_reused;   /* and is in use afterwards */
    enum occasion occasion;
};

struct spell moments_spell(const struct course *course, int64_t snapshot_id);

/* Snapshots over which growth can be judged, evenly chosen. */
enum { SERIES_STEPS = 16 };
struct series {
    const struct course_snapshot *steps[SERIES_STEPS + 1]; /* after them, the process's last */
    int64_t places[SERIES_STEPS];                          /* of its marks, or else their times */
    size_t count;
    bool is_marked;
};

/* A new array of struct series: one for each label that is repeated or, without any, one of the
 * snapshots before teardown, less those that only time had passed before. */
GArray *moments_series(const struct course *course);

#endif
