#include "libref/kernels/movement.h"

#include <algorithm>
#include <numeric>

#include "libref/exec/cursor.h"
#include "libref/exec/parallel.h"
#include "libref/kernels/lowering.h"

namespace msref {
namespace {

using msconv::kFractalSide;

// A border is often too narrow to be worth a call.
void copy_piece(const double* from, int64_t count, double* to) {
  if (count > 3) {
    std::copy_n(from, count, to);
    return;
  }
  to[0] = from[0];
  to[count / 2] = from[count / 2];
  to[count - 1] = from[count - 1];
}

// Each row of the result is a row of each operand in turn.
class Concat final : public Kernel {
 public:
  // `starts` has the first column of each operand, and then the width of a row.
  explicit Concat(Sizes starts) : starts_(std::move(starts)) {}

  int64_t chunk() const override { return 1; }
  bool reads_in_order() const override { return true; }

  void compute(int64_t begin, int64_t count, Operands& operands, Balls out) const override {
    const int64_t width = starts_.back();
    // Walking one row's length meets every operand that the range touches, each at its first piece.
    const auto after = std::upper_bound(starts_.begin(), starts_.end(), begin % width);
    auto part = static_cast<size_t>(after - starts_.begin()) - 1;
    int64_t position = begin;
    std::fill_n(out.radius, count, 0.0);
    for (size_t visited = 0; visited < operands.size() && position < begin + count; ++visited) {
      const int64_t first = elements_before(position, part);
      const int64_t size = elements_before(begin + count, part) - first;
      const Tile tile = operands[part].read(first, size);
      const int64_t part_width = starts_[part + 1] - starts_[part];
      const int64_t first_piece = part_width - first % part_width;
      const auto interleave = [&](const double* from, double* to) {
        int64_t target = position - begin;
        for (int64_t done = 0, piece = first_piece; done < size; done += piece, piece = part_width) {
          copy_piece(from + done, std::min(piece, size - done), to + target);
          target += piece + width - part_width;
        }
      };
      interleave(tile.mid, out.mid);
      if (tile.radius != zero_radii()) interleave(tile.radius, out.radius);
      position += first_piece;
      part = (part + 1) % operands.size();
    }
  }

 private:
  // How many elements of an operand come before a position of the result.
  int64_t elements_before(int64_t position, size_t part) const {
    const int64_t part_width = starts_[part + 1] - starts_[part];
    return position / starts_.back() * part_width +
           std::clamp<int64_t>(position % starts_.back() - starts_[part], 0, part_width);
  }

  Sizes starts_;
};

// Operand 0 within a border of operand 1, which has one element.
class Pad final : public Kernel {
 public:
  Pad(const Sizes& data, const Sizes& before, const Sizes& padded)
      : data_(data), before_(before), data_pitches_(pitches_of(data)), pitches_(pitches_of(padded)) {
    places_ = Strided(data, pitches_, std::inner_product(before.begin(), before.end(), pitches_.begin(), int64_t{0}));
  }

  int64_t chunk() const override { return 1; }
  bool reads_in_order() const override { return true; }

  void compute(int64_t begin, int64_t count, Operands& operands, Balls out) const override {
    const Ball fill = operands[1].read(0, 1)[0];
    std::fill_n(out.mid, count, fill.mid);
    std::fill_n(out.radius, count, fill.radius);
    const int64_t first = data_before(begin);
    const int64_t size = data_before(begin + count) - first;
    if (size == 0) return;
    const Tile tile = operands[0].read(first, size);
    thread_local Region runs;  // No other kernel runs while it is in use.
    places_.map({{first, 1, size}}, runs);
    spread(tile.mid, runs, begin, out.mid);
    if (tile.radius != zero_radii() || fill.radius != 0) spread(tile.radius, runs, begin, out.radius);
  }

 private:
  static void spread(const double* next, const Region& runs, int64_t begin, double* out) {
    for (const Run run : runs) {
      double* first = out + (run.start - begin);
      if (run.step == 1) {
        std::copy_n(next, run.count, first);
      } else {
        for (int64_t i = 0; i < run.count; ++i) first[i * run.step] = next[i];
      }
      next += run.count;
    }
  }

  // How many elements of the data come before a position of the result.
  int64_t data_before(int64_t position) const {
    int64_t count = 0;
    for (size_t axis = 0; axis < data_.size(); ++axis) {
      const int64_t index = position / pitches_[axis] - before_[axis];
      count += std::clamp<int64_t>(index, 0, data_[axis]) * data_pitches_[axis];
      if (index < 0 || index >= data_[axis]) break;
      position %= pitches_[axis];
    }
    return count;
  }

