#include <filesystem>

#include "apps/testing/program.h"
#include "libconvert/support/files.h"
#include "libconvert/support/json.h"
#include "libconvert/testing/paths.h"

namespace app::testing {
namespace {

using msconv::Json;
using msconv::parse_json;
using msconv::read_file;
using msconv::to_text;

std::string example(const std::string& name) { return msconv::testing::source_path("testdata/" + name + ".json"); }

bool contains(const std::string& text, std::string_view part) { return text.find(part) != std::string::npos; }

class Msconv : public ProgramTest {
 protected:
  Finished msconv(std::vector<std::string> arguments) const { return run("msconv", std::move(arguments)); }

  // Runs the subcommand with --json -, and holds the report to its schema.
  Json report(std::vector<std::string> arguments, int status) const {
    arguments.insert(arguments.end(), {"--json", "-"});
    const Finished finished = msconv(arguments);
    EXPECT_EQ(finished.status, status) << finished.err;
    EXPECT_EQ(schema_errors(arguments[0] + "-report", finished.out), "");
    return parse_json(finished.out);
  }

  Json first_output(std::vector<std::string> arguments) const {
    return report(std::move(arguments), 0).at("files").as_array().at(0).at("outputs").as_array().at(0);
  }

  std::string bad_axis() const {
    std::string text = read_file(example("kernels/softmax"));
    return write("in/bad_axis.json", text.replace(text.find("\"value\": [1]"), 12, "\"value\": [2]"));
  }
};

TEST_F(Msconv, ChecksTheExamples) {
  const Finished finished =
      msconv({"check", msconv::testing::source_path("testdata/kernels"), example("operators/gelu_grad")});
  EXPECT_EQ(finished.status, 0) << finished.out;
  EXPECT_TRUE(contains(finished.out, " valid, 0 invalid"));
  EXPECT_EQ(to_text(first_output({"check", example("kernels/softmax")})),
            R"({"name":"y","dtype":"float16","format":"DefaultFormat","shape":[64,256]})");
}

TEST_F(Msconv, ReportsFilesInOrderAndExitsWithTheWorst) {
  const std::string good = example("kernels/softmax");
  const std::string bad = bad_axis();
  const std::string cut = write("in/cut.info", read_file(good).substr(0, 300));
  write("in/notes.txt", "no graph");

  const Finished one = msconv({"check", bad});
  EXPECT_EQ(one.status, 1);
  EXPECT_TRUE(one.out.starts_with(bad + ":19:5: error: peak: axis is 2")) << one.out;

  const Json folder = report({"check", scratch("in"), good}, 1);
  const Json::Array& files = folder.at("files").as_array();
  ASSERT_EQ(files.size(), 3);
  EXPECT_EQ(files[0].at("path"), Json(bad));
  EXPECT_EQ(files[1].at("path"), Json(cut));
  EXPECT_EQ(files[1].at("diagnostics").as_array().at(0).at("rule"), Json("json.syntax"));
  EXPECT_EQ(files[2].at("valid"), Json(true));
  EXPECT_EQ(folder.at("skipped"), Json(1));

  const Json missing = report({"check", bad, scratch("absent.json")}, 2).at("files").as_array().at(1);
  EXPECT_EQ(missing.at("valid"), Json(false));
  EXPECT_TRUE(contains(missing.at("error").as_string(), "absent.json"));
}

TEST_F(Msconv, FixesDynamicSizes) {
  const std::string file = example("kernels/dynamic_distance");
  EXPECT_EQ(to_text(first_output({"check", file}).at("shape")), "[-1,1]");
  EXPECT_EQ(to_text(first_output({"check", file, "--shape", "a=5,24", "--dim", "s1=1"}).at("shape")), "[5,1]");
  report({"check", file, "--dim", "s0=2", "--dim", "s1=3"}, 1);

  write("data/a.bin", std::string(size_t{7} * 24 * 4, '\0'));
  EXPECT_EQ(to_text(first_output({"check", file, "--inputs", scratch("data"), "--dim", "s1=7"}).at("shape")), "[7,1]");
}

TEST_F(Msconv, ChecksAnOperatorWithNoFile) {
  for (const char* axis : {"axis=1,2", "axis=[1, 2]", "axis=(1, -1,)"}) {
    const Json output = first_output(
        {"check", "--op", "ReduceSum", "--input", "f16:N,8,14", "--attr", axis, "--attr", "keep_dims=True"});
    EXPECT_EQ(to_text(output.at("symbolic_shape")), R"(["N","1","1"])");
  }
  EXPECT_EQ(to_text(first_output({"check", "--op", "Cast", "--input", "f32", "--attr", "dst_type=int8"})),
            R"({"name":"output_0","dtype":"int8","format":"DefaultFormat","shape":[]})");
  EXPECT_EQ(msconv({"check", "--op", "Add", "--input", "f32:2", "--input", "f32:3"}).status, 1);
  EXPECT_EQ(msconv({"check", "--op", "Neg", "--input", "f32:2,,3"}).status, 2);
  EXPECT_EQ(msconv({"check", "--op", "Neg", example("kernels/softmax")}).status, 2);
  EXPECT_EQ(msconv({"check"}).status, 2);
}

TEST_F(Msconv, ExpandsToAKernelThatPassesAndIsStable) {
  const std::string out = scratch("out.json");
  const Json made = report({"expand", example("operators/layer_norm"), "-o", out}, 0);
  const std::string text = read_file(out);
  EXPECT_EQ(made.at("kernel"), parse_json(text));
  EXPECT_EQ(schema_errors("graph-kernel", text), "");
  EXPECT_EQ(report({"inspect", out}, 0).at("operators").find("LayerNorm"), nullptr);
  EXPECT_EQ(msconv({"expand", out}).out, text);
}

TEST_F(Msconv, WritesNothingForADeclinedRequest) {
  const std::string request = write("request.json", R"({"name": "Identity", "input_desc": [
      {"shape": [1, 2, 3, 4], "data_type": "float32", "format": "NHWC"}], "output_desc": [
      {"shape": [1, 2, 3, 4], "data_type": "float32", "format": "NHWC"}]})");
  const Finished finished = msconv({"expand", request, "--ms-version", "2.0.0", "-o", scratch("out.json")});
  EXPECT_EQ(finished.status, 1);
  EXPECT_TRUE(contains(finished.err, "NHWC")) << finished.err;
  EXPECT_FALSE(std::filesystem::exists(scratch("out.json")));
  EXPECT_EQ(report({"expand", request, "--ms-version", "2.0.0"}, 1).at("expanded"), Json(false));
}

