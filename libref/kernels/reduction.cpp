#include "libref/kernels/reduction.h"

#include <algorithm>

#include "libref/exec/cursor.h"
#include "libref/exec/parallel.h"
#include "libref/kernels/elementwise.h"
#include "libref/kernels/lowering.h"

namespace msref {
namespace {

constexpr int64_t kTile = kTileSize;
// About how many terms one task takes.
constexpr int64_t kTermsPerTask = 1 << 17;

int64_t lines_per_chunk(int64_t length) {
  return std::clamp<int64_t>(kTermsPerTask / std::max<int64_t>(length, 1), 2, kTile);
}

// The operand is a matrix that has the terms of each result in one row, or in one column.
class Reduce final : public Kernel {
 public:
  Reduce(std::unique_ptr<Fold> fold, int64_t results, int64_t length, bool along_rows)
      : fold_(std::move(fold)), results_(results), length_(length), along_rows_(along_rows) {}

  int64_t chunk() const override { return along_rows_ ? lines_per_chunk(length_) : kTile; }
  bool reads_in_order() const override { return along_rows_; }

  void compute(int64_t begin, int64_t count, Operands& operands, Balls out) const override {
    constexpr int64_t kMostPieces = 32;
    const auto results = static_cast<size_t>(count);
    const int64_t pieces = std::clamp<int64_t>(count * length_ / kTermsPerTask, 1, std::min(kMostPieces, length_ + 1));
    if (pieces == 1) {
      Partials partials;
      accumulate(begin, count, 0, length_, operands[0], partials);
      return fold_->finish_all(partials, results, out);
    }
    // Long reductions are shared out too. The pieces are joined in order, so threads do not change the result.
    const auto partials = std::make_unique_for_overwrite<Partials[]>(static_cast<size_t>(pieces));
    const int64_t piece_length = divide_up(divide_up(length_, pieces), 64) * 64;
    for_ranges(pieces, [&](int64_t first, int64_t last) {
      Operands own = operands.fork();
      for (int64_t piece = first; piece < last; ++piece) {
        accumulate(begin, count, std::min(piece * piece_length, length_), std::min((piece + 1) * piece_length, length_),
                   own[0], partials[static_cast<size_t>(piece)]);
      }
    });
    for (size_t piece = 1; piece < static_cast<size_t>(pieces); ++piece) {
      fold_->merge_all(partials[0], partials[piece], results);
    }
    fold_->finish_all(partials[0], results, out);
  }

 private:
  static vector::StoredRows rows_of(const msconv::Tensor& tensor, int64_t start, int64_t count, int64_t width,
                                    int64_t pitch) {
    return {tensor.dtype(), tensor.data() + static_cast<size_t>(start) * size_of(tensor.dtype()),
            static_cast<size_t>(count), static_cast<size_t>(width), static_cast<size_t>(pitch)};
  }

  // Sums terms straight from memory, if they lie there in long runs. Otherwise the partials are left spoilt.
  bool sum_stored(int64_t begin, int64_t count, int64_t first, int64_t last, Cursor& terms, Partials& partials) const {
    constexpr int64_t kShortestRun = 32;
    const int64_t start = along_rows_ ? begin * length_ + first : first * results_ + begin;
    const int64_t span = along_rows_ ? (count - 1) * length_ + last - first : (last - first - 1) * results_ + count;
    const auto probe = terms.locate(start, std::min(span, kTile));
    if (!probe || std::ssize(probe->region) > kTile / kShortestRun) return false;

    if (along_rows_ && terms.has_views()) {
      for (int64_t row = 0; row < count; ++row) {
        const auto [tensor, region] = terms.locate(start + row * length_, last - first).value();
        for (const Run run : region) {
          if (run.step != 1 && run.count > 1) return false;
          vector::sum_each_row(rows_of(tensor, run.start, 1, run.count, 0), static_cast<size_t>(row), partials);
        }
      }
    } else if (along_rows_) {
      vector::sum_each_row(rows_of(probe->tensor, start, count, last - first, length_), 0, partials);
    } else if (!terms.has_views() && count % int64_t{kPadding} == 0) {
      vector::sum_each_column(rows_of(probe->tensor, start, last - first, count, results_), partials);
    } else {
      return false;
    }
    const double* magnitudes = partials.fields[sum::kMagnitude];
    return std::all_of(magnitudes, magnitudes + count, [](double magnitude) { return std::isfinite(magnitude); });
  }

