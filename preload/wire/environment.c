#include "preload/wire/environment.h"

#include "preload/wire/join.h"
#include "preload/wire/tree.h"

#define PRELOAD_VARIABLE "LD_PRELOAD"

enum { ADDED_ENTRIES = 3 }; /* the preload, the session and the final NULL */

static bool sets(const char *entry, const char *name)
{
    size_t length = strlen(name);
    return strncmp(entry, name, length) == 0 && entry[length] == '=';
}

static size_t count_entries(char *const *environment)
{
    size_t count = 0;
    while (environment != NULL && environment[count] != NULL)
        count++;
    return count;
}

/* The loader obeys the last of several. */
char **environment_find(char *const *environment, const char *name)
{
    for (size_t i = count_entries(environment); i-- > 0;)
        if (sets(environment[i], name))
            return (char **)&environment[i];
    return NULL;
}

static const char *preloads(char *const *environment)
{
    char **entry = environment_find(environment, PRELOAD_VARIABLE);
    return entry != NULL ? *entry + sizeof PRELOAD_VARIABLE : "";
}

size_t environment_bytes(char *const *environment, const char *shim)
{
    return (count_entries(environment) + ADDED_ENTRIES) * sizeof(char *) +
           sizeof PRELOAD_VARIABLE "=:" + strlen(preloads(environment)) +
           (shim != NULL ? strlen(shim) : 0);
}

static bool is_shim(const char *path, size_t length)
{
    const char *slash = memrchr(path, '/', length);
    return strncmp(slash != NULL ? slash + 1 : path, SHIM_STEM, strlen(SHIM_STEM)) == 0;
}

/* Returns whether the list holds anything. */
static bool write_preloads(char *out, const char *old, const char *shim)
{
    char *list = stpcpy(out, PRELOAD_VARIABLE "=");
    char *end = stpcpy(list, shim != NULL ? shim : "");
    while (*(old += strspn(old, " :")) != '\0') {
        size_t length = strcspn(old, " :");
        if (!is_shim(old, length)) {
            if (end != list)
                *end++ = ':';
            end = mempcpy(end, old, length);
        }
        old += length;
    }
    *end = '\0';
    return end != list;
}

char **environment_build(void *buffer, char *const *environment, const char *shim,
                         const char *session)
{
    size_t count = count_entries(environment);
    char **result = buffer, **next = result;
    char *preload = (char *)(result + count + ADDED_ENTRIES);
    for (size_t i = 0; i < count; i++)
        if (!sets(environment[i], PRELOAD_VARIABLE) && !sets(environment[i], SESSION_VARIABLE) &&
            !sets(environment[i], OUTPUT_VARIABLE))
            *next++ = environment[i];
    if (write_preloads(preload, preloads(environment), shim))
        *next++ = preload;
    if (shim != NULL)
        *next++ = (char *)session;
    *next = NULL;
    return result;
}
