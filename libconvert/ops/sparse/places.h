// Where a sparse tensor has its values. Shape inference and libref share this, so they agree on a result's size.
// Nothing here takes time or memory in proportion to the dense shape.
#pragma once

#include <compare>
#include <cstdint>
#include <functional>
#include <vector>

#include "libconvert/tensor/tensor.h"

namespace msconv::sparse {

using Integers = std::vector<int64_t>;

struct Place {
  int64_t row;
  int64_t column;
  auto operator<=>(const Place&) const = default;
};

// One for each stored value, in their order.
using Places = std::vector<Place>;

Integers integers_in(const Tensor& tensor);
int64_t largest_of(DType index_type);

// `pairs` has a row, then a column, for each value.
Places coo_places(const Integers& pairs);
// The pointers rise from 0 to the number of values.
Places csr_places(const Integers& pointers, const Integers& columns);
Integers rows_of(const Integers& pointers);

Integers rows_of(const Places& places);
Integers columns_of(const Places& places);
Integers pairs_of(const Places& places);
Integers pointers_of(const Integers& rows, int64_t height);  // The rows may come in any order.

// The positions of the places in row-major order. Equal places keep theirs.
Integers sorted_order(const Places& places);
Integers order_by_row(Places places);  // The same, with no regard to columns.
Places reordered(const Places& places, const Integers& order);

// The result of adding up the values that share a place.
struct Merged {
  Places places;   // Sorted and distinct.
  Integers slots;  // For each value, the position of its place; -1 if that was dropped.
};

Merged merge(const Places& places);

// `merged` comes from the places of `a`, then those of `b`. Drops each place whose sum, as `dtype` holds it, is smaller
// in magnitude than the threshold.
void drop_small_sums(Merged& merged, const Tensor& a, const Tensor& b, const Tensor& threshold, DType dtype);

// One term of a product of two CSR matrices.
struct Product {
  Place place;
  int64_t left;  // The positions of its factors among the stored values.
  int64_t right;
  bool is_first;  // Of those at its place.
};

int64_t count_products(const Places& left, const Places& right);
// In row-major order of the result. It holds one row's terms at a time.
void for_products(const Places& left, const Places& right, const std::function<void(const Product&)>& visit);

}  // namespace msconv::sparse
