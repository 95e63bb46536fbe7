// From windows back to cells: unpooling, gradients, and the bit masks that carry an argmax.
#include <algorithm>

#include "libref/ball/unspecified.h"
#include "libref/exec/cursor.h"
#include "libref/kernels/indexing.h"
#include "libref/kernels/lowering.h"
#include "libref/kernels/pooling.h"

namespace msref {
namespace {

using msconv::pooling::kMaskLanes;
using msconv::pooling::WindowGrid;
using msconv::pooling::windows_of;

constexpr int64_t kTile = kTileSize;

// The last term. A parallel device may store any of them, so the radius reaches them all.
class LastStored final : public Fold {
 public:
  LastStored(DType type, Mode mode) : type_(type), mode_(mode) {}

  Partial empty() const override { return {}; }
  void add(Partial& partial, Ball term) const override { merge(partial, {term.mid, term.radius, 1, 0, 0}); }
  Ball finish(const Partial& partial) const override { return {partial[kValue], partial[kRadius]}; }

  void merge(Partial& partial, const Partial& later) const override {
    if (later[kIsSet] == 0) return;
    const bool competes = partial[kIsSet] != 0 && mode_ == Mode::Reference;
    const double earlier = competes ? distance(partial[kValue], later[kValue]) + partial[kRadius] : 0;
    partial = later;
    partial[kRadius] = std::max(later[kRadius], earlier);
  }

 private:
  enum Field : size_t { kValue, kRadius, kIsSet };

  double distance(double a, double b) const {
    if (is_integer(type_)) return std::abs(static_cast<double>(integer_of(a, type_) - integer_of(b, type_)));
    if (a == b || (std::isnan(a) && std::isnan(b))) return 0;
    return std::isfinite(a - b) ? std::abs(a - b) * (1 + 0x1p-52) : kInfinity;
  }

  DType type_;
  Mode mode_;
};

// Folds values into the cells of whole planes. Operand 0 is [planes, values].
class IntoPlanes : public Kernel {
 public:
  IntoPlanes(std::unique_ptr<Fold> fold, int64_t plane_size, int64_t values)
      : fold_(std::move(fold)), plane_size_(plane_size), values_(values) {}

  int64_t chunk() const final { return std::max<int64_t>(8 * kTile / plane_size_, 1) * plane_size_; }
  bool reads_in_order() const final { return true; }

  void compute(int64_t begin, int64_t count, Operands& operands, Balls out) const final {
    Plane plane{*fold_};
    for (int64_t done = 0; done < count; done += plane_size_) {
      plane.cells.assign(static_cast<size_t>(plane_size_), fold_->empty());
      plane.has_doubt = false;
      operands[0].for_tiles((begin + done) / plane_size_ * values_, values_,
                            [&](int64_t position, const Tile& tile) { deliver(position, tile, operands, plane); });
      for (size_t i = 0; i < plane.cells.size(); ++i) out.from(done).set(i, fold_->finish(plane.cells[i]));
      if (plane.has_doubt) std::fill_n(out.from(done).radius, plane_size_, kInfinity);
    }
  }

 protected:
  struct Plane {
    const Fold& fold;
    std::vector<Partial> cells;
    bool has_doubt = false;  // Some value may belong elsewhere.

    void add(int64_t cell, Ball value) {
      if (cell >= 0 && cell < std::ssize(cells)) fold.add(cells[static_cast<size_t>(cell)], value);
    }
  };

  virtual void deliver(int64_t position, const Tile& values, Operands& operands, Plane& plane) const = 0;

 private:
  std::unique_ptr<Fold> fold_;
  int64_t plane_size_;
  int64_t values_;
};

// Each value goes to the cell that operand 1 names.
class Scatter final : public IntoPlanes {
 public:
  using IntoPlanes::IntoPlanes;

