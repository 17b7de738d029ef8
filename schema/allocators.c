#include "schema/allocators.h"

#include <stddef.h>

#define PURGE_COST "Memory that is used again is then faulted in again, which costs time."
#define CACHE_COST "Small blocks then cost more time."
#define MIMALLOC_PURGE "MIMALLOC_PURGE_DELAY=0"
#define OLD_MIMALLOC_PURGE "MIMALLOC_PAGE_RESET=1 MIMALLOC_DECOMMIT_DELAY=0"
#define SMALL_PAGES_COST "Dense heaps then run a few percent slower."
#define REGROWTH_COST "A heap that grows again then costs more system calls and page faults."
#define MAPPING_COST "Each such block then costs a system call and fresh page faults."

/* clang-format off */
const struct allocator_descriptor allocator_descriptors[ALLOCATOR_COUNT] = {
    {
        .id = ALLOCATOR_GLIBC,
        .name = "glibc",
        .files = {"libc.so*", "libc-2.*"},
        .variable_start = "MALLOC_",
        .list_variable = "GLIBC_TUNABLES", .list_separator = ":", .list_assignment = "=",
        .small_caches = {"glibc.malloc.tcache_count=0", CACHE_COST, "tcache_count=0(:|$)"},
        .small_pages = {"glibc.malloc.hugetlb=0", SMALL_PAGES_COST, "\\A(?![^\\0]*hugetlb=1)"},
        .merge_small_blocks = {"glibc.malloc.mxfast=0:glibc.malloc.trim_threshold=131072",
                               GLIBC_FROZEN_THRESHOLD_COST, "mxfast=0"},
        .modifiers = {{"trim", NULL, NULL, TAKES_NOTHING, NULL},
                      {"arena_max", "MALLOC_ARENA_MAX", "", TAKES_COUNT,
                       "If threads then wait too long for an arena's lock, try 2 or 4."},
                      {"trim_threshold", "MALLOC_TRIM_THRESHOLD_", "", TAKES_SIZE, REGROWTH_COST},
                      {"top_pad", "MALLOC_TOP_PAD_", "", TAKES_SIZE, REGROWTH_COST},
                      {"mmap_threshold", "MALLOC_MMAP_THRESHOLD_", "", TAKES_SIZE, MAPPING_COST},
                      {"mmap_max", "MALLOC_MMAP_MAX_", "", TAKES_COUNT, NULL}},
        .release_pages = {"malloc_trim", "malloc_trim(0)"},
    },
    {
        .id = ALLOCATOR_JEMALLOC,
        .name = "jemalloc",
        .files = {"libjemalloc*"},
        .symbol = "mallctl",
        .text = "<jemalloc>: ",
        .thread_name = "tsd_tls",
        .variable_start = JEMALLOC_VARIABLE,
        .list_variable = JEMALLOC_VARIABLE, .list_separator = ",", .list_assignment = ":",
        .releases = {{.purge = {"dirty_decay_ms:0,muzzy_decay_ms:0", PURGE_COST,
                                "dirty_decay_ms:0(,|$)"}}},
        .small_caches = {"tcache:false,dirty_decay_ms:0,muzzy_decay_ms:0", CACHE_COST,
                         "tcache:false"},
        .small_pages = {"thp:never", SMALL_PAGES_COST, "thp:never"},
        .release_pages = {"mallctl", "mallctl(\"arena.4096.purge\", NULL, NULL, NULL, 0)"},
        .release_control = "arena.4096.purge",
        .flush_thread = {"mallctl", "mallctl(\"thread.idle\"), or \"thread.tcache.flush\" before "
                                    "jemalloc 5.3,"},
        .caches = {.largest_bytes = 32 << 10, .blocks_each = 20, .bytes_each = 32 << 10},
        .slabs = {{14 << 10, 16 << 10}},
        .libraries = {"libjemalloc.so.2"},
        .package = "libjemalloc2",
        .modifiers = {{"decay", JEMALLOC_VARIABLE, "muzzy_decay_ms:0,dirty_decay_ms:", TAKES_COUNT,
                       NULL},
                      {"narenas", JEMALLOC_VARIABLE, "narenas:", TAKES_COUNT, NULL},
                      {"background_thread", JEMALLOC_VARIABLE, "background_thread:true",
                       TAKES_NOTHING, NULL}},
    },
    {
        /* The one from gperftools. Google's later TCMalloc has none of these signs or settings. */
        .id = ALLOCATOR_TCMALLOC,
        .name = "tcmalloc",
        .files = {"libtcmalloc*.so.4*"},
        .symbol = "tc_malloc",
        .text = "TCMALLOC_AGGRESSIVE_DECOMMIT",
        .thread_name = "tcmalloc",
        .own_start = "tc_",
        .variable_start = "TCMALLOC_",
        .releases = {{.purge = {"TCMALLOC_AGGRESSIVE_DECOMMIT=true", PURGE_COST,
                                "AGGRESSIVE_DECOMMIT=[ty1]"}}},
        .small_caches = {"TCMALLOC_MAX_TOTAL_THREAD_CACHE_BYTES=1048576 "
                         "TCMALLOC_AGGRESSIVE_DECOMMIT=true", CACHE_COST, "THREAD_CACHE"},
        .release_pages = {"MallocExtension_ReleaseFreeMemory",
                          "MallocExtension_ReleaseFreeMemory()"},
        .flush_thread = {"MallocExtension_MarkThreadIdle", "MallocExtension_MarkThreadIdle()"},
        .caches = {.largest_bytes = 256 << 10, .bytes_each = 2 << 20, .shared = true,
                   .budget_bytes = 32 << 20, .least_bytes = 512 << 10},
        .slabs = {{1 << 10, 8 << 10}, {32 << 10, 32 << 10}},
        .libraries = {"libtcmalloc_minimal.so.4", "libtcmalloc.so.4"},
        .package = "libtcmalloc-minimal4",
    },
    {
        .id = ALLOCATOR_MIMALLOC,
        .name = "mimalloc",
        .files = {"libmimalloc*"},
        .symbol = "mi_malloc",
        .text = "mimalloc: ",
        .thread_name = "_mi_",
        .own_start = "mi_",
        .variable_start = "MIMALLOC_",
        /* The options were renamed in 1.8 and 2.1. The file's name may be all that tells. */
        .releases = {{"^libmimalloc.*\\.so\\.(1\\.[0-7]|2\\.0)(\\.|$)",
                      {OLD_MIMALLOC_PURGE, PURGE_COST, "PAGE_RESET=[ty1]"}, true, false},
                     {"^libmimalloc.*\\.so\\.3\\.[2-4](\\.|$)",
                      {MIMALLOC_PURGE, PURGE_COST, "PURGE_DELAY=0$"}, false, true},
                     {"^libmimalloc.*\\.so\\.3",
                      {MIMALLOC_PURGE, PURGE_COST, "PURGE_DELAY=0$"}, false, false},
                     {"^libmimalloc.*\\.so\\.\\d+\\.",
                      {MIMALLOC_PURGE, PURGE_COST, "PURGE_DELAY=0$"}, true, false},
                     {NULL, {MIMALLOC_PURGE " " OLD_MIMALLOC_PURGE, PURGE_COST, "PURGE_DELAY=0$"},
                      true, false}},
        .release_pages = {"mi_collect", "mi_collect(true)"},
        .release_argument = true,
        .flush_thread = {"mi_collect", "mi_collect(true)"},
        .join_thread = {"mi_thread_init", "mi_thread_init()"},
        .caches = {.largest_bytes = 8 << 10, .bytes_each = 64 << 10},
        .slabs = {{8 << 10, 64 << 10}, {128 << 10, 512 << 10}},
        .libraries = {"libmimalloc.so.3", "libmimalloc.so.2"},
        .package = "libmimalloc2.0 or libmimalloc3",
    },
};
/* clang-format on */
