#include <inttypes.h>
#include <string.h>

#include "analyzer/diff/diff.h"
#include "common/base/table.h"
#include "common/base/terminal.h"
#include "common/base/text.h"
#include "common/base/units.h"

enum {
    INDENT = 2,
    FIGURE_COLUMNS = 38,
    SHOWN_CALLERS = 3,
    SHOWN_MODULES = 5,
    LEADING_CATEGORIES = 3
};

static int64_t change_of(const json_t *object, const char *figure)
{
    return field_int(json_object_get(object, figure), "change");
}

/* `part` is "old", "new" or "change". */
static struct human cell(const json_t *object, const char *figure, const char *part)
{
    const json_t *change = json_object_get(object, figure);
    bool is_count = g_str_equal(figure, "live_blocks") || g_str_equal(figure, "count");
    int64_t value = field_int(change, part);
    if (!field_known(change, part))
        return (struct human){"unknown"};
    if (!g_str_equal(part, "change"))
        return is_count ? human_count(value) : human_size(value);
    if (value == 0)
        return (struct human){""};
    if (!is_count)
        return human_size_change(value);
    struct human text;
    g_snprintf(text.text, sizeof text.text, "%c%s", value > 0 ? '+' : '-',
               human_count(ABS(value)).text);
    return text;
}

static void append_input(GString *out, const json_t *difference, const char *side)
{
    const json_t *input = json_object_get(difference, side);
    g_autofree char *command = text_shortened(field_text(input, "command"), 50);
    g_autofree char *line =
        g_strdup_printf("%s: %s at %s (%s), pid %" PRId64 ": %s", side, field_text(input, "file"),
                        field_text(input, "when"), human_time(field_int(input, "time_ns")).text,
                        field_int(input, "pid"), command);
    g_autofree char *safe = text_for_terminal(line);
    g_string_append_printf(out, "%s\n", safe);
}

static bool is_sampled(const json_t *difference, const char *side)
{
    return field_int(json_object_get(difference, side), "sample_rate") > 1;
}

/* What goes before a title whose figures are about blocks. */
static const char *estimate_mark(const json_t *difference)
{
    return is_sampled(difference, "old") || is_sampled(difference, "new") ? "~" : "";
}

static bool is_from_blocks(const char *category)
{
    static const char *const categories[] = {"live", "padding", "pinned", "releasable", NULL};
    return g_strv_contains(categories, category);
}

static void append_sample_note(GString *out, const json_t *difference, const char *side)
{
    const json_t *input = json_object_get(difference, side);
    if (is_sampled(difference, side))
        g_string_append_printf(
            out, "~ Estimated: %s is a sample of one page in %s, with live bytes to within %s.\n",
            side, human_count(field_int(input, "sample_rate")).text,
            human_size(field_int(input, "live_error_bytes")).text);
}

static const char *largest_category(const json_t *ledger, GPtrArray *said)
{
    const char *largest = NULL, *category;
    json_t *change;
    json_object_foreach ((json_t *)ledger, category, change) {
        if (!g_ptr_array_find(said, category, NULL) &&
            (largest == NULL || ABS(field_int(change, "change")) > ABS(change_of(ledger, largest))))
            largest = category;
    }
    return largest;
}

static void append_summary(GString *out, const json_t *difference)
{
    const json_t *totals = json_object_get(difference, "totals");
    const json_t *ledger = json_object_get(difference, "ledger");
    int64_t resident = change_of(totals, "resident_bytes");
    g_autoptr(GString) sentence = g_string_new("Resident memory is unchanged");
    if (!field_known(json_object_get(totals, "resident_bytes"), "change"))
        return;
    if (resident != 0)
        g_string_printf(sentence, "Resident memory %s by %s", resident > 0 ? "rose" : "fell",
                        human_size(ABS(resident)).text);

    g_autoptr(GPtrArray) said = g_ptr_array_new();
    while (said->len < LEADING_CATEGORIES) {
        const char *category = largest_category(ledger, said);
        int64_t change = category != NULL ? change_of(ledger, category) : 0;
        if (change == 0 ||
            (said->len > 0 && ABS(change) < ABS(change_of(ledger, said->pdata[0])) / 20))
            break;
        g_string_append_printf(sentence, "%s %s%s %s", said->len == 0 ? ":" : ",",
                               is_from_blocks(category) ? estimate_mark(difference) : "", category,
                               human_size_change(change).text);
        g_ptr_array_add(said, (void *)category);
    }
    g_string_append_printf(out, "\n%s%s.%s\n", style(STYLE_BOLD), sentence->str,
                           style(STYLE_RESET));
}

static void add_figure(struct table *table, const char *title, const json_t *object,
                       const char *figure)
{
    table_row(table, title, cell(object, figure, "old").text, cell(object, figure, "new").text,
              cell(object, figure, "change").text, NULL);
}

static void add_holes(struct table *table, const json_t *holes, const char *scope,
                      const char *place)
{
    static const char *const rows[][2] = {
        {"count", "holes in"}, {"bytes", "  their size"}, {"largest_bytes", "  the largest"}};
    const json_t *figures = json_object_get(holes, scope);
    bool changed = false;
    for (size_t i = 0; i < G_N_ELEMENTS(rows); i++)
        changed |= change_of(figures, rows[i][0]) != 0;
    for (size_t i = 0; changed && i < G_N_ELEMENTS(rows); i++) {
        g_autofree char *title = g_strconcat(rows[i][1], i == 0 ? place : "", NULL);
        add_figure(table, title, figures, rows[i][0]);
    }
}

