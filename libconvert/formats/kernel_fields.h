// The parts of a graph-kernel description that can be read on their own. Each function throws JsonError, PlacedError
// or RuleError.
#pragma once

#include <initializer_list>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "libconvert/ir/diagnostic.h"
#include "libconvert/ir/graph.h"

namespace msconv::kernel_json {

inline constexpr size_t kMaxRank = 32;
inline constexpr size_t kMaxAttrs = 1024;
inline constexpr int kMaxElementsLog2 = 58;  // So that a size in bytes fits an int64_t.

// A broken rule whose place in the file is known.
class PlacedError : public RuleError {
 public:
  PlacedError(const Rule& broken, Location place, const std::string& message)
      : RuleError(broken, message), where(place) {}
  Location where;
};

const Json* given(const Json& object, std::string_view key);  // Null if the member is absent or null.
const std::string& text_at(const Json& object, std::string_view key);

// The tensors of `input_desc` or `output_desc`, whether the list is nested, flat, null or absent.
std::vector<const Json*> tensors_at(const Json& object, std::string_view key);

// Moves out the members that `known` does not name. Refuses one that is a known key misspelt.
Json take_unknown_keys(Json& object, std::initializer_list<std::string_view> known);

// From a list of {name, value}, an object or null. Moves the values out.
Attrs take_attrs(Json& op);

// The entry of `known` that equals `name` in any letter case, or an empty view.
std::string_view known_spelling(std::string_view name, std::span<const std::string_view> known);

// Reads the descriptions of tensors, and declares the symbols in their shapes.
class TensorReader {
 public:
  // `definitions` is the file's `symbol_calc_expr`, or null.
  TensorReader(SymbolTable& symbols, const Json* definitions, Diagnostics& diagnostics)
      : symbols_(symbols), definitions_(definitions), diagnostics_(diagnostics) {}

  // Everything but the name and the contents.
  Value variable(const Json& tensor);
  Value constant(const Json& tensor);

  // Throws unless a further mention agrees with the value. A scalar has rank 0 only if every mention says so.
  void reconcile(const Json& mention, Value& value);

 private:
  std::string layout_of(const Json& tensor);
  Shape shape_of(const Json& tensor);
  bool has_shape(const Json& mention, const Shape& shape);

  SymbolTable& symbols_;
  const Json* definitions_;
  Diagnostics& diagnostics_;
};

// The value of a constant input as the attribute `attr` would hold it.
Json setting_value(const Json& tensor, std::string_view attr);

}  // namespace msconv::kernel_json
