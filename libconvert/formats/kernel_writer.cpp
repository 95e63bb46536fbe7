#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>

#include "libconvert/formats/kernel_json.h"
#include "libconvert/ir/dim_expr.h"
#include "libconvert/ops/op.h"

namespace msconv {
namespace {

// The members of `known`, then the others of `extra`, sorted by key as MindSpore sorts them.
Json merged(Json known, const Json& extra) {
  std::map<std::string, Json> members;
  for (auto& member : known.as_object()) members.insert(std::move(member));
  if (extra.is_object()) members.insert(extra.as_object().begin(), extra.as_object().end());
  return Json::Object(std::make_move_iterator(members.begin()), std::make_move_iterator(members.end()));
}

bool is_list_of(const Json& value, bool (Json::*is_kind)() const) {
  return value.is_array() && std::all_of(value.as_array().begin(), value.as_array().end(),
                                         [&](const Json& element) { return (element.*is_kind)(); });
}

Json attr_json(const std::string& name, const Json& value) {
  Json attr;
  if (value.is_bool()) attr.set("data_type", "bool");
  if (value.is_string()) attr.set("data_type", "str");
  if (value.is_number()) attr.set("data_type", value.is_int() ? "int" : "float");
  if (is_list_of(value, &Json::is_int)) {
    attr.set("data_type", "listInt");
  } else if (is_list_of(value, &Json::is_number)) {
    attr.set("data_type", "listFloat");
  } else if (is_list_of(value, &Json::is_string)) {
    attr.set("data_type", "listStr");
  }
  attr.set("name", name).set("value", value);
  return attr;
}

// Hands out names, each once.
class Names {
 public:
  bool reserve(const std::string& name) { return !name.empty() && taken_.insert(name).second; }

  std::string fresh(std::string_view stem) {
    std::string name;
    do {
      name = fmt::format("{}{}", stem, next_++);
    } while (!reserve(name));
    return name;
  }

 private:
  std::set<std::string> taken_;
  size_t next_ = 0;
};

// The entries of `symbolic_shape`, and the `symbol_calc_expr` that defines them.
class SymbolNames {
 public:
  explicit SymbolNames(const Graph& graph) {
    for (const auto& [name, symbol] : graph.symbols.by_name()) {
      is_used_ = is_used_ || (!symbol.label.empty() && symbol.declaration.is_null());
      names_.reserve(name);
    }
    const Json* definitions = graph.extra.find("symbol_calc_expr");
    if (definitions == nullptr || !definitions->is_object()) return;
    is_used_ = true;
    definitions_ = definitions->as_object();
    SymbolTable symbols = graph.symbols;
    for (const auto& [name, expression] : definitions_) {
      names_.reserve(name);
      try {
        by_size_.emplace(symbols.named(name, definitions).to_string(), name);
      } catch (const Error&) {
        continue;  // No tensor uses it, or the file would not have been read.
      }
    }
  }

  bool is_used() const { return is_used_; }
  const Json::Object& definitions() const { return definitions_; }

  std::string entry(const Dim& dim) {
    if (dim.is_static()) return dim.to_string();
    const auto [entry, is_new] = by_size_.emplace(dim.to_string(), "");
    if (is_new) {
      entry->second = as_symbol(dim) != nullptr ? *as_symbol(dim) : names_.fresh("s");
      definitions_.emplace_back(entry->second, entry->second);
    }
    return entry->second;
  }

 private:
  bool is_used_ = false;
  Names names_;
  Json::Object definitions_;
  std::map<std::string, std::string> by_size_;
};

class KernelWriter {
 public:
  explicit KernelWriter(const Graph& graph) : graph_(graph), symbols_(graph), tensor_names_(graph.values.size()) {
    const Json* version = graph.extra.find("version");
    passes_settings_as_inputs_ = version != nullptr && version->is_number() && version->as_double() >= 2;

    // A name is the only link in this format, so no two variables may share one.
    std::vector<ValueId> renamed;
    for (ValueId id = 0; id < graph.values.size(); ++id) {
      tensor_names_[id] = graph.values[id].name;
      if (!graph.values[id].constant && !names_.reserve(tensor_names_[id])) renamed.push_back(id);
    }
    for (const Value& value : graph.values) names_.reserve(value.name);
    for (const ValueId id : renamed) tensor_names_[id] = names_.fresh("t");
  }

