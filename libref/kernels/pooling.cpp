// The one kernel that reduces windows, and the reductions that it applies.
#include "libref/kernels/pooling.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "libconvert/ops/pooling/request.h"
#include "libref/ball/fold.h"
#include "libref/ball/vector.h"
#include "libref/exec/cursor.h"
#include "libref/kernels/box_fold.h"
#include "libref/kernels/lowering.h"

namespace msref {
namespace {

using msconv::pooling::Window;
using msconv::pooling::WindowGrid;

constexpr int64_t kTile = kTileSize;

// Where a result lies in [outer, windows, inner].
class Place {
 public:
  Place(const WindowGrid& grid, int64_t inner, int64_t result)
      : plane_size_(grid.plane_size()),
        windows_(grid.window_count()),
        inner_(inner),
        outer_(result / inner / windows_),
        window_(result / inner % windows_),
        channel_(result % inner) {}

  int64_t window() const { return window_; }
  int64_t plane() const { return outer_ * inner_ + channel_; }

  // From a position in the plane to one in the operand, and back.
  int64_t in_operand(int64_t position) const { return (outer_ * plane_size_ + position) * inner_ + channel_; }
  int64_t in_plane(int64_t position) const {
    return (inner_ == 1 ? position : position / inner_) - outer_ * plane_size_;
  }

  void advance() {
    if (++channel_ < inner_) return;
    channel_ = 0;
    if (++window_ < windows_) return;
    window_ = 0;
    ++outer_;
  }

 private:
  int64_t plane_size_;
  int64_t windows_;
  int64_t inner_;
  int64_t outer_;
  int64_t window_;
  int64_t channel_;
};

// The windows of up to a tile of results.
class Chunk {
 public:
  Chunk(int64_t begin, int64_t inner, Operands& operands) : begin_(begin), inner_(inner), operands_(operands) {}

  void add(const Place& place, const Window& window) {
    places_.push_back(place);
    windows_.push_back(window);
  }

  size_t size() const { return windows_.size(); }
  int64_t plane(size_t window) const { return places_[window].plane(); }
  double divisor(size_t window) const { return windows_[window].divisor; }
  Tile per_window(size_t operand) const { return operands_[operand].read(begin_, static_cast<int64_t>(size())); }

  // Calls `visit(window, position in the plane, cell)` on each window's cells in row-major order. The rows of many
  // windows are read as one tile.
  template <typename Visit>
  void for_cells(Visit visit) const {
    Region region;
    struct Row {
      size_t window;
      int64_t first;
      int64_t step;
    };
    std::vector<Row> rows;  // One for each run.
    int64_t held = 0;
    const auto flush = [&] {
      const Tile tile = operands_[0].read(region);
      size_t next = 0;
      for (size_t row = 0; row < rows.size(); ++row) {
        const auto [window, first, step] = rows[row];
        for (int64_t i = 0; i < region[row].count; ++i) visit(window, first + i * step, tile.operand(next++));
      }
      region.clear();
      rows.clear();
      held = 0;
    };
    for (size_t window = 0; window < size(); ++window) {
      windows_[window].for_rows([&](int64_t first, int64_t step, int64_t count) {
        for (int64_t done = 0; done < count;) {
          const int64_t taken = std::min(count - done, kTile - held);
          region.push_back({places_[window].in_operand(first + done * step), step * inner_, taken});
          rows.push_back({window, first + done * step, step});
          done += taken;
          held += taken;
          if (held == kTile) flush();
        }
      });
    }
    if (held > 0) flush();
  }

 private:
  int64_t begin_;
  int64_t inner_;
  std::vector<Place> places_;
  std::vector<Window> windows_;
  Operands& operands_;
};

class Reduction {
 public:
  virtual ~Reduction() = default;
  virtual void reduce(const Chunk& chunk, Balls out) const = 0;

  virtual bool takes_boxes() const { return false; }

