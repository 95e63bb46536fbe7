#include "libconvert/ops/contents.h"

#include <fmt/core.h>

#include <algorithm>

#include "libconvert/ir/dim_expr.h"
#include "libconvert/ops/formula.h"

namespace msconv {
namespace {

const Rule kOpenSizes{"expand.open-sizes.unsupported", Basis::Format,
                      "An operator whose steps depend on its sizes is expanded only once those are fixed."};

std::shared_ptr<const Contents> read_contents(const Tensor& data) {
  if (is_complex(data.dtype())) return nullptr;
  Contents contents;
  for (int64_t i = 0; i < data.size(); ++i) {
    if (is_float(data.dtype())) {
      contents.numbers.push_back(data.number(i));
    } else if (data.dtype() == DType::UInt64 && data.integer(i) < 0) {
      return nullptr;
    } else {
      contents.integers.emplace_back(data.integer(i));
    }
  }
  return std::make_shared<const Contents>(std::move(contents));
}

std::shared_ptr<const Contents> contents_up_to(const Call& call, size_t position, int64_t most) {
  if (!call.has_input(position)) return nullptr;
  if (const Tensor* data = call.input_data(position)) return data->size() <= most ? read_contents(*data) : nullptr;
  return call.graph().values[call.node().inputs[position]].contents;
}

void infer_tensor_shape(Call& call) {
  const Shape& shape = call.input(0).shape;
  call.add_result({DType::Int64, {static_cast<int64_t>(shape.size())}});
  call.set_contents(0, std::make_shared<const Contents>(Contents{.integers = shape}));
}

void tensor_shape(Builder& b) {
  Sizes sizes;
  for (const Dim& size : b.input(0).shape()) sizes.push_back(b.size(size));
  b.add_result(integers_constant(b, sizes));
}

const OpFamily kSizes{"shape",
                      {{.name = "TensorShape",
                        .infer = infer_tensor_shape,
                        .expand = tensor_shape,
                        .summary = "The input's sizes, as a list of int64."}}};

}  // namespace

std::shared_ptr<const Contents> contents_of(const Call& call, size_t position) {
  return contents_up_to(call, position, kMostContents);
}

std::optional<Shape> known_sizes(const Call& call, size_t position) {
  const auto contents = contents_up_to(call, position, Symbol::kUnbounded);
  if (contents == nullptr || !contents->numbers.empty()) return std::nullopt;
  return contents->integers;
}

std::optional<Sizes> known_integers(const Call& call, size_t position) {
  const std::optional<Shape> sizes = known_sizes(call, position);
  if (!sizes || !is_static(*sizes)) return std::nullopt;
  return sizes_of(*sizes);
}

std::optional<std::vector<double>> known_numbers(const Call& call, size_t position) {
  const auto contents = contents_up_to(call, position, Symbol::kUnbounded);
  if (contents == nullptr || !is_static(contents->integers)) return std::nullopt;
  std::vector<double> numbers = contents->numbers;
  for (const Dim& integer : contents->integers) numbers.push_back(static_cast<double>(integer.size()));
  return numbers;
}

std::optional<Tensor> known_tensor(const Value& value) {
  if (value.constant) return value.constant->data;
  if (value.contents == nullptr || !is_static(value.contents->integers)) return std::nullopt;
  const Sizes shape = sizes_of(value.type.shape);
  if (is_float(value.type.dtype)) return Tensor::from_doubles(value.type.dtype, shape, value.contents->numbers);
  return Tensor::from_integers(value.type.dtype, shape, sizes_of(value.contents->integers));
}

bool is_never_negative(const Dim& size) {
  if (size.is_static()) return size.size() >= 0;
  const auto is_plain_factor = [](const std::shared_ptr<const Factor>& factor) {
    const Shape& operands = factor->operands;
    return factor->kind == Factor::Kind::Max ? std::any_of(operands.begin(), operands.end(), is_never_negative)
                                             : std::all_of(operands.begin(), operands.end(), is_never_negative);
  };
  const std::vector<Term>& terms = size.expr()->terms;
  return size.expr()->constant >= 0 && std::all_of(terms.begin(), terms.end(), [&](const Term& term) {
           return term.coefficient > 0 && std::all_of(term.factors.begin(), term.factors.end(), is_plain_factor);
         });
}

Expr integers_constant(Builder& b, const Sizes& values, DType dtype) {
  return integers_constant(b, values, dtype, {static_cast<int64_t>(values.size())});
}

Expr integers_constant(Builder& b, const Sizes& values, DType dtype, const Sizes& shape) {
  return b.constant(Tensor::from_integers(dtype, shape, values));
}

Expr size_of_axis(Expr x, size_t axis, DType dtype) {
  Builder& b = x.builder();
  if (const Dim size = x.shape()[axis]; size.is_static()) return integers_constant(b, {size.size()}, dtype, {});
  const Expr index = integers_constant(b, {static_cast<int64_t>(axis)}, DType::Int64, {});
  return cast(b.emit("Gather", {b.emit("TensorShape", {x}), index}, {{"axis", 0}}), dtype);
}

Expr result_of_type(Builder& b, const TensorType& type) {
  if (b.purpose() != Builder::Purpose::Types) {
    throw Declined(kOpenSizes, fmt::format("the result {} is unsupported while its sizes or settings are open; fix "
                                           "them with --shape, --dim or --inputs",
                                           to_string(type)));
  }
  return b.emit_declared("EquivFormat", {b.input(0)}, {}, type);  // Any step that carries no contents will do.
}

}  // namespace msconv
