#include "preload/shim/hooks/segments.h"

#include "preload/shim/elf/patch.h"
#include "preload/shim/events/emit.h"
#include "preload/shim/events/fork.h"
#include "preload/shim/events/peak.h"
#include "preload/shim/hooks/allocator.h"
#include "preload/shim/hooks/hooks.h"
#include "preload/shim/hooks/huge_pages.h"
#include "preload/shim/hooks/linked.h"
#include "preload/shim/hooks/objects.h"
#include "preload/shim/scripts/readable.h"
#include "preload/shim/unwind/bounds.h"

#ifndef MADV_DONTNEED_LOCKED
#define MADV_DONTNEED_LOCKED 24
#endif

extern void *__curbrk;

/* Another library's versions, where it has its own (tcmalloc does); else NULL. */
static struct {
    void *(*mmap64)(void *, size_t, int, int, int, off64_t);
    int (*munmap)(void *, size_t);
    int (*mprotect)(void *, size_t, int);
    int (*madvise)(void *, size_t, int);
    void *(*mremap)(void *, size_t, size_t, int, ...);
} other;

static bool drops_pages(long advice)
{
    return advice == MADV_DONTNEED || advice == MADV_FREE || advice == MADV_REMOVE ||
           advice == MADV_DONTNEED_LOCKED;
}

static bool comes_from_allocator(const struct mapping_call *call)
{
    if (self.in_allocator > 0 || extended_allocator.is_glibc)
        return self.in_allocator > 0;
    return allocator_is_linked() ? linked_covers(call->caller.ip)
                                 : extent_contains(extended_allocator.extent, call->caller.ip);
}

static enum trace_origin origin_of(const struct mapping_call *call)
{
    if (comes_from_allocator(call))
        return TRACE_ORIGIN_ALLOCATOR;
    return objects_mapping_arena ? TRACE_ORIGIN_PYMALLOC : TRACE_ORIGIN_PROGRAM;
}

static void record_success(const struct mapping_call *call, long result)
{
    const unsigned long *given = (const unsigned long *)call->arguments;
    struct ring_mapping body = {
        .call = call->tag,
        .origin = origin_of(call),
        .address = given[0],
        .size = page_ceiling(given[1]),
        .arguments = {(unsigned)given[2], (unsigned)given[3]},
    };
    if (call->tag == TRACE_MMAP) {
        body.address = (uintptr_t)result;
        body.size = mapped_bytes((uintptr_t)result, given[1], (unsigned)given[3], (int)given[4]);
    } else if (call->tag == TRACE_MREMAP) {
        body.arguments[0] = (uintptr_t)result;
        body.arguments[1] = page_ceiling(given[2]);
        body.arguments[2] = (unsigned)given[3];
    } else if (call->tag == TRACE_BRK) {
        body.address = given[1];
        body.size = given[0];
    } else if (body.size == 0) {
        return;
    }
    emit_record(&call->caller, RING_MAPPING, &body, sizeof body);
}

/* Only a refusal of memory counts: not a probe of an address, or a file that cannot be mapped. */
static void record_failure(const struct mapping_call *call, int error)
{
    const unsigned long *given = (const unsigned long *)call->arguments;
    const struct caller *caller = &call->caller;
    bool refused = error == ENOMEM || error == EAGAIN;
    if (call->tag == TRACE_MMAP && (refused || (error == EINVAL && (given[3] & MAP_ANONYMOUS)) ||
                                    (error == EPERM && (given[3] & MAP_LOCKED))))
        emit_failure(caller, TRACE_FAILED_MMAP, given[1], error, (int)given[2], (int)given[3]);
    else if (call->tag == TRACE_MREMAP &&
             (error == EAGAIN || (refused && (given[3] & MREMAP_MAYMOVE))))
        emit_failure(caller, TRACE_FAILED_MREMAP, given[2], error, 0, (int)given[3]);
    else if (call->tag == TRACE_MPROTECT && error == ENOMEM &&
             SYS(msync, given[0], given[1], MS_ASYNC) == 0)
        emit_failure(caller, TRACE_FAILED_MPROTECT, given[1], error, (int)given[2], 0);
    else if (call->tag == TRACE_BRK)
        emit_failure(caller, TRACE_FAILED_BRK, given[0] - given[1], error, 0, 0);
}

static void note_outcome(const struct mapping_call *call, int error)
{
    if (call->tag != TRACE_MUNMAP && call->tag != TRACE_MADVISE)
        self.refusal = (uint8_t)error;
    if (error != 0 && !comes_from_allocator(call))
        record_failure(call, error);
}