  // The same from whole boxes of cells, for `count` results from `first` on. Returns a number for each, or null if it
  // has done nothing. Where that is not finite, the result is left to reduce().
  virtual const double* reduce_boxes(BoxFold::Cells& /*cells*/, Place /*first*/, size_t /*count*/,
                                     Balls /*out*/) const {
    return nullptr;
  }
};

// Nothing settles the result of a window that holds only padding.
double unsettled_radius(Mode mode) { return mode == Mode::Reference ? kInfinity : 0; }

class Maximum final : public Reduction {
 public:
  Maximum(DType type, Mode mode) : fold_(make_extreme(type, Extreme::Largest)), type_(type), mode_(mode) {}

  void reduce(const Chunk& chunk, Balls out) const override {
    std::vector<Partial> partials(chunk.size(), fold_->empty());
    std::vector<char> has_cells(chunk.size());
    chunk.for_cells([&](size_t window, int64_t /*position*/, Ball cell) {
      fold_->add(partials[window], cell);
      has_cells[window] = 1;
    });
    for (size_t i = 0; i < chunk.size(); ++i) {
      out.set(i, fold_->finish(partials[i]));
      if (has_cells[i] == 0) out.radius[i] = unsettled_radius(mode_);
    }
  }

  bool takes_boxes() const override { return is_float(type_); }

  const double* reduce_boxes(BoxFold::Cells& cells, Place /*first*/, size_t count, Balls out) const override {
    const BoxFields fields = cells.fold(cells.are_exact() ? BoxRule::ExactMaximum : BoxRule::Maximum);
    const double* values = fields[0];
    if (cells.are_exact()) {
      std::copy_n(values, count, out.mid);
      std::fill_n(out.radius, count, 0.0);
      return values;
    }
    Partial partial = fold_->empty();
    for (size_t i = 0; i < count; ++i) {
      partial[extreme::kValue] = values[i];
      partial[extreme::kHigh] = fields[1][i];
      out.set(i, fold_->finish(partial));
    }
    return values;
  }

 private:
  std::unique_ptr<Fold> fold_;
  DType type_;
  Mode mode_;
};

class Mean final : public Reduction {
 public:
  Mean(const Terms& terms, DType type)
      : accumulator_(terms.numerics().accuracy.accumulator(type)),
        fold_(make_sum(type, accumulator_, unrounded(terms, type))),
        bound_(accumulator_),
        weighting_(terms, type, 1),
        mode_(terms.mode()) {}

  void reduce(const Chunk& chunk, Balls out) const override {
    std::vector<Partial> partials(chunk.size(), fold_->empty());
    chunk.for_cells([&](size_t window, int64_t /*position*/, Ball cell) { fold_->add(partials[window], cell); });
    const msconv::FloatFormat format = msconv::float_format(accumulator_);
    for (size_t i = 0; i < chunk.size(); ++i) {
      const Partial& partial = partials[i];
      const double divisor = chunk.divisor(i);
      // A device may scale each term first. That is one more rounding, which may underflow, and leaves no integers.
      const double underflow = partial[sum::kTerms] * format.smallest_normal * format.epsilon * divisor;
      const double error = bound_.error(partial[sum::kTerms], partial[sum::kMagnitude], false) + underflow;
      const Ball sum{fold_->finish(partial).mid, partial[sum::kSpread] + error};
      out.set(i, divisor == 0 ? Ball{0, unsettled_radius(mode_)} : weighting_(sum, divisor));
    }
  }

  // Emulation rounds each step, in the order of the cells.
  bool takes_boxes() const override { return mode_ == Mode::Reference; }

  const double* reduce_boxes(BoxFold::Cells& cells, Place /*first*/, size_t /*count*/, Balls out) const override {
    const msconv::FloatFormat format = msconv::float_format(accumulator_);
    const MeanErrors errors{bound_.limits(), format.smallest_normal * format.epsilon, weighting_.relative_error()};
    return cells.means(errors, weighting_.rounding(), out);
  }

 private:
  static Rounding unrounded(const Terms& terms, DType type) {
    Rounding rounding = Rounding::none(type, terms.mode());
    rounding.saturates = terms.numerics().saturates_float16;
    return rounding;
  }

