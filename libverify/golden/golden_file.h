// Golden files on disk, one case at a time. Every failure throws an Error that names the file.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "libconvert/support/staging.h"
#include "libverify/golden/case_index.h"
#include "libverify/golden/golden_case.h"
#include "libverify/golden/hdf5.h"

namespace msverify {

inline constexpr uint64_t kGoldenFormatVersion = 1;

std::string tool_version();
bool is_hdf5_file(const std::string& path);

class GoldenReader {
 public:
  explicit GoldenReader(const std::string& path);  // Refuses a damaged, foreign or newer file.

  const std::string& path() const { return path_; }
  uint64_t format_version() const { return format_version_; }
  const std::vector<std::string>& names() const { return names_; }

  // The case of that name, or the only one that a path ends like or that lacks only its extension.
  size_t find(const std::string& name) const;

  GoldenCase describe(size_t index) const { return read_case(index, false); }  // Without bytes and tensors.
  GoldenCase read(size_t index) const { return read_case(index, true); }

 private:
  GoldenReader(const std::string& path, Hdf5Object root);
  static Hdf5Object open_unless_damaged(const std::string& path);
  GoldenCase read_case(size_t index, bool with_data) const;

  std::string path_;
  Hdf5Object root_;
  uint64_t format_version_ = 0;
  std::vector<std::string> names_;
  CaseIndex index_;
};

// Writes beside the path, which stays as it is until commit().
class GoldenWriter {
 public:
  explicit GoldenWriter(const std::string& path);

  void add(const GoldenCase& recorded);
  void commit();

 private:
  std::string path_;
  msconv::Staging staging_;
  Hdf5Object root_;
  std::optional<Hdf5Object> cases_;
  uint64_t count_ = 0;
};

}  // namespace msverify
