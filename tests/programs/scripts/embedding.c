/* Loads Python as a web server's plugin would, and runs a script. Usage: embedding LIBRARY CODE */
#include <dlfcn.h>
#include <stddef.h>

int main(int argc, char **argv)
{
    void *python = argc == 3 ? dlopen(argv[1], RTLD_NOW | RTLD_GLOBAL) : NULL;
    if (python == NULL)
        return 2;
    ((void (*)(void))dlsym(python, "Py_Initialize"))();
    return ((int (*)(const char *))dlsym(python, "PyRun_SimpleString"))(argv[2]);
}
