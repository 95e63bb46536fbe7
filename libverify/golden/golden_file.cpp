#include "libverify/golden/golden_file.h"

#include <fmt/core.h>
#include <sys/stat.h>

#include <algorithm>
#include <climits>
#include <cstdlib>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "libconvert/support/open_file.h"
#include "libconvert/support/text.h"
#include "libconvert/tensor/file_limits.h"
#include "libverify/golden/seal.h"

namespace msverify {
namespace {

using msconv::DType;
using msconv::Error;
using msconv::Json;
using msconv::Tensor;

constexpr std::string_view kSignature = "\x89HDF\r\n\x1a\n";
constexpr std::string_view kFormat = "msverify golden file";

std::string hexadecimal(uint64_t checksum) { return fmt::format("{:016x}", checksum); }

void require_signature(const std::string& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) == 0 && !S_ISREG(status.st_mode)) {
    throw Error(path + ": not a golden file, which is a regular file");
  }
  const msconv::OpenFile readable(path);
  if (!is_hdf5_file(path)) throw Error(path + ": not a golden file, or a damaged one: it does not begin as HDF5 does");
}

std::string case_key(uint64_t index) { return fmt::format("{:06}", index); }

uint64_t read_checksum(const Hdf5Object& object) {
  const std::string text = object.text("checksum");
  const uint64_t checksum = std::strtoull(text.c_str(), nullptr, 16);
  if (hexadecimal(checksum) != text) object.damaged("its checksum is not 16 hexadecimal digits");
  return checksum;
}

void write_data(const Hdf5Object& group, const std::string& name, const Tensor& tensor) {
  group.add_dataset(name, tensor).set_text("checksum", hexadecimal(checksum_of(tensor)));
}

Tensor read_data(const Hdf5Object& dataset, DType dtype, const msconv::Sizes& shape) {
  Tensor tensor = dataset.read(dtype, shape);
  if (checksum_of(tensor) != read_checksum(dataset)) dataset.damaged("its data does not match its checksum");
  return tensor;
}

void write_type(const Hdf5Object& group, const GoldenTensor& tensor) {
  group.set_text("name", tensor.name);
  group.set_text("dtype", name_of(tensor.dtype));
  group.set_text("shape", to_text(Json(tensor.shape)));
}

msconv::Sizes sizes_from(const Json& list) {
  msconv::Sizes sizes;
  for (const Json& size : list.as_array()) {
    sizes.push_back(size.as_int());
    if (sizes.back() < 0) throw msconv::JsonError(size.where, "a size is negative");
  }
  return sizes;
}

msconv::Sizes shape_from(const Json& list) {
  msconv::Sizes shape = sizes_from(list);
  try {
    msconv::require_stored_shape(shape);
  } catch (const Error& error) {
    throw msconv::JsonError(list.where, error.what());
  }
  return shape;
}

GoldenTensor read_type(const Hdf5Object& group) {
  const std::optional<DType> dtype = msconv::parse_dtype(group.text("dtype"));
  if (!dtype) group.damaged(fmt::format("'{}' is not a type", group.text("dtype")));
  return {group.text("name"), *dtype, shape_from(msconv::parse_json(group.text("shape")))};
}

void write_setting(const Hdf5Object& group, const GoldenCase& recorded) {
  group.set_text("name", recorded.name);
  group.set_text("tool_version", recorded.tool_version);
  group.set_text("runner", recorded.runner);
  group.set_text("runner_software", recorded.runner_software);
  group.set_number("emulated", recorded.is_emulated ? 1 : 0);
  group.set_text("ms_version", recorded.load.ms_version);
  group.set_text("target", recorded.load.chip);
  group.set_text("chip", recorded.judged_chip);
  group.set_text("shapes", shapes_text(recorded.load));
  group.set_text("dims", dims_text(recorded.load));
  group.set_text("accuracy", recorded.accuracy_name);
  group.set_text("accuracy_profile", recorded.accuracy_text);
  group.set_number("seed", recorded.generation.seed);
  group.set_text("family", recorded.generation.family);
  group.set_text("ranges", ranges_text(recorded.generation));
  group.set_number("generator_version", recorded.generator_version);
}

GoldenCase read_setting(const Hdf5Object& group) {
  GoldenCase recorded{
      .name = group.text("name"),
      .tool_version = group.text("tool_version"),
      .runner = group.text("runner"),
      .runner_software = group.text("runner_software"),
      .is_emulated = group.number("emulated") != 0,
      .load = {.ms_version = group.text("ms_version"), .chip = group.text("target")},
      .judged_chip = group.text("chip"),
      .accuracy_name = group.text("accuracy"),
      .accuracy_text = group.text("accuracy_profile"),
      .generation = {.seed = group.number("seed"), .family = group.text("family")},
      .generator_version = group.number("generator_version"),
  };
  if (!recorded.accuracy_text.starts_with('{')) group.damaged("its accuracy profile is not a JSON object");
  const auto members = [&](const char* name) { return Json::Object(msconv::parse_json(group.text(name)).as_object()); };
  for (const auto& [name, sizes] : members("shapes")) recorded.load.shapes[name] = shape_from(sizes);
  for (const auto& [name, size] : members("dims")) recorded.load.dims[name] = sizes_from(Json::Array{size}).front();
  for (const auto& [name, ends] : members("ranges")) {
    if (ends.as_array().size() != 2) group.damaged("a range does not have two ends");
    recorded.generation.ranges[name] = {ends.as_array()[0].as_double(), ends.as_array()[1].as_double()};
  }
  return recorded;
}

