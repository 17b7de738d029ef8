/* The ends of a process image: exec and _exit. Every way to either in libc ends in these stubs.
 * They may run in a vfork child, on a small stack, or in a signal handler. */
#include <alloca.h>
#include <signal.h>
#include <unistd.h>

#include "preload/shim/elf/patch.h"
#include "preload/shim/events/emit.h"
#include "preload/shim/events/memory.h"
#include "preload/shim/hooks/hooks.h"
#include "preload/wire/environment.h"
#include "preload/wire/executable.h"
#include "preload/wire/sys.h"
#include "preload/wire/tree.h"

enum { MAX_ENVIRONMENT_ON_STACK = 8 << 10, EXIT_PATIENCE_MS = 10000 };

struct exec_call {
    int folder_fd;
    const char *path;
    char *const *arguments;
    int flags;
};

/* Holds an environment too large for the stack. A vfork child leaves it behind in its parent, so it
 * is kept for the next exec. */
struct buffer {
    struct buffer *next;
    size_t bytes;
    _Atomic int in_use;
    char *contents[];
};

static const char *shim32_path, *shim64_path;
static struct buffer *buffers;
static int exit_status;

static long call_kernel(const struct exec_call *call, char *const *environment)
{
    if (call->folder_fd == AT_FDCWD && call->flags == 0)
        return SYS(execve, call->path, call->arguments, environment);
    return SYS(execveat, call->folder_fd, call->path, call->arguments, environment, call->flags);
}

static void announce(bool starting, const char *path)
{
    if (process.image == NULL)
        return;
    if (!session_is_own())
        session_announce(starting ? JOIN_SPAWNING : JOIN_SPAWN_FAILED, path);
    else if (starting)
        emit_request(RING_EXEC, path, strnlen(path, RING_MAX_TEXT_BYTES));
    else
        emit_request(RING_EXEC_FAILED, NULL, 0);
}

static long announce_and_call(const struct exec_call *call, char *const *environment)
{
    announce(true, call->path);
    long result = call_kernel(call, environment);
    announce(false, call->path);
    return result;
}

/* The program may itself be starting a recording, as fragtrace's own tests do. */
static bool names_another_recording(char *const *environment)
{
    char **output = environment_find(environment, OUTPUT_VARIABLE);
    char **session = environment_find(environment, SESSION_VARIABLE);
    if (output != NULL)
        return session_origin() == NULL || strcmp(*output, session_origin()) != 0;
    return session != NULL && strcmp(*session, session_assignment()) != 0;
}

/* NULL where preloading would only make the loader complain. A static program gets the variables
 * all the same, for the sake of its children. */
static const char *choose_shim(struct executable program)
{
    const char *shim = program.pointer_bytes == 4 ? shim32_path : shim64_path;
    bool usable = process.image != NULL && program.kind != EXECUTABLE_PRIVILEGED &&
                  program.kind != EXECUTABLE_FOREIGN && preloadable(shim) &&
                  SYS(faccessat, AT_FDCWD, shim, R_OK) == 0;
    return usable ? shim : NULL;
}

static struct buffer *borrow_buffer(size_t size)
{
    process_lock();
    struct buffer *buffer = buffers;
    while (buffer != NULL && (buffer->in_use || buffer->bytes < size))
        buffer = buffer->next;
    if (buffer == NULL && (buffer = tracer_map(sizeof *buffer + 2 * size)) != NULL) {
        *buffer = (struct buffer){.next = buffers, .bytes = 2 * size};
        buffers = buffer;
    }
    if (buffer != NULL)
        buffer->in_use = 1;
    process_unlock();
    return buffer;
}

static long call_with_large_environment(const struct exec_call *call, char *const *environment,
                                        const char *shim, size_t size)
{
    struct buffer *buffer = borrow_buffer(size);
    if (buffer == NULL)
        return announce_and_call(call, environment);
    /* The kernel clears this word when the child has left its parent's memory. */
    bool in_parent = !session_is_own();
    if (in_parent)
        SYS(set_tid_address, &buffer->in_use);
    long result = announce_and_call(
        call, environment_build(buffer->contents, environment, shim, session_assignment()));
    if (in_parent)
        SYS(set_tid_address, NULL);
    buffer->in_use = 0;
    return result;
}

static int execute(const struct exec_call *call, char *const *environment)
{
    session_image();
    if (call->path == NULL || names_another_recording(environment))
        return (int)sys_to_libc(call_kernel(call, environment));
    struct executable program = executable_probe(call->folder_fd, call->path);
    if (program.kind == EXECUTABLE_MISSING)
        return (int)sys_to_libc(call_kernel(call, environment));

    const char *shim = choose_shim(program);
    size_t size = environment_bytes(environment, shim);
    if (size > MAX_ENVIRONMENT_ON_STACK)
        return (int)sys_to_libc(call_with_large_environment(call, environment, shim, size));
    void *space = alloca(size);
    char **changed = environment_build(space, environment, shim, session_assignment());
    return (int)sys_to_libc(announce_and_call(call, changed));
}

static int stub_execve(const char *path, char *const *arguments, char *const *environment)
{
    return execute(&(struct exec_call){AT_FDCWD, path, arguments, 0}, environment);
}

static int stub_execveat(int folder_fd, const char *path, char *const *arguments,
                         char *const *environment, int flags)
{
    return execute(&(struct exec_call){folder_fd, path, arguments, flags}, environment);
}

static int stub_fexecve(int fd, char *const *arguments, char *const *environment)
{
    if (fd < 0 || arguments == NULL || environment == NULL)
        return (int)sys_to_libc(-EINVAL);
    return stub_execveat(fd, "", arguments, environment, AT_EMPTY_PATH);
}

static void await_exit(int signal_number)
{
    static _Atomic uint32_t never_woken;
    (void)signal_number;
    sys_futex_wait(&never_woken, 0, EXIT_PATIENCE_MS);
    sys_exit(exit_status);
}

/* Untraced, other threads would be gone by now. They run on during the last snapshot, among objects
 * that have been destroyed, and their faults must not become the program's status. */
static void outlast_faults(int status)
{
    static const int faults[] = {SIGSEGV, SIGBUS, SIGABRT, SIGILL, SIGFPE, SIGTRAP, SIGPIPE};
    struct sigaction action = {.sa_handler = await_exit, .sa_flags = SA_ONSTACK};
    sigfillset(&action.sa_mask);
    exit_status = status;
    for (size_t i = 0; i < COUNT_OF(faults); i++)
        sigaction(faults[i], &action, NULL);
}

static _Noreturn void stub_exit(int status)
{
    uint64_t body = (uint64_t)status & 0xff;
    if (session_image() != NULL && session_is_own()) {
        outlast_faults(status);
        emit_clear_stack();
        emit_request(RING_EXIT, &body, sizeof body);
    }
    sys_exit(status);
}

bool lifecycle_redirect(const char *shim32, const char *shim64)
{
    static const struct binding stubs[] = {
        {"execve", (void *)stub_execve, NULL},
        {"execveat", (void *)stub_execveat, NULL},
        {"fexecve", (void *)stub_fexecve, NULL},
        {"_exit", (void *)stub_exit, NULL},
    };
    shim32_path = shim32;
    shim64_path = shim64;
    return patch_libc_code(stubs, COUNT_OF(stubs));
}
