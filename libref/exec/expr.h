// What the executor runs: flat, real-valued expressions, computed only where somebody reads them.
#pragma once

#include <memory>
#include <vector>

#include "libconvert/tensor/tensor.h"
#include "libref/ball/function.h"
#include "libref/exec/region.h"

namespace msref {

class Operands;

// An operation that picks for itself which elements of its operands to read. It is called from many threads at once.
class Kernel {
 public:
  virtual ~Kernel() = default;

  // How many results are worth computing together. 1 means that any few are as cheap as many.
  virtual int64_t chunk() const = 0;

  // Later results need only later elements of the operands.
  virtual bool reads_in_order() const { return false; }

  // Computes one chunk, of which the last may be short; or, if chunk() is 1, any range of at most a tile.
  virtual void compute(int64_t begin, int64_t count, Operands& operands, Balls out) const = 0;
};

struct Expr {
  enum class Kind { Stored, View, Elementwise, Kernel };

  Kind kind = Kind::Stored;
  size_t id = 0;  // Greater than those of its operands.
  DType dtype = DType::Float32;
  int64_t size = 0;
  std::vector<const Expr*> operands;

  // The one that its kind names.
  msconv::Tensor stored;
  Strided view;
  std::unique_ptr<const Elementwise> elementwise;
  std::unique_ptr<const Kernel> kernel;
};

// Indexed by id.
using Exprs = std::vector<std::unique_ptr<Expr>>;

}  // namespace msref
