#include "libref/kernels/matrix_product.h"

#include <algorithm>

#include "libref/exec/parallel.h"
#include "libref/kernels/blas.h"
#include "libref/kernels/elementwise.h"
#include "libref/kernels/factor.h"
#include "libref/kernels/reduction.h"

namespace msref {
namespace {

constexpr int64_t kTile = kTileSize;
// A block of both operands, in fp64 and in float32, stays in the second-level cache.
constexpr int64_t kDepthBlock = 128;
constexpr int64_t kColumnBlock = 256;

// The sizes of the terms only bound an error, so float32 will do for them, at half the cost. Up to this depth, that
// makes a radius at most 0.1% wider.
constexpr int64_t kDeepestInFloat32 = 1 << 13;

// The length of the fewest even blocks of at most `most`, which is a multiple of the padding.
int64_t even_block(int64_t length, int64_t most) {
  constexpr int64_t kMultiple = kPadding;
  return divide_up(divide_up(length, divide_up(length, most)), kMultiple) * kMultiple;
}

template <typename T>
T* zeros_in(Block<T>& block, int64_t count) {
  std::fill_n(room_for(block, count), count, T{0});
  return block.data();
}

// A block of results, and what it is computed in.
struct Scratch {
  Factor a;
  Factor b;
  Block<double> value;
  Block<float> narrow_magnitude;
  bool is_narrow = true;  // Otherwise these two count as well.
  Block<double> magnitude;
  Block<double> spread;
  Block<double> wide[2];   // The operands of an emulation.
  Block<float> narrow[3];  // And its sums.
  TileBuffer bias;
  TileBuffer row;
  TileBuffer stored;  // The row, were it rounded before the bias is added.
};

// Lends a thread's scratch memory, which stays warm from one product to the next. An operand may be a product too.
class BorrowedScratch {
 public:
  BorrowedScratch() {
    if (spare().empty()) spare().push_back(std::make_unique<Scratch>());
    scratch_ = std::move(spare().back());
    spare().pop_back();
  }
  BorrowedScratch(const BorrowedScratch&) = delete;
  BorrowedScratch& operator=(const BorrowedScratch&) = delete;
  ~BorrowedScratch() { spare().push_back(std::move(scratch_)); }

  Scratch& operator*() const { return *scratch_; }

 private:
  static std::vector<std::unique_ptr<Scratch>>& spare() {
    thread_local std::vector<std::unique_ptr<Scratch>> all;
    return all;
  }

  std::unique_ptr<Scratch> scratch_;
};

class MatrixProduct final : public Kernel {
 public:
  MatrixProduct(ProductShape shape, const Product& product, DType accumulator, const Rounding& rounding)
      : shape_(shape),
        // Small products take small chunks, to have one for each thread.
        is_large_(product.a.shape[0] * shape.rows * shape.columns >= 4 * kTile * kTile),
        block_columns_(even_block(shape.columns, kColumnBlock)),
        block_depth_(even_block(shape.depth, kDepthBlock)),
        has_bias_by_row_(product.has_bias_by_row),
        accumulator_(accumulator),
        bound_(accumulator),
        limits_(bound_.limits()),
        underflow_(msconv::float_format(accumulator).smallest_normal * msconv::float_format(accumulator).epsilon),
        magnitude_scale_(1 + static_cast<double>(shape.depth + 3) * 0x1p-23),
        line_sum_(make_sum(DType::Float64, DType::Float64, Rounding::none(DType::Float64, Mode::Reference))),
        before_bias_(size_of(product.result) < size_of(accumulator) ? rounding
                                                                    : Rounding::none(accumulator, rounding.mode)),
        rounding_(rounding) {
    before_bias_.events = nullptr;
  }

  int64_t chunk() const override {
    constexpr int64_t kLargestChunk = 1 << 21;
    const int64_t rows = std::clamp<int64_t>(kLargestChunk / shape_.columns, 2, is_large_ ? kTile : kTile / 4);
    // Matrices of a batch share nothing, so a large one is a chunk of its own.
    constexpr int64_t kSmallestAlone = 1 << 14;
    const int64_t matrix = shape_.rows * shape_.columns;
    return shape_.rows <= rows && matrix >= kSmallestAlone ? matrix : rows * shape_.columns;
  }