// Parts are unpacked into a directory, which none may leave.
bool stays_inside(const std::string& path) {
  const std::string framed = "/" + path + "/";
  return framed.find("//") == std::string::npos && framed.find("/../") == std::string::npos &&
         framed.find('\0') == std::string::npos;
}

GoldenPart read_part(const Hdf5Object& dataset, bool with_data) {
  GoldenPart part{dataset.text("path"), dataset.number("size"), read_checksum(dataset)};
  if (!stays_inside(part.path)) dataset.damaged("its path leads out of the graph's directory");
  if (part.size > uint64_t{LLONG_MAX}) dataset.damaged("its size is too large");
  if (with_data) part.bytes = read_data(dataset, DType::UInt8, {static_cast<int64_t>(part.size)});
  return part;
}

GoldenInput read_input(const Hdf5Object& group, bool with_data) {
  GoldenInput input{read_type(group), group.text("recipe"), read_checksum(group), group.number("size_chosen") != 0,
                    group.has_member("data")};
  if (!input.is_stored && input.recipe.empty()) group.damaged("it has neither data nor a recipe");
  if (input.is_stored && with_data) input.data = read_data(group.member("data"), input.dtype, input.shape);
  return input;
}

GoldenResult read_result(const Hdf5Object& group, size_t index, bool has_runner, bool with_data) {
  GoldenResult result{read_type(group), index, {group.text("node"), group.text("op")}};
  if (!with_data) return result;
  result.reference = {read_data(group.member("midpoint"), result.midpoint_type(), result.parts_shape()),
                      read_data(group.member("radius"), DType::Float64, result.parts_shape())};
  if (has_runner) result.from_runner = read_data(group.member("runner"), result.dtype, result.shape);
  return result;
}

}  // namespace

DType GoldenResult::midpoint_type() const {
  if (!is_integer(dtype)) return DType::Float64;
  return dtype == DType::UInt64 ? DType::UInt64 : DType::Int64;
}

msconv::Sizes GoldenResult::parts_shape() const {
  msconv::Sizes sizes = shape;
  if (is_complex(dtype)) sizes.push_back(2);
  return sizes;
}

uint64_t checksum_of(const Tensor& tensor) {
  return XXH3_64bits(tensor.size() == 0 ? static_cast<const void*>("") : tensor.data(), tensor.byte_size());
}

std::string shapes_text(const msconv::LoadOptions& load) {
  return to_text(Json(Json::Object(load.shapes.begin(), load.shapes.end())));
}

std::string dims_text(const msconv::LoadOptions& load) {
  return to_text(Json(Json::Object(load.dims.begin(), load.dims.end())));
}

std::string ranges_text(const InputOptions& generation) {
  Json ranges = Json::Object{};
  for (const auto& [name, range] : generation.ranges) ranges.set(name, Json::Array{range.low, range.high});
  return to_text(ranges);
}

std::string tool_version() { return MSVERIFY_VERSION; }

bool is_hdf5_file(const std::string& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return false;
  std::string head(kSignature.size(), '\0');
  msconv::OpenFile(path).read(head.data(), head.size());
  return head == kSignature;
}

Hdf5Object GoldenReader::open_unless_damaged(const std::string& path) {
  require_signature(path);
  if (has_seal(path)) return Hdf5Object::open_file(path);
  try_reading_apart(path, [&] {
    const GoldenReader trial(path, Hdf5Object::open_file(path));
    for (size_t index = 0; index < trial.names().size(); ++index) {
      for (const bool with_data : {false, true}) {
        try {
          trial.read_case(index, with_data);
        } catch (const Error&) {
          continue;  // A command may go on to the next case.
        }
      }
    }
  });
  return Hdf5Object::open_file(path);
}

GoldenReader::GoldenReader(const std::string& path) : GoldenReader(path, open_unless_damaged(path)) {}

