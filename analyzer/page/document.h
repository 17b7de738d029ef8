/* Joins the files of analyzer/web and the page's data into one HTML document.
 *
 * The modules of analyzer/web/js become one script, less their import statements, with main.js
 * last. So top-level names are unique across them, and only main.js may use another module's
 * constants as it loads.
 * The Content-Security-Policy admits that script and the style sheet by their hashes, and forbids
 * every request.
 */
#ifndef ANALYZER_PAGE_DOCUMENT_H
#define ANALYZER_PAGE_DOCUMENT_H

#include "analyzer/query/json.h"

/* `parts` is what page_contents() gives. The caller frees the result. */
GString *page_document(json_t *parts);

#endif
