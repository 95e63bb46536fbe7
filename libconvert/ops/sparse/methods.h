// What the methods of COOTensor and CSRTensor share.
#pragma once

#include <initializer_list>
#include <optional>
#include <string_view>

#include "libconvert/ops/builder.h"
#include "libconvert/ops/sparse/invariants.h"

namespace msconv::sparse {

// Where MindSpore documents a method.
enum class Platforms { All, CpuAndGpu, Gpu };

// Checks the names of the attributes, of which `shape` is always known, the platform, and the first operand.
CheckedTensor check_method(Call& call, Platforms platforms, std::initializer_list<std::string_view> attrs = {});
void check_platform(Call& call, Platforms platforms);

// The second sparse operand of a sum.
CheckedTensor check_addend(Call& call, const CheckedTensor& first);
// The number of inputs is one of these two.
void insist_on_inputs(const Call& call, size_t one, size_t other);
void expect_scalar(Call& call, size_t position, std::string_view name);
bool expect_dense_shape(Call& call, const Shape& found, const Shape& wanted);

// Warns if the release has no kernel for an input's type, although the call has a meaning.
void warn_unless_typed(Call& call, size_t position, std::initializer_list<DType> types);
// Warns of a call that the documentation allows and the release refuses, or answers otherwise. `how` follows its name.
void warn_of_refusal(Call& call, const std::string& how);
void warn_of_difference(Call& call, const std::string& how);

DType promoted(DType a, DType b);

// The number of values in a result: the given one, or a symbol and a note that the data decides it.
Dim stored_count(Call& call, std::optional<size_t> count);
// The places of both operands together, if they are known.
std::optional<Places> joined_places(const CheckedTensor& a, const CheckedTensor& b);

// Gives the results of a method that keeps the indices and changes only the values.
void add_same_places(Call& call, const Components& tensor, DType values);
// The same for its steps. Returns the indices, from a step that holds them to the rules.
Expr keep_places(Builder& b);

// Methods that both formats have.
void infer_to_tuple(Call& call);
void infer_abs(Call& call);
void infer_neg(Call& call);
void infer_astype(Call& call);
void expand_abs(Builder& b);
void expand_neg(Builder& b);
void expand_astype(Builder& b);
// Adds the negated second operand, with the primitive `add`.
void subtract_sparse(Builder& b, std::string_view add);
// Hands the inputs and attributes on to a primitive.
void expand_as(Builder& b, std::string_view op);

OpDef method(std::string_view name, Arity inputs, void (*infer)(Call&), Expansion expand, std::string_view summary);

}  // namespace msconv::sparse
