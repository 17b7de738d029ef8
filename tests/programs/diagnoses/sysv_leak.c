// Attaches a System V segment for every frame, for 3.3 s and with no marks, and detaches none. A
// larger table is constant. "fix" detaches them.
// at: end
// expect-problem: true
// expect-cause: leak
// expect-site: attach_frame
#include "scenario.h"
#include <sys/shm.h>

enum { FRAMES = 110, BYTES = 600000 };
static void *volatile sink;

static NOINLINE void *attach_frame(void)
{
    int id = shmget(IPC_PRIVATE, BYTES, IPC_CREAT | 0600);
    require(id >= 0, "shmget");
    void *frame = shmat(id, NULL, 0);
    shmctl(id, IPC_RMID, NULL);
    require(frame != (void *)-1, "shmat");
    return memset(frame, 1, BYTES);
}

int main(int argc, char **argv __attribute__((unused)))
{
    sink = memset(malloc(90 * MIB), 1, 90 * MIB);
    for (int i = 0; i < FRAMES; i++) {
        void *frame = attach_frame();
        if (argc > 1)
            shmdt(frame);
        usleep(30000);
    }
    return 0;
}
