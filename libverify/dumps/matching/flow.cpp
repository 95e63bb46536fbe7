#include "libverify/dumps/matching/flow.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <set>

#include "libref/progress.h"

namespace msverify::matching {
namespace {

using msconv::DType;
using msconv::ValueId;

// No backend expands one node into more operators.
constexpr size_t kLargestCone = 64;

constexpr std::array<std::string_view, 7> kMoves{"cast",     "transdata",  "transshape", "memcpyasync",
                                                 "identity", "tensormove", "netoutput"};

template <typename T>
std::span<const T> entries(const std::unordered_map<Content, std::vector<T>>& lists, Content content) {
  const auto found = lists.find(content);
  return found == lists.end() ? std::span<const T>() : std::span<const T>(found->second);
}

}  // namespace

Seen seen_in(const msconv::Tensor& elements, const DumpTensor* tensor) {
  return {tensor, content_of(elements), elements.size(), elements.dtype()};
}

Flow::Flow(const Model& model, const Dump& dump) : model_(model), dump_(dump), held_(model.producers.size()) {
  msref::Progress progress("reading operators", dump.operators.size());
  for (const DumpOperator& op : dump.operators) {
    operators_.push_back({read_all(op, op.inputs), read_all(op, op.outputs)});
    for (const Seen& input : operators_.back().inputs) readers_[input.content].push_back(operators_.size() - 1);
    progress.advance();
  }
  hold_weights();
  set_views_aside();
}

// A reader of a view is then judged together with it, on the tensor that is viewed.
void Flow::set_views_aside() {
  std::unordered_set<Content> true_tensors;
  std::unordered_set<Content> views;
  const auto is_fragment = [&](const Seen& seen) {
    return views.contains(seen.content) && !true_tensors.contains(seen.content) && !values_.contains(seen.content);
  };
  for (size_t op = 0; op < operators_.size(); ++op) {
    SeenOperator& seen = operators_[op];
    seen.lacks_an_input = seen.inputs.empty();
    if (dump_.kind != DumpKind::MindSpore) continue;
    seen.is_view =
        dump_.operators[op].type.ends_with("View") || (seen.outputs.size() == 1 && is_fragment(seen.outputs[0]));
    seen.reads_view = std::any_of(seen.inputs.begin(), seen.inputs.end(),
                                  [&](const Seen& input) { return views.contains(input.content); });
    const size_t dropped = std::erase_if(seen.inputs, is_fragment);
    seen.lacks_an_input = dropped > 0 || seen.inputs.empty() || seen.inputs.back().tensor->slot >= seen.inputs.size();
    for (const Seen& output : seen.outputs) (seen.is_view ? views : true_tensors).insert(output.content);
  }
}

std::vector<Seen> Flow::read_all(const DumpOperator& op, const std::vector<DumpTensor>& tensors) {
  std::vector<Seen> all;
  for (const DumpTensor& tensor : tensors) {
    std::string problem = tensor.problem;
    try {
      if (tensor.has_elements() && problem.empty()) all.push_back(seen_in(tensor.load(), &tensor));
    } catch (const msconv::Error& error) {
      problem = error.what();
    }
    const bool is_summary = !tensor.has_elements() && tensor.shape && !tensor.setting;
    if (problem.empty() && is_summary) problem = "the dump has its statistics alone";
    if (!problem.empty()) problems_.push_back(fmt::format("{} {}: {}", op.shown_name(), tensor.label, problem));
  }
  return all;
}

void Flow::hold_weights() {
  std::set<std::pair<int64_t, DType>> kinds;
  for (const SeenOperator& op : operators_) {
    for (const Seen& input : op.inputs) kinds.emplace(input.size, input.dtype);
  }
  for (ValueId id = 0; id < held_.size(); ++id) {
    const msconv::Value& value = model_.graph().values[id];
    if (!value.constant || value.is_absent) continue;
    const msconv::Tensor& weight = value.constant->data;
    hold(id, seen_in(weight, nullptr));
    for (const DType narrow : {DType::Float16, DType::BFloat16}) {
      if (weight.dtype() != DType::Float32 || !kinds.contains({weight.size(), narrow})) continue;
      note_copy(content_of(converted(weight, narrow)), held_[id]->content);
    }
  }
}

std::span<const size_t> Flow::readers_of(Content content) const { return entries(readers_, content); }

std::span<const ValueId> Flow::values_of(Content content) const { return entries(values_, origin(content)); }

bool Flow::is_move(size_t op) const {
  const SeenOperator& seen = operators_[op];
  if (seen.is_view && !seen.outputs.empty()) return true;
  if (seen.outputs.size() != 1) return false;
  const bool is_named_so =
      std::find(kMoves.begin(), kMoves.end(), plain_name(dump_.operators[op].type)) != kMoves.end();
  if (seen.inputs.empty()) return is_named_so;
  const Seen& from = seen.inputs[0];
  const Seen& to = seen.outputs[0];
  const bool keeps_kind =
      (is_float(from.dtype) && is_float(to.dtype)) || (is_integer(from.dtype) && is_integer(to.dtype));
  return from.content == to.content || (is_named_so && keeps_kind && from.size == to.size);
}

Content Flow::origin(Content content) const {
  const auto found = origins_.find(content);
  return found == origins_.end() ? content : found->second;
}

void Flow::note_copy(Content copy, Content original) {
  if (!values_.contains(copy)) origins_.emplace(copy, origin(original));
}

Cone Flow::cone_of(size_t op) const {
  Cone cone{.operators = {op}};
  for (size_t next = 0; next < cone.operators.size(); ++next) {
    const size_t reader = cone.operators[next];
    for (const Seen& input : operators_[reader].inputs) {
      const auto maker = made_by_.find(origin(input.content));
      if (maker == made_by_.end() || maker->second >= reader || !values_of(input.content).empty() ||
          cone.operators.size() == kLargestCone) {
        cone.leaves.push_back(input);
      } else if (std::find(cone.operators.begin(), cone.operators.end(), maker->second) == cone.operators.end()) {
        cone.operators.push_back(maker->second);
      }
    }
  }
  std::sort(cone.operators.begin(), cone.operators.end());
  return cone;
}

void Flow::hold(ValueId value, const Seen& seen) {
  if (held_[value]) std::erase(values_[origin(held_[value]->content)], value);
  held_[value] = seen;
  values_[origin(seen.content)].push_back(value);
}

ValueId Flow::holder(ValueId value) const {
  for (; !held_[value]; value = model_.same_as[value]) {
    if (model_.same_as[value] == value) return kNone;
  }
  return value;
}

}  // namespace msverify::matching
