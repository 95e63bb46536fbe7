// The state that the three stages of a reduction share: the smallest case known to fail, and the runs left.
#pragma once

#include <functional>
#include <set>
#include <string>
#include <vector>

#include "libverify/reduce/trial.h"

namespace msverify::reducing {

// A checked graph with fixed sizes and whole composites, and its inputs.
struct Specimen {
  msconv::LoadedGraph loaded;
  std::vector<msconv::Tensor> inputs;  // Empty if they are to be generated.

  // Checks it again after an edit. Returns whether it is legal.
  bool recheck();

  bool has_indices() const;  // Whether it gathers or scatters, so that an integer may have to stay in a range.
};

enum class Stage { Nodes, Shapes, Values };

class Search {
 public:
  using OnRun = std::function<void(const Search&)>;

  // `failure` is the original's, and counts as a run.
  Search(Trial failure, const Runner& runner, CaseOptions options, size_t most_runs, OnRun on_run);

  const Specimen& best() const { return best_; }
  const Trial& trial() const { return trial_; }  // Of the best. Its file lasts as long as this object.
  size_t runs() const { return runs_; }
  bool is_spent() const { return is_spent_; }  // A candidate was left untried.

  // Runs the candidate from a file, unless it is illegal or has run before. Keeps it if it fails in the same way.
  bool accepts(Specimen candidate, Stage stage);

 private:
  bool fails_alike(const Trial& trial, Stage stage) const;

  const Runner& runner_;
  CaseOptions options_;
  size_t most_runs_;
  OnRun on_run_;
  Scratch scratch_;
  Trial trial_;
  Specimen best_;
  std::set<std::vector<uint64_t>> tried_;
  size_t runs_ = 1;
  size_t accepted_ = 0;
  bool is_spent_ = false;
};

// Each goes on until no step of its kind keeps the failure, or the runs are spent.
void remove_nodes(Search& search);
void shrink_shapes(Search& search);
void simplify_values(Search& search);

}  // namespace msverify::reducing