TEST_F(Msconv, InspectsValidAndInvalidFiles) {
  const std::string file = example("kernels/momentum");
  const std::string text = msconv({"inspect", file}).out;
  EXPECT_TRUE(contains(text, "decayed = Mul(velocity, 0.9)")) << text;
  EXPECT_TRUE(contains(text, "1536 elements, 6 KiB  overwritten input"));
  EXPECT_EQ(to_text(report({"inspect", file}, 0).at("operators")), R"({"Add":1,"Assign":2,"Mul":2,"Sub":1})");
  EXPECT_TRUE(msconv({"inspect", file, "--format", "dot"}).out.starts_with("digraph"));

  const Finished invalid = msconv({"inspect", bad_axis(), "--format", "svg"});
  EXPECT_EQ(invalid.status, 1);
  EXPECT_TRUE(contains(invalid.out, ">ReduceMax</text>"));
  EXPECT_TRUE(contains(invalid.err, "axis.out-of-range"));
  report({"inspect", write("cut.json", "{")}, 1);
}

TEST(KernelSchema, AcceptsTheExamplesAndRefusesBadOnes) {
  for (const char* name : {"kernels/softmax", "kernels/momentum", "kernels/dynamic_distance", "operators/layer_norm"}) {
    EXPECT_EQ(schema_errors("graph-kernel", read_file(example(name))), "") << name;
  }
  for (const char* text : {
           R"({"op_desc": []})",
           R"({"name": "Neg", "input_desc": [{"shape": [-3], "data_type": "float32"}]})",
           R"({"name": "Neg", "input_desc": [{"shape": [1], "data_type": "float8"}]})",
           R"({"op_desc": [], "output_desc": [], "input_desc": [[{"shape": [1], "data_type": "bool"}]]})",
       }) {
    EXPECT_NE(schema_errors("graph-kernel", text), "") << text;
  }
}

TEST(KernelSchema, AcceptsEachIrregularRealFile) {
  const std::string folder = msconv::testing::shared_path("corpus/kernels/");
  if (!std::filesystem::exists(folder)) GTEST_SKIP();
  for (const char* name : {"aicore/Div_Reshape_split_3e373ac1.info", "aicore/case5_reciprocal_d2acc5c6.json",
                           "cuda/complex_add_8c62410e.info", "cpu/Sub_Exp_ReduceSum_split_cdd5a92f.info"}) {
    EXPECT_EQ(schema_errors("graph-kernel", read_file(folder + name)), "") << name;
  }
}

}  // namespace
}  // namespace app::testing
