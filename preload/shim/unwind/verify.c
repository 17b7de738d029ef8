#include "preload/shim/unwind/verify.h"

#include <errno.h>
#include <unwind.h>

#include "preload/shim/elf/loaded.h"

bool verifying_stacks;

static __typeof__(_Unwind_Backtrace) *backtrace_with;
static __typeof__(_Unwind_GetIPInfo) *ip_of;
static __typeof__(_Unwind_GetCFA) *cfa_of;

void verify_prepare(void)
{
    backtrace_with = dynamic_find_first("_Unwind_Backtrace").address;
    ip_of = dynamic_find_first("_Unwind_GetIPInfo").address;
    cfa_of = dynamic_find_first("_Unwind_GetCFA").address;
    verifying_stacks = backtrace_with != NULL && ip_of != NULL && cfa_of != NULL;
}

struct comparison {
    const uintptr_t *ips;
    uintptr_t first_sp;
    uint32_t depth, matched;
    bool wrong;
};

static _Unwind_Reason_Code compare_frame(struct _Unwind_Context *context, void *argument)
{
    struct comparison *comparison = argument;
    int interrupted = 0;
    uintptr_t ip = ip_of(context, &interrupted);
    ip += (uintptr_t)interrupted;
    if (ip == 0 || (comparison->matched == 0 && cfa_of(context) < comparison->first_sp) ||
        extent_contains(shim_extent, ip))
        return _URC_NO_REASON;

    uint32_t depth = comparison->depth;
    if (comparison->matched == depth)
        comparison->wrong = depth < TRACE_MAX_STACK_DEPTH;
    else if (comparison->ips[depth - ++comparison->matched] == ip)
        return _URC_NO_REASON;
    else
        comparison->wrong = true;
    return _URC_END_OF_STACK;
}

/* libgcc stops at code without unwind tables, where our walk goes on by the frame pointer. */
static bool may_go_on(const uintptr_t *ips, uint32_t depth, uint32_t matched)
{
    return matched > 0 && rule_find(ips[depth - matched]) == RULE_FRAME_POINTER;
}

void verify_stack(const uintptr_t *ips, uint32_t depth, const struct caller *caller,
                  struct image_page *image)
{
    struct comparison comparison = {.ips = ips, .depth = depth, .first_sp = caller->sp};
    int saved_errno = errno;
    backtrace_with(compare_frame, &comparison);
    errno = saved_errno;
    atomic_fetch_add(&image->stacks_verified, 1);
    if (comparison.wrong ||
        (comparison.matched < depth && !may_go_on(ips, depth, comparison.matched)))
        atomic_fetch_add(&image->stacks_wrong, 1);
}
