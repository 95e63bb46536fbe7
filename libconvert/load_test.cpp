#include "libconvert/load.h"

#include <fmt/core.h>
#include <gtest/gtest.h>

#include <filesystem>
#include <set>

#include "libconvert/formats/kernel_json.h"
#include "libconvert/formats/picture.h"
#include "libconvert/support/files.h"
#include "libconvert/testing/paths.h"

namespace msconv {
namespace {

using Texts = std::vector<std::string>;

std::string joined(const Texts& texts, std::string_view before = "", std::string_view after = "") {
  std::string list;
  for (const std::string& text : texts) list += fmt::format("{}{}{}{}", list.empty() ? "" : ",", before, text, after);
  return list;
}

std::string tensor(std::string_view name, std::string_view shape = "2,3", std::string_view dtype = "float32",
                   std::string_view more = "") {
  return fmt::format(R"({{"tensor_name":{},"shape":[{}],"data_type":"{}"{}}})", to_text(name), shape, dtype, more);
}

std::string constant(std::string_view value, std::string_view dtype = "float32", std::string_view shape = "1") {
  return tensor("x", shape, dtype, fmt::format(",\"value\":{}", value));
}

std::string op(std::string_view name, const Texts& inputs, const std::string& outputs, std::string_view attr = "null") {
  return fmt::format(R"({{"name":"{}","attr":{},"input_desc":[{}],"output_desc":[{}]}})", name, attr,
                     joined(inputs, "[", "]"), outputs);
}

// The inputs are on line 1, each op has a line of its own, and the outputs follow.
std::string kernel(const Texts& inputs, const Texts& ops, const Texts& outputs, std::string_view more = "") {
  return fmt::format("{{\"op\":\"k\"{},\"input_desc\":[{}],\"op_desc\":[{}\n],\"output_desc\":[{}]}}", more,
                     joined(inputs, "[", "]"), joined(ops, "\n"), joined(outputs));
}

std::string one_op(std::string_view name, const std::string& input, const Texts& constants, const std::string& output,
                   std::string_view attr = "null", std::string_view more = "") {
  Texts operands{input};
  operands.insert(operands.end(), constants.begin(), constants.end());
  return kernel({input}, {op(name, operands, output, attr)}, {output}, more);
}

LoadedGraph checked(const std::string& text, const LoadOptions& options = {}) {
  LoadedGraph loaded = parse_graph(text, "k.json", options);
  check(loaded);
  return loaded;
}

// "2 rule.label" for each error and warning, with its line.
std::string findings(const LoadedGraph& loaded) {
  Texts found;
  for (const Diagnostic& diagnostic : loaded.diagnostics) {
    if (diagnostic.severity == Severity::Note) continue;
    found.push_back(fmt::format("{} {}{}", diagnostic.where.line, diagnostic.rule->label,
                                diagnostic.severity == Severity::Warning ? "?" : ""));
  }
  return joined(found);
}

std::string output_type(const LoadedGraph& loaded) { return to_string(loaded.graph.type(loaded.graph.outputs.at(0))); }

const std::string x = tensor("x");
const std::string y = tensor("y");
const std::string z = tensor("z");
const std::string w = tensor("w");

struct Case {
  std::string about;
  std::string text;
  std::string findings;  // A warning ends in a question mark.
  std::string words;     // A part of the first message.
};

void expect_all(const std::vector<Case>& cases) {
  for (const Case& each : cases) {
    SCOPED_TRACE(each.about);
    const LoadedGraph loaded = checked(each.text);
    EXPECT_EQ(findings(loaded), each.findings);
    if (loaded.diagnostics.empty()) continue;
    const std::string& message = loaded.diagnostics[0].message;
    EXPECT_NE(message.find(each.words), std::string::npos) << message;
    EXPECT_TRUE(to_svg(picture_of(loaded.graph)).ends_with("</svg>\n"));
  }
}

TEST(Check, LocatesBrokenLinks) {
  const std::string halves = tensor("y", "1,3") + "," + tensor("z", "1,3");
  expect_all({
      {"undefined, and read twice", kernel({x}, {op("Add", {x, w}, y), op("Add", {y, w}, z)}, {z}),
       "2 tensor.undefined", "'w' is undefined"},
      {"an undefined output", kernel({x}, {op("Neg", {x}, y)}, {z}), "3 tensor.undefined", "'z'"},
      {"redefined", kernel({x}, {op("Neg", {x}, y), op("Abs", {x}, y)}, {y}), "3 tensor.redefined", "is at 2:"},
      {"an input twice", kernel({x, x}, {op("Neg", {x}, y)}, {y}), "1 tensor.redefined", "'x'"},
      {"a cycle", kernel({x}, {op("Add", {x, z}, y), op("Neg", {y}, z), op("Abs", {z}, w)}, {w}), "2 graph.cycle",
       "a cycle of 2 ops: 'y' needs 'z', which needs 'y'"},
      {"its own operand", kernel({x}, {op("Add", {x, y}, y)}, {y}), "2 graph.cycle", "'y' needs 'y'"},
      {"out of order", kernel({x}, {op("Abs", {y}, z), op("Neg", {x}, y)}, {z}), "2 graph.order", "before op 1 (Neg)"},
      {"another shape", kernel({x}, {op("Neg", {tensor("x", "3,2")}, y)}, {y}), "2 tensor.mention.differs",
       "float32[3,2] here, but float32[2,3]"},
      {"another type", kernel({x}, {op("Neg", {x}, y)}, {tensor("y", "2,3", "int32")}), "3 tensor.mention.differs",
       "int32"},
      {"tiled here alone",
       kernel({x}, {op("Neg", {tensor("x", "2,3", "float32", R"(,"format":"FRACTAL_NZ")")}, y)}, {y}),
       "2 tensor.mention.differs", "FRACTAL_NZ"},
      {"no result", kernel({x}, {op("Neg", {x}, y)}, {}), "0 graph.no-result", "empty"},
      {"one half twice",
       kernel({x}, {op("Split", {x}, halves, R"({"axis":0,"output_num":2})")},
              {tensor("y", "1,3"), tensor("y", "1,3")}),
       "2 graph.output.repeated-for-another", "'y' twice and omits its result 'z'"},
  });
}

TEST(Check, LocatesBrokenOps) {
  const std::string sum = tensor("y", "2");
  expect_all({
      {"bad axis", one_op("ReduceSum", x, {}, sum, R"({"axis":[2]})"), "2 axis.out-of-range", "2"},
      {"arity", one_op("Add", x, {}, y), "2 op.arity", "takes 2"},
      {"unknown", one_op("Frobnicate", x, {}, y), "2 op.unknown", "Frobnicate"},
      {"shape", one_op("Neg", x, {}, sum), "2 result.shape", "[2], but Neg gives [2,3]"},
      {"type", one_op("Neg", x, {}, tensor("y", "2,3", "float16")), "2 result.dtype", "float16, but Neg gives float32"},
      {"count", kernel({x}, {op("Neg", {x}, y + "," + z)}, {y}), "2 result.count", "declares 2"},
      {"only comparisons give floats", one_op("IsNan", x, {}, y), "2 result.dtype", "bool"},
      {"a variable axis",
       kernel({x, tensor("a", "1", "int64")}, {op("ReduceSum", {x, tensor("a", "1", "int64")}, sum)}, {sum}),
       "2 setting.not-constant", "input 1 of ReduceSum is its 'axis'"},
      {"two axes", one_op("ReduceSum", x, {constant("1", "int64")}, sum, R"({"axis":[0]})"), "2 setting.differs?",
       "the input is used"},
      {"type id", one_op("Cast", x, {constant("31", "int64")}, y), "2 setting.type-id", "31"},
      {"an attribute twice", one_op("Neg", x, {}, y, R"([{"name":"a","value":1},{"name":"a","value":1}])"),
       "2 attr.repeated", "'a'"},
      {"a short constant", one_op("Add", x, {constant("[1,2]", "float32", "3")}, y), "2 constant.shape", "2 numbers"},
      {"a huge constant", one_op("Add", x, {constant("1", "float32", "99999999999")}, y), "2 constant.shape",
       "1 number"},
      {"a word for a constant", one_op("Add", x, {constant("\"one\"")}, y), "2 kernel.structure", "\"one\""},
      {"null for infinity", one_op("Add", x, {tensor("c", "1", "float32", R"(,"value":null)")}, y),
       "2 tensor.undefined", "null value"},
      {"out of range", one_op("Add", x, {constant("1e39")}, y), "2 constant.does-not-fit?", "float32"},
  });
}

TEST(Check, LocatesMalformedFiles) {
  const auto with_input = [](const std::string& input) { return kernel({input}, {op("Neg", {x}, y)}, {y}); };
  const std::string good = with_input(x);
  expect_all({
      {"truncated", good.substr(0, good.find("Neg")), "2 json.syntax", "truncated"},
      {"nesting", one_op("Neg", x, {}, y, std::string(70, '[')), "2 json.syntax", "more than 64 levels"},
      {"no kernel", "[1, 2]", "1 kernel.structure", "object"},
      {"another JSON file", "{\"version\": 3}", "1 kernel.structure", "no graph kernel"},
      {"overflow", with_input(tensor("x", "4294967296,4294967296")), "1 tensor.size.overflow", "overflows"},
      {"overflow beside a 0", with_input(tensor("x", "0,4294967296,4294967296")), "1 tensor.size.overflow", "2^58"},
      {"rank", with_input(tensor("x", joined(Texts(33, "1")))), "1 tensor.rank.too-high", "33 axes"},
      {"negative size", with_input(tensor("x", "2,-3")), "1 tensor.size.invalid", "size 1 of the shape is -3"},
      {"fractional size", with_input(tensor("x", "2.5")), "1 tensor.size.invalid", "2.5"},
      {"type", with_input(tensor("x", "2,3", "float8")), "1 tensor.dtype.unknown", "float8"},
      {"layout", with_input(tensor("x", "2,3", "float32", R"(,"format":"NZ")")), "1 tensor.layout.unknown?", "NZ"},
      {"symbolic shape", with_input(tensor("x", "2,3", "float32", R"(,"symbolic_shape":["2","4"])")),
       "1 tensor.symbolic-shape", "says 4"},
      {"no name", with_input(R"({"shape":[2,3],"data_type":"float32"})"), "1 kernel.structure", "tensor_name"},
      {"a key in another case", with_input(tensor("x", "2,3", "float32", R"(,"Format":"FRACTAL_NZ")")),
       "1 kernel.key.misspelt", "\"format\""},
      {"attrs for attr", R"({"name":"Neg","attrs":{},"input_desc":[]})", "1 kernel.key.misspelt", "\"attr\""},
      {"process", one_op("Neg", x, {}, y, "null", R"(,"process":"tpu")"), "1 kernel.process.unknown", "tpu"},
      {"version", one_op("Neg", x, {}, y, "null", R"(,"version":3)"), "1 kernel.version.unknown?", "3"},
      {"chip", one_op("Neg", x, {}, y, "null", R"(,"process":"aicore","target_info":{"arch":"Ascend1"})"),
       "0 kernel.chip.unknown?", "Ascend1"},
  });
}

TEST(Check, ReportsIndependentErrorsButNotTheirConsequences) {
  const std::string wrong = tensor("y", "5");
  expect_all({
      {"a consequence", kernel({x}, {op("Neg", {x}, wrong), op("Add", {wrong, x}, z)}, {z}), "2 result.shape", "'y'"},
      {"two in a row", kernel({x}, {op("Neg", {x}, wrong), op("ReduceSum", {wrong}, z, R"({"axis":7})")}, {z}),
       "2 result.shape,3 axis.out-of-range", "'y'"},
      {"after an unknown op", kernel({x}, {op("Nope", {x}, y), op("Add", {y}, z)}, {z}), "2 op.unknown,3 op.arity", ""},
  });
}

TEST(Check, AcceptsIrregularFiles) {
  const std::string one = tensor("y", "1");
  expect_all({
      {"a repeated output", kernel({x}, {op("Neg", {x}, y)}, {y, y}), ""},
      {"a constant named like a tensor", one_op("Add", x, {constant("2")}, y), ""},
      {"another label", kernel({x}, {op("Neg", {tensor("x", "2,3", "FLOAT32", R"(,"format":"nchw")")}, y)}, {y}), ""},
      {"both [] and [1]",
       kernel({x},
              {op("ReduceSum", {x}, tensor("y", ""), R"({"axis":[]})"),
               op("ReduceSum", {one}, tensor("z", "1"), R"({"axis":[0]})")},
              {tensor("z", "")}),
       ""},
      {"garbage for an empty list",
       one_op("Reshape", tensor("x", "1"), {constant("187665893962784", "int64", "0")}, one), ""},
      {"a Cast by id", one_op("Cast", x, {constant("42", "int64")}, tensor("y", "2,3", "float16")), ""},
      {"a float comparison", one_op("Less", x, {constant("0")}, y), "2 result.float-for-bool?", "0 or 1"},
  });
}

TEST(Check, SurvivesEveryValueBeingReplaced) {
  Json root = parse_json(read_file(testing::source_path("testdata/kernels/dynamic_distance.json")));
  const Json strays = parse_json(R"([null, "", -2, 9223372036854775807, [], [[-1]], {}])");
  size_t refused = 0;
  const auto mutate = [&](const auto& self, Json& json) -> void {
    const Json original = json;
    for (const Json& stray : strays.as_array()) {
      json = stray;
      LoadedGraph loaded = graph_from_json(root, "k.json", {});
      check(loaded);
      if (has_errors(loaded.diagnostics)) {
        ++refused;
      } else {
        ASSERT_FALSE(has_errors(checked(to_text(write_kernel_json(loaded.graph))).diagnostics)) << to_text(root);
      }
    }
    json = original;
    if (json.is_array()) {
      for (Json& element : json.as_array()) self(self, element);
    } else if (json.is_object()) {
      for (auto& member : json.as_object()) self(self, member.second);
    }
  };
  mutate(mutate, root);
  EXPECT_GT(refused, 500);
}

TEST(Check, FindsALongCycleWithoutRecursion) {
  constexpr int kLength = 2000;
  Texts ops;
  for (int i = 0; i < kLength; ++i) {
    ops.push_back(op("Neg", {tensor(std::to_string(i))}, tensor(std::to_string((i + 1) % kLength))));
  }
  const LoadedGraph loaded = checked(kernel({}, ops, {tensor("0")}));
  ASSERT_EQ(findings(loaded), "2 graph.cycle");
  EXPECT_TRUE(loaded.diagnostics[0].message.starts_with("a cycle of 2000 ops"));
  EXPECT_LT(loaded.diagnostics[0].message.size(), 300);
}

TEST(Read, RoundsAConstantAndKeepsItsSpelling) {
  const Graph half = checked(one_op("Add", tensor("x", "1", "float16"), {constant("0.044715", "float16")},
                                    tensor("y", "1", "float16")))
                         .graph;
  const Constant& rounded = *half.values[half.nodes[0].inputs[1]].constant;
  EXPECT_EQ(rounded.data.number(0), 1465.0 / 32768);  // 0.044715 * 2^15 = 1465.2
  EXPECT_EQ(rounded.written, Json(0.044715));

  const Graph whole = checked(one_op("Add", tensor("x", "1", "int64"), {constant("9007199254740993", "int64")},
                                     tensor("y", "1", "int64")))
                          .graph;
  EXPECT_EQ(whole.values[whole.nodes[0].inputs[1]].constant->data.integer(0), 9007199254740993);
}

TEST(Read, TakesEachFormOfOneOperator) {
  const std::string info = R"({"name":"ReduceSum","attr":{"axis":[1],"unset":null},
                               "input_desc":[{"shape":[2,3],"data_type":"float16"}]})";
  const std::string request = R"({"composite":false,"name":"ReduceSum","version":2,"attr":null,"input_desc":[[)" +
                              tensor("x", "2,3", "float16") + "],[" + constant("[1]", "int64") + "]]}";
  for (const std::string& text : {info, request, "{\"expand_info\":" + info + "}"}) {
    const LoadedGraph loaded = checked(text);
    ASSERT_EQ(findings(loaded), "");
    EXPECT_TRUE(loaded.graph.is_single_op);
    EXPECT_EQ(loaded.graph.inputs.size(), 1);
    EXPECT_EQ(output_type(loaded), "float16[2]");
  }
  EXPECT_EQ(output_type(checked(R"({"name":"Neg","input_desc":[{"shape":[],"data_type":"int8"}]})")), "int8[]");
}

