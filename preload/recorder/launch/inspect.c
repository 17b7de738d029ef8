#include "preload/recorder/launch/inspect.h"

#include <stdlib.h>

#include "common/base/error.h"
#include "common/base/units.h"
#include "common/system/descendants.h"
#include "common/system/ending_signals.h"
#include "preload/recorder/launch/inspection.h"
#include "preload/recorder/snapshot/cgroup_ledger.h"

/* The processes are read and written one at a time, so only one is ever stopped, or held here. */
struct visit {
    struct writer *writer;
    enum inspection_depth depth;
    GArray *pids;        /* that have been written */
    GHashTable *numbers; /* in the trace, by pid */
    GHashTable *said;    /* a set of notes, since workers tend to have the same */
    struct trace_tree_sample totals;
    int64_t longest_stop_ns;
};

static void take(struct visit *visit, struct inspection *inspection, pid_t parent)
{
    pid_t pid = (pid_t)inspection->image.pid;
    for (guint i = 0; i < inspection->notes->len; i++) {
        const char *text = g_array_index(inspection->notes, struct trace_note, i).text;
        if (g_hash_table_add(visit->said, g_strdup(text)))
            print_message("%s", text);
    }
    void *parent_number = g_hash_table_lookup(visit->numbers, GINT_TO_POINTER(parent));
    uint32_t number = inspection_write(inspection, GPOINTER_TO_UINT(parent_number), visit->writer);
    g_hash_table_insert(visit->numbers, GINT_TO_POINTER(pid), GUINT_TO_POINTER(number));
    g_array_append_val(visit->pids, pid);
    visit->longest_stop_ns = MAX(visit->longest_stop_ns, inspection->capture.stopped_ns);
    visit->totals.processes++;
    visit->totals.pss_bytes += inspection->pss_bytes;
    if (!inspection->walked)
        visit->totals.live_bytes = UNKNOWN;
    else if (visit->totals.live_bytes != UNKNOWN)
        visit->totals.live_bytes += inspection->capture.walk->blocks.bytes;
}

/* Takes over `text`. */
static void note_on_root(const struct visit *visit, char *text)
{
    print_message("%s", text);
    writer_put(visit->writer,
               &(struct trace_record){.tag = TRACE_NOTE, .note = {1, TRACE_NOTE_DEGRADED, text}});
    g_free(text);
}

/* One whose heap cannot be walked still has a map. One that has ended is not missed. */
static void take_worker(struct visit *visit, const struct descendant *worker)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(Inspection) inspection = inspection_of_process(worker->pid, visit->depth, &error);
    if (inspection == NULL) {
        inspection = inspection_of_process(worker->pid, INSPECT_MAP, NULL);
        if (inspection != NULL && visit->depth != INSPECT_MAP)
            inspection_note(inspection, TRACE_NOTE_LOST_EVENTS,
                            "Cannot tell what is live or free: %s.", error->message);
    }
    if (!proc_has_memory(worker->pid))
        return;
    if (inspection != NULL)
        take(visit, inspection, worker->parent);
    else
        note_on_root(visit, g_strdup_printf("Process %d is left out, also of the total: %s.",
                                            worker->pid, error->message));
}

/* Ctrl-C leaves a trace of those that have been taken. */
static void take_workers(struct visit *visit, const GArray *workers)
{
    guint next = 0;
    hold_ending_signals();
    for (; next < workers->len && !has_ending_signal(); next++)
        take_worker(visit, &g_array_index(workers, struct descendant, next));
    if (next < workers->len)
        note_on_root(visit, g_strdup_printf("The inspection was interrupted, so %u processes are "
                                            "left out, also of the total.",
                                            workers->len - next));
    writer_put(visit->writer,
               &(struct trace_record){.tag = TRACE_TREE_SAMPLE, .tree = visit->totals});
}

static void tell_of_stops(const struct visit *visit, pid_t root)
{
    struct human longest = human_time(visit->longest_stop_ns);
    if (visit->pids->len > 1)
        print_message("%u processes were stopped in turn, each for at most %s", visit->pids->len,
                      longest.text);
    else
        print_message("process %d was stopped for %s", root, longest.text);
}

/* Frees `root`, to make room for the others. */
static void write_all(struct inspection *root, enum inspection_depth depth, bool tree,
                      struct writer *writer)
{
    g_autoptr(GArray) pids = g_array_new(FALSE, FALSE, sizeof(pid_t));
    g_autoptr(GHashTable) numbers = g_hash_table_new(NULL, NULL);
    g_autoptr(GHashTable) said = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    /* Each process has ended by the time of the sample, which must therefore bring its own live
     * bytes. */
    struct visit visit = {writer, depth, pids, numbers, said, .totals.is_folded = true};
    pid_t pid = (pid_t)root->image.pid;
    bool is_live = root->capture.proc != NULL;
    take(&visit, root, 0);
    inspection_free(root);
    if (!is_live)
        return;
    g_autoptr(GArray) workers = tree ? descendants_of(pid) : NULL;
    char *left_out = tree ? NULL : descendants_left_out(pid);
    if (tree)
        take_workers(&visit, workers);
    if (left_out != NULL)
        note_on_root(&visit, left_out);
    cgroup_ledger_write_once((const pid_t *)(void *)pids->data, pids->len, writer);
    if (depth != INSPECT_MAP)
        tell_of_stops(&visit, pid);
}

static bool run(const struct recording_options *options, const char *output, char **words,
                GError **error)
{
    struct trace_output *trace = options->output;
    const char *const *flags = (const char *const *)words + 2;
    enum inspection_depth depth = g_strv_contains(flags, "holders") ? INSPECT_HOLDERS
                                  : g_str_equal(words[0], "map")    ? INSPECT_MAP
                                                                    : INSPECT_HEAP;
    g_autoptr(Inspection) root =
        g_str_equal(words[0], "core")
            ? inspection_of_core(words[1], depth, error)
            : inspection_of_process((pid_t)strtol(words[1], NULL, 10), depth, error);
    if (root == NULL ||
        !trace_output_open(trace, output, (pid_t)root->image.pid, options->settings.keep, error))
        return false;
    struct writer *writer = writer_new(trace->fd, root->image.pid, "");
    write_all(g_steal_pointer(&root), depth, g_strv_contains(flags, "tree"), writer);
    int cause = writer_finish(writer, "inspect");
    if (cause == 0)
        return trace_output_begin(trace, error);
    trace_output_discard(trace);
    return fail(error, "cannot write %s: %s; make room or choose another place", trace->name,
                g_strerror(cause));
}

int inspect(struct recording_options *options, const char *output, char **words)
{
    g_autoptr(GError) error = NULL;
    handle_out_of_memory();
    if (!run(options, output, words, &error)) {
        print_message("%s", error->message);
        return STATUS_ERROR;
    }
    trace_output_announce(options->output);
    return STATUS_OK;
}
