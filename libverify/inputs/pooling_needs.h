// What the pooling primitives need of their operands, for the table in needs.cpp.
#pragma once

#include "libverify/inputs/needs.h"

namespace msverify {

void ask_samples(Site& site);
void ask_pool_max(Site& site);
void ask_pool_mean(Site& site);
Interval range_of_positions(const Site& site);
Terms window_terms(const Site& site);

// The second operand is the max pooling of the first.
void ask_with_maxima(Site& site);

// One bit for each window and channel, on a cell that holds data.
void ask_mask(Site& site);

// In range, and distinct within a plane if it has room.
void ask_plane_indices(Site& site);

}  // namespace msverify
