#include "analyzer/query/metrics.h"

#include <string.h>

#include "common/base/openmetrics.h"

static const struct family {
    const char *key, *help;
    bool is_counter;
} families[] = {
    {"up", "1 while the process is running and traced.", false},
    {"complete", "1 if no event of the process is missing.", false},
    {"sample_rate", "Above 1, figures about blocks are estimates from one page in this many.",
     false},
    {"virtual_bytes", "Everything mapped.", false},
    {"reserved_bytes", "Mapped without access.", false},
    {"private_bytes", "Private and writable.", false},
    {"resident_bytes", "In RAM.", false},
    {"live_bytes", "Requested by blocks not yet freed.", false},
    {"live_usable_bytes", "Usable size of the blocks not yet freed.", false},
    {"live_error_bytes", "How far off a sample's live bytes may be.", false},
    {"live_blocks", "Blocks not yet freed.", false},
    {"allocations", "Blocks allocated.", true},
    {"allocated_bytes", "Bytes allocated.", true},
    {"segments_mapped", "Successful mmap calls.", true},
    {"mappings", "Lines of the memory map.", false},
    {"largest_free_bytes", "The largest mmap that would find room.", false},
    {"largest_heap_hole_bytes", "The largest free range inside a heap.", false},
    {"peak_resident_bytes", "The most in RAM during the run.", false},
    {"peak_live_bytes", "The most live during the run.", false},
    {"leaked_bytes", "Not freed when the process exited.", false},
    {"failures", "Allocations and mappings that failed during the run, by cause.", false},
    {"ledger_bytes", "Resident bytes by category.", false},
    {"holes", "Free ranges, by scope.", false},
    {"hole_bytes", "The length of free ranges, by scope.", false},
    {"site_live_bytes", "Live bytes by the function that allocated them.", false},
    {"site_pinned_bytes", "Free bytes that a function's blocks keep resident.", false},
    {"site_leaked_bytes", "Leaked bytes by the function that allocated them.", false},
    {"pool_capacity_bytes", "What a pool holds.", false},
    {"pool_used_bytes", "What a pool has handed out.", false},
    {"pool_segments", "Segments not yet returned.", false},
    {"pool_fresh", "Segments taken for the first time.", true},
    {"pool_reused", "Segments taken again.", true},
    {"tree_processes", "Traced processes.", false},
    {"tree_pss_bytes", "In RAM for all traced processes, with shared pages counted once.", false},
    {"tree_live_usable_bytes", "Usable size of the blocks not yet freed, in all of them.", false},
    {"cgroup_charged_bytes", "All that the kernel charges to the cgroup.", false},
    {"cgroup_working_set_bytes", "The cgroup's charge less inactive page cache.", false},
    {"cgroup_swap_bytes", "What the cgroup has in swap.", false},
    {"cgroup_limit_bytes", "The limit that binds the cgroup, which may be an ancestor's.", false},
    {"cgroup_oom_kills", "Processes of the cgroup that were killed for memory.", true},
    {"cgroup_ledger_bytes", "The cgroup's charge by category.", false},
};

struct metrics {
    GString *samples[G_N_ELEMENTS(families)]; /* or NULL */
};

struct metrics *metrics_new(void)
{
    return g_new0(struct metrics, 1);
}

void metrics_free(struct metrics *metrics)
{
    for (size_t i = 0; i < G_N_ELEMENTS(families); i++) {
        if (metrics->samples[i] != NULL)
            g_string_free(metrics->samples[i], TRUE);
    }
    g_free(metrics);
}

static char *full_name(const struct family *family)
{
    return g_strconcat("fragtrace_", family->key, family->is_counter ? "_total" : "", NULL);
}

void metrics_add(struct metrics *metrics, const char *key, const char *const *labels, int64_t value)
{
    for (size_t i = 0; i < G_N_ELEMENTS(families); i++) {
        if (strcmp(families[i].key, key) != 0)
            continue;
        g_autofree char *name = full_name(&families[i]);
        if (metrics->samples[i] == NULL) {
            metrics->samples[i] = g_string_new(NULL);
            (families[i].is_counter ? openmetrics_counter : openmetrics_gauge)(
                metrics->samples[i], name, families[i].help);
        }
        openmetrics_sample(metrics->samples[i], name, labels, value);
    }
}

void metrics_add_all(struct metrics *metrics, const char *prefix, const json_t *figures,
                     const char *const *labels)
{
    const char *key;
    json_t *value;
    json_object_foreach ((json_t *)figures, key, value) {
        g_autofree char *whole = g_strconcat(prefix, key, NULL);
        if (json_is_integer(value))
            metrics_add(metrics, whole, labels, json_integer_value(value));
    }
}

void metrics_append(const struct metrics *metrics, GString *out)
{
    for (size_t i = 0; i < G_N_ELEMENTS(families); i++) {
        if (metrics->samples[i] != NULL)
            g_string_append(out, metrics->samples[i]->str);
    }
    openmetrics_end(out);
}

/* A space ends the name, unless it is in the executable's own folder. A title may put a colon after
 * the name, as nginx does, and a login shell a dash before it. */
char *metrics_program(const char *command, const char *executable)
{
    g_autofree char *folder = g_path_get_dirname(executable != NULL ? executable : "");
    const char *start = command != NULL ? command : "";
    if (g_str_has_prefix(start, folder))
        start += strlen(folder);
    start += strspn(start, "-");
    g_autofree char *word = g_strndup(start, strcspn(start, " "));
    if (g_str_has_suffix(word, ":"))
        word[strlen(word) - 1] = '\0';
    return g_path_get_basename(*word != '\0' ? word : executable != NULL ? executable : "unknown");
}
