// A checked graph, indexed for walking along its dataflow.
#pragma once

#include <limits>
#include <string>
#include <unordered_map>
#include <vector>

#include "libconvert/load.h"

namespace msverify::matching {

inline constexpr size_t kNone = std::numeric_limits<size_t>::max();

struct Model {
  // `runnable` is the same graph after msconv::make_runnable().
  Model(msconv::LoadedGraph checked, const msconv::Graph& runnable);

  const msconv::Graph& graph() const { return whole.graph; }
  int64_t size(msconv::ValueId value) const { return msconv::element_count(sizes_of(graph().type(value).shape)); }
  std::string_view type_of(size_t node) const { return spelled_op(graph(), graph().nodes[node]); }

  // A later result that nothing reads is often a placeholder, as those of BatchNorm are.
  bool is_needed(msconv::ValueId value) const;

  // The nodes with this name or with a result of this name, whatever the punctuation and the letter case.
  const std::vector<size_t>& nodes_named(std::string_view name) const;

  msconv::LoadedGraph whole;  // Sizes that the graph computes are constants here.

  // By value.
  std::vector<size_t> producers;
  std::vector<msconv::ValueId> same_as;      // An earlier value that must have the same bytes; or itself.
  std::vector<msconv::ValueId> roots;        // The first such value.
  std::vector<std::vector<size_t>> readers;  // Of a root and of all that are the same as it.
  std::vector<bool> is_output;               // Likewise.
  std::vector<bool> is_static;               // It depends on no input's elements.
  std::vector<bool> is_overwritten;

  // By node.
  std::vector<bool> is_view;  // It hands on its input's bytes, as Reshape does.

 private:
  void trace_steps(const msconv::Graph& runnable);
  void find_repeated_nodes();

  std::vector<bool> is_read_;
  std::unordered_map<std::string, std::vector<size_t>> by_name_;
};

}  // namespace msverify::matching
