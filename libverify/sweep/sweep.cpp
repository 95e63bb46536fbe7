#include "libverify/sweep/sweep.h"

#include <fmt/core.h>
#include <fnmatch.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <map>
#include <utility>

#include "libconvert/support/files.h"
#include "libconvert/support/text.h"
#include "libverify/golden/golden_case.h"
#include "libverify/reduce/graph_file.h"
#include "libverify/reduce/trial.h"
#include "libverify/sweep/hints.h"
#include "libverify/sweep/propose.h"

namespace msverify::sweeping {
namespace {

namespace fs = std::filesystem;
using msconv::DType;
using msconv::Error;
using msconv::OpDef;
using enum DType;

// The first two that an operator takes get most of its cases.
constexpr std::array kTypes{Float32, Float16, Int32,  BFloat16, Float64, Int64,     Int8,      UInt8,
                            Bool,    Int16,   UInt16, UInt32,   UInt64,  Complex64, Complex128};

// Primes, so each ends in a partial block, after a whole one, for any smaller size of block.
constexpr std::array<int64_t, 6> kLongSizes{4099, 1031, 263, 67, 37, 19};
constexpr std::array<int64_t, 29> kEdgeSizes{17, 16,  33, 15, 32,  31,  1,   65,  64, 63,   100, 129,  128,  127, 9,
                                             8,  257, 7,  48, 256, 255, 513, 512, 2,  1000, 24,  1025, 1024, 47};

constexpr size_t kTypeTrials = 24;
constexpr size_t kLaterTypeTrials = 4;
constexpr size_t kStages = 6;  // Each asks for less than the one before.
constexpr size_t kTrialsPerStage = 12;
constexpr size_t kMostUndecidable = 9;

uint64_t hash_of(std::string_view bytes) {
  return checksum_of(msconv::Tensor(UInt8, {std::ssize(bytes)}, const_cast<char*>(bytes.data()), nullptr));
}

// What a case is to test. Every fourth has a long axis; the others go through edges, types and families.
class Aim {
 public:
  Aim(size_t number, const std::vector<DType>& dtypes) : is_long_(number % 4 == 1), dtypes_(dtypes) {
    turn_ = is_long_ ? number / 4 : number - 2 - (number - 1) / 4;
  }

  DType dtype() const {
    const size_t count = dtypes_.size();
    if (is_long_) return dtypes_[turn_ % 2 % count];
    if (turn_ % 2 == 1 && count > 2) return dtypes_[2 + turn_ / 2 % (count - 2)];
    return dtypes_[turn_ % 3 == 2 ? 1 % count : 0];
  }

  std::string family() const {
    static const std::vector<std::string_view> kFamilies = input_families();
    return is_long_ || turn_ % 4 < 2 ? "" : std::string(kFamilies[turn_ / 4 % kFamilies.size()]);
  }

  SizePlan sizes(size_t stage) const {
    if (is_long_) {
      const size_t length = std::min(turn_ / 8 % 3 + stage, kLongSizes.size() - 1);
      return {turn_ / 2, kLongSizes[length], {3, 5}};
    }
    const int64_t edge = kEdgeSizes[turn_ % kEdgeSizes.size()];
    if (turn_ % 5 == 4 && stage == 0) return {turn_ / 5, edge, {15, 16, 17, 31, 32, 33}};
    return {turn_ % 2 == 0 ? 0 : turn_ / 2 + stage, stage < 3 ? edge : kEdgeSizes[stage - 3], {1, 2, 3, 4, 5, 7}};
  }

 private:
  bool is_long_;
  const std::vector<DType>& dtypes_;
  size_t turn_;
};

bool is_decidable(const PreparedCase& prepared) {
  const std::vector<Sharpness> results = assess(prepared.loaded.graph, prepared.inputs, prepared.numerics);
  return std::none_of(results.begin(), results.end(),
                      [](const Sharpness& result) { return result.blind_share() > kMaxBlindShare; });
}

std::string kind_of(const msconv::Graph& call) {
  const auto types = [&](const std::vector<msconv::ValueId>& ids) {
    std::string text;
    for (const msconv::ValueId id : ids)
      text += fmt::format("{}{}", text.empty() ? "" : ", ", name_of(call.type(id).dtype));
    return text;
  };
  return fmt::format("{} -> {}", types(call.inputs), types({call.outputs.front()}));
}

struct Outcome {
  SweptCase about;
  CaseReport report;
  std::string kind;
  std::string file_name;
  std::string file_bytes;
};

class OperatorSweep {
 public:
  OperatorSweep(const OpDef& op, const Runner& runner, const SweepOptions& options, const msconv::Target& target,
                Scratch& scratch)
      : op_(op), runner_(runner), options_(options), proposer_(op, target), scratch_(scratch) {}

