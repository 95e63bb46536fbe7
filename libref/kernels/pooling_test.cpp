// Poolings and paddings against plain loops, wherever the edges of chunks, tiles and vectors fall.
#include <gtest/gtest.h>
#include <oneapi/tbb/global_control.h>
#include <oneapi/tbb/task_arena.h>

#include <algorithm>

#include "libconvert/ops/pooling/windows.h"
#include "libref/kernels/movement.h"
#include "libref/testing/oracle.h"

namespace msref::testing {
namespace {

using enum DType;
using msconv::pooling::Placement;
using msconv::pooling::WindowGrid;
using msconv::pooling::Windows;

constexpr int kDraws = 18;

// Windows over float32 cells of the shape [outer, plane..., inner].
struct Pooling {
  Windows windows{.first_axis = 1};
  Sizes shape;
  BallList cells;

  WindowGrid grid() const { return {windows, Sizes(shape.begin() + 1, shape.end() - 1)}; }

  Term lowered(Bench& bench, std::string_view op) const {
    msconv::Graph graph;
    graph.values.emplace_back().type = {Float32, msconv::shape_of(shape)};
    graph.values.emplace_back().type = {op == "PoolArgmax" ? Int64 : Float32, windows.pooled(msconv::shape_of(shape))};
    msconv::Node node;
    node.inputs = {0};
    node.outputs = {1};
    node.attrs = windows.attrs();
    Lowering lowering(bench.terms, graph, node, {{bench.given(Float32, cells, shape)}}, Lowering::Part::Real);
    find_kernel(op)->lower(lowering);
    return lowering.results()[0].real;
  }

