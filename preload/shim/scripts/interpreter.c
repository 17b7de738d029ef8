#include "preload/shim/scripts/interpreter.h"

#include "preload/shim/elf/patch.h"

void (*interpreter_free)(void *);

static const struct link_map *watched_module;
static void (*free_hook)(void *);

static const struct interpreter *const interpreters[] = {&python_interpreter, &ruby_interpreter,
                                                         &perl_interpreter};

const struct interpreter *interpreter_find(struct join_request *description)
{
    for (size_t i = 0; i < COUNT_OF(interpreters); i++) {
        const struct interpreter *found = interpreters[i];
        const struct link_map *module = dynamic_find_first(found->sign).module;
        if (module == NULL || !found->accept(module, description))
            continue;
        description->language = found->language;
        readable_prepare();
        return found;
    }
    return NULL;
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
    return sizeof(void *) == 8;
}

int released_minor(const char *version, char major)
{
    if (version[0] != major || version[1] != '.')
        return -1;
    const char *rest = version + 2;
    int minor = 0;
    /* Not strtol, for which newer headers pick a symbol of glibc 2.38. */
    for (; *rest >= '0' && *rest <= '9' && minor < 1000; rest++)
        minor = minor * 10 + (*rest - '0');
    rest += strspn(rest, ".0123456789");
    return *rest == '\0' || *rest == ' ' || *rest == '+' || *rest == '-' ? minor : -1;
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

bool place_append(struct ring_script_place *place, const char *text, size_t size)
{
    size_t limit = strnlen(place->names, place->name_bytes) < place->name_bytes
                       ? sizeof place->names - 1
                       : SCRIPT_NAME_BYTES - 1;
    for (size_t i = 0; i < size && place->name_bytes < limit; i++) {
        if ((i == 0 || (uintptr_t)(text + i) % READABLE_GRANULE_BYTES == 0) &&
            !can_read(text + i, 1))
            return false;
        char byte = FIELD_AT(char, text, i);
        if (byte == '\0')
            break;
        place->names[place->name_bytes++] = byte;
    }
    return true;
}

void place_end_name(struct ring_script_place *place)
{
    place->names[place->name_bytes++] = '\0';
}
