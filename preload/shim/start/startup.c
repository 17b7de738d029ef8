#include "preload/shim/start/startup.h"

#include <errno.h>

#include "preload/shim/elf/loaded.h"
#include "preload/shim/elf/moved.h"
#include "preload/shim/elf/patch.h"
#include "preload/shim/events/memory.h"
#include "preload/shim/events/modules.h"
#include "preload/shim/events/session.h"
#include "preload/shim/hooks/allocator.h"
#include "preload/shim/hooks/hooks.h"
#include "preload/shim/hooks/objects.h"
#include "preload/shim/hooks/segments.h"
#include "preload/shim/scripts/interpreter.h"
#include "preload/shim/unwind/verify.h"
#include "preload/wire/attach.h"
#include "preload/wire/environment.h"

extern void *__libc_stack_end;

bool shim_started;
static struct install install;

/* `environ` is not set yet. The kernel put argc, the arguments and the environment on the stack. */
static char **initial_environment(void)
{
    uintptr_t *argc = __libc_stack_end;
    return (char **)(argc + 1 + *argc + 1);
}

static bool redirect_stubs(void)
{
    bool all = segments_redirect();
    all &= system_v_redirect();
    all &= locking_redirect();
    all &= lifecycle_redirect(install.shim32, install.shim64);
    return all;
}

void shim_rebind(const struct join_request *description)
{
    if (!program_has_malloc && !(description->flags & TRACE_PROCESS_BLOCKS_HIDDEN)) {
        exports_redirect();
        libc_blocks_redirect();
        operators_redirect();
        extensions_redirect();
    }
    interpreter_redirect();
    threads_redirect();
    resources_redirect();
}

/* Begins patching. Returns the interpreter whose frames can be read, if there is one. */
static const struct interpreter *prepare(struct join_request *description)
{
    dynamic_prepare();
    loaded_prepare();
    moved_prepare();
    patch_begin();
    patch_imports_to_libc(shim_module);
    install_locate(&install,
                   shim_module->l_name + (shim_is_injected ? strlen(ATTACH_PATH_PREFIX) : 0));
    allocator_find(description);
    segments_find();
    modules_prepare();
    if (!(description->flags & TRACE_PROCESS_BLOCKS_HIDDEN))
        modules_follow_loader();
    rule_memory_source = tracer_map;
    if (redirect_stubs())
        return interpreter_find(description);
    /* An interpreter's state is safe to read only while every unmapping is seen. */
    description->flags |= TRACE_PROCESS_WRAPPERS_ONLY;
    return NULL;
}

/* The program has one thread and has run none of its code, so patching cannot race. */
static void start_preloaded(struct join_request *description, const struct interpreter *found)
{
    char **environment = initial_environment();
    if (environment_find(environment, "FRAGTRACE_VERIFY_STACKS") != NULL)
        verify_prepare();
    shim_rebind(description);
    go_exit_redirect();
    patch_end();
    join_recording(environment, install.recorder, description);
    interpreters_follow(found, description);
    if (description->language == TRACE_LANGUAGE_PYTHON && session_membership()->object_rate != 0)
        objects_watch(session_membership()->object_rate);
}

__attribute__((constructor)) void shim_start(void)
{
    if (shim_started)
        return;
    shim_started = true;
    int saved_errno = errno;
    struct join_request description = {
        .version = CONTROL_VERSION, .kind = JOIN_IMAGE, .pointer_bytes = sizeof(void *)};
    const struct interpreter *found = prepare(&description);
    if (shim_is_injected)
        injected_prepare(&description, found);
    else
        start_preloaded(&description, found);
    errno = saved_errno;
}

/* AddressSanitizer refuses to start unless its library comes first, or is told not to mind. */
EXPORT const char *__asan_default_options(void);

const char *__asan_default_options(void)
{
    return "verify_asan_link_order=0";
}
