#include "libconvert/ge/catalog.h"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <tuple>
#include <unordered_set>
#include <utility>

#include "libconvert/ge/parser.h"
#include "libconvert/ge/spelling.h"
#include "libconvert/support/files.h"

namespace msconv::ge {
namespace {

namespace fs = std::filesystem;

const Rule kRedefined("ge.header.redefined", Basis::Format, "An operator should have one signature in a header set.");

bool is_header_name(const fs::path& path) {
  const std::string extension = upper_case(path.extension().string());
  const bool is_hidden = path.filename().string().starts_with('.');
  return !is_hidden && (extension == ".H" || extension == ".HH" || extension == ".HPP" || extension == ".INC");
}

std::vector<std::string> headers_at(const std::string& path) {
  try {
    if (!fs::is_directory(path)) return {path};
    std::vector<std::string> headers;
    for (const fs::directory_entry& entry : fs::recursive_directory_iterator(path)) {
      if (is_header_name(entry.path()) && entry.is_regular_file()) headers.push_back(entry.path().string());
    }
    std::sort(headers.begin(), headers.end());
    return headers;
  } catch (const fs::filesystem_error& error) {
    throw Error(fmt::format("{}: {}", error.path1().empty() ? path : error.path1().string(), error.code().message()));
  }
}

bool is_error(const HeaderDiagnostic& found) { return found.diagnostic.severity == Severity::Error; }

}  // namespace

Catalog::Catalog(const std::vector<std::string>& paths, const Release& release) : release_(&release) {
  for (const std::string& path : paths) {
    for (const std::string& header : headers_at(path)) read_header(header);
  }
  if (definitions_.empty() && std::none_of(diagnostics_.begin(), diagnostics_.end(), is_error)) {
    throw Error(
        fmt::format("{}{}: no REG_OP definition in {} header(s); in a folder, *.h, *.hh, *.hpp and *.inc are read",
                    paths.at(0), paths.size() > 1 ? ", ..." : "", header_count_));
  }
  merge_copies();
}

void Catalog::read_header(const std::string& path) {
  const std::string text = read_file(path);
  ParsedHeader header;
  try {
    header = parse_header(text, *release_);
  } catch (const Error& error) {
    throw Error(fmt::format("{}: {}", path, error.what()));
  }
  ++header_count_;
  for (Diagnostic& diagnostic : header.diagnostics) diagnostics_.push_back({path, std::move(diagnostic)});
  for (Definition& definition : header.definitions) {
    definition.path = path;
    definitions_.push_back(std::move(definition));
  }
}

void Catalog::merge_copies() {
  std::vector<Definition> found = std::exchange(definitions_, {});
  definitions_.reserve(found.size());
  std::sort(found.begin(), found.end(), [](const Definition& a, const Definition& b) {
    return std::tie(a.name, a.path, a.where.line, a.where.column) <
           std::tie(b.name, b.path, b.where.line, b.where.column);
  });
  for (auto first = found.begin(); first != found.end();) {
    const auto last = std::find_if(first, found.end(), [&](const Definition& d) { return d.name != first->name; });
    const size_t kept = definitions_.size();
    definitions_.push_back(std::move(*first));
    std::unordered_set<std::string> signatures;
    for (++first; first != last; ++first) {
      const Definition& original = definitions_[kept];
      if (signatures.empty()) signatures.insert(original.signature_key());
      if (!signatures.insert(first->signature_key()).second) continue;
      const std::string message = fmt::format("{}:{} gives another signature", original.path, original.where.line);
      diagnostics_.push_back({first->path, {&kRedefined, Severity::Warning, message, first->where, first->name}});
      definitions_.push_back(std::move(*first));
    }
  }
}

std::span<const Definition> Catalog::find(std::string_view name) const {
  const auto first = std::partition_point(definitions_.begin(), definitions_.end(),
                                          [&](const Definition& d) { return d.name < name; });
  return {first, std::partition_point(first, definitions_.end(), [&](const Definition& d) { return d.name == name; })};
}

void Catalog::require_no_errors() const {
  const auto first = std::find_if(diagnostics_.begin(), diagnostics_.end(), is_error);
  if (first != diagnostics_.end()) throw Error(to_string(first->diagnostic, first->path));
}

}  // namespace msconv::ge
