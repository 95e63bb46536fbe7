// Conditions that many composites share. Where a `require_` fails, the call is invalid. Where an `expect_` fails, the
// call is valid and can run, but the release's expander declines it.
#pragma once

#include <initializer_list>
#include <string>
#include <string_view>

#include "libconvert/ops/builder.h"

namespace msconv {

inline constexpr std::string_view kNchw = "NCHW";
inline constexpr std::string_view kNhwc = "NHWC";

void require_float(Expr x);
void require_rank_at_least(Expr x, size_t rank);
void require_shape(Expr x, const Shape& shape, const std::string& role);  // [] and [1] count as equal.

// For a condition that only one operator has. `found` gives the value found and the values that the expander takes.
void expect_that(Builder& b, bool holds, const std::string& found);

void expect_layout(Expr x, std::initializer_list<std::string_view> layouts);
void expect_default_layouts(Builder& b, size_t first_input = 0);
void expect_same_layouts(Builder& b);
void expect_dtype(Expr x, std::initializer_list<DType> dtypes);

// A run takes the operator's default for a missing one, and a warning says so.
void expect_attrs(Builder& b, std::initializer_list<std::string_view> names);

// Some Python expanders test `not axis` to find an empty list, which the integer 0 passes too.
bool takes_axis_0_as_all(const Builder& b, size_t rank);

// The release's expander works on the wrong axes, and the steps do as it does.
void warn_of_wrong_axis(Builder& b, const std::string& fault);

// For a composite that names axes. Declines, even for running, a layout in which they are not the stored axes.
void refuse_blocked_layout(Expr x);

}  // namespace msconv
