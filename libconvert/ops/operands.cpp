#include "libconvert/ops/operands.h"

#include <algorithm>

#include "libconvert/ir/dim_expr.h"
#include "libconvert/ops/geometry.h"

namespace msconv::operands {
namespace {

const Rule kTypeAllowed{"operand.dtype.unsupported", Basis::Mathematics,
                        "An operand has a type for which its operator is defined."};
const Rule kTypeShared{"operand.dtype.mismatch", Basis::Format,
                       "Operands that are combined have one type; nothing is promoted."};
const Rule kRank{"operand.rank", Basis::Mathematics, "An operand has a rank that its operator takes."};
const Rule kBroadcast{"broadcast.mismatch", Basis::Mathematics,
                      "Counted from the last axis, sizes that broadcast are equal, or the one that stretches is 1."};
const Rule kResultStated{"result.undeclared", Basis::Format,
                         "Where the settings leave a result's type or shape open, output_desc states it."};
const Rule kTiledShape{"layout.fractal-nz.shape", Basis::Format,
                       "A FRACTAL_NZ matrix has four or more axes, and the last two are 16."};
const Rule kManyUnknowns{"broadcast.dynamic.many", Basis::Format,
                         "Once eight dynamic sizes have met on one axis, later ones are checked only for values that "
                         "do not stretch it."};

// A maximum that listed every size of a long chain would make checking take cubic time.
Dim larger_of(Call& call, const Dim& a, const Dim& b) {
  constexpr size_t kMostOperands = 8;
  Dim both = max(a, b);
  const Factor* maximum = as_factor(both);
  if (maximum == nullptr || maximum->operands.size() <= kMostOperands) return both;
  const bool is_a_wider = a.to_string().size() >= b.to_string().size();
  const Dim& kept = is_a_wider ? a : b;
  const Dim& other = is_a_wider ? b : a;
  expect(call, at_most(other, kept), kManyUnknowns,
         "over {} dynamic sizes meet on one axis, so until they are fixed {} is taken to be at most {}", kMostOperands,
         other, kept);
  return kept;
}

}  // namespace

OpDef primitive(std::string_view name, Arity inputs, void (*infer)(Call&), std::string_view summary,
                std::vector<Setting> settings) {
  return {.name = name,
          .inputs = inputs,
          .settings = std::move(settings),
          .infer = infer,
          .is_primitive = true,
          .summary = summary};
}

OpDef also_called(OpDef def, std::vector<std::string_view> aliases) {
  def.aliases = std::move(aliases);
  return def;
}

void expect_type(Call& call, size_t position, const TypeSet& allowed) {
  const DType type = call.input(position).dtype;
  expect(call, allowed.contains(type), kTypeAllowed, "input {} is {}; it must be {}", position, type,
         allowed.description);
}

bool expect_same_type(Call& call, size_t position, size_t other) {
  const DType type = call.input(position).dtype;
  const DType wanted = call.input(other).dtype;
  return expect(call, type == wanted, kTypeShared, "input {} is {}; it must be {} like input {}, or be cast first",
                position, type, wanted, other);
}

DType shared_type(Call& call, const TypeSet& allowed, size_t first, size_t end) {
  expect_type(call, first, allowed);
  const DType type = call.input(first).dtype;
  if (!allowed.contains(type)) return type;
  for (size_t position = first + 1; position < end; ++position) {
    if (!expect_same_type(call, position, first)) break;
  }
  return type;
}

void insist_on_rank(const Call& call, size_t position, size_t least, size_t most) {
  const Shape& shape = call.input(position).shape;
  if (shape.size() >= least && shape.size() <= most) return;
  const std::string upwards = most == Arity::kAny ? " or more" : most == least ? "" : " to " + std::to_string(most);
  insist(call, false, kRank, "input {} is {}, of rank {}; its rank must be {}{}", position, shape, shape.size(), least,
         upwards);
}

Dim better_known(const Dim& a, const Dim& b) { return b.is_static() && !a.is_static() ? b : a; }

bool expect_shape(Call& call, const Shape& found, const Shape& wanted, const Rule& rule, std::string_view what) {
  const Shape left = at_least_1d(found);
  const Shape right = at_least_1d(wanted);
  bool holds = expect(call, left.size() == right.size(), rule, "{} is {}; it must be {}", what, found, wanted);
  for (size_t axis = 0; holds && axis < left.size(); ++axis) {
    holds = expect(call, equal(left[axis], right[axis]), rule, "{} is {}; it must be {}", what, found, wanted);
  }
  return holds;
}

Shape broadcast_together(Call& call, const Shape& a, const Shape& b) {
  Shape result = a.size() >= b.size() ? a : b;
  for (size_t back = 1; back <= std::min(a.size(), b.size()); ++back) {
    const Dim& x = a[a.size() - back];
    const Dim& y = b[b.size() - back];
    if (!expect(call, broadcasts(x, y), kBroadcast,
                "{} meets {}, so the sizes {} and {} must be equal, or one must be 1", a, b, x, y)) {
      break;
    }
    Dim& size = result[result.size() - back];
    if (x == 1 || y == 1) {
      size = x == 1 ? y : x;
    } else {
      size = x.is_static() || y.is_static() ? better_known(x, y) : larger_of(call, x, y);
    }
  }
  return result;
}

void expect_broadcasts_to(Call& call, const Shape& from, const Shape& to) {
  const Shape target = at_least_1d(to);
  bool holds = expect(call, from.size() <= target.size(), kBroadcast,
                      "{} is stretched to {}, so it must have at most {} axes", from, to, target.size());
  for (size_t back = 1; holds && back <= from.size(); ++back) {
    const Dim& size = from[from.size() - back];
    const Dim& wanted = target[target.size() - back];
    if (size == 1) continue;
    const bool is_exact = size.is_static() || wanted == 1;
    const auto claim = [&](const Claim& stated) {
      return expect(call, stated, kBroadcast, "{} is stretched to {}, so the size {} must be {} or 1", from, to, size,
                    wanted);
    };
    holds = claim(is_exact ? equal(size, wanted) : broadcasts(size, wanted));
    if (holds && !is_exact && !wanted.is_static()) holds = claim(at_most(size, wanted));
  }
}

Shape at_least_1d(Shape shape) {
  if (shape.empty()) shape.emplace_back(1);
  return shape;
}

Shape result_shape(const Call& call, Shape shape) {
  return call.graph().is_single_op || call.graph().is_model() ? std::move(shape) : at_least_1d(std::move(shape));
}

std::string stated_layout(const Call& call, std::string_view otherwise) {
  const TensorType* declared = call.declared(0);
  return declared != nullptr ? declared->layout : std::string(otherwise);
}

const TensorType& stated_result(const Call& call, std::string_view missing) {
  const TensorType* declared = call.declared(0);
  insist(call, declared != nullptr, kResultStated, "{}, so output_desc must state the result", missing);
  return *declared;
}

Shape tiled_shape(const Shape& matrices) {
  const size_t rows = matrices.size() - 2;
  return joined(axes_between(matrices, 0, rows), {ceil_div(matrices.back(), kFractalSide),
                                                  ceil_div(matrices[rows], kFractalSide), kFractalSide, kFractalSide});
}

Shape untiled_shape(Call& call, const Shape& stored) {
  const size_t rank = stored.size();
  insist(call, rank >= 4, kTiledShape, "a FRACTAL_NZ operand is {}; it must be [...,N/16,M/16,16,16]", stored);
  const Shape outer = axes_between(stored, 0, rank - 2);
  expect_shape(call, stored, joined(outer, {kFractalSide, kFractalSide}), kTiledShape, "a FRACTAL_NZ operand");
  return joined(axes_between(stored, 0, rank - 4), {stored[rank - 3] * kFractalSide, stored[rank - 4] * kFractalSide});
}

Shape axes_between(const Shape& shape, size_t begin, size_t end) {
  return {shape.begin() + static_cast<ptrdiff_t>(begin), shape.begin() + static_cast<ptrdiff_t>(end)};
}

Shape joined(Shape front, const Shape& back) {
  front.insert(front.end(), back.begin(), back.end());
  return front;
}

}  // namespace msconv::operands
