#include "preload/recorder/serve/tree_sample.h"

#include <errno.h>
#include <fcntl.h>
#include <time.h>

#include "common/system/clock.h"
#include "preload/recorder/serve/tree.h"

enum {
    BUSY_PAUSE_MS = 100,
    IDLE_PAUSE_MS = 2000,
    BUSY_REST_FACTOR = 40,
    IDLE_REST_FACTOR = 400,
    MARK_REST_FACTOR = 10,
    SAMPLES_PER_RUN = 500, /* a sample waits for at least this fraction of the time so far */
};

struct member {
    pid_t proc_number;
    uint64_t tracer_pss_bytes, pss_bytes; /* the latter is UNKNOWN if it may not be read */
};

struct tree_sample {
    struct recording *recording;
    GArray *members;
    struct trace_tree_sample totals;
    uint64_t cost_ns;
    atomic_bool done;
};

/* Nearly all of the tracer's memory is rings, which the process shares with the recorder. */
static uint64_t tracer_pss_bytes(const struct image *image)
{
    const struct monitor *monitor = &image->monitor;
    return (monitor->tracer.resident_bytes + rings_totals(&image->rings).resident_bytes -
            monitor->rings.resident_bytes) /
           2;
}

static struct tree_sample *tree_sample_new(struct recording *recording)
{
    struct tree_sample *sample = g_new0(struct tree_sample, 1);
    sample->recording = recording;
    sample->members = g_array_new(FALSE, FALSE, sizeof(struct member));
    for (guint i = 0; i < recording->images->len; i++) {
        const struct image *image = recording->images->pdata[i];
        struct member member = {image->process->proc_number, tracer_pss_bytes(image), 0};
        g_array_append_val(sample->members, member);
    }
    return sample;
}

void tree_sample_free(struct tree_sample *sample)
{
    struct recording *recording = sample->recording;
    struct tree_sampler *sampler = &recording->tree_sampler;
    sampler->cost_ns = sample->cost_ns;
    if (sample != sampler->pending)
        sampler->mark_rest_until_ns = recording->now_ns + sample->cost_ns * MARK_REST_FACTOR;
    g_array_unref(sample->members);
    g_free(sample);
}

struct tree_sample *tree_sample_for_mark(struct recording *recording)
{
    struct tree_sampler *sampler = &recording->tree_sampler;
    if (recording->images->len < 2 || recording->now_ns < sampler->mark_rest_until_ns)
        return NULL;
    sampler->mark_rest_until_ns = UINT64_MAX;
    return tree_sample_new(recording);
}

/* 0 for a process that has ended. */
static uint64_t read_bytes(const struct member *member, const char *file, const char *key)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/%s", member->proc_number, file);
    errno = 0;
    uint64_t kib = read_number_at(AT_FDCWD, path, key);
    return kib != UNKNOWN ? kib * 1024 : errno == EACCES || errno == EMFILE ? UNKNOWN : 0;
}

/* Reading takes long where memory is short, and meanwhile one process may die and the next take its
 * pages. So a second, quick pass counts only what each still has. One that may not be read leaves
 * the sum unknown. */
void tree_sample_read(struct tree_sample *sample)
{
    struct trace_tree_sample *totals = &sample->totals;
    struct member *members = (void *)sample->members->data, *end = members + sample->members->len;
    uint64_t began_ns = cpu_time_ns(CLOCK_THREAD_CPUTIME_ID);
    bool refused = false;
    for (struct member *member = members; member < end; member++)
        member->pss_bytes = read_bytes(member, "smaps_rollup", "\nPss:");
    for (const struct member *member = members; member < end; member++) {
        uint64_t resident_bytes = read_bytes(member, "status", "\nVmRSS:");
        uint64_t bytes = MIN(member->pss_bytes, resident_bytes);
        uint64_t tracer_bytes = MIN(member->tracer_pss_bytes, bytes);
        totals->pss_bytes += bytes - tracer_bytes;
        totals->tracer_pss_bytes += tracer_bytes;
        totals->processes += bytes > 0;
        refused |= member->pss_bytes == UNKNOWN;
    }
    if (refused)
        totals->pss_bytes = totals->tracer_pss_bytes = UNKNOWN;
    sample->cost_ns = cpu_time_ns(CLOCK_THREAD_CPUTIME_ID) - began_ns;
    atomic_store(&sample->done, true);
}

void tree_sample_write(const struct tree_sample *sample)
{
    const struct trace_tree_sample *totals = &sample->totals;
    sample->recording->tree_sampler.pss_bytes =
        totals->pss_bytes != UNKNOWN ? totals->pss_bytes + totals->tracer_pss_bytes : 0;
    if (totals->processes > 0)
        writer_put(sample->recording->writer,
                   &(struct trace_record){.tag = TRACE_TREE_SAMPLE, .tree = sample->totals});
}

static void *read_on_thread(void *sample)
{
    tree_sample_read(sample);
    return NULL;
}

static uint64_t signature(const struct recording *recording)
{
    uint64_t sum = 0;
    for (guint i = 0; i < recording->images->len; i++) {
        const struct image *image = recording->images->pdata[i];
        sum += image->number + image->monitor.resident_bytes;
    }
    return sum;
}

/* Copying a shared page changes no resident size, so an idle tree is still sampled. */
static bool is_due(const struct recording *recording)
{
    const struct tree_sampler *sampler = &recording->tree_sampler;
    uint64_t since_ns = recording->now_ns - sampler->last_ns;
    /* A lone process has a timeline of its own. */
    unsigned rest_factor = recording->images->len > 1 ? BUSY_REST_FACTOR : IDLE_REST_FACTOR;
    if (since_ns < MAX(MILLISECONDS(BUSY_PAUSE_MS), sampler->cost_ns * rest_factor) ||
        (since_ns < recording->now_ns / SAMPLES_PER_RUN && !sampler->is_watched))
        return false;
    return since_ns >= MAX(MILLISECONDS(IDLE_PAUSE_MS), sampler->cost_ns * IDLE_REST_FACTOR) ||
           signature(recording) != sampler->signature;
}

void tree_sampler_step(struct recording *recording)
{
    struct tree_sampler *sampler = &recording->tree_sampler;
    if (sampler->pending != NULL && atomic_load(&sampler->pending->done)) {
        g_clear_pointer(&sampler->thread, g_thread_join);
        writer_set_time(recording->writer, recording->now_ns);
        tree_sample_write(sampler->pending);
        tree_sample_free(sampler->pending);
        sampler->pending = NULL;
    }
    if (sampler->pending != NULL || !is_due(recording))
        return;
    sampler->last_ns = recording->now_ns;
    sampler->is_watched = false;
    sampler->signature = signature(recording);
    sampler->pending = tree_sample_new(recording);
    sampler->thread = g_thread_try_new("tree", read_on_thread, sampler->pending, NULL);
    if (sampler->thread == NULL)
        tree_sample_read(sampler->pending);
}
