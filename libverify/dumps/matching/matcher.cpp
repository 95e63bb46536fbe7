#include "libverify/dumps/matching/matcher.h"

#include <fmt/core.h>

#include <algorithm>

#include "libref/progress.h"
#include "libref/run.h"
#include "libverify/dumps/matching/candidates.h"

namespace msverify::matching {
namespace {

using msconv::Error;
using msconv::Tensor;
using msconv::ValueId;

// Under this distance an output is taken to be a node's result, right or wrong.
constexpr double kClose = 0.02;
constexpr size_t kMostEvaluated = 16;

// What rounding alone leaves between a result and the reference.
double rounding_distance(msconv::DType dtype) { return size_of(dtype) == 2 ? 4e-3 : 1e-5; }

std::vector<size_t> mapped_nodes(const Model& model, const Dump& dump, const std::vector<NamePair>& pairs) {
  std::unordered_map<std::string_view, size_t> operators;
  for (size_t op = 0; op < dump.operators.size() && !pairs.empty(); ++op) {
    operators.emplace(dump.operators[op].name, op);
    operators.emplace(dump.operators[op].shown_name(), op);
  }
  std::vector<size_t> nodes(dump.operators.size(), kNone);
  for (const NamePair& pair : pairs) {
    const bool is_in_order = operators.contains(pair.first) && !model.nodes_named(pair.second).empty();
    const auto op = operators.find(is_in_order ? pair.first : pair.second);
    const std::string& name = is_in_order ? pair.second : pair.first;
    const std::vector<size_t>& named = model.nodes_named(name);
    if (op == operators.end() || named.empty()) {
      throw Error(fmt::format("{}: '{}' and '{}' are not an operator of the dump and a node of the model", pair.place,
                              pair.first, pair.second));
    }
    const auto exact =
        std::find_if(named.begin(), named.end(), [&](size_t node) { return model.graph().nodes[node].name == name; });
    nodes[op->second] = exact != named.end() ? *exact : named.front();
  }
  return nodes;
}

class Matcher {
 public:
  Matcher(const Model& model, const Dump& dump, const std::vector<NamePair>& pairs, const msref::Numerics& numerics)
      : model_(model),
        dump_(dump),
        numerics_(numerics),
        mapped_(mapped_nodes(model, dump, pairs)),
        flow_(model, dump),
        // Elsewhere an operator may keep its type when it takes in the nodes after it.
        never_fuses_(dump.kind == DumpKind::Msprobe || dump.kind == DumpKind::AllTensors || dump.device == "CPU") {
    result_.roles.resize(dump.operators.size(), Role::Unmatched);
  }

  Matching run(const std::vector<const DumpTensor*>& inputs) {
    for (size_t i = 0; i < inputs.size(); ++i) {
      const ValueId id = model_.graph().inputs[i];
      if (inputs[i] != nullptr) hold_input(id, *inputs[i]);
      make_readers_ready(id);
    }
    msref::Progress progress("matching operators", dump_.operators.size());
    for (size_t op = 0; op < dump_.operators.size(); ++op) {
      place(op);
      progress.advance();
    }
    for (ValueId id = 0; id < model_.producers.size(); ++id) {
      const ValueId holder = flow_.holder(id);
      result_.tensors.push_back(holder == kNone ? nullptr : flow_.held(holder)->tensor);
      result_.is_known.push_back(holder != kNone);
    }
    result_.unread_tensors = flow_.problems();
    return std::move(result_);
  }

 private:
  struct Choice {
    Match match;
    double distance = 1;
    bool is_certain = false;
  };

  void hold_input(ValueId id, const DumpTensor& tensor) {
    const Tensor elements = tensor.load();
    flow_.hold(id, seen_in(elements, &tensor));
    if (elements.dtype() != msconv::DType::Float32) return;
    flow_.note_copy(content_of(converted(elements, msconv::DType::Float16)), flow_.held(id)->content);
  }

  void make_readers_ready(ValueId id) {
    if (model_.roots[id] != id) return;
    ready_.insert(model_.readers[id].begin(), model_.readers[id].end());
  }