  void compute(int64_t begin, int64_t count, Operands& operands, Balls out) const override {
    const int64_t first_row = begin / shape_.columns;
    const int64_t end_row = first_row + count / shape_.columns;
    for_ranges(divide_up(shape_.columns, block_columns_), [&](int64_t first_block, int64_t last_block) {
      Operands own = operands.fork();
      const BorrowedScratch scratch;
      for (int64_t block = first_block; block < last_block; ++block) {
        const int64_t column = block * block_columns_;
        const int64_t columns = std::min(block_columns_, shape_.columns - column);
        for (int64_t row = first_row; row < end_row;) {
          const int64_t batch = row / shape_.rows;
          const int64_t rows = std::min(end_row, (batch + 1) * shape_.rows) - row;
          const int64_t depth = shape_.depth;
          const Lines a{own[0], batch * shape_.rows * depth, shape_.rows, depth, row % shape_.rows,
                        rows,   !shape_.transposes_a};
          const Lines b{
              own[1], batch * shape_.columns * depth, shape_.columns, depth, column, columns, shape_.transposes_b};
          Tile bias{zero_radii(), zero_radii()};
          if (own.size() > 2) bias = has_bias_by_row_ ? own[2].read(row, rows) : own[2].read(column, columns);
          compute_block(a, b, bias, *scratch, out.from((row - first_row) * shape_.columns + column));
          row += rows;
        }
      }
    });
  }

 private:
  void compute_block(const Lines& a, const Lines& b, const Tile& biases, Scratch& s, Balls out) const {
    const bool emulates = rounding_.mode == Mode::Emulation;
    if (!emulates) {
      accumulate_balls(a, b, s);
    } else if (accumulator_ == DType::Float64) {
      accumulate_as(a, b, s.wide, s.value);
    } else {
      accumulate_as(a, b, s.narrow, s.narrow[2]);
      const int64_t count = a.count * padded_pitch(b.count);
      std::copy_n(s.narrow[2].data(), count, room_for(s.value, count));
    }
    const auto columns = static_cast<size_t>(b.count);
    const auto is_zero = [](double radius) { return radius == 0; };
    const bool is_plain =
        !emulates && !biases.has_special && std::all_of(biases.radius, biases.radius + biases.size, is_zero);
    for (int64_t row = 0; row < a.count; ++row) {
      const auto line = static_cast<size_t>(row);
      const auto at = static_cast<size_t>(row * padded_pitch(b.count));
      const Tile bias = has_bias_by_row_ && biases.size > 0 ? repeated(biases, line, columns, s.bias) : biases;
      const Balls results = out.from(row * shape_.columns);
      if (emulates) {
        for (size_t i = 0; i < columns; ++i) s.row.balls().set(i, {s.value[at + i] + bias.mid[i], 0});
      } else if (!is_plain || !bound_plainly(s, line, at, columns, bias)) {
        for (size_t i = 0; i < columns; ++i) {
          s.row.balls().set(i, bounded(s, line, i, at + i, bias.operand(i)));
        }
      } else if (columns % kPadding == 0) {
        const Tile sums{s.row.mid, s.row.radius, columns};
        vector::map(vector::Rule::Copy, &sums, rounding_, results);
        continue;
      }
      rounding_.apply(s.row, columns);
      copy({s.row.mid, s.row.radius}, 0, columns, results);
    }
  }

  static Tile repeated(const Tile& tile, size_t element, size_t count, TileBuffer& buffer) {
    vector::fill(tile.mid[element], count, buffer.mid);
    vector::fill(tile.radius[element], count, buffer.radius);
    return {buffer.mid, buffer.radius, count, tile.limit, tile.has_special};
  }

  ProductShape block_shape(const Lines& a, const Lines& b, int64_t from) const {
    return {a.count, b.count, std::min(block_depth_, shape_.depth - from), shape_.transposes_a, shape_.transposes_b};
  }

  template <typename T>
  void accumulate_as(const Lines& a, const Lines& b, Block<T>* operands, Block<T>& sums) const {
    room_for(sums, a.count * padded_pitch(b.count));
    for (int64_t from = 0; from < shape_.depth; from += block_depth_) {
      const ProductShape block = block_shape(a, b, from);
      const auto load = [&](const Lines& lines, Block<T>& into) {
        room_for(into, lines.block_size(block.depth));
        lines.for_block(from, block.depth, [&](const Tile& tile, size_t offset, size_t /*width*/) {
          std::copy_n(tile.mid, tile.size, &into[offset]);
        });
      };
      load(a, operands[0]);
      load(b, operands[1]);
      multiply_add(block, operands[0].data(), operands[1].data(), sums.data(), from == 0);
    }
  }

