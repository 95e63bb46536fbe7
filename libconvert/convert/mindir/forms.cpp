#include "libconvert/convert/mindir/forms.h"

#include <algorithm>
#include <bit>
#include <limits>

#include "libconvert/formats/mindir/codes.h"
#include "libconvert/ops/convolution.h"
#include "libconvert/ops/formula.h"
#include "libconvert/ops/operands.h"
#include "libconvert/ops/pooling/windows.h"
#include "libconvert/ops/resize.h"

namespace msconv::to_mindir {
namespace {

using namespace mindir;
using enum DType;
using operands::TypeSet;
using pooling::WindowAxis;

constexpr Enum kChannelsFirst{kFormats[0], 0};

// A checked node. Each method fills in the form of one kind of operator, and says whether the call has one.
class Draft {
 public:
  Draft(const Call& call, std::string_view primitive)
      : form{primitive, {call.node().inputs.begin(), call.node().inputs.end()}},
        call_(call),
        attrs_(call.attrs()),
        x_(call.input(0)),
        y_(call.graph().type(call.node().outputs[0])),
        has_functions_(has_settings_as_inputs(*call.target().release)) {}

  Form form;

  bool plain() { return true; }
  bool same_type() { return y_.dtype == x_.dtype; }
  bool comparison() { return y_.dtype == Bool; }
  bool selection() { return x_.dtype == Bool && call_.input(1).shape == x_.shape && call_.input(2).shape == x_.shape; }

  bool masked_fill() {
    return call_.input(2).dtype == x_.dtype && call_.input(2).shape.empty() && x_.shape == y_.shape;
  }

  bool complex_part() {
    form.primitive.remove_prefix(1);  // Real and Imag.
    return true;
  }

  bool round() {
    if (has_functions_) input(0);  // The decimals.
    return same_type();
  }

  bool cast() {
    form.inputs.emplace_back(y_.dtype);
    return true;
  }

  bool reshape() {
    Sizes sizes;
    for (const Dim& size : y_.shape) sizes.push_back(size.is_static() ? size.size() : -1);
    input(sizes);
    return std::count(sizes.begin(), sizes.end(), -1) <= 1;
  }

  bool expand_dims() {
    const Sizes axes = attrs_.integers("axis");
    if (axes.size() == 1) input(axes[0]);
    return axes.size() == 1 && y_.shape.size() == rank() + 1;
  }

  bool squeeze() {
    setting("axis", attrs_.integers("axis", {}));
    return !attrs_.integers("axis", {}).empty() && !is_static(x_.shape);
  }

  bool broadcast() {
    if (!is_static(y_.shape) || y_.shape.size() < std::max<size_t>(rank(), 1)) return false;
    setting("shape", sizes_of(y_.shape));
    return true;
  }

  bool transpose() {
    input(as_sizes(permutation(attrs_, rank())));
    return rank() > 0;
  }

  bool tile() {
    input(tile_multiples(attrs_, rank()));
    return rank() > 0;
  }

  bool concat() {
    form.inputs = {Tuple{call_.node().inputs}};
    setting("axis", axis());
    return true;
  }

  bool split() {
    const auto count = std::ssize(call_.node().outputs);
    const auto along = static_cast<size_t>(axis());
    const auto is_even_part = [&](ValueId id) {
      return call_.graph().type(id).shape[along] * count == x_.shape[along];
    };
    setting("axis", axis());
    setting("output_num", count);
    form.gives_tuple = true;
    return count > 1 && x_.shape[along] != 0 &&
           std::all_of(call_.node().outputs.begin(), call_.node().outputs.end(), is_even_part);
  }

