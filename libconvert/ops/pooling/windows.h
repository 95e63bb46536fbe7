// Where the windows of a pooling lie. Every dialect, shape inference and libref share this, so they cannot disagree.
#pragma once

#include <array>
#include <span>
#include <vector>

#include "libconvert/ir/graph.h"

namespace msconv {
class Call;
}

namespace msconv::pooling {

inline constexpr size_t kMostAxes = 3;
inline constexpr int64_t kLargestSetting = (int64_t{1} << 31) - 1;  // So that the product of two cannot overflow.
inline constexpr int64_t kKeepsLength = -1;
inline constexpr int64_t kMaskLanes = 16;  // A word of a bit mask has a bit for each channel of an NC1HWC0 block.

enum class Placement {
  Sliding,     // A stride apart, over explicit padding.
  Same,        // A stride apart, over the least padding that gives length / stride windows, rounded up.
  Adaptive,    // `count` windows that share out the axis.
  Fractional,  // `count` windows of one size, at uneven steps that a sample decides.
};

struct WindowAxis {
  int64_t size = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t before = 0;
  int64_t after = 0;
  int64_t count = kKeepsLength;

  int64_t reach() const { return dilation * (size - 1) + 1; }
};

// The pooled axes are neighbours. A plane is the part of a tensor that they span.
struct Windows {
  size_t first_axis = 0;
  std::vector<WindowAxis> axes;
  Placement placement = Placement::Sliding;
  bool rounds_up = false;       // A last window may overhang the padding.
  bool drops_outside = false;   // A last window that starts past the data is left out.
  bool counts_padding = false;  // In a mean's divisor. Overhang never counts.
  int64_t divisor = 0;          // Replaces the count of cells unless it is 0.

  void set(int64_t WindowAxis::* field, const Sizes& values);
  Sizes get(int64_t WindowAxis::* field) const;

  Dim count(size_t axis, const Dim& length) const;
  Dim same_padding(size_t axis, const Dim& length) const;  // Of both ends together.
  Shape plane_of(const Shape& shape) const;
  Shape with_plane(Shape shape, const Shape& plane) const;
  Shape pooled(const Shape& shape) const;

  // Requires a window along each axis. Returns false if there is known to be none.
  bool expect_fit(Call& call, const Shape& shape) const;

  Attrs attrs() const;
};

// The reverse of Windows::attrs, for a tensor of this rank. Throws RuleError.
Windows windows_of(const Attrs& attrs, size_t rank);

// The argmax of an NC1HWC0 pooling as bits: [N, C1, cells of a window, blocks, 16], or [N, C1, cells, words, 1]
// without the spare block.
Shape mask_shape(const Windows& windows, const Shape& pooled, bool has_spare_block);

// The cells of a window along one axis.
struct WindowSpan {
  int64_t first;
  int64_t count;
  int64_t padded_count;
};

// The cells of one window that hold data, as positions in a plane.
struct Window {
  struct Side {
    int64_t first = 0;
    int64_t step = 1;
    int64_t count = 1;
  };
  std::array<Side, kMostAxes> sides;
  double divisor = 1;

  // Calls `visit(first, step, count)` on each row, in row-major order.
  template <typename Visit>
  void for_rows(Visit visit) const {
    const auto& [depth, height, width] = sides;
    if (height.count == 0 || width.count == 0) return;
    for (int64_t d = 0; d < depth.count; ++d) {
      for (int64_t h = 0; h < height.count; ++h) {
        visit(depth.first + d * depth.step + height.first + h * height.step + width.first, width.step, width.count);
      }
    }
  }

  template <typename Visit>
  void for_cells(Visit visit) const {
    for_rows([&](int64_t first, int64_t step, int64_t count) {
      for (int64_t i = 0; i < count; ++i) visit(first + i * step);
    });
  }
};

// The windows over a plane of known sizes, in row-major order.
class WindowGrid {
 public:
  WindowGrid(Windows windows, Sizes plane);

  const Windows& windows() const { return windows_; }
  const Sizes& plane() const { return plane_; }
  int64_t plane_size() const { return plane_size_; }
  int64_t window_count() const { return window_count_; }
  int64_t most_cells() const;

  // Of the window at this place along an axis, unless the pooling is fractional.
  WindowSpan span(size_t axis, int64_t place) const;

  // A fractional pooling has a sample for each axis, and works out its steps in their type.
  Window window(int64_t index, std::span<const double> samples = {}, DType sample_type = DType::Float32) const;

  // Of a window's cell, counted row-major with its padding; -1 for padding. For windows that slide.
  int64_t cell_position(int64_t index, int64_t cell) const;

 private:
  Windows windows_;  // With `before`, `after` and `count` settled.
  Sizes plane_;
  int64_t plane_size_;
  int64_t window_count_ = 1;
};

}  // namespace msconv::pooling
