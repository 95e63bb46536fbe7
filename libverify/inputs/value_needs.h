// The ranges and the needs of arithmetic operators, for the table in needs.cpp. Each `ask_` function turns what is
// wanted of a result into something that is enough of its operands, though often more than is necessary.
#pragma once

#include "libverify/inputs/needs.h"

namespace msverify {

inline constexpr Interval kNotNegative{0, kInfinity};

// The line of the table whose operators can guard a Select.
inline constexpr std::string_view kGreaterOps = "Greater GreaterEqual";

// The numbers that a type holds.
Interval limits_of(msconv::DType dtype);

Interval range_of_sum(const Site& site);
Interval range_of_product(const Site& site);
Interval range_of_power(const Site& site);
Interval range_of_maximum(const Site& site);
Interval range_of_minimum(const Site& site);
Interval range_of_select(const Site& site);
Interval range_of_cast(const Site& site);

void ask_add(Site& site);
void ask_subtract(Site& site);
void ask_multiply(Site& site);
void ask_divide(Site& site);
void ask_negate(Site& site);
void ask_abs(Site& site);
void ask_reciprocal(Site& site);
void ask_sqrt(Site& site);
void ask_rsqrt(Site& site);
void ask_exp(Site& site);
void ask_log(Site& site);
void ask_power(Site& site);
void ask_same_sign(Site& site);
void ask_reduce_sum(Site& site);
void ask_reduce_product(Site& site);
void ask_reduce_max(Site& site);

void ask_extreme(Site& site);
void ask_order(Site& site);
void ask_equality(Site& site);
void ask_select(Site& site);
void ask_cast(Site& site);

}  // namespace msverify