  // Takes terms [first, last) of `count` results.
  void accumulate(int64_t begin, int64_t count, int64_t first, int64_t last, Cursor& terms, Partials& partials) const {
    fold_->start(partials, static_cast<size_t>(count));
    if (first == last) return;
    if (fold_->is_ball_sum()) {
      if (sum_stored(begin, count, first, last, terms, partials)) return;
      fold_->start(partials, static_cast<size_t>(count));
    }
    if (!along_rows_) {
      for (int64_t row = first; row < last; row += kTile / count) {
        const int64_t rows = std::min(kTile / count, last - row);
        fold_->add_rows(terms.read_rows(row * results_ + begin, rows, count, results_), static_cast<size_t>(count),
                        partials);
      }
    } else if (length_ <= kTile && last - first == length_) {
      for (int64_t row = 0; row < count; row += kTile / length_) {
        const int64_t rows = std::min(kTile / length_, count - row);
        const Runs runs{0, static_cast<size_t>(length_), static_cast<size_t>(rows), static_cast<size_t>(row)};
        fold_->add_runs(terms.read((begin + row) * length_, rows * length_), runs, partials);
      }
    } else {
      for (int64_t row = 0; row < count; ++row) {
        terms.for_tiles((begin + row) * length_ + first, last - first, [&](int64_t /*position*/, const Tile& tile) {
          fold_->add_runs(tile, {0, tile.size, 1, static_cast<size_t>(row)}, partials);
        });
      }
    }
  }

  std::unique_ptr<Fold> fold_;
  int64_t results_;
  int64_t length_;
  bool along_rows_;
};

// Running results along each row.
class Scan final : public Kernel {
 public:
  Scan(std::unique_ptr<Fold> fold, int64_t length, bool is_exclusive)
      : fold_(std::move(fold)), length_(length), is_exclusive_(is_exclusive) {}

  int64_t chunk() const override { return lines_per_chunk(length_) * length_; }
  bool reads_in_order() const override { return true; }

  void compute(int64_t begin, int64_t count, Operands& operands, Balls out) const override {
    Partial partial = fold_->empty();
    int64_t column = 0;
    operands[0].for_tiles(begin, count, [&](int64_t position, const Tile& tile) {
      for (size_t i = 0; i < tile.size; ++i) {
        const Partial before = partial;
        fold_->add(partial, tile.operand(i));
        out.from(position - begin).set(i, fold_->finish(is_exclusive_ ? before : partial));
        if (++column < length_) continue;
        column = 0;
        partial = fold_->empty();
      }
    });
  }

 private:
  std::unique_ptr<Fold> fold_;
  int64_t length_;
  bool is_exclusive_;
};

// The column of each row's extreme. The radius covers every column that a device could pick.
class Search final : public Kernel {
 public:
  Search(DType type, int64_t length, Extreme which)
      : type_(type), length_(length), sign_(which == Extreme::Largest ? 1 : -1) {}

  int64_t chunk() const override { return lines_per_chunk(length_); }
  bool reads_in_order() const override { return true; }

  void compute(int64_t begin, int64_t count, Operands& operands, Balls out) const override {
    for (int64_t row = 0; row < count; ++row) out.set(static_cast<size_t>(row), search_row(begin + row, operands[0]));
  }

 private:
  struct Leader {
    long double value = -std::numeric_limits<long double>::infinity();  // Wide enough for any 64-bit integer.
    int64_t column = 0;

    void challenge(long double other, int64_t at) {
      if (other > value || (std::isnan(other) && !std::isnan(value))) *this = {other, at};
    }
  };

  template <typename Visit>
  void for_columns(int64_t row, Cursor& terms, Visit visit) const {
    int64_t column = 0;
    terms.for_tiles(row * length_, length_, [&](int64_t /*position*/, const Tile& tile) {
      for (size_t i = 0; i < tile.size; ++i) {
        const Ball term = tile.operand(i);
        const long double value = is_integer(type_) ? static_cast<long double>(integer_of(term.mid, type_)) : term.mid;
        visit(column++, sign_ * value, term.radius);
      }
    });
  }

  Ball search_row(int64_t row, Cursor& terms) const {
    Leader by_midpoint;
    Leader by_lower_end;
    double widest = 0;
    for_columns(row, terms, [&](int64_t column, long double value, double radius) {
      by_midpoint.challenge(value, column);
      by_lower_end.challenge(value - radius, column);
      widest = std::max(widest, radius);
    });
    const double index = std::bit_cast<double>(by_midpoint.column);
    if (widest == 0 || widest == kInfinity) return {index, widest};

    int64_t furthest = 0;
    for_columns(row, terms, [&](int64_t column, long double value, double radius) {
      const bool may_win =
          column <= by_lower_end.column ? value + radius >= by_lower_end.value : value + radius > by_lower_end.value;
      if (may_win) furthest = std::max(furthest, std::abs(column - by_midpoint.column));
    });
    return {index, static_cast<double>(furthest)};
  }

