#include "libverify/versions/meaning.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "libconvert/ops/dynamic.h"
#include "libconvert/ops/op.h"
#include "libconvert/support/text.h"
#include "libverify/versions/search.h"

namespace msverify::versions {
namespace {

using msconv::Graph;
using msconv::GraphChange;
using msconv::Json;
using msconv::LoadedGraph;
using msconv::Profile;
using Kind = Change::Kind;

Profile with_trait_of(Profile release, const std::string& trait, const Profile& other) {
  release.traits.set(trait, *other.traits.find(trait));
  return release;
}

// Names the last release between the two that set the trait.
void add_origin(Change& change, const Releases& releases) {
  bool is_between = false;
  for (const Profile& release : msconv::all_releases()) {
    const Json* entry = release.file.at("traits").find(change.trait);
    if (is_between && entry != nullptr) {
      change.since = release.name;
      change.is_inferred = entry->find("inferred") != nullptr;
    }
    if (release.name == releases.from.name) is_between = !is_between;
    if (release.name == releases.to.name) is_between = !is_between;
  }
}

// The constants and attributes that differ, then the steps that come and go.
std::string where_they_part(const std::vector<GraphChange>& steps) {
  constexpr size_t kMostNamed = 4;
  std::vector<std::string> changed;
  std::vector<std::string> removed;
  std::vector<std::string> added;
  for (const GraphChange& step : steps) {
    if (step.subject != GraphChange::Subject::Node || step.kind == GraphChange::Kind::Changed) {
      changed.push_back(step.message);
    } else if (step.kind == GraphChange::Kind::Removed) {
      removed.push_back(step.old_node);
    } else {
      added.push_back(step.op);
    }
  }
  // Where steps come and go, what else differs mostly follows from that.
  if (removed.empty() && added.empty()) return changed[0] + (changed.size() > 1 ? ", and more" : "");
  if (removed.empty()) return "it gains the steps " + msconv::listed(added, kMostNamed);
  if (added.empty()) return "it loses the steps " + msconv::listed(removed, kMostNamed);
  return fmt::format("the steps {} give way to {}", msconv::listed(removed, kMostNamed),
                     msconv::listed(added, kMostNamed));
}

// What was found for one call.
struct Finding {
  std::vector<Change> changes;
  std::optional<Witness> witness;
  bool is_shrunk = false;
  bool strays_on_non_finite = false;
};

// Compares the two expansions of one call, and then tells apart the traits that make them differ.
class CallStudy {
 public:
  CallStudy(LoadedGraph call, const Releases& releases, uint64_t seed)
      : call_(std::move(call)), releases_(releases), options_{.seed = seed} {}

  Finding run(std::set<std::string>* seen) && {
    const Graph full = steps_under(call_, releases_.from);
    const std::vector<GraphChange> steps = diff_graphs(full, steps_under(call_, releases_.to));
    if (steps.empty() || (seen != nullptr && !seen->insert(fingerprint(steps)).second)) return {};

    finding_.is_shrunk = shrink(call_, releases_);
    const Graph before = steps_under(call_, releases_.from);
    const Graph after = steps_under(call_, releases_.to);
    const Search whole = search_for_witness(before, after, options_);
    for (const auto& [trait, value] : releases_.to.traits.members()) {
      if (*releases_.from.traits.find(trait) != value) study_trait(trait, full, before, after, whole);
    }
    // Two traits may take effect only together.
    Change overall = change_for(whole, steps);
    const auto is_as_grave = [&](const Change& change) { return change.kind == overall.kind; };
    if (std::none_of(finding_.changes.begin(), finding_.changes.end(), is_as_grave)) {
      finding_.changes.push_back(std::move(overall));
    }
    finding_.strays_on_non_finite = whole.strays_on_non_finite && !whole.witness;
    finding_.witness = whole.witness;
    if (finding_.witness) finding_.witness->graph = call_.graph;
    return std::move(finding_);
  }

