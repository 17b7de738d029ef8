/* Shorthands for the compiler, for code that cannot take them from GLib. */
#ifndef PRELOAD_WIRE_COMPILER_H
#define PRELOAD_WIRE_COMPILER_H

#define EXPORT __attribute__((visibility("default")))
#define ALWAYS_INLINE static inline __attribute__((always_inline))
/* This model never allocates. */
#define THREAD_LOCAL _Thread_local __attribute__((tls_model("initial-exec")))
#define LIKELY(condition) __builtin_expect(!!(condition), 1)
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)
#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

#endif
