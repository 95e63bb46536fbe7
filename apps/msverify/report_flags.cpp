#include "apps/msverify/report_flags.h"

#include "libverify/report/report_view.h"

namespace app {

void ReportFlags::declare(Arguments& arguments) {
  files_.declare(arguments);
  files_.declare(arguments, "--html", "Write a page with the graph, tables and figures, which needs no other file");
}

void ReportFlags::replace_csv(std::optional<std::string> table) {
  if (!table) files_.withdraw("--csv");
  other_csv_ = std::move(table);
}

void ReportFlags::write(const msconv::Json& report, const std::vector<std::string>& remarks) const {
  files_.write([&](std::string_view flag) {
    if (flag == "--json") return msconv::to_text(report, 2) + "\n";
    if (flag == "--csv" && other_csv_) return *other_csv_;
    const msverify::ReportView view = msverify::view_of(report, command_, remarks);
    if (flag == "--junit") return to_junit(view.summary);
    if (flag == "--markdown") return to_markdown(view.summary);
    return flag == "--csv" ? to_csv(view) : to_html(view);
  });
}

}  // namespace app
