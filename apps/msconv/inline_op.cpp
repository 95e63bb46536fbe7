#include "apps/msconv/inline_op.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <limits>

#include "apps/common/options.h"
#include "libconvert/ir/dtype.h"

namespace app {
namespace {

using namespace msconv;

std::vector<std::string> split(const std::string& text, char separator) {
  std::vector<std::string> pieces(1);
  for (const char c : text) {
    if (c == separator) {
      pieces.emplace_back();
    } else if (c != ' ') {
      pieces.back() += c;
    }
  }
  return pieces;
}

Json parse_size(const std::string& text) {
  if (text == "-1" || text == "?") return -1;
  const bool is_name = !text.empty() && std::isalpha(static_cast<unsigned char>(text[0])) != 0;
  if (is_name) return Json::Object{{"name", text}, {"unique", true}};
  return parse_count(text, 0, std::numeric_limits<int64_t>::max());
}

// TYPE[:SIZES[:LAYOUT]]
Json parse_input(const std::string& text) {
  const std::vector<std::string> fields = split(text, ':');
  const std::optional<DType> dtype = parse_dtype(fields[0]);
  if (!dtype || fields.size() > 3) {
    throw Error(fmt::format("'{}' is not of the form TYPE:SIZES[:LAYOUT], as in f16:1,8,14,14", text));
  }
  Json::Array shape;
  if (fields.size() > 1 && !fields[1].empty()) {
    for (const std::string& size : split(fields[1], ',')) shape.push_back(parse_size(size));
  }
  Json tensor;
  tensor.set("data_type", name_of(*dtype)).set("shape", std::move(shape));
  if (fields.size() == 3) tensor.set("format", fields[2]);
  return tensor;
}

// Python's spellings as JSON: tuples, a trailing comma, single quotes, True, False and None.
std::string from_python(std::string text) {
  constexpr std::pair<std::string_view, std::string_view> kSpellings[]{
      {" ", ""},   {"(", "["},       {")", "]"},         {",]", "]"},
      {"'", "\""}, {"True", "true"}, {"False", "false"}, {"None", "null"},
  };
  for (const auto& [python, json] : kSpellings) {
    for (size_t at = 0; (at = text.find(python, at)) != std::string::npos; at += json.size()) {
      text.replace(at, python.size(), json);
    }
  }
  return text;
}

void forget_locations(Json& json) {
  json.where = {};
  if (json.is_array()) std::for_each(json.as_array().begin(), json.as_array().end(), forget_locations);
}

// JSON, a Python literal, a list without its brackets, or else a word.
Json parse_attr_value(const std::string& text) {
  for (const std::string& spelling : {text, from_python(text), from_python("[" + text + "]")}) {
    try {
      Json value = parse_json(spelling);
      forget_locations(value);
      return value;
    } catch (const JsonError&) {
      continue;
    }
  }
  return text;
}

}  // namespace

void InlineOp::declare(Arguments& arguments) {
  arguments.option("--op", "NAME", "Check one operator, given by --input and --attr, in place of a file", name_);
  const auto add_input = [this](const std::string& text) { inputs_.push_back(parse_input(text)); };
  arguments
      .option("--input", "TYPE:SIZES",
              "The operator's next input, as in f16:1,8,14,14, f32:N,3, f16:2,2,16,16:FRACTAL_NZ or f32 for a scalar",
              add_input)
      .repeatable();
  const auto add_attr = [this](const std::string& text) {
    const auto [name, value] = split_assignment(text, "NAME=VALUE");
    if (value.empty()) throw Error(fmt::format("'{}' has no value", text));
    if (attrs_.find(name) != nullptr) throw Error(fmt::format("'{}' is given twice", name));
    attrs_.set(name, parse_attr_value(value));
  };
  arguments
      .option("--attr", "NAME=VALUE", "An attribute of the operator, as in axis=1, strides=2,2 or pad_mode=same",
              add_attr)
      .repeatable();
}

bool InlineOp::is_given() const {
  if (name_.empty() && !(inputs_.empty() && attrs_.as_object().empty())) throw Error("--input and --attr need --op");
  return !name_.empty();
}

Json InlineOp::request() const { return Json::Object{{"name", name_}, {"attr", attrs_}, {"input_desc", inputs_}}; }

}  // namespace app
