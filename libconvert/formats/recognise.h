// Tells by its content what kind of graph a file holds.
#pragma once

#include <string>

#include "libconvert/ir/diagnostic.h"
#include "libconvert/ir/graph.h"

namespace msconv {

enum class Encoding {
  Json,    // Also any text that is not recognised, so that the JSON parser says what is wrong with it.
  Binary,  // Protobuf.
  Text,    // Protobuf's text format.
};

struct FileKind {
  Format format = Format::KernelJson;
  Encoding encoding = Encoding::Json;
};

// The file is of another kind than the graphs that we read.
class ForeignFile : public Error {
 public:
  using Error::Error;
};

// Throws ForeignFile, and Error for a file that is unreadable, truncated or encrypted.
FileKind recognise(const std::string& path);

bool is_named_like_model(const std::string& path);

// Define one at namespace scope in the file of each format's reader. `read` reports what is wrong inside the model as
// diagnostics, and throws Error if the file cannot be decoded.
struct ModelReader {
  using Read = Graph (*)(const std::string& path, Encoding encoding, Diagnostics& diagnostics);
  ModelReader(Format format, Read read) noexcept;
};

Graph read_model(const std::string& path, FileKind kind, Diagnostics& diagnostics);

std::string_view name_of(Format format);  // "MindIR"

}  // namespace msconv
