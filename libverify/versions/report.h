// What `msverify versions` prints and writes.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "libverify/versions/versions.h"

namespace msverify::versions {

struct Report {
  std::string from;
  std::string to;
  std::vector<std::string> notes;
  std::vector<Comparison> files;
  size_t skipped = 0;
  std::optional<std::vector<OperatorRow>> operators;
  std::string program;  // And these flags make the command that replays a witness.
  std::vector<std::string> flags;

  Outcome outcome() const;
};

// Its text holds users' names as they are, so the printer must escape control characters.
struct ReportLine {
  std::string text;
  std::optional<Outcome> outcome;  // Printed in capitals before the text.
};

std::vector<ReportLine> report_text(const Report& report, bool verbose);

// As in schemas/versions-report.schema.json.
msconv::Json report_json(const Report& report);

}  // namespace msverify::versions