  std::vector<DType> legal_types() {
    std::vector<DType> legal;
    uint64_t first = 0;  // A call that served for one type mostly serves for the next.
    for (const DType dtype : kTypes) {
      const std::vector<DType>& wanted = options_.dtypes;
      if (!op_.not_runnable.empty() || (!wanted.empty() && std::count(wanted.begin(), wanted.end(), dtype) == 0))
        continue;
      for (uint64_t trial = first; trial < first + (legal.empty() ? kTypeTrials : kLaterTypeTrials); ++trial) {
        const std::optional<msconv::LoadedGraph> call = proposer_.propose({trial, dtype, {0, 4, {4}}});
        if (!call) continue;
        first = trial;
        // A form may fix every type itself.
        const std::vector<msconv::Value>& values = call->graph.values;
        if (std::any_of(values.begin(), values.end(), [&](const auto& value) { return value.type.dtype == dtype; })) {
          legal.push_back(dtype);
        }
        break;
      }
      if (refusal_.empty()) refusal_ = proposer_.last_refusal();
    }
    return legal;
  }

  std::optional<Outcome> run(size_t number, const std::vector<DType>& dtypes) {
    const Aim aim(number, dtypes);
    CaseOptions options = options_.cases;
    size_t undecidable = 0;
    for (size_t trial = 0; trial < kStages * kTrialsPerStage; ++trial) {
      const uint64_t seed = hash_of(fmt::format("{} {} {} {}", op_.name, options.generation.seed, number, trial));
      const size_t stage = std::min(trial / kTrialsPerStage + undecidable / 2, kStages - 1);
      const std::optional<msconv::LoadedGraph> call = proposer_.propose({seed, aim.dtype(), aim.sizes(stage)});
      if (!call) continue;
      if (options_.cases.generation.family.empty()) options.generation.family = undecidable < 3 ? aim.family() : "";

      const std::string path = write_graph_file(*call, scratch_.fresh_directory("case") + "/graph");
      Trial case_trial = Trial::prepare(path, {}, runner_, options);
      if (!case_trial.prepared && !is_crash(case_trial.report)) {
        refusal_ = case_trial.report.error;  // Generated data can break a rule too.
        continue;
      }
      if (case_trial.prepared && !is_decidable(*case_trial.prepared) && ++undecidable < kMostUndecidable) continue;
      case_trial.run(runner_, options);
      if (is_runner_missing(case_trial.report)) throw Error(case_trial.report.error);
      return outcome_of(std::move(case_trial.report), call->graph, number, options.generation.family);
    }
    return std::nullopt;
  }

  Outcome lack_of_cases(const msconv::Target& target) const {
    const std::string name(op_.name);
    const std::string cause =
        op_.not_runnable.empty() ? "a call was refused thus: " + refusal_ : std::string(op_.not_runnable);
    return {.about = {.op = name, .call = name},
            .report = {
                .setting = {.path = name, .runner = runner_.name(target), .accuracy = options_.cases.accuracy.name()},
                .error = fmt::format("{} has no legal case that can run; {}", name, cause)}};
  }

 private:
  Outcome outcome_of(CaseReport report, const msconv::Graph& call, size_t number, const std::string& family) const {
    const std::string name(op_.name);
    const std::string path = std::exchange(report.setting.path, fmt::format("{}#{}", name, number));
    for (size_t at = 0; (at = report.error.find(path)) != std::string::npos;) {
      report.error.replace(at, path.size(), report.setting.path);
    }
    Outcome outcome{{name, number, describe_call(call, call.nodes.front()), family}, std::move(report), kind_of(call)};
    if (outcome.report.verdict == Verdict::Pass && !options_.saves_all) return outcome;
    // The name follows from the contents, so no file of another sweep is replaced.
    outcome.file_bytes = msconv::read_file(path);
    outcome.file_name =
        fmt::format("{}-{:012x}{}", name, hash_of(outcome.file_bytes) >> 16U, fs::path(path).extension().string());
    return outcome;
  }

