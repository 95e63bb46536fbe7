#include "libverify/dumps/records.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstring>
#include <set>

#include "libconvert/support/files.h"
#include "libconvert/support/open_file.h"
#include "libconvert/support/text.h"
#include "libconvert/support/text_limit.h"
#include "libconvert/tensor/file_limits.h"
#include "libconvert/tensor/narrow_float.h"
#include "libconvert/tensor/npy.h"
#include "libconvert/tensor/npy_header.h"
#include "libverify/dumps/name_map.h"

namespace msverify {
namespace {

using msconv::DType;
using msconv::Error;
using msconv::Json;
using msconv::Sizes;
using msconv::Tensor;

template <typename T>
std::optional<T> parse_all(std::string_view text) {
  T value{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  return error == std::errc() && end == text.data() + text.size() ? std::optional(value) : std::nullopt;
}

std::string quote_non_finite_numbers(std::string text) {
  constexpr std::array<std::pair<std::string_view, std::string_view>, 3> kWords{
      {{"NaN", "\"nan\""}, {"Infinity", "\"inf\""}, {"-Infinity", "\"-inf\""}}};
  std::string result;
  size_t copied = 0;
  bool is_in_string = false;
  size_t words = 0;  // Past the limit, the parser refuses the text whatever follows.
  for (size_t at = 0; at < text.size() && words <= msconv::kMaxJsonValues; ++at) {
    const char c = text[at];
    if (c == '\\') ++at;
    if (c == '"') is_in_string = !is_in_string;
    if (is_in_string || (c != 'N' && c != 'I' && c != '-')) continue;
    const std::string_view rest = std::string_view(text).substr(at);
    const auto* word =
        std::find_if(kWords.begin(), kWords.end(), [&](const auto& w) { return rest.starts_with(w.first); });
    if (word == kWords.end()) continue;
    result.append(text, copied, at - copied).append(word->second);
    copied = at + word->first.size();
    at = copied - 1;
    ++words;
  }
  if (copied == 0) return text;
  result.append(text, copied);
  return result;
}

std::string read_plain_text(const std::string& path) {
  std::string text = msconv::read_file(path);
  if (text.find('\0') != std::string::npos) throw Error(path + ": the file has zero bytes; save it as UTF-8 text");
  if (text.starts_with("\xEF\xBB\xBF")) text.erase(0, 3);
  return text;
}

std::vector<TextLine> lines_of(std::string_view text, const std::string& path) {
  constexpr size_t kMostLines = 2'000'000;
  constexpr size_t kLongestLine = 65536;
  const char line_end = text.find('\n') == std::string_view::npos ? '\r' : '\n';
  if (static_cast<size_t>(std::count(text.begin(), text.end(), line_end)) > kMostLines) {
    throw Error(fmt::format("{}: the file has more than {} lines", path, kMostLines));
  }
  std::vector<TextLine> lines;
  size_t number = 0;
  for (const std::string_view line : split_at(text, line_end)) {
    ++number;
    if (line.size() > kLongestLine) {
      throw Error(fmt::format("{}:{}: the line has more than {} bytes", path, number, kLongestLine));
    }
    if (line.find_first_not_of(" \t\r,") == std::string_view::npos) continue;
    lines.push_back({fmt::format("{}:{}", path, number), std::string(trimmed(line))});
  }
  return lines;
}

Tensor narrowed_to_bfloat16(const Tensor& wide) {
  Tensor result = Tensor::uninitialised(DType::BFloat16, wide.shape());
  std::transform(wide.data<float>(), wide.data<float>() + wide.size(), result.mutable_data<uint16_t>(),
                 msconv::to_bfloat16);
  return result;
}

// "(2,3)", "[2, 3]" or "2x3"
Sizes parse_sizes(std::string text) {
  const std::string written = text;
  std::replace_if(text.begin(), text.end(), [](char c) { return std::strchr("()[],xX", c) != nullptr; }, ' ');
  Sizes sizes;
  for (const std::string_view part : split_at(text, ' ')) {
    if (part.empty()) continue;
    sizes.push_back(parse_all<int64_t>(part).value_or(-1));
    if (sizes.back() < 0) throw Error(fmt::format("'{}' is not a shape", written));
  }
  msconv::require_stored_shape(sizes);
  return sizes;
}

NamePair two_names(const TextLine& line) {
  const size_t tab = line.text.find('\t');
  const char separator = tab != std::string::npos ? '\t' : line.text.find(',') != std::string::npos ? ',' : ' ';
  std::vector<std::string> names = csv_cells(line.text, separator);
  std::erase(names, "");
  if (names.size() != 2) {
    throw Error(fmt::format("{}: the line has {}; it needs two, parted by a tab, a comma or blanks", line.place,
                            msconv::counted(names.size(), "name")));
  }
  return {names[0], names[1], line.place};
}

}  // namespace

std::vector<std::string_view> split_at(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  for (size_t end = text.find(separator); end != std::string_view::npos; end = text.find(separator)) {
    parts.push_back(text.substr(0, end));
    text.remove_prefix(end + 1);
  }
  parts.push_back(text);
  return parts;
}

std::string_view trimmed(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(" \t\r"), text.size()));
  return text.substr(0, text.find_last_not_of(" \t\r") + 1);
}