  // One product for the value, one for the size of its terms, and one more for each operand that is not exact.
  void accumulate_balls(const Lines& a, const Lines& b, Scratch& s) const {
    const int64_t count = a.count * padded_pitch(b.count);
    room_for(s.value, count);
    room_for(s.narrow_magnitude, count);
    s.is_narrow = true;
    for (int64_t from = 0; from < shape_.depth; from += block_depth_) {
      const ProductShape block = block_shape(a, b, from);
      s.a.load(a, from, block.depth, *line_sum_);
      s.b.load(b, from, block.depth, *line_sum_);
      multiply_add(block, s.a.mid(), s.b.mid(), s.value.data(), from == 0);
      if (shape_.depth <= kDeepestInFloat32 && s.a.narrow_reach() != nullptr && s.b.narrow_reach() != nullptr) {
        multiply_add(block, s.a.narrow_reach(), s.b.narrow_reach(), s.narrow_magnitude.data(), from == 0);
        continue;
      }
      if (from == 0) zeros_in(s.narrow_magnitude, count);
      if (s.is_narrow) {
        zeros_in(s.magnitude, count);
        zeros_in(s.spread, count);
      }
      s.is_narrow = false;
      multiply_add(block, s.a.reach(), s.b.reach(), s.magnitude.data());
      if (s.a.radius() != nullptr) multiply_add(block, s.a.radius(), s.b.reach(), s.spread.data());
      if (s.b.radius() != nullptr) multiply_add(block, s.a.reach(), s.b.radius(), s.spread.data());
    }
  }

  // What bounded() gives, for a whole row with an exact, finite bias. Returns false unless all is far from overflow.
  bool bound_plainly(Scratch& s, size_t row, size_t at, size_t columns, const Tile& bias) const {
    const vector::ProductRow products{.size = columns,
                                      .value = &s.value[at],
                                      .narrow_magnitude = &s.narrow_magnitude[at],
                                      .magnitude_scale = magnitude_scale_,
                                      .wide_magnitude = s.is_narrow ? nullptr : &s.magnitude[at],
                                      .spread = s.is_narrow ? nullptr : &s.spread[at],
                                      .columns = s.b.sums(),
                                      .row = s.a.sums().get(row),
                                      .bias = bias.mid,
                                      .accumulator = limits_,
                                      .underflow = underflow_,
                                      .greatest_result = std::min(rounding_.limit / 2, 0x1p1022)};
    if (!vector::bound_products(products, s.row.balls())) return false;
    if (bias.size > 0 && before_bias_.rounds) {
      const Tile sums{s.row.mid, s.row.radius, columns};
      vector::map(vector::Rule::Copy, &sums, before_bias_, s.stored.balls());
      for (size_t i = 0; i < columns; ++i) s.row.radius[i] = bias.mid[i] != 0 ? s.stored.radius[i] : s.row.radius[i];
    }
    for (size_t i = 0; bias.size > 0 && i < columns; ++i) s.row.mid[i] += bias.mid[i];
    return true;
  }

  Ball bounded(const Scratch& s, size_t row, size_t column, size_t at, Ball bias) const {
    const auto& a = s.a.sums().fields;
    const auto& b = s.b.sums().fields;
    const double value = s.value[at] + bias.mid;
    const double operand_radii = a[sum::kSpread][row] + b[sum::kSpread][column] + bias.radius;
    // An infinity times an inexact factor may have either sign, or be NaN.
    if (operand_radii == kInfinity || (!std::isfinite(value) && operand_radii > 0)) return {value, kInfinity};

    const double bias_reach = std::isfinite(bias.mid) ? std::abs(bias.mid) + bias.radius : 0;
    const double magnitude = s.narrow_magnitude[at] * magnitude_scale_ + (s.is_narrow ? 0 : s.magnitude[at]);
    const double products = magnitude == 0 ? 0 : std::min(a[sum::kTerms][row], b[sum::kTerms][column]);
    const bool is_integral = operand_radii + a[sum::kFraction][row] + b[sum::kFraction][column] == 0 &&
                             (bias_reach == 0 || bias.mid == std::trunc(bias.mid));
    double error = bound_.error(products + (bias_reach > 0 ? 1 : 0), magnitude + bias_reach, is_integral);
    if (error == kInfinity && rounding_.events != nullptr) rounding_.events->may_overflow = true;
    if (error > 0) error += products * underflow_;
    if (!s.is_narrow) error += s.spread[at];
    if (bias_reach > 0 && std::isfinite(value)) {
      const Ball product = before_bias_({s.value[at], error});
      error = product.is_within(before_bias_.limit) ? product.radius : kInfinity;
    }
    return {value, error + bias.radius};
  }

  ProductShape shape_;
  bool is_large_;
  int64_t block_columns_;
  int64_t block_depth_;
  bool has_bias_by_row_;
  DType accumulator_;
  SumBound bound_;
  SumLimits limits_;
  double underflow_;        // What a product that is too small for the accumulator may lose.
  double magnitude_scale_;  // Makes up for the roundings of a magnitude in float32.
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
  if (shape.depth == 0 || msconv::element_count(sizes) == 0)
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
  auto kernel = std::make_unique<MatrixProduct>(shape, product, accumulator, terms.rounding("Add", product.result));
  return terms.flushed(terms.kernel(std::move(kernel), product.result, sizes, operands));
}

}  // namespace msref
