#include "libconvert/support/json.h"

#include <fmt/core.h>
#include <gtest/gtest.h>

#include <bit>
#include <cmath>
#include <limits>
#include <random>

#include "libconvert/ir/attrs.h"
#include "libconvert/ir/diagnostic.h"

namespace msconv {
namespace {

std::string place(Location where) { return fmt::format("{}:{}", where.line, where.column); }

std::string refusal(std::string_view text) {
  try {
    parse_json(text);
  } catch (const JsonError& error) {
    return place(error.where) + " " + error.what();
  }
  return "accepted";
}

TEST(Json, LocatesEachValueWhateverTheLineEnding) {
  for (const std::string_view text : {"{\"a\": [10,2\n,\n  {\"b\":null}],\n\"c\" : \"x\"}",
                                      "\xEF\xBB\xBF{\"a\": [10,2\r\n,\r\n  {\"b\":null}],\r\n\"c\" : \"x\"}\r\n"}) {
    const Json json = parse_json(text);
    const Json::Array& list = json.at("a").as_array();
    EXPECT_EQ(place(json.where), "1:1");
    EXPECT_EQ(place(json.at("a").where), "1:7");
    EXPECT_EQ(place(list[0].where), "1:8");
    EXPECT_EQ(place(list[1].where), "1:11");
    EXPECT_EQ(place(list[2].where), "3:3");
    EXPECT_EQ(place(list[2].at("b").where), "3:8");
    EXPECT_EQ(place(json.at("c").where), "4:7");
  }
}

TEST(Json, NamesThePlaceAndTheCauseOfARefusal) {
  EXPECT_EQ(refusal(" \n"), "1:1 the file is empty");
  EXPECT_EQ(refusal("{\"a\":\n [1, 2"), "2:7 the JSON is truncated: it ends inside the list that starts at 2:2");
  EXPECT_EQ(refusal("{\"a\": \"bc"), "1:10 the JSON is truncated: it ends inside the object that starts at 1:1");
  EXPECT_EQ(refusal("{\"a\": 1,\n\"a\": 2}"), "2:6 the key \"a\" is given twice");
  EXPECT_EQ(refusal(std::string_view("{}\0x", 4)), "1:3 invalid JSON: a zero byte follows the value");
  EXPECT_TRUE(refusal("[1,\n NaN]").starts_with("2:2 invalid JSON: it has no NaN"));
  EXPECT_TRUE(refusal("{} {}").starts_with("1:4 invalid JSON"));
  EXPECT_TRUE(refusal("[1e999]").ends_with("invalid JSON: number overflow parsing '1e999'"));
}

TEST(Json, FindsARepeatedKeyAmongMany) {
  std::string text = "{";
  for (int i = 0; i < 100; ++i) text += fmt::format("\"k{}\": 0,\n", i);
  EXPECT_EQ(refusal(text + "\"last\": 0}"), "accepted");
  EXPECT_EQ(refusal(text + "\"k7\": 0}"), "101:7 the key \"k7\" is given twice");
}

TEST(Json, NestsUpToTheLimit) {
  EXPECT_EQ(refusal(std::string(64, '[') + std::string(64, ']')), "accepted");
  EXPECT_EQ(refusal(std::string(100'000, '[')), "1:65 the JSON is nested more than 64 levels deep");
}

TEST(Json, KeepsIntegersExact) {
  const std::string text = "[-9223372036854775808,9007199254740993,18446744073709551615]";
  const Json json = parse_json(text);
  EXPECT_EQ(to_text(json), text);
  EXPECT_EQ(json.as_array()[2].as_uint(), std::numeric_limits<uint64_t>::max());
  EXPECT_THROW(json.as_array()[2].as_int(), JsonError);
  EXPECT_THROW(json.as_array()[0].as_uint(), JsonError);
}

TEST(Json, DoublesSurviveARoundTrip) {
  std::mt19937_64 bits(1);
  for (int i = 0; i < 2000; ++i) {
    const auto value = std::bit_cast<double>(bits());
    if (!std::isfinite(value)) continue;
    ASSERT_EQ(parse_json(to_text(value)).as_double(), value);
  }
}

TEST(Json, PrintsWhatJsonHasNoSpellingFor) {
  const double infinity = std::numeric_limits<double>::infinity();
  EXPECT_EQ(to_text(Json::Array{std::nan(""), infinity, -infinity, -0.0, 2.0}), R"(["nan","inf","-inf",-0.0,2.0])");
  EXPECT_EQ(to_text("a\xFF\n\""), "\"a\xEF\xBF\xBD\\n\\\"\"");
}

TEST(Json, IndentsAllButListsOfNumbers) {
  EXPECT_EQ(to_text(parse_json(R"({"a":[1,2],"b":["x"],"c":{}})"), 2),
            "{\n  \"a\": [1, 2],\n  \"b\": [\n    \"x\"\n  ],\n  \"c\": {}\n}");
}

TEST(Json, CanBeAssignedAPartOfItself) {
  Json json = parse_json(R"([[["a string that is too long to be stored in place"]]])");
  json = json.as_array()[0];
  json = std::move(json.as_array()[0]);
  EXPECT_EQ(to_text(json), R"(["a string that is too long to be stored in place"])");
}

template <typename Read>
std::string broken_rule(Read read) {
  try {
    read();
  } catch (const RuleError& error) {
    return fmt::format("{}: {}", error.rule->label, error.what());
  }
  return "none";
}

TEST(Attrs, ConvertOnlyWhereTheMeaningIsPlain) {
  const Attrs attrs{{"one", Json(Json::Array{3})}, {"bare", 2}, {"none", Json()}, {"fill", "-inf"}, {"yes", true}};
  EXPECT_EQ(attrs.integer("one"), 3);
  EXPECT_EQ(attrs.integers("bare"), std::vector<int64_t>{2});
  EXPECT_EQ(attrs.number("bare"), 2.0);
  EXPECT_EQ(attrs.number("fill"), -std::numeric_limits<double>::infinity());
  EXPECT_EQ(attrs.integer("none", 7), 7);
  EXPECT_EQ(broken_rule([&] { attrs.text("none"); }), "attr.missing: attribute 'none' is missing; it must be a string");
  EXPECT_EQ(broken_rule([&] { attrs.integer("yes", 0); }),
            "attr.wrong-kind: attribute 'yes' is true; it must be a 64-bit integer");
}

}  // namespace
}  // namespace msconv
