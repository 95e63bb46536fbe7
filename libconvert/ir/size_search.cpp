// A region is cut into parts until interval arithmetic decides each. Within a part, a symbol is written as
// first + step * k, so cutting by residue turns floor divisions and divisibility into plain polynomials of k.
#include "libconvert/ir/size_search.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <optional>
#include <set>

#include "libconvert/ir/diagnostic.h"

namespace msconv {
namespace {

constexpr int64_t kStepsPerSearch = 10000;
constexpr int64_t kStepsPerCondition = 64;
constexpr int64_t kLongestPeriod = 4096;
constexpr int kDeepestCut = 1000;
constexpr double kInfinity = std::numeric_limits<double>::infinity();

// Bounds on an integer. Those too large for a double to hold exactly are moved outwards.
struct Interval {
  Interval(double lowest, double highest)
      : low(lowest < -kExact ? -kInfinity : std::min(lowest, kExact)),
        high(highest > kExact ? kInfinity : std::max(highest, -kExact)) {}
  explicit Interval(int64_t value) : Interval(static_cast<double>(value), static_cast<double>(value)) {}

  static constexpr double kExact = 0x1p52;
  double low;
  double high;
};

Interval operator+(const Interval& a, const Interval& b) { return {a.low + b.low, a.high + b.high}; }

Interval operator*(const Interval& a, const Interval& b) {
  const auto times = [](double x, double y) { return x == 0 || y == 0 ? 0 : x * y; };
  const auto [low, high] =
      std::minmax({times(a.low, b.low), times(a.low, b.high), times(a.high, b.low), times(a.high, b.high)});
  return {low, high};
}

Interval floor_quotient(const Interval& a, const Interval& b) {
  if (b.low < 1) return {-kInfinity, kInfinity};
  const double high = std::floor(a.high / (a.high < 0 ? b.high : b.low));
  return {std::floor(a.low / (a.low < 0 ? b.low : b.high)), high};
}

enum class Truth { Never, Sometimes, Always };  // Sometimes also stands for "not known".

Truth truth_of(bool is_always, bool is_never) {
  if (is_always) return Truth::Always;
  return is_never ? Truth::Never : Truth::Sometimes;
}

// The greatest common divisor of the coefficients and `start`.
int64_t common_factor(const Dim& dim, int64_t start) {
  for (const Term& term : dim.expr()->terms) {
    if (term.coefficient == std::numeric_limits<int64_t>::min()) return 1;
    start = std::gcd(start, term.coefficient);
  }
  return start;
}

int64_t last_index(const Progression& values) { return (values.last - values.first) / values.step; }

// A claim within a region, where each symbol's name now stands for its k.
class LocalClaim {
 public:
  LocalClaim(const Claim& claim, const Region& region) : region_(region), claim_(claim) {
    Bindings indexed;
    for (const std::string& name : symbols_of(claim)) {
      const Progression& values = region.at(name);
      indexed[name] = last_index(values) == 0 ? values.first : Dim::symbol(name) * values.step + values.first;
    }
    claim_.left = with_extremes_decided(substitute(claim.left, indexed));
    claim_.right = with_extremes_decided(substitute(claim.right, indexed));
  }

  const Claim& claim() const { return claim_; }

  Truth truth() const {
    const auto& [kind, left, right] = claim_;
    if (plainly_holds(claim_)) return Truth::Always;
    if (plainly_fails(claim_)) return Truth::Never;
    switch (kind) {
      case Claim::Kind::Equal:
        return equality(left, right);
      case Claim::Kind::AtMost: {
        const Interval slack = range(right - left);
        return truth_of(slack.low >= 0, slack.high < 0);
      }
      case Claim::Kind::MultipleOf: {
        const bool is_periodic = right.is_static() && right.size() > 0;
        const Interval value = range(left);
        const bool is_too_small = value.low > 0 && value.high < range(right).low;
        return truth_of(
            false, is_too_small || (is_periodic && left.expr()->constant % common_factor(left, right.size()) != 0));
      }
      case Claim::Kind::Broadcasts:
        return std::max({equality(left, right), equality(left, 1), equality(right, 1)});
    }
    return Truth::Sometimes;
  }

