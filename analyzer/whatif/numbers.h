/* Hands out small numbers, and those given back before any new one. */
#ifndef ANALYZER_WHATIF_NUMBERS_H
#define ANALYZER_WHATIF_NUMBERS_H

#include <glib.h>
#include <stdint.h>

/* All zero is the start. Free `idle` with g_free(). */
struct numbers {
    uint32_t count; /* every number so far is below this */
    uint32_t *idle;
    size_t idle_count, idle_capacity;
};

static inline uint32_t numbers_take(struct numbers *numbers)
{
    return numbers->idle_count > 0 ? numbers->idle[--numbers->idle_count] : numbers->count++;
}

static inline void numbers_give_back(struct numbers *numbers, uint32_t number)
{
    if (numbers->idle_count == numbers->idle_capacity) {
        numbers->idle_capacity = 2 * numbers->idle_capacity + 64;
        numbers->idle = g_renew(uint32_t, numbers->idle, numbers->idle_capacity);
    }
    numbers->idle[numbers->idle_count++] = number;
}

#endif
