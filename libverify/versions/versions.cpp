#include "libverify/versions/versions.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <map>

#include "libconvert/formats/kernel_json.h"
#include "libconvert/ops/ge/lookup.h"
#include "libconvert/support/files.h"
#include "libconvert/support/open_file.h"
#include "libconvert/tensor/graph_data.h"
#include "libconvert/tensor/npy.h"
#include "libverify/versions/meaning.h"
#include "libverify/versions/probes.h"

namespace msverify::versions {
namespace {

namespace fs = std::filesystem;
using msconv::LoadedGraph;
using Kind = Change::Kind;

Outcome outcome_of(Kind kind) {
  if (kind <= Kind::Function) return Outcome::Changed;
  if (kind == Kind::Undecided) return Outcome::Undecided;
  return kind == Kind::Rounding ? Outcome::Rounding : Outcome::Same;  // A default comes with the change that it causes.
}

bool has_composites(const msconv::Graph& graph) {
  return std::any_of(graph.nodes.begin(), graph.nodes.end(), [](const msconv::Node& node) {
    const msconv::OpDef& def = *msconv::find_op(node.op);
    return !def.is_primitive && def.expand != nullptr;
  });
}

void compare_valid(const LoadedGraph& as_read, const LoadedGraph& before, const LoadedGraph& after,
                   const MeaningOptions& options, Comparison& comparison) {
  comparison.changes = changes_of_results(before.graph, after.graph);
  const bool has_same_results = comparison.changes.empty();
  compare_expanders(before, after, comparison);
  if (!has_composites(before.graph)) {
    comparison.notes.emplace_back(
        "it holds no composite, and a primitive means the same in every release; to see how an operator's expansion "
        "changes, give the operator itself");
  } else if (has_same_results) {
    try {
      compare_meaning(as_read, {*before.target.release, *after.target.release}, options, comparison);
    } catch (const msconv::Error& error) {
      comparison.changes.push_back(
          {.kind = Kind::Undecided, .message = fmt::format("its meaning cannot be compared: {}", error.what())});
    }
  }
}

Comparison compare_graph(const LoadedGraph& as_read, const Options& options, const MeaningOptions& meaning) {
  Comparison comparison{.path = as_read.graph.path, .chip = as_read.target.chip->name};
  const LoadedGraph before = checked_under(as_read, *options.from, meaning.given);
  const LoadedGraph after = checked_under(as_read, *options.to, meaning.given);
  if (has_errors(before.diagnostics) != has_errors(after.diagnostics)) {
    comparison.changes = changes_of_legality(before, after);
  } else if (has_errors(after.diagnostics)) {
    comparison.error = fmt::format("it is invalid under both releases; under {}:\n{}", options.to->name,
                                   msconv::InvalidGraph(comparison.path, after.diagnostics).what());
  } else {
    compare_valid(as_read, before, after, meaning, comparison);
  }
  std::stable_sort(comparison.changes.begin(), comparison.changes.end(),
                   [](const Change& a, const Change& b) { return a.kind < b.kind; });
  return comparison;
}

// The dialects of model files are left out: they only lower to the operators that are listed.
bool is_listed(const msconv::OpDef& op) {
  const bool is_of_dialect =
      msconv::spelled_op({.format = msconv::Format::MindIr}, {.op = std::string(op.name)}) != op.name;
  return !op.is_primitive && op.expand != nullptr && !is_of_dialect && !msconv::ge_ops::is_graph_operator(op.name);
}

std::vector<LoadedGraph> probe(const msconv::OpDef& op, const Options& options, OperatorRow& row) {
  const auto lacks = [&](const msconv::Profile* release) { return release_that_adds(op.name, *release) != nullptr; };
  if (lacks(options.from) && lacks(options.to)) {
    row.reason = "neither release has it";
    return {};
  }
  std::vector<LoadedGraph> probes = probes_of(op, {*options.from, *options.to}, options.load);
  if (probes.empty()) {
    row.reason = "not probed: no legal call was found; give one as a FILE";
    row.outcome = Outcome::Undecided;
  }
  return probes;
}

OperatorRow compare_composite(const msconv::OpDef& op, const Options& options) {
  OperatorRow row{.op = std::string(op.name)};
  std::set<std::string> searched;
  std::set<std::string> reported;
  for (const LoadedGraph& call : probe(op, options, row)) {
    Comparison comparison = compare_graph(call, options, {.seed = options.seed, .seen = &searched});
    ++row.probes;
    row.outcome = std::max(row.outcome, comparison.outcome());
    std::erase_if(comparison.changes, [&](const Change& change) {
      return !reported.insert(fmt::format("{} {} {}", name_of(change.kind), change.rule, change.trait)).second;
    });
    if (comparison.changes.empty()) continue;
    if (comparison.outcome() != Outcome::Changed) comparison.witness.reset();
    comparison.request = describe_probe(call);
    row.findings.push_back(std::move(comparison));
  }
  std::stable_sort(row.findings.begin(), row.findings.end(),
                   [](const Comparison& a, const Comparison& b) { return a.outcome() > b.outcome(); });
  return row;
}

}  // namespace

Outcome Comparison::outcome() const {
  Outcome gravest = error.empty() ? Outcome::Same : Outcome::Error;
  for (const Change& change : changes) gravest = std::max(gravest, outcome_of(change.kind));
  return gravest;
}

std::string_view name_of(Outcome outcome) {
  constexpr std::array kNames{"same", "rounding", "undecided", "changed", "error"};
  return kNames.at(static_cast<size_t>(outcome));
}

std::string_view name_of(Change::Kind kind) {
  constexpr std::array kNames{"removed", "added",    "refused", "accepted",  "declined", "expanded", "shape",
                              "type",    "function", "default", "undecided", "rounding", "warning"};
  return kNames.at(static_cast<size_t>(kind));
}

Comparison compare_file(const std::string& path, const Options& options) {
  try {
    msconv::LoadOptions load = options.load;
    load.ms_version = options.from->name;
    const LoadedGraph as_read = read_graph(path, load);
    if (has_errors(as_read.diagnostics)) throw msconv::InvalidGraph(path, as_read.diagnostics);
    msconv::GivenTensors given;
    if (!options.inputs_path.empty()) given = read_inputs(options.inputs_path, as_read.graph);
    return compare_graph(as_read, options, {.seed = options.seed, .given = given.tensors});
  } catch (const msconv::Error& error) {
    return {.path = path, .error = error.what()};
  } catch (const std::bad_alloc&) {
    return {.path = path, .error = "out of memory"};
  } catch (const std::exception& error) {
    return {.path = path, .error = fmt::format("internal error: {}", error.what())};
  }
}

std::vector<OperatorRow> compare_composites(const Options& options,
                                            const std::function<void(const std::string& op)>& announce) {
  std::map<std::string, const msconv::OpDef*> by_name;
  for (const msconv::ListedOp& op : msconv::all_ops()) {
    if (options.operators.empty() && is_listed(*op.def)) by_name.emplace(op.def->name, op.def);
  }
  for (const std::string& name : options.operators) {
    const msconv::OpDef* op = msconv::find_op(name);
    if (op == nullptr || op->is_primitive || op->expand == nullptr) {
      throw msconv::Error(fmt::format("'{}' is no composite; `msconv list operators` names them", name));
    }
    by_name.emplace(op->name, op);
  }
  std::vector<OperatorRow> rows;
  for (const auto& [name, op] : by_name) {
    announce(name);
    rows.push_back(compare_composite(*op, options));
  }
  return rows;
}

void WitnessStore::save(Comparison& comparison) {
  if (!comparison.witness) return;
  Witness& witness = *comparison.witness;
  const std::vector<msconv::Tensor> inputs = std::move(witness.inputs);
  witness.graph_path = comparison.path;
  if (witness.is_given) {
    witness.directory = options_.inputs_path;
    return;
  }

  const std::string name = comparison.request.empty() ? fs::path(comparison.path).stem().string() : comparison.path;
  const std::string stem = fs::path(root_) / fmt::format("{}-{}-{}", name, options_.from->name, options_.to->name);
  // Neither the user's inputs nor the graph that was read may be replaced.
  const auto is_taken = [&](const std::string& directory) {
    return used_.contains(directory) || msconv::is_same_file(directory, options_.inputs_path) ||
           msconv::is_same_file(directory + "/graph.json", comparison.path);
  };
  std::string directory = stem;
  for (size_t count = 2; is_taken(directory); ++count) directory = fmt::format("{}-{}", stem, count);
  used_.insert(directory);

  std::error_code error;
  fs::create_directories(directory, error);
  if (error) {
    throw msconv::Error(fmt::format("{}: cannot make the directory for a witness: {}; name another with -o", directory,
                                    error.message()));
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    write_npy(fmt::format("{}/{}.npy", directory, msconv::positional_input_name(i)), inputs[i]);
  }
  if (witness.graph) {
    witness.graph_path = directory + "/graph.json";
    msconv::write_file(witness.graph_path, {to_text(write_kernel_json(*witness.graph), 2), "\n"});
  }
  witness.directory = std::move(directory);
}

}  // namespace msverify::versions