  void place(size_t op) {
    const DumpOperator& dumped = dump_.operators[op];
    const std::vector<Seen>& outputs = flow_.at(op).outputs;
    const auto is_repeated = [&](const Seen& output) { return given_.contains(output.content); };
    const auto is_setting = [](const DumpTensor& output) { return output.setting.has_value(); };
    const bool is_query =
        dump_.kind == DumpKind::Msprobe && std::all_of(dumped.outputs.begin(), dumped.outputs.end(), is_setting);
    if (is_query || (dumped.is_cell && !outputs.empty() && std::all_of(outputs.begin(), outputs.end(), is_repeated))) {
      result_.roles[op] = Role::Repeat;
      return;
    }
    if (flow_.at(op).is_view) {
      result_.roles[op] = Role::Move;
      return;
    }
    const Cone cone = flow_.cone_of(op);
    for (const Seen& output : outputs) given_.insert(output.content);
    if (flow_.is_move(op) && mapped_[op] == kNone) return place_move(op, cone);

    size_t own_match = kNone;
    for (const Seen& output : outputs) {
      if (own_match != kNone && place_by_slot(own_match, output)) continue;
      const bool is_one_node = own_match != kNone && (mapped_[op] != kNone || is_same_type(op, own_match));
      const Search search{model_, dump_, flow_, ready_, op, output, cone, mapped_[op]};
      std::optional<Choice> choice = is_one_node ? std::nullopt : choose(search);
      if ((!choice || choice->distance >= kClose) && !is_one_node && extend_earlier_match(search)) continue;
      if (choice) {
        own_match = accept(std::move(*choice), output);
        continue;
      }
      flow_.note_unmatched(op, output);
      if (own_match != kNone) ++result_.unused_outputs;
    }
  }

  bool is_same_type(size_t op, size_t match) const {
    const std::vector<size_t>& nodes = result_.matches[match].nodes;
    return nodes.size() == 1 && type_likeness(dump_.operators[op].type, model_.type_of(nodes.back())) > 0;
  }

  // A later output of an operator whose first was the first of a node.
  bool place_by_slot(size_t position, const Seen& output) {
    Match& match = result_.matches[position];
    const std::vector<ValueId>& results = model_.graph().nodes[match.nodes.back()].outputs;
    const size_t slot = output.tensor->slot;
    if (slot >= results.size() || match.nodes.size() > 1) return false;
    const size_t op = match.operators.back();
    const ValueId id = results[slot];
    if (mapped_[op] == kNone && !is_same_type(op, position)) return false;
    if (flow_.held(id) || !model_.is_needed(id) || model_.size(id) != output.size) return false;
    match.results.push_back(id);
    match.outputs.push_back(output.tensor);
    flow_.hold(id, output);
    make_readers_ready(id);
    return true;
  }

  // It is the model's own if the model has such a node there.
  void place_move(size_t op, const Cone& cone) {
    const Seen& output = flow_.at(op).outputs[0];
    const std::vector<Seen>& inputs = flow_.at(op).inputs;
    const bool is_copy = !inputs.empty() && inputs[0].content == output.content;
    const Search search{model_, dump_, flow_, ready_, op, output, cone, kNone};
    std::vector<Candidate> candidates = find_candidates(search, false);
    std::erase_if(candidates, [&](const Candidate& candidate) {
      const bool has_type = is_copy || model_.graph().type(candidate.match.results[0]).dtype == output.dtype;
      const bool is_named = candidate.naming >= Naming::Source && dump_.kind == DumpKind::AllTensors;
      return !is_named && (candidate.type_likeness == 0 || !has_type || candidate.steps > 1 || candidate.unread > 0 ||
                           cone.operators.size() > 1);
    });
    if (!candidates.empty()) {
      // Views of one tensor differ in their names alone.
      std::stable_partition(candidates.begin(), candidates.end(),
                            [](const Candidate& candidate) { return candidate.naming != Naming::None; });
      accept({std::move(candidates.front().match), 0, true}, output);
      return;
    }
    result_.roles[op] = Role::Move;
    if (inputs.empty() || is_copy) return;
    flow_.note_copy(output.content, inputs[0].content);
    if (flow_.readers_of(output.content).empty()) result_.last_moves.push_back(op);
  }

