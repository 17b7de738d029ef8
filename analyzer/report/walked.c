#include "analyzer/report/walked.h"

#define TRACING_ADVICE "`fragtrace attach` or `record` shows the code that allocates more of them."
#define LATER_SITES_ADVICE "A site that allocates that size now may be their source."

bool is_walked(const json_t *process)
{
    return field_is(process, "coverage", "heap");
}

/* "40 B", "1.02 KiB to 1.99 KiB" or "shop::Order, 216 B". */
static char *class_name(const json_t *class)
{
    GString *name = g_string_new(field_text(class, "type"));

    g_string_append_printf(name, "%s%s", name->len > 0 ? ", " : "",
                           field_size(class, "min_bytes").text);
    if (field_int(class, "max_bytes") > field_int(class, "min_bytes"))
        g_string_append_printf(name, " to %s", field_size(class, "max_bytes").text);
    return g_string_free(name, FALSE);
}

json_t *walked_classes(const struct moment *moment, int64_t most)
{
    json_t *classes = moment_rows(moment, SQL("walk/classes"), most), *class;
    size_t index;

    json_array_foreach (classes, index, class) {
        g_autofree char *name = class_name(class);
        json_object_set_new(class, "name", json_text(name));
    }
    return classes;
}

/* One look cannot tell whether the arenas were full at the same time. */
static void mention_arenas(const struct moment *moment, json_t *finding)
{
    g_autoptr(json_t) arenas =
        moment_row(moment, SQL("walk/wasteful_arenas"), field_int(finding, "bytes") / 50);

    if (field_int(arenas, "count") >= 2)
        finding_say(
            finding,
            "It lies in %s arenas. If their threads need memory at different times, a lower "
            "MALLOC_ARENA_MAX would save some; only a recording from the start can tell.",
            field_count(arenas, "count").text);
}

void walked_blame_survivors(const struct moment *moment, json_t *finding)
{
    g_autoptr(json_t) class = moment_row(moment, SQL("walk/pinning_class"), 0);
    g_autofree char *name = class_name(class);

    if (class == NULL)
        return;
    finding_set_cause(finding, "survivors");
    if (field_is(finding, "kind", "pinned")) {
        finding_say(finding, "%s blocks of %s pin %s of it.", field_count(class, "blocks").text,
                    name, field_size(class, "pinned_bytes").text);
        finding_advise(finding, "Trimming cannot return these pages. Give those blocks a pool of "
                                "their own, or compact them. " TRACING_ADVICE);
    } else {
        finding_say(
            finding,
            "It lies between %s live blocks, of which %s are of %s, and glibc shrinks a heap "
            "only from its end.",
            field_count(class, "all_blocks").text, field_count(class, "blocks").text, name);
    }
    mention_arenas(moment, finding);
}

void walked_blame_live(const struct moment *moment, json_t *finding)
{
    g_autoptr(json_t) class = moment_row(moment, SQL("walk/largest_class"), 0);
    g_autofree char *name = class_name(class);

    finding_say(finding, "%s of the %s resident is blocks in use; those of %s take %s.",
                human_size(moment_bytes(moment, "live")).text,
                human_size(moment->resident_bytes).text, name, field_size(class, "bytes").text);
    finding_advise(finding, "One look cannot tell a leak from data that is needed. `inspect --heap "
                            "--holders` shows what holds them, and " TRACING_ADVICE);
}

/* The classes are as tracing began; a window may have dropped them. */
void walked_blame_old_survivors(const struct moment *moment, json_t *finding, const json_t *site)
{
    g_autoptr(json_t) class = moment_row(moment, SQL("walk/pinning_class"), 0);
    g_autofree char *name = class_name(class);
    bool pinned = field_is(finding, "kind", "pinned");

    finding_set_cause(finding, "survivors");
    if (pinned)
        finding_say(finding, "%s of blocks that were there before attaching pin %s of it.",
                    field_size(site, "live_bytes").text, field_size(site, "bytes").text);
    else
        finding_say(finding, "It lies between blocks that were there before attaching, and glibc "
                             "shrinks a heap only from its end.");
    if (class != NULL)
        finding_say(finding, "At that time, %s blocks of %s pinned the most.",
                    field_count(class, "blocks").text, name);
    if (pinned)
        finding_advise(finding, "Trimming cannot return these pages. Give those blocks a pool of "
                                "their own, or compact them. " LATER_SITES_ADVICE);
    mention_arenas(moment, finding);
}

void walked_mention_old_blocks(const struct moment *moment, json_t *finding)
{
    g_autoptr(json_t) class = moment_row(moment, SQL("walk/largest_class"), 0);
    g_autofree char *name = class_name(class);

    if (class != NULL)
        finding_say(finding, "At that time, blocks of %s took the most: %s.", name,
                    field_size(class, "bytes").text);
}

bool find_failed_walk(const struct moment *moment, json_t *findings)
{
    g_autoptr(json_t) failure =
        field_int(moment->process, "inspected") ? moment_row(moment, SQL("walk/failure"), 0) : NULL;

    if (failure == NULL)
        return false;
    json_t *finding = finding_add(findings, "unknown", "Cannot tell",
                                  moment_bytes(moment, "unknown") + moment_bytes(moment, "mapped"));
    finding_set_harmless(finding);
    finding_say(finding, "%s of the %s resident is anonymous memory that may be in use or free.",
                field_size(finding, "bytes").text, human_size(moment->resident_bytes).text);
    finding_advise(finding, "Run the program under `fragtrace record` to see what is inside.");
    return true;
}
