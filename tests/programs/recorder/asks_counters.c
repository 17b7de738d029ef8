/* Grows its heap to new peaks and frees much of it again, which makes the recorder take snapshots.
 * After each step it asks for its live bytes. Prints how many answers there were, and how many
 * differed from its own sum. Many mappings make each snapshot slow. */
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "schema/control.h"

enum { MAPPINGS = 4000, ROUNDS = 8, STEPS = 6, BLOCKS_PER_STEP = 50, BLOCK_BYTES = 20000 };

static void *blocks[ROUNDS * STEPS * BLOCKS_PER_STEP];
static size_t count;
static uint64_t own_bytes;
static int answers, wrong;

static uint64_t ask_live_bytes(void)
{
    const char *session = getenv("FRAGTRACE_SESSION");
    if (session == NULL)
        exit(1);
    struct sockaddr_un address;
    socklen_t length = control_address(&address, session);
    struct control_request request = {CONTROL_VERSION, CONTROL_COUNTERS, (uint32_t)getpid(), ""};
    struct control_reply reply;
    int fd = socket(AF_UNIX, SOCK_SEQPACKET, 0);
    if (connect(fd, (struct sockaddr *)&address, length) != 0 ||
        write(fd, &request, sizeof request) < 0 || read(fd, &reply, sizeof reply) <= 0 ||
        reply.status != CONTROL_OK)
        exit(1);
    close(fd);
    return reply.counters.live_usable_bytes;
}

static void step_to(size_t wanted)
{
    for (; count < wanted; count++) {
        blocks[count] = memset(malloc(BLOCK_BYTES), 1, BLOCK_BYTES);
        own_bytes += malloc_usable_size(blocks[count]);
    }
    for (; count > wanted; count--) {
        own_bytes -= malloc_usable_size(blocks[count - 1]);
        free(blocks[count - 1]);
    }
    answers++;
    wrong += ask_live_bytes() != own_bytes;
}

int main(void)
{
    for (int i = 0; i < MAPPINGS; i++)
        if (mmap(NULL, 1, i % 2 ? PROT_READ : PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) ==
            MAP_FAILED)
            return 1;
    own_bytes = ask_live_bytes();
    for (size_t round = 1; round <= ROUNDS; round++) {
        for (size_t step = STEPS; step > 0; step--) {
            step_to(round * step * BLOCKS_PER_STEP);
            usleep(step == STEPS ? 15000 : 1000);
        }
    }
    printf("{\"label\": \"end\", \"answers\": %d, \"wrong\": %d}\n", answers, wrong);
    return 0;
}
