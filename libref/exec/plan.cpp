#include "libref/exec/plan.h"

#include <algorithm>
#include <map>
#include <utility>

#include "libref/exec/parallel.h"
#include "libref/exec/placement.h"

namespace msref {
namespace {

using Step = Program::Step;

constexpr int64_t kTaskSize = 1 << 16;
constexpr size_t kMostFills = 32;  // More would not stay in the cache.

class Compiler {
 public:
  // `own` is the expression that the program computes in order to keep it, or null.
  Compiler(const std::vector<bool>& is_kept, const Expr* own) : is_kept_(is_kept), own_(own) {}

  Program compile(std::span<const Expr* const> roots) && {
    for (size_t root = 0; root < roots.size(); ++root) {
      const size_t step = step_for(roots[root]);
      program_.steps.push_back({Step::Kind::Emit, roots[root], 0, root, {step}});
    }
    allocate_registers();
    return std::move(program_);
  }

 private:
  using Use = std::pair<size_t, size_t>;  // An expression's id, and the region in which it is read.

  bool is_loaded(const Expr* expr) const {
    return expr->kind == Expr::Kind::Stored || (is_kept_[expr->id] && expr != own_);
  }

  bool is_uniform(const Expr* expr) const {
    return expr->kind == Expr::Kind::View && expr->operands[0]->size == 1 && is_loaded(expr->operands[0]);
  }

  size_t region_under(const Expr* view, size_t region) {
    const auto [entry, is_new] = regions_.try_emplace({view->id, region}, program_.regions);
    if (is_new) program_.steps.push_back({Step::Kind::MapRegion, view, region, program_.regions++, {}});
    return entry->second;
  }

  // Depth first, on a stack of our own since a chain can be as long as the graph.
  size_t step_for(const Expr* root) {
    std::vector<std::pair<const Expr*, size_t>> pending{{root, 0}};
    while (!pending.empty()) {
      const auto [expr, region] = pending.back();
      if (steps_.contains({expr->id, region})) {
        pending.pop_back();
      } else if (is_loaded(expr) || expr->kind == Expr::Kind::Kernel) {
        add(is_loaded(expr) ? Step::Kind::Load : Step::Kind::Pull, expr, region, {});
      } else if (is_uniform(expr) && fills_ < kMostFills) {
        ++fills_;
        add(Step::Kind::Fill, expr, region, {});
      } else {
        const bool is_view = expr->kind == Expr::Kind::View;
        const size_t operand_region = is_view ? region_under(expr, region) : region;
        std::vector<size_t> arguments;
        for (const Expr* operand : expr->operands) {
          const auto known = steps_.find({operand->id, operand_region});
          if (known == steps_.end()) {
            pending.emplace_back(operand, operand_region);
          } else {
            arguments.push_back(known->second);
          }
        }
        if (arguments.size() < expr->operands.size()) {
          // The newest operand tends to end the longest chain. Taking it first keeps few tiles alive.
          const auto missing = static_cast<ptrdiff_t>(expr->operands.size() - arguments.size());
          std::sort(pending.end() - missing, pending.end(), [](const auto& a, const auto& b) {
            return std::pair(!a.first->operands.empty(), a.first->id) <
                   std::pair(!b.first->operands.empty(), b.first->id);
          });
        } else if (is_view) {
          steps_[{expr->id, region}] = arguments[0];
        } else {
          add(Step::Kind::Apply, expr, region, std::move(arguments));
        }
      }
    }
    return steps_.at({root->id, 0});
  }

  void add(Step::Kind kind, const Expr* expr, size_t region, std::vector<size_t> arguments) {
    steps_[{expr->id, region}] = program_.steps.size();
    program_.steps.push_back({kind, expr, region, 0, std::move(arguments)});
  }

  // Turns the arguments from step numbers into registers, each of which is reused after its last reader.
  void allocate_registers() {
    std::vector<Step>& steps = program_.steps;
    std::vector<size_t> readers(steps.size());
    for (const Step& step : steps) {
      for (const size_t argument : step.arguments) ++readers[argument];
    }
    std::vector<size_t> spare;
    for (Step& step : steps) {
      if (step.kind == Step::Kind::Apply && step.expr->elementwise->is_identity() && readers[step.arguments[0]] == 1 &&
          steps[step.arguments[0]].kind != Step::Kind::Fill) {
        step.kind = Step::Kind::Relabel;
        step.slot = step.arguments[0] = steps[step.arguments[0]].slot;
        continue;
      }
      if (step.kind != Step::Kind::MapRegion && step.kind != Step::Kind::Emit) {
        if (spare.empty() || step.kind == Step::Kind::Fill) spare.push_back(program_.registers++);
        step.slot = spare.back();
        spare.pop_back();
      }
      for (size_t& argument : step.arguments) {
        if (--readers[argument] == 0 && steps[argument].kind != Step::Kind::Fill) spare.push_back(steps[argument].slot);
        argument = steps[argument].slot;
      }
    }
  }

