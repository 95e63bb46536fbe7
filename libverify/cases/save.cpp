#include "libverify/cases/save.h"

#include <fmt/core.h>
#include <sys/stat.h>

#include <filesystem>
#include <optional>
#include <set>
#include <utility>

#include "libconvert/support/open_file.h"
#include "libconvert/tensor/graph_data.h"
#include "libconvert/tensor/npy.h"

namespace msverify {
namespace {

namespace fs = std::filesystem;
using msconv::Error;
using msconv::Tensor;

// The same for all paths that lead to one file.
using FileIdentity = std::pair<dev_t, ino_t>;

std::optional<FileIdentity> identity_of(const std::string& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) return std::nullopt;
  return FileIdentity{status.st_dev, status.st_ino};
}

class CaseDirectory {
 public:
  CaseDirectory(const CaseSetting& setting, const std::string& directory, bool raw) : directory_(directory), raw_(raw) {
    for (const InputRecord& input : setting.inputs) {
      if (const std::optional<FileIdentity> source = identity_of(input.source)) sources_.insert(*source);
    }
    std::error_code error;
    fs::create_directories(directory_, error);
    if (error) throw Error(fmt::format("{}: cannot create the directory: {}", directory, error.message()));
  }

  std::string path_of(const std::string& stem) const { return (directory_ / stem).string() + (raw_ ? ".bin" : ".npy"); }

  std::vector<std::string> existing_files(const std::string& stem) const {
    std::vector<std::string> paths;
    for (const char* extension : {".npy", ".bin"}) {
      const std::string path = (directory_ / stem).string() + extension;
      std::error_code unreachable;
      if (fs::exists(fs::symlink_status(path, unreachable))) paths.push_back(path);
    }
    return paths;
  }

  bool was_read(const std::string& path) const {
    const std::optional<FileIdentity> file = identity_of(path);
    return file && sources_.contains(*file);
  }

  void clear(const std::string& stem) const {
    for (const std::string& path : existing_files(stem)) {
      std::error_code error;
      if (!was_read(path)) fs::remove(path, error);
      if (error) throw Error(fmt::format("{}: cannot remove the old file: {}", path, error.message()));
    }
  }

  // A file that is already the tensor's source stays as the user made it.
  void write(const std::string& stem, const Tensor& tensor, const std::string& source) const {
    const std::string path = path_of(stem);
    if (!msconv::is_same_file(source, path)) (raw_ ? msconv::write_raw : msconv::write_npy)(path, tensor);
  }

 private:
  std::set<FileIdentity> sources_;
  fs::path directory_;
  bool raw_;
};

// A fake output may be declared [1] whatever it is assigned, and its contents mean nothing.
Tensor with_declared_shape(const Tensor& tensor, const msconv::Value& value, const msconv::Result& result) {
  return result.is_fake && value.is_declared_scalar ? Tensor::zeros(tensor.dtype(), {1}) : tensor;
}

msconv::TensorType type_of(const Tensor& tensor, const msconv::Value& value) {
  return {tensor.dtype(), msconv::shape_of(tensor.shape()), value.type.layout};
}

// Refuses to replace a file that holds another of this case's inputs.
void protect_sources(const CaseDirectory& directory, const std::string& stem, const std::string& own_source) {
  const std::string path = directory.path_of(stem);
  if (directory.was_read(path) && !msconv::is_same_file(own_source, path)) {
    throw Error(path + ": holds an input, and would be replaced by another tensor; write to another directory");
  }
}

void warn_of_named_files(const CaseDirectory& directory, const SavedTensor& saved, std::vector<std::string>& warnings) {
  if (saved.is_fake || directory.path_of(saved.name) == saved.path) return;
  for (const std::string& path : directory.existing_files(saved.name)) {
    if (directory.was_read(path)) continue;
    warnings.push_back(fmt::format("{} is matched by name, so it would be read in place of {}", path, saved.path));
  }
}

}  // namespace

SavedCase save_case(const CaseData& data, const std::string& directory_path, bool raw) {
  using msconv::positional_input_name;
  using msconv::positional_result_name;
  const std::vector<InputRecord>& inputs = data.setting.inputs;
  const std::vector<msconv::Result> results = msconv::results_of(data.graph);
  const CaseDirectory directory(data.setting, directory_path, raw);

  for (size_t i = 0; i < inputs.size(); ++i) protect_sources(directory, positional_input_name(i), inputs[i].source);
  for (size_t i = 0; i < results.size(); ++i) protect_sources(directory, positional_result_name(i), "");
  // All old files go first, so that a run that stops half-way leaves no old results beside new inputs.
  for (size_t i = 0; i < results.size(); ++i) directory.clear(positional_result_name(i));
  for (size_t i = 0; i < inputs.size(); ++i) directory.clear(positional_input_name(i));

  SavedCase saved;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const std::string stem = positional_input_name(i);
    directory.write(stem, data.inputs[i], inputs[i].source);
    saved.inputs.push_back({directory.path_of(stem), inputs[i].name, inputs[i].type});
    warn_of_named_files(directory, saved.inputs.back(), saved.warnings);
  }
  for (size_t i = 0; i < results.size(); ++i) {
    const std::string stem = positional_result_name(i);
    const msconv::Value& value = data.graph.values[results[i].value];
    const Tensor tensor = with_declared_shape(data.results[i], value, results[i]);
    directory.write(stem, tensor, "");
    saved.results.push_back({directory.path_of(stem), value.name, type_of(tensor, value), results[i].is_fake,
                             results[i].is_overwritten_input});
    if (!results[i].is_overwritten_input) warn_of_named_files(directory, saved.results.back(), saved.warnings);
  }
  return saved;
}

}  // namespace msverify
