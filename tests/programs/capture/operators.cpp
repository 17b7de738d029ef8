// Uses all twenty operators new and delete. Each form of new leaks one block of 1,000 + its number,
// and each form of delete frees one.
#include <new>

static void *volatile sink;

extern "C" __attribute__((noinline)) void leak_by_operators()
{
    const std::align_val_t align{64};
    sink = operator new(1001);
    sink = operator new(1002, std::nothrow);
    sink = operator new(1003, align);
    sink = operator new(1004, align, std::nothrow);
    sink = operator new[](1005);
    sink = operator new[](1006, std::nothrow);
    sink = operator new[](1007, align);
    sink = operator new[](1008, align, std::nothrow);

    operator delete(sink = operator new(8));
    operator delete(sink = operator new(8), std::nothrow);
    operator delete(sink = operator new(8), 8);
    operator delete(sink = operator new(64, align), align);
    operator delete(sink = operator new(64, align), align, std::nothrow);
    operator delete(sink = operator new(64, align), 64, align);
    operator delete[](sink = operator new[](8));
    operator delete[](sink = operator new[](8), std::nothrow);
    operator delete[](sink = operator new[](8), 8);
    operator delete[](sink = operator new[](64, align), align);
    operator delete[](sink = operator new[](64, align), align, std::nothrow);
    operator delete[](sink = operator new[](64, align), 64, align);
}

int main()
{
    leak_by_operators();
    return 0;
}
