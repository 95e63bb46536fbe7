// GE graphs as a destination. Primitives go through the mapping that the Ascend runner uses (ge/program.h); the rules
// here are for the composites that GE has whole, and for what depends on dynamic sizes.
#include <fmt/core.h>

#include <algorithm>
#include <optional>

#include "libconvert/convert/translate.h"
#include "libconvert/formats/ge/writer.h"
#include "libconvert/ge/program.h"
#include "libconvert/ge/signature.h"
#include "libconvert/ops/contents.h"
#include "libconvert/ops/convolution.h"
#include "libconvert/ops/formula.h"
#include "libconvert/ops/ge/lookup.h"
#include "libconvert/ops/pooling/windows.h"
#include "libconvert/ops/resize.h"

namespace msconv::to_ge {
namespace {

constexpr std::string_view kFixSizes = "fix the sizes with --shape or --dim";

std::string prefixed(std::string_view type) { return fmt::format("{}{}", ge::kOpPrefix, type); }

Expr node(std::string_view type, const std::vector<Expr>& inputs, Attrs attrs = {}) {
  return inputs[0].builder().emit(prefixed(type), inputs, std::move(attrs));
}

void give_all(Builder& b, std::string_view type, const std::vector<Expr>& inputs, Attrs attrs) {
  for (const Expr result : b.emit_many(prefixed(type), inputs, std::move(attrs))) b.add_result(result);
}

std::vector<Expr> operands_of(Builder& b) {
  std::vector<Expr> all;
  all.reserve(b.input_count());
  for (size_t i = 0; i < b.input_count(); ++i) all.push_back(b.input(i));
  return all;
}

// Every port for a setting takes int32, and not every one takes int64.
Expr setting(Builder& b, const Sizes& values) {
  const bool is_narrow =
      std::all_of(values.begin(), values.end(), [](int64_t n) { return n == static_cast<int32_t>(n); });
  return integers_constant(b, values, is_narrow ? DType::Int32 : DType::Int64);
}

Sizes with_unknowns(const Shape& shape) {
  Sizes sizes;
  for (const Dim& size : shape) sizes.push_back(size.is_static() ? size.size() : -1);
  return sizes;
}

Expr reshaped(Expr x, const Sizes& sizes) {
  if (std::count(sizes.begin(), sizes.end(), -1) > 1) {
    decline(fmt::format("its result {} has several dynamic sizes; {}", to_string(sizes), kFixSizes));
  }
  return sizes == with_unknowns(x.shape()) ? x : node("Reshape", {x, setting(x.builder(), sizes)});
}

// Primitives.

// The mapping takes only numbers, so this prime stands for each dynamic size. A multiple of it is dynamic too.
constexpr int64_t kStandIn = 7919;

class Mapped {
 public:
  explicit Mapped(Builder& b) : b_(b), program_(program_of_node()), slots_(program_.slots.size()) {
    for (size_t i = 0; i < program_.inputs.size(); ++i) slots_[program_.inputs[i]] = b.input(i);
  }

  void give_results() {
    for (const ge::OpCall& call : program_.calls) add_call(call);
    for (const ge::View& result : program_.results) b_.add_result(value_of(result));
  }

 private:
  ge::Program program_of_node() {
    const Call& call = b_.call();
    Graph alone{.format = call.graph().format};
    const auto add = [&](const std::vector<ValueId>& ids) {
      std::vector<ValueId> copies;
      for (const ValueId id : ids) {
        Value copy{.type = call.graph().type(id), .is_absent = call.graph().values[id].is_absent};
        is_dynamic_ = is_dynamic_ || !is_static(copy.type.shape);
        std::replace_if(
            copy.type.shape.begin(), copy.type.shape.end(), [](const Dim& size) { return !size.is_static(); },
            kStandIn);
        copies.push_back(alone.add_value(std::move(copy)));
      }
      return copies;
    };
    alone.inputs = add(call.node().inputs);
    alone.outputs = add(call.node().outputs);
    alone.nodes.push_back(
        {.op = call.node().op, .inputs = alone.inputs, .outputs = alone.outputs, .attrs = call.attrs()});
    try {
      return ge::make_program(alone, call.target());
    } catch (const Error& refusal) {
      const std::string_view message = refusal.what();
      decline(is_dynamic_ ? fmt::format("it has dynamic sizes; {}", kFixSizes)
                          : fmt::format("{}; replace the node in the source", message.substr(message.rfind(": ") + 2)));
    }
  }

