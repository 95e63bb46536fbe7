#include "libref/kernels/box_fold.h"

#include <algorithm>

#include "libref/exec/cursor.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "libref/kernels/box_fold.cpp"
#include <hwy/foreach_target.h>

#include "libref/ball/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace msref::vector::HWY_NAMESPACE {
namespace {

// Each lane is a window of its own, so the width of a vector changes no result.

constexpr hn::RebindToSigned<Doubles> kIndices;
using Indices = hn::Vec<decltype(kIndices)>;

// As many as a rule names; the compiler drops the others.
struct Fields {
  V value = all(0);
  V second = all(0);
  V third = all(0);
  V fourth = all(0);
};

HWY_INLINE V larger(V a, V b) { return hn::IfThenElse(b > a, b, a); }

// A rule has the fields of no cell, of one cell, and of two sets of cells together.
template <size_t kCount>
struct Largest {
  static constexpr size_t kFields = kCount;
  static constexpr bool kReadsRadii = kCount > 1;
  static HWY_INLINE Fields empty() { return {all(-kInfinity), all(-kInfinity)}; }
  static HWY_INLINE Fields of(V mid, V radius, V /*position*/) { return {mid, mid + radius}; }
  static HWY_INLINE Fields join(const Fields& a, const Fields& b) {
    return {larger(a.value, b.value), larger(a.second, b.second)};
  }
};

struct FirstLargest {
  static constexpr size_t kFields = 2;
  static constexpr bool kReadsRadii = false;
  static HWY_INLINE Fields empty() { return {all(-kInfinity), all(kInfinity)}; }
  static HWY_INLINE Fields of(V mid, V /*radius*/, V position) { return {mid, position}; }
  static HWY_INLINE Fields join(const Fields& a, const Fields& b) {
    const Mask takes_b = hn::Or(b.value > a.value, hn::And(b.value == a.value, b.second < a.second));
    return {larger(a.value, b.value), hn::IfThenElse(takes_b, b.second, a.second)};
  }
};

template <size_t kCount>
struct Total {
  static constexpr size_t kFields = kCount;
  static constexpr bool kReadsRadii = kCount > 3;
  static HWY_INLINE Fields empty() { return {}; }
  static HWY_INLINE Fields of(V mid, V radius, V /*position*/) {
    const V reach = kReadsRadii ? hn::Abs(mid) + radius : hn::Abs(mid);
    return {mid, reach, one_if(reach > all(0)), radius};
  }
  static HWY_INLINE Fields join(const Fields& a, const Fields& b) {
    return {a.value + b.value, a.second + b.second, a.third + b.third, a.fourth + b.fourth};
  }
};

struct Neighbours {
  int64_t first;
  HWY_INLINE V from(const double* array) const { return load(array + first); }
  HWY_INLINE V positions() const { return hn::Iota(kDoubles, 0) + all(static_cast<double>(first)); }
};

struct Alternate {
  int64_t first;
  HWY_INLINE V from(const double* array) const {
    V even;
    V odd;
    hn::LoadInterleaved2(kDoubles, array + first, even, odd);
    return even;
  }
  HWY_INLINE V positions() const { return hn::Iota(kDoubles, 0) * all(2) + all(static_cast<double>(first)); }
};

struct Scattered {
  Indices indices;
  HWY_INLINE V from(const double* array) const { return hn::GatherIndex(kDoubles, array, indices); }
  HWY_INLINE V positions() const { return hn::ConvertTo(kDoubles, indices); }
};

// The first pass reads midpoints and radii, and the others read fields.
template <typename Rule, bool kIsFirst, typename Lanes>
HWY_INLINE Fields read(const BoxFields& in, Lanes lanes) {
  if (kIsFirst) return Rule::of(lanes.from(in[0]), Rule::kReadsRadii ? lanes.from(in[1]) : all(0), lanes.positions());
  return {lanes.from(in[0]), Rule::kFields > 1 ? lanes.from(in[1]) : all(0),
          Rule::kFields > 2 ? lanes.from(in[2]) : all(0), Rule::kFields > 3 ? lanes.from(in[3]) : all(0)};
}

template <typename Rule>
HWY_INLINE void write(const Fields& fields, const BoxFields& out, int64_t at) {
  store(fields.value, out[0] + at);
  if (Rule::kFields > 1) store(fields.second, out[1] + at);
  if (Rule::kFields > 2) store(fields.third, out[2] + at);
  if (Rule::kFields > 3) store(fields.fourth, out[3] + at);
}

// Of windows that are alike, and lie as `Lanes` says.
template <typename Rule, bool kIsFirst, typename Lanes>
HWY_INLINE Fields fold_alike(const BoxFields& in, int64_t first, int64_t step, int64_t count) {
  if (count == 0) return Rule::empty();
  Fields total = read<Rule, kIsFirst>(in, Lanes{first});
  for (int64_t i = 1; i < count; ++i) total = Rule::join(total, read<Rule, kIsFirst>(in, Lanes{first + i * step}));
  return total;
}

// A lane whose window has ended reads element 0, and ignores it.
template <typename Rule, bool kIsFirst>
HWY_INLINE Fields fold_unlike(const BoxFields& in, Indices next, int64_t step, Indices left) {
  const auto zero = hn::Zero(kIndices);
  Fields total = Rule::empty();
  for (; !hn::AllFalse(kIndices, left > zero); left -= hn::Set(kIndices, 1), next += hn::Set(kIndices, step)) {
    const Fields cell = read<Rule, kIsFirst>(in, Scattered{hn::IfThenElseZero(left > zero, next)});
    const Fields more = Rule::join(total, cell);
    const Mask takes = hn::RebindMask(kDoubles, left > zero);
    total = {hn::IfThenElse(takes, more.value, total.value), hn::IfThenElse(takes, more.second, total.second),
             hn::IfThenElse(takes, more.third, total.third), hn::IfThenElse(takes, more.fourth, total.fourth)};
  }
  return total;
}

// What a line's last vector writes past its end, the next line overwrites.
template <typename Rule, bool kIsFirst>
void fold_lines(const BoxPass& pass, int64_t windows, BoxFields in, BoxFields out) {
  const int64_t width = pass.width;
  const int64_t step = pass.step * width;
  for (int64_t window = 0; window < windows; ++window) {
    const int64_t first = pass.firsts[static_cast<size_t>(window)] * width;
    const int64_t count = pass.counts[static_cast<size_t>(window)];
    for (int64_t column = 0; column < width; column += int64_t{kLanes}) {
      write<Rule>(fold_alike<Rule, kIsFirst, Neighbours>(in, first + column, step, count), out,
                  window * width + column);
    }
  }
}

// For lines of one element. Gathering is slow, and the usual strides need none away from the edges.
template <typename Rule, bool kIsFirst>
void fold_elements(const BoxPass& pass, int64_t windows, BoxFields in, BoxFields out) {
  const int64_t step = pass.step;
  const int64_t* firsts = pass.firsts.data();
  const int64_t* counts = pass.counts.data();
  const Indices lanes = hn::Iota(kIndices, 0);
  for (int64_t at = 0; at < windows; at += int64_t{kLanes}) {
    const Indices starts = hn::LoadU(kIndices, firsts + at);
    const Indices sizes = hn::IfThenElseZero(lanes < hn::Set(kIndices, windows - at), hn::LoadU(kIndices, counts + at));
    const auto are_spaced = [&](Indices offsets) HWY_ATTR {
      const auto is_placed = starts == hn::Set(kIndices, firsts[at]) + offsets;
      return hn::AllTrue(kIndices, hn::And(is_placed, sizes == hn::Set(kIndices, counts[at])));
    };
    if (are_spaced(lanes)) {
      write<Rule>(fold_alike<Rule, kIsFirst, Neighbours>(in, firsts[at], step, counts[at]), out, at);
    } else if (are_spaced(lanes + lanes)) {
      write<Rule>(fold_alike<Rule, kIsFirst, Alternate>(in, firsts[at], step, counts[at]), out, at);
    } else {
      write<Rule>(fold_unlike<Rule, kIsFirst>(in, starts, step, sizes), out, at);
    }
  }
}

template <typename Rule>
void fold_by(const BoxPass& pass, bool is_first, int64_t windows, const BoxFields& in, const BoxFields& out) {
  if (pass.width == 1)
    return (is_first ? fold_elements<Rule, true> : fold_elements<Rule, false>)(pass, windows, in, out);
  (is_first ? fold_lines<Rule, true> : fold_lines<Rule, false>)(pass, windows, in, out);
}

}  // namespace