static void append_totals(GString *out, const json_t *difference)
{
    const json_t *totals = json_object_get(difference, "totals");
    const json_t *holes = json_object_get(difference, "holes");
    json_t *ledger = json_object_get(difference, "ledger"), *change;
    const char *category, *mark = estimate_mark(difference);
    g_autofree char *live_bytes = g_strconcat(mark, "live bytes", NULL);
    g_autofree char *live_blocks = g_strconcat(mark, "live blocks", NULL);
    g_autoptr(Table) table = table_new("lrrr");
    table_heading(table, "", "old", "new", "change", NULL);
    add_figure(table, "virtual", totals, "virtual_bytes");
    add_figure(table, "reserved", totals, "reserved_bytes");
    add_figure(table, "private", totals, "private_bytes");
    add_figure(table, "resident", totals, "resident_bytes");
    json_object_foreach (ledger, category, change) {
        g_autofree char *title =
            g_strconcat("  ", is_from_blocks(category) ? mark : "", category, NULL);
        if (field_int(change, "change") != 0)
            add_figure(table, title, ledger, category);
    }
    add_figure(table, live_bytes, totals, "live_bytes");
    add_figure(table, live_blocks, totals, "live_blocks");
    add_figure(table, "largest free region", totals, "largest_free_bytes");
    add_holes(table, holes, "heap", " heaps");
    add_holes(table, holes, "reservation", " reservations");
    add_holes(table, holes, "address_space", " the address space");
    g_string_append_c(out, '\n');
    table_append(table, out, INDENT, terminal_columns());
}

/* " [shared data.bin]" from "shared /path/data.bin (deleted)"; "" for NULL. */
static char *memory_note(const char *memory)
{
    if (memory == NULL)
        return g_strdup("");
    g_autoptr(GString) note = g_string_new_len(memory, (gssize)strcspn(memory, " "));
    const char *slash = strrchr(memory, '/');
    if (slash != NULL)
        g_string_append_printf(note, " %s", slash + 1);
    g_string_replace(note, " (deleted)", "", 1);
    return g_strconcat(" [", note->str, "]", NULL);
}

/* "function < caller < caller", along the stack that changed most, as far as there is room. */
static char *site_title(const json_t *site)
{
    const json_t *stacks = json_object_get(site, "stacks");
    const json_t *callers = json_object_get(json_array_get(stacks, 0), "callers");
    const char *key = json_object_get(site, "script_name") != NULL ? "script_name"
                      : stacks != NULL                             ? "function"
                                                                   : "module";
    const char *name = field_text(site, key);
    g_autofree char *note = memory_note(json_string_value(json_object_get(site, "memory")));
    if (name == NULL)
        return g_strdup(*note != '\0' ? note + 1 : "(unknown)");

    GString *title = g_string_new(name);
    if (json_is_true(json_object_get(site, "inside_module")))
        g_string_append_printf(title, " (in %s)", field_text(site, "module"));
    for (size_t i = 0; i < MIN(json_array_size(callers), SHOWN_CALLERS); i++) {
        const char *caller = json_string_value(json_array_get(callers, i));
        if (FIGURE_COLUMNS + title->len + strlen(caller) + strlen(note) > terminal_columns())
            break;
        g_string_append_printf(title, " < %s", caller);
    }
    g_string_append(title, note);
    return g_string_free(title, false);
}

struct list_layout {
    const char *key, *title;
    const char *figures[3], *headings[3];
};

static void append_list(GString *out, const json_t *difference, const struct list_layout *layout,
                        const char *mark, size_t most)
{
    const json_t *list = json_object_get(difference, layout->key);
    const char *const *figures = layout->figures;
    size_t count = json_array_size(list);
    if (count == 0 || most == 0)
        return;
    g_autoptr(Table) table = table_new("rrrs");
    table_heading(table, layout->headings[0], layout->headings[1], layout->headings[2], "", NULL);
    for (size_t i = 0; i < MIN(count, most); i++) {
        const json_t *site = json_array_get(list, i);
        g_autofree char *title = site_title(site);
        table_row(table, cell(site, figures[0], "change").text,
                  cell(site, figures[1], "change").text, cell(site, figures[2], "change").text,
                  title, NULL);
    }
    g_string_append_printf(out, "\n%s%s%s%s\n", style(STYLE_BOLD), mark, layout->title,
                           style(STYLE_RESET));
    table_append(table, out, INDENT, terminal_columns());
    if (count > most)
        g_string_append_printf(out, "%*sand %s more\n", INDENT, "",
                               human_count((int64_t)(count - most)).text);
}

void difference_render(GString *out, const json_t *difference, size_t most)
{
    static const struct list_layout sites = {"sites",
                                             "Blocks by call site",
                                             {"live_bytes", "live_blocks", "pinned_bytes"},
                                             {"live", "blocks", "pinned"}};
    static const struct list_layout mappings = {
        "mappings",
        "Mapped memory by call site",
        {"resident_bytes", "private_bytes", "virtual_bytes"},
        {"resident", "private", "virtual"}};
    struct list_layout modules = sites;
    modules.key = "modules";
    modules.title = "Blocks by module";

    append_input(out, difference, "old");
    append_input(out, difference, "new");
    append_sample_note(out, difference, "old");
    append_sample_note(out, difference, "new");
    append_summary(out, difference);
    append_totals(out, difference);
    append_list(out, difference, &sites, estimate_mark(difference), most);
    /* Where sites are left out, their modules show what they add up to. */
    if (json_array_size(json_object_get(difference, sites.key)) > most)
        append_list(out, difference, &modules, estimate_mark(difference), MIN(most, SHOWN_MODULES));
    append_list(out, difference, &mappings, "", most);
}