TEST(Read, TakesTheChipFromTheFileUnlessToldOtherwise) {
  const std::string text =
      one_op("Neg", x, {}, y, "null", R"(,"process":"aicore","target_info":{"arch":"Ascend910B2"})");
  EXPECT_EQ(checked(text).target.chip->name, "ascend910b");
  EXPECT_EQ(checked(text, {.chip = "ascend310p"}).target.chip->name, "ascend310p");
  EXPECT_EQ(checked(one_op("Neg", x, {}, y), {.chip = "gpu"}).target.process, "cuda");
}

TEST(Results, AreTheOutputsAndThenTheOverwrittenInputs) {
  const std::string fake = tensor("f", "1");
  const LoadedGraph loaded =
      checked(kernel({x, y, z},
                     {op("Assign", {z, y}, fake), op("InplaceAssign", {x, y, y}, w, R"({"fake_output":false})"),
                      op("InplaceAssign", {x, y, y}, tensor("g"), R"({"fake_output":true})")},
                     {fake, w, tensor("g"), z}));
  ASSERT_EQ(findings(loaded), "");
  Texts results;
  for (const Result& result : results_of(loaded.graph)) {
    results.push_back(loaded.graph.values[result.value].name + (result.is_fake ? " fake" : "") +
                      (result.is_overwritten_input ? " overwritten" : ""));
  }
  EXPECT_EQ(joined(results), "f fake,w,g fake,z overwritten,x overwritten,z overwritten");
  EXPECT_EQ(output_type(loaded), "float32[2,3]");
  EXPECT_EQ(to_text(write_kernel_json(loaded.graph).at("output_desc").as_array()[0].at("shape")), "[1]");
}

