#include "libverify/dumps/diff.h"

#include <fmt/core.h>
#include <tbb/parallel_for_each.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <set>

#include "libverify/dumps/pairing.h"
#include "libverify/dumps/records.h"

namespace msverify {
namespace {

using TensorDiffs = std::vector<TensorDiff>;

bool is_different(const TensorDiff& diff) { return diff.likeness == Likeness::Different; }
bool is_not_compared(const TensorDiff& diff) { return diff.likeness == Likeness::NotCompared; }
bool any(const TensorDiffs& diffs, bool (*test)(const TensorDiff&)) {
  return std::any_of(diffs.begin(), diffs.end(), test);
}
const DumpTensor& either(const TensorDiff& diff) { return diff.a != nullptr ? *diff.a : *diff.b; }

template <typename KeyOf>
TensorDiffs pair_tensors(std::span<const DumpTensor> a, std::span<const DumpTensor> b, const KeyOf& key_of) {
  std::multimap<std::string, const DumpTensor*> waiting;
  for (const DumpTensor& tensor : b) waiting.emplace(key_of(tensor), &tensor);
  TensorDiffs diffs;
  for (const DumpTensor& tensor : a) {
    TensorDiff& diff = diffs.emplace_back();
    diff.a = &tensor;
    const std::string key = key_of(tensor);
    if (const auto found = waiting.lower_bound(key); found != waiting.end() && found->first == key) {
      diff.b = waiting.extract(found).mapped();
    }
  }
  for (const auto& [key, tensor] : waiting) diffs.push_back({.b = tensor});
  return diffs;
}

bool is_view(const DumpOperator& op) {
  if (op.inputs.empty() || op.outputs.size() != 1 || !op.inputs[0].has_elements() || !op.outputs[0].has_elements())
    return false;
  try {
    const msconv::Tensor x = op.inputs[0].load();
    const msconv::Tensor y = op.outputs[0].load();
    return x.dtype() == y.dtype() && x.size() == y.size() && x.size() > 0 &&
           std::memcmp(x.data(), y.data(), x.byte_size()) == 0;
  } catch (const msconv::Error&) {
    return false;  // It stays unpaired, and so is not passed.
  }
}

// Leaves out the inputs that say nothing about either run.
void drop_uninformative_inputs(OperatorDiff& op, DumpDiff& diff) {
  const auto is_name_alone = [](const DumpTensor* x) {
    return x != nullptr && !x->name.empty() && !x->shape && x->problem.empty();
  };
  op.lacks_weights =
      std::erase_if(op.inputs, [&](const TensorDiff& x) { return is_name_alone(x.a) && is_name_alone(x.b); }) > 0;
  // Within one release, a tensor that one side lacks has been lost.
  if (diff.a->kind == diff.b->kind && !diff.a->release.empty() && diff.a->release == diff.b->release) return;
  while (op.inputs.size() > 1) {
    const TensorDiff& last = op.inputs.back();
    if ((last.a != nullptr && last.b != nullptr) ||
        !may_be_setting(last.a != nullptr ? *diff.a : *diff.b, either(last)))
      break;
    op.inputs.pop_back();
    ++diff.lone_settings;
  }
}

void pair_all(std::span<const NamePair> map, DumpDiff& diff) {
  const auto add = [&](const DumpOperator* a, const DumpOperator* b) {
    static const DumpOperator kNone;
    const DumpOperator& first = a != nullptr ? *a : kNone;
    const DumpOperator& second = b != nullptr ? *b : kNone;
    const auto label_of = [](const DumpTensor& tensor) { return tensor.label; };
    OperatorDiff op{.a = a,
                    .b = b,
                    .inputs = pair_tensors(first.inputs, second.inputs, label_of),
                    .outputs = pair_tensors(first.outputs, second.outputs, label_of)};
    if (a != nullptr && b != nullptr) drop_uninformative_inputs(op, diff);
    diff.operators.push_back(std::move(op));
  };
  const std::vector<std::optional<size_t>> partners = pair_operators(*diff.a, *diff.b, map);
  std::vector<bool> is_taken(diff.b->operators.size());
  for (size_t i = 0; i < partners.size(); ++i) {
    if (partners[i]) is_taken[*partners[i]] = true;
    add(&diff.a->operators[i], partners[i] ? &diff.b->operators[*partners[i]] : nullptr);
  }
  for (size_t j = 0; j < is_taken.size(); ++j) {
    if (!is_taken[j]) add(nullptr, &diff.b->operators[j]);
  }
  diff.parameters =
      pair_tensors(diff.a->parameters, diff.b->parameters, [](const DumpTensor& x) { return flattened_name(x.name); });
  // Constants are numbered by chance. Like all parameters, they are compared where operators read them.
  std::erase_if(diff.parameters, [&](const TensorDiff& x) {
    return either(x).name.starts_with("data-") || diff.a->parameters.empty() || diff.b->parameters.empty();
  });
}

void compare_all(const DumpDiffOptions& options, DumpDiff& diff) {
  std::vector<TensorDiff*> pairs;
  const auto add = [&](TensorDiffs& diffs) {
    for (TensorDiff& x : diffs) {
      if (x.a != nullptr && x.b != nullptr) {
        pairs.push_back(&x);
      } else {
        x.remark = fmt::format("only {} has it", (x.a != nullptr ? diff.a : diff.b)->path);
      }
    }
  };
  for (OperatorDiff& op : diff.operators) {
    add(op.inputs);
    add(op.outputs);
  }
  add(diff.parameters);
  const bool is_stale = diff.a->shapes_may_be_stale || diff.b->shapes_may_be_stale;
  const auto compare = [&](TensorDiff* x) { *x = diff_tensors(*x->a, *x->b, is_stale, options); };
  // A large tensor is split among the threads. Taking those in turn keeps one pair in memory, if they need copies.
  const auto large = std::stable_partition(pairs.begin(), pairs.end(), [](const TensorDiff* x) {
    return x->a->shape && msconv::element_count(*x->a->shape) < (int64_t{1} << 21);
  });
  tbb::parallel_for_each(pairs.begin(), large, compare);
  std::for_each(large, pairs.end(), compare);
}

// Whether inputs that differ by rounding can explain the output. An operator may magnify their differences; and where
// large inputs cancel, it is their absolute difference that counts.
bool is_explained_by_rounding(const TensorDiff& output, const TensorDiffs& inputs) {
  const std::optional<msconv::DType> type = output.b->dtype;
  const bool is_discrete = type && !is_float(msconv::part_type(*type));
  return std::any_of(inputs.begin(), inputs.end(), [&](const TensorDiff& input) {
    if (input.likeness != Likeness::Rounding) return false;
    const double gain = input.evidence == Evidence::Statistics ? 256 : 32;
    return is_discrete || output.relative <= gain * input.relative || output.absolute <= gain * input.absolute;
  });
}

// Goes through the operators in execution order, and remembers which differences they have made.
class Blame {
 public:
  explicit Blame(DumpDiff& diff) : diff_(diff) {
    const auto note_names = [&](const TensorDiffs& diffs) {
      for (const TensorDiff& x : diffs) {
        if (is_different(x) && !x.a->name.empty()) names_.emplace(x.contents, x.a->name);
      }
    };
    note_names(diff.parameters);
    for (const OperatorDiff& op : diff.operators) note_names(op.inputs);
  }

