#include "libref/kernels/factor.h"

namespace msref {

void Factor::load(const Lines& lines, int64_t from, int64_t depth, const Fold& sum) {
  count_ = lines.block_size(depth);
  room_for(mid_, count_);
  room_for(size_, count_);
  has_radius_ = has_reach_ = false;
  extent_ = {};
  if (from == 0) {
    sum.start(sums_, static_cast<size_t>(lines.count));
    is_plain_ = true;
  }
  lines.for_block(from, depth, [&](const Tile& tile, size_t offset, size_t width) {
    if (tile.has_special || has_reach_ || has_radii(tile)) {
      lines.lie_together ? sum.add_runs(tile, {0, width, tile.size / width, offset / width}, sums_)
                         : sum.add_rows(tile, width, sums_);
      return take_carefully(tile, offset);
    }
    const vector::FactorTile out{&mid_[offset], &size_[offset]};
    lines.lie_together ? vector::copy_factor_runs(tile, width, offset / width, out, sums_, extent_)
                       : vector::copy_factor_rows(tile, width, out, sums_, extent_);
  });
}

// From the first tile that needs it to the end of the block.
void Factor::take_carefully(const Tile& tile, size_t offset) {
  if (!has_reach_) {
    std::transform(mid_.data(), &mid_[offset], room_for(reach_, count_), [](double mid) { return std::abs(mid); });
    std::fill_n(room_for(radius_, count_), offset, 0.0);
  }
  has_reach_ = true;
  is_plain_ = false;
  double* reach = &reach_[offset];
  copy(tile, 0, tile.size, {&mid_[offset], &radius_[offset]});
  for (size_t i = 0; i < tile.size; ++i) reach[i] = std::abs(tile.mid[i]) + tile.radius[i];
  for (size_t i = 0; tile.has_special && i < tile.size; ++i) {
    if (tile.is_special(i)) reach[i] = radius_[offset + i] = 0;
  }
  has_radius_ = has_radius_ || has_radii(tile);
}

const double* Factor::reach() {
  if (!has_reach_) {
    std::transform(mid(), mid() + count_, room_for(reach_, count_), [](double mid) { return std::abs(mid); });
  }
  has_reach_ = true;
  return reach_.data();
}

}  // namespace msref
