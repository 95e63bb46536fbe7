#include "libconvert/convert/gathered_pooling.h"

#include <fmt/core.h>

#include "libconvert/convert/translate.h"
#include "libconvert/ops/contents.h"
#include "libconvert/ops/formula.h"
#include "libconvert/ops/pooling/windows.h"

namespace msconv {
namespace {

constexpr int64_t kMostCells = int64_t{1} << 22;
constexpr size_t kCellAxis = 2;

class GatheredWindows {
 public:
  explicit GatheredWindows(Builder& b) : b_(b) {
    const Expr x = b.input(0);
    const pooling::Windows windows = pooling::windows_of(b.attrs(), x.rank());
    if (windows.placement == pooling::Placement::Fractional) {
      decline("its windows are drawn from samples; use an adaptive pooling in the source");
    }
    Sizes plane;
    for (const Dim& size : windows.plane_of(x.shape())) plane.push_back(b.size(size));
    const pooling::WindowGrid grid(windows, plane);
    table_shape_ = {grid.window_count(), grid.most_cells()};
    if (grid.window_count() > kMostCells / std::max<int64_t>(grid.most_cells(), 1)) {
      decline(fmt::format("its windows have to be listed, and hold over {} cells; use an even pooling in the source",
                          kMostCells));
    }
    for (int64_t i = 0; i < grid.window_count(); ++i) add(grid.window(i), static_cast<size_t>(grid.most_cells()));
    planes_ = {count_along(x.shape(), axes_between(0, windows.first_axis)), grid.plane_size(),
               count_along(x.shape(), axes_between(windows.first_axis + plane.size(), x.rank()))};
  }

  // [before, windows, cells, after]
  Expr cells() const {
    return b_.emit("Gather",
                   {reshape(b_.input(0), planes_), integers_constant(b_, places_, DType::Int32, table_shape_)},
                   {{"axis", 1}});
  }

  Expr is_own_cell() const {
    return integers_constant(b_, is_own_, DType::Bool, {table_shape_[0], table_shape_[1], 1});
  }
  Expr divisors(DType dtype) const { return b_.constant(Tensor::from_doubles(dtype, {table_shape_[0], 1}, divisors_)); }

  // For [before, windows, after] cell numbers.
  Expr places_of(Expr cell) const {
    Sizes starts;
    for (int64_t i = 0; i < table_shape_[0]; ++i) starts.push_back(i * table_shape_[1]);
    const Expr entries = cell + integers_constant(b_, starts, DType::Int32, {table_shape_[0], 1});
    return b_.emit("Gather", {integers_constant(b_, places_, DType::Int32), entries}, {{"axis", 0}});
  }

  void finish(Expr pooled) const { b_.add_result(reshape(pooled, b_.call().declared(0)->shape)); }

 private:
  // A window with fewer cells repeats its last.
  void add(const pooling::Window& window, size_t width) {
    const size_t start = places_.size();
    window.for_cells([&](int64_t place) { places_.push_back(place); });
    if (places_.size() == start) decline("a window of it holds padding alone; pad less in the source");
    is_own_.resize(places_.size(), 1);
    places_.resize(start + width, places_.back());
    is_own_.resize(places_.size(), 0);
    divisors_.push_back(window.divisor);
  }

  Builder& b_;
  Shape planes_;
  Sizes table_shape_;
  Sizes places_;
  Sizes is_own_;
  std::vector<double> divisors_;
};

}  // namespace

void gathered_maximum(Builder& b) {
  const GatheredWindows windows(b);
  windows.finish(reduce("ReduceMax", windows.cells(), {kCellAxis}, Reduced::Dropped));
}

void gathered_argmax(Builder& b) {
  if (b.attrs().flag("counts_in_sample", false)) pass_to_expansion();
  const GatheredWindows windows(b);
  windows.finish(windows.places_of(b.emit("Argmax", {windows.cells()}, {{"axis", kCellAxis}})));
}

void gathered_mean(Builder& b) {
  const GatheredWindows windows(b);
  const Expr total = sum(select(windows.is_own_cell(), windows.cells(), 0), {kCellAxis}, Reduced::Dropped);
  windows.finish(total / windows.divisors(total.dtype()));
}

}  // namespace msconv
