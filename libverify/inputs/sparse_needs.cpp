#include "libverify/inputs/sparse_needs.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <random>
#include <unordered_set>

#include "libconvert/ops/sparse/invariants.h"

namespace msverify {
namespace {

using msconv::DType;
using msconv::Sizes;
using msconv::Tensor;
using namespace msconv::sparse;

constexpr int64_t kAnywhere = std::numeric_limits<int64_t>::max();

// Depends on the seed and a key, and not on the input that is being made, so that two inputs can share a draw. The
// standard fixes this engine's numbers, but not those of its distributions.
class Dice {
 public:
  Dice(const Stream& stream, uint64_t key) : engine_(stream.seed ^ ((key + 1) * 0x9E3779B97F4A7C15)) {}
  int64_t below(int64_t limit) { return static_cast<int64_t>(engine_() % static_cast<uint64_t>(limit)); }

 private:
  std::mt19937_64 engine_;
};

// The rows or the columns that may hold values: `count` of them, spread evenly from the first to the last.
struct Lanes {
  int64_t size;
  int64_t count;

  int64_t at(int64_t lane) const {
    return lane > 0 && lane + 1 == count ? size - 1 : lane * ((size - 1) / std::max<int64_t>(count - 1, 1));
  }
};

int64_t divide_up(int64_t count, int64_t each) { return count == 0 ? 0 : (count - 1) / each + 1; }

struct Grid {
  Lanes rows;
  Lanes columns;
};

// About `side` lanes each way, and more where `count` values need them.
Grid grid_for(int64_t height, int64_t width, int64_t count, int64_t side) {
  const int64_t rows = std::min(height, std::max(side, divide_up(count, std::min(width, side))));
  return {{height, rows}, {width, std::min(width, std::max(side, divide_up(count, rows)))}};
}

// How much of an axis an index of this type reaches.
int64_t reach(int64_t size, DType dtype) { return std::min(size - 1, largest_of(dtype)) + 1; }

// The sorted rows of `count` values, with no more in a row than it has columns, if that can be.
Integers draw_rows(const Grid& grid, int64_t count, Dice& dice) {
  if (count == 0) return {};
  // Few values in a tall matrix use few rows.
  const Lanes lanes{grid.rows.size, std::min(grid.rows.count / 4, count) == count ? 4 * count : grid.rows.count};
  const int64_t room = std::max(grid.columns.count, divide_up(count, lanes.count));
  Integers lengths(static_cast<size_t>(lanes.count));
  Integers open(lengths.size());
  std::iota(open.begin(), open.end(), int64_t{0});
  for (int64_t i = 0; i < count; ++i) {
    int64_t& lane = open[static_cast<size_t>(dice.below(std::ssize(open)))];
    if (++lengths[static_cast<size_t>(lane)] < room) continue;
    lane = open.back();
    open.pop_back();
  }
  Integers rows;
  for (int64_t lane = 0; lane < lanes.count; ++lane) {
    rows.insert(rows.end(), static_cast<size_t>(lengths[static_cast<size_t>(lane)]), lanes.at(lane));
  }
  return rows;
}

// Distinct, rising columns within each row.
Places draw_places(const Integers& rows, const Lanes& columns, Dice& dice) {
  Places places;
  Integers picks;
  for (auto row = rows.begin(); row != rows.end(); row += std::ssize(picks)) {
    const int64_t length = std::upper_bound(row, rows.end(), *row) - row;
    const Lanes lanes{columns.size, std::min(columns.size, std::max(columns.count, length))};
    picks.resize(static_cast<size_t>(length));
    for (int64_t& pick : picks) pick = dice.below(std::max<int64_t>(lanes.count - length, 0) + 1);
    std::sort(picks.begin(), picks.end());
    for (int64_t i = 0; i < length; ++i) {
      places.push_back({*row, lanes.at((picks[static_cast<size_t>(i)] + i) % lanes.count)});
    }
  }
  return places;
}

using Draw = std::function<Integers(const Stream&)>;

void ask_drawn(Site& site, size_t operand, std::string_view label, const Draw& draw, bool yields = false) {
  const auto make = [draw](DType dtype, const Sizes& shape, const Stream& stream) {
    return Tensor::from_integers(dtype, shape, draw(stream));
  };
  site.ask(operand, {.bounds = {0, kInfinity}, .is_index = true, .generator = make, .label = label, .yields = yields});
}

uint64_t key_of(const Site& site, size_t operand) { return site.node().inputs[operand]; }

// The rows that a vector of row pointers will stand for, whoever makes it. They are `otherwise` if that is not known.
Draw rows_behind(const ValueFacts& pointers, const Sizes& shape, int64_t count, const Draw& otherwise) {
  return [contents = pointers.contents, make = pointers.need.generator, shape, count, otherwise](const Stream& stream) {
    if (!contents && !make) return otherwise(stream);
    const Integers values = integers_in(contents ? *contents : make(DType::Int64, shape, stream));
    return pointer_faults(values, count, "").empty() ? rows_of(values) : otherwise(stream);
  };
}

// For columns that the user gave: a new row begins wherever a column would repeat.
Integers rows_for(const Integers& columns, int64_t height) {
  Integers rows;
  std::unordered_set<int64_t> seen;
  int64_t row = 0;
  for (const int64_t column : columns) {
    if (!seen.insert(column).second) {
      seen = std::unordered_set<int64_t>{column};
      row = std::min(row + 1, height - 1);
    }
    rows.push_back(row);
  }
  return rows;
}

Draw rows_in(const Grid& grid, int64_t count, uint64_t key) {
  return [=](const Stream& stream) {
    Dice dice(stream, 2 * key);
    return draw_rows(grid, count, dice);
  };
}

void ask_pointers(Site& site, size_t operand, const Draw& rows, bool yields = false) {
  const int64_t length = site.sizes(operand)[0];
  if (length == 0) return;
  ask_drawn(
      site, operand, "row pointers", [=](const Stream& stream) { return pointers_of(rows(stream), length - 1); },
      yields);
}

void ask_tensor(Site& site, const Components& x, int64_t side) {
  const int64_t count = site.sizes(x.indices())[0];
  const DType dtype = site.type(x.indices()).dtype;
  const bool is_coo = x.format == Format::Coo;
  const Grid grid = grid_for(is_coo ? reach(x.shape[0], dtype) : x.shape[0], reach(x.shape[1], dtype), count, side);
  Draw rows = rows_in(grid, count, key_of(site, x.first));
  if (!is_coo) {
    if (const std::optional<Tensor>& columns = site.facts(x.indices()).contents) {
      rows = [columns, height = x.shape[0]](const Stream&) { return rows_for(integers_in(*columns), height); };
    }
    ask_pointers(site, x.first, rows);
    rows = rows_behind(site.facts(x.first), site.sizes(x.first), count, rows);
  }
  const uint64_t key = 2 * key_of(site, x.indices()) + 1;
  ask_drawn(site, x.indices(), is_coo ? "distinct places, sorted" : "distinct columns, sorted in each row",
            [=](const Stream& stream) {
              Dice dice(stream, key);
              const Places places = draw_places(rows(stream), grid.columns, dice);
              return is_coo ? pairs_of(places) : columns_of(places);
            });
}

// The side of a square that these values would fill half.
int64_t crowded_side(int64_t count) { return static_cast<int64_t>(std::sqrt(2 * static_cast<double>(count))) + 2; }

int64_t largest_count(const Site& site, const std::vector<Components>& operands) {
  int64_t count = 0;
  for (const Components& x : operands) count = std::max(count, site.sizes(x.indices())[0]);
  return count;
}

}  // namespace

void ask_sparse(Site& site) {
  for (const Components& x : sparse_operands(site.node())) ask_tensor(site, x, kAnywhere);
}

void ask_sparse_division(Site& site) {
  ask_sparse(site);
  site.ask(3, {.nonzero = true});
}

void ask_sparse_product(Site& site) {
  // About four values in a row make sums of several terms, and keep the terms in proportion to the values.
  const std::vector<Components> operands = sparse_operands(site.node());
  for (const Components& x : operands) ask_tensor(site, x, largest_count(site, operands) / 4 + 2);
}

void ask_sparse_sum(Site& site) {
  const std::vector<Components> operands = sparse_operands(site.node());
  for (const Components& x : operands) ask_tensor(site, x, crowded_side(largest_count(site, operands)));

  constexpr size_t kThreshold = 4;
  if (operands[0].format != Format::Coo || site.count() <= kThreshold) return;
  ask_drawn(site, kThreshold, "1, which drops some sums", [](const Stream&) { return Integers{1}; });
}

void ask_uncoalesced(Site& site) {
  const Sizes shape = sparse_operands(site.node())[0].shape;
  const int64_t count = site.sizes(0)[0];
  const DType dtype = site.type(0).dtype;
  const Grid grid = grid_for(reach(shape[0], dtype), reach(shape[1], dtype), count, crowded_side(count));
  ask_drawn(site, 0, "places in any order, some repeated", [=](const Stream& stream) {
    Dice dice(stream, stream.input);
    Places places;
    for (int64_t i = 0; i < count; ++i) {
      const Place fresh{grid.rows.at(dice.below(grid.rows.count)), grid.columns.at(dice.below(grid.columns.count))};
      places.push_back(i % 4 == 2 ? places[static_cast<size_t>(dice.below(i))] : fresh);
    }
    return pairs_of(places);
  });
}

void ask_row_pointers(Site& site) {
  const int64_t height = std::max<int64_t>(site.sizes(0)[0] - 1, 1);
  const int64_t count = site.attrs().integer("nnz");
  // Another reader of these pointers may know how many values fit in a row.
  ask_pointers(site, 0, rows_in(grid_for(height, kAnywhere, count, kAnywhere), count, key_of(site, 0)), true);
}

void ask_sorted_rows(Site& site) {
  const int64_t height = site.attrs().integer("height");
  const int64_t count = site.sizes(0)[0];
  const Draw any =
      rows_in(grid_for(reach(height, site.type(0).dtype), kAnywhere, count, kAnywhere), count, key_of(site, 0));
  ask_drawn(site, 0, "sorted rows", rows_behind({.need = site.wanted()}, {height + 1}, count, any));
}

Terms csr_row_terms(const Site& site) {
  const int64_t rows = std::max<int64_t>(site.sizes(0)[0] - 1, 1);
  return {.count = site.sizes(1)[0] / rows + 1, .factors = {{2, {0}}}};
}

}  // namespace msverify
