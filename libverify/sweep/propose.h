// Calls of an operator, drawn from its signature and its hints. The checker keeps the legal ones.
#pragma once

#include <optional>
#include <string>

#include "libconvert/load.h"
#include "libconvert/ops/op.h"
#include "libverify/sweep/expression.h"

namespace msverify::sweeping {

// So that a case takes milliseconds, and its files stay small.
inline constexpr int64_t kMostElements = int64_t{1} << 17;

struct Proposal {
  uint64_t seed = 0;
  msconv::DType dtype = msconv::DType::Float32;
  SizePlan sizes;  // Its focus counts from the last size, and wraps around.
};

class Proposer {
 public:
  Proposer(const msconv::OpDef& op, msconv::Target target) : op_(op), target_(std::move(target)) {}

  // A checked graph of one node that can run: a model for an operator of ONNX or of GE's graphs, else a single
  // operator. Empty if the call is illegal or too large.
  std::optional<msconv::LoadedGraph> propose(const Proposal& proposal);

  const std::string& last_refusal() const { return last_refusal_; }

 private:
  const msconv::OpDef& op_;
  msconv::Target target_;
  std::string last_refusal_;
};

}  // namespace msverify::sweeping
