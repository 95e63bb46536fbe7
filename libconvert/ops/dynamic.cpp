#include "libconvert/ops/dynamic.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <optional>
#include <set>
#include <tuple>

#include "libconvert/ir/size_search.h"
#include "libconvert/support/text.h"

namespace msconv {
namespace {

using Outcome = SearchResult::Outcome;

const Rule kInputShape{"input.shape", Basis::Format, "A shape that is given for an input fits the declared one."};
const Rule kBelowMin{"symbol.size.below-min", Basis::Format, "A size is at least its Symbol's min."};
const Rule kAboveMax{"symbol.size.above-max", Basis::Format,
                     "A size is at most its Symbol's max, if that is greater than its min."};
const Rule kResidue{"symbol.size.residue", Basis::Format,
                    "A size is its Symbol's divisor times 1 or more, plus its remainder."};
const Rule kUnique{"symbol.size.differs", Basis::Format, "A unique symbol has one size wherever it stands."};
const Rule kAllLegal{"dynamic.legal", Basis::Mathematics, "Says for which dynamic sizes the graph is proved legal."};
const Rule kUndecided{"dynamic.undecided", Basis::Mathematics,
                      "Says that a rule was neither proved nor broken for the dynamic sizes."};
const Rule kChosen{"dynamic.chosen", Basis::Format, "Says which sizes a run has chosen for the dynamic ones."};
const Rule kNoneChosen{"dynamic.not-chosen", Basis::Mathematics, "A run needs legal values for the dynamic sizes."};
const Rule kFromData{"dynamic.from-data", Basis::Mathematics, "Says that the size of a result depends on the data."};

constexpr std::string_view kFromDataStem = "count_from_data";

bool is_from_data(const std::string& symbol) { return symbol.starts_with(kFromDataStem); }

using msconv::listed;

std::string listed(const std::set<std::string>& names) { return listed(std::vector(names.begin(), names.end())); }

std::string listed(const Bindings& bindings) {
  std::vector<std::string> items;
  for (const auto& [name, size] : bindings) items.push_back(name + " = " + size.to_string());
  return listed(items);
}

std::set<std::string> symbols_in(const Graph& graph) {
  std::set<std::string> names;
  for (const Value& value : graph.values) {
    for (const Dim& dim : value.type.shape) collect_symbols(dim, names);
  }
  return names;
}

// Shows where the symbols stand.
std::string dynamic_inputs(const Graph& graph) {
  std::vector<std::string> items;
  for (const ValueId id : graph.inputs) {
    const Value& input = graph.values[id];
    if (!is_static(input.type.shape)) items.push_back(input.name + " is " + to_string(input.type.shape));
  }
  return items.empty() ? "no input is dynamic" : listed(items);
}

void substitute_throughout(Graph& graph, const Bindings& bindings, Diagnostics& diagnostics) {
  for (Value& value : graph.values) {
    if (is_static(value.type.shape)) continue;
    try {
      Shape shape = value.type.shape;
      for (Dim& dim : shape) {
        const Dim size = substitute(dim, bindings);
        // A negative size comes from a broken rule, which the next check names.
        dim = size.is_static() && size.size() < 0 ? graph.symbols.unknown() : size;
      }
      element_count(shape);
      value.type.shape = std::move(shape);
    } catch (const RuleError& error) {
      diagnostics.push_back(
          {error.rule, Severity::Error, fmt::format("'{}': {}", value.name, error.what()), value.where});
    }
  }
}

// Collects the sizes that the user gives, and holds each to its symbol's limits.
class Binder {
 public:
  Binder(Graph& graph, Diagnostics& diagnostics) : graph_(graph), diagnostics_(diagnostics) {}

