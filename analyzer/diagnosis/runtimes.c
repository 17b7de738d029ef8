#include "analyzer/diagnosis/runtimes.h"

#include <glib.h>

static const struct runtime runtimes[] = {
    {
        .name = ".NET",
        .file = "^libcoreclr\\.so$",
        .collected = true,
        .advice = "Use dotnet-gcdump to see managed objects; DOTNET_PerfMapEnabled=3 names managed "
                  "frames.",
    },
    {
        .name = "Java",
        .file = "^libjvm\\.so$",
        .collected = true,
        .advice = "Use `jcmd PID GC.class_histogram` to see objects; -Xmx bounds the heap.",
    },
    {
        .name = "Node.js",
        .file = "^(node|nodejs|libnode\\.so.*)$",
        .collected = true,
        .advice = "Use a V8 heap snapshot to see objects; --max-old-space-size bounds the heap.",
    },
    {
        .name = "Python",
        .file = "^(lib)?python[23][.0-9]*[dmt]?(\\.so.*)?$",
        .fork_advice = "Reading a Python object writes its reference count, which copies its page. "
                       "Keep shared data in one flat buffer (bytes, array, numpy or mmap) instead "
                       "of many objects, and call gc.freeze() before forking.",
    },
};

const struct runtime *runtime_in_file(const char *path)
{
    static GRegex *patterns[G_N_ELEMENTS(runtimes)];
    g_autofree char *name = g_path_get_basename(path);

    for (size_t i = 0; i < G_N_ELEMENTS(runtimes); i++) {
        if (patterns[i] == NULL)
            patterns[i] = g_regex_new(runtimes[i].file, 0, 0, NULL);
        if (g_regex_match(patterns[i], name, 0, NULL))
            return &runtimes[i];
    }
    return NULL;
}
