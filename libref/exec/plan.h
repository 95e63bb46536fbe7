#pragma once

#include <span>
#include <vector>

#include "libref/exec/expr.h"

namespace msref {

// Straight-line code that computes one tile of some expressions of equal size.
struct Program {
  struct Step {
    enum class Kind {
      MapRegion,  // Fills region `slot` from `region`, through the expression's view.
      Load,       // From a stored tensor or a kept expression.
      Fill,       // A view of one loaded element. Its register is its own, and is filled only once.
      Apply,      // An elementwise operation, on the tiles in `arguments`.
      Relabel,    // One that is the identity, on a tile that nothing else reads. It stays in its register.
      Pull,       // From a kernel that is not kept.
      Emit,       // Hands the tile in `arguments` over, as root number `slot`.
    };
    Kind kind;
    const Expr* expr;
    size_t region = 0;
    size_t slot = 0;  // The register of its result, unless the kind says otherwise.
    std::vector<size_t> arguments;
  };

  std::vector<Step> steps;
  size_t registers = 0;
  size_t regions = 1;  // Region 0 is the caller's.
};

// One pass over memory. It computes an expression that is kept, or hands outputs of equal size to their readers.
struct Stage {
  const Expr* kept = nullptr;
  std::vector<size_t> outputs;  // Positions among the planned outputs; these are the program's roots.
  Program program;              // Empty for a kernel that is kept.
  int64_t size = 0;
  int64_t task_size = 0;                 // A multiple of the largest chunk that the program pulls.
  std::vector<const Expr*> last_use_of;  // Kept expressions that nothing needs afterwards.
};

struct Plan {
  std::vector<Stage> stages;
  std::vector<std::vector<Program>> operand_programs;  // For each kernel, by id: one for each operand.
};

// Decides which expressions to keep whole, and fuses all others into the programs that read them.
Plan make_plan(const Exprs& exprs, std::span<const Expr* const> outputs);

}  // namespace msref