  void assign() {
    for (OperatorDiff& op : diff_.operators) {
      op.state = state_of(op);
      if (any(op.outputs, is_different) || op.state == OperatorState::Unpaired) {
        tainted_cells_.insert(op.either().enclosing_cell);
      }
      has_gap_ = has_gap_ || (op.state != OperatorState::View && any(op.outputs, is_not_compared));
      for (const TensorDiff& output : op.outputs) {
        if (is_different(output)) made_.insert(output.contents);
      }
    }
    for (const TensorDiff& parameter : diff_.parameters) {
      if (is_different(parameter)) note_change(parameter, parameter.a->name, "");
    }
  }

 private:
  void note_change(const TensorDiff& input, const std::string& fallback, const std::string& reader) {
    if (!changed_.insert(input.contents).second) return;
    const auto name = names_.find(input.contents);
    diff_.changed_inputs.push_back({name != names_.end() ? name->second : fallback, reader, input.remark});
  }

  // A nameless tensor may also have come from an operator that was not dumped, or not compared.
  bool is_made(const TensorDiff& input) const {
    if (made_.contains(input.contents)) return true;
    if (names_.contains(input.contents) || input.evidence == Evidence::Value) return false;
    return has_gap_ || (!made_.empty() && !diff_.parameters.empty());
  }

  // A cell repeats the results of the calls within it, and a backward call reads those of the forward pass.
  bool has_hidden_cause(const OperatorDiff& op) const {
    if (op.a->is_backward && !(made_.empty() && changed_.empty())) return true;
    const auto is_repeated = [&](const TensorDiff& x) { return is_different(x) && made_.contains(x.contents); };
    return op.a->is_cell &&
           (tainted_cells_.contains(op.a->name) || std::any_of(op.outputs.begin(), op.outputs.end(), is_repeated));
  }

