#include "libconvert/tensor/tensor_store.h"

#include <fmt/core.h>
#include <zip.h>

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <map>

#include "libconvert/formats/onnx/tensor_file.h"
#include "libconvert/support/error.h"
#include "libconvert/support/open_file.h"
#include "libconvert/support/text.h"
#include "libconvert/tensor/file_limits.h"
#include "libconvert/tensor/npy.h"

namespace msconv {
namespace {

namespace fs = std::filesystem;

bool has_extension(const std::string& path, std::string_view extension) {
  return path.size() > extension.size() && lower_case(path).ends_with(extension);
}

bool is_tensor_file(const std::string& path) {
  return has_extension(path, ".npy") || has_extension(path, ".bin") || has_extension(path, ".pb");
}

// ONNX's test data numbers its files by position, whatever the tensors are called.
std::string name_in_folder(const std::string& path) {
  std::string stem = fs::path(path).stem().string();
  if (!has_extension(path, ".pb")) return stem;
  if (stem.starts_with("input_")) return "in" + stem.substr(6);
  return stem.starts_with("output_") ? "out" + stem.substr(7) : stem;
}

// Tensors are measured and mapped, which a pipe or a device does not allow.
void refuse_stream(const std::string& path) {
  std::error_code unreachable;
  if (fs::is_other(path, unreachable))
    throw Error(path + ": is a pipe or a device; tensors are read from regular files");
}

template <typename Map>
std::vector<std::string> keys_of(const Map& map) {
  std::vector<std::string> keys;
  keys.reserve(map.size());
  for (const auto& entry : map) keys.push_back(entry.first);
  return keys;
}

bool same_elements(const Tensor& a, const Tensor& b) {
  if (a.size() != b.size()) return false;
  if (a.dtype() == b.dtype()) return std::memcmp(a.data(), b.data(), a.byte_size()) == 0;
  // A bfloat16 tensor is raw in a .bin file and float32 in a .npy file.
  if (a.dtype() != DType::BFloat16 || b.dtype() != DType::Float32) return false;
  const auto same = [](uint16_t narrow, uint32_t wide) { return uint32_t{narrow} << 16 == wide; };
  return std::equal(a.data<uint16_t>(), a.data<uint16_t>() + a.size(), b.data<uint32_t>(), same);
}

class LooseFiles : public TensorStore {
 public:
  LooseFiles(std::vector<std::string> paths, bool is_one_file) : is_one_file_(is_one_file) {
    std::sort(paths.begin(), paths.end());
    for (const std::string& path : paths) paths_[name_in_folder(path)].push_back(path);
  }

  std::vector<std::string> names() const override { return keys_of(paths_); }
  std::string source(const std::string& name) const override { return paths_.at(name).back(); }
  bool is_one_file() const override { return is_one_file_; }

  Tensor read(const std::string& name, DType dtype, const Shape& shape) const override {
    const auto read_one = [&](const std::string& path) {
      refuse_stream(path);
      if (has_extension(path, ".pb")) return read_onnx_tensor(path);
      return has_extension(path, ".bin") ? read_raw(path, dtype, shape) : read_npy(path);
    };
    const std::vector<std::string>& paths = paths_.at(name);
    Tensor tensor = read_one(paths.back());
    for (size_t i = 0; i + 1 < paths.size(); ++i) {
      if (!same_elements(read_one(paths[i]), tensor)) {
        throw Error(fmt::format("{} and {} differ, so '{}' is ambiguous; remove one", paths[i], paths.back(), name));
      }
    }
    return tensor;
  }

