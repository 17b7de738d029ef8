#include "common/base/openmetrics.h"

#include <inttypes.h>

void openmetrics_gauge(GString *out, const char *name, const char *help)
{
    g_string_append_printf(out, "# HELP %s %s\n# TYPE %s gauge\n", name, help, name);
    if (g_str_has_suffix(name, "_bytes"))
        g_string_append_printf(out, "# UNIT %s bytes\n", name);
}

/* OpenMetrics names a counter's family without "_total" and the older format with it, so no
 * "counter" declaration suits both. Both take an undeclared type, and rate() needs none. */
void openmetrics_counter(GString *out, const char *name, const char *help)
{
    g_string_append_printf(out, "# HELP %s %s\n", name, help);
}

static void append_label_value(GString *out, const char *value)
{
    g_autofree char *valid = g_utf8_make_valid(value, -1);

    for (const char *at = valid; *at != '\0'; at++) {
        if (*at == '\n')
            g_string_append(out, "\\n");
        else if (*at == '"' || *at == '\\')
            g_string_append_printf(out, "\\%c", *at);
        else if (g_ascii_iscntrl(*at)) /* the format has no escape: spell it out */
            g_string_append_printf(out, "\\\\x%02x", (unsigned)*at);
        else
            g_string_append_c(out, *at);
    }
}

void openmetrics_sample(GString *out, const char *name, const char *const *labels, int64_t value)
{
    char separator = '{';

    g_string_append(out, name);
    for (; labels != NULL && labels[0] != NULL; labels += 2) {
        if (labels[1] == NULL)
            continue;
        g_string_append_printf(out, "%c%s=\"", separator, labels[0]);
        append_label_value(out, labels[1]);
        g_string_append_c(out, '"');
        separator = ',';
    }
    if (separator == ',')
        g_string_append_c(out, '}');
    g_string_append_printf(out, " %" PRId64 "\n", value);
}

void openmetrics_end(GString *out)
{
    g_string_append(out, "# EOF\n");
}
