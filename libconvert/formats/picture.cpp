#include "libconvert/formats/picture.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <optional>
#include <set>

#include "libconvert/report/escape.h"

namespace msconv {
namespace {

constexpr std::array<std::string_view, 25> kHintAttrs{
    "visited",
    "pri_format",
    "io_format",
    "x_shape",
    "y_shape",
    "is_backed_cast",
    "is_backend_cast",
    "SrcT",
    "DstT",
    "parallel_fusion_type",
    "stitch",
    "stitch_with_atomic",
    "cross_batch",
    "output_used_num",
    "side_effect_mem",
    "is_AICPU_kernel",
    "keep_value_node_input",
    "input_is_dynamic_shape",
    "output_is_dynamic_shape",
    "is_dynamic_len",
    "fusion",
    "Akg",
    "cust_aicpu",
    "PROFILING_ITER_END",
    "_datadump_original_names",
};

std::vector<std::string> attr_texts(const Node& node) {
  std::vector<std::string> texts;
  for (const auto& [name, value] : node.attrs.members()) {
    if (std::find(kHintAttrs.begin(), kHintAttrs.end(), name) != kHintAttrs.end()) continue;
    texts.push_back(name + "=" + excerpt(value));
  }
  return texts;
}

// A model's constant: its values if it has only a few, else its name.
std::string weights_text(const Value& value) {
  constexpr int64_t kMostShown = 8;
  const Tensor& data = value.constant->data;
  if (value.is_absent) return "none";
  if (data.size() > kMostShown || data.shape().size() > 1 || is_complex(data.dtype())) {
    return value.name.empty() ? to_string(value.type) : value.name;
  }
  std::string text;
  for (int64_t i = 0; i < data.size(); ++i) {
    text += i == 0 ? "" : ",";
    text += is_float(data.dtype()) ? fmt::format("{:.6g}", data.number(i)) : std::to_string(data.integer(i));
  }
  return data.shape().empty() ? text : '[' + text + ']';
}

// In the digits that tell a float32 from its neighbours; the file has those of a double.
std::string constant_text(const Value& value) {
  const Json& written = value.constant->written;
  if (written.is_null()) return weights_text(value);
  if (!written.is_number() || written.is_int() || size_of(part_type(value.type.dtype)) > 4) return excerpt(written);
  return fmt::format("{:.9g}", written.as_double());
}

std::string fit_for_a_box(std::string_view text) {
  constexpr size_t kLongest = 72;
  return report::plain_line(report::cut_short(text, kLongest));
}

constexpr size_t kMostLines = 10;

size_t add_box(Picture& picture, Picture::Kind kind, std::vector<std::string> lines, const std::string& node = {}) {
  for (std::string& line : lines) line = fit_for_a_box(line);
  picture.boxes.push_back({kind, std::move(lines), {}, node});
  return picture.boxes.size() - 1;
}

class PictureMaker {
 public:
  explicit PictureMaker(const Graph& graph) : graph_(graph), box_of_(graph.values.size()) {}

  Picture make() {
    picture_.title = fit_for_a_box(graph_.name);
    for (const ValueId id : graph_.inputs) source_of(id);
    // All boxes come before any arrow, since an invalid graph may read a result early.
    const size_t first_node = picture_.boxes.size();
    for (const Node& node : graph_.nodes) add_node(node);
    for (size_t i = 0; i < graph_.nodes.size(); ++i) {
      for (const ValueId id : graph_.nodes[i].inputs) connect(id, first_node + i);
    }
    size_t position = 0;
    for (const Result& result : results_of(graph_)) {
      if (position == graph_.outputs.size()) break;
      const std::string label = fmt::format("out{}{}", position++, result.is_fake ? " (fake)" : "");
      const std::string& name = graph_.values[result.value].name;
      connect(result.value, add_box(picture_, Picture::Kind::Output, {label, name}, name));
    }
    return std::move(picture_);
  }

 private:
  void add_node(const Node& node) {
    std::vector<std::string> lines{node.op};
    for (const ValueId id : node.outputs) {
      lines.push_back(graph_.values[id].name + ": " + type_text(graph_.values[id]));
      box_of_[id] = picture_.boxes.size();
    }
    for (std::string& attr : attr_texts(node)) lines.push_back(std::move(attr));
    if (lines.size() > kMostLines) {
      lines.resize(kMostLines);
      lines.back() = "...";
    }
    add_box(picture_, Picture::Kind::Operator, std::move(lines), node.name);
  }

  size_t source_of(ValueId id) {
    const Value& value = graph_.values[id];
    if (value.constant) return add_box(picture_, Picture::Kind::Constant, {constant_text(value)});
    if (!box_of_[id]) box_of_[id] = add_box(picture_, Picture::Kind::Input, {value.name, type_text(value)});
    return *box_of_[id];
  }

  void connect(ValueId id, size_t reader) {
    const size_t source = source_of(id);
    picture_.boxes[reader].sources.push_back(source);
  }

  const Graph& graph_;
  std::vector<std::optional<size_t>> box_of_;  // By value.
  Picture picture_;
};

// Draws the flow of the inputs' data.
class ModelPictureMaker {
 public:
  explicit ModelPictureMaker(const Graph& graph) : graph_(graph), box_of_(graph.values.size()) {}

