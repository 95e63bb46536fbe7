#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "libconvert/ge/definition.h"
#include "libconvert/ir/diagnostic.h"

namespace msconv::ge {

struct HeaderDiagnostic {
  std::string path;
  Diagnostic diagnostic;  // Its node is the operator.
};

// The definitions of a set of headers.
class Catalog {
 public:
  // Reads each file, and the headers under each folder at any depth. Copies of a header count once. Throws Error for
  // a file that is unreadable or past a limit, and if there is no definition at all.
  Catalog(const std::vector<std::string>& paths, const Release& release);

  const std::vector<Definition>& definitions() const { return definitions_; }  // Sorted by name.
  std::span<const Definition> find(std::string_view name) const;               // Several if headers disagree.
  const Release& release() const { return *release_; }
  size_t header_count() const { return header_count_; }

  // A warning is a slip that was read as it was meant. After an error, a definition may be missing.
  const std::vector<HeaderDiagnostic>& diagnostics() const { return diagnostics_; }
  void require_no_errors() const;  // Throws Error.

 private:
  void read_header(const std::string& path);
  void merge_copies();

  const Release* release_;
  std::vector<Definition> definitions_;
  std::vector<HeaderDiagnostic> diagnostics_;
  size_t header_count_ = 0;
};

}  // namespace msconv::ge