 private:
  void deliver(int64_t position, const Tile& values, Operands& operands, Plane& plane) const override {
    const Tile indices = operands[1].read(position, static_cast<int64_t>(values.size));
    for (size_t i = 0; i < values.size; ++i) {
      plane.add(std::bit_cast<int64_t>(indices.mid[i]), values.operand(i));
      plane.has_doubt |= indices.radius[i] > 0;
    }
  }
};

// A share of each value goes to every cell of its window.
class Spread final : public IntoPlanes {
 public:
  Spread(std::unique_ptr<Fold> fold, const WindowGrid& grid, const Weighting& weighting)
      : IntoPlanes(std::move(fold), grid.plane_size(), grid.window_count()), grid_(grid), weighting_(weighting) {}

 private:
  void deliver(int64_t position, const Tile& values, Operands& /*operands*/, Plane& plane) const override {
    for (size_t i = 0; i < values.size; ++i) {
      const msconv::pooling::Window window = grid_.window((position + static_cast<int64_t>(i)) % grid_.window_count());
      const Ball share = weighting_(values.operand(i), window.divisor);
      window.for_cells([&](int64_t cell) { plane.add(cell, share); });
    }
  }

  WindowGrid grid_;
  Weighting weighting_;
};

// A mask is [blocks of channels, cells of a window, words]. Bit c of a word says whether the cell wins its window in
// channel c of the block. Words past the last window are filler.
struct MaskLayout {
  WindowGrid grid;
  int64_t cells;
  int64_t words;
};

MaskLayout mask_layout(const WindowGrid& grid, const Sizes& mask) { return {grid, mask[2], mask[3] * mask[4]}; }

// From positions [blocks * lanes, windows].
class ToMask final : public Kernel {
 public:
  ToMask(MaskLayout layout, Mode mode) : layout_(std::move(layout)), mode_(mode) {}

  int64_t chunk() const override { return 1; }

  void compute(int64_t begin, int64_t count, Operands& operands, Balls out) const override {
    for (int64_t i = 0; i < count; ++i) out.from(i).set(0, word_at(begin + i, operands[0]));
  }

 private:
  Ball word_at(int64_t place, Cursor& positions) const {
    const int64_t windows = layout_.grid.window_count();
    const int64_t window = place % layout_.words;
    if (window >= windows) return {0, mode_ == Mode::Reference ? kUnspecifiedRadius : 0};
    const int64_t row = place / layout_.words;
    const int64_t position = layout_.grid.cell_position(window, row % layout_.cells);
    const Tile winners = positions.read({{row / layout_.cells * kMaskLanes * windows + window, windows, kMaskLanes}});
    int64_t bits = 0;
    double radius = 0;
    for (size_t lane = 0; lane < winners.size; ++lane) {
      if (std::bit_cast<int64_t>(winners.mid[lane]) == position) bits |= int64_t{1} << lane;
      if (winners.radius[lane] > 0) radius = kInfinity;
    }
    return {std::bit_cast<double>(bits), radius};
  }

  MaskLayout layout_;
  Mode mode_;
};

// To positions [blocks * lanes, windows]. The first set bit counts.
class FromMask final : public Kernel {
 public:
  explicit FromMask(MaskLayout layout) : layout_(std::move(layout)) {}

  int64_t chunk() const override { return kTile; }

  void compute(int64_t begin, int64_t count, Operands& operands, Balls out) const override {
    for (int64_t i = 0; i < count; ++i) out.from(i).set(0, winner_at(begin + i, operands[0]));
  }

 private:
  Ball winner_at(int64_t place, Cursor& mask) const {
    const int64_t window = place % layout_.grid.window_count();
    const int64_t channel = place / layout_.grid.window_count();
    double radius = 0;
    for (int64_t first = 0; first < layout_.cells; first += kTile) {
      const int64_t start = (channel / kMaskLanes * layout_.cells + first) * layout_.words + window;
      const Tile words = mask.read({{start, layout_.words, std::min(kTile, layout_.cells - first)}});
      for (size_t i = 0; i < words.size; ++i) {
        if (words.radius[i] > 0) radius = kInfinity;
        if ((std::bit_cast<int64_t>(words.mid[i]) >> (channel % kMaskLanes) & 1) == 0) continue;
        return {std::bit_cast<double>(layout_.grid.cell_position(window, first + static_cast<int64_t>(i))), radius};
      }
    }
    return {std::bit_cast<double>(int64_t{-1}), radius};
  }

