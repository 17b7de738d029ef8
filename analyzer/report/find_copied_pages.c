/* Pages that forked processes no longer share. No one process's resident size shows them: it is
 * the same before and after a page is copied. */
#include "analyzer/report/finding.h"

/* The family is every image joined to this one by forks. Each child counts at the snapshot where it
 * had copied most, if that is a real share of its memory. Children that run one after another cost
 * only what one does, hence `at_once`. */
static json_t *copying_family(const struct moment *moment)
{
    bool whole_run = field_is(moment->snapshot, "kind", "end");

    return moment_row(moment, SQL("findings/copying_family"),
                      whole_run ? INT64_MAX : field_int(moment->snapshot, "time_ns"));
}

void find_copied_pages(const struct moment *moment, json_t *findings)
{
    g_autoptr(json_t) family = copying_family(moment);
    int64_t count = field_int(family, "count"), at_once = field_int(family, "at_once");

    if (!is_substantial(moment, at_once))
        return;
    json_t *finding =
        finding_add(findings, "copied", "Pages copied after fork", field_int(family, "bytes"));
    /* An interpreter's worker copies this much merely by running. */
    if (field_int(family, "most_bytes") < 16 * MIB && moment_runtime(moment) != NULL)
        finding_set_harmless(finding);
    if (count == 1)
        finding_say(finding,
                    "A forked process copied %s of the memory that it shared with its parent.",
                    field_size(family, "bytes").text);
    else
        finding_say(finding,
                    "%s forked processes copied %s of the memory that they shared with their "
                    "parent, up to %s each.",
                    human_count(count).text, field_size(family, "bytes").text,
                    field_size(family, "most_bytes").text);
    if (at_once < field_int(family, "bytes"))
        finding_say(finding, "At most %s of the copies existed at once.", human_size(at_once).text);
    finding_say(finding, "Resident sizes hide this; the proportional share (PSS) of %s is %s.",
                count == 1 ? "that process" : "those processes",
                field_size(family, "pss_bytes").text);

    const struct runtime *runtime = moment_runtime(moment);
    if (runtime != NULL && g_str_equal(runtime->name, "Python"))
        finding_advise(finding,
                       "Reading a Python object writes its reference count, which copies its page. "
                       "Keep shared data in one flat buffer (bytes, array, numpy or mmap) instead "
                       "of many objects, and call gc.freeze() before forking.");
    else
        finding_advise(finding, "One write copies a whole page. Keep what children write apart "
                                "from what they only read, or put it in a MAP_SHARED mapping.");
}