  void bind_dim(const std::string& name, int64_t size) {
    const std::set<std::string> all = symbols_in(graph_);
    std::vector<std::string> meant;
    std::copy_if(all.begin(), all.end(), std::back_inserter(meant),
                 [&](const std::string& symbol) { return graph_.symbols.at(symbol).label == name; });
    if (meant.empty() && all.contains(name)) meant.push_back(name);
    if (meant.empty()) {
      throw Error(
          fmt::format("{}: --dim names '{}', which is no free symbol; {}", graph_.path, name, dynamic_inputs(graph_)));
    }
    for (const std::string& symbol : meant) bind(symbol, size, "--dim " + name, {});
  }

  void bind_input(const Value& input, const Sizes& sizes) {
    const Shape& shape = input.type.shape;
    for (size_t axis = 0; shape.size() == sizes.size() && axis < shape.size(); ++axis) {
      if (const std::string* symbol = as_symbol(shape[axis])) {
        bind(*symbol, sizes[axis], fmt::format("axis {} of '{}'", axis, input.name), input.where);
      }
    }
  }

  void finish(const std::map<ValueId, Sizes>& shapes) {
    // A bare symbol has had its say in bind().
    std::map<ValueId, Shape> declared;
    for (const auto& [id, sizes] : shapes) declared[id] = graph_.type(id).shape;
    substitute_throughout(graph_, bindings_, diagnostics_);
    for (const auto& [id, sizes] : shapes) {
      Value& input = graph_.values[id];
      Shape& shape = input.type.shape;
      bool fits = shape.size() == sizes.size();
      for (size_t axis = 0; fits && axis < shape.size(); ++axis) {
        if (as_symbol(declared[id][axis]) != nullptr) continue;
        if (!shape[axis].is_static()) shape[axis] = sizes[axis];
        fits = shape[axis] == sizes[axis] && sizes[axis] >= 0;
      }
      if (fits) continue;
      refuse(kInputShape, input.where,
             fmt::format("'{}' is given the shape {}; it must be {}", input.name, to_string(sizes), to_string(shape)));
    }
  }

 private:
  void refuse(const Rule& rule, Location where, std::string message) {
    diagnostics_.push_back({&rule, Severity::Error, std::move(message), where});
  }

  void bind(const std::string& name, int64_t size, const std::string& place, Location where) {
    const auto must_be = [&](const Rule& rule, const std::string& allowed) {
      refuse(rule, where, fmt::format("{} is {}; as {} it must be {}", place, size, name, allowed));
    };
    if (const auto earlier = bindings_.find(name); earlier != bindings_.end()) {
      if (earlier->second != size) must_be(kUnique, fmt::format("{}, like {}", earlier->second.size(), places_[name]));
      return;
    }
    bindings_[name] = size;
    places_[name] = place;
    const Symbol& symbol = graph_.symbols.at(name);
    const bool is_declared = !symbol.declaration.is_null();
    if (const int64_t least = is_declared ? symbol.min : 0; size < least) {
      must_be(kBelowMin, fmt::format("at least {}", least));
    } else if (size > symbol.max) {
      must_be(kAboveMax, fmt::format("at most {}", symbol.max));
    } else if (is_declared && (size < symbol.divisor || size % symbol.divisor != symbol.remainder)) {
      must_be(kResidue, fmt::format("{} * k + {} for some k of 1 or more", symbol.divisor, symbol.remainder));
    }
  }

  Graph& graph_;
  Diagnostics& diagnostics_;
  Bindings bindings_;
  std::map<std::string, std::string> places_;
};

// Symbols that are expressed through others, because the operators need them equal.
class Ties {
 public:
  // Ties a side of the claim to the other if it can. Returns whether the claim then holds by itself.
  bool absorb(const Claim& stated) {
    if (stated.kind != Claim::Kind::Equal && stated.kind != Claim::Kind::Broadcasts) return false;
    const Claim claim = apply(stated);
    if (plainly_holds(claim)) return true;
    // The earlier symbol stays free: d2 comes before d10.
    const auto order = [](const Dim& dim) { return std::pair(dim.to_string().size(), dim.to_string()); };
    const bool is_left_later = order(claim.left) > order(claim.right);
    const Dim& later = is_left_later ? claim.left : claim.right;
    const Dim& earlier = is_left_later ? claim.right : claim.left;
    return tie(later, earlier) || tie(earlier, later);
  }

