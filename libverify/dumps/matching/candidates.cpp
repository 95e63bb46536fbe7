#include "libverify/dumps/matching/candidates.h"

#include <algorithm>
#include <map>
#include <tuple>
#include <unordered_set>

namespace msverify::matching {
namespace {

using msconv::ValueId;

// These keep the work for one operator bounded, however large the model.
constexpr size_t kMostTried = 256;
constexpr size_t kLargestUnnamedGroup = 64;
constexpr size_t kMostReaders = 16;

// Settings are dumped like operands, and one as small as this may equal some constant by chance.
constexpr int64_t kLargestSetting = 8;

class Finder {
 public:
  explicit Finder(const Search& search)
      : search_(search),
        model_(search.model),
        graph_(model_.graph()),
        flow_(search.flow),
        op_(search.dump.operators[search.op]),
        leaves_(search.cone.leaves),
        has_all_inputs_(!op_.is_cell && std::none_of(search.cone.operators.begin(), search.cone.operators.end(),
                                                     [this](size_t op) { return flow_.at(op).lacks_an_input; })) {}

  std::vector<Candidate> find(bool may_be_fused) {
    seed();
    // Trying a node may add its readers.
    for (size_t next = 0; next < queue_.size(); ++next) try_node(queue_[next], may_be_fused);  // NOLINT(*-loop-convert)
    const auto rank = [](const Candidate& c) {
      return std::tuple(c.naming < Naming::Source, c.unread + c.foreign, !c.readers_agree, -c.type_likeness, c.guessed,
                        c.steps, c.naming == Naming::None, c.match.nodes.back());
    };
    std::stable_sort(found_.begin(), found_.end(),
                     [&](const Candidate& a, const Candidate& b) { return rank(a) < rank(b); });
    return std::move(found_);
  }

 private:
  bool is_open(ValueId id) const {
    const std::optional<Seen>& held = flow_.held(id);
    return (!held || held->tensor == nullptr) && model_.is_needed(id);
  }

  void enqueue(size_t node) {
    const std::vector<ValueId>& results = graph_.nodes[node].outputs;
    if (std::any_of(results.begin(), results.end(), [&](ValueId id) { return is_open(id); }) &&
        queued_.insert(node).second) {
      queue_.push_back(node);
    }
  }

  void enqueue_readers(ValueId id) {
    for (const size_t node : model_.readers[model_.roots[id]]) {
      if (queue_.size() >= kMostTried) return;
      enqueue(node);
    }
  }

  void name(size_t node, Naming naming) {
    namings_[node] = std::max(namings_[node], naming);
    enqueue(node);
  }

  void seed() {
    if (search_.mapped_node != kNone) return name(search_.mapped_node, Naming::Mapped);
    const DumpTensor& output = *search_.output.tensor;
    size_t last_source = kNone;
    for (const std::string& source : op_.original_ops) {
      for (const size_t node : model_.nodes_named(source)) {
        if (last_source == kNone || node > last_source) last_source = node;
      }
    }
    for (const size_t node : model_.nodes_named(output.name)) name(node, Naming::Source);
    if (last_source != kNone && op_.outputs.size() == 1) name(last_source, Naming::Source);
    if (namings_.empty()) {
      for (const size_t node : model_.nodes_named(output.original_op)) name(node, Naming::Source);
    }
    for (const size_t node : model_.nodes_named(op_.shown_name())) name(node, Naming::Alike);

    bool is_placed = false;
    for (const bool weights : {false, true}) {
      for (const Seen& leaf : leaves_) {
        const std::span<const ValueId> values = flow_.values_of(leaf.content);
        for (const ValueId id : values.last(std::min(values.size(), kMostReaders))) {
          if (model_.is_static[id] != weights || (weights && is_placed)) continue;
          is_placed = is_placed || (!weights && is_telling(leaf));
          enqueue_readers(id);
        }
      }
    }
    if (is_placed && has_all_inputs_) return;
    for (auto node = search_.ready.begin(); node != search_.ready.end() && queue_.size() < kMostTried; ++node) {
      enqueue(*node);
    }
  }

  static bool is_telling(const Seen& leaf) { return leaf.size > (is_float(leaf.dtype) ? 1 : kLargestSetting); }
  bool is_unknown(const Seen& leaf) const { return flow_.values_of(leaf.content).empty(); }

