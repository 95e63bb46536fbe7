#include "libconvert/diff/graph_diff.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <map>
#include <set>

#include "libconvert/diff/matching.h"
#include "libconvert/diff/outline.h"
#include "libconvert/diff/written.h"

namespace msconv {
namespace {

using Subject = GraphChange::Subject;
using Kind = GraphChange::Kind;

constexpr size_t kMostShownLetters = 80;
constexpr int64_t kMostShownElements = 8;

std::string shortened(const std::string& text) {
  if (text.size() <= kMostShownLetters) return text;
  size_t end = kMostShownLetters;
  while (end > 0 && (static_cast<unsigned char>(text[end]) & 0xC0U) == 0x80) --end;  // Not within a UTF-8 letter.
  return text.substr(0, end) + "...";
}

std::string element_text(const Tensor& parts, int64_t index) {
  if (parts.dtype() == DType::Float64) return fmt::format("{}", parts.number(index));
  if (is_float(parts.dtype())) return fmt::format("{}", static_cast<float>(parts.number(index)));
  if (parts.dtype() == DType::UInt64) return std::to_string(static_cast<uint64_t>(parts.integer(index)));
  return std::to_string(parts.integer(index));
}

std::string constant_text(const Value& value) {
  if (value.is_absent) return "absent";
  if (!value.constant->written.is_null()) return excerpt(value.constant->written);
  const Tensor parts = value.constant->data.parts();
  if (parts.size() > kMostShownElements) return canonical_type(value.type);
  std::string text;
  for (int64_t i = 0; i < parts.size(); ++i) text += (i == 0 ? "" : ",") + element_text(parts, i);
  return parts.size() == 1 ? text : "[" + text + "]";
}

// For two tensors of one type and shape.
std::string differing_elements(const Tensor& older, const Tensor& newer) {
  const Tensor a = older.parts();
  const Tensor b = newer.parts();
  const size_t width = size_of(a.dtype());
  int64_t count = 0;
  int64_t first = 0;
  for (int64_t i = 0; i < a.size(); ++i) {
    const size_t offset = static_cast<size_t>(i) * width;
    if (std::memcmp(a.data() + offset, b.data() + offset, width) != 0 && count++ == 0) first = i;
  }
  return fmt::format("differs in {} of {} elements; the first, at {}, was {} and is {}", count, a.size(), first,
                     element_text(a, first), element_text(b, first));
}

bool are_written_alike(const Constant& older, const Constant& newer) {
  const std::vector<double> a = written_numbers(older);
  const std::vector<double> b = written_numbers(newer);
  return a.size() != b.size() || std::equal(a.begin(), a.end(), b.begin(), [&](double x, double y) {
           return agree_as_written(x, y, older.data.dtype());
         });
}

// Dynamic sizes are numbered as they first appear, so that their names do not count but their ties do.
std::vector<std::string> input_types(const Graph& graph) {
  std::map<std::string, size_t> symbols;
  std::vector<std::string> types;
  for (const ValueId id : graph.inputs) {
    std::string text = graph.values[id].has_rank ? canonical_type(graph.type(id)) : "of unknown rank";
    size_t place = 0;
    for (const Dim& dim : graph.type(id).shape) {
      if (dim.is_static()) continue;
      place = text.find('?', place) + 1;
      text.insert(place, std::to_string(symbols.try_emplace(dim.to_string(), symbols.size()).first->second));
    }
    types.push_back(std::move(text));
  }
  return types;
}

std::string label(const Graph& graph, const Node& node) {
  const std::string inside = node.origin.empty() ? "" : " in " + node.origin;
  return fmt::format("{} ({}{})", node.name, spelled_op(graph, node), inside);
}

std::string value_text(const Graph& graph, const std::optional<ValueId>& id) {
  if (!id) return "";
  const Value& value = graph.values[*id];
  return value.constant ? "the constant " + constant_text(value) : "'" + value.name + "'";
}

class Differ {
 public:
  Differ(const Graph& older, const Graph& newer) : older_(older), newer_(newer) {}

