// What the readers of dumps share: names, tables and stored elements.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "libverify/dumps/dump.h"

namespace msverify {

std::vector<std::string_view> split_at(std::string_view text, char separator);
std::string_view trimmed(std::string_view text);
bool has_ending(std::string_view name, std::string_view ending);  // In any letter case.
std::string dotted(std::span<const std::string_view> parts);
std::optional<uint64_t> whole_number(std::string_view text);

// A name as it is spelled within a file's name: dots, slashes and blanks become underscores.
std::string flattened_name(std::string_view name);

// Takes "Float32", "torch.float32", "DT_FLOAT", "BF16" and the like.
std::optional<msconv::DType> parse_dumped_dtype(std::string_view text);

struct TextLine {
  std::string place;  // "file:3"
  std::string text;
};

// The lines that hold more than blanks and commas, trimmed. Throws Error.
std::vector<TextLine> read_lines(const std::string& path);

std::vector<std::string> csv_cells(std::string_view line, char separator = ',');
std::vector<std::string> headings_in(const TextLine& line, std::string_view required);  // Throws Error without it.

// Takes the bare NaN and Infinity that Python writes as the strings "nan", "inf" and "-inf". Throws a located Error.
msconv::Json read_python_json(const std::string& path);
std::string located(const std::string& path, const msconv::JsonError& error);

// A number, a boolean, or a string that spells a number, NaN or an infinity.
std::optional<double> figure_of(const msconv::Json& value);

// Each sets the tensor's file, type, shape and loader, or else its problem.
void attach_elements(DumpTensor& tensor, const std::string& file, uint64_t offset, msconv::DType dtype,
                     const msconv::Sizes& shape);
void attach_npy(DumpTensor& tensor, const std::string& file);  // Keeps bfloat16, if that is the tensor's type already.
void attach_raw(DumpTensor& tensor, const std::string& file, std::optional<msconv::DType> dtype);  // As one row.

// One line of a table of statistics, whose columns are found by their headings.
class StatisticsRow {
 public:
  StatisticsRow(const std::vector<std::string>& headings, std::string_view line)
      : headings_(headings), cells_(csv_cells(line)) {}

  const std::string& at(std::string_view heading) const;  // Throws Error if there is no such cell.
  uint64_t whole(std::string_view heading) const;

  // Sets the statistics, and the type and shape if they are not known yet. Throws Error.
  void describe(DumpTensor& tensor) const;

 private:
  const std::string* find(std::string_view heading) const;
  std::optional<double> figure(std::string_view heading) const;
  std::optional<uint64_t> count(std::string_view heading) const;

  const std::vector<std::string>& headings_;
  std::vector<std::string> cells_;
};

}  // namespace msverify