void fold_axis(BoxRule rule, const BoxPass& pass, bool is_first, int64_t windows, const BoxFields& in,
               const BoxFields& out) {
  // In the order of BoxRule.
  constexpr std::array kFolds{fold_by<Largest<1>>, fold_by<Largest<2>>, fold_by<FirstLargest>, fold_by<Total<3>>,
                              fold_by<Total<4>>};
  kFolds[static_cast<size_t>(rule)](pass, is_first, windows, in, out);
}

void divide_sums(const BoxFields& sums, const double* divisors, size_t count, const MeanErrors& given, Balls out) {
  const auto [values, magnitudes, all_terms, spreads] = sums;
  const MeanErrors errors = given;
  for (size_t i = 0; i < count; i += kLanes) {
    const V divisor = load(divisors + i);
    const V magnitude = load(magnitudes + i);
    const V terms = load(all_terms + i);
    const V rounding = terms * all(errors.accumulator.unit_roundoff) * magnitude;
    const V error = rounding + terms * all(errors.least_step) * divisor;
    const V mid = load(values + i) / divisor;
    const V factor = hn::Abs(all(1) / divisor);
    const V radius = (spreads != nullptr ? load(spreads + i) + error : error) * factor;
    const Mask is_power_of_two = hn::And(factor, all(kInfinity)) == factor;
    const V of_division = hn::IfThenZeroElse(is_power_of_two, (hn::Abs(mid) + radius) * all(errors.of_division));
    const Mask holds = hn::And(magnitude + rounding < all(errors.accumulator.greatest), hn::Abs(mid) < all(kInfinity));
    store(hn::IfThenElse(holds, mid, all(kNan)), values + i);
    store(hn::IfThenElseZero(holds, mid), out.mid + i);
    store(hn::IfThenElseZero(holds, radius + of_division), out.radius + i);
  }
}