  // Every bound is inside its axis or masked, since the kernels differ on the others.
  bool strided_slice() {
    const SlicePlan plan = plan_slice(attrs_, x_.shape);
    if (rank() == 0 || y_.shape.size() != rank() || attrs_.integer("shrink_axis_mask", 0) != 0) return false;
    Sizes begin;
    Sizes end;
    Sizes strides;
    int64_t open_ends = 0;
    for (const auto& [first, step, count] : plan.axes) {
      const size_t at = begin.size();
      if (x_.shape[at].is_static()) {
        begin.push_back(count == 0 ? 0 : first.size());
        strides.push_back(count.size() > 1 ? step : 1);
        end.push_back(count == 0 ? 0 : begin[at] + (count.size() - 1) * strides[at] + (strides[at] > 0 ? 1 : -1));
        if (end[at] < 0) open_ends |= int64_t{1} << at;
      } else if (step == 1 && count == x_.shape[at]) {
        begin.push_back(0);
        end.push_back(0);
        strides.push_back(1);
        open_ends |= int64_t{1} << at;
      } else {
        if (attrs_.integer("ellipsis_mask", 0) != 0 || attrs_.integer("new_axis_mask", 0) != 0 || step < 0)
          return false;
        constexpr int64_t kFar = std::numeric_limits<int32_t>::max();
        const auto is_masked = [&](std::string_view mask) { return (attrs_.integer(mask, 0) >> at & 1) != 0; };
        begin.push_back(is_masked("begin_mask") ? 0 : std::clamp(attrs_.integers("begin")[at], -kFar, kFar));
        end.push_back(std::clamp(attrs_.integers("end")[at], -kFar, kFar));
        strides.push_back(step);
        if (is_masked("end_mask") || end[at] == kFar) open_ends |= int64_t{1} << at;
      }
    }
    for (const Sizes& list : {begin, end, strides}) input(list);
    setting("begin_mask", 0);
    setting("end_mask", open_ends);
    for (const std::string_view mask : {"ellipsis_mask", "new_axis_mask", "shrink_axis_mask"}) setting(mask, 0);
    return true;
  }

  // PadV3's kernel pads up to the last three of five axes.
  bool pad() {
    const Sizes head = attrs_.integers("head");
    const Sizes tail = attrs_.integers("tail");
    if (rank() < 3 || rank() > 5 || head[0] != 0 || head[1] != 0 || tail[0] != 0 || tail[1] != 0) return false;
    Sizes widths;
    for (size_t at = rank(); at-- > 2;) widths.insert(widths.end(), {head[at], tail[at]});
    const double fill = attrs_.number("pad_val", 0);
    form.primitive = "PadV3";
    form.inputs.emplace_back(Tensor::from_integers(Int64, {std::ssize(widths)}, widths));
    form.inputs.emplace_back(Tensor::from_doubles(x_.dtype, {}, {&fill, 1}));
    form.attributes = {{"mode", Json("constant")}, {"paddings_contiguous", Json(true)}};
    return true;
  }

  bool reduction() {
    const Axes axes = reduced_axes(attrs_, rank());
    const bool keeps = attrs_.flag("keep_dims", false);
    input(as_sizes(axes));
    setting("keep_dims", keeps);
    if (form.primitive == "ReduceSum") setting("skip_mode", false);
    return !axes.empty() && y_.shape.size() == rank() - (keeps ? 0 : axes.size());
  }

  bool search() {
    setting("axis", static_cast<int64_t>(search_axis(attrs_, rank())));
    form.settings.push_back({"output_type", y_.dtype});
    return y_.shape.size() + 1 == rank();
  }

  bool scan() {
    input(axis());
    setting("exclusive", attrs_.flag("exclusive", false));
    setting("reverse", attrs_.flag("reverse", false));
    return true;
  }

  bool top_k() {
    input(attrs_.integer("k"));
    form.attributes = {{"sorted", Json(true)}};
    form.gives_tuple = true;
    return true;
  }

  bool indexed() { return (call_.input(1).dtype == Int32 || call_.input(1).dtype == Int64) && rank() > 0; }
  bool gather_nd() { return indexed() && y_.shape.size() + 1 + depth() == call_.input(1).shape.size() + rank(); }
  bool scatter() { return call_.input(1).shape.size() > 1 && indexed() && has_exact_updates(); }

