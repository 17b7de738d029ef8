#include "preload/shim/scripts/interpreter.h"

#include "preload/shim/elf/loaded.h"
#include "preload/shim/elf/patch.h"

void (*interpreter_free)(void *);

static const struct link_map *watched_module;
static struct binding watched;

static const struct interpreter *const interpreters[] = {&python_interpreter, &ruby_interpreter,
                                                         &perl_interpreter, &php_interpreter, NULL};

const struct interpreter *interpreter_find(struct join_request *description)
{
    for (size_t i = 0; interpreters[i] != NULL; i++) {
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

static const struct link_map *_Atomic adopted_module;
static const struct interpreter *_Atomic adopted;
static const void *_Atomic adopted_address;

/* dlclose withdraws every address until the module is gone and forgotten. */
static bool walk_adopted(struct script_frames *found, bool resized)
{
    const struct interpreter *present = can_read(adopted_address, 1) ? adopted : NULL;
    return present != NULL && present->walk(found, resized);
}

/* What the module's calls of free reach. That may not be the program's own, under RTLD_DEEPBIND.
 * NULL until the loader has bound them, which it may put off until the first. */
static void *free_of(const struct link_map *module)
{
    void *bound = NULL;
    patch_imports(module, &(struct binding){"free", NULL, &bound}, 1);
    return extent_contains(loaded_extent(module), (uintptr_t)bound) ? NULL : bound;
}

static const struct interpreter *kind_of(const struct link_map *module)
{
    for (size_t i = 0; interpreters[i] != NULL; i++)
        if (dynamic_find_in(module, interpreters[i]->sign).module != NULL)
            return interpreters[i];
    return NULL;
}

static void redirect_watched(void *original_free)
{
    interpreter_free = (void (*)(void *))original_free;
    patch_imports(watched_module, &watched, 1);
}

const struct interpreter *interpreter_adopt(const struct link_map *module,
                                            struct join_request *description)
{
    static struct interpreter stand_in = {.walk = walk_adopted};
    const struct interpreter *found = adopted_module == NULL ? kind_of(module) : NULL;
    void *original_free = found != NULL ? free_of(module) : NULL;
    if (original_free == NULL)
        return NULL;
    bool is_known = found->accept(module, description);
    adopted_module = description->interpreter[0] != '\0' ? module : NULL;
    if (!is_known)
        return NULL;
    if (watched_module != NULL) {
        patch_begin();
        redirect_watched(original_free);
        patch_end();
        watched_module = NULL; /* it may be gone by the next attach */
    }
    readable_prepare();
    stand_in.language = found->language;
    stand_in.describe = found->describe;
    stand_in.is_as_seen = found->is_as_seen;
    adopted_address = module->l_ld;
    adopted = found;
    return &stand_in;
}

void interpreter_unloaded(const void *module)
{
    if (module == NULL || module == adopted_module) {
        adopted = NULL;
        adopted_module = NULL;
    }
}

bool interpreter_import(const struct link_map *module, const struct import *imports, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        struct definition own = dynamic_find_in(module, imports[i].name);
        if (own.module == NULL)
            return false;
        /* The executable may have taken a copy of a variable, which is then the one in use. */
        struct definition copy = dynamic_find_in(_r_debug.r_map, imports[i].name);
        void *address = copy.module != NULL ? copy.address : own.address;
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
    return *rest == '\0' || *rest == ' ' || *rest == '+' || *rest == ',' ? minor : -1;
}

void interpreter_watch(const struct link_map *module, const char *function, void *hook)
{
    watched_module = module;
    watched = (struct binding){function, hook, NULL};
}

void interpreter_redirect(void)
{
    if (watched_module != NULL)
        redirect_watched(dynamic_find_first("free").address);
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
