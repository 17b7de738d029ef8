#include "preload/recorder/launch/supervisor.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/system/descendants.h"
#include "common/system/proc.h"

static bool names(const char *variable, pid_t pid)
{
    const char *value = g_getenv(variable);
    return value != NULL && strtol(value, NULL, 10) == pid;
}

/* False if the parent has the same value, or its environment cannot be read. */
static bool is_set_by_parent(const char *variable)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/environ", getppid());
    g_autoptr(GString) inherited = read_file_at(AT_FDCWD, path);
    g_autofree char *entry = g_strconcat(variable, "=", g_getenv(variable), NULL);
    return inherited != NULL &&
           memmem(inherited->str, inherited->len, entry, strlen(entry) + 1) == NULL;
}

enum supervisor supervisor_find(void)
{
    static const char *const inits[] = {"tini", "docker-init", "dumb-init", "catatonit", NULL};
    static const char *const of_pid[] = {"runsv", "s6-supervise", "supervise", "supervisord", NULL};
    g_autofree char *name = process_name(getppid());
    const char *parent = name != NULL ? name : "";
    if (getpid() == 1 || (getppid() == 1 && g_strv_contains(inits, parent)))
        return SUPERVISOR_OF_CONTAINER;
    /* SYSTEMD_EXEC_PID came with systemd 248. */
    bool by_systemd = names("SYSTEMD_EXEC_PID", getpid()) || names("LISTEN_PID", getpid()) ||
                      names("WATCHDOG_PID", getpid()) ||
                      (g_getenv("INVOCATION_ID") != NULL && g_str_equal(parent, "systemd"));
    bool notifies =
        g_getenv("NOTIFY_SOCKET") != NULL && (by_systemd || is_set_by_parent("NOTIFY_SOCKET"));
    if (notifies || g_strv_contains(of_pid, parent))
        return SUPERVISOR_OF_PID;
    return by_systemd ? SUPERVISOR_OF_UNIT : SUPERVISOR_NONE;
}

void supervisor_readdress(pid_t launcher)
{
    static const char *const variables[] = {"LISTEN_PID", "WATCHDOG_PID", "SYSTEMD_EXEC_PID"};
    g_autofree char *own = g_strdup_printf("%d", getpid());
    if (names("LISTEN_PID", launcher))
        g_unsetenv("LISTEN_PIDFDID"); /* an optional second name for the same process */
    for (size_t i = 0; i < G_N_ELEMENTS(variables); i++) {
        if (names(variables[i], launcher))
            g_setenv(variables[i], own, TRUE);
    }
}
