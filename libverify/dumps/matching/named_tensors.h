// The tensors that a dump ties to a graph by their names: its inputs, and loose files.
#pragma once

#include <vector>

#include "libconvert/tensor/graph_data.h"
#include "libverify/dumps/dump.h"
#include "libverify/dumps/matching/model.h"
#include "libverify/dumps/name_map.h"

namespace msverify::matching {

// Fills in the inputs that `given` lacks and the dump has, for a graph as it was read. Returns for each input whether
// it is only a guess, which serves to fix dynamic sizes and for nothing else.
std::vector<bool> add_dumped_inputs(const Dump& dump, const msconv::Graph& graph, msconv::GivenTensors& given);

// Gives each loose file the name, type and shape of the value that it is named after, and sorts the files as the graph
// computes them. Those that hold the graph's inputs are dropped.
void name_loose_files(Dump& dump, const Model& model, const std::vector<NamePair>& pairs);

}  // namespace msverify::matching
