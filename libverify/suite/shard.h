// Splits a suite among runs that never talk to each other, and notes in each report what `report merge` will need.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "libconvert/support/json.h"

namespace msverify {

inline constexpr size_t kMostShards = 100'000;

struct Shard {
  size_t index = 1;  // From 1.
  size_t count = 1;
};

// What is never divided among shards.
struct SuiteItem {
  std::string_view name;
  uint64_t checksum = 0;  // Of its contents.
  uint64_t cost = 0;
};

// A shard's share of a suite. Items and cases are numbered as in a run of the whole suite.
struct SuitePart {
  struct Place {
    size_t position = 0;  // In the report.
    size_t turn = 0;      // In the order of running.
  };

  Shard shard;
  uint64_t suite = 0;         // A digest of the items, whatever their order.
  uint64_t order = 0;         // And of their order.
  std::vector<size_t> items;  // Ascending.

  // The runner of the suite fills these in.
  size_t suite_cases = 0;
  size_t cases_per_file = 1;
  std::vector<Place> places;            // Of each case that ran.
  std::optional<size_t> stopping_turn;  // Of the case that ended the run under --fail-fast.
};

// Gives each item, the dearest first, to the shard that has least. The items' order makes no difference.
SuitePart split_suite(std::span<const SuiteItem> items, Shard shard);

// What all parts of one run have in common, beside the suite.
struct SuiteCommand {
  std::string name;                  // "compare" or "golden check"
  std::vector<std::string> options;  // Those that bear on the result, as in "--seed 3".
};

// Adds "shard" to the report of the part's cases. A report of none gets the verdict pass.
void mark_as_part(msconv::Json& report, const SuitePart& part, const SuiteCommand& command);

uint64_t digest_of(std::string_view text);

}  // namespace msverify
