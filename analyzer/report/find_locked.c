/* Memory that is in RAM only because it is locked. */
#include "analyzer/report/finding.h"

static void say_who_locked(const struct moment *moment, const json_t *totals, json_t *finding)
{
    g_autofree char *name = site_name(moment, totals);

    finding_say(finding, "%s is locked in RAM%s%s.", field_size(totals, "locked_bytes").text,
                !field_known(totals, "stack_id")   ? ""
                : field_int(totals, "by_mlockall") ? " by mlockall in "
                                                   : " by mlock in ",
                field_known(totals, "stack_id") ? name : "");
}

static void advise_on_blank(const json_t *totals, json_t *finding)
{
    int64_t bytes = field_int(totals, "blank_bytes");
    bool all = field_int(totals, "by_mlockall");

    finding_remedy(finding, REMEDY(.call = all ? "mlockall" : "mlock2", .saves_bytes = bytes),
                   "Unless it is kept ready on purpose, lock pages as they are first used: %s.",
                   all ? "add MCL_ONFAULT to mlockall's flags" : "call mlock2 with MLOCK_ONFAULT");
    if (field_int(totals, "stack_bytes") >= bytes / 2)
        finding_remedy(finding, NULL,
                       "If no page may fault, give threads smaller stacks: `ulimit -s 512` before "
                       "starting the program, or pthread_attr_setstacksize.");
}

static void add_unused(const struct moment *moment, const json_t *totals, json_t *finding)
{
    int64_t bytes = field_int(totals, "bytes"), blank_bytes = field_int(totals, "blank_bytes");
    const json_t *site =
        finding_blame(finding, sites_ranked(moment, SQL("holdings/locked_sites"), FINDING_SITES));
    g_autofree char *name = site_name(moment, site);

    if (blank_bytes < bytes / 2) {
        finding_say(finding,
                    "%s of it is free heap, which neither malloc_trim nor any allocator can return "
                    "while it is locked.",
                    human_size(bytes).text);
        finding_remedy(finding, NULL,
                       "Lock only the memory that needs it, with mlock, and unlock it before "
                       "freeing it.");
        return;
    }
    finding_say(finding,
                "Locking brings in every page, and %s of them hold only zeros, as if never used: "
                "%s in %s from %s.",
                human_size(blank_bytes).text, field_size(site, "bytes").text,
                field_int(totals, "stack_bytes") >= bytes / 2 ? "threads' stacks" : "memory", name);
    if (field_known(totals, "later_bytes") && field_int(totals, "later_bytes") < bytes / 2) {
        finding_say(finding, "Most of it is used later.");
        finding_set_harmless(finding);
    } else {
        advise_on_blank(totals, finding);
    }
}

bool find_locked(const struct moment *moment, json_t *findings)
{
    g_autoptr(json_t) totals = moment_row(moment, SQL("holdings/locked_totals"), 0);
    int64_t bytes = field_int(totals, "bytes"), unread_bytes = field_int(totals, "unread_bytes");
    /* A program that locks everything pays a few MiB for that, and a buffer has some slack. */
    bool is_unused = bytes >= 16 * MIB && bytes >= field_int(totals, "locked_bytes") / 3 &&
                     is_substantial(moment, bytes);

    if (!is_unused && !is_substantial(moment, unread_bytes))
        return false;
    json_t *finding =
        finding_add(findings, "locked", "Locked memory", is_unused ? bytes : unread_bytes);
    finding_set_cause(finding, "locked");
    say_who_locked(moment, totals, finding);
    if (is_unused) {
        add_unused(moment, totals, finding);
        return field_int(totals, "free_bytes") >
               (moment_bytes(moment, "pinned") + moment_bytes(moment, "releasable")) / 2;
    }
    finding_set_harmless(finding);
    finding_blame(finding, json_pack("[o]", site_new(totals, 1, unread_bytes)));
    finding_say(finding, "Locking brings in every page, and how many are used could not be read.");
    finding_advise(finding, "Record as root to find out.");
    return false;
}