bool has_radius(const Tile& tile) {
  V widest = all(0);
  size_t i = 0;
  for (; i + kLanes <= tile.size; i += kLanes) widest = hn::Max(widest, load(tile.radius + i));
  return max_of(widest) > 0 || std::any_of(tile.radius + i, tile.radius + tile.size, [](double r) { return r > 0; });
}

}  // namespace msref::vector::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace msref {
namespace vector {

HWY_EXPORT(fold_axis);
HWY_EXPORT(divide_sums);
HWY_EXPORT(has_radius);

namespace {

void fold(BoxRule rule, const BoxPass& pass, bool is_first, int64_t windows, const BoxFields& in,
          const BoxFields& out) {
  HWY_DYNAMIC_DISPATCH(fold_axis)(rule, pass, is_first, windows, in, out);
}

void divide(const BoxFields& sums, const double* divisors, size_t count, const MeanErrors& errors, Balls out) {
  HWY_DYNAMIC_DISPATCH(divide_sums)(sums, divisors, count, errors, out);
}

bool is_exact(const Tile& tile) {
  return tile.radius == zero_radii() || (!tile.has_special && !HWY_DYNAMIC_DISPATCH(has_radius)(tile));
}

}  // namespace
}  // namespace vector

namespace {

using msconv::pooling::Placement;
using msconv::pooling::WindowAxis;
using msconv::pooling::WindowGrid;
using msconv::pooling::WindowSpan;

constexpr int64_t kSpare = kPadding;
constexpr double kCellsInCache = 1 << 12;
constexpr double kMostCellsHeld = 1 << 19;

double divisor_of(const WindowGrid& grid, const WindowSpan& span) {
  return static_cast<double>(grid.windows().counts_padding ? span.padded_count : span.count);
}

}  // namespace

void BoxPass::add(int64_t first, int64_t count) {
  firsts.push_back(first);
  counts.push_back(count);
}

