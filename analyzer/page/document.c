#include "analyzer/page/document.h"

#include <string.h>

#include "analyzer/store/resources.h"

#define WEB "analyzer/web/"
#define MAIN_MODULE WEB "js/main.js"

static void append_files(GString *out, const char *folder, const char *suffix)
{
    for (const struct resource *file = resources; file->name != NULL; file++) {
        if (g_str_has_prefix(file->name, folder) && g_str_has_suffix(file->name, suffix) &&
            strcmp(file->name, MAIN_MODULE) != 0)
            g_string_append_printf(out, "%s\n", file->data);
    }
}

static char *joined_script(void)
{
    g_autoptr(GString) script = g_string_new("/*\n");
    g_autoptr(GRegex) imports = g_regex_new("^import [^;]*;$", G_REGEX_MULTILINE, 0, NULL);

    append_files(script, WEB "vendor/", "/LICENSE");
    g_string_append(script, "*/\n");
    append_files(script, WEB "vendor/", ".js");
    append_files(script, WEB "js/", ".js");
    g_string_append(script, resource_text(MAIN_MODULE));
    return g_regex_replace_literal(imports, script->str, -1, 0, "", 0, NULL);
}

static char *joined_style(void)
{
    GString *style = g_string_new(NULL);

    append_files(style, WEB "vendor/", ".css");
    append_files(style, WEB "css/", ".css");
    return g_string_free(style, FALSE);
}

static char *hash_of(const char *text)
{
    g_autoptr(GChecksum) checksum = g_checksum_new(G_CHECKSUM_SHA256);
    guint8 digest[32];
    gsize size_bytes = sizeof digest;

    g_checksum_update(checksum, (const guchar *)text, -1);
    g_checksum_get_digest(checksum, digest, &size_bytes);
    return g_base64_encode(digest, size_bytes);
}

/* Puts the element in place of the comment <!--TAG-->, and its hash in place of {TAG-hash}. */
static void insert_code(GString *page, const char *tag, const char *attributes, const char *code)
{
    g_autofree char *hash = hash_of(code);
    g_autofree char *hash_place = g_strdup_printf("{%s-hash}", tag);
    g_autofree char *place = g_strdup_printf("<!--%s-->", tag);
    g_autofree char *element = g_strdup_printf("<%s%s>%s</%s>", tag, attributes, code, tag);

    g_string_replace(page, hash_place, hash, 1);
    g_string_replace(page, place, element, 1);
}

GString *page_document(json_t *parts)
{
    GString *page = g_string_new(resource_text(WEB "page.html"));
    g_autofree char *style = joined_style(), *script = joined_script();
    g_autoptr(GString) data = g_string_new(NULL);
    const char *name;
    json_t *packed;

    json_object_foreach (parts, name, packed) {
        g_string_append_printf(data, "<script type=\"text/plain\" id=\"part-%s\">%s</script>\n",
                               name, json_string_value(packed));
    }
    insert_code(page, "style", "", style);
    insert_code(page, "script", " type=\"module\"", script);
    g_string_replace(page, "<!--parts-->", data->str, 1);
    return page;
}
