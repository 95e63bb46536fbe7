#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <limits>

#include "apps/common/terminal.h"
#include "apps/msconv/graph_flags.h"
#include "apps/msconv/report.h"
#include "apps/msconv/self_check.h"
#include "libconvert/convert/extract.h"
#include "libconvert/convert/translate.h"
#include "libconvert/support/staging.h"
#include "libconvert/support/text.h"

namespace app {
namespace {

using namespace msconv;

struct OutputKind {
  std::string_view name;
  std::array<std::string_view, 2> endings;
  FileKind kind;
};

// An ending that holds another comes first.
constexpr std::array<OutputKind, 6> kOutputKinds{{
    {"mindir", {".mindir"}, {Format::MindIr, Encoding::Binary}},
    {"onnx", {".onnx"}, {Format::Onnx, Encoding::Binary}},
    {"ge", {".air"}, {Format::Ge, Encoding::Binary}},
    {"ge-text", {".txt", ".pbtxt"}, {Format::Ge, Encoding::Text}},
    {"ge-json", {".ge.json"}, {Format::Ge, Encoding::Json}},
    {"kernel", {".json", ".info"}, {Format::KernelJson, Encoding::Json}},
}};

class Convert : public Command {
 public:
  void declare(Arguments& arguments) override {
    std::vector<std::string> names;
    names.reserve(kOutputKinds.size());
    for (const OutputKind& kind : kOutputKinds) names.emplace_back(kind.name);
    arguments.positional("FILE", "A model, a graph kernel or an operator file", file_);
    arguments.option("-o,--output", "OUT", "The file to write: .mindir, .onnx, .air, .txt, .ge.json or .json", output_)
        .required();
    arguments.option("--to", "FORMAT", "The format, whatever OUT's ending: " + listed(names),
                     [this, names](const std::string& text) {
                       to_ = lower_case(text);
                       if (to_ == "air" || to_ == "json") to_ = to_ == "air" ? "ge" : "kernel";
                       if (std::find(names.begin(), names.end(), to_) == names.end())
                         throw Error(fmt::format("'{}' is not one of {}", text, listed(names)));
                     });
    arguments.flag("--no-verify", "Do not hold the result to the source", skips_verifying_);

    Arguments passed_on;
    passed_on.option("--extract", "FROM:TO",
                     "Only the part between these tensors or nodes; either side may be a list, or empty", extract_);
    passed_on.option("--seed", "N", "Seed of the inputs that verify the result",
                     [](const std::string& text) { parse_count(text, 0, std::numeric_limits<uint64_t>::max()); });
    flags_.declare(passed_on);
    for (const Argument& argument : passed_on.all()) {
      const auto accept_and_record = [this, argument](const std::string& text) {
        argument.accept(text);
        // These two say what the result is for, and the source is verified as it is.
        if (argument.names != "--ms-version" && argument.names != "--target")
          verifying_words_.push_back(argument.names + "=" + text);
      };
      arguments.option(argument.names, argument.value_name, argument.help, accept_and_record).is_repeatable =
          argument.is_repeatable;
    }
    json_.declare(arguments);
  }

  ExitStatus run() override {
    const OutputKind& kind = output_kind();
    const Dialect& dialect = dialect_of(kind.kind.format);
    const Staging staging(output_);
    show_progress("reading " + file_);
    LoadedGraph source = read_source(dialect);
    Target target = source.target;
    if (dialect.format == Format::MindIr) target.release = &find_release(flags_.load().ms_version);

    Graph graph;
    try {
      show_progress("converting " + file_);
      graph = translate(source, dialect, target);
    } catch (const InvalidGraph& blocked) {
      source.diagnostics = blocked.diagnostics;
    }
    log_diagnostics(source);
    Json report = file_report(source);
    report.set("to", kind.name).set("converted", false);
    if (has_errors(source.diagnostics)) {
      const auto count = std::count_if(source.diagnostics.begin(), source.diagnostics.end(),
                                       [](const Diagnostic& found) { return found.severity == Severity::Error; });
      say("BLOCKED", Colour::Red,
          fmt::format("{} has {} for {}; nothing was written", file_, counted(static_cast<size_t>(count), "blocker"),
                      name_of(dialect.format)));
      json_.write(report);
      return ExitStatus::Negative;
    }

    show_progress("writing " + output_);
    dialect.write(graph, target, kind.kind.encoding, staging.path());
    const std::string summary = fmt::format(
        "{} ({}, {}) to {} ({}{}, {})", file_, name_of(source.graph.format), counted(source.graph.nodes.size(), "node"),
        output_, name_of(dialect.format), dialect.format == Format::MindIr ? " for " + target.release->name : "",
        counted(graph.nodes.size(), "node"));
    report.set("nodes", graph.nodes.size());
    source = {};  // The verifier reads both for itself.
    graph = {};
    return conclude(staging, summary, std::move(report));
  }

