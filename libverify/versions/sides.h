// One graph under the rules and expansions of each of two releases.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "libconvert/load.h"
#include "libverify/versions/changes.h"

namespace msverify::versions {

using GivenInputs = std::span<const std::optional<msconv::Tensor>>;

// The graph as it was read, checked under the release, which must outlive the result.
msconv::LoadedGraph checked_under(msconv::LoadedGraph as_read, const msconv::Profile& release, GivenInputs given = {});

// The primitives that a valid graph means, with static sizes if it can run. Throws InvalidGraph.
msconv::Graph steps_of(const msconv::LoadedGraph& checked, GivenInputs given = {});

// Operators and calls that only one release takes. Empty if both graphs are valid, and if both are invalid.
std::vector<Change> changes_of_legality(const msconv::LoadedGraph& before, const msconv::LoadedGraph& after);

// For two valid graphs: the results' shapes and types.
std::vector<Change> changes_of_results(const msconv::Graph& before, const msconv::Graph& after);

// For two valid graphs: the calls that only one expander takes, the warnings that only one release has, and notes on
// how well the expansions are known.
void compare_expanders(const msconv::LoadedGraph& before, const msconv::LoadedGraph& after, Comparison& comparison);

}  // namespace msverify::versions
