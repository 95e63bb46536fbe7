#include "libref/ball/fold.h"

#include <algorithm>

#include "libref/ball/vector.h"

namespace msref {
namespace {

void note_overflow(const Rounding& rounding) {
  if (rounding.events != nullptr) rounding.events->may_overflow.store(true, std::memory_order_relaxed);
}

class Sum final : public Fold {
 public:
  Sum(DType accumulator, const Rounding& rounding)
      : bound_(accumulator),
        limits_(bound_.limits()),
        rounding_(rounding),
        saturates_steps_(rounding.saturates && accumulator == DType::Float16) {}

  Partial empty() const override { return {}; }

  void add(Partial& partial, Ball term) const override {
    partial[sum::kValue] += term.mid;
    partial[sum::kSpread] += term.radius;
    if (!std::isfinite(term.mid) || term.is_unbounded()) return;
    const double reach = std::abs(term.mid) + term.radius;
    partial[sum::kMagnitude] += reach;
    partial[sum::kTerms] += reach > 0 ? 1 : 0;
    partial[sum::kFraction] += std::abs(term.mid - std::nearbyint(term.mid));
  }

  void merge(Partial& partial, const Partial& later) const override {
    for (size_t field = 0; field < kPartialFields; ++field) partial[field] += later[field];
  }

  Ball finish(const Partial& partial) const override { return rounding_(before_rounding(partial)); }

  void add_runs(const Tile& tile, Runs runs, Partials& partials) const override {
    tile.has_special ? Fold::add_runs(tile, runs, partials) : vector::sum_runs(tile, runs, partials);
  }

  void add_rows(const Tile& tile, size_t width, Partials& partials) const override {
    tile.has_special ? Fold::add_rows(tile, width, partials) : vector::sum_rows(tile, width, partials);
  }

  void finish_all(const Partials& partials, size_t count, Balls out) const override {
    thread_local TileBuffer sums;
    if (!vector::bound_sums(partials, count, limits_, sums.balls())) {
      for (size_t i = 0; i < count; ++i) sums.balls().set(i, before_rounding(partials.get(i)));
    }
    rounding_.apply(sums, count);
    copy({sums.mid, sums.radius}, 0, count, out);
  }

  void merge_all(Partials& partials, const Partials& later, size_t count) const override {
    for (size_t field = 0; field < kPartialFields; ++field) {
      for (size_t i = 0; i < count; ++i) partials.fields[field][i] += later.fields[field][i];
    }
  }

  bool is_ball_sum() const override { return true; }

 private:
  Ball before_rounding(const Partial& partial) const {
    // The step that meets a NaN or an infinity makes a number of it, so the order decides.
    if (saturates_steps_ && !std::isfinite(partial[sum::kValue]))
      return {rounding_({partial[sum::kValue], 0}).mid, kInfinity};
    const bool is_integral = partial[sum::kFraction] + partial[sum::kSpread] == 0;
    const double error = bound_.error(std::max(partial[sum::kTerms] - 1, 0.0), partial[sum::kMagnitude], is_integral);
    if (error == kInfinity) note_overflow(rounding_);
    return {partial[sum::kValue], partial[sum::kSpread] + error};
  }

  SumBound bound_;
  SumLimits limits_;
  Rounding rounding_;
  bool saturates_steps_;
};

// Adds as Ascend's vector unit is documented to: a tree within each block, then block after block.
class EmulatedSum final : public Fold {
 public:
  EmulatedSum(DType accumulator, const Rounding& rounding)
      : is_float32_(accumulator == DType::Float32),
        is_float64_(accumulator == DType::Float64),
        step_(Rounding::to(accumulator, {}, Mode::Emulation, rounding.saturates)),
        rounding_(rounding) {}

  Partial empty() const override { return {}; }
  void add(Partial& partial, Ball term) const override { partial[0] = plus(partial[0], term.mid); }
  void merge(Partial& partial, const Partial& later) const override { partial[0] = plus(partial[0], later[0]); }
  Ball finish(const Partial& partial) const override { return rounding_({partial[0], 0}); }

  void add_runs(const Tile& tile, Runs runs, Partials& partials) const override {
    for (size_t run = 0; run < runs.count; ++run) {
      const double* terms = tile.mid + runs.offset + run * runs.length;
      double& total = partials.fields[0][runs.first + run];
      for (size_t i = 0; i < runs.length; i += kBlock) {
        total = plus(total, tree(terms + i, std::min(kBlock, runs.length - i)));
      }
    }
  }

  void add_rows(const Tile& tile, size_t width, Partials& partials) const override {
    double* totals = partials.fields[0];
    for (size_t row = 0; row < tile.size; row += width) {
      for (size_t i = 0; i < width; ++i) totals[i] = plus(totals[i], tile.mid[row + i]);
    }
  }

 private:
  static constexpr size_t kBlock = 64;

  double plus(double a, double b) const {
    if (is_float64_) return a + b;
    return is_float32_ ? static_cast<float>(a) + static_cast<float>(b) : step_({a + b, 0}).mid;
  }