 private:
  std::string fingerprint(const std::vector<GraphChange>& steps) const {
    std::string text = call_.graph.nodes[0].op;
    for (const auto& [name, value] : call_.graph.nodes[0].attrs.members()) text += " " + name + "=" + to_text(value);
    for (const msconv::Value& value : call_.graph.values) text += fmt::format(" {}", name_of(value.type.dtype));
    for (const GraphChange& step : steps) text += fmt::format(" {}:{}:{}", step.op, step.old_value, step.new_value);
    return text;
  }

  static Change change_for(const Search& search, std::vector<GraphChange> steps) {
    Change change{.kind = Kind::Function, .message = where_they_part(steps), .steps = std::move(steps)};
    if (search.witness) {
      if (!search.witness->has_finite_inputs) change.message += "; only NaN or infinite inputs show it";
    } else if (search.doubt.empty()) {
      change.kind = Kind::Rounding;
    } else {
      change.kind = Kind::Undecided;
      change.message += "; but " + search.doubt;
    }
    return change;
  }

  // The older release with this one trait of the newer.
  void study_trait(const std::string& trait, const Graph& full, const Graph& before, const Graph& after,
                   const Search& whole) {
    const Profile mixed = with_trait_of(releases_.from, trait, releases_.to);
    const LoadedGraph checked = checked_under(call_, mixed);
    if (has_errors(checked.diagnostics)) return;
    const Graph steps = steps_under(call_, mixed);
    std::vector<GraphChange> changes = diff_graphs(before, steps);
    if (changes.empty()) return;

    const bool is_sole_cause = diff_graphs(steps, after).empty();
    // Sizes in the report are those of the user's graph where that can be done.
    if (is_sole_cause && finding_.is_shrunk) changes = diff_graphs(full, steps_under(original_, releases_.to));
    const bool needs_search = whole.witness && !is_sole_cause;
    Change change = change_for(needs_search ? search_for_witness(before, steps, options_) : whole, std::move(changes));
    change.trait = trait;
    add_origin(change, releases_);
    if (const std::string attribute = attribute_with_default(trait, before, mixed); !attribute.empty()) {
      Change& changed_default = finding_.changes.emplace_back(change);
      changed_default.kind = Kind::Default;
      changed_default.steps.clear();
      changed_default.message =
          fmt::format("the default of {0} was {1} and is {2}; give {0} in the call to keep it", attribute,
                      to_text(*releases_.from.traits.find(trait)), to_text(*releases_.to.traits.find(trait)));
    }
    finding_.changes.push_back(std::move(change));
  }

  // A trait is a default if an attribute, named as the trait's name ends, undoes its change.
  std::string attribute_with_default(const std::string& trait, const Graph& before, const Profile& mixed) const {
    for (size_t cut = trait.find('_'); cut != std::string::npos; cut = trait.find('_', cut + 1)) {
      std::string attribute = trait.substr(cut + 1);
      LoadedGraph pinned = call_;
      msconv::Attrs& attrs = pinned.graph.nodes[0].attrs;
      if (attrs.has(attribute)) continue;
      attrs.set(attribute, *releases_.from.traits.find(trait));
      if (has_errors(checked_under(pinned, mixed).diagnostics)) continue;
      if (diff_graphs(before, steps_under(pinned, mixed)).empty()) return attribute;
    }
    return "";
  }

  LoadedGraph call_;
  const LoadedGraph original_ = call_;
  const Releases& releases_;
  SearchOptions options_;
  Finding finding_;
};

// Gives the newer side the sizes that were chosen for the older.
LoadedGraph with_sizes_of(LoadedGraph as_read, const Graph& steps) {
  std::map<msconv::ValueId, msconv::Sizes> shapes;
  for (const msconv::ValueId id : as_read.graph.inputs) {
    const msconv::Shape& chosen = steps.type(id).shape;
    if (!is_static(as_read.graph.type(id).shape) && is_static(chosen)) shapes[id] = sizes_of(chosen);
  }
  if (!shapes.empty()) bind_sizes(as_read.graph, shapes, {}, as_read.diagnostics);
  return as_read;
}

class GraphStudy {
 public:
  GraphStudy(const LoadedGraph& as_read, const Releases& releases, const MeaningOptions& options,
             Comparison& comparison)
      : releases_(releases),
        options_(options),
        comparison_(comparison),
        checked_(checked_under(as_read, releases.from, options.given)),
        before_(steps_of(checked_, options.given)),
        after_(steps_of(checked_under(with_sizes_of(as_read, before_), releases.to, options.given), options.given)) {}