  std::vector<GraphChange> run() && {
    const Matching matching = match_graphs(older_, newer_);
    if (!older_.process.empty() && !newer_.process.empty() && older_.process != newer_.process) {
      add({.subject = Subject::Graph, .name = "process"}, "the process", older_.process, newer_.process);
    }
    if (older_.opset != newer_.opset && older_.format == newer_.format) {
      add({.subject = Subject::Graph, .name = "opset"}, "the opset", std::to_string(older_.opset),
          std::to_string(newer_.opset));
    }
    compare_inputs();
    for (const NodePair& pair : matching.pairs) compare_nodes(pair);
    for (const size_t node : matching.only_older) add_lone(older_, older_.nodes[node], Kind::Removed);
    for (const size_t node : matching.only_newer) add_lone(newer_, newer_.nodes[node], Kind::Added);
    for (size_t i = 0; i < matching.outputs.size(); ++i) {
      const std::string name = fmt::format("output {}", i);
      compare_values({.subject = Subject::Output, .name = name}, "", name, matching.outputs[i]);
    }
    return std::move(changes_);
  }

 private:
  // An empty text means that the graph has no such thing.
  void add(GraphChange change, const std::string& what, const std::string& before, const std::string& after) {
    change.old_value = before;
    change.new_value = after;
    if (before.empty() || after.empty()) {
      change.kind = before.empty() ? Kind::Added : Kind::Removed;
      change.message = fmt::format("{}, {}, is {}", what, shortened(before + after), name_of(change.kind));
    } else {
      change.message = fmt::format("{} was {} and is {}", what, shortened(before), shortened(after));
    }
    changes_.push_back(std::move(change));
  }

  void add_lone(const Graph& graph, const Node& node, Kind kind) {
    GraphChange change{.kind = kind, .op = std::string(spelled_op(graph, node))};
    (kind == Kind::Added ? change.new_node : change.old_node) = node.name;
    std::string operands;
    for (const ValueId id : node.inputs) operands += (operands.empty() ? ", of " : " and ") + value_text(graph, id);
    change.message = fmt::format("{}{}, is {}", label(graph, node), shortened(operands), name_of(kind));
    changes_.push_back(std::move(change));
  }

  void compare_inputs() {
    std::vector<std::string> olds = input_types(older_);
    std::vector<std::string> news = input_types(newer_);
    const size_t count = std::max(olds.size(), news.size());
    olds.resize(count);
    news.resize(count);
    for (size_t i = 0; i < count; ++i) {
      if (olds[i] == news[i]) continue;
      const Graph& graph = olds[i].empty() ? newer_ : older_;
      const std::string& name = graph.values[graph.inputs[i]].name;
      add({.subject = Subject::Input, .name = name}, fmt::format("input {} ('{}')", i, name), olds[i], news[i]);
    }
  }

  void compare_nodes(const NodePair& pair) {
    const Node& a = older_.nodes[pair.older];
    const Node& b = newer_.nodes[pair.newer];
    const GraphChange here{.op = std::string(spelled_op(older_, a)), .old_node = a.name, .new_node = b.name};
    const std::string place = label(older_, a) + (a.name == b.name ? ": " : ", now " + b.name + ": ");
    const auto about = [&](Subject subject, const std::string& name) {
      GraphChange change = here;
      change.subject = subject;
      change.name = name;
      return change;
    };

    const size_t earlier_changes = changes_.size();
    if (canonical_op(a) != canonical_op(b)) add(here, place + "the operator", a.op, b.op);
    std::map<std::string, std::array<std::string, 2>> attrs;
    for (auto& [name, text] : canonical_attrs(a)) attrs[name][0] = std::move(text);
    for (auto& [name, text] : canonical_attrs(b)) attrs[name][1] = std::move(text);
    for (const auto& [name, texts] : attrs) {
      if (texts[0] != texts[1])
        add(about(Subject::Attr, name), fmt::format("{}the attribute {}", place, name), texts[0], texts[1]);
    }
    bool has_same_operand_types = true;
    for (size_t i = 0; i < pair.operands.size(); ++i) {
      const ValuePair& operand = pair.operands[i];
      const std::string name = fmt::format("operand {}", i);
      compare_values(about(Subject::Operand, name), place, name, operand);
      if (operand.older && operand.newer && !have_same_type(*operand.older, *operand.newer)) {
        has_same_operand_types = false;
      }
    }
    if (a.outputs.size() != b.outputs.size()) {
      add(here, place + "the count of results", std::to_string(a.outputs.size()), std::to_string(b.outputs.size()));
    }
    if (changes_.size() > earlier_changes || !has_same_operand_types) return;
    for (size_t i = 0; i < a.outputs.size(); ++i) {
      if (have_same_type(a.outputs[i], b.outputs[i])) continue;
      const std::string name = fmt::format("result {}", i);
      add(about(Subject::Type, name), place + name, canonical_type(older_.type(a.outputs[i])),
          canonical_type(newer_.type(b.outputs[i])));
    }
  }