  const std::vector<bool>& is_kept_;
  const Expr* own_;
  Program program_;
  size_t fills_ = 0;
  std::map<Use, size_t> steps_;
  std::map<Use, size_t> regions_;
};

std::vector<Stage> output_stages(std::span<const Expr* const> outputs, const std::vector<bool>& is_kept) {
  std::map<int64_t, std::vector<size_t>> by_size;
  for (size_t i = 0; i < outputs.size(); ++i) by_size[outputs[i]->size].push_back(i);
  std::vector<Stage> stages;
  for (auto& [size, positions] : by_size) {
    std::vector<const Expr*> roots;
    for (const size_t position : positions) roots.push_back(outputs[position]);
    stages.push_back({nullptr, std::move(positions), Compiler(is_kept, nullptr).compile(roots), size});
  }
  return stages;
}

// The kept expressions that a stage reads, also through the kernels that it pulls from.
std::vector<const Expr*> kept_operands(const Stage& stage, const Plan& plan) {
  std::vector<const Program*> pending{&stage.program};
  std::vector<const Expr*> kept;
  std::map<size_t, bool> seen;
  const auto enter = [&](const Expr* kernel) {
    if (std::exchange(seen[kernel->id], true)) return;
    for (const Program& program : plan.operand_programs[kernel->id]) pending.push_back(&program);
  };
  if (stage.kept != nullptr) enter(stage.kept);
  while (!pending.empty()) {
    const Program* program = pending.back();
    pending.pop_back();
    for (const Step& step : program->steps) {
      if (step.kind == Step::Kind::Pull) enter(step.expr);
      if (step.kind != Step::Kind::Load && step.kind != Step::Kind::Fill) continue;
      const Expr* source = step.kind == Step::Kind::Fill ? step.expr->operands[0] : step.expr;
      if (source->kind != Expr::Kind::Stored) kept.push_back(source);
    }
  }
  return kept;
}

int64_t task_size_of(const Stage& stage) {
  int64_t chunk = 1;
  for (const Step& step : stage.program.steps) {
    if (step.kind == Step::Kind::Pull) chunk = std::max(chunk, step.expr->kernel->chunk());
  }
  return divide_up(kTaskSize, chunk) * chunk;
}

// Runs each pass over outputs as soon as it can, so that what it reads is freed early.
void order_stages(Plan& plan) {
  std::multimap<std::pair<size_t, bool>, Stage> ordered;
  for (Stage& stage : plan.stages) {
    size_t after = stage.kept != nullptr ? stage.kept->id : 0;
    for (const Expr* kept : kept_operands(stage, plan)) after = std::max(after, kept->id);
    ordered.emplace(std::pair(after, stage.kept == nullptr), std::move(stage));
  }
  plan.stages.clear();
  for (auto& [place, stage] : ordered) plan.stages.push_back(std::move(stage));
}

}  // namespace

Plan make_plan(const Exprs& exprs, std::span<const Expr* const> outputs) {
  const Placement placement = place(exprs, outputs);
  Plan plan{output_stages(outputs, placement.is_kept), std::vector<std::vector<Program>>(exprs.size())};
  for (const auto& owned : exprs) {
    const Expr* expr = owned.get();
    if (!placement.is_needed[expr->id]) continue;
    const bool is_kernel = expr->kind == Expr::Kind::Kernel;
    if (is_kernel) {
      for (const Expr* const& operand : expr->operands) {
        plan.operand_programs[expr->id].push_back(Compiler(placement.is_kept, nullptr).compile({&operand, 1}));
      }
    }
    if (placement.is_kept[expr->id]) {
      Program program = is_kernel ? Program{} : Compiler(placement.is_kept, expr).compile({&expr, 1});
      plan.stages.push_back({expr, {}, std::move(program), expr->size});
    }
  }
  order_stages(plan);

  std::vector<bool> is_read_later(exprs.size());
  for (size_t i = plan.stages.size(); i-- > 0;) {
    Stage& stage = plan.stages[i];
    stage.task_size = task_size_of(stage);
    for (const Expr* kept : kept_operands(stage, plan)) {
      if (!is_read_later[kept->id]) stage.last_use_of.push_back(kept);
      is_read_later[kept->id] = true;
    }
  }
  return plan;
}

}  // namespace msref
