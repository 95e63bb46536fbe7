#include <fmt/core.h>

#include "libconvert/convert/onnx/rules.h"
#include "libconvert/formats/onnx/writer.h"

namespace msconv::to_onnx {
namespace {

const Rule kComplex{"convert.onnx.complex.unsupported", Basis::Format, "ONNX's arithmetic takes no complex numbers."};

bool holds(const Call& call) { return call.node().op.starts_with("onnx."); }

void prepare(Graph& graph, const Target& /*target*/, Diagnostics& diagnostics) {
  if (graph.format == Format::Onnx && graph.opset != 0) return;
  graph.opset = kWrittenOpset;
  for (const Value& value : graph.values) {
    if (!value.has_type || !is_complex(value.type.dtype)) continue;
    diagnostics.push_back(
        {&kComplex, Severity::Error,
         fmt::format(
             "'{}' is {}, which is unsupported in ONNX's arithmetic; keep the real and imaginary parts as two tensors",
             value.name, name_of(value.type.dtype)),
         value.where});
    return;
  }
}

Rules all_rules() {
  Rules rules = arithmetic_rules();
  rules.merge(layer_rules());
  rules.merge(movement_rules());
  return rules;
}

void write(const Graph& graph, const Target& /*target*/, Encoding /*encoding*/, const std::string& path) {
  write_onnx(graph, path);
}

Dialect dialect() { return {Format::Onnx, holds, all_rules(), write, prepare}; }

const Destination kOnnx(Format::Onnx, dialect);

}  // namespace

Expr node(std::string_view op, const std::vector<Expr>& inputs, Attrs attrs) {
  return inputs[0].builder().emit_many(fmt::format("onnx.{}", op), inputs, std::move(attrs), 1)[0];
}

Expr scalar(Builder& b, double value, DType dtype) { return b.constant(Tensor::from_doubles(dtype, {}, {&value, 1})); }

Sizes as_sizes(const Axes& axes) { return {axes.begin(), axes.end()}; }

void pass_if_reads_results_from(const Builder& b, size_t first) {
  if (b.call().node().outputs.size() > first) pass_to_expansion();
}

}  // namespace msconv::to_onnx
