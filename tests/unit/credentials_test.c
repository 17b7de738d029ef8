/* common/base/credentials.c: the ways in which people pass secrets, and what only looks like one.
 */
#include "common/base/credentials.h"

#include <glib.h>

/* Arguments are joined by |, and each credential stands between « and ». */
static const char *const commands[] = {
    "app|--password=«hunter2»|--port=80",
    "app|--password|«correct horse»|input.txt",
    "app|--db-password=«correct horse»|input.txt",
    "app|-token|«abc»|-v",
    "app|--api_key|«abc»|--clientSecret=«d»|--authToken|«e»",
    "env|PGPASSWORD=«a b»|SECRET_KEY_BASE=«c»|STRIPE_KEY=«d»|DB_PASS=«e»|psql",
    "java|-Dspring.datasource.password=«abc»|-jar|app.jar",
    "docker|run|--env=DB_PASSWORD=«abc»|-e|TOKEN=«d»|-p|80:80|app:1@sha256:abcdef",
    "docker|login|-u|me|-p|«abc»",
    "helm|--set|a.b=1,db.password=«abc»",
    "psql|postgres://me:«p@ss/word»@db:5432/app",
    "app|redis://:«abc»@cache|amqp://me:«d»@queue",
    "git|clone|https://«0123456789abcdef0123»@example.com/a.git",
    "app|-database|me:«abc»@tcp(db:3306)/app",
    "psql|host=db password=«abc» dbname=app",
    "app|Server=db;User Id=me;Pwd=«abc»;Pooling=true",
    "app|jdbc:mysql://db/app?user=me&password=«abc»&ssl=true",
    "curl|https://example.com/?a=1&key=«abc»&X-Amz-Signature=«d»",
    "curl|-H|Authorization: Bearer «abc»|-H|X-Api-Key: «d»|-H|Cookie: «a=b; c=d»|example.com",
    "http|example.com|X-Auth-Token:«abc»",
    "curl|-su|me:«abc»|--user=me:«d»|example.com",
    "curl|-d|{\"user\":\"me\",\"password\":\"«a b»\",\"n\":1}",
    "/usr/bin/mysqldump|-uroot|-p«abc»|-P3306|app",
    "mysql|-e|CREATE USER me IDENTIFIED BY '«abc»'",
    "sshpass|-p|«abc»|ssh|host",
    "redis-cli|-p|6379|-a|«abc»|ping",
    "redis-server|--requirepass|«abc»|--masterauth|«d»",
    "openssl|rsa|-passin|«pass:abc»|-key|a.pem",
    "keytool|-storepass|«abc»",
    "ldapsearch|-w|«abc»",
    "smbclient|-U|me%«abc»",
    "sqlplus|me/«abc»@db",
    "aws|configure|set|aws_secret_access_key|«abc»",
    "app|«ghp_0123456789abcdefghij»|«eyJhbGciOiJIUzI1NiJ9.e30.abc»",
    "sh|-c|mysql -p«abc» app && app --token '«a b»' && PASSWORD=«c» app",
    "ssh|host|sh -c 'app --password «abc» x'",
    "app|--password=«\xff\xfe»",

    "app|--password-file|/run/secret|--password-stdin|x|--token-ttl=60|--no-password|db",
    "app|--max-tokens|100|--tokenizer|bpe|--author|me|--bypass|cache|--passes=2",
    "mysql|--password|--host=db|-p|app",
    "env|PWD=/src|sort|--key=2|-p|80|-u|a:b",
    "git|clone|git@example.com:a/b.git|https://me@example.com:8080/@scope/a",
    "pytest|-k|test_password|tests/test_token.py::test_secret|tests/auth",
    "",
};

static char *replaced(const char *text, const char *pattern, const char *replacement)
{
    g_autoptr(GRegex) regex = g_regex_new(pattern, G_REGEX_RAW, 0, NULL);
    return g_regex_replace_literal(regex, text, -1, 0, replacement, 0, NULL);
}

static void test_commands(void)
{
    for (size_t i = 0; i < G_N_ELEMENTS(commands); i++) {
        g_autofree char *given = replaced(commands[i], "«|»", "");
        g_autofree char *wanted = g_strdelimit(replaced(commands[i], "«.*?»", "***"), "|", ' ');
        g_autofree char *masked = credentials_mask(given, '|');
        g_assert_cmpstr(masked, ==, wanted);
    }
}

static void test_a_shell_line(void)
{
    g_autofree char *masked = credentials_mask("app '--password=a b' --token \"c d\" e", ' ');
    g_assert_cmpstr(masked, ==, "app '--password=***' --token \"***\" e");
}

int main(int count, char **words)
{
    g_test_init(&count, &words, NULL);
    g_test_add_func("/credentials/commands", test_commands);
    g_test_add_func("/credentials/shell-line", test_a_shell_line);
    return g_test_run();
}