TEST(DynamicSizes, ComeFromOptionsOrInputsOrAreChosen) {
  const std::string text = one_op("Neg", tensor("x", "-1,3"), {}, tensor("y", "-1,3"));
  EXPECT_EQ(output_type(checked(text)), "float32[d0,3]");
  EXPECT_EQ(output_type(checked(text, {.shapes = {{"x", {5, 3}}}})), "float32[5,3]");
  EXPECT_EQ(output_type(checked(text, {.dims = {{"d0", 6}}})), "float32[6,3]");
  EXPECT_EQ(findings(checked(text, {.shapes = {{"in0", {5, 4}}}})), "1 input.shape");
  EXPECT_THROW(checked(text, {.shapes = {{"y", {5, 3}}}}), Error);

  LoadedGraph given = parse_graph(text, "k.json", {});
  check(given, {{Tensor::zeros(DType::Int32, {7, 3})}});
  EXPECT_EQ(findings(given), "1 input.dtype");
  EXPECT_EQ(output_type(given), "float32[7,3]");

  LoadedGraph chosen = checked(text);
  make_runnable(chosen);
  EXPECT_TRUE(is_static(chosen.graph.type(chosen.graph.outputs[0]).shape));
  EXPECT_EQ(chosen.diagnostics.back().rule->label, "dynamic.chosen");
}