  std::optional<Tensor> reference_of(const Match& match) const {
    try {
      const RunnableMatch runnable = make_runnable(model_, match);
      return msref::run_reference(runnable.graph, runnable.inputs, numerics_).front();
    } catch (const Error&) {
      return std::nullopt;  // If this match is chosen all the same, the judge reports the cause.
    }
  }

  // How far the tensors that were paired by their size alone are from what the model has there.
  double distance_of_guesses(const Match& match) const {
    double worst = 0;
    for (const Operand& operand : match.operands) {
      if (operand.own == nullptr || operand.is_as_expected || !flow_.held(operand.source)) continue;
      worst = std::max(worst, distance(operand.own->load(), expected_tensor(model_, operand)));
    }
    return worst;
  }

  // A later operator on the same input gives this result, so it is not for the present one to take.
  bool has_better_claimant(const Search& search, const Tensor& reference) const {
    if (search.cone.leaves.empty()) return false;
    const std::span<const size_t> readers = flow_.readers_of(search.cone.leaves[0].content);
    auto other = std::upper_bound(readers.begin(), readers.end(), search.op);
    for (size_t tried = 0; other != readers.end() && tried < kMostEvaluated; ++other, ++tried) {
      const std::vector<Seen>& outputs = flow_.at(*other).outputs;
      if (outputs.empty() || dump_.operators[*other].type != dump_.operators[search.op].type) continue;
      if (distance(reference, outputs[0].tensor->load()) < rounding_distance(outputs[0].dtype)) return true;
    }
    return false;
  }

  // A backend may store a weight in another order. If the model's own explains the output, nothing has changed.
  double try_own_weights(Match& match, const Tensor& output, double distance_so_far) const {
    Match plain = match;
    bool differs = false;
    for (Operand& operand : plain.operands) {
      if (!model_.is_static[operand.value] || operand.own == nullptr || operand.is_as_expected) continue;
      operand.own = nullptr;
      differs = true;
    }
    const std::optional<Tensor> reference = differs ? reference_of(plain) : std::nullopt;
    const double apart = reference ? distance(*reference, output) : 1;
    if (apart >= kClose) return distance_so_far;
    match = std::move(plain);
    return apart;
  }

  std::optional<Choice> choose(const Search& search) const {
    const auto is_plain = [&](const Candidate& candidate) {
      return candidate.type_likeness == 2 && candidate.steps == 1 && candidate.unread + candidate.foreign == 0;
    };
    std::vector<Candidate> candidates;
    const SeenOperator& seen = flow_.at(search.op);
    if (never_fuses_ && !seen.reads_view && !seen.lacks_an_input && search.cone.operators.size() == 1 &&
        !dump_.operators[search.op].is_cell) {
      candidates = find_candidates(search, false);
      std::erase_if(candidates, [&](const Candidate& candidate) { return !is_plain(candidate); });
      if (candidates.size() == 1) return Choice{std::move(candidates[0].match), 0, true};
    }
    if (candidates.empty()) candidates = find_candidates(search, true);
    if (candidates.empty()) return std::nullopt;
    const bool is_told = candidates[0].naming == Naming::Mapped ||
                         (candidates[0].naming == Naming::Source && dump_.kind == DumpKind::Files);
    if (is_told) return Choice{std::move(candidates[0].match), 0, true};
    if (candidates.size() > kMostEvaluated) candidates.resize(kMostEvaluated);
    return choose_by_values(search, candidates);
  }

