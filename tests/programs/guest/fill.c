/* A service that charges its cgroup for one kind of memory, on top of 8 MiB of heap:
 *   fill PART MIB FOLDER
 * It then makes FOLDER/ready, and waits for a signal. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MIB = 1 << 20, PAUSE_US = 8000, SMALL_FILES_PER_MIB = 16, WORKER_MIB = 11, BALLAST_MIB = 8 };

static char zeros[MIB];
static void *volatile kept;

static void require(int holds, const char *what)
{
    if (!holds) {
        perror(what);
        exit(1);
    }
}

static void write_all(int fd, size_t bytes)
{
    require(write(fd, zeros, bytes) == (ssize_t)bytes, "write");
}

__attribute__((noinline)) static void add_heap(int step)
{
    void **block = memset(malloc(MIB), step | 1, MIB);
    *block = kept;
    kept = block;
}

static void add_tmpfs(int step)
{
    (void)step;
    int fd = open("/dev/shm/upload.part", O_WRONLY | O_CREAT | O_APPEND, 0600);
    write_all(fd, MIB);
    close(fd);
}

static void add_spool(int step)
{
    mkdir("/dev/shm/spool", 0700);
    for (int i = 0; i < SMALL_FILES_PER_MIB; i++) {
        char path[64];
        snprintf(path, sizeof path, "/dev/shm/spool/%d.%d", step, i);
        int fd = open(path, O_WRONLY | O_CREAT, 0600);
        write_all(fd, MIB / SMALL_FILES_PER_MIB);
        close(fd);
    }
}

static void add_pipe(int step)
{
    (void)step;
    int ends[2];
    require(pipe(ends) == 0 && fcntl(ends[1], F_SETPIPE_SZ, MIB) >= 0, "pipe");
    write_all(ends[1], MIB);
}

/* Each has its memory before the next one starts. */
static void add_worker(int step)
{
    int ends[2];
    char done;
    if ((step + 1) % WORKER_MIB != 0)
        return;
    require(pipe(ends) == 0, "pipe");
    if (fork() == 0) {
        for (int i = 0; i < WORKER_MIB; i++)
            add_heap(i);
        close(ends[1]);
        pause();
    }
    close(ends[1]);
    require(read(ends[0], &done, 1) == 0, "read");
    close(ends[0]);
}

/* Reading a hole fills the page cache as any data does. */
static void add_page_cache(int step)
{
    static char buffer[MIB];
    int fd = open("large", O_RDWR | O_CREAT, 0600);
    require(ftruncate(fd, (off_t)(step + 1) * MIB) == 0, "ftruncate");
    require(pread(fd, buffer, MIB, (off_t)step * MIB) == MIB, "pread");
    close(fd);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*add)(int step);
    } parts[] = {{"heap", add_heap},   {"tmpfs", add_tmpfs},    {"spool", add_spool},
                 {"kernel", add_pipe}, {"workers", add_worker}, {"page_cache", add_page_cache}};
    require(argc == 4 && chdir(argv[3]) == 0, "usage: fill PART MIB FOLDER");
    /* The charge must stand still, and khugepaged adds 2 MiB to it while it makes a huge page. */
    require(prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0) == 0, "prctl");
    for (int i = 0; i < BALLAST_MIB; i++)
        add_heap(i);
    int steps = (int)strtol(argv[2], NULL, 10);
    for (size_t part = 0; part < sizeof parts / sizeof *parts; part++) {
        for (int step = 0; strcmp(argv[1], parts[part].name) == 0 && step < steps; step++) {
            parts[part].add(step);
            usleep(PAUSE_US);
        }
    }
    close(open("ready", O_WRONLY | O_CREAT, 0600));
    pause();
    return 0;
}
