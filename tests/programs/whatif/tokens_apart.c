/* Linked into scenarios/survivors.c with -Wl,--wrap=malloc, keeps its 32-byte tokens apart. */
#include <stdatomic.h>
#include <stddef.h>

void *__real_malloc(size_t size_bytes);
void *__wrap_malloc(size_t size_bytes);

void *__wrap_malloc(size_t size_bytes)
{
    static char tokens[4 * 50000][32];
    static atomic_size_t used;
    return size_bytes == sizeof tokens[0] ? tokens[used++] : __real_malloc(size_bytes);
}
