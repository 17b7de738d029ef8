/* Holds memory in a way that makes the innermost function a poor answer.
 *
 *   whose_site wrapper|library|doubling|loaded|replaced
 */
#include "scenarios/scenario.h"
#include <signal.h>
#include <zlib.h>

static void *volatile sink;

static NOINLINE void *get_bytes(size_t size)
{
    return memset(malloc(size), 1, size);
}

static NOINLINE void keep_name(void)
{
    sink = get_bytes(40);
}

static NOINLINE void keep_picture(void)
{
    sink = get_bytes(40000);
}

static NOINLINE void open_compressor(void)
{
    require(deflateInit(sink = calloc(1, sizeof(z_stream)), 6) == Z_OK, "deflateInit");
}

static NOINLINE void append_output(size_t size)
{
    static size_t used, room;
    if (used + size > room) {
        char *old = sink, *larger = malloc(room = 2 * room + size);
        sink = used > 0 ? memcpy(larger, old, used) : larger;
        free(old);
    }
    memset((char *)sink + used, 1, size);
    used += size;
}

/* The table fills up ever more slowly, and the values that are replaced are ever older. */
static NOINLINE void set_random_keys(int count)
{
    static void *volatile values[25000];
    while (count-- > 0) {
        size_t key = (size_t)random() % (sizeof values / sizeof *values);
        free(values[key]);
        values[key] = get_bytes(1000);
    }
}

int main(int count, char **words)
{
    require(count == 2, "usage");
    for (int turn = 0; turn < 500; turn++) {
        if (strcmp(words[1], "wrapper") == 0) {
            keep_name();
            keep_picture();
        } else if (strcmp(words[1], "library") == 0) {
            open_compressor();
        } else if (strcmp(words[1], "doubling") == 0) {
            if (turn == 320) /* the last doubling, at turn 255, is then in the later half */
                break;
            append_output(200000);
            usleep(14000);
        } else if (strcmp(words[1], "loaded") == 0) { /* at once, and then a trickle is added */
            if (turn == 100)
                break;
            sink = get_bytes(turn == 0 ? 40 * MIB : 6000);
            usleep(10000);
        } else {
            set_random_keys(250);
            usleep(8000);
        }
    }
    checkpoint("idle");
    return raise(SIGTERM);
}