TEST(DynamicSizes, AnUnknownRankMustBeGiven) {
  const std::string text = one_op("Neg", tensor("x", "-2"), {}, tensor("y", "-2"));
  EXPECT_EQ(findings(checked(text)), "1 input.rank.unknown");
  EXPECT_EQ(output_type(checked(text, {.shapes = {{"x", {4, 5}}}})), "float32[4,5]");
}

TEST(MakeRunnable, RefusesWhatIsInvalidOrCannotRun) {
  LoadedGraph invalid = checked(one_op("Add", x, {}, y));
  EXPECT_THROW(make_runnable(invalid), InvalidGraph);
  EXPECT_EQ(invalid.diagnostics.size(), 1);

  LoadedGraph custom = checked(one_op("Custom", x, {}, y));
  ASSERT_EQ(findings(custom), "");
  try {
    make_runnable(custom);
    FAIL();
  } catch (const Error& error) {
    EXPECT_EQ(dynamic_cast<const InvalidGraph*>(&error), nullptr);
    EXPECT_TRUE(std::string(error.what()).starts_with("k.json:2:1: y: Custom can be checked but not run"))
        << error.what();
  }
}

TEST(Write, KeepsUnknownKeysAndTheWayThatSettingsArePassed) {
  const std::string sum = tensor("y", "2", "float32", R"(,"mine":1)");
  const std::string reduce = op("ReduceSum", {x, constant("[1]", "int64")}, sum).replace(0, 1, R"({"mine":2,)");
  const Json v2 = write_kernel_json(checked(kernel({x}, {reduce}, {sum}, R"(,"version":2,"mine":3)")).graph);
  const Json& written = v2.at("op_desc").as_array()[0];
  EXPECT_EQ(written.at("output_desc").as_array()[0].at("mine"), Json(1));
  EXPECT_EQ(written.at("mine"), Json(2));
  EXPECT_EQ(v2.at("mine"), Json(3));
  EXPECT_TRUE(written.at("attr").is_null());
  EXPECT_EQ(to_text(written.at("input_desc").as_array().at(1).as_array()[0].at("value")), "[1]");

  const Json v0 = write_kernel_json(checked(kernel({x}, {reduce}, {sum})).graph);
  EXPECT_EQ(to_text(v0.at("op_desc").as_array()[0].at("attr")),
            R"([{"data_type":"listInt","name":"axis","value":[1]}])");
}

