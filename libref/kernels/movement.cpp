#include "libref/kernels/movement.h"

#include <algorithm>

#include "libref/exec/cursor.h"
#include "libref/exec/parallel.h"
#include "libref/kernels/lowering.h"

namespace msref {
namespace {

using msconv::kFractalSide;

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
    for (size_t visited = 0; visited < operands.size() && position < begin + count; ++visited) {
      const int64_t first = elements_before(position, part);
      const int64_t size = elements_before(begin + count, part) - first;
      const Tile tile = operands[part].read(first, size);
      const int64_t part_width = starts_[part + 1] - starts_[part];
      const int64_t first_piece = part_width - first % part_width;
      int64_t target = position - begin;
      for (int64_t done = 0, piece = first_piece; done < size; done += piece, piece = part_width) {
        copy(tile, static_cast<size_t>(done), static_cast<size_t>(std::min(piece, size - done)), out.from(target));
        target += piece + width - part_width;
      }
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
  Term padded = x;
  for (size_t axis = x.rank(); axis-- > 0;) {
    if (before[axis] == 0 && after[axis] == 0) continue;
    const auto border = [&](int64_t width) {
      Sizes shape = padded.shape;
      shape[axis] = width;
      return broadcast(reshape(fill, {}), shape);
    };
    padded = concat({border(before[axis]), padded, border(after[axis])}, axis);
  }
  return padded;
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
