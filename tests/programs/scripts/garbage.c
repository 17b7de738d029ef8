/* A preloaded library that fills an interpreter's structures with garbage while the thread maps
 * memory. It knows no layout: it takes whatever can be reached from the interpreter's root.
 *
 * A script starts it by calling chdir("/garbage/SEED/ROUNDS"). Each round changes a few words,
 * makes a call for which the tracer walks the script's frames, and puts the words back. Meanwhile
 * another thread maps and unmaps a page that some of the garbage points to. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { NODE_WORDS = 32, MAX_NODES = 3000, MAX_RANGES = 4096, MAX_CHANGES = 6, ROOT_WORDS = 66 };

static struct range {
    uintptr_t start, end;
} ranges[MAX_RANGES];
static uintptr_t *nodes[MAX_NODES];
static size_t range_count, node_count, page;
static char *flickering, *guarded;
static atomic_bool done;
static uint64_t state;
static uintptr_t own_frames;

static uint64_t draw(void)
{
    state ^= state << 13, state ^= state >> 7, state ^= state << 17;
    return state;
}

/* Heaps and stacks: not a module's own data, which holds the addresses of the functions it calls.
 */
static void read_ranges(void)
{
    char line[4400], access[5], path[4200];
    struct range range;
    FILE *maps = fopen("/proc/self/maps", "r");
    for (range_count = 0; fgets(line, sizeof line, maps) != NULL && range_count < MAX_RANGES;) {
        int fields =
            sscanf(line, "%lx-%lx %4s %*s %*s %*s %s", &range.start, &range.end, access, path);
        if (strcmp(access, "rw-p") == 0 && (fields == 3 || path[0] == '['))
            ranges[range_count++] = range;
    }
    fclose(maps);
}

/* This thread's descriptor, its thread-local data and the frames of this call must stay whole. */
static bool is_fair_game(uintptr_t start)
{
    Dl_info module;
    uintptr_t end = start + NODE_WORDS * sizeof start, thread = pthread_self();
    for (size_t i = 0; i < range_count; i++)
        if (start >= ranges[i].start && start < ranges[i].end && end <= ranges[i].end)
            return start % 8 == 0 && start - (thread - 16384) > 32768 &&
                   own_frames - start > (1 << 20) && !dladdr((void *)start, &module);
    return false;
}

static void add_nodes(const uintptr_t *words, size_t count)
{
    for (size_t i = 0; i < count && node_count < MAX_NODES; i++) {
        size_t at = 0;
        while (at < node_count && nodes[at] != (uintptr_t *)words[i])
            at++;
        if (at == node_count && is_fair_game(words[i]))
            nodes[node_count++] = (uintptr_t *)words[i];
    }
}

static int add_ruby_roots(struct dl_phdr_info *module, size_t size, void *unused)
{
    (void)size, (void)unused;
    for (int i = 0; i < module->dlpi_phnum && strstr(module->dlpi_name, "libruby") != NULL; i++)
        if (module->dlpi_phdr[i].p_type == PT_TLS)
            add_nodes(module->dlpi_tls_data, module->dlpi_phdr[i].p_memsz / 8);
    return 0;
}

static void find_nodes(void)
{
    void *(*python)(void) = (void *(*)(void))dlsym(RTLD_DEFAULT, "PyGILState_GetThisThreadState");
    uintptr_t *perl = dlsym(RTLD_DEFAULT, "PL_curinterp");
    uintptr_t *php = dlsym(RTLD_DEFAULT, "executor_globals");
    read_ranges();
    node_count = 0;
    if (python != NULL)
        nodes[node_count++] = python();
    if (perl != NULL)
        add_nodes(perl, 1);
    if (php != NULL)
        nodes[node_count++] = php + ROOT_WORDS - NODE_WORDS;
    dl_iterate_phdr(add_ruby_roots, NULL);
    for (size_t i = 0; i < node_count; i++)
        add_nodes(nodes[i], NODE_WORDS);
}

/* Those near the root are likelier. */
static uintptr_t *any_node(void)
{
    return nodes[draw() % (1 + (node_count - 1) / (1 + draw() % 4 * (draw() % 100)))];
}

static uintptr_t garbage_for(uintptr_t *node, uintptr_t old)
{
    uintptr_t kinds[] = {draw(),
                         draw() % 64,
                         draw() >> 17 & ~7UL,
                         UINTPTR_MAX,
                         INT32_MAX,
                         old ^ 1UL << draw() % 64,
                         (uintptr_t)node,
                         (uintptr_t)any_node(),
                         (uintptr_t)guarded + page - draw() % 256,
                         (uintptr_t)flickering + draw() % 32 * 8};
    return kinds[draw() % (sizeof kinds / sizeof *kinds)];
}

static void *flicker(void *unused)
{
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED;
    for (unsigned turn = 0; !done; turn++) {
        mprotect(flickering, page, PROT_READ);
        usleep(20);
        if (turn % 2)
            mprotect(flickering, page, PROT_NONE);
        else
            mmap(flickering, page, PROT_NONE, flags, -1, 0);
    }
    return unused;
}

static void play_round(void)
{
    uintptr_t *words[MAX_CHANGES], saved[MAX_CHANGES];
    size_t count = 1 + draw() % MAX_CHANGES;
    for (size_t i = 0; i < count; i++) {
        uintptr_t *node = any_node();
        words[i] = node + draw() % NODE_WORDS;
        saved[i] = *words[i];
        *words[i] = garbage_for(node, saved[i]);
    }
    /* Not malloc, whose own records lie between the interpreter's. */
    mprotect(guarded, page, PROT_READ);
    while (count-- > 0)
        *words[count] = saved[count];
}

int chdir(const char *path)
{
    unsigned long seed, rounds;
    pthread_t thread;
    if (sscanf(path, "/garbage/%lu/%lu", &seed, &rounds) != 2)
        return (int)syscall(SYS_chdir, path);
    state = seed * 0x9e3779b97f4a7c15 + 1;
    page = (size_t)getpagesize();
    guarded = mmap(NULL, 3 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memset(guarded, 0x41, page);
    mprotect(guarded, 3 * page, PROT_NONE);
    flickering = guarded + 2 * page;
    own_frames = (uintptr_t)__builtin_frame_address(0) + 16;
    done = false;
    find_nodes();
    pthread_create(&thread, NULL, flicker, NULL);
    for (unsigned long round = 0; round < rounds; round++)
        play_round();
    done = true;
    pthread_join(thread, NULL);
    printf("%zu structures\n", node_count);
    return 0;
}
