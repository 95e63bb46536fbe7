#include "libconvert/ge/spelling.h"

#include <algorithm>
#include <cctype>

namespace msconv::ge {

bool is_near(std::string_view typed, std::string_view known) {
  if (typed.size() > known.size() + 1 || known.size() > typed.size() + 1) return false;
  std::string a = upper_case(typed);
  std::string b = upper_case(known);
  while (!a.empty() && !b.empty() && a.back() == b.back()) {
    a.pop_back();
    b.pop_back();
  }
  const auto same = static_cast<size_t>(std::mismatch(a.begin(), a.end(), b.begin(), b.end()).first - a.begin());
  a.erase(0, same);
  b.erase(0, same);
  const bool is_swap = a.size() == 2 && b.size() == 2 && a[0] == b[1] && a[1] == b[0];
  return is_swap || (a.size() <= 1 && b.size() <= 1);
}

std::string suggestion(std::string_view typed, std::span<const Definition> known) {
  for (const Definition& definition : known) {
    if (is_near(typed, definition.name)) return "; did you mean " + definition.name + "?";
  }
  return "";
}

}  // namespace msconv::ge
