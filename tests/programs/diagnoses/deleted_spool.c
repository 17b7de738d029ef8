// Four threads spool uploads to files in /dev/shm, which they delete at once, write, read back and
// forget to close. With "fix" they close them.
// expect-problem: true
// expect-cause: descriptors
// expect-site: spool_upload
// expect-mib: 75
#include "scenario.h"
#include <pthread.h>

static NOINLINE void spool_upload(int fix)
{
    static char piece[64 << 10] = {1};
    char path[] = "/dev/shm/upload-XXXXXX", header[64];
    int fd = mkstemp(path);
    require(fd >= 0 && unlink(path) == 0, "mkstemp");
    for (int i = 0; i < 6; i++)
        require(write(fd, piece, sizeof piece) == sizeof piece, "write");
    require(pread(fd, header, sizeof header, 0) > 0, "pread");
    if (fix)
        close(fd);
}

static void *serve(void *fix)
{
    for (int i = 0; i < 50; i++) {
        spool_upload(fix != NULL);
        usleep(8000);
    }
    return NULL;
}

int main(int argc, char **argv)
{
    pthread_t workers[4];
    for (int i = 0; i < 4; i++)
        require(pthread_create(&workers[i], NULL, serve, argc > 1 ? argv : NULL) == 0, "thread");
    for (int i = 0; i < 4; i++)
        pthread_join(workers[i], NULL);
    checkpoint("idle");
    return 0;
}
