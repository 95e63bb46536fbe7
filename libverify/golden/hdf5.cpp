#include "libverify/golden/hdf5.h"

#include <fmt/core.h>
#include <hdf5.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <mutex>
#include <numeric>
#include <utility>
#include <vector>

#include "libconvert/support/error.h"
#include "libconvert/tensor/file_limits.h"

namespace msverify {
namespace {

using msconv::DType;
using msconv::Error;
using msconv::Tensor;

constexpr hsize_t kChunkBytes = 1 << 20;
constexpr unsigned kDeflateLevel = 1;  // The low bits of a midpoint are noise, so higher levels gain little.
constexpr unsigned kCompactAttributes = 32;
constexpr double kLargestSpareChunk = 1 << 24;  // Elements.
constexpr size_t kLongestText = size_t{16} << 20;

Hdf5Handle file_access() {
  H5dont_atexit();  // After a failed write, the library's own clean-up would try that write again.
  H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr);
  H5PLset_loading_state(0);  // A file must not make us load a plug-in.
  Hdf5Handle access(H5Pcreate(H5P_FILE_ACCESS));
  H5Pset_libver_bounds(access, H5F_LIBVER_V110, H5F_LIBVER_V110);  // The first with a checksum on every structure.
  H5Pset_file_locking(access, false, true);                        // Files are replaced, never changed.
  H5Pset_cache(access, 0, 0, 0, 1);                                // Each chunk is touched once.
  return access;
}

// A case's objects are read once. The cache counts their size on disk, and would hold over 100 MiB of them in memory.
void keep_cache_small(hid_t access) {
  H5AC_cache_config_t cache{.version = H5AC__CURR_CACHE_CONFIG_VERSION};
  H5Pget_mdc_config(access, &cache);
  cache.initial_size = cache.min_size = cache.max_size = size_t{256} << 10;
  H5Pset_mdc_config(access, &cache);
}

Hdf5Handle creation(hid_t kind) {
  Hdf5Handle properties(H5Pcreate(kind));
  H5Pset_obj_track_times(properties, false);
  H5Pset_attr_phase_change(properties, kCompactAttributes, kCompactAttributes);
  return properties;
}

Hdf5Handle element_type(DType dtype) {
  if (dtype == DType::Float32) return Hdf5Handle(H5Tcopy(H5T_NATIVE_FLOAT));
  if (dtype == DType::Float64) return Hdf5Handle(H5Tcopy(H5T_NATIVE_DOUBLE));
  if (dtype == DType::Float16) {
    Hdf5Handle half(H5Tcopy(H5T_NATIVE_FLOAT));
    H5Tset_fields(half, 15, 10, 5, 0, 10);
    H5Tset_size(half, 2);
    H5Tset_ebias(half, 15);
    return half;
  }
  Hdf5Handle integer(H5Tcopy(is_integer(dtype) && !is_unsigned(dtype) ? H5T_NATIVE_INT8 : H5T_NATIVE_UINT8));
  H5Tset_precision(integer, 8 * size_of(dtype));
  return integer;
}

// A scalar cannot be chunked, and HDF5 limits the rank, so those are stored flat.
std::vector<hsize_t> extents_of(const Tensor& parts) {
  const msconv::Sizes& shape = parts.shape();
  if (shape.empty() || shape.size() > H5S_MAX_RANK) return {static_cast<hsize_t>(parts.size())};
  return {shape.begin(), shape.end()};
}

// Whole rows, so that a chunk is a run of the tensor.
std::vector<hsize_t> chunk_of(std::vector<hsize_t> extents, size_t element_bytes) {
  hsize_t room = kChunkBytes / element_bytes;
  for (size_t axis = extents.size(); axis-- > 0;) {
    const hsize_t pieces = (extents[axis] + room - 1) / room;
    extents[axis] = (extents[axis] + pieces - 1) / pieces;
    room /= extents[axis];
  }
  return extents;
}

double chunk_elements(hid_t properties) {
  if (H5Pget_layout(properties) != H5D_CHUNKED) return 0;
  std::array<hsize_t, H5S_MAX_RANK> extents{};
  extents.fill(1);
  H5Pget_chunk(properties, H5S_MAX_RANK, extents.data());
  return std::accumulate(extents.begin(), extents.end(), 1.0,
                         [](double count, hsize_t extent) { return count * static_cast<double>(extent); });
}

std::string innermost_cause() {
  std::string cause;
  const H5E_walk2_t keep_first = [](unsigned depth, const H5E_error2_t* error, void* text) -> herr_t {
    if (depth == 0 && error->desc != nullptr) *static_cast<std::string*>(text) = error->desc;
    return 0;
  };
  H5Ewalk2(H5E_DEFAULT, H5E_WALK_UPWARD, keep_first, &cause);
  return cause;
}

std::mutex library_mutex;

}  // namespace

