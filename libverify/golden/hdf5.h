// The little of HDF5 that golden files use. Every failure throws an Error that names the file and the object.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "libconvert/tensor/tensor.h"

namespace msverify {

// The library serves one thread at a time. Where several run, each holds one of these while it uses any object.
class Hdf5Turn {
 public:
  Hdf5Turn();
  Hdf5Turn(const Hdf5Turn&) = delete;
  Hdf5Turn& operator=(const Hdf5Turn&) = delete;
  ~Hdf5Turn();
};

// Owns an identifier of any kind.
class Hdf5Handle {
 public:
  explicit Hdf5Handle(int64_t id) : id_(id) {}
  Hdf5Handle(Hdf5Handle&& other) noexcept : id_(other.release()) {}
  Hdf5Handle& operator=(Hdf5Handle&&) = delete;
  ~Hdf5Handle();

  operator int64_t() const { return id_; }
  int64_t release();

 private:
  int64_t id_;
};

// A group or a dataset. Nothing is written that differs between runs, or that HDF5 keeps without a checksum.
class Hdf5Object {
 public:
  // Each gives the root group. Messages name `shown_path`.
  static Hdf5Object create_file(const std::string& path, const std::string& shown_path);
  static Hdf5Object open_file(const std::string& path);
  void close_file();  // Call it on the root, after all other objects are gone.

  Hdf5Object add_group(const std::string& name) const;
  // Chunked and compressed. A complex tensor gets a last axis of 2; bool and bfloat16 are unsigned integers.
  Hdf5Object add_dataset(const std::string& name, const msconv::Tensor& tensor) const;
  void set_text(const char* name, std::string_view text) const;
  void set_number(const char* name, uint64_t number) const;

  bool has_member(const std::string& name) const;
  uint64_t member_count() const;
  Hdf5Object member(const std::string& name) const;
  msconv::Tensor read(msconv::DType dtype, const msconv::Sizes& shape) const;
  bool has_attribute(const char* name) const;
  std::string text(const char* name) const;
  uint64_t number(const char* name) const;

  [[noreturn]] void damaged(std::string_view cause) const;

 private:
  Hdf5Object(int64_t id, std::string file, std::string name, bool is_written);

  int64_t checked(int64_t status) const;
  void set_attribute(const char* name, int64_t type, const void* value) const;
  Hdf5Handle attribute(const char* name) const;

  std::string file_;
  std::string name_;
  bool is_written_;
  Hdf5Handle handle_;
};

}  // namespace msverify
