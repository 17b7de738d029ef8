/* What the tellers of findings share. Each file of this folder has the tellers of one subject. */
#ifndef ANALYZER_DIAGNOSIS_WORDS_TELLING_H
#define ANALYZER_DIAGNOSIS_WORDS_TELLING_H

#include "analyzer/diagnosis/ranking.h"
#include "analyzer/diagnosis/site_names.h"
#include "analyzer/diagnosis/sites.h"

/* Each lasts to the end of the statement. */
#define SIZE(bytes) human_size(bytes).text
#define COUNT(count) human_count(count).text
#define TIME(ns) human_time(ns).text

/* One finding, on its way to becoming `json`. */
struct telling {
    const struct moment *moment;
    const struct evidence *e;
    const struct finding *finding;
    int64_t bytes; /* the finding's */
    json_t *json;
};

typedef void teller(const struct telling *t);

/* Adds a sentence to the summary. */
void say(const struct telling *t, const char *format, ...) G_GNUC_PRINTF(2, 3);
/* Adds "12 MiB of the 50 MiB resident is `what`." */
void say_share(const struct telling *t, int64_t bytes, const char *what);

/* What a script needs to apply a remedy. Any part may be left out. */
struct remedy {
    const char *environment; /* "NAME=VALUE", or several with spaces between */
    const char *call;        /* a function's name */
    int64_t saves_bytes;     /* only where it is computed: it is a promise */
};
#define REMEDY(...) (&(const struct remedy){__VA_ARGS__})

/* Adds a remedy with its first sentence; add the best first. `how` may be NULL. */
void remedy(const struct telling *t, const struct remedy *how, const char *format, ...)
    G_GNUC_PRINTF(3, 4);
/* Adds a sentence to the last remedy, or starts the first. */
void advise(const struct telling *t, const char *format, ...) G_GNUC_PRINTF(2, 3);
/* Adds "Set NAME=VALUE `purpose`." and the setting's cost, keeping the process's other options. */
void remedy_by_setting(const struct telling *t, const struct allocator_descriptor *allocator,
                       const struct allocator_setting *setting, const char *purpose);

/* Whether the variables that tune the process's allocator match a regular expression. */
bool is_tuned(const struct telling *t, const char *pattern);

/* Gives the finding its sites, taking the reference. Returns the first, or NULL if there is none.
 * A site may bring its own `resident_bytes`; otherwise that is its `bytes`. */
const json_t *blame(const struct telling *t, json_t *sites);
/* The same with one site, from any row that has function and stack_id. */
const json_t *blame_row(const struct telling *t, const json_t *row, int64_t bytes);

static inline const char *name_of(const struct telling *t, const json_t *site)
{
    return site_name(t->moment, site);
}

/* cgroup.c */
teller tell_tmpfs, tell_untraced, tell_kernel, tell_workers, tell_page_cache, tell_cgroup;
/* Says whom the kernel killed, and what the cgroup was charged for. */
teller mention_cgroup;

/* exhaustion.c */
teller tell_split_space, tell_failed_for_room, tell_failed_at_limit, tell_near_limit,
    tell_invalid_request;

/* free_heap.c */
teller tell_remote_frees, tell_thread_caches, tell_survivors, tell_surviving_objects, tell_decay,
    tell_unexplained, tell_huge_pages, tell_lazy_free;
/* Opens the finding of a part. */
teller say_free_part;
/* Blames the sites whose blocks last used the free bytes, and says so. */
teller blame_last_users;
/* Says so if the finding's memory is blank and in huge pages. */
teller mention_huge_pages;

/* glibc.c */
teller tell_alignment, tell_shrunk_tails, tell_arena_tops, tell_arenas, tell_shrunk_padding;
teller advise_one_arena, advise_glibc_caches;
/* All that returns whole free pages. */
teller advise_glibc_release;

/* growing.c */
teller tell_killed, tell_backlog, tell_growing_blocks, tell_growing_mappings, tell_lost;
/* Says what holds the first site's blocks, if a scan has shown that. */
teller mention_holder;

/* holdings.c */
teller tell_unjoined_threads, tell_descriptors, tell_locked, tell_locked_unread, tell_copied,
    tell_pool_misuse;

/* runtime.c */
teller tell_uncollected, tell_private_pool;
/* Says what a runtime took the first site's memory for, and how to have the program's part named.
 */
teller explain_runtime_site;
/* Where the finding's first site only reserved a runtime's heap, blames instead the sites for which
 * that had to grow. Returns the first site. */
const json_t *blame_heap_growers(const struct telling *t);
/* For a walk of Python's heap. */
teller mention_object_types;
/* Each returns false, having said nothing, where it does not apply. The first says what holds the
 * memory, by Python's names. The second advises on growth that may be garbage. */
bool mention_named_holder(const struct telling *t);
bool advise_on_runtime_growth(const struct telling *t);

/* usage.c */
teller tell_blank, tell_padding, tell_live_data, tell_missed_peak, tell_mapped, tell_stacks,
    tell_shared, tell_static, tell_files, tell_no_pages, tell_failed_walk, tell_unseen,
    tell_thin_sample, tell_healthy;

#endif
