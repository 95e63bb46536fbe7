#include "libconvert/diff/matching.h"

#include <algorithm>
#include <unordered_map>

#include "libconvert/diff/outline.h"

namespace msconv {
namespace {

using Source = Outline::Source;
using Step = Outline::Step;

// Each round gets past one more change from either end. A fixed count keeps the time linear.
constexpr int kRounds = 4;
// How many inserted steps, such as casts, the search from the outputs looks past.
constexpr size_t kMostSkipped = 3;
constexpr size_t kAnyConstant = kNoNode - 1;

// Hands out each entry of a key once, in the order of their adding.
class Buckets {
 public:
  void add(size_t key, size_t entry) { buckets_[key].entries.push_back(entry); }

  size_t count(size_t key) const {
    const auto found = buckets_.find(key);
    return found == buckets_.end() ? 0 : found->second.entries.size();
  }

  template <typename IsFree>
  size_t take(size_t key, IsFree is_free) {
    const auto found = buckets_.find(key);
    if (found == buckets_.end()) return kNoNode;
    for (Bucket& bucket = found->second; bucket.next < bucket.entries.size();) {
      if (const size_t entry = bucket.entries[bucket.next++]; is_free(entry)) return entry;
    }
    return kNoNode;
  }

 private:
  struct Bucket {
    std::vector<size_t> entries;
    size_t next = 0;
  };
  std::unordered_map<size_t, Bucket> buckets_;
};

struct Side : Outline {
  Side(const Graph& graph, Numbering& numbering)
      : Outline(graph, numbering), partner(graph.nodes.size(), kNoNode), reading_ops(graph.nodes.size()) {
    for (const Step& step : steps) {
      for (const Source& source : step.operands) {
        if (source.node != kNoNode) reading_ops[source.node].push_back(step.op);
      }
    }
    for (std::vector<size_t>& ops : reading_ops) std::sort(ops.begin(), ops.end());
  }

  bool is_lone(size_t node) const { return node != kNoNode && partner[node] == kNoNode; }

  std::vector<size_t> lone_nodes() const {
    std::vector<size_t> nodes;
    std::copy_if(order.begin(), order.end(), std::back_inserter(nodes), [&](size_t node) { return is_lone(node); });
    return nodes;
  }

  // The node, then the makers of its first variable operand, for as long as they have no partner.
  std::vector<size_t> lone_chain(size_t node) const {
    std::vector<size_t> chain;
    while (is_lone(node) && chain.size() <= kMostSkipped) {
      chain.push_back(node);
      const std::vector<Source>& read = steps[node].operands;
      const auto variable = std::find_if(read.begin(), read.end(), [](const Source& s) { return !s.is_constant; });
      node = variable == read.end() ? kNoNode : variable->node;
    }
    return chain;
  }

  std::vector<size_t> partner;
  std::vector<std::vector<size_t>> reading_ops;
};

// Either may be null.
using SourcePair = std::pair<const Source*, const Source*>;

class Matcher {
 public:
  Matcher(const Graph& older, const Graph& newer) : older_(older, numbering_), newer_(newer, numbering_) {}

  Matching run() {
    match_by(&Step::number, false);
    for (int round = 0; round < kRounds && !older_.lone_nodes().empty(); ++round) {
      // The weaker the evidence, the later it is heard.
      match_from_inputs(round > 0);
      match_from_outputs();
      if (round > 0) match_by(&Step::local, true);
    }
    Matching matching{.only_older = older_.lone_nodes(), .only_newer = newer_.lone_nodes()};
    for (const size_t node : older_.order) {
      if (older_.is_lone(node)) continue;
      const size_t partner = older_.partner[node];
      matching.pairs.push_back({node, partner, value_pairs(aligned_operands(node, partner))});
    }
    matching.outputs = value_pairs(in_order(older_.outputs, newer_.outputs));
    return matching;
  }

 private:
  void pair(size_t older, size_t newer) {
    if (newer == kNoNode) return;
    older_.partner[older] = newer;
    newer_.partner[newer] = older;
  }

