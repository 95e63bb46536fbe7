#include "libconvert/ops/sparse/places.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <tuple>
#include <utility>

namespace msconv::sparse {
namespace {

Integers part_of(const Places& places, int64_t Place::* part) {
  Integers parts;
  parts.reserve(places.size());
  for (const Place& place : places) parts.push_back(place.*part);
  return parts;
}

// The positions of a row's values, among places that are in the order of their rows.
std::pair<int64_t, int64_t> row_range(const Places& places, int64_t row) {
  const auto [first, last] = std::equal_range(places.begin(), places.end(), Place{row, 0},
                                              [](const Place& a, const Place& b) { return a.row < b.row; });
  return {first - places.begin(), last - places.begin()};
}

// Adds each value to the element of `sums` that its slot names, rounding or wrapping as their type does.
void accumulate(Tensor& sums, const Tensor& values, const int64_t* slots) {
  Tensor totals = sums.parts();
  const Tensor terms = values.parts();
  const int64_t pitch = is_complex(sums.dtype()) ? 2 : 1;
  const int64_t parts = is_complex(values.dtype()) ? 2 : 1;
  Tensor converted = Tensor::zeros(totals.dtype(), {1});
  for (int64_t i = 0; i < terms.size(); ++i) {
    const int64_t at = slots[i / parts] * pitch + i % parts;
    if (is_float(totals.dtype())) {
      converted.set_number(0, terms.number(i));
      totals.set_number(at, totals.number(at) + converted.number(0));
    } else {
      const uint64_t sum = static_cast<uint64_t>(totals.integer(at)) + static_cast<uint64_t>(terms.integer(i));
      totals.set_integer(at, static_cast<int64_t>(sum));
    }
  }
}

uint64_t integer_magnitude(const Tensor& tensor, int64_t at) {
  const int64_t value = tensor.integer(at);
  return value < 0 && !is_unsigned(tensor.dtype()) ? 0 - static_cast<uint64_t>(value) : static_cast<uint64_t>(value);
}

// `sums` are real, or the parts of complex numbers. NaN is not below anything.
bool is_below(const Tensor& sums, bool are_complex, int64_t at, const Tensor& limit) {
  if (are_complex) return std::hypot(sums.number(2 * at), sums.number(2 * at + 1)) < limit.number(0);
  if (is_float(sums.dtype())) return std::abs(sums.number(at)) < limit.number(0);
  return limit.number(0) > 0 && integer_magnitude(sums, at) < integer_magnitude(limit, 0);
}

}  // namespace

Integers integers_in(const Tensor& tensor) {
  Integers integers(static_cast<size_t>(tensor.size()));
  for (size_t i = 0; i < integers.size(); ++i) integers[i] = tensor.integer(static_cast<int64_t>(i));
  return integers;
}

int64_t largest_of(DType index_type) {
  return std::numeric_limits<int64_t>::max() >> (64 - 8 * std::min<size_t>(size_of(index_type), 8));
}

Places coo_places(const Integers& pairs) {
  Places places(pairs.size() / 2);
  for (size_t i = 0; i < places.size(); ++i) places[i] = {pairs[2 * i], pairs[2 * i + 1]};
  return places;
}

Places csr_places(const Integers& pointers, const Integers& columns) {
  const Integers rows = rows_of(pointers);
  Places places(rows.size());
  for (size_t i = 0; i < places.size(); ++i) places[i] = {rows[i], columns[i]};
  return places;
}

Integers rows_of(const Integers& pointers) {
  Integers rows;
  for (size_t row = 0; row + 1 < pointers.size(); ++row) {
    rows.resize(static_cast<size_t>(pointers[row + 1]), static_cast<int64_t>(row));
  }
  return rows;
}

Integers rows_of(const Places& places) { return part_of(places, &Place::row); }

Integers columns_of(const Places& places) { return part_of(places, &Place::column); }

Integers pairs_of(const Places& places) {
  Integers pairs;
  pairs.reserve(2 * places.size());
  for (const Place& place : places) pairs.insert(pairs.end(), {place.row, place.column});
  return pairs;
}

Integers pointers_of(const Integers& rows, int64_t height) {
  Integers pointers(static_cast<size_t>(height) + 1);
  for (const int64_t row : rows) ++pointers[static_cast<size_t>(row) + 1];
  std::partial_sum(pointers.begin(), pointers.end(), pointers.begin());
  return pointers;
}

Integers sorted_order(const Places& places) {
  Integers order(places.size());
  std::iota(order.begin(), order.end(), int64_t{0});
  if (std::is_sorted(places.begin(), places.end())) return order;
  std::sort(order.begin(), order.end(), [all = places.data()](int64_t a, int64_t b) {
    if (all[a].row != all[b].row) return all[a].row < all[b].row;
    return all[a].column != all[b].column ? all[a].column < all[b].column : a < b;
  });
  return order;
}

Integers order_by_row(Places places) {
  for (Place& place : places) place.column = 0;
  return sorted_order(places);
}

Places reordered(const Places& places, const Integers& order) {
  Places result;
  result.reserve(order.size());
  for (const int64_t position : order) result.push_back(places[static_cast<size_t>(position)]);
  return result;
}

Merged merge(const Places& places) {
  Merged merged{.slots = Integers(places.size())};
  for (const int64_t position : sorted_order(places)) {
    const Place& place = places[static_cast<size_t>(position)];
    if (merged.places.empty() || merged.places.back() != place) merged.places.push_back(place);
    merged.slots[static_cast<size_t>(position)] = static_cast<int64_t>(merged.places.size()) - 1;
  }
  return merged;
}

void drop_small_sums(Merged& merged, const Tensor& a, const Tensor& b, const Tensor& threshold, DType dtype) {
  Tensor sums = Tensor::zeros(dtype, {static_cast<int64_t>(merged.places.size())});
  accumulate(sums, a, merged.slots.data());
  accumulate(sums, b, merged.slots.data() + a.size());
  Tensor limit = Tensor::zeros(part_type(dtype), {1});
  const int64_t first = 0;
  accumulate(limit, threshold, &first);

  const Tensor parts = sums.parts();
  Places kept;
  Integers new_slots(merged.places.size(), -1);
  for (size_t slot = 0; slot < new_slots.size(); ++slot) {
    if (is_below(parts, is_complex(dtype), static_cast<int64_t>(slot), limit)) continue;
    new_slots[slot] = static_cast<int64_t>(kept.size());
    kept.push_back(merged.places[slot]);
  }
  merged.places = std::move(kept);
  for (int64_t& slot : merged.slots) slot = new_slots[static_cast<size_t>(slot)];
}

int64_t count_products(const Places& left, const Places& right) {
  int64_t count = 0;
  for (const Place& place : left) {
    const auto [first, last] = row_range(right, place.column);
    count += last - first;
  }
  return count;
}

void for_products(const Places& left, const Places& right, const std::function<void(const Product&)>& visit) {
  std::vector<Product> terms;
  for (size_t i = 0; i < left.size(); ++i) {
    const auto [first, last] = row_range(right, left[i].column);
    for (int64_t j = first; j < last; ++j) {
      terms.push_back({{left[i].row, right[static_cast<size_t>(j)].column}, static_cast<int64_t>(i), j, false});
    }
    if (i + 1 < left.size() && left[i + 1].row == left[i].row) continue;

    std::sort(terms.begin(), terms.end(), [](const Product& a, const Product& b) {
      return std::tie(a.place.column, a.left) < std::tie(b.place.column, b.left);
    });
    for (size_t k = 0; k < terms.size(); ++k) {
      terms[k].is_first = k == 0 || terms[k].place != terms[k - 1].place;
      visit(terms[k]);
    }
    terms.clear();
  }
}

}  // namespace msconv::sparse
