// The operands of a matrix product, which are converted one block at a time.
#pragma once

#include <algorithm>
#include <new>
#include <vector>

#include "libref/ball/fold.h"
#include "libref/ball/vector_product.h"
#include "libref/exec/cursor.h"
#include "libref/kernels/blas.h"

namespace msref {

// Some rows of the left matrix, or some columns of the right one.
struct Lines {
  Cursor& cursor;
  int64_t origin;  // Where the matrix starts.
  int64_t total;   // How many lines it has.
  int64_t length;  // Of each.
  int64_t first;
  int64_t count;
  bool lie_together;  // Each line is contiguous.

  // Of a block, as multiply_add() takes it.
  int64_t block_size(int64_t depth) const { return (lie_together ? count : padded_pitch(count)) * depth; }

  // Calls `visit(tile, offset, width)` on whole stored rows of the block at depths [from, from + depth).
  // Rows that lie apart in the block come one at a time.
  template <typename Visit>
  void for_block(int64_t from, int64_t depth, Visit visit) const {
    const int64_t pitch = lie_together ? length : total;
    const int64_t begin = origin + (lie_together ? first * pitch + from : from * pitch + first);
    const int64_t rows = lie_together ? count : depth;
    const int64_t width = lie_together ? depth : count;
    const int64_t block_pitch = lie_together ? width : padded_pitch(width);
    const int64_t rows_in_tile = int64_t{kTileSize} / width;
    for (int64_t row = 0; row < rows; row += rows_in_tile) {
      const Tile tile = cursor.read_rows(begin + row * pitch, std::min(rows_in_tile, rows - row), width, pitch);
      Tile piece = tile;
      if (block_pitch != width) piece.size = static_cast<size_t>(width);
      for (int64_t at = row * block_pitch; piece.mid < tile.mid + tile.size; at += block_pitch) {
        visit(piece, static_cast<size_t>(at), static_cast<size_t>(width));
        piece.mid += piece.size;
        if (piece.radius != zero_radii()) piece.radius += piece.size;
      }
    }
  }
};

template <typename T>
struct CacheLineAllocator {
  using value_type = T;
  static constexpr std::align_val_t kLine{64};

  T* allocate(size_t count) { return static_cast<T*>(::operator new(count * sizeof(T), kLine)); }
  void deallocate(T* elements, size_t /*count*/) { ::operator delete(elements, kLine); }
  bool operator==(const CacheLineAllocator&) const = default;
};

template <typename T>
using Block = std::vector<T, CacheLineAllocator<T>>;

// Room for `count` elements and the padding. It never shrinks, so that a short block costs the next one nothing.
template <typename T>
T* room_for(Block<T>& block, int64_t count) {
  block.resize(std::max(block.size(), static_cast<size_t>(count) + kPadding));
  return block.data();
}

// A block of an operand of the reference. A special element counts as 0 in all but `mid`.
class Factor {
 public:
  // The blocks of some lines come in order, from depth 0.
  void load(const Lines& lines, int64_t from, int64_t depth, const Fold& sum);

  const double* mid() const { return mid_.data(); }
  const double* reach();  // |mid| + radius.
  const double* radius() const { return has_radius_ ? radius_.data() : nullptr; }

  // The reach in float32. Null unless the block is plain and sums of products of it cannot overflow. Tiny elements are
  // overstated, which is harmless only beside much larger ones, as in a model's dead channels.
  const float* narrow_reach() const {
    const bool is_sharp = extent_.least >= vector::kLeastNarrowSize || extent_.greatest >= 0x1p-20;
    return is_plain_ && is_sharp && extent_.greatest <= 0x1p54 ? size_.data() : nullptr;
  }

  // These two are of the whole lines so far. The sums tell how many terms a line has, and whether any is unbounded,
  // inexact or fractional.
  bool is_plain() const { return is_plain_; }  // Exact and finite.
  const Partials& sums() const { return sums_; }

 private:
  void take_carefully(const Tile& tile, size_t offset);

  int64_t count_ = 0;
  Block<double> mid_;
  Block<float> size_;
  Block<double> reach_;
  Block<double> radius_;
  bool has_radius_ = false;
  bool has_reach_ = false;
  bool is_plain_ = true;
  vector::Extent extent_;
  Partials sums_;
};

}  // namespace msref