  size_t take_lone(Buckets& buckets, size_t key) {
    return buckets.take(key, [&](size_t node) { return newer_.is_lone(node); });
  }

  void match_by(size_t Step::* key, bool must_be_unique) {
    Buckets olds;
    Buckets news;
    for (const size_t node : older_.lone_nodes()) olds.add(older_.steps[node].*key, node);
    for (const size_t node : newer_.lone_nodes()) news.add(newer_.steps[node].*key, node);
    for (const size_t node : older_.lone_nodes()) {
      const size_t wanted = older_.steps[node].*key;
      if (!must_be_unique || (olds.count(wanted) == 1 && news.count(wanted) == 1)) pair(node, take_lone(news, wanted));
    }
  }

  // In the newer graph's terms, so that the results of partners are one thing.
  size_t identity(const Side& side, const Source& source) {
    const bool has_partner = &side == &older_ && source.node != kNoNode && !side.is_lone(source.node);
    return numbering_.of({has_partner ? newer_.steps[side.partner[source.node]].number : source.number, source.port});
  }

  std::vector<size_t> operand_identities(const Side& side, size_t node, bool in_any_order) {
    std::vector<size_t> identities;
    identities.reserve(side.steps[node].operands.size() + 1);
    for (const Source& source : side.steps[node].operands) {
      identities.push_back(source.is_constant ? kAnyConstant : identity(side, source));
    }
    if (in_any_order) std::sort(identities.begin(), identities.end());
    return identities;
  }

  // The operator and its operands.
  size_t wiring(const Side& side, size_t node) {
    const Step& step = side.steps[node];
    return numbering_.of({step.op, numbering_.of(operand_identities(side, node, step.commutes))});
  }

  // The operands and the readers, whatever the operator.
  size_t surroundings(const Side& side, size_t node) {
    return numbering_.of({numbering_.of(operand_identities(side, node, true)), numbering_.of(side.reading_ops[node])});
  }

  // Pairs nodes that read corresponding operands.
  void match_from_inputs(bool allows_other_operator) {
    Buckets alike;
    Buckets wired;
    Buckets placed;
    for (const size_t node : newer_.lone_nodes()) {
      const size_t key = wiring(newer_, node);
      alike.add(numbering_.of({key, newer_.steps[node].local}), node);
      wired.add(key, node);
      if (allows_other_operator) placed.add(surroundings(newer_, node), node);
    }
    const auto pair_if_alone = [&](size_t node, Buckets& buckets, size_t key) {
      if (older_.is_lone(node) && buckets.count(key) == 1) pair(node, take_lone(buckets, key));
    };
    for (const size_t node : older_.lone_nodes()) {
      const size_t key = wiring(older_, node);
      pair(node, take_lone(alike, numbering_.of({key, older_.steps[node].local})));
      pair_if_alone(node, wired, key);
      if (allows_other_operator && older_.is_lone(node)) pair_if_alone(node, placed, surroundings(older_, node));
    }
  }

  // Pairs the nodes whose results partners read in the same place.
  void match_from_outputs() {
    match_makers(in_order(older_.outputs, newer_.outputs));
    std::for_each(older_.order.rbegin(), older_.order.rend(), [&](size_t node) {
      if (!older_.is_lone(node)) match_makers(aligned_operands(node, older_.partner[node]));
    });
  }

  void match_makers(const std::vector<SourcePair>& places) {
    for (const auto& [older, newer] : places) {
      if (older != nullptr && newer != nullptr && older_.is_lone(older->node) && newer_.is_lone(newer->node)) {
        match_near(older->node, newer->node);
      }
    }
  }

  void match_near(size_t older, size_t newer) {
    const auto has_same_op = [&](size_t a, size_t b) { return older_.steps[a].op == newer_.steps[b].op; };
    if (has_same_op(older, newer) || reads_alike(older, newer)) return pair(older, newer);
    for (const size_t earlier : newer_.lone_chain(newer)) {
      if (has_same_op(older, earlier)) return pair(older, earlier);
    }
    for (const size_t earlier : older_.lone_chain(older)) {
      if (has_same_op(earlier, newer)) return pair(earlier, newer);
    }
  }