  bool stands_in(int64_t size) const { return is_dynamic_ && size != 0 && size % kStandIn == 0; }

  Expr value_of(const ge::View& view) {
    const ge::Slot& slot = program_.slots[view.slot];
    if (slot.constant) {
      for (int64_t i = 0; is_integer(slot.dtype) && i < slot.constant->size(); ++i) {
        if (stands_in(slot.constant->integer(i)))
          decline(fmt::format("it needs a dynamic size as a number; {}", kFixSizes));
      }
      return b_.constant(slot.constant->reshaped(view.shape));
    }
    if (view.shape == slot.shape) return *slots_[view.slot];
    Sizes sizes = view.shape;
    std::replace_if(sizes.begin(), sizes.end(), [&](int64_t size) { return stands_in(size); }, -1);
    return reshaped(*slots_[view.slot], sizes);
  }

  void add_call(const ge::OpCall& call) {
    std::vector<Expr> inputs;
    Json::Array formats;
    for (const ge::Operand& operand : call.inputs) {
      inputs.push_back(operand.kind == ge::Operand::Kind::Absent ? b_.absent() : value_of(operand.view));
      formats.emplace_back(operand.view.format);
    }
    Attrs attrs{{std::string(ge_ops::kInputFormats), std::move(formats)}};
    for (const ge::TypedAttr& attr : call.attrs) attrs.set(attr.name, attr.value);
    const std::string op = prefixed(call.type);
    const ge::View& first = call.outputs[0];
    // A product's wider result is asked for by declaring it.
    if (!is_dynamic_ && call.outputs.size() == 1) {
      slots_[first.slot] = b_.emit_declared(op, inputs, std::move(attrs), {first.dtype, shape_of(first.shape)});
      return;
    }
    const std::vector<Expr> results = b_.emit_many(op, inputs, std::move(attrs));
    for (size_t i = 0; i < call.outputs.size(); ++i) slots_[call.outputs[i].slot] = results.at(i);
  }

