/* Installs a seccomp filter, and then runs a command, or else prints "ready" and answers lines.
 *
 *   filtered allowing|listed|no-socket|no-internet|no-madvise [COMMAND...]
 *
 * `listed` kills for any call that attach does not own to, and the last three for that one thing.
 */
#include <assert.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "../../../preload/wire/system_calls.h"

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define UNLESS(value, skipped) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, 0, skipped)
#define ALLOW BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)
#define KILL BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS)
#define ALLOW_CALL(name) UNLESS(SYS_##name, 1), ALLOW,
#define INSTALL(name, ...) \
    if (strcmp(argv[1], name) == 0) { \
        struct sock_filter code[] = {LOAD(nr), __VA_ARGS__}; \
        struct sock_fprog filter = {sizeof code / sizeof *code, code}; \
        assert(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0); \
    }

int main(int argc, char **argv)
{
    char byte;
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    INSTALL("allowing", ALLOW)
    INSTALL("listed", ATTACH_CALLS(ALLOW_CALL) ALLOW_CALL(write) KILL)
    INSTALL("no-socket", UNLESS(SYS_socket, 1), KILL, ALLOW)
    INSTALL("no-internet", UNLESS(SYS_socket, 3), LOAD(args[0]), UNLESS(AF_INET, 1), KILL, ALLOW)
    INSTALL("no-madvise", UNLESS(SYS_madvise, 1), KILL, ALLOW)
    if (argc > 2)
        return execvp(argv[2], argv + 2);
    assert(write(STDOUT_FILENO, "ready\n", 6) == 6);
    while (read(STDIN_FILENO, &byte, 1) == 1) {
        void *volatile block = malloc(1 << 20);
        free(block);
        assert(byte != '\n' || write(STDOUT_FILENO, "\n", 1) == 1);
    }
    return 0;
}