  // Whether one operator merely took the other's place.
  bool reads_alike(size_t older, size_t newer) {
    const std::vector<SourcePair> places = aligned_operands(older, newer);
    return std::all_of(places.begin(), places.end(), [&](const SourcePair& place) {
      const auto [a, b] = place;
      if (a == nullptr || b == nullptr) return false;
      if ((a->is_constant && b->is_constant) || is_same(*a, *b)) return true;
      return older_.is_lone(a->node) && newer_.is_lone(b->node) && older_.steps[a->node].op == newer_.steps[b->node].op;
    });
  }

  bool is_same(const Source& older, const Source& newer) { return identity(older_, older) == identity(newer_, newer); }

  static std::vector<SourcePair> in_order(const std::vector<Source>& older, const std::vector<Source>& newer) {
    std::vector<SourcePair> places(std::max(older.size(), newer.size()));
    for (size_t i = 0; i < older.size(); ++i) places[i].first = &older[i];
    for (size_t i = 0; i < newer.size(); ++i) places[i].second = &newer[i];
    return places;
  }

  enum class Likeness { Identity, Skeleton, Local, Operator, None };

  size_t key_of(const Side& side, const Source& source, Likeness likeness) {
    if (likeness == Likeness::None) return 0;
    if (likeness == Likeness::Identity) return identity(side, source);
    if (source.node == kNoNode) return source.is_constant ? kAnyConstant : source.number;
    const Step& maker = side.steps[source.node];
    if (likeness == Likeness::Skeleton) return maker.skeleton;
    return likeness == Likeness::Local ? maker.local : maker.op;
  }

  // Operands that commute pair up with those most like them.
  std::vector<SourcePair> aligned_operands(size_t older, size_t newer) {
    const std::vector<Source>& olds = older_.steps[older].operands;
    const std::vector<Source>& news = newer_.steps[newer].operands;
    if (!older_.steps[older].commutes && !newer_.steps[newer].commutes) return in_order(olds, news);

    std::vector<SourcePair> places = in_order(olds, {});
    std::vector<bool> is_taken(news.size());
    size_t open = std::min(olds.size(), news.size());
    using enum Likeness;
    for (const Likeness likeness : {Identity, Skeleton, Local, Operator, None}) {
      if (open == 0) break;
      Buckets buckets;
      for (size_t i = 0; i < news.size(); ++i) buckets.add(key_of(newer_, news[i], likeness), i);
      for (auto& [a, b] : places) {
        if (b != nullptr) continue;
        const size_t taken = buckets.take(key_of(older_, *a, likeness), [&](size_t i) { return !is_taken[i]; });
        if (taken == kNoNode) continue;
        b = &news[taken];
        is_taken[taken] = true;
        --open;
      }
    }
    for (size_t i = 0; i < news.size(); ++i) {
      if (!is_taken[i]) places.emplace_back(nullptr, &news[i]);
    }
    return places;
  }

  std::vector<ValuePair> value_pairs(const std::vector<SourcePair>& places) {
    std::vector<ValuePair> pairs;
    for (const auto& [older, newer] : places) {
      ValuePair& made = pairs.emplace_back();
      if (older != nullptr) made.older = older->value;
      if (newer != nullptr) made.newer = newer->value;
      if (older == nullptr || newer == nullptr) continue;
      made.is_same = is_same(*older, *newer);
      made.has_lone_maker = older_.is_lone(older->node) || newer_.is_lone(newer->node);
    }
    return pairs;
  }

  Numbering numbering_;
  Side older_;
  Side newer_;
};

}  // namespace

Matching match_graphs(const Graph& older, const Graph& newer) { return Matcher(older, newer).run(); }

}  // namespace msconv