  DType accumulator_;
  std::unique_ptr<Fold> fold_;
  SumBound bound_;
  Weighting weighting_;
  Mode mode_;
};

// Wide enough for any 64-bit integer.
long double value_of(Ball cell, DType type) {
  return is_integer(type) ? static_cast<long double>(integer_of(cell.mid, type)) : cell.mid;
}

// Where a plane lies within its sample. The default numbers the cells of each plane from 0.
struct Numbering {
  int64_t plane_size = 0;
  int64_t inner = 1;
  int64_t planes_in_sample = 1;

  int64_t index(int64_t plane, int64_t position) const {
    if (planes_in_sample == 1) return position * inner;
    plane %= planes_in_sample;
    return (plane / inner * plane_size + position) * inner + plane % inner;
  }
};

// The radius reaches every cell that may win.
class Argmax final : public Reduction {
 public:
  Argmax(DType type, Mode mode, Numbering numbering) : type_(type), mode_(mode), numbering_(numbering) {}

  void reduce(const Chunk& chunk, Balls out) const override {
    std::vector<Contest> contests(chunk.size());
    bool has_doubt = false;
    chunk.for_cells([&](size_t window, int64_t position, Ball cell) {
      const long double value = value_of(cell, type_);
      contests[window].by_midpoint.challenge(value, position);
      contests[window].by_lower_end.challenge(value - cell.radius, position);
      has_doubt |= cell.radius > 0;
    });
    if (has_doubt) {
      chunk.for_cells([&](size_t window, int64_t position, Ball cell) {
        contests[window].consider(value_of(cell, type_), cell.radius, position);
      });
    }
    for (size_t i = 0; i < chunk.size(); ++i) {
      const int64_t position = contests[i].by_midpoint.position;
      const int64_t index = numbering_.index(chunk.plane(i), std::max<int64_t>(position, 0));
      const double radius = contests[i].furthest * static_cast<double>(numbering_.inner);
      out.set(i, {std::bit_cast<double>(index), position < 0 ? unsettled_radius(mode_) : radius});
    }
  }

  bool takes_boxes() const override { return is_float(type_); }

  const double* reduce_boxes(BoxFold::Cells& cells, Place first, size_t count, Balls out) const override {
    if (!cells.are_exact()) return nullptr;
    const BoxFields fields = cells.fold(BoxRule::ExactArgmax);
    Place place = first;
    for (size_t i = 0; i < count; ++i, place.advance()) {
      if (!std::isfinite(fields[0][i])) continue;
      const int64_t position = place.in_plane(cells.first_position() + static_cast<int64_t>(fields[1][i]));
      out.set(i, {std::bit_cast<double>(numbering_.index(place.plane(), position)), 0});
    }
    return fields[0];
  }

 private:
  // The first of equals leads, and the last NaN.
  struct Leader {
    long double value = 0;
    int64_t position = -1;

    void challenge(long double other, int64_t at) {
      if (position < 0 || other > value || std::isnan(other)) *this = {other, at};
    }
  };

  struct Contest {
    Leader by_midpoint;
    Leader by_lower_end;
    double furthest = 0;

    void consider(long double value, double radius, int64_t position) {
      const long double high = value + radius;
      if (radius == kInfinity) {
        furthest = kInfinity;
      } else if (position <= by_lower_end.position ? high >= by_lower_end.value : high > by_lower_end.value) {
        furthest = std::max(furthest, static_cast<double>(std::abs(position - by_midpoint.position)));
      }
    }
  };

  DType type_;
  Mode mode_;
  Numbering numbering_;
};

// The position of the first cell that equals the window's element of operand 1, or -1.
class FirstEqual final : public Reduction {
 public:
  explicit FirstEqual(DType type) : type_(type) {}

  void reduce(const Chunk& chunk, Balls out) const override {
    const Tile sought = chunk.per_window(1);
    std::vector<int64_t> found(chunk.size(), -1);
    std::fill_n(out.radius, chunk.size(), 0);
    chunk.for_cells([&](size_t window, int64_t position, Ball cell) {
      if (found[window] >= 0) return;
      const long double value = value_of(cell, type_);
      const long double wanted = value_of(sought[window], type_);
      const double doubt = cell.radius + sought.radius[window];
      if (value == wanted) found[window] = position;
      if (doubt > 0 && !(std::abs(value - wanted) > doubt)) out.radius[window] = kInfinity;
    });
    for (size_t i = 0; i < chunk.size(); ++i) out.mid[i] = std::bit_cast<double>(found[i]);
  }

