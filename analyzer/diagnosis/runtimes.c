#include "analyzer/diagnosis/runtimes.h"

#include <glib.h>

/* clang-format off */
static const struct runtime runtimes[] = {
    {
        .name = ".NET",
        .file = "^libcoreclr\\.so$",
        .collected = true,
        .advice = "Use dotnet-gcdump to see managed objects; DOTNET_GCHeapHardLimit bounds the heap.",
        .naming_flags = "DOTNET_PerfMapEnabled=3",
        .functions_are = "methods",
        .memories = {
            {"^SystemNative_(Malloc|Calloc|Realloc|AlignedAlloc)$",
             "native memory from Marshal.AllocHGlobal or NativeMemory",
             "The collector never frees that: free it in Dispose, or keep it in a SafeHandle.",
             false},
            {"^CompressionNative_", "the state of compression streams",
             "Dispose of each stream when it is done.", false},
        },
    },
    {
        .name = "Java",
        .file = "^libjvm\\.so$",
        .collected = true,
        .advice = "Use `jcmd PID GC.class_histogram` to see objects; -Xmx bounds the heap.",
        .collect = "System.gc(), or run `jcmd PID GC.run`",
        .collect_function = "System.gc",
        .garbage_advice = "The collector runs when the heap fills, and does not count this memory. "
                          "Reuse the buffers, or lower -XX:MaxDirectMemorySize: Java collects "
                          "whenever they reach that size, which by default is the heap's.",
        .naming_flags = "-XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit "
                        "-XX:+PreserveFramePointer",
        .functions_are = "methods",
        .memories = {
            {"^Unsafe_(Re)?[aA]llocateMemory", "direct buffers, from ByteBuffer.allocateDirect or Unsafe",
             NULL, true},
            {"^Java_java_util_zip_", "the state of Inflaters and Deflaters",
             "Call end() on each, or close its stream.", true},
        },
    },
    {
        .name = "Node.js",
        .file = "^(node|nodejs|libnode\\.so.*)$",
        .collected = true,
        .advice = "Use a V8 heap snapshot to see objects; --max-old-space-size bounds the heap.",
        .collect = "gc(), which `node --expose-gc` provides",
        .collect_function = "gc",
        .garbage_advice = "V8 lets tens of MiB of dead Buffers gather between collections. Reuse "
                          "them, or make fewer or smaller ones.",
        .naming_flags = "--perf-basic-prof --interpreted-frames-native-stack",
        .functions_are = "functions",
        .memories = {
            {"ArrayBufferAllocator|BackingStore::|^node::Buffer::", "Buffers and typed arrays",
             "Buffers also queue up in a stream whose write() has returned false: wait for \"drain\".",
             true},
            {"CompressionStream|ZlibContext", "the state of zlib streams",
             "Limit how many are at work at once.", true},
        },
    },
    {
        .name = "Python",
        .file = "^(lib)?python[23][.0-9]*[dmt]?(\\.so.*)?$",
        .fork_advice = "Reading a Python object writes its reference count, which copies its page. "
                       "Keep shared data in one flat buffer (bytes, array, numpy or mmap) instead "
                       "of many objects, and call gc.freeze() before forking.",
        .collect = "gc.collect()",
        .collect_function = "gc.collect",
        .garbage_advice = "Break the reference cycle, with weakref or by clearing an attribute, and "
                          "they are freed at once. The collector counts objects and not bytes, so "
                          "large ones do not make it run sooner.",
        .counts_references = true,
    },
    {
        .name = "Ruby",
        .file = "^(lib)?ruby[-.0-9]*(\\.so.*)?$",
        .collected = true,
        .advice = "Use ObjectSpace.count_objects, or ObjectSpace.dump_all, to see objects.",
        .collect = "GC.start",
        .collect_function = "GC.start",
        .garbage_advice = "Close or clear such objects when they are done with. Ruby does not count "
                          "what a library allocates for them; for its own strings and arrays, lower "
                          "RUBY_GC_MALLOC_LIMIT_MAX and RUBY_GC_OLDMALLOC_LIMIT_MAX.",
    },
    {
        .name = "PHP",
        .file = "^(lib)?php(-fpm|-cgi)?[.0-9]*(\\.so)?$",
        .advice = "Start it with USE_ZEND_ALLOC=0 to see each of its blocks with its line.",
    },
};
/* clang-format on */

const struct runtime *runtime_in_files(const json_t *files)
{
    g_autoptr(GString) names = g_string_new(NULL);

    FOR_EACH_ITEM (file, files) {
        g_autofree char *name = g_path_get_basename(field_text(file, "path"));
        g_string_append_printf(names, "%s\n", name);
    }
    for (size_t i = 0; i < G_N_ELEMENTS(runtimes); i++) {
        if (g_regex_match_simple(runtimes[i].file, names->str, G_REGEX_MULTILINE, 0))
            return &runtimes[i];
    }
    return NULL;
}
