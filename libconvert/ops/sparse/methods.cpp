#include "libconvert/ops/sparse/methods.h"

#include <algorithm>
#include <array>

#include "libconvert/ops/dynamic.h"
#include "libconvert/ops/formula.h"
#include "libconvert/ops/operands.h"

namespace msconv::sparse {
namespace {

using namespace operands;

const Rule kUnknownAttr{"sparse.attr.unknown", Basis::Format, "A sparse method has only the attributes that it takes."};
const Rule kInputCount{"sparse.inputs.count", Basis::Format,
                       "A sparse method's inputs are whole tensors, then all of its scalars or none."};
const Rule kScalar{"sparse.scalar.shape", Basis::Format, "A threshold, alpha and beta are scalars."};
const Rule kOperandShape{"sparse.operand.shape", Basis::Mathematics,
                         "The other operand of a sparse operation has a shape that fits the dense shape."};
const Rule kPlatform{"sparse.chip.undocumented", Basis::Chip,
                     "Warns of a sparse operation on a processor for which MindSpore does not document it."};
const Rule kRefused{"sparse.release.refuses", Basis::Release,
                    "Warns of a sparse call that has a meaning, and that the release is known to refuse."};
const Rule kDiffers{"sparse.release.differs", Basis::Release,
                    "Warns of a sparse call to which the release is known to give another result than the documented."};

Components first_operand(const Builder& b) { return sparse_operands(b.call().node()).front(); }

std::vector<Expr> first_inputs(Builder& b, size_t count) {
  std::vector<Expr> inputs;
  inputs.reserve(count);
  for (size_t i = 0; i < count; ++i) inputs.push_back(b.input(i));
  return inputs;
}

void add_results(Builder& b, const std::vector<Expr>& results) {
  for (const Expr& result : results) b.add_result(result);
}

Expr values_of(Builder& b) { return b.input(first_operand(b).values()); }

DType check_numbers(Call& call, const Components& tensor) {
  expect_type(call, tensor.values(), kNumbers);
  return call.input(tensor.values()).dtype;
}

}  // namespace

CheckedTensor check_method(Call& call, Platforms platforms, std::initializer_list<std::string_view> attrs) {
  std::string known = "shape";
  for (const std::string_view name : attrs) known += fmt::format(", {}", name);
  for (const auto& [name, value] : call.attrs().members()) {
    expect(call, name == "shape" || std::find(attrs.begin(), attrs.end(), name) != attrs.end(), kUnknownAttr,
           "{} is no attribute of this method; it takes {}", excerpt(name), known);
  }
  check_platform(call, platforms);
  return check_tensor(call);
}

void check_platform(Call& call, Platforms platforms) {
  const std::string& process = call.target().process;
  if (platforms == Platforms::All || (process != "aicore" && (process != "cpu" || platforms != Platforms::Gpu))) return;
  call.warn(kPlatform, message(call, "MindSpore documents this call for {}, and not for {}",
                               platforms == Platforms::Gpu ? "the GPU" : "the CPU or the GPU",
                               process == "cpu" ? "the CPU" : "Ascend"));
}

CheckedTensor check_addend(Call& call, const CheckedTensor& first) {
  CheckedTensor second = check_tensor(call, 1);
  expect_dense_shape(call, shape_of(second.shape), shape_of(first.shape));
  check_numbers(call, first);
  check_numbers(call, second);
  return second;
}

void insist_on_inputs(const Call& call, size_t one, size_t other) {
  const size_t count = call.input_count();
  insist(call, count == one || count == other, kInputCount, "there are {} inputs; there must be {} or {}", count, one,
         other);
}

void expect_scalar(Call& call, size_t position, std::string_view name) {
  expect_shape(call, call.input(position).shape, {}, kScalar, name);
}

bool expect_dense_shape(Call& call, const Shape& found, const Shape& wanted) {
  return expect_shape(call, found, wanted, kOperandShape, "the other operand");
}

void warn_unless_typed(Call& call, size_t position, std::initializer_list<DType> types) {
  const DType found = call.input(position).dtype;
  if (call.has_failed() || std::find(types.begin(), types.end(), found) != types.end()) return;
  if (!call.target().release->traits.flag("sparse_kernels_lack_types")) return;
  std::string taken;
  for (const DType type : types) taken += fmt::format("{}{}", taken.empty() ? "" : ", ", name_of(type));
  warn_of_refusal(call, fmt::format("{} for input {}, where its kernel takes {}", name_of(found), position, taken));
}

void warn_of_refusal(Call& call, const std::string& how) {
  call.warn(kRefused,
            message(call, "MindSpore {} is known to differ: it refuses {}", call.target().release->name, how));
}

void warn_of_difference(Call& call, const std::string& how) {
  call.warn(kDiffers, message(call, "MindSpore {} is known to differ: it {}", call.target().release->name, how));
}

// As MindSpore's sparse functions promote: the later type of this list wins.
DType promoted(DType a, DType b) {
  using enum DType;
  constexpr std::array kOrder{Bool,  UInt8,    Int8,    UInt16,  Int16,   UInt32,    Int32,     UInt64,
                              Int64, BFloat16, Float16, Float32, Float64, Complex64, Complex128};
  return *std::max(std::find(kOrder.begin(), kOrder.end(), a), std::find(kOrder.begin(), kOrder.end(), b));
}

Dim stored_count(Call& call, std::optional<size_t> count) {
  return count ? Dim(static_cast<int64_t>(*count)) : size_from_data(call);
}

std::optional<Places> joined_places(const CheckedTensor& a, const CheckedTensor& b) {
  if (!a.places || !b.places) return std::nullopt;
  Places places = *a.places;
  places.insert(places.end(), b.places->begin(), b.places->end());
  return places;
}

void add_same_places(Call& call, const Components& tensor, DType values) {
  for (size_t i = 0; i < tensor.values(); ++i) call.add_result(call.input(i));
  TensorType type = call.input(tensor.values());
  type.dtype = values;
  call.add_result(std::move(type));
}

Expr keep_places(Builder& b) {
  const Components tensor = first_operand(b);
  std::vector<Expr> parts = b.emit_many(tensor.format == Format::Coo ? "COOTensor.to_tuple" : "CSRTensor.to_tuple",
                                        first_inputs(b, tensor.values() + 1), {{"shape", tensor.shape}});
  parts.pop_back();
  add_results(b, parts);
  return parts.back();
}

void infer_to_tuple(Call& call) {
  const CheckedTensor tensor = check_method(call, Platforms::All);
  add_same_places(call, tensor, call.input(tensor.values()).dtype);
}

void infer_abs(Call& call) {
  const CheckedTensor tensor = check_method(call, Platforms::All);
  add_same_places(call, tensor, part_type(check_numbers(call, tensor)));
}

void infer_neg(Call& call) {
  const CheckedTensor tensor = check_method(call, Platforms::All);
  add_same_places(call, tensor, check_numbers(call, tensor));
}

void infer_astype(Call& call) {
  const CheckedTensor tensor = check_method(call, Platforms::All, {"dtype"});
  add_same_places(call, tensor, call.attrs().dtype("dtype"));
}

void expand_abs(Builder& b) {
  keep_places(b);
  b.add_result(abs(values_of(b)));
}

void expand_neg(Builder& b) {
  keep_places(b);
  b.add_result(-values_of(b));
}

void expand_astype(Builder& b) {
  keep_places(b);
  b.add_result(cast(values_of(b), b.attrs().dtype("dtype")));
}

void subtract_sparse(Builder& b, std::string_view add) {
  std::vector<Expr> inputs = first_inputs(b, b.input_count());
  inputs.back() = -cast(inputs.back(), promoted(values_of(b).dtype(), inputs.back().dtype()));
  add_results(b, b.emit_many(add, inputs, b.attrs()));
}

void expand_as(Builder& b, std::string_view op) {
  add_results(b, b.emit_many(op, first_inputs(b, b.input_count()), b.attrs()));
}

OpDef method(std::string_view name, Arity inputs, void (*infer)(Call&), Expansion expand, std::string_view summary) {
  return {.name = name, .inputs = inputs, .infer = infer, .expand = expand, .summary = summary};
}

}  // namespace msconv::sparse