  // The node, with all that lead to it from known values. If `is_alone`, its operands count as known.
  std::optional<Candidate> trace(size_t last, bool is_alone) const {
    Candidate candidate{.match = {.nodes = {last}, .operators = search_.cone.operators}};
    Match& match = candidate.match;
    if (const auto named = namings_.find(last); named != namings_.end()) candidate.naming = named->second;
    candidate.type_likeness = type_likeness(op_.type, model_.type_of(last));
    const bool is_bounded = candidate.naming == Naming::None && search_.op + 1 < search_.dump.operators.size();
    std::unordered_set<ValueId> visited;
    std::unordered_set<size_t> taken{last};
    for (size_t next = 0; next < match.nodes.size(); ++next) {
      if (is_bounded && next > kLargestUnnamedGroup) return std::nullopt;
      const msconv::Node& node = graph_.nodes[match.nodes[next]];
      if (next == 0 || (!model_.is_view[match.nodes[next]] && !model_.is_static[node.outputs[0]])) ++candidate.steps;
      for (const ValueId id : node.inputs) {
        if (graph_.values[id].is_absent || !visited.insert(id).second) continue;
        const size_t producer = model_.producers[id];
        if (const ValueId source = flow_.holder(id); source != kNone) {
          match.operands.push_back({id, source, flow_.held(source)->tensor});
        } else if (producer == kNone || (is_alone && !model_.is_static[id])) {
          match.operands.push_back({id, model_.roots[id]});
        } else if (taken.insert(producer).second) {
          match.nodes.push_back(producer);
        }
      }
    }
    std::sort(match.nodes.begin(), match.nodes.end());
    pair_operands(candidate);
    return candidate;
  }

  // Its position among the last node's inputs, or kNone.
  size_t slot_of(const Match& match, const Operand& operand) const {
    const std::vector<ValueId>& inputs = graph_.nodes[match.nodes.back()].inputs;
    const auto found = std::find(inputs.begin(), inputs.end(), operand.value);
    return found == inputs.end() ? kNone : static_cast<size_t>(found - inputs.begin());
  }

  // An unused leaf that fits, in the operand's own slot if possible; or kNone.
  template <typename Fits>
  size_t find_leaf(const std::vector<bool>& is_used, size_t slot, const Fits& fits) const {
    size_t first = kNone;
    for (size_t i = 0; i < leaves_.size(); ++i) {
      if (is_used[i] || !fits(leaves_[i])) continue;
      if (leaves_[i].tensor->slot == slot) return i;
      first = std::min(first, i);
    }
    return first;
  }

  // A leaf of unknown origin may be a weight that was changed, a tensor that was altered on its way, or an input.
  bool may_stand_for(const Seen& leaf, const Candidate& candidate, const Operand& operand) const {
    if (leaf.size != model_.size(operand.value)) return false;
    if (is_float(leaf.dtype) != is_float(graph_.type(operand.value).dtype)) return false;
    const bool is_in_place = search_.cone.operators.size() == 1 && candidate.steps == 1 &&
                             candidate.type_likeness > 0 && leaf.tensor->slot == slot_of(candidate.match, operand);
    if (!is_unknown(leaf) && (is_telling(leaf) || !is_in_place)) return false;
    if (!model_.is_static[operand.value]) return true;
    // A backend folds and transposes weights, so only one that a node reads as it is can be said to have changed.
    if (candidate.match.nodes.size() == 1) return is_in_place || is_telling(leaf);
    return is_telling(leaf) && std::none_of(candidate.match.nodes.begin(), candidate.match.nodes.end(),
                                            [&](size_t n) { return model_.is_static[graph_.nodes[n].outputs[0]]; });
  }

  void pair_operands(Candidate& candidate) const {
    std::vector<Operand>& operands = candidate.match.operands;
    std::vector<bool> is_used(leaves_.size());
    std::unordered_set<Content> explained;
    for (Operand& operand : operands) {
      const std::optional<Seen>& held = flow_.held(operand.source);
      if (!held) continue;
      const Content origin = flow_.origin(held->content);
      const auto is_equal = [&](const Seen& leaf) { return flow_.origin(leaf.content) == origin; };
      const size_t slot = slot_of(candidate.match, operand);
      size_t leaf = find_leaf(is_used, slot, is_equal);
      if (leaf == kNone) leaf = find_leaf(std::vector<bool>(leaves_.size()), slot, is_equal);
      if (leaf == kNone) continue;
      is_used[leaf] = true;
      explained.insert(origin);
      operand.own = leaves_[leaf].tensor;
      operand.is_as_expected = leaves_[leaf].content == held->content;
      ++candidate.equal;
    }
    std::vector<Operand*> guessed_weights;
    bool lacks_a_weight = false;
    for (Operand& operand : operands) {
      if (operand.own != nullptr) continue;
      const bool is_weight = model_.is_static[operand.value];
      const size_t leaf = find_leaf(is_used, slot_of(candidate.match, operand),
                                    [&](const Seen& seen) { return may_stand_for(seen, candidate, operand); });
      if (leaf != kNone) {
        is_used[leaf] = true;
        operand.own = leaves_[leaf].tensor;
        ++candidate.guessed;
        if (is_weight) guessed_weights.push_back(&operand);
        continue;
      }
      const std::optional<Seen>& held = flow_.held(operand.source);
      const bool is_large = held && is_telling(*held);
      lacks_a_weight = lacks_a_weight || (is_weight && is_large);
      const bool is_read_elsewhere = is_large && !flow_.readers_of(held->content).empty();
      if (has_all_inputs_ && (!is_weight || is_read_elsewhere)) ++candidate.unread;
    }
    // Then the others were folded into these, and the model's own must serve.
    if (lacks_a_weight && candidate.steps > 1) {
      for (Operand* weight : guessed_weights) weight->own = nullptr;
    }
    for (const Seen& leaf : leaves_) {
      if (is_telling(leaf) && !is_unknown(leaf) && !explained.contains(flow_.origin(leaf.content))) ++candidate.foreign;
    }
  }

