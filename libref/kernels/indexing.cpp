#include "libref/kernels/indexing.h"

#include <algorithm>
#include <mutex>
#include <numeric>
#include <utility>

#include "libref/exec/cursor.h"
#include "libref/kernels/elementwise.h"
#include "libref/kernels/lowering.h"
#include "libref/kernels/movement.h"

namespace msref {
namespace {

constexpr int64_t kTile = kTileSize;

class Positions final : public Elementwise {
 public:
  explicit Positions(Sizes sizes) : sizes_(std::move(sizes)) {}

  // A uint64 beyond int64's range reads as negative, which is outside too.
  bool apply(std::span<const Tile> coordinates, TileBuffer& out) const override {
    for (size_t i = 0; i < coordinates[0].size; ++i) {
      int64_t position = 0;
      double radius = 0;
      for (size_t axis = 0; axis < sizes_.size(); ++axis) {
        const auto coordinate = std::bit_cast<int64_t>(coordinates[axis].mid[i]);
        const bool is_inside = position >= 0 && coordinate >= 0 && coordinate < sizes_[axis];
        position = is_inside ? position * sizes_[axis] + coordinate : -1;
        if (coordinates[axis].radius[i] > 0) radius = kInfinity;
      }
      out.balls().set(i, {std::bit_cast<double>(position), radius});
    }
    return false;
  }

 private:
  Sizes sizes_;
};

class Take final : public Kernel {
 public:
  Take(int64_t length, int64_t count, int64_t inner) : length_(length), count_(count), inner_(inner) {}

  int64_t chunk() const override { return 1; }

  void compute(int64_t begin, int64_t count, Operands& operands, Balls out) const override {
    const int64_t first_row = begin / inner_;
    Region region;
    for (int64_t row = first_row; row * inner_ < begin + count; ++row) region.push_back({row % count_, 0, 1});
    const Tile positions = operands[1].read(region);

    // Calls `visit` with each row's position in the data, and the part of the result that it fills.
    const auto for_rows = [&](auto visit) {
      for (size_t i = 0; i < positions.size; ++i) {
        const int64_t row = first_row + static_cast<int64_t>(i);
        const int64_t start = std::max(row * inner_, begin);
        visit(row, positions[i], start, std::min((row + 1) * inner_, begin + count) - start);
      }
    };
    region.clear();
    for_rows([&](int64_t row, Ball position, int64_t start, int64_t width) {
      const auto source = std::bit_cast<int64_t>(position.mid);
      if (source >= 0) region.push_back({(row / count_ * length_ + source - row) * inner_ + start, 1, width});
    });
    const Tile data = region.empty() ? Tile{} : operands[0].read(region);
    size_t taken = 0;
    for_rows([&](int64_t /*row*/, Ball position, int64_t start, int64_t width) {
      const auto size = static_cast<size_t>(width);
      if (std::bit_cast<int64_t>(position.mid) >= 0) {
        copy(data, std::exchange(taken, taken + size), size, out.from(start - begin));
      } else {
        copy({zero_radii(), zero_radii()}, 0, size, out.from(start - begin));
      }
      if (position.radius > 0) std::fill_n(out.from(start - begin).radius, size, kInfinity);
    });
  }

 private:
  int64_t length_;
  int64_t count_;
  int64_t inner_;
};

class FoldSegments final : public Kernel {
 public:
  FoldSegments(std::unique_ptr<Fold> fold, int64_t count, int64_t segments, int64_t inner)
      : fold_(std::move(fold)), count_(count), segments_(segments), inner_(inner) {}

  int64_t chunk() const override { return 16 * kTile; }

  void compute(int64_t begin, int64_t count, Operands& operands, Balls out) const override {
    sort_rows(operands[1]);
    if (inner_ == 1) {
      fold_elements(begin, count, operands[0], out);
    } else {
      fold_rows(begin, count, operands[0], out);
    }
    if (is_undecided_) std::fill_n(out.radius, count, kInfinity);
  }

 private:
  // A tile of segments at a time, since each may have only a term or two.
  void fold_elements(int64_t begin, int64_t count, Cursor& data, Balls out) const {
    Partials partials;
    Region region;
    for (int64_t done = 0; done < count; done += kTile) {
      const auto size = static_cast<size_t>(std::min(kTile, count - done));
      const size_t* starts = &starts_[static_cast<size_t>(begin + done)];
      fold_->start(partials, size);
      size_t segment = 0;
      for (size_t first = starts[0]; first < starts[size]; first += kTileSize) {
        region.clear();
        for (size_t i = first; i < std::min(first + kTileSize, starts[size]); ++i) region.push_back({rows_[i], 1, 1});
        const Tile tile = data.read(region);
        for (size_t i = 0; i < tile.size; ++i) {
          while (starts[segment + 1] <= first + i) ++segment;
          Partial partial = partials.get(segment);
          fold_->add(partial, tile.operand(i));
          partials.set(segment, partial);
        }
      }
      fold_->finish_all(partials, size, out.from(done));
    }
  }

