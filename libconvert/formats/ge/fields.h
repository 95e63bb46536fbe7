// What a GE model's attributes, descriptors and weights say. Private to the reader.
#pragma once

#include <optional>
#include <string>

#include "libconvert/formats/ge/encodings.h"

namespace msconv::ge_format {

using Entries = google::protobuf::RepeatedPtrField<ge_ir::Entry>;

// Those that hold numbers, text or lists of them, without GE's own bookkeeping. A type is its number in the C++ enum.
Attrs attributes_of(const Entries& entries);
Json bookkeeping(const Entries& entries, std::string_view name);  // Null if absent.

// A tensor in its logical form, where the descriptor gives that beside a tiled one.
struct Description {
  DType dtype = DType::Float32;
  Sizes sizes;  // May hold -1, or be [-2].
  std::string format;
  bool is_stored_in_tiles = false;

  bool is_tiled() const;  // Only the stored form is known.
};

std::string format_of(const ge_ir::TensorDescriptor& descriptor);
Description description_of(const ge_ir::TensorDescriptor& descriptor);  // Throws RuleError.

struct Weight {
  Description description;
  std::optional<Tensor> data;  // Nothing if the file leaves the elements out, or holds them in tiles.
};

// Of Const, Constant or FileConstant. Moves the elements out of the message, or maps them. Throws RuleError.
Weight take_weight(ge_ir::OpDef& op, const std::string& model_path);

}  // namespace msconv::ge_format