 private:
  const OutputKind& output_kind() const {
    const std::string name = lower_case(output_);
    for (const OutputKind& kind : kOutputKinds) {
      const auto ends_so = [&](std::string_view ending) { return !ending.empty() && name.ends_with(ending); };
      if (to_.empty() ? std::any_of(kind.endings.begin(), kind.endings.end(), ends_so) : to_ == kind.name) return kind;
    }
    throw Error(output_ +
                ": the ending names no format; use .mindir, .onnx, .air, .txt, .ge.json or .json, or give --to");
  }

  // For MindIR, --ms-version names the release that is to read the result, and the source keeps its own.
  LoadedGraph read_source(const Dialect& dialect) {
    LoadOptions options = flags_.load();
    if (dialect.format == Format::MindIr) options.ms_version.clear();
    if (!options.ms_version.empty()) verifying_words_.push_back("--ms-version=" + options.ms_version);
    LoadedGraph source = read_graph(file_, options);
    if (extract_.empty()) {
      flags_.check(source);
    } else {
      check(source);
      extract(source, extract_);
    }
    return source;
  }

  ExitStatus conclude(const Staging& staging, const std::string& summary, Json report) {
    std::string verdict = "unverified";
    std::string detail = "not verified";
    if (!skips_verifying_) {
      show_progress("verifying " + output_);
      verifying_words_.insert(verifying_words_.end(), {"--against=" + file_, "--", staging.path()});
      Json checked = compare_with_msverify(verifying_words_);
      checked.set("path", output_);
      verdict = checked.at("verdict").as_string();
      detail = describe_case(checked);
      report.set("verification", std::move(checked));
    }
    const bool is_kept = verdict != "fail" && verdict != "error";
    if (is_kept) {
      staging.publish();
      report.set("converted", true).set("output", output_);
    } else {
      detail += "\nnothing was written; --no-verify keeps the result";
    }
    const Colour colour = verdict == "pass" ? Colour::Green : is_kept ? Colour::Yellow : Colour::Red;
    say(skips_verifying_ ? "WROTE" : upper_case(verdict), colour, printable(summary) + "\n" + detail);
    json_.write(report.set("verdict", verdict));
    if (verdict == "error") return ExitStatus::Trouble;
    if (verdict == "fail") return ExitStatus::Negative;
    return verdict == "undecided" ? ExitStatus::Undecided : ExitStatus::Success;
  }

  void say(const std::string& word, Colour colour, const std::string& text) const {
    if (json_.silences_text()) return;
    print(word, colour);
    print("  " + text + "\n");
  }

  std::string file_;
  std::string output_;
  std::string to_;
  std::string extract_;
  bool skips_verifying_ = false;
  std::vector<std::string> verifying_words_;
  GraphFlags flags_;
  JsonOutput json_;
};

const Subcommand<Convert> kConvert("convert", "Write a graph in another format, and verify the result against it",
                                   {"msconv convert model.mindir -o model.onnx",
                                    "msconv convert model.onnx -o model.mindir --ms-version 2.0.0 --dim batch=1",
                                    "msconv convert model.onnx -o head.onnx --extract /layer4/Relu_output_0:"});

}  // namespace
}  // namespace app
