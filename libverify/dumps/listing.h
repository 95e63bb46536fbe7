// What the reports on dumps share.
#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "libverify/dumps/dump.h"
#include "libverify/report/text_report.h"

namespace msverify {

// A heading with the count, and the first few items unless `verbose`. Nothing if there are none.
inline void add_listing(Lines& lines, const std::string& heading, const std::vector<std::string>& items, bool verbose) {
  constexpr size_t kFew = 8;
  if (items.empty()) return;
  lines.push_back({""});
  lines.push_back({heading + ": " + std::to_string(items.size())});
  const size_t shown = verbose ? items.size() : std::min(items.size(), kFew);
  for (size_t i = 0; i < shown; ++i) lines.push_back({"  " + items[i]});
  if (shown < items.size()) lines.push_back({"  and " + std::to_string(items.size() - shown) + " more; -v lists them"});
}

inline msconv::Json json_list(const std::vector<std::string>& items) {
  return msconv::Json::Array(items.begin(), items.end());
}

inline msconv::Json node_json(const DumpOperator& op) {
  return msconv::Json::Object{{"name", op.shown_name()}, {"op", op.type}, {"dump_name", op.name}};
}

inline msconv::Json dump_json(const Dump& dump) {
  return msconv::Json::Object{{"path", dump.path}, {"folder", dump.folder}, {"kind", name_of(dump.kind)}};
}

}  // namespace msverify
