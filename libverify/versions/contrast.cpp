#include "libverify/versions/contrast.h"

#include <algorithm>
#include <cmath>
#include <deque>

#include "libconvert/diff/matching.h"
#include "libconvert/diff/written.h"
#include "libref/evaluation.h"
#include "libref/run.h"

namespace msverify::versions {
namespace {

using msconv::DType;
using msconv::Graph;
using msconv::Tensor;
using msref::Ball;

// An element is sharp if its radius is below this share of its size, or of 1. That is far below float32's rounding.
constexpr double kSharp = 1e-9;

bool is_inexact(DType type) { return is_float(part_type(type)); }

DType widened(DType type) {
  if (is_complex(type)) return DType::Complex128;
  return is_float(type) ? DType::Float64 : type;
}

Tensor widened(const Tensor& tensor) {
  if (widened(tensor.dtype()) == tensor.dtype()) return tensor;
  Tensor wide = Tensor::uninitialised(widened(tensor.dtype()), tensor.shape());
  const Tensor parts = tensor.parts();
  auto* numbers = wide.mutable_data<double>();
  for (int64_t i = 0; i < parts.size(); ++i) numbers[i] = parts.number(i);
  return wide;
}

Graph widened(Graph graph) {
  for (msconv::Value& value : graph.values) {
    value.type.dtype = widened(value.type.dtype);
    if (!value.constant) continue;
    Tensor& data = value.constant->data;
    const std::vector<double> written = written_numbers(*value.constant);
    data = written.empty() ? widened(data) : Tensor::from_doubles(DType::Float64, data.shape(), written);
  }
  return graph;
}

// Where one graph merely writes a constant less precisely than the other, both get the same number.
void share_agreeing_constants(const Graph& before, const Graph& after, const Graph& wide_before, Graph& wide_after) {
  for (const msconv::NodePair& pair : match_graphs(before, after).pairs) {
    for (const msconv::ValuePair& operand : pair.operands) {
      if (!operand.older || !operand.newer) continue;
      const auto& was = before.values[*operand.older].constant;
      const auto& is = after.values[*operand.newer].constant;
      if (!was || !is || was->data.shape() != is->data.shape()) continue;
      const DType coarser = std::min(was->data.dtype(), is->data.dtype());
      const std::vector<double> a = written_numbers(*was);
      const std::vector<double> b = written_numbers(*is);
      const auto agree = [&](double x, double y) { return agree_as_written(x, y, coarser); };
      if (a.empty() || !std::equal(a.begin(), a.end(), b.begin(), b.end(), agree)) continue;
      wide_after.values[*operand.newer].constant = wide_before.values[*operand.older].constant;
    }
  }
}

// One result, whole. An integer keeps its bits in the midpoint.
class Balls final : public msref::Sink {
 public:
  explicit Balls(const msref::Expr& expr)
      : dtype(expr.dtype), size(expr.size), pairs_(Tensor::uninitialised(DType::Float64, {expr.size, 2})) {}

  void take(size_t /*task*/, int64_t position, const msref::Tile& tile) override {
    double* pair = pairs_.mutable_data<double>() + 2 * position;
    for (size_t i = 0; i < tile.size; ++i) {
      *pair++ = tile.mid[i];
      *pair++ = tile.radius[i];
    }
  }

  Ball stored(int64_t i) const { return {pairs_.data<double>()[2 * i], pairs_.data<double>()[2 * i + 1]}; }
  msref::Integer integer(int64_t i) const { return msref::integer_of(stored(i).mid, dtype); }
  double number(int64_t i) const { return is_integer(dtype) ? static_cast<double>(integer(i)) : stored(i).mid; }

  const DType dtype;
  const int64_t size;