 private:
  DType type_;
};

// Operand 1 of a fractional pooling.
struct Samples {
  DType type;
  Sizes order;
};

bool are_finite(const double* values, int64_t count) {
  for (int64_t at = 0; at < count; at += kTile) {
    const Tile tile{values + at, zero_radii(), static_cast<size_t>(std::min(kTile, count - at))};
    if (vector::has_special(tile, kInfinity)) return false;
  }
  return true;
}

// From [outer, plane, inner] to [outer, windows, inner].
class Pool final : public Kernel {
 public:
  Pool(WindowGrid grid, int64_t inner, std::unique_ptr<Reduction> reduction, std::optional<Samples> samples)
      : grid_(std::move(grid)),
        inner_(inner),
        reduction_(std::move(reduction)),
        samples_(std::move(samples)),
        boxes_(reduction_->takes_boxes() ? BoxFold::plan(grid_, inner) : std::nullopt) {}

  int64_t chunk() const override {
    constexpr int64_t kCellsInChunk = 1 << 16;
    return boxes_ ? boxes_->chunk() : std::clamp<int64_t>(kCellsInChunk / grid_.most_cells(), 2, kTile);
  }

  void compute(int64_t begin, int64_t count, Operands& operands, Balls out) const override {
    if (!boxes_) return compute_by_cells(begin, count, operands, out);
    BoxFold::Cells cells(*boxes_, begin, count, operands[0]);
    const double* values = reduction_->reduce_boxes(cells, {grid_, inner_, begin}, static_cast<size_t>(count), out);
    if (values != nullptr && are_finite(values, count)) return;
    const auto is_done = [values](int64_t i) { return values != nullptr && std::isfinite(values[i]); };
    for (int64_t first = 0; first < count; ++first) {
      if (is_done(first)) continue;
      int64_t last = first;
      while (last + 1 < std::min(count, first + kTile) && !is_done(last + 1)) ++last;
      compute_by_cells(begin + first, last + 1 - first, operands, out.from(first));
      first = last;
    }
  }

 private:
  void compute_by_cells(int64_t begin, int64_t count, Operands& operands, Balls out) const {
    Chunk chunk(begin, inner_, operands);
    std::vector<double> samples;
    bool has_doubt = false;
    Place place(grid_, inner_, begin);
    for (int64_t i = 0, sampled_plane = -1; i < count; ++i, place.advance()) {
      if (samples_ && std::exchange(sampled_plane, place.plane()) != place.plane()) {
        const int64_t axes = std::ssize(samples_->order);
        const Tile tile = operands[1].read(place.plane() * axes, axes);
        samples.clear();
        for (const int64_t own : samples_->order) {
          samples.push_back(tile.mid[own]);
          has_doubt |= tile.radius[own] > 0;
        }
      }
      chunk.add(place, samples_ ? grid_.window(place.window(), samples, samples_->type) : grid_.window(place.window()));
    }
    reduction_->reduce(chunk, out);
    if (has_doubt) std::fill_n(out.radius, count, kInfinity);
  }

  WindowGrid grid_;
  int64_t inner_;
  std::unique_ptr<Reduction> reduction_;
  std::optional<Samples> samples_;
  std::optional<BoxFold> boxes_;
};

// A node's first input, with the windows over it.
struct Pooled {
  explicit Pooled(const Lowering& op)
      : windows(msconv::pooling::windows_of(op.attrs(), op.input(0).rank())),
        planes(op.input(0).shape, windows.first_axis, windows.axes.size()),
        grid(windows, planes.sizes()) {}