  double tree(const double* terms, size_t count) const {
    double level[kBlock];
    std::copy_n(terms, count, level);
    while (count > 1) {
      const size_t kept = (count + 1) / 2;
      for (size_t i = kept; i < count; ++i) level[i - kept] = plus(level[i - kept], level[i]);
      count = kept;
    }
    return level[0];
  }

  bool is_float32_;
  bool is_float64_;
  Rounding step_;
  Rounding rounding_;
};

// In any order, in the terms' own type.
class Product final : public Fold {
 public:
  explicit Product(const Rounding& rounding) : rounding_(rounding) {}

  Partial empty() const override { return {1, 0, 1, 1, 0}; }

  void add(Partial& partial, Ball term) const override {
    const bool is_finite = std::isfinite(term.mid);
    const double reach = (is_finite ? std::abs(term.mid) : 1) + term.radius;
    const double least = is_finite ? std::clamp(std::abs(term.mid) - term.radius, kTiny, 1.0) : 1;
    merge(partial, {term.mid, term.radius, std::max(reach, 1.0), reach == 0 ? 0 : least, 1});
  }

  void merge(Partial& partial, const Partial& later) const override {
    const double product = partial[kValue] * later[kValue];
    if (rounding_.mode == Mode::Emulation) {
      partial[kValue] = rounding_({product, 0}).mid;
      return;
    }
    const auto scaled = [](double magnitude, double radius) { return radius == 0 ? 0 : magnitude * radius; };
    partial[kSpread] = scaled(std::abs(partial[kValue]), later[kSpread]) +
                       scaled(std::abs(later[kValue]) + later[kSpread], partial[kSpread]);
    partial[kValue] = product;
    partial[kLargestPart] *= later[kLargestPart];
    const bool has_zero = partial[kSmallestPart] == 0 || later[kSmallestPart] == 0;
    partial[kSmallestPart] = has_zero ? 0 : std::max(partial[kSmallestPart] * later[kSmallestPart], kTiny);
    partial[kTerms] += later[kTerms];
  }

  Ball finish(const Partial& partial) const override {
    const double value = partial[kValue];
    if (rounding_.saturates && !std::isfinite(value)) return {rounding_({value, 0}).mid, kInfinity};
    if (rounding_.mode == Mode::Emulation || partial[kTerms] < 2) return {value, partial[kSpread]};

    const msconv::FloatFormat& format = rounding_.format;
    const double roundings = partial[kTerms] - 1;
    const double growth = std::expm1(roundings * (format.epsilon / 2 + 0x1p-52));
    const double largest_part = partial[kLargestPart] * (1 + growth);
    const bool may_underflow = partial[kSmallestPart] * (1 - growth) < format.smallest_normal;
    if (!(largest_part < format.largest)) {
      if (partial[kSpread] < kInfinity) note_overflow(rounding_);
      return {value, kInfinity};
    }
    // A factor that underflows or changes sign would change what an infinity gives.
    if (!std::isfinite(value)) return {value, may_underflow ? kInfinity : 0};
    if (partial[kSmallestPart] == 0) return {value, 0};
    const double underflow = may_underflow ? roundings * format.smallest_normal * format.epsilon * largest_part : 0;
    return rounding_({value, partial[kSpread] + (std::abs(value) + partial[kSpread]) * growth + underflow});
  }

 private:
  static constexpr double kTiny = std::numeric_limits<double>::denorm_min();

  // The parts bound the product of any subset of the finite terms. The smallest is zero only for an exact zero term.
  enum Field : size_t { kValue, kSpread, kLargestPart, kSmallestPart, kTerms };

  Rounding rounding_;
};

class FloatExtreme final : public Fold {
 public:
  FloatExtreme(DType type, Extreme which) : sign_(which == Extreme::Largest ? 1 : -1), is_bool_(type == DType::Bool) {}

  Partial empty() const override { return {-kInfinity, -kInfinity, -kInfinity, 0, 0}; }

  void add(Partial& partial, Ball term) const override {
    term.mid *= sign_;
    merge(partial, {term.mid, term.high(), term.low(), term.is_unbounded() ? 1.0 : 0.0, 0});
  }

  void merge(Partial& partial, const Partial& later) const override {
    for (size_t field = 0; field <= kUnbounded; ++field) {
      if (later[field] > partial[field] || std::isnan(later[field])) partial[field] = later[field];
    }
  }

  Ball finish(const Partial& partial) const override {
    const double value = partial[extreme::kValue];
    const bool is_unbounded = partial[kUnbounded] > 0;
    if (is_bool_) {
      const double deciding = std::max(sign_, 0.0);  // True for "any", false for "all".
      const bool is_decided = partial[extreme::kLow] >= deciding || partial[extreme::kHigh] < deciding;
      return {value >= deciding ? deciding : 1 - deciding, is_decided ? 0.0 : 1.0};
    }
    if (is_unbounded || !std::isfinite(value)) return {value * sign_, is_unbounded ? kInfinity : 0};
    // The lower end is never further away. The second term restores what forming the upper end lost.
    const double spread = partial[extreme::kHigh] - value;
    return {value * sign_, spread == 0 ? 0 : spread + 0x1p-52 * std::abs(partial[extreme::kHigh])};
  }