void BoxPass::pad() {
  firsts.resize(firsts.size() + kPadding);
  counts.resize(counts.size() + kPadding);
}

// The sizes are doubles, which no attribute can overflow.
std::optional<BoxFold> BoxFold::plan(const WindowGrid& grid, int64_t inner) {
  const msconv::pooling::Windows& windows = grid.windows();
  if (windows.placement == Placement::Fractional || grid.window_count() == 0 || grid.plane_size() == 0 || inner == 0) {
    return std::nullopt;
  }
  auto widest_line = static_cast<double>(inner);
  for (size_t axis = 1; axis < windows.axes.size(); ++axis) {
    widest_line *= static_cast<double>(std::max(grid.plane()[axis], windows.axes[axis].count));
  }
  const WindowAxis& axis = windows.axes[0];
  const auto length = static_cast<double>(grid.plane()[0]);
  const double advance = length / static_cast<double>(axis.count);
  const double reach =
      std::min(length, windows.placement == Placement::Adaptive ? advance + 2 : static_cast<double>(axis.reach()));
  // Lines that two chunks share are read twice, so a chunk has several times as many.
  const double lines = std::max(kCellsInCache / widest_line, 4 * (reach - advance));
  const double slabs = std::max(std::floor(lines / std::max(advance, 1.0)), 2.0);
  if ((slabs * std::max(advance, 1.0) + reach) * widest_line > kMostCellsHeld) return std::nullopt;
  return BoxFold(grid, inner, static_cast<int64_t>(slabs));
}

BoxFold::BoxFold(const WindowGrid& grid, int64_t inner, int64_t slabs)
    : grid_(grid),
      slabs_(slabs),
      slab_size_(grid.window_count() / grid.windows().axes[0].count * inner),
      line_width_(grid.plane_size() / grid.plane()[0] * inner),
      divisors_in_slab_{1} {
  int64_t blocks = slabs;
  int64_t width = line_width_;
  for (size_t axis = 1; axis < grid.plane().size(); ++axis) {
    const WindowAxis& windows = grid.windows().axes[axis];
    width /= grid.plane()[axis];
    BoxPass& pass = later_passes_.emplace_back(BoxPass{.step = windows.dilation, .width = width});
    std::vector<double> divisors;
    for (int64_t block = 0; block < blocks; ++block) {
      for (int64_t place = 0; place < windows.count; ++place) {
        const WindowSpan span = grid.span(axis, place);
        pass.add(block * grid.plane()[axis] + span.first, span.count);
        if (block >= std::ssize(divisors_in_slab_)) continue;
        divisors.push_back(divisors_in_slab_[static_cast<size_t>(block)] * divisor_of(grid, span));
      }
    }
    pass.pad();
    divisors_in_slab_ = std::move(divisors);
    blocks *= windows.count;
  }
  std::vector<double> for_each_channel;
  for (const double divisor : divisors_in_slab_) {
    for_each_channel.insert(for_each_channel.end(), static_cast<size_t>(inner), divisor);
  }
  divisors_in_slab_ = std::move(for_each_channel);
}

BoxFold::Cells::Cells(const BoxFold& plan, int64_t begin, int64_t count, Cursor& operand) : plan_(plan) {
  const WindowAxis& windows = plan.grid_.windows().axes[0];
  const int64_t length = plan.grid_.plane()[0];
  const int64_t slabs = count / plan.slab_size_;
  int64_t plane = begin / plan.slab_size_ / windows.count;
  int64_t place = begin / plan.slab_size_ % windows.count;
  int64_t first_line = std::numeric_limits<int64_t>::max();
  int64_t end_line = 0;
  first_pass_ = {.step = windows.dilation, .width = plan.line_width_};
  first_pass_.firsts.reserve(static_cast<size_t>(slabs + kSpare));
  first_pass_.counts.reserve(static_cast<size_t>(slabs + kSpare));
  slab_divisors_.reserve(static_cast<size_t>(slabs));
  for (int64_t slab = 0; slab < slabs; ++slab) {
    const WindowSpan span = plan.grid_.span(0, place);
    const int64_t first = plane * length + span.first;
    first_pass_.add(first, span.count);
    slab_divisors_.push_back(divisor_of(plan.grid_, span));
    if (span.count > 0) {
      first_line = std::min(first_line, first);
      end_line = std::max(end_line, first + (span.count - 1) * windows.dilation + 1);
    }
    if (++place < windows.count) continue;
    place = 0;
    ++plane;
  }
  first_line = std::min(first_line, end_line);
  for (int64_t& first : first_pass_.firsts) first -= first_line;
  first_pass_.pad();
  first_position_ = first_line * plan.line_width_;
  size_ = (end_line - first_line) * plan.line_width_;
  load(operand);
}

