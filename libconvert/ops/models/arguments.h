// What the operators of MindSpore's models share: computed settings, Python numbers and the promotion of types.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "libconvert/ops/formula.h"
#include "libconvert/ops/models/signature.h"

namespace msconv::models {

// The call is invalid unless this holds. `found` gives the value found and the values allowed.
void require_setting(Builder& b, bool holds, const std::string& found);
void require_setting(Builder& b, const Claim& claim, const std::string& found);

// For a legal call that we cannot compute. `what` says what is unsupported, and the remedy.
void refuse_unless(Builder& b, bool holds, const std::string& what);

bool has_operand(const Builder& b, size_t position);  // False too where a computed setting stands.
size_t axis_setting(Expr x, std::string_view name, int64_t fallback);

// A list of integers that is constant, or that the graph computes from sizes.
Shape sizes_setting(Builder& b, std::string_view name);

// One value for each of `count` axes, from as many or from one for all.
Sizes per_axis(Builder& b, std::string_view name, size_t count, int64_t fallback);

Expr scalar(Builder& b, const Json& number, DType dtype);  // Of rank 0.

// A setting that is a Python number, constant or computed.
struct Number {
  Number(Builder& b, std::string_view name, Json fallback = {});
  Expr as(DType dtype) const;
  bool is(double value) const { return !computed && constant.is_number() && constant.as_double() == value; }

  Builder* builder;
  Json constant;
  std::optional<Expr> computed;
  DType own_type;  // bool, int64 or float32.
};

// The type in which two operands meet. A Python number widens nothing within its own kind of type.
DType promoted(Expr a, Expr b);
DType promoted(DType tensor, const Number& number);
Expr converted(Expr x, DType dtype);  // A Python number becomes a constant of the type.

Expr as_float(Expr x);          // Integers and bools become float32.
Expr in_dtype_setting(Expr x);  // Cast to the setting `dtype`, if there is one.

// x[..., begin:end:step] along one axis.
Expr sliced(Expr x, size_t axis, int64_t begin, int64_t end, int64_t step = 1);
Expr with_axis_at(Expr x, size_t axis);

}  // namespace msconv::models
