/* The names by which allocators, runtimes and well-known allocation wrappers are recognised.
 * Each list is words separated by spaces. In a word, * and ? are wildcards and ~ is a space. */
#ifndef ANALYZER_SYMBOLS_KNOWN_NAMES_H
#define ANALYZER_SYMBOLS_KNOWN_NAMES_H

/* Modules, by file name. */
extern const char allocator_modules[], libc_modules[], loader_modules[], standard_modules[];

/* Functions, by demangled name. */
extern const char allocator_functions[], libc_functions[], standard_functions[];
extern const char *const wrapper_functions[]; /* several lists; ends in NULL */

/* Source files whose functions are inlined into programs. */
extern const char libc_sources[], standard_sources[];

/* Generated code: the runtime's own functions, and its scripts or assemblies. */
extern const char runtime_functions[], runtime_sources[];

#endif