 private:
  Truth equality(const Dim& a, const Dim& b) const {
    const Dim gap = a - b;
    if (gap.is_static()) return truth_of(gap == 0, true);
    const Interval bounds = range(gap);
    return truth_of(bounds.low == 0 && bounds.high == 0,
                    bounds.low > 0 || bounds.high < 0 || gap.expr()->constant % common_factor(gap, 0) != 0);
  }

  Interval range(const Dim& dim) const {
    if (dim.is_static()) return Interval(dim.size());
    Interval sum(dim.expr()->constant);
    for (const Term& term : dim.expr()->terms) {
      Interval product(term.coefficient);
      for (const auto& factor : term.factors) product = product * range(*factor);
      sum = sum + product;
    }
    return sum;
  }

  Interval range(const Factor& factor) const {
    if (factor.kind == Factor::Kind::Symbol) {
      const Progression& values = region_.at(factor.text);
      return {0, values.last == Symbol::kUnbounded ? kInfinity : static_cast<double>(last_index(values))};
    }
    Interval result = range(factor.operands[0]);
    for (size_t i = 1; i < factor.operands.size(); ++i) {
      const Interval next = range(factor.operands[i]);
      if (factor.kind == Factor::Kind::FloorDiv) {
        result = floor_quotient(result, next);
      } else if (factor.kind == Factor::Kind::Max) {
        result = {std::max(result.low, next.low), std::max(result.high, next.high)};
      } else {
        result = {std::min(result.low, next.low), std::min(result.high, next.high)};
      }
    }
    return result;
  }

  // Replaces each maximum and minimum that one operand wins throughout the region.
  Dim with_extremes_decided(const Dim& dim) const {
    return rebuild(dim, Dim::symbol, [this](Factor::Kind kind, const Dim& a, const Dim& b) {
      if (kind != Factor::Kind::FloorDiv) {
        const Interval lead = range(kind == Factor::Kind::Max ? a - b : b - a);
        if (lead.low >= 0) return a;
        if (lead.high <= 0) return b;
      }
      return combine(kind, a, b);
    });
  }

  const Region& region_;
  Claim claim_;
};

// How to cut a region: by the residue of one symbol's k, or, with a period of 1, into its low and its high values.
struct Cut {
  std::string symbol;
  int64_t period = 1;
};

// A cut after which one more term of `dividend` is a multiple of `divisor`.
std::optional<Cut> periodic_cut(const Dim& dividend, const Dim& divisor) {
  if (dividend.is_static() || !divisor.is_static() || divisor.size() < 2) return std::nullopt;
  for (const Term& term : dividend.expr()->terms) {
    const int64_t period = divisor.size() / std::gcd(term.coefficient % divisor.size(), divisor.size());
    for (const auto& factor : term.factors) {
      if (factor->kind == Factor::Kind::Symbol && period > 1 && period <= kLongestPeriod) {
        return Cut{factor->text, period};
      }
    }
  }
  return std::nullopt;
}

// A cut that removes a floor division, innermost first.
std::optional<Cut> periodic_cut_within(const Dim& dim) {
  if (dim.is_static()) return std::nullopt;
  for (const Term& term : dim.expr()->terms) {
    for (const auto& factor : term.factors) {
      for (const Dim& operand : factor->operands) {
        if (std::optional<Cut> cut = periodic_cut_within(operand)) return cut;
      }
      if (factor->kind != Factor::Kind::FloorDiv) continue;
      if (std::optional<Cut> cut = periodic_cut(factor->operands[0], factor->operands[1])) return cut;
    }
  }
  return std::nullopt;
}

Cut cut_for(const Claim& claim) {
  const bool is_divisibility = claim.kind == Claim::Kind::MultipleOf;
  // Intervals are already tight for a comparison with a single term.
  const Dim gap = claim.left - claim.right;
  if (is_divisibility || claim.kind == Claim::Kind::Broadcasts || gap.expr()->terms.size() > 1) {
    if (std::optional<Cut> cut = periodic_cut_within(claim.left)) return *cut;
    if (std::optional<Cut> cut = periodic_cut_within(claim.right)) return *cut;
  }
  if (std::optional<Cut> cut = is_divisibility ? periodic_cut(claim.left, claim.right) : std::nullopt) return *cut;
  std::set<std::string> names;
  collect_symbols(is_divisibility && !claim.right.is_static() ? claim.right : gap, names);
  return {*(names.empty() ? symbols_of(claim) : names).begin()};
}

// Smallest first. Throws RuleError if a value overflows.
std::vector<Progression> parts_of(const Progression& values, int64_t period) {
  const auto value_at = [&](int64_t index) { return (Dim(index) * values.step + values.first).size(); };
  const int64_t last = last_index(values);
  if (period == 1) {
    // An endless progression gives up its values in stretches that double.
    const int64_t middle = std::min(last / 2, values.first / values.step);
    return {{values.first, values.step, value_at(middle)}, {value_at(middle + 1), values.step, values.last}};
  }
  std::vector<Progression> parts;
  for (int64_t residue = 0; residue < period && residue <= last; ++residue) {
    parts.push_back({value_at(residue), (Dim(values.step) * period).size(), values.last});
  }
  return parts;
}

// One depth-first search.
class Descent {
 public:
  Descent(Region region, int64_t steps) : region_(std::move(region)), steps_(steps) {}

