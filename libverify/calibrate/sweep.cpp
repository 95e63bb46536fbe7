#include "libverify/calibrate/sweep.h"

#include <fmt/core.h>

#include <array>
#include <cmath>
#include <numbers>
#include <numeric>

#include "libconvert/support/json.h"
#include "libconvert/tensor/narrow_float.h"
#include "libref/ball/ball.h"
#include "libverify/inputs/draw.h"

namespace msverify {
namespace {

using msconv::DType;
using msconv::Json;
using msconv::Tensor;
using std::numbers::pi;

// Beyond this, many libraries give up on reducing the argument of a sine.
constexpr double kWaveReach = 100;
// Beyond this, a formula that squares its argument overflows in float32.
constexpr double kSquareReach = 0x1p63;

std::vector<double> landmarks_of(DType type) {
  const msconv::FloatFormat format = msconv::float_format(type);
  std::vector<double> values{msref::kNan};
  for (const double magnitude : {0.0, format.smallest_normal * format.epsilon, format.smallest_normal / 2,
                                 format.smallest_normal, 0.5, 1.0, 2.0, 3.0, format.largest, msref::kInfinity}) {
    values.insert(values.end(), {magnitude, -magnitude});
  }
  return values;
}

// `place` and `spread` are uniform from 0 to 1. The kinds take turns, so that each vector lane sees all of them.
double sample(int64_t kind, double place, double spread, const SweptFunction& function, SweptFunction::Span usual,
              DType type) {
  const msconv::FloatFormat format = msconv::float_format(type);
  const double sign = place < 0.5 ? -1 : 1;
  const double fraction = 1 + std::abs(2 * place - 1);
  const auto in_binades = [&](int lowest, int highest) {
    return sign * std::ldexp(fraction, lowest + static_cast<int>(spread * (highest - lowest + 1)));
  };
  if (kind == 0) return in_binades(std::ilogb(format.smallest_normal * format.epsilon), std::ilogb(format.largest));
  if (kind == 1) return in_binades(-8, 3);
  if (kind == 2) {
    const size_t pick = static_cast<size_t>(place * 0x1p20) % std::max<size_t>(function.zeros.size(), 1);
    return (function.zeros.empty() ? 1 : function.zeros[pick]) + in_binades(-format.fraction_bits - 1, -1);
  }
  return usual.low + place * (usual.high - usual.low);
}

Tensor sampled(const SweptFunction& function, size_t operand, DType type, int64_t samples) {
  constexpr int64_t kKinds = 5;
  const Distribution uniform{{Piece::Form::Flat, 0, 1}};
  const Tensor random = draw(DType::Float64, {samples, 2}, uniform, {.input = operand});
  const double* numbers = random.data<double>();
  Tensor values = Tensor::uninitialised(type, {samples});
  for (int64_t i = 0; i < samples; ++i) {
    const int64_t kind = (operand == 0 ? i : i / kKinds) % kKinds;
    values.set_number(i, sample(kind, numbers[2 * i], numbers[2 * i + 1], function,
                                operand == 0 ? function.first : function.second, type));
  }
  // Every pair of landmarks.
  const std::vector<double> landmarks = landmarks_of(type);
  const size_t count = landmarks.size();
  for (size_t i = 0; i < count * (function.operands() == 2 ? count : 1); ++i) {
    values.set_number(static_cast<int64_t>(i), landmarks[operand == 0 ? i % count : i / count]);
  }
  return values;
}

Json tensor_json(const std::string& name, DType type, int64_t size) {
  return Json::Object{{"name", name},
                      {"tensor_name", name},
                      {"data_type", name_of(type)},
                      {"shape", std::vector<int64_t>{size}},
                      {"format", "DefaultFormat"}};
}

}  // namespace

std::span<const SweptFunction> swept_functions() {
  static const std::vector<SweptFunction> functions{
      {"ACos", "ACos", {-1, 1}, {}, {1}},
      {"Acosh", "Acosh", {1, 100}, {}, {1}, kSquareReach},
      {"Add", "Add", {-100, 100}, {-100, 100}},
      {"Asin", "Asin", {-1, 1}, {}, {0}},
      {"Asinh", "Asinh", {-100, 100}, {}, {0}, kSquareReach},
      {"Atan", "Atan", {-20, 20}, {}, {0}},
      {"Atan2", "Atan2", {-20, 20}, {-20, 20}, {0}},
      {"Atanh", "Atanh", {-1, 1}, {}, {0}},
      {"Cast", "Cast", {-100, 100}},
      {"Cos", "Cos", {-kWaveReach, kWaveReach}, {}, {-pi / 2, pi / 2, 3 * pi / 2, 41 * pi / 2}, kWaveReach},
      {"Div", "RealDiv", {-1e4, 1e4}, {-1e4, 1e4}},
      {"Erf", "Erf", {-6, 6}, {}, {0}},
      {"Exp", "Exp", {-104, 90}},
      {"Expm1", "Expm1", {-20, 90}, {}, {0}},
      {"Log", "Log", {0, 4}, {}, {1}},
      {"Log1p", "Log1p", {-1, 4}, {}, {0}},
      {"Mul", "Mul", {-100, 100}, {-100, 100}},
      {"Pow", "Pow", {0, 100}, {-8, 8}},
      {"Reciprocal", "Reciprocal", {-100, 100}},
      {"Rsqrt", "Rsqrt", {0, 100}},
      {"Sin", "Sin", {-kWaveReach, kWaveReach}, {}, {0, -pi, pi, 20 * pi}, kWaveReach},
      {"Sqrt", "Sqrt", {0, 100}},
      {"Sub", "Sub", {-100, 100}, {-100, 100}},
      {"Tan", "Tan", {-kWaveReach, kWaveReach}, {}, {0, pi, pi / 2}, kWaveReach},
      {"Tanh", "Tanh", {-10, 10}, {}, {0}},
  };
  return functions;
}

std::vector<Tensor> sweep_arguments(const SweptFunction& function, DType result, int64_t samples) {
  const DType type = function.operand_type(result);
  if (function.is_exhaustive(result)) {
    Tensor all = Tensor::uninitialised(type, {int64_t{1} << 16});
    std::iota(all.mutable_data<uint16_t>(), all.mutable_data<uint16_t>() + all.size(), uint16_t{0});
    return {all};
  }
  std::vector<Tensor> arguments(function.operands());
  for (size_t operand = 0; operand < arguments.size(); ++operand) {
    arguments[operand] = sampled(function, operand, type, samples);
  }
  return arguments;
}

std::string sweep_kernel(const SweptFunction& function, DType result, int64_t size) {
  Json::Array inputs(function.operands());
  for (size_t operand = 0; operand < inputs.size(); ++operand) {
    inputs[operand] = Json::Array{tensor_json(fmt::format("input_{}", operand), function.operand_type(result), size)};
  }
  const Json outputs = Json::Array{tensor_json("output_0", result, size)};
  Json attributes;
  if (function.is_cast()) {
    attributes =
        Json::Array{Json(Json::Object{{"name", "dst_type"}, {"data_type", "str"}, {"value", name_of(result)}})};
  }
  const Json node =
      Json::Object{{"name", function.op}, {"attr", attributes}, {"input_desc", inputs}, {"output_desc", outputs}};
  return to_text(Json(Json::Object{{"composite", true},
                                   {"op", fmt::format("{}_{}", function.name, name_of(result))},
                                   {"platform", "AKG"},
                                   {"process", "cpu"},
                                   {"input_desc", inputs},
                                   {"op_desc", Json::Array{node}},
                                   {"output_desc", outputs}}));
}

}  // namespace msverify
