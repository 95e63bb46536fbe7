// A GE model's messages in their three encodings. Private to this folder, as it includes protobuf.
#pragma once

#include <string>

#include "libconvert/formats/recognise.h"
#include "proto/ge_ir.pb.h"

namespace msconv::ge_format {

// On NetOutput: the names that the outputs had in the source, since GE's tensors have none.
inline constexpr std::string_view kOutputNames = "_output_names";

// The main graph. Throws Error.
ge_ir::GraphDef decode_graph(const std::string& path, Encoding encoding);

// As protobuf text or as ATC's JSON.
std::string encode_as_text(const ge_ir::ModelDef& model, Encoding encoding);

}  // namespace msconv::ge_format
