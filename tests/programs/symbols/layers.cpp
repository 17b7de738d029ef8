// Allocates through the standard library, a lambda, a template, libc and a wrapper of its own. Each
// leak has a size of its own, by which tests find it.
#include <cstdlib>
#include <cstring>
#include <functional>
#include <string>
#include <vector>

void *volatile sink;

namespace core
{

struct Index {
    std::vector<char> bytes;
    __attribute__((noinline)) void reserve_rows(size_t count);
};

void Index::reserve_rows(size_t count)
{
    bytes.reserve(count); // line: reserve_rows
}

namespace
{

template <class T> T *make_array(size_t count)
{
    return new T[count];
}

void from_lambda()
{
    std::function<void()> task = [] { sink = new char[3003]; };
    task();
}

} // namespace
} // namespace core

__attribute__((noinline)) void *pool_take(size_t size)
{
    return memset(malloc(size), 1, size);
}

__attribute__((noinline)) void open_session()
{
    sink = pool_take(4004);
}

__attribute__((noinline)) void copy_title()
{
    sink = strdup(std::string(5004, 'x').c_str());
}

int main()
{
    auto *index = new core::Index;
    sink = index;
    index->reserve_rows(1001);
    sink = core::make_array<long>(251);
    core::from_lambda();
    open_session();
    copy_title();
}
