#include "libverify/sweep/expression.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <stdexcept>
#include <utility>

#include "libverify/sweep/hints.h"

namespace msverify::sweeping {
namespace {

using msconv::Error;
using msconv::Json;
using List = Json::Array;

int64_t length_of(const Json& list) { return std::ssize(list.as_array()); }

size_t index_into(const Json& list, const Json& index) {
  const int64_t at = index.as_int() < 0 ? index.as_int() + length_of(list) : index.as_int();
  if (at < 0 || at >= length_of(list)) throw Error("an index is out of range");
  return static_cast<size_t>(at);
}

Json slice(const Json& list, const Json& from, const Json& to) {
  const int64_t length = length_of(list);
  const auto bound = [&](const Json& end, int64_t fallback) {
    if (end.is_null()) return fallback;
    return std::clamp<int64_t>(end.as_int() < 0 ? end.as_int() + length : end.as_int(), 0, length);
  };
  const int64_t first = bound(from, 0);
  const auto begin = list.as_array().begin();
  return List(begin + first, begin + std::max(first, bound(to, length)));
}

template <typename Combine>
Json by_entry(const Json& a, const Json& b, const Combine& combine) {
  if (!a.is_array() && !b.is_array()) return combine(a.as_int(), b.as_int());
  const auto entry = [](const Json& x, int64_t i) {
    return (x.is_array() ? x.as_array()[index_into(x, i)] : x).as_int();
  };
  List entries;
  for (int64_t i = 0; i < length_of(a.is_array() ? a : b); ++i) entries.emplace_back(combine(entry(a, i), entry(b, i)));
  return entries;
}

}  // namespace

class Evaluator {
 public:
  Evaluator(Draw& draw, std::string_view text) : draw_(draw), text_(text), rest_(text) {}

  Json whole() {
    Json value = choice();
    if (!rest_.empty()) refuse();
    return value;
  }

 private:
  [[noreturn]] void refuse() const {
    throw std::logic_error(fmt::format("the hint {} is malformed at '{}'", text_, rest_));
  }

  bool takes(std::string_view mark) {
    if (!rest_.starts_with(mark)) return false;
    rest_.remove_prefix(mark.size());
    return true;
  }

  void expect(std::string_view mark) {
    if (!takes(mark)) refuse();
  }

  std::string_view run_of(int (*is_part)(int)) {
    size_t length = 0;
    while (length < rest_.size() && is_part(static_cast<unsigned char>(rest_[length])) != 0) ++length;
    const std::string_view run = rest_.substr(0, length);
    rest_.remove_prefix(length);
    return run;
  }

  Json choice() {
    List choices{range()};
    while (takes("|")) choices.push_back(range());
    return choices[choices.size() == 1 ? 0 : draw_.below(choices.size())];
  }

  Json range() {
    Json low = sum();
    if (!takes("..")) return low;
    return by_entry(low, sum(), [this](int64_t first, int64_t last) {
      if (last < first) throw Error("a range is empty");
      const int64_t any = first + static_cast<int64_t>(draw_.below(static_cast<size_t>(last - first + 1)));
      const size_t place = draw_.below(4);
      return place == 0 ? first : place == 1 ? last : any;
    });
  }

  Json sum() {
    Json total = product();
    while (rest_.starts_with('+') || rest_.starts_with('-')) {
      const int64_t sign = takes("+") ? 1 : 0 - int64_t{takes("-")};
      total = by_entry(total, product(), [sign](int64_t a, int64_t b) { return a + sign * b; });
    }
    return total;
  }

  Json product() {
    Json total = factor();
    while (true) {
      if (takes("*")) {
        total = by_entry(total, factor(), [](int64_t a, int64_t b) { return a * b; });
      } else if (takes("/")) {
        total = by_entry(total, factor(), [](int64_t a, int64_t b) { return a / std::max<int64_t>(b, 1); });
      } else {
        return total;
      }
    }
  }

  Json factor() {
    if (takes("-")) {
      const Json value = factor();
      if (value.is_number() && !value.is_int()) return -value.as_double();
      return by_entry(0, value, [](int64_t a, int64_t b) { return a - b; });
    }
    Json value = atom();
    while (takes("[")) {
      const Json from = rest_.starts_with(':') ? Json() : choice();
      if (takes(":")) {
        value = slice(value, from, rest_.starts_with(']') ? Json() : choice());
      } else {
        value = Json(value.as_array()[index_into(value, from)]);
      }
      expect("]");
    }
    return value;
  }

