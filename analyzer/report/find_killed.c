/* A process that was killed while it grew, as by the kernel's out-of-memory killer. */
#include <signal.h>

#include "analyzer/report/finding.h"

static bool was_killed(const struct moment *moment)
{
    return field_is(moment->snapshot, "kind", "end") &&
           field_is(moment->process, "ended_by", "signal") &&
           (!field_known(moment->process, "exit_status") ||
            field_int(moment->process, "exit_status") == 128 + SIGKILL);
}

void find_killed(const struct moment *moment, json_t *findings)
{
    g_autoptr(json_t) rise =
        was_killed(moment) ? moment_row(moment, SQL("growth/final_rise"), 0) : NULL;
    int64_t rise_bytes = field_int(rise, "bytes");

    if (rise_bytes < MAX(4 * MIB, moment->resident_bytes / 50))
        return;
    json_t *sites = sites_between(moment, SQL("sites/risen"), field_int(rise, "before_id"),
                                  moment->snapshot_id);
    const json_t *site = json_array_get(sites, 0);
    g_autofree char *name = site_name(moment, site);

    int64_t bytes = CLAMP(field_int(site, "bytes"), rise_bytes, moment->resident_bytes);
    json_t *finding = finding_add(findings, "killed", "Killed while growing", bytes);
    finding_set_cause(finding, "killed");
    finding_blame(finding, sites);
    finding_say(finding, "The process was killed at %s resident, having gained %s in its last %s.",
                human_size(moment->resident_bytes).text, human_size(rise_bytes).text,
                human_time(field_int(rise, "span_ns")).text);
    if (site != NULL)
        finding_say(finding, "What grew was memory from %s, which held %s.", name,
                    human_size(MIN(field_int(site, "bytes"), moment->resident_bytes)).text);
    if (field_known(moment->snapshot, "cgroup_limit_bytes"))
        finding_say(finding, "Its cgroup's limit is %s.",
                    field_size(moment->snapshot, "cgroup_limit_bytes").text);
    finding_advise(finding,
                   "Bound what %s takes, or give the process more memory. The kernel's log "
                   "(dmesg) says whether it was the out-of-memory killer.",
                   site != NULL ? name : "the program");
}