  // Calls `check(result, cells, their positions in the plane, divisor)` for each window that has a cell.
  template <typename Check>
  void for_windows(std::string_view op, Check check) const {
    Bench bench;
    const BallList results = bench.evaluate(lowered(bench, op));
    const WindowGrid all = grid();
    const int64_t inner = shape.back();
    for (int64_t i = 0; i < std::ssize(results) && !::testing::Test::HasFailure(); ++i) {
      const msconv::pooling::Window window = all.window(i / inner % all.window_count());
      BallList inside;
      Sizes positions;
      window.for_cells([&](int64_t position) {
        const int64_t outer = i / inner / all.window_count();
        inside.push_back(cells[static_cast<size_t>((outer * all.plane_size() + position) * inner + i % inner)]);
        positions.push_back(position);
      });
      const Ball result = results[static_cast<size_t>(i)];
      if (!inside.empty()) check(result, inside, positions, window.divisor);
      if (inside.empty() && (op != "PoolMean" || window.divisor == 0)) {
        EXPECT_TRUE(result.is_unbounded());
      }
    }
  }
};

// Cells often tie. Some have radii if `has_radii`, and a few are NaN or infinite.
Pooling draw_pooling(Draw& draw, bool has_radii) {
  Pooling pooling;
  Windows& windows = pooling.windows;
  const int64_t axes = draw.between(1, 3);
  windows.placement = draw.one_in(4) ? Placement::Adaptive : draw.one_in(4) ? Placement::Same : Placement::Sliding;
  windows.rounds_up = draw.one_in(3);
  windows.counts_padding = draw.one_in(2);
  windows.divisor = draw.one_in(6) ? draw.between(1, 5) : 0;
  pooling.shape = {draw.between(1, 6)};
  for (int64_t axis = 0; axis < axes; ++axis) {
    const msconv::pooling::WindowAxis window{draw.between(1, 4), draw.between(1, 3), draw.between(1, 2),
                                             draw.between(0, 2), draw.between(0, 2), draw.between(1, 9)};
    windows.axes.push_back(window);
    pooling.shape.push_back(window.reach() + draw.between(0, axes == 1 ? 1500 : axes == 2 ? 40 : 7));
  }
  pooling.shape.push_back(draw.one_in(3) ? draw.between(2, 5) : 1);
  pooling.cells.resize(static_cast<size_t>(msconv::element_count(pooling.shape)));
  for (Ball& cell : pooling.cells) {
    cell.mid = draw.one_in(2) ? static_cast<double>(draw.between(-2, 2)) : nearest(Float32, draw.uniform(-2, 2));
    if (has_radii && draw.one_in(4)) cell.radius = draw.uniform(0, 0.5);
    if (draw.one_in(1000)) cell = {std::array{kNan, kInfinity, -kInfinity}[static_cast<size_t>(draw.between(0, 2))], 0};
  }
  return pooling;
}

bool is_same(double a, double b) { return a == b || (std::isnan(a) && std::isnan(b)); }

// The first of equals, and the last NaN.
size_t winner_of(const BallList& cells) {
  size_t winner = 0;
  for (size_t i = 1; i < cells.size(); ++i) {
    if (cells[i].mid > cells[winner].mid || std::isnan(cells[i].mid)) winner = i;
  }
  return winner;
}

TEST(Pooling, AMaximumReachesTheHighestUpperEndAndNoFurther) {
  Draw draw;
  for (int i = 0; i < kDraws; ++i) {
    draw_pooling(draw, i % 2 == 0).for_windows("PoolMax", [](Ball result, const BallList& cells, const Sizes&, double) {
      ASSERT_PRED2(is_same, result.mid, cells[winner_of(cells)].mid);
      double reach = 0;
      for (const Ball cell : cells) reach = std::max(reach, cell.high() - result.mid);
      EXPECT_GE(result.radius, reach);
      EXPECT_LE(result.radius, reach == 0 ? 0 : reach + 1e-15);
    });
  }
}

TEST(Pooling, AnArgmaxIsTheFirstOfEqualsAndDoubtsOnlyWhatHasARadius) {
  Draw draw;
  for (int i = 0; i < kDraws; ++i) {
    const auto check = [](Ball result, const BallList& cells, const Sizes& positions, double) {
      const size_t winner = winner_of(cells);
      EXPECT_EQ(std::bit_cast<int64_t>(result.mid), positions[winner]);
      if (std::all_of(cells.begin(), cells.end(), [](Ball cell) { return cell.radius == 0; })) {
        EXPECT_EQ(result.radius, 0);
      }
      for (size_t rival = 0; rival < cells.size(); ++rival) {
        const auto loses = [&](Ball cell) { return cell.low() < cells[rival].high(); };
        if (!std::all_of(cells.begin(), cells.end(), loses)) continue;
        EXPECT_GE(result.radius, static_cast<double>(std::abs(positions[rival] - positions[winner])));
      }
    };
    draw_pooling(draw, i % 2 == 0).for_windows("PoolArgmax", check);
  }
}

TEST(Pooling, AMeanAdmitsFloat32InEitherOrderAndLittleMore) {
  Draw draw;
  const auto check = [&](Ball result, BallList cells, const Sizes&, double divisor) {
    double sum = 0;
    double spread = 0;
    double magnitude = 0;
    for (const Ball cell : cells) {
      sum += cell.mid;
      spread += cell.radius;
      magnitude += std::abs(cell.mid) + cell.radius;
    }
    if (!std::isfinite(sum)) {
      ASSERT_PRED2(is_same, result.mid, sum);
      return;
    }
    EXPECT_NEAR(result.mid, sum / divisor, 1e-13 * magnitude);
    const auto terms = static_cast<double>(cells.size());
    EXPECT_LE(result.radius, (spread + (terms + 16) * 0x1p-24 * magnitude * 1.01) / divisor + 1e-40);
    for (const double side : {-1.0, 1.0}) {
      const auto share = static_cast<float>(1 / divisor);
      float total = 0;
      float of_shares = 0;
      for (const Ball cell : cells) {
        const auto term = static_cast<float>(cell.mid + side * std::max(cell.radius - 1e-6, 0.0));
        total += term;
        of_shares += term * share;
      }
      EXPECT_TRUE(admits(result, Float32, total / static_cast<float>(divisor))) << text(result);
      EXPECT_TRUE(admits(result, Float32, of_shares)) << text(result);
      std::reverse(cells.begin(), cells.end());
    }
  };
  for (int i = 0; i < kDraws; ++i) draw_pooling(draw, i % 2 == 0).for_windows("PoolMean", check);
}

// `whole` ends with `part`.
void expect_same_balls(const BallList& whole, const BallList& part) {
  for (size_t i = 0, at = whole.size() - part.size(); i < part.size(); ++i, ++at) {
    if (std::isnan(part[i].mid) && std::isnan(whole[at].mid) && part[i].radius == whole[at].radius) continue;
    const bool is_equal = std::bit_cast<int64_t>(part[i].mid) == std::bit_cast<int64_t>(whole[at].mid);
    ASSERT_TRUE(is_equal && part[i].radius == whole[at].radius) << text(part[i]) << ", " << text(whole[at]);
  }
}

TEST(Pooling, GivesTheSameBitsOnAnyTargetAndThreadsAndInAnyChunk) {
  Draw draw;
  const tbb::global_control allowed(tbb::global_control::max_allowed_parallelism, 3);
  for (int i = 0; i < kDraws; ++i) {
    const std::string_view op = std::array{"PoolMax", "PoolMean", "PoolArgmax"}[static_cast<size_t>(i % 3)];
    const Pooling pooling = draw_pooling(draw, i % 2 == 0);
    Bench bench;
    const Term pooled = pooling.lowered(bench, op);
    const BallList whole = tbb::task_arena(3).execute([&] { return bench.evaluate(pooled); });
    for (const BallList& alone : tbb::task_arena(1).execute([&] { return bench.evaluate_on_each_target(pooled); })) {
      expect_same_balls(whole, alone);
    }
    // Without the planes before it, the last one is cut elsewhere.
    Pooling last = pooling;
    last.cells.erase(last.cells.begin(), last.cells.end() - std::ssize(last.cells) / last.shape[0]);
    last.shape[0] = 1;
    expect_same_balls(whole, bench.evaluate(last.lowered(bench, op)));
  }
}

TEST(Padding, PutsEachBallWhereIndexArithmeticDoes) {
  Draw draw;
  for (int i = 0; i < 4 * kDraws; ++i) {
    Sizes shape;
    Sizes before;
    Sizes after;
    for (int64_t axes = draw.between(1, 4), axis = 0; axis < axes; ++axis) {
      shape.push_back(draw.one_in(4) ? draw.between(0, 1) : draw.between(2, axes == 1 ? 1200 : 24 / axes));
      for (Sizes* widths : {&before, &after}) widths->push_back(draw.one_in(2) ? 0 : draw.between(1, 3));
    }
    msconv::Tensor numbers = msconv::Tensor::uninitialised(Float32, shape);
    BallList cells;
    for (int64_t at = 0; at < numbers.size(); ++at) {
      numbers.set_number(at, static_cast<double>(at));
      cells.push_back({static_cast<double>(at), i % 2 == 0 ? 0 : draw.uniform(0, 1)});
    }
    const Ball fill{-1, draw.one_in(2) ? 0 : 0.5};
    Bench bench;
    const Term data = i % 2 == 0 ? bench.terms.stored(numbers) : bench.given(Float32, cells, shape);
    const Term padded = pad(data, before, after, bench.given(Float32, {fill}));

    BallList expected(static_cast<size_t>(padded.size()), fill);
    const Sizes pitches = pitches_of(padded.shape);
    for (int64_t at = 0; at < numbers.size(); ++at) {
      int64_t position = 0;
      int64_t rest = at;
      for (size_t axis = shape.size(); axis-- > 0; rest /= shape[axis]) {
        position += (rest % shape[axis] + before[axis]) * pitches[axis];
      }
      expected[static_cast<size_t>(position)] = cells[static_cast<size_t>(at)];
    }
    expect_same_balls(bench.evaluate(padded), expected);
  }
}

}  // namespace
}  // namespace msref::testing
