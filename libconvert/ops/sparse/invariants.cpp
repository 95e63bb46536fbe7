#include "libconvert/ops/sparse/invariants.h"

#include <algorithm>

#include "libconvert/ops/operands.h"

namespace msconv::sparse {
namespace {

using namespace operands;

const Rule kShapeRank{"sparse.shape.rank", Basis::Release,
                      "The dense shape of a COOTensor has two sizes, and that of a CSRTensor two or more."};
const Rule kShapePositive{"sparse.shape.not-positive", Basis::Release, "Each size of a dense shape is 1 or more."};
const Rule kIndexType{"sparse.index.dtype", Basis::Release, "Indices and row pointers are int16, int32 or int64."};
const Rule kIndexFits{"sparse.index.too-narrow", Basis::Mathematics,
                      "An index type holds the largest row pointer or row that it must store."};
const Rule kIndexRank{"sparse.indices.rank", Basis::Format,
                      "COO indices have rank 2. CSR indices, row pointers and row indices have rank 1."};
const Rule kIndexWidth{"sparse.indices.width", Basis::Format, "Each COO index is a row and a column."};
const Rule kValuesShape{"sparse.values.shape", Basis::Format,
                        "Values have one axis for the places, then the sizes of the dense shape after its second."};
const Rule kCount{"sparse.values.count", Basis::Mathematics, "There are as many values as indices."};
const Rule kTooMany{"sparse.values.too-many", Basis::Release,
                    "There are no more values than the dense shape has places."};
const Rule kNoValues{"sparse.values.none", Basis::Release,
                     "A CSRTensor stores a value, unless its indptr is empty too."};
const Rule kPointerCount{"sparse.indptr.length", Basis::Mathematics,
                         "indptr has one element more than there are rows."};
const Rule kPointerStart{"sparse.indptr.start", Basis::Mathematics, "The first row pointer is 0."};
const Rule kPointerEnd{"sparse.indptr.end", Basis::Mathematics, "The last row pointer is the number of values."};
const Rule kPointerOrder{"sparse.indptr.order", Basis::Mathematics, "No row pointer is below the one before it."};
const Rule kRowRange{"sparse.row.out-of-range", Basis::Mathematics, "A row index is from 0 to the last row."};
const Rule kRowOrder{"sparse.row.order", Basis::Mathematics, "No row index of COO2CSR is below the one before it."};
const Rule kColumnRange{"sparse.column.out-of-range", Basis::Mathematics,
                        "A column index is from 0 to the last column."};
const Rule kColumnRepeats{"sparse.column.repeated", Basis::Mathematics, "A row of a CSRTensor names a column once."};
const Rule kColumnOrder{"sparse.column.order", Basis::Release,
                        "Warns of unsorted columns in a CSR row, which MindSpore keeps and PyTorch sorts or refuses."};

// Describes the first few positions from `begin` up to `end` that offend, and counts the others.
template <typename Offends, typename Describe>
std::string offenders(size_t begin, size_t end, Offends offends, Describe describe) {
  constexpr size_t kMostNamed = 3;
  std::string text;
  size_t count = 0;
  for (size_t i = begin; i < end; ++i) {
    if (offends(i) && ++count <= kMostNamed) text += (count == 1 ? "" : ", ") + describe(i);
  }
  return count <= kMostNamed ? text : fmt::format("{}, and {} more", text, count - kMostNamed);
}

void add_fault(Faults& faults, const Rule& rule, const std::string& found, std::string_view allowed) {
  if (!found.empty()) faults.push_back({&rule, fmt::format("{}; {}", found, allowed)});
}

// `last_axis` is what follows the position in a subscript, as in ",1".
void add_range_fault(Faults& faults, const Rule& rule, const Integers& indices, int64_t size, std::string_view name,
                     std::string_view last_axis = "") {
  const std::string found = offenders(
      0, indices.size(), [&](size_t i) { return indices[i] < 0 || indices[i] >= size; },
      [&](size_t i) { return fmt::format("{}[{}{}] is {}", name, i, last_axis, indices[i]); });
  add_fault(faults, rule, found,
            fmt::format("a {} must be from 0 to {}", &rule == &kRowRange ? "row" : "column", size - 1));
}

void add_order_fault(Faults& faults, const Rule& rule, const Integers& rising, std::string_view name) {
  const std::string found = offenders(
      1, rising.size(), [&](size_t i) { return rising[i] < rising[i - 1]; },
      [&](size_t i) { return fmt::format("{}[{}] is {} after {}", name, i, rising[i], rising[i - 1]); });
  add_fault(faults, rule, found, "each must be at least the one before it");
}

bool report(Call& call, const Faults& faults) {
  for (const Fault& fault : faults) expect(call, false, *fault.rule, "{}", fault.message);
  return faults.empty();
}

bool check_index_type(Call& call, size_t position, std::string_view name) {
  const DType dtype = call.input(position).dtype;
  return expect(call, dtype == DType::Int16 || dtype == DType::Int32 || dtype == DType::Int64, kIndexType,
                "{} is {}; it must be int16, int32 or int64", name, dtype);
}

class Checker {
 public:
  Checker(Call& call, Components components) : call_(call), tensor_{std::move(components)} {}