  void fold_rows(int64_t begin, int64_t count, Cursor& data, Balls out) const {
    Partials partials;
    Region region;
    for (int64_t position = begin; position < begin + count;) {
      const auto segment = static_cast<size_t>(position / inner_);
      const int64_t column = position % inner_;
      const int64_t width = std::min({kTile, inner_ - column, begin + count - position});
      const auto size = static_cast<size_t>(width);
      fold_->start(partials, size);
      for (size_t next = starts_[segment]; next < starts_[segment + 1];) {
        region.clear();
        for (; next < starts_[segment + 1] && region.size() < kTileSize / size; ++next) {
          region.push_back({rows_[next] * inner_ + column, 1, width});
        }
        fold_->add_rows(data.read(region), size, partials);
      }
      fold_->finish_all(partials, size, out.from(position - begin));
      position += width;
    }
  }

  // Groups the rows by segment, once for all threads.
  void sort_rows(Cursor& positions) const {
    const std::lock_guard lock(sorting_);
    if (!starts_.empty()) return;
    std::vector<int64_t> segment_of;
    std::vector<size_t> starts(static_cast<size_t>(segments_) + 2);
    positions.for_tiles(0, count_, [&](int64_t /*position*/, const Tile& tile) {
      for (size_t i = 0; i < tile.size; ++i) {
        const int64_t segment = segment_of.emplace_back(std::bit_cast<int64_t>(tile.mid[i]));
        if (segment >= 0) ++starts[static_cast<size_t>(segment) + 2];
        is_undecided_ |= tile.radius[i] > 0;
      }
    });
    std::partial_sum(starts.begin(), starts.end(), starts.begin());
    rows_.resize(starts.back());
    for (int64_t row = 0; row < count_; ++row) {
      const int64_t segment = segment_of[static_cast<size_t>(row)];
      if (segment >= 0) rows_[starts[static_cast<size_t>(segment) + 1]++] = row;
    }
    starts_ = std::move(starts);
  }

  std::unique_ptr<Fold> fold_;
  int64_t count_;
  int64_t segments_;
  int64_t inner_;
  mutable std::mutex sorting_;
  mutable std::vector<size_t> starts_;  // Where each segment's rows begin in `rows_`.
  mutable std::vector<int64_t> rows_;
  mutable bool is_undecided_ = false;
};

// The last term replaces the first. A device may store several in any order, so where they differ any value is allowed.
class Replacement final : public Fold {
 public:
  explicit Replacement(Mode mode) : mode_(mode) {}

  Partial empty() const override { return {}; }

  void add(Partial& partial, Ball term) const override {
    if (++partial[kTerms] > 2 && mode_ != Mode::Emulation) {
      const bool is_same = std::bit_cast<uint64_t>(term.mid) == std::bit_cast<uint64_t>(partial[kMid]);
      term.radius = is_same ? std::max(term.radius, partial[kRadius]) : kInfinity;
    }
    partial[kMid] = term.mid;
    partial[kRadius] = term.radius;
  }

  void merge(Partial& partial, const Partial& later) const override {
    if (later[kTerms] > 0) add(partial, finish(later));
  }

  Ball finish(const Partial& partial) const override { return {partial[kMid], partial[kRadius]}; }

 private:
  enum Field : size_t { kMid, kRadius, kTerms };