  msconv::pooling::Windows windows;
  Planes planes;
  WindowGrid grid;
};

Term pool(const Lowering& op, std::unique_ptr<Reduction> reduction) {
  const Pooled x(op);
  std::vector<Term> operands{op.input(0)};
  std::optional<Samples> samples;
  if (x.windows.placement == msconv::pooling::Placement::Fractional) {
    const Expr& given = *op.input(1).expr;
    samples = {given.kind == Expr::Kind::Stored ? given.stored.dtype() : given.dtype,
               msconv::pooling::sample_order(op.attrs(), x.windows.axes.size())};
  }
  if (op.input_count() == 2) operands.push_back(op.input(1));
  auto kernel = std::make_unique<Pool>(x.grid, x.planes.inner(), std::move(reduction), std::move(samples));
  return op.terms().kernel(std::move(kernel), op.result_dtype(), op.result_shape(), operands);
}

void pool_max(Lowering& op) {
  op.add_result(pool(op, std::make_unique<Maximum>(op.result_dtype(), op.terms().mode())));
}

void pool_mean(Lowering& op) {
  op.add_result(op.terms().flushed(pool(op, std::make_unique<Mean>(op.terms(), op.result_dtype()))));
}

void pool_argmax(Lowering& op) {
  const Term& x = op.input(0);
  Numbering numbering;
  if (op.attrs().flag("counts_in_sample", false) && x.size() > 0) {
    const Pooled pooled(op);
    numbering = {pooled.grid.plane_size(), pooled.planes.inner(), pooled.planes.count() / x.shape[0]};
  }
  op.add_result(pool(op, std::make_unique<Argmax>(x.dtype(), op.terms().mode(), numbering)));
}

void pool_find(Lowering& op) {
  if (!op.attrs().flag("compares")) return pool_argmax(op);
  op.add_result(pool(op, std::make_unique<FirstEqual>(op.input(0).dtype())));
}

const KernelFamily kPooling{
    {"PoolMax", pool_max},
    {"PoolMean", pool_mean},
    {"PoolArgmax", pool_argmax},
    {"PoolFind", pool_find},
};

}  // namespace

Planes::Planes(const Sizes& shape, size_t first_axis, size_t axes)
    : outer_(count_between(shape, 0, first_axis)),
      inner_(count_between(shape, first_axis + axes, shape.size())),
      sizes_(shape.begin() + static_cast<ptrdiff_t>(first_axis),
             shape.begin() + static_cast<ptrdiff_t>(first_axis + axes)) {}

Term Planes::split(const Term& x) const {
  const int64_t plane = count() == 0 ? 0 : x.size() / count();
  return reshape(transpose(reshape(x, {outer_, plane, inner_}), {0, 2, 1}), {count(), plane});
}

Term Planes::merge(const Term& planes) const {
  return transpose(reshape(planes, {outer_, inner_, planes.shape[1]}), {0, 2, 1});
}

Weighting::Weighting(const Terms& terms, DType type, double scale)
    : scale_(scale), rounding_(terms.rounding("Mul", type)) {
  const Accuracy& accuracy = terms.numerics().accuracy;
  const double ulps = std::max(accuracy.tolerance("Reciprocal", type).ulps, accuracy.tolerance("Div", type).ulps);
  relative_error_ = (ulps + 0.5) * msconv::float_format(type).epsilon;
}

Ball Weighting::operator()(Ball x, double divisor) const {
  const double factor = std::abs(scale_ / divisor);
  Ball scaled{x.mid * scale_ / divisor, x.is_unbounded() ? kInfinity : 0};
  if (std::isfinite(scaled.mid) && !x.is_unbounded()) {
    int exponent = 0;
    const bool is_exact = std::frexp(factor, &exponent) == 0.5;
    scaled.radius = x.radius * factor;
    if (!is_exact) scaled.radius += (std::abs(scaled.mid) + scaled.radius) * relative_error_;
  }
  return rounding_(scaled);
}

Term argmax_in_planes(const Term& planes, const WindowGrid& grid) {
  auto argmax = std::make_unique<Argmax>(planes.dtype(), planes.terms->mode(), Numbering{});
  return planes.terms->kernel(std::make_unique<Pool>(grid, 1, std::move(argmax), std::nullopt), DType::Int64,
                              {planes.shape[0], grid.window_count()}, {planes});
}

}  // namespace msref