 private:
  Tensor pairs_;
};

std::deque<Balls> evaluate(const Graph& graph, std::span<const Tensor> inputs, const std::vector<size_t>& results,
                           const msref::Numerics& numerics) {
  const msref::Evaluation evaluation(graph, inputs, numerics, msref::Mode::Reference);
  std::deque<Balls> balls;
  std::vector<msref::Output> outputs;
  for (const size_t result : results) {
    const msref::Expr* expr = evaluation.results()[result].expr;
    outputs.push_back({expr, &balls.emplace_back(*expr)});
  }
  evaluation.run(outputs);
  return balls;
}

bool is_finite(const Tensor& wide) {
  if (!is_inexact(wide.dtype())) return true;
  const auto* numbers = wide.data<double>();
  return std::all_of(numbers, numbers + wide.parts().size(), [](double x) { return std::isfinite(x); });
}

bool are_same_number(double a, double b) { return a == b || (std::isnan(a) && std::isnan(b)); }

// Whether all results of this size are finite at the position.
bool stays_finite(const std::deque<Balls>& results, int64_t size, int64_t position) {
  return std::all_of(results.begin(), results.end(), [&](const Balls& result) {
    return result.size != size || std::isfinite(result.number(position));
  });
}

double mean_magnitude(const Balls& result) {
  double mean = 0;
  for (int64_t i = 0; i < result.size; ++i) {
    if (std::isfinite(result.number(i))) mean += std::abs(result.number(i)) / static_cast<double>(result.size);
  }
  return mean;
}

// Keeps in the trial the element of one result that differs most, if it beats the witness so far.
void compare_result(const std::deque<Balls>& olds, const std::deque<Balls>& news, size_t index, bool has_finite_inputs,
                    Trial& trial) {
  const Balls& was = olds[index];
  const Balls& is = news[index];
  const double typical = mean_magnitude(was);
  int64_t sharp = 0;
  for (int64_t i = 0; i < was.size; ++i) {
    const double radius = was.stored(i).radius + is.stored(i).radius;
    if (!std::isfinite(radius)) continue;
    const double a = was.number(i);
    const double b = is.number(i);
    double size = 0;
    if (std::isfinite(a) && std::isfinite(b)) {
      const double gap = std::abs(is_integer(was.dtype) ? static_cast<double>(was.integer(i) - is.integer(i)) : a - b);
      const double magnitude = std::max(std::abs(a), std::abs(b));
      if (radius <= kSharp * std::max(magnitude, 1.0)) ++sharp;
      if (gap > radius) size = std::min(gap / std::max(magnitude, typical), 1.0);
    } else if (!are_same_number(a, b)) {
      // Algebra alone moves NaN and infinity about. That is a change of function only if one graph is free of them.
      const bool one_is_free = has_finite_inputs ? std::isfinite(a) || std::isfinite(b)
                                                 : stays_finite(olds, was.size, i) || stays_finite(news, was.size, i);
      size = one_is_free ? 1 : 0;
      trial.strays_on_non_finite |= !one_is_free;
    }
    if (size > (trial.witness ? trial.witness->size : 0)) {
      trial.witness = Witness{.has_finite_inputs = has_finite_inputs,
                              .result = index,
                              .position = {i},
                              .before = a,
                              .after = b,
                              .size = size};
    }
  }
  trial.is_sharp.push_back(2 * sharp >= was.size);
}

// A complex number's part is a last axis.
msconv::Sizes sizes_of_parts(const msconv::TensorType& type) {
  msconv::Sizes sizes = sizes_of(type.shape);
  if (is_complex(type.dtype)) sizes.push_back(2);
  return sizes;
}

msconv::Sizes unravelled(int64_t flat, msconv::Sizes sizes) {
  for (size_t axis = sizes.size(); axis-- > 0;) {
    const int64_t size = std::exchange(sizes[axis], flat % sizes[axis]);
    flat /= size;
  }
  return sizes;
}

}  // namespace

Contrast::Contrast(const Graph& before, const Graph& after)
    : before_(before), after_(after), wide_before_(widened(before)), wide_after_(widened(after)) {
  share_agreeing_constants(before, after, wide_before_, wide_after_);
  const std::vector<msconv::Result> olds = results_of(before);
  const std::vector<msconv::Result> news = results_of(after);
  const auto correspond = [&](const msconv::Result& a, const msconv::Result& b) {
    return a.is_fake == b.is_fake &&
           (a.is_fake || sizes_of_parts(before.type(a.value)) == sizes_of_parts(after.type(b.value)));
  };
  if (!std::equal(olds.begin(), olds.end(), news.begin(), news.end(), correspond)) {
    throw msconv::Error("the two expansions leave different tensors behind");
  }
  for (size_t i = 0; i < olds.size(); ++i) {
    if (!olds[i].is_fake) compared_.push_back(i);
  }
}

Trial Contrast::run(std::span<const Tensor> inputs) const {
  std::vector<Tensor> wide;
  for (const Tensor& input : inputs) wide.push_back(widened(input));
  const bool has_finite_inputs = std::all_of(wide.begin(), wide.end(), is_finite);
  const std::deque<Balls> olds = evaluate(wide_before_, wide, compared_, numerics_);
  const std::deque<Balls> news = evaluate(wide_after_, wide, compared_, numerics_);
  Trial trial;
  for (size_t i = 0; i < compared_.size(); ++i) compare_result(olds, news, i, has_finite_inputs, trial);
  if (trial.witness) {
    Witness& witness = *trial.witness;
    witness.result = compared_[witness.result];
    witness.position =
        unravelled(witness.position[0], sizes_of_parts(before_.type(results_of(before_)[witness.result].value)));
  }
  return trial;
}

bool Contrast::shows_in_declared_types(std::span<const Tensor> inputs, const Witness& witness) const {
  const Tensor was = msref::run_reference(before_, inputs, numerics_)[witness.result].parts();
  const Tensor is = msref::run_reference(after_, inputs, numerics_)[witness.result].parts();
  int64_t flat = 0;
  for (size_t axis = 0; axis < witness.position.size(); ++axis)
    flat = flat * was.shape()[axis] + witness.position[axis];
  return !are_same_number(was.number(flat), is.number(flat));
}

}  // namespace msverify::versions