  Sizes data_;
  Sizes before_;
  Sizes data_pitches_;
  Sizes pitches_;
  Strided places_;  // Of the data in the result.
};

void pass_on(Lowering& op) { op.add_result(op.input(0)); }
void broadcast_to(Lowering& op) { op.add_result(broadcast(op.input(0), op.result_shape())); }

void permute(Lowering& op) { op.add_result(transpose(op.input(0), permutation(op.attrs(), op.input(0).rank()))); }

void repeat(Lowering& op) {
  const Term& x = op.input(0);
  const Sizes multiples = tile_multiples(op.attrs(), x.rank());
  const size_t added = multiples.size() - x.rank();
  Sizes once;
  Sizes repeated;
  for (size_t axis = 0; axis < multiples.size(); ++axis) {
    const int64_t size = axis < added ? 1 : x.shape[axis - added];
    once.insert(once.end(), {1, size});
    repeated.insert(repeated.end(), {multiples[axis], size});
  }
  op.add_result(broadcast(reshape(x, once), repeated));
}

void join(Lowering& op) {
  std::vector<Term> parts;
  parts.reserve(op.input_count());
  for (size_t i = 0; i < op.input_count(); ++i) parts.push_back(op.input(i));
  op.add_result(concat(parts, single_axis(op.attrs(), parts[0].rank())));
}

void split(Lowering& op) {
  const size_t axis = single_axis(op.attrs(), op.input(0).rank());
  int64_t begin = 0;
  for (size_t i = 0; i < op.result_count(); ++i) {
    const Sizes shape = op.result_shape(i);
    const int64_t length = shape.empty() ? 1 : shape[axis];
    op.add_result(slice(op.input(0), axis, {begin, 1, length}));
    begin += length;
  }
}

void strided_slice(Lowering& op) { op.add_result(slice(op.input(0), slice_per_axis(op.attrs(), op.input(0).shape))); }

void pad_with_value(Lowering& op) {
  const double value = op.is_imaginary_part() ? 0 : op.attrs().number("pad_val", 0);
  const Term fill = op.terms().filled(op.result_dtype(), value);
  op.add_result(pad(op.input(0), op.attrs().integers("head"), op.attrs().integers("tail"), fill));
}

void unpad(Lowering& op) { op.add_result(crop(op.input(0), op.result_shape())); }

void change_layout(Lowering& op) {
  const bool tiles = op.attrs().text("dst_format") == msconv::kFractalNz;
  op.add_result(tiles ? to_fractals(op.input(0)) : crop(from_fractals(op.input(0)), op.result_shape()));
}

// A fake result may be declared with one element, and then holds nothing of meaning.
void assign_and_give(Lowering& op, const Term& result) {
  op.overwrite(broadcast(op.input(1), op.input(0).shape));
  const Sizes shape = op.result_shape();
  const bool is_placeholder = msconv::element_count(shape) == 1 && result.size() != 1;
  op.add_result(is_placeholder ? op.terms().filled(result.dtype(), 0, shape) : broadcast(result, shape));
}

const KernelFamily kMovement{
    {"Reshape", pass_on},
    {"EquivFormat", pass_on},
    {"BroadcastTo", broadcast_to},
    {"Transpose", permute},
    {"Tile", repeat},
    {"Concat", join},
    {"Split", split},
    {"StridedSlice", strided_slice},
    {"PadAkg", pad_with_value},
    {"UnPadAkg", unpad},
    {"TransData", change_layout},
    {"Assign", [](Lowering& op) { assign_and_give(op, op.input(1)); }},
    {"InplaceAssign", [](Lowering& op) { assign_and_give(op, op.input(2)); }},
};

}  // namespace

Term concat(const std::vector<Term>& parts, size_t axis) {
  Sizes shape = parts[0].shape;
  shape[axis] = 0;
  Sizes starts{0};
  std::vector<Term> operands;
  for (const Term& part : parts) {
    shape[axis] += part.shape[axis];
    if (part.size() == 0) continue;
    starts.push_back(starts.back() + count_between(part.shape, axis, part.rank()));
    operands.push_back(part);
  }
  if (operands.size() == 1) return operands[0];
  return parts[0].terms->kernel(std::make_unique<Concat>(std::move(starts)), parts[0].dtype(), shape, operands);
}

Term pad(const Term& x, const Sizes& before, const Sizes& after, const Term& fill) {
  Sizes shape = x.shape;
  for (size_t axis = 0; axis < shape.size(); ++axis) shape[axis] += before[axis] + after[axis];
  if (shape == x.shape) return x;
  if (x.size() == 0) return broadcast(reshape(fill, {}), shape);
  return x.terms->kernel(std::make_unique<Pad>(x.shape, before, shape), x.dtype(), shape, {x, fill});
}

Term to_fractals(const Term& matrices) {
  const size_t batch_rank = matrices.rank() - 2;
  const int64_t rows = divide_up(matrices.shape[batch_rank], kFractalSide);
  const int64_t columns = divide_up(matrices.shape.back(), kFractalSide);
  Sizes after(batch_rank, 0);
  after.insert(after.end(),
               {rows * kFractalSide - matrices.shape[batch_rank], columns * kFractalSide - matrices.shape.back()});
  const Term whole = pad(matrices, Sizes(after.size(), 0), after, matrices.terms->filled(matrices.dtype(), 0));

  const int64_t batch = count_between(matrices.shape, 0, batch_rank);
  Sizes shape = matrices.shape;
  shape.resize(batch_rank);
  shape.insert(shape.end(), {columns, rows, kFractalSide, kFractalSide});
  return reshape(transpose(reshape(whole, {batch, rows * kFractalSide, columns, kFractalSide}), {0, 2, 1, 3}), shape);
}

Term from_fractals(const Term& fractals) {
  const size_t batch_rank = fractals.rank() - 4;
  const int64_t batch = count_between(fractals.shape, 0, batch_rank);
  const int64_t strips = fractals.shape[batch_rank];
  const int64_t rows = count_between(fractals.shape, batch_rank + 1, batch_rank + 3);
  Sizes shape = fractals.shape;
  shape.resize(batch_rank);
  shape.insert(shape.end(), {rows, strips * fractals.shape.back()});
  return reshape(transpose(reshape(fractals, {batch, strips, rows, fractals.shape.back()}), {0, 2, 1, 3}), shape);
}

}  // namespace msref
