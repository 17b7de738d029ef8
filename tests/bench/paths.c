/* Keeps a block from each of 100,000 call stacks, which pass through 50 functions in five layers.
 */
#include <stdlib.h>

#define NOINLINE __attribute__((noinline))
#define TEN(each, layer, next) \
    each(layer, 0, next) each(layer, 1, next) each(layer, 2, next) each(layer, 3, next) \
        each(layer, 4, next) each(layer, 5, next) each(layer, 6, next) each(layer, 7, next) \
            each(layer, 8, next) each(layer, 9, next)
#define DEFINE(layer, digit, next) \
    static NOINLINE void layer##digit(size_t size) \
    { \
        next(size + (digit)); \
    }
#define CALL(layer, digit, next) layer##digit(size);
#define LAYER(layer, next) \
    TEN(DEFINE, layer, next) \
    static NOINLINE void layer(size_t size) \
    { \
        TEN(CALL, layer, next) \
    }
#define KEEP(size) sink = malloc(size)

static void *volatile sink;

LAYER(keep, KEEP)
LAYER(parse, keep)
LAYER(route, parse)
LAYER(accept, route)
LAYER(serve, accept)

int main(void)
{
    serve(16);
    return 0;
}
