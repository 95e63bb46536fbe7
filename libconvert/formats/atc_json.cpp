#include "libconvert/formats/atc_json.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <iterator>
#include <utility>

#include "libconvert/formats/kernel_fields.h"
#include "libconvert/ge/signature.h"
#include "libconvert/ge/spelling.h"
#include "libconvert/ops/ge/lookup.h"
#include "libconvert/ops/op.h"

namespace msconv {
namespace {

using kernel_json::given;
using kernel_json::PlacedError;
using kernel_json::text_at;

const Rule kStructure{"atc.structure", Basis::Format,
                      "An ATC single-op file lists calls with `op`, `input_desc`, `output_desc` and `attr`."};
const Rule kAttrKind{"atc.attr.type", Basis::Format, "An attribute's `type` is one that ATC knows."};
const Rule kPlaceholder{"atc.tensor.placeholder", Basis::Format,
                        "A skipped input has both the format RESERVED and the type UNDEFINED; an output has neither."};
const Rule kShapeRange{"atc.tensor.shape-range", Basis::Format,
                       "`shape_range` has a pair [least, most] for each size of -1; a most of -1 means no limit."};
const Rule kOpenRank{"atc.tensor.unknown-rank", Basis::Format,
                     "Where only a signature is checked, a shape of unknown rank stands as one unknown size."};

constexpr int64_t kUnknownSize = -1;
constexpr int64_t kUnknownRank = -2;

// ATC's name, then GE's.
constexpr std::array<std::pair<std::string_view, std::string_view>, 10> kAttrKinds{{
    {"bool", "Bool"},
    {"int", "Int"},
    {"float", "Float"},
    {"string", "String"},
    {"data_type", "Type"},
    {"list_bool", "ListBool"},
    {"list_int", "ListInt"},
    {"list_float", "ListFloat"},
    {"list_string", "ListString"},
    {"list_list_int", "ListListInt"},
}};

const Json::Array& list_at(const Json& object, std::string_view key) {
  static const Json::Array kEmpty;
  const Json* list = given(object, key);
  return list == nullptr ? kEmpty : list->as_array();
}

std::string_view ge_attr_type(const Json& attr) {
  std::string known;
  for (const auto& [atc_name, ge_name] : kAttrKinds) {
    if (text_at(attr, "type") == atc_name) return ge_name;
    known.append(known.empty() ? "" : ", ").append(atc_name);
  }
  const Json& type = attr.at("type");
  throw PlacedError(kAttrKind, type.where, fmt::format("the attribute type {} is none of {}", excerpt(type), known));
}

Attrs attrs_of(const Json& call) {
  Json copy = call;
  kernel_json::take_unknown_keys(copy, {"op", "input_desc", "output_desc", "attr"});  // Refuses a misspelt one.
  Attrs attrs = kernel_json::take_attrs(copy);
  Json::Object types;
  for (const Json& attr : list_at(call, "attr")) types.emplace_back(text_at(attr, "name"), ge_attr_type(attr));
  attrs.set(ge::kAttrTypes, std::move(types));
  return attrs;
}

bool is_placeholder(const Json& tensor) {
  const bool lacks_format = upper_case(text_at(tensor, "format")) == "RESERVED";
  const std::string type = upper_case(text_at(tensor, "type"));
  if (lacks_format == (type == "UNDEFINED" || type == "DT_UNDEFINED")) return lacks_format;
  throw PlacedError(kPlaceholder, tensor.where,
                    fmt::format("the format is {} and the type {}; RESERVED and UNDEFINED go together",
                                excerpt(tensor.at("format")), excerpt(tensor.at("type"))));
}

// A number, or a Symbol object.
Json size_within(const Json& range) {
  const Json::Array& ends = range.as_array();
  if (ends.size() != 2 || ends[0].as_int() < 0 ||
      (ends[1].as_int() != kUnknownSize && ends[1].as_int() < ends[0].as_int())) {
    throw PlacedError(
        kShapeRange, range.where,
        fmt::format("the range is {}; it must be [least, most] with 0 <= least <= most, or most = -1", excerpt(range)));
  }
  const int64_t least = std::max<int64_t>(ends[0].as_int(), 1);
  const int64_t most = ends[1].as_int();
  if (most == kUnknownSize) return Json::Object{{"min", least}};
  return most <= least ? Json(most) : Json(Json::Object{{"min", least}, {"max", most}});
}

Json shape_with_ranges(const Json& tensor) {
  Json shape = tensor.at("shape");
  const Json::Array& ranges = list_at(tensor, "shape_range");
  if (ranges.empty()) return shape;
  Json::Array& sizes = shape.as_array();
  const auto unknown = static_cast<size_t>(std::count(sizes.begin(), sizes.end(), Json(kUnknownSize)));
  if (unknown != ranges.size()) {
    throw PlacedError(kShapeRange, tensor.at("shape_range").where,
                      fmt::format("shape_range has {} pairs, but the shape {} has {} sizes of -1", ranges.size(),
                                  excerpt(shape), unknown));
  }
  auto range = ranges.begin();
  for (Json& size : sizes) {
    if (size == Json(kUnknownSize)) size = size_within(*range++);
  }
  return shape;
}

class Reader {
 public:
  explicit Reader(Diagnostics& diagnostics)
      : diagnostics_(diagnostics), tensors_(graph_.symbols, nullptr, diagnostics) {}

