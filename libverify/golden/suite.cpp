#include "libverify/golden/suite.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <numeric>
#include <set>
#include <utility>

#include "libverify/golden/recording.h"
#include "libverify/report/verdict_picture.h"
#include "libverify/suite/cost.h"
#include "libverify/suite/schedule.h"

namespace msverify {
namespace {

GoldenCase without_data(GoldenCase recorded) {
  for (GoldenPart& part : recorded.parts) part.bytes = {};
  for (GoldenInput& input : recorded.inputs) input.data.reset();
  for (GoldenResult& result : recorded.results) {
    result.reference = {};
    result.from_runner.reset();
  }
  return recorded;
}

// A wrong result is recorded all the same, since the point of a runner's suite is to see it change.
void warn_of_results(const GoldenCase& recorded, std::vector<Listing::Remark>& warnings) {
  const msref::Numerics numerics = recorded.numerics();
  for (const GoldenResult& result : recorded.results) {
    const ResultJudgement judged = judge_stored(result, recorded.values_of(result), numerics);
    if (judged.verdict == Verdict::Pass) continue;
    warnings.push_back(
        {recorded.name, judged.verdict == Verdict::Fail
                            ? fmt::format("the runner's result '{}' is outside the radius in {} of {} elements",
                                          result.name, judged.outside, judged.sharpness.elements)
                            : fmt::format("the radius of '{}' is too wide to decide on these inputs", result.name)});
  }
}

std::optional<AccuracyExcuse> excuse_for(const Recording& recording) {
  const PreparedCase& prepared = recording.prepared;
  std::vector<std::optional<msconv::Tensor>> actual(recording.golden.results.back().index + 1);
  for (const GoldenResult& result : recording.golden.results) actual[result.index] = result.from_runner;
  return find_accuracy_excuse(prepared.loaded.graph, prepared.inputs, actual, prepared.numerics,
                              recording.golden.runner_software);
}

// Some CPU kernels keep state between calls, so a change may be owed to an earlier case.
std::string repeat_afresh(const Recording& recording, const Runner& runner) {
  try {
    const std::optional<std::vector<msconv::Tensor>> again = runner.run_afresh(recording.prepared.job());
    if (!again) return "";
    const std::vector<GoldenResult>& results = recording.golden.results;
    const bool is_same = std::all_of(results.begin(), results.end(), [&](const GoldenResult& result) {
      return checksum_of(again->at(result.index)) == checksum_of(*result.from_runner);
    });
    return is_same ? "" : "a fresh process gives other results, so these depend on earlier cases or on chance";
  } catch (const msconv::Error& error) {
    return std::string("a fresh process fails: ") + error.what();
  }
}

std::shared_ptr<const msconv::Picture> picture_for(const CaseChange& change, const PreparedCase& prepared) {
  CaseReport report{.verdict = verdict_of(change.change)};
  report.judgement.results.reserve(change.results.size());
  for (const ResultChange& result : change.results) {
    report.judgement.results.push_back({.index = result.index,
                                        .name = result.name,
                                        .producer = result.producer,
                                        .verdict = verdict_of(result.change)});
  }
  add_picture(prepared, {}, report);
  return report.picture;
}

CaseChange failed(const GoldenCase& stored, std::string cause) {
  return {.name = stored.name, .change = Change::Error, .old_source = stored.source(), .cause = std::move(cause)};
}

CaseChange check_case(GoldenCase stored, const Runner* runner, Recorder& recorder) {
  if (runner == nullptr) {
    stored.runner.clear();
    for (GoldenResult& result : stored.results) result.from_runner.reset();
  }
  try {
    const Recording today = recorder.repeat(stored, runner);
    CaseChange change = compare_recordings(stored, today.golden);
    if (runner != nullptr && change.change == Change::Changed) change.fresh_run = repeat_afresh(today, *runner);
    const bool is_wrong = std::any_of(change.results.begin(), change.results.end(),
                                      [](const ResultChange& result) { return result.new_outside > 0; });
    if (is_wrong && runner != nullptr && !runner->is_emulation()) change.excuse = excuse_for(today);
    change.picture = picture_for(change, today.prepared);
    return change;
  } catch (const std::exception&) {
    return failed(stored, recorder.current_error());
  }
}

}  // namespace

Listing record_suite(const std::string& path, const RecordRequest& request, const Progress& progress) {
  GoldenWriter writer(path);
  Recorder recorder;
  Listing listing{.path = path};
  CaseOptions options = request.options;
  const size_t total = request.paths.size() * request.draws;
  for (size_t number = 0; number < total; ++number) {
    const size_t file = number / request.draws;
    options.generation.seed = request.options.generation.seed + number % request.draws;
    const std::string name =
        request.names[file] + (request.draws > 1 ? fmt::format("@{}", options.generation.seed) : "");
    progress(number, total, name);
    GoldenCase recorded;
    try {
      recorded = recorder
                     .record(request.paths[file], options_for_file(options, request.paths[file]), request.runner,
                             request.stores_inputs)
                     .golden;
    } catch (const std::exception&) {
      listing.errors.push_back({name, recorder.current_error()});
      continue;
    }
    recorded.name = name;
    warn_of_results(recorded, listing.warnings);
    if (listing.errors.empty() || request.keeps_going) writer.add(recorded);
    listing.cases.push_back(without_data(std::move(recorded)));
  }
  listing.is_written = !listing.cases.empty() && (listing.errors.empty() || request.keeps_going);
  if (listing.is_written) writer.commit();
  return listing;
}

Listing list_suite(const GoldenReader& file) {
  Listing listing{.path = file.path(), .format_version = file.format_version()};
  for (size_t i = 0; i < file.names().size(); ++i) listing.cases.push_back(file.describe(i));
  return listing;
}

size_t SuiteChange::count(Change change) const {
  return static_cast<size_t>(
      std::count_if(cases.begin(), cases.end(), [&](const CaseChange& each) { return each.change == change; }));
}

Verdict verdict_of(Change change) {
  if (change == Change::Error) return Verdict::Error;
  if (change >= Change::Changed) return Verdict::Fail;
  return change == Change::Undecided ? Verdict::Undecided : Verdict::Pass;
}

Verdict SuiteChange::verdict() const {
  Change gravest = cases.empty() ? Change::Error : Change::Identical;
  for (const CaseChange& each : cases) gravest = std::max(gravest, each.change);
  return verdict_of(gravest);
}

std::vector<size_t> select_cases(const GoldenReader& file, const std::vector<std::string>& names) {
  std::set<size_t> named;
  for (const std::string& name : names) named.insert(file.find(name));
  if (!named.empty()) return {named.begin(), named.end()};
  std::vector<size_t> all(file.names().size());
  std::iota(all.begin(), all.end(), 0);
  return all;
}

SuiteChange check_suite(const GoldenReader& file, const std::vector<size_t>& selected, const Runner* runner,
                        bool fails_fast, const Progress& progress) {
  SuiteChange suite{.old_path = file.path()};
  suite.cases.resize(selected.size());
  const bool may_run_side_by_side = selected.size() > 1 && (runner == nullptr || runner->is_built_in());
  std::vector<Recorder> recorders(may_run_side_by_side ? available_lanes() : 1);
  const auto read = [&](size_t job) {
    const Hdf5Turn turn;
    return file.read(selected[job]);
  };
  const auto run = [&](size_t job, size_t lane) {
    suite.cases[job] = check_case(read(job), runner, recorders[lane]);
    return !fails_fast || suite.cases[job].change != Change::Changed;
  };
  const auto announce = [&](size_t job) { progress(job, selected.size(), file.names()[selected[job]]); };
  suite.cases.resize(run_jobs({selected.size(), recorders.size(), run, announce}));
  suite.not_run = selected.size() - suite.cases.size();
  return suite;
}

std::pair<SuiteChange, SuitePart> check_shard(const GoldenReader& file, const std::vector<size_t>& selected,
                                              Shard shard, const Runner* runner, bool fails_fast,
                                              const Progress& progress) {
  const uint64_t checksum = checksum_of(map_bytes(file.path()));
  std::vector<SuiteItem> items;
  items.reserve(selected.size());
  for (const size_t index : selected) items.push_back({file.names()[index], checksum, cost_of(file.describe(index))});
  SuitePart part = split_suite(items, shard);
  part.suite_cases = selected.size();

  std::vector<size_t> own;
  own.reserve(part.items.size());
  for (const size_t item : part.items) own.push_back(selected[item]);
  SuiteChange suite = check_suite(file, own, runner, fails_fast, progress);
  for (size_t i = 0; i < suite.cases.size(); ++i) {
    part.places.push_back({part.items[i], part.items[i]});
    if (fails_fast && suite.cases[i].change == Change::Changed) part.stopping_turn = part.items[i];
  }
  return {std::move(suite), std::move(part)};
}

SuiteChange diff_suites(const GoldenReader& before, const GoldenReader& after, const Progress& progress) {
  SuiteChange suite{.old_path = before.path(), .new_path = after.path()};
  std::map<std::string, size_t> unmatched;
  for (size_t i = 0; i < after.names().size(); ++i) unmatched.emplace(after.names()[i], i);
  for (size_t i = 0; i < before.names().size(); ++i) {
    const std::string& name = before.names()[i];
    progress(i, before.names().size(), name);
    if (const auto match = unmatched.extract(name)) {
      suite.cases.push_back(compare_recordings(before.read(i), after.read(match.mapped())));
    } else {
      suite.cases.push_back({.name = name, .change = Change::Removed, .cause = "only in " + before.path()});
    }
  }
  for (const auto& [name, index] : unmatched) {
    suite.cases.push_back({.name = name, .change = Change::Added, .cause = "only in " + after.path()});
  }
  return suite;
}

SuiteChange update_suite(const GoldenReader& file, const UpdateRequest& request, GoldenWriter* writer,
                         const Progress& progress) {
  SuiteChange suite{.old_path = file.path()};
  Recorder recorder;
  for (size_t index = 0; index < file.names().size(); ++index) {
    const bool is_selected = std::binary_search(request.selected.begin(), request.selected.end(), index);
    if (!is_selected && writer == nullptr) continue;
    progress(index, file.names().size(), file.names()[index]);
    GoldenCase recorded = file.read(index);
    try {
      // A file from someone else must not choose what program we run.
      if (is_selected && !request.is_runner_named && !recorded.runner.empty()) {
        throw msconv::Error(fmt::format("it holds the results of {}, so name a runner with --runner", recorded.runner));
      }
      if (is_selected) {
        CaseOptions options = options_of(recorded);
        request.adjust(options);
        GoldenCase renewed = recorder.renew(recorded, options, request.graph_path, request.runner).golden;
        suite.cases.push_back(compare_recordings(recorded, renewed));
        recorded = std::move(renewed);
      }
    } catch (const std::exception&) {
      suite.cases.push_back(failed(recorded, recorder.current_error()));
    }
    if (writer != nullptr) writer->add(recorded);
  }
  return suite;
}

}  // namespace msverify
