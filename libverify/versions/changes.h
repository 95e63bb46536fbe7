// What changes for a graph between two MindSpore releases.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "libconvert/diff/graph_diff.h"
#include "libconvert/ir/graph.h"

namespace msverify::versions {

// From the least to the most urgent.
enum class Outcome { Same, Rounding, Undecided, Changed, Error };

// Inputs on which two graphs compute different values, and the element that shows it best.
struct Witness {
  std::vector<msconv::Tensor> inputs;
  std::string recipe;
  size_t draw = 0;  // Its place in the search.
  bool is_given = false;
  bool has_finite_inputs = true;
  bool shows_in_declared_types = false;

  size_t result = 0;  // In the order of msconv::results_of.
  msconv::Sizes position;
  double before = 0;  // In fp64.
  double after = 0;
  double size = 0;  // Of the difference, over that of the result; 1 or more is plain to see.

  // Where the inputs are not those of the user's file: the one operator, perhaps with smaller sizes, that they are for.
  std::optional<msconv::Graph> graph;

  std::string directory;  // Both are empty until it is saved.
  std::string graph_path;
};

struct Change {
  enum class Kind {
    Removed,  // An operator.
    Added,
    Refused,   // A call that was legal.
    Accepted,  // A call that was not.
    Declined,  // A legal call that the expander took.
    Expanded,  // A legal call that the expander declined.
    Shape,
    Type,
    Function,
    Default,
    Undecided,
    Rounding,
    Warning,  // Only one of the releases has it.
  };

  Kind kind = Kind::Function;
  std::string node;
  std::string op;
  std::string message;
  std::string rule;   // The label, where a rule decides.
  std::string trait;  // Of the profiles, where one explains a change of steps.
  std::string since;  // The release that changed that trait.
  bool is_inferred = false;
  std::vector<msconv::GraphChange> steps;  // Where the expansions part.
};

struct Comparison {
  std::string path;
  std::string request;  // For a probe: the call, in words.
  std::string chip;
  std::vector<Change> changes;  // Sorted by kind.
  std::vector<std::string> notes;
  std::optional<Witness> witness;
  std::string error;  // Why nothing was compared.

  Outcome outcome() const;
};

std::string_view name_of(Outcome outcome);
std::string_view name_of(Change::Kind kind);

}  // namespace msverify::versions
