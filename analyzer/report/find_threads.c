/* The stacks of threads that have ended, and were neither joined nor detached. */
#include "analyzer/report/finding.h"
#include "common/base/text.h"

enum {
    PATIENCE_SECONDS = 5, /* workers that finish early wait a while for the last one */
    FEWEST_SUCCESSORS = 100,
};

void find_unjoined_threads(const struct moment *moment, json_t *findings)
{
    g_autoptr(json_t) totals =
        moment_row(moment, SQL("holdings/unjoined_totals"), PATIENCE_SECONDS * NS_PER_SECOND);
    int64_t bytes = field_int(totals, "bytes"), threads = field_int(totals, "threads");

    /* However little each stack has touched, starting more and more ends in failure. */
    if (!is_substantial(moment, bytes) && field_int(totals, "successors") < FEWEST_SUCCESSORS)
        return;
    json_t *finding = finding_add(findings, "stacks", "Unjoined threads", bytes);
    const json_t *site =
        finding_blame(finding, sites_ranked(moment, SQL("holdings/unjoined_sites"), FINDING_SITES));
    g_autofree char *name = site_name(moment, site);

    finding_set_cause(finding, "unjoined_threads");
    finding_say(finding,
                "%s thread%s ended without being joined or detached, so their stacks stay: %s of "
                "the %s resident, and %s of address space. %s started %s of them.",
                human_count(threads).text, plural(threads), human_size(bytes).text,
                human_size(moment->resident_bytes).text, field_size(totals, "virtual_bytes").text,
                name, field_count(site, "threads").text);
    if (field_int(totals, "forgotten") < threads / 2) {
        finding_say(finding, "Most were joined soon afterwards.");
        finding_set_harmless(finding);
        return;
    }
    finding_remedy(finding, REMEDY(.call = "pthread_detach", .saves_bytes = bytes),
                   "Detach each thread that nobody waits for (pthread_detach, "
                   "std::thread::detach), or join it when it ends.");
}
