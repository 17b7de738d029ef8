#include "analyzer/cli/recording.h"

#include <unistd.h>

#include "common/base/install.h"
#include "common/base/settings.h"

static bool check_limits(const struct arguments *arguments, GError **error)
{
    const char *output = option_text(arguments, "output");
    if (output != NULL && (output[0] == '\0' || g_str_equal(output, "-")))
        return fail_usage(error, "--output needs a file's name: standard output is the command's");
    if (option_number(arguments, "max-size", 1) == 0 ||
        option_number(arguments, "window", 1) == 0 || option_number(arguments, "duration", 1) == 0)
        return fail_usage(error, "a limit of 0 would record nothing; leave it out for no limit");
    return true;
}

static void add_settings(GStrvBuilder *words, const struct arguments *arguments)
{
    for (const struct option_spec *option = arguments->command->options; option->name; option++) {
        if (!settings_has(option->name) || !option_given(arguments, option->name))
            continue;
        g_autofree char *word = g_strconcat(
            option->name, "=",
            option->kind == OPTION_FLAG ? "1" : option_text(arguments, option->name), NULL);
        g_strv_builder_add(words, word);
    }
}

void run_recorder(const char *const *words, GError **error)
{
    g_autofree char *recorder = installed_path("lib/fragtrace/fragtrace-recorder", error);
    if (recorder == NULL)
        return;
    g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
    g_strv_builder_add(builder, recorder);
    g_strv_builder_addv(builder, (const char **)words);
    g_auto(GStrv) command = g_strv_builder_end(builder);
    execv(recorder, command);
    fail_errno(error, "install fragtrace again, as %s cannot be run", recorder);
}

void become_recorder(const struct arguments *arguments, const char *mode,
                     const char *const *subject, GError **error)
{
    if (!check_limits(arguments, error))
        return;
    const char *output = option_text(arguments, "output");
    g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
    g_strv_builder_add_many(builder, mode, output != NULL ? output : "", NULL);
    add_settings(builder, arguments);
    g_strv_builder_add(builder, "--");
    g_strv_builder_addv(builder, (const char **)subject);
    g_auto(GStrv) words = g_strv_builder_end(builder);
    run_recorder((const char *const *)words, error);
}