  void add_runs(const Tile& tile, Runs runs, Partials& partials) const override {
    tile.has_special ? Fold::add_runs(tile, runs, partials) : vector::max_runs(tile, sign_, runs, partials);
  }

  void add_rows(const Tile& tile, size_t width, Partials& partials) const override {
    tile.has_special ? Fold::add_rows(tile, width, partials) : vector::max_rows(tile, sign_, width, partials);
  }

 private:
  static constexpr size_t kUnbounded = extreme::kLow + 1;

  double sign_;
  bool is_bool_;
};

class IntegerFold final : public Fold {
 public:
  using Combine = Integer (*)(Integer, Integer);

  // `adds_radii`: moving a term by one moves the result by at most one.
  IntegerFold(DType type, Combine combine, Integer neutral, bool adds_radii)
      : type_(type), combine_(combine), neutral_(neutral), adds_radii_(adds_radii) {}

  Partial empty() const override { return {wrap_to(type_, neutral_), 0, 0, 0, 0}; }
  void add(Partial& partial, Ball term) const override { merge(partial, {term.mid, term.radius, 0, 0, 0}); }

  void merge(Partial& partial, const Partial& later) const override {
    partial[0] = wrap_to(type_, combine_(integer_of(partial[0], type_), integer_of(later[0], type_)));
    partial[1] += later[1];
  }

  Ball finish(const Partial& partial) const override {
    return integer_ball(type_, integer_of(partial[0], type_), adds_radii_ || partial[1] == 0 ? partial[1] : kInfinity);
  }

 private:
  DType type_;
  Combine combine_;
  Integer neutral_;
  bool adds_radii_;
};

}  // namespace

void Fold::start(Partials& partials, size_t count) const {
  const Partial first = empty();
  for (size_t field = 0; field < kPartialFields; ++field) {
    vector::fill(first[field], count, partials.fields[field]);
    std::fill_n(partials.fields[field] + count, kPadding, first[field]);
  }
}

void Fold::add_runs(const Tile& tile, Runs runs, Partials& partials) const {
  for (size_t run = 0; run < runs.count; ++run) {
    Partial partial = partials.get(runs.first + run);
    for (size_t i = 0; i < runs.length; ++i) add(partial, tile.operand(runs.offset + run * runs.length + i));
    partials.set(runs.first + run, partial);
  }
}

void Fold::add_rows(const Tile& tile, size_t width, Partials& partials) const {
  for (size_t column = 0; column < width; ++column) {
    Partial partial = partials.get(column);
    for (size_t i = column; i < tile.size; i += width) add(partial, tile.operand(i));
    partials.set(column, partial);
  }
}

void Fold::finish_all(const Partials& partials, size_t count, Balls out) const {
  for (size_t i = 0; i < count; ++i) out.set(i, finish(partials.get(i)));
}

void Fold::merge_all(Partials& partials, const Partials& later, size_t count) const {
  for (size_t i = 0; i < count; ++i) {
    Partial partial = partials.get(i);
    merge(partial, later.get(i));
    partials.set(i, partial);
  }
}

SumBound::SumBound(DType accumulator)
    // The reference adds in fp64 and errs too, also in the sums of magnitudes and radii.
    : unit_roundoff_((msconv::float_format(accumulator).epsilon / 2 + 0x1p-52) * (1 + 0x1p-10)),
      exact_integers_(2 / msconv::float_format(accumulator).epsilon),
      limit_(msconv::float_format(accumulator).largest) {}

SumLimits SumBound::limits() const { return {unit_roundoff_, exact_integers_, std::ldexp(1.0, std::ilogb(limit_))}; }

std::unique_ptr<Fold> make_sum(DType type, DType accumulator, const Rounding& rounding) {
  if (is_integer(type)) return std::make_unique<IntegerFold>(type, [](Integer a, Integer b) { return a + b; }, 0, true);
  if (rounding.mode == Mode::Emulation) return std::make_unique<EmulatedSum>(accumulator, rounding);
  return std::make_unique<Sum>(accumulator, rounding);
}

std::unique_ptr<Fold> make_product(DType type, const Rounding& rounding) {
  if (is_integer(type)) return std::make_unique<IntegerFold>(type, wrapping_product, 1, false);
  return std::make_unique<Product>(rounding);
}

std::unique_ptr<Fold> make_extreme(DType type, Extreme which) {
  if (!is_integer(type)) return std::make_unique<FloatExtreme>(type, which);
  if (which == Extreme::Largest) {
    return std::make_unique<IntegerFold>(
        type, [](Integer a, Integer b) { return std::max(a, b); }, lowest_of(type), true);
  }
  return std::make_unique<IntegerFold>(
      type, [](Integer a, Integer b) { return std::min(a, b); }, highest_of(type), true);
}

}  // namespace msref
