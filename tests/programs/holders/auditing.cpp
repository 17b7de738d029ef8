// Every round adds payloads to audit_log, and as many blocks as the argument says are lost.
#include <cstdlib>
#include <cstring>
#include <vector>

#include "fragtrace.h"

auto *audit_log = new std::vector<char *>;

__attribute__((noinline)) char *make_payload()
{
    return static_cast<char *>(memset(new char[1000], 1, 1000));
}

__attribute__((noinline)) void drop_reply()
{
    asm volatile("" : : "r"(calloc(1, 500)) : "memory");
}

int main(int argc, char **argv)
{
    for (int round = 0; round < 6; round++) {
        for (int i = 0; i < 500; i++)
            audit_log->push_back(make_payload());
        for (int i = argc > 1 ? atoi(argv[1]) : 0; i > 0; i--)
            drop_reply();
        fragtrace_mark("round");
    }
}