  Mode mode_;
};

Term replace_segments(const Term& data, const Term& positions, int64_t segments) {
  return fold_segments(data, positions, segments, std::make_unique<Replacement>(data.terms->mode()));
}

Term multiply_segments(const Term& data, const Term& positions, int64_t segments) {
  auto product = make_product(data.dtype(), data.terms->rounding("Mul", data.dtype()));
  return data.terms->flushed(fold_segments(data, positions, segments, std::move(product)));
}

template <Extreme which>
Term extreme_of_segments(const Term& data, const Term& positions, int64_t segments) {
  return fold_segments(data, positions, segments, make_extreme(data.dtype(), which));
}

// Indices [count, depth] name slices of the data's leading axes.
Term slice_positions(const Term& indices, int64_t depth, const Sizes& data) {
  const Term points = reshape(indices, {indices.size() / depth, depth});
  std::vector<Term> coordinates;
  coordinates.reserve(static_cast<size_t>(depth));
  for (int64_t axis = 0; axis < depth; ++axis) coordinates.push_back(slice(points, 1, {axis, 1, 1}));
  return reshape(positions_within(coordinates, Sizes(data.begin(), data.begin() + depth)), {points.shape[0]});
}

// As a matrix whose rows are the slices of the first `depth` axes.
Term as_slices(const Term& x, size_t depth) {
  return reshape(x, {count_between(x.shape, 0, depth), count_between(x.shape, depth, x.rank())});
}

void gather(Lowering& op) {
  const Term& data = op.input(0);
  const size_t axis = single_axis(op.attrs(), data.rank());
  const Sizes shape{count_between(data.shape, 0, axis), data.shape[axis],
                    count_between(data.shape, axis + 1, data.rank())};
  op.add_result(take(reshape(data, shape), positions_within({op.input(1)}, {data.shape[axis]})));
}

void gather_points(Lowering& op) {
  const int64_t depth = op.input(1).shape.back();
  const Term slices = as_slices(op.input(0), static_cast<size_t>(depth));
  op.add_result(take(reshape(slices, {1, slices.shape[0], slices.shape[1]}),
                     slice_positions(op.input(1), depth, op.input(0).shape)));
}

// Folds the data's own slice, and then each update for it.
template <Term (*fold)(const Term& data, const Term& positions, int64_t segments)>
void scatter(Lowering& op) {
  const int64_t depth = op.input(1).rank() == 1 ? 1 : op.input(1).shape.back();
  const Term slices = as_slices(op.input(0), static_cast<size_t>(depth));
  const Term positions = slice_positions(op.input(1), depth, op.input(0).shape);
  const Term updates = reshape(op.input(2), {positions.size(), slices.shape[1]});
  const int64_t count = slices.shape[0];
  op.add_result(fold(concat({slices, updates}, 0), concat({op.terms().counting(count), positions}, 0), count));
}

void segment_sum(Lowering& op) {
  const int64_t segments = op.attrs().integer("num_segments");
  op.add_result(
      sum_segments(as_slices(op.input(0), op.input(1).rank()), positions_within({op.input(1)}, {segments}), segments));
}

void one_hot(Lowering& op) {
  const Term& indices = op.input(0);
  const int64_t depth = op.attrs().integer("depth");
  const Term matrix = as_slices(indices, one_hot_axis(op.attrs(), indices.rank()));
  const Term hot = cast(reshape(matrix, {matrix.shape[0], 1, matrix.shape[1]}), DType::Int64);
  const Term is_hot = msref::apply(functions::kEqual, {hot, reshape(op.terms().counting(depth), {depth, 1})});
  op.add_result(select(is_hot, reshape(op.input(1), {}), reshape(op.input(2), {})));
}

const KernelFamily kIndexing{
    {"Gather", gather},
    {"GatherNd", gather_points},
    {"TensorScatterAdd", scatter<sum_segments>},
    {"TensorScatterUpdate", scatter<replace_segments>},
    {"TensorScatterMul", scatter<multiply_segments>},
    {"TensorScatterMax", scatter<extreme_of_segments<Extreme::Largest>>},
    {"TensorScatterMin", scatter<extreme_of_segments<Extreme::Smallest>>},
    {"UnsortedSegmentSum", segment_sum},
    {"OneHot", one_hot},
};

}  // namespace

Term positions_within(const std::vector<Term>& coordinates, const Sizes& sizes) {
  return coordinates[0].terms->elementwise(std::make_unique<Positions>(sizes), DType::Int64, coordinates);
}

Term take(const Term& data, const Term& positions) {
  const Sizes shape{data.shape[0], positions.size(), data.shape[2]};
  return data.terms->kernel(std::make_unique<Take>(data.shape[1], shape[1], shape[2]), data.dtype(), shape,
                            {data, positions});
}

Term fold_segments(const Term& data, const Term& positions, int64_t segments, std::unique_ptr<Fold> fold) {
  auto kernel = std::make_unique<FoldSegments>(std::move(fold), positions.size(), segments, data.shape[1]);
  return data.terms->kernel(std::move(kernel), data.dtype(), {segments, data.shape[1]}, {data, positions});
}

Term sum_segments(const Term& data, const Term& positions, int64_t segments) {
  auto sum = make_sum(data.dtype(), data.dtype(), data.terms->rounding("Add", data.dtype()));
  return data.terms->flushed(fold_segments(data, positions, segments, std::move(sum)));
}

}  // namespace msref
