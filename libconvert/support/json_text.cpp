// JSON text to Json and back.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <iterator>
#include <nlohmann/json.hpp>

#include "libconvert/support/json.h"
#include "libconvert/support/text_limit.h"

namespace msconv {
namespace {

// The parser tells its listener no positions, so it reads through this iterator, whose position the listener can see.
struct SharedCursor {
  using iterator_category = std::input_iterator_tag;
  using value_type = char;
  using difference_type = std::ptrdiff_t;
  using pointer = const char*;
  using reference = const char&;

  reference operator*() const { return **position; }
  SharedCursor& operator++() {
    ++*position;
    return *this;
  }
  bool operator==(const SharedCursor& other) const { return *position == *other.position; }

  const char** position;
};

// Cuts between UTF-8 characters.
std::string shortened(std::string text, size_t most) {
  if (text.size() <= most) return text;
  while (most > 0 && (static_cast<unsigned char>(text[most]) & 0xC0U) == 0x80U) --most;
  return text.substr(0, most) + "...";
}

void refuse_repeated_keys(const Json::Object& members) {
  const auto refuse = [](const Json::Object::value_type& member) {
    throw JsonError(member.second.where, fmt::format("the key {} is given twice", excerpt(member.first)));
  };
  constexpr size_t kFewMembers = 16;
  if (members.size() <= kFewMembers) {
    for (size_t i = 1; i < members.size(); ++i) {
      for (size_t j = 0; j < i; ++j) {
        if (members[i].first == members[j].first) refuse(members[i]);
      }
    }
    return;
  }
  std::vector<std::pair<std::string_view, size_t>> keys;
  keys.reserve(members.size());
  for (size_t i = 0; i < members.size(); ++i) keys.emplace_back(members[i].first, i);
  std::sort(keys.begin(), keys.end());
  for (size_t i = 1; i < keys.size(); ++i) {
    if (keys[i].first == keys[i - 1].first) refuse(members[keys[i].second]);
  }
}

}  // namespace

// Listens to nlohmann's SAX parser and builds the value in place.
class JsonBuilder {
 public:
  explicit JsonBuilder(std::string_view text) : text_(text), read_(text.data()), next_newline_(text.find('\n')) {
    open_.reserve(kMaxJsonDepth);
  }

  Json build() {
    if (text_.size() > kMaxJsonValues) require_limits();
    const char* end = text_.data() + text_.size();
    nlohmann::json::sax_parse(SharedCursor{&read_}, SharedCursor{&end}, this);
    // The parser takes a zero byte for the end of the text.
    if (text_.ends_with('\0') || read_ != end) {
      throw JsonError(locate(offset() - 1), "invalid JSON: a zero byte follows the value");
    }
    return std::move(root_);
  }

  bool null() { return add(std::monostate()); }
  bool boolean(bool value) { return add(value); }
  bool number_integer(int64_t value) { return add(value); }
  bool number_unsigned(uint64_t value) {
    return std::in_range<int64_t>(value) ? add(static_cast<int64_t>(value)) : add(value);
  }
  bool number_float(double value, const std::string& /*text*/) { return add(value); }
  bool string(const std::string& value) { return add(value); }
  static bool binary(const nlohmann::json::binary_t& /*value*/) { return false; }

  bool start_array(size_t /*size*/) { return open<Json::Array>(); }
  bool end_array() { return close(); }
  bool start_object(size_t /*size*/) { return open<Json::Object>(); }
  bool end_object() {
    refuse_repeated_keys(std::get<Json::Object>(open_.back()->value_));
    return close();
  }

  bool key(const std::string& name) {
    auto& members = std::get<Json::Object>(open_.back()->value_);
    if (members.empty()) members.reserve(kUsualMembers);
    members.emplace_back(std::piecewise_construct, std::tie(name), std::tuple<>());
    token_end_ = offset();
    return true;
  }

  bool parse_error(size_t bytes_read, const std::string& /*token*/, const nlohmann::json::exception& error) {
    if (bytes_read > text_.size() && !open_.empty()) {
      const Json& inner = *open_.back();
      throw JsonError(locate(text_.size()),
                      fmt::format("the JSON is truncated: it ends inside the {} that starts at {}:{}",
                                  inner.is_array() ? "list" : "object", inner.where.line, inner.where.column));
    }
    if (text_.find_first_not_of(" \t\r\n") == std::string_view::npos) throw JsonError({1, 1}, "the file is empty");
    if (text_.starts_with("\xFF\xFE") || text_.starts_with("\xFE\xFF")) {
      throw JsonError({1, 1}, "the file starts with the byte-order mark of UTF-16; save it as UTF-8");
    }
    const size_t at = std::min(std::max(bytes_read, size_t{1}) - 1, text_.size());
    if (text_.substr(at).starts_with("NaN") || text_.substr(at).starts_with("Infinity")) {
      throw JsonError(locate(at), R"(invalid JSON: it has no NaN or Infinity; write "nan", "inf" or "-inf")");
    }
    // The library's message starts with its own error code and position.
    const std::string message = error.what();
    const size_t dash = message.find(" - ");
    const size_t cause = dash == std::string::npos ? message.find("] ") + 2 : dash + 3;
    throw JsonError(locate(at), "invalid JSON: " + shortened(message.substr(cause), 160));
  }

 private:
  static constexpr size_t kUsualMembers = 6;
  static constexpr size_t kUsualElements = 4;

  size_t offset() const { return static_cast<size_t>(read_ - text_.data()); }