  Graph read(const Json::Array& entries) {
    graph_.is_single_op = true;
    graph_.process = "aicore";
    for (size_t i = 0; i < entries.size(); ++i) {
      const Json& entry = entries[i];
      if (entry.find("compile_flag") != nullptr && entry.find("op") == nullptr) continue;  // A setting of ATC's.
      Node node{.name = fmt::format("op{}", i), .where = entry.where};
      try {
        read_call(entry, node);
        graph_.nodes.push_back(std::move(node));
      } catch (const JsonError& error) {
        diagnostics_.push_back({&kStructure, Severity::Error, error.what(), error.where, node.name});
      } catch (const PlacedError& error) {
        diagnostics_.push_back({error.rule, Severity::Error, error.what(), error.where, node.name});
      } catch (const RuleError& error) {
        diagnostics_.push_back({error.rule, Severity::Error, error.what(), entry.where, node.name});
      }
    }
    for (const Node& node : graph_.nodes) {
      std::copy_if(node.inputs.begin(), node.inputs.end(), std::back_inserter(graph_.inputs),
                   [&](ValueId id) { return !graph_.values[id].constant; });
      graph_.outputs.insert(graph_.outputs.end(), node.outputs.begin(), node.outputs.end());
    }
    if (graph_.nodes.size() == 1) graph_.name = graph_.nodes[0].op;
    if (graph_.nodes.empty() && !has_errors(diagnostics_)) {
      diagnostics_.push_back({&kStructure, Severity::Error, "the list has no entry with \"op\"", entries[0].where});
    }
    return std::move(graph_);
  }

 private:
  void read_call(const Json& call, Node& node) {
    node.op = std::string(ge::kOpPrefix) + text_at(call, "op");
    node.attrs = attrs_of(call);

    std::vector<int64_t> skipped;
    Json::Array tags;
    bool has_tags = false;
    for (const Json& tensor : list_at(call, "input_desc")) {
      const size_t position = tags.size();
      const bool is_tagged = given(tensor, "dynamic_input") != nullptr && !text_at(tensor, "dynamic_input").empty();
      tags.emplace_back(is_tagged ? text_at(tensor, "dynamic_input") : "");
      has_tags = has_tags || is_tagged;
      if (is_placeholder(tensor)) {
        skipped.push_back(static_cast<int64_t>(position));
      } else {
        node.inputs.push_back(add_tensor(tensor, node, fmt::format("input_{}", position)));
      }
    }
    if (!skipped.empty()) node.attrs.set(ge::kSkippedInputs, skipped);
    if (has_tags) node.attrs.set(ge::kDynamicInputs, std::move(tags));

    for (const Json& tensor : list_at(call, "output_desc")) {
      if (is_placeholder(tensor)) throw PlacedError(kPlaceholder, tensor.where, "an output cannot be skipped");
      node.outputs.push_back(add_tensor(tensor, node, fmt::format("output_{}", node.outputs.size())));
    }
  }

  // Respells the tensor as a graph kernel's, whose reader holds the rules on types, layouts and sizes.
  ValueId add_tensor(const Json& tensor, const Node& node, const std::string& name) {
    Json respelt = Json::Object{
        {"data_type", tensor.at("type")}, {"format", tensor.at("format")}, {"shape", shape_with_ranges(tensor)}};
    respelt.where = tensor.where;
    for (const std::string_view key : {"origin_format", "origin_shape"}) {
      if (const Json* origin = given(tensor, key)) respelt.set(key, *origin);
    }
    if (tensor.at("shape") == Json(std::vector<int64_t>{kUnknownRank}) &&
        find_op(graph_, node) == &ge::signature_only_op()) {
      respelt.set("shape", std::vector<int64_t>{kUnknownSize});
      diagnostics_.push_back({&kOpenRank, Severity::Note,
                              fmt::format("the rank of {} is unknown, and shows as 1", name), tensor.where, node.name});
    }
    const Json* contents = given(tensor, "const_value");
    if (contents != nullptr) respelt.set("value", *contents);
    Value value = contents != nullptr ? tensors_.constant(respelt) : tensors_.variable(respelt);
    value.name = fmt::format("{}_{}", node.name, name);
    return graph_.add_value(std::move(value));
  }

  Graph graph_;
  Diagnostics& diagnostics_;
  kernel_json::TensorReader tensors_;
};

}  // namespace

bool is_atc_json(const Json& root) {
  const auto is_entry = [](const Json& entry) {
    return entry.find("op_desc") == nullptr && (entry.find("op") != nullptr || entry.find("compile_flag") != nullptr);
  };
  return root.is_array() && std::any_of(root.as_array().begin(), root.as_array().end(), is_entry);
}

Graph read_atc_json(const Json& root, Diagnostics& diagnostics) { return Reader(diagnostics).read(root.as_array()); }

}  // namespace msconv
