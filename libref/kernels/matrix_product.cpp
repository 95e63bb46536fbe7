#include "libref/kernels/matrix_product.h"

#include <algorithm>

#include "libref/exec/cursor.h"
#include "libref/exec/parallel.h"
#include "libref/kernels/blas.h"
#include "libref/kernels/elementwise.h"
#include "libref/kernels/reduction.h"

namespace msref {
namespace {

constexpr int64_t kTile = kTileSize;
constexpr int64_t kDepthBlock = 256;

// Some rows of the left matrix, or some columns of the right one.
struct Lines {
  Cursor& cursor;
  int64_t origin;  // Where the matrix starts.
  int64_t total;   // How many lines it has.
  int64_t first;
  int64_t count;
  bool lie_together;  // Each line is contiguous.
};

// Calls `visit(tile, offset, width)` on whole stored rows of the block of `lines` at depths [from, from + depth).
template <typename Visit>
void for_block(const Lines& lines, int64_t total_depth, int64_t from, int64_t depth, Visit visit) {
  const int64_t pitch = lines.lie_together ? total_depth : lines.total;
  const int64_t begin = lines.origin + (lines.lie_together ? lines.first * pitch + from : from * pitch + lines.first);
  const int64_t rows = lines.lie_together ? lines.count : depth;
  const int64_t width = lines.lie_together ? depth : lines.count;
  for (int64_t row = 0; row < rows; row += kTile / width) {
    const Tile tile = lines.cursor.read_rows(begin + row * pitch, std::min(kTile / width, rows - row), width, pitch);
    visit(tile, static_cast<size_t>(row * width), static_cast<size_t>(width));
  }
}

// An operand of the reference, converted one block of depths at a time.
struct Factor {
  std::vector<double> mid;
  std::vector<double> reach;  // |mid| + radius. This and `radius` are 0 for special elements.
  std::vector<double> radius;
  bool has_radius = false;
  Partials sums;  // Of each whole line: they tell how many terms it has, and whether any is special or fractional.

  void load(const Lines& lines, int64_t total_depth, int64_t from, int64_t depth, const Fold& sum) {
    for (auto* block : {&mid, &reach, &radius}) block->resize(static_cast<size_t>(lines.count * depth));
    if (from == 0) sum.start(sums, static_cast<size_t>(lines.count));
    has_radius = false;
    for_block(lines, total_depth, from, depth, [&](const Tile& tile, size_t offset, size_t width) {
      lines.lie_together ? sum.add_runs(tile, {0, width, tile.size / width, offset / width}, sums)
                         : sum.add_rows(tile, width, sums);
      copy(tile, 0, tile.size, {&mid[offset], &radius[offset]});
      for (size_t i = 0; i < tile.size; ++i) reach[offset + i] = std::abs(tile.mid[i]) + tile.radius[i];
      has_radius = has_radius || std::any_of(tile.radius, tile.radius + tile.size, [](double r) { return r > 0; });
      for (size_t i = 0; tile.has_special && i < tile.size; ++i) {
        if (tile.is_special(i)) reach[offset + i] = radius[offset + i] = 0;
      }
    });
  }
};

class MatrixProduct final : public Kernel {
 public:
  MatrixProduct(ProductShape shape, int64_t batch, DType accumulator, bool rounds_before_bias, const Rounding& rounding)
      : shape_(shape),
        side_(batch * shape.rows * shape.columns >= 4 * kTile * kTile ? kTile : kTile / 4),
        accumulator_(accumulator),
        bound_(accumulator),
        underflow_(msconv::float_format(accumulator).smallest_normal * msconv::float_format(accumulator).epsilon),
        line_sum_(make_sum(DType::Float64, DType::Float64, Rounding::none(DType::Float64, Mode::Reference))),
        before_bias_(rounds_before_bias ? rounding : Rounding::none(accumulator, rounding.mode)),
        rounding_(rounding) {
    before_bias_.events = nullptr;
  }

  int64_t chunk() const override {
    constexpr int64_t kLargestChunk = 1 << 21;
    return std::clamp<int64_t>(kLargestChunk / shape_.columns, 2, side_) * shape_.columns;
  }