  bool gather() {
    form.primitive = "Gather";
    input(axis());
    setting("batch_dims", 0);
    return indexed() && y_.shape.size() + 1 == rank() + call_.input(1).shape.size();
  }

  bool product() {
    const Shape& other = call_.input(1).shape;
    const Transposes transposes = matmul_transposes(attrs_);
    form.primitive = rank() == 2 ? "MatMul" : "BatchMatMul";
    setting("transpose_a", transposes.a);
    setting("transpose_b", transposes.b);
    const auto may_be_same = [](const Dim& a, const Dim& b) { return a == b || (!a.is_static() && !b.is_static()); };
    return call_.input_count() == 2 && same_type() &&
           std::equal(x_.shape.begin(), x_.shape.end() - 2, other.begin(), other.end() - 2, may_be_same);
  }

  bool softmax() {
    const Axes axes = reduced_axes({{"axis", attrs_.integers("axis", {-1})}}, rank());
    if (axes.size() != 1) return false;
    setting("axis", form.primitive == "Softmax" ? Json(as_sizes(axes)) : Json(as_sizes(axes)[0]));
    return true;
  }

  bool bias_add() {
    form.settings.push_back({"format", kChannelsFirst});
    return rank() >= 2 && rank() <= 5 && has_channels_first() && has_vectors_from(1);
  }

  bool batch_norm() {
    setting("is_training", false);
    setting("epsilon", attrs_.number("epsilon", 1e-5));
    setting("momentum", attrs_.number("momentum", 0.1));
    form.settings.push_back({"format", kChannelsFirst});
    return first_of_tuple() && rank() == 4 && has_channels_first() && has_vectors_from(1) &&
           !attrs_.flag("is_training", false);
  }

  bool layer_norm() {
    const size_t first = normalise_axis(attrs_.integer("begin_norm_axis", 1), rank());
    const Shape row = operands::axes_between(x_.shape, first, rank());
    setting("begin_norm_axis", static_cast<int64_t>(first));
    setting("begin_params_axis", static_cast<int64_t>(first));
    setting("epsilon", attrs_.number("epsilon", 1e-7));
    return first_of_tuple() && call_.input(1).shape == row && call_.input(2).shape == row;
  }

  bool convolution() {
    if (call_.input_count() != 2 || rank() < 4 || !is_static(call_.input(1).shape)) return false;
    const Convolution geometry = convolution_of(attrs_, rank() - 2);
    form.primitive = rank() == 4 ? "Conv2D" : "Conv3D";
    describe_convolution(geometry, "pad");
    return rank() == 4 || geometry.groups == 1;
  }

  bool transposed_convolution() {
    if (call_.input_count() != 2 || rank() != 4 || !is_static(y_.shape)) return false;
    const Convolution geometry = transposed_convolution_of(attrs_, 2);
    form.primitive = "Conv2DTranspose";
    input(sizes_of(y_.shape));
    describe_convolution(geometry, "PAD");
    const auto is_gradient = [&](size_t at) {
      const ConvAxis& axis = geometry.axes[at];
      return std::min(axis.pad_before, axis.pad_after) >= 0 && geometry.output_padding[at] < axis.stride;
    };
    return is_gradient(0) && is_gradient(1);
  }

  bool pool() {
    const pooling::Windows windows = pooling::windows_of(attrs_, rank());
    const bool is_same = windows.placement == pooling::Placement::Same;
    const Sizes zeros(2, 0);
    const bool is_valid = windows.placement == pooling::Placement::Sliding && !windows.rounds_up &&
                          windows.get(&WindowAxis::before) == zeros && windows.get(&WindowAxis::after) == zeros;
    const bool is_mean = form.primitive == "PoolMean";
    const size_t mode = is_same ? 1 : 2;
    const auto listed = [&](int64_t WindowAxis::* field) {
      Sizes values = windows.get(field);
      if (!is_mean || !has_functions_) values.insert(values.begin(), 2, 1);
      return Json(values);
    };
    form.primitive = is_mean ? "AvgPool" : "MaxPool";
    std::vector<NamedArgument>& place = is_mean ? form.settings : form.attributes;
    place = {{"kernel_size", listed(&WindowAxis::size)},
             {"strides", listed(&WindowAxis::stride)},
             {"pad_mode", Enum{kPadModes[mode], static_cast<int64_t>(mode)}},
             {"format", kChannelsFirst}};
    return rank() == 4 && windows.first_axis == 2 && windows.get(&WindowAxis::dilation) == Sizes(2, 1) &&
           windows.divisor == 0 && (is_valid || (is_same && !windows.counts_padding));
  }

