// The dumps that a JSON file describes, msprobe's and our own, and loose files.
#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <filesystem>
#include <map>

#include "libconvert/support/text.h"
#include "libconvert/tensor/file_limits.h"
#include "libverify/dumps/readers.h"
#include "libverify/dumps/records.h"

namespace msverify {
namespace {

namespace fs = std::filesystem;
using msconv::Error;
using msconv::Json;
using msconv::JsonError;

msconv::Sizes sizes_in(const Json& list) {
  msconv::Sizes sizes;
  for (const Json& size : list.as_array()) sizes.push_back(size.as_int());
  try {
    msconv::require_stored_shape(sizes);
  } catch (const Error& error) {
    throw JsonError(list.where, error.what());
  }
  return sizes;
}

void read_type(const Json& entry, DumpTensor& tensor) {
  tensor.dtype_text = entry.at("dtype").as_string();
  tensor.dtype = parse_dumped_dtype(tensor.dtype_text);
  tensor.shape = sizes_in(entry.at("shape"));
}

// An index comes from elsewhere, so it must not lead out of its folder.
void attach_listed_file(DumpTensor& tensor, const fs::path& folder, const std::string& name) {
  const fs::path relative = fs::path(name).lexically_normal();
  const std::string file = (folder / relative).string();
  if (relative.empty() || relative.is_absolute() || *relative.begin() == ".." || name.find('\0') != std::string::npos) {
    tensor.problem = fmt::format("{}: the file name '{}' leads out of this folder", folder.string(), name);
    return;
  }
  if (name.ends_with(".pt")) {
    tensor.file = file;
    tensor.problem = file + ": PyTorch's .pt files cannot be read";
    tensor.is_unsupported = true;
    return;
  }
  const msconv::Sizes listed = *tensor.shape;
  attach_npy(tensor, file);
  if (tensor.has_elements() && msconv::element_count(*tensor.shape) != msconv::element_count(listed)) {
    tensor.problem = fmt::format("{}: its shape is {}, and the index says {}", file, msconv::to_string(*tensor.shape),
                                 msconv::to_string(listed));
    tensor.shape = listed;
    tensor.load = nullptr;
  }
}

std::optional<uint32_t> checksum_in(const Json* text) {
  constexpr size_t kDigits = 8;
  if (text == nullptr || !text->is_string() || text->as_string().size() != kDigits) return std::nullopt;
  uint32_t value = 0;
  const char* digits = text->as_string().data();
  if (std::from_chars(digits, digits + kDigits, value, 16).ptr != digits + kDigits) return std::nullopt;
  return value;
}

class MsprobeCall {
 public:
  MsprobeCall(const std::string& index, const std::string& name)
      : index_(index), data_folder_(fs::path(index).parent_path() / "dump_tensor_data") {
    // <kind>.<api>.<n>.forward, Primitive.<member>.<op>.<n>.forward or Cell.<path>.<class>.forward.<n>
    op_.name = name;
    std::vector<std::string_view> parts = split_at(name, '.');
    op_.is_cell = parts[0] == "Cell" || parts[0] == "Module";
    for (int taken = 0; taken < 2 && parts.size() > 2; ++taken) {
      const bool is_backward = parts.back() == "backward" || parts.back() == "parameters_grad";
      if (!is_backward && parts.back() != "forward" && !whole_number(parts.back())) break;
      op_.is_backward = op_.is_backward || is_backward;
      parts.pop_back();
    }
    op_.type = parts.back();
    if (parts.size() > 2) cell_path_ = dotted(std::span(parts).subspan(1, parts.size() - 2)) + ".";
  }

  DumpOperator read(const Json& call) {
    size_t inputs = 0;
    size_t outputs = 0;
    for (const char* key : {"input_args", "input", "input_kwargs"})
      add_all(call.find(key), "input", inputs, op_.inputs);
    const size_t first_parameter = op_.inputs.size();
    add_all(call.find("parameters"), "parameters", inputs, op_.inputs);
    for (DumpTensor& parameter : std::span(op_.inputs).subspan(first_parameter)) {
      parameter.name = cell_path_ + parameter.label.substr(parameter.label.find('.') + 1);
    }
    add_all(call.find("output"), "output", outputs, op_.outputs);
    if (op_.name.find(".parameters_grad") != std::string::npos) add_all(&call, "parameters_grad", outputs, op_.outputs);
    return std::move(op_);
  }

 private:
  static bool is_leaf(const Json& value) {
    const Json* type = value.find("type");
    return value.is_object() ? type != nullptr && type->is_string() : !value.is_array();
  }

  // Calls `visit` with each element or member, and its label.
  template <typename Visit>
  static void for_each_part(const Json& value, const std::string& label, const Visit& visit) {
    if (value.is_array()) {
      size_t position = 0;
      for (const Json& part : value.as_array()) visit(part, fmt::format("{}.{}", label, position++));
    } else {
      for (const auto& [key, part] : value.as_object()) visit(part, fmt::format("{}.{}", label, key));
    }
  }

  void add_all(const Json* values, const std::string& label, size_t& slot, std::vector<DumpTensor>& tensors) {
    if (values == nullptr) return;
    if (is_leaf(*values)) return add(*values, label + ".0", slot++, tensors);
    for_each_part(*values, label, [&](const Json& part, const std::string& name) { add(part, name, slot++, tensors); });
  }

