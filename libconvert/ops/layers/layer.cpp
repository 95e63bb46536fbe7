#include "libconvert/ops/layers/layer.h"

#include <algorithm>
#include <string>

#include "libconvert/ops/formula.h"
#include "libconvert/ops/operands.h"

namespace msconv::layers {
namespace {

using namespace operands;

const Rule kUnknownArgument{"layer.argument.unknown", Basis::Format,
                            "Each attribute of a padding, normalisation or embedding call is one of its arguments."};
const Rule kPositiveSize{"layer.size.not-positive", Basis::Mathematics,
                         "A layer has 1 or more features, groups, channels, rows and columns."};
const Rule kPlainLayout{"layer.layout", Basis::Format, "The operands of a layer are in a layout without blocks."};
const Rule kNotWritable{"layer.parameter.not-an-input", Basis::Format,
                        "A parameter that a layer overwrites is an input of the graph."};
const Rule kNoKernel{
    "layer.kernel.missing", Basis::Chip,
    "A layer needs a kernel on the back end. Where only the manual says that it has none, this warns."};
const Rule kDistributed{"layer.distributed", Basis::Format,
                        "A layer whose result depends on other devices is neither checked nor run."};

bool is_among(std::string_view name, std::initializer_list<std::string_view> names) {
  return std::find(names.begin(), names.end(), name) != names.end();
}

// MindSpore hangs records of its own on the primitives that it writes, and always names their ports.
bool was_written_by_hand(const Call& call) {
  return call.node().op.starts_with("nn.") || (call.graph().is_single_op && !call.attrs().has("input_names"));
}

void expect_known_attributes(Call& call, std::initializer_list<std::string_view> known) {
  if (!was_written_by_hand(call)) return;
  std::string listed;
  for (const std::string_view name : known) listed.append(listed.empty() ? "" : ", ").append(name);
  for (const auto& [name, value] : call.attrs().members()) {
    expect(call, is_among(name, known), kUnknownArgument, "there is no argument {}; the arguments are {}",
           excerpt(name), listed);
  }
}

void expect_kernel(Call& call) {
  const Profile& chip = *call.target().chip;
  const auto is_in = [&](std::string_view trait) {
    const Json::Array& ops = chip.traits.find(trait)->as_array();
    return std::find(ops.begin(), ops.end(), Json(call.node().op)) != ops.end();
  };
  expect(call, !is_in("layers_without_kernel"), kNoKernel, "MindSpore has no kernel for it on {}", chip.name);
  if (!is_in("layers_not_listed")) return;
  call.warn(kNoKernel, message(call, "MindSpore's manual lists it for other back ends only, so expect no kernel on {}",
                               chip.name));
}

void refuse_distributed(Call& call) {
  throw RuleError(kDistributed, fmt::format("{} is a distributed layer, whose result depends on other devices; on one "
                                            "device, use nn.Embedding or an nn.BatchNorm layer in its place",
                                            call.node().op));
}

OpDef distributed(std::string_view name, std::string_view summary) {
  return {.name = name,
          .inputs = {0, Arity::kAny},
          .infer = refuse_distributed,
          .not_runnable = "its result depends on other devices",
          .summary = summary};
}

const OpFamily kDistributedLayers{
    "distributed",
    {
        distributed("nn.EmbeddingLookup", "Refused: its table may be split over devices or lie on a host."),
        distributed("nn.MultiFieldEmbeddingLookup", "Refused: its table may be split over devices or lie on a host."),
        distributed("nn.SyncBatchNorm", "Refused: its statistics come from the batches of several devices."),
    }};

}  // namespace

OpDef layer(std::string_view name, Arity inputs, void (*infer)(Call&), Expansion expand, std::string_view summary) {
  return {.name = name, .inputs = inputs, .infer = infer, .expand = expand, .summary = summary};
}

void expect_usable(Call& call, std::initializer_list<std::string_view> attributes) {
  expect_known_attributes(call, attributes);
  for (size_t i = 0; i < call.input_count(); ++i) {
    const std::string& layout = call.input(i).layout;
    expect(call, is_among(layout, {kDefaultLayout, "ND", "NCHW", "NHWC", "NCDHW", "NDHWC"}), kPlainLayout,
           "input {} has the layout {}; it must be DefaultFormat, ND, NCHW, NHWC, NCDHW or NDHWC", i, layout);
  }
  expect_kernel(call);
}

void expect_flags(Call& call, std::initializer_list<std::string_view> names) {
  for (const std::string_view name : names) passes(call, [&] { call.attrs().flag(name, false); });
}

void expect_type_name(Call& call, std::string_view name) {
  if (call.attrs().has(name)) passes(call, [&] { call.attrs().dtype(name); });
}

void expect_writable(Call& call, size_t position) {
  expect(call, call.is_graph_input(position), kNotWritable,
         "input {} is a constant or another operator's result; it is overwritten, so it must be an input of the graph",
         position);
}

std::optional<int64_t> positive_size(Call& call, std::string_view name) {
  int64_t size = 0;
  if (!passes(call, [&] { size = call.attrs().integer(name); })) return std::nullopt;
  if (!expect(call, size >= 1, kPositiveSize, "{} is {}; it must be 1 or more", name, size)) return std::nullopt;
  return size;
}

bool may_run_on_cpu(const Call& call) { return call.target().process.empty() || call.target().process == "cpu"; }

DType working_type(DType operand) { return operand == DType::Float64 ? operand : DType::Float32; }

void add_declared_result(Expr result) {
  Builder& b = result.builder();
  const TensorType declared = *b.call().declared(0);
  result = cast(result, declared.dtype);
  b.add_result(result.type().layout == declared.layout ? result : reshape(result, result.shape(), declared.layout));
}

}  // namespace msconv::layers
