/* Turns recorded return addresses into functions, files and lines.
 *
 * Only files whose build id equals the recorded one are read. Without such a file, a frame keeps
 * the name that the recorder stored, so no call here fails.
 * Names are qualified and have no parameter list or return type.
 * Cost: a module's files are located on first use, and its debug information is read one
 * compilation unit at a time, as addresses in it are resolved.
 * Lifetimes: modules and every string returned live as long as the symbolizer.
 * Threads: one at a time.
 */
#ifndef ANALYZER_SYMBOLS_SYMBOLS_H
#define ANALYZER_SYMBOLS_SYMBOLS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* All zero is the default. Lists end in NULL and may be NULL. $FRAGTRACE_WRAPPERS adds to
 * `wrappers`, and $DEBUGINFOD_URLS allows downloads. */
struct symbol_options {
    char **debug_dirs; /* --debug-dir */
    char *sysroot;     /* --sysroot */
    char **wrappers;   /* --wrapper: function names, with * and ? as wildcards */
    bool system_lines; /* also read the system's debug files for libc and its like, which is slow */
};

/* Whose code a frame is. */
enum frame_role {
    FRAME_PROGRAM,
    FRAME_ALLOCATOR,
    FRAME_LIBC,
    FRAME_LOADER,
    FRAME_STANDARD_LIBRARY, /* of C++ or Rust, templates compiled into the program included */
    FRAME_KNOWN_WRAPPER,
    FRAME_USER_WRAPPER,
};

struct symbol_frame {
    const char *function; /* never NULL; "module+0xOFFSET" where no symbol covers the address */
    const char *symbol;   /* as the linker or the perf map spells it: mangled; NULL if unknown */
    const char *file;     /* NULL if unknown */
    unsigned line;        /* 0 if unknown */
    bool inlined;         /* into the next frame */
    bool named;           /* false where `function` is only an address */
    bool generated;       /* code made at run time */
    bool in_engine;       /* the JVM's or node's own code, whatever its role */
    enum frame_role role;
};

/* The best that was found for a module. */
enum symbol_level {
    SYMBOLS_NO_FILE,    /* no file with its build id: recorded names only */
    SYMBOLS_EXPORTED,   /* a stripped file: exported functions only */
    SYMBOLS_TABLE,      /* a full symbol table: no lines and no inlined frames */
    SYMBOLS_DEBUG_INFO, /* names, lines and inlined frames */
};

struct symbol_status {
    enum symbol_level level;
    const char *file;     /* the file that gave `level`, or NULL */
    const char *rejected; /* a file passed over because its build id differs, or NULL */
};

struct symbolizer;
struct symbol_module;

/* Copies `options`, which may be NULL. */
struct symbolizer *symbolizer_new(const struct symbol_options *options);
void symbolizer_free(struct symbolizer *symbolizer);

/* Declares a module; touches no file. `build_id` is lower-case hexadecimal, "" or NULL for none.
 * The same path and build id give the same module. */
struct symbol_module *symbolizer_module(struct symbolizer *symbolizer, const char *path,
                                        const char *build_id);

/* Expands one recorded frame into logical frames, innermost first, and returns how many: at least
 * one. `offset` is a return address, as in TRACE_FRAME. `module` is NULL for generated code, whose
 * `recorded_name` is a perf map's. `recorded_name` is mangled, and NULL or "" if there is none.
 * The array at `*frames` is valid until the next call. */
size_t symbolizer_resolve(struct symbolizer *symbolizer, struct symbol_module *module,
                          uint64_t offset, const char *recorded_name,
                          const struct symbol_frame **frames);

struct symbol_site {
    /* The frame that the views call `function`: the innermost FRAME_PROGRAM frame, or the best of
     * the rest. Where that is the JVM's or node's, the nearest method of the program beyond it. */
    size_t index;
    size_t caller; /* the next function of the program, by preference a named one; else the count */
    bool is_final; /* further outer frames are not worth a look */
};

/* `frames` are the innermost logical frames of a stack, innermost first. `count` is at least 1. */
struct symbol_site symbol_site_of(const struct symbol_frame *frames, size_t count);

/* Opens the module's debug information, to know that it can be read. */
struct symbol_status symbolizer_status(struct symbolizer *symbolizer, struct symbol_module *module);

/* A hash of the options, $FRAGTRACE_WRAPPERS, and the identity (path, size, modification time) of
 * the files found for every module declared so far, in any order. It reads ELF headers only. Frames
 * resolved under equal fingerprints are equal, so a cache can store the modules and compare it. */
uint64_t symbolizer_fingerprint(struct symbolizer *symbolizer);

/* As the views spell them: "program", "allocator", "libc", "loader", "standard_library", "wrapper"
 * (known or the user's); and "no_file", "exported", "symbols", "debug_info". */
const char *frame_role_name(enum frame_role role);
const char *symbol_level_name(enum symbol_level level);

#endif
