/* Lays out anonymous memory that the kernel merges or that looks alike, prints where each part is,
 * and waits for its input to end. Its argument is a library: this file built with -DLIBRARY. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

enum { MIB = 1 << 20, PAGE = 4096, GUARD_INSTALL = 102 };

#ifdef LIBRARY
char library_data[20 * MIB];
#else
static char *map(void *address, size_t size, int flags)
{
    return mmap(address, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0);
}

static void show(const char *name, const void *address)
{
    printf("\"%s\": %lu, ", name, (unsigned long)address);
}

static void *idle(void *unused)
{
    pause();
    return unused;
}

static void start_thread(void)
{
    pthread_t thread;
    pthread_attr_t attributes;
    void *stack;
    size_t size;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 3 * MIB);
    pthread_create(&thread, &attributes, idle, NULL);
    pthread_getattr_np(thread, &attributes);
    pthread_attr_getstack(&attributes, &stack, &size);
    show("thread", stack);
}

/* As glibc does from 2.42. */
static void guard_in_place(const char *name)
{
    char *stack = map(NULL, 2 * MIB + PAGE, MAP_STACK);
    if (madvise(stack, PAGE, GUARD_INSTALL) == 0)
        show(name, stack);
}

int main(int argc, char **argv)
{
    printf("{");
    show("above", map(NULL, 25 * MIB, 0));
    show("data", dlsym(dlopen(argv[argc - 1], RTLD_NOW), "library_data"));
    start_thread();
    guard_in_place("guarded");
    guard_in_place("guarded_too");
    mprotect(map(NULL, 4 * MIB, MAP_GROWSDOWN), MIB, PROT_READ);
    printf("\"pid\": %d}\n", getpid());
    fflush(stdout);
    return getchar() != EOF;
}
#endif
