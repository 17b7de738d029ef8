// A master and three workers share 48 MiB. Each worker retitles itself and prints its pid; the last
// one also marks "busy". All end when standard input does.
#include "scenarios/scenario.h"
#include <sys/wait.h>

int main(int argc, char **argv)
{
    char *shared = mmap(NULL, 48 * MIB, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    char byte;
    int worker = 0;
    for (int i = 1; i <= 3 && worker == 0; i++)
        worker = fork() == 0 ? i : 0;
    memset(shared, 1, 48 * MIB);
    if (worker == 0) {
        char *volatile own = malloc(8 * MIB);
        memset(own, 1, 8 * MIB);
    } else {
        size_t room = strlen(argv[0]);
        snprintf(memset(argv[0], 0, room), room, "worker %d", worker);
    }
    if (worker == 3 && fragtrace_mark)
        fragtrace_mark("busy");
    print_figure("pid", getpid());
    while (read(STDIN_FILENO, &byte, argc) > 0 || wait(NULL) > 0)
        continue;
    return 0;
}
