#include "preload/shim/scripts/interpreter.h"

#include "preload/shim/elf/patch.h"

void (*interpreter_free)(void *);

static const struct link_map *watched_module;
static void (*free_hook)(void *);

const struct interpreter *interpreter_find(struct join_request *description)
{
    const struct interpreter *found = python_find(description);
    if (found == NULL)
        found = ruby_find(description);
    if (found == NULL)
        found = perl_find(description);
    description->language = found != NULL ? found->language : TRACE_LANGUAGE_NONE;
    return found;
}

bool interpreter_import(const struct link_map *module, const struct import *imports, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (dynamic_find_in(module, imports[i].name).module == NULL)
            return false;
        /* The executable may have taken a copy of a variable, which is then the one in use. */
        void *address = dynamic_find_first(imports[i].name).address;
        memcpy(imports[i].address, &address, sizeof address);
    }
    return true;
}

void interpreter_watch_free(const struct link_map *module, void (*hook)(void *))
{
    watched_module = module;
    free_hook = hook;
}

void interpreter_redirect(void)
{
    if (watched_module == NULL)
        return;
    interpreter_free = (void (*)(void *))dynamic_find_first("free").address;
    patch_imports(watched_module, &(struct binding){"free", (void *)free_hook, NULL}, 1);
}

void place_append(struct ring_script_place *place, const char *text, size_t size)
{
    size_t limit = strnlen(place->names, place->name_bytes) < place->name_bytes
                       ? sizeof place->names - 1
                       : SCRIPT_NAME_BYTES - 1;
    size = strnlen(text, size < limit - place->name_bytes ? size : limit - place->name_bytes);
    memcpy(place->names + place->name_bytes, text, size);
    place->name_bytes += (uint32_t)size;
}

void place_end_name(struct ring_script_place *place)
{
    place->names[place->name_bytes++] = '\0';
}
