#include "libref/kernels/lowering.h"

#include <map>

#include "libconvert/ops/op.h"
#include "libref/kernels/elementwise.h"

namespace msref {
namespace {

std::map<std::string_view, KernelDef>& kernels() {
  static std::map<std::string_view, KernelDef> table;
  return table;
}

}  // namespace

Lowering::Lowering(Terms& terms, const msconv::Graph& graph, const msconv::Node& node, std::vector<Parts> inputs,
                   Part part)
    : terms_(terms), graph_(graph), node_(node), inputs_(std::move(inputs)), part_(part) {
  for (const msconv::ValueId id : node.inputs) meets_tiled_ |= graph.type(id).is_tiled();
}

const msconv::Tensor* Lowering::constant(size_t position) const {
  const auto& constant = graph_.values[node_.inputs[position]].constant;
  return constant ? &constant->data : nullptr;
}

const Term& Lowering::input(size_t position) const {
  const Parts& parts = inputs_[position];
  return is_imaginary_part() && parts.imaginary ? *parts.imaginary : parts.real;
}

Term Lowering::aligned(const Term& term, size_t position) const {
  if (!meets_tiled_) return term;
  return reshape(term, sizes_of(msconv::broadcast_view(input_type(position), true)));
}

Term Lowering::operand(size_t position) const { return aligned(input(position), position); }

Parts Lowering::complex_operand(size_t position) const {
  const Parts& parts = inputs_[position];
  const Term real = aligned(parts.real, position);
  return {real, parts.imaginary ? aligned(*parts.imaginary, position) : terms_.filled(real.dtype(), 0, real.shape)};
}

Term Lowering::as_next_result(const Term& term) const {
  return reshape(cast(term, result_dtype(results_.size())), result_shape(results_.size()));
}

void Lowering::add_result(const Term& result) { results_.push_back({as_next_result(result), std::nullopt}); }

void Lowering::add_result(const Term& real, const Term& imaginary) {
  results_.push_back({as_next_result(real), as_next_result(imaginary)});
}

KernelFamily::KernelFamily(std::initializer_list<KernelDef> family) {
  for (const KernelDef& kernel : family) kernels().emplace(kernel.op, kernel);
}

const KernelDef* find_kernel(std::string_view op) {
  const msconv::OpDef* def = msconv::find_op(op);
  const auto found = kernels().find(def != nullptr ? def->name : op);
  return found == kernels().end() ? nullptr : &found->second;
}

}  // namespace msref
