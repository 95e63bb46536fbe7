#pragma once

#include <initializer_list>
#include <optional>
#include <string_view>
#include <vector>

#include "libconvert/ir/graph.h"
#include "libref/kernels/term.h"

namespace msref {

// A tensor of the graph. A complex one is two real terms.
struct Parts {
  Term real;
  std::optional<Term> imaginary;
};

// One node, as its kernel sees it while the graph is turned into expressions.
class Lowering {
 public:
  enum class Part { Real, Imaginary };

  Lowering(Terms& terms, const msconv::Graph& graph, const msconv::Node& node, std::vector<Parts> inputs, Part part);

  Terms& terms() const { return terms_; }
  const msconv::Attrs& attrs() const { return node_.attrs; }
  bool is_imaginary_part() const { return part_ == Part::Imaginary; }

  size_t input_count() const { return inputs_.size(); }
  const msconv::TensorType& input_type(size_t position) const { return graph_.type(node_.inputs[position]); }
  const msconv::Tensor* constant(size_t position) const;  // Null unless the input is a constant.

  const Parts& parts(size_t position) const { return inputs_[position]; }
  // Of a complex input, the part that is being lowered.
  const Term& input(size_t position) const;
  // The same, shaped so that it broadcasts against the other inputs even if some are FRACTAL_NZ.
  Term operand(size_t position) const;
  Parts complex_operand(size_t position) const;

  size_t result_count() const { return node_.outputs.size(); }
  const msconv::TensorType& result_type(size_t position = 0) const { return graph_.type(node_.outputs[position]); }
  DType result_dtype(size_t position = 0) const { return part_type(result_type(position).dtype); }
  Sizes result_shape(size_t position = 0) const { return sizes_of(result_type(position).shape); }

  // Gives the next result its declared shape, which must have as many elements, and its declared type.
  void add_result(const Term& result);
  void add_result(const Term& real, const Term& imaginary);

  // From here on the graph input at position 0 holds this.
  void overwrite(const Term& contents) { overwritten_ = reshape(contents, input(0).shape); }

  const std::vector<Parts>& results() const { return results_; }
  const std::optional<Term>& overwritten() const { return overwritten_; }

 private:
  Term aligned(const Term& term, size_t position) const;
  Term as_next_result(const Term& term) const;

  Terms& terms_;
  const msconv::Graph& graph_;
  const msconv::Node& node_;
  std::vector<Parts> inputs_;
  Part part_;
  bool meets_tiled_ = false;
  std::vector<Parts> results_;
  std::optional<Term> overwritten_;
};

// How libref computes a primitive.
struct KernelDef {
  std::string_view op;
  void (*lower)(Lowering&) = nullptr;
  // Used when an input or the result is complex. If it is null, `lower` is applied to each part on its own.
  void (*lower_complex)(Lowering&) = nullptr;
};

// Define one at namespace scope in the family's file. That registers its kernels.
struct KernelFamily {
  KernelFamily(std::initializer_list<KernelDef> family);
};

const KernelDef* find_kernel(std::string_view op);  // By name or alias; null if there is none.

}  // namespace msref
