// Three acceptors start a std::thread for each request, over a second, and keep the thread objects
// without joining them. Each ended thread keeps about 20 KiB of its stack. With "fix" they detach.
// expect-problem: true
// expect-cause: unjoined_threads
// expect-site: accept_request
// expect-mib: 42
extern "C" {
#include "scenario.h"
}
#include <deque>
#include <thread>

static NOINLINE void serve()
{
    volatile char request[200 * 1024];
    for (size_t i = 0; i < sizeof request; i += 1024)
        request[i] = 1;
    free(strdup("reply"));
}

static NOINLINE void accept_request(std::deque<std::thread> &handlers, bool fix)
{
    handlers.emplace_back(serve);
    if (fix)
        handlers.back().detach();
}

static void acceptor(bool fix)
{
    auto *handlers = new std::deque<std::thread>;
    for (int i = 0; i < 600; i++) {
        accept_request(*handlers, fix);
        usleep(1000);
    }
}

int main(int argc, char **)
{
    std::thread acceptors[3];
    for (auto &each : acceptors)
        each = std::thread(acceptor, argc > 1);
    for (auto &each : acceptors)
        each.join();
    usleep(50000);
    checkpoint("idle");
}
