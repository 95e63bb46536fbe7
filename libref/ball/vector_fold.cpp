// Sums and maxima of ordinary terms.
#include <algorithm>

#include "libref/ball/vector.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "libref/ball/vector_fold.cpp"
#include <hwy/foreach_target.h>

#include "libref/ball/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace msref::vector::HWY_NAMESPACE {
namespace {

// The members are in the order of the fields of a Partial.
struct SumLanes {
  V value;
  V spread;
  V magnitude;
  V terms;
  V fraction;

  template <bool kIsExact>
  HWY_INLINE void add(V mid, V radius) {
    const V reach = kIsExact ? hn::Abs(mid) : hn::Abs(mid) + radius;
    value += mid;
    if (!kIsExact) spread += radius;
    magnitude += reach;
    terms += one_if(reach > all(0));
    fraction += hn::Abs(mid - hn::Round(mid));
  }
};

struct MaxLanes {
  V value;
  V high;
  V low;

  HWY_INLINE void add(V mid, V radius) {
    value = hn::Max(value, mid);
    high = hn::Max(high, mid + radius);
    low = hn::Max(low, mid - radius);
  }
};

// Keeps a NaN from earlier terms.
HWY_INLINE V raised(V earlier, V later) { return hn::IfThenElse(later > earlier, later, earlier); }

template <bool kIsExact>
void add_runs(const Tile& tile, Runs runs, Partials& partials) {
  for (size_t run = 0; run < runs.count; ++run) {
    const double* mid = tile.mid + runs.offset + run * runs.length;
    const double* radius = tile.radius + runs.offset + run * runs.length;
    SumLanes lanes{all(0), all(0), all(0), all(0), all(0)};
    size_t i = 0;
    for (; i + kLanes <= runs.length; i += kLanes) lanes.add<kIsExact>(load(mid + i), load(radius + i));
    if (i < runs.length) {
      const Mask inside = before(i, runs.length);
      lanes.add<kIsExact>(hn::IfThenElseZero(inside, load(mid + i)), hn::IfThenElseZero(inside, load(radius + i)));
    }
    const size_t at = runs.first + run;
    partials.fields[sum::kValue][at] += sum_of(lanes.value);
    if (!kIsExact) partials.fields[sum::kSpread][at] += sum_of(lanes.spread);
    partials.fields[sum::kMagnitude][at] += sum_of(lanes.magnitude);
    partials.fields[sum::kTerms][at] += sum_of(lanes.terms);
    partials.fields[sum::kFraction][at] += sum_of(lanes.fraction);
  }
}

template <bool kIsExact>
void add_rows(const Tile& terms, size_t width, Partials& partials) {
  const Tile tile = terms;
  auto& fields = partials.fields;
  for (size_t column = 0; column < width; column += kLanes) {
    SumLanes lanes{load(fields[sum::kValue] + column), load(fields[sum::kSpread] + column),
                   load(fields[sum::kMagnitude] + column), load(fields[sum::kTerms] + column),
                   load(fields[sum::kFraction] + column)};
    for (size_t i = column; i < tile.size; i += width) lanes.add<kIsExact>(load(tile.mid + i), load(tile.radius + i));
    store(lanes.value, fields[sum::kValue] + column);
    if (!kIsExact) store(lanes.spread, fields[sum::kSpread] + column);
    store(lanes.magnitude, fields[sum::kMagnitude] + column);
    store(lanes.terms, fields[sum::kTerms] + column);
    store(lanes.fraction, fields[sum::kFraction] + column);
  }
}

}  // namespace

void sum_runs_of(const Tile& tile, Runs runs, Partials& partials) {
  tile.radius == zero_radii() ? add_runs<true>(tile, runs, partials) : add_runs<false>(tile, runs, partials);
}

void sum_rows_of(const Tile& tile, size_t width, Partials& partials) {
  tile.radius == zero_radii() ? add_rows<true>(tile, width, partials) : add_rows<false>(tile, width, partials);
}

void max_runs_of(const Tile& tile, double sign, Runs runs, Partials& partials) {
  const V lowest = all(-kInfinity);
  for (size_t run = 0; run < runs.count; ++run) {
    const double* mid = tile.mid + runs.offset + run * runs.length;
    const double* radius = tile.radius + runs.offset + run * runs.length;
    MaxLanes lanes{lowest, lowest, lowest};
    size_t i = 0;
    for (; i + kLanes <= runs.length; i += kLanes) lanes.add(load(mid + i) * all(sign), load(radius + i));
    if (i < runs.length) {
      const Mask inside = before(i, runs.length);
      lanes.add(hn::IfThenElse(inside, load(mid + i) * all(sign), lowest),
                hn::IfThenElseZero(inside, load(radius + i)));
    }
    const auto raise = [&](size_t field, double later) {
      double& earlier = partials.fields[field][runs.first + run];
      earlier = std::max(earlier, later);
    };
    raise(extreme::kValue, max_of(lanes.value));
    raise(extreme::kHigh, max_of(lanes.high));
    raise(extreme::kLow, max_of(lanes.low));
  }
}

void max_rows_of(const Tile& terms, double sign, size_t width, Partials& partials) {
  const Tile tile = terms;
  const V lowest = all(-kInfinity);
  auto& fields = partials.fields;
  for (size_t column = 0; column < width; column += kLanes) {
    MaxLanes lanes{lowest, lowest, lowest};
    for (size_t i = column; i < tile.size; i += width) lanes.add(load(tile.mid + i) * all(sign), load(tile.radius + i));
    store(raised(load(fields[extreme::kValue] + column), lanes.value), fields[extreme::kValue] + column);
    store(raised(load(fields[extreme::kHigh] + column), lanes.high), fields[extreme::kHigh] + column);
    store(raised(load(fields[extreme::kLow] + column), lanes.low), fields[extreme::kLow] + column);
  }
}

}  // namespace msref::vector::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace msref::vector {

HWY_EXPORT(sum_runs_of);
HWY_EXPORT(sum_rows_of);
HWY_EXPORT(max_runs_of);
HWY_EXPORT(max_rows_of);

void sum_runs(const Tile& tile, Runs runs, Partials& partials) {
  HWY_DYNAMIC_DISPATCH(sum_runs_of)(tile, runs, partials);
}

void sum_rows(const Tile& tile, size_t width, Partials& partials) {
  HWY_DYNAMIC_DISPATCH(sum_rows_of)(tile, width, partials);
}

void max_runs(const Tile& tile, double sign, Runs runs, Partials& partials) {
  HWY_DYNAMIC_DISPATCH(max_runs_of)(tile, sign, runs, partials);
}

void max_rows(const Tile& tile, double sign, size_t width, Partials& partials) {
  HWY_DYNAMIC_DISPATCH(max_rows_of)(tile, sign, width, partials);
}

}  // namespace msref::vector
#endif
