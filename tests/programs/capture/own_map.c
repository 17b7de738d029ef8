/* Prints its own memory map. */
#include <stdio.h>

int main(void)
{
    FILE *map = fopen("/proc/self/maps", "r");
    for (int byte; (byte = getc(map)) != EOF;)
        putchar(byte);
    return 0;
}
