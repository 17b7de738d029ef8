/* Blocks that take much more room than was asked for. */
#include "analyzer/report/finding.h"
#include "analyzer/report/tuning.h"

enum { MOST_MMAP_THRESHOLD_BYTES = 32 << 20 };

/* glibc shrinks a block that it mapped on its own with mremap, to whole pages. */
static void explain_shrinking(const struct moment *moment, json_t *finding)
{
    g_autofree char *name =
        site_name(moment, finding_blame(finding, sites_blamed(moment, SQL("waste/shrunk"))));
    g_autoptr(json_t) mapped = moment_row(moment, SQL("waste/shrunk_mappings"), 0);
    int64_t threshold = (int64_t)1 << g_bit_storage((gulong)field_int(mapped, "largest_bytes"));
    g_autofree char *setting =
        threshold <= MOST_MMAP_THRESHOLD_BYTES
            ? tuning_for_glibc(moment, "mmap_threshold", "MALLOC_MMAP_THRESHOLD_", threshold)
            : tuning_for_glibc(moment, "mmap_max", "MALLOC_MMAP_MAX_", 0);

    finding_set_cause(finding, "shrunk_blocks");
    if (field_int(mapped, "bytes") < field_int(finding, "bytes") / 2 ||
        !field_is(moment->process, "allocator", "glibc")) {
        finding_say(finding, "Blocks from %s kept their room when realloc shrank them.", name);
    } else {
        finding_say(finding,
                    "%s blocks from %s were mapped on their own and then shrunk by realloc, so "
                    "each keeps whole pages.",
                    field_count(mapped, "count").text, name);
        finding_remedy(finding, REMEDY(.environment = setting),
                       "Set %s, so that they start in the heap.", setting);
    }
    finding_remedy(finding, NULL, SHRINKING_REMEDY);
}

void find_padding(const struct moment *moment, json_t *findings)
{
    int64_t bytes = moment_bytes(moment, "padding");
    if (!is_substantial(moment, bytes))
        return;
    g_autoptr(json_t) totals = moment_row(moment, SQL("waste/totals"), 0);
    bool shrunk = field_int(totals, "shrunk_padding_bytes") >= bytes / 2;

    /* Where the blocks leak, that is the fault. */
    if (!shrunk && (bytes <= moment_bytes(moment, "live") || findings_with(findings, "leak")))
        return;
    json_t *finding = finding_add(findings, "padding", shrunk ? "Shrunk blocks" : "Padding", bytes);
    finding_say(finding, "%s of the %s resident is padding around %s of live blocks.",
                human_size(bytes).text, human_size(moment->resident_bytes).text,
                human_size(moment_bytes(moment, "live")).text);
    if (shrunk) {
        explain_shrinking(moment, finding);
        return;
    }
    const json_t *site = finding_blame(finding, sites_blamed(moment, SQL("waste/padding")));
    g_autofree char *name = site_name(moment, site);
    if (site != NULL)
        finding_say(finding, "Those from %s have about %s of it.", name,
                    field_size(site, "bytes").text);
    finding_advise(finding, "Put many small items in one block, and ask for no more alignment "
                            "than they need.");
}
