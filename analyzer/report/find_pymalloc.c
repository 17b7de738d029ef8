/* Free memory in pymalloc's arenas, which no setting of malloc and no trim can reach. */
#include "analyzer/report/waste.h"

void find_pinned_arenas(const struct moment *moment, json_t *findings, int64_t bytes)
{
    if (!is_substantial(moment, bytes))
        return;
    json_t *finding = finding_add(findings, "pinned", "Pinned arenas", bytes);
    const json_t *site = finding_blame(finding, sites_blamed(moment, SQL("pymalloc/pinning")));
    g_autofree char *name = site_name(moment, site);

    finding_set_cause(finding, "survivors");
    finding_say(finding,
                "%s of the %s resident is free in Python's arenas, and one object is enough to "
                "keep an arena. %s objects from %s, %s in all, pin %s of it.",
                human_size(bytes).text, human_size(moment->resident_bytes).text,
                field_count(site, "live_blocks").text, name, field_size(site, "live_bytes").text,
                field_size(site, "bytes").text);
    finding_remedy(finding, NULL,
                   "Do not make lasting objects there while many short-lived ones exist: keep "
                   "their data in one array or bytearray until those are gone. Neither a trim nor "
                   "gc.collect() returns this memory.");
    if (field_int(site, "sole_bytes") >= bytes / 4)
        finding_advise(finding, "Without them, arenas of %s would be empty.",
                       field_size(site, "sole_bytes").text);
    finding_remedy(finding, NULL,
                   "Keep fewer objects at once, with generators or batches, or do that work in a "
                   "child process.");
}
