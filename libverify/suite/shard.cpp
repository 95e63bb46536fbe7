#include "libverify/suite/shard.h"

#include <fmt/core.h>

#include <algorithm>
#include <functional>
#include <numeric>
#include <queue>
#include <tuple>
#include <utility>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "libverify/golden/golden_file.h"

namespace msverify {
namespace {

using msconv::Json;

uint64_t extended(uint64_t digest, const SuiteItem& item) {
  return digest_of(fmt::format("{} {} {} {}", digest, item.checksum, item.cost, item.name));
}

}  // namespace

uint64_t digest_of(std::string_view text) { return XXH64(text.data(), text.size(), 0); }

SuitePart split_suite(std::span<const SuiteItem> items, Shard shard) {
  SuitePart part{.shard = shard};
  for (const SuiteItem& item : items) part.order = extended(part.order, item);

  std::vector<size_t> dearest_first(items.size());
  std::iota(dearest_first.begin(), dearest_first.end(), 0);
  std::sort(dearest_first.begin(), dearest_first.end(), [&](size_t a, size_t b) {
    return std::tie(items[b].cost, items[a].name, a) < std::tie(items[a].cost, items[b].name, b);
  });

  using Load = std::pair<uint64_t, size_t>;  // The cost so far, and the shard.
  std::priority_queue<Load, std::vector<Load>, std::greater<>> loads;
  for (size_t index = 1; index <= std::min(shard.count, items.size()); ++index) loads.emplace(0, index);
  for (const size_t item : dearest_first) {
    const auto [cost, index] = loads.top();
    loads.pop();
    loads.emplace(cost + items[item].cost, index);
    if (index == shard.index) part.items.push_back(item);
    part.suite = extended(part.suite, items[item]);
  }
  std::sort(part.items.begin(), part.items.end());
  return part;
}

void mark_as_part(Json& report, const SuitePart& part, const SuiteCommand& command) {
  std::vector<int64_t> positions;
  std::vector<int64_t> turns;
  positions.reserve(part.places.size());
  turns.reserve(part.places.size());
  for (const SuitePart::Place& place : part.places) {
    positions.push_back(static_cast<int64_t>(place.position));
    turns.push_back(static_cast<int64_t>(place.turn));
  }
  if (part.items.empty()) report.set("verdict", "pass");
  report.set("shard",
             Json::Object{{"index", uint64_t{part.shard.index}},
                          {"count", uint64_t{part.shard.count}},
                          {"command", command.name},
                          {"options", Json::Array(command.options.begin(), command.options.end())},
                          {"tool_version", tool_version()},
                          {"suite", fmt::format("{:016x}", part.suite)},
                          {"order", fmt::format("{:016x}", part.order)},
                          {"suite_cases", uint64_t{part.suite_cases}},
                          {"cases_per_file", uint64_t{part.cases_per_file}},
                          {"positions", positions},
                          {"turns", turns},
                          {"stopping_turn", part.stopping_turn ? Json(uint64_t{*part.stopping_turn}) : Json()}});
}

}  // namespace msverify
