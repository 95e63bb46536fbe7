// What each shared primitive makes of known contents. Whatever a device might compute otherwise stays unknown.
#include <algorithm>
#include <cmath>
#include <functional>
#include <map>

#include "libconvert/ops/contents.h"
#include "libconvert/ops/geometry.h"

namespace msconv {
namespace {

// Thrown by a rule that cannot tell an element.
struct Unknown {};

// One result of a call whose operands are all known.
struct Step {
  const Call& call;
  const std::vector<std::shared_ptr<const Contents>>& operands;
  size_t result;
  Sizes shape;
  Contents made;

  DType dtype() const { return call.results()[result].dtype; }
  Sizes input_shape(size_t position) const { return sizes_of(call.input(position).shape); }
  bool holds_floats(size_t position) const { return is_float(call.input(position).dtype); }

  void copy(size_t position, size_t index) {
    if (holds_floats(position)) {
      made.numbers.push_back(operands[position]->numbers.at(index));
    } else {
      made.integers.push_back(operands[position]->integers.at(index));
    }
  }

  // Where an operand holds the element at these coordinates. It repeats along an axis that is too short.
  size_t index_in(size_t position, const Sizes& place) const {
    const Sizes sizes = input_shape(position);
    int64_t index = 0;
    for (size_t axis = 0; axis < sizes.size(); ++axis) {
      const size_t back = sizes.size() - axis;
      index = index * sizes[axis] + (back <= place.size() ? place[place.size() - back] % sizes[axis] : 0);
    }
    return static_cast<size_t>(index);
  }

  const Dim& integer(size_t position, const Sizes& place) const {
    return operands[position]->integers.at(index_in(position, place));
  }
  double number(size_t position, const Sizes& place) const {
    return operands[position]->numbers.at(index_in(position, place));
  }

