#pragma once

#include <memory>

#include "libref/ball/partials.h"
#include "libref/ball/rounding.h"

namespace msref {

// A way to reduce many balls to one. The scalar steps define it; the bulk steps only make it faster.
class Fold {
 public:
  virtual ~Fold() = default;

  virtual Partial empty() const = 0;
  virtual void add(Partial& partial, Ball term) const = 0;  // Take the term from Tile::operand.
  virtual void merge(Partial& partial, const Partial& later) const = 0;
  virtual Ball finish(const Partial& partial) const = 0;

  void start(Partials& partials, size_t count) const;
  virtual void add_runs(const Tile& tile, Runs runs, Partials& partials) const;
  // The tile holds whole rows, each with one term for each of the first `width` reductions.
  virtual void add_rows(const Tile& tile, size_t width, Partials& partials) const;
  virtual void finish_all(const Partials& partials, size_t count, Balls out) const;
  virtual void merge_all(Partials& partials, const Partials& later, size_t count) const;

  // Its partials are those that vector::sum_each_row and sum_each_column add to.
  virtual bool is_ball_sum() const { return false; }
};

// How far a sum or a dot product may stray when it is added up in any order.
//
// With k roundings to nearest, the error is at most k u times the sum of the terms' magnitudes, however large k is
// (Jeannerod and Rump, 2013). An exact zero adds no rounding, and neither do integers whose magnitudes sum to less than
// the accumulator holds exactly.
class SumBound {
 public:
  explicit SumBound(DType accumulator);

  // Infinite if some order may overflow the accumulator.
  double error(double roundings, double magnitude, bool is_integral) const {
    if (is_integral && magnitude < exact_integers_) return 0;
    const double error = roundings * unit_roundoff_ * magnitude;
    return roundings == 0 || magnitude + error < limit_ ? error : kInfinity;
  }

  SumLimits limits() const;

 private:
  double unit_roundoff_;
  double exact_integers_;
  double limit_;
};

// These take terms of any real type. For integers they wrap around, and ignore `accumulator` and `rounding`.
std::unique_ptr<Fold> make_sum(DType type, DType accumulator, const Rounding& rounding);
std::unique_ptr<Fold> make_product(DType type, const Rounding& rounding);

enum class Extreme { Largest, Smallest };

// NaN wins. On bools these are "any" and "all".
std::unique_ptr<Fold> make_extreme(DType type, Extreme which);

}  // namespace msref
