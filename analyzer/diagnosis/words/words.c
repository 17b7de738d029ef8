#include "analyzer/diagnosis/words/words.h"

#include "analyzer/diagnosis/words/telling.h"

static teller *const tellers[] = {
#define CAUSE(id, function, ...) function,
#include "analyzer/diagnosis/cause_table.h"
};

/* These findings are no fault, so they get a reason in place of remedies. */
static const char *const dismissals[] = {
    [EXCUSE_TEARDOWN] = "It was freed just before the program ended.",
    [EXCUSE_BRIEF] = "That is only a passing state: the memory is in use shortly before or after.",
    [EXCUSE_IN_USE] = "Most of it is in use.",
    [EXCUSE_USED_LATER] = "Most of it is used or released later.",
    [EXCUSE_REPLACED] = "Other memory was freed as fast, so it only takes its place.",
    [EXCUSE_CONSEQUENCE] = "That follows from the finding above.",
    [EXCUSE_IMPRECISE] = "The sample is too thin to be sure of that.",
};

static json_t *new_finding(const struct finding *finding)
{
    const struct cause *cause = &causes[finding->cause];
    const char *title = cause->title != NULL || finding->part == PART_COUNT
                            ? cause->title
                            : parts[finding->part].title;
    bool is_named = finding->problem || g_strcmp0(cause->name, "leak") != 0;

    return json_pack("{ss so sb ss sn s[] sn sI s[]}", "kind", finding->kind, "cause",
                     json_text(is_named ? cause->name : NULL), "problem", finding->problem, "title",
                     title, "summary", "remedies", "isolate", "bytes", (json_int_t)finding->bytes,
                     "sites");
}

/* Growth has had a test of its own, and a caller's total includes the sites below it. */
static void qualify_estimate(const struct telling *t)
{
    bool is_growth = t->finding->cause == CAUSE_GROWING_BLOCKS;
    int64_t error = is_growth ? moment_error_of(t->moment, t->bytes) : t->finding->error_bytes;
    json_t *sites = json_object_get(t->json, "sites");
    const json_t *first = json_array_get(sites, 0), *second = json_array_get(sites, 1);
    int64_t bytes = field_int(first, "bytes"), rival_bytes = field_int(second, "bytes");

    if (error == 0)
        return;
    json_object_set_new(t->json, "error_bytes", json_integer(error));
    say(t, "This is estimated from a sample, to within %s.", SIZE(error));
    FOR_EACH_ITEM (site, sites)
        json_object_set_new(site, "error_bytes",
                            json_integer(moment_error_of(t->moment, field_int(site, "bytes"))));
    if (first != NULL && !is_growth && json_object_get(first, "callees") == NULL &&
        bytes - rival_bytes <= moment_error_of(t->moment, bytes + rival_bytes))
        say(t, "The sample cannot rule out that %s has as much.",
            second != NULL ? name_of(t, second) : "another site");
}

/* One mechanism can explain two parts of the free heap. */
static const json_t *told_already(const struct verdict *verdict, size_t index,
                                  const json_t *findings)
{
    const struct finding *finding = &verdict->findings[index];

    for (size_t i = 0; i < index && finding->cause != CAUSE_UNEXPLAINED; i++) {
        if (verdict->findings[i].cause == finding->cause)
            return json_array_get(findings, i);
    }
    return NULL;
}

static void tell(const struct telling *t, const json_t *same)
{
    enum excuse excuse = t->finding->excuse;
    const char *dismissal = excuse < G_N_ELEMENTS(dismissals) ? dismissals[excuse] : NULL;

    if (t->finding->part != PART_COUNT)
        say_free_part(t);
    if (t->finding->part != PART_COUNT && dismissal != NULL) {
        json_object_set_new(t->json, "cause", json_null());
        json_object_set_new(t->json, "title", json_string(parts[t->finding->part].title));
        blame_last_users(t);
    } else if (same != NULL) {
        json_object_set_new(t->json, "title", json_string(parts[t->finding->part].title));
        blame(t, json_deep_copy(json_object_get(same, "sites")));
        say(t, "It has the same cause.");
    } else {
        tellers[t->finding->cause](t);
        explain_runtime_site(t);
    }
    if (dismissal != NULL) {
        say(t, "%s", dismissal);
        json_array_clear(json_object_get(t->json, "remedies"));
    }
    if (moment_is_sampled(t->moment))
        qualify_estimate(t);
}

json_t *words_for(const struct moment *moment, const struct evidence *evidence,
                  const struct verdict *verdict, bool is_run_healthy)
{
    json_t *findings = json_array();

    for (size_t i = 0; i < verdict->count; i++) {
        const struct finding *finding = &verdict->findings[i];
        struct telling t = {moment, evidence, finding, finding->bytes, new_finding(finding)};
        if (finding->cause == CAUSE_HEALTHY && !is_run_healthy)
            json_object_set_new(t.json, "title", json_string("Fine at this moment"));
        tell(&t, told_already(verdict, i, findings));
        json_array_append_new(findings, t.json);
    }
    return findings;
}
