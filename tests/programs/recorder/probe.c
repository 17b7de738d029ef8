/* Runs parts of the recorder alone, where no real recording can reach them.
 *
 *   probe smaps FILE   prints each region's flags and figures
 *   probe busy         works until it has seen two heartbeats, and prints their number
 *   probe idle         sleeps for as long, and does the same
 */
#include <fcntl.h>
#include <stdio.h>

#include "common/system/regions.h"
#include "preload/recorder/serve/heartbeat.h"

void print_message(const char *format, ...)
{
    fputs(format, stderr);
}

static void print_regions(const char *path)
{
    g_autoptr(Map) map = map_read(open(path, O_RDONLY));
    for (size_t i = 0; i < map->count; i++) {
        printf("%u", map->regions[i].flags);
        for (int figure = 0; figure < REGION_FIGURES; figure++)
            printf(" %lu", map->regions[i].bytes[figure] >> 10);
        printf("\n");
    }
}

static void print_beats(bool busy)
{
    static struct image_page page;
    heartbeat_add(&page);
    heartbeat_start("");
    if (!busy)
        g_usleep(2300000);
    while (busy && page.heartbeat < 2)
        g_usleep(1000);
    printf("%u\n", page.heartbeat);
}

int main(int argc, char **argv)
{
    if (argc == 3)
        print_regions(argv[2]);
    else
        print_beats(argv[1][0] == 'b');
    return 0;
}