GoldenReader::GoldenReader(const std::string& path, Hdf5Object root) : path_(path), root_(std::move(root)) {
  if (root_.has_attribute("format_version")) format_version_ = root_.number("format_version");
  if (format_version_ > kGoldenFormatVersion) {
    throw Error(
        fmt::format("{}: the golden file has format version {}, which is newer than version {}, the last that "
                    "msverify {} reads; use a later msverify",
                    path, format_version_, kGoldenFormatVersion, tool_version()));
  }
  if (!root_.has_attribute("format") || root_.text("format") != kFormat) {
    throw Error(path + ": an HDF5 file, but not a golden file");
  }
  if (format_version_ == 0) root_.damaged("it has no format version");
  const Hdf5Object cases = root_.member("cases");
  const uint64_t count = root_.number("case_count");
  if (count == 0 || count != cases.member_count()) {
    cases.damaged(fmt::format("it has {}, and must have {}", msconv::counted(cases.member_count(), "case"),
                              count == 0 ? "some" : std::to_string(count)));
  }
  for (uint64_t index = 0; index < count; ++index) {
    names_.push_back(cases.member(case_key(index)).text("name"));
    if (!index_.add(names_.back())) cases.damaged(fmt::format("two cases are named '{}'", names_.back()));
  }
}

size_t GoldenReader::find(const std::string& name) const {
  const std::vector<size_t> found = index_.matches(name);
  if (found.size() == 1) return found.front();
  std::vector<std::string> matches;
  matches.reserve(found.size());
  for (const size_t index : found) matches.push_back(names_[index]);
  if (matches.empty()) {
    throw Error(fmt::format("{}: no case is named '{}'; the cases are {}", path_, name, msconv::listed(names_)));
  }
  throw Error(fmt::format("{}: '{}' may mean any of {}", path_, name, msconv::listed(matches)));
}

GoldenCase GoldenReader::read_case(size_t index, bool with_data) const {
  const Hdf5Object group = root_.member("cases").member(case_key(index));
  try {
    GoldenCase recorded = read_setting(group);
    const Hdf5Object parts = group.member("files");
    for (uint64_t i = 0; i < std::max<uint64_t>(parts.member_count(), 1); ++i) {
      recorded.parts.push_back(read_part(parts.member(std::to_string(i)), with_data));
    }
    const Hdf5Object inputs = group.member("inputs");
    for (uint64_t i = 0; i < inputs.member_count(); ++i) {
      recorded.inputs.push_back(read_input(inputs.member(msconv::positional_input_name(i)), with_data));
    }
    const Hdf5Object results = group.member("results");
    for (const int64_t number : sizes_from(msconv::parse_json(results.text("numbers")))) {
      const auto position = static_cast<size_t>(number);
      if (!recorded.results.empty() && position <= recorded.results.back().index) {
        results.damaged("its numbers do not rise");
      }
      recorded.results.push_back(read_result(results.member(msconv::positional_result_name(position)), position,
                                             !recorded.runner.empty(), with_data));
    }
    if (recorded.results.empty()) results.damaged("it lists no result");
    return recorded;
  } catch (const msconv::JsonError& error) {
    group.damaged(error.what());
  }
}

GoldenWriter::GoldenWriter(const std::string& path)
    : path_(path), staging_(path), root_(Hdf5Object::create_file(staging_.path(), path)) {
  root_.set_text("format", kFormat);
  root_.set_number("format_version", kGoldenFormatVersion);
  root_.set_text("tool_version", tool_version());
  cases_.emplace(root_.add_group("cases"));
}

void GoldenWriter::add(const GoldenCase& recorded) {
  const Hdf5Object group = cases_->add_group(case_key(count_++));
  write_setting(group, recorded);

  const Hdf5Object parts = group.add_group("files");
  for (size_t i = 0; i < recorded.parts.size(); ++i) {
    const GoldenPart& part = recorded.parts[i];
    const Hdf5Object dataset = parts.add_dataset(std::to_string(i), part.bytes);
    dataset.set_text("path", part.path);
    dataset.set_number("size", part.size);
    dataset.set_text("checksum", hexadecimal(part.checksum));
  }
  const Hdf5Object inputs = group.add_group("inputs");
  for (size_t i = 0; i < recorded.inputs.size(); ++i) {
    const GoldenInput& input = recorded.inputs[i];
    const Hdf5Object entry = inputs.add_group(msconv::positional_input_name(i));
    write_type(entry, input);
    entry.set_text("recipe", input.recipe);
    entry.set_text("checksum", hexadecimal(input.checksum));
    entry.set_number("size_chosen", input.has_chosen_size ? 1 : 0);
    if (input.data) write_data(entry, "data", *input.data);
  }
  const Hdf5Object results = group.add_group("results");
  Json::Array numbers;
  for (const GoldenResult& result : recorded.results) {
    numbers.emplace_back(uint64_t{result.index});
    const Hdf5Object entry = results.add_group(msconv::positional_result_name(result.index));
    write_type(entry, result);
    entry.set_text("node", result.producer.name);
    entry.set_text("op", result.producer.op);
    write_data(entry, "midpoint", result.reference.midpoint);
    write_data(entry, "radius", result.reference.radius);
    if (result.from_runner) write_data(entry, "runner", *result.from_runner);
  }
  results.set_text("numbers", to_text(Json(numbers)));
}

void GoldenWriter::commit() {
  root_.set_number("case_count", count_);
  cases_.reset();
  root_.close_file();
  append_seal(staging_.path(), path_);
  staging_.publish();
}

}  // namespace msverify
