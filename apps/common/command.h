// A subcommand is a class in a file of its own, which registers itself:
//
//   class Count : public Command {
//     void declare(Arguments& arguments) override {
//       arguments.positionals("FILE", "Graph files or directories", files_);
//       add_load_options(arguments, load_);
//     }
//     ExitStatus run() override { ... }
//     ...
//   };
//   const Subcommand<Count> kCount("count", "Count the nodes of graphs", {"msconv count kernel.json"});
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "apps/common/exit_status.h"

namespace app {

struct Argument {
  // Called with each value, in order, while the command line is parsed. Throws msconv::Error to refuse one.
  using Accept = std::function<void(const std::string&)>;

  std::string names;       // "FILE" for a positional; "-o,--output" for an option or a flag.
  std::string value_name;  // As in "PATH"; empty for a flag or a positional.
  std::string help;
  Accept accept;
  bool is_required = false;
  bool is_repeatable = false;

  Argument& required();
  Argument& repeatable();
};

// The references passed here must live as long as the command. An empty value is always refused.
class Arguments {
 public:
  // Both are required; the second takes one or more.
  void positional(std::string name, std::string help, std::string& value);
  void positionals(std::string name, std::string help, std::vector<std::string>& values);

  Argument& option(std::string names, std::string value_name, std::string help, Argument::Accept accept);
  Argument& option(std::string names, std::string value_name, std::string help, std::string& value);
  Argument& choice(std::string names, std::vector<std::string> choices, std::string help, std::string& value);
  void flag(std::string names, std::string help, bool& value);

  const std::vector<Argument>& all() const { return arguments_; }

 private:
  std::vector<Argument> arguments_;
};

class Command {
 public:
  virtual ~Command() = default;
  virtual void declare(Arguments& arguments) = 0;
  // An escaping msconv::InvalidGraph is printed and exits 1; any other exception exits 2.
  virtual ExitStatus run() = 0;
};

struct CommandInfo {
  std::string name;  // "golden record" is a member of the group "golden", whose own `create` is null.
  std::string summary;
  std::vector<std::string> examples;  // Whole command lines, for --help.
  std::unique_ptr<Command> (*create)();
};

void register_command(CommandInfo info);

template <typename T>
struct Subcommand {
  Subcommand(std::string name, std::string summary, std::vector<std::string> examples) {
    register_command({std::move(name), std::move(summary), std::move(examples),
                      []() -> std::unique_ptr<Command> { return std::make_unique<T>(); }});
  }
};

// Parses the command line, runs the subcommand that it names, and returns the exit status.
int run_program(std::string_view name, std::string_view summary, int argc, const char* const* argv) noexcept;

}  // namespace app