  // The closest, if one is close. Otherwise the operator is far wrong, or a step inside a node, and its place decides.
  std::optional<Choice> choose_by_values(const Search& search, std::vector<Candidate>& candidates) const {
    const Tensor output = search.output.tensor->load();
    const double rounding = rounding_distance(output.dtype());
    const bool has_inputs = !search.cone.leaves.empty();
    std::optional<Choice> closest;
    std::optional<Choice> by_place;
    double best = 0;
    for (Candidate& candidate : candidates) {
      const std::optional<Tensor> reference = reference_of(candidate.match);
      double apart = reference ? distance(*reference, output) : 1;
      if (apart >= kClose) apart = try_own_weights(candidate.match, output, apart);
      if (apart >= rounding && reference && has_better_claimant(search, *reference)) continue;
      if (apart < (candidate.unread > 0 ? rounding : kClose)) {
        const double score = apart + distance_of_guesses(candidate.match);
        if (!closest || score < best / 2) {
          closest = Choice{candidate.match, apart};
          best = score;
        }
        if (score < rounding && (candidate.readers_agree || candidate.naming != Naming::None)) break;
        continue;
      }
      const bool is_alike = candidate.type_likeness > 0 ||
                            (candidate.readers_agree && (candidate.equal + candidate.guessed > 0 || !has_inputs));
      if (!by_place && (candidate.naming >= Naming::Source || (is_alike && candidate.unread == 0))) {
        by_place = Choice{candidate.match, apart};
      }
    }
    return closest ? closest : by_place;
  }

  // An earlier operator was taken for a node's result, but was only a step towards it, and this one is the last step.
  bool extend_earlier_match(const Search& search) {
    for (const Seen& leaf : search.cone.leaves) {
      for (const ValueId id : flow_.values_of(leaf.content)) {
        const auto doubt = doubts_.find(id);
        if (doubt == doubts_.end() || model_.size(id) != search.output.size) continue;
        Match& match = result_.matches[doubt->second.match];
        const std::optional<Tensor> reference = reference_of(match);
        const double apart = reference ? distance(*reference, search.output.tensor->load()) : 1;
        if (apart >= std::min(kClose, doubt->second.distance / 2)) continue;
        doubt->second.distance = apart;
        match.outputs[0] = search.output.tensor;
        for (const size_t op : search.cone.operators) {
          match.operators.push_back(op);
          result_.roles[op] = Role::Matched;
        }
        flow_.hold(id, search.output);
        return true;
      }
    }
    return false;
  }

  size_t accept(Choice choice, const Seen& output) {
    const Match& match = result_.matches.emplace_back(std::move(choice.match));
    const size_t position = result_.matches.size() - 1;
    for (const size_t op : match.operators) result_.roles[op] = Role::Matched;
    for (const Operand& operand : match.operands) {
      if (operand.own == nullptr || flow_.held(operand.source)) continue;
      flow_.hold(operand.source, seen_in(operand.own->load(), operand.own));
      make_readers_ready(operand.source);
    }
    for (const size_t node : match.nodes) {
      const std::vector<ValueId>& results = model_.graph().nodes[node].outputs;
      const auto is_needed_again = [&](ValueId id) {
        const std::vector<size_t>& readers = model_.readers[model_.roots[id]];
        return id != match.results[0] && model_.is_needed(id) &&
               (readers.empty() ||
                !std::includes(match.nodes.begin(), match.nodes.end(), readers.begin(), readers.end()));
      };
      if (std::none_of(results.begin(), results.end(), is_needed_again)) ready_.erase(node);
    }
    flow_.hold(match.results[0], output);
    make_readers_ready(match.results[0]);
    if (!choice.is_certain) doubts_[match.results[0]] = {position, choice.distance};
    return position;
  }

  struct Doubt {
    size_t match = 0;
    double distance = 0;
  };

  const Model& model_;
  const Dump& dump_;
  const msref::Numerics& numerics_;
  const std::vector<size_t> mapped_;
  Flow flow_;
  const bool never_fuses_;
  std::set<size_t> ready_;
  std::unordered_set<Content> given_;  // By the operators so far.
  std::unordered_map<ValueId, Doubt> doubts_;
  Matching result_;
};

}  // namespace

Matching match_dump(const Model& model, const Dump& dump, const std::vector<const DumpTensor*>& inputs,
                    const std::vector<NamePair>& pairs, const msref::Numerics& numerics) {
  return Matcher(model, dump, pairs, numerics).run(inputs);
}

}  // namespace msverify::matching
