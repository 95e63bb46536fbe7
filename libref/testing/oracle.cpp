#include "libref/testing/oracle.h"

#include <fmt/core.h>
#include <gtest/gtest.h>
#include <hwy/targets.h>
#include <mpfr.h>

#include <algorithm>
#include <numbers>

#include "libref/exec/execute.h"

namespace msref::testing {
namespace {

class Given final : public Kernel {
 public:
  explicit Given(BallList balls) : balls_(std::move(balls)) {}

  int64_t chunk() const override { return 1; }
  void compute(int64_t begin, int64_t count, Operands& /*operands*/, Balls out) const override {
    for (int64_t i = 0; i < count; ++i) out.set(static_cast<size_t>(i), balls_.at(static_cast<size_t>(begin + i)));
  }

 private:
  BallList balls_;
};

class Collector final : public Sink {
 public:
  explicit Collector(int64_t size) : balls(static_cast<size_t>(size), {kNan, kNan}) {}

  void take(size_t /*task*/, int64_t position, const Tile& tile) override {
    Ball* first = &balls.at(static_cast<size_t>(position) + tile.size - 1) - (tile.size - 1);
    for (size_t i = 0; i < tile.size; ++i) first[i] = {tile.mid[i], tile.radius[i]};
  }

  BallList balls;
};

}  // namespace

Wide ulp(DType type, Wide value) {
  const msconv::FloatFormat format = msconv::float_format(type);
  return std::ldexp(Wide{format.epsilon}, std::ilogb(std::max<Wide>(std::abs(value), format.smallest_normal)));
}

double nearest(DType type, Wide value) {
  if (!std::isfinite(value)) return static_cast<double>(value);
  const Wide step = ulp(type, value);
  const Wide rounded = std::rint(value / step) * step;
  if (std::abs(rounded) <= msconv::float_format(type).largest) return static_cast<double>(rounded);
  return value > 0 ? kInfinity : -kInfinity;
}

Wide exact_dot(const std::vector<double>& a, const std::vector<double>& b) {
  // Enough for the product of the largest doubles plus that of the smallest.
  MPFR_DECL_INIT(total, 4400);
  MPFR_DECL_INIT(product, 106);
  mpfr_set_zero(total, 1);
  for (size_t i = 0; i < a.size(); ++i) {
    mpfr_set_d(product, a[i], MPFR_RNDN);
    mpfr_mul_d(product, product, b[i], MPFR_RNDN);
    mpfr_add(total, total, product, MPFR_RNDN);
  }
  return mpfr_get_ld(total, MPFR_RNDN);
}

bool admits(Ball ball, DType type, double value) {
  if (ball.is_unbounded()) return true;
  if (std::isnan(ball.mid) || std::isnan(value)) return std::isnan(ball.mid) && std::isnan(value) && ball.radius == 0;
  if (std::isinf(ball.mid)) return value == ball.mid && ball.radius == 0;
  if (std::isinf(value)) return (value > 0 ? ball.high() : -ball.low()) >= overflow_limit(type);
  return std::abs(value - ball.mid) <= ball.radius;
}

std::string text(double value) { return fmt::format("{}", value); }
std::string text(Ball ball) { return fmt::format("[{} +- {}]", ball.mid, ball.radius); }

Draw::Draw() : engine_(static_cast<uint64_t>(GTEST_FLAG_GET(random_seed))) {}

int64_t Draw::between(int64_t low, int64_t high) {
  return low + static_cast<int64_t>(engine_() % static_cast<uint64_t>(high - low + 1));
}

double Draw::uniform(double low, double high) {
  return low + (high - low) * static_cast<double>(engine_() >> 11) * 0x1p-53;
}

double Draw::number(DType type) {
  const msconv::FloatFormat format = msconv::float_format(type);
  const int top = std::ilogb(format.largest);
  const auto power = [&](int low, int high) { return std::ldexp(1.0, static_cast<int>(between(low, high))); };
  const auto beside = [&](double x) { return x + static_cast<Wide>(between(-2, 2)) * ulp(type, x) / 2; };
  const Wide sizes[] = {
      uniform(0, 1),
      uniform(0, 4),
      uniform(0, 30),
      static_cast<double>(between(0, 8)) / 2,
      beside(power(-2, 2)),
      beside(static_cast<double>(between(1, 8)) * std::numbers::pi / 2),
      uniform(1, 2) * power(-top - format.fraction_bits, top),
      uniform(0, 2) * format.smallest_normal,
      beside(one_in(2) ? format.largest : std::log(format.largest)),
      one_in(3)   ? kNan
      : one_in(2) ? kInfinity
                  : 0,
  };
  const Wide size = sizes[between(0, std::ssize(sizes) - 1)];
  return nearest(type, one_in(3) ? -size : size);
}

Ball Draw::narrow_ball(DType type, double mid) {
  // An inexact midpoint is a float64, and no rounding leaves a radius below two of its last places.
  const auto step = static_cast<double>(ulp(type, mid));
  if (type == DType::Float64) return {mid, step * uniform(2, 20)};
  return {one_in(4) ? mid : mid + step * uniform(-0.5, 0.5), step * uniform(0.5, 3)};
}

Ball Draw::ball(DType type) {
  const double mid = number(type);
  if (one_in(40)) return {mid, kInfinity};
  if (!std::isfinite(mid) || one_in(3)) return {mid, 0};
  const Ball narrow = narrow_ball(type, mid);
  const double radii[] = {
      0, 0, 0, std::abs(narrow.mid), std::abs(mid) * uniform(0, 0.1), uniform(0, 0.08), uniform(0, 3)};
  return {narrow.mid, std::max(narrow.radius, radii[between(0, std::ssize(radii) - 1)])};
}

double Draw::point(Ball ball, DType type, int side) {
  if (ball.radius == 0) return ball.mid;
  if (ball.is_unbounded()) return side == 0 ? kNan : number(type);
  if (side != 0 && side * ball.mid + ball.radius >= overflow_limit(type)) return side * kInfinity;
  if (side == 0 && one_in(2)) {
    const double landmarks[] = {0.0, -0.0, 1, -1, std::rint(ball.mid), std::rint(ball.high()), nearest(type, ball.mid)};
    const double landmark = landmarks[between(0, std::ssize(landmarks) - 1)];
    const bool is_inside = ball.low() <= landmark && landmark <= ball.high() && admits(ball, type, landmark);
    if (is_inside && std::isfinite(landmark)) return landmark;
  }
  // Rules that add no rounding of their own rely on the slack that the operand's last rounding left.
  const Wide offset = (side != 0 ? side : uniform(-1, 1)) * Wide{ball.radius} * (1 - 0x1p-40);
  const double point = nearest(DType::Float64, ball.mid + offset);
  return std::abs(Wide{point} - ball.mid) <= std::abs(offset) ? point : std::nextafter(point, ball.mid);
}

Term Bench::given(DType type, const BallList& balls, Sizes shape) {
  if (shape.empty()) shape = {std::ssize(balls)};
  return terms.kernel(std::make_unique<Given>(balls), type, shape, {});
}

Parts Bench::lower(std::string_view op, const std::vector<Parts>& operands, DType result) {
  msconv::Graph graph;
  msconv::Node node;
  const auto declare = [&](DType type, const Sizes& shape) {
    graph.values.emplace_back().type = {type, msconv::shape_of(shape)};
    return static_cast<msconv::ValueId>(graph.values.size() - 1);
  };
  for (const Parts& operand : operands) node.inputs.push_back(declare(operand.real.dtype(), operand.real.shape));
  node.outputs.push_back(declare(result, operands[0].real.shape));
  Lowering lowering(terms, graph, node, operands, Lowering::Part::Real);
  (operands[0].imaginary ? find_kernel(op)->lower_complex : find_kernel(op)->lower)(lowering);
  return lowering.results()[0];
}

BallList Bench::evaluate(const Term& term) const {
  Collector collector(term.size());
  const Output output{term.expr, &collector};
  execute(terms.exprs(), {&output, 1});
  return std::move(collector.balls);
}

std::vector<BallList> Bench::evaluate_on_each_target(const Term& term) const {
  std::vector<BallList> results;
  on_each_target([&] { results.push_back(evaluate(term)); });
  return results;
}

void on_each_target(const std::function<void()>& action) {
  for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
    hwy::SetSupportedTargetsForTest(target);
    action();
  }
  hwy::SetSupportedTargetsForTest(0);
}

}  // namespace msref::testing
