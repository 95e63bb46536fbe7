#pragma once

#include <span>

#include "libref/exec/expr.h"

namespace msref {

// Takes an expression's tiles as they are finished.
//
// The elements are cut into tasks in a way that does not depend on the number of threads. One thread hands over all
// tiles of a task, in order, so results that are gathered by task and then joined are always the same.
class Sink {
 public:
  virtual ~Sink() = default;

  virtual void start(size_t /*tasks*/) {}
  virtual void take(size_t task, int64_t position, const Tile& tile) = 0;
};

struct Output {
  const Expr* expr;
  Sink* sink;
};

// Computes what the outputs need, and nothing else.
void execute(const Exprs& exprs, std::span<const Output> outputs);

}  // namespace msref
