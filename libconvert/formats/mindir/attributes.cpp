#include "libconvert/formats/mindir/attributes.h"

#include <fmt/core.h>

#include <algorithm>

#include "libconvert/formats/mindir/codes.h"

namespace msconv::mindir {
namespace {

using mind_ir::AttributeProto;

const Rule kMalformed{"mindir.attribute.malformed", Basis::Format,
                      "A MindIR attribute has the values that its description names, and a setting is small."};

constexpr int64_t kMostSettingElements = 65536;

// The old dialect keeps a sequence's leaves in flat lists, and the new one keeps an element's value at their start.
std::optional<Json> leaf(const AttributeProto& attribute, int index) {
  const auto whole = [&](int64_t value) { return attribute.type() == kBool ? Json(value != 0) : Json(value); };
  if (index < attribute.ints_size()) return whole(attribute.ints(index));
  if (index < attribute.floats_size()) return double{attribute.floats(index)};
  if (index < attribute.doubles_size()) return attribute.doubles(index);
  if (index < attribute.strings_size()) return attribute.strings(index);
  if (index > 0) return std::nullopt;
  if (attribute.type() == kString) return attribute.s();
  if (attribute.type() == kFloat) return double{attribute.f()};
  if (attribute.type() == kDouble) return attribute.d();
  return dtype_of_code(attribute.type()) && attribute.type() < kTensor ? std::optional(whole(attribute.i()))
                                                                       : std::nullopt;
}

// As in "Tuple[value1,List[value2,value3,],],". The leaves are numbered in their order.
Json old_sequence(const AttributeProto& attribute, std::string_view nesting) {
  const auto malformed = [&] {
    return RuleError(kMalformed, fmt::format("the attribute {} is described as {}, which its values do not fit",
                                             excerpt(attribute.name()), excerpt(nesting)));
  };
  std::vector<Json::Array> open(1);
  int leaves = 0;
  for (size_t at = 0; at < nesting.size(); ++at) {
    if (nesting[at] == '[') {
      if (open.size() > kMaxJsonDepth) throw malformed();
      open.emplace_back();
    } else if (nesting[at] == ']') {
      if (open.size() == 1) throw malformed();
      Json closed(std::move(open.back()));
      open.pop_back();
      open.back().push_back(std::move(closed));
    } else if (nesting.substr(at).starts_with("value")) {
      const std::optional<Json> value = leaf(attribute, leaves++);
      if (!value) throw malformed();
      open.back().push_back(*value);
    }
  }
  if (open.size() != 1 || open[0].size() != 1) throw malformed();
  return open[0][0];
}

// An unknown size, and a [1] that may stand for a scalar, are left to inference.
Value declared_value(const mind_ir::TensorProto& tensor) {
  const std::optional<DType> dtype = dtype_of_code(tensor.data_type());
  if (!dtype) return {.has_type = false};
  const Sizes sizes = stated_sizes(tensor);
  const bool is_open = sizes == Sizes{1} || std::any_of(sizes.begin(), sizes.end(), [](int64_t n) { return n < 0; });
  return {.type = {*dtype, is_open ? Shape{} : shape_of(sizes)}, .has_rank = !is_open};
}

bool is_tensor_type(const AttributeProto& type) { return type.type() == kTensors && type.tensors_size() == 1; }

}  // namespace

bool holds_state(const AttributeProto& attribute) {
  return attribute.type() == kMemoryState || attribute.type() == kIoState ||
         attribute.ref_attr_name().starts_with("Monad:");
}

bool holds_tensor(const AttributeProto& attribute) {
  if (attribute.tensors_size() != 1) return false;
  const mind_ir::TensorProto& tensor = attribute.tensors(0);
  return tensor.has_raw_data() || tensor.has_external_data() || attribute.ref_attr_name().starts_with("tensor");
}

bool holds_sequence(const AttributeProto& attribute) { return attribute.type() == kTuple || attribute.type() == kList; }

std::optional<Json> literal_of(const AttributeProto& attribute) {
  const std::string& description = attribute.ref_attr_name();
  if (attribute.type() == kNone || description == "none") return Json();
  if (holds_tensor(attribute) || holds_state(attribute)) return std::nullopt;
  if (attribute.tensors_size() == 1) {
    const std::optional<DType> type = dtype_of_code(attribute.tensors(0).data_type());
    return type ? std::optional<Json>(name_of(*type)) : std::nullopt;
  }
  if (!holds_sequence(attribute)) {
    return description.find('[') == std::string::npos ? leaf(attribute, 0) : old_sequence(attribute, description);
  }
  Json::Array elements;
  for (const AttributeProto& element : attribute.values()) {
    std::optional<Json> value = literal_of(element);
    if (!value) return std::nullopt;
    elements.push_back(std::move(*value));
  }
  return Json(std::move(elements));
}

Json literal_of(const Tensor& tensor) {
  if (tensor.size() > kMostSettingElements || is_complex(tensor.dtype())) {
    throw RuleError(kMalformed, fmt::format("a setting is {}{}; it must be up to {} real numbers",
                                            name_of(tensor.dtype()), to_string(tensor.shape()), kMostSettingElements));
  }
  Json::Array elements;
  for (int64_t i = 0; i < tensor.size(); ++i) {
    if (tensor.dtype() == DType::Bool) {
      elements.emplace_back(tensor.integer(i) != 0);
    } else {
      elements.push_back(is_float(tensor.dtype()) ? Json(tensor.number(i)) : Json(tensor.integer(i)));
    }
  }
  return tensor.shape().empty() ? elements[0] : Json(std::move(elements));
}

bool declares_result(const AttributeProto& attribute) {
  if (attribute.ref_attr_name().starts_with("shape")) return true;
  // BroadcastTo has a setting of the same name.
  const AttributeProto& first = attribute.values().empty() ? attribute : attribute.values(0);
  return attribute.name() == "shape" && attribute.ref_attr_name().empty() && first.type() >= kTensor;
}

Declaration declaration_of(const mind_ir::NodeProto& node) {
  const auto found = std::find_if(node.attribute().begin(), node.attribute().end(), declares_result);
  Declaration declaration;
  if (found == node.attribute().end() || found->type() == kScalar) return declaration;
  declaration.is_tuple = found->ref_attr_name().find('[') != std::string::npos ||
                         std::any_of(found->values().begin(), found->values().end(), is_tensor_type);
  for (const mind_ir::TensorProto& tensor : found->tensors()) declaration.values.push_back(declared_value(tensor));
  if (!declaration.is_tuple) return declaration;
  for (const AttributeProto& element : found->values()) {
    declaration.values.push_back(is_tensor_type(element) ? declared_value(element.tensors(0))
                                                         : Value{.has_type = false});
  }
  return declaration;
}

}  // namespace msconv::mindir