  bool resize() {
    const Resizing resizing = resizing_of(attrs_, rank());
    if (rank() != 4 || resizing.antialias || y_.shape[0] != x_.shape[0] || y_.shape[1] != x_.shape[1]) return false;
    const Shape plane{x_.shape[2], x_.shape[3], y_.shape[2], y_.shape[3]};
    if (!is_static(plane) || element_count(plane) == 0) return false;
    for (size_t i = 0; i < resizing.scales.size(); ++i) {  // MindSpore takes its scales from the sizes.
      const auto at = static_cast<size_t>(resizing.axes[i]);
      const double ratio =
          at < 2 ? 1 : static_cast<double>(plane[at].size()) / static_cast<double>(plane[at - 2].size());
      if (resizing.scales[i] != ratio) return false;
    }
    const Sizes size{plane[2].size(), plane[3].size()};
    const std::string& coordinates = resizing.coordinate_transformation_mode;
    const bool is_centred =
        coordinates == "half_pixel" || (coordinates == "pytorch_half_pixel" && std::min(size[0], size[1]) > 1);
    if (resizing.mode == "linear") {
      form.primitive = "ResizeBilinearV2";
      input(size);
      setting("align_corners", coordinates == "align_corners");
      setting("half_pixel_centers", is_centred);
      return !resizing.exclude_outside && (is_centred || coordinates == "align_corners" || coordinates == "asymmetric");
    }
    form.primitive = "ResizeNearestNeighbor";
    setting("size", size);
    setting("align_corners", false);
    if (has_functions_) setting("half_pixel_centers", false);
    // Only a power of two leaves no doubt about how a coordinate is rounded.
    const auto doubles = [&](size_t at) {
      return size[at] % plane[at].size() == 0 &&
             std::has_single_bit(static_cast<uint64_t>(size[at] / plane[at].size()));
    };
    const bool repeats = (coordinates == "asymmetric" && resizing.nearest_mode == "floor") ||
                         (is_centred && resizing.nearest_mode.starts_with("round"));
    return resizing.mode == "nearest" && repeats && doubles(0) && doubles(1);
  }

 private:
  static Sizes as_sizes(const Axes& axes) { return {axes.begin(), axes.end()}; }

  void input(Json value) { form.inputs.emplace_back(std::move(value)); }
  void setting(std::string_view name, Json value) { form.settings.push_back({name, std::move(value)}); }
  size_t rank() const { return x_.shape.size(); }
  int64_t axis() const { return static_cast<int64_t>(single_axis(attrs_, rank())); }
  size_t depth() const { return static_cast<size_t>(call_.input(1).shape.back().size()); }

  bool has_exact_updates() const {
    return call_.input(2).shape.size() + 1 + depth() == call_.input(1).shape.size() + rank();
  }

  bool has_channels_first() const {
    return x_.layout == kDefaultLayout && attrs_.text("data_format", attrs_.text("format", "NCHW")).starts_with("NC");
  }

  bool has_vectors_from(size_t first) const {
    for (size_t i = first; i < call_.input_count(); ++i) {
      if (call_.input(i).shape.size() != 1) return false;
    }
    return true;
  }

  // The other results differ between releases and devices.
  bool first_of_tuple() {
    form.gives_tuple = true;
    for (size_t i = 1; i < call_.input_count(); ++i) {
      if (call_.input(i).dtype != Float32) return false;
    }
    return call_.node().outputs.size() == 1;
  }

