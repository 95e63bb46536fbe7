#include <gtest/gtest.h>

#include <random>
#include <string>
#include <vector>

#include "libconvert/ir/size_search.h"
#include "libconvert/load.h"

namespace msconv {
namespace {

using Outcome = SearchResult::Outcome;

template <typename Job>
std::string rule_broken_by(Job job) {
  try {
    job();
  } catch (const RuleError& error) {
    return std::string(error.rule->label);
  }
  return "none";
}

TEST(Dim, EqualExpressionsHaveOneForm) {
  const Dim n = Dim::symbol("N");
  const Dim m = Dim::symbol("M");
  EXPECT_EQ(((n + 1) * (n - 1)).to_string(), "N*N-1");
  EXPECT_EQ((n + m - n - m).size(), 0);
  EXPECT_EQ(floor_div(n * m * 6, m * 2).to_string(), "3*N");
  EXPECT_EQ(floor_div(floor_div(n, 2), 4).to_string(), "floor(N/8)");
  EXPECT_TRUE(max(max(n, m), n) == max(m, n));
  EXPECT_EQ(floor_div(Dim(-7), 2).size(), -4);
}

TEST(Dim, RefusesWhatItCannotHold) {
  EXPECT_EQ(rule_broken_by([] { element_count(Sizes{int64_t{1} << 32, int64_t{1} << 31}); }), "shape.overflow");
  EXPECT_EQ(rule_broken_by([] { floor_div(Dim::symbol("N"), 0); }), "shape.division-by-zero");
  EXPECT_EQ(rule_broken_by([] {
              Dim size = Dim::symbol("N");
              for (int i = 0; i < 40; ++i) size = max(size, 3) + min(size, 2);
            }),
            "shape.too-complex");
}

// The same seed gives the same expression, of symbols or of numbers.
Dim random_size(std::mt19937& random, const Dim& n, const Dim& m, int depth) {
  const auto small = static_cast<int64_t>(random() % 7);
  if (depth == 0) return small < 3 ? n : small < 5 ? m : Dim(static_cast<int64_t>(random() % 12) - 2);
  const Dim a = random_size(random, n, m, depth - 1);
  const Dim b = random_size(random, n, m, depth - 1);
  const std::vector<Dim> choices{a + b, a - b, a * b, max(a, b), min(a, b), floor_div(a, small + 1), a * small, a};
  return choices[random() % choices.size()];
}

Claim random_claim(unsigned seed, const Dim& n, const Dim& m) {
  std::mt19937 random(seed);
  const auto kind = static_cast<Claim::Kind>(random() % 4);
  const Dim left = random_size(random, n, m, 2);
  return {kind, left, random_size(random, n, m, 1)};
}

TEST(SizeSearch, AgreesWithTryingEverySize) {
  for (unsigned seed = 0; seed < 200; ++seed) {
    const Claim claim = random_claim(seed, Dim::symbol("N"), Dim::symbol("M"));
    const bool must_hold = seed % 2 == 0;
    bool exists = false;
    for (int64_t n = 1; n <= 12; ++n) {
      for (int64_t m = 2; m <= 14; m += 3) exists = exists || plainly_holds(random_claim(seed, n, m)) == must_hold;
    }
    SearchResult result = SizeSearch().find({{claim, must_hold}}, {{"N", {1, 1, 12}}, {"M", {2, 3, 15}}});
    ASSERT_EQ(result.outcome, exists ? Outcome::Found : Outcome::None) << "seed " << seed;
    if (exists) {
      EXPECT_EQ(plainly_holds(random_claim(seed, result.sizes["N"], result.sizes["M"])), must_hold) << "seed " << seed;
    }
  }
}

TEST(SizeSearch, ProvesClaimsForEndlessRanges) {
  const Dim n = Dim::symbol("N");
  const Dim m = Dim::symbol("M");
  const Region region{{"N", {}}, {"M", {}}};
  for (const Claim& claim : {multiple_of(n * (n + 1), 2), equal(floor_div(n, 2) + ceil_div(n, 2), n),
                             at_most(floor_div(n, 3) * 3, n), at_most(min(n, 5), n), at_most(n, n * m)}) {
    EXPECT_EQ(SizeSearch().find({{claim, false}}, region).outcome, Outcome::None) << claim.left.to_string();
  }
  EXPECT_EQ(SizeSearch().find({{at_most(n, 1000000), false}}, region).sizes.at("N").size(), 1000001);
  // True, as the root of 2 is irrational, but beyond intervals and residues.
  EXPECT_EQ(SizeSearch().find({{equal(n * n, m * m * 2)}}, region).outcome, Outcome::Undecided);
}

TEST(SymbolTable, HoldsASymbolToItsOwnRules) {
  for (const auto& test : std::vector<std::pair<const char*, const char*>>{
           {R"({"min": 4, "max": 3})", "none"},
           {R"({"min": 0})", "symbol.min.not-positive"},
           {R"({"divisor": -4})", "symbol.divisor.not-positive"},
           {R"({"divisor": 2, "remainder": 2})", "symbol.remainder.out-of-range"},
           {R"({"max": 12.5})", "symbol.field"},
           {R"({"maximum": 12})", "symbol.field"},
           {R"({"max": 7, "divisor": 8})", "symbol.no-size"},
           {R"({"name": "N"})", "none"},
           {R"({"name": "N", "max": 9})", "symbol.redefined"},
       }) {
    SymbolTable table;
    table.declare(parse_json(R"({"name": "N", "max": 8})"));
    EXPECT_EQ(rule_broken_by([&] { table.declare(parse_json(test.first)); }), test.second) << test.first;
  }
}

TEST(SymbolTable, ResolvesDefinitions) {
  const Json definitions = parse_json(R"json({"a": "a", "c": "ScalarMax(a, b)", "d": "ScalarMax(c, ScalarMul(2, a))",
                                              "loop": "ScalarAdd(loop, 1)", "cut": "ScalarMax(a"})json");
  SymbolTable table;
  EXPECT_EQ(table.named("24").size(), 24);
  EXPECT_EQ(table.named("d", &definitions).to_string(), "max(2*a,a,b)");
  EXPECT_EQ(rule_broken_by([&] { table.named("loop", &definitions); }), "symbol.expression");
  EXPECT_EQ(rule_broken_by([&] { table.named("cut", &definitions); }), "symbol.expression");
}

LoadedGraph request(const std::string& op, const std::vector<std::string>& shapes, const std::string& attrs = "",
                    const LoadOptions& options = {}) {
  std::string inputs;
  for (const std::string& shape : shapes) {
    inputs += inputs.empty() ? "" : ",";
    inputs += R"({"data_type": "float32", "shape": )" + shape + "}";
  }
  return parse_graph(R"({"name": ")" + op + R"(", "attr": {)" + attrs + R"(}, "input_desc": [)" + inputs + "]}",
                     "request.json", options);
}

// The graph has this one diagnostic, whose message holds the phrase.
void expect_only(LoadedGraph loaded, Severity severity, std::string_view label, std::string_view phrase) {
  check(loaded);
  ASSERT_EQ(loaded.diagnostics.size(), 1U) << label;
  const Diagnostic& found = loaded.diagnostics[0];
  EXPECT_EQ(found.rule->label, label) << found.message;
  EXPECT_EQ(found.severity, severity) << found.message;
  EXPECT_NE(found.message.find(phrase), std::string::npos) << found.message;
}

TEST(DynamicSizes, AreProvedLegalOrShownToBreakARule) {
  const std::string to_rows = R"("shape": [-1, 4])";
  expect_only(request("Reshape", {R"([{"name": "N", "divisor": 8}])"}, to_rows), Severity::Note, "dynamic.legal",
              "legal for all N");
  expect_only(request("Reshape", {R"([{"name": "N", "divisor": 2}])"}, to_rows), Severity::Warning, "reshape.count",
              "fails for N = 2, and holds for N = ");
  expect_only(request("Reshape", {R"([{"name": "N", "divisor": 2, "remainder": 1}])"}, to_rows), Severity::Error,
              "reshape.count", "fails for every N");
  expect_only(request("MatMul", {R"([2, {"name": "K", "max": 4}])", R"([{"name": "L", "min": 5}, 2])"}),
              Severity::Error, "matmul.inner-size", "fails for every K, L");
  expect_only(request("Concat", {R"([1, {"name": "N"}, {"name": "M"}])", "[1, 3, 3]"}, R"("axis": 1)"),
              Severity::Warning, "concat.shapes", "fails for M = 1, and holds for M = 3");
}

TEST(DynamicSizes, OfMinusOneAreTiedByTheOperators) {
  expect_only(request("Add", {"[-1, -1]", "[-1, 7]"}), Severity::Note, "dynamic.legal",
              "legal for all d0 where d1 = 7, d2 = d0");
  expect_only(request("AddN", std::vector<std::string>(500, "[-1]")), Severity::Note, "dynamic.legal",
              "legal for all d0 where d1 = d0");
  // Only a size of 1 fits both.
  LoadedGraph loaded = request("AddN", {R"([{"max": 2}])", "[3]"});
  make_runnable(loaded);
  EXPECT_EQ(to_string(loaded.graph.type(loaded.graph.inputs[0])), "float32[1]");
}

TEST(DynamicSizes, AreChosenSmallAndLegal) {
  LoadedGraph loaded = request("MatMul", {R"([-1, {"divisor": 16}])", R"([{"divisor": 6}, -1])"});
  make_runnable(loaded);
  EXPECT_EQ(to_string(loaded.graph.type(loaded.graph.inputs[0])), "float32[5,48]");
  EXPECT_EQ(to_string(loaded.graph.type(loaded.graph.outputs[0])), "float32[5,4]");
  EXPECT_EQ(loaded.diagnostics.back().rule->label, "dynamic.chosen");
}

TEST(DynamicSizes, ThatAreGivenMeetTheirSymbols) {
  const auto given = [](const std::string& shape, const Sizes& sizes) {
    return request("Abs", {shape}, "", {.shapes = {{"in0", sizes}}});
  };
  const std::string limited = R"([{"min": 2, "max": 20, "divisor": 5, "remainder": 3}, 2])";
  expect_only(given(limited, {1, 2}), Severity::Error, "symbol.size.below-min", "at least 2");
  expect_only(given(limited, {23, 2}), Severity::Error, "symbol.size.above-max", "at most 20");
  expect_only(given(limited, {9, 2}), Severity::Error, "symbol.size.residue", "5 * k + 3");
  expect_only(given(limited, {3, 2}), Severity::Error, "symbol.size.residue", "k of 1 or more");
  expect_only(given(limited, {8, 3}), Severity::Error, "input.shape", "[8,2]");
  expect_only(given(R"([{"name": "N", "unique": true}, {"name": "N"}])", {3, 4}), Severity::Error,
              "symbol.size.differs", "must be 3");

  const std::string twice = R"([{"name": "N"}, {"name": "N"}])";
  for (auto [loaded, result] : {std::pair(given(twice, {3, 4}), "float32[3,4]"),
                                std::pair(request("Abs", {twice}, "", {.dims = {{"N", 6}}}), "float32[6,6]")}) {
    check(loaded);
    EXPECT_TRUE(loaded.diagnostics.empty());
    EXPECT_EQ(to_string(loaded.graph.type(loaded.graph.outputs.at(0))), result);
  }
  EXPECT_THROW(request("Abs", {twice}, "", {.dims = {{"M", 6}}}), Error);
}

}  // namespace
}  // namespace msconv
