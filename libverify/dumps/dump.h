// One iteration of one rank, as a framework or a device recorded it. Opening reads names and headers alone; the
// elements stay on disk until they are asked for.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "libconvert/support/json.h"
#include "libconvert/tensor/tensor.h"

namespace msverify {

// What a dump says of a tensor's elements, beside them or in their place.
struct DumpStatistics {
  std::optional<double> max;
  std::optional<double> min;
  std::optional<double> mean;
  std::optional<double> norm;  // Euclidean.
  std::optional<uint64_t> nan_count;
  std::optional<uint64_t> infinity_count;
  std::optional<uint32_t> crc32;  // Of the elements' bytes, with bfloat16 widened to float32.
  double rounding = 0;            // Relative, of figures that were printed with few digits.
};

// An input or output of an operator, or a parameter. It has elements, statistics, a setting or a problem, or several.
// An input of `run --all-tensors` that is a weight has its name alone.
struct DumpTensor {
  size_t slot = 0;    // Its position among the operator's inputs or outputs. Slots may be missing.
  std::string label;  // Within the operator: "input.0", "output.1", and in msprobe "input.0.1" or "parameters.weight".
  std::string name;   // Of a parameter; or of the graph's value, where the dump gives one.

  std::optional<msconv::DType> dtype;  // The real type. Empty if the dump does not say, or for a type that we lack.
  std::string dtype_text;              // As the dump spells it, if it does.
  std::optional<msconv::Sizes> shape;  // In plain layout.
  std::string file;                    // Empty if none belongs to it.

  DumpStatistics statistics;
  // A setting that msprobe recorded as a value. MindSpore dumps settings as small tensors, after the true inputs.
  std::optional<msconv::Json> setting;
  std::optional<bool> requires_grad;

  // CANN: the operator of the source model whose result this is, and which of its results.
  std::string original_op;
  size_t original_slot = 0;

  std::string problem;          // Why the elements cannot be read, with the file's name. Empty if none is known.
  bool is_unsupported = false;  // The problem is a kind of file, type or layout that we do not read, and no damage.
  bool may_be_padded = false;   // It was in a device layout and its true shape was not recorded, so it is not cropped.
  bool is_mapped = false;       // load() maps the file, so its pages may be dropped.
  bool is_raw = false;  // A bare .bin, which load() gives as bytes. read_raw(file, ...) gives it a type and a shape.

  // Maps the elements, row-major and of type `dtype`; only a device layout or a widened type costs a copy. Throws
  // Error. Any thread may call it. Null if there are no elements.
  std::function<msconv::Tensor()> load;

  bool has_elements() const { return load != nullptr; }
};

struct DumpOperator {
  std::string type;         // "Conv2D". For an msprobe cell its class, and for an API its name. Empty for a loose file.
  std::string name;         // As the dump spells it: "Default_fc-Dense_MatMul-op0", "Primitive.matmul.MatMul.0.forward"
  std::string scoped_name;  // "Default/fc-Dense/MatMul-op0"; empty if unknown.
  std::vector<DumpTensor> inputs;  // By slot. An msprobe cell's parameters come last.
  std::vector<DumpTensor> outputs;

  std::vector<std::string> original_ops;  // CANN: those that the file names as its source. Several after a fusion.
  bool is_cell = false;                   // msprobe: a cell or module, which follows its calls and repeats them.
  bool is_backward = false;               // msprobe: it also reads tensors of the forward pass, which it does not list.
  std::string enclosing_cell;             // msprobe: its name, where construct.json gives it.

  const std::string& shown_name() const { return scoped_name.empty() ? name : scoped_name; }
};

enum class DumpKind {
  MindSpore,
  Cann,
  Msprobe,
  AllTensors,  // Of `run --all-tensors`.
  Files,       // Loose .npy and .bin files. Each is the one output of an operator with the file's stem as its name.
};

struct Dump {
  DumpKind kind = DumpKind::Files;
  std::string path;     // As the user gave it.
  std::string folder;   // Of the iteration that was read.
  std::string release;  // Of MindSpore, where the dump names it.
  std::string device;   // "CPU", "Ascend"; likewise.

  std::vector<DumpOperator> operators;  // In execution order.
  // Weights, constants and graph inputs, which MindSpore does not tell apart. Names are as the dump spells them:
  // "fc.bias" in 2.0.0 and "fc_bias" later. `run --all-tensors` has the graph's inputs alone.
  std::vector<DumpTensor> parameters;

  // A reshaped tensor may keep the shape that it had before. Its elements and their count are right.
  bool shapes_may_be_stale = false;
  // Files and records that belong to no tensor above and could not be read, each with the place and the cause.
  std::vector<std::string> unreadable;
};

struct DumpChoice {
  std::optional<uint64_t> rank;  // Or device.
  std::optional<uint64_t> step;  // Or iteration.
};

// `path` is a dump's root, any folder down to one iteration, or one file of a dump that has an index or loose files.
// Throws Error if it holds no dump, if the choice is not there, or if several remain; the message lists them.
Dump open_dump(const std::string& path, const DumpChoice& choice = {});

std::string_view name_of(DumpKind kind);  // "mindspore", "cann", "msprobe", "all-tensors", "files"

}  // namespace msverify
