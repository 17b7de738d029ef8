#include "preload/recorder/launch/command.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "common/base/error.h"
#include "common/base/install.h"
#include "preload/wire/arch/machine.h"
#include "preload/wire/environment.h"
#include "preload/wire/executable.h"
#include "preload/wire/join.h"
#include "preload/wire/tree.h"

static bool is_runnable(const char *path)
{
    return !g_file_test(path, G_FILE_TEST_IS_DIR) && access(path, X_OK) == 0;
}

/* As a shell does: the first that can be run, else the first that exists, else NULL. */
static char *search_path(const char *name)
{
    if (strchr(name, '/') != NULL)
        return g_file_test(name, G_FILE_TEST_EXISTS) ? g_strdup(name) : NULL;
    const char *path = g_getenv("PATH");
    g_auto(GStrv) folders = g_strsplit(path != NULL ? path : "/bin:/usr/bin", ":", -1);
    g_autofree char *existing = NULL;
    for (char **folder = folders; *folder != NULL; folder++) {
        g_autofree char *candidate = g_build_filename(**folder ? *folder : ".", name, NULL);
        if (is_runnable(candidate))
            return g_steal_pointer(&candidate);
        if (existing == NULL && g_file_test(candidate, G_FILE_TEST_IS_REGULAR))
            existing = g_steal_pointer(&candidate);
    }
    return g_steal_pointer(&existing);
}

static const char *objection(enum executable_kind kind)
{
    switch (kind) {
    case EXECUTABLE_DYNAMIC:
        return NULL;
    case EXECUTABLE_STATIC:
        return "is statically linked, so it cannot load the shim; link it dynamically, or run it "
               "and use `fragtrace inspect PID`";
    case EXECUTABLE_PRIVILEGED:
        return "is setuid or setgid, or has file capabilities, so the loader ignores LD_PRELOAD; "
               "trace a copy without those, or run it as its owner";
    default:
        return "is not an " MACHINE_FAMILY
               " program for glibc, so it cannot load the shim; build it against "
               "glibc, or run it and use `fragtrace inspect PID`";
    }
}

/* Other users may pass through the folder, since a descendant may change user and then exec. */
static char *link_to(struct command *command, const char *libraries)
{
    g_autofree char *folder = g_build_filename(
        preloadable(g_get_tmp_dir()) ? g_get_tmp_dir() : "/tmp", "fragtrace-XXXXXX", NULL);
    if (g_mkdtemp_full(folder, 0711) == NULL)
        return NULL;
    g_autofree char *link = g_build_filename(folder, "lib", NULL);
    command->link_folder = g_steal_pointer(&folder);
    return symlink(libraries, link) == 0 ? g_steal_pointer(&link) : NULL;
}

static int find_shim(struct command *command, unsigned pointer_bytes)
{
    g_autoptr(GError) error = NULL;
    g_autofree char *libraries = installed_path("", &error);
    if (libraries == NULL) {
        print_message("%s", error->message);
        return STATUS_CANNOT_TRACE;
    }
    g_autofree char *usable =
        preloadable(libraries) ? g_strdup(libraries) : link_to(command, libraries);
    if (usable == NULL) {
        print_message("LD_PRELOAD cannot hold the path %s, and no link to it could be made: %s; "
                      "set TMPDIR to a folder that you can write to",
                      libraries, g_strerror(errno));
        return STATUS_CANNOT_TRACE;
    }
    const char *name = pointer_bytes == 4 ? SHIM32_PATH : SHIM64_PATH;
    command->shim = g_build_filename(usable, name, NULL);
    if (access(command->shim, R_OK) == 0)
        return 0;
    print_message("the shim %s/%s is missing; %s", libraries, name,
                  pointer_bytes == 4 ? "32-bit programs need a build with gcc-multilib"
                                     : "install fragtrace again");
    return STATUS_CANNOT_TRACE;
}

int command_prepare(struct command *command, char **arguments)
{
    *command = (struct command){.arguments = arguments, .path = search_path(arguments[0])};
    if (command->path == NULL) {
        print_message("%s: command not found; check its name and PATH, or give its path",
                      arguments[0]);
        return STATUS_NOT_FOUND;
    }
    if (!is_runnable(command->path)) {
        print_message(
            "cannot run %s: it is a folder, or lacks permission; name a program, or use chmod +x",
            command->path);
        return STATUS_CANNOT_RUN;
    }
    struct executable program = executable_probe(AT_FDCWD, command->path);
    if (program.kind == EXECUTABLE_MISSING) {
        print_message("cannot run %s: its interpreter is missing; check its first line",
                      command->path);
        return STATUS_NOT_FOUND;
    }
    if (program.pointer_bytes == 4 && CPU_MACHINE_32 == EM_NONE) {
        print_message("cannot trace %s: " NARROW_UNSUPPORTED, command->path);
        return STATUS_CANNOT_TRACE;
    }
    if (objection(program.kind) != NULL) {
        print_message("%s %s", command->path, objection(program.kind));
        return STATUS_CANNOT_TRACE;
    }
    return find_shim(command, program.pointer_bytes);
}

_Noreturn void command_become(const struct command *command, const char *session)
{
    const char *shim = session != NULL ? command->shim : NULL;
    char *assignment = g_strconcat(SESSION_VARIABLE "=", session, NULL);
    char **environment =
        environment_build(g_malloc(environment_bytes(environ, shim)), environ, shim, assignment);
    execvpe(command->path, command->arguments, environment);
    int error = errno;
    print_message("cannot run %s: %s; check the file and its first line", command->path,
                  g_strerror(error));
    _exit(error == ENOENT ? STATUS_NOT_FOUND : STATUS_CANNOT_RUN);
}

void command_remove_link(const struct command *command)
{
    if (command->link_folder == NULL)
        return;
    g_autofree char *link = g_build_filename(command->link_folder, "lib", NULL);
    unlink(link);
    rmdir(command->link_folder);
}

void command_clear(struct command *command)
{
    g_free(command->link_folder);
    g_free(command->path);
    g_free(command->shim);
}
