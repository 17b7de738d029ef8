/* The exported functions through which a program sets marks and describes its pools. */
#define FRAGTRACE_DEFINING
#include "preload/include/fragtrace.h"

#include "preload/shim/events/emit.h"

#define EMIT_POOL(...) emit_pool((const struct caller[]){CALLER}, __VA_ARGS__)

void fragtrace_mark(const char *label)
{
    size_t size = label != NULL ? strnlen(label, RING_MAX_TEXT_BYTES) : 0;
    emit_clear_stack();
    atomic_fetch_add(&process.marking, 1);
    emit_request(RING_MARK, label, size);
    atomic_fetch_sub(&process.marking, 1);
}

void fragtrace_pool_create(const void *pool, const char *name, size_t capacity_bytes)
{
    EMIT_POOL(TRACE_POOL_CREATE, pool, NULL, capacity_bytes, name);
}

void fragtrace_pool_destroy(const void *pool)
{
    EMIT_POOL(TRACE_POOL_DESTROY, pool, NULL, 0, NULL);
}

void fragtrace_pool_resize(const void *pool, size_t capacity_bytes)
{
    EMIT_POOL(TRACE_POOL_RESIZE, pool, NULL, capacity_bytes, NULL);
}

void fragtrace_pool_segment_fresh(const void *pool, const void *address, size_t size_bytes)
{
    EMIT_POOL(TRACE_POOL_SEGMENT_FRESH, pool, address, size_bytes, NULL);
}

void fragtrace_pool_segment_reused(const void *pool, const void *address, size_t size_bytes)
{
    EMIT_POOL(TRACE_POOL_SEGMENT_REUSED, pool, address, size_bytes, NULL);
}

void fragtrace_pool_segment_return(const void *pool, const void *address)
{
    EMIT_POOL(TRACE_POOL_SEGMENT_RETURN, pool, address, 0, NULL);
}

void fragtrace_pool_alloc(const void *pool, const void *address, size_t size_bytes)
{
    EMIT_POOL(TRACE_POOL_ALLOC, pool, address, size_bytes, NULL);
}

void fragtrace_pool_free(const void *pool, const void *address)
{
    EMIT_POOL(TRACE_POOL_FREE, pool, address, 0, NULL);
}