  DType type_;
  int64_t length_;
  long double sign_;
};

std::vector<size_t> axes_except(const std::vector<size_t>& axes, size_t rank) {
  std::vector<size_t> others;
  for (size_t axis = 0; axis < rank; ++axis) {
    if (!std::binary_search(axes.begin(), axes.end(), axis)) others.push_back(axis);
  }
  return others;
}

std::vector<size_t> axes_of(const Lowering& op) { return reduced_axes(op.attrs(), op.input(0).rank()); }

void reduce_sum(Lowering& op) { op.add_result(sum_over(op.input(0), axes_of(op))); }

std::unique_ptr<Fold> product_of(const Lowering& op) {
  return make_product(op.result_dtype(), op.terms().rounding("Mul", op.result_dtype()));
}

// Each running sum is stored, so a device may well carry on from the rounded one.
std::unique_ptr<Fold> running_sum_of(const Lowering& op) {
  return make_sum(op.result_dtype(), op.result_dtype(), op.terms().rounding("Add", op.result_dtype()));
}

void reduce_product(Lowering& op) {
  op.add_result(op.terms().flushed(reduce(op.input(0), axes_of(op), product_of(op))));
}

template <Extreme which>
void reduce_extreme(Lowering& op) {
  op.add_result(reduce(op.input(0), axes_of(op), make_extreme(op.input(0).dtype(), which)));
}

template <const Function& test, Extreme which>
void test_against_zero(Lowering& op) {
  const Term x = reshape(op.input(0), {op.input(0).size()});
  op.add_result(
      reduce(msref::apply(test, {x, op.terms().filled(x.dtype(), 0)}), {0}, make_extreme(DType::Bool, which)));
}

template <Extreme which>
void search_axis(Lowering& op) {
  op.add_result(search(op.input(0), msconv::search_axis(op.attrs(), op.input(0).rank()), which, op.result_dtype()));
}

// As [outer, inner, length].
Term rows_along(const Term& x, size_t axis) {
  const Sizes shape{count_between(x.shape, 0, axis), x.shape[axis], count_between(x.shape, axis + 1, x.rank())};
  return transpose(reshape(x, shape), {0, 2, 1});
}

template <std::unique_ptr<Fold> (*make_fold)(const Lowering&)>
void scan(Lowering& op) {
  const Term rows = rows_along(op.input(0), single_axis(op.attrs(), op.input(0).rank()));
  const int64_t length = rows.shape[2];
  const auto directed = [&](const Term& x) {
    return op.attrs().flag("reverse", false) ? slice(x, 2, {length - 1, -1, length}) : x;
  };
  auto kernel = std::make_unique<Scan>(make_fold(op), length, op.attrs().flag("exclusive", false));
  const Term scanned = op.terms().kernel(std::move(kernel), rows.dtype(), rows.shape, {directed(rows)});
  op.add_result(op.terms().flushed(transpose(directed(scanned), {0, 2, 1})));
}

const KernelFamily kReduction{
    {"ReduceSum", reduce_sum},
    {"ReduceProd", reduce_product},
    {"ReduceMax", reduce_extreme<Extreme::Largest>},
    {"ReduceMin", reduce_extreme<Extreme::Smallest>},
    {"ReduceAny", reduce_extreme<Extreme::Largest>},
    {"ReduceAll", reduce_extreme<Extreme::Smallest>},
    {"ElemAny", test_against_zero<functions::kGreater, Extreme::Largest>},
    {"ElemAll", test_against_zero<functions::kNotEqual, Extreme::Smallest>},
    {"Argmax", search_axis<Extreme::Largest>},
    {"Argmin", search_axis<Extreme::Smallest>},
    {"CumSum", scan<running_sum_of>},
    {"CumProd", scan<product_of>},
};

}  // namespace

Term reduce(const Term& x, const std::vector<size_t>& axes, std::unique_ptr<Fold> fold) {
  const std::vector<size_t> kept = axes_except(axes, x.rank());
  Sizes shape;
  for (const size_t axis : kept) shape.push_back(x.shape[axis]);
  const int64_t results = msconv::element_count(shape);
  const int64_t length = results == 0 ? 0 : x.size() / results;
  if (length == 1) return reshape(x, shape);

  // Walk memory in the direction in which it is contiguous, unless the terms that lie together are very few.
  constexpr int64_t kShortRow = 16;
  int64_t together = 1;
  for (size_t axis = x.rank(); axis-- > 0;) {
    if (x.shape[axis] > 1 && !std::binary_search(axes.begin(), axes.end(), axis)) break;
    together *= x.shape[axis];
  }
  const bool along_rows = results == 1 || together >= kShortRow || (together > 1 && length > kTile);

  std::vector<size_t> order = along_rows ? kept : axes;
  const std::vector<size_t>& inner = along_rows ? axes : kept;
  order.insert(order.end(), inner.begin(), inner.end());
  return x.terms->kernel(std::make_unique<Reduce>(std::move(fold), results, length, along_rows), x.dtype(), shape,
                         {transpose(x, order)});
}

Term sum_over(const Term& x, const std::vector<size_t>& axes) {
  Terms& terms = *x.terms;
  const DType accumulator = terms.numerics().accuracy.accumulator(x.dtype());
  return terms.flushed(reduce(x, axes, make_sum(x.dtype(), accumulator, terms.rounding("Add", x.dtype()))));
}

Term search(const Term& x, size_t axis, Extreme which, DType index_type) {
  Sizes shape = x.shape;
  shape.erase(shape.begin() + static_cast<ptrdiff_t>(axis));
  return x.terms->kernel(std::make_unique<Search>(x.dtype(), x.shape[axis], which), index_type, shape,
                         {rows_along(x, axis)});
}

}  // namespace msref
