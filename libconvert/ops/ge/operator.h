// What the operators of GE graphs are written with.
#pragma once

#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "libconvert/ge/definition.h"
#include "libconvert/ops/formula.h"

namespace msconv::ge_ops {

// One call, by the names of its ports. Many operators have a twin that takes a constant input as an attribute of the
// same name, as Transpose has TransposeD, so a setting is looked for in both places.
class Use {
 public:
  Use(Builder& builder, const ge::Definition& definition, Attrs with_defaults)
      : b(builder), attrs(std::move(with_defaults)), definition_(definition) {}

  const std::string& type() const { return definition_.name; }
  bool has(std::string_view port) const;
  Expr operand(std::string_view port) const { return b.input(position(port).value()); }
  Expr x() const { return b.input(position("x").value_or(0)); }
  std::vector<Expr> operands() const;  // Those of the dynamic port if there is one, else all.

  Shape sizes(std::string_view setting) const;  // The graph may compute them from dynamic sizes.
  Sizes integers(std::string_view setting) const;
  int64_t integer(std::string_view setting) const;
  DType dtype(std::string_view attr) const;

  // The order of axes that the port's descriptor states, if it is one of `known`.
  std::string format(std::string_view port, std::initializer_list<std::string_view> known, std::string otherwise) const;

  // The matrix unit can give its wide sum as it is, where the node declares that type.
  Expr widened(Expr operand) const;

  void give(Expr result) const { b.add_result(result); }
  void give(const std::vector<Expr>& results) const;

  void require(bool holds, const std::string& found_and_allowed) const;
  void support_only(bool holds, std::string_view what, std::string_view remedy) const;
  void refuse_quantised() const;

  Builder& b;
  Attrs attrs;

 private:
  std::optional<size_t> position(std::string_view port) const;

  const ge::Definition& definition_;
};

// A signature is written as words: the inputs, ">", the outputs, "|" and the attributes.
//   x        a port of any type            x?   an optional one          x*   a dynamic one
//   x:half   its types: `half` (floats up to float32), `cube` (those, int8 and int32), `float`, `index` or `bool`
//   n:Int    a required attribute          n=1  one with a default       n:Type=9   the same, with its type stated
struct Operator {
  std::string_view types;  // GE's names, with spaces between.
  std::string_view signature;
  void (*expand)(const Use&);  // Null for a later signature of a pooling operator that is registered elsewhere.
  std::string_view summary;
};

// Define one at namespace scope. That registers each operator as `ge.TYPE`.
struct Operators {
  Operators(std::initializer_list<Operator> rows);
};

}  // namespace msconv::ge_ops