  List entries_until(std::string_view end) {
    List entries;
    while (!takes(end)) {
      if (takes("*")) {
        const Json spread = choice();
        entries.insert(entries.end(), spread.as_array().begin(), spread.as_array().end());
      } else {
        entries.push_back(choice());
      }
      if (!rest_.starts_with(end)) expect(",");
    }
    return entries;
  }

  Json atom() {
    if (takes("[")) return entries_until("]");
    if (takes("(")) return entries_until(")").at(0);
    if (takes("'")) {
      const std::string_view text = run_of([](int c) { return static_cast<int>(c != '\''); });
      expect("'");
      return text;
    }
    const std::string word(run_of([](int c) { return std::isalnum(c); }));
    if (word.empty()) refuse();
    if (std::isdigit(static_cast<unsigned char>(word[0])) != 0) {
      if (rest_.starts_with("..") || !takes(".")) return msconv::parse_json(word);
      return msconv::parse_json(fmt::format("{}.{}", word, run_of([](int c) { return std::isdigit(c); })));
    }
    if (word == "true" || word == "false" || word == "null") return msconv::parse_json(word);
    return takes("(") ? call(word, entries_until(")")) : draw_.variable(word);
  }

  List shuffled_axes(int64_t count) {
    List axes;
    for (int64_t axis = 0; axis < count; ++axis) {
      axes.emplace_back(axis);
      std::swap(axes.back(), axes[draw_.below(axes.size())]);
    }
    return axes;
  }

  Json of_count(const std::string& function, int64_t count, const List& arguments) {
    if (count < 0) throw Error("a count is negative");
    if (function == "rep") return List(static_cast<size_t>(count), arguments.at(1));
    if (function == "perm") return shuffled_axes(count);
    if (function == "some") return slice(shuffled_axes(count), 0, 1 + draw_.below(std::max<size_t>(count, 1)));
    if (function != "shape") refuse();
    List sizes(static_cast<size_t>(count));
    for (Json& size : sizes) size = draw_.new_size();
    return sizes;
  }

  Json call(const std::string& function, const List& arguments) {
    const Json& first = arguments.at(0);
    if (first.is_int()) return of_count(function, first.as_int(), arguments);
    List list = first.as_array();
    if (function == "len") return length_of(first);
    if (function == "pick") return list[index_into(first, draw_.below(std::max<size_t>(list.size(), 1)))];
    if (function == "rev") return List(list.rbegin(), list.rend());
    if (function == "prod") {
      int64_t product = 1;
      for (const Json& entry : list) product *= entry.as_int();
      return product;
    }
    if (function == "flat") {
      List entries;
      for (const Json& row : list) entries.insert(entries.end(), row.as_array().begin(), row.as_array().end());
      return entries;
    }
    if (function == "drop") {
      list.erase(list.begin() + static_cast<ptrdiff_t>(index_into(first, arguments.at(1))));
    } else if (function == "put") {
      list[index_into(first, arguments.at(1))] = arguments.at(2);
    } else if (function == "zip") {
      for (size_t i = 0; i < list.size(); ++i) list[i] = List{list[i], arguments.at(1).as_array().at(i)};
    } else if (function == "broadcast") {
      if (!list.empty()) list.erase(list.begin(), list.begin() + static_cast<ptrdiff_t>(draw_.below(list.size())));
      for (Json& size : list) {
        if (draw_.below(2) == 0) size = 1;
      }
    } else {
      refuse();
    }
    return list;
  }

  Draw& draw_;
  std::string_view text_;
  std::string_view rest_;
};

Json Draw::evaluate(std::string_view expression) { return Evaluator(*this, expression).whole(); }

int64_t Draw::new_size() {
  const int64_t other = plan_.other_sizes[below(plan_.other_sizes.size())];
  return sizes_drawn_++ == plan_.focus ? plan_.focus_size : other;
}

Json Draw::variable(const std::string& name) {
  if (const auto known = variables_.find(name); known != variables_.end()) return known->second;
  const std::string_view definition = variable_hint(name);
  const bool is_size = name.size() == 1 && std::isupper(static_cast<unsigned char>(name[0])) != 0;
  if (definition.empty() && !is_size) throw std::logic_error(fmt::format("no hint defines '{}'", name));
  Json value = definition.empty() ? Json(new_size()) : evaluate(definition);
  return variables_[name] = std::move(value);
}

}  // namespace msverify::sweeping
