// Allocates through much of the C++ library: containers, streams, patterns, exceptions and threads.
#include <future>
#include <map>
#include <regex>
#include <sstream>
#include <stdexcept>
#include <string>

static std::size_t count_words(int lines)
{
    std::map<std::string, std::vector<int>> places;
    for (int line = 0; line < lines; line++) {
        std::ostringstream stream;
        stream << "the quick brown fox jumps over dog number " << line;
        const std::string text = stream.str();
        const std::regex word("[a-z]+|[0-9]{1," + std::to_string(line % 3 + 1) + "}");
        try {
            for (std::sregex_iterator it(text.begin(), text.end(), word), end; it != end; ++it)
                places[it->str()].push_back(line);
            throw std::runtime_error(text);
        } catch (const std::exception &error) {
            places[error.what()].push_back(line);
        }
    }
    return places.size();
}

int main()
{
    auto other = std::async(std::launch::async, count_words, 20);
    return count_words(20) != other.get();
}
