#include "libconvert/ops/models/signature.h"

#include <algorithm>
#include <map>

namespace msconv::models {
namespace {

using enum Parameter::Kind;

const Rule kUnknown{"mindir.operator.unsupported", Basis::Format, "Every primitive of a MindIR model is a known one."};

constexpr std::string_view kPrefix = "ms.";

Parameter parameter_of(std::string_view word) {
  if (word.starts_with('_')) return {word == "_" ? Operand : word == "_?" ? OptionalOperand : Operands, {}};
  if (word.starts_with('=')) return {ResultType, word.substr(1)};
  if (word.starts_with('@')) return {Attribute, word.substr(1)};
  return word.ends_with('*') ? Parameter{ComputableSetting, word.substr(0, word.size() - 1)} : Parameter{Setting, word};
}

Signature parse(std::string_view words) {
  Signature signature;
  while (!words.empty()) {
    const size_t end = std::min(words.find(' '), words.size());
    signature.push_back(parameter_of(words.substr(0, end)));
    words.remove_prefix(std::min(end + 1, words.size()));
  }
  return signature;
}

using Signatures = std::map<std::string_view, Signature>;

Signatures& own_signatures() {
  static Signatures by_primitive;
  return by_primitive;
}

// The primitives that are shared operators. Each row names those that have one signature.
const Signatures& shared_signatures() {
  static const Signatures kByPrimitive = [] {
    const std::initializer_list<std::pair<std::string_view, std::string_view>> rows{
        {"Add TensorAdd Sub Mul FloorDiv FloorMod Mod Pow Maximum Minimum Atan2 RealDiv", "_ _"},
        {"Equal NotEqual Greater GreaterEqual Less LessEqual LogicalAnd LogicalOr", "_ _"},
        {"Select", "_ _ _"},
        {"AddN", "_*"},
        {"Cast", "_ dst_type"},
        {"Reshape BroadcastTo", "_ shape*"},
        {"FillV2", "shape* _"},
        {"Tile", "_ multiples*"},
        {"Slice", "_ begin* size*"},
        {"StridedSlice", "_ begin* end* strides* begin_mask end_mask ellipsis_mask new_axis_mask shrink_axis_mask"},
        {"Concat", "_* axis"},
        {"Split", "_ axis output_num"},
        {"OneHot", "_ depth _ _ axis"},
        {"MatMul BatchMatMul", "_ _ transpose_a transpose_b"},
        {"ReduceSum", "_ axis keep_dims skip_mode"},
        {"ReduceMean ReduceMax ReduceMin ReduceProd ReduceAll ReduceAny", "_ axis keep_dims"},
        {"Argmax Argmin", "_ axis output_type"},
        {"CumSum CumProd", "_ axis exclusive reverse"},
        {"BiasAdd", "_ _ data_format"},
        {"BatchNorm", "_ _ _ _ _ is_training epsilon momentum data_format"},
        {"RmsNorm", "_ _ epsilon"},
        {"Embedding", "_ _ padding_idx max_norm norm_type scale_grad_by_freq"},
        {"TopK", "_ k @sorted"},
        {"PadV3", "_ paddings _? @mode @paddings_contiguous"},
        {"MaxPool", "_ kernel_size strides pad_mode data_format"},
        {"MaxPoolWithMask MaxPoolWithIndices MaxPoolWithArgmaxV2",
         "_ kernel_size strides pads dilation ceil_mode argmax_type"},
        {"MaxPool3DWithArgmax", "_ @ksize @strides @pads @dilation @ceil_mode @data_format @argmax_type"},
        {"AvgPool3D",
         "_ @kernel_size @strides @pad_mode @pad @ceil_mode @count_include_pad @divisor_override @data_format"},
        {"AvgPool2D", "_ kernel_size stride padding ceil_mode count_include_pad divisor_override"},
        {"AdaptiveAvgPool2D AdaptiveAvgPool3D AdaptiveMaxPool2D", "_ output_size"},
    };
    Signatures signatures;
    for (const auto& [primitives, words] : rows) {
      for (const Parameter& primitive : parse(primitives)) signatures.emplace(primitive.name, parse(words));
    }
    return signatures;
  }();
  return kByPrimitive;
}

}  // namespace

const Signature* find_signature(std::string_view primitive) {
  const Signatures& table = is_shared(primitive) ? shared_signatures() : own_signatures();
  const auto found = table.find(primitive);
  return found == table.end() ? nullptr : &found->second;
}

bool is_shared(std::string_view primitive) { return shared_signatures().contains(primitive); }

void refuse_primitive(std::string_view primitive) {
  throw RuleError(kUnknown, excerpt(primitive) +
                                " is an unsupported operator; write it with those that 'msconv list operators' names, "
                                "or take the parts around it with --extract");
}

OpDef primitive_of_models(std::string_view name, std::string_view signature, Expansion expand, std::string_view summary,
                          std::vector<std::string_view> aliases) {
  const Signature parameters = parse(signature);
  const auto count = [&](Parameter::Kind kind) {
    return static_cast<size_t>(std::count_if(parameters.begin(), parameters.end(),
                                             [&](const Parameter& parameter) { return parameter.kind == kind; }));
  };
  Arity inputs(count(Operand) + count(Operands), count(Operand) + count(OptionalOperand) + count(ComputableSetting));
  std::vector<msconv::Setting> settings;
  if (count(Operands) > 0) inputs.most = Arity::kAny;
  for (size_t position = 0; position < parameters.size() && count(Operands) == 0; ++position) {
    const auto [kind, setting] = parameters[position];
    if (kind == Setting || kind == ComputableSetting) settings.push_back({position, setting});
  }
  const auto record = [&](std::string_view spelling) {
    own_signatures().emplace(spelling.substr(spelling.starts_with(kPrefix) ? kPrefix.size() : 0), parameters);
  };
  record(name);
  std::for_each(aliases.begin(), aliases.end(), record);
  return composite(name, inputs, expand, summary, std::move(settings), std::move(aliases));
}

}  // namespace msconv::models
