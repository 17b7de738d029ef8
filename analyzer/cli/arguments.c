#include "analyzer/cli/arguments.h"

#include <string.h>

#include "analyzer/cli/command_table.h"
#include "common/base/text.h"
#include "common/base/units.h"

struct option_value {
    const struct option_spec *spec;
    GPtrArray *texts; /* borrowed from the words; NULL follows the last */
    int64_t number;
};

static void option_value_free(void *value)
{
    g_ptr_array_unref(((struct option_value *)value)->texts);
    g_free(value);
}

static struct option_value *declared(const struct arguments *arguments, const char *name)
{
    struct option_value *value = g_hash_table_lookup(arguments->values, name);
    if (value == NULL)
        g_error("%s declares no option --%s", arguments->command->name, name);
    return value;
}

bool option_given(const struct arguments *arguments, const char *name)
{
    return declared(arguments, name)->texts->len > 0;
}

const char *option_text(const struct arguments *arguments, const char *name)
{
    const GPtrArray *texts = declared(arguments, name)->texts;
    return texts->len > 0 ? texts->pdata[texts->len - 1] : NULL;
}

const char *const *option_list(const struct arguments *arguments, const char *name)
{
    return (const char *const *)declared(arguments, name)->texts->pdata;
}

int64_t option_number(const struct arguments *arguments, const char *name, int64_t fallback)
{
    return option_given(arguments, name) ? declared(arguments, name)->number : fallback;
}

bool options_exclusive(const struct arguments *arguments, const char *first, const char *second,
                       GError **error)
{
    return !option_given(arguments, first) || !option_given(arguments, second) ||
           fail_usage(error, "--%s and --%s cannot be used together; choose one", first, second);
}

static bool check_choice(const char *text, const char *choices, GError **error)
{
    g_auto(GStrv) allowed = g_strsplit(choices, "|", -1);
    if (g_strv_contains((const char *const *)allowed, text))
        return true;

    g_autofree char *list = g_strjoinv(", ", allowed);
    const char *nearest = closest_word(text, (const char *const *)allowed);
    if (nearest != NULL)
        return fail_usage(error, "'%s' is not one of %s; did you mean '%s'?", text, list, nearest);
    return fail_usage(error, "'%s' is not one of %s", text, list);
}

static bool check_value(struct option_value *value, const char *text, GError **error)
{
    const struct option_spec *spec = value->spec;

    if (!spec->repeatable && value->texts->len > 0 && strcmp(value->texts->pdata[0], text) != 0)
        return fail_usage(error, "it is given twice, with different values; keep one");
    if (spec->choices != NULL)
        return check_choice(text, spec->choices, error);
    switch (spec->kind) {
    case OPTION_SIZE:
        return parse_size(text, &value->number, error);
    case OPTION_TIME:
        return parse_time(text, &value->number, error);
    case OPTION_COUNT:
        return parse_count(text, &value->number, error);
    case OPTION_FILE:
        return *text != '\0' || fail_usage(error, "the file name is empty");
    case OPTION_FOLDER:
        return g_file_test(text, G_FILE_TEST_IS_DIR) ||
               fail_usage(error, "'%s' is not a folder", text);
    default:
        return true;
    }
}

static void fail_unknown(const struct arguments *arguments, const char *word, GError **error)
{
    g_autoptr(GPtrArray) options = command_options(arguments->command);
    g_autofree const char **names = g_new0(const char *, options->len + 1);
    g_autofree char *typed = g_strndup(word, strcspn(word, "="));

    for (size_t i = 0; i < options->len; i++)
        names[i] = ((const struct option_spec *)options->pdata[i])->name;
    const char *nearest = closest_word(typed + strspn(typed, "-"), names);
    if (nearest != NULL)
        fail_usage(error, "unknown option '%s'; did you mean '--%s'?", typed, nearest);
    else
        fail_usage(error, "unknown option '%s'", typed);
}

/* Sets `attached` to a value that is part of the same word. */
static struct option_value *find_option(const struct arguments *arguments, char *word,
                                        char **attached)
{
    g_autofree char *name = g_strndup(word + 1, strcspn(word + 1, "="));
    struct option_value *value;
    GHashTableIter values;

    if (word[1] == '-') {
        char *equals = strchr(word, '=');
        *attached = equals != NULL ? equals + 1 : NULL;
        return g_hash_table_lookup(arguments->values, name + 1);
    }
    /* -output is a slip for --output, not -o utput. */
    if (g_hash_table_contains(arguments->values, name))
        return NULL;
    *attached = word[2] == '\0' ? NULL : word + (word[2] == '=' ? 3 : 2);
    g_hash_table_iter_init(&values, arguments->values);
    while (g_hash_table_iter_next(&values, NULL, (void **)&value)) {
        if (value->spec->letter == word[1] && (value->spec->kind != OPTION_FLAG || !*attached))
            return value;
    }
    return NULL;
}