  void run() {
    std::vector<GraphChange> steps = diff_graphs(before_, after_);
    if (steps.empty()) return;
    for (const msconv::Node& node : checked_.graph.nodes) {
      if (!msconv::find_op(node.op)->is_primitive) study(node);
    }
    if (options_.seen != nullptr) return keep_witness_of_call();
    if (!has_explanation_) {
      comparison_.changes.push_back(
          {.kind = Kind::Undecided, .message = where_they_part(steps), .steps = std::move(steps)});
    }
    if (has(Kind::Function) || has(Kind::Undecided)) search_whole_graph();
  }

 private:
  bool has(Kind kind) const {
    return std::any_of(comparison_.changes.begin(), comparison_.changes.end(),
                       [&](const Change& change) { return change.kind == kind; });
  }

  void study(const msconv::Node& node) {
    LoadedGraph call = isolated(checked_, before_, node, options_.given);
    const auto [entry, is_new] = findings_.try_emplace(signature_of(call.graph));
    Finding& finding = entry->second;
    try {
      if (is_new) finding = CallStudy(std::move(call), releases_, options_.seed).run(options_.seen);
    } catch (const msconv::Error& error) {
      finding.changes = {
          {.kind = Kind::Undecided, .message = fmt::format("it cannot be studied alone: {}", error.what())}};
    }
    for (Change change : finding.changes) {
      change.node = node.name;
      change.op = spelled_op(checked_.graph, node);
      comparison_.changes.push_back(std::move(change));
      has_explanation_ = true;
    }
    if (finding.witness && first_ == nullptr) first_ = &finding;
    if (is_new && finding.strays_on_non_finite) {
      comparison_.notes.push_back(
          fmt::format("{}: where both releases give NaN or infinity, they differ in which and where", node.name));
    }
  }

  void keep_witness_of_call() {
    if (first_ != nullptr) comparison_.witness = first_->witness;
  }

  // A change inside the graph need not reach its results, and a witness should fit the user's file.
  void search_whole_graph() {
    const Graph& graph = checked_.graph;
    if (first_ != nullptr && graph.nodes.size() == 1 && !first_->is_shrunk && options_.given.empty() &&
        graph.inputs == first_->witness->graph->inputs && graph.outputs == first_->witness->graph->outputs) {
      keep_witness_of_call();
      return comparison_.witness->graph.reset();
    }
    SearchOptions options{.seed = options_.seed, .given = options_.given};
    if (first_ != nullptr) options.first_draw = first_->witness->draw;
    Search search = search_for_witness(before_, after_, options);
    comparison_.witness = std::move(search.witness);
    if (comparison_.witness) {
      if (!has(Kind::Function)) {
        comparison_.changes.push_back({.kind = Kind::Function, .message = "the results of the whole graph differ"});
      }
      return;
    }
    keep_witness_of_call();
    if (!search.is_complete) {
      comparison_.notes.push_back("the whole graph was not searched to the end: " + search.doubt);
      return;
    }
    for (Change& change : comparison_.changes) {
      if (change.kind != Kind::Function) continue;
      change.kind = Kind::Undecided;
      change.message += fmt::format(
          "; alone it is another function, but none of {} draws showed that in the graph's results", search.draws);
    }
  }

  const Releases& releases_;
  const MeaningOptions& options_;
  Comparison& comparison_;
  const LoadedGraph checked_;
  const Graph before_;
  const Graph after_;
  std::map<std::string, Finding> findings_;  // By signature, since a model repeats its calls.
  const Finding* first_ = nullptr;           // With a witness.
  bool has_explanation_ = false;
};

}  // namespace

void compare_meaning(const LoadedGraph& as_read, const Releases& releases, const MeaningOptions& options,
                     Comparison& comparison) {
  GraphStudy(as_read, releases, options, comparison).run();
}

}  // namespace msverify::versions