  CheckedTensor run() && {
    const Sizes& shape = tensor_.shape;
    const bool is_coo = tensor_.format == Format::Coo;
    const bool is_positive = std::all_of(shape.begin(), shape.end(), [](int64_t size) { return size > 0; });
    const bool has_rank = is_coo ? shape.size() == 2 : shape.size() >= 2;
    has_shape_ = is_positive && has_rank;

    if (is_coo) {
      check_coo();
    } else {
      check_csr();
    }
    if (!has_rank) {
      expect(call_, is_positive, kShapePositive, "{} is {}; each size must be 1 or more", named("dense shape"), shape);
    }
    insist(call_, has_rank, kShapeRank, "{} is {}; it must have 2{} sizes", named("dense shape"), shape,
           is_coo ? "" : " or more");
    insist(call_, is_positive, kShapePositive, "{} is {}; each size must be 1 or more", named("dense shape"), shape);
    return std::move(tensor_);
  }

 private:
  std::string named(std::string_view part) const {
    return fmt::format("{}{}", tensor_.first == 0 ? "" : "the second operand's ", part);
  }

  const Shape& shape_at(size_t position) const { return call_.input(position).shape; }

  // MindSpore takes components that are all [0] for a tensor with no values.
  bool is_blank() const {
    for (size_t i = tensor_.first; i <= tensor_.values(); ++i) {
      if (shape_at(i) != Shape{0}) return false;
    }
    return true;
  }

  void check_count(const Shape& indices) {
    if (indices.empty()) return;
    tensor_.count = indices[0];
    if (tensor_.has_values && !shape_at(tensor_.values()).empty()) {
      const Dim& values = shape_at(tensor_.values())[0];
      expect(call_, equal(values, indices[0]), kCount, "there are {} {} for {} indices; they must be as many", values,
             named("values"), indices[0]);
    }
    int64_t places = 0;
    if (!has_shape_ || __builtin_mul_overflow(tensor_.shape[0], tensor_.shape[1], &places)) return;
    expect(call_, at_most(tensor_.count, places), kTooMany, "there are {} {}; the dense shape {} has room for {}",
           tensor_.count, named("values"), tensor_.shape, places);
  }

  void check_values_shape() {
    if (!tensor_.has_values || (tensor_.format == Format::Csr && !has_shape_)) return;
    const Shape& values = shape_at(tensor_.values());
    Shape wanted{values.empty() ? tensor_.count : values[0]};
    if (tensor_.format == Format::Csr) wanted.insert(wanted.end(), tensor_.shape.begin() + 2, tensor_.shape.end());
    if (expect(call_, !values.empty(), kValuesShape, "{} is []; it must be {}", named("values"), wanted)) {
      expect_shape(call_, values, wanted, kValuesShape, named("values"));
    }
  }

