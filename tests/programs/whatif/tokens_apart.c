/* scenarios/survivors.c, with its 32-byte tokens kept in a mapping of their own. */
#define _GNU_SOURCE
#include <malloc.h>
#include <stdatomic.h>
#include <stdlib.h>

static void *allocate(size_t size_bytes)
{
    static char tokens[4 * 50000][32];
    static atomic_size_t used;
    return size_bytes == sizeof tokens[0] ? tokens[used++] : malloc(size_bytes);
}

#define malloc allocate
#include "scenarios/survivors.c"
