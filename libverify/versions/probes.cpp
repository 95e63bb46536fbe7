#include "libverify/versions/probes.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "libconvert/expand/expand.h"

namespace msverify::versions {
namespace {

using msconv::Attrs;
using msconv::DType;
using msconv::Json;
using msconv::LoadedGraph;
using msconv::Sizes;
using msconv::TensorType;

// With one size for every axis, most rules on shapes hold without being known.
constexpr int64_t kSize = 4;
constexpr int64_t kTileSize = 16;
constexpr size_t kMostRank = 5;
constexpr size_t kMostAttributes = 8;
constexpr size_t kMostChecks = 100;  // For each list of operands.
constexpr size_t kMostOptionalInputs = 4;

struct Request {
  std::vector<TensorType> inputs;
  Attrs attrs;
  size_t constants = 0;  // So many of the last inputs.
};

struct Setting {
  DType dtype;
  std::string_view chip;
};

constexpr std::array kSettings{Setting{DType::Float32, "cpu"},        Setting{DType::Float16, "gpu"},
                               Setting{DType::Float64, "cpu"},        Setting{DType::Float16, "ascend910b"},
                               Setting{DType::Float32, "ascend910b"}, Setting{DType::BFloat16, "ascend910b"}};

TensorType cube(DType dtype, size_t rank, int64_t size = kSize) { return {dtype, msconv::Shape(rank, size)}; }

// Some operands like the data, and the rest all of one other kind. Their count and order do not depend on the data.
std::vector<Request> operand_lists(size_t count, const TensorType& data) {
  const size_t rank = data.shape.size();
  const TensorType indices = cube(DType::Int32, rank);
  const TensorType vector = cube(DType::Float32, 1, data.shape.back().size());
  const int64_t windowed = std::max<int64_t>(static_cast<int64_t>(rank) - 2, 1);
  const TensorType samples{DType::Float32, {kSize, kSize, windowed}};
  std::vector<Request> lists;
  const auto add = [&](std::vector<TensorType> head, const TensorType& rest) {
    head.resize(count, rest);
    lists.push_back({std::move(head)});
  };

  add({}, data);
  for (size_t like_data = 1; like_data < count; ++like_data) {
    for (const TensorType& rest : {vector, indices, cube(DType::Int32, rank - 1), samples}) {
      add(std::vector(like_data, data), rest);
    }
  }
  // Indices first: of a table, and of sparse tensors by coordinates and by rows.
  const std::vector<TensorType> coordinates{{DType::Int32, {kSize, 2}}, vector};
  const std::vector<TensorType> rows{{DType::Int32, {kSize + 1}}, cube(DType::Int32, 1), vector};
  for (const std::vector<TensorType>& head : {std::vector{indices}, coordinates, rows}) {
    if (head.size() > count) continue;
    add(head, data);
    add(head, {DType::Float32, {kSize, 1}});
    if (count != 2 * head.size()) continue;
    std::vector<TensorType> twice = head;
    twice.insert(twice.end(), head.begin(), head.end());
    add(twice, data);
  }
  for (const TensorType& all : {cube(DType::Bool, rank), cube(DType::Complex64, rank), cube(DType::Float32, rank, 1)}) {
    add({}, all);
  }
  for (const int64_t length : {int64_t{1}, windowed}) {
    add(std::vector(count - 1, data), cube(DType::Int32, 1, length));
    lists.back().constants = 1;
  }
  add({}, cube(DType::Int32, 1, 1));
  lists.back().constants = count;
  return lists;
}

std::vector<Json> attribute_values(size_t rank) {
  std::vector<Json> values{2, kSize, 1, 0, -1, 0.5, "nan", "inf", false, true, "float16"};
  for (const int64_t entry : {kSize, int64_t{1}, int64_t{0}, int64_t{2}}) {
    for (const size_t length : {rank, size_t{1}, size_t{2}, size_t{3}}) {
      Json list = Sizes(length, entry);
      if (std::find(values.begin(), values.end(), list) == values.end()) values.push_back(std::move(list));
    }
  }
  values.emplace_back(Json::Array(rank, Sizes{1, 1}));
  return values;
}

// The attribute that the finding asks for, or nothing.
std::string wanted_attribute(const msconv::Diagnostic& found) {
  const std::string_view rule = found.rule->label;
  if (rule != "attr.missing" && rule != "expand.missing-attribute") {
    // Some operators say it in their own words, as in "output_size is null; ...".
    const std::string finding = found.message.substr(0, found.message.find(';'));
    const bool asks = finding.ends_with(" null") || finding.ends_with(" None") || finding.ends_with(" missing");
    return asks ? finding.substr(0, finding.find(' ')) : "";
  }
  constexpr std::string_view kLead = "attribute ";
  const size_t lead = found.message.find(kLead);
  if (lead == std::string::npos) return "";
  const size_t start = found.message.find_first_not_of('\'', lead + kLead.size());
  return found.message.substr(start, found.message.find_first_of("'; ", start) - start);
}

// A call may be legal and yet leave its result to chance.
bool has_meaning(LoadedGraph checked) {
  return expand(checked.graph, checked.target, msconv::ExpandMode::ForRunning, checked.diagnostics);
}

class Prober {
 public:
  Prober(const msconv::OpDef& op, const Releases& releases, const msconv::LoadOptions& options)
      : op_(op), releases_(releases), options_(options) {}