  // All that MindSpore's own exporter writes.
  void describe_convolution(const Convolution& geometry, std::string_view pad_mode) {
    const Sizes weights = sizes_of(call_.input(1).shape);
    Sizes strides(2, 1);
    Sizes dilations(2, 1);
    Sizes pads;
    for (const ConvAxis& axis : geometry.axes) {
      strides.push_back(axis.stride);
      dilations.push_back(axis.dilation);
      pads.insert(pads.end(), {axis.pad_before, axis.pad_after});
    }
    const bool is_volume = rank() == 5;
    form.attributes = {{"kernel_size", Json(Sizes(weights.begin() + 2, weights.end()))},
                       {"mode", Json(1)},
                       {"out_channel", Json(weights[0])},
                       {"pad", Json(pads)},
                       {"pad_mode", Json(pad_mode)},
                       {"format", Json(is_volume ? "NCDHW" : "NCHW")},
                       {"pad_list", Json(pads)},
                       {"groups", Json(geometry.groups)},
                       {"group", Json(geometry.groups)},
                       {is_volume ? "strides" : "stride", Json(strides)},
                       {is_volume ? "dilations" : "dilation", Json(dilations)}};
  }

  const Call& call_;
  const Attrs& attrs_;
  const TensorType& x_;
  const TensorType& y_;
  bool has_functions_;
};

// The types of the CPU kernels. MindSpore widens float16 itself where it has to, and other devices want it kept.
constexpr bool is_single(DType type) { return type == Float32 || type == Float16; }
constexpr bool is_real(DType type) { return is_single(type) || type == Float64; }
constexpr bool is_number(DType type) { return is_real(type) || type == Int32 || type == Int64; }

constexpr TypeSet kSingles{"float16 or float32", is_single};
constexpr TypeSet kFloats{"a float", is_real};
constexpr TypeSet kNumbers{"a float, int32 or int64", is_number};
constexpr TypeSet kMovables{"bool, a float, int32 or int64",
                            [](DType type) { return is_number(type) || type == Bool; }};
constexpr TypeSet kArithmetic{"a number", [](DType type) { return is_number(type) || is_complex(type); }};

struct Entry {
  bool (Draft::*fill)();
  const TypeSet* types;
  size_t typed_input;
};

const std::map<std::string_view, Entry>& entries() {
  struct Row {
    std::initializer_list<std::string_view> ops;
    bool (Draft::*fill)();
    const TypeSet& types;
    size_t typed_input = 0;
  };
  static const std::map<std::string_view, Entry> kByOperator = [] {
    using operands::kAnyType, operands::kBools, operands::kIntegers;
    const std::initializer_list<Row> rows{
        {{"Add", "Sub", "Mul", "Neg"}, &Draft::plain, kArithmetic},
        {{"Abs", "Sign", "Square", "Maximum", "Minimum", "FloorDiv", "FloorMod", "Mod", "Pow"},
         &Draft::plain,
         kNumbers},
        {{"RealDiv", "Reciprocal", "Sqrt",  "Rsqrt", "Exp",   "Expm1", "Log",   "Log1p",   "Tanh",
          "Erf",     "Sin",        "Cos",   "Tan",   "Asin",  "ACos",  "Atan",  "Atan2",   "Asinh",
          "Acosh",   "Atanh",      "Floor", "Ceil",  "Trunc", "IsNan", "IsInf", "IsFinite"},
         &Draft::plain,
         kFloats},
        {{"ReLU", "ReLU6", "Sigmoid", "SiLU", "GeLU", "HSwish", "HSigmoid", "Softplus"}, &Draft::plain, kSingles},
        {{"LogicalAnd", "LogicalOr", "LogicalNot"}, &Draft::plain, kBools},
        {{"BitwiseAnd", "BitwiseOr", "BitwiseXor", "LeftShift", "RightShift", "Invert"}, &Draft::plain, kIntegers},
        {{"Complex", "TensorShape"}, &Draft::plain, kAnyType},
        {{"CReal", "CImag"}, &Draft::complex_part, kAnyType},
        {{"Equal", "NotEqual", "Greater", "GreaterEqual", "Less", "LessEqual"}, &Draft::comparison, kNumbers},
        {{"Select"}, &Draft::selection, kMovables, 1},
        {{"MaskedFill"}, &Draft::masked_fill, kSingles},
        {{"Round"}, &Draft::round, kFloats},
        {{"Cast"}, &Draft::cast, kAnyType},
        {{"Reshape"}, &Draft::reshape, kAnyType},
        {{"ExpandDims"}, &Draft::expand_dims, kAnyType},
        {{"Squeeze"}, &Draft::squeeze, kAnyType},
        {{"BroadcastTo"}, &Draft::broadcast, kMovables},
        {{"Transpose"}, &Draft::transpose, kAnyType},
        {{"Tile"}, &Draft::tile, kMovables},
        {{"Concat"}, &Draft::concat, kAnyType},
        {{"Split"}, &Draft::split, kNumbers},
        {{"StridedSlice"}, &Draft::strided_slice, kAnyType},
        {{"PadAkg"}, &Draft::pad, kNumbers},
        {{"ReduceSum", "ReduceProd", "ReduceMax", "ReduceMin"}, &Draft::reduction, kNumbers},
        {{"ReduceMean"}, &Draft::reduction, kFloats},
        {{"ReduceAll", "ReduceAny"}, &Draft::reduction, kBools},
        {{"Argmax", "Argmin"}, &Draft::search, kFloats},
        {{"CumSum", "CumProd"}, &Draft::scan, kNumbers},
        {{"TopK"}, &Draft::top_k, kSingles},
        {{"Gather", "ms.Gather"}, &Draft::gather, kMovables},
        {{"GatherNd"}, &Draft::gather_nd, kMovables},
        {{"TensorScatterUpdate", "TensorScatterAdd", "TensorScatterMul", "TensorScatterMax", "TensorScatterMin"},
         &Draft::scatter,
         kNumbers},
        {{"MatMul", "BatchMatMul"}, &Draft::product, kFloats},
        {{"Softmax", "LogSoftmax"}, &Draft::softmax, kSingles},
        {{"BiasAdd"}, &Draft::bias_add, kSingles},
        {{"BatchNorm"}, &Draft::batch_norm, kSingles},
        {{"LayerNorm"}, &Draft::layer_norm, kSingles},
        {{"Conv"}, &Draft::convolution, kSingles},
        {{"ConvTranspose"}, &Draft::transposed_convolution, kSingles},
        {{"PoolMax", "PoolMean"}, &Draft::pool, kSingles},
        {{"Resize"}, &Draft::resize, kSingles},
    };
    std::map<std::string_view, Entry> by_operator;
    for (const Row& row : rows) {
      for (const std::string_view op : row.ops) by_operator[op] = {row.fill, &row.types, row.typed_input};
    }
    return by_operator;
  }();
  return kByOperator;
}

}  // namespace

std::optional<Form> form_of(const Call& call) {
  const OpDef& op = *find_op(call.node().op);
  const auto found = entries().find(op.name);
  if (found == entries().end()) return std::nullopt;
  const auto [fill, types, typed_input] = found->second;
  if (!types->contains(call.input(typed_input).dtype)) return std::nullopt;
  Draft draft(call, op.name);
  if (!(draft.*fill)()) return std::nullopt;
  return std::move(draft.form);
}

bool has_kernel(std::string_view op, DType dtype) {
  const auto found = entries().find(op);
  return found == entries().end() || found->second.types->contains(dtype);
}

std::vector<std::string_view> operators_with_forms() {
  std::vector<std::string_view> ops;
  for (const auto& [op, entry] : entries()) ops.push_back(op);
  return ops;
}

}  // namespace msconv::to_mindir
