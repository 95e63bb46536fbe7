// Spells a kernel's nodes as the runner mindspore calls them. No name from the file becomes more than a string.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "libconvert/ops/geometry.h"
#include "libconvert/ops/op.h"
#include "libverify/reduce/script.h"

namespace msverify::reducing {
namespace {

using msconv::Graph;
using msconv::Json;
using msconv::Node;
using msconv::ValueId;

constexpr std::string_view kTakeHelper = R"py(

def take(function, attrs):
    """Moves out of attrs those that the function has a parameter for."""
    parameters = inspect.signature(function).parameters
    taken = {name: attrs.pop(name) for name in parameters if name in attrs}
    return {k: float(v) if type(v) is int and isinstance(parameters[k].default, float) else v for k, v in taken.items()}
)py";

constexpr std::string_view kPrimitiveHelper = R"py(

def primitive(name, operands, attrs, positions):
    """Releases differ in where a primitive is defined, and in which attributes are its operands."""
    modules = [module for path, module in sorted(sys.modules.items()) if path.startswith("mindspore.ops.")]
    kind = next(getattr(m, name) for m in [ops.operations, *modules] if hasattr(getattr(m, name, 0), "add_prim_attr"))
    instance = kind(**take(kind.__init__, attrs))
    for attr, position in positions.items():
        if attr in attrs:
            operands.insert(position, attrs.pop(attr))
    results = instance(*operands, **take(kind.__call__, attrs))
    return results if isinstance(results, (tuple, list)) else [results]
)py";

constexpr std::string_view kLayerHelper = R"py(

def layer(name, operands, attrs):
    """The operands after the first are the layer's parameters, if it has any."""
    kind = getattr(nn, name, None) or getattr(ms.mint.nn, name)
    if "Fractional" in name:
        attrs["_random_samples"] = operands.pop()
    cell = kind(**take(kind.__init__, attrs))
    owner = next((each for _, each in cell.cells_and_names() if each._params), cell)
    for field in ("gamma", "beta", "moving_mean", "moving_variance", "embedding_table", "weight", "bias"):
        if owner._params.get(field) is not None and len(operands) > 1:
            value = operands.pop(1)
            setattr(owner, field, value if isinstance(value, ms.Parameter) else ms.Parameter(value, name=field))
    return cell(*operands, **take(cell.construct, attrs))
)py";

constexpr std::string_view kComponentsHelper = R"py(

def components(x):
    if isinstance(x, (ms.COOTensor, ms.CSRTensor)):
        return (x.indptr, x.indices, x.values) if isinstance(x, ms.CSRTensor) else (x.indices, x.values)
    return x[:-1] if isinstance(x, tuple) else (x,)
)py";

struct Spelling {
  std::string_view ops;   // Each between spaces.
  std::string_view call;  // Empty if MindSpore has no such call.
};

// Between braces: an operand's position, `*` for all; `op`; the result's `shape` or `type`; the first operand's reduced
// `axes`; or an attribute, with `|` before what stands for a missing one. `0:shape` broadcasts to the result.
constexpr Spelling kSpellings[] = {
    {" ReduceSum ReduceProd ReduceMax ReduceMin ReduceAll ReduceAny ",
     "ops.{op}(keep_dims={keep_dims|False})({0}, {axes})"},
    {" MatMul BatchMatMul ", "{product}"},
    {" Reshape EquivFormat ExpandDims Unsqueeze ", "ops.Reshape()({0}, {shape})"},
    {" Argmax Argmin ", "ops.{op}(axis={axis|-1})({0})"},
    {" CumSum CumProd ", "ops.{op}({exclusive|False}, {reverse|False})({0}, {axis|0})"},
    {" AddN ", "ops.AddN()(({*:shape},))"},
    {" BroadcastTo ", "ops.BroadcastTo({shape})({0})"},
    {" Cast ", "ops.Cast()({0}, {type})"},
    {" CReal ", "ops.Real()({0})"},
    {" CImag ", "ops.Imag()({0})"},
    {" Complex ", "ops.Complex()({*:shape})"},
    {" Concat ", "ops.Concat({axis|0})(({*},))"},
    {" Gather ", "ops.Gather()({*}, {axis|0})"},
    {" OneHot ", "ops.OneHot({axis|-1})({0}, {depth}, {1}.reshape(()), {2}.reshape(()))"},
    {" Select ", "ops.Select()({0:shape}.astype(ms.bool_), {1:shape}, {2:shape})"},
    {" Tile ", "ops.Tile()({0}, {multiples})"},
    {" Transpose ", "ops.Transpose()({0}, {perm})"},
    {" UnPadAkg ", "ops.Slice()({0}, (0,) * {0}.ndim, {shape})"},
    {" UnsortedSegmentSum ", "ops.UnsortedSegmentSum()({*}, {shape}[0])"},
    {" Assign ", "{1}"},
    {" InplaceAssign ", "{2}"},
    {" AdamApplyOneWithDecay Allow AnyOf CAbs CAdd CDiv CMul CRealDiv CSub ClipByNormNoDivSum Conv Conv2D "
     "ConvTranspose "
     "ElemAll ElemAny FusedAdam FusedAdamWeightDecay FusedMulAdd GkDropout LambApplyOptimizerAssign "
     "LambApplyWeightAssign PadAkg PoolArgmax PoolFind PoolGather PoolMask PoolMax PoolMean PoolScatter PoolSpread "
     "PoolUnmask Resize ResolveIndex SelectGE SelectGT SelectLE SelectLT SoftmaxGradExt SquareSumV1 TransData "
     "COOTensorSum CSRTensorProduct Unspecified ",
     ""},
};

