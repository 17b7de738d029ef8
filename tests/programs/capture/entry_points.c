/* Calls an allocator's functions by name. Usage: entry_points NAME:ARGUMENTS...
 * ARGUMENTS has a letter for each; see argument(). The one in place i asks for 500 + 2i bytes. A
 * name after "-" frees a block, and one after "+" allocates in a heap that is then destroyed. */
#define _GNU_SOURCE
#include "scenarios/scenario.h"
#include <dlfcn.h>

typedef void *function(size_t, size_t, size_t, size_t, size_t, size_t);

static void *volatile sink;
static void *heap;

static void *call(const char *name, const size_t *a)
{
    function *found = dlsym(RTLD_DEFAULT, name);
    require(found != NULL, name);
    return found(a[0], a[1], a[2], a[3], a[4], a[5]);
}

static size_t argument(char letter, size_t size)
{
    static char text[4096];
    static void *out;
    switch (letter) {
    case 'h':
        return (size_t)(heap = call("mi_heap_new", (size_t[6]){0}));
    case 't':
        return (size_t)call("mi_theap_get_default", (size_t[6]){0});
    case 'p':
        return (size_t)malloc(64);
    case 'm':
        return (size_t)call("mi_malloc", (size_t[6]){64});
    case 'P':
        out = malloc(64);
        return (size_t)&out;
    case 'o':
        return (size_t)&out;
    case 'x':
        memset(text, 'x', size - 1);
        return (size_t)text;
    case 's':
        return size;
    case 'n':
        return 2;
    case 'a':
        return 64;
    default:
        return 0;
    }
}

static NOINLINE void leak_by_name(char *word, size_t size)
{
    size_t arguments[6] = {0};
    char *letters = strchr(word, ':');
    *letters++ = '\0';
    for (size_t i = 0; letters[i] != '\0'; i++)
        arguments[i] = argument(letters[i], strchr(letters, 'n') ? size / 2 : size);
    sink = call(word + strspn(word, "+-"), arguments);
    if (word[0] == '+')
        call("mi_heap_destroy", (size_t[6]){(size_t)heap});
}

int main(int argc, char **argv)
{
    for (int i = 1; i < argc; i++)
        leak_by_name(argv[i], 500 + 2 * (size_t)(i - 1));
    return 0;
}
