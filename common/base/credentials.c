#include "common/base/credentials.h"

#include <glib.h>
#include <stdbool.h>
#include <string.h>

enum { MAX_NESTING = 4 };

/* One of these words, as the end of a part of a name: PGPASSWORD and authToken, but not tokenizer.
 */
#define SECRET_WORD \
    "(?:(?:pass(?:word|wd|phrase|code|in|out)|(?<!by|com|sur|multi|proxy_)pass|(?<![a-z])pw|pwd" \
    "|secret|token|credentials?|creds|auth|authorization|bearer|cookie|jwt|webhook|(?<![a-z])pat" \
    "|(?:api|app|access|account|private|master|licen[cs]e|encryption|signing|client|session" \
    "|shared|subscription|deploy|service|auth|secret)[-_.]?key)(?-i:(?![a-z]))|(?-i:_KEY\\b))"
#define NAME_START "(?<![\\w.-])"
#define NAME_REST "[\\w.-]{0,40}+"

/* Names that only say where a credential is, or how it is used. */
#define HARMLESS_NAME \
    "^(?:--?(?:no|ask|skip|use|with|without|enable|disable|max)-|(?-i:(?:OLD)?PWD)$)" \
    "|(?:file|path|dir|stdin|fd|env|name|user|type|method|mode|plugin|ttl|timeout|length|limit" \
    "|size|count|host|port|sock|prompt)$"

#define SCHEME "(?:(?:bearer|basic|token|digest) +)?"
#define QUOTED_OR_BARE "(?|\\\\?\"([^\"\\x1f]+)|'([^'\\x1f]+)|([^\\s\\x1f\"'&;,]+))"

/* In each, the group is the credential. Arguments are joined by \x1f here. */
static const char *const embedded_patterns[] = {
    /* A URL's password, which people often leave unescaped; or a token in place of its user. */
    "://[^\\s\\x1f/:@]*:(?!\\d+/)([^\\s\\x1f]+)@",
    "(?:https?|amqps?|rediss?|nats)://([^\\s\\x1f/:@]{16,})(?::[^\\s\\x1f]*)?@",
    /* The same without a scheme, as in Go's DSNs. Images have a digest there. */
    (NAME_START "[\\w.-]++:(?!//|\\d+/)([^\\s\\x1f]+)@(?!sha\\d+:)[\\w\\[(/]"),
    "[?&](?:key|sig|signature|code|x-\\w+-signature)=([^\\s\\x1f&\"']+)",
    ("(?:authorization|cookie): *+" SCHEME "([^\\x1f\"'\\n]+)"),
    "\\bbearer +([\\w.~+/=-]{8,})",
    "(?:identified +(?:with +\\w+ +)?by|password) +\\\\?['\"]([^'\"\\x1f]+)",
    "(?:hooks\\.slack\\.com/services|discord(?:app)?\\.com/api/webhooks)/([^\\s\\x1f\"']+)",
    "-----BEGIN [A-Z ]*PRIVATE KEY-----([^\\x1f]+)",
    ("(?<![\\w-])(?-i)((?:gh[pousr]_|github_pat_|glpat-|xox[a-z]-|sk-|[sr]k_(?:live|test)_|hf_|npm_"
     "|pypi-|hvs\\.|AIza|AKIA|ASIA|eyJ)[\\w.-]{16,})"),
};

/* NAME=VALUE or NAME: VALUE inside an argument: a query, a connection string, JSON or a header. */
#define EMBEDDED_SETTING \
    NAME_START "([\\w.-]{1,80}+)\\\\?[\"']? *(?:=>?|:(?=[ \"'\\\\])|(?<=[\"']):" \
               "|(?<=key|token|password|secret):(?!:)) *" SCHEME QUOTED_OR_BARE

/* Options whose names do not give them away. Each is matched against an argument, joined by \x1f
 * to the one before it. */
#define VALUE_OF(options) "(?:^(?:" options ")\\x1f|\\x1f(?:" options ")=?)(.+)"
#define PASSWORD_IN(options, separator) \
    "(?:^(?:" options ")\\x1f|\\x1f(?:" options ")=?)[^" separator "]*" separator "(.+)"

