/* What the tellers of findings share. Each file of this folder has the tellers of one subject. */
#ifndef ANALYZER_DIAGNOSIS_WORDS_TELLING_H
#define ANALYZER_DIAGNOSIS_WORDS_TELLING_H

#include "analyzer/diagnosis/ranking.h"
#include "analyzer/diagnosis/site_names.h"
#include "analyzer/diagnosis/site_ranking.h"
#include "common/base/text.h"

enum { WIDEST_LABEL = 40, WIDEST_PATH = 50, WIDEST_HOLDER = 60 };

/* Each lasts to the end of the statement. */
#define SIZE(bytes) human_size(bytes).text
#define COUNT(count) human_count(count).text
#define TIME(ns) human_time(ns).text
#define SIZE_IN(row, key) field_size(row, key).text
#define COUNT_IN(row, key) field_count(row, key).text
#define NAME_IN(row, key, widest) text_kept(text_shortened(field_text(row, key), widest))

/* One finding, on its way to becoming `json`. */
struct telling {
    const struct moment *moment;
    const struct evidence *e;
    const struct finding *finding;
    int64_t bytes; /* the finding's */
    json_t *json;
};

typedef void teller(const struct telling *t);

void add_sentence(json_t *object, const char *key, const char *format, ...) G_GNUC_PRINTF(3, 4);

/* Adds a sentence to the summary. */
#define say(t, ...) add_sentence((t)->json, "summary", __VA_ARGS__)
/* Adds "12 MiB of the 50 MiB resident is `what`.", of the finding's bytes. */
void say_share(const struct telling *t, const char *what);

/* What a script needs to apply a remedy. Any part may be left out. */
struct remedy {
    const char *environment; /* "NAME=VALUE", or several with spaces between */
    const char *call;        /* a function's name */
    int64_t saves_bytes;     /* only where it is computed: it is a promise */
};
#define REMEDY(...) (&(const struct remedy){__VA_ARGS__})

/* Adds a remedy with its first sentence; add the best first. `how` may be NULL. */
#define remedy(t, how, ...) add_sentence(new_remedy(t, how), "text", __VA_ARGS__)
json_t *new_remedy(const struct telling *t, const struct remedy *how);
/* Adds a sentence to the last remedy, or starts the first. */
#define advise(t, ...) add_sentence(last_remedy(t), "text", __VA_ARGS__)
json_t *last_remedy(const struct telling *t);
/* "NAME=VALUE" for one of an allocator's options, keeping the others that the process has. */
const char *assignment(const struct telling *t, const struct allocator_descriptor *allocator,
                       const char *option);
/* Adds "Set NAME=VALUE `purpose`." and its cost, unless there is none or it is already set. */
void remedy_by_setting(const struct telling *t, const struct allocator_descriptor *allocator,
                       const struct allocator_setting *setting, const char *purpose);

/* Whether the variables that tune the process's allocator match a regular expression. */
bool is_tuned(const struct telling *t, const char *pattern);

/* Gives the finding its sites, taking the reference. Returns the first, or NULL if there is none.
 * A site may bring its own `resident_bytes`; otherwise that is its `bytes`. */
const json_t *blame(const struct telling *t, json_t *sites);
/* The same with the leaders of a ranking; the second lets a shared caller lead. */
const json_t *blame_top(const struct telling *t, struct site_query how);
const json_t *blame_by(const struct telling *t, const char *sql);
/* The same with one site, from any row that has function and stack_id. */
const json_t *blame_row(const struct telling *t, const json_t *row, int64_t bytes);

static inline const json_t *first_site(const struct telling *t)
{
    return json_array_get(json_object_get(t->json, "sites"), 0);
}

static inline const char *name_of(const struct telling *t, const json_t *site)
{
    return site_name(t->moment, site);
}

#define CAUSE(id, function, ...) teller function;
#include "analyzer/diagnosis/cause_table.h"

/* cgroup.c says whom the kernel killed, and what the cgroup was charged for. */
teller mention_cgroup;

/* free_heap.c opens the finding of a part; blames the sites whose blocks last used the free bytes;
 * and says so if the finding's memory is blank and in huge pages. */
teller say_free_part, blame_last_users, mention_huge_pages;

/* glibc.c; the last is all that returns whole free pages. */
teller advise_one_arena, advise_glibc_caches, advise_glibc_release;

/* growing.c says what holds the first site's blocks, if a scan has shown that. */
teller mention_holder;

/* runtime.c says what a runtime took the first site's memory for, and how to have the program's
 * part named; and which types a walk found in Python's heap. */
teller explain_runtime_site, mention_object_types;
/* Where the finding's first site only reserved a runtime's heap, blames instead the sites for which
 * that had to grow. Returns the first site. */
const json_t *blame_heap_growers(const struct telling *t);
/* Each returns false, having said nothing, where it does not apply. The first says what holds the
 * memory, by Python's names. The second advises on growth that may be garbage. */
bool mention_named_holder(const struct telling *t);
bool advise_on_runtime_growth(const struct telling *t);

#endif
