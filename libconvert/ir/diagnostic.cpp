#include "libconvert/ir/diagnostic.h"

#include <fmt/core.h>

#include <algorithm>

namespace msconv {
namespace {

std::vector<const Rule*>& registered_rules() {
  static std::vector<const Rule*> rules;
  return rules;
}

std::string error_lines(std::string_view path, const Diagnostics& diagnostics) {
  std::string lines;
  for (const Diagnostic& diagnostic : diagnostics) {
    if (diagnostic.severity != Severity::Error) continue;
    if (!lines.empty()) lines += '\n';
    lines += to_string(diagnostic, path);
  }
  return lines;
}

}  // namespace

Rule::Rule(std::string_view rule_label, Basis rule_basis, std::string_view rule_summary) noexcept
    : label(rule_label), basis(rule_basis), summary(rule_summary) {
  registered_rules().push_back(this);
}

std::vector<const Rule*> all_rules() {
  std::vector<const Rule*> rules = registered_rules();
  std::sort(rules.begin(), rules.end(), [](const Rule* a, const Rule* b) { return a->label < b->label; });
  return rules;
}

std::string_view name_of(Basis basis) {
  switch (basis) {
    case Basis::Format:
      return "format";
    case Basis::Mathematics:
      return "mathematics";
    case Basis::Release:
      return "release";
    case Basis::Chip:
      break;
  }
  return "chip";
}

std::string_view name_of(Severity severity) {
  if (severity == Severity::Error) return "error";
  return severity == Severity::Warning ? "warning" : "note";
}

bool has_errors(const Diagnostics& diagnostics) {
  return std::any_of(diagnostics.begin(), diagnostics.end(),
                     [](const Diagnostic& diagnostic) { return diagnostic.severity == Severity::Error; });
}

std::string printable(std::string_view text) {
  std::string shown;
  for (const char c : text) {
    const auto byte = static_cast<unsigned char>(c);
    if (byte < 0x20 || byte == 0x7F) {
      shown += fmt::format("\\x{:02x}", byte);
    } else {
      shown += c;
    }
  }
  return shown;
}

std::string to_string(const Diagnostic& diagnostic, std::string_view path) {
  std::string line(path);
  if (diagnostic.where.line > 0) line += fmt::format(":{}:{}", diagnostic.where.line, diagnostic.where.column);
  if (!line.empty()) line += ": ";
  line += fmt::format("{}: ", name_of(diagnostic.severity));
  if (!diagnostic.node.empty()) line += diagnostic.node + ": ";
  line += diagnostic.message;
  if (diagnostic.rule != nullptr) line += fmt::format(" [{}]", diagnostic.rule->label);
  return printable(line);
}

InvalidGraph::InvalidGraph(std::string_view path, Diagnostics found)
    : Error(error_lines(path, found)), diagnostics(std::move(found)) {}

}  // namespace msconv
