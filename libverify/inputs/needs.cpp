#include "libverify/inputs/needs.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

#include "libconvert/ops/formula.h"
#include "libconvert/ops/geometry.h"
#include "libconvert/ops/op.h"
#include "libverify/inputs/pooling_needs.h"
#include "libverify/inputs/sparse_needs.h"
#include "libverify/inputs/value_needs.h"

namespace msverify {
namespace {

using msconv::axes_between;
using msconv::Sizes;
using Atomic = OpNeeds::Atomic;
using enum OpNeeds::Errors;
using enum OpNeeds::Zeros;

constexpr size_t kMaxLandmarks = 6;

// Operators that move or pick elements.

Interval range_of_data(const Site& site) {
  const OpNeeds::Operands data = needs_of(site.node()).data;
  Interval range = site.range(data.first);
  for (size_t i = data.first + 1; i <= data.last && i < site.count(); ++i) range = hull(range, site.range(i));
  return range;
}

Interval range_with_padding(const Site& site) {
  return hull(site.range(0), Interval::point(site.attrs().number("pad_val", 0)));
}

void ask_in_order(Site& site) { site.ask(needs_of(site.node()).data.first, site.wanted()); }

void ask_of_data(Site& site) {
  const OpNeeds::Operands data = needs_of(site.node()).data;
  Need need = site.wanted();
  need.generator = nullptr;
  for (size_t i = data.first; i <= data.last && i < site.count(); ++i) site.ask(i, need);
}

std::vector<size_t> transposed_axes(const Site& site) {
  return msconv::permutation(site.attrs(), site.type(0).shape.size());
}

void ask_assignment(Site& site) {
  ask_in_order(site);
  if (!site.facts(1).is_atomic) return;
  const auto zeros = [](msconv::DType dtype, const Sizes& shape, const Stream&) {
    return msconv::Tensor::zeros(dtype, shape);
  };
  site.ask(0, {.generator = zeros, .label = "zeros, an atomic target"});
}

// Indices.

Need index_below(int64_t limit) {
  return {.bounds = {0, static_cast<double>(std::max<int64_t>(limit, 1) - 1)}, .is_index = true};
}

// A long axis would hardly ever be read at its ends.
Need index_with_ends(int64_t limit) {
  Need need = index_below(limit);
  need.landmarks = {{need.bounds.low, 1.0 / 32, true}, {need.bounds.high, 1.0 / 32, true}};
  return need;
}

void ask_gather(Site& site) {
  ask_of_data(site);
  const Sizes data = site.sizes(0);
  site.ask(1, index_with_ends(data[msconv::single_axis(site.attrs(), data.size())]));
}

void ask_resolved_index(Site& site) {
  constexpr double kLongestAxis = 0x1p53;
  site.ask(0, index_with_ends(static_cast<int64_t>(std::clamp(site.range(1).low, 1.0, kLongestAxis))));
}

void ask_one_hot(Site& site) { site.ask(0, index_with_ends(site.attrs().integer("depth"))); }

// Each run of `depth` elements of operand 1 is a place in operand 0.
void ask_coordinates(Site& site, int64_t depth) {
  Sizes limits = site.sizes(0);
  limits.resize(static_cast<size_t>(depth));
  Need need = index_below(*std::min_element(limits.begin(), limits.end()));
  need.generator = [limits](msconv::DType dtype, const Sizes& shape, const Stream& stream) {
    return draw_indices(dtype, shape, limits, stream);
  };
  need.label = "coordinates in range";
  site.ask(1, need);
}

void ask_gather_nd(Site& site) {
  ask_of_data(site);
  ask_coordinates(site, site.sizes(1).back());
}

void ask_scatter(Site& site) { ask_coordinates(site, site.sizes(1).size() == 1 ? 1 : site.sizes(1).back()); }

int64_t segment_count(const Site& site) { return std::max<int64_t>(site.result_type().shape.front().size(), 1); }

// Sums and products.

Terms terms_along(const Site& site, size_t operand, std::vector<size_t> axes) {
  const Sizes sizes = site.sizes(operand);
  Terms terms;
  for (const size_t axis : axes) terms.count *= sizes[axis];
  terms.factors.push_back({operand, std::move(axes)});
  return terms;
}

Terms reduced_terms(const Site& site) {
  return terms_along(site, 0, msconv::reduced_axes(site.attrs(), site.type(0).shape.size()));
}

Terms running_terms(const Site& site) {
  return terms_along(site, 0, {msconv::single_axis(site.attrs(), site.type(0).shape.size())});
}

// For what counts its operands' elements but gains nothing from zeros among them.
template <Terms (*Of)(const Site&)>
Terms never_sparse(const Site& site) {
  return {.count = Of(site).count};
}

Terms segment_terms(const Site& site) {
  Terms terms = terms_along(site, 0, axes_between(0, std::min(site.type(1).shape.size(), site.type(0).shape.size())));
  terms.count = terms.count / segment_count(site) + 1;
  return terms;
}

// The stored axes of a matrix's last axis, or of the one before it.
std::vector<size_t> matrix_axes(const msconv::TensorType& type, bool last) {
  const size_t rank = type.shape.size();
  if (type.is_tiled()) return last ? std::vector{rank - 4, rank - 1} : std::vector{rank - 3, rank - 2};
  return {last ? rank - 1 : rank - 2};
}

Terms matmul_terms(const Site& site) {
  const msconv::Transposes transposes = msconv::matmul_transposes(site.attrs());
  Terms terms = terms_along(site, 0, matrix_axes(site.type(0), !transposes.a));
  terms.factors.push_back({1, matrix_axes(site.type(1), transposes.b)});
  return terms;
}

Terms convolution_terms(const Site& site) { return terms_along(site, 1, axes_between(1, site.type(1).shape.size())); }

Interval times_terms(const Site& site, const Interval& term) { return term * Interval{1, site.nonzero_terms()}; }

Interval range_of_terms(const Site& site) { return hull(times_terms(site, site.range(0)), Interval::point(0)); }

Interval range_of_products(const Site& site) {
  const Interval sum = hull(times_terms(site, site.range(0) * site.range(1)), Interval::point(0));
  return site.count() > 2 ? sum + site.range(2) : sum;
}

// Makes about half of the results true.
template <int Neutral>
void ask_mostly(Site& site) {
  site.ask(0, {.landmarks = {{Neutral, std::max(0.0, 1 - 1.4 / std::max(site.nonzero_terms(), 1.0)), true}}});
}

template <int Low, int High>
Interval between(const Site&) {
  return {Low, High};
}

void ask_ordered_choice(Site& site) {
  ask_order(site);
  ask_of_data(site);
}

constexpr OpNeeds::Operands kFirst{0, 0};

const std::vector<OpNeeds>& table() {
  static const std::vector<OpNeeds> lines = {
      // Arithmetic.
      {"Add AddN", ask_add, range_of_sum, Cancels, IfAll},
      {"Sub", ask_subtract, [](const Site& s) { return s.range(0) + -s.range(1); }, Cancels, IfAll},
      {"Mul", ask_multiply, range_of_product, Rounds, IfAny},
      {"RealDiv Div", ask_divide, [](const Site& s) { return s.range(0) * reciprocal(s.range(1)); }, Rounds, IfAll,
       kFirst},
      {"FloorDiv Mod FloorMod", [](Site& s) { s.ask(1, {.nonzero = true}); }},
      {"Neg", ask_negate, [](const Site& s) { return -s.range(0); }, Moves, IfAll},
      {"Abs", ask_abs, [](const Site& s) { return abs(s.range(0)); }, Moves, IfAll},
      {"Reciprocal", ask_reciprocal, [](const Site& s) { return reciprocal(s.range(0)); }},
      {"Sqrt", ask_sqrt, [](const Site& s) { return sqrt(s.range(0)); }, Rounds, IfAll},
      {"Rsqrt", ask_rsqrt, [](const Site& s) { return reciprocal(sqrt(s.range(0))); }},
      {"Exp", ask_exp, [](const Site& s) { return exp(s.range(0)); }, Magnifies},
      {"Expm1", [](Site& s) { s.ask(0, {.bounds = Interval::within(10)}); }, nullptr, Magnifies, IfAll},
      {"Log", ask_log, [](const Site& s) { return log(s.range(0)); }, Magnifies},
      {"Pow", ask_power, range_of_power, Magnifies},
      {"Tanh Erf", ask_same_sign, between<-1, 1>, Magnifies, IfAll},
      {"Atan Asinh Sign", ask_same_sign, nullptr, Rounds, IfAll},
      {"Sin Cos", nullptr, between<-1, 1>, Magnifies},
      {"ACos Asin Atanh", [](Site& s) { s.ask(0, {.bounds = Interval::within(0.99)}); }},
      {"Acosh", [](Site& s) { s.ask(0, {.bounds = {1, kInfinity}}); }},
      {"Log1p", [](Site& s) { s.ask(0, {.bounds = {-0.99, kInfinity}}); }},
      {"LeftShift RightShift",
       [](Site& s) { s.ask(1, index_below(static_cast<int64_t>(8 * size_of(s.type(1).dtype)))); }},
      {"Allow", ask_in_order, range_of_data, Cancels, Never, kFirst},
      {.ops = "Cast",
       .ask = ask_cast,
       .range = range_of_cast,
       .errors = Moves,
       .zeros = IfAll,
       .data = kFirst,
       .atomic = Atomic::IfOperandIs},

      // Choices.
      {"Maximum", ask_extreme, range_of_maximum, Moves, IfAll},
      {"Minimum", ask_extreme, range_of_minimum, Moves, IfAll},
      {kGreaterOps, ask_order, between<0, 1>, Magnifies},
      {"Less LessEqual", ask_order, between<0, 1>, Magnifies},
      {"Equal NotEqual", ask_equality, between<0, 1>, Magnifies},
      {"Select", ask_select, range_of_select, Moves, IfAll, {1, 2}},
      {"SelectGT SelectGE SelectLT SelectLE", ask_ordered_choice, range_of_data, Magnifies, IfAll, {2, 3}},
      {"LogicalOr", nullptr, range_of_maximum, Moves},
      {"LogicalAnd", nullptr, range_of_minimum, Moves},
      {"LogicalNot IsFinite", nullptr, between<0, 1>, Moves},
      {"IsNan IsInf", nullptr, between<0, 0>, Moves},  // Planned inputs keep everything finite.

      // Moves.
      {.ops = "Reshape EquivFormat",
       .ask = ask_in_order,
       .range = range_of_data,
       .errors = Moves,
       .zeros = IfAll,
       .data = kFirst,
       .atomic = Atomic::IfOperandIs},
      {.ops = "Transpose",
       .ask = ask_of_data,
       .range = range_of_data,
       .errors = Moves,
       .zeros = IfAll,
       .data = kFirst,
       .operand_axes = transposed_axes},
      {"BroadcastTo Tile StridedSlice Split UnPadAkg", ask_of_data, range_of_data, Moves, IfAll, kFirst},
      {"PadAkg TransData", ask_of_data, range_with_padding, Moves, IfAll, kFirst},
      {"Concat Complex CReal CImag", ask_of_data, range_of_data, Moves, IfAll},
      {.ops = "Assign",
       .ask = ask_assignment,
       .range = range_of_data,
       .errors = Moves,
       .zeros = IfAll,
       .data = {1, 1},
       .assigns = true},
      {.ops = "InplaceAssign",
       .ask = ask_assignment,
       .range = range_of_data,
       .errors = Moves,
       .zeros = IfAll,
       .data = {2, 2},
       .assigns = true},

      // Indices.
      {"Gather", ask_gather, range_of_data, Moves, Never, kFirst},
      {"GatherNd", ask_gather_nd, range_of_data, Moves, Never, kFirst},
      {"TensorScatterAdd TensorScatterUpdate TensorScatterMul TensorScatterMax TensorScatterMin", ask_scatter},
      {"ResolveIndex", ask_resolved_index, [](const Site& s) { return Interval{0, s.range(1).high - 1}; }, Moves},
      {"TopK", nullptr, nullptr, Magnifies},
      {"OneHot", ask_one_hot, range_of_data, Moves, Never, {1, 2}},
      {.ops = "UnsortedSegmentSum",
       .ask = [](Site& s) { s.ask(1, index_below(segment_count(s))); },
       .range = range_of_terms,
       .terms = segment_terms},

      // Sparse tensors.
      {"COOTensor.to_tuple COOTensor.to_csr CSRTensor.to_tuple CSRTensor.to_dense CSRMul CSRGather", ask_sparse},
      {"COOTensor.to_dense COOTensor.coalesce", ask_uncoalesced},
      {"COOTensorSum CSRTensor.add", ask_sparse_sum},
      {"CSRTensorProduct", ask_sparse_product},
      {.ops = "CSRMV CSRMM CSRReduceSum", .ask = ask_sparse, .terms = csr_row_terms},
      {"CSRDiv", ask_sparse_division},
      {"CSR2COO", ask_row_pointers},
      {"COO2CSR", ask_sorted_rows},

      // Reductions and products.
      {.ops = "ReduceSum",
       .ask = ask_reduce_sum,
       .range = range_of_terms,
       .terms = reduced_terms,
       .atomic = Atomic::IfAsked},
      {.ops = "CumSum", .ask = ask_reduce_sum, .range = range_of_terms, .terms = running_terms},
      {.ops = "ReduceProd", .ask = ask_reduce_product, .terms = never_sparse<reduced_terms>},
      {.ops = "CumProd", .ask = ask_reduce_product, .terms = never_sparse<running_terms>},
      {"ReduceMax", ask_reduce_max, range_of_data, Moves},
      {"ReduceMin", ask_of_data, range_of_data, Moves},
      {.ops = "ReduceAll", .ask = ask_mostly<1>, .terms = never_sparse<reduced_terms>},
      {.ops = "ReduceAny", .ask = ask_mostly<0>, .terms = never_sparse<reduced_terms>},
      {.ops = "ElemAny",
       .range = [](const Site& s) { return Interval{0, s.range(0).high > 0 ? 1.0 : 0.0}; },
       .errors = Magnifies,
       .atomic = Atomic::Always},
      {.ops = "MatMul BatchMatMul", .range = range_of_products, .terms = matmul_terms},
      {.ops = "Conv2D Conv", .range = range_of_products, .terms = convolution_terms},

      // Pooling.
      {"PoolMax", ask_pool_max, range_of_data, Moves, IfAll, kFirst},
      {"PoolArgmax", ask_samples, range_of_positions, Magnifies},
      {.ops = "PoolMean", .ask = ask_pool_mean, .terms = window_terms},
      {"PoolFind", ask_with_maxima},
      {"PoolUnmask", ask_mask},
      {"PoolScatter PoolGather", ask_plane_indices},
  };
  return lines;
}

const std::map<std::string_view, const OpNeeds*>& lines_by_op() {
  static const auto by_op = [] {
    std::map<std::string_view, const OpNeeds*> lines;
    for (const OpNeeds& line : table()) {
      for (size_t start = 0; start < line.ops.size();) {
        const size_t end = std::min(line.ops.find(' ', start), line.ops.size());
        lines.emplace(line.ops.substr(start, end - start), &line);
        start = end + 1;
      }
    }
    return lines;
  }();
  return by_op;
}

}  // namespace

void Need::merge(const Need& other) {
  // Bounds that only touch would leave a constant, which is no test; an index may have to be one.
  const Interval common = intersection(bounds, other.bounds);
  const bool is_legality = other.is_index && !is_index;
  if (common.low < common.high || (common.is_point() && other.is_index)) {
    bounds = common;
  } else if (is_legality) {
    bounds = other.bounds;
  }
  nonzero = nonzero || other.nonzero;
  is_index = is_index || other.is_index;
  for (const Landmark& landmark : other.landmarks) {
    const bool is_new = std::find(landmarks.begin(), landmarks.end(), landmark) == landmarks.end();
    if (is_new && landmarks.size() < kMaxLandmarks) landmarks.push_back(landmark);
  }
  if ((!generator || yields) && other.generator) {
    yields = other.yields;
    generator = other.generator;
    label = other.label;
  }
}

Need Site::wanted() const {
  Need need;
  for (const msconv::ValueId result : node_.outputs) need.merge(facts_[result].need);
  return need;
}

void Site::ask(size_t operand, Need need) {
  ValueFacts& value = facts_[operands_[operand]];
  if (!need.is_index) {
    if (value.range.low >= need.bounds.low) need.bounds.low = -kInfinity;
    if (value.range.high <= need.bounds.high) need.bounds.high = kInfinity;
  }
  if (value.range.least_magnitude() > 0) need.nonzero = false;
  value.need.merge(need);
}

const OpNeeds& needs_of(const msconv::Node& node) {
  static const OpNeeds unknown;
  const msconv::OpDef* def = msconv::find_op(node.op);
  const auto line = lines_by_op().find(def != nullptr ? def->name : node.op);
  return line == lines_by_op().end() ? unknown : *line->second;
}

bool is_atomic(const msconv::Node& node, bool first_operand_is_atomic) {
  const Atomic when = needs_of(node).atomic;
  if (when == Atomic::IfAsked) return node.attrs.flag("enable_atomic_add", false);
  return when == Atomic::Always || (when == Atomic::IfOperandIs && first_operand_is_atomic);
}

std::vector<std::string_view> ops_with_needs() {
  std::vector<std::string_view> ops;
  for (const auto& [op, line] : lines_by_op()) ops.push_back(op);
  return ops;
}

}  // namespace msverify
