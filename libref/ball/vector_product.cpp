#include "libref/ball/vector_product.h"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "libref/ball/vector_product.cpp"
#include <hwy/foreach_target.h>

#include "libref/ball/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace msref::vector::HWY_NAMESPACE {
namespace {

constexpr hn::Rebind<float, Doubles> kFloats;

struct ExtentLanes {
  V least;
  V greatest;

  HWY_INLINE void widen(Extent& extent) const {
    extent.least = std::min(extent.least, -max_of(hn::Neg(least)));
    extent.greatest = std::max(extent.greatest, max_of(greatest));
  }
};

HWY_INLINE void copy_lanes(V mid, FactorTile out, size_t at, V& terms, V& fraction, ExtentLanes& extent) {
  const V size = hn::Abs(mid);
  const Mask is_term = size > all(0);
  store(mid, out.mid + at);
  const V raised = hn::IfThenElseZero(is_term, hn::Max(size, all(kLeastNarrowSize)));
  hn::StoreU(hn::DemoteTo(kFloats, raised), kFloats, out.size + at);
  terms += one_if(is_term);
  fraction += size - hn::Floor(size);
  extent.least = hn::Min(extent.least, hn::IfThenElse(is_term, size, all(kInfinity)));
  extent.greatest = hn::Max(extent.greatest, size);
}

// Calls `visit(i, lanes)`, with zeros past the end.
template <typename Visit>
HWY_INLINE void for_lanes(const double* values, size_t count, Visit visit) {
  size_t i = 0;
  for (; i + kLanes <= count; i += kLanes) visit(i, load(values + i));
  if (i < count) visit(i, hn::IfThenElseZero(before(i, count), load(values + i)));
}

}  // namespace

void factor_runs(const Tile& tile, size_t length, size_t first, FactorTile out, Partials& lines, Extent& extent) {
  ExtentLanes lanes{all(kInfinity), all(0)};
  for (size_t start = 0, line = first; start < tile.size; start += length, ++line) {
    V terms = all(0);
    V fraction = all(0);
    for_lanes(tile.mid + start, length,
              [&](size_t i, V mid) HWY_ATTR { copy_lanes(mid, out, start + i, terms, fraction, lanes); });
    lines.fields[sum::kTerms][line] += sum_of(terms);
    lines.fields[sum::kFraction][line] += sum_of(fraction);
  }
  lanes.widen(extent);
}

void factor_rows(const Tile& tile, size_t width, FactorTile out, Partials& lines, Extent& extent) {
  ExtentLanes lanes{all(kInfinity), all(0)};
  for (size_t start = 0; start < tile.size; start += width) {
    for_lanes(tile.mid + start, width, [&](size_t line, V mid) HWY_ATTR {
      V terms = load(&lines.fields[sum::kTerms][line]);
      V fraction = load(&lines.fields[sum::kFraction][line]);
      copy_lanes(mid, out, start + line, terms, fraction, lanes);
      store(terms, &lines.fields[sum::kTerms][line]);
      store(fraction, &lines.fields[sum::kFraction][line]);
    });
  }
  lanes.widen(extent);
}

bool product_row(const ProductRow& given, Balls out) {
  const ProductRow row = given;
  const bool may_be_integral = row.row[sum::kFraction] + row.row[sum::kSpread] == 0;
  const auto of_column = [&](size_t field, size_t i) HWY_ATTR { return load(row.columns.fields[field] + i); };
  const Mask whole = every_lane();
  Peak totals;
  Peak results;
  for (size_t i = 0; i < row.size; i += kLanes) {
    const V value = load(row.value + i);
    const V bias = hn::Abs(load(row.bias + i));
    V magnitude = widen_lanes(row.narrow_magnitude + i) * all(row.magnitude_scale);
    if (row.wide_magnitude != nullptr) magnitude += load(row.wide_magnitude + i);
    const V products =
        hn::IfThenElseZero(magnitude > all(0), hn::Min(all(row.row[sum::kTerms]), of_column(sum::kTerms, i)));
    const V total = magnitude + bias;
    V error =
        (products + one_if(bias > all(0))) * all(row.accumulator.unit_roundoff) * total + products * all(row.underflow);
    if (may_be_integral) {
      const V fractions = of_column(sum::kFraction, i) + of_column(sum::kSpread, i) + (bias - hn::Floor(bias));
      error = hn::IfThenZeroElse(hn::And(fractions == all(0), total < all(row.accumulator.exact_integers)), error);
    }
    const V total_reach = total + error;
    V reach = hn::Abs(value) + bias;
    if (row.wide_magnitude != nullptr) {
      error += load(row.spread + i);
      // A special element of an operand counts as 0 in the magnitudes, but shows in the value or in its line's spread.
      reach += (of_column(sum::kSpread, i) + all(row.row[sum::kSpread])) * all(0);
    }
    store(value, out.mid + i);
    store(error, out.radius + i);
    const Mask inside = i + kLanes <= row.size ? whole : before(i, row.size);
    totals.add(hn::IfThenElseZero(inside, total_reach));
    results.add(hn::IfThenElseZero(inside, reach + error));
  }
  return totals.is_below(row.accumulator.greatest) && results.is_below(row.greatest_result);
}

}  // namespace msref::vector::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace msref::vector {

HWY_EXPORT(factor_runs);
HWY_EXPORT(factor_rows);
HWY_EXPORT(product_row);

void copy_factor_runs(const Tile& tile, size_t length, size_t first, FactorTile out, Partials& lines, Extent& extent) {
  HWY_DYNAMIC_DISPATCH(factor_runs)(tile, length, first, out, lines, extent);
}

void copy_factor_rows(const Tile& tile, size_t width, FactorTile out, Partials& lines, Extent& extent) {
  HWY_DYNAMIC_DISPATCH(factor_rows)(tile, width, out, lines, extent);
}

bool bound_products(const ProductRow& row, Balls out) { return HWY_DYNAMIC_DISPATCH(product_row)(row, out); }

}  // namespace msref::vector
#endif