  Picture make() {
    for (const ValueId id : graph_.inputs) {
      box_of_[id] = add_box(picture_, Picture::Kind::Input, {graph_.values[id].name, type_text(graph_.values[id])});
    }
    const std::set<ValueId> outputs(graph_.outputs.begin(), graph_.outputs.end());
    size_t left_out = 0;
    for (const Node& node : graph_.nodes) {
      const bool is_last =
          std::any_of(node.outputs.begin(), node.outputs.end(), [&](ValueId id) { return outputs.contains(id); });
      if (graph_.nodes.size() <= kMostDrawnWhole || is_last || carries_data(node)) {
        add_node(node);
      } else {
        ++left_out;
      }
    }
    for (size_t i = 0; i < graph_.outputs.size(); ++i) {
      const ValueId id = graph_.outputs[i];
      const std::string& name = graph_.values[id].name;
      const size_t box = add_box(picture_, Picture::Kind::Output, {fmt::format("out{}", i), name}, name);
      if (box_of_[id]) picture_.boxes[box].sources.push_back(*box_of_[id]);
    }
    picture_.title = fit_for_a_box(graph_.name);
    if (left_out > 0) {
      picture_.title += fmt::format(" (not drawn: {} of {} nodes, which compute only sizes and constants)", left_out,
                                    graph_.nodes.size());
    }
    picture_.may_wrap = true;
    return std::move(picture_);
  }

 private:
  static constexpr size_t kMostDrawnWhole = 60;

  bool carries_data(const Node& node) const {
    const auto is_known = [&](ValueId id) { return graph_.values[id].contents != nullptr; };
    const auto is_drawn_or_open = [&](ValueId id) { return box_of_[id] || !graph_.values[id].has_type; };
    return !std::all_of(node.outputs.begin(), node.outputs.end(), is_known) &&
           std::any_of(node.inputs.begin(), node.inputs.end(), is_drawn_or_open);
  }

  // The end of a long name tells it from its neighbours.
  static std::string name_line(const std::string& name) {
    constexpr size_t kLongest = 48;
    return name.size() <= kLongest ? name : "..." + name.substr(name.size() - kLongest + 3);
  }

  void add_node(const Node& node) {
    std::vector<size_t> sources;
    std::string constants;
    for (const ValueId id : node.inputs) {
      const Value& value = graph_.values[id];
      if (box_of_[id]) sources.push_back(*box_of_[id]);
      if (!value.constant || value.is_absent) continue;
      const std::string text = constant_text(value);
      constants += (constants.empty() ? "with " : ", ") + (text == value.name ? to_string(value.type) : text);
    }
    std::vector<std::string> lines{std::string(spelled_op(graph_, node)), name_line(node.name)};
    if (!constants.empty()) lines.push_back(constants);
    for (const ValueId id : node.outputs) {
      if (lines.size() < kMostLines) lines.push_back(type_text(graph_.values[id]));
      box_of_[id] = picture_.boxes.size();
    }
    for (std::string& attr : attr_texts(node)) {
      if (graph_.nodes.size() <= kMostDrawnWhole && lines.size() < kMostLines) lines.push_back(std::move(attr));
    }
    const size_t box = add_box(picture_, Picture::Kind::Operator, std::move(lines), node.name);
    picture_.boxes[box].sources = std::move(sources);
  }

  const Graph& graph_;
  std::vector<std::optional<size_t>> box_of_;  // By value.
  Picture picture_;
};

// Graphviz reads backslash escapes and HTML entities in a quoted label.
std::string dot_escaped(std::string_view text) {
  std::string escaped;
  for (const char c : text) {
    if (c == '"' || c == '\\') escaped += '\\';
    escaped += c;
    if (c == '&') escaped += "amp;";
  }
  return escaped;
}

}  // namespace

std::string type_text(const Value& value) {
  if (!value.has_type) return "?";
  if (value.is_declared_scalar) return to_string(TensorType{value.type.dtype, {1}});
  return value.has_rank ? to_string(value.type) : fmt::format("{}[?]", name_of(value.type.dtype));
}

std::string node_text(const Graph& graph, const Node& node) {
  const auto append = [](std::string& list, const std::string& item) { list += list.empty() ? item : ", " + item; };
  std::string results;
  for (const ValueId id : node.outputs) append(results, graph.values[id].name);
  std::string arguments;
  for (const ValueId id : node.inputs) {
    const Value& value = graph.values[id];
    append(arguments, value.constant ? constant_text(value) : value.name);
  }
  for (const std::string& attr : attr_texts(node)) append(arguments, attr);
  return fmt::format("{}{}{}({})", results, results.empty() ? "" : " = ", spelled_op(graph, node), arguments);
}

Picture picture_of(const Graph& graph) {
  return graph.is_model() ? ModelPictureMaker(graph).make() : PictureMaker(graph).make();
}

std::string_view fill_colour(Picture::Kind kind) {
  constexpr std::array<std::string_view, 4> kByKind{"#dbeafe", "#f3f4f6", "#ffffff", "#dcfce7"};
  return kByKind[static_cast<size_t>(kind)];
}

std::string to_dot(const Picture& picture) {
  std::string dot = fmt::format("digraph kernel {{\n  label=\"{}\";\n  labelloc=t;\n", dot_escaped(picture.title));
  dot += "  node [shape=box, style=\"rounded,filled\", fontname=\"monospace\", fontsize=10];\n  edge [fontsize=9];\n";
  for (size_t i = 0; i < picture.boxes.size(); ++i) {
    const Picture::Box& box = picture.boxes[i];
    std::string label;
    for (const std::string& line : box.lines) label += (label.empty() ? "" : "\\n") + dot_escaped(line);
    dot += fmt::format("  n{} [label=\"{}\", fillcolor=\"{}\"];\n", i, label, fill_colour(box.kind));
    for (size_t operand = 0; operand < box.sources.size(); ++operand) {
      const std::string position = box.sources.size() > 1 ? fmt::format(" [label=\"{}\"]", operand) : "";
      dot += fmt::format("  n{} -> n{}{};\n", box.sources[operand], i, position);
    }
  }
  return dot + "}\n";
}

}  // namespace msconv
