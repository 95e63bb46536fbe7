#include "libref/exec/placement.h"

#include <algorithm>
#include <map>

namespace msref {
namespace {

// Up to this many elements, keeping a value costs little memory. Above it, computing it again is preferred.
constexpr int64_t kLargestKept = 1 << 22;
// Below this, a kernel's results are too few to share out among threads chunk by chunk as they are read.
constexpr int64_t kSmallestStreamed = 1 << 18;
// A reader whose tasks do not line up with chunks computes some twice, which only small chunks can afford.
constexpr int64_t kLargestUnalignedChunk = 1 << 14;
// These bound the work that is repeated, and the depth of nested kernels, whatever the size of the graph.
constexpr int kCostliestRepeated = 32;
constexpr size_t kMostReadings = 16;
constexpr int kDeepestNesting = 8;
constexpr int kKernelCost = 8;
// All that a fused chain reads stays in memory until the chain has run, so a long one is cut.
constexpr int kLongestChain = 64;
// A large value that rests on this many large kernels, as a model's running sum of residuals does, takes less memory
// than they do.
constexpr size_t kMostKernelsHeld = 2;

// One way in which an expression is read. Readers that share one share the work.
struct Reading {
  size_t id = 0;
  bool is_aligned = true;  // By a stage, element for element.
  bool is_in_order = true;
  bool is_in_runs = true;  // Neighbours are mostly read together.
  bool repeats = false;
  int nesting = 0;
  int chain = 0;  // The expressions between this one and the stage that reads it.
};

// What all readings of an expression have in common.
Reading worst_of(const std::vector<Reading>& readings) {
  Reading worst;
  for (const Reading& reading : readings) {
    worst.is_aligned &= reading.is_aligned;
    worst.is_in_order &= reading.is_in_order;
    worst.is_in_runs &= reading.is_in_runs;
    worst.repeats |= reading.repeats;
    worst.nesting = std::max(worst.nesting, reading.nesting);
    worst.chain = std::max(worst.chain, reading.chain);
  }
  return worst;
}

// Roughly the steps that computing one element takes if nothing is kept. It stops counting once that is too many.
std::vector<int> costs_of(const Exprs& exprs) {
  std::vector<int> costs;
  for (const auto& expr : exprs) {
    int cost = expr->kind == Expr::Kind::Kernel ? kKernelCost : 1;
    if (expr->kind == Expr::Kind::View) cost = 0;
    const bool is_barrier = expr->kind == Expr::Kind::Kernel && expr->kernel->chunk() > 1;
    for (const Expr* operand : expr->operands) {
      if (!is_barrier) cost = std::min(cost + costs[operand->id], kCostliestRepeated + 1);
    }
    costs.push_back(cost);
  }
  return costs;
}

// For each expression, some of the large kernels that computing it again would read, up to kMostKernelsHeld.
std::vector<std::vector<const Expr*>> large_kernels_under(const Exprs& exprs) {
  std::vector<std::vector<const Expr*>> under(exprs.size());
  for (const auto& expr : exprs) {
    std::vector<const Expr*>& own = under[expr->id];
    if (expr->size <= kLargestKept) continue;
    if (expr->kind == Expr::Kind::Kernel && expr->kernel->chunk() > 1) {
      own = {expr.get()};
      continue;
    }
    for (const Expr* operand : expr->operands) {
      for (const Expr* kernel : under[operand->id]) {
        if (own.size() < kMostKernelsHeld && std::find(own.begin(), own.end(), kernel) == own.end())
          own.push_back(kernel);
      }
    }
  }
  return under;
}

bool should_keep(const Expr& expr, const std::vector<Reading>& readings, int cost, size_t large_kernels) {
  if (expr.kind == Expr::Kind::Stored) return false;
  const Reading worst = worst_of(readings);
  const bool is_small = expr.size <= kLargestKept;
  const bool is_shared = readings.size() > 1;

  if (expr.kind == Expr::Kind::Kernel) {
    if (worst.nesting >= kDeepestNesting) return true;
    if (expr.kernel->chunk() > 1) {
      const bool suits_reader = worst.is_aligned || expr.kernel->chunk() <= kLargestUnalignedChunk;
      const bool may_repeat = !is_small && readings.size() <= 2 && worst.nesting <= 1;
      return expr.size < kSmallestStreamed || !worst.is_in_order || !suits_reader ||
             ((is_shared || worst.repeats) && !may_repeat);
    }
    if (is_small && !worst.is_in_runs) return true;
  }
  if (is_shared && expr.kind == Expr::Kind::Elementwise && large_kernels == kMostKernelsHeld) return true;
  if (cost <= 1 && readings.size() <= kMostReadings) return false;  // A view of a stored tensor.
  if (is_small && worst.chain >= kLongestChain && cost > kCostliestRepeated) return true;
  // What lies under a view is placed on its own.
  if (is_small && worst.repeats && expr.kind != Expr::Kind::View) return true;
  return readings.size() > kMostReadings || (is_small && is_shared && cost > kCostliestRepeated);
}

}  // namespace

Placement place(const Exprs& exprs, std::span<const Expr* const> outputs) {
  const std::vector<int> costs = costs_of(exprs);
  const std::vector<std::vector<const Expr*>> kernels = large_kernels_under(exprs);
  std::vector<std::vector<Reading>> readings(exprs.size());
  size_t next_id = 0;
  const auto read = [&](const Expr* expr, const Reading& reading) {
    std::vector<Reading>& known = readings[expr->id];
    const auto is_same = [&](const Reading& other) { return other.id == reading.id; };
    if (known.size() <= kMostReadings && std::none_of(known.begin(), known.end(), is_same)) known.push_back(reading);
  };

  // Outputs of equal size are computed in one pass.
  std::map<int64_t, size_t> pass_by_size;
  for (const Expr* output : outputs) read(output, {pass_by_size.try_emplace(output->size, next_id++).first->second});

  Placement placement{std::vector<bool>(exprs.size()), std::vector<bool>(exprs.size())};
  for (size_t id = exprs.size(); id-- > 0;) {
    std::vector<Reading> own = std::move(readings[id]);
    if (own.empty()) continue;
    const Expr& expr = *exprs[id];
    placement.is_needed[id] = true;
    placement.is_kept[id] = should_keep(expr, own, costs[id], kernels[id].size());
    if (placement.is_kept[id]) own = {{next_id++}};

    for (const Expr* operand : expr.operands) {
      for (Reading reading : own) {
        ++reading.chain;
        if (expr.kind == Expr::Kind::View) {
          reading.is_in_order &= expr.view.keeps_order();
          reading.is_in_runs &= expr.view.keeps_runs();
          reading.repeats |= expr.size >= 2 * operand->size;
        } else if (expr.kind == Expr::Kind::Kernel) {
          reading.is_in_order &= expr.kernel->reads_in_order();
          ++reading.nesting;
        }
        if (expr.kind != Expr::Kind::Elementwise) {
          reading.id = next_id++;
          reading.is_aligned = false;
        }
        read(operand, reading);
      }
    }
  }
  return placement;
}

}  // namespace msref