  void check_coo() {
    const std::string name = named("indices");
    const Shape& indices = shape_at(tensor_.first);
    const bool is_typed = check_index_type(call_, tensor_.first, name);
    const bool is_shaped =
        is_blank() ||
        (expect(call_, indices.size() == 2, kIndexRank, "{} is {}; it must be [count,2]", name, indices) &&
         expect(call_, equal(indices[1], 2), kIndexWidth, "{} is {}; its last size must be 2", name, indices));
    check_count(indices);
    check_values_shape();

    const Tensor* data = call_.input_data(tensor_.first);
    if (data == nullptr || !is_typed || !is_shaped || !has_shape_) return;
    Places places = coo_places(integers_in(*data));
    if (report(call_, place_faults(places, tensor_.shape, name))) tensor_.places = std::move(places);
  }

  void check_csr() {
    const bool has_pointers = check_index_vector(call_, tensor_.first, named("indptr"));
    const bool has_columns = check_index_vector(call_, tensor_.indices(), named("indices"));
    if (tensor_.has_values && is_blank() && tensor_.shape.size() == 2) {
      tensor_.places.emplace();
      return;
    }
    check_count(shape_at(tensor_.indices()));
    check_values_shape();
    if (has_columns) {
      expect(call_, at_most(1, tensor_.count), kNoValues, "there are {} {}; there must be 1 or more, or indptr be [0]",
             tensor_.count, named("indices"));
    }
    const std::optional<Integers> pointers = has_pointers ? legal_pointers(has_columns) : std::nullopt;

    const Tensor* data = call_.input_data(tensor_.indices());
    if (data == nullptr || !has_columns || !has_shape_) return;
    const Integers columns = integers_in(*data);
    const bool are_in_range = report(call_, column_faults(columns, tensor_.shape[1], named("indices")));
    if (!pointers) return;
    Places places = csr_places(*pointers, columns);
    if (check_rows(places) && are_in_range) tensor_.places = std::move(places);
  }

  // Nothing unless the pointers are given and break no rule.
  std::optional<Integers> legal_pointers(bool has_count) {
    const std::string name = named("indptr");
    const TensorType& type = call_.input(tensor_.first);
    const bool has_length = has_shape_ && expect(call_, equal(type.shape[0] - 1, tensor_.shape[0]), kPointerCount,
                                                 "{} has {} elements; for {} rows it must have one more than that",
                                                 name, type.shape[0], tensor_.shape[0]);
    if (!has_count || !check_index_fits(call_, type.dtype, tensor_.count, name)) return std::nullopt;
    const Tensor* data = call_.input_data(tensor_.first);
    if (data == nullptr) return std::nullopt;
    Integers pointers = integers_in(*data);
    if (!check_pointer_data(call_, pointers, tensor_.count, name) || !has_length) return std::nullopt;
    return pointers;
  }

  bool check_rows(const Places& places) {
    const std::string repeats = repeated_places(places);
    if (!expect(call_, repeats.empty(), kColumnRepeats, "in {}, {}; a row must name each column once", named("indices"),
                repeats)) {
      return false;
    }
    if (const std::string falling = falling_columns(places); !falling.empty()) {
      call_.warn(kColumnOrder, message(call_,
                                       "in {}, {}; MindSpore {} allows and keeps unsorted columns, and is known to "
                                       "differ in that from PyTorch, which refuses them",
                                       named("indices"), falling, call_.target().release->name));
    }
    return true;
  }

