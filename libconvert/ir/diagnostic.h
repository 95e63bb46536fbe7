#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "libconvert/support/error.h"

namespace msconv {

// What forbids a thing.
enum class Basis { Format, Mathematics, Release, Chip };

// Define each rule once, at namespace scope, beside the code that enforces it. That lists it in all_rules().
struct Rule {
  Rule(std::string_view rule_label, Basis rule_basis, std::string_view rule_summary) noexcept;
  Rule(const Rule&) = delete;
  Rule& operator=(const Rule&) = delete;

  std::string_view label;  // Stable, as in "reduce.axis.out-of-range".
  Basis basis;
  std::string_view summary;  // One sentence for the manual.
};

std::vector<const Rule*> all_rules();  // Sorted by label.

// A broken rule that leaves nothing more to say about the node. The checker adds the place.
class RuleError : public Error {
 public:
  RuleError(const Rule& broken, const std::string& message) : Error(message), rule(&broken) {}
  const Rule* rule;
};

enum class Severity { Error, Warning, Note };

std::string_view name_of(Basis basis);
std::string_view name_of(Severity severity);

struct Diagnostic {
  const Rule* rule = nullptr;
  Severity severity = Severity::Error;
  std::string message;  // Gives the value found and the values allowed.
  Location where;
  std::string node;  // Empty if it is about the whole graph.
};

using Diagnostics = std::vector<Diagnostic>;

bool has_errors(const Diagnostics& diagnostics);

// With control characters escaped, so that a name from a file cannot break a line or steer a terminal.
std::string printable(std::string_view text);

// "kernel.json:12:5: error: node: message [rule]"
std::string to_string(const Diagnostic& diagnostic, std::string_view path);

// The graph is invalid or cannot be expanded: exit status 1. The message has a line for each error.
class InvalidGraph : public Error {
 public:
  InvalidGraph(std::string_view path, Diagnostics found);
  Diagnostics diagnostics;
};

}  // namespace msconv
