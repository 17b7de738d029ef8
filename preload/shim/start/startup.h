/* Starts the shim. It is linked to be initialised before every other module, libc included, and
 * the exports start it themselves if something calls them even earlier. */
#ifndef PRELOAD_SHIM_START_STARTUP_H
#define PRELOAD_SHIM_START_STARTUP_H

#include <linux/limits.h>

#include "preload/wire/compiler.h"
#include "preload/wire/join.h"

/* Where the shim's companions are. The shim for the other pointer size may not exist. */
struct install {
    char recorder[PATH_MAX], shim64[PATH_MAX], shim32[PATH_MAX];
};

/* Fills a zeroed `install`, before the program can change its working folder. */
void install_locate(struct install *install, const char *shim_path);

/* Rebinds to the exports the malloc family of an allocator that was preloaded ahead of the shim. */
void exports_redirect(void);

/* Joins the recording that the environment names, or runs `recorder` to start one. Before that, it
 * hooks any allocator that the recorder finds in the executable, and updates `description`. */
void join_recording(char **environment, const char *recorder, struct join_request *description);

/* Rebinds every symbol that has a hook; see patch_begin. */
void shim_rebind(const struct join_request *description);

/* Called after joining. `found` is what interpreter_find gave. */
struct interpreter;
void interpreters_follow(const struct interpreter *found, const struct join_request *description);

/* For an injected shim: ends patching, and makes ready for `fragtrace attach`. */
void injected_prepare(const struct join_request *description, const struct interpreter *found);

extern bool shim_started;

void shim_start(void);

ALWAYS_INLINE void ensure_started(void)
{
    if (UNLIKELY(!shim_started))
        shim_start();
}

#endif