  Call& call_;
  CheckedTensor tensor_;
  bool has_shape_ = false;
};

}  // namespace

std::vector<Components> sparse_operands(const Node& node) {
  const bool is_coo = node.op.starts_with("COO");
  if ((!is_coo && !node.op.starts_with("CSR")) || node.inputs.size() < 2) return {};
  // A method is named as in "CSRTensor.mv", and a primitive of graph kernels as in "CSRMV".
  const bool is_method = node.op.find("Tensor") != std::string::npos;
  const Format format = is_coo ? Format::Coo : Format::Csr;
  const Sizes shape = node.attrs.integers(is_method ? "shape" : "dense_shape");
  std::vector<Components> operands{{format, 0, shape, node.op != "CSRGather"}};
  const size_t each = operands[0].values() + 1;
  if (node.inputs.size() >= 2 * each) operands.push_back({format, each, node.attrs.integers("other_shape", shape)});
  return operands;
}

CheckedTensor check_tensor(Call& call, size_t operand) {
  return Checker(call, sparse_operands(call.node()).at(operand)).run();
}

bool check_index_vector(Call& call, size_t position, std::string_view name) {
  const Shape& shape = call.input(position).shape;
  const bool is_typed = check_index_type(call, position, name);
  return expect(call, shape.size() == 1, kIndexRank, "{} is {}; it must have rank 1", name, shape) && is_typed;
}

bool check_pointer_data(Call& call, const Integers& pointers, const Dim& count, std::string_view name) {
  if (!count.is_static() && !pointers.empty()) {
    expect(call, equal(pointers.back(), count), kPointerEnd, "{} ends at {}; it must end at the number of values, {}",
           name, pointers.back(), count);
  }
  return report(call, pointer_faults(pointers, count, name));
}

bool check_index_fits(Call& call, DType dtype, const Dim& largest, std::string_view name) {
  return !largest.is_static() || expect(call, largest.size() <= largest_of(dtype), kIndexFits,
                                        "{} must hold {}, and {} ends at {}", name, largest, dtype, largest_of(dtype));
}

Faults pointer_faults(const Integers& pointers, const Dim& count, std::string_view name) {
  Faults faults;
  if (pointers.empty()) {
    if (count != 0) add_fault(faults, kPointerCount, fmt::format("{} is empty", name), "it must have a row");
    return faults;
  }
  if (pointers[0] != 0) add_fault(faults, kPointerStart, fmt::format("{}[0] is {}", name, pointers[0]), "it must be 0");
  add_order_fault(faults, kPointerOrder, pointers, name);
  if (count.is_static() && pointers.back() != count.size()) {
    add_fault(faults, kPointerEnd, fmt::format("{}[{}] is {}", name, pointers.size() - 1, pointers.back()),
              fmt::format("the last pointer must be the number of values, {}", count.size()));
  }
  return faults;
}

Faults column_faults(const Integers& columns, int64_t width, std::string_view name) {
  Faults faults;
  add_range_fault(faults, kColumnRange, columns, width, name);
  return faults;
}

Faults place_faults(const Places& places, const Sizes& shape, std::string_view name) {
  Faults faults;
  add_range_fault(faults, kRowRange, rows_of(places), shape[0], name, ",0");
  add_range_fault(faults, kColumnRange, columns_of(places), shape[1], name, ",1");
  return faults;
}

Faults row_index_faults(const Integers& rows, int64_t height) {
  Faults faults;
  add_range_fault(faults, kRowRange, rows, height, "row_indices");
  add_order_fault(faults, kRowOrder, rows, "row_indices");
  return faults;
}

std::string repeated_places(const Places& places) {
  const Integers order = sorted_order(places);
  const auto place = [&](size_t i) { return places[static_cast<size_t>(order[i])]; };
  return offenders(
      1, order.size(), [&](size_t i) { return place(i) == place(i - 1); },
      [&](size_t i) {
        return fmt::format("positions {} and {} are both column {} of row {}", order[i - 1], order[i], place(i).column,
                           place(i).row);
      });
}

std::string falling_columns(const Places& places) {
  return offenders(
      1, places.size(), [&](size_t i) { return places[i] < places[i - 1]; },
      [&](size_t i) {
        return fmt::format("position {} has column {} after {} in row {}", i, places[i].column, places[i - 1].column,
                           places[i].row);
      });
}

}  // namespace msconv::sparse