  Json write() {
    Json::Array inputs;
    Json::Array ops;
    Json::Array outputs;
    for (const ValueId id : graph_.inputs) inputs.emplace_back(Json::Array{definition(id)});
    for (const Node& node : graph_.nodes) ops.push_back(op(node));
    for (const ValueId id : graph_.outputs) outputs.push_back(mention(id));

    Json root;
    root.set("composite", true).set("op", graph_.name).set("op_desc", std::move(ops));
    root.set("input_desc", inputs.empty() ? Json() : Json(std::move(inputs))).set("output_desc", std::move(outputs));
    if (!graph_.process.empty()) root.set("process", graph_.process);
    if (!symbols_.definitions().empty()) root.set("symbol_calc_expr", symbols_.definitions());
    const Json defaults = Json::Object{{"composite_graph", ""}, {"id", 0}, {"platform", "AKG"}};
    return merged(merged(std::move(root), graph_.extra), defaults);
  }

 private:
  Json tensor(const TensorType& type, const std::string& name) {
    Json::Array sizes;
    Json::Array entries;
    for (const Dim& dim : type.shape) {
      sizes.push_back(graph_.symbols.shape_entry(dim));
      if (symbols_.is_used()) entries.emplace_back(symbols_.entry(dim));
    }
    Json json;
    json.set("data_type", name_of(type.dtype)).set("format", type.layout).set("shape", std::move(sizes));
    if (symbols_.is_used()) json.set("symbolic_shape", std::move(entries));
    json.set("tensor_name", name);
    return json;
  }

  Json mention(ValueId id) {
    const Value& value = graph_.values[id];
    TensorType type = value.type;
    if (value.is_declared_scalar) type.shape = {1};
    Json json = tensor(type, tensor_names_[id]);
    if (!value.constant) return json;
    json.set("value", value.constant->written);
    return merged(std::move(json), value.extra);
  }

  Json definition(ValueId id) { return merged(mention(id), graph_.values[id].extra); }

  static Json at_port(const Json& tensor, std::string_view kind, size_t position) {
    return merged(Json::Object{{"name", fmt::format("{}_{}", kind, position)}}, tensor);
  }

  // A type stays an attribute, because AKG refuses a Cast that has only the type's id.
  void unfold_settings(const OpDef& def, Attrs& attrs, Json::Array& operands) {
    const auto is_integral = [&](const Setting& setting) {
      const Json* value = attrs.find(setting.attr);
      return value != nullptr && (value->is_int() || is_list_of(*value, &Json::is_int));
    };
    if (!passes_settings_as_inputs_ || !std::all_of(def.settings.begin(), def.settings.end(), is_integral)) return;
    for (const auto& [position, attr] : def.settings) {
      const Json& value = *attrs.find(attr);
      const auto length = static_cast<int64_t>(value.is_array() ? value.as_array().size() : 1);
      Json constant = tensor({DType::Int64, {length}}, names_.fresh("input_"));
      constant.set("value", value);
      const auto at = static_cast<std::ptrdiff_t>(std::min(position, operands.size()));
      operands.insert(operands.begin() + at, std::move(constant));
      attrs.erase(attr);
    }
  }

  Json op(const Node& node) {
    const OpDef& def = *find_op(node.op);
    Attrs attrs = node.attrs;
    Json::Array operands;
    for (const ValueId id : node.inputs) operands.push_back(mention(id));
    unfold_settings(def, attrs, operands);

    // An inner list for each parameter; all operands of AddN or Concat belong to one.
    Json::Array parameters;
    for (size_t i = 0; i < operands.size(); ++i) {
      if (i == 0 || def.inputs.most != Arity::kAny) parameters.emplace_back(Json::Array());
      parameters.back().as_array().push_back(at_port(operands[i], "input", parameters.size() - 1));
    }
    Json::Array results;
    for (const ValueId id : node.outputs) results.push_back(at_port(definition(id), "output", results.size()));
    Json::Array attr_list;
    for (const auto& [name, value] : attrs.members()) attr_list.push_back(attr_json(name, value));

    Json json;
    json.set("attr", attr_list.empty() ? Json() : Json(std::move(attr_list))).set("name", node.op);
    json.set("input_desc", std::move(parameters)).set("output_desc", std::move(results));
    return merged(merged(std::move(json), node.extra), Json::Object{{"impl_path", ""}});
  }

  const Graph& graph_;
  SymbolNames symbols_;
  Names names_;
  std::vector<std::string> tensor_names_;  // By value.
  bool passes_settings_as_inputs_ = false;
};

}  // namespace

Json write_kernel_json(const Graph& graph) { return KernelWriter(graph).write(); }

}  // namespace msconv
