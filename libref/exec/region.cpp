#include "libref/exec/region.h"

#include <algorithm>
#include <cstdlib>

namespace msref {

Sizes pitches_of(const Sizes& shape) {
  Sizes pitches(shape.size(), 1);
  for (size_t axis = shape.size(); axis-- > 1;) pitches[axis - 1] = pitches[axis] * shape[axis];
  return pitches;
}

Strided::Strided(const Sizes& shape, const Sizes& strides, int64_t offset) : offset_(offset) {
  for (size_t i = 0; i < shape.size(); ++i) {
    if (shape[i] <= 1) continue;
    if (!axes_.empty() && axes_.back().stride == shape[i] * strides[i]) {
      axes_.back() = {axes_.back().size * shape[i], strides[i], 1};
    } else {
      axes_.push_back({shape[i], strides[i], 1});
    }
  }
  if (axes_.empty()) axes_.push_back({1, 1, 1});
  for (size_t i = axes_.size(); i-- > 1;) axes_[i - 1].pitch = axes_[i].pitch * axes_[i].size;
}

bool Strided::keeps_order() const {
  int64_t inner_reach = 0;
  for (size_t i = axes_.size(); i-- > 0;) {
    if (axes_[i].stride < inner_reach) return false;
    inner_reach += axes_[i].stride * (axes_[i].size - 1);
  }
  return true;
}

int64_t Strided::position_under(int64_t position) const {
  int64_t under = offset_;
  for (size_t i = 0; i + 1 < axes_.size(); ++i) {
    under += position / axes_[i].pitch * axes_[i].stride;
    position %= axes_[i].pitch;
  }
  return under + position * axes_.back().stride;
}

void Strided::map(const Region& region, Region& under) const {
  under.clear();
  for (const Run& run : region) {
    if (run.step == 0 || run.count == 1) {
      under.push_back({position_under(run.start), 0, run.count});
    } else if (axes_.size() == 1) {
      under.push_back({position_under(run.start), run.step * axes_[0].stride, run.count});
    } else if (run.step == 1) {
      map_neighbours(run, under);
    } else {
      map_spaced(run, under);
    }
  }
}

// Walks the last two axes without dividing, since rows can be very short.
void Strided::map_neighbours(Run run, Region& under) const {
  const Axis columns = axes_.back();
  const Axis rows = axes_[axes_.size() - 2];
  while (run.count > 0) {
    int64_t row_start = offset_;
    int64_t row = 0;
    int64_t column = run.start;
    for (const Axis* axis = axes_.data(); axis != &axes_.back(); ++axis) {
      row = column / axis->pitch;
      column %= axis->pitch;
      row_start += row * axis->stride;
    }
    for (; row < rows.size && run.count > 0; ++row) {
      const int64_t count = std::min(run.count, columns.size - column);
      // Written in place: a copy of a run that was just built waits for its stores.
      under.emplace_back() = {row_start + column * columns.stride, columns.stride, count};
      run.start += count;
      run.count -= count;
      row_start += rows.stride;
      column = 0;
    }
  }
}

// A step moves along one axis until it carries into the next.
void Strided::map_spaced(Run run, Region& under) const {
  const Axis& axis = *std::find_if(axes_.begin(), axes_.end(), [&](const Axis& a) { return run.step % a.pitch == 0; });
  const int64_t step = run.step / axis.pitch;
  while (run.count > 0) {
    const int64_t index = run.start / axis.pitch % axis.size;
    const int64_t count = std::min(run.count, (step > 0 ? axis.size - 1 - index : index) / std::abs(step) + 1);
    under.push_back({position_under(run.start), step * axis.stride, count});
    run.start += count * run.step;
    run.count -= count;
  }
}

}  // namespace msref
