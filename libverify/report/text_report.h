#pragma once

#include <optional>
#include <string>
#include <vector>

#include "libverify/cases/save.h"
#include "libverify/report/batch.h"

namespace msverify {

// A line for the terminal. Its text holds users' names as they are, so the printer must escape control characters.
struct Line {
  std::string text;
  std::optional<Verdict> verdict;  // Printed in capitals before the text.
};

using Lines = std::vector<Line>;

// One screen, verdict first. If `verbose`, every case and every result.
Lines compare_text(const Batch& batch, bool verbose);

Lines run_text(const CaseSetting& setting, const SavedCase& saved, bool verbose);

// One word of a command line for sh. Only a word with control characters needs bash's $'...'.
std::string shell_quoted(const std::string& word);

}  // namespace msverify