std::string dotted(std::span<const std::string_view> parts) {
  std::string text;
  for (const std::string_view part : parts) text.append(part).push_back('.');
  if (!text.empty()) text.pop_back();
  return text;
}

std::optional<uint64_t> whole_number(std::string_view text) { return parse_all<uint64_t>(text); }

std::string flattened_name(std::string_view name) {
  std::string flat(name);
  std::replace_if(flat.begin(), flat.end(), [](char c) { return c == '.' || c == '/' || c == '\\' || c == ' '; }, '_');
  return flat;
}

std::optional<DType> parse_dumped_dtype(std::string_view text) {
  std::string name = msconv::lower_case(text.substr(text.rfind('.') + 1));
  if (name.starts_with("dt_")) name.erase(0, 3);
  if (name == "float") return DType::Float32;
  if (name == "double") return DType::Float64;
  if (name == "bf16") return DType::BFloat16;
  return msconv::parse_dtype(name);
}

std::vector<TextLine> read_lines(const std::string& path) { return lines_of(read_plain_text(path), path); }

std::vector<std::string> csv_cells(std::string_view line, char separator) {
  std::vector<std::string> cells(1);
  bool is_quoted = false;
  for (size_t at = 0; at < line.size(); ++at) {
    if (is_quoted && line.substr(at, 2) == "\"\"") {
      cells.back() += line[at++];
    } else if (line[at] == '"') {
      is_quoted = !is_quoted;
    } else if (line[at] == separator && !is_quoted) {
      cells.emplace_back();
    } else {
      cells.back() += line[at];
    }
  }
  for (std::string& cell : cells) cell = std::string(trimmed(cell));
  return cells;
}

std::vector<std::string> headings_in(const TextLine& line, std::string_view required) {
  std::vector<std::string> headings = csv_cells(line.text);
  const auto is_required = [&](const std::string& heading) { return msconv::equal_in_any_case(heading, required); };
  if (std::any_of(headings.begin(), headings.end(), is_required)) return headings;
  throw Error(fmt::format("{}: the first line is {}; it must be the headings, such as '{}', parted by commas",
                          line.place, msconv::excerpt(line.text), required));
}

bool has_ending(std::string_view name, std::string_view ending) {
  return name.size() >= ending.size() && msconv::equal_in_any_case(name.substr(name.size() - ending.size()), ending);
}

std::string located(const std::string& path, const msconv::JsonError& error) {
  return fmt::format("{}:{}:{}: {}", path, error.where.line, error.where.column, error.what());
}

Json read_python_json(const std::string& path) {
  try {
    return msconv::parse_json(quote_non_finite_numbers(msconv::read_file(path)));
  } catch (const msconv::JsonError& error) {
    throw Error(located(path, error));
  }
}

std::optional<double> figure_of(const Json& value) {
  if (value.is_number()) return value.as_double();
  if (value.is_bool()) return value.as_bool() ? 1 : 0;
  return value.is_string() ? parse_all<double>(value.as_string()) : std::nullopt;
}

void attach_elements(DumpTensor& tensor, const std::string& file, uint64_t offset, DType dtype, const Sizes& shape) {
  constexpr uint64_t kMappedFrom = uint64_t{256} << 10;  // Fewer bytes are not worth keeping a mapping for.
  const uint64_t bytes = static_cast<uint64_t>(msconv::element_count(shape)) * size_of(dtype);
  const bool is_mapped = bytes >= kMappedFrom && offset % size_of(dtype) == 0;
  tensor.file = file;
  tensor.dtype = dtype;
  tensor.shape = shape;
  tensor.is_mapped = is_mapped;
  tensor.load = [=]() -> Tensor {
    if (bytes == 0) return Tensor::zeros(dtype, shape);
    const msconv::OpenFile opened(file);
    if (opened.size() < offset + bytes) throw Error(file + ": the file has become shorter since it was opened");
    std::shared_ptr<void> mapping = opened.map();
    std::byte* data = static_cast<std::byte*>(mapping.get()) + offset;
    if (is_mapped) return {dtype, shape, data, std::move(mapping)};
    Tensor copy = msconv::tensor_for_file(file, dtype, shape);
    std::memcpy(copy.mutable_data(), data, bytes);
    return copy;
  };
}