/* brk gives no reason. After mlockall, mmap tells whether the limit on locked memory was it. */
static int cause_of(const struct mapping_call *call, int error)
{
    size_t growth = (size_t)(call->arguments[0] - call->arguments[1]);
    if (call->tag != TRACE_BRK)
        return error;
    long probe = sys_mmap(NULL, growth, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (!sys_failed(probe))
        SYS(munmap, probe, growth);
    return probe == -EAGAIN ? EAGAIN : error;
}

/* Stores the old break as the second argument. */
static long call_brk(long *arguments)
{
    arguments[1] = SYS(brk, 0);
    __curbrk = (void *)SYS(brk, arguments[0]);
    return (uintptr_t)__curbrk < (uintptr_t)arguments[0] ? -ENOMEM : 0;
}

/* Begins the withdrawal of whatever the call can make unreadable. */
static struct withdrawal *withdraw(const struct mapping_call *call)
{
    const unsigned long *given = (const unsigned long *)call->arguments;
    bool takes_range = true;
    if (call->tag == TRACE_BRK)
        return given[0] != 0 && given[0] < (uintptr_t)__curbrk
                   ? withdrawal_begin(given[0], (uintptr_t)__curbrk - given[0])
                   : NULL;
    if (call->tag == TRACE_MREMAP && (given[3] & MREMAP_FIXED))
        return withdrawal_begin(0, SIZE_MAX);
    if (call->tag == TRACE_MMAP)
        takes_range = given[3] & MAP_FIXED;
    else if (call->tag == TRACE_MPROTECT)
        takes_range = !(given[2] & PROT_READ);
    else if (call->tag == TRACE_MADVISE)
        takes_range = given[2] >= MADV_HWPOISON; /* guard pages too */
    return takes_range ? withdrawal_begin(given[0], given[1]) : NULL;
}

static long make_system_call(struct mapping_call *call)
{
    long *a = call->arguments;
    switch (call->tag) {
    case TRACE_MMAP:
        return sys_mmap((void *)a[0], (size_t)a[1], (int)a[2], (int)a[3], (int)a[4], call->offset);
    case TRACE_MUNMAP:
        return SYS(munmap, a[0], a[1]);
    case TRACE_MPROTECT:
        return SYS(mprotect, a[0], a[1], a[2]);
    case TRACE_MADVISE:
        return SYS(madvise, a[0], a[1], a[2]);
    case TRACE_MREMAP:
        return SYS(mremap, a[0], a[1], a[2], a[3], a[4]);
    default:
        return call_brk(a);
    }
}

static long call_kernel(struct mapping_call *call)
{
    struct withdrawal *withdrawal = withdraw(call);
    long result = make_system_call(call);
    withdrawal_end(withdrawal);
    return result;
}

static bool is_wanted(const struct mapping_call *call)
{
    return self.lock_depth == 0 && (call->tag != TRACE_MADVISE || drops_pages(call->arguments[2]));
}

static bool changed_anything(const struct mapping_call *call, long result)
{
    return !sys_failed(result) &&
           (call->tag != TRACE_BRK ||
            (__curbrk == (void *)call->arguments[0] && call->arguments[0] != call->arguments[1]));
}

/* The most that the call can take out of the resident size. */
static size_t released_bytes(const struct mapping_call *call)
{
    const unsigned long *given = (const unsigned long *)call->arguments;
    switch (call->tag) {
    case TRACE_MMAP:
        return given[3] & MAP_FIXED ? given[1] : 0;
    case TRACE_MREMAP:
        if (given[3] & MREMAP_FIXED)
            return given[1] > given[2] ? given[1] : given[2];
        return given[1] > given[2] ? given[1] - given[2] : 0;
    case TRACE_BRK:
        return given[0] != 0 && given[0] < (uintptr_t)__curbrk ? (uintptr_t)__curbrk - given[0] : 0;
    case TRACE_MPROTECT:
        return 0;
    default:
        return given[1];
    }
}

static long perform(struct mapping_call *call)
{
    struct image_page *image = is_wanted(call) ? session_image() : NULL;
    if (image == NULL)
        return sys_to_libc(call_kernel(call));
    if (released_bytes(call) >= PEAK_RELEASE_BYTES)
        peak_before_release();
    if (call->tag != TRACE_BRK && call->arguments[0] != 0)
        bounds_forget((uintptr_t)call->arguments[0], (size_t)call->arguments[1]);
    mapping_begin(image);
    long result = call_kernel(call);
    if (changed_anything(call, result))
        record_success(call, result);
    int error = sys_failed(result) ? cause_of(call, (int)-result) : 0;
    mapping_end(image);
    note_outcome(call, error);
    if (self.in_allocator == 0)
        fork_wait();
    self.mapping_recorded = true;
    return sys_to_libc(result);
}

/* Calls the other library's version, if there is one. It runs without the lock, as it may allocate,
 * and if it goes on to libc the call is recorded there. */
static bool call_other(const struct mapping_call *call, long *result)
{
    const long *a = call->arguments;
    void *address = (void *)a[0];
    size_t size = (size_t)a[1];
    if (call->tag == TRACE_MMAP && other.mmap64 != NULL)
        *result = (long)other.mmap64(address, size, (int)a[2], (int)a[3], (int)a[4],
                                     (off64_t)call->offset);
    else if (call->tag == TRACE_MUNMAP && other.munmap != NULL)
        *result = other.munmap(address, size);
    else if (call->tag == TRACE_MPROTECT && other.mprotect != NULL)
        *result = other.mprotect(address, size, (int)a[2]);
    else if (call->tag == TRACE_MADVISE && other.madvise != NULL)
        *result = other.madvise(address, size, (int)a[2]);
    else if (call->tag == TRACE_MREMAP && other.mremap != NULL)
        *result = (long)other.mremap(address, size, (size_t)a[2], (int)a[3], (void *)a[4]);
    else
        return false;
    return true;
}

static bool has_other(void)
{
    return other.mmap64 || other.munmap || other.mprotect || other.madvise || other.mremap;
}

long segments_forward(struct mapping_call *call)
{
    long result;
    self.mapping_recorded = false;
    if (other.munmap != NULL && is_wanted(call) && released_bytes(call) >= PEAK_RELEASE_BYTES)
        peak_before_release();
    struct withdrawal *withdrawal = has_other() ? withdraw(call) : NULL;
    bool forwarded = call_other(call, &result);
    withdrawal_end(withdrawal);
    if (!forwarded)
        return perform(call);
    if (self.mapping_recorded || !is_wanted(call) || session_image() == NULL)
        return result;
    if (result != -1)
        record_success(call, result);
    note_outcome(call, result == -1 ? errno : 0);
    return result;
}

MAPPING_FUNCTIONS(static, stub_, perform)

MAPPING_FUNCTIONS(static, linked_, segments_forward)

/* One function serves both of the first two, so mmap64, which mmap may call, comes last. */
static const struct binding linked_functions[] = {
    {"mmap", (void *)linked_mmap, (void **)&other.mmap64},
    {"mmap64", (void *)linked_mmap64, (void **)&other.mmap64},
    {"munmap", (void *)linked_munmap, (void **)&other.munmap},
    {"mprotect", (void *)linked_mprotect, (void **)&other.mprotect},
    {"madvise", (void *)linked_madvise, (void **)&other.madvise},
    {"mremap", (void *)linked_mremap, (void **)&other.mremap},
};
const struct binding_list mapping_hooks = {linked_functions, COUNT_OF(linked_functions)};

static int stub_brk(void *end)
{
    return (int)perform(MAPPING_CALL(TRACE_BRK, 0, (long)end));
}

static void *other_than_libc(const char *name)
{
    struct definition next = dynamic_find_next(name);
    return next.module != libc_module ? next.address : NULL;
}

void segments_find(void)
{
    other.mmap64 = other_than_libc("mmap64");
    if (other.mmap64 == NULL && sizeof(off_t) == sizeof(off64_t))
        other.mmap64 = other_than_libc("mmap");
    other.munmap = other_than_libc("munmap");
    other.mprotect = other_than_libc("mprotect");
    other.madvise = other_than_libc("madvise");
    other.mremap = other_than_libc("mremap");
}

bool segments_redirect(void)
{
    static const struct binding stubs[] = {
        {"mmap", (void *)stub_mmap, NULL},       {"mmap64", (void *)stub_mmap64, NULL},
        {"munmap", (void *)stub_munmap, NULL},   {"mprotect", (void *)stub_mprotect, NULL},
        {"madvise", (void *)stub_madvise, NULL}, {"mremap", (void *)stub_mremap, NULL},
        {"brk", (void *)stub_brk, NULL},
    };
    return patch_libc_code(stubs, COUNT_OF(stubs));
}
