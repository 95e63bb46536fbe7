// The signatures of the pooling operators as of Graph Engine 0.3.0, with the newest release's named sets.
#include <initializer_list>
#include <utility>

#include "libconvert/ge/signature.h"

namespace msconv::ge {
namespace {

using Ints = std::vector<int64_t>;

TypeSet types(std::initializer_list<DType> dtypes) {
  TypeSet members;
  for (const DType dtype : dtypes) members.set(type_of(dtype));
  return members;
}

Port port(const char* name, TypeSet allowed) { return {name, PortKind::Required, {allowed}}; }
Attribute required(const char* name, const char* type) { return {name, type, true}; }
Attribute optional(const char* name, const char* type, Json value) { return {name, type, false, std::move(value)}; }

std::vector<Attribute> joined(std::vector<Attribute> first, const std::vector<Attribute>& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

std::vector<Definition> make_definitions() {
  const Release& release = find_release("");
  const TypeSet any = release.find_set("ALL").value();
  const TypeSet real = release.find_set("RealNumberType").value();
  const TypeSet floats = release.find_set("FloatingDataType").value();
  const TypeSet half = types({DType::Float16});
  const TypeSet half_or_single = types({DType::Float16, DType::Float32});
  const TypeSet int32 = types({DType::Int32});
  TypeSet ordered = floats | release.find_set("SignedDataType").value() | types({DType::UInt8, DType::UInt16});
  ordered.set(find_type("DT_QINT8").value());
  // The clauses name only the index types; the comments and the kernels also take a uint16 bit mask.
  const TypeSet argmax = types({DType::Int32, DType::Int64, DType::UInt16});

  const Attribute padding = required("padding", "String");
  const Attribute nhwc = optional("data_format", "String", "NHWC");
  const std::vector<Attribute> window{required("ksize", "ListInt"), required("strides", "ListInt"), padding};
  const std::vector<Attribute> window_nhwc = joined(window, {nhwc});

  const Attribute mode = optional("mode", "Int", 0);
  const Attribute ceil_mode = optional("ceil_mode", "Int", 0);
  const std::vector<Attribute> caffe_window{optional("window", "ListInt", Ints{1, 1}),
                                            optional("stride", "ListInt", Ints{1, 1}),
                                            optional("pad", "ListInt", Ints{0, 0, 0, 0})};
  const std::vector<Attribute> cce_window =
      joined(joined({optional("pad_mode", "Int", 0)}, caffe_window),
             {ceil_mode, optional("data_mode", "Int", 1), optional("nan_opt", "Int", 0)});

  std::vector<Definition> all;
  const auto define = [&](const char* name, std::vector<Port> inputs, std::vector<Port> outputs,
                          std::vector<Attribute> attrs) {
    all.push_back({name, std::move(inputs), std::move(outputs), {}, std::move(attrs)});
  };
  define("AvgPool", {port("x", floats)}, {port("y", floats)}, window_nhwc);
  define("AvgPoolGrad", {port("orig_input_shape", int32), port("input_grad", floats)}, {port("out_grad", floats)},
         window_nhwc);
  define("AvgPoolGradD", {port("input_grad", floats)}, {port("out_grad", floats)},
         joined({required("orig_input_shape", "ListInt")}, window_nhwc));
  for (const char* name : {"MaxPool", "MaxPoolExt2"}) {
    define(name, {port("x", ordered)}, {port("y", ordered)}, window_nhwc);
  }
  define("MaxPool3D", {port("x", half)}, {port("y", half)},
         joined(window, {optional("data_format", "String", "NDHWC")}));
  for (const char* name : {"MaxPoolGrad", "MaxPoolGradGrad"}) {
    define(name, {port("x1", real), port("x2", real), port("grad", real)}, {port("y", real)}, window_nhwc);
  }
  for (const char* name : {"MaxPoolGradWithArgmax", "MaxPoolGradGradWithArgmax"}) {
    define(name, {port("x", real), port("grad", real), port("argmax", argmax)}, {port("y", real)}, window);
  }
  define("MaxPoolGradWithArgmaxCCE", {port("x", any), port("grad", any), port("arg", any)}, {port("output", any)},
         joined({mode, optional("max_pool_grad_output_shape", "ListInt", Ints{0, 0, 0, 0})}, cce_window));
  define("MaxPoolV2", {port("x", half), port("ksize", int32), port("strides", int32)}, {port("y", half)},
         {padding, nhwc});
  define("MaxPoolWithArgmax", {port("x", real)}, {port("y", real), port("argmax", argmax)},
         joined(window, {optional("Targmax", "Int", 7)}));
  define("MaxPoolWithArgmaxCCE", {port("x", any)}, {port("y", any), port("argmax", any)}, joined({mode}, cce_window));
  define("Pooling", {port("x", half)}, {port("y", half)},
         joined(joined({mode, optional("global_pooling", "Bool", false)}, caffe_window),
                {optional("dilation", "ListInt", Ints{1, 1, 1, 1}), ceil_mode}));
  define("Upsample", {port("x", half_or_single)}, {port("y", half_or_single)},
         {optional("scale", "Float", 1.0), optional("stride_h", "Int", 2), optional("stride_w", "Int", 2)});
  return all;
}

}  // namespace

const std::vector<Definition>& builtin_definitions() {
  static const std::vector<Definition> definitions = make_definitions();
  return definitions;
}

const Definition* find_builtin(std::string_view name) {
  for (const Definition& definition : builtin_definitions()) {
    if (definition.name == name) return &definition;
  }
  return nullptr;
}

}  // namespace msconv::ge