  Dim apply(Dim dim) const {
    for (Dim next = substitute(dim, tied_); next != dim; next = substitute(dim, tied_)) dim = next;
    return dim;
  }

  Claim apply(const Claim& claim) const { return {claim.kind, apply(claim.left), apply(claim.right)}; }

  Bindings all() const {
    Bindings resolved;
    for (const auto& [name, size] : tied_) resolved[name] = apply(size);
    return resolved;
  }

 private:
  bool tie(const Dim& symbol, const Dim& size) {
    const std::string* name = as_symbol(symbol);
    std::set<std::string> used;
    collect_symbols(size, used);
    return name != nullptr && !used.contains(*name) && tied_.emplace(*name, size).second;
  }

  Bindings tied_;
};

// The open claims of one graph, each stated once.
class Problem {
 public:
  Problem(const Graph& graph, std::span<const OpenClaim> open) : graph_(graph), names_(symbols_in(graph)) {
    std::set<std::tuple<Claim::Kind, std::string, std::string>> seen;
    for (const OpenClaim& entry : open) {
      const auto& [kind, left, right] = entry.claim;
      if (!seen.emplace(kind, left.to_string(), right.to_string()).second) continue;
      claims_.push_back(&entry);
      names_.merge(symbols_of(entry.claim));
    }
    for (const std::string& name : names_) region_[name] = sizes_allowed(graph.symbols.at(name));
  }

  bool is_static() const { return names_.empty(); }
  bool is_settled() const { return claims_.empty() && std::all_of(names_.begin(), names_.end(), is_from_data); }

  // Small sizes that differ from each other and from 1 where they may, so that a run shows axes that are mixed up.
  std::optional<Bindings> telling_sizes() {
    Region varied = region_;
    constexpr std::array<int64_t, 4> kFirstChoices{5, 3, 4, 6};
    try {
      Ties ties;
      for (const OpenClaim* entry : claims_) ties.absorb(entry->claim);
      const Bindings tied = ties.all();
      size_t count = 0;
      for (auto& [name, values] : varied) {
        if (tied.contains(name)) continue;
        const int64_t wanted = count < kFirstChoices.size() ? kFirstChoices[count++] : 2;
        while (values.first < wanted && values.step <= values.last - values.first) values.first += values.step;
      }
      for (const Region* region : {&varied, &region_}) {
        const SearchResult found = search_.find(conditions_under(tied), *region);
        if (found.outcome == Outcome::Found) return completed(found.sizes, *region, tied);
      }
    } catch (const RuleError&) {
      varied = region_;  // The ties overflow. Sizes of 1 may still broadcast.
    }
    for (const Region* region : {&varied, &region_}) {
      const SearchResult found = search_.find(first_conditions(claims_.size()), *region);
      if (found.outcome == Outcome::Found) return completed(found.sizes, *region, {});
    }
    return std::nullopt;
  }

  void settle(Diagnostics& diagnostics) {
    const std::optional<Bindings> legal = telling_sizes();
    if (!legal) {
      if (std::optional<Diagnostic> error = contradiction()) {
        diagnostics.push_back(std::move(*error));
        return;
      }
      diagnostics.push_back({&kUndecided, Severity::Warning,
                             fmt::format("no legal values of {} were found, nor a proof that there are none; give "
                                         "--shape or --dim",
                                         listed(names_))});
    }
    const Bindings tied = legal ? unstated_ties(*legal) : Bindings{};
    const size_t before = diagnostics.size();
    report_exceptions(tied, legal, diagnostics);
    if (legal && diagnostics.size() == before) diagnostics.push_back({&kAllLegal, Severity::Note, all_legal(tied)});
  }

