#include "libconvert/ops/onnx/conventions.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "libconvert/ir/diagnostic.h"

namespace msconv::onnx_ops {
namespace {

using namespace std::string_view_literals;

const Rule kOperator{"onnx.op.unsupported", Basis::Format,
                     "An ONNX model uses only the inference operators that 'msconv list operators' names."};
const Rule kTensorAttribute{"onnx.attr.tensor", Basis::Format, "A tensor attribute has a type, a shape and values."};

// By number.
constexpr std::array kTypeNames{"undefined"sv,      "float32"sv,  "uint8"sv,        "int8"sv,           "uint16"sv,
                                "int16"sv,          "int32"sv,    "int64"sv,        "string"sv,         "bool"sv,
                                "float16"sv,        "float64"sv,  "uint32"sv,       "uint64"sv,         "complex64"sv,
                                "complex128"sv,     "bfloat16"sv, "float8e4m3fn"sv, "float8e4m3fnuz"sv, "float8e5m2"sv,
                                "float8e5m2fnuz"sv, "uint4"sv,    "int4"sv,         "float4e2m1"sv,     "float8e8m0"sv,
                                "uint2"sv,          "int2"sv};

struct RefusedKind {
  std::string_view ops;  // With a space on each side of each.
  std::string_view kind;
  std::string_view remedy;
};

constexpr std::array<RefusedKind, 6> kRefusedKinds{{
    {" If Loop Scan ", "control flow", "export the model with its branches resolved and its loops unrolled"},
    {" QuantizeLinear DequantizeLinear DynamicQuantizeLinear QLinearConv QLinearMatMul ConvInteger MatMulInteger ",
     "a quantised operator", "use the model as it was before quantisation"},
    {" SequenceAt SequenceConstruct SequenceEmpty SequenceErase SequenceInsert SequenceLength SequenceMap "
     "SplitToSequence ConcatFromSequence ",
     "an operator on sequences", "export the model with tensors in their place"},
    {" Optional OptionalGetElement OptionalHasElement ", "an operator on optional values",
     "export the model with tensors in their place"},
    {" StringNormalizer StringConcat StringSplit RegexFullMatch TfIdfVectorizer ", "an operator on text",
     "leave the preparation of text out of the model"},
    {" Bernoulli Multinomial RandomNormal RandomNormalLike RandomUniform RandomUniformLike ", "a random operator",
     "make its result an input of the model"},
}};

}  // namespace

int type_number(DType dtype) {
  return static_cast<int>(std::find(kTypeNames.begin(), kTypeNames.end(), name_of(dtype)) - kTypeNames.begin());
}

std::optional<DType> dtype_numbered(int64_t number) { return parse_dtype(type_name(number)); }

std::string type_name(int64_t number) {
  if (number < 0 || number >= std::ssize(kTypeNames)) return fmt::format("type number {}", number);
  return std::string(kTypeNames[static_cast<size_t>(number)]);
}

Json tensor_attribute(const Tensor& tensor) {
  Json::Array values;
  for (int64_t i = 0; i < tensor.size(); ++i) {
    values.push_back(is_float(tensor.dtype()) ? Json(tensor.number(i)) : Json(tensor.integer(i)));
  }
  return Json::Object{{"dtype", name_of(tensor.dtype())}, {"shape", tensor.shape()}, {"values", std::move(values)}};
}

Tensor tensor_of_attribute(const Json& attribute) {
  try {
    const Attrs parts{
        {"dtype", attribute.at("dtype")}, {"shape", attribute.at("shape")}, {"values", attribute.at("values")}};
    const DType dtype = parts.dtype("dtype");
    const Json::Array& values = attribute.at("values").as_array();
    if (element_count(parts.integers("shape")) != std::ssize(values)) throw Error("the values do not fill the shape");
    if (!is_float(dtype)) return Tensor::from_integers(dtype, parts.integers("shape"), parts.integers("values"));
    std::vector<double> numbers(values.size());
    std::transform(values.begin(), values.end(), numbers.begin(), number_of);
    return Tensor::from_doubles(dtype, parts.integers("shape"), numbers);
  } catch (const Error&) {
    throw RuleError(kTensorAttribute, fmt::format("an attribute is {}; it must be a tensor", excerpt(attribute)));
  }
}

void refuse_operator(std::string_view op) {
  op.remove_prefix(kPrefix.size());
  if (const size_t dot = op.rfind('.'); dot != std::string_view::npos) {
    throw RuleError(kOperator, fmt::format("{} of the domain {} is unsupported; export the model with ONNX's standard "
                                           "operators alone",
                                           op.substr(dot + 1), op.substr(0, dot)));
  }
  for (const auto& [ops, kind, remedy] : kRefusedKinds) {
    if (ops.find(fmt::format(" {} ", op)) == std::string_view::npos) continue;
    throw RuleError(kOperator, fmt::format("{} is {}, which is unsupported; {}", op, kind, remedy));
  }
  throw RuleError(kOperator, fmt::format("the operator {} is unsupported; replace it with some that 'msconv list "
                                         "operators' names, or cut it off with 'msconv convert --extract'",
                                         op));
}

}  // namespace msconv::onnx_ops