  void compute(int64_t begin, int64_t count, Operands& operands, Balls out) const override {
    const int64_t first_row = begin / shape_.columns;
    const int64_t end_row = first_row + count / shape_.columns;
    for_ranges(divide_up(shape_.columns, side_), [&](int64_t first_block, int64_t last_block) {
      Operands own = operands.fork();
      const auto scratch = std::make_unique<Scratch>();
      for (int64_t column = first_block * side_; column < last_block * side_; column += side_) {
        for (int64_t row = first_row; row < end_row;) {
          const int64_t batch = row / shape_.rows;
          const int64_t rows = std::min(end_row, (batch + 1) * shape_.rows) - row;
          const Lines a{
              own[0], batch * shape_.rows * shape_.depth, shape_.rows, row % shape_.rows, rows, !shape_.transposes_a};
          const Lines b{own[1], batch * shape_.columns * shape_.depth,    shape_.columns,
                        column, std::min(side_, shape_.columns - column), shape_.transposes_b};
          const Tile bias = own.size() > 2 ? own[2].read(column, b.count) : Tile{zero_radii(), zero_radii()};
          compute_block(a, b, bias, *scratch, out.from((row - first_row) * shape_.columns + column));
          row += rows;
        }
      }
    });
  }

 private:
  struct Scratch {
    Factor a;
    Factor b;
    std::vector<double> value;
    std::vector<double> magnitude;
    std::vector<double> spread;
    TileBuffer row;
  };

  void compute_block(const Lines& a, const Lines& b, const Tile& bias, Scratch& scratch, Balls out) const {
    const bool emulates = rounding_.mode == Mode::Emulation;
    if (!emulates) {
      accumulate_balls(a, b, scratch);
    } else if (accumulator_ == DType::Float64) {
      scratch.value = accumulate_as<double>(a, b);
    } else {
      const std::vector<float> sums = accumulate_as<float>(a, b);
      scratch.value.assign(sums.begin(), sums.end());
    }
    const auto columns = static_cast<size_t>(b.count);
    for (int64_t row = 0; row < a.count; ++row) {
      const auto line = static_cast<size_t>(row);
      for (size_t column = 0; column < columns; ++column) {
        const size_t at = line * columns + column;
        scratch.row.balls().set(column, emulates ? Ball{scratch.value[at] + bias.mid[column], 0}
                                                 : bounded(scratch, line, column, at, bias.operand(column)));
      }
      rounding_.apply(scratch.row, columns);
      copy({scratch.row.mid, scratch.row.radius}, 0, columns, out.from(row * shape_.columns));
    }
  }

  ProductShape block_shape(const Lines& a, const Lines& b, int64_t from) const {
    return {a.count, b.count, std::min(kDepthBlock, shape_.depth - from), shape_.transposes_a, shape_.transposes_b};
  }

  template <typename T>
  std::vector<T> accumulate_as(const Lines& a, const Lines& b) const {
    std::vector<T> sums(static_cast<size_t>(a.count * b.count));
    std::vector<T> left;
    std::vector<T> right;
    for (int64_t from = 0; from < shape_.depth; from += kDepthBlock) {
      const ProductShape block = block_shape(a, b, from);
      const auto load = [&](const Lines& lines, std::vector<T>& into) {
        into.resize(static_cast<size_t>(lines.count * block.depth));
        for_block(lines, shape_.depth, from, block.depth, [&](const Tile& tile, size_t offset, size_t /*width*/) {
          std::transform(tile.mid, tile.mid + tile.size, &into[offset], [](double x) { return static_cast<T>(x); });
        });
      };
      load(a, left);
      load(b, right);
      multiply_add(block, left.data(), right.data(), sums.data());
    }
    return sums;
  }

  // One product for the value, one for the size of its terms, and one more for each operand that is not exact.
  void accumulate_balls(const Lines& a, const Lines& b, Scratch& s) const {
    for (auto* sums : {&s.value, &s.magnitude, &s.spread}) sums->assign(static_cast<size_t>(a.count * b.count), 0);
    for (int64_t from = 0; from < shape_.depth; from += kDepthBlock) {
      const ProductShape block = block_shape(a, b, from);
      s.a.load(a, shape_.depth, from, block.depth, *line_sum_);
      s.b.load(b, shape_.depth, from, block.depth, *line_sum_);
      multiply_add(block, s.a.mid.data(), s.b.mid.data(), s.value.data());
      multiply_add(block, s.a.reach.data(), s.b.reach.data(), s.magnitude.data());
      if (s.a.has_radius) multiply_add(block, s.a.radius.data(), s.b.reach.data(), s.spread.data());
      if (s.b.has_radius) multiply_add(block, s.a.reach.data(), s.b.radius.data(), s.spread.data());
    }
  }

