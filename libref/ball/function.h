#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string_view>

#include "libref/ball/rounding.h"
#include "libref/ball/vector.h"

namespace msref {

// An operation on tiles whose every result depends on the operands at the same position alone.
class Elementwise {
 public:
  virtual ~Elementwise() = default;

  // Returns whether a result may be special.
  virtual bool apply(std::span<const Tile> operands, TileBuffer& out) const = 0;

  // These two hold where no element is special.
  virtual bool keeps_exact() const { return false; }  // Exact operands give exact results.
  virtual bool is_identity() const { return false; }
};

// A function of one or two numbers. One of one ignores its second argument.
struct Function {
  enum class Kind {
    Rounds,     // To the accuracy that the profile gives under `name`.
    IsExact,    // Its result always fits the type.
    Predicate,  // Gives a bool.
  };

  std::string_view name;
  Kind kind;
  double (*value)(double, double);
  vector::Rule fast = vector::Rule::None;

  // Empty where the operator leaves the result undefined. Null if it takes no integers.
  std::optional<Integer> (*integer)(Integer, Integer) = nullptr;

  // How far the value may move within the balls. If this is null or gives nothing, the function must be monotone in
  // each argument between -1, 0 and 1, and its values at the balls' ends and at those points decide.
  std::optional<double> (*spread)(Ball, Ball) = nullptr;
};

// The function's value and spread, before any rounding.
Ball enclose(const Function& function, Ball a, Ball b);

// For operands of a real type. Integers ignore the rounding.
std::unique_ptr<Elementwise> make_elementwise(const Function& function, DType operands, const Rounding& rounding);

}  // namespace msref
