#include "libref/kernels/lowering.h"

#include <gtest/gtest.h>

#include "libconvert/ops/op.h"

namespace msref {
namespace {

TEST(Registry, ExactlyTheRunnablePrimitivesHaveKernels) {
  ASSERT_FALSE(msconv::all_ops().empty());
  for (const msconv::ListedOp& listed : msconv::all_ops()) {
    const msconv::OpDef& op = *listed.def;
    const bool is_expanded = !op.is_primitive && op.expand != nullptr;
    EXPECT_EQ(find_kernel(op.name) != nullptr, op.not_runnable.empty() && !is_expanded) << op.name;
  }
}

}  // namespace
}  // namespace msref