 private:
  std::vector<Condition> first_conditions(size_t count) const {
    std::vector<Condition> conditions;
    conditions.reserve(count);
    for (size_t i = 0; i < count; ++i) conditions.push_back({claims_[i]->claim});
    return conditions;
  }

  // A symbol that is tied no longer appears, so its limits become claims.
  std::vector<Condition> conditions_under(const Bindings& tied) const {
    std::vector<Condition> conditions;
    for (const auto& [name, size] : tied) {
      const Progression& values = region_.at(name);
      conditions.push_back({at_most(values.first, size)});
      if (values.last != Symbol::kUnbounded) conditions.push_back({at_most(size, values.last)});
      if (values.step != 1) conditions.push_back({multiple_of(size - values.first, values.step)});
    }
    for (const OpenClaim* entry : claims_) conditions.push_back({substitute(entry->claim, tied)});
    return conditions;
  }

  static Bindings completed(Bindings sizes, const Region& region, const Bindings& tied) {
    for (const auto& [name, values] : region) sizes.emplace(name, values.first);
    for (const auto& [name, size] : tied) sizes[name] = substitute(size, sizes);
    return sizes;
  }

  // The first claim that cannot hold together with those before it.
  std::optional<Diagnostic> contradiction() {
    const auto is_impossible = [&](const std::vector<Condition>& conditions) {
      return search_.find(conditions, region_).outcome == Outcome::None;
    };
    const auto error = [](const OpenClaim& entry, std::string_view qualifier) {
      Diagnostic diagnostic = entry.if_broken;
      diagnostic.message += fmt::format("; this fails for every {}{}", listed(symbols_of(entry.claim)), qualifier);
      return diagnostic;
    };
    for (const OpenClaim* entry : claims_) {
      if (is_impossible({{entry->claim}})) return error(*entry, "");
    }
    size_t possible = 0;
    size_t impossible = claims_.size();
    if (!is_impossible(first_conditions(impossible))) return std::nullopt;
    while (impossible - possible > 1) {
      const size_t middle = (possible + impossible) / 2;
      (is_impossible(first_conditions(middle)) ? impossible : possible) = middle;
    }
    return error(*claims_[possible], " that the earlier rules allow");
  }

  // A size of -1 does not say which others it equals, so that is deduced. A Symbol does say, and is taken at its word.
  Bindings unstated_ties(const Bindings& legal) const {
    const auto is_unstated = [&](const std::string& name) { return graph_.symbols.at(name).declaration.is_null(); };
    Ties ties;
    for (const OpenClaim* entry : claims_) {
      const auto& [kind, left, right] = entry->claim;
      const std::set<std::string> names = symbols_of(entry->claim);
      if (std::all_of(names.begin(), names.end(), is_unstated) && substitute(left, legal) == substitute(right, legal)) {
        ties.absorb(entry->claim);
      }
    }
    return ties.all();
  }

