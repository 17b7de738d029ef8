/* Python itself, to be linked with whatever a test chooses. */
#include <Python.h>

int main(int argc, char **argv)
{
    return Py_BytesMain(argc, argv);
}
