// The graph of a case, with a mark on each node that says what is known of it.
#pragma once

#include <array>
#include <string_view>

#include "libconvert/formats/picture.h"
#include "libverify/cases/case.h"

namespace msverify {

struct MarkMeaning {
  std::string_view mark;
  std::string_view meaning;
};

inline constexpr std::array<MarkMeaning, 7> kMarks{{{"fail", "wrong"},
                                                    {"suspect", "may be the cause"},
                                                    {"inherits", "right, on wrong inputs"},
                                                    {"error", "not comparable"},
                                                    {"undecided", "undecided"},
                                                    {"pass", "passes"},
                                                    {"unjudged", "no verdict"}}};

// Each fills in report.picture, once the report has its verdict. A case that passes spends no time on one unless the
// options ask. Of a very large graph, only the part around the first wrong node is drawn.
void add_picture(const PreparedCase& prepared, const CaseOptions& options, CaseReport& report);
void add_picture(const msconv::Graph& whole, const CaseOptions& options, CaseReport& report);  // Checked, not expanded.

}  // namespace msverify