void BoxFold::Cells::load(Cursor& operand) {
  cells_ = std::make_unique_for_overwrite<double[]>(static_cast<size_t>(2 * (size_ + kSpare)));
  const Balls cells{cells_.get(), cells_.get() + size_ + kSpare};
  std::fill_n(cells.mid + size_, kSpare, 0.0);
  operand.for_tiles(first_position_, size_, [&](int64_t position, const Tile& tile) {
    const Balls out = cells.from(position - first_position_);
    if (are_exact_ && !vector::is_exact(tile)) {
      are_exact_ = false;
      std::fill(cells.radius, out.radius, 0.0);
      std::fill_n(cells.radius + size_, kSpare, 0.0);
    }
    std::copy_n(tile.mid, tile.size, out.mid);
    if (!are_exact_) std::copy_n(tile.radius, tile.size, out.radius);
    for (size_t i = 0; tile.has_special && i < tile.size; ++i) {
      if (tile.is_special(i)) out.mid[i] = kInfinity;
    }
  });
}

BoxFields BoxFold::Cells::fold(BoxRule rule) {
  const int64_t slabs = std::ssize(slab_divisors_);
  const auto windows_of = [&](const BoxPass& pass) {
    return (std::ssize(pass.counts) - kSpare) / plan_.slabs_ * slabs;
  };
  int64_t room = slabs * first_pass_.width;
  for (const BoxPass& pass : plan_.later_passes_) room = std::max(room, windows_of(pass) * pass.width);
  room += 2 * kSpare;
  fields_ = std::make_unique_for_overwrite<double[]>(2 * kMostBoxFields * static_cast<size_t>(room));
  BoxFields latest;
  BoxFields spare;
  for (size_t field = 0; field < kMostBoxFields; ++field) {
    latest[field] = fields_.get() + static_cast<int64_t>(field) * room;
    spare[field] = latest[field] + int64_t{kMostBoxFields} * room;
  }
  vector::fold(rule, first_pass_, true, slabs, {cells_.get(), cells_.get() + size_ + kSpare}, latest);
  for (const BoxPass& pass : plan_.later_passes_) {
    vector::fold(rule, pass, false, windows_of(pass), latest, spare);
    std::swap(latest, spare);
  }
  return latest;
}

const double* BoxFold::Cells::means(const MeanErrors& errors, const Rounding& rounding, Balls out) {
  const BoxFields sums = fold(are_exact_ ? BoxRule::ExactSum : BoxRule::Sum);
  const size_t count = slab_divisors_.size() * plan_.divisors_in_slab_.size();
  const int64_t fixed = plan_.grid_.windows().divisor;
  std::vector<double> divisors(count + kPadding, static_cast<double>(fixed));
  if (fixed == 0) {
    double* next = divisors.data();
    for (const double of_slab : slab_divisors_) {
      for (const double in_slab : plan_.divisors_in_slab_) *next++ = of_slab * in_slab;
    }
  }
  TileBuffer buffer;
  for (size_t at = 0; at < count; at += kTileSize) {
    const size_t size = std::min(kTileSize, count - at);
    const BoxFields part{sums[0] + at, sums[1] + at, sums[2] + at, are_exact_ ? nullptr : sums[3] + at};
    vector::divide(part, divisors.data() + at, size, errors, buffer.balls());
    rounding.apply(buffer, size);
    copy({buffer.mid, buffer.radius}, 0, size, out.from(static_cast<int64_t>(at)));
  }
  return sums[0];
}

}  // namespace msref
#endif