  using Outcome = SearchResult::Outcome;

  // If it finds sizes, they are the first values of region().
  Outcome search(const std::vector<Condition>& conditions, size_t settled, int depth) {
    try {
      if (is_met_by_first_values(conditions, settled)) return Outcome::Found;
      for (; settled < conditions.size(); ++settled) {
        if (--steps_ < 0 || depth > kDeepestCut) return Outcome::Undecided;
        const LocalClaim local(conditions[settled].claim, region_);
        const Truth truth = local.truth();
        if (truth == Truth::Sometimes) return search_parts(conditions, settled, depth, cut_for(local.claim()));
        if ((truth == Truth::Always) != conditions[settled].must_hold) return Outcome::None;
      }
      return Outcome::Found;
    } catch (const RuleError&) {
      return Outcome::Undecided;  // A size overflowed, or was divided by zero.
    }
  }

  const Region& region() const { return region_; }
  int64_t steps_left() const { return std::max<int64_t>(steps_, 0); }

 private:
  bool is_met_by_first_values(const std::vector<Condition>& conditions, size_t settled) {
    for (; settled < conditions.size(); ++settled) {
      if (--steps_ < 0) return false;
      Bindings first;
      for (const std::string& name : symbols_of(conditions[settled].claim)) first[name] = region_.at(name).first;
      if (plainly_holds(substitute(conditions[settled].claim, first)) != conditions[settled].must_hold) return false;
    }
    return true;
  }

  Outcome search_parts(const std::vector<Condition>& conditions, size_t settled, int depth, const Cut& cut) {
    Progression& values = region_.at(cut.symbol);
    const Progression whole = values;
    Outcome outcome = Outcome::None;
    for (const Progression& part : parts_of(whole, cut.period)) {
      values = part;
      const Outcome found = search(conditions, settled, depth + 1);
      if (found == Outcome::Found) return found;
      if (found == Outcome::Undecided) outcome = found;
    }
    values = whole;
    return outcome;
  }

  Region region_;
  int64_t steps_;
};

}  // namespace

Progression sizes_allowed(const Symbol& symbol) { return {symbol.first_size(), symbol.divisor, symbol.max}; }

SearchResult SizeSearch::find(const std::vector<Condition>& conditions, const Region& region) {
  Region relevant;
  for (const Condition& condition : conditions) {
    for (const std::string& name : symbols_of(condition.claim)) relevant.emplace(name, region.at(name));
  }
  const int64_t borrowed = std::min(spare_steps_, kStepsPerSearch);
  Descent descent(std::move(relevant), borrowed + kStepsPerCondition * static_cast<int64_t>(conditions.size()));
  SearchResult result{descent.search(conditions, 0, 0)};
  spare_steps_ -= borrowed - std::min(borrowed, descent.steps_left());
  if (result.outcome == SearchResult::Outcome::Found) {
    for (const auto& [name, values] : descent.region()) result.sizes[name] = values.first;
  }
  return result;
}

}  // namespace msconv
