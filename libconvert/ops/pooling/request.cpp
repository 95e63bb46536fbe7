#include "libconvert/ops/pooling/request.h"

#include <algorithm>

#include "libconvert/support/text.h"

namespace msconv::pooling {
namespace {

using namespace operands;

const Rule kUnknownAttr{"pool.attr.unknown", Basis::Format,
                        "A pooling call has only arguments that its operator takes."};
const Rule kLength{"pool.attr.length", Basis::Format, "A pooling setting is one integer, or has one for each axis."};
const Rule kTooLarge{"pool.attr.too-large", Basis::Format, "A pooling setting is below 2^31."};
const Rule kWindow{"pool.window.positive", Basis::Mathematics, "A window's sizes are positive."};
const Rule kStride{"pool.stride.positive", Basis::Mathematics, "A window's strides are positive."};
const Rule kDilation{"pool.dilation.positive", Basis::Mathematics, "A window's dilations are positive."};
const Rule kPadding{"pool.padding.negative", Basis::Mathematics, "A pooling's padding is not negative."};
const Rule kPadMode{"pool.pad-mode.unknown", Basis::Format,
                    "pad_mode is one that the operator has, in any letter case."};
const Rule kFormat{"pool.format.unknown", Basis::Format,
                   "data_format is one that the operator has, and the input is laid out so."};
const Rule kRank{"pool.rank", Basis::Release,
                 "A pooling's input has a batch axis, a channel axis and the pooled axes. Some do without the batch."};
const Rule kIndexType{"pool.index.dtype", Basis::Format, "Indices are int32 or int64, and their type can hold them."};
const Rule kSampleShape{"pool.samples.shape", Basis::Mathematics,
                        "A fractional pooling has a sample for each batch entry, channel and pooled axis."};
const Rule kSampleRange{"pool.samples.range", Basis::Mathematics, "A fractional pooling's samples lie in [0, 1)."};
const Rule kIndexRange{"pool.index.range", Basis::Mathematics,
                       "An index lies within the plane or sample that it counts."};
const Rule kSizesUnknown{"pool.sizes.not-given", Basis::Format,
                         "An input that decides a pooling's shape is a constant, or its contents are given."};

std::string listed(Words words) {
  std::string text;
  for (const std::string_view word : words) text += (text.empty() ? "" : ", ") + std::string(word);
  return text.empty() ? "none" : text;
}

bool contains(Words words, std::string_view word) { return std::find(words.begin(), words.end(), word) != words.end(); }

bool puts_channels_last(const Call& call, Words formats) {
  const std::string format = formats.size() == 0 ? "NCHW" : call.attrs().text("data_format", *formats.begin());
  insist(call, formats.size() == 0 || contains(formats, format), kFormat, "data_format is {}; it must be one of: {}",
         excerpt(format), listed(formats));
  const bool is_last = format.back() == 'C';
  const std::string& layout = call.input(0).layout;
  const bool agrees = is_last ? contains({"NHWC", "NDHWC"}, layout) : contains({"NCHW", "NCDHW"}, layout);
  insist(call, agrees || contains({kDefaultLayout, "ND"}, layout), kFormat,
         "the input has the layout {}; it must be a plain one with the channels {}", excerpt(layout),
         is_last ? "last" : "first");
  return is_last;
}

Sizes coordinates(int64_t position, Sizes shape) {
  for (size_t axis = shape.size(); axis-- > 0;) {
    const int64_t size = shape[axis];
    shape[axis] = position % size;
    position /= size;
  }
  return shape;
}

// Reports how many elements of a given input lie outside [0, limit), and the first few.
void expect_elements_below(Call& call, size_t position, int64_t limit, const Rule& rule) {
  constexpr int64_t kShown = 3;
  const Tensor* data = call.input_data(position);
  if (data == nullptr || is_complex(data->dtype())) return;
  int64_t outside = 0;
  std::string first;
  for (int64_t i = 0; i < data->size(); ++i) {
    const double value = data->number(i);
    if ((value >= 0 && value < static_cast<double>(limit)) || ++outside > kShown) continue;
    first += fmt::format("{}{} at {}", first.empty() ? "" : ", ", value, to_string(coordinates(i, data->shape())));
  }
  expect(call, outside == 0, rule, "input {} has {}{}; each must be at least 0 and below {}", position, first,
         outside > kShown ? fmt::format(" and {} more", outside - kShown) : "", limit);
}

}  // namespace

Request::Request(Call& call, size_t axes, Words known_attrs) : call_(&call), axes_(axes) {
  for (const auto& [name, value] : call.attrs().members()) {
    expect(call, contains(known_attrs, name), kUnknownAttr, "there is no argument {}; the arguments are: {}",
           excerpt(name), listed(known_attrs));
  }
}

Sizes Request::per_axis(std::string_view name, size_t count, Tuples tuples, const Sizes& fallback, int64_t least,
                        const Rule& rule) {
  const Sizes harmless(count, least);
  if (!has(name) && !fallback.empty()) return fallback.size() == count ? fallback : Sizes(count, fallback[0]);
  return reported(harmless, [&] {
    Sizes values = call_->attrs().integers(name);
    const Json& written = *call_->attrs().find(name);
    const bool takes_one = tuples == Tuples::OfOneOrAll && count > 1;
    const bool has_length = tuples != Tuples::Never && (values.size() == count || (takes_one && values.size() == 1));
    const std::string or_tuple = fmt::format(" or a tuple of {}{}", takes_one ? "1 or " : "", count);
    insist(*call_, !written.is_array() || has_length, kLength, "{} is {}; it must be an integer{}", name,
           excerpt(written), tuples == Tuples::Never ? "" : or_tuple);
    const auto [smallest, largest] = std::minmax_element(values.begin(), values.end());
    insist(*call_, *smallest >= least, rule, "{} is {}; it must be at least {}", name, excerpt(written), least);
    insist(*call_, *largest <= kLargestSetting, kTooLarge, "{} is {}; it must be at most {}", name, excerpt(written),
           kLargestSetting);
    return values.size() == count ? values : Sizes(count, values[0]);
  });
}

Sizes Request::window(std::string_view name, Tuples tuples, const Sizes& fallback) {
  return per_axis(name, axes_, tuples, fallback, 1, kWindow);
}

Sizes Request::stride(std::string_view name, Tuples tuples, const Sizes& fallback) {
  return per_axis(name, axes_, tuples, fallback, 1, kStride);
}

Sizes Request::dilation(Tuples tuples) { return per_axis("dilation", axes_, tuples, {1}, 1, kDilation); }

Sizes Request::padding(std::string_view name, Tuples tuples, const Sizes& fallback) {
  return per_axis(name, std::max(axes_, fallback.size()), tuples, fallback, 0, kPadding);
}

bool Request::flag(std::string_view name, bool fallback) {
  return reported(fallback, [&] { return call_->attrs().flag(name, fallback); });
}

std::string Request::pad_mode(Words allowed) {
  return reported(std::string(), [&] {
    const std::string written = call_->attrs().text("pad_mode", "valid");
    std::string mode = lower_case(written);
    insist(*call_, contains(allowed, mode), kPadMode, "pad_mode is {}; it must be one of: {}", excerpt(written),
           listed(allowed));
    return mode;
  });
}

Windows Request::windows(bool may_lack_batch, Words formats) {
  const bool has_channels_last = reported(false, [&] { return puts_channels_last(*call_, formats); });
  const size_t rank = shape().size();
  const size_t full = axes_ + 2;
  Windows windows{.axes = std::vector<WindowAxis>(axes_)};
  if (check(expect(*call_, rank == full || (may_lack_batch && rank + 1 == full), kRank,
                   "the input is {}, of rank {}; its rank must be {}{}", shape(), rank,
                   may_lack_batch ? fmt::format("{} or ", full - 1) : "", full))) {
    windows.first_axis = rank - axes_ - (has_channels_last ? 1 : 0);
  }
  return windows;
}

std::optional<Pooling> finish(Request& request, std::string_view primitive, const Windows& windows,
                              std::optional<DType> index_type) {
  if (!request.is_sound() || !windows.expect_fit(request.call(), request.shape())) return std::nullopt;
  return Pooling{primitive, windows, windows.pooled(request.shape()), index_type};
}

void add_results(Call& call, const Pooling& pooling) {
  const TensorType& x = call.input(0);
  call.add_result({x.dtype, pooling.result, x.layout});
  if (!pooling.index_type) return;
  expect_countable(call, *pooling.index_type, element_count(pooling.windows.plane_of(x.shape)));
  call.add_result({*pooling.index_type, pooling.result, x.layout});
}

void add_steps(Builder& b, const Pooling& pooling) {
  Attrs attrs = pooling.windows.attrs();
  add_last_step(b, pooling.primitive, {b.input(0)}, attrs);
  if (!pooling.index_type) return;
  attrs.set("index_type", name_of(*pooling.index_type));
  add_last_step(b, "PoolArgmax", {b.input(0)}, attrs);
}

void add_last_step(Builder& b, std::string_view op, const std::vector<Expr>& inputs, Attrs attrs) {
  const TensorType* declared = b.call().declared(b.steps().outputs.size());
  if (declared == nullptr) return;  // A model may leave off the last results.
  b.add_result(b.emit_declared(op, inputs, std::move(attrs), *declared));
}

Attrs with_plane(Builder& b, Attrs attrs, size_t first_axis, const Shape& plane) {
  Sizes sizes;
  for (const Dim& length : plane) sizes.push_back(b.size(length));
  attrs.set("first_axis", static_cast<int64_t>(first_axis));
  attrs.set("plane", sizes);
  return attrs;
}

void insist_on_description(const Call& call, bool has_description) {
  insist(call, has_description, kSizesUnknown,
         "its steps depend on the contents of an input; make that a constant, or run with --inputs");
}

DType index_type(const Call& call, std::string_view attr) {
  const DType type = call.attrs().has(attr) ? call.attrs().dtype(attr) : DType::Int64;
  insist(call, kIndexTypes.contains(type), kIndexType, "{} is {}; it must be int32 or int64", attr, type);
  return type;
}

void expect_samples(Call& call, const Windows& windows, const Shape& shape) {
  const size_t axes = windows.axes.size();
  Shape wanted =
      joined(axes_between(shape, 0, windows.first_axis), axes_between(shape, windows.first_axis + axes, shape.size()));
  if (wanted.size() == 1) wanted.insert(wanted.begin(), 1);
  wanted.emplace_back(static_cast<int64_t>(axes));
  expect_type(call, 1, kFloats);
  expect_shape(call, call.input(1).shape, wanted, kSampleShape, "the tensor of samples");
  expect_elements_below(call, 1, 1, kSampleRange);
}

Sizes sample_order(const Attrs& attrs, size_t axes) {
  Sizes plain{0, 1, 2};
  plain.resize(axes);
  Sizes order = attrs.integers("sample_order", plain);
  if (std::is_permutation(order.begin(), order.end(), plain.begin(), plain.end())) return order;
  throw RuleError(kSampleShape,
                  fmt::format("sample_order is {}; it must be {} in some order", excerpt(order), to_string(plain)));
}

void expect_indices_below(Call& call, size_t position, const Dim& limit) {
  if (limit.is_static()) expect_elements_below(call, position, limit.size(), kIndexRange);
}

void expect_countable(Call& call, DType index_type, const Dim& cells) {
  expect(call, index_type != DType::Int32 || !plainly_fails(at_most(cells - 1, kLargestSetting)), kIndexType,
         "the indices count {} cells; int32 counts at most {}", cells, kLargestSetting + 1);
}

bool takes_declared_results(Call& call, size_t position) {
  if (call.input_data(position) != nullptr || call.declared(0) == nullptr) return false;
  for (size_t i = 0; call.declared(i) != nullptr; ++i) call.add_result(*call.declared(i));
  call.note(kSizesUnknown,
            message(call, "the contents of input {} are not given, so the results are taken as declared", position));
  return true;
}

Sizes given_sizes(const Call& call, size_t position, std::string_view name) {
  constexpr int64_t kLongest = 8;
  const TensorType& type = call.input(position);
  insist(call, is_integer(type.dtype) && type.shape.size() == 1 && !plainly_fails(at_most(type.shape[0], kLongest)),
         kLength, "{} is {}; it must be a vector with an integer for each axis", name, type);
  const Tensor* data = call.input_data(position);
  insist(call, data != nullptr, kSizesUnknown,
         "the result's shape depends on the contents of {} (input {}); make it a constant or give it with --inputs",
         name, position);
  Sizes sizes;
  for (int64_t i = 0; i < data->size(); ++i) sizes.push_back(data->integer(i));
  return sizes;
}

}  // namespace msconv::pooling