  // Warns of each claim that some sizes break. Sizes that an earlier warning covers are not looked at again.
  void report_exceptions(const Bindings& tied, const std::optional<Bindings>& legal, Diagnostics& diagnostics) {
    constexpr size_t kMostWarnings = 8;
    const size_t full = diagnostics.size() + kMostWarnings;
    std::vector<Condition> assumed;
    for (const OpenClaim* entry : claims_) {
      if (diagnostics.size() == full) {
        diagnostics.push_back(
            {&kUndecided, Severity::Warning,
             fmt::format("after {} such warnings, the other rules on dynamic sizes were not examined", kMostWarnings)});
        return;
      }
      const Claim claim = substitute(entry->claim, tied);
      std::vector<Condition> conditions{{claim, false}};
      SearchResult found = search_.find(conditions, region_);
      if (found.outcome != Outcome::None && !assumed.empty()) {
        conditions.insert(conditions.end(), assumed.begin(), assumed.end());
        const SearchResult fresh = search_.find(conditions, region_);
        if (fresh.outcome != Outcome::Undecided) found = fresh;
      }
      if (found.outcome == Outcome::None) continue;

      Diagnostic warning = entry->if_broken;
      warning.severity = Severity::Warning;
      if (found.outcome == Outcome::Undecided) {
        warning.message = fmt::format("could not decide whether {} holds for all {}: {}", warning.rule->label,
                                      listed(symbols_of(claim)), warning.message);
        warning.rule = &kUndecided;
      } else {
        const auto relevant = [&](const Bindings& sizes) {
          Bindings chosen;
          for (const std::string& name : symbols_of(entry->claim)) {
            chosen[name] = substitute(substitute(Dim::symbol(name), tied), sizes);
          }
          return listed(chosen);
        };
        warning.message += "; this fails for " + relevant(found.sizes);
        if (legal) warning.message += ", and holds for " + relevant(*legal);
        assumed.push_back({claim});
      }
      diagnostics.push_back(std::move(warning));
    }
  }

  std::string all_legal(const Bindings& tied) const {
    std::set<std::string> free = names_;
    std::erase_if(free, [&](const std::string& name) { return tied.contains(name) || is_from_data(name); });
    std::string text = free.empty() ? "legal" : "legal for all " + listed(free);
    if (!tied.empty()) text += fmt::format(" where {}, as deduced from the operators", listed(tied));
    return fmt::format("{} ({})", text, dynamic_inputs(graph_));
  }

  const Graph& graph_;
  std::set<std::string> names_;
  std::vector<const OpenClaim*> claims_;
  Region region_;
  SizeSearch search_;
};

}  // namespace

void bind_sizes(Graph& graph, const std::map<ValueId, Sizes>& shapes, const std::map<std::string, int64_t>& dims,
                Diagnostics& diagnostics) {
  Binder binder(graph, diagnostics);
  for (const auto& [name, size] : dims) binder.bind_dim(name, size);
  for (const auto& [id, sizes] : shapes) binder.bind_input(graph.values[id], sizes);
  binder.finish(shapes);
}

void settle_claims(const Graph& graph, Findings& findings) {
  Problem problem(graph, findings.open_claims);
  if (problem.is_settled()) return;
  try {
    problem.settle(findings.diagnostics);
  } catch (const RuleError& error) {
    findings.diagnostics.push_back(
        {&kUndecided, Severity::Warning, fmt::format("could not decide which sizes are legal: {}", error.what())});
  }
}

bool choose_sizes(Graph& graph, std::span<const OpenClaim> claims, Diagnostics& diagnostics) {
  Problem problem(graph, claims);
  if (problem.is_static()) return false;
  const std::string inputs = dynamic_inputs(graph);
  const std::optional<Bindings> sizes = problem.telling_sizes();
  if (!sizes) {
    diagnostics.push_back(
        {&kNoneChosen, Severity::Error, fmt::format("found no legal sizes ({}); give --shape or --dim", inputs)});
    return false;
  }
  diagnostics.push_back(
      {&kChosen, Severity::Note, fmt::format("chose {} ({}); --shape or --dim sets others", listed(*sizes), inputs)});
  substitute_throughout(graph, *sizes, diagnostics);
  return true;
}

Dim size_from_data(Call& call) {
  const Node& node = call.node();
  std::string name(kFromDataStem);
  if (call.graph().nodes.size() > 1 && !node.outputs.empty()) name += fmt::format("_{}", node.outputs[0]);
  call.note(kFromData, fmt::format("the size {} of the result depends on the data; --inputs gives it", name));
  return Dim::symbol(name);
}

bool has_sizes_from_data(const Diagnostics& diagnostics) {
  return std::any_of(diagnostics.begin(), diagnostics.end(), [](const Diagnostic& d) { return d.rule == &kFromData; });
}

}  // namespace msconv
