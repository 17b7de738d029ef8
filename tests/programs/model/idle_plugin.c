/* For any program with one thread that can call a library. */
#include "model/slab_figures.h"

/* Prints the allocator's figures, and waits for the input to end. */
void stay_idle(void)
{
    count_this_thread();
    print_own_figures();
    checkpoint("idle");
    while (read(STDIN_FILENO, &(char){0}, 1) > 0)
        continue;
}
