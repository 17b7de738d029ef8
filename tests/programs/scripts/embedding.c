/* Loads an interpreter as a web server's plugin would, runs a script, and unloads it again. All the
 * while another thread allocates. Usage: embedding local|deep LIBRARY CODE... */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define CALL(name, ...) ((void *(*)(const void *, ...))dlsym(library, name))(__VA_ARGS__)

static void *volatile kept;

static void *allocate(void *unused)
{
    for (unsigned turn = 0;; turn++) {
        free(kept = malloc(100));
        if (turn % 100 == 0)
            usleep(1000);
    }
    return unused;
}

static void run(void *library, char *code)
{
    char *words[] = {"embedded", "-e", code, NULL}, **arguments = words;
    if (dlsym(library, "Py_Initialize") != NULL) {
        CALL("Py_Initialize", 0);
        CALL("PyRun_SimpleString", code);
        CALL("Py_Finalize", 0);
    } else if (dlsym(library, "ruby_init") != NULL) {
        CALL("ruby_init", 0);
        CALL("rb_eval_string", code);
    } else {
        CALL("Perl_sys_init", &(int){3}, &arguments);
        void *perl = CALL("perl_alloc", 0);
        CALL("perl_construct", perl);
        CALL("perl_parse", perl, NULL, 3, words, NULL);
        CALL("perl_run", perl);
    }
}

int main(int argc, char **argv)
{
    pthread_t thread;
    pthread_create(&thread, NULL, allocate, NULL);
    for (int i = 3; i < argc; i++) {
        void *library = dlopen(argv[2], RTLD_LAZY | (strcmp(argv[1], "deep") ? 0 : RTLD_DEEPBIND));
        if (library == NULL)
            return 2;
        run(library, argv[i]);
        dlclose(library);
        kept = malloc(54321);
    }
    return 0;
}
