/* common/base: sizes, times and counts as typed and shown, and users' text in each kind of output.
 */
#include "common/base/text.h"
#include "common/base/units.h"

typedef bool parser(const char *text, int64_t *value, GError **error);

static int64_t parsed(parser *parse, const char *text)
{
    g_autoptr(GError) error = NULL;
    int64_t value;
    bool good = parse(text, &value, &error);

    g_assert_true(good == (error == NULL));
    return good ? value : -1;
}

static void assert_text(char *got, const char *wanted)
{
    g_assert_cmpstr(got, ==, wanted);
    g_free(got);
}

static void test_parsing(void)
{
    g_assert_cmpint(parsed(parse_size, "4096"), ==, 4096);
    g_assert_cmpint(parsed(parse_size, "64 MB"), ==, 67108864);
    g_assert_cmpint(parsed(parse_size, "1.5g"), ==, 1610612736);
    g_assert_cmpint(parsed(parse_time, "1h30m"), ==, 5400 * NS_PER_SECOND);
    g_assert_cmpint(parsed(parse_time, "250ms"), ==, 250000000);
    g_assert_cmpint(parsed(parse_count, "1,000"), ==, 1000);
}

static void test_refusals(void)
{
    static const char *const bad[] = {"", "-1", "1x", "nan", "99999999999999999999", "1 2"};

    for (size_t i = 0; i < G_N_ELEMENTS(bad); i++) {
        g_assert_cmpint(parsed(parse_size, bad[i]), ==, -1);
        g_assert_cmpint(parsed(parse_time, bad[i]), ==, -1);
        g_assert_cmpint(parsed(parse_count, bad[i]), ==, -1);
    }
}

/* Three significant digits lose at most half a percent. */
static void test_a_shown_size_reads_back(void)
{
    for (int64_t bytes = 1; bytes < 1000 * GIB; bytes += bytes / 7 + 1) {
        int64_t again = parsed(parse_size, human_size(bytes).text);
        g_assert_cmpint(ABS(again - bytes), <=, bytes / 200 + 1);
    }
}

static void test_text_stays_text(void)
{
    assert_text(text_to_utf8("caf\xe9"), "caf\\xe9");
    assert_text(text_for_terminal("a\n\x1b[2J"), "a\\n\\x1b[2J");
    assert_text(text_for_xml("<b>&"), "&lt;b&gt;&amp;");
    assert_text(text_for_shell("run.frag"), "run.frag");
    assert_text(text_for_shell("a b"), "'a b'");

    g_autofree char *formula = text_for_csv("=1+1");
    g_assert_true(g_str_has_prefix(formula + (*formula == '"'), "'="));
}

static void test_shortened_text_fits(void)
{
    for (size_t columns = 5; columns < 30; columns++) {
        g_autofree char *shown = text_shortened("日本語のとても長い名前::with_a_tail", columns);
        g_assert_true(g_utf8_validate(shown, -1, NULL));
        g_assert_cmpuint(text_width(shown), <=, columns);
    }
}

int main(int count, char **words)
{
    g_test_init(&count, &words, NULL);
    g_test_add_func("/units/parsing", test_parsing);
    g_test_add_func("/units/refusals", test_refusals);
    g_test_add_func("/units/reads-back", test_a_shown_size_reads_back);
    g_test_add_func("/text/stays-text", test_text_stays_text);
    g_test_add_func("/text/shortened", test_shortened_text_fits);
    return g_test_run();
}
