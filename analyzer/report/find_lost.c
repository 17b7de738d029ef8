/* What a pointer scan adds to the verdict: lost blocks, and what holds the others. */
#include "analyzer/report/finding.h"
#include "analyzer/report/walked.h"
#include "common/base/text.h"

enum { WIDEST_HOLDER = 60 };

static bool is_scanned(const struct moment *moment)
{
    g_autoptr(json_t) scan = moment_row(moment, SQL("holders/scan"), 0);
    return scan != NULL;
}

void find_lost(const struct moment *moment, json_t *findings)
{
    g_autoptr(json_t) totals = moment_row(moment, SQL("holders/lost_totals"), 0);
    int64_t blocks = field_int(totals, "blocks"), indirect = field_int(totals, "indirect_blocks");
    if (blocks == 0)
        return;
    json_t *finding =
        finding_add(findings, "lost", "Lost blocks", field_int(totals, "resident_bytes"));
    const json_t *site =
        finding_blame(finding, sites_ranked(moment, SQL("holders/lost_sites"), FINDING_SITES));
    g_autofree char *name = site_name(moment, site);

    finding_set_cause(finding, "lost");
    finding_say(finding, "%s in %s block%s leaked: the program has no pointer left to %s.",
                field_size(totals, "bytes").text, human_count(blocks).text,
                blocks == 1 ? " has" : "s have", blocks == 1 ? "it" : "them");
    if (!is_walked(moment->process))
        finding_say(finding, "%s allocated %s%s.", name,
                    blocks == 1 ? "it" : field_count(site, "live_blocks").text,
                    blocks == 1 ? "" : " of them");
    if (indirect > 0)
        finding_say(finding, "%s hang%s off other lost blocks.", human_count(indirect).text,
                    indirect == 1 ? "s" : "");
    finding_advise(finding, "Free such a block on every path, before its last pointer goes.");
    if (is_walked(moment->process))
        finding_advise(finding, "`fragtrace attach` or `record` shows the code that loses more.");
    if (moment_bytes(moment, "unknown") >= MIB)
        finding_advise(finding, "Blocks that the trace does not show may still point to them.");
}

/* "vector" or the like if a standard container allocated the block, else "block". */
static char *container_name(const struct moment *moment, int64_t stack_id)
{
    g_autoptr(json_t) frames = moment_rows(moment, SQL("holders/container"), stack_id);
    g_autoptr(GRegex) pattern = g_regex_new("^(?:std|alloc)::(?:\\w+::)*?(vector|deque|(?:forward_)"
                                            "?list|(?:unordered_)?(?:multi)?(?:map|set)|"
                                            "Vec|VecDeque|(?:Hash|BTree)(?:Map|Set))(?:<|::)",
                                            0, 0, NULL);
    size_t index;
    json_t *frame;
    json_array_foreach (frames, index, frame) {
        g_autoptr(GMatchInfo) match = NULL;
        if (g_regex_match(pattern, field_text(frame, "function"), 0, &match))
            return g_match_info_fetch(match, 1);
    }
    return g_strdup("block");
}

static void name_holder(const struct moment *moment, json_t *finding, const json_t *site)
{
    g_autoptr(json_t) row =
        moment_row(moment, SQL("holders/of_stack"), field_int(site, "stack_id"));
    int64_t bytes = field_int(row, "bytes");
    if (bytes < field_int(site, "bytes") / 4 || row == NULL)
        return;
    g_autofree char *name = site_name(moment, site);
    g_autofree char *holder = text_shortened(field_text(row, "holder"), WIDEST_HOLDER);
    const char *quote = field_is(row, "kind", "global") && strchr(holder, ' ') == NULL ? "`" : "";
    g_autoptr(GString) way = g_string_new(NULL);
    if (field_known(row, "stack_id")) {
        g_autofree char *container = container_name(moment, field_int(row, "stack_id"));
        g_autofree char *source = site_name(moment, row);
        g_string_printf(way, ", through a%s %s from `%s`", *container == 'u' ? "n" : "", container,
                        source);
    }
    finding_say(finding, "%s from %s is held by %s%s%s%s.", human_size(bytes).text, name, quote,
                field_known(row, "holder") ? holder : "several holders at once", quote, way->str);
}

void mention_holders(const struct moment *moment, json_t *findings)
{
    bool scanned = is_scanned(moment);
    size_t index;
    json_t *finding;
    json_array_foreach (findings, index, finding) {
        const json_t *site = json_array_get(json_object_get(finding, "sites"), 0);
        if (site == NULL ||
            (!field_is(finding, "kind", "growth") && !field_is(finding, "kind", "live_data")))
            continue;
        if (scanned)
            name_holder(moment, finding, site);
        else if (field_is(moment->process, "coverage", "attached"))
            finding_advise(finding,
                           "`fragtrace inspect --heap --holders` tells, without a restart, "
                           "how much is lost and what holds the rest.");
        else
            finding_advise(finding,
                           "`fragtrace record --holders` tells, at marks and at exit, which "
                           "blocks are lost and what holds the others.");
    }
}