/* Leaves `cursor` on the last word that it used. */
static bool take_option(struct arguments *arguments, char ***cursor, GError **error)
{
    char *text = NULL;
    struct option_value *value = find_option(arguments, **cursor, &text);

    if (value == NULL) {
        fail_unknown(arguments, **cursor, error);
        return false;
    }
    const struct option_spec *spec = value->spec;
    if (spec->kind == OPTION_FLAG) {
        if (text != NULL)
            return fail_usage(error, "--%s takes no value", spec->name);
        text = "";
    } else if (text == NULL) {
        text = *++*cursor;
        bool is_option = text != NULL && g_str_has_prefix(text, "--") &&
                         (text[2] == '\0' || g_hash_table_contains(arguments->values, text + 2));
        if (text == NULL || is_option)
            return fail_usage(error, "--%s needs a value: --%s %s", spec->name, spec->name,
                              spec->value_name);
    }
    if (!check_value(value, text, error)) {
        g_prefix_error(error, "--%s: ", spec->name);
        return false;
    }
    g_ptr_array_add(value->texts, text);
    return true;
}

/* A query that opens with an SQL comment starts with dashes too. */
static bool looks_like_option(const char *word)
{
    return word[0] == '-' && word[1] != '\0' && !g_ascii_isspace(word[strcspn(word, "= \t\n")]);
}

static bool take_words(struct arguments *arguments, GError **error)
{
    enum program_rule rule = arguments->command->program_rule;
    bool options_ended = false;

    for (char **word = arguments->words; *word != NULL; word++) {
        if (!options_ended && strcmp(*word, "--") == 0) {
            options_ended = true;
            if (rule != PROGRAM_NONE && word[1] == NULL)
                return fail_usage(error, "name a command to run after --");
        } else if (!options_ended && looks_like_option(*word)) {
            if (!take_option(arguments, &word, error))
                return false;
            if (option_given(arguments, "help"))
                break;
        } else if (rule == PROGRAM_REQUIRED || (rule == PROGRAM_AFTER_DASHES && options_ended)) {
            arguments->program = word;
            break;
        } else {
            arguments->operands[arguments->operand_count++] = *word;
        }
    }
    return true;
}

static bool check_operands(const struct arguments *arguments, GError **error)
{
    const struct command *command = arguments->command;
    int form_length = (int)strcspn(command->usage, "\n");

    if (command->program_rule == PROGRAM_REQUIRED && arguments->program == NULL)
        return fail_usage(error, "name a command to run: fragtrace %s %.*s", command->name,
                          form_length, command->usage);
    if (arguments->operand_count < command->min_operands)
        return fail_usage(error, "an argument is missing; usage: fragtrace %s %.*s", command->name,
                          form_length, command->usage);
    if (arguments->operand_count > command->max_operands)
        return fail_usage(error, "unexpected argument '%s'; usage: fragtrace %s %.*s",
                          arguments->operands[command->max_operands], command->name, form_length,
                          command->usage);
    return true;
}

struct arguments *arguments_parse(const struct command *command, char **words, GError **error)
{
    g_autoptr(Arguments) arguments = g_new0(struct arguments, 1);
    g_autoptr(GPtrArray) options = command_options(command);

    arguments->command = command;
    arguments->words = words;
    arguments->operands = g_new0(char *, g_strv_length(words) + 1);
    arguments->values = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, option_value_free);
    for (size_t i = 0; i < options->len; i++) {
        struct option_value *value = g_new0(struct option_value, 1);
        value->spec = options->pdata[i];
        value->texts = g_ptr_array_new_null_terminated(1, NULL, TRUE);
        g_hash_table_insert(arguments->values, (void *)value->spec->name, value);
    }
    if (!take_words(arguments, error))
        return NULL;
    if (!option_given(arguments, "help") && !check_operands(arguments, error))
        return NULL;
    return g_steal_pointer(&arguments);
}

void arguments_free(struct arguments *arguments)
{
    if (arguments == NULL)
        return;
    g_free(arguments->operands);
    g_hash_table_unref(arguments->values);
    g_free(arguments);
}
