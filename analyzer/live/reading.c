#include "analyzer/live/reading.h"

#include <inttypes.h>

#include "common/base/credentials.h"
#include "common/base/table.h"
#include "common/base/terminal.h"
#include "common/base/text.h"
#include "common/base/units.h"

struct figure {
    const char *key;
    size_t offset;
    const char *label;
};

#define TOTAL(field) #field, offsetof(struct control_counters, field)
#define POOL(field) #field, offsetof(struct control_pool, field)

static const struct figure totals[] = {
    {TOTAL(virtual_bytes), "virtual"},
    {TOTAL(reserved_bytes), "reserved"},
    {TOTAL(private_bytes), "private"},
    {TOTAL(resident_bytes), "resident"},
    {TOTAL(live_usable_bytes), "live (usable size)"},
    {TOTAL(live_blocks), "live blocks"},
    {TOTAL(allocations), "allocations"},
    {TOTAL(allocated_bytes), "allocated"},
    {TOTAL(segments_mapped), "segments mapped"},
    {TOTAL(mappings), "mappings now"},
    {TOTAL(largest_free_bytes), "largest free region"},
    {0},
};

static const struct figure pool_figures[] = {
    {POOL(capacity_bytes), "capacity"}, {POOL(used_bytes), "used"},
    {POOL(segments), "segments"},       {POOL(fresh), "fresh"},
    {POOL(reused), "reused"},           {0},
};

json_t *reading_figure(uint64_t value)
{
    return value == UINT64_MAX ? json_null() : json_integer(MIN(value, INT64_MAX));
}

static void set_figures(json_t *object, const struct figure *figures, const void *source)
{
    for (; figures->key != NULL; figures++) {
        uint64_t value = *(const uint64_t *)((const char *)source + figures->offset);
        json_object_set_new(object, figures->key, reading_figure(value));
    }
}

/* Counters start again when the process calls exec. */
static json_t *rate(uint64_t now, uint64_t before, double seconds)
{
    double change = (double)(now >= before ? now - before : now);
    return json_integer(seconds > 0 ? (json_int_t)MIN(change / seconds + 0.5, 1e18) : 0);
}

json_t *reading_new(int64_t pid, const char *command, const struct control_counters *now,
                    const struct control_counters *before)
{
    double seconds = ((double)now->time_ns - (double)before->time_ns) / NS_PER_SECOND;
    json_t *reading = json_pack("{sIsIso}", "time_ns", (json_int_t)now->time_ns, "pid",
                                (json_int_t)pid, "command", json_text(command));
    set_figures(reading, totals, now);
    json_object_set_new(reading, "allocations_per_second",
                        rate(now->allocations, before->allocations, seconds));
    json_object_set_new(reading, "allocated_bytes_per_second",
                        rate(now->allocated_bytes, before->allocated_bytes, seconds));
    json_object_set_new(reading, "sample_rate",
                        json_integer(CLAMP(now->sample_rate, 1, INT64_MAX)));
    json_t *pools = json_array();
    for (size_t i = 0; i < MIN(now->pool_count, CONTROL_MAX_POOLS); i++) {
        g_autofree char *name = g_strndup(now->pools[i].name, CONTROL_POOL_NAME_BYTES);
        json_t *pool = json_pack("{so}", "name", json_text(name));
        set_figures(pool, pool_figures, &now->pools[i]);
        json_array_append_new(pools, pool);
    }
    json_object_set_new(reading, "pool_count", json_integer((json_int_t)now->pool_count));
    json_object_set_new(reading, "pools", pools);
    return reading;
}

void reading_append_numbers(const json_t *object, GString *out)
{
    const char *key;
    json_t *value;
    json_object_foreach ((json_t *)object, key, value) {
        if (json_is_integer(value))
            g_string_append_printf(out, "%s=%" PRId64 " ", key, field_int(object, key));
    }
    out->str[out->len - 1] = '\n';
}

void reading_append_lines(const json_t *reading, GString *out)
{
    const json_t *pools = json_object_get(reading, "pools");
    reading_append_numbers(reading, out);
    for (size_t i = 0; i < json_array_size(pools); i++) {
        const json_t *pool = json_array_get(pools, i);
        g_autofree char *name = json_to_text(json_object_get(pool, "name"), JSON_ENCODE_ANY);
        g_string_append_printf(out, "  pool=%s ", name);
        reading_append_numbers(pool, out);
    }
}

static struct human human_figure(const char *key, int64_t value)
{
    return strstr(key, "_bytes") != NULL ? human_size(value) : human_count(value);
}

static bool is_estimate(const json_t *reading, const struct figure *figure)
{
    return field_int(reading, "sample_rate") > 1 &&
           (g_str_has_prefix(figure->key, "live_") || g_str_has_prefix(figure->key, "allocat"));
}

