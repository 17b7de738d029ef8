// C++ objects of two types, held by a global, and a list that is lost. It waits for its input to
// end.
#include <memory>
#include <vector>

#include "scenarios/scenario.h"

namespace shop
{
struct Order {
    virtual ~Order() = default;
    char lines[200] = {1};
};

struct Refund : Order {
    char reason[400] = {1};
};
} // namespace shop

std::vector<shop::Order *> orders;
static void *volatile sink;

static NOINLINE void lose()
{
    for (int i = 0; i < 500; i++)
        sink = calloc(1, 776);
    sink = nullptr;
}

int main()
{
    lose();
    for (int i = 0; i < 30000; i++)
        orders.push_back(i % 3 == 0 ? new shop::Refund : new shop::Order);
    checkpoint("idle");
    return getchar() != EOF;
}
