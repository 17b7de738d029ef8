/* A library that makes Python objects, for ctypes.PyDLL. */
#include <stddef.h>
#include <sys/types.h>

void *PyBytes_FromStringAndSize(const char *text, ssize_t size);

void *volatile made;

void make_object(int size)
{
    made = PyBytes_FromStringAndSize(NULL, size);
}
