#include "libconvert/ops/onnx/settings.h"

#include <fmt/core.h>

#include "libconvert/ops/contents.h"
#include "libconvert/ops/operands.h"

namespace msconv::onnx_ops {
namespace {

using operands::insist;
using operands::message;

const Rule kSettingUnsupported{"onnx.setting.unsupported", Basis::Format,
                               "An ONNX operator is used only with the settings that can be computed rightly."};
const Rule kNotKnown{"onnx.computed-setting.unsupported", Basis::Format,
                     "An operand that decides a result's shape is a constant, a given input, or follows from sizes."};
const Rule kSettingKind{"onnx.setting.kind", Basis::Format,
                        "A setting of an ONNX operator is present and holds the kind of value that it takes."};

template <typename Read>
auto list_attribute(const Builder& b, std::string_view name, std::string_view kind, Read read) {
  std::vector<decltype(read(Json()))> list;
  if (!b.attrs().has(name)) return list;
  const Json& value = *b.attrs().find(name);
  try {
    for (const Json& element : value.as_array()) list.push_back(read(element));
  } catch (const JsonError&) {
    insist(b.call(), false, kSettingKind, "{} is {}; it must be a list of {}", name, excerpt(value), kind);
  }
  return list;
}

template <typename List>
List known_or_declined(const Builder& b, size_t position, std::string_view role, std::optional<List> values) {
  const Call& call = b.call();
  insist(call, b.has_input(position), kSettingKind, "input {} ({}) is missing", position, role);
  if (values) return std::move(*values);
  const std::string& name = call.graph().values[call.node().inputs[position]].name;
  const std::string_view remedy = call.is_graph_input(position)
                                      ? "give that input with --inputs, or make it a constant"
                                      : "fix the sizes with --shape or --dim, or make it a constant";
  throw Declined(kNotKnown,
                 message(call, "'{}' ({}) is known only at run time, which is unsupported; {}", name, role, remedy));
}

void insist_on_integers(const Builder& b, size_t position, std::string_view role) {
  if (!b.has_input(position)) return;
  const DType dtype = b.call().input(position).dtype;
  insist(b.call(), is_integer(dtype) || dtype == DType::Bool, kSettingKind,
         "input {} ({}) is {}; it must have an integer type", position, role, dtype);
}

}  // namespace

int64_t opset_of(const Builder& b) { return b.steps().opset == 0 ? kNewestOpset : b.steps().opset; }

bool flag(const Builder& b, std::string_view name, bool fallback) {
  return b.attrs().integer(name, fallback ? 1 : 0) != 0;
}

std::vector<double> numbers_attribute(const Builder& b, std::string_view name) {
  return list_attribute(b, name, "numbers", number_of);
}

std::vector<std::string> texts_attribute(const Builder& b, std::string_view name) {
  return list_attribute(b, name, "strings", [](const Json& element) { return element.as_string(); });
}

DType dtype_attribute(const Builder& b, std::string_view name) {
  const int64_t number = b.attrs().integer(name);
  const std::optional<DType> dtype = dtype_numbered(number);
  support_only(b, dtype.has_value(), fmt::format("{} = {}", name, type_name(number)),
               "use bool, an integer type, or a float type of 16 bits or more");
  return *dtype;
}

Shape sizes_operand(const Builder& b, size_t position, std::string_view role) {
  insist_on_integers(b, position, role);
  return known_or_declined(b, position, role, known_sizes(b.call(), position));
}

Sizes integers_operand(const Builder& b, size_t position, std::string_view role) {
  insist_on_integers(b, position, role);
  return known_or_declined(b, position, role, known_integers(b.call(), position));
}

std::vector<double> numbers_operand(const Builder& b, size_t position, std::string_view role) {
  return known_or_declined(b, position, role, known_numbers(b.call(), position));
}

std::optional<Sizes> integers_setting(const Builder& b, size_t position, std::string_view role) {
  if (b.has_input(position)) return integers_operand(b, position, role);
  if (b.attrs().has(role)) return b.attrs().integers(role);
  return std::nullopt;
}

void support_only(const Builder& b, bool holds, std::string_view what, std::string_view remedy) {
  insist(b.call(), holds, kSettingUnsupported, "{} is unsupported; {}", what, remedy);
}

}  // namespace msconv::onnx_ops
