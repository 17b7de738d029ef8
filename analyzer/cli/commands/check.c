/* fragtrace check */
#include <string.h>
#include <sys/stat.h>

#include "analyzer/cli/input.h"
#include "analyzer/cli/recording.h"
#include "analyzer/gate/gate.h"
#include "analyzer/gate/render.h"
#include "common/base/output.h"
#include "common/base/same_file.h"
#include "common/base/text.h"

static const struct document {
    const char *option;
    void (*render)(GString *out, const json_t *result);
} documents[] = {{"junit", render_junit}, {"markdown", render_markdown}};

enum { DOCUMENTS = G_N_ELEMENTS(documents) };

/* -1 where the option is absent. */
static double read_percent(const struct arguments *arguments, const char *option, GError **error)
{
    const char *text = option_text(arguments, option);
    if (text == NULL)
        return -1;
    char *end;
    double percent = g_ascii_strtod(text, &end);
    if (end != text + strspn(text, "0123456789.") || end == text ||
        (*end != '\0' && strcmp(end, "%") != 0))
        fail_usage(error, "--%s: '%s' is no percentage; write it as 5 or 2.5%%", option, text);
    return percent;
}

static bool is_same_path(const char *left, const char *right)
{
    struct stat a, b;
    if (left == NULL || right == NULL)
        return false;
    if (stat(left, &a) == 0 && stat(right, &b) == 0)
        return S_ISREG(a.st_mode) && is_same_file(&a, &b);
    g_autofree char *first = g_canonicalize_filename(left, NULL);
    g_autofree char *second = g_canonicalize_filename(right, NULL);
    return strcmp(first, second) == 0;
}

static bool document_has_own_path(const struct arguments *arguments, const char *option,
                                  GError **error)
{
    static const char *const files[] = {"baseline", "suppressions", "output", "junit", "markdown"};
    for (size_t i = 0; i < G_N_ELEMENTS(files); i++) {
        for (const char *const *path = option_list(arguments, files[i]); *path != NULL; path++) {
            if (strcmp(option, files[i]) != 0 &&
                is_same_path(option_text(arguments, option), *path))
                return fail_usage(error, "--%s and --%s both name %s; choose another name", option,
                                  files[i], *path);
        }
    }
    return true;
}

static bool check_usage(const struct arguments *arguments, GError **error)
{
    static const char *const need_baseline[] = {"update", "tolerance", "peak-tolerance"};
    if ((arguments->operand_count > 0) == (arguments->program != NULL))
        return fail_usage(error, "give either a trace, or -- and a command to record");
    if (arguments->program == NULL && option_given(arguments, "output"))
        return fail_usage(error, "--output keeps the trace of a command; give -- and the command");
    bool per_test = option_given(arguments, "per-test");
    if (arguments->program == NULL && (per_test || option_given(arguments, "objects")))
        return fail_usage(error, "--%s is for recording; give -- and the command",
                          per_test ? "per-test" : "objects");
    if (per_test && option_given(arguments, "baseline"))
        return fail_usage(
            error,
            "--per-test repeats tests, so it cannot use a baseline; run check once for each");
    if (option_given(arguments, "tolerance-bytes") && !per_test &&
        !option_given(arguments, "baseline"))
        return fail_usage(error, "--tolerance-bytes needs --baseline FILE or --per-test");
    if (option_given(arguments, "no-scan") && option_given(arguments, "max-lost"))
        return fail_usage(error, "--max-lost needs the scan; leave out --no-scan");
    if (option_given(arguments, "keep") && !option_given(arguments, "output"))
        return fail_usage(error, "--keep needs --output FILE");
    for (size_t i = 0; i < G_N_ELEMENTS(need_baseline); i++) {
        if (option_given(arguments, need_baseline[i]) && !option_given(arguments, "baseline"))
            return fail_usage(error, "--%s needs --baseline FILE", need_baseline[i]);
    }
    for (size_t i = 0; i < DOCUMENTS; i++) {
        if (!document_has_own_path(arguments, documents[i].option, error))
            return false;
    }
    return true;
}

/* Opened first, so that a path that cannot be written does not cost a whole run. Returns how many
 * formats go to standard output. */
