#include "libverify/inputs/generate.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <set>

#include "libconvert/ops/call.h"
#include "libconvert/ops/op.h"
#include "libconvert/support/error.h"
#include "libconvert/tensor/narrow_float.h"
#include "libverify/inputs/analysis.h"
#include "libverify/judge/judge.h"

namespace msverify {
namespace {

using msconv::DType;
using msconv::Json;
using msconv::Sizes;
using msconv::Tensor;
using msconv::ValueId;
using Values = std::vector<double>;

Json list(const Sizes& numbers) { return Json::Array(numbers.begin(), numbers.end()); }

// A graph whose one output is the result of its last node.
class Kernel {
 public:
  ValueId input(const Sizes& shape, DType dtype = DType::Float32) {
    const std::string name = "x" + std::to_string(graph_.inputs.size());
    return graph_.inputs.emplace_back(graph_.add_value({name, {dtype, msconv::shape_of(shape)}}));
  }

  ValueId constant(double value, DType dtype = DType::Float32) {
    const msconv::Constant data{Tensor::from_doubles(dtype, {1}, {&value, 1}), value};
    return graph_.add_value({.type = {dtype, {1}}, .constant = data});
  }

  ValueId operator()(const std::string& op, const std::vector<ValueId>& inputs, const msconv::Attrs& attrs = {}) {
    msconv::Node node{.op = op, .inputs = inputs, .outputs = {graph_.add_value({.has_type = false})}, .attrs = attrs};
    const msconv::Target target;
    msconv::Findings findings;
    msconv::Call call(graph_, node, target, findings);
    if (!msconv::infer(call)) throw msconv::Error("the test misuses " + op);
    graph_.values.back() = {op, call.results().front()};
    graph_.outputs = node.outputs;
    graph_.nodes.push_back(std::move(node));
    return graph_.outputs.front();
  }

  const msconv::Graph& graph() const { return graph_; }
  Inputs generate(const InputOptions& options = {}) const { return complete_inputs(graph_, {}, options, {}); }

  Values values(size_t input, const InputOptions& options = {}) const {
    const Tensor tensor = generate(options).tensors[input].parts();
    Values values;
    for (int64_t i = 0; i < tensor.size(); ++i) values.push_back(tensor.number(i));
    return values;
  }

  Analysis analyse() const {
    return {graph_, std::vector<std::optional<Interval>>(graph_.inputs.size()), numerics_.accuracy, Thinning::Usual};
  }

  void expect_decided() const {
    for (const Sharpness& result : assess(graph_, generate().tensors, numerics_)) {
      EXPECT_LE(result.blind_share(), kMaxBlindShare);
      EXPECT_EQ(result.not_finite, 0);
      EXPECT_LT(result.zeros, result.elements);
    }
  }

