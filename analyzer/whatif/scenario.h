/* A configuration to replay under: an allocator and its settings.
 *
 * Its name spells it out, as in "glibc+arena_max=2+trim". */
#ifndef ANALYZER_WHATIF_SCENARIO_H
#define ANALYZER_WHATIF_SCENARIO_H

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

struct scenario {
    GString *name;
    const char *allocator; /* its well-known name; NULL for a user's library */
    char *library;         /* to preload; NULL for glibc */
    const char *fallback;  /* to preload if that is not installed; or NULL */
    const char *package;   /* that has the library; or NULL */
    char **settings;       /* NAME=VALUE; ends with NULL */
    unsigned flags;        /* enum replay_flags */
    char *isolated;        /* the function that REPLAY_ISOLATE is for */
    bool requested;        /* the user named it, so it must not be left out */
    bool original;         /* the recorded configuration */
};

/* The scenarios that run when the user names none. Ends with NULL. */
extern const char *const default_scenarios[];

struct scenario *scenario_parse(const char *name, GError **error);

/* The configuration that `processes` gives, or NULL if its allocator is not a well-known one. A
 * trace may come from anywhere, so nothing but an allocator's settings is taken from it. */
struct scenario *scenario_recorded(const char *allocator, const char *settings);

/* `library` is a path, or a name for the loader to search for. */
struct scenario *scenario_of_library(const char *library, GError **error);

/* The copy is neither requested nor original. */
struct scenario *scenario_copy(const struct scenario *scenario);
void scenario_free(void *scenario);

/* Each also extends the name. `assignment` is NAME=VALUE. */
bool scenario_add_setting(struct scenario *scenario, const char *assignment, GError **error);
void scenario_isolate(struct scenario *scenario, const char *function);

/* Changes to the fallback library, if there is one. */
bool scenario_fall_back(struct scenario *scenario);
/* False if its library and the one at `path`, which may be NULL, differ in their major versions. */
bool scenario_has_version(const struct scenario *scenario, const char *path);
/* If it uses that allocator, tries the version at `path` first. That file is never loaded. */
void scenario_prefer_version(struct scenario *scenario, const char *allocator, const char *path);

/* The most arenas that its settings allow; 0 if they set no limit. */
uint64_t scenario_arena_limit(const struct scenario *scenario);

/* A new phrase that says how to run a program this way. Not made safe. */
char *scenario_how(const struct scenario *scenario);

#endif