  void for_places(const Sizes& sizes, const std::function<void(const Sizes&)>& visit) const {
    Sizes place(sizes.size());
    for (int64_t left = element_count(sizes); left > 0; --left) {
      visit(place);
      for (size_t axis = sizes.size(); axis-- > 0;) {
        place[axis] = (place[axis] + 1) % sizes[axis];
        if (place[axis] != 0) break;
      }
    }
  }
  void for_places(const std::function<void(const Sizes&)>& visit) const { for_places(shape, visit); }
};

int64_t fixed(const Dim& value) { return value.is_static() ? value.size() : throw Unknown{}; }

void keep(Step& step) { step.made = *step.operands[0]; }

void repeat(Step& step) {
  step.for_places([&](const Sizes& place) { step.copy(0, step.index_in(0, place)); });
}

void transpose(Step& step) {
  const std::vector<size_t> order = permutation(step.call.attrs(), step.input_shape(0).size());
  step.for_places([&](const Sizes& place) {
    Sizes source(order.size());
    for (size_t axis = 0; axis < order.size(); ++axis) source[order[axis]] = place[axis];
    step.copy(0, step.index_in(0, source));
  });
}

void concat(Step& step) {
  const size_t axis = single_axis(step.call.attrs(), step.shape.size());
  step.for_places([&](Sizes place) {
    size_t part = 0;
    while (place[axis] >= step.input_shape(part)[axis]) place[axis] -= step.input_shape(part++)[axis];
    step.copy(part, step.index_in(part, place));
  });
}

void split(Step& step) {
  const size_t axis = single_axis(step.call.attrs(), step.shape.size());
  int64_t offset = 0;
  for (size_t earlier = 0; earlier < step.result; ++earlier) offset += step.call.results()[earlier].shape[axis].size();
  step.for_places([&](Sizes place) {
    place[axis] += offset;
    step.copy(0, step.index_in(0, place));
  });
}

void strided_slice(Step& step) {
  const std::vector<AxisSlice> slices = slice_per_axis(step.call.attrs(), step.input_shape(0));
  Sizes counts;
  for (const AxisSlice& slice : slices) counts.push_back(slice.count);
  step.for_places(counts, [&](Sizes place) {
    for (size_t axis = 0; axis < place.size(); ++axis)
      place[axis] = slices[axis].begin + place[axis] * slices[axis].step;
    step.copy(0, step.index_in(0, place));
  });
}

void gather(Step& step) {
  Sizes sizes = step.input_shape(0);
  const size_t axis = single_axis(step.call.attrs(), sizes.size());
  const Shape& indices = step.operands[1]->integers;
  const int64_t length = std::exchange(sizes[axis], static_cast<int64_t>(indices.size()));
  if (step.call.attrs().integer("batch_dims", 0) != 0) throw Unknown{};
  step.for_places(sizes, [&](Sizes place) {
    place[axis] = fixed(indices[static_cast<size_t>(place[axis])]);
    if (place[axis] < 0 || place[axis] >= length) throw Unknown{};
    step.copy(0, step.index_in(0, place));
  });
}

void select(Step& step) {
  if (step.holds_floats(0)) throw Unknown{};
  step.for_places([&](const Sizes& place) {
    const size_t chosen = fixed(step.integer(0, place)) != 0 ? 1 : 2;
    step.copy(chosen, step.index_in(chosen, place));
  });
}

void cast(Step& step) {
  const bool to_bool = step.dtype() == DType::Bool;
  for (const double number : step.operands[0]->numbers) {
    if (is_float(step.dtype())) {
      step.made.numbers.push_back(number);
    } else if (to_bool || std::abs(number) < 0x1p63) {
      step.made.integers.emplace_back(to_bool ? int64_t{number != 0} : static_cast<int64_t>(number));
    } else {
      throw Unknown{};
    }
  }
  for (const Dim& integer : step.operands[0]->integers) {
    if (is_float(step.dtype())) {
      step.made.numbers.push_back(Tensor::from_integers(step.dtype(), {}, Sizes{fixed(integer)}).number(0));
    } else {
      step.made.integers.push_back(to_bool ? Dim(fixed(integer) != 0) : integer);
    }
  }
}

using Carry = std::function<void(Step&)>;
using OnIntegers = Dim (*)(const Dim&, const Dim&);
using OnNumbers = double (*)(double, double);

// A function of one operand gets it twice. Either form may be null.
Carry pointwise(OnIntegers on_integers, OnNumbers on_numbers) {
  return [=](Step& step) {
    const size_t last = step.operands.size() - 1;
    if (step.holds_floats(0) ? on_numbers == nullptr : on_integers == nullptr) throw Unknown{};
    step.for_places([&](const Sizes& place) {
      if (step.holds_floats(0)) {
        step.made.numbers.push_back(on_numbers(step.number(0, place), step.number(last, place)));
      } else {
        step.made.integers.push_back(on_integers(step.integer(0, place), step.integer(last, place)));
      }
    });
  };
}

// The result for an operand that is below, equal to and above the other.
Carry comparison(bool if_below, bool if_equal, bool if_above) {
  const auto of_integers = [=](const Dim& a, const Dim& b) {
    if (a.is_static() && b.is_static()) return a == b ? if_equal : a.size() < b.size() ? if_below : if_above;
    if (a == b) return if_equal;
    if (is_never_negative(a - b - (if_equal == if_above ? 0 : 1))) return if_above;
    if (is_never_negative(b - a - (if_equal == if_below ? 0 : 1))) return if_below;
    throw Unknown{};
  };
  const auto of_numbers = [=](double a, double b) {
    if (std::isunordered(a, b)) throw Unknown{};
    return a == b ? if_equal : a < b ? if_below : if_above;
  };
  return [=](Step& step) {
    step.for_places([&](const Sizes& place) {
      step.made.integers.emplace_back(step.holds_floats(0)
                                          ? of_numbers(step.number(0, place), step.number(1, place))
                                          : of_integers(step.integer(0, place), step.integer(1, place)));
    });
  };
}

// Of integers only, as the order of a float sum is the device's to choose.
Carry reduction(OnIntegers combine) {
  return [=](Step& step) {
    const Sizes sizes = step.input_shape(0);
    if (step.holds_floats(0) || element_count(sizes) == 0) throw Unknown{};
    const std::vector<size_t> axes = reduced_axes(step.call.attrs(), sizes.size());
    std::map<Sizes, Dim> totals;
    step.for_places(sizes, [&](Sizes place) {
      const Dim& term = step.integer(0, place);
      for (const size_t axis : axes) place[axis] = 0;
      const auto [total, is_first] = totals.try_emplace(place, term);
      if (!is_first) total->second = combine(total->second, term);
    });
    for (const auto& [place, total] : totals) step.made.integers.push_back(total);
  };
}

Dim sum(const Dim& a, const Dim& b) { return a + b; }
Dim product(const Dim& a, const Dim& b) { return a * b; }
Dim larger(const Dim& a, const Dim& b) { return max(a, b); }
Dim smaller(const Dim& a, const Dim& b) { return min(a, b); }
Dim magnitude(const Dim& a) { return is_never_negative(a) ? a : max(a, a * -1); }

Dim truncated_quotient(const Dim& a, const Dim& b) {
  if (is_never_negative(a) && is_never_negative(b)) return floor_div(a, b);
  return floor_div(magnitude(a), magnitude(b)) * ((fixed(a) < 0) == (fixed(b) < 0) ? 1 : -1);
}

const std::map<std::string_view, Carry>& rules() {
  using D = const Dim&;
  static const Carry kDivide = pointwise(truncated_quotient, [](double a, double b) { return a / b; });
  static const std::map<std::string_view, Carry> kRules{
      {"Reshape", keep},
      {"BroadcastTo", repeat},
      {"Tile", repeat},
      {"Transpose", transpose},
      {"Concat", concat},
      {"Split", split},
      {"StridedSlice", strided_slice},
      {"Gather", gather},
      {"Select", select},
      {"Cast", cast},
      {"Add", pointwise(sum, [](double a, double b) { return a + b; })},
      {"Sub", pointwise([](D a, D b) { return a - b; }, [](double a, double b) { return a - b; })},
      {"Mul", pointwise(product, [](double a, double b) { return a * b; })},
      {"Div", kDivide},
      {"RealDiv", kDivide},
      {"FloorDiv", pointwise(floor_div, nullptr)},
      {"Mod", pointwise([](D a, D b) { return a - truncated_quotient(a, b) * b; }, nullptr)},
      {"FloorMod", pointwise([](D a, D b) { return a - floor_div(a, b) * b; }, nullptr)},
      {"Maximum", pointwise(larger, [](double a, double b) { return std::isnan(b) ? b : std::max(a, b); })},
      {"Minimum", pointwise(smaller, [](double a, double b) { return std::isnan(b) ? b : std::min(a, b); })},
      {"Neg", pointwise([](D a, D) { return a * -1; }, [](double a, double) { return -a; })},
      {"Abs", pointwise([](D a, D) { return magnitude(a); }, [](double a, double) { return std::abs(a); })},
      {"Floor", pointwise(nullptr, [](double a, double) { return std::floor(a); })},
      {"Ceil", pointwise(nullptr, [](double a, double) { return std::ceil(a); })},
      {"Trunc", pointwise(nullptr, [](double a, double) { return std::trunc(a); })},
      {"Sqrt", pointwise(nullptr, [](double a, double) { return std::sqrt(a); })},
      {"Reciprocal", pointwise(nullptr, [](double a, double) { return 1 / a; })},
      {"LogicalAnd", pointwise(smaller, nullptr)},
      {"LogicalOr", pointwise(larger, nullptr)},
      {"LogicalNot", pointwise([](D a, D) { return Dim(1) - a; }, nullptr)},
      {"Equal", comparison(false, true, false)},
      {"NotEqual", comparison(true, false, true)},
      {"Less", comparison(true, false, false)},
      {"LessEqual", comparison(true, true, false)},
      {"Greater", comparison(false, false, true)},
      {"GreaterEqual", comparison(false, true, true)},
      {"ReduceSum", reduction(sum)},
      {"ReduceProd", reduction(product)},
      {"ReduceMax", reduction(larger)},
      {"ReduceMin", reduction(smaller)},
  };
  return kRules;
}

// Rounds floats to the type. An integer that would wrap round is not carried.
void fit_to_type(Contents& contents, DType dtype) {
  Tensor cell = Tensor::zeros(dtype, {});
  for (double& number : contents.numbers) {
    cell.set_number(0, number);
    number = cell.number(0);
  }
  for (const Dim& integer : contents.integers) {
    if (!integer.is_static()) {
      if (dtype != DType::Int32 && dtype != DType::Int64) throw Unknown{};
      continue;
    }
    cell.set_integer(0, integer.size());
    if (cell.integer(0) != integer.size() || (is_unsigned(dtype) && integer.size() < 0)) throw Unknown{};
  }
}

bool is_small(const TensorType& type) {
  return !is_complex(type.dtype) && !type.is_tiled() && is_static(type.shape) &&
         element_count(type.shape).size() <= kMostContents;
}

}  // namespace

void carry_contents(Call& call) {
  const std::vector<TensorType>& results = call.results();
  if (!call.graph().is_model() || !std::all_of(results.begin(), results.end(), is_small)) return;
  const auto rule = rules().find(find_op(call.node().op)->name);
  if (rule == rules().end()) return;
  std::vector<std::shared_ptr<const Contents>> operands;
  for (size_t i = 0; i < call.input_count(); ++i) {
    operands.push_back(contents_of(call, i));
    if (operands.back() == nullptr || !is_small(call.input(i))) return;
  }
  try {
    for (size_t i = 0; i < results.size(); ++i) {
      Step step{call, operands, i, sizes_of(results[i].shape), {}};
      rule->second(step);
      fit_to_type(step.made, results[i].dtype);
      call.set_contents(i, std::make_shared<const Contents>(std::move(step.made)));
    }
  } catch (const Unknown&) {
    return;
  } catch (const RuleError&) {
    return;  // An overflow or a division by zero, which is for the executor to deal with.
  }
}

}  // namespace msconv
