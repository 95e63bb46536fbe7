#pragma once

#include "libconvert/ir/diagnostic.h"
#include "libconvert/ir/graph.h"
#include "libconvert/profiles/profile.h"

namespace msconv {

// Spells out what only a graph kernel implies: FRACTAL_NZ broadcasting and products, indices out of range, and
// assignments, whose targets become further outputs in the order of results_of(). Every layout becomes the default.
void remove_kernel_conventions(Graph& graph, const Target& target, Diagnostics& diagnostics);

class Builder;

// UnsortedSegmentSum as a scatter. It drops a term whose id is out of range, where a scatter would count from the end.
void guarded_segment_sum(Builder& b);

}  // namespace msconv