Hdf5Turn::Hdf5Turn() {
  library_mutex.lock();
  H5dont_atexit();
  H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr);  // A thread-safe build of the library keeps this for each thread.
}

Hdf5Turn::~Hdf5Turn() { library_mutex.unlock(); }

Hdf5Handle::~Hdf5Handle() {
  if (id_ >= 0) H5Idec_ref(id_);
}

int64_t Hdf5Handle::release() { return std::exchange(id_, H5I_INVALID_HID); }

Hdf5Object::Hdf5Object(int64_t id, std::string file, std::string name, bool is_written)
    : file_(std::move(file)), name_(std::move(name)), is_written_(is_written), handle_(checked(id)) {}

int64_t Hdf5Object::checked(int64_t status) const {
  const int system_error = std::exchange(errno, 0);
  if (status >= 0) return status;
  if (!is_written_) damaged(innermost_cause());
  throw Error(
      fmt::format("{}: cannot write: {}", file_, system_error != 0 ? std::strerror(system_error) : innermost_cause()));
}

void Hdf5Object::damaged(std::string_view cause) const {
  throw Error(fmt::format("{}: the golden file is damaged{}{}: {}", file_, name_.empty() ? "" : " at ", name_, cause));
}

Hdf5Object Hdf5Object::create_file(const std::string& path, const std::string& shown_path) {
  const Hdf5Handle access = file_access();
  const Hdf5Handle properties = creation(H5P_FILE_CREATE);
  return {H5Fcreate(path.c_str(), H5F_ACC_TRUNC, properties, access), shown_path, "", true};
}

Hdf5Object Hdf5Object::open_file(const std::string& path) {
  const Hdf5Handle access = file_access();
  keep_cache_small(access);
  return {H5Fopen(path.c_str(), H5F_ACC_RDONLY, access), path, "", false};
}

void Hdf5Object::close_file() { checked(H5Fclose(handle_.release())); }

Hdf5Object Hdf5Object::add_group(const std::string& name) const {
  const Hdf5Handle properties = creation(H5P_GROUP_CREATE);
  return {H5Gcreate2(handle_, name.c_str(), H5P_DEFAULT, properties, H5P_DEFAULT), file_, name_ + "/" + name, true};
}

Hdf5Object Hdf5Object::add_dataset(const std::string& name, const Tensor& tensor) const {
  const Tensor parts = tensor.parts();
  const std::vector<hsize_t> extents = extents_of(parts);
  const auto rank = static_cast<int>(extents.size());
  const Hdf5Handle space(checked(H5Screate_simple(rank, extents.data(), nullptr)));
  const Hdf5Handle type = element_type(parts.dtype());
  const Hdf5Handle properties = creation(H5P_DATASET_CREATE);
  if (parts.size() > 0) {
    checked(H5Pset_chunk(properties, rank, chunk_of(extents, size_of(parts.dtype())).data()));
    checked(H5Pset_shuffle(properties));
    checked(H5Pset_deflate(properties, kDeflateLevel));
    checked(H5Pset_fletcher32(properties));
  }
  Hdf5Object dataset(H5Dcreate2(handle_, name.c_str(), type, space, H5P_DEFAULT, properties, H5P_DEFAULT), file_,
                     name_ + "/" + name, true);
  if (parts.size() > 0) checked(H5Dwrite(dataset.handle_, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, parts.data()));
  return dataset;
}

void Hdf5Object::set_attribute(const char* name, int64_t type, const void* value) const {
  const Hdf5Handle scalar(H5Screate(H5S_SCALAR));
  const Hdf5Handle created(checked(H5Acreate2(handle_, name, type, scalar, H5P_DEFAULT, H5P_DEFAULT)));
  checked(H5Awrite(created, type, value));
}

