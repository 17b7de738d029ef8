#include "preload/shim/hooks/sampled.h"

/* A thread's generator starts at 0, which brings its first block here, to get a seed. */
static uint32_t first_random(void)
{
    static _Atomic uint32_t threads;
    uint64_t number = session_sampling.salt + atomic_fetch_add(&threads, 1) + 1;
    number *= UINT64_C(0x9e3779b97f4a7c15);
    return (uint32_t)((number ^ number >> 32) * UINT64_C(0x9e3779b97f4a7c15) >> 32);
}

void sampled_draw(const struct caller *caller, size_t size)
{
    uint32_t weight = sampling_draw_weight((uint32_t)size);
    if (self.random == sampled_next_random(0)) {
        uint32_t random = first_random();
        self.random = sampled_next_random(random);
        if (!sampled_is_drawn(random, size))
            return;
    }
    /* It has a block's shape, with the number of words that follow in place of an address. */
    emit_block(caller, RING_DRAW, RING_BLOCK_WORDS - 1, size, weight);
}