  std::vector<LoadedGraph> run() && {
    std::vector<Request> bases;
    // Rank 2 comes first, so that the call which a report shows is a usual one.
    for (const size_t rank : {size_t{2}, size_t{3}, size_t{4}, kMostRank, size_t{1}}) {
      if (std::optional<Request> base = find_base(cube(DType::Float32, rank))) bases.push_back(std::move(*base));
    }
    const size_t plain = bases.size();
    const TensorType tiled{DType::Float32, {1, 1, kTileSize, kTileSize}, std::string(msconv::kFractalNz)};
    if (std::optional<Request> base = find_base(tiled)) bases.push_back(std::move(*base));

    for (size_t i = 0; i < bases.size(); ++i) {
      // Types and processors seldom interact with the rank.
      for (const Setting& setting : kSettings) {
        if (i == 0 || i == plain || setting.dtype == DType::Float32) add(bases[i], setting);
      }
      add(with_unequal_sizes(bases[i]), kSettings[0]);
      if (i == 0 || i == plain) vary_attributes(bases[i]);
    }
    return std::move(probes_);
  }

 private:
  LoadedGraph graph_of(const Request& request, const Setting& setting) const {
    const msconv::Profile& chip = msconv::find_chip(options_.chip.empty() ? setting.chip : options_.chip);
    const std::string name(op_.name);
    LoadedGraph loaded{.graph = {.name = name, .path = name, .is_single_op = true},
                       .target = {&releases_.from, &chip, chip.traits.text("process", ""), options_.ge_ops}};
    msconv::Graph& graph = loaded.graph;
    for (TensorType type : request.inputs) {
      if (type.dtype == DType::Float32) type.dtype = setting.dtype;
      graph.inputs.push_back(graph.add_value({fmt::format("input_{}", graph.inputs.size()), std::move(type)}));
    }
    graph.nodes.push_back({.op = name, .name = name, .inputs = graph.inputs, .attrs = request.attrs});
    for (size_t i = 0; i < request.constants; ++i) {
      msconv::Value& last = graph.values[graph.inputs.back()];
      const Sizes sizes(static_cast<size_t>(last.type.shape[0].size()), 2);
      last.constant = {msconv::Tensor::from_integers(last.type.dtype, sizes_of(last.type.shape), sizes), sizes};
      graph.inputs.pop_back();
    }
    return loaded;
  }

  void add(const Request& request, const Setting& setting) {
    LoadedGraph probe = graph_of(request, setting);
    const auto takes = [&](const msconv::Profile& release) {
      return !has_errors(checked_under(probe, release).diagnostics);
    };
    if (takes(releases_.to) || takes(releases_.from)) probes_.push_back(std::move(probe));
  }