TEST(Write, GivesEachTensorOfARequestItsOwnName) {
  const LoadedGraph request = checked(R"({"name":"Sub","version":1,"input_desc":[)" + x + "," + x + "]}");
  const Json reply = write_kernel_json(request.graph);
  EXPECT_EQ(reply.find("version"), nullptr);
  const LoadedGraph again = checked(to_text(reply));
  ASSERT_EQ(findings(again), "");
  EXPECT_EQ(again.graph.nodes[0].inputs, again.graph.inputs);
}

TEST(Picture, KeepsANameText) {
  const Picture picture = picture_of(checked(one_op("Neg", tensor("<b>&\"\\N\n"), {}, y)).graph);
  EXPECT_NE(to_dot(picture).find(R"(label="<b>&amp;\"\\N\\x0a\nfloat32[2,3]")"), std::string::npos);
  EXPECT_NE(to_svg(picture).find(R"(>&lt;b&gt;&amp;&quot;\N\x0a</text>)"), std::string::npos);
}

// All that a graph computes, whatever its file looks like.
std::string meaning(const Graph& graph) {
  std::string text;
  const auto add = [&](const std::vector<ValueId>& ids) {
    for (const ValueId id : ids) {
      const Value& value = graph.values[id];
      text += value.name + type_text(value) + (value.constant ? to_text(value.constant->written) : "");
    }
    text += '\n';
  };
  add(graph.inputs);
  add(graph.outputs);
  for (const Node& node : graph.nodes) {
    std::set<std::string> attrs;
    for (const auto& [name, value] : node.attrs.members()) attrs.insert(name + to_text(value));
    text += node.op + joined({attrs.begin(), attrs.end()});
    add(node.inputs);
    add(node.outputs);
  }
  return text;
}

TEST(Corpus, AllButOneAreValidAndSurviveARoundTrip) {
  namespace fs = std::filesystem;
  if (!fs::exists(testing::shared_path("corpus/kernels"))) GTEST_SKIP();
  std::set<std::string> paths;
  for (const char* folder : {"corpus/kernels", "corpus/kernels-by-release"}) {
    for (const fs::path& path : fs::recursive_directory_iterator(testing::shared_path(folder))) {
      if (path.extension() == ".info" || path.extension() == ".json") paths.insert(path);
    }
  }
  EXPECT_EQ(paths.size(), 3040 + 744);

  Texts invalid;
  std::set<std::tuple<int64_t, std::string, size_t>> kinds;
  for (const std::string& path : paths) {
    LoadedGraph loaded = read_graph(path, {});
    check(loaded);
    if (has_errors(loaded.diagnostics)) {
      invalid.push_back(fs::path(path).filename());
      continue;
    }
    // One file is enough for each way that a dialect uses an operator.
    const size_t kinds_before = kinds.size();
    const Json* version = loaded.graph.extra.find("version");
    for (const Node& node : loaded.graph.nodes) {
      kinds.emplace(version == nullptr ? 0 : version->as_int(), node.op, node.attrs.members().size());
    }
    if (kinds.size() == kinds_before && loaded.graph.symbols.empty()) continue;

    const std::string written = to_text(write_kernel_json(loaded.graph));
    const LoadedGraph again = checked(written);
    ASSERT_FALSE(has_errors(again.diagnostics)) << path;
    EXPECT_EQ(meaning(again.graph), meaning(loaded.graph)) << path;
    EXPECT_EQ(to_text(write_kernel_json(again.graph)), written) << path;
  }
  EXPECT_EQ(invalid, Texts{"Split_fusion_cae7dca5.info"});
}

}  // namespace
}  // namespace msconv