  OperatorState state_of(const OperatorDiff& op) {
    if (op.a == nullptr || op.b == nullptr) {
      const bool is_same_release = diff_.a->kind == diff_.b->kind && diff_.a->release == diff_.b->release;
      return !is_same_release && is_view(op.either()) ? OperatorState::View : OperatorState::Unpaired;
    }
    bool has_changed_input = false;
    for (const TensorDiff& input : op.inputs) {
      if (!is_different(input) || is_made(input)) continue;
      has_changed_input = true;
      note_change(input, fmt::format("{} of {}", input.a->label, op.a->shown_name()), op.a->shown_name());
    }
    if (!any(op.outputs, is_different)) {
      const bool is_blank = op.inputs.empty() && op.outputs.empty();
      return is_blank || any(op.outputs, is_not_compared) ? OperatorState::NotCompared : OperatorState::Agrees;
    }
    if (has_changed_input) return OperatorState::ChangedInput;
    if (any(op.inputs, is_different) || has_hidden_cause(op)) return OperatorState::Inherited;
    if ((op.inputs.empty() && !op.lacks_weights) || any(op.inputs, is_not_compared)) return OperatorState::Differs;
    const auto is_own = [&](const TensorDiff& x) { return is_different(x) && !is_explained_by_rounding(x, op.inputs); };
    return std::any_of(op.outputs.begin(), op.outputs.end(), is_own) ? OperatorState::Wrong : OperatorState::Inherited;
  }

  DumpDiff& diff_;
  std::map<std::string, std::string> names_;  // These three go by a pair's contents.
  std::set<std::string> made_;
  std::set<std::string> changed_;
  std::set<std::string> tainted_cells_;
  bool has_gap_ = false;
};

// Returns whether anything is damaged.
bool list_gaps(DumpDiff& diff) {
  bool is_damaged = false;
  std::set<std::string> listed;
  const auto note = [&](const std::string& problem, bool is_damage) {
    if (problem.empty()) return;
    is_damaged = is_damaged || is_damage;
    if (listed.insert(problem).second) diff.unreadable.push_back(problem);
  };
  const auto list = [&](const TensorDiffs& diffs, const DumpOperator* op) {
    for (const TensorDiff& x : diffs) {
      for (const DumpTensor* tensor : {x.a, x.b}) {
        if (tensor != nullptr) note(tensor->problem, !tensor->is_unsupported);
      }
      if (x.load_failed) note(x.remark, true);
      if (!is_not_compared(x)) continue;
      const std::string name =
          op != nullptr ? fmt::format("{} of {}", either(x).label, op->shown_name()) : either(x).name;
      diff.not_compared.push_back(fmt::format("{}: {}", name, listed.contains(x.remark) ? "unreadable" : x.remark));
    }
  };
  for (const Dump* dump : {diff.a, diff.b}) {
    for (const std::string& problem : dump->unreadable) note(problem, true);
  }
  for (const OperatorDiff& op : diff.operators) {
    if (op.state == OperatorState::View) continue;
    list(op.inputs, &op.either());
    list(op.outputs, &op.either());
  }
  list(diff.parameters, nullptr);
  return is_damaged;
}

}  // namespace

DumpDiff diff_dumps(const Dump& a, const Dump& b, std::span<const NamePair> map, const DumpDiffOptions& options) {
  DumpDiff diff{.a = &a, .b = &b};
  pair_all(map, diff);
  compare_all(options, diff);
  Blame(diff).assign();
  const bool is_damaged = list_gaps(diff);

  std::set<OperatorState> states;
  bool has_compared = !std::all_of(diff.parameters.begin(), diff.parameters.end(), is_not_compared);
  bool has_difference = false;
  for (const OperatorDiff& op : diff.operators) {
    states.insert(op.state);
    has_difference = has_difference || any(op.inputs, is_different) || any(op.outputs, is_different);
    has_compared = has_compared || (op.a != nullptr && op.b != nullptr && !(op.inputs.empty() && op.outputs.empty()));
  }
  // With no operator or input to blame, a difference is rounding that has grown, unless the user set a limit.
  const bool fails = states.contains(OperatorState::Wrong) || states.contains(OperatorState::Differs) ||
                     !diff.changed_inputs.empty() || (has_difference && (options.rtol || options.atol));
  if (is_damaged || !has_compared) {
    diff.verdict = Verdict::Error;
  } else if (fails) {
    diff.verdict = Verdict::Fail;
  } else if (has_difference || !diff.not_compared.empty() || !diff.unreadable.empty() ||
             states.contains(OperatorState::Unpaired)) {
    diff.verdict = Verdict::Undecided;
  }
  return diff;
}

}  // namespace msverify