  void add(const Json& value, const std::string& label, size_t slot, std::vector<DumpTensor>& tensors) {
    if (value.is_null()) return;
    if (!is_leaf(value)) {
      return for_each_part(value, label,
                           [&](const Json& part, const std::string& name) { add(part, name, slot, tensors); });
    }
    constexpr size_t kLongestName = 4096;  // Each tensor has its own copy.
    if (op_.name.size() + label.size() > kLongestName) {
      throw JsonError(value.where, fmt::format("the keys that lead here have more than {} bytes", kLongestName));
    }
    DumpTensor& tensor = tensors.emplace_back();
    tensor.slot = slot;
    tensor.label = label;
    try {
      describe(value, tensor);
    } catch (const JsonError& error) {
      tensor.problem = located(index_, error);
    }
  }

  void describe(const Json& entry, DumpTensor& tensor) const {
    const Json* type = entry.find("type");
    if (type != nullptr) tensor.dtype_text = type->as_string();
    if (entry.find("shape") == nullptr && !tensor.dtype_text.ends_with("Tensor")) {
      const Json* value = entry.find("value");
      tensor.setting = value != nullptr ? *value : entry;
      return;
    }
    read_type(entry, tensor);
    const auto figure = [&](std::string_view key) {
      const Json* value = entry.find(key);
      return value == nullptr ? std::nullopt : figure_of(*value);
    };
    tensor.statistics = {.max = figure("Max"),
                         .min = figure("Min"),
                         .mean = figure("Mean"),
                         .norm = figure("Norm"),
                         .crc32 = checksum_in(entry.find("md5"))};
    if (const Json* flag = entry.find("requires_grad"); flag != nullptr && flag->is_bool()) {
      tensor.requires_grad = flag->as_bool();
    }
    if (const Json* name = entry.find("data_name"); name != nullptr && name->is_string() && name->as_string() != "-1") {
      attach_listed_file(tensor, data_folder_, name->as_string());
    }
  }

  const std::string& index_;
  fs::path data_folder_;
  std::string cell_path_;
  DumpOperator op_;
};

std::map<std::string, std::string> read_enclosing_cells(Dump& dump) {
  std::map<std::string, std::string> cells;
  const std::string path = (fs::path(dump.folder) / "construct.json").string();
  if (!fs::is_regular_file(path)) return cells;
  try {
    const Json construct = read_python_json(path);
    for (const auto& [call, cell] : construct.as_object()) {
      if (cell.is_string()) cells.emplace(call, cell.as_string());
    }
  } catch (const JsonError& error) {
    dump.unreadable.push_back(located(path, error));
  } catch (const Error& error) {
    dump.unreadable.emplace_back(error.what());
  }
  return cells;
}

DumpTensor in_slot(DumpTensor tensor, std::string_view side, size_t slot) {
  tensor.slot = slot;
  tensor.label = fmt::format("{}.{}", side, slot);
  return tensor;
}

}  // namespace

void read_msprobe_dump(const std::string& index, Dump& dump) {
  const Json root = read_python_json(index);
  std::map<std::string, std::string> cells = read_enclosing_cells(dump);
  try {
    for (const auto& [name, call] : root.at("data").as_object()) {
      if (!call.is_object()) {
        dump.unreadable.push_back(located(index, {call.where, fmt::format("the call '{}' is not an object", name)}));
        continue;
      }
      dump.operators.push_back(MsprobeCall(index, name).read(call));
      dump.operators.back().enclosing_cell = cells[name];
    }
  } catch (const JsonError& error) {
    throw Error(located(index, error));
  }
}

void read_all_tensors(const std::string& index, Dump& dump) {
  const Json root = read_python_json(index);
  std::map<std::string, DumpTensor> values;
  const auto read_value = [&](const Json& entry, size_t slot) {
    DumpTensor tensor{.name = entry.at("name").as_string()};
    read_type(entry, tensor);
    attach_listed_file(tensor, dump.folder, entry.at("file").as_string());
    values[tensor.name] = tensor;
    return in_slot(std::move(tensor), "output", slot);
  };
  try {
    for (const Json& input : root.at("inputs").as_array()) dump.parameters.push_back(read_value(input, 0));
    for (const Json& node : root.at("nodes").as_array()) {
      DumpOperator op{.type = node.at("op").as_string(), .name = node.at("name").as_string()};
      const Json::Array& inputs = node.at("inputs").as_array();
      for (size_t slot = 0; slot < inputs.size(); ++slot) {
        if (inputs[slot].is_null()) continue;
        const std::string& name = inputs[slot].as_string();
        op.inputs.push_back(in_slot(values.try_emplace(name, DumpTensor{.name = name}).first->second, "input", slot));
      }
      for (const Json& output : node.at("outputs").as_array())
        op.outputs.push_back(read_value(output, op.outputs.size()));
      dump.operators.push_back(std::move(op));
    }
  } catch (const JsonError& error) {
    throw Error(located(index, error));
  }
}

bool is_loose_file(std::string_view name) { return has_ending(name, ".npy") || has_ending(name, ".bin"); }

void read_loose_files(const std::vector<DumpFile>& files, Dump& dump) {
  for (const DumpFile& file : files) {
    if (!is_loose_file(file.name)) continue;
    DumpTensor tensor{.label = "output.0", .name = file.name.substr(0, file.name.rfind('.'))};
    tensor.is_raw = has_ending(file.name, ".bin");
    if (tensor.is_raw) {
      attach_raw(tensor, file.path, std::nullopt);
    } else {
      attach_npy(tensor, file.path);
    }
    dump.operators.push_back({.name = tensor.name, .outputs = {tensor}});
  }
  // out2 comes before out10.
  const auto order = [](const DumpOperator& op) {
    const std::string_view name = op.name;
    const size_t digits = name.find_last_not_of("0123456789") + 1;
    return std::pair(name.substr(0, digits), whole_number(name.substr(digits)));
  };
  std::stable_sort(dump.operators.begin(), dump.operators.end(),
                   [&](const DumpOperator& a, const DumpOperator& b) { return order(a) < order(b); });
}

}  // namespace msverify
