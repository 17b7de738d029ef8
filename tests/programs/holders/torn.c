/* A block of 33 bytes ends inside a word, whose other bytes are those of an old pointer. */
#include <malloc.h>
#include <stdlib.h>
#include <string.h>

enum { TEXT_BYTES = 33, TABLE_BYTES = 4000 };

char *volatile text;

static __attribute__((noinline)) void lose_table(void)
{
    char *inside = (char *)calloc(1, TABLE_BYTES) + TABLE_BYTES / 2;

    text = malloc(TEXT_BYTES);
    if (malloc_usable_size(text) < TEXT_BYTES - 1 + sizeof inside)
        abort();
    memcpy(text + TEXT_BYTES - 1, &inside, sizeof inside);
    memset(text, 'x', TEXT_BYTES);
}

int main(void)
{
    lose_table();
}
