/* Finds where a value stands in a JSON text, which jansson forgets once it has parsed it. */
#ifndef ANALYZER_GATE_JSON_LINE_H
#define ANALYZER_GATE_JSON_LINE_H

/* The line, from 1, of a member of the object that `text` holds; or, if `index` is not negative,
 * of that element of the member's array. `text` is valid JSON. An absent key gives line 1. */
int json_line_of(const char *text, const char *key, int index);

#endif
