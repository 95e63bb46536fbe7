#include "libverify/inputs/pooling_needs.h"

#include <algorithm>

#include "libconvert/ops/pooling/windows.h"
#include "libref/kernels/pooling.h"
#include "libverify/inputs/value_needs.h"

namespace msverify {
namespace {

using msconv::DType;
using msconv::Sizes;
using msconv::Tensor;
using msconv::pooling::kMaskLanes;
using msconv::pooling::WindowGrid;
using msconv::pooling::Windows;
using msconv::pooling::windows_of;
using msref::Planes;

Planes planes_under(const Windows& windows, const Sizes& shape) {
  return {shape, windows.first_axis, windows.axes.size()};
}

// Where a cell of a plane lies in a tensor whose planes have `size` cells.
int64_t position_of(const Planes& planes, int64_t size, int64_t plane, int64_t cell) {
  return (plane / planes.inner() * size + cell) * planes.inner() + plane % planes.inner();
}

// Whichever input asks, the data is the same.
Tensor draw_pooled_data(DType dtype, const Sizes& shape, Stream stream) {
  stream.input = 0;
  const double end = is_float(dtype) ? 4 : 100;
  return draw(dtype, shape, {{Piece::Form::Flat, is_unsigned(dtype) ? 0 : -end, end}}, stream);
}

Tensor maxima_of(const Tensor& data, const Windows& windows, const Sizes& shape) {
  const Planes planes = planes_under(windows, data.shape());
  const WindowGrid grid(windows, planes.sizes());
  Tensor maxima = Tensor::zeros(data.dtype(), shape);
  for (int64_t plane = 0; plane < planes.count(); ++plane) {
    for (int64_t window = 0; window < grid.window_count(); ++window) {
      double largest = -kInfinity;
      grid.window(window).for_cells([&](int64_t cell) {
        largest = std::max(largest, data.number(position_of(planes, grid.plane_size(), plane, cell)));
      });
      maxima.set_number(position_of(planes, grid.window_count(), plane, window), largest);
    }
  }
  return maxima;
}

Tensor draw_mask(const WindowGrid& grid, const Sizes& shape, const Stream& stream) {
  const int64_t cells = shape[2];
  const int64_t words = shape[3] * shape[4];
  const Tensor choices =
      draw_indices(DType::Int64, {shape[0] * shape[1], grid.window_count(), kMaskLanes}, {cells}, stream);
  Tensor mask = Tensor::zeros(DType::UInt16, shape);
  for (int64_t i = 0; i < choices.size(); ++i) {
    const int64_t window = i / kMaskLanes % grid.window_count();
    int64_t cell = choices.integer(i);
    for (int64_t tried = 0; tried < cells && grid.cell_position(window, cell) < 0; ++tried) cell = (cell + 1) % cells;
    const int64_t word = (i / kMaskLanes / grid.window_count() * cells + cell) * words + window;
    mask.set_integer(word, mask.integer(word) | int64_t{1} << (i % kMaskLanes));
  }
  return mask;
}

// Each index lies in a stretch of its own, and each plane's stretches start at a random place.
Tensor draw_distinct(DType dtype, const Sizes& shape, const Planes& planes, int64_t limit, const Stream& stream) {
  const int64_t count = msconv::element_count(planes.sizes());
  const int64_t stretch = std::max<int64_t>(limit / std::max<int64_t>(count, 1), 1);
  const Tensor draws = draw_indices(DType::Int64, {planes.count(), count + 1}, {limit}, stream);
  Tensor indices = Tensor::zeros(dtype, shape);
  for (int64_t plane = 0; plane < planes.count(); ++plane) {
    const int64_t start = draws.integer(plane * (count + 1) + count);
    for (int64_t i = 0; i < count; ++i) {
      const int64_t index = start + i * stretch + draws.integer(plane * (count + 1) + i) % stretch;
      indices.set_integer(position_of(planes, count, plane, i), index % limit);
    }
  }
  return indices;
}

}  // namespace

void ask_samples(Site& site) {
  if (site.count() < 2) return;
  const auto samples = [](DType dtype, const Sizes& shape, const Stream& stream) {
    return draw(dtype, shape, {{Piece::Form::Flat, 0, 1 - 0x1p-8}}, stream);  // Rounds to less than 1 in every type.
  };
  site.ask(1, {.generator = samples, .label = "samples from 0 to 1"});
}

void ask_pool_max(Site& site) {
  ask_reduce_max(site);
  ask_samples(site);
}

void ask_pool_mean(Site& site) {
  const Need wanted = site.wanted();
  site.ask(0, {.bounds = wanted.bounds, .nonzero = wanted.nonzero});
}

Interval range_of_positions(const Site& site) { return {0, static_cast<double>(msconv::element_count(site.sizes(0)))}; }

Terms window_terms(const Site& site) {
  const Windows windows = windows_of(site.attrs(), site.type(0).shape.size());
  const WindowGrid grid(windows, planes_under(windows, site.sizes(0)).sizes());
  Terms::Factor cells{0, {}};
  for (size_t i = 0; i < windows.axes.size(); ++i) cells.axes.push_back(windows.first_axis + i);
  return {grid.most_cells(), {cells}};
}

void ask_with_maxima(Site& site) {
  const Sizes data = site.sizes(0);
  const auto maxima = [data, windows = windows_of(site.attrs(), data.size())](DType dtype, const Sizes& shape,
                                                                              const Stream& stream) {
    const Sizes pooled = sizes_of(windows.pooled(msconv::shape_of(data)));
    return maxima_of(draw_pooled_data(dtype, data, stream), windows, pooled).reshaped(shape);
  };
  site.ask(0, {.generator = draw_pooled_data, .label = "uniform, to match the maxima"});
  site.ask(1, {.generator = maxima, .label = "the maxima of the generated data"});
}

void ask_mask(Site& site) {
  const Sizes stored = site.sizes(0);
  const WindowGrid grid(windows_of(site.attrs(), stored.size()), site.attrs().integers("plane"));
  const auto mask = [grid, stored](DType /*dtype*/, const Sizes& shape, const Stream& stream) {
    return draw_mask(grid, stored, stream).reshaped(shape);
  };
  site.ask(0, {.generator = mask, .label = "a mask with one bit in each window"});
}

void ask_plane_indices(Site& site) {
  const Sizes plane = site.attrs().integers("plane");
  const Planes planes(site.sizes(1), static_cast<size_t>(site.attrs().integer("first_axis")), plane.size());
  const double most = std::min(limits_of(site.type(1).dtype).high, 0x1p53);
  const int64_t limit = std::clamp<int64_t>(msconv::element_count(plane), 1, static_cast<int64_t>(most));
  const auto indices = [planes, limit](DType dtype, const Sizes& shape, const Stream& stream) {
    return draw_distinct(dtype, shape, planes, limit, stream);
  };
  site.ask(1, {.bounds = {0, static_cast<double>(limit - 1)},
               .is_index = true,
               .generator = indices,
               .label = "distinct indices in range"});
}

}  // namespace msverify
