// How alike two tensors or two names are.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "libconvert/tensor/tensor.h"

namespace msverify::matching {

// A hash of the type and the bytes. The shape has no part in it, since a dumped one may be stale.
using Content = uint64_t;
Content content_of(const msconv::Tensor& tensor);

// Throws Error if only one of the two types is complex.
msconv::Tensor converted(const msconv::Tensor& tensor, msconv::DType dtype);

// From 0 for equal tensors to 1 for unrelated ones, on a sample of the elements. It tells which tensor is which, and
// decides no verdict.
double distance(const msconv::Tensor& a, const msconv::Tensor& b);

// How `found` differs from `expected`, of as many elements, beyond rounding to the narrower type. Empty if it does not.
std::string change_from(const msconv::Tensor& expected, const msconv::Tensor& found);

// Letters and digits in lower case. Dumps replace the other characters of a name, each kind in its own way.
std::string plain_name(std::string_view name);

// 2 for one operator in two spellings (ReLU, Relu), 1 for relatives (Div, Divs; Conv, Conv2D), else 0.
int type_likeness(std::string_view a, std::string_view b);

}  // namespace msverify::matching
