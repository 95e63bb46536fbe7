// Letter case, in ASCII alone, and the phrases that messages share.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace msconv {

std::string lower_case(std::string_view text);
std::string upper_case(std::string_view text);
bool equal_in_any_case(std::string_view a, std::string_view b);

std::string counted(size_t count, std::string_view noun);                      // "1 node", "2 nodes"
std::string listed(const std::vector<std::string>& items, size_t limit = 12);  // "a, b and 3 more"

}  // namespace msconv
