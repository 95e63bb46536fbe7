// Which operator of one dump is which of another.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "libverify/dumps/dump.h"
#include "libverify/dumps/name_map.h"

namespace msverify {

// For each operator of `a`, its partner's position in `b`: by the map, else by name, else by type and place in the
// flow of data. Throws Error if the map names an operator that is not there.
std::vector<std::optional<size_t>> pair_operators(const Dump& a, const Dump& b, std::span<const NamePair> map);

// Whether the tensor may be one of the settings that newer releases of MindSpore dump after an operator's true inputs.
bool may_be_setting(const Dump& dump, const DumpTensor& input);

}  // namespace msverify