 private:
  std::map<std::string, std::vector<std::string>> paths_;
  bool is_one_file_;
};

class NpzArchive : public TensorStore {
 public:
  explicit NpzArchive(const std::string& path) : path_(path), size_(OpenFile(path).size()) {
    int code = 0;
    archive_.reset(zip_open(path.c_str(), ZIP_RDONLY, &code));
    if (archive_ == nullptr) {
      zip_error_t error;
      zip_error_init_with_code(&error, code);
      const std::string cause = zip_error_strerror(&error);
      zip_error_fini(&error);
      throw Error(fmt::format("{}: not a whole .npz file: {}", path, cause));
    }
    const auto count = static_cast<zip_uint64_t>(zip_get_num_entries(archive_.get(), 0));
    for (zip_uint64_t index = 0; index < count; ++index) {
      zip_stat_t entry;
      if (zip_stat_index(archive_.get(), index, ZIP_FL_ENC_RAW, &entry) != 0) {
        fail(path, zip_strerror(archive_.get()));
      }
      const std::string file = entry.name;
      if (has_extension(file, ".npy") && !entries_.emplace(file.substr(0, file.rfind('.')), entry).second) {
        throw Error(fmt::format("{}: '{}' is in the archive twice", path, file));
      }
    }
  }

  std::vector<std::string> names() const override { return keys_of(entries_); }
  std::string source(const std::string& name) const override { return path_ + ":" + name; }

  std::optional<NpyHeader> packed_header(const std::string& name) const override {
    return read_npy_header(open_entry(name), entries_.at(name).size, source(name));
  }

  Tensor read(const std::string& name, DType /*dtype*/, const Shape& /*shape*/) const override {
    const ReadBytes read_bytes = open_entry(name);
    Tensor tensor = read_npy(read_bytes, entries_.at(name).size, source(name));
    // The checksum is tested only by a read that reaches the end.
    char beyond = 0;
    if (read_bytes(&beyond, 1) != 0) fail(source(name), "the entry is longer than the archive says");
    return tensor;
  }

 private:
  ReadBytes open_entry(const std::string& name) const {
    const zip_stat_t& entry = entries_.at(name);
    if (!may_unpack_to(std::min(entry.comp_size, size_), entry.size)) {
      fail(source(name),
           fmt::format("the archive claims that {} bytes unpack to {}, which is more than deflate can give",
                       std::min(entry.comp_size, size_), entry.size));
    }
    zip_file_t* opened = zip_fopen_index(archive_.get(), entry.index, 0);
    if (opened == nullptr) fail(source(name), zip_strerror(archive_.get()));
    return [this, name, file = std::shared_ptr<zip_file_t>(opened, zip_fclose)](void* buffer, size_t bytes) {
      size_t done = 0;
      for (zip_int64_t got = 1; done < bytes && got > 0; done += static_cast<size_t>(got)) {
        got = zip_fread(file.get(), static_cast<char*>(buffer) + done, std::min(bytes - done, size_t{1} << 30));
        if (got < 0) fail(source(name), zip_file_strerror(file.get()));
      }
      return done;
    };
  }

  [[noreturn]] static void fail(const std::string& source, std::string_view cause) {
    throw Error(fmt::format("{}: cannot read: {}", source, cause));
  }

  std::string path_;
  uint64_t size_;
  std::unique_ptr<zip_t, void (*)(zip_t*)> archive_{nullptr, zip_discard};
  std::map<std::string, zip_stat_t> entries_;
};

std::vector<std::string> tensor_files_in(const std::string& directory) {
  std::vector<std::string> paths;
  try {
    for (const fs::directory_entry& entry : fs::directory_iterator(directory)) {
      if (is_tensor_file(entry.path().string())) paths.push_back(entry.path().string());
    }
  } catch (const fs::filesystem_error& error) {
    throw Error(fmt::format("{}: cannot list the directory: {}", directory, error.code().message()));
  }
  return paths;
}

}  // namespace

std::unique_ptr<TensorStore> TensorStore::open(const std::string& path) {
  std::error_code unreachable;
  if (fs::is_directory(path, unreachable)) return std::make_unique<LooseFiles>(tensor_files_in(path), false);
  refuse_stream(path);
  std::string magic(2, '\0');
  OpenFile(path).read(magic.data(), magic.size());
  if (is_tensor_file(path)) return std::make_unique<LooseFiles>(std::vector{path}, true);
  if (magic == "PK" || has_extension(path, ".npz")) return std::make_unique<NpzArchive>(path);
  if (magic == "\x89H") throw Error(path + ": only msverify reads golden files; `msverify run` can write its tensors");
  throw Error(path + ": not a directory, nor an .npz, .npy or .bin file");
}

}  // namespace msconv
