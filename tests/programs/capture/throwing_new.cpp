// Has operator new throw through the tracer's hook, twice, and then allocates.
#include <cstdint>
#include <new>

static void *volatile kept;

int main()
{
    volatile std::size_t impossible = SIZE_MAX - 4096;
    int caught = 0;
    for (int i = 0; i < 2; i++) {
        try {
            kept = operator new(impossible - i);
        } catch (const std::bad_alloc &) {
            caught++;
        }
    }
    kept = operator new(12345);
    return caught != 2;
}
