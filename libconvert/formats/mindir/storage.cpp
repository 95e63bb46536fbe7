#include "libconvert/formats/mindir/storage.h"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <limits>

#include "libconvert/formats/confined.h"
#include "libconvert/formats/decode.h"
#include "libconvert/formats/kernel_fields.h"
#include "libconvert/formats/mindir/codes.h"
#include "libconvert/support/open_file.h"

namespace msconv::mindir {
namespace {

namespace fs = std::filesystem;

const Rule kTensorType{"mindir.tensor.dtype.unsupported", Basis::Format, "A MindIR tensor holds numbers or bools."};
const Rule kTensorShape{"mindir.tensor.shape", Basis::Format,
                        "A MindIR tensor has up to 32 axes and 2^58 elements, and a stored one has known sizes."};
const Rule kTensorBytes{"mindir.tensor.bytes", Basis::Format,
                        "A stored MindIR tensor has the bytes that its type and shape need, in `raw_data` or a file."};
const Rule kPacked{"mindir.tensor.packed.unsupported", Basis::Format,
                   "A MindIR tensor is neither compressed nor quantised."};
const Rule kExternalFile{"mindir.external.location", Basis::Format,
                         "External weights lie in a readable file inside the model's folder, links followed."};
const Rule kExternalRange{"mindir.external.range", Basis::Format,
                          "An external tensor lies inside its file, whose header says little-endian."};

void decode(const std::string& path, FileMessage kind, google::protobuf::MessageLite& message) {
  OpenFile file(path);
  if (file.size() > static_cast<uint64_t>(std::numeric_limits<int>::max())) {
    throw Error(path + ": the file is over protobuf's limit of 2 GiB; export the model in the split form");
  }
  if (!decode_message(file, path, kind, message)) {
    throw Error(path + ": the MindIR file is damaged or truncated: its protobuf messages cannot be decoded");
  }
}

// Each file under <x>_variables is a graph with nothing but parameters.
void join_variables(const std::string& path, mind_ir::GraphProto& graph) {
  const fs::path folder = path.substr(0, path.size() - kSplitGraphSuffix.size()) + std::string(kSplitFolderSuffix);
  std::vector<std::string> locations;
  std::error_code error;
  for (fs::recursive_directory_iterator entry(folder, error), end; !error && entry != end; entry.increment(error)) {
    std::error_code unreachable;
    if (entry->is_directory(unreachable)) continue;
    locations.push_back((folder.filename() / entry->path().lexically_relative(folder)).string());
  }
  std::sort(locations.begin(), locations.end());
  for (const std::string& location : locations) {
    mind_ir::GraphProto part;
    try {
      decode(confined(path, location), FileMessage::MindIrGraph, part);
    } catch (const Error& cause) {
      throw Error(fmt::format("{}: cannot read its weights: {}", path, cause.what()));
    }
    for (mind_ir::TensorProto& parameter : *part.mutable_parameter()) graph.add_parameter()->Swap(&parameter);
  }
}

void refuse_packed(const mind_ir::TensorProto& tensor) {
  if (tensor.compression_type() != 0) {
    throw RuleError(kPacked, fmt::format("compressed tensors are unsupported, and its compression_type is {}; export "
                                         "the model without weight compression",
                                         tensor.compression_type()));
  }
  if (tensor.quant_params_size() > 0 || tensor.data_type() == kPackedInt4) {
    throw RuleError(kPacked, "quantised tensors are unsupported; export the model before it is quantised");
  }
}

void require_bytes(DType dtype, const Sizes& sizes, uint64_t found) {
  const uint64_t wanted = static_cast<uint64_t>(element_count(sizes)) * size_of(dtype);
  if (found == wanted) return;
  throw RuleError(kTensorBytes, fmt::format("it has {} bytes of raw data; as {}{} it must have {}", found,
                                            name_of(dtype), to_string(sizes), wanted));
}

}  // namespace

mind_ir::ModelProto decode_model(const std::string& path) {
  mind_ir::ModelProto model;
  decode(path, FileMessage::MindIrModel, model);
  if (!model.has_graph()) throw Error(path + ": the MindIR file has no graph; it may be truncated");
  if (!model.little_endian()) {
    throw Error(path + ": big-endian MindIR is unsupported; export the model on a little-endian machine");
  }
  if (path.ends_with(kSplitGraphSuffix) && model.graph().parameter().empty()) {
    join_variables(path, *model.mutable_graph());
  }
  return model;
}

DType element_type(const mind_ir::TensorProto& tensor) {
  if (const std::optional<DType> type = dtype_of_code(tensor.data_type())) return *type;
  refuse_packed(tensor);
  throw RuleError(kTensorType, fmt::format("the data_type {} is unsupported; a tensor must hold numbers or bools",
                                           tensor.data_type()));
}

Sizes stated_sizes(const mind_ir::TensorProto& tensor) {
  Sizes sizes(tensor.dims().begin(), tensor.dims().end());
  if (sizes.size() > kernel_json::kMaxRank) {
    throw RuleError(kTensorShape,
                    fmt::format("it has {} axes; it may have up to {}", sizes.size(), kernel_json::kMaxRank));
  }
  double count = 1;
  for (const int64_t size : sizes) count *= static_cast<double>(std::max<int64_t>(size, 1));
  const bool is_negative = std::any_of(sizes.begin(), sizes.end(), [](int64_t size) { return size < -1; });
  if ((is_negative && sizes != Sizes{-2}) || count > static_cast<double>(int64_t{1} << kernel_json::kMaxElementsLog2)) {
    throw RuleError(kTensorShape, fmt::format("its shape is {}; sizes must be -1 or more, with up to 2^{} elements",
                                              to_string(sizes), kernel_json::kMaxElementsLog2));
  }
  return sizes;
}

const Storage::Mapping& Storage::mapped(const std::string& location) {
  if (const auto known = files_.find(location); known != files_.end()) return known->second;
  try {
    const OpenFile file(confined(model_path_, location));
    return files_[location] = {file.size() == 0 ? nullptr : file.map(), file.size()};
  } catch (const Error& error) {
    throw RuleError(kExternalFile, fmt::format("its file {}", error.what()));
  }
}

Tensor Storage::external(const mind_ir::TensorProto::ExternalData& place, DType dtype, const Sizes& sizes) {
  const Mapping& file = mapped(place.location());
  const auto offset = static_cast<uint64_t>(place.offset());
  const auto length = static_cast<uint64_t>(place.length());
  if (file.size == 0 || offset > file.size || length > file.size - offset) {
    throw RuleError(kExternalRange, fmt::format("it is {} bytes at offset {} of {}, which has {}; that file may be "
                                                "truncated",
                                                place.length(), place.offset(), excerpt(place.location()), file.size));
  }
  require_bytes(dtype, sizes, length);
  auto* const start = static_cast<std::byte*>(file.data.get());
  if (*start != std::byte{1}) {
    throw RuleError(kExternalRange, fmt::format("the first byte of {} is {}; it must be 1, for little-endian",
                                                excerpt(place.location()), static_cast<int>(*start)));
  }
  if (offset % size_of(dtype) == 0) return {dtype, sizes, start + offset, file.data};
  Tensor aligned = Tensor::uninitialised(dtype, sizes);
  std::copy_n(start + offset, length, aligned.mutable_data());
  return aligned;
}

Tensor Storage::take(mind_ir::TensorProto& tensor) {
  if (const auto known = taken_.find(&tensor); known != taken_.end()) return known->second;
  refuse_packed(tensor);
  const DType dtype = element_type(tensor);
  const Sizes sizes = stated_sizes(tensor);
  if (std::any_of(sizes.begin(), sizes.end(), [](int64_t size) { return size < 0; })) {
    throw RuleError(kTensorShape,
                    fmt::format("its shape is {}; a stored tensor's sizes must be 0 or more", to_string(sizes)));
  }
  if (tensor.has_external_data() && !tensor.has_raw_data()) {
    return taken_[&tensor] = external(tensor.external_data(), dtype, sizes);
  }
  require_bytes(dtype, sizes, tensor.raw_data().size());
  const auto bytes = std::make_shared<std::string>(std::move(*tensor.mutable_raw_data()));
  return taken_[&tensor] = Tensor(dtype, sizes, bytes->data(), bytes);
}

}  // namespace msconv::mindir
