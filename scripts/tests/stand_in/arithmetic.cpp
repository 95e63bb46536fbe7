// The stand-in's operators that compute.
#include <algorithm>
#include <cmath>

#include "scripts/tests/stand_in/state.h"

namespace stand_in {
namespace {

using Unary = Real (*)(Real);
using Binary = Real (*)(Real, Real);
constexpr int kSame = -1;
constexpr int kNchw = 0;
constexpr int kNhwc = 1;
constexpr int kNdhwc = 27;
constexpr int kNcdhw = 30;

Array mapped(const Operation& op, int type, const std::function<Number(Number)>& function) {
  Array result{type == kSame ? op.inputs[0].type : type, op.inputs[0].shape, op.inputs[0].values};
  for (Number& value : result.values) value = function(value);
  return result;
}

Array zipped(const Operation& op, int type, const std::function<Number(Number, Number)>& function) {
  const Array& a = op.inputs[0];
  const Array& b = op.inputs[1];
  return tabulate(type == kSame ? a.type : type, broadcast(a.shape, b.shape),
                  [&](const Shape& place) { return function(a.at(place), b.at(place)); });
}

Operator unary(Unary function, int type = kSame) {
  return {"T", [=](const Operation& op) { return mapped(op, type, [=](Number x) { return function(x.real()); }); }};
}

Operator binary(Binary function, int type = kSame) {
  return {"TT", [=](const Operation& op) {
            return zipped(op, type, [=](Number a, Number b) { return function(a.real(), b.real()); });
          }};
}

// Integers wrap around. A real number stays real, or infinity times 0i would be NaN.
template <typename Function>
Number in_kind(int type, Number a, Number b) {
  if (is_integer(type)) return Real(Function()(wrapped(a.real()), wrapped(b.real())));
  return is_complex(type) ? Function()(a, b) : Number(Function()(a.real(), b.real()));
}

Real larger(Real a, Real b) { return std::isnan(a) || a > b ? a : b; }
Real smaller(Real a, Real b) { return std::isnan(a) || a < b ? a : b; }

Real floor_mod(Real a, Real b) {
  const Real rest = std::fmod(a, b);
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

using Join = Number (*)(int type, Number, Number);
constexpr Join kPlus = in_kind<std::plus<>>;
constexpr Join kTimes = in_kind<std::multiplies<>>;
Number most(int /*type*/, Number a, Number b) { return larger(a.real(), b.real()); }
Number least(int /*type*/, Number a, Number b) { return smaller(a.real(), b.real()); }

Number divided(int type, Number a, Number b) {
  if (is_integer(type)) a -= std::fmod(a.real(), b.real());
  return is_complex(type) ? a / b : Number(a.real() / b.real());
}

Number floor_divided(int type, Number a, Number b) {
  if (is_integer(type)) a -= floor_mod(a.real(), b.real());
  return std::floor(a.real() / b.real());
}

Number raised(int type, Number a, Number b) {
  if (!is_integer(type) || b.real() < 0) return std::pow(a.real(), b.real());
  Number power = 1;
  for (uint64_t left = wrapped(b.real()); left > 0; left /= 2, a = kTimes(type, a, a)) {
    if (left % 2 == 1) power = kTimes(type, power, a);
  }
  return power;
}

Operator joining(Join join) {
  return {"TT", [=](const Operation& op) {
            return zipped(op, kSame, [&](Number a, Number b) { return join(op.inputs[0].type, a, b); });
          }};
}

Operator bitwise(uint64_t (*function)(uint64_t, uint64_t)) {
  return {"TT", [=](const Operation& op) {
            return zipped(op, kSame,
                          [=](Number a, Number b) { return Real(function(wrapped(a.real()), wrapped(b.real()))); });
          }};
}

Operator equality(bool wanted) {
  return {"TT", [=](const Operation& op) {
            return zipped(op, kBool, [=](Number a, Number b) { return Real((a == b) == wanted); });
          }};
}

Operator converting(const char* attr, const char* attr_type, Number (*function)(Number)) {
  return {"T", [=](const Operation& op) { return mapped(op, static_cast<int>(op.scalar(attr, attr_type)), function); }};
}

Array add_many(const Operation& op) {
  require(op.scalar("N", "Int") == std::ssize(op.inputs), "N counts the inputs", 100023);
  Array sum = op.inputs[0];
  for (size_t i = 1; i < op.inputs.size(); ++i) {
    require(op.inputs[i].shape == sum.shape, "AddN's inputs have one shape", 100021);
    for (size_t j = 0; j < sum.values.size(); ++j)
      sum.values[j] = kPlus(sum.type, sum.values[j], op.inputs[i].values[j]);
  }
  return sum;
}

Array select(const Operation& op) {
  const std::vector<Array>& in = op.inputs;
  return tabulate(in[1].type, broadcast(broadcast(in[0].shape, in[1].shape), in[2].shape),
                  [&](const Shape& place) { return in[in[0].at(place).real() != 0 ? 1 : 2].at(place); });
}

Operator reduction(Join join, Real start, const char* ports = "Tc") {
  return {ports, [=](const Operation& op) {
            const Array& x = op.inputs[0];
            require(!op.inputs[1].values.empty(), "the axes of a reduction are spelled out", 100021);
            Shape kept = x.shape;
            for (const int64_t axis : op.inputs[1].integers()) kept[op.axis(axis)] = -1;
            Shape dropped = kept;
            std::erase(dropped, -1);
            std::replace(kept.begin(), kept.end(), -1, 1);
            Array result = tabulate(x.type, kept, [=](const Shape&) { return start; });
            for_places(x.shape,
                       [&](const Shape& place) { result.at(place) = join(x.type, result.at(place), x.at(place)); });
            if (op.scalar("keep_dims", "Bool", 0) == 0) result.shape = dropped;
            return result;
          }};
}

Operator search(Real sign) {
  return {"Tc", [=](const Operation& op) {
            const Array& x = op.inputs[0];
            const size_t axis = op.axis(op.inputs[1].integers().at(0));
            const auto type = static_cast<int>(op.scalar("dtype", "DataType", kInt64));
            return tabulate(type, part(x.shape, 0, axis) + part(x.shape, axis + 1), [&](const Shape& place) {
              const auto at = [&](int64_t i) {
                return sign * x.at(part(place, 0, axis) + Shape{i} + part(place, axis)).real();
              };
              int64_t best = 0;
              for (int64_t i = 1; i < x.shape[axis]; ++i) {
                if (!std::isnan(at(best)) && !(at(i) <= at(best))) best = i;
              }
              return Real(best);
            });
          }};
}

Operator scan(Join join, Real start) {
  return {"Tc", [=](const Operation& op) {
            const Array& x = op.inputs[0];
            const size_t axis = op.axis(op.inputs[1].integers().at(0));
            const bool is_reversed = op.scalar("reverse", "Bool", 0) != 0;
            const bool is_exclusive = op.scalar("exclusive", "Bool", 0) != 0;
            Array totals = tabulate(x.type, part(x.shape, 0, axis) + Shape{1} + part(x.shape, axis + 1),
                                    [=](const Shape&) { return start; });
            Array result = x;
            for_places(x.shape, [&](Shape place) {
              if (is_reversed) place[axis] = x.shape[axis] - 1 - place[axis];
              const Number before = totals.at(place);
              totals.at(place) = join(x.type, before, x.at(place));
              result.at(place) = is_exclusive ? before : totals.at(place);
            });
            return result;
          }};
}

Operator product(const char* ports, bool is_batched) {
  return {ports, [=](const Operation& op) {
            const Array& a = op.inputs[0];
            const Array& b = op.inputs[1];
            require(a.shape.size() >= 2 && b.shape.size() >= 2 && (is_batched || a.shape.size() + b.shape.size() == 4),
                    "a product's operands are matrices", 100021);
            const bool flips_a = op.scalar(is_batched ? "adj_x1" : "transpose_x1", "Bool", 0) != 0;
            const bool flips_b = op.scalar(is_batched ? "adj_x2" : "transpose_x2", "Bool", 0) != 0;
            const auto side = [](const Array& x, bool is_last) { return x.shape[x.shape.size() - (is_last ? 1 : 2)]; };
            const int64_t depth = side(a, !flips_a);
            require(depth == side(b, flips_b), "a product's inner sizes agree", 100021);
            const Shape batch = broadcast(part(a.shape, 0, a.shape.size() - 2), part(b.shape, 0, b.shape.size() - 2));
            const size_t row = batch.size();
            return tabulate(op.result_type, batch + Shape{side(a, flips_a), side(b, !flips_b)},
                            [&](const Shape& place) {
                              Shape left = place;
                              Shape right = place;
                              if (flips_a) left[row + 1] = place[row];
                              if (flips_b) right[row] = place[row + 1];
                              Number sum = op.inputs.size() > 2 ? op.inputs[2].at(place) : 0;
                              for (int64_t k = 0; k < depth; ++k) {
                                left[flips_a ? row : row + 1] = right[flips_b ? row + 1 : row] = k;
                                sum = kPlus(a.type, sum, kTimes(a.type, a.at(left), b.at(right)));
                              }
                              return sum;
                            });
          }};
}

// Windows that slide over the spatial axes. Each list has an entry for every axis of the tensor.
struct Windows {
  Windows(const Operation& op, const char* default_format) : input(op.inputs[0].shape), dilations(input.size(), 1) {
    const std::string format = op.text("data_format", default_format);
    const std::map<std::string, int> numbers{{"NCHW", kNchw}, {"NHWC", kNhwc}, {"NDHWC", kNdhwc}, {"NCDHW", kNcdhw}};
    require(numbers.contains(format) && numbers.at(format) == op.format && format.size() == input.size(),
            "an image has the format that data_format names", 100027);
    channels = format.find('C');
    first = channels == 1 ? 2 : 1;
    strides = op.integers("strides");
    pads = op.integers("pads", Shape(2 * spatial_rank(), 0));
    require(strides.size() == input.size() && pads.size() == 2 * spatial_rank(), "a list has its full length", 100023);
  }

  size_t spatial_rank() const { return input.size() - 2; }

  void pad_as_same() {
    for (size_t i = 0, axis = first; i < spatial_rank(); ++i, ++axis) {
      const int64_t last_start = (input[axis] - 1) / strides[axis] * strides[axis];
      const int64_t total = std::max<int64_t>(last_start + taps[axis] - input[axis], 0);
      pads[2 * i] = total / 2;
      pads[2 * i + 1] = total - total / 2;
    }
  }

  Shape result() const {
    Shape shape = input;
    for (size_t i = 0, axis = first; i < spatial_rank(); ++i, ++axis) {
      const int64_t reach = (taps[axis] - 1) * dilations[axis] + 1;
      shape[axis] = (input[axis] + pads[2 * i] + pads[2 * i + 1] - reach) / strides[axis] + 1;
    }
    return shape;
  }

  // Visits each tap that holds data, with its place in the input.
  void for_taps(const Shape& place, const std::function<void(const Shape&, Shape)>& visit) const {
    for_places(taps, [&](const Shape& tap) {
      Shape source = place;
      for (size_t i = 0, axis = first; i < spatial_rank(); ++i, ++axis) {
        source[axis] = place[axis] * strides[axis] - pads[2 * i] + tap[axis] * dilations[axis];
        if (source[axis] < 0 || source[axis] >= input[axis]) return;
      }
      visit(tap, source);
    });
  }

  Shape input;
  Shape dilations;
  Shape taps;
  Shape strides;
  Shape pads;
  size_t channels = 1;
  size_t first = 2;
};

Array convolve(const Operation& op) {
  const Array& x = op.inputs[0];
  const Array& weights = op.inputs[1];
  Windows windows(op, "NHWC");
  windows.dilations = op.integers("dilations", windows.dilations);
  windows.taps = Shape{1} + part(weights.shape, 1);
  const size_t c = windows.channels;
  const int64_t groups = op.scalar("groups", "Int", 1);
  require(weights.shape[c] * groups == x.shape[c], "the weights cover the channels", 100021);
  Shape shape = windows.result();
  shape[c] = weights.shape[0];
  return tabulate(op.result_type, shape, [&](const Shape& place) {
    Number sum = op.inputs.size() > 2 ? op.inputs[2].at({place[c]}) : 0;
    windows.for_taps(place, [&](Shape tap, Shape source) {
      source[c] = place[c] / (shape[c] / groups) * weights.shape[c] + tap[c];
      tap[0] = place[c];
      sum = kPlus(x.type, sum, kTimes(x.type, x.at(source), weights.at(tap)));
    });
    return sum;
  });
}

Operator pooling(bool is_mean, const char* default_format) {
  return {"T", [=](const Operation& op) {
            const Array& x = op.inputs[0];
            Windows windows(op, default_format);
            windows.taps = op.integers("ksize");
            windows.dilations = op.integers("dilation", windows.dilations);
            if (op.text("padding", "") == "SAME") windows.pad_as_same();
            const bool counts_padding = op.type == "AvgPool3D" ? op.scalar("count_include_pad", "Bool", 1) != 0
                                                               : op.scalar("exclusive", "Bool", 1) == 0;
            const int64_t divisor = op.scalar("divisor_override", "Int", 0);
            return tabulate(x.type, windows.result(), [&](const Shape& place) {
              Number total = is_mean ? 0 : -HUGE_VALL;
              int64_t count = 0;
              windows.for_taps(place, [&](const Shape&, const Shape& source) {
                total = (is_mean ? kPlus : most)(x.type, total, x.at(source));
                ++count;
              });
              if (counts_padding) count = count_of(windows.taps);
              return is_mean ? total / Real(divisor != 0 ? divisor : count) : total;
            });
          }};
}

Array adaptive_mean(const Operation& op) {
  const Array& x = op.inputs[0];
  const Shape size = op.integers("output_size");
  return tabulate(x.type, part(x.shape, 0, 2) + size, [&](const Shape& place) {
    Shape begin = place;
    Shape cells(4, 1);
    for (const size_t axis : {2, 3}) {
      begin[axis] = place[axis] * x.shape[axis] / size[axis - 2];
      cells[axis] = ((place[axis] + 1) * x.shape[axis] + size[axis - 2] - 1) / size[axis - 2] - begin[axis];
    }
    Number sum = 0;
    for_places(cells,
               [&](const Shape& cell) { sum += x.at({begin[0], begin[1], begin[2] + cell[2], begin[3] + cell[3]}); });
    return sum / Real(count_of(cells));
  });
}

}  // namespace

Operators arithmetic_operators() {
  return {
      {"Add", joining(kPlus)},
      {"Sub", joining(in_kind<std::minus<>>)},
      {"Mul", joining(kTimes)},
      {"RealDiv", joining(divided)},
      {"Div", joining(divided)},
      {"FloorDiv", joining(floor_divided)},
      {"Mod", binary(fmodl)},
      {"FloorMod", binary(floor_mod)},
      {"Pow", joining(raised)},
      {"Maximum", binary(larger)},
      {"Minimum", binary(smaller)},
      {"Atan2", binary(atan2l)},
      {"Equal", equality(true)},
      {"NotEqual", equality(false)},
      {"Greater", binary([](Real a, Real b) { return Real(a > b); }, kBool)},
      {"GreaterEqual", binary([](Real a, Real b) { return Real(a >= b); }, kBool)},
      {"Less", binary([](Real a, Real b) { return Real(a < b); }, kBool)},
      {"LessEqual", binary([](Real a, Real b) { return Real(a <= b); }, kBool)},
      {"LogicalAnd", binary(smaller)},
      {"LogicalOr", binary(larger)},
      {"LogicalNot", unary([](Real x) { return 1 - x; })},
      {"Neg", {"T", [](const Operation& op) { return mapped(op, kSame, std::negate<>()); }}},
      {"Abs", unary(fabsl)},
      {"Sign", unary([](Real x) { return x > 0 || x < 0 ? std::copysign(1.0L, x) : x; })},
      {"Reciprocal", unary([](Real x) { return 1 / x; })},
      {"Sqrt", unary(sqrtl)},
      {"Rsqrt", unary([](Real x) { return 1 / std::sqrt(x); })},
      {"Exp", unary(expl)},
      {"Expm1", unary(expm1l)},
      {"Log", unary(logl)},
      {"Tanh", unary(tanhl)},
      {"Erf", unary(erfl)},
      {"Sin", unary(sinl)},
      {"Cos", unary(cosl)},
      {"Asin", unary(asinl)},
      {"Acos", unary(acosl)},
      {"Atan", unary(atanl)},
      {"Asinh", unary(asinhl)},
      {"Acosh", unary(acoshl)},
      {"Atanh", unary(atanhl)},
      {"Tan", unary(tanl)},
      {"Log1p", unary(log1pl)},
      {"BitwiseAnd", bitwise([](uint64_t a, uint64_t b) { return a & b; })},
      {"BitwiseOr", bitwise([](uint64_t a, uint64_t b) { return a | b; })},
      {"BitwiseXor", bitwise([](uint64_t a, uint64_t b) { return a ^ b; })},
      {"LeftShift", bitwise([](uint64_t a, uint64_t b) { return a << b % 64; })},
      {"RightShift", binary([](Real a, Real b) { return std::floor(a / std::exp2(b)); })},
      {"Invert", unary([](Real x) { return Real(~wrapped(x)); })},
      {"Floor", unary(floorl)},
      {"Ceil", unary(ceill)},
      {"Trunc", unary(truncl)},
      {"Round", unary(nearbyintl)},
      {"IsNan", unary([](Real x) { return Real(std::isnan(x)); }, kBool)},
      {"IsInf", unary([](Real x) { return Real(std::isinf(x)); }, kBool)},
      {"IsFinite", unary([](Real x) { return Real(std::isfinite(x)); }, kBool)},
      {"Cast", converting("dst_type", "Int", [](Number x) { return x; })},
      {"Real", converting("Tout", "Int", [](Number x) { return Number(x.real()); })},
      {"Imag", converting("Tout", "DataType", [](Number x) { return Number(x.imag()); })},
      {"ComplexAbs", converting("Tout", "DataType", [](Number x) { return Number(std::abs(x)); })},
      {"Complex",
       {"TT",
        [](const Operation& op) {
          return zipped(op, static_cast<int>(op.scalar("Tout", "Int")),
                        [](Number a, Number b) { return Number(a.real(), b.real()); });
        }}},
      {"AddN", {"*", add_many}},
      {"SelectV2", {"bTT", select}},
      {"ReduceSum", reduction(kPlus, 0)},
      {"ReduceProd", reduction(kTimes, 1)},
      {"ReduceMax", reduction(most, -HUGE_VALL)},
      {"ReduceMin", reduction(least, HUGE_VALL)},
      {"ReduceAll", reduction(least, 1, "bc")},
      {"ReduceAny", reduction(most, 0, "bc")},
      {"ArgMaxV2", search(1)},
      {"ArgMin", search(-1)},
      {"Cumsum", scan(kPlus, 0)},
      {"Cumprod", scan(kTimes, 1)},
      {"MatMul", product("TT?", false)},
      {"MatMulV2", product("TT?", false)},
      {"BatchMatMul", product("TT", true)},
      {"BatchMatMulV2", product("TT?", true)},
      {"Conv2D", {"TT?", convolve}},
      {"MaxPool", pooling(false, "NHWC")},
      {"AvgPool", pooling(true, "NHWC")},
      {"MaxPoolV3", pooling(false, "NCHW")},
      {"AvgPoolV2", pooling(true, "NCHW")},
      {"MaxPool3D", pooling(false, "NDHWC")},
      {"AvgPool3D", pooling(true, "NDHWC")},
      {"AdaptiveAvgPool2d", {"T", adaptive_mean}},
  };
}

}  // namespace stand_in