static const struct client {
    const char *programs, *pattern;
} clients[] = {
    {"mysql\\w*|mariadb[\\w-]*|7z[arz]?|(?:un)?rar", "\\x1f-p(.+)"},
    {"sshpass|mongo\\w*|login|influx|cqlsh|mydumper|rabbitmqadmin|x?freerdp|rdesktop",
     VALUE_OF("-p|/p:")},
    {"(?:redis|valkey|keydb)-(?:cli|benchmark)|memtier_benchmark", VALUE_OF("-a")},
    {"sqlcmd|bcp|isql|ipmitool|(?:un)?zip|mosquitto_\\w+", VALUE_OF("-P")},
    {"ldap\\w+", VALUE_OF("-w")},
    {"openssl", VALUE_OF("-[kK](?![a-z])")},
    {"ssh-keygen", VALUE_OF("-[NP]")},
    {"snmp\\w+", VALUE_OF("-[cAX]")},
    {"curl", VALUE_OF("-b")},
    {"curl|https?|ab|etcdctl", PASSWORD_IN("-[a-zA-Z]*[uUaA]|--(?:proxy-)?user", ":")},
    {"smbclient|rpcclient|net", PASSWORD_IN("-U|--user", "%")},
    {"sqlplus|rman|sqlldr|(?:exp|imp)(?:dp)?", "\\x1f[\\w=]+/([^@]+)"},
    {"htpasswd|rabbitmqctl", "^[^-/][^/]*\\x1f([^-].*)"},
};

static struct {
    GRegex *secret_name, *harmless_name, *setting, *word;
    GRegex *embedded[G_N_ELEMENTS(embedded_patterns)];
    GRegex *programs[G_N_ELEMENTS(clients)], *options[G_N_ELEMENTS(clients)];
} compiled;

static GRegex *compile(const char *pattern, GRegexCompileFlags flags)
{
    return g_regex_new(pattern, flags | G_REGEX_RAW | G_REGEX_DOTALL, 0, NULL);
}

static void *compile_all(G_GNUC_UNUSED void *unused)
{
    compiled.secret_name = compile(SECRET_WORD NAME_REST "$", G_REGEX_CASELESS);
    compiled.harmless_name = compile(HARMLESS_NAME, G_REGEX_CASELESS);
    compiled.setting = compile(EMBEDDED_SETTING, G_REGEX_CASELESS);
    compiled.word =
        compile("(?:'[^']*+'?|\"(?:\\\\.|[^\"\\\\]++)*+\"?|\\\\.|[^\\s'\"\\\\]++)++", 0);
    for (size_t i = 0; i < G_N_ELEMENTS(embedded_patterns); i++)
        compiled.embedded[i] = compile(embedded_patterns[i], G_REGEX_CASELESS);
    for (size_t i = 0; i < G_N_ELEMENTS(clients); i++) {
        g_autofree char *program = g_strdup_printf("(?:^|/)(?:%s)$", clients[i].programs);
        compiled.programs[i] = compile(program, 0);
        compiled.options[i] = compile(clients[i].pattern, 0);
    }
    return NULL;
}

/* A part of the command, and which of its bytes are to be masked. */
struct piece {
    const char *text;
    bool *hidden;
    size_t length;
};

static struct piece part_of(struct piece piece, size_t start, size_t end)
{
    return (struct piece){piece.text + start, piece.hidden + start, end - start};
}

static void hide(struct piece piece)
{
    memset(piece.hidden, true, piece.length);
}

static bool matches(const GRegex *regex, struct piece piece, size_t from, GMatchInfo **match)
{
    return g_regex_match_full(regex, piece.text, (gssize)piece.length, (int)from, 0, match, NULL);
}

static struct piece group_of(struct piece piece, const GMatchInfo *match, int group)
{
    int start = 0, end = 0;
    g_match_info_fetch_pos(match, group, &start, &end);
    return part_of(piece, (size_t)start, (size_t)end);
}

static bool is_secret_name(struct piece name)
{
    return matches(compiled.secret_name, name, 0, NULL) &&
           !matches(compiled.harmless_name, name, 0, NULL);
}

static void hide_embedded(struct piece command)
{
    for (size_t i = 0; i < G_N_ELEMENTS(compiled.embedded); i++) {
        g_autoptr(GMatchInfo) match = NULL;
        for (bool more = matches(compiled.embedded[i], command, 0, &match); more;
             more = g_match_info_next(match, NULL))
            hide(group_of(command, match, 1));
    }
    /* Each search starts at the last value, which may be a setting too: --env=PASSWORD=x. */
    for (size_t from = 0;;) {
        g_autoptr(GMatchInfo) match = NULL;
        if (!matches(compiled.setting, command, from, &match))
            return;
        struct piece value = group_of(command, match, 2);
        if (is_secret_name(group_of(command, match, 1)))
            hide(value);
        from = (size_t)(value.text - command.text);
    }
}

