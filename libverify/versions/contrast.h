// Two graphs with the same inputs and results, run side by side in fp64.
#pragma once

#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "libconvert/ir/graph.h"
#include "libref/numerics.h"
#include "libverify/versions/changes.h"

namespace msverify::versions {

// What one set of inputs showed.
struct Trial {
  std::optional<Witness> witness;     // Without its inputs.
  std::vector<bool> is_sharp;         // By result: whether most elements were known well enough to show a difference.
  bool strays_on_non_finite = false;  // Where neither graph gives only finite results, they give different ones.
};

class Contrast {
 public:
  // Both graphs hold primitives alone and outlive this object. Throws Error if their results do not correspond.
  Contrast(const msconv::Graph& before, const msconv::Graph& after);

  // Every float is widened and every constant is as written, so only a difference that fp64's rounding cannot explain
  // counts. `inputs` have the declared types. Throws Error if a graph cannot run on them.
  Trial run(std::span<const msconv::Tensor> inputs) const;

  // Whether the reference, with constants and results rounded to their declared types, differs at the element too.
  bool shows_in_declared_types(std::span<const msconv::Tensor> inputs, const Witness& witness) const;

 private:
  const msconv::Graph& before_;
  const msconv::Graph& after_;
  msconv::Graph wide_before_;
  msconv::Graph wide_after_;
  std::vector<size_t> compared_;  // The results that are not fake.
  msref::Numerics numerics_;
};

}  // namespace msverify::versions
