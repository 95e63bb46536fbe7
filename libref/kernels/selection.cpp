// Kernels that order elements, and that hold indices to their axis.
#include <algorithm>
#include <numeric>

#include "libref/exec/cursor.h"
#include "libref/kernels/lowering.h"

namespace msref {
namespace {

class ResolveIndex final : public Elementwise {
 public:
  explicit ResolveIndex(Mode mode) : outside_(mode == Mode::Emulation ? 0 : kInfinity) {}

  bool apply(std::span<const Tile> operands, TileBuffer& out) const override {
    for (size_t i = 0; i < operands[0].size; ++i) {
      const auto index = std::bit_cast<int64_t>(operands[0].mid[i]);
      const auto length = std::bit_cast<int64_t>(operands[1].mid[i]);
      const bool is_inside = length > 0 && index >= -length && index < length;
      const bool is_sure = is_inside && operands[0].radius[i] == 0;
      out.balls().set(i,
                      {std::bit_cast<double>(is_inside && index < 0 ? index + length : index), is_sure ? 0 : outside_});
    }
    return false;
  }

 private:
  double outside_;
};

// One row, and its columns from the largest midpoint down. NaN comes first, and so does the earlier of two equals.
class Ranking {
 public:
  Ranking(Cursor& data, int64_t begin, int64_t length, DType type) : type_(type), order_(static_cast<size_t>(length)) {
    data.for_tiles(begin, length, [&](int64_t /*position*/, const Tile& tile) {
      for (size_t i = 0; i < tile.size; ++i) {
        balls_.push_back(tile.operand(i));
        widest_ = std::max(widest_, balls_.back().radius);
      }
    });
    std::iota(order_.begin(), order_.end(), size_t{0});
    std::sort(order_.begin(), order_.end(),
              [&](size_t a, size_t b) { return value(a) == value(b) ? a < b : value(a) > value(b); });
    if (widest_ == 0 || widest_ == kInfinity) return;
    for (size_t column = 0; column < balls_.size(); ++column) {
      lows_.push_back(value(column) - balls_[column].radius);
      highs_.push_back(value(column) + balls_[column].radius);
    }
    std::sort(lows_.begin(), lows_.end(), std::greater<>());
    std::sort(highs_.begin(), highs_.end(), std::greater<>());
  }

  // Whatever the elements are within their balls, the r-th largest lies between the r-th lower and upper ends.
  Ball element(size_t rank) const {
    const size_t column = order_[rank];
    if (lows_.empty()) return {balls_[column].mid, widest_};
    const long double reach = std::max(highs_[rank] - value(column), value(column) - lows_[rank]);
    return {balls_[column].mid, reach > 0 ? std::nextafter(static_cast<double>(reach), kInfinity) : 0};
  }

  // The column is sure if no other ball overlaps its own.
  Ball index(size_t rank) const {
    const size_t column = order_[rank];
    const double bits = std::bit_cast<double>(static_cast<int64_t>(column));
    if (lows_.empty()) return {bits, widest_};
    const double radius = balls_[column].radius;
    const bool is_clear_above = rank == 0 || lows_[rank - 1] > value(column) + radius;
    const bool is_clear_below = rank + 1 == balls_.size() || highs_[rank + 1] < value(column) - radius;
    return {bits,
            is_clear_above && is_clear_below ? 0 : static_cast<double>(std::max(column, balls_.size() - 1 - column))};
  }

 private:
  // Wide enough for any 64-bit integer, and for numbers beyond every double that stand for infinity and NaN.
  long double value(size_t column) const {
    const double mid = balls_[column].mid;
    if (is_integer(type_)) return static_cast<long double>(integer_of(mid, type_));
    constexpr long double kBeyond = std::numeric_limits<long double>::max();
    return std::isnan(mid) ? kBeyond : std::clamp<long double>(mid, -kBeyond / 2, kBeyond / 2);
  }

  DType type_;
  std::vector<size_t> order_;
  std::vector<Ball> balls_;
  double widest_ = 0;
  std::vector<long double> lows_;  // Both are sorted, and empty unless some radius is finite and not 0.
  std::vector<long double> highs_;
};

class TopK final : public Kernel {
 public:
  using Pick = Ball (Ranking::*)(size_t) const;

  TopK(DType type, int64_t length, int64_t k, Pick pick, bool is_order_open)
      : type_(type), length_(length), k_(k), pick_(pick), is_order_open_(is_order_open) {}

  int64_t chunk() const override { return k_ * std::max<int64_t>(1, int64_t{kTileSize} / k_); }
  bool reads_in_order() const override { return true; }

  void compute(int64_t begin, int64_t count, Operands& operands, Balls out) const override {
    for (int64_t done = 0; done < count; done += k_) {
      const Ranking row(operands[0], (begin + done) / k_ * length_, length_, type_);
      for (size_t rank = 0; rank < static_cast<size_t>(k_); ++rank) out.from(done).set(rank, (row.*pick_)(rank));
    }
    if (is_order_open_) std::fill_n(out.radius, count, kInfinity);
  }

 private:
  DType type_;
  int64_t length_;
  int64_t k_;
  Pick pick_;
  bool is_order_open_;
};

void top_k(Lowering& op) {
  const Term& x = op.input(0);
  const int64_t k = op.attrs().integer("k");
  const bool is_order_open = k > 1 && !op.attrs().flag("sorted", true) && op.terms().mode() != Mode::Emulation;
  for (size_t result = 0; result < op.result_count(); ++result) {
    const DType type = op.result_dtype(result);
    const Sizes shape = op.result_shape(result);
    auto kernel = std::make_unique<TopK>(x.dtype(), x.shape.back(), std::max<int64_t>(k, 1),
                                         result == 0 ? &Ranking::element : &Ranking::index, is_order_open);
    op.add_result(op.terms().kernel(std::move(kernel), type, shape, {x}));
  }
}

void resolve_index(Lowering& op) {
  op.add_result(op.terms().elementwise(std::make_unique<ResolveIndex>(op.terms().mode()), op.result_dtype(),
                                       {op.input(0), op.input(1)}));
}

const KernelFamily kSelection{
    {"TopK", top_k},
    {"ResolveIndex", resolve_index},
};

}  // namespace
}  // namespace msref