/* What has been seen of one list of arguments. */
struct arguments {
    struct piece previous;
    bool is_setting; /* the word "set" has come, as in `aws configure set NAME VALUE` */
    bool runs[G_N_ELEMENTS(clients)];
};

static void hide_client_option(const struct arguments *seen, size_t client, struct piece word)
{
    g_autofree char *pair = g_strdup_printf("%.*s\x1f%.*s", (int)seen->previous.length,
                                            seen->previous.text, (int)word.length, word.text);
    g_autoptr(GMatchInfo) match = NULL;
    int start, end, skipped = (int)seen->previous.length + 1;
    if (g_regex_match(compiled.options[client], pair, 0, &match) &&
        g_match_info_fetch_pos(match, 1, &start, &end) && start >= skipped)
        hide(part_of(word, (size_t)(start - skipped), (size_t)(end - skipped)));
}

/* After --password, a word that starts with two dashes is the next option. */
static bool follows_secret_name(const struct arguments *seen, struct piece word)
{
    struct piece name = seen->previous;
    return name.length > 0 && (name.text[0] == '-' || seen->is_setting) &&
           memchr(name.text, '=', name.length) == NULL && is_secret_name(name) &&
           strncmp(word.text, "--", 2) != 0;
}

static void take_line(struct piece line, int depth);

static void take_argument(struct arguments *seen, struct piece word, int depth)
{
    const char *equals = memchr(word.text, '=', word.length);
    size_t name_length = equals != NULL ? (size_t)(equals - word.text) : 0;
    if (follows_secret_name(seen, word))
        hide(word);
    else if (memchr(word.text, ' ', name_length) == NULL &&
             is_secret_name(part_of(word, 0, name_length)))
        hide(part_of(word, name_length + 1, word.length));
    else if (depth < MAX_NESTING && memchr(word.text, ' ', word.length) != NULL)
        take_line(word, depth + 1);
    for (size_t i = 0; i < G_N_ELEMENTS(clients); i++) {
        if (seen->runs[i])
            hide_client_option(seen, i, word);
        else if (word.text[0] != '-')
            seen->runs[i] = matches(compiled.programs[i], word, 0, NULL);
    }
    seen->is_setting |= word.length == 3 && g_ascii_strncasecmp(word.text, "set", 3) == 0;
    seen->previous = word;
}

static void take_line(struct piece line, int depth)
{
    struct arguments seen = {.previous = part_of(line, 0, 0)};
    g_autoptr(GMatchInfo) match = NULL;
    for (bool more = matches(compiled.word, line, 0, &match); more;
         more = g_match_info_next(match, NULL)) {
        struct piece word = group_of(line, match, 0);
        bool quoted = word.length >= 2 && strchr("'\"", word.text[0]) != NULL &&
                      word.text[word.length - 1] == word.text[0];
        take_argument(&seen, quoted ? part_of(word, 1, word.length - 1) : word, depth);
    }
}

static void take_arguments(struct piece command)
{
    struct arguments seen = {.previous = part_of(command, 0, 0)};
    for (size_t start = 0, end; start < command.length; start = end + 1) {
        end = start + strcspn(command.text + start, "\x1f");
        take_argument(&seen, part_of(command, start, end), 0);
    }
}

char *credentials_mask(const char *command, char separator)
{
    static GOnce once = G_ONCE_INIT;
    if (command == NULL)
        return NULL;
    g_once(&once, compile_all, NULL);
    g_autofree char *text = g_strdup(command);
    g_autofree bool *hidden = g_new0(bool, strlen(text) + 1);
    struct piece whole = {text, hidden, strlen(text)};
    if (separator == ' ') {
        take_line(whole, 0);
    } else {
        g_strdelimit(text, (char[]){separator, '\0'}, '\x1f');
        take_arguments(whole);
    }
    hide_embedded(whole);

    GString *masked = g_string_sized_new(whole.length);
    for (size_t i = 0; i < whole.length; i++) {
        if (!hidden[i])
            g_string_append_c(masked, text[i] == '\x1f' ? ' ' : text[i]);
        else if (i == 0 || !hidden[i - 1])
            g_string_append(masked, "***");
    }
    return g_string_free(masked, FALSE);
}
