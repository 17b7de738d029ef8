#include "preload/shim/elf/moved.h"

#include <errno.h>
#include <pthread.h>

#include "preload/shim/elf/dynamic.h"

#define MOVED(X) \
    X(int, pthread_key_create, ENOSYS, (pthread_key_t * key, void (*destroy)(void *)), \
      (key, destroy)) \
    X(void *, pthread_getspecific, NULL, (pthread_key_t key), (key)) \
    X(int, pthread_setspecific, ENOSYS, (pthread_key_t key, const void *value), (key, value)) \
    X(int, pthread_attr_getstack, ENOSYS, \
      (const pthread_attr_t *attributes, void **start, size_t *size), (attributes, start, size))

/* NOLINTBEGIN(bugprone-macro-parentheses): these are lists of parameters */
#define DEFINE(type, name, failure, parameters, arguments) \
    static __typeof__(name) *real_##name; \
    type name parameters \
    { \
        return real_##name != NULL ? real_##name arguments : failure; \
    }
/* NOLINTEND(bugprone-macro-parentheses) */
#define FIND(type, name, ...) real_##name = find(#name);

MOVED(DEFINE)

static void *find(const char *name)
{
    void *function = NULL;
    for (size_t i = 0; function == NULL && glibc_modules[i] != NULL; i++)
        function = dynamic_find_in(glibc_modules[i], name).address;
    return function;
}

void moved_prepare(void)
{
    MOVED(FIND)
}