static int open_documents(const struct arguments *arguments, struct output **outputs,
                          GError **error)
{
    int on_standard_output = option_given(arguments, "json");
    for (size_t i = 0; i < DOCUMENTS && *error == NULL; i++) {
        const char *path = option_text(arguments, documents[i].option);
        if (path != NULL)
            outputs[i] = output_open(path, OUTPUT_DOCUMENT, arguments->operands[0], error);
        on_standard_output += outputs[i] != NULL && outputs[i]->stream == stdout;
    }
    if (on_standard_output > 1)
        fail_usage(error, "only one format can go to standard output; name a file for the other");
    return on_standard_output;
}

static void write_rendered(void (*render)(GString *, const json_t *), const json_t *result,
                           FILE *stream)
{
    g_autoptr(GString) text = g_string_new(NULL);
    render(text, result);
    fputs(text->str, stream);
}

/* A job's summary has other steps' text, which must stay. A report of an earlier run is replaced.
 */
static bool is_summary(const struct output *output)
{
    g_autofree char *text = NULL;
    return output->temporary_path != NULL && g_file_get_contents(output->path, &text, NULL, NULL) &&
           *text != '\0' &&
           (!g_str_has_prefix(text, MARKDOWN_TITLE) ||
            is_same_path(output->path, g_getenv("GITHUB_STEP_SUMMARY")));
}

static void write_document(const struct document *document, const json_t *result,
                           struct output *output, GError **error)
{
    if (document->render != render_markdown || !is_summary(output)) {
        write_rendered(document->render, result, output->stream);
        output_commit(output, error);
        return;
    }
    FILE *summary = fopen(output->path, "ae");
    if (summary != NULL) {
        fputc('\n', summary);
        write_rendered(document->render, result, summary);
    }
    if (summary == NULL || (ferror(summary) | fclose(summary)) != 0)
        fail_errno(error, "cannot add to %s", output->path);
}

static struct gate_request read_request(const struct arguments *arguments, GError **error)
{
    struct gate_request request = {
        .program = arguments->program,
        .trace = arguments->program ? option_text(arguments, "output") : arguments->operands[0],
        .keep = option_text(arguments, "keep"),
        .store = input_options(arguments, STORE_SUMMARY),
        .suppressions = option_list(arguments, "suppressions"),
        .queries = option_list(arguments, "sql"),
        .only = option_list(arguments, "only"),
        .skip = option_list(arguments, "skip"),
        .no_growth = option_given(arguments, "no-growth"),
        .per_test = option_given(arguments, "per-test"),
        .objects = option_given(arguments, "objects"),
        .no_scan = option_given(arguments, "no-scan"),
        .baseline = option_text(arguments, "baseline"),
        .update = option_given(arguments, "update"),
        .tolerance_percent = read_percent(arguments, "tolerance", error),
        .peak_tolerance_percent = read_percent(arguments, "peak-tolerance", error),
        .tolerance_bytes = option_number(arguments, "tolerance-bytes", -1),
    };
    for (int i = 0; i < BUDGETS; i++)
        request.limits[i] = option_number(arguments, budget_option(i), -1);
    return request;
}

/* The command as it was typed, with --update. */
static char *update_command(const struct arguments *arguments)
{
    GString *command = g_string_new("fragtrace check --update");
    for (char **word = arguments->words; *word != NULL; word++) {
        g_autofree char *quoted = text_for_shell(*word);
        g_string_append_printf(command, " %s", quoted);
    }
    return g_string_free(command, false);
}

static int run(const struct arguments *arguments, GError **error)
{
    if (!check_usage(arguments, error))
        return STATUS_ERROR;
    struct output *outputs[DOCUMENTS] = {0};
    struct gate_request request = read_request(arguments, error);
    g_autofree char *command = update_command(arguments);
    request.update_command = command;
    request.quiet = open_documents(arguments, outputs, error) > 0;

    g_autoptr(json_t) result = *error == NULL ? gate_run(&request, error) : NULL;
    if (result != NULL && option_given(arguments, "json"))
        json_print(result, stdout);
    else if (result != NULL && !request.quiet)
        write_rendered(render_text, result, stdout);
    for (size_t i = 0; i < DOCUMENTS; i++) {
        if (outputs[i] != NULL && *error == NULL)
            write_document(&documents[i], result, outputs[i], error);
        output_free(outputs[i]);
    }
    return *error == NULL ? (int)field_int(result, "exit_status") : STATUS_ERROR;
}

#define OPTION(name_, kind_, value, help_) \
    .name = (name_), .kind = (kind_), .value_name = (value), .help = (help_)

