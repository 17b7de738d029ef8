#include "preload/shim/hooks/shapes.h"

struct allocation {
    const struct call *call;
    void *block;
};

static void end_allocation(const struct allocation *allocation)
{
    allocation_end(allocation->call, allocation->block);
}

void *forward_allocation(word_function *function, struct call *call, const size_t arguments[4])
{
    allocation_begin();
    __attribute__((cleanup(end_allocation))) struct allocation allocation = {call, NULL};
    allocation.block = function(arguments[0], arguments[1], arguments[2], arguments[3]);
    return allocation.block;
}

struct resizing {
    struct call *call;
    struct resize resize;
    void *result;
    bool freed;
};

static void end_resizing(const struct resizing *resizing)
{
    resize_end(resizing->call, &resizing->resize, resizing->result, resizing->freed);
}

void *forward_resize(word_function *function, struct call *call, void *block,
                     const size_t arguments[4], bool freed)
{
    __attribute__((cleanup(end_resizing))) struct resizing resizing = {
        call, resize_begin(call, block), NULL, freed};
    resizing.result = function(arguments[0], arguments[1], arguments[2], arguments[3]);
    return resizing.result;
}
