#include "libconvert/ops/models/arguments.h"

#include <fmt/core.h>

#include <algorithm>
#include <limits>
#include <numeric>

#include "libconvert/ops/contents.h"
#include "libconvert/ops/geometry.h"

namespace msconv::models {
namespace {

using enum DType;

const Rule kSetting{"mindspore.argument", Basis::Mathematics,
                    "The arguments of a MindSpore operator fit each other and its operands."};
const Rule kUnsupported{"mindspore.argument.unsupported", Basis::Format,
                        "A MindSpore operator is used with arguments for which the reference knows its result."};

std::optional<size_t> source_of(const Builder& b, const Json* setting) {
  const Json* position = setting == nullptr ? nullptr : setting->find(kComputedFrom);
  if (position == nullptr || !position->is_int() || !b.has_input(static_cast<size_t>(position->as_int()))) return {};
  return static_cast<size_t>(position->as_int());
}

int kind_of(DType type) { return is_complex(type) ? 3 : is_float(type) ? 2 : is_integer(type) ? 1 : 0; }

DType with_number(DType tensor, DType number) { return kind_of(number) > kind_of(tensor) ? number : tensor; }

DType with_tensor(DType a, DType b) {
  if (a == b) return a;
  if (kind_of(a) != kind_of(b)) {
    if (std::min(a, b) == Float64) return Complex128;
    return std::max(a, b);
  }
  if (is_float(a) && size_of(a) == size_of(b)) return Float32;
  if (is_unsigned(a) == is_unsigned(b)) return std::max(a, b);
  const DType without_sign = std::max(a, b);
  return std::max(std::min(a, b), without_sign == UInt8 ? Int16 : without_sign == UInt16 ? Int32 : Int64);
}

const Json* python_number(Expr x) {
  const std::optional<Constant>& constant = x.builder().steps().values[x.id()].constant;
  return constant && x.rank() == 0 && !constant->written.is_null() ? &constant->written : nullptr;
}

std::string about(const Builder& b, const std::string& text) {
  return fmt::format("{}: {}", spelled_op(b.call().graph(), b.call().node()), text);
}

}  // namespace

void require_setting(Builder& b, bool holds, const std::string& found) { b.require(holds, kSetting, about(b, found)); }

void require_setting(Builder& b, const Claim& claim, const std::string& found) {
  b.require(claim, kSetting, about(b, found));
}

void refuse_unless(Builder& b, bool holds, const std::string& what) { b.require(holds, kUnsupported, about(b, what)); }

bool has_operand(const Builder& b, size_t position) {
  const auto is_source = [&](const auto& setting) { return source_of(b, &setting.second) == position; };
  return b.has_input(position) && std::none_of(b.attrs().members().begin(), b.attrs().members().end(), is_source);
}

size_t axis_setting(Expr x, std::string_view name, int64_t fallback) {
  return normalise_axis(x.builder().attrs().integer(name, fallback), x.rank());
}

Shape sizes_setting(Builder& b, std::string_view name) {
  const std::optional<size_t> source = source_of(b, b.attrs().find(name));
  if (!source) return shape_of(b.attrs().integers(name));
  std::optional<Shape> sizes = known_sizes(b.call(), *source);
  refuse_unless(b, sizes.has_value(),
                fmt::format("{} depends on the contents of a tensor, which is unsupported; make it a constant, or "
                            "compute it from shapes alone",
                            name));
  return std::move(*sizes);
}

Sizes per_axis(Builder& b, std::string_view name, size_t count, int64_t fallback) {
  Sizes values = b.attrs().integers(name, {fallback});
  require_setting(b, values.size() == 1 || values.size() == count,
                  fmt::format("{} is {}; it must have 1 or {} entries", name, to_string(values), count));
  values.resize(count, values[0]);
  return values;
}

Expr scalar(Builder& b, const Json& number, DType dtype) {
  const bool is_whole = number.is_bool() || number.is_int();
  if (is_whole)
    return integers_constant(b, {number.is_bool() ? int64_t{number.as_bool()} : number.as_int()}, dtype, {});
  const double value = Attrs{{"value", number}}.number("value");
  return b.constant(Tensor::from_doubles(dtype, {}, {&value, 1}));
}

Number::Number(Builder& b, std::string_view name, Json fallback) : builder(&b), constant(std::move(fallback)) {
  const Json* setting = b.attrs().find(name);
  if (const std::optional<size_t> source = source_of(b, setting)) {
    computed = b.input(*source);
    own_type = with_number(Bool, is_float(computed->dtype()) ? Float32 : computed->dtype());
    return;
  }
  if (b.attrs().has(name)) constant = *setting;
  if (!constant.is_bool() && !constant.is_number()) constant = b.attrs().number(name);
  own_type = constant.is_bool() ? Bool : constant.is_int() ? Int64 : Float32;
}

Expr Number::as(DType dtype) const { return computed ? cast(*computed, dtype) : scalar(*builder, constant, dtype); }

DType promoted(Expr a, Expr b) {
  const bool is_number = python_number(a) != nullptr;
  if (is_number == (python_number(b) != nullptr)) return with_tensor(a.dtype(), b.dtype());
  return is_number ? with_number(b.dtype(), a.dtype()) : with_number(a.dtype(), b.dtype());
}

DType promoted(DType tensor, const Number& number) { return with_number(tensor, number.own_type); }

Expr converted(Expr x, DType dtype) {
  const Json* number = python_number(x);
  return number == nullptr || x.dtype() == dtype ? cast(x, dtype) : scalar(x.builder(), Json(*number), dtype);
}

Expr as_float(Expr x) { return converted(x, with_number(x.dtype(), Float32)); }

Expr in_dtype_setting(Expr x) {
  const Attrs& attrs = x.builder().attrs();
  return attrs.has("dtype") ? converted(x, attrs.dtype("dtype")) : x;
}

Expr sliced(Expr x, size_t axis, int64_t begin, int64_t end, int64_t step) {
  const auto listed = [axis](int64_t for_earlier_axes, int64_t value) {
    Sizes list(axis, for_earlier_axes);
    list.push_back(value);
    return list;
  };
  return x.builder().emit("StridedSlice", {x},
                          {{"begin", listed(0, begin)},
                           {"end", listed(std::numeric_limits<int64_t>::max(), end)},
                           {"strides", listed(1, step)}});
}

Expr with_axis_at(Expr x, size_t axis) {
  return x.builder().emit("ExpandDims", {x}, {{"axis", static_cast<int64_t>(axis)}});
}

}  // namespace msconv::models
