// The only file that includes CLI11, which is slow to compile.
#include "apps/common/command.h"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <algorithm>
#include <csignal>
#include <cstdio>
#include <new>
#include <utility>

#include "apps/common/outline.h"
#include "apps/common/terminal.h"
#include "libconvert/ir/diagnostic.h"

namespace app {
namespace {

using msconv::Error;

constexpr const char* kExitStatusHelp =
    "\nExit status: 0 valid, equal or pass; 1 invalid, different or fail;\n"
    "             2 the job could not be done; 3 undecided.";

std::vector<CommandInfo>& commands() {
  static std::vector<CommandInfo> registered;
  return registered;
}

std::string footer(const std::vector<std::string>& examples) {
  return "Examples:\n  " + joined(examples, "\n  ") + "\n" + kExitStatusHelp;
}

void accept_values(const Argument& argument, const std::vector<std::string>& values) {
  const std::string name = argument.names.substr(argument.names.rfind(',') + 1);
  if (values.size() > 1 && !argument.is_repeatable) throw Error(name + ": may be given only once");
  for (const std::string& value : values) {
    try {
      if (value.empty()) throw Error("the value is empty");
      argument.accept(value);
    } catch (const Error& error) {
      throw Error(name + ": " + error.what());
    }
  }
}

// A long --help lists a command's own flags first, and then those that many commands share, by topic.
struct Topic {
  const char* heading;
  std::string_view flags;
};

constexpr size_t kMostFlagsUnsorted = 12;
constexpr Topic kTopics[] = {
    {"Runners", " --timeout --precision-mode --om --runner-model "},
    {"Inputs", " --inputs --data --range --seed --repeat --shape --dim "},
    {"Rules", " --ms-version --target --accuracy --ge-ops --ge-version "},
    {"Resources", " --threads --jobs --max-memory --shard "},
    {"Reports", " --json --junit --csv --markdown --html -v,--verbose "},
};

const Topic* topic_of(const Argument& argument) {
  const auto has_it = [&](const Topic& topic) {
    return topic.flags.find(" " + argument.names + " ") != std::string_view::npos;
  };
  const Topic* found = std::find_if(std::begin(kTopics), std::end(kTopics), has_it);
  return found == std::end(kTopics) ? nullptr : found;
}

CLI::Option* add_argument(CLI::App& parser, const Argument& argument) {
  if (!is_positional(argument) && argument.value_name.empty()) {
    return parser.add_flag_callback(argument.names, [argument] { argument.accept(""); }, argument.help);
  }
  const auto accept = [argument](const CLI::results_t& values) {
    accept_values(argument, values);
    return true;
  };
  CLI::Option* option = parser.add_option(argument.names, accept, argument.help);
  option->type_name(argument.value_name)->required(argument.is_required)->take_all();
  if (is_positional(argument) && argument.is_repeatable) option->expected(1, -1)->allow_extra_args();
  return option;
}

void add_arguments(CLI::App& parser, const std::vector<Argument>& arguments) {
  const bool is_long = arguments.size() > kMostFlagsUnsorted;
  for (const Argument& argument : arguments) {
    if (!is_long || topic_of(argument) == nullptr) add_argument(parser, argument);
  }
  for (const Topic& topic : kTopics) {
    for (const Argument& argument : arguments) {
      if (is_long && topic_of(argument) == &topic) add_argument(parser, argument)->group(topic.heading);
    }
  }
}

// The commands that follow the words of `group`, such as "golden"; for none, the outermost ones.
std::vector<const CommandInfo*> members_of(const std::string& group) {
  std::vector<const CommandInfo*> members;
  for (const CommandInfo& info : commands()) {
    const size_t space = info.name.rfind(' ');
    if ((space == std::string::npos ? "" : info.name.substr(0, space)) == group) members.push_back(&info);
  }
  return members;
}

std::string last_word(const std::string& name) { return name.substr(name.rfind(' ') + 1); }

// Adds the members of a group to its parser, and returns the one that `word` names, or null.
const CommandInfo* add_members(CLI::App& parser, const std::string& group, const std::string& word) {
  const CommandInfo* named = nullptr;
  std::vector<std::string> examples;
  for (const CommandInfo* info : members_of(group)) {
    if (!info->examples.empty()) examples.push_back(info->examples.front());
    parser.add_subcommand(last_word(info->name), info->summary)->footer(footer(info->examples));
    if (last_word(info->name) == word) named = info;
  }
  parser.require_subcommand(0, 1)->footer(footer(examples));
  return named;
}

std::string no_such_command(const std::string& group, const char* word) {
  std::string found = word != nullptr ? "'" + std::string(word) + "' is not a command" : "a command is needed";
  if (word != nullptr && word[0] == '-') found += ", and flags go after the command";
  std::vector<std::string> names;
  for (const CommandInfo* info : members_of(group)) names.push_back(info->name);
  return found + "; the commands are " + joined(names, ", ");
}

std::vector<Outline> outline_members(const std::string& program, const std::string& group) {
  std::vector<Outline> outlines;
  for (const CommandInfo* info : members_of(group)) {
    Arguments arguments;
    if (info->create != nullptr) info->create()->declare(arguments);
    outlines.push_back({program + " " + info->name, info->summary, info->examples, arguments.all(),
                        outline_members(program, info->name)});
    for (Argument& argument : outlines.back().arguments) argument.accept = nullptr;  // Its command is gone.
  }
  return outlines;
}

std::string generated(const std::string& kind, const Outline& program) {
  if (kind == "man") return man_page(program, MSVERIFY_VERSION);
  if (kind == "bash") return bash_completion(program);
  return kind == "zsh" ? zsh_completion(program) : fish_completion(program);
}

// Returns the command to run, or null if the command line asked only about the program itself.
std::unique_ptr<Command> parse(const std::string& name, const std::string& summary, int argc, const char* const* argv) {
  CLI::App parser(summary, name);
  parser.set_version_flag("--version", name + " " + MSVERIFY_VERSION);
  parser.get_formatter()->column_width(32);
  std::string kind;
  Arguments own;
  add_argument(parser, own.choice("--generate", {"man", "bash", "zsh", "fish"},
                                  "Print the man page, or the completions for a shell", kind));

  std::sort(commands().begin(), commands().end(), [](const auto& a, const auto& b) { return a.name < b.name; });
  std::unique_ptr<Command> chosen;
  CLI::App* innermost = &parser;
  std::string group;
  std::string hint = "; see '" + name + " --help'";
  for (int position = 1; !chosen; ++position) {
    const std::string word = position < argc ? argv[position] : "";
    const CommandInfo* named = add_members(*innermost, group, word);
    if (named == nullptr) {
      const bool is_own_flag = word == "--version" || word.substr(0, word.find('=')) == "--generate";
      if (word == "-h" || word == "--help" || (group.empty() && is_own_flag)) break;
      throw Error(no_such_command(group, position < argc ? argv[position] : nullptr).append(hint));
    }
    innermost = innermost->get_subcommand(word);
    group = named->name;
    hint.insert(hint.rfind(' '), " " + word);
    if (named->create != nullptr) chosen = named->create();
  }
  if (chosen) {
    Arguments arguments;
    chosen->declare(arguments);
    add_arguments(*innermost, arguments.all());
  }
  try {
    parser.parse(argc, argv);
    if (!kind.empty()) print_verbatim(generated(kind, {name, summary, {}, own.all(), outline_members(name, "")}));
    return chosen;
  } catch (const CLI::CallForHelp&) {
    print(parser.help());
  } catch (const CLI::CallForVersion& version) {
    print(version.what() + std::string("\n"));
  } catch (const CLI::ExtrasError&) {  // Its own message lists them backwards.
    throw Error("not expected here: " + joined(parser.remaining(true), " ") + hint);
  } catch (const CLI::ParseError& error) {
    throw Error(error.what() + hint);
  }
  return nullptr;
}

ExitStatus run_and_report(const std::string& name, const std::string& summary, int argc, const char* const* argv) {
  try {
    const std::unique_ptr<Command> command = parse(name, summary, argc, argv);
    const ExitStatus status = command ? command->run() : ExitStatus::Success;
    finish_output();
    return status;
  } catch (const msconv::InvalidGraph& invalid) {
    log_line(invalid.what());
    return ExitStatus::Negative;
  } catch (const Error& error) {
    log_line(name + ": error: " + error.what());
  } catch (const std::bad_alloc&) {
    log_line(name + ": error: out of memory");
  } catch (const std::exception& error) {
    log_line(name + ": internal error: " + error.what());
  }
  return ExitStatus::Trouble;
}

}  // namespace

Argument& Argument::required() {
  is_required = true;
  return *this;
}

Argument& Argument::repeatable() {
  is_repeatable = true;
  return *this;
}

void Arguments::positional(std::string name, std::string help, std::string& value) {
  option(std::move(name), "", std::move(help), value).required();
}

void Arguments::positionals(std::string name, std::string help, std::vector<std::string>& values) {
  const auto append = [&values](const std::string& text) { values.push_back(text); };
  option(std::move(name), "", std::move(help), append).required().repeatable();
}

Argument& Arguments::option(std::string names, std::string value_name, std::string help, Argument::Accept accept) {
  arguments_.push_back({std::move(names), std::move(value_name), std::move(help), std::move(accept)});
  return arguments_.back();
}

Argument& Arguments::option(std::string names, std::string value_name, std::string help, std::string& value) {
  const auto store = [&value](const std::string& text) { value = text; };
  return option(std::move(names), std::move(value_name), std::move(help), store);
}

Argument& Arguments::choice(std::string names, std::vector<std::string> choices, std::string help, std::string& value) {
  std::string value_name = joined(choices, "|");
  const auto store = [&value, allowed = std::move(choices)](const std::string& text) {
    if (std::find(allowed.begin(), allowed.end(), text) == allowed.end()) {
      throw Error("'" + text + "' is not one of " + joined(allowed, ", "));
    }
    value = text;
  };
  return option(std::move(names), std::move(value_name), std::move(help), store);
}

void Arguments::flag(std::string names, std::string help, bool& value) {
  option(std::move(names), "", std::move(help), [&value](const std::string&) { value = true; });
}

void register_command(CommandInfo info) { commands().push_back(std::move(info)); }

int run_program(std::string_view name, std::string_view summary, int argc, const char* const* argv) noexcept {
  std::signal(SIGXFSZ, SIG_IGN);  // A write past `ulimit -f` then fails like one to a full disk.
  try {
    return static_cast<int>(run_and_report(std::string(name), std::string(summary), argc, argv));
  } catch (...) {
    std::fputs("internal error\n", stderr);
    return static_cast<int>(ExitStatus::Trouble);
  }
}

}  // namespace app
