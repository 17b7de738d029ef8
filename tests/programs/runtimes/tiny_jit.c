/* A runtime in miniature: generated code calls malloc, and a perf map names it.
 * Usage: tiny_jit FOLDER MODE. Each mode treats the map in FOLDER differently; see main(). */
#include "scenarios/scenario.h"
#include <sys/stat.h>

enum { STRIDE = 64 };

static char path[4096];
static unsigned char *code;

static void describe(const char *mode, int method, const char *name)
{
    FILE *map = fopen(path, mode);
    require(map != NULL, path);
    fprintf(map, "not a line\n\n%lx %x %s\r\n", (unsigned long)code + method * STRIDE, STRIDE,
            name);
    fclose(map);
}

/* Each method makes a frame, has `padding` bytes of nops, and calls its second argument. */
static NOINLINE void run(int method, int padding, size_t size_bytes)
{
    static void *volatile kept;
    unsigned char *start = code + method * STRIDE;
#ifdef __aarch64__
    memcpy(start, (unsigned[]){0xa9bf7bfd, 0x910003fd, 0xd503201f, 0xd503201f}, 16);
    memcpy(start + 8 + padding, (unsigned[]){0xd63f0020, 0xa8c17bfd, 0xd65f03c0}, 12);
    __builtin___clear_cache((char *)start, (char *)start + STRIDE);
#else
    memcpy(start, (unsigned char[]){0x55, 0x48, 0x89, 0xe5}, 4);
    memset(start + 4, 0x90, padding);
    memcpy(start + 4 + padding, (unsigned char[]){0xff, 0xd6, 0x5d, 0xc3}, 4);
#endif
    kept = ((void *(*)(size_t, void *(*)(size_t)))start)(size_bytes, malloc);
    require(kept != NULL, "malloc");
    checkpoint("ran");
}

int main(int argc, char **argv)
{
    require(argc == 3, "usage");
    const char *mode = argv[2];
    snprintf(path, sizeof path, "%s/perf-%d.map", argv[1], getpid());
    code = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, ANONYMOUS, -1, 0);
    require(code != MAP_FAILED, "mmap");

    if (strcmp(mode, "fifo") == 0)
        require(mkfifo(path, 0600) == 0, "mkfifo");
    else
        describe("w", 0, "void [App] Shop::First(int32)[QuickJitted]");
    if (strcmp(mode, "stale") == 0)
        utimensat(AT_FDCWD, path, (struct timespec[]){{1000, 0}, {1000, 0}}, 0);
    if (strcmp(mode, "foreign") == 0)
        require(chown(path, 12345, 12345) == 0, "chown");
    run(0, 0, 1001);
    if (strcmp(mode, "normal") != 0)
        return 0;

    describe("a", 1, "void [App] Shop::First(int32)[OptimizedTier1]");
    run(1, 0, 1002);
    describe("a", 0, "void [App] Shop::InItsPlace()[QuickJitted]");
    run(0, 8, 1003);
    run(2, 0, 1004);
    /* As Java does it: only at exit, and over whatever was there. */
    describe("w", 2, "void [App] Shop::DescribedAtExitInAFileThatIsWrittenAnew()[QuickJitted]");
    return 0;
}
