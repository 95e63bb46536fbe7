#include "libconvert/ge/parser.h"

#include <fmt/core.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <random>

#include "libconvert/ge/catalog.h"
#include "libconvert/ge/diff.h"
#include "libconvert/ge/signature.h"
#include "libconvert/support/files.h"
#include "libconvert/testing/paths.h"

namespace msconv::ge {
namespace {

using testing::shared_path;
using testing::source_path;

ParsedHeader parse(std::string_view text, std::string_view release = "") {
  return parse_header(text, find_release(release));
}

std::string op_with(std::string_view clauses) { return fmt::format("REG_OP(A){}.OP_END_FACTORY_REG(A)\n", clauses); }

// The labels without their common "ge.header.".
std::string labels(const ParsedHeader& header) {
  std::string text;
  for (const Diagnostic& found : header.diagnostics)
    text.append(text.empty() ? "" : " ").append(found.rule->label.substr(10));
  return text;
}

template <typename Item, typename Describe>
std::string column(const std::vector<Item>& items, Describe describe) {
  std::string text;
  for (const Item& item : items) text += (text.empty() ? "" : ",") + item.name + ":" + describe(item);
  return text.empty() ? "-" : text;
}

// A line of the recorded signatures.
std::string row(const Definition& op) {
  const auto kind = [](const Port& port) { return std::string(name_of(port.kind)); };
  const auto type = [](const Attribute& attr) { return attr.type + (attr.is_required ? ":required" : ":optional"); };
  return fmt::format("{}\t{}\t{}\t{}\t{}\n", op.header(), op.name, column(op.inputs, kind), column(op.outputs, kind),
                     column(op.attrs, type));
}

std::string keys(const ParsedHeader& header) {
  std::string text;
  for (const Definition& op : header.definitions)
    text += fmt::format("{} {} {}\n", op.where.line, op.signature_key(), op.doc());
  return text;
}

std::string replaced(std::string_view text, char from, std::string_view to) {
  std::string result;
  for (const char& c : text) result += c == from ? to : std::string_view(&c, 1);
  return result;
}

TEST(GeParser, ReadsEveryClause) {
  const ParsedHeader header = parse(R"h(
    REG_OP(_All)
      . INPUT (else, "T1") /* it's "quoted" */ .OPTIONAL_INPUT(b, "T2")  // .INPUT(no, "T")
      .ATTR(else, String, ",)") .OUTPUT(y, "T3") .DYNAMIC_INPUT(c, TensorType::ALL())
      .DYNAMIC_OUTPUT(z, ge::TensorType(DT_BOOL)) .REQUIRED_ATTR(n, ListListInt) .GRAPH(body) .DYNAMIC_GRAPH(arms)
      .DATATYPE(T3, Promote({"T1", "T2"})) .DATATYPE(T1, TensorType({DT_INT8})) .DATATYPE(T2, TensorType({DT_\
FLOAT}))
      .OP_END_FACTORY_REG(_All);
    REG_OP(None).OP_END_FACTORY_REG(None))h");
  EXPECT_EQ(labels(header), "");
  ASSERT_EQ(header.definitions.size(), 2U);
  const Definition& op = header.definitions[0];
  EXPECT_EQ(row(op),
            "\t_All\telse:required,b:optional,c:dynamic\ty:required,z:dynamic\telse:String:optional,n:ListListInt:"
            "required\n");
  EXPECT_EQ(op.subgraphs.at(1).name, "arms");
  EXPECT_EQ(op.subgraphs.at(1).kind, PortKind::Dynamic);
  EXPECT_EQ(op.inputs[0].types.variable, "T1");
  EXPECT_EQ(to_string(op.outputs[0].types), "DT_FLOAT, DT_INT8");
  EXPECT_EQ(op.attrs[0].default_value, Json(",)"));
  EXPECT_EQ(header.definitions[1].where.line, 9);
}

TEST(GeParser, ReadsSlipsInTypesAsTheyWereMeant) {
  struct Case {
    std::string_view written, meant, warnings;
  };
  for (const Case& c : std::initializer_list<Case>{
           {"TensorType{DT_INT8, DT_FLOAT}", "DT_FLOAT, DT_INT8", ""},
           {"TensorType::IndexNumberType()", "DT_INT32, DT_INT64", ""},
           {"TensorType({DT_FLOAT32})", "DT_FLOAT", "type-alias"},
           {"TensorType({DT_INT8)", "DT_INT8", "unbalanced-braces"},
           {"TensorType(DT_INT8})", "DT_INT8", "unbalanced-braces"},
           {"TensorType({{DT_INT8})", "DT_INT8", "unbalanced-braces"},
           {"TensorType{(DT_FLOAT. DT_INT8)}", "DT_FLOAT, DT_INT8", "malformed-types"},
           {"TensorType:IndexNumberType()", "DT_INT32, DT_INT64", "malformed-types"},
           {"TensorType::({DT_INT8})", "DT_INT8", "malformed-types"},
           {"TensorType({IndexNumberType(), DT_BOOL})", "DT_INT32, DT_INT64, DT_BOOL", "malformed-types"},
           {"TensorType({DT_FLOAT DT_INT8})", "DT_FLOAT, DT_INT8", "malformed-types"},
           {"TensorType({DT_FLOATDT_INT8})", "DT_FLOAT, DT_INT8", "malformed-types"},
           {"TensorType({DT_FLOAT\xEF\xBC\x8C"
            "DT_INT8})",
            "DT_FLOAT, DT_INT8", "malformed-types"},
           {"DT_BOOL", "DT_BOOL", "malformed-types"},
           {"TensorType({DT_INT8, DT_INT8})", "DT_INT8", "repeated-type"},
           {"TesnorType({DT_INT8})", "DT_INT8", "misspelt-type"},
           {"TensorType::INDEXNUMBERTYPE()", "DT_INT32, DT_INT64", "misspelt-type"},
           {"TensorType({float16})", "DT_FLOAT16", "misspelt-type"},
           {"TensorType({DT_UNIT64})", "DT_UINT64", "misspelt-type"},
           {"TensorType({DI_UINT16})", "DT_UINT16", "misspelt-type"},
           {"TensorType({DT_B16})", "DT_BF16", "misspelt-type"},
           {"TensorType({DT_COMPLEXT64})", "DT_COMPLEX64", "misspelt-type"},
           {"TensorType({DT_FLOAT8, DT_BOOL})", "DT_BOOL, DT_FLOAT8", "unknown-type"},
           {"ListInt", "ListInt", "unknown-type malformed-types"},
           {"\"T\"", "", "undeclared-variable"},
       }) {
    const ParsedHeader header = parse(op_with(fmt::format(".INPUT(x, {})", c.written)));
    EXPECT_EQ(to_string(header.definitions.at(0).inputs.at(0).types), c.meant) << c.written;
    EXPECT_EQ(labels(header), c.warnings) << c.written;
    EXPECT_FALSE(has_errors(header.diagnostics)) << c.written;
  }
}

TEST(GeParser, LocatesAWarningOnAContinuedLine) {
  const ParsedHeader header = parse(op_with("\r\n.INPUT(x, TensorType({DT_INT8, \\\r\n   DT_FLAOT}))"));
  EXPECT_EQ(to_string(header.diagnostics.at(0), "a.h"),
            "a.h:3:4: warning: A: GE has no DT_FLAOT; read as DT_FLOAT [ge.header.misspelt-type]");
}

TEST(GeParser, NamedSetsFollowTheRelease) {
  const auto members = [](std::string_view release) {
    return to_string(
        parse(op_with(".INPUT(x, TensorType::UnaryDataType())"), release).definitions.at(0).inputs.at(0).types);
  };
  const std::string first = "DT_FLOAT, DT_FLOAT16, DT_DOUBLE, DT_COMPLEX64, DT_COMPLEX128";
  EXPECT_EQ(members("v0.3.0-alpha"), first);
  EXPECT_EQ(members("1.1.0"), first);
  EXPECT_EQ(members("1.2"), first + ", DT_BF16");
  EXPECT_EQ(members("2.2.9"), first + ", DT_BF16");
  EXPECT_EQ(members("2.2.10"), first + ", DT_BF16, DT_COMPLEX32");
  EXPECT_EQ(members(""), members("2.10.0"));
  for (const std::string_view bad : {"latest", "1.", "1.2.3.4", "0.0.1", "99999999999"})
    EXPECT_THROW(find_release(bad), Error) << bad;
}

TEST(GeParser, EvaluatesDefaults) {
  for (const auto& [written, value] : std::initializer_list<std::pair<std::string_view, std::string_view>>{
           {"Int, -1", "-1"},
           {"Int, 0x10 + 010 * (1 - 3)", "0"},
           {"Int, ge::DT_INT64", "9"},
           {"Float, 1e-5f", "0.00001"},
           {"Float, 1 / 4", "0"},
           {"Float, 3.402823466e38", "3.4028235e38"},
           {"Bool, 0", "false"},
           {R"(String, "a\"" "//b")", R"("a\"//b")"},
           {"Type, DT_FLOAT32", R"("DT_FLOAT")"},
           {"Tensor, Tensor()", "null"},
           {"ListInt, ge::UNKNOWN_RANK", "[-2]"},
           {"ListFloat, {1.f / 4, 2,}", "[0.25, 2]"},
           {"ListListInt, {{}, {1}}", "[[], [1]]"},
           {"ListString, {}", "[]"},
       }) {
    const ParsedHeader header = parse(op_with(fmt::format(".ATTR(a, {})", written)));
    EXPECT_EQ(header.definitions.at(0).attrs.at(0).default_value, parse_json(value)) << written;
    EXPECT_EQ(labels(header), "") << written;
  }
}

TEST(GeParser, KeepsAnUnreadableDefaultAsText) {
  for (const std::string& written : std::initializer_list<std::string>{
           "Int, kLimit", "Int, 1/0", "Int, 1.5", "Int, 9223372036854775807+1", "Int, 99999999999999999999",
           "Float, 1e39", "String, 3", "Type, 5", "ListInt, {1", "Int, " + std::string(1000, '-') + "1"}) {
    const ParsedHeader header = parse(op_with(".ATTR(a, " + written + ")"));
    EXPECT_EQ(header.definitions.at(0).attrs.at(0).default_text(), written.substr(written.find(' ') + 1));
    EXPECT_EQ(labels(header), "unreadable-default") << written;
  }
}

TEST(GeParser, GoesOnAfterABrokenDefinition) {
  struct Case {
    std::string_view text, found;
    bool is_kept;
  };
  for (const Case& c : std::initializer_list<Case>{
           {"REG_OP(B).OP_END()", "wrong-end", true},
           {"REG_OP(B).OP_END_FACTORY_REG(C)", "wrong-end", true},
           {"REG_OP(B) GRAPH(g).OP_END_FACTORY_REG(B)", "missing-dot", true},
           {"REG_OP(B).VERIFY(f(1)).OP_END_FACTORY_REG(B)", "unknown-clause", true},
           {"REG_OP(B).GRAPH(g).GRAPH(g).OP_END_FACTORY_REG(B)", "repeated-name", true},
           {"REG_OP(B).REQUIRED_ATTR(a, Long).OP_END_FACTORY_REG(B)", "unknown-attr-type", true},
           {"REG_OP(B).ATTR(a, Int).OP_END_FACTORY_REG(B)", "bad-clause", false},
           {"REG_OP(B).REQUIRED_ATTR(a, Int, 1).OP_END_FACTORY_REG(B)", "bad-clause", false},
           {"REG_OP(B C)", "bad-clause", false},
           {"REG_OP(B).GRAPH(g)", "unfinished", false},
           {"REG_OP(B).INPUT(x, TensorType(DT_BOOL).OP_END_FACTORY_REG(B)", "unfinished", false},
       }) {
    const ParsedHeader header = parse(std::string(c.text) + "\n" + op_with(""));
    EXPECT_EQ(labels(header), c.found) << c.text;
    EXPECT_EQ(has_errors(header.diagnostics), !c.is_kept) << c.text;
    ASSERT_EQ(header.definitions.size(), c.is_kept ? 2U : 1U) << c.text;
    EXPECT_EQ(header.definitions.back().name, "A");
  }
  EXPECT_EQ(labels(parse("/* " + op_with(""))), "unclosed-comment");
}

TEST(GeParser, SkipsWhatThePreprocessorWould) {
  const ParsedHeader header = parse(R"h(
#define REG_OP(x) \
  REG_OP(B)
// REG_OP(C) \
   REG_OP(D)
const char* text = "REG_OP(E)";
#if 0  // don't
#ifdef X
#else
#endif
REG_OP(F)
#else
REG_OP(A).OP_END_FACTORY_REG(A)
#endif)h");
  EXPECT_EQ(labels(header), "");
  ASSERT_EQ(header.definitions.size(), 1U);
  EXPECT_EQ(header.definitions[0].name, "A");
}

TEST(GeParser, TakesTheCommentJustBeforeADefinition) {
  const ParsedHeader header = parse(read_file(source_path("testdata/ge/old/demo_ops.h")));
  EXPECT_EQ(header.definitions.at(0).doc(),
            "@brief Multiplies by a factor and adds a bias.\n\n@par Inputs:\n@li x: the data.\n@li bias: added last, "
            "if connected.");
  EXPECT_EQ(header.definitions.at(0).brief(), "Multiplies by a factor and adds a bias.");
  EXPECT_EQ(header.definitions.at(2).doc(), "");
  EXPECT_EQ(parse("// Other.\n\n// One\n// two.\n" + op_with("")).definitions.at(0).brief(), "One two.");
  EXPECT_EQ(parse("int x;  // Of x.\n" + op_with("")).definitions.at(0).doc(), "");
}

TEST(GeParser, LineEndsAndAByteOrderMarkChangeNothing) {
  const std::string clean = read_file(source_path("testdata/ge/new/demo_ops.h"));
  for (const std::string& variant :
       {replaced(clean, '\n', "\r\n"), replaced(clean, '\n', "\r"), "\xEF\xBB\xBF" + clean}) {
    EXPECT_EQ(keys(parse(variant)), keys(parse(clean)));
  }
}

TEST(GeParser, RefusesWhatIsPastItsLimits) {
  EXPECT_THROW(parse(std::string(kMaxHeaderBytes + 1, ' ')), Error);
  EXPECT_THROW(parse(std::string("R\0E\0G\0", 6)), Error);
  EXPECT_THROW(parse("REG_OP" + std::string(kMaxClauseTokens + 2, '(')), Error);
  EXPECT_NO_THROW(parse(op_with(replaced(std::string(kMaxClauses, '*'), '*', ".GRAPH(g)"))));
  EXPECT_THROW(parse(op_with(replaced(std::string(kMaxClauses + 1, '*'), '*', ".GRAPH(g)"))), Error);
  EXPECT_THROW(parse(replaced(std::string(10001, '*'), '*', "REG_OP() ")), Error);
}

TEST(GeParser, ACutHeaderNeverYieldsAPartialDefinition) {
  const std::string whole = read_file(source_path("testdata/ge/new/demo_ops.h"));
  const std::string all = keys(parse(whole));
  for (size_t length = 0; length < whole.size(); ++length) {
    ASSERT_TRUE(all.starts_with(keys(parse(whole.substr(0, length))))) << length;
  }
}

TEST(GeParser, LocatesEveryFindingInADamagedHeader) {
  const std::string whole = read_file(source_path("testdata/ge/new/demo_ops.h"));
  constexpr std::string_view kBytes = "(){},.\"'\\/*#:\n -0e\x80\xFF";
  std::mt19937 random(1);
  for (int round = 0; round < 500; ++round) {
    std::string text = whole;
    for (int i = 0; i < 8; ++i) text[random() % text.size()] = kBytes[random() % kBytes.size()];
    const ParsedHeader header = parse(text);
    EXPECT_LE(header.definitions.size(), 3U);
    for (const Diagnostic& found : header.diagnostics) {
      ASSERT_GE(std::min(found.where.line, found.where.column), 1) << text;
      ASSERT_LE(found.where.line, std::count(text.begin(), text.end(), '\n') + 1) << text;
    }
  }
}

TEST(GeCatalog, MergesCopiesAndKeepsDisagreements) {
  const Catalog both({source_path("testdata/ge")}, find_release(""));
  EXPECT_EQ(both.header_count(), 2U);
  EXPECT_EQ(both.find("Join").size(), 1U);
  EXPECT_EQ(both.find("Affine").size(), 2U);
  EXPECT_TRUE(both.find("affine").empty());
  EXPECT_EQ(both.diagnostics().back().diagnostic.rule->label, "ge.header.redefined");
  EXPECT_THROW(Catalog({source_path("cmake")}, find_release("")), Error);
}

TEST(GeCatalog, BuiltInSignaturesAreThoseOfThePoolingHeader) {
  const std::string path = shared_path("seeds/002_02dabf97e80d9a93.txt");
  if (!std::filesystem::exists(path)) GTEST_SKIP() << "no " << path;
  const Catalog header({path}, find_release(""));
  std::vector<Definition> builtin = builtin_definitions();
  std::sort(builtin.begin(), builtin.end(), [](const Definition& a, const Definition& b) { return a.name < b.name; });
  EXPECT_EQ(header.definitions().size(), 16U);
  const std::vector<Change> changes = compare(header.definitions(), builtin);
  EXPECT_EQ(changes.size(), 3U);
  for (const Change& change : changes)
    EXPECT_TRUE(change.message.ends_with("argmax gains DT_UINT16")) << change.message;
}

// MSCONV_GE_HEADERS names a folder that has, under each tag's name, the headers of that Graph Engine release.
TEST(GeCatalog, AgreesWithThePreprocessorOnShippedHeaders) {
  const char* folder = std::getenv("MSCONV_GE_HEADERS");
  if (folder == nullptr || !std::filesystem::exists(shared_path("corpus/ge-signatures"))) {
    GTEST_SKIP() << "needs MSCONV_GE_HEADERS and the recorded signatures";
  }
  for (const std::string tag : {"v0.1.0-alpha", "v1.5.1", "v2.4.0"}) {
    const Catalog catalog({fmt::format("{}/{}", folder, tag)}, find_release(tag));
    EXPECT_NO_THROW(catalog.require_no_errors());
    std::vector<std::string> rows;
    for (const Definition& op : catalog.definitions()) rows.push_back(row(op));
    std::sort(rows.begin(), rows.end());
    std::string table;
    for (const std::string& line : rows) table += line;
    EXPECT_TRUE(table == read_file(shared_path("corpus/ge-signatures/" + tag + ".tsv"))) << tag;
  }
}

std::string changes_between(std::string_view older, std::string_view newer) {
  std::string text;
  for (const Change& change : compare(parse(op_with(older)).definitions, parse(op_with(newer)).definitions)) {
    text += fmt::format("{}{} {} {}{}", text.empty() ? "" : ", ", change.subject, change.name, change.kind,
                        change.is_breaking ? "!" : "");
  }
  return text;
}

TEST(GeDiff, MarksEachChangeAndIgnoresRespellings) {
  struct Case {
    std::string_view older, newer, changes;  // "!" marks a breaking one.
  };
  constexpr std::string_view kOne = ".INPUT(x, DT_INT8)";
  constexpr std::string_view kTied = R"(.INPUT(x, "T").OUTPUT(y, "T").DATATYPE(T, DT_INT8))";
  for (const Case& c : std::initializer_list<Case>{
           {".INPUT(x, TensorType({DT_FLOAT32, DT_INT64, DT_INT32}))",
            ".INPUT(x, TensorType({IndexNumberType, DT_FLAOT))", ""},
           {".ATTR(a, Float, 0.1).ATTR(b, Bool, 0).ATTR(c, Int, 2)",
            ".ATTR(a, Float, 1e-1f).ATTR(b, Bool, false).ATTR(c, Int, DT_INT8)", ""},
           {".INPUT(x, DT_INT8).ATTR(a, Float, 1)", ".ATTR(a, Float, 1.0).INPUT(x, DT_INT8)", ""},
           {kTied, R"(.INPUT(x, "U").OUTPUT(y, "U").DATATYPE(U, DT_INT8))", ""},
           {kOne, "", "input x removed!"},
           {"", kOne, "input x added!"},
           {kOne, ".INPUT(x, DT_INT8).OPTIONAL_INPUT(b, DT_INT8)", "input b added"},
           {kOne, ".OPTIONAL_INPUT(b, DT_INT8).INPUT(x, DT_INT8)", "input b added!"},
           {kOne, ".INPUT(x, DT_INT8).OUTPUT(y, DT_INT8).GRAPH(g)", "output y added!, subgraph g added!"},
           {kOne, ".INPUT(z, DT_INT8)", "input x renamed!"},
           {kOne, ".OPTIONAL_INPUT(x, DT_INT8)", "input x kind"},
           {".OPTIONAL_INPUT(x, DT_INT8)", kOne, "input x kind!"},
           {kOne, ".INPUT(x, DT_BOOL)", "input x types-removed!, input x types-added"},
           {".GRAPH(f).GRAPH(g)", ".GRAPH(g).GRAPH(f)", "subgraph f moved!, subgraph g moved!"},
           {".INPUT(x, DT_INT8).OUTPUT(y, DT_INT8)", kTied, "output y tied!"},
           {kTied, ".INPUT(x, DT_INT8).OUTPUT(y, DT_INT8)", "output y untied"},
           {"", ".ATTR(a, Int, 1).REQUIRED_ATTR(b, Int)", "attr a added, attr b added!"},
           {".ATTR(a, Int, 1)", "", "attr a removed!"},
           {".ATTR(a, Int, 1)", ".ATTR(a, Int, 2)", "attr a default!"},
           {".ATTR(a, Int, 1)", ".ATTR(a, Float, 1)", "attr a type!"},
           {".ATTR(a, Int, 1)", ".REQUIRED_ATTR(a, Int)", "attr a kind!"},
           {".REQUIRED_ATTR(a, Int)", ".ATTR(a, Int, 1)", "attr a kind"},
       }) {
    EXPECT_EQ(changes_between(c.older, c.newer), c.changes) << c.older << " to " << c.newer;
  }
}

TEST(GeDiff, SeesANamedSetGrowUnderUnchangedText) {
  const std::string text = op_with(".INPUT(x, TensorType::FLOAT())");
  const std::vector<Change> changes = compare(parse(text, "1.1.0").definitions, parse(text, "1.2.0").definitions);
  ASSERT_EQ(changes.size(), 1U);
  EXPECT_EQ(changes[0].message, "input x gains DT_BF16");
}

}  // namespace
}  // namespace msconv::ge