  // A type that a file leaves open contradicts none.
  bool have_same_type(ValueId older, ValueId newer) const {
    const Value& a = older_.values[older];
    const Value& b = newer_.values[newer];
    if (!a.has_type || !b.has_type) return true;
    return a.has_rank && b.has_rank ? canonical_type(a.type) == canonical_type(b.type) : a.type.dtype == b.type.dtype;
  }

  void compare_values(GraphChange change, const std::string& place, const std::string& name, const ValuePair& pair) {
    if (pair.older && pair.newer && older_.values[*pair.older].constant && newer_.values[*pair.newer].constant) {
      return compare_constants(std::move(change), place, pair);
    }
    if (pair.is_same) return;
    // The node that came or went is listed, and that says it all.
    if (pair.has_lone_maker) return;
    std::string after = value_text(newer_, pair.newer);
    const std::string before = value_text(older_, pair.older);
    if (after == before) after += " from another node";
    add(std::move(change), place + name, before, after);
  }

  void compare_constants(GraphChange change, const std::string& place, const ValuePair& pair) {
    const Value& a = older_.values[*pair.older];
    const Value& b = newer_.values[*pair.newer];
    if (pair.is_same && are_written_alike(*a.constant, *b.constant)) return;
    if (!compared_.emplace(*pair.older, *pair.newer).second) return;

    const bool is_weight = a.constant->written.is_null() && !a.is_absent && !a.name.empty();
    change.subject = is_weight ? Subject::Weight : Subject::Constant;
    if (is_weight) change.name = a.name;
    std::string what = place + (is_weight ? "the weight '" + a.name + "'" : "the constant");
    if (is_weight && a.name != b.name) what += " (now '" + b.name + "')";

    std::string before = constant_text(a);
    std::string after = constant_text(b);
    const bool has_same_type = have_same_type(*pair.older, *pair.newer);
    if (!has_same_type) {
      if (before != canonical_type(a.type)) before += " in " + canonical_type(a.type);
      if (after != canonical_type(b.type)) after += " in " + canonical_type(b.type);
    }
    add(std::move(change), what, before, after);
    if (pair.is_same) {
      changes_.back().message += fmt::format("; both round to one {}", name_of(a.type.dtype));
    } else if (has_same_type && a.constant->data.size() > kMostShownElements &&
               a.constant->data.byte_size() == b.constant->data.byte_size()) {
      changes_.back().message = what + " " + differing_elements(a.constant->data, b.constant->data);
    }
  }

  const Graph& older_;
  const Graph& newer_;
  std::set<std::pair<ValueId, ValueId>> compared_;  // Several nodes may read one weight.
  std::vector<GraphChange> changes_;
};

}  // namespace

std::vector<GraphChange> diff_graphs(const Graph& older, const Graph& newer) { return Differ(older, newer).run(); }

std::string_view name_of(GraphChange::Subject subject) {
  constexpr std::array kNames{"graph", "input", "output", "node", "attr", "constant", "weight", "operand", "type"};
  return kNames.at(static_cast<size_t>(subject));
}

std::string_view name_of(GraphChange::Kind kind) {
  constexpr std::array kNames{"added", "removed", "changed"};
  return kNames.at(static_cast<size_t>(kind));
}

Json changes_json(const std::vector<GraphChange>& changes) {
  Json::Array list;
  for (const GraphChange& change : changes) {
    Json entry;
    entry.set("subject", name_of(change.subject)).set("change", name_of(change.kind));
    const auto set_if_any = [&](std::string_view key, const std::string& text) {
      if (!text.empty()) entry.set(key, text);
    };
    set_if_any("op", change.op);
    set_if_any("old_node", change.old_node);
    set_if_any("new_node", change.new_node);
    set_if_any("name", change.name);
    set_if_any("old", change.old_value);
    set_if_any("new", change.new_value);
    entry.set("message", change.message);
    list.push_back(std::move(entry));
  }
  return list;
}

}  // namespace msconv
