/* many_small MILLIONS: holds that many blocks of 24 bytes in a list, until its input ends. */
#include "scenarios/scenario.h"

void **head;

int main(int argc, char **argv)
{
    require(argc == 2, "usage");
    for (long i = atol(argv[1]) * 1000000; i > 0; i--) {
        void **node = malloc(24);
        *node = head;
        head = node;
    }
    checkpoint("idle");
    while (read(STDIN_FILENO, &(char){0}, 1) > 0)
        continue;
    return 0;
}
