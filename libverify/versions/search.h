// Looks for inputs on which two graphs compute different functions.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "libverify/versions/sides.h"

namespace msverify::versions {

// Up to this cost, every draw is tried and the plainest witness is kept.
inline constexpr double kSmallCost = 1 << 12;

// What a run of the graph takes, in elements.
double cost_of(const msconv::Graph& graph);

struct SearchOptions {
  uint64_t seed = 0;
  GivenInputs given;                 // Tried first. Those that are no floats are kept in every draw.
  std::optional<size_t> first_draw;  // One that served for a part of the graph.
};

struct Search {
  std::optional<Witness> witness;
  size_t draws = 0;
  bool is_complete = false;  // Every draw was tried.
  std::string doubt;         // With no witness: why the graphs may differ all the same. Empty if they agree.
  bool strays_on_non_finite = false;
};

// Both graphs hold primitives alone. The work is bounded whatever their sizes.
Search search_for_witness(const msconv::Graph& before, const msconv::Graph& after, const SearchOptions& options);

}  // namespace msverify::versions
