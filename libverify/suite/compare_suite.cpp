#include "libverify/suite/compare_suite.h"

#include <fmt/core.h>
#include <sys/stat.h>

#include <algorithm>
#include <iterator>
#include <utility>

#include "libverify/calibrate/limits.h"
#include "libverify/cases/side_by_side.h"
#include "libverify/suite/cost.h"
#include "libverify/suite/schedule.h"

namespace msverify {
namespace {

using ProgressLine = std::function<void(std::string_view)>;

// A pipe or a terminal, whose contents go to the first reader.
bool is_stream(const std::string& path) {
  struct stat status{};
  return stat(path.c_str(), &status) == 0 && !S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode);
}

SuiteItem weigh(const std::string& path, const msconv::LoadOptions& options) {
  SuiteItem item{.name = path, .cost = kCostOfAnyCase};
  const auto fill = [&](CaseReport& /*unused*/) {
    item.checksum = checksum_of(map_bytes(path));
    msconv::LoadedGraph loaded = msconv::read_graph(path, options);
    msconv::make_runnable(loaded);
    item.cost = cost_of(loaded.graph);
  };
  report_of(fill, path);  // The shard that gets a bad file reports it.
  return item;
}

// An item is one file on one draw, which the runners take in turn.
class CompareSuite {
 public:
  CompareSuite(const CompareRequest& request, const ProgressLine& progress)
      : request_(request), progress_(progress), cases_per_item_(std::max<size_t>(request.runners.size(), 1)) {}

  CompareOutcome run() {
    if (request_.shard) part_ = split();
    const size_t items = part_ ? part_->items.size() : request_.paths.size() * request_.draws;
    std::vector<std::vector<CaseReport>> reports(items);
    const auto run_job = [&](size_t job, size_t /*lane*/) {
      reports[job] = judge_item(item_of(job));
      return !stops_the_run(reports[job].back());
    };
    const auto announce = [&](size_t job) {
      progress_(fmt::format("[{}/{}] {}", job * cases_per_item_ + 1, items * cases_per_item_, path_of(item_of(job))));
    };
    const size_t lanes = items > 1 && may_run_side_by_side() ? std::min(available_lanes(), request_.most_at_once) : 1;
    reports.resize(run_jobs({items, lanes, run_job, announce}));

    CompareOutcome outcome = in_report_order(std::move(reports));
    outcome.not_run = items * cases_per_item_ - outcome.cases.size();
    return outcome;
  }

 private:
  size_t item_of(size_t job) const { return part_ ? part_->items[job] : job; }
  const std::string& path_of(size_t item) const { return request_.paths[item / request_.draws]; }
  bool stops_the_run(const CaseReport& report) const { return request_.fails_fast && !report.failing_nodes().empty(); }

  bool may_run_side_by_side() const {
    const auto is_built_in = [](const Runner* runner) { return runner->is_built_in(); };
    return std::all_of(request_.runners.begin(), request_.runners.end(), is_built_in) &&
           std::none_of(request_.paths.begin(), request_.paths.end(), is_stream) && !is_stream(request_.against.path) &&
           !is_stream(request_.dump.map_path);
  }

  SuitePart split() const {
    const std::vector<std::string>& paths = request_.paths;
    if (const auto stream = std::find_if(paths.begin(), paths.end(), is_stream); stream != paths.end()) {
      throw msconv::Error(*stream + ": --shard reads each file twice, so it needs a regular file");
    }
    std::vector<SuiteItem> files(paths.size());
    const auto run_job = [&](size_t file, size_t /*lane*/) {
      files[file] = weigh(paths[file], request_.options.load);
      return true;
    };
    const auto announce = [&](size_t file) { progress_(fmt::format("weighing {} of {}", file + 1, paths.size())); };
    run_jobs({paths.size(), available_lanes(), run_job, announce});

    // A profile's file may change under its name, as a graph's may.
    const uint64_t accuracy = digest_of(profile_text(request_.options.accuracy));
    std::vector<SuiteItem> items;
    items.reserve(files.size() * request_.draws);
    for (const SuiteItem& file : files) {
      items.insert(items.end(), request_.draws, {file.name, file.checksum ^ accuracy, file.cost});
    }
    SuitePart part = split_suite(items, *request_.shard);
    part.suite_cases = items.size() * cases_per_item_;
    part.cases_per_file = request_.draws * cases_per_item_;
    return part;
  }

  std::vector<CaseReport> judge_item(size_t item) const {
    const std::string& path = path_of(item);
    CaseOptions options = options_for_file(request_.options, path);
    options.generation.seed += item % request_.draws;
    const bool stands_in = !request_.against.path.empty() && !request_.runners.empty();
    if (stands_in) options.runner_model = path;
    const std::string& judged = stands_in ? request_.against.path : path;

    SideBySide side_by_side(judged, options, request_.wants_each_node);
    const bool takes_turns = cases_per_item_ > 1 || request_.wants_each_node;
    std::vector<CaseReport> reports;
    reports.reserve(cases_per_item_);
    for (size_t i = 0; i < cases_per_item_ && (i == 0 || !stops_the_run(reports.back())); ++i) {
      reports.push_back(takes_turns ? side_by_side.compare(*request_.runners[i]) : judge(judged, options));
      reports.back().setting.path = path;
    }
    return reports;
  }

  CaseReport judge(const std::string& path, const CaseOptions& options) const {
    if (!request_.runners.empty()) return compare_case(path, request_.runners.front(), options);
    if (!request_.dump.path.empty()) return compare_dump(path, request_.dump, options);
    if (!request_.against.path.empty()) return compare_against(path, request_.against, options);
    return compare_case(path, nullptr, options);
  }

  // The report lists the draws of each runner together.
  CompareOutcome in_report_order(std::vector<std::vector<CaseReport>> reports) {
    std::vector<std::pair<SuitePart::Place, CaseReport*>> placed;
    for (size_t job = 0; job < reports.size(); ++job) {
      const size_t item = item_of(job);
      const size_t file = item / request_.draws;
      for (size_t runner = 0; runner < reports[job].size(); ++runner) {
        const SuitePart::Place place{(file * cases_per_item_ + runner) * request_.draws + item % request_.draws,
                                     item * cases_per_item_ + runner};
        placed.emplace_back(place, &reports[job][runner]);
      }
    }
    if (part_ && !placed.empty() && stops_the_run(*placed.back().second)) {
      part_->stopping_turn = placed.back().first.turn;
    }
    std::sort(placed.begin(), placed.end(),
              [](const auto& a, const auto& b) { return a.first.position < b.first.position; });

    CompareOutcome outcome{.part = std::move(part_)};
    outcome.cases.reserve(placed.size());
    for (const auto& [place, report] : placed) {
      outcome.cases.push_back(std::move(*report));
      if (outcome.part) outcome.part->places.push_back(place);
    }
    return outcome;
  }

  const CompareRequest& request_;
  const ProgressLine& progress_;
  size_t cases_per_item_;
  std::optional<SuitePart> part_;
};

}  // namespace

CompareOutcome compare_suite(const CompareRequest& request, const ProgressLine& progress) {
  return CompareSuite(request, progress).run();
}

}  // namespace msverify
