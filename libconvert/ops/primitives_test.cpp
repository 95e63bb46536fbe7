// Expected shapes follow NumPy where it has the operator, and real kernels elsewhere.
#include <gtest/gtest.h>

#include <sstream>
#include <string>
#include <vector>

#include "libconvert/ops/call.h"
#include "libconvert/ops/geometry.h"
#include "libconvert/ops/op.h"

namespace msconv {
namespace {

// "f32[2,N]NHWC". Sizes that are not numbers are symbols.
TensorType type_from(const std::string& text) {
  const size_t open = text.find('[');
  const size_t close = text.find(']');
  TensorType type{parse_dtype(text.substr(0, open)).value(), {}};
  std::istringstream sizes(text.substr(open + 1, close - open - 1));
  for (std::string size; std::getline(sizes, size, ',');) {
    type.shape.push_back(size[0] <= '9' ? Dim(std::stoll(size)) : Dim::symbol(size));
  }
  if (const std::string layout = text.substr(close + 1); !layout.empty()) {
    type.layout = layout == "NZ" ? kFractalNz : layout;
  }
  return type;
}

Attrs attrs_from(const std::string& members) {
  Attrs attrs;
  const Json object = parse_json('{' + members + '}');
  for (const auto& [name, value] : object.as_object()) attrs.set(name, value);
  return attrs;
}

struct Case {
  const char* call;  // The operator, its inputs, and after "->" the declared results. "=" marks a constant of zeros.
  const char* attrs;
  const char* outcome;  // The labels of the diagnostics, then the results if there is no error.
};

std::string outcome_of(const Case& test, const Target& target = {}) {
  Graph graph;
  Node node{.attrs = attrs_from(test.attrs)};
  std::istringstream words(test.call);
  words >> node.op;
  std::vector<ValueId>* side = &node.inputs;
  for (std::string word; words >> word;) {
    if (word == "->") {
      side = &node.outputs;
      continue;
    }
    const bool is_constant = word[0] == '=';
    Value value{.type = type_from(word.substr(is_constant ? 1 : 0))};
    if (is_constant) value.constant = Constant{Tensor::zeros(value.type.dtype, sizes_of(value.type.shape))};
    side->push_back(graph.add_value(std::move(value)));
    if (side == &node.inputs && !is_constant) graph.inputs.push_back(side->back());
  }

  Findings findings;
  Call call(graph, node, target, findings);
  const bool is_legal = infer(call);
  std::string outcome;
  for (const Diagnostic& diagnostic : findings.diagnostics) outcome += ' ' + std::string(diagnostic.rule->label);
  for (const OpenClaim& open : findings.open_claims) outcome += " ?" + std::string(open.if_broken.rule->label);
  for (size_t i = 0; is_legal && i < call.results().size(); ++i) outcome += ' ' + to_string(call.results()[i]);
  return outcome.substr(1);
}

void expect_outcomes(std::initializer_list<Case> cases) {
  for (const Case& test : cases) EXPECT_EQ(outcome_of(test), test.outcome) << test.call << " {" << test.attrs << '}';
}

TEST(Primitives, Elementwise) {
  expect_outcomes({
      {"Frobnicate f32[2]", "", "op.unknown"},
      {"Add f32[2]", "", "op.arity"},
      {"TensorAdd f32[4,1,3] f32[2,1]NCHW", "", "float32[4,2,3] NCHW"},
      {"Add f32[0,3] f32[1,3]", "", "float32[0,3]"},
      {"Add f32[2,3] f32[2]", "", "broadcast.mismatch"},
      {"Add f32[2,3] f16[2]", "", "operand.dtype.mismatch broadcast.mismatch"},
      {"Add f32[4294967296,1] f32[4294967296]", "", "shape.overflow"},
      {"Add f32[N,3] f32[M,1]", "", "?broadcast.mismatch float32[max(M,N),3]"},
      {"Add f32[N] f32[8]", "", "?broadcast.mismatch float32[8]"},
      {"Add f32[N] f32[N]", "", "float32[N]"},
      {"AddN c64[2] c64[2] c64[2]", "", "complex64[2]"},
      {"Exp i32[2]", "", "operand.dtype.unsupported"},
      {"Maximum c64[2] c64[2]", "", "operand.dtype.unsupported"},
      {"LogicalAnd f32[2] bool[2]", "", "operand.dtype.unsupported"},
      {"Abs c64[2]", "", "float32[2]"},
      {"Complex f32[2] f32[2]", "", "complex64[2]"},
      {"Round f16[2]", "", "int32[2]"},
      {"Round f16[2] -> f16[2]", "", "float16[2]"},
      {"Greater i32[2] i32[1]", "", "bool[2]"},
      {"Select bool[2,1] f16[3] f16[1]", "", "float16[2,3]"},
      {"Select f32[1] f32[1] f32[1]", "", "select.float-condition float32[1]"},
      {"SelectGT f32[2] f32[1] i32[2] i32[2]", "", "int32[2]"},
      {"FloorDiv i32[2] =i32[1]", "", "divide.integer-zero"},
      {"RealDiv f32[2] =f32[1]", "", "float32[2]"},
      {"Cast f32[2]", R"("dst_type": "int8")", "int8[2]"},
      {"Cast f32[2] -> f16[2]", "", "float16[2]"},
      {"Cast f32[2]", "", "result.undeclared"},
  });
}

TEST(Primitives, BroadcastsFollowEightDynamicSizes) {
  const std::string outcome = outcome_of({"AddN f32[A] f32[B] f32[C] f32[D] f32[E] f32[F] f32[G] f32[H] f32[I]", ""});
  EXPECT_TRUE(outcome.ends_with("?broadcast.dynamic.many float32[max(A,B,C,D,E,F,G,H)]")) << outcome;
}

TEST(Primitives, FractalNzBroadcasting) {
  expect_outcomes({
      {"Add f16[8,3,2,16,16]NZ f16[48]", "", "float16[8,3,2,16,16] FRACTAL_NZ"},
      {"Sub f16[8,32,1]NCHW f16[8,3,2,16,16]NZ", "", "float16[8,3,2,16,16] FRACTAL_NZ"},
      {"Mul f16[3,2,16,16]NZ f16[1]", "", "float16[3,2,16,16] FRACTAL_NZ"},
      {"Add f16[3,2,16,16]NZ f16[32]", "", "broadcast.mismatch"},
      {"Add f16[3,2,16,16]NZ f16[1,1]", "", "broadcast.fractal-nz"},
      {"Add f16[3,2,16,16]NZ f16[32,48]", "", "broadcast.fractal-nz"},
      {"Add f16[1,2,16,16]NZ f16[N]", "", "?broadcast.fractal-nz.length float16[floor(N/16),2,16,16] FRACTAL_NZ"},
  });
}

TEST(Primitives, Reduction) {
  expect_outcomes({
      {"ReduceSum f32[2,3,4]NCHW", R"("axis": [-1, 0])", "float32[3]"},
      {"ReduceSum f32[2,3,4]", R"("axis": 1, "keep_dims": true)", "float32[2,1,4]"},
      {"ReduceSum f32[2,3]", R"("axis": [])", "float32[1]"},
      {"ReduceSum f32[2,3]", R"("axis": [], "skip_mode": true)", "float32[2,3]"},
      {"ReduceSum f32[]", R"("axis": [0])", "float32[1]"},
      {"ReduceSum f32[2,3]", R"("axis": [2])", "axis.out-of-range"},
      {"ReduceMax f32[2,0]", R"("axis": [1])", "reduce.axis.empty"},
      {"ReduceAny f32[2]", "", "operand.dtype.unsupported"},
      {"Argmax f32[2,3]", "", "int32[2]"},
      {"Argmin f32[2,3]", R"("axis": [0], "output_type": "float32")", "reduce.result.dtype"},
      {"CumSum i32[2,3]", R"("axis": -1, "reverse": true)", "int32[2,3]"},
      {"CumProd f32[2,3]", R"("exclusive": 3)", "attr.wrong-kind"},
      {"ElemAny bool[2,3]", R"("dst_type": "float32")", "float32[1]"},
  });
}

TEST(Primitives, Movement) {
  expect_outcomes({
      {"Reshape f32[24,512]", R"("shape": [-1, 1, 512])", "float32[24,1,512]"},
      {"Reshape f32[1,1]", R"("shape": [])", "float32[1]"},
      {"Reshape f32[6] -> f32[2,3]NHWC", "", "float32[2,3] NHWC"},
      {"Reshape f32[6]", R"("shape": [4, -1])", "reshape.count"},
      {"Reshape f32[6]", R"("shape": [7])", "reshape.count"},
      {"Reshape f32[6]", R"("shape": [-1, -1])", "reshape.shape"},
      {"Reshape f32[0]", R"("shape": [0, -1])", "reshape.shape"},
      {"Reshape f32[N,6]", R"("shape": [-1, 3])", "float32[2*N,3]"},
      {"Reshape f32[N] -> f32[A,16]", "", "?reshape.count float32[floor(N/16),16]"},
      {"Reshape f32[N,M] -> f32[A,1,B]", "", "reshape.dynamic.assumed float32[N,1,M]"},
      {"Reshape f32[N,M,6] -> f32[A,B,2,3]", R"("shape": [-1, -1, 2, 3])", "reshape.dynamic.assumed float32[N,M,2,3]"},
      {"BroadcastTo f32[3,1]", R"("shape": [2, -1, 4])", "float32[2,3,4]"},
      {"BroadcastTo f32[3]", R"("shape": [1])", "broadcast.mismatch"},
      {"BroadcastTo f32[3]", R"("shape": [-1, 3])", "broadcast-to.shape"},
      {"Transpose f32[2,3,4]", R"("perm": [-1, 0, 1])", "float32[4,2,3]"},
      {"Transpose f32[2,3]", R"("perm": [0, 0])", "transpose.perm"},
      {"Tile f32[2,3]", R"("multiples": [4, 1, 2])", "float32[4,2,6]"},
      {"Tile f32[2,3]", R"("multiples": [2])", "float32[2,6]"},
      {"Tile f32[2]", R"("multiples": [-1])", "tile.multiples"},
      {"Concat f32[4,2] f32[N,2] f32[1,2]", R"("axis": 0)", "float32[N+5,2]"},
      {"Concat f32[4,2] f32[8,3]", R"("axis": 0)", "concat.shapes"},
      {"Concat f32[4,2] f32[8]", R"("axis": 0)", "operand.rank"},
      {"Split f32[2,6]", R"("axis": 1, "output_num": 2)", "float32[2,3] float32[2,3]"},
      {"Split f32[6]", R"("size_splits": [1, -1])", "float32[1] float32[5]"},
      {"Split f32[6]", R"("output_num": 4)", "split.total"},
      {"Split f32[6]", R"("size_splits": [7, -1])", "split.total"},
      {"Split f32[6]", R"("size_splits": [6], "output_num": 2)", "split.sizes"},
      {"Split f32[0]", R"("output_num": 1000000000000)", "split.count"},
      {"PadAkg f16[10,4]", R"("head": [1, 0], "tail": [5, 0], "pad_val": 0)", "float16[16,4]"},
      {"PadAkg f16[10,4]", R"("head": [1], "tail": [5, 0])", "pad-akg.widths"},
      {"PadAkg f16[10]", R"("head": [9223372036854775807], "tail": [0])", "shape.overflow"},
      {"UnPadAkg f16[32,32]", R"("tail": [0, 22])", "float16[32,10]"},
      {"UnPadAkg f16[4]", R"("tail": [5])", "pad-akg.too-short"},
      {"TransData f16[2,17,40]", R"("src_format": "NCHW", "dst_format": "FRACTAL_NZ")",
       "float16[2,3,2,16,16] FRACTAL_NZ"},
      {"TransData f16[3,2,16,16]NZ -> f16[17,40]", R"("src_format": "FRACTAL_NZ", "dst_format": "DefaultFormat")",
       "float16[17,40]"},
      {"TransData f16[3,2,16,16]NZ -> f16[16,40]", R"("src_format": "FRACTAL_NZ", "dst_format": "DefaultFormat")",
       "trans-data.crop"},
      {"TransData f16[2,2]", R"("src_format": "NCHW", "dst_format": "NC1HWC0")", "trans-data.layouts"},
      {"Assign f32[2,3] =f32[1]", "", "float32[2,3]"},
      {"Assign f32[2,3] f32[2]", "", "broadcast.mismatch"},
      {"Assign =f32[2] f32[2]", "", "assign.target"},
      {"InplaceAssign f32[2,3] f32[6] f16[4]", "", "float16[4]"},
  });
}

TEST(Primitives, StridedSlice) {
  expect_outcomes({
      // x[1:100:2, -2:], x[::-1], x[..., None, 1] and x[3:1]
      {"StridedSlice f32[6,5,2]", R"("begin": [1, -2], "end": [100, 0], "strides": [2, 1], "end_mask": 2)",
       "float32[3,2,2]"},
      {"StridedSlice f32[6]", R"("begin": [-1], "end": [-9223372036854775808], "strides": [-1])", "float32[6]"},
      {"StridedSlice f32[6,5,2]",
       R"("begin": [0, 0, 1], "end": [0, 0, 0], "ellipsis_mask": 1, "new_axis_mask": 2, "shrink_axis_mask": 4)",
       "float32[6,5,1]"},
      {"StridedSlice f32[6]", R"("begin": [3], "end": [1])", "float32[0]"},
      {"StridedSlice f32[6]", R"("begin": [6], "end": [7], "shrink_axis_mask": 1)", "slice.index.out-of-range"},
      {"StridedSlice f32[6]", R"("begin": [0], "end": [1], "strides": [0])", "slice.stride.zero"},
      {"StridedSlice f32[6]", R"("begin": [0, 0], "end": [1, 1])", "slice.lengths"},
      {"StridedSlice f32[6]", R"("begin": [0, 0], "end": [1, 1], "ellipsis_mask": 3)", "slice.mask"},
  });
  // range(7)[5:0:-2] is 5, 3, 1.
  const AxisSlice slice = slice_per_axis(attrs_from(R"("begin": [-2], "end": [0], "strides": [-2])"), {7}).at(0);
  EXPECT_EQ((Sizes{slice.begin, slice.step, slice.count}), (Sizes{5, -2, 3}));
}

TEST(Primitives, Indexing) {
  expect_outcomes({
      {"Gather u32[5,4,8] i32[2,3]", R"("axis": 1)", "uint32[5,2,3,8]"},
      {"Gather f32[5,4] i32[1] -> f32[4]", "", "float32[4]"},
      {"Gather f32[5] f32[2]", "", "operand.dtype.unsupported"},
      {"Gather f32[5,4] i32[5,1]", R"("axis": 1, "batch_dims": 1)", "gather.batch-dims"},
      {"GatherNd f32[5,4,8] i64[7,2]", "", "float32[7,8]"},
      {"GatherNd f32[5] i64[7,2]", "", "index.depth"},
      {"TensorScatterAdd f32[5,4] i32[7,1] f32[7,4]", "", "float32[5,4]"},
      {"TensorScatterAdd f32[5,4] i32[7] f32[7,4]", "", "float32[5,4]"},
      {"TensorScatterAdd f32[5,4] i32[7,2] f32[7,4]", "", "scatter.updates.shape"},
      {"UnsortedSegmentSum f32[5,4,3] i32[5,4]", R"("num_segments": 9)", "float32[9,3]"},
      {"UnsortedSegmentSum f32[5,4] i32[4]", R"("num_segments": 9)", "segment.ids.shape"},
      {"OneHot i32[2,3] f16[1] f16[1]", R"("depth": 7, "axis": 1)", "float16[2,7,3]"},
      {"OneHot i32[2] f16[1] f16[1]", R"("depth": -1)", "index.count"},
      {"OneHot i32[2] f16[2] f16[1]", R"("depth": 2)", "one-hot.values"},
  });
}

TEST(Primitives, LinearAlgebra) {
  expect_outcomes({
      {"MatMul f16[3,2] f16[4,3] f16[4]", R"("transpose_x1": true, "transpose_b": true)", "float16[2,4]"},
      {"MatMul f16[2,3] f16[3,4] -> f32[2,4]", "", "float32[2,4]"},
      {"BatchMatMul f32[5,1,2,3] f32[7,3,4]", "", "float32[5,7,2,4]"},
      {"MatMul f16[256,384,16,16]NZ f16[256,64,16,16]NZ f16[1024]", R"("transpose_b": true)",
       "float16[64,384,16,16] FRACTAL_NZ"},
      {"MatMul f16[2,2,8,8]NZ f16[2,2,16,16]NZ", "", "layout.fractal-nz.shape"},
      {"MatMul f32[2,3] f32[4,5]", "", "matmul.inner-size"},
      {"MatMul f32[2,3] f32[3,5] f32[2]", "", "matmul.bias"},
      {"MatMul f32[2,2] f32[2,2]", R"("dst_type": "int32")", "product.result.dtype"},
      {"MatMul f32[2,2] f32[2,2]", R"("transpose_a": true, "transpose_x1": false)", "matmul.transpose.conflict"},
      {"Conv2D f16[2,9,8,6]NHWC f16[4,3,2,3]",
       R"("stride": [1, 1, 2, 1], "dilation": [1, 1, 1, 3], "pad_list": [1, 1, 0, 2], "groups": 2)",
       "float16[2,5,7,4] NHWC"},
      {"Conv2D f16[2,9,8,6] f16[4,3,2,3]", "", "conv.channels"},
      {"Conv2D f16[2,2,8,3] f16[4,3,2,3]", "", "conv.window"},
      {"Conv2D f16[2,9,8,3] f16[4,3,2,3]", R"("stride": [0, 1])", "conv.settings"},
      {"Conv2D f16[2,3,9,8]NCHW f16[4,3,3,2]", "", "conv.layout"},
  });
}

TEST(Primitives, Opaque) {
  expect_outcomes({
      {"Custom f32[2] -> f16[3] i32[1]", R"("func_type": "hybrid")", "float16[3] int32[1]"},
      {"StandardNormal", R"("shape": [2, 3])", "float32[2,3]"},
      {"LoadIm2Col f16[1,1,4,4,16] -> f16[4]", R"("ksizes": [0, 1], "strides": [1, 1])", "opaque.sizes"},
      {"Pool2D f32[1,2,6,6,8]", R"("pool_type": "avg", "data_layout": "NCHW8c", "global": true)", "float32[1,2,1,1,8]"},
      {"Pool2D f32[1,2,6,6]", R"("pool_type": "sum", "data_layout": "NCW")", "pool2d.type pool2d.layout"},
      {"LayoutTransform f32[1,8,2,2] -> f32[1,1,2,2,4]", R"("src_format": "NCHW", "dst_format": "NCHW4c")",
       "layout-transform.count"},
  });
  for (const char* name : {"Custom", "LoadIm2Col", "Pool2D", "LayoutTransform", "AddMinValue", "StandardNormal"}) {
    EXPECT_FALSE(find_op(name)->not_runnable.empty()) << name;
  }
}

TEST(Primitives, AChipWithoutBFloat16RefusesIt) {
  const Profile chip{"old", {{"has_bfloat16", false}}};
  const Case cast{"Cast f32[2]", R"("dst_type": "bfloat16")", ""};
  EXPECT_EQ(outcome_of(cast), "bfloat16[2]");
  EXPECT_EQ(outcome_of(cast, {.chip = &chip}), "chip.dtype.bfloat16");
}

}  // namespace
}  // namespace msconv