constexpr std::pair<std::string_view, std::string_view> kSparseOperators[] = {
    {"add", "+"}, {"sub", "-"}, {"mul", "*"}, {"div", "/"}};

std::string type_literal(msconv::DType dtype) {
  return dtype == msconv::DType::Bool ? "ms.bool_" : fmt::format("ms.{}", name_of(dtype));
}

std::string joined(const std::vector<std::string>& items, size_t first = 0, size_t count = std::string::npos) {
  std::string text;
  for (size_t i = first; i < items.size() && i - first < count; ++i) text += (i == first ? "" : ", ") + items[i];
  return text;
}

class EagerWriter {
 public:
  EagerWriter(const Graph& graph, const std::vector<msconv::Result>& results) : graph_(graph), results_(results) {}

  std::optional<EagerCode> write() {
    for (size_t i = 0; i < graph_.inputs.size(); ++i) load_input(i);
    for (const Node& node : graph_.nodes) {
      if (!add_node(node)) return std::nullopt;
    }
    std::vector<std::string> names;
    names.reserve(results_.size());
    for (const msconv::Result& result : results_) names.push_back(result.is_fake ? "None" : name(result.value));
    line(fmt::format("return [{}]", joined(names)));
    for (const std::string_view helper : {kTakeHelper, kPrimitiveHelper, kLayerHelper, kComponentsHelper}) {
      if (helpers_.contains(helper)) code_.helpers += helper;
    }
    return code_;
  }

 private:
  void line(const std::string& statement) { code_.body += fmt::format("    {}\n", statement); }

  void load_input(size_t position) {
    const ValueId id = graph_.inputs[position];
    const std::string& variable = names_[id] = fmt::format("x{}", position);
    std::string tensor = fmt::format("ms.Tensor(load(\"in{}.npy\"))", position);
    if (graph_.type(id).dtype == msconv::DType::BFloat16) tensor += ".astype(ms.bfloat16)";
    const auto is_overwritten = [&](const msconv::Result& result) {
      return result.is_overwritten_input && result.value == id;
    };
    if (std::any_of(results_.begin(), results_.end(), is_overwritten)) {
      has_parameters_ = true;
      tensor = fmt::format("ms.Parameter({}, name=\"{}\")", tensor, variable);
    }
    line(fmt::format("{} = {}", variable, tensor));
  }

  std::string name(ValueId id) const {
    const msconv::Value& value = graph_.values[id];
    if (!value.constant) return names_.at(id);
    const bool is_narrow = value.type.dtype == msconv::DType::BFloat16;
    return fmt::format("ms.Tensor(np.array({}, \"{}\").reshape({})){}", python_literal(value.constant->written),
                       is_narrow ? "float32" : name_of(value.type.dtype), shape_literal(id),
                       is_narrow ? ".astype(ms.bfloat16)" : "");
  }

  std::string shape_literal(ValueId id) const { return python_literal(sizes_of(graph_.type(id).shape)); }

  std::string broadcast(ValueId id, ValueId like) const {
    if (graph_.type(id).shape == graph_.type(like).shape) return name(id);
    return fmt::format("ops.BroadcastTo({})({})", shape_literal(like), name(id));
  }

  std::vector<std::string> operands(const Node& node, bool broadcasts = false) const {
    std::vector<std::string> names;
    names.reserve(node.inputs.size());
    for (const ValueId id : node.inputs) names.push_back(broadcasts ? broadcast(id, node.outputs[0]) : name(id));
    return names;
  }

  static std::string attribute(const Node& node, const std::string& attr) {
    const Json& value = *node.attrs.find(attr);
    const bool names_type = value.is_string() && attr.ends_with("type") && msconv::parse_dtype(value.as_string());
    if (names_type) return type_literal(node.attrs.dtype(attr));
    return python_literal(attr == "max_norm" && value.is_number() ? Json(value.as_double()) : value);
  }

