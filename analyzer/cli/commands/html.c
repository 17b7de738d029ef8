/* fragtrace html */
#include <string.h>

#include "analyzer/cli/input.h"
#include "analyzer/page/contents.h"
#include "analyzer/page/document.h"
#include "analyzer/query/selection.h"
#include "common/base/output.h"

static int run(const struct arguments *arguments, GError **error)
{
    const char *input = arguments->operands[0];
    g_autofree char *path = option_given(arguments, "output")
                                ? g_strdup(option_text(arguments, "output"))
                                : output_default_name(input, ".html");
    g_autoptr(Output) output = output_open(path, OUTPUT_DOCUMENT, input, error);
    g_autoptr(sqlite3) db = output ? input_open(arguments, input, STORE_BLOCKS, error) : NULL;
    g_autoptr(Diagnosis) diagnosis = diagnosis_new(db, error);
    g_autoptr(json_t) parts =
        db ? page_contents(db, diagnosis, input, select_explaining(db, diagnosis, arguments, error),
                           error)
           : NULL;

    if (parts == NULL)
        return STATUS_ERROR;

    g_autoptr(GString) page = page_document(parts);
    fwrite(page->str, 1, page->len, output->stream);
    if (!output_commit(output, error))
        return STATUS_ERROR;
    if (strcmp(path, "-") != 0)
        print_message("wrote %s; open it in a browser", path);
    return STATUS_OK;
}

const struct command html_command = {
    .name = "html",
    .summary = "Write a page with the memory map, timeline and flame graphs",
    .usage = "FILE [-o PAGE] [OPTIONS]",
    .description = "Writes one self-contained page, under 10 MiB, that makes no network request.\n"
                   "The page holds every process and snapshot that fits. --at, --process and --pid "
                   "choose where it opens, and that snapshot gets the most detail.",
    .examples =
        (const struct example[]){
            {"fragtrace html run.frag", "Write run.html"},
            {"fragtrace html run.frag --at peak -o peak.html", "Open on the most resident moment"},
            {0},
        },
    .options =
        (const struct option_spec[]){
            {.name = "output",
             .letter = 'o',
             .kind = OPTION_FILE,
             .value_name = "PAGE",
             .help = "Write here (- is standard output); by default, FILE's name with .html"},
            {0},
        },
    .shared_options = SHARED_SYMBOLS | SHARED_PROCESS | SHARED_AT,
    .min_operands = 1,
    .max_operands = 1,
    .run = run,
};
