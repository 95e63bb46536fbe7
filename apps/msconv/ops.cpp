#include <fmt/core.h>

#include <algorithm>

#include "apps/common/options.h"
#include "apps/common/terminal.h"
#include "libconvert/ge/binding.h"
#include "libconvert/ge/catalog.h"
#include "libconvert/ge/spelling.h"
#include "libconvert/ir/diagnostic.h"
#include "libconvert/support/text.h"

namespace app {
namespace {

using msconv::counted;
namespace ge = msconv::ge;
using msconv::Json;
using msconv::printable;
using msconv::Severity;

template <typename Names>
Json names_json(const Names& names) {
  return Json::Array(names.begin(), names.end());
}

Json ports_json(const std::vector<ge::Port>& ports, bool has_types) {
  Json::Array list;
  for (const ge::Port& port : ports) {
    Json& entry = list.emplace_back(Json::Object{{"name", port.name}, {"kind", name_of(port.kind)}});
    if (!has_types) continue;
    entry.set("dtypes", names_json(ge::type_names(port.types.allowed)));
    if (!port.types.unknown.empty()) entry.set("unknown_dtypes", names_json(port.types.unknown));
    if (!port.types.variable.empty()) entry.set("variable", port.types.variable);
    entry.set("written", port.types.written);
  }
  return list;
}

Json definition_json(const ge::Definition& definition) {
  Json::Array attrs;
  for (const ge::Attribute& attr : definition.attrs) {
    Json& entry = attrs.emplace_back(Json::Object{
        {"name", attr.name}, {"type", attr.type}, {"required", attr.is_required}, {"default", attr.default_value}});
    if (!attr.is_required) entry.set("written", attr.written_default);
  }
  Json entry = Json::Object{{"name", definition.name},
                            {"header", definition.header()},
                            {"path", definition.path},
                            {"line", definition.where.line}};
  entry.set("inputs", ports_json(definition.inputs, true));
  entry.set("outputs", ports_json(definition.outputs, true));
  entry.set("subgraphs", ports_json(definition.subgraphs, false));
  entry.set("attrs", std::move(attrs));
  entry.set("brief", definition.brief());
  entry.set("doc", definition.doc());
  return entry;
}

Json diagnostic_json(const ge::HeaderDiagnostic& found) {
  const msconv::Diagnostic& diagnostic = found.diagnostic;
  return Json::Object{{"rule", diagnostic.rule->label}, {"severity", name_of(diagnostic.severity)},
                      {"message", diagnostic.message},  {"path", found.path},
                      {"line", diagnostic.where.line},  {"column", diagnostic.where.column},
                      {"op", diagnostic.node}};
}

void print_line(const ge::Definition& definition) {
  print(definition.name, Colour::Bold);
  print(fmt::format("({}) -> ({})  {}:{}\n", ge::port_names(definition.inputs), ge::port_names(definition.outputs),
                    printable(definition.header()), definition.where.line));
}

void print_row(std::string_view role, std::string_view name, std::string_view kind, std::string_view detail) {
  std::string row = fmt::format("  {:<8} {:<20} {:<8}  {}", role, name, kind, detail);
  row.resize(row.find_last_not_of(' ') + 1);
  print(row + "\n");
}

std::string types_text(const ge::PortTypes& types) {
  const std::string names = types.allowed.any() ? to_string(types) : "any type";
  return types.variable.empty() ? names : types.variable + ": " + names;
}

void print_whole(const ge::Definition& definition) {
  print(definition.name, Colour::Bold);
  print(fmt::format("  {}:{}\n", printable(definition.path), definition.where.line));
  for (const ge::Port& port : definition.inputs)
    print_row("input", port.name, name_of(port.kind), types_text(port.types));
  for (const ge::Port& port : definition.outputs)
    print_row("output", port.name, name_of(port.kind), types_text(port.types));
  for (const ge::Port& port : definition.subgraphs) print_row("subgraph", port.name, name_of(port.kind), "");
  for (const ge::Attribute& attr : definition.attrs) {
    print_row("attr", attr.name, attr.is_required ? "required" : "optional",
              attr.is_required ? attr.type : attr.type + " = " + attr.default_text());
  }
  const std::string doc = definition.doc();
  print(doc.empty() ? "\n" : "\n" + doc + "\n\n");
}

class Ops : public Command {
  void declare(Arguments& arguments) override {
    arguments.positionals("HEADER_OR_DIR", "Headers with REG_OP definitions, or directories of them", paths_);
    const auto add_name = [this](const std::string& name) {
      names_.push_back(name.substr(name.starts_with("ge.") ? 3 : 0));
    };
    arguments.option("--op", "NAME", "Show this operator in full, with its comment", add_name).repeatable();
    add_ge_version_option(arguments, "--ge-version", "the headers", release_);
    json_.declare(arguments);
  }