  static std::string attributes(const Node& node) {
    std::vector<std::string> members;
    for (const auto& [attr, value] : node.attrs.members()) {
      const bool is_layout = attr == "format" && !node.attrs.has("data_format");
      members.push_back(fmt::format("{}: {}", python_literal(is_layout ? "data_format" : attr), attribute(node, attr)));
    }
    return "{" + joined(members) + "}";
  }

  // One with a bias or a wider result is rounded once, at the end.
  std::string product(const Node& node) const {
    const msconv::TensorType& result = graph_.type(node.outputs[0]);
    const bool is_plain = node.inputs.size() == 2 && graph_.type(node.inputs[0]).dtype == result.dtype;
    const bool widens = !is_plain && is_float(result.dtype) && size_of(result.dtype) < 4;
    std::vector<std::string> names = operands(node);
    for (size_t i = 0; i < names.size(); ++i) {
      const msconv::TensorType& type = graph_.type(node.inputs[i]);
      const msconv::DType wide = widens ? msconv::DType::Float32 : result.dtype;
      if (type.dtype != wide) names[i] += fmt::format(".astype({})", type_literal(wide));
      if (i == 2) continue;
      msconv::Shape batched(result.shape.begin(), result.shape.end() - 2);
      batched.insert(batched.end(), type.shape.end() - 2, type.shape.end());
      if (batched != type.shape)
        names[i] = fmt::format("ops.BroadcastTo({})({})", python_literal(sizes_of(batched)), names[i]);
    }
    const auto [first, second] = msconv::matmul_transposes(node.attrs);
    return fmt::format("ops.{}MatMul({}, {})({}){}", result.shape.size() > 2 ? "Batch" : "", python_literal(first),
                       python_literal(second), joined(names, 0, 2), names.size() > 2 ? " + " + names[2] : "");
  }

  std::string field(const Node& node, std::string_view op, const std::string& key) const {
    const bool broadcasts = key.ends_with(":shape");
    if (key[0] == '*') return joined(operands(node, broadcasts));
    if (key[0] >= '0' && key[0] <= '9') return operands(node, broadcasts).at(static_cast<size_t>(key[0] - '0'));
    if (key == "op") return std::string(op);
    if (key == "product") return product(node);
    if (key == "shape") return shape_literal(node.outputs[0]);
    if (key == "type") return type_literal(graph_.type(node.outputs[0]).dtype);
    if (key == "axes") {
      const std::vector<size_t> axes = msconv::reduced_axes(node.attrs, graph_.type(node.inputs[0]).shape.size());
      return python_literal(msconv::Sizes(axes.begin(), axes.end()));
    }
    const size_t bar = key.find('|');
    const std::string attr = key.substr(0, bar);
    if (!node.attrs.has(attr)) return bar == std::string::npos ? "None" : key.substr(bar + 1);
    return attr == "axis" || attr == "depth" ? std::to_string(node.attrs.integer(attr)) : attribute(node, attr);
  }

  std::string filled(const Node& node, std::string_view op, std::string_view call) const {
    std::string text;
    for (size_t open = 0; (open = call.find('{')) != std::string_view::npos;) {
      const size_t close = call.find('}', open);
      text += std::string(call.substr(0, open)) + field(node, op, std::string(call.substr(open + 1, close - open - 1)));
      call.remove_prefix(close + 1);
    }
    return text + std::string(call);
  }

  std::string sparse_call(const Node& node, std::string_view kind, std::string_view method) {
    const size_t count = kind == "CSRTensor" ? 3 : 2;
    const std::vector<std::string> names = operands(node);
    const auto tensor = [&](size_t first, const char* shape) {
      return fmt::format("ms.{}({}, {})", kind, joined(names, first, count), attribute(node, shape));
    };
    const bool has_second = names.size() >= 2 * count;
    std::vector<std::string> rest(names.begin() + static_cast<ptrdiff_t>(has_second ? 2 * count : count), names.end());
    if (has_second) rest.insert(rest.begin(), tensor(count, node.attrs.has("other_shape") ? "other_shape" : "shape"));
    for (const char* setting : {"axis", "dtype"}) {
      if (node.attrs.has(setting)) rest.push_back(attribute(node, setting));
    }
    std::string call =
        method == "neg" ? "-" + tensor(0, "shape") : fmt::format("{}.{}({})", tensor(0, "shape"), method, joined(rest));
    for (const auto& [word, sign] : kSparseOperators) {
      if (method == word && rest.size() == 1) call = fmt::format("{} {} {}", tensor(0, "shape"), sign, rest[0]);
    }
    helpers_.insert(kComponentsHelper);
    return fmt::format("components({})", call);
  }

