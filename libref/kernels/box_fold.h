// The fast way to reduce windows. A window is a box, so its sum or maximum can be taken along one axis after another,
// and neighbouring windows share that work. The scalar reductions in pooling.cpp are the definition.
#pragma once

#include <array>
#include <memory>
#include <optional>
#include <vector>

#include "libconvert/ops/pooling/windows.h"
#include "libref/ball/partials.h"
#include "libref/ball/rounding.h"

namespace msref {

class Cursor;

// The first field is always the sum or the largest of the midpoints. `Exact` rules are for cells without radii.
enum class BoxRule {
  ExactMaximum,
  Maximum,      // Then the largest upper end.
  ExactArgmax,  // Then the first cell that has it, counted from the first of the chunk.
  ExactSum,     // Then the sum of |mid| + radius, and how many cells may be other than zero.
  Sum,          // Then those two, and the sum of the radii.
};

inline constexpr size_t kMostBoxFields = 4;
using BoxFields = std::array<double*, kMostBoxFields>;

// The windows along one axis, as lines of an array. A line has an element for each position on the later axes.
struct BoxPass {
  std::vector<int64_t> firsts;  // Padded for vector loads, as are the counts.
  std::vector<int64_t> counts;
  int64_t step = 1;
  int64_t width = 1;

  void add(int64_t first, int64_t count);
  void pad();
};

// What widens a mean, apart from its last rounding.
struct MeanErrors {
  SumLimits accumulator;
  double least_step;   // Of the accumulator.
  double of_division;  // Relative.
};

// For a tensor [outer, plane, inner] of floats. A slab is the results that share a place on the first pooled axis.
class BoxFold {
 public:
  // Empty if the windows differ from plane to plane, or need too many cells in memory at once.
  static std::optional<BoxFold> plan(const msconv::pooling::WindowGrid& grid, int64_t inner);

  int64_t chunk() const { return slabs_ * slab_size_; }

  // The cells under one chunk. One that is special is held as +infinity, so every field that it reaches shows it.
  class Cells {
   public:
    Cells(const BoxFold& plan, int64_t begin, int64_t count, Cursor& operand);

    bool are_exact() const { return are_exact_; }
    int64_t first_position() const { return first_position_; }

    // An element of each field for each result. The first field is not finite if the window has a special cell, and
    // that of a maximum also if it has no cell.
    BoxFields fold(BoxRule rule);

    // Returns an element for each result. Where that is not finite, it has left the result to the scalar rule.
    const double* means(const MeanErrors& errors, const Rounding& rounding, Balls out);

   private:
    void load(Cursor& operand);

    const BoxFold& plan_;
    BoxPass first_pass_;
    std::vector<double> slab_divisors_;
    int64_t first_position_ = 0;
    int64_t size_ = 0;
    bool are_exact_ = true;
    std::unique_ptr<double[]> cells_;  // The midpoints, and then the radii.
    std::unique_ptr<double[]> fields_;
  };

 private:
  BoxFold(const msconv::pooling::WindowGrid& grid, int64_t inner, int64_t slabs);

  msconv::pooling::WindowGrid grid_;
  int64_t slabs_;  // In a chunk.
  int64_t slab_size_;
  int64_t line_width_;  // The cells that share a place on the first pooled axis.
  std::vector<BoxPass> later_passes_;
  std::vector<double> divisors_in_slab_;
};

}  // namespace msref
