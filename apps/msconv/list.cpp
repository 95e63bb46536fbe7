#include <fmt/core.h>

#include <string>
#include <string_view>

#include "apps/common/command.h"
#include "apps/common/terminal.h"
#include "libconvert/ops/op.h"
#include "libconvert/profiles/profile.h"

namespace app {
namespace {

using namespace msconv;

// Keeps a sentence inside its cell, and keeps a formula's signs from being read as markup.
std::string cell(std::string_view text) {
  std::string escaped;
  bool is_code = false;
  for (const char letter : text) {
    if (letter == '`') is_code = !is_code;
    if (letter == '|' || (!is_code && (letter == '*' || letter == '<'))) escaped += '\\';
    escaped += letter;
  }
  return escaped;
}

std::string names_of(const OpDef& op) {
  std::string names = fmt::format("`{}`", op.name);
  for (const std::string_view alias : op.aliases) names += fmt::format(", `{}`", alias);
  return names;
}

std::string inputs_of(const OpDef& op) {
  std::string text = std::to_string(op.inputs.least);
  if (op.inputs.most == Arity::kAny) {
    text += " or more";
  } else if (op.inputs.most != op.inputs.least) {
    text += fmt::format(" to {}", op.inputs.most);
  }
  for (const Setting& setting : op.settings) text += fmt::format("; `{}` at {}", setting.attr, setting.position);
  return text;
}

std::string_view kind_of(const OpDef& op) {
  if (!op.not_runnable.empty()) return "not run";
  return op.is_primitive ? "primitive" : "composite";
}

std::string operators_page() {
  std::string page = R"(# Operators

`msconv list operators` prints this page, and `scripts/update-docs` stores it.

A primitive has a reference kernel. A composite expands to primitives. Under Inputs, "`axis` at 1" is a setting that may
be an attribute, or a constant input at that position. Since is the MindSpore release that added the operator, where an
earlier one lacks it.
)";
  std::string_view family;
  for (const ListedOp& listed : all_ops()) {
    const OpDef& op = *listed.def;
    if (listed.family != family) {
      family = listed.family;
      page += fmt::format("\n## {}\n\n| Operator | Kind | Inputs | Since | Meaning |\n|---|---|---|---|---|\n", family);
    }
    const Profile* since = release_that_adds(op.name, all_releases().front());
    const std::string why_not_run = op.not_runnable.empty() ? "" : fmt::format(" Not run: {}.", op.not_runnable);
    page += fmt::format("| {} | {} | {} | {} | {}{} |\n", names_of(op), kind_of(op), inputs_of(op),
                        since != nullptr ? since->name : "", cell(op.summary), cell(why_not_run));
  }
  return page;
}

std::string rules_page() {
  std::string page = R"(# Rules

`msconv list rules` prints this page, and `scripts/update-docs` stores it.

Every error, warning and note ends with one of these labels, which stay the same between versions. The basis says what
the rule rests on: the file format, mathematics, a MindSpore release or a chip.

| Label | Basis | Rule |
|---|---|---|
)";
  for (const Rule* rule : all_rules()) {
    page += fmt::format("| `{}` | {} | {} |\n", rule->label, name_of(rule->basis), cell(rule->summary));
  }
  return page;
}

class List : public Command {
 public:
  void declare(Arguments& arguments) override { arguments.positional("TABLE", "operators or rules", table_); }

  ExitStatus run() override {
    if (table_ != "operators" && table_ != "rules") {
      throw Error(fmt::format("there is no table '{}'; choose operators or rules", printable(table_)));
    }
    print_verbatim(table_ == "operators" ? operators_page() : rules_page());
    return ExitStatus::Success;
  }

 private:
  std::string table_;
};

const Subcommand<List> kList("list", "Print every operator, or every rule, as a Markdown table",
                             {
                                 "msconv list operators",
                                 "msconv list rules | grep sparse",
                             });

}  // namespace
}  // namespace app