// Of fixed length, because the heap that holds other strings has no checksum.
void Hdf5Object::set_text(const char* name, std::string_view text) const {
  const Hdf5Handle type(H5Tcopy(H5T_C_S1));
  H5Tset_size(type, std::max<size_t>(text.size(), 1));
  H5Tset_strpad(type, H5T_STR_NULLPAD);
  H5Tset_cset(type, H5T_CSET_UTF8);
  set_attribute(name, type, text.empty() ? "" : text.data());
}

void Hdf5Object::set_number(const char* name, uint64_t number) const {
  set_attribute(name, H5T_NATIVE_UINT64, &number);
}

bool Hdf5Object::has_member(const std::string& name) const {
  return checked(H5Lexists(handle_, name.c_str(), H5P_DEFAULT)) > 0;
}

uint64_t Hdf5Object::member_count() const {
  H5G_info_t info{};
  checked(H5Gget_info(handle_, &info));
  return info.nlinks;
}

Hdf5Object Hdf5Object::member(const std::string& name) const {
  if (!has_member(name)) damaged(fmt::format("'{}' is missing", name));
  H5L_info_t link{};
  checked(H5Lget_info(handle_, name.c_str(), &link, H5P_DEFAULT));
  if (link.type != H5L_TYPE_HARD) damaged(fmt::format("'{}' is a link to somewhere else", name));
  return {H5Oopen(handle_, name.c_str(), H5P_DEFAULT), file_, name_ + "/" + name, false};
}

Tensor Hdf5Object::read(DType dtype, const msconv::Sizes& shape) const {
  const Hdf5Handle space(checked(H5Dget_space(handle_)));
  const int64_t stored = H5Sget_simple_extent_npoints(space);
  const int64_t size = msconv::element_count(shape) * (is_complex(dtype) ? 2 : 1);
  if (stored != size) damaged(fmt::format("it has {} elements, and must have {}", stored, size));
  if (size == 0) return Tensor::zeros(dtype, shape);
  const Hdf5Handle properties(checked(H5Dget_create_plist(handle_)));
  if (H5Pget_layout(properties) == H5D_VIRTUAL || H5Pget_external_count(properties) > 0) {
    damaged("its data lies in another file");
  }
  // HDF5 would make up the chunks that are missing, and it unpacks a whole chunk however little of that is used.
  const uint64_t bytes = static_cast<uint64_t>(size) * size_of(part_type(dtype));
  const uint64_t packed = H5Dget_storage_size(handle_);
  if (!msconv::may_unpack_to(packed, bytes)) {
    damaged(fmt::format("it stores {} bytes, too few for {} elements", packed, size));
  }
  if (chunk_elements(properties) > std::max(static_cast<double>(size), kLargestSpareChunk)) {
    damaged("its chunks are far larger than it is");
  }
  Tensor tensor = msconv::tensor_for_file(file_ + ":" + name_, dtype, shape);
  const Hdf5Handle type = element_type(part_type(dtype));
  checked(H5Dread(handle_, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, tensor.mutable_data()));
  return tensor;
}

bool Hdf5Object::has_attribute(const char* name) const { return checked(H5Aexists(handle_, name)) > 0; }

Hdf5Handle Hdf5Object::attribute(const char* name) const {
  if (!has_attribute(name)) damaged(fmt::format("the attribute '{}' is missing", name));
  Hdf5Handle opened(checked(H5Aopen(handle_, name, H5P_DEFAULT)));
  const Hdf5Handle space(checked(H5Aget_space(opened)));
  if (H5Sget_simple_extent_npoints(space) != 1) damaged(fmt::format("the attribute '{}' is not one value", name));
  return opened;
}

std::string Hdf5Object::text(const char* name) const {
  const Hdf5Handle opened = attribute(name);
  const Hdf5Handle type(checked(H5Aget_type(opened)));
  if (H5Tget_class(type) != H5T_STRING || H5Tis_variable_str(type) != 0 || H5Tget_size(type) > kLongestText) {
    damaged(fmt::format("the attribute '{}' is not a string of fixed length", name));
  }
  std::string value(H5Tget_size(type), '\0');
  checked(H5Aread(opened, type, value.data()));
  value.resize(value.find_last_not_of('\0') + 1);
  return value;
}

uint64_t Hdf5Object::number(const char* name) const {
  const Hdf5Handle opened = attribute(name);
  uint64_t value = 0;
  checked(H5Aread(opened, H5T_NATIVE_UINT64, &value));
  return value;
}

}  // namespace msverify