  Builder& b_;
  bool is_dynamic_ = false;
  ge::Program program_;
  std::vector<std::optional<Expr>> slots_;
};

void mapped(Builder& b) { Mapped(b).give_results(); }

void reshape_rule(Builder& b) {
  const Expr x = b.input(0);
  const Expr y = x.shape() == result_type(b).shape ? x : reshaped(x, with_unknowns(result_type(b).shape));
  b.add_result(y.id() == x.id() ? node("Identity", {x}) : y);
}

// The mapping resolves bounds against the sizes. GE reads them as we do, so dynamic ones can stay as written.
void strided_slice(Builder& b) {
  if (is_static(b.input(0).shape())) return mapped(b);
  const Sizes begin = b.attrs().integers("begin");
  Attrs masks;
  for (const std::string_view mask : {"begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask"}) {
    masks.set(mask, b.attrs().integer(mask, 0));
  }
  const Expr strides = setting(b, b.attrs().integers("strides", Sizes(begin.size(), 1)));
  b.add_result(
      node("StridedSlice", {b.input(0), setting(b, begin), setting(b, b.attrs().integers("end")), strides}, masks));
}

void split(Builder& b) {
  b.size(b.input(0).shape()[single_axis(b.attrs(), b.input(0).rank())]);  // Declines a dynamic length.
  mapped(b);
}

void pool(Builder& b) {
  const Shape shape = b.input(0).shape();
  for (const Dim& length : pooling::windows_of(b.attrs(), shape.size()).plane_of(shape)) b.size(length);
  mapped(b);
}

void convolve(Builder& b) {
  if (b.input(0).rank() != 5) return mapped(b);
  const Convolution geometry = convolution_of(b.attrs(), 3);
  Sizes strides{1, 1};
  Sizes dilations{1, 1};
  Sizes pads;
  for (const ConvAxis& axis : geometry.axes) {
    strides.push_back(axis.stride);
    dilations.push_back(axis.dilation);
    pads.insert(pads.end(), {axis.pad_before, axis.pad_after});
  }
  b.add_result(node("Conv3D", operands_of(b),
                    {{"strides", strides},
                     {"pads", pads},
                     {"dilations", dilations},
                     {"groups", geometry.groups},
                     {"data_format", "NCDHW"}}));
}

// A line is an image of height 1.
void convolve_transposed(Builder& b) {
  const size_t axes = b.input(0).rank() - 2;
  if (axes > 2)
    decline("only transposed convolutions along one or two axes are mapped; replace the node in the source");
  const auto as_image = [&](const Shape& shape) {
    Sizes sizes;
    for (const Dim& size : shape) sizes.push_back(b.size(size));
    if (axes == 1) sizes.insert(sizes.begin() + 2, 1);
    return sizes;
  };
  const Convolution geometry = transposed_convolution_of(b.attrs(), axes);
  const ConvAxis height = axes == 1 ? ConvAxis{1, 1, 0, 0} : geometry.axes[0];
  const ConvAxis width = geometry.axes.back();
  const Expr x = reshaped(b.input(0), as_image(b.input(0).shape()));
  const Expr filter = reshaped(b.input(1), as_image(b.input(1).shape()));
  const Expr y = node("Conv2DBackpropInput", {setting(b, as_image(result_type(b).shape)), filter, x},
                      {{"strides", Sizes{1, 1, height.stride, width.stride}},
                       {"pads", Sizes{height.pad_before, height.pad_after, width.pad_before, width.pad_after}},
                       {"dilations", Sizes{1, 1, height.dilation, width.dilation}},
                       {"groups", geometry.groups},
                       {"data_format", "NCHW"}});
  b.add_result(b.has_input(2) ? node("BiasAdd", {y, b.input(2)}, {{"data_format", "NCHW"}}) : y);
}

void top_k(Builder& b) {
  give_all(b, "TopK", {b.input(0), integers_constant(b, {b.attrs().integer("k")}, DType::Int32, {})}, {});
}

// Composites.

void renamed(Builder& b, std::string_view type) { b.add_result(node(type, operands_of(b))); }

void softmax(Builder& b, std::string_view type) {
  const Sizes axes = b.attrs().integers("axis", {-1});
  if (axes.size() != 1) pass_to_expansion();
  b.add_result(node(type, {b.input(0)}, {{"axes", axes}}));
}

void reduce_mean(Builder& b) {
  const Axes axes = reduced_axes(b.attrs(), b.input(0).rank());
  if (axes.empty()) pass_to_expansion();
  b.add_result(node("ReduceMean", {b.input(0), setting(b, {axes.begin(), axes.end()})},
                    {{"keep_dims", b.attrs().flag("keep_dims", false)}}));
}

std::string_view image_format(Expr x) {
  if (x.rank() != 4) pass_to_expansion();
  return channel_axis(x) == 1 ? "NCHW" : "NHWC";
}

void bias_add(Builder& b) {
  b.add_result(node("BiasAdd", operands_of(b), {{"data_format", image_format(b.input(0))}}));
}

void batch_norm(Builder& b) {
  const bool reads_more = b.call().node().outputs.size() > 1;
  if (reads_more || b.attrs().flag("is_training", false) || b.input(1).dtype() != DType::Float32) pass_to_expansion();
  const Json::Array formats{image_format(b.input(0)), "ND", "ND", "ND", "ND"};
  b.add_result(node("BNInfer", operands_of(b),
                    {{"epsilon", b.attrs().number("epsilon", 1e-5)}, {std::string(ge_ops::kInputFormats), formats}}));
}

void layer_norm(Builder& b) {
  give_all(b, "LayerNorm", operands_of(b),
           {{"begin_norm_axis", b.attrs().integer("begin_norm_axis", 1)},
            {"begin_params_axis", b.attrs().integer("begin_params_axis", 1)},
            {"epsilon", b.attrs().number("epsilon", 1e-7)}});
}

void resize(Builder& b) {
  const Expr x = b.input(0);
  const Shape from = x.shape();
  const Shape to = result_type(b).shape;
  const Resizing resizing = resizing_of(b.attrs(), x.rank());
  const std::string& coordinates = resizing.coordinate_transformation_mode;
  if (x.rank() != 4 || from[0] != to[0] || from[1] != to[1] || resizing.antialias) pass_to_expansion();
  // GE takes its scales from the sizes.
  for (size_t i = 0; i < resizing.scales.size(); ++i) {
    const auto axis = static_cast<size_t>(resizing.axes[i]);
    if (resizing.scales[i] == 1) continue;
    if (resizing.scales[i] * static_cast<double>(b.size(from[axis])) != static_cast<double>(b.size(to[axis])))
      pass_to_expansion();
  }
  const bool is_nearest = resizing.mode == "nearest" && resizing.nearest_mode == "floor" && coordinates == "asymmetric";
  const bool is_linear = resizing.mode == "linear" && x.dtype() == DType::Float32 &&
                         (coordinates == "asymmetric" || coordinates == "half_pixel" || coordinates == "align_corners");
  if (!is_nearest && !is_linear) pass_to_expansion();
  b.add_result(node(is_linear ? "ResizeBilinearV2" : "ResizeNearestNeighborV2",
                    {x, setting(b, {b.size(to[2]), b.size(to[3])})},
                    {{"align_corners", coordinates == "align_corners"},
                     {"half_pixel_centers", coordinates == "half_pixel"},
                     {std::string(ge_ops::kInputFormats), Json::Array{"NCHW", "ND"}}}));
}

std::map<std::string_view, Expansion> all_rules() {
  std::map<std::string_view, Expansion> rules{
      {"BatchNorm", batch_norm},
      {"BiasAdd", bias_add},
      {"Conv", convolve},
      {"ConvTranspose", convolve_transposed},
      {"GeLU", [](Builder& b) { renamed(b, "Gelu"); }},
      {"LayerNorm", layer_norm},
      {"LogSoftmax", [](Builder& b) { softmax(b, "LogSoftmaxV2"); }},
      {"PoolMax", pool},
      {"PoolMean", pool},
      {"ReLU", [](Builder& b) { renamed(b, "Relu"); }},
      {"ReLU6", [](Builder& b) { renamed(b, "Relu6"); }},
      {"ReduceMean", reduce_mean},
      {"Reshape", reshape_rule},
      {"Resize", resize},
      {"RmsNorm",
       [](Builder& b) { give_all(b, "RmsNorm", operands_of(b), {{"epsilon", b.attrs().number("epsilon", 1e-6)}}); }},
      {"Sigmoid", [](Builder& b) { renamed(b, "Sigmoid"); }},
      {"Softmax", [](Builder& b) { softmax(b, "SoftmaxV2"); }},
      {"Split", split},
      {"StridedSlice", strided_slice},
      {"TensorScatterUpdate", [](Builder& b) { renamed(b, "TensorScatterUpdate"); }},
      {"TensorShape",
       [](Builder& b) { b.add_result(node("Shape", {b.input(0)}, {{"dtype", ge::type_of(result_type(b).dtype)}})); }},
      {"TopK", top_k},
  };
  for (const std::string_view primitive : ge::mapped_primitives()) rules.emplace(primitive, mapped);
  return rules;
}

bool holds(const Call& call) {
  const Node& node = call.node();
  return node.op.starts_with(ge::kOpPrefix) && node.op != ge_ops::kValuelessConstant;
}

Dialect dialect() { return {Format::Ge, holds, all_rules(), write_ge}; }

const Destination kGe(Format::Ge, dialect);

}  // namespace
}  // namespace msconv::to_ge
