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

// The same fields for exact terms, in fewer steps.
struct ExactSumLanes {
  using Counts = hn::RebindToSigned<Doubles>;

  V value;
  V magnitude;
  hn::Vec<Counts> terms;
  V fraction_bits;

  HWY_INLINE ExactSumLanes() : value(all(0)), magnitude(all(0)), terms(hn::Zero(Counts())), fraction_bits(all(0)) {}

  HWY_INLINE void add(V term) {
    const V size = hn::Abs(term);
    value += term;
    magnitude += size;
    terms -= hn::BitCast(Counts(), hn::VecFromMask(kDoubles, size > all(0)));
    fraction_bits = hn::Or(fraction_bits, hn::Xor(size, hn::Floor(size)));
  }

  // Calls `take(field, lanes)`.
  template <typename Take>
  HWY_INLINE void give(Take take) const {
    take(sum::kValue, value);
    take(sum::kMagnitude, magnitude);
    take(sum::kTerms, hn::ConvertTo(kDoubles, terms));
    take(sum::kFraction, one_if(hn::Not(fraction_bits == all(0))));
  }
};

constexpr size_t kCacheLine = 64;

template <typename T>
void sum_row(const T* terms, size_t count, size_t readable, size_t at, Partials& partials) {
  constexpr size_t kAhead = 2048 / sizeof(T);
  ExactSumLanes even;
  ExactSumLanes odd;
  size_t i = 0;
  for (; i + 2 * kLanes <= count; i += 2 * kLanes) {
    __builtin_prefetch(terms + std::min(i + kAhead, readable));
    even.add(widen_lanes(terms + i));
    odd.add(widen_lanes(terms + i + kLanes));
  }
  if (i < count) {
    T tail[2 * kLanes] = {};
    std::copy(terms + i, terms + count, tail);
    even.add(widen_lanes(tail));
    odd.add(widen_lanes(tail + kLanes));
  }
  even.value += odd.value;
  even.magnitude += odd.magnitude;
  even.terms += odd.terms;
  even.fraction_bits = hn::Or(even.fraction_bits, odd.fraction_bits);
  even.give([&](size_t field, V lanes) HWY_ATTR { partials.fields[field][at] += sum_of(lanes); });
}

template <size_t kRows, typename T>
HWY_INLINE void add_to_columns(const T* rows, size_t width, size_t pitch, size_t ahead, ExactSumLanes* totals) {
  for (size_t column = 0; column < width; column += kLanes) {
    const bool starts_line = column * sizeof(T) % kCacheLine == 0;
    ExactSumLanes lanes = totals[column / kLanes];
#pragma GCC unroll 4
    for (size_t row = 0; row < kRows; ++row) {
      if (starts_line) __builtin_prefetch(rows + ahead + row * pitch + column);
      lanes.add(widen_lanes(rows + row * pitch + column));
    }
    totals[column / kLanes] = lanes;
  }
}

// A few rows at a time, while the next few are asked for. More would evict each other when the pitch is a power of two.
template <typename T>
void sum_columns(const T* terms, const StoredRows& rows, Partials& partials) {
  constexpr size_t kRows = 4;
  ExactSumLanes totals[kTileSize / kLanes];
  size_t row = 0;
  for (; row + kRows <= rows.count; row += kRows) {
    const size_t ahead = row + 2 * kRows <= rows.count ? kRows * rows.pitch : 0;
    add_to_columns<kRows>(terms + row * rows.pitch, rows.width, rows.pitch, ahead, totals);
  }
  for (; row < rows.count; ++row) add_to_columns<1>(terms + row * rows.pitch, rows.width, rows.pitch, 0, totals);
  for (size_t column = 0; column < rows.width; column += kLanes) {
    totals[column / kLanes].give([&](size_t field, V more) HWY_ATTR {
      store(load(partials.fields[field] + column) + more, partials.fields[field] + column);
    });
  }
}

}  // namespace

void sum_each_row_of(const StoredRows& rows, size_t first, Partials& partials) {
  as_floats(rows.type, rows.first, [&](const auto* terms) HWY_ATTR {
    for (size_t row = 0; row < rows.count; ++row) {
      sum_row(terms + row * rows.pitch, rows.width, (rows.count - 1 - row) * rows.pitch + rows.width, first + row,
              partials);
    }
  });
}

void sum_each_column_of(const StoredRows& rows, Partials& partials) {
  as_floats(rows.type, rows.first, [&](const auto* terms) HWY_ATTR { sum_columns(terms, rows, partials); });
}

bool bound_sums_of(const Partials& partials, size_t count, SumLimits limits, Balls out) {
  Peak peak;
  for (size_t i = 0; i < count; i += kLanes) {
    const auto field = [&](size_t name) HWY_ATTR { return load(partials.fields[name] + i); };
    const V magnitude = field(sum::kMagnitude);
    const Mask is_exact =
        hn::And(field(sum::kFraction) + field(sum::kSpread) == all(0), magnitude < all(limits.exact_integers));
    const V roundings = hn::Max(field(sum::kTerms) - all(1), all(0));
    const V radius =
        field(sum::kSpread) + hn::IfThenZeroElse(is_exact, roundings * all(limits.unit_roundoff) * magnitude);
    store(field(sum::kValue), out.mid + i);
    store(radius, out.radius + i);
    peak.add(hn::IfThenElseZero(before(i, count), magnitude + radius + field(sum::kValue) * all(0)));
  }
  return peak.is_below(limits.greatest);
}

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
HWY_EXPORT(sum_each_row_of);
HWY_EXPORT(sum_each_column_of);
HWY_EXPORT(bound_sums_of);

bool bound_sums(const Partials& partials, size_t count, SumLimits limits, Balls out) {
  return HWY_DYNAMIC_DISPATCH(bound_sums_of)(partials, count, limits, out);
}

void sum_each_row(const StoredRows& rows, size_t first, Partials& partials) {
  HWY_DYNAMIC_DISPATCH(sum_each_row_of)(rows, first, partials);
}

void sum_each_column(const StoredRows& rows, Partials& partials) {
  HWY_DYNAMIC_DISPATCH(sum_each_column_of)(rows, partials);
}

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
