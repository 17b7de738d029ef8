#include "analyzer/gate/incidental.h"

#include <string.h>

/* glibc keeps this many finished threads' tables at most, with the stacks that it caches. */
enum { MAX_CACHED_THREADS = 64 };

static bool is_inside(const struct stack *stack, const char *system_function)
{
    for (size_t i = 0; i < stack->count && stack->frames[i].in_system; i++) {
        if (g_str_has_suffix(stack->frames[i].function, system_function))
            return true;
    }
    return false;
}

/* A stream's buffer is 1 KiB on a terminal and 4 KiB on a pipe, and belongs to whoever prints
 * first. How many finished threads libc caches depends on their timing. */
bool is_incidental_leak(const struct stack *stack, int64_t blocks)
{
    return (blocks == 1 && is_inside(stack, "file_doallocate")) ||
           (blocks <= MAX_CACHED_THREADS && is_inside(stack, "_dl_allocate_tls"));
}

bool is_mapped_by_system(const struct stack *stack)
{
    size_t caller = 0;
    while (caller < stack->count && stack->frames[caller].in_system &&
           g_str_has_suffix(stack->frames[caller].function, "sbrk"))
        caller++;
    return caller < stack->count && stack->frames[caller].in_system;
}

/* A stack is a JIT's if it has a function that starts with one of these, */
static const char *const compilers[] = {
    "v8::internal::compiler::",
    "v8::internal::maglev::",
    "v8::internal::baseline::",
    "v8::internal::Compiler::",
    "v8::internal::OptimizingCompileDispatcher::",
    "v8::internal::Zone::",
    "yjit::",
    "rb_yjit_",
    "zend_jit_",
    "lj_trace_",
    NULL,
};
/* or if its site is in one of these libraries, */
static const char *const machines[] = {"libjvm.so", "libclrjit.so", "libcoreclr.so", "libj9", NULL};
/* unless the program asked the machine for that memory by one of these. */
static const char *const requests[] = {
    "Unsafe_AllocateMemory", "Unsafe_ReallocateMemory", "jni_Get",
    "jni_NewGlobalRef",      "jni_NewWeakGlobalRef",    NULL,
};

static bool starts_with_any(const char *text, const char *const *prefixes)
{
    while (*prefixes != NULL && !g_str_has_prefix(text, *prefixes))
        prefixes++;
    return *prefixes != NULL;
}

static bool passes_through(const struct stack *stack, const char *const *functions)
{
    for (size_t i = 0; i < stack->count; i++) {
        if (starts_with_any(stack->frames[i].function, functions))
            return true;
    }
    return false;
}

/* The site itself may be the method that the machine was running. */
static const char *innermost_library(const struct stack *stack)
{
    for (size_t i = 0; i < stack->count; i++) {
        const char *slash = strrchr(stack->frames[i].module, '/');
        if (!stack->frames[i].in_system && strcmp(stack->frames[i].role, "allocator") != 0)
            return slash != NULL ? slash + 1 : "";
    }
    return "";
}

bool is_of_jit(const struct stack *stack)
{
    return passes_through(stack, compilers) ||
           (starts_with_any(innermost_library(stack), machines) &&
            !passes_through(stack, requests));
}