  Ball bounded(const Scratch& s, size_t row, size_t column, size_t at, Ball bias) const {
    const auto& a = s.a.sums.fields;
    const auto& b = s.b.sums.fields;
    const double value = s.value[at] + bias.mid;
    const double operand_radii = a[sum::kSpread][row] + b[sum::kSpread][column] + bias.radius;
    // An infinity times an inexact factor may have either sign, or be NaN.
    if (operand_radii == kInfinity || (!std::isfinite(value) && operand_radii > 0)) return {value, kInfinity};

    const double bias_reach = std::isfinite(bias.mid) ? std::abs(bias.mid) + bias.radius : 0;
    const double products = s.magnitude[at] == 0 ? 0 : std::min(a[sum::kTerms][row], b[sum::kTerms][column]);
    const bool is_integral = operand_radii + a[sum::kFraction][row] + b[sum::kFraction][column] == 0 &&
                             (bias_reach == 0 || bias.mid == std::trunc(bias.mid));
    double error = bound_.error(products + (bias_reach > 0 ? 1 : 0), s.magnitude[at] + bias_reach, is_integral);
    if (error == kInfinity && rounding_.events != nullptr) rounding_.events->may_overflow = true;
    if (error > 0) error += products * underflow_;
    error += s.spread[at];
    if (bias_reach > 0 && std::isfinite(value)) {
      const Ball product = before_bias_({s.value[at], error});
      error = product.is_within(before_bias_.limit) ? product.radius : kInfinity;
    }
    return {value, error + bias.radius};
  }

  ProductShape shape_;
  int64_t side_;  // Of a block of results. Small products take small blocks, to have one for each thread.
  DType accumulator_;
  SumBound bound_;
  double underflow_;  // What a product that is too small for the accumulator may lose.
  std::unique_ptr<Fold> line_sum_;
  Rounding before_bias_;  // A device may store the product in the result's type before it adds the bias.
  Rounding rounding_;
};

Term integer_product(const Product& product) {
  const Term a = cast(product.transposes.a ? transpose(product.a, {0, 2, 1}) : product.a, product.result);
  const Term b = cast(product.transposes.b ? product.b : transpose(product.b, {0, 2, 1}), product.result);
  const Term sums = sum_over(
      reshape(a, {a.shape[0], a.shape[1], 1, a.shape[2]}) * reshape(b, {b.shape[0], 1, b.shape[1], b.shape[2]}), {3});
  return product.bias ? sums + cast(*product.bias, product.result) : sums;
}

}  // namespace

Term multiply(const Product& product) {
  Terms& terms = *product.a.terms;
  const DType type = product.a.dtype();
  if (is_integer(type)) return integer_product(product);

  const auto [transposes_a, transposes_b] = product.transposes;
  const ProductShape shape{product.a.shape[transposes_a ? 2 : 1], product.b.shape[transposes_b ? 1 : 2],
                           product.a.shape[transposes_a ? 1 : 2], transposes_a, transposes_b};
  const Sizes sizes{product.a.shape[0], shape.rows, shape.columns};
  if (shape.depth == 0)
    return product.bias ? broadcast(cast(*product.bias, product.result), sizes)
                        : terms.filled(product.result, 0, sizes);

  const auto as_multiplied = [&](const Term& x) {
    if (type != DType::Float32 || product.fraction_bits >= msconv::float_format(type).fraction_bits) return x;
    return msref::apply(functions::kIdentity, {x}, Rounding::to_fraction_bits(product.fraction_bits, terms.mode()));
  };
  std::vector<Term> operands{as_multiplied(product.a), as_multiplied(product.b)};
  if (product.bias) operands.push_back(*product.bias);

  open_blas();
  const DType accumulator = terms.numerics().accuracy.accumulator(type);
  auto kernel =
      std::make_unique<MatrixProduct>(shape, sizes[0], accumulator, size_of(product.result) < size_of(accumulator),
                                      terms.rounding("Add", product.result));
  return terms.flushed(terms.kernel(std::move(kernel), product.result, sizes, operands));
}

}  // namespace msref
