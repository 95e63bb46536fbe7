#pragma once

#include <compare>
#include <cstdint>
#include <vector>

#include "libconvert/ir/dim.h"

namespace msref {

using msconv::Sizes;

// Evenly spaced row-major positions in a tensor.
struct Run {
  int64_t start;
  int64_t step;
  int64_t count;
};

// The positions that make up a tile, in its order.
using Region = std::vector<Run>;

// The distance between neighbours along each axis of a row-major tensor.
Sizes pitches_of(const Sizes& shape);

// Says where each element of a view lies in the tensor under it. Broadcasts, transposes and slices are all of this
// kind.
class Strided {
 public:
  Strided() = default;
  Strided(const Sizes& shape, const Sizes& strides, int64_t offset);

  // Replaces `under` with the positions under those of `region`.
  void map(const Region& region, Region& under) const;

  bool is_identity() const { return offset_ == 0 && axes_.size() == 1 && axes_[0].stride == 1; }
  bool keeps_order() const;  // A later element never lies before an earlier one.
  bool keeps_runs() const { return axes_.back().stride == 1; }

  auto operator<=>(const Strided&) const = default;

 private:
  struct Axis {
    int64_t size;
    int64_t stride;
    int64_t pitch;
    auto operator<=>(const Axis&) const = default;
  };

  int64_t position_under(int64_t position) const;
  void map_neighbours(Run run, Region& under) const;
  void map_spaced(Run run, Region& under) const;

  std::vector<Axis> axes_;  // At least one; merged where that changes nothing.
  int64_t offset_ = 0;
};

}  // namespace msref
