/* Memory that only descriptors, or the ids of System V segments, hold. */
#include "analyzer/report/finding.h"
#include "common/base/text.h"

enum { WIDEST_PATH = 50 };

static void say_what_holds(const struct moment *moment, const json_t *totals, const json_t *site,
                           json_t *finding)
{
    g_autofree char *name = site_name(moment, site);
    g_autofree char *path = text_shortened(field_text(totals, "path"), WIDEST_PATH);
    int64_t files = field_int(totals, "files");

    if (field_is(totals, "kind", "system_v"))
        finding_say(finding, "%s is in %s System V segment%s that no process has attached.",
                    field_size(totals, "bytes").text, human_count(files).text, plural(files));
    else
        finding_say(finding, "%s is in %s open file%s with no name and no disk, such as %s.",
                    field_size(totals, "bytes").text, human_count(files).text, plural(files), path);
    finding_say(finding, "That takes RAM, and is not part of the %s resident.",
                human_size(moment->resident_bytes).text);
    if (field_known(site, "function"))
        finding_say(finding, "%s created %s of it.", name, field_size(site, "bytes").text);
    else
        finding_say(finding, "Where it was opened is unknown: it may be inherited or received.");
}

void find_descriptors(const struct moment *moment, json_t *findings)
{
    g_autoptr(json_t) totals = moment_row(moment, SQL("holdings/file_totals"), 0);
    int64_t bytes = field_int(totals, "bytes"), unused_bytes = field_int(totals, "unused_bytes");

    if (!is_substantial(moment, bytes))
        return;
    json_t *finding = finding_add(findings, "unmapped", "Unmapped memory", bytes);
    finding_set_cause(finding, "descriptors");
    say_what_holds(
        moment, totals,
        finding_blame(finding, sites_ranked(moment, SQL("holdings/file_sites"), FINDING_SITES)),
        finding);

    if (unused_bytes < bytes / 2) {
        finding_say(finding, "Most of it is in use.");
        finding_set_harmless(finding);
    } else if (field_known(totals, "later_bytes") && field_int(totals, "later_bytes") < bytes / 4) {
        finding_say(finding, "Most of it is used or released later.");
        finding_set_harmless(finding);
    } else if (field_is(totals, "kind", "system_v")) {
        finding_remedy(
            finding, REMEDY(.call = "shmctl", .saves_bytes = bytes),
            "Remove each with shmctl(id, IPC_RMID, NULL) once it is attached. They "
            "outlive the process: `ipcs -mp` lists them, and `ipcrm -m ID` removes one.");
    } else {
        finding_remedy(finding, REMEDY(.call = "close", .saves_bytes = bytes),
                       "Close each descriptor when its work is done: unmapping or deleting a file "
                       "frees nothing while it is open.");
    }
}
