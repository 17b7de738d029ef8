// parse_header loses 2,000 blocks of 200 bytes. Everything else is reachable: the index is large
// and innocent, and of make_payload's blocks `audit_log` holds 10,000 and `sessions` 1,000.
// record: --holders
// at: end
// expect-problem: true
// expect-cause: lost
// expect-site: parse_header
#include <cstdio>
#include <cstring>
#include <map>
#include <string>
#include <unordered_map>
#include <vector>

#define NOINLINE __attribute__((noinline))

auto *search_index = new std::unordered_map<int, std::string>;
auto *sessions = new std::map<int, char *>;
auto *audit_log = new std::vector<char *>;

NOINLINE void load_index()
{
    for (int i = 0; i < 100000; i++)
        (*search_index)[i] = std::string(350, 'x');
}

NOINLINE char *make_payload()
{
    return static_cast<char *>(memset(new char[1000], 1, 1000));
}

NOINLINE bool parse_header(int request)
{
    char *line = new char[200];
    snprintf(line, 200, "header %d", request);
    asm volatile("" : : "r"(line) : "memory");
    if (request % 10 == 0)
        return false;
    delete[] line;
    return true;
}

int main()
{
    load_index();
    for (int request = 0; request < 20000; request++) {
        parse_header(request);
        char *payload = make_payload();
        if (request % 20 == 0)
            (*sessions)[request] = payload;
        else if (request % 2 == 1)
            audit_log->push_back(payload);
        else
            delete[] payload;
    }
}