static void append_totals(const json_t *reading, const json_t *first, size_t columns, GString *out)
{
    g_autoptr(Table) table = table_new("lrrr");
    table_heading(table, NULL, "now", "change", "per second");
    for (const struct figure *figure = totals; figure->key != NULL; figure++) {
        if (!field_known(reading, figure->key))
            continue;
        int64_t value = field_int(reading, figure->key);
        int64_t change = value - field_int(first, figure->key);
        g_autofree char *rate_key = g_strconcat(figure->key, "_per_second", NULL);
        g_autofree char *signed_change =
            g_strconcat(change > 0 ? "+" : "", human_figure(figure->key, change).text, NULL);
        const json_t *rate = json_object_get(reading, rate_key);
        struct human per_second = human_figure(rate_key, json_integer_value(rate));
        g_autofree char *now = g_strconcat(is_estimate(reading, figure) ? ESTIMATE_MARK : "",
                                           human_figure(figure->key, value).text, NULL);
        table_row(table, figure->label, now, change != 0 ? signed_change : NULL,
                  rate != NULL ? per_second.text : NULL);
    }
    table_append(table, out, 0, columns);
    if (field_int(reading, "sample_rate") > 1)
        g_string_append_printf(out, ESTIMATE_MARK " estimated from a sample of one page in %s\n",
                               human_count(field_int(reading, "sample_rate")).text);
}

static void append_pools(const json_t *reading, size_t columns, GString *out)
{
    const json_t *pools = json_object_get(reading, "pools");
    g_autoptr(Table) table = table_new("srrrrr");
    table_heading(table, "pool", pool_figures[0].label, pool_figures[1].label,
                  pool_figures[2].label, pool_figures[3].label, pool_figures[4].label);
    for (size_t i = 0; i < json_array_size(pools); i++) {
        const json_t *pool = json_array_get(pools, i);
        table_cell(table, field_text(pool, "name"));
        for (const struct figure *figure = pool_figures; figure->key != NULL; figure++)
            table_cell(table, human_figure(figure->key, field_int(pool, figure->key)).text);
    }
    g_string_append_c(out, '\n');
    table_append(table, out, 0, columns);
    int64_t unlisted = field_int(reading, "pool_count") - (int64_t)json_array_size(pools);
    if (unlisted > 0)
        g_string_append_printf(out, "and %s smaller\n", human_count(unlisted).text);
}

void reading_append_screen(const json_t *reading, const json_t *first, size_t columns, GString *out)
{
    g_autofree char *facts = g_strdup_printf("  pid %" PRId64 ", at %s", field_int(reading, "pid"),
                                             human_time(field_int(reading, "time_ns")).text);
    g_autofree char *command = text_shortened(field_text(reading, "command"),
                                              MAX(columns, strlen(facts) + 10) - strlen(facts));
    g_string_append_printf(out, "%s%s%s%s\n\n", style(STYLE_BOLD), command, style(STYLE_RESET),
                           facts);
    append_totals(reading, first, columns, out);
    if (field_int(reading, "pool_count") > 0)
        append_pools(reading, columns, out);
}

/* Pools may share a name and samples may not, so such pools are added up. */
static json_t *pools_by_name(const json_t *pools)
{
    json_t *sums = json_object();
    FOR_EACH_ITEM (pool, pools) {
        json_t *sum = json_object_get(sums, field_text(pool, "name"));
        if (sum == NULL)
            json_object_set_new(sums, field_text(pool, "name"), json_copy(pool));
        for (const struct figure *figure = pool_figures; sum != NULL && figure->key; figure++)
            json_object_set_new(sum, figure->key,
                                reading_figure((uint64_t)field_int(sum, figure->key) +
                                               (uint64_t)field_int(pool, figure->key)));
    }
    return sums;
}

void reading_add_metrics(const json_t *reading, const char *const *labels, struct metrics *metrics)
{
    g_autoptr(json_t) pools = pools_by_name(json_object_get(reading, "pools"));
    const char *name;
    json_t *pool;
    metrics_add_all(metrics, "", reading, labels);
    json_object_foreach (pools, name, pool) {
        g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
        g_strv_builder_addv(builder, (const char **)labels);
        g_strv_builder_add_many(builder, "pool", name, NULL);
        g_auto(GStrv) with_pool = g_strv_builder_end(builder);
        metrics_add_all(metrics, "pool_", pool, (const char *const *)with_pool);
    }
}

void reading_append_metrics(const json_t *reading, bool traced, GString *out)
{
    g_autoptr(Metrics) metrics = metrics_new();
    g_autofree char *pid = g_strdup_printf("%" PRId64, field_int(reading, "pid"));
    g_autofree char *masked = credentials_mask(field_text(reading, "command"), ' ');
    g_autofree char *command = text_shortened(masked, 200);
    metrics_add(metrics, "up", (const char *[]){"pid", pid, "command", command, NULL}, traced);
    if (traced)
        reading_add_metrics(reading, (const char *[]){"pid", pid, NULL}, metrics);
    metrics_append(metrics, out);
}
