// Two methods whose names differ only after thousands of characters, in two forked workers.
#include <cstdlib>
#include <cstring>
#include <dlfcn.h>
#include <sys/wait.h>
#include <unistd.h>

template <class Left, class Right> struct pair_with_a_long_name {
};
template <class Part> using twice = pair_with_a_long_name<Part, Part>;
using long_name = twice<twice<twice<twice<twice<twice<twice<int>>>>>>>;

static void *volatile kept;

template <class Key, int KIB> struct cache {
    __attribute__((noinline)) static void insert_entry()
    {
        for (int i = 0; i < KIB; i++)
            kept = memset(malloc(1024), 1, 1024);
    }
};

static void mark(const char *label)
{
    if (void *function = dlsym(RTLD_DEFAULT, "fragtrace_mark"))
        reinterpret_cast<void (*)(const char *)>(function)(label);
}

int main()
{
    for (int worker = 0; worker < 2; worker++) {
        if (fork() == 0) {
            mark("ready");
            cache<long_name, 1000>::insert_entry();
            cache<long_name, 3000>::insert_entry();
            mark("full");
            sleep(2);
            return 0;
        }
    }
    while (wait(nullptr) > 0) {
    }
}
