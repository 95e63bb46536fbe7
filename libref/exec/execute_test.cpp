// The executor must give what plain loops give, however it places, cuts and shares out the work.
#include <gtest/gtest.h>
#include <oneapi/tbb/global_control.h>
#include <oneapi/tbb/task_arena.h>
#include <rapidcheck.h>

#include <cstring>

#include "libref/exec/placement.h"
#include "libref/kernels/elementwise.h"
#include "libref/kernels/matrix_product.h"
#include "libref/kernels/movement.h"
#include "libref/kernels/reduction.h"
#include "libref/testing/oracle.h"

namespace msref::testing {
namespace {

using enum DType;
using msconv::Tensor;

Sizes positions_of(const Region& region) {
  Sizes positions;
  for (const msref::Run& run : region) {
    for (int64_t i = 0; i < run.count; ++i) positions.push_back(run.start + i * run.step);
  }
  return positions;
}

void a_view_maps_as_index_arithmetic_does() {
  const auto between = [](int64_t low, int64_t high) { return *rc::gen::inRange(low, high + 1); };
  Sizes shape(static_cast<size_t>(between(0, 4)));
  Sizes strides(shape.size());
  for (size_t axis = shape.size(); axis-- > 0;) {
    shape[axis] = between(1, 6);
    // Axes that continue each other are merged, so they must be common.
    const bool continues = axis + 1 < shape.size() && between(0, 2) == 0;
    strides[axis] = continues ? strides[axis + 1] * shape[axis + 1] : between(-9, 9);
  }
  const int64_t size = msconv::element_count(shape);
  const int64_t offset = between(0, 99);
  const auto under = [&](int64_t position) {
    int64_t sum = offset;
    for (size_t axis = shape.size(); axis-- > 0; position /= shape[axis]) sum += position % shape[axis] * strides[axis];
    return sum;
  };

  Region region(static_cast<size_t>(between(1, 3)));
  for (msref::Run& run : region) {
    run = {between(0, size - 1), between(0, 1) == 0 ? 1 : between(-12, 12), 1};
    const int64_t room = run.step == 0 ? 9 : (run.step > 0 ? size - 1 - run.start : run.start) / std::abs(run.step);
    run.count += between(0, room);
  }
  const Strided view(shape, strides, offset);
  Region mapped;
  view.map(region, mapped);
  Sizes expected = positions_of(region);
  for (int64_t& position : expected) position = under(position);
  RC_ASSERT(positions_of(mapped) == expected);

  bool keeps_order = true;
  for (int64_t i = 1; i < size; ++i) keeps_order = keeps_order && under(i - 1) <= under(i);
  RC_ASSERT(view.keeps_order() == keeps_order);
}

TEST(Strided, MapsAsIndexArithmeticDoes) {
  rc::detail::TestParams params;
  params.seed = 1;
  params.maxSuccess = 3000;

  const auto result =
      rc::detail::checkTestable(a_view_maps_as_index_arithmetic_does, rc::detail::TestMetadata{}, params);
  std::ostringstream message;
  rc::detail::printResultMessage(result, message);
  EXPECT_TRUE(result.is<rc::detail::SuccessResult>()) << message.str();
}

// Small whole numbers with a long period, so that sums are exact and a misplaced element shows.
double pattern(int64_t position) { return static_cast<double>(position % 1021 + position % 7); }

Term patterned(Bench& bench, const Sizes& shape) {
  Tensor tensor = Tensor::uninitialised(Float32, shape);
  auto* elements = tensor.mutable_data<float>();
  for (int64_t i = 0, size = tensor.size(); i < size; ++i) elements[i] = static_cast<float>(pattern(i));
  return bench.terms.stored(tensor);
}

template <typename Expected>
void expect_elements(const Bench& bench, const Term& term, Expected expected) {
  const BallList balls = bench.evaluate(term);
  const Ball* ball = balls.data();
  for (int64_t i = 0, size = term.size(); i < size; ++i) {
    if (ball[i].mid != expected(i)) FAIL() << "element " << i << " of " << size << " is " << text(ball[i]);
  }
}

bool is_kept(const Bench& bench, const Term& term, const Term& output) {
  return place(bench.terms.exprs(), {&output.expr, 1}).is_kept[term.expr->id];
}

TEST(Executor, HandlesSizesAroundTheEdgesOfTilesAndTasks) {
  for (const int64_t size : {1, 7, 8, 9, 511, 512, 513, 1024, 32767, 32768, 32769}) {
    Bench bench;
    const Term x = patterned(bench, {size});
    const Term reversed = slice(x, 0, {size - 1, -1, size});
    expect_elements(bench, x - reversed, [&](int64_t i) { return pattern(i) - pattern(size - 1 - i); });
    expect_elements(bench, concat({x, -x, reversed}, 0), [&](int64_t i) {
      return i < size ? pattern(i) : i < 2 * size ? -pattern(i - size) : pattern(3 * size - 1 - i);
    });
  }
}

TEST(Executor, ReducesRowsAndColumnsOfAnyLength) {
  const std::pair<int64_t, int64_t> shapes[] = {{3, 15},  {33, 16},   {513, 17},   {5, 511},    {3, 512},
                                                {2, 513}, {513, 513}, {2, 262147}, {262147, 2}, {1, 300001}};
  for (const auto& [rows, columns] : shapes) {
    Bench bench;
    const Term x = patterned(bench, {rows, columns});
    const auto total = [](int64_t first, int64_t step, int64_t count) {
      double sum = 0;
      for (int64_t i = 0; i < count; ++i) sum += pattern(first + i * step);
      return sum;
    };
    const int64_t height = rows;
    const int64_t width = columns;
    expect_elements(bench, sum_over(x, {1}), [&](int64_t row) { return total(row * width, 1, width); });
    expect_elements(bench, sum_over(x, {0}), [&](int64_t column) { return total(column, width, height); });
  }
}

// Element i is pattern(i) + pattern(i + 1), from a kernel that works in chunks.
Term neighbour_sums(Bench& bench, int64_t size) {
  return sum_over(bench.terms.view(patterned(bench, {size + 1}), {size, 2}, {1, 1}), {1});
}

double neighbour_sum(int64_t i) { return pattern(i) + pattern(i + 1); }

TEST(Executor, StreamsALargeKernelThatIsReadInOrderAndKeepsItOtherwise) {
  constexpr int64_t kSize = (1 << 19) + 3;
  Bench bench;
  const Term sums = neighbour_sums(bench, kSize);
  const Term forwards = slice(sums, 0, {5, 3, kSize / 4});
  const Term backwards = slice(sums, 0, {kSize - 1, -3, kSize / 4});
  EXPECT_FALSE(is_kept(bench, sums, sums));
  EXPECT_FALSE(is_kept(bench, sums, forwards));
  EXPECT_TRUE(is_kept(bench, sums, backwards));
  expect_elements(bench, sums, neighbour_sum);
  expect_elements(bench, forwards, [](int64_t i) { return neighbour_sum(5 + 3 * i); });
  expect_elements(bench, backwards, [](int64_t i) { return neighbour_sum(kSize - 1 - 3 * i); });
}

TEST(Executor, KeepsASmallValueThatIsReadOftenAndComputesALargeOneAgain) {
  for (const int64_t size : {1000, (1 << 22) + 1}) {
    Bench bench;
    const Term negated = -patterned(bench, {size});
    const Term twice = broadcast(negated, {2, size});
    const Term output = slice(reshape(twice, {2 * size}), 0, {size - 700, 1, 1400});
    EXPECT_EQ(is_kept(bench, negated, output), size == 1000);
    expect_elements(bench, output, [&](int64_t i) { return -pattern((size - 700 + i) % size); });
  }
}

TEST(Executor, GivesTheSameBitsOnAnyNumberOfThreads) {
  Bench bench;
  const Term x = msref::apply(functions::kSqrt, {patterned(bench, {300, 1000})});
  const Term left = reshape(crop(x, {300, 70}), {1, 300, 70});
  const Term product = multiply({left, left, std::nullopt, {false, true}});
  const tbb::global_control allowed(tbb::global_control::max_allowed_parallelism, 5);
  for (const Term& term : {sum_over(x, {0, 1}), sum_over(x, {0}), x - reshape(sum_over(x, {1}), {300, 1}), product}) {
    const BallList alone = tbb::task_arena(1).execute([&] { return bench.evaluate(term); });
    const BallList shared = tbb::task_arena(5).execute([&] { return bench.evaluate(term); });
    for (size_t i = 0; i < alone.size(); ++i) {
      if (alone[i].mid != shared[i].mid || alone[i].radius != shared[i].radius) FAIL() << "element " << i;
    }
  }
}

TEST(Executor, RunsAChainOf50000Nodes) {
  Bench bench;
  const Term one = bench.terms.filled(Float32, 1, {2, 3});
  Term x = patterned(bench, {2, 3});
  for (int i = 0; i < 50000; ++i) x = x + one;
  expect_elements(bench, x, [](int64_t i) { return pattern(i) + 50000; });
}

TEST(Executor, RunsDeepChainsOfViewsAndKernels) {
  constexpr int kDepth = 5000;
  Bench bench;
  const Term start = patterned(bench, {4, 4});
  const Term zeros = bench.terms.filled(Float32, 0, {4, 4, 1});
  Term viewed = start;
  Term reduced = start;
  Term joined = start;
  Term doubled = start;
  for (int i = 0; i < kDepth; ++i) {
    viewed = transpose(viewed, {1, 0});
    reduced = sum_over(concat({reshape(reduced, {4, 4, 1}), zeros}, 2), {2});
    joined = concat({slice(joined, 0, {1, 1, 3}), slice(joined, 0, {0, 1, 1})}, 0);
    // Each level reads the one before in two ways, so fusing them all would take 2^kDepth steps.
    doubled = msref::apply(functions::kMaximum, {doubled, transpose(doubled, {1, 0})});
  }
  for (const Term& unchanged : {viewed, reduced, joined}) expect_elements(bench, unchanged, pattern);
  expect_elements(bench, doubled, [](int64_t i) { return std::max(pattern(i), pattern(i % 4 * 4 + i / 4)); });
}

}  // namespace
}  // namespace msref::testing