  MaskLayout layout_;
};

Planes planes_of(const Lowering& op, const Sizes& shape) {
  return {shape, static_cast<size_t>(op.attrs().integer("first_axis")), op.attrs().integers("plane").size()};
}

std::unique_ptr<Fold> sum_of(const Lowering& op) {
  const DType type = op.result_dtype();
  return make_sum(type, op.terms().numerics().accuracy.accumulator(type), op.terms().rounding("Add", type));
}

void add_planes(Lowering& op, const Planes& planes, std::unique_ptr<Kernel> kernel, const std::vector<Term>& operands) {
  const Sizes shape{planes.count(), msconv::element_count(planes.sizes())};
  op.add_result(
      op.terms().flushed(planes.merge(op.terms().kernel(std::move(kernel), op.result_dtype(), shape, operands))));
}

void scatter(Lowering& op) {
  const Planes planes = planes_of(op, op.result_shape());
  const Term values = planes.split(op.input(0));
  auto fold = op.attrs().flag("adds") ? sum_of(op) : std::make_unique<LastStored>(op.result_dtype(), op.terms().mode());
  add_planes(op, planes,
             std::make_unique<Scatter>(std::move(fold), msconv::element_count(planes.sizes()), values.shape[1]),
             {values, planes.split(op.input(1))});
}

void spread(Lowering& op) {
  const Planes planes = planes_of(op, op.result_shape());
  const WindowGrid grid(windows_of(op.attrs(), op.input(0).rank()), planes.sizes());
  const Weighting weighting(op.terms(), op.result_dtype(), op.attrs().number("scale", 1));
  add_planes(op, planes, std::make_unique<Spread>(sum_of(op), grid, weighting), {planes.split(op.input(0))});
}

void gather(Lowering& op) {
  const Planes planes = planes_of(op, op.input(0).shape);
  const Term data = planes.split(op.input(0));
  const Term indices = planes.split(op.input(1));
  const Term rows = reshape(op.terms().counting(planes.count()), {planes.count(), 1});
  const Term taken = take(reshape(data, {1, data.size(), 1}), positions_within({rows, indices}, data.shape));
  op.add_result(planes.merge(reshape(taken, indices.shape)));
}

void mask(Lowering& op) {
  const Planes planes(op.input(0).shape, 2, 2);
  const WindowGrid grid(windows_of(op.attrs(), op.input(0).rank()), planes.sizes());
  auto kernel = std::make_unique<ToMask>(mask_layout(grid, op.result_shape()), op.terms().mode());
  op.add_result(op.terms().kernel(std::move(kernel), DType::UInt16, op.result_shape(),
                                  {argmax_in_planes(planes.split(op.input(0)), grid)}));
}

void unmask(Lowering& op) {
  const WindowGrid grid(windows_of(op.attrs(), op.input(0).rank()), op.attrs().integers("plane"));
  add_planes(op, planes_of(op, op.result_shape()), std::make_unique<FromMask>(mask_layout(grid, op.input(0).shape)),
             {op.input(0)});
}

void unspecified(Lowering& op) { op.add_result(op.terms().filled(op.result_dtype(), 0, op.result_shape())); }

const KernelFamily kUnpooling{
    {"PoolScatter", scatter}, {"PoolSpread", spread}, {"PoolGather", gather},
    {"PoolMask", mask},       {"PoolUnmask", unmask}, {"Unspecified", unspecified},
};

}  // namespace
}  // namespace msref
