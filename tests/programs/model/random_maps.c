/* Makes random mmap, mprotect, mremap and munmap calls inside one window of the address space,
 * prints /proc/self/maps and kills itself, so that the last snapshot must come from events alone.
 * Usage: random_maps SEED CALLS */
#define _GNU_SOURCE
#include "scenarios/scenario.h"
#include <signal.h>

enum { PAGE = 4096, WINDOW_PAGES = 512, MOST_PAGES = 40 };
static char *const window = (char *)0x30000000;

static char *random_address(void)
{
    return window + (size_t)PAGE * (rand() % (WINDOW_PAGES - 2 * MOST_PAGES));
}

/* Not always whole pages. */
static size_t random_size(int most_pages)
{
    return (size_t)PAGE * (1 + rand() % most_pages) - rand() % 2 * 100;
}

static int random_access(void)
{
    static const int choices[] = {PROT_NONE, PROT_READ, PROT_READ | PROT_WRITE,
                                  PROT_READ | PROT_WRITE, PROT_READ | PROT_EXEC};
    return choices[rand() % 5];
}

/* Calls fail wherever the window's state does not suit them, which is part of the test. A call
 * that can fail half-way is made only where it cannot. */
static void random_call(int file)
{
    char *address = random_address();
    size_t size = random_size(MOST_PAGES), small = random_size(3);
    int placement = rand() % 4 ? MAP_FIXED : MAP_FIXED_NOREPLACE;
    switch (rand() % 10) {
    case 0:
    case 1:
    case 2:
        mmap(address, size, random_access(), ANONYMOUS | placement, -1, 0);
        break;
    case 3:
        mmap(address, size, random_access(), MAP_SHARED | MAP_ANONYMOUS | placement, -1, 0);
        break;
    case 4:
        mmap(address, size, random_access(), MAP_PRIVATE | placement, file, 0);
        break;
    case 5:
    case 6:
        if (msync(address, size, MS_ASYNC) == 0)
            mprotect(address, size, random_access());
        break;
    case 7:
        mremap(address, small, random_size(6), 0);
        break;
    case 8:
        if (msync(address, PAGE, MS_ASYNC) == 0)
            mremap(address, PAGE, size, MREMAP_MAYMOVE | MREMAP_FIXED, random_address());
        break;
    default:
        munmap(address, size);
    }
}

int main(int argc, char **argv)
{
    static char maps[1 << 18];
    require(argc == 3, "usage");
    srand(atoi(argv[1]));
    int file = open(argv[0], O_RDONLY);
    for (int left = atoi(argv[2]); left > 0; left--)
        random_call(file);

    int fd = open("/proc/self/maps", O_RDONLY);
    for (ssize_t size; (size = read(fd, maps, sizeof maps)) > 0;)
        require(write(STDOUT_FILENO, maps, size) == size, "write");
    raise(SIGKILL);
}