static const struct option_spec options[] = {
    {OPTION("baseline", OPTION_FILE, "FILE", "Fail where the run is worse than this baseline")},
    {.name = "update", .help = "Write the baseline from this run"},
    {OPTION("tolerance", OPTION_TEXT, "PERCENT",
            "Let sites and totals exceed the baseline by this (default 2; with threads 10; if lost "
            "0)")},
    {OPTION("tolerance-bytes", OPTION_SIZE, "SIZE",
            "And by this much more (default 512; if lost 0; for a run of a test 6K)")},
    {OPTION("peak-tolerance", OPTION_TEXT, "PERCENT",
            "Let peak live bytes exceed it by this and 1 MiB (default 10; with threads, warn)")},
    {OPTION("max-lost", OPTION_SIZE, "SIZE",
            "Budget for lost blocks; needs a scan, which a command gets")},
    {OPTION("max-leaked", OPTION_SIZE, "SIZE", "Budget for blocks never freed")},
    {OPTION("max-unreleased", OPTION_SIZE, "SIZE", "Budget for mappings never released")},
    {OPTION("max-live", OPTION_SIZE, "SIZE", "Budget for peak live bytes")},
    {OPTION("max-private", OPTION_SIZE, "SIZE", "Budget for peak private bytes")},
    {OPTION("max-virtual", OPTION_SIZE, "SIZE", "Budget for peak virtual bytes")},
    {OPTION("max-resident", OPTION_SIZE, "SIZE", "Budget for peak resident bytes")},
    {OPTION("max-pinned", OPTION_SIZE, "SIZE", "Budget for pinned bytes at any snapshot")},
    {OPTION("max-allocations", OPTION_COUNT, "N", "Budget for the number of allocations")},
    {OPTION("max-failures", OPTION_COUNT, "N", "Budget for failed allocations and mappings")},
    {OPTION("min-largest-free", OPTION_SIZE, "SIZE",
            "Fail if the largest free region is ever smaller")},
    {.name = "no-growth", .help = "Fail if any call site is growing"},
    {OPTION("sql", OPTION_TEXT, "QUERY", "Fail if this query returns a row"), .repeatable = true},
    {OPTION("only", OPTION_TEXT, "PATTERN", "Judge only the executables with such a name"),
     .repeatable = true},
    {OPTION("skip", OPTION_TEXT, "PATTERN", "Leave out the executables with such a name"),
     .repeatable = true},
    {OPTION("suppressions", OPTION_FILE, "FILE",
            "Leave out the stacks in this LeakSanitizer or Valgrind file"),
     .repeatable = true},
    {.name = "per-test",
     .help = "Repeat each of pytest's tests, and fail those that keep memory every time"},
    {.name = "objects", .help = "Also record the small objects in CPython's own arenas"},
    {.name = "no-scan", .help = "Do not look for lost blocks, as where ptrace is forbidden"},
    {.name = "json", .help = "Print the result as JSON"},
    {OPTION("junit", OPTION_FILE, "FILE", "Also write JUnit XML; - prints only that")},
    {OPTION("markdown", OPTION_FILE, "FILE",
            "Also write Markdown, or add it to a summary; - prints only that")},
    {OPTION("output", OPTION_FILE, "FILE", "Keep the command's trace here"), .letter = 'o'},
    KEEP_OPTION,
    {0},
};

const struct command check_command = {
    .name = "check",
    .summary = "Fail a build whose memory use got worse",
    .usage = "FILE [OPTIONS]\n[OPTIONS] -- COMMAND [ARGUMENT...]",
    .description =
        "Judges a trace, or records a command first, against a baseline and any budgets. An "
        "unfreed "
        "block is one that is left at exit, reachable or not; a newly lost one fails at any size. "
        "Sites are known by their functions' names, so a baseline survives a rebuild.\n"
        "Exits with 0 if the run passes, 1 if it or the command fails, 2 for wrong usage or "
        "unreadable input, and 3 if events are missing and the gate cannot tell.",
    .examples =
        (const struct example[]){
            {"fragtrace check --baseline memory.json --update -- ./tests", "Create a baseline"},
            {"fragtrace check --baseline memory.json --junit memory.xml -- ./tests",
             "Gate a build against it"},
            {"fragtrace check --per-test -- python3 -m pytest", "Find the tests that leak"},
            {"fragtrace check run.frag --max-leaked 0 --max-resident 256M --no-growth",
             "Hold a trace to fixed budgets"},
            {0},
        },
    .options = options,
    .shared_options = SHARED_SYMBOLS,
    .max_operands = 1,
    .program_rule = PROGRAM_AFTER_DASHES,
    .run = run,
};