  // Gives the request the attributes that its rules ask for, by trial. It nests as deep as there are attributes.
  bool complete(Request& request, const msconv::Profile& release, const std::vector<Json>& values) {
    if (checks_left_ == 0) return false;
    --checks_left_;
    LoadedGraph trial = graph_of(request, kSettings[0]);
    if (options_.chip.empty()) trial.target.chip = &msconv::find_chip("");
    std::string wanted;
    bool is_valid = true;
    trial = checked_under(std::move(trial), release);
    for (const msconv::Diagnostic& found : trial.diagnostics) {
      const std::string attribute = wanted_attribute(found);
      const bool is_error = found.severity == msconv::Severity::Error;
      if (is_error && attribute.empty()) return false;
      is_valid = is_valid && !is_error;
      if (wanted.empty()) wanted = attribute;
    }
    if (wanted.empty() || request.attrs.has(wanted) || request.attrs.members().size() >= kMostAttributes)
      return is_valid && has_meaning(trial);
    for (const Json& value : values) {
      request.attrs.set(wanted, value);
      if (complete(request, release, values)) return true;
    }
    request.attrs.erase(wanted);
    return is_valid && has_meaning(trial);
  }

  std::optional<Request> completed(Request request, const std::vector<Json>& values) {
    for (const msconv::Profile* release : {&releases_.to, &releases_.from}) {
      checks_left_ = kMostChecks;
      if (complete(request, *release, values)) return request;
    }
    return std::nullopt;
  }

  std::optional<Request> find_base(const TensorType& data) {
    const std::vector<Json> values = attribute_values(data.shape.size());
    // The kind of list that served for one rank mostly serves for all. Blocked data often has plain parameters.
    if (pattern_ && !data.is_tiled()) return completed(operand_lists(pattern_->first, data)[pattern_->second], values);
    const size_t least = pattern_ ? pattern_->first : std::max<size_t>(op_.inputs.least, 1);
    const size_t most = pattern_ ? least : std::min(op_.inputs.most, least + kMostOptionalInputs);
    for (size_t count = least; count <= most; ++count) {
      std::vector<Request> lists = operand_lists(count, data);
      if (data.is_tiled()) lists.resize(std::min<size_t>(count, 2));
      for (size_t i = 0; i < lists.size(); ++i) {
        std::optional<Request> base = completed(std::move(lists[i]), values);
        if (!base) continue;
        pattern_ = {count, i};
        return base;
      }
    }
    return std::nullopt;
  }

  static Request with_unequal_sizes(Request request) {
    for (TensorType& type : request.inputs) {
      if (type.shape.size() > 1) type.shape.back() = type.shape.back() + 1;
    }
    return request;
  }

  void vary_attributes(const Request& base) {
    for (const auto& [name, usual] : base.attrs.members()) {
      for (const Json& value : attribute_values(base.inputs[0].shape.size())) {
        if (value == usual || value.is_array()) continue;
        Request varied = base;
        varied.attrs.set(name, value);
        add(varied, kSettings[0]);
      }
    }
  }

  const msconv::OpDef& op_;
  const Releases& releases_;
  const msconv::LoadOptions& options_;
  size_t checks_left_ = 0;
  std::optional<std::pair<size_t, size_t>> pattern_;  // The count of operands, and the place of their list.
  std::vector<LoadedGraph> probes_;
};

}  // namespace

std::vector<LoadedGraph> probes_of(const msconv::OpDef& op, const Releases& releases,
                                   const msconv::LoadOptions& options) {
  return Prober(op, releases, options).run();
}

std::string describe_probe(const LoadedGraph& probe) {
  const msconv::Graph& graph = probe.graph;
  std::string text;
  for (size_t first = 0, end = 0; first < graph.inputs.size(); first = end) {
    const std::string type = to_string(graph.type(graph.inputs[first]));
    while (end < graph.inputs.size() && to_string(graph.type(graph.inputs[end])) == type) ++end;
    text += end - first == 1 ? type + ", " : fmt::format("{} of {}, ", end - first, type);
  }
  for (const msconv::Value& value : graph.values) {
    if (value.constant) text += to_text(value.constant->written) + ", ";
  }
  for (const auto& [name, value] : graph.nodes[0].attrs.members()) text += fmt::format("{}={}, ", name, to_text(value));
  return text + "on " + probe.target.chip->name;
}

}  // namespace msverify::versions