  [[noreturn]] static void refuse_depth(Location where) {
    throw JsonError(where, fmt::format("the JSON is nested more than {} levels deep", kMaxJsonDepth));
  }

  // Before any value is built. Each value or member but the outermost follows a comma or an opening bracket.
  void require_limits() {
    size_t count = 1;
    int depth = 0;
    bool is_expected = false;
    bool is_in_string = false;
    for (const char *at = text_.data(), *end = at + text_.size(); at < end; ++at) {
      const char c = *at;
      if (c <= ' ') continue;
      if (is_expected && c != ']' && c != '}' && ++count > kMaxJsonValues) {
        throw JsonError(locate(static_cast<size_t>(at - text_.data())),
                        fmt::format("the JSON has more than {} values", kMaxJsonValues));
      }
      if (c == '\\' && at + 1 < end) ++at;
      if (c == '"') is_in_string = !is_in_string;
      is_expected = !is_in_string && (c == ',' || c == '[' || c == '{');
      if (!is_in_string && (c == ']' || c == '}')) --depth;
      if (is_expected && c != ',' && ++depth > kMaxJsonDepth)
        refuse_depth(locate(static_cast<size_t>(at - text_.data())));
    }
  }

  // Offsets must not decrease from call to call.
  Location locate(size_t at) {
    while (next_newline_ < at) {
      ++line_;
      line_start_ = next_newline_ + 1;
      next_newline_ = text_.find('\n', line_start_);
    }
    return {line_, static_cast<int>(at - line_start_ + 1)};
  }

  // The slot for the value that the parser has just read, with its location.
  Json& next_value() {
    const auto is_separator = [](char c) {
      return c == ' ' || c == ',' || c == ':' || c == '\n' || c == '\r' || c == '\t';
    };
    size_t start = token_end_;
    while (start < text_.size() && is_separator(text_[start])) ++start;
    token_end_ = offset();

    Json* slot = &root_;
    if (!open_.empty()) {
      if (auto* elements = std::get_if<Json::Array>(&open_.back()->value_)) {
        if (elements->empty()) elements->reserve(kUsualElements);
        slot = &elements->emplace_back();
      } else {
        slot = &std::get<Json::Object>(open_.back()->value_).back().second;
      }
    }
    slot->where = locate(start);
    return *slot;
  }

  template <typename T>
  bool add(const T& value) {
    next_value().value_.emplace<T>(value);
    return true;
  }

  template <typename Container>
  bool open() {
    Json& json = next_value();
    if (open_.size() == kMaxJsonDepth) refuse_depth(json.where);
    json.value_.emplace<Container>();
    open_.push_back(&json);
    return true;
  }

  bool close() {
    open_.pop_back();
    token_end_ = offset();
    return true;
  }

  std::string_view text_;
  const char* read_;
  size_t next_newline_;
  size_t token_end_ = 0;
  size_t line_start_ = 0;
  int line_ = 1;
  Json root_;
  std::vector<Json*> open_;
};

class JsonPrinter {
 public:
  explicit JsonPrinter(int indent) : indent_(indent) {}

  std::string text_of(const Json& json) {
    print(json);
    return std::move(text_);
  }

 private:
  void print(const Json& json) {
    std::visit([this](const auto& value) { this->print(value); }, json.value_);
  }
  void print(std::monostate /*null*/) { text_ += "null"; }
  void print(bool value) { text_ += value ? "true" : "false"; }
  void print(int64_t value) { text_ += std::to_string(value); }
  void print(uint64_t value) { text_ += std::to_string(value); }

  void print(double value) {
    if (std::isnan(value)) {
      text_ += "\"nan\"";
    } else if (std::isinf(value)) {
      text_ += value > 0 ? "\"inf\"" : "\"-inf\"";
    } else {
      text_ += nlohmann::json(value).dump();
    }
  }

  void print(const std::string& value) {
    text_ += nlohmann::json(value).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
  }

  void print(const Json::Object::value_type& member) {
    print(member.first);
    text_ += indent_ < 0 ? ":" : ": ";
    print(member.second);
  }

  // A list of numbers, such as a shape, stays on one line.
  void print(const Json::Array& values) {
    const bool is_flat = std::all_of(values.begin(), values.end(), [](const Json& v) { return v.is_number(); });
    print_items('[', values, ']', is_flat);
  }

  void print(const Json::Object& members) { print_items('{', members, '}', members.empty()); }

  template <typename Items>
  void print_items(char opening, const Items& items, char closing, bool on_one_line) {
    text_ += opening;
    ++depth_;
    for (const auto& item : items) {
      if (&item != items.data()) text_ += on_one_line && indent_ >= 0 ? ", " : ",";
      if (!on_one_line) break_line();
      print(item);
    }
    --depth_;
    if (!on_one_line) break_line();
    text_ += closing;
  }

  void break_line() {
    if (indent_ < 0) return;
    text_ += '\n';
    text_.append(depth_ * static_cast<size_t>(indent_), ' ');
  }

  int indent_;
  size_t depth_ = 0;
  std::string text_;
};

Json parse_json(std::string_view text) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  if (text.starts_with(kByteOrderMark)) text.remove_prefix(kByteOrderMark.size());
  return JsonBuilder(text).build();
}

std::string to_text(const Json& json, int indent) { return JsonPrinter(indent).text_of(json); }

std::string excerpt(const Json& json) { return shortened(to_text(json), 60); }

}  // namespace msconv