 private:
  msconv::Graph graph_;
  msref::Numerics numerics_;
};

double least(const Values& values) { return *std::min_element(values.begin(), values.end()); }
double most(const Values& values) { return *std::max_element(values.begin(), values.end()); }
int64_t count(const Values& values, double value) { return std::count(values.begin(), values.end(), value); }

std::string error_of(const Kernel& kernel, const InputOptions& options) {
  try {
    kernel.generate(options);
  } catch (const msconv::Error& error) {
    return error.what();
  }
  return "no error";
}

Kernel lone_input(DType dtype) {
  Kernel k;
  k("Reshape", {k.input({4096}, dtype)}, {{"shape", list({64, 64})}});
  return k;
}

TEST(Families, EachServesEveryType) {
  for (const std::string_view family : input_families()) {
    for (int type = 0; type <= static_cast<int>(DType::Complex128); ++type) {
      const auto dtype = static_cast<DType>(type);
      SCOPED_TRACE(std::string(family) + " " + std::string(msconv::name_of(dtype)));
      const Values values = lone_input(dtype).values(0, {.family = std::string(family)});
      EXPECT_LT(count(values, 0), values.size());
      EXPECT_EQ(count(values, values[0]) == std::ssize(values), family == "constant");
      const bool is_finite = std::all_of(values.begin(), values.end(), [](double x) { return std::isfinite(x); });
      EXPECT_EQ(is_finite, family != "special" || !msconv::is_float(msconv::part_type(dtype)));
    }
  }
}

TEST(Families, HaveTheirMeansAndDeviations) {
  const struct {
    const char* family;
    double mean;
    double deviation;
  } cases[] = {{"normal", 0, 1},   {"small", 0, 0.01},      {"large", 0, 100},         {"Large-Mean", 100, 1},
               {"sparse", 0, 0.5}, {"uniform", 0.5, 0.289}, {"positive", 1.25, 0.433}, {"integers", 0, 2.582}};
  for (const auto& [family, mean, deviation] : cases) {
    double sum = 0;
    double squares = 0;
    for (const double x : lone_input(DType::Float32).values(0, {.family = family})) {
      sum += x - mean;
      squares += (x - mean) * (x - mean);
    }
    EXPECT_NEAR(sum / 4096 / deviation, 0, 0.07) << family;
    EXPECT_NEAR(std::sqrt(squares / 4096) / deviation, 1, 0.09) << family;
  }
}

TEST(Families, SpecialHoldsTheEdgesOfTheType) {
  const Values halves = lone_input(DType::Float16).values(0, {.family = "special"});
  for (const double edge : {kInfinity, -kInfinity, 65504.0, -65504.0, 0x1p-14, 0x1p-24, -0x1p-24}) {
    EXPECT_GT(count(halves, edge), 0) << edge;
  }
  EXPECT_TRUE(std::any_of(halves.begin(), halves.end(), [](double x) { return std::isnan(x); }));
  EXPECT_TRUE(std::any_of(halves.begin(), halves.end(), [](double x) { return x == 0 && std::signbit(x); }));
  const Tensor longs = lone_input(DType::Int64).generate({.family = "special"}).tensors[0];
  const std::set<int64_t> distinct(longs.data<int64_t>(), longs.data<int64_t>() + longs.size());
  EXPECT_EQ(*distinct.begin(), INT64_MIN);
  EXPECT_EQ(*distinct.rbegin(), INT64_MAX);
}

TEST(Options, SeedAndPositionChangeTheValues) {
  Kernel k;
  k("Add", {k.input({64}), k.input({64})});
  EXPECT_EQ(k.values(0), k.values(0));
  EXPECT_NE(k.values(0), k.values(1));
  EXPECT_NE(k.values(0), k.values(0, {.seed = 1}));
}

TEST(Options, GivenInputsAreKept) {
  Kernel k;
  k("Add", {k.input({64}), k.input({64})});
  const std::optional<Tensor> given[] = {Tensor::zeros(DType::Float32, {64}), std::nullopt};
  const Inputs inputs = complete_inputs(k.graph(), given, {}, {});
  EXPECT_EQ(inputs.tensors[0].data(), given[0]->data());
  EXPECT_EQ(inputs.recipes, (std::vector<std::string>{"", "normal"}));
  EXPECT_THROW(complete_inputs(k.graph(), given, {.ranges = {{"x0", {0, 1}}}}, {}), msconv::Error);
}

TEST(Options, RangeHoldsAfterRounding) {
  // From 1024 on, float16 has only whole numbers.
  const Values halves = lone_input(DType::Float16).values(0, {.ranges = {{"x0", {1024.2, 1027.9}}}});
  EXPECT_EQ(std::set(halves.begin(), halves.end()), (std::set<double>{1025, 1026, 1027}));
  const Values bytes = lone_input(DType::UInt8).values(0, {.ranges = {{"in0", {-5, 2}}}});
  EXPECT_EQ(std::set(bytes.begin(), bytes.end()), (std::set<double>{0, 1, 2}));
  const Values wide = lone_input(DType::Float64).values(0, {.ranges = {{"x0", {-1.7e308, 1.7e308}}}});
  EXPECT_TRUE(least(wide) >= -1.7e308 && least(wide) < -1e308 && most(wide) > 1e308 && most(wide) <= 1.7e308);
}

TEST(Options, MistakesAreNamed) {
  const Kernel k = lone_input(DType::Int8);
  const std::pair<InputOptions, const char*> cases[] = {
      {{.family = "gauss"}, "'gauss'; the families are normal, small"},
      {{.ranges = {{"y", {0, 1}}}}, "'y', but the inputs are x0"},
      {{.ranges = {{"x0", {2, 1}}}}, "the lower one first"},
      {{.ranges = {{"x0", {0, kInfinity}}}}, "two finite ends"},
      {{.ranges = {{"x0", {0.2, 0.8}}}}, "int8, which has no value from 0.2 to 0.8"},
  };
  for (const auto& [options, message] : cases)
    EXPECT_NE(error_of(k, options).find(message), std::string::npos) << message;
}

TEST(Needs, EveryLineNamesAPrimitive) {
  for (const std::string_view op : ops_with_needs()) {
    const msconv::OpDef* def = msconv::find_op(op);
    EXPECT_TRUE(def != nullptr && def->name == op && def->is_primitive) << op;
  }
}

TEST(Needs, OperandsStayInTheirDomains) {
  const struct {
    const char* op;
    Interval domain;
  } cases[] = {{"Sqrt", {0, kInfinity}}, {"Rsqrt", {0, kInfinity}}, {"Log", {0, kInfinity}},
               {"ACos", {-1, 1}},        {"Asin", {-1, 1}},         {"Acosh", {1, kInfinity}}};
  for (const auto& [op, domain] : cases) {
    SCOPED_TRACE(op);
    Kernel k;
    k(op, {k("Sub", {k.constant(2), k("Mul", {k.input({2000}), k.constant(3)})})});
    const Interval bounds = k.analyse().need(0).bounds;
    EXPECT_TRUE(domain.contains(Interval::point(2) + bounds * Interval::point(-3)));
    k.expect_decided();
  }
}

TEST(Needs, OnlyWhatNeedsItIsPositive) {
  Kernel k;  // The step of Adam: m / (sqrt(0.999 v + g g) + eps).
  const ValueId m = k.input({500});
  const ValueId v = k.input({500});
  const ValueId g = k.input({500});
  const ValueId variance = k("Add", {k("Mul", {k.constant(0.999), v}), k("Mul", {g, g})});
  k("RealDiv", {m, k("Add", {k("Sqrt", {variance}), k.constant(1e-6)})});
  EXPECT_EQ(k.generate().recipes, (std::vector<std::string>{"normal", "normal, positive", "normal"}));
  EXPECT_GT(least(k.values(1)), 0);
}

TEST(Needs, DivisorsHaveBothSignsButKeepAwayFromZero) {
  Kernel k;
  k("RealDiv", {k.input({2000}, DType::Float16), k.input({2000}, DType::Float16)});
  const Values divisors = k.values(1);
  EXPECT_TRUE(least(divisors) < -1 && most(divisors) > 1);
  for (const double divisor : divisors) ASSERT_GT(std::abs(divisor), 0.099);

  Kernel whole;
  whole("Mod", {whole.input({2000}, DType::Int32), whole.input({2000}, DType::Int32)});
  EXPECT_EQ(count(whole.values(1), 0), 0);
}

TEST(Needs, AGuardedRootSeesBothSigns) {
  Kernel k;
  const ValueId x = k.input({500});
  k("Sqrt", {k("Select", {k("Greater", {x, k.constant(0)}), x, k.constant(1)})});
  EXPECT_LT(least(k.values(0)), -1);
  k.expect_decided();
}

TEST(Needs, ThresholdsAndEqualitiesGiveBothAnswers) {
  Kernel clip;
  clip("Minimum", {clip("Add", {clip.input({2000}), clip.input({1})}), clip.constant(6)});
  EXPECT_GT(most(clip.values(0)), 6);

  Kernel token;
  token("NotEqual", {token.input({2000}, DType::Int32), token.constant(50256, DType::Int32)});
  EXPECT_NEAR(static_cast<double>(count(token.values(0), 50256)), 500, 100);

  Kernel pairs;
  pairs("Equal", {pairs.input({2000}), pairs.input({2000})});
  const Values a = pairs.values(0);
  const Values b = pairs.values(1);
  int equal = 0;
  for (size_t i = 0; i < a.size(); ++i) equal += a[i] == b[i];
  EXPECT_NEAR(equal, 500, 100);
}

TEST(Needs, AnAttentionMaskIsZerosAndOnes) {
  Kernel k;
  const DType half = DType::Float16;
  const ValueId mask = k("Cast", {k.input({8, 64}, DType::Int32)}, {{"dst_type", "float16"}});
  const ValueId penalty = k("Mul", {k("Sub", {k.constant(1, half), mask}), k.constant(-10000, half)});
  const ValueId scores = k("Add", {k.input({8, 64}, half), penalty});
  k("Exp", {k("Sub", {scores, k("ReduceMax", {scores}, {{"axis", 1}, {"keep_dims", true}})})});
  const Values values = k.values(0);
  EXPECT_EQ(std::set(values.begin(), values.end()), (std::set<double>{0, 1}));
  k.expect_decided();
}

TEST(Needs, IndicesAndAtomicTargetsAreLegalInEveryFamily) {
  Kernel k;
  const ValueId data = k.input({3, 700});
  const ValueId rows = k.input({2000}, DType::Int32);
  const ValueId places = k.input({5000, 2}, DType::Int64);
  const ValueId target = k.input({1});
  k("Gather", {data, k("Reshape", {rows}, {{"shape", list({40, 50})}})}, {{"axis", 1}});
  k("Assign", {target, k("ReduceSum", {k("GatherNd", {data, places})}, {{"axis", 0}, {"enable_atomic_add", true}})});
  for (const char* family : {"", "large", "special", "constant", "sparse"}) {
    SCOPED_TRACE(family);
    const Values indices = k.values(1, {.family = family});
    EXPECT_EQ(std::pair(least(indices), most(indices)), std::pair(0.0, 699.0));
    const Values coordinates = k.values(2, {.family = family});
    Values columns[2];
    for (size_t i = 0; i < coordinates.size(); ++i) columns[i % 2].push_back(coordinates[i]);
    EXPECT_EQ(least(coordinates), 0);
    EXPECT_EQ(most(columns[0]), 2);
    EXPECT_NEAR(most(columns[1]), 697, 2);
    EXPECT_EQ(k.values(3, {.family = family}), Values{0});
  }
}

TEST(Needs, APlainTargetIsNotZeroAndReadsSeeWhatWasAssigned) {
  Kernel k;
  const ValueId target = k.input({500});
  k("Assign", {target, k.input({500})});
  k("Log", {target});
  EXPECT_EQ(k.generate().recipes, (std::vector<std::string>{"normal", "normal, positive"}));
}

TEST(LongSums, FollowTheReducedAxisThroughMoves) {
  Kernel k;
  const ValueId sum = k("Add", {k.input({3, 20000}), k("Reshape", {k.input({60000})}, {{"shape", list({3, 20000})}})});
  const ValueId product = k("Mul", {k("Transpose", {sum}, {{"perm", list({1, 0})}}), k.input({3})});
  k("ReduceSum", {product}, {{"axis", 0}});
  const Values a = k.values(0);
  const Values b = k.values(1);
  for (size_t i = 0; i < a.size(); ++i) ASSERT_EQ(a[i] == 0, b[i] == 0);
  for (auto row = a.begin(); row != a.end(); row += 20000) {
    EXPECT_NEAR(static_cast<double>(20000 - std::count(row, row + 20000, 0.0)), 258, 3);
    EXPECT_TRUE(row[0] != 0 && row[19999] != 0);
  }
  EXPECT_EQ(count(k.values(2), 0), 0);
  k.expect_decided();
}

TEST(LongSums, ThinOneSideOfAMatrixProduct) {
  Kernel k;
  k("MatMul", {k.input({8192, 4}), k.input({8192, 5})}, {{"transpose_a", true}});
  const Values a = k.values(0);
  EXPECT_NEAR(static_cast<double>(std::ssize(a) - count(a, 0)), 4 * 258, 8);
  EXPECT_EQ(std::count(a.begin(), a.begin() + 4, 0.0) + std::count(a.end() - 4, a.end(), 0.0), 0);
  EXPECT_EQ(count(k.values(1), 0), 0);
}

TEST(LongSums, LeaveDenseWhatGainsNothingOrMustNotBeZero) {
  for (const char* op : {"Exp", "Log", "Reciprocal"}) {
    Kernel k;
    const ValueId x = k.input({20000});
    k("ReduceSum", {k("Add", {k(op, {x}), x})}, {{"axis", 0}});
    EXPECT_TRUE(k.analyse().sparsity(0).is_dense()) << op;
  }
  for (const auto& [length, dtype] :
       {std::pair{1024, DType::Float32}, {20000, DType::Int32}, {20000, DType::Float64}}) {
    Kernel k;
    k("ReduceSum", {k.input({length}, dtype)}, {{"axis", 0}});
    EXPECT_TRUE(k.analyse().sparsity(0).is_dense()) << msconv::name_of(dtype);
  }
}

TEST(Candidates, AvoidFloat16Overflow) {
  Kernel k;
  ValueId power = k.input({2000}, DType::Float16);
  for (int i = 0; i < 4; ++i) power = k("Mul", {power, power});
  EXPECT_LT(std::pow(most(k.values(0)), 16), 65504);
  k.expect_decided();
}

TEST(Candidates, AvoidEvenARareOverflow) {
  Kernel k;
  // About 1 normal value in 3,000 is beyond 65504 / 18000.
  k("Mul", {k.input({20000}, DType::Float16), k.constant(18000, DType::Float16)});
  EXPECT_LT(std::max(most(k.values(0)), -least(k.values(0))) * 18000, 65504);
}

TEST(Candidates, AvoidAResultOfZeros) {
  Kernel k;
  k("Floor", {k("Mul", {k("Abs", {k.input({2000})}), k.constant(0.1)})});
  k.expect_decided();
}

TEST(Candidates, AreTriedWhereASumGathersTheErrorsOfItsTerms) {
  Kernel k;
  std::vector<ValueId> parts(12);
  for (ValueId& part : parts) part = k.input({128, 1024}, DType::Float16);
  k("ReduceSum", {k("Cast", {k("AddN", parts)}, {{"dst_type", "float32"}})}, {{"axis", 1}});
  EXPECT_FALSE(k.analyse().is_safe(std::vector(parts.size(), Interval::within(4))));
  k.expect_decided();
}

TEST(Candidates, OnlyPlainlySafeGraphsGoUntried) {
  const auto is_safe = [](DType dtype, const char* op, double operand, const char* then) {
    Kernel k;
    const ValueId constant = k.constant(operand, dtype);
    k(then, {k(op, {k.input({8}, dtype), constant}), constant});
    return k.analyse().is_safe(std::vector{Interval::within(4)});
  };
  EXPECT_TRUE(is_safe(DType::Float16, "Mul", 2, "Add"));
  EXPECT_TRUE(is_safe(DType::Float32, "Add", 1000, "Sub"));
  EXPECT_FALSE(is_safe(DType::Float16, "Add", 1000, "Sub"));  // Cancels.
  EXPECT_FALSE(is_safe(DType::Float16, "Mul", 200, "Mul"));   // Overflows.
  EXPECT_FALSE(is_safe(DType::Float16, "Mul", 1e-4, "Mul"));  // Underflows.
  EXPECT_FALSE(is_safe(DType::Float32, "Mul", 0.5, "Pow"));   // Leaves the domain.
}

}  // namespace
}  // namespace msverify