  ExitStatus run() override {
    const ge::Catalog catalog(paths_, *release_);
    for (const std::string& name : names_) {
      if (!catalog.find(name).empty()) continue;
      catalog.require_no_errors();
      throw msconv::Error(
          fmt::format("the headers do not define {}{}", name, ge::suggestion(name, catalog.definitions())));
    }
    if (json_.is_wanted()) json_.write(report(catalog));
    if (!json_.silences_text()) print_text(catalog);
    return count(catalog, Severity::Error) == 0 ? ExitStatus::Success : ExitStatus::Negative;
  }

  bool is_chosen(const std::string& name) const {
    return names_.empty() || std::find(names_.begin(), names_.end(), name) != names_.end();
  }

  bool is_shown(const ge::HeaderDiagnostic& found) const {
    return found.diagnostic.severity == Severity::Error || is_chosen(found.diagnostic.node);
  }

  static size_t count(const ge::Catalog& catalog, Severity severity) {
    return static_cast<size_t>(
        std::count_if(catalog.diagnostics().begin(), catalog.diagnostics().end(),
                      [&](const ge::HeaderDiagnostic& found) { return found.diagnostic.severity == severity; }));
  }

  Json report(const ge::Catalog& catalog) const {
    Json::Array ops;
    for (const ge::Definition& definition : catalog.definitions()) {
      if (is_chosen(definition.name)) ops.push_back(definition_json(definition));
    }
    Json::Array diagnostics;
    for (const ge::HeaderDiagnostic& found : catalog.diagnostics()) {
      if (is_shown(found)) diagnostics.push_back(diagnostic_json(found));
    }
    Json whole = Json::Object{{"type_sets", release_->name}, {"headers", catalog.header_count()}};
    whole.set("ops", std::move(ops));
    whole.set("diagnostics", std::move(diagnostics));
    return whole;
  }

  void print_text(const ge::Catalog& catalog) const {
    for (const ge::Definition& definition : catalog.definitions()) {
      if (is_chosen(definition.name)) (names_.empty() ? print_line : print_whole)(definition);
    }
    for (const ge::HeaderDiagnostic& found : catalog.diagnostics()) {
      const bool is_noise = found.diagnostic.severity == Severity::Note && names_.empty();
      if (is_shown(found) && !is_noise) log_line(to_string(found.diagnostic, found.path));
    }
    if (!names_.empty()) return;
    print(fmt::format("{} in {}; {}, {}\n", counted(catalog.definitions().size(), "definition"),
                      counted(catalog.header_count(), "header"), counted(count(catalog, Severity::Error), "error"),
                      counted(count(catalog, Severity::Warning), "warning")));
  }

  std::vector<std::string> paths_;
  std::vector<std::string> names_;
  const ge::Release* release_ = &ge::find_release("");
  JsonOutput json_;
};

const Subcommand<Ops> kOps("ops", "List or show the GE operators that headers define",
                           {"msconv ops inc/ops", "msconv ops inc/ops --op MaxPool",
                            "msconv ops nn_pooling_ops.h --ge-version 1.1.0 --json ops.json"});

}  // namespace
}  // namespace app