  const OpDef& op_;
  const Runner& runner_;
  const SweepOptions& options_;
  Proposer proposer_;
  Scratch& scratch_;
  std::string refusal_;
};

// A runner declines a kind of case if it refuses every one, and runs some other kind.
std::vector<Declined> take_declined(std::vector<Outcome>& outcomes) {
  std::map<std::string, bool> is_refused;
  bool runs_any = false;
  for (const Outcome& outcome : outcomes) {
    const bool has_run = outcome.report.verdict != Verdict::Error;
    bool& all = is_refused.emplace(outcome.kind, true).first->second;
    all = all && !has_run && !is_crash(outcome.report);
    runs_any = runs_any || has_run;
  }
  if (!runs_any) return {};
  std::vector<Declined> declined;
  for (const Outcome& outcome : outcomes) {
    if (!is_refused[outcome.kind]) continue;
    auto same =
        std::find_if(declined.begin(), declined.end(), [&](const Declined& each) { return each.kind == outcome.kind; });
    if (same == declined.end()) same = declined.insert(same, {outcome.kind, 0, describe_failure(outcome.report)});
    ++same->cases;
  }
  std::erase_if(outcomes, [&](const Outcome& outcome) { return is_refused[outcome.kind]; });
  return declined;
}

// The findings matter more than their files, and `--case` repeats one without.
void save(Outcome& outcome, const std::string& directory, std::vector<std::string>& warnings) {
  if (outcome.file_name.empty() || !warnings.empty()) return;
  const std::string path = (fs::path(directory) / outcome.file_name).string();
  try {
    std::error_code reported_by_write;
    fs::create_directories(directory, reported_by_write);
    msconv::write_file(path, {outcome.file_bytes});
    outcome.report.setting.path = outcome.about.file = path;
  } catch (const Error& error) {
    warnings.push_back(fmt::format("the cases' files are not saved: {}", error.what()));
  }
}

msconv::Target target_for(const Runner& runner, const msconv::LoadOptions& load) {
  const std::string release = runner.info().release;
  const msconv::Profile& chip = msconv::find_chip(load.chip);
  return {&msconv::find_release(load.ms_version.empty() ? release : load.ms_version), &chip,
          chip.traits.text("process", ""), load.ge_ops};
}

}  // namespace

size_t SweepReport::declined_cases() const {
  size_t count = 0;
  for (const SweptOperator& op : operators) {
    for (const Declined& declined : op.declined) count += declined.cases;
  }
  return count;
}

Verdict SweepReport::verdict() const { return batch.count(Verdict::Fail) > 0 ? Verdict::Fail : batch.verdict(); }

std::vector<const OpDef*> find_operators(const std::vector<std::string>& names) {
  const std::vector<msconv::ListedOp> known = msconv::all_ops();
  std::vector<const OpDef*> ops;
  for (const std::string& name : names) {
    const bool is_pattern = name.find_first_of("*?[") != std::string::npos;
    std::string hint = "'msconv list operators' names them all";
    bool is_found = false;
    for (const auto& [family, op] : known) {
      if (msconv::equal_in_any_case(name, op->name)) hint = fmt::format("write {}", op->name);
      const bool matches = is_pattern ? op->not_runnable.empty() && !only_marks_reference(op->name) &&
                                            fnmatch(name.c_str(), std::string(op->name).c_str(), 0) == 0
                                      : op == msconv::find_op(name);
      is_found = is_found || matches;
      if (matches && std::find(ops.begin(), ops.end(), op) == ops.end()) ops.push_back(op);
    }
    if (!is_found) throw Error(fmt::format("'{}' names no known operator; {}", name, hint));
  }
  return ops;
}

SweepReport sweep_operators(const std::vector<const OpDef*>& ops, const Runner& runner, const SweepOptions& options,
                            const std::function<void(std::string_view, size_t)>& on_case) {
  const msconv::Target target = target_for(runner, options.cases.load);
  const size_t first = options.only_case.value_or(1);
  const size_t last = options.only_case.value_or(options.count);
  Scratch scratch;
  SweepReport report{.batch = {.classic = options.cases.classic}};
  bool has_stopped = false;
  for (const OpDef* op : ops) {
    if (has_stopped) {
      report.batch.not_run += last - first + 1;
      continue;
    }
    OperatorSweep sweep(*op, runner, options, target, scratch);
    const std::vector<DType> dtypes = sweep.legal_types();
    std::vector<Outcome> outcomes;
    for (size_t number = first; number <= last && !dtypes.empty() && !has_stopped; ++number) {
      on_case(op->name, number);
      std::optional<Outcome> outcome = sweep.run(number, dtypes);
      if (!outcome) continue;
      has_stopped = options.stops_at_fail && outcome->report.verdict == Verdict::Fail;
      if (has_stopped) report.batch.not_run += last - number;
      outcomes.push_back(std::move(*outcome));
    }
    if (outcomes.empty()) outcomes.push_back(sweep.lack_of_cases(target));

    std::vector<Declined> declined = take_declined(outcomes);
    report.operators.push_back(
        {std::string(op->name), dtypes, std::move(declined), report.cases.size(), outcomes.size()});
    for (Outcome& outcome : outcomes) {
      save(outcome, options.directory, report.warnings);
      report.cases.push_back(std::move(outcome.about));
      report.batch.cases.push_back(std::move(outcome.report));
    }
  }
  return report;
}

}  // namespace msverify::sweeping