void attach_npy(DumpTensor& tensor, const std::string& file) {
  tensor.file = file;
  try {
    const msconv::NpyHeader header = msconv::read_npy_header(file);
    const bool is_widened = tensor.dtype == DType::BFloat16 && header.dtype == DType::Float32;
    attach_elements(tensor, file, header.data_offset, header.dtype, header.shape);
    if (header.is_plain && !is_widened) return;
    tensor.is_mapped = false;
    if (is_widened) tensor.dtype = DType::BFloat16;
    tensor.load = [=] { return is_widened ? narrowed_to_bfloat16(msconv::read_npy(file)) : msconv::read_npy(file); };
  } catch (const Error& error) {
    tensor.problem = error.what();
  }
}

void attach_raw(DumpTensor& tensor, const std::string& file, std::optional<DType> dtype) {
  tensor.file = file;
  tensor.load = nullptr;
  try {
    const uint64_t bytes = msconv::OpenFile(file).size();
    const DType type = dtype.value_or(DType::UInt8);
    if (bytes % size_of(type) != 0) {
      throw Error(fmt::format("{}: its {} bytes are no whole number of {} elements", file, bytes, name_of(type)));
    }
    attach_elements(tensor, file, 0, type, {static_cast<int64_t>(bytes / size_of(type))});
    tensor.dtype = dtype;
    if (!dtype) tensor.shape.reset();
  } catch (const Error& error) {
    tensor.problem = error.what();
  }
}

const std::string* StatisticsRow::find(std::string_view heading) const {
  for (size_t i = 0; i < std::min(headings_.size(), cells_.size()); ++i) {
    if (msconv::equal_in_any_case(headings_[i], heading)) return &cells_[i];
  }
  return nullptr;
}

const std::string& StatisticsRow::at(std::string_view heading) const {
  const std::string* cell = find(heading);
  if (cell == nullptr) throw Error(fmt::format("the row has no '{}'", heading));
  return *cell;
}

uint64_t StatisticsRow::whole(std::string_view heading) const {
  const std::optional<uint64_t> number = whole_number(at(heading));
  if (!number) throw Error(fmt::format("'{}' is '{}', not a whole number", heading, at(heading)));
  return *number;
}

std::optional<double> StatisticsRow::figure(std::string_view heading) const {
  const std::string* cell = find(heading);
  const std::string text = cell == nullptr ? "" : msconv::lower_case(*cell);
  if (text.empty() || text == "null" || text == "n/a" || text == "na" || text == "none") return std::nullopt;
  if (text == "true" || text == "false") return text == "true" ? 1 : 0;
  const std::optional<double> number = parse_all<double>(text);
  if (!number) throw Error(fmt::format("'{}' is '{}', not a number", heading, *cell));
  return number;
}

std::optional<uint64_t> StatisticsRow::count(std::string_view heading) const {
  return figure(heading) ? std::optional(whole(heading)) : std::nullopt;
}

void StatisticsRow::describe(DumpTensor& tensor) const {
  if (cells_.size() + (headings_.back().empty() ? 1 : 0) < headings_.size()) {
    throw Error(fmt::format("the row has {} cells under {} headings", cells_.size(), headings_.size()));
  }
  DumpStatistics statistics{.max = figure("Max Value"),
                            .min = figure("Min Value"),
                            .mean = figure("Avg Value"),
                            .norm = figure("L2Norm Value"),
                            .nan_count = count("NaN Count"),
                            .rounding = 1e-5};  // Six digits.
  const std::optional<uint64_t> negative = count("Negative Inf Count");
  const std::optional<uint64_t> positive = count("Positive Inf Count");
  if (negative && positive) statistics.infinity_count = *negative + *positive;
  if (!tensor.shape) tensor.shape = parse_sizes(at("Shape"));
  if (!tensor.dtype) {
    tensor.dtype_text = at("Data Type");
    tensor.dtype = parse_dumped_dtype(tensor.dtype_text);
  }
  tensor.statistics = statistics;
}

std::vector<NamePair> read_name_map(const std::string& path) {
  const std::string text = read_plain_text(path);
  std::vector<NamePair> pairs;
  if (const size_t start = text.find_first_not_of(" \t\r\n"); start != std::string::npos && text[start] == '{') {
    try {
      const Json map = msconv::parse_json(text);
      for (const auto& [name, other] : map.as_object()) {
        pairs.push_back({name, other.as_string(), fmt::format("{}:{}", path, other.where.line)});
      }
    } catch (const msconv::JsonError& error) {
      throw Error(located(path, error));
    }
  } else {
    for (const TextLine& line : lines_of(text, path)) {
      if (!line.text.starts_with('#')) pairs.push_back(two_names(line));
    }
  }
  std::set<std::string_view> firsts;
  std::set<std::string_view> seconds;
  for (const NamePair& pair : pairs) {
    const bool is_first_new = firsts.insert(pair.first).second;
    if (is_first_new && seconds.insert(pair.second).second) continue;
    throw Error(fmt::format("{}: '{}' is paired twice", pair.place, is_first_new ? pair.second : pair.first));
  }
  return pairs;
}

}  // namespace msverify
