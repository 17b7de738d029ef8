/* Each round replaces entries of a cache at random, and leaks as many MiB as the argument says, in
 * small blocks that lie among temporary ones. */
#include "../scenarios/scenario.h"

enum { ROUNDS = 10, ENTRIES = 50000, RECORD_BYTES = 64 };

static void *volatile cache[ENTRIES], *volatile last;

static NOINLINE void *cache_entry(size_t size)
{
    return memset(malloc(size), 1, size);
}
static NOINLINE void *audit_record(void)
{
    return memset(malloc(RECORD_BYTES), 1, RECORD_BYTES);
}

int main(int argc, char **argv)
{
    long records = argc > 1 ? (atol(argv[1]) << 20) / RECORD_BYTES : 0;
    for (int round = 0; round < ROUNDS; round++) {
        for (int i = 0; i < ENTRIES; i++) {
            int slot = round == 0 ? i : rand() % ENTRIES;
            free(cache[slot]);
            cache[slot] = cache_entry(100 + (size_t)rand() % 600);
        }
        for (long i = 0; i < records; i++) {
            void *scratch = last = malloc(RECORD_BYTES);
            last = audit_record();
            free(scratch);
        }
        checkpoint("round");
    }
    return 0;
}
