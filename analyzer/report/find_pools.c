/* What the program says of its own pools, through fragtrace.h. */
#include "analyzer/report/finding.h"

void find_pool_misuse(const struct moment *moment, json_t *findings)
{
    g_autoptr(json_t) misuse =
        moment_row(moment, SQL("findings/pool_misuse"), field_int(moment->snapshot, "time_ns"));
    if (misuse == NULL)
        return;

    json_t *finding = finding_add(findings, "pool_misuse", "Pool misuse", 0);
    g_autofree char *name = site_name(moment, misuse);
    finding_blame(finding, json_pack("[o]", site_new(misuse, 1, 0)));
    finding_say(finding, "%s pool call%s made no sense, such as %s in %s.",
                field_count(misuse, "calls").text, plural(field_int(misuse, "calls")),
                field_text(misuse, "kind"), name);
    finding_advise(finding,
                   "The pools' figures ignore those calls. Fix the pool, or its annotations.");
}

bool mention_pools(const struct moment *moment, json_t *finding)
{
    g_autoptr(json_t) pools = moment_row(moment, SQL("findings/pool_totals"), 0);
    int64_t capacity_bytes = field_int(pools, "capacity_bytes");

    if (capacity_bytes < field_int(finding, "bytes") / 4)
        return false;
    finding_say(finding, "The program's pools have %s in use, of a capacity of %s.",
                field_size(pools, "used_bytes").text, human_size(capacity_bytes).text);
    if (field_int(pools, "used_bytes") < capacity_bytes / 2)
        finding_advise(finding, "Shrink the pools when they are mostly idle.");
    return true;
}
