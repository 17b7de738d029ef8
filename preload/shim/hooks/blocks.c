#include "preload/shim/hooks/blocks.h"

#include "preload/shim/events/peak.h"

/* Whether a call made inside the allocator is one of its entry points calling another. A tail call
 * shows the shim as its caller. */
static bool is_internal_call(const struct call *call)
{
    return call->allocator->is_known && !call->allocator->is_glibc &&
           (extent_contains(call->allocator->extent, call->caller.ip) ||
            extent_contains(shim_extent, call->caller.ip));
}

void record_any_block(const struct call *call, void *block)
{
    if (self.in_allocator > 0 && is_internal_call(call))
        return;
    size_t usable = allocator_usable(call->allocator, block, (size_t)call->size);
    if (sampled_allocation(&call->caller, block, (size_t)call->size, usable))
        emit_block(&call->caller, call->tag, (uintptr_t)block, (size_t)call->size,
                   usable_and_alignment(call, usable));
    self.last_block = disguised(block);
    if (self.releasing == block)
        self.releasing = NULL;
    if (extent_contains(loader_extent, call->caller.ip))
        modules_loader_allocates();
}

void record_block_failure(const struct call *call, int error)
{
    if (self.in_allocator > 0 || call->size == 0)
        return;
    /* Allocators give ENOMEM whatever the kernel told them. */
    if (error != EINVAL || call->tag != RING_ALIGNED)
        error = self.refusal == EAGAIN && call->size <= PTRDIFF_MAX ? EAGAIN : ENOMEM;
    self.refusal = 0;
    emit_failure(&call->caller, TRACE_FAILED_BLOCK, call->size, error, 0, 0);
}

/* A thread has one resize open at a time, so one inside another call is recorded afterwards. */
struct resize resize_begin(const struct call *call, void *block)
{
    struct resize resize = {.block = block, .outer = self.releasing};
    if (block != NULL && block != resize.outer) {
        resize.old_usable = resize.freed_bytes = allocator_usable(call->allocator, block, 0);
        resize.recorded = sampled_release(block, &resize.freed_bytes);
        resize.announced = resize.recorded && self.in_allocator == 0;
    }
    if (resize.announced && resize.old_usable >= PEAK_RELEASE_BYTES &&
        call->size <= resize.old_usable - PEAK_RELEASE_BYTES)
        peak_before_release();
    if (resize.announced)
        emit_release(RING_RESIZE_BEGIN, (uintptr_t)block, (int64_t)resize.freed_bytes);
    self.releasing = block;
    allocation_begin();
    return resize;
}

static bool is_in_sample(const struct call *call, void *block)
{
    return session_sampling.rate == 0 ||
           sampling_weight(&session_sampling, cpu_untagged((uintptr_t)block),
                           allocator_usable(call->allocator, block, (size_t)call->size)) != 0;
}

void *resize_end(struct call *call, const struct resize *resize, void *result, bool freed)
{
    uintptr_t old = (uintptr_t)resize->block;
    bool failed = result == NULL && !(freed && old != 0);
    bool passed_on = result != NULL && disguised(result) == self.last_block;
    release_end(resize->outer);
    if (!resize->announced) {
        call->tag = RING_MALLOC;
        if (!failed && resize->recorded)
            emit_release(RING_FREE, old, (int64_t)resize->freed_bytes);
    } else if (failed) {
        emit_release(RING_RESIZE_FAILED, old, -(int64_t)resize->freed_bytes);
    } else if (result == NULL || passed_on || !is_in_sample(call, result)) {
        emit_release(RING_RESIZE_FREED, old, 0);
    }
    if (failed)
        record_block_failure(call, ENOMEM);
    else if (result != NULL && !passed_on)
        record_block(call, result);
    return result;
}

void *traced_resize(struct call *call, void *block)
{
    call->tag = RING_RESIZED;
    struct resize resize = resize_begin(call, block);
    return resize_end(call, &resize, call->allocator->realloc(block, (size_t)call->size),
                      call->size == 0);
}

int traced_posix_memalign(const struct allocator *allocator, struct caller caller, void **out,
                          size_t alignment, size_t size)
{
    struct call call = {caller, allocator, RING_ALIGNED, size, alignment};
    allocation_begin();
    int error = allocator->posix_memalign(out, alignment, size);
    if (error == 0) {
        allocation_end(&call, *out);
    } else {
        self.in_allocator--;
        record_block_failure(&call, error);
    }
    return error;
}

void *traced_memalign(const struct allocator *allocator, struct caller caller,
                      void *(*function)(size_t, size_t), size_t alignment, size_t size)
{
    struct call call = {caller, allocator, RING_ALIGNED, size, alignment};
    allocation_begin();
    return allocation_end(&call, function(alignment, size));
}
