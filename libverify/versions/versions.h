// Compares two MindSpore releases from their definitions: for a file, or for every composite.
#pragma once

#include <cstdint>
#include <functional>
#include <set>
#include <string>
#include <vector>

#include "libconvert/load.h"
#include "libverify/versions/changes.h"

namespace msverify::versions {

struct Options {
  const msconv::Profile* from = nullptr;
  const msconv::Profile* to = nullptr;
  msconv::LoadOptions load;
  std::string inputs_path;  // May be empty.
  uint64_t seed = 0;
  std::vector<std::string> operators;  // The table's rows; empty for all.
};

// Never throws for a bad file: the outcome is then Error.
Comparison compare_file(const std::string& path, const Options& options);

struct OperatorRow {
  std::string op;
  size_t probes = 0;
  std::vector<Comparison> findings;  // The first probe that showed each change, the most urgent first.
  std::string reason;                // Why it has no probes, if it has none.
  Outcome outcome = Outcome::Same;
};

// A row for each of MindSpore's composites, sorted by name. Throws Error if the options name another operator.
std::vector<OperatorRow> compare_composites(const Options& options,
                                            const std::function<void(const std::string& op)>& announce);

// Writes each witness to a directory of its own under one root, as in0.npy, ... and graph.json if it has a graph.
class WitnessStore {
 public:
  WitnessStore(std::string root, const Options& options) : root_(std::move(root)), options_(options) {}

  // Does nothing if there is no witness. Frees its inputs. Throws Error.
  void save(Comparison& comparison);

 private:
  std::string root_;
  const Options& options_;
  std::set<std::string> used_;
};

}  // namespace msverify::versions
