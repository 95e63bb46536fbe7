#include "libconvert/ge/diff.h"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>

#include "apps/common/graph_files.h"
#include "apps/common/options.h"
#include "apps/common/terminal.h"
#include "apps/msconv/graph_changes.h"
#include "libconvert/ge/catalog.h"
#include "libconvert/ir/diagnostic.h"

namespace app {
namespace {

namespace ge = msconv::ge;
using msconv::Json;
using msconv::printable;

// A definition that could not be read would pass for a removed one, so errors stop the comparison.
ge::Catalog read_headers(const std::string& path, const ge::Release& release) {
  ge::Catalog catalog({path}, release);
  catalog.require_no_errors();
  return catalog;
}

Json side_json(const std::string& path, const ge::Catalog& catalog) {
  return Json::Object{
      {"path", path}, {"type_sets", catalog.release().name}, {"definitions", catalog.definitions().size()}};
}

Json changes_json(const std::vector<ge::Change>& changes) {
  Json::Array list;
  for (const ge::Change& change : changes) {
    list.emplace_back(Json::Object{{"op", change.op},
                                   {"subject", change.subject},
                                   {"name", change.name},
                                   {"change", change.kind},
                                   {"breaking", change.is_breaking},
                                   {"message", change.message}});
  }
  return list;
}

void print_changes(const std::vector<ge::Change>& changes) {
  if (changes.empty()) {
    print("equal\n", Colour::Green);
    return;
  }
  size_t breaking = 0;
  for (const ge::Change& change : changes) {
    if (change.is_breaking) ++breaking;
    print(change.is_breaking ? "breaking  " : "compatible", change.is_breaking ? Colour::Red : Colour::Green);
    print(fmt::format("  {}: {}\n", change.op, printable(change.message)));
  }
  print(fmt::format("different: {} breaking, {} compatible\n", breaking, changes.size() - breaking), Colour::Bold);
}

// Anything else, such as a pipe, a missing file or a damaged graph, is left to the reader that the other side chooses.
bool names_headers(const std::string& path) {
  std::error_code unreachable;
  return std::filesystem::is_directory(path, unreachable) || (path.ends_with(".h") && !names_graph_file(path));
}

Json side_json(const msconv::Graph& graph) { return Json::Object{{"path", graph.path}, {"nodes", graph.nodes.size()}}; }

class Diff : public Command {
  void declare(Arguments& arguments) override {
    arguments.positional("OLD", "A graph, a GE header, or a directory of headers", old_path_);
    arguments.positional("NEW", "The same, of the later release", new_path_);
    add_ge_version_option(arguments, "--old-ge-version", "OLD", old_release_);
    add_ge_version_option(arguments, "--new-ge-version", "NEW", new_release_);
    json_.declare(arguments);
    arguments.flag("-v,--verbose", "List every change between two graphs", verbose_);
  }

  ExitStatus run() override {
    if (!names_graph_file(old_path_) && !names_graph_file(new_path_)) return compare_headers();
    for (const std::string& path : {old_path_, new_path_}) {
      if (!names_headers(path)) continue;
      throw msconv::Error(path + ": this is no graph, and the other is one; give two graphs or two sets of GE headers");
    }
    return compare_graphs();
  }

  ExitStatus compare_graphs() const {
    const msconv::Graph older = read_for_comparing(old_path_, {});
    const msconv::Graph newer = read_for_comparing(new_path_, {});
    const std::vector<msconv::GraphChange> changes = msconv::diff_graphs(older, newer);
    json_.write(Json::Object{{"old", side_json(older)},
                             {"new", side_json(newer)},
                             {"equal", changes.empty()},
                             {"changes", msconv::changes_json(changes)}});
    if (!json_.silences_text()) print_graph_changes(changes, verbose_);
    return changes.empty() ? ExitStatus::Success : ExitStatus::Negative;
  }

  ExitStatus compare_headers() const {
    const ge::Catalog older = read_headers(old_path_, *old_release_);
    const ge::Catalog newer = read_headers(new_path_, *new_release_);
    const std::vector<ge::Change> changes = ge::compare(older.definitions(), newer.definitions());
    if (json_.is_wanted()) {
      const bool is_breaking =
          std::any_of(changes.begin(), changes.end(), [](const ge::Change& c) { return c.is_breaking; });
      json_.write(Json::Object{{"old", side_json(old_path_, older)},
                               {"new", side_json(new_path_, newer)},
                               {"equal", changes.empty()},
                               {"breaking", is_breaking},
                               {"changes", changes_json(changes)}});
    }
    if (!json_.silences_text()) print_changes(changes);
    return changes.empty() ? ExitStatus::Success : ExitStatus::Negative;
  }

  std::string old_path_;
  std::string new_path_;
  const ge::Release* old_release_ = &ge::find_release("");
  const ge::Release* new_release_ = &ge::find_release("");
  JsonOutput json_;
  bool verbose_ = false;
};

const Subcommand<Diff> kDiff("diff", "Show what changed between two graphs, or two sets of GE headers",
                             {"msconv diff old_kernel.json new_kernel.json", "msconv diff before.onnx after.onnx -v",
                              "msconv diff old/inc/ops new/inc/ops",
                              "msconv diff old/ops new/ops --old-ge-version 1.1.0 --new-ge-version 1.5.1 --json -"});

}  // namespace
}  // namespace app
