// What a correct device may compute, worked out without libref's rules, and a bench on which to try those rules.
#pragma once

#include <cstdint>
#include <functional>
#include <random>
#include <string>
#include <string_view>
#include <vector>

#include "libref/kernels/lowering.h"

namespace msref::testing {

// At least 11 bits finer than float64, and of a wider range.
using Wide = long double;
using BallList = std::vector<Ball>;

inline constexpr DType kFloatTypes[] = {DType::Float16, DType::BFloat16, DType::Float32, DType::Float64};

Wide ulp(DType type, Wide value);
double nearest(DType type, Wide value);  // Ties to even; infinite on overflow.

// By MPFR, with one rounding at the end.
Wide exact_dot(const std::vector<double>& a, const std::vector<double>& b);

// Whether a device's value is one that the ball stands for, as ball.h defines it.
bool admits(Ball ball, DType type, double value);

std::string text(double value);
std::string text(Ball ball);

// Seeded. --gtest_random_seed gives other draws.
class Draw {
 public:
  Draw();

  int64_t between(int64_t low, int64_t high);
  bool one_in(int64_t count) { return between(1, count) == 1; }
  double uniform(double low, double high);

  double number(DType type);  // Ordinary, or at one of the places where rules tend to break.
  Ball ball(DType type);      // Exact, narrow, wide or unbounded, around such a number.
  Ball narrow_ball(DType type, double mid);

  // What a device may hold for a ball, in its type or a wider one. `side` is -1 or 1 for an end, and 0 for anywhere.
  double point(Ball ball, DType type, int side);

 private:
  std::mt19937_64 engine_;
};

// Computes terms whose operands are any balls, not just exact tensors.
class Bench {
 public:
  explicit Bench(const Numerics& numerics = {}, Mode mode = Mode::Reference) : terms(numerics, mode) {}

  Term given(DType type, const BallList& balls, Sizes shape = {});
  // A primitive with no attributes, whose result has the shape of its first operand.
  Parts lower(std::string_view op, const std::vector<Parts>& operands, DType result);
  BallList evaluate(const Term& term) const;
  // Once for each instruction set that this CPU has.
  std::vector<BallList> evaluate_on_each_target(const Term& term) const;

  Terms terms;
};

// Calls `action` once for each instruction set that this machine has vector loops for, with that one chosen.
void on_each_target(const std::function<void()>& action);

}  // namespace msref::testing