  // Empty if there is none.
  std::string call_of(const Node& node, const msconv::ListedOp& listed) {
    std::string_view op = listed.def->name;
    const std::string spaced = fmt::format(" {} ", op);
    for (const Spelling& spelling : kSpellings) {
      if (spelling.ops.find(spaced) != std::string_view::npos) return filled(node, op, spelling.call);
    }
    if (listed.family == "elementwise" && !op.ends_with("Shift")) return filled(node, op, "ops.{op}()({*})");
    if (node.attrs.has("size_splits")) return "";
    if (op.starts_with("nn.")) {
      helpers_.insert({kTakeHelper, kLayerHelper});
      return fmt::format("layer(\"{}\", [{}], {})", op.substr(3), joined(operands(node)), attributes(node));
    }
    if (op.starts_with("ms.")) op.remove_prefix(3);
    if (const size_t dot = op.find('.'); dot != std::string_view::npos) {
      return listed.family == "sparse" ? sparse_call(node, op.substr(0, dot), op.substr(dot + 1)) : "";
    }
    std::vector<std::string> positions;
    for (const auto& [position, attr] : listed.def->settings) {
      if (node.attrs.has(attr)) positions.push_back(fmt::format("\"{}\": {}", attr, position));
    }
    helpers_.insert({kTakeHelper, kPrimitiveHelper});
    return fmt::format("primitive(\"{}\", [{}], {}, {{{}}})", op, joined(operands(node)), attributes(node),
                       joined(positions));
  }

  bool add_node(const Node& node) {
    const auto is_plain = [&](ValueId id) { return !graph_.type(id).is_tiled() && !graph_.values[id].is_absent; };
    const msconv::OpDef* def = msconv::find_op(node.op);
    const auto listed = std::find_if(ops_.begin(), ops_.end(), [&](const auto& op) { return op.def == def; });
    if (listed == ops_.end() || !std::all_of(node.inputs.begin(), node.inputs.end(), is_plain)) return false;
    const std::string call = call_of(node, *listed);
    if (call.empty()) return false;

    std::vector<std::string> results;
    results.reserve(node.outputs.size());
    for (const ValueId id : node.outputs) {
      // MindSpore's optimisers give fewer results than their expansions have fake ones.
      const auto is_fake = [&](const msconv::Result& result) { return result.is_fake && result.value == id; };
      if (results.empty() || std::none_of(results_.begin(), results_.end(), is_fake)) {
        results.push_back(fmt::format("y{}", result_count_++));
      }
      names_[id] = results.back();
    }
    const bool is_tuple = results.size() > 1 || call.starts_with("components(") || call.starts_with("primitive(");
    line(fmt::format("{}{} = {}", joined(results), is_tuple ? ", *_" : "", call));
    if (has_parameters_ && !is_assignment(node))
      line(results[0] + ".asnumpy()  # Waits until it has stored its operands.");
    if (is_assignment(node))
      line(fmt::format("{} = {}", name(node.inputs[0]), broadcast(node.inputs[1], node.inputs[0])));
    // A file may declare a float for a comparison, and [1] for a scalar.
    const msconv::TensorType& type = graph_.type(node.outputs[0]);
    if (&node != &graph_.nodes.back() && !has_fake_result(node)) {
      line(fmt::format("{0} = {0}.astype({1}).reshape({2})", results[0], type_literal(type.dtype),
                       shape_literal(node.outputs[0])));
    }
    return true;
  }

  const Graph& graph_;
  const std::vector<msconv::Result>& results_;
  const std::vector<msconv::ListedOp> ops_ = msconv::all_ops();
  std::map<ValueId, std::string> names_;
  std::set<std::string_view> helpers_;
  size_t result_count_ = 0;
  bool has_parameters_ = false;
  EagerCode code_;
};

}  // namespace

std::string python_literal(const Json& value) {
  if (value.is_bool()) return value.as_bool() ? "True" : "False";
  if (value.is_number())
    return value.is_int() || std::isfinite(value.as_double()) ? to_text(value) : "float(" + to_text(value) + ")";
  if (value.is_array()) {
    std::vector<std::string> items;
    items.reserve(value.as_array().size());
    for (const Json& item : value.as_array()) items.push_back(python_literal(item));
    return fmt::format("({}{})", joined(items), items.size() == 1 ? "," : "");
  }
  if (!value.is_string()) return "None";
  const std::string& text = value.as_string();
  if (text == "nan" || text == "inf" || text == "-inf") return fmt::format("float(\"{}\")", text);
  return to_text(value);  // JSON's strings are also Python's.
}

std::optional<EagerCode> eager_code(const Graph& whole, const std::vector<msconv::Result>& results) {
  if (whole.is_model()) return std::nullopt;
  return EagerWriter(whole, results).write();
}

}  // namespace msverify::reducing