  // The types of the operators that read the output, or a copy of it.
  std::vector<std::string_view> reading_types() const {
    std::vector<std::string_view> types;
    std::vector<Content> copies{search_.output.content};
    for (size_t next = 0; next < std::min(copies.size(), kMostReaders); ++next) {
      const std::span<const size_t> readers = flow_.readers_of(copies[next]);
      auto reader = std::upper_bound(readers.begin(), readers.end(), search_.op);
      for (; reader != readers.end() && types.size() < kMostReaders; ++reader) {
        if (!flow_.is_move(*reader)) {
          types.emplace_back(search_.dump.operators[*reader].type);
        } else if (const Content copy = flow_.at(*reader).outputs[0].content;
                   std::find(copies.begin(), copies.end(), copy) == copies.end()) {
          copies.push_back(copy);
        }
      }
    }
    return types;
  }

  bool readers_agree(ValueId result) const {
    if (reading_types_.empty()) {
      return model_.is_output[model_.roots[result]] &&
             (!leaves_.empty() || search_.op + 1 == search_.dump.operators.size());
    }
    const std::vector<size_t>& readers = model_.readers[model_.roots[result]];
    return std::any_of(readers.begin(), readers.end(), [&](size_t node) {
      return std::any_of(reading_types_.begin(), reading_types_.end(),
                         [&](std::string_view type) { return type_likeness(type, model_.type_of(node)) > 0; });
    });
  }

  void offer(const Candidate& candidate) {
    const size_t node = candidate.match.nodes.back();
    const bool is_named = candidate.naming >= Naming::Source;
    if (!is_named && model_.is_view[node] && candidate.type_likeness == 0) return;
    if (!is_named && !op_.is_cell && candidate.foreign > 0) return;
    const DumpTensor& output = *search_.output.tensor;
    const std::vector<ValueId>& results = graph_.nodes[node].outputs;
    const auto is_called = [&](ValueId id) { return !output.name.empty() && graph_.values[id].name == output.name; };
    size_t slot = kNone;
    if (candidate.type_likeness == 2 || candidate.naming == Naming::Mapped) slot = output.slot;
    if (is_named && !output.original_op.empty() && output.original_slot < results.size()) slot = output.original_slot;
    if (const auto called = std::find_if(results.begin(), results.end(), is_called); called != results.end()) {
      slot = static_cast<size_t>(called - results.begin());
    }
    for (size_t i = 0; i < results.size(); ++i) {
      const ValueId id = results[i];
      if ((slot != kNone && slot != i) || !is_open(id) || model_.size(id) != search_.output.size) continue;
      if (is_float(graph_.type(id).dtype) != is_float(search_.output.dtype)) continue;
      Candidate& offered = found_.emplace_back(candidate);
      offered.match.results = {id};
      offered.match.outputs = {&output};
      offered.readers_agree = readers_agree(id);
    }
  }

  void try_node(size_t node, bool may_be_fused) {
    const std::optional<Candidate> group = trace(node, false);
    if (group) offer(*group);
    // A dump of chosen operators has gaps, after which an operator's own inputs are all that is known.
    if (!group || (group->steps > 1 && group->type_likeness > 0 && search_.cone.operators.size() == 1)) {
      const std::optional<Candidate> alone = trace(node, true);
      if (alone && has_all_inputs_ && alone->unread == 0 && alone->type_likeness > 0) offer(*alone);
    }
    if (!group || search_.mapped_node != kNone || (!may_be_fused && !model_.is_view[node])) return;
    if (group->unread > 0 || (!has_all_inputs_ && group->steps >= kMostReaders)) return;
    for (const ValueId id : graph_.nodes[node].outputs) enqueue_readers(id);
  }

  const Search& search_;
  const Model& model_;
  const msconv::Graph& graph_;
  const Flow& flow_;
  const DumpOperator& op_;
  const std::vector<Seen>& leaves_;
  const bool has_all_inputs_;
  const std::vector<std::string_view> reading_types_ = reading_types();
  std::vector<size_t> queue_;
  std::unordered_set<size_t> queued_;
  std::map<size_t, Naming> namings_;
  std::vector<Candidate> found_;
};

}  // namespace

std::vector<Candidate> find_candidates(const Search& search, bool may_be_fused) {
  return Finder(search).find(may_be_fused);
}

}  // namespace msverify::matching
