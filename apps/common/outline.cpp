#include "apps/common/outline.h"

#include <fmt/core.h>

#include <algorithm>
#include <string_view>

#include "libconvert/profiles/profile.h"
#include "libconvert/support/text.h"

namespace app {
namespace {

std::vector<std::string> pieces_of(const std::string& text, char separator) {
  std::vector<std::string> pieces(1);
  for (const char c : text) {
    if (c == separator) {
      pieces.emplace_back();
    } else {
      pieces.back() += c;
    }
  }
  return pieces;
}

std::string with_backslash_before(std::string_view special, const std::string& text) {
  std::string escaped;
  for (const char c : text) {
    if (special.find(c) != std::string_view::npos) escaped += '\\';
    escaped += c;
  }
  return escaped;
}

// The man page.

// The leading \& keeps a full stop from starting a request.
std::string roff(const std::string& text) {
  std::string escaped = "\\&";
  for (const char c : text) {
    escaped += c == '\\' ? "\\e" : c == '-' ? "\\-" : c == '\'' ? "\\(aq" : c == '|' ? "|\\:" : std::string(1, c);
  }
  return escaped;
}

std::string synopsis(const Outline& command) {
  std::string line = "\\fB" + roff(command.words) + "\\fR";
  for (const Argument& argument : command.arguments) {
    if (is_positional(argument)) {
      const std::string name = "\\fI" + roff(argument.names) + "\\fR" + (argument.is_repeatable ? "..." : "");
      line += argument.is_required ? " " + name : " [" + name + "]";
    } else if (argument.is_required) {
      line += fmt::format(R"( \fB{}\fR \fI{}\fR)", roff(pieces_of(argument.names, ',')[0]), roff(argument.value_name));
    }
  }
  return line + " [\\fIOPTION\\fR]...\n";
}

std::string man_entries(const Outline& command) {
  std::string text;
  for (const Argument& argument : command.arguments) {
    text += fmt::format(".TP\n\\f{}{}\\fR", is_positional(argument) ? 'I' : 'B',
                        roff(joined(pieces_of(argument.names, ','), ", ")));
    if (!argument.value_name.empty()) text += " \\fI" + roff(argument.value_name) + "\\fR";
    text += "\n" + roff(argument.help) + "\n";
  }
  return text;
}

std::string man_section(const Outline& command) {
  std::string text = fmt::format(".SS {}\n{}.PP\n{}.\n{}.PP\nExamples:\n", roff(command.words), synopsis(command),
                                 roff(command.summary), man_entries(command));
  for (const std::string& example : command.examples) text += ".RS\n" + roff(example) + "\n.RE\n";
  return text;
}

// Completions.

// What may follow an option, going by the name of its value: "text|dot|svg" lists words, and "N" is no file.
enum class Offer { Nothing, Words, Directories, Files };

Offer offer_for(const Argument& option) {
  constexpr std::string_view kNotFiles[]{"CASE",   "FORMAT",  "LIST", "MODE", "N", "NAME",
                                         "RUNNER", "SECONDS", "SIZE", "TYPE", "V", "X"};
  const std::string& value = option.value_name;
  if (value == "CHIP" || value.find('|') != std::string::npos || value == msconv::lower_case(value))
    return Offer::Words;
  if (value == "DIR") return Offer::Directories;
  const bool is_no_file = value.find_first_of("=:") != std::string::npos ||
                          std::count(std::begin(kNotFiles), std::end(kNotFiles), value) > 0;
  return is_no_file ? Offer::Nothing : Offer::Files;
}

std::string offered_words(const Argument& option) {
  if (option.value_name != "CHIP") return joined(pieces_of(option.value_name, '|'), " ");
  std::string chips;
  for (const msconv::Profile& chip : msconv::all_chips()) chips += chip.name + " ";
  return chips;
}

bool takes_files(const Outline& command) {
  return std::any_of(command.arguments.begin(), command.arguments.end(), is_positional);
}

std::string bash_reply(const Argument& option) {
  switch (offer_for(option)) {
    case Offer::Words:
      return "words='" + offered_words(option) + "'";
    case Offer::Directories:
      return "compopt -o dirnames";
    case Offer::Files:
      return "compopt -o default";
    case Offer::Nothing:
      break;
  }
  return ":";
}

std::string bash_case(const Outline& command) {
  std::string text = fmt::format("    '{} '*)\n      case $previous in\n", command.words);
  std::vector<std::string> flags{"--help"};
  for (const Argument& option : command.arguments) {
    if (is_positional(option)) continue;
    const std::vector<std::string> names = pieces_of(option.names, ',');
    flags.insert(flags.end(), names.begin(), names.end());
    if (!option.value_name.empty())
      text += fmt::format("        {}) {} ;;\n", joined(names, " | "), bash_reply(option));
  }
  std::string members;
  for (const Outline& member : command.members) members += member.name() + " ";
  return text + fmt::format("        *) if [[ $current == -* ]]; then words='{}'; else {}; fi ;;\n      esac ;;\n",
                            joined(flags, " "),
                            takes_files(command) ? "compopt -o default" : "words='" + members + "'");
}

std::string zsh_quoted(const std::string& text) { return "'" + joined(pieces_of(text, '\''), "'\\''") + "'"; }

std::string zsh_action(const Argument& option) {
  switch (offer_for(option)) {
    case Offer::Words:
      return "(" + offered_words(option) + ")";
    case Offer::Directories:
      return "_files -/";
    case Offer::Files:
      return "_files";
    case Offer::Nothing:
      break;
  }
  return " ";
}

std::string zsh_function_name(const Outline& command) { return "_" + joined(pieces_of(command.words, ' '), "_"); }

std::string zsh_function(const Outline& command) {
  const auto escaped = [](const std::string& text) { return with_backslash_before("\\[]:", text); };
  std::vector<std::string> specs{"'--help[Print help]'"};
  for (const Argument& option : command.arguments) {
    if (is_positional(option)) continue;
    for (const std::string& name : pieces_of(option.names, ',')) {
      const bool has_value = !option.value_name.empty();
      const std::string value = has_value ? ":" + escaped(option.value_name) + ":" + zsh_action(option) : "";
      specs.push_back(
          zsh_quoted(fmt::format("{}{}{}[{}]{}", option.is_repeatable ? "*" : "", name,
                                 has_value && name.starts_with("--") ? "=" : "", escaped(option.help), value)));
    }
  }
  if (takes_files(command)) specs.emplace_back("'*:file:_files'");
  if (command.members.empty()) {
    return fmt::format("{}() {{\n  _arguments \\\n    {}\n}}\n\n", zsh_function_name(command),
                       joined(specs, " \\\n    "));
  }

  std::string members;
  for (const Outline& member : command.members)
    members += "    " + zsh_quoted(member.name() + ":" + member.summary) + "\n";
  return fmt::format(R"({0}() {{
  local context state state_descr line
  local -A opt_args
  local -a members=(
{1}  )
  _arguments {2} '1: :->name' '*:: :->rest' && return
  case $state in
    name) _describe command members ;;
    rest) (( $+functions[{0}_$words[1]] )) && {0}_$words[1] ;;
  esac
}}

)",
                     zsh_function_name(command), members, joined(specs, " "));
}

std::string fish_quoted(const std::string& text) { return "'" + with_backslash_before("\\'", text) + "'"; }

std::string fish_value(const Argument& option) {
  if (option.value_name.empty()) return "";
  switch (offer_for(option)) {
    case Offer::Words:
      return " -x -a " + fish_quoted(offered_words(option));
    case Offer::Directories:
      return " -x -a '(__fish_complete_directories)'";
    case Offer::Files:
      return " -r -F";
    case Offer::Nothing:
      break;
  }
  return " -x";
}

std::string fish_lines(const std::string& program, const Outline& command) {
  // A group offers its members only as the very next word.
  const std::string start = fmt::format("complete -c {0} -n '__{0}_follows \"{1} {2}\"'", program, command.words,
                                        command.members.empty() ? "*" : "");
  std::string text = takes_files(command) ? start + " -F\n" : "";
  for (const Outline& member : command.members) {
    text += fmt::format("{} -a {} -d {}\n", start, member.name(), fish_quoted(member.summary));
  }
  for (const Argument& option : command.arguments) {
    if (is_positional(option)) continue;
    text += start;
    for (const std::string& name : pieces_of(option.names, ',')) {
      text += name.starts_with("--") ? " -l " + name.substr(2) : " -s " + name.substr(1);
    }
    text += fish_value(option) + " -d " + fish_quoted(option.help) + "\n";
  }
  return text;
}

}  // namespace

std::vector<const Outline*> Outline::flattened() const {
  std::vector<const Outline*> all{this};
  for (const Outline& member : members) {
    const std::vector<const Outline*> below = member.flattened();
    all.insert(all.end(), below.begin(), below.end());
  }
  return all;
}

std::string joined(const std::vector<std::string>& items, const std::string& separator) {
  std::string text;
  for (size_t i = 0; i < items.size(); ++i) text += (i == 0 ? "" : separator) + items[i];
  return text;
}

std::string man_page(const Outline& program, const std::string& version) {
  std::string commands;
  for (const Outline* command : program.flattened()) {
    if (command->members.empty()) commands += man_section(*command);
  }
  return fmt::format(R"(.TH {0} 1 "" "{1} {2}" "User Commands"
.nh
.ad l
.SH NAME
{1} \- {3}
.SH SYNOPSIS
\fB{1}\fR \fICOMMAND\fR [\fIARGUMENT\fR]...
.SH OPTIONS
.TP
\fB\-h, \-\-help\fR
Print help, also after a command
.TP
\fB\-\-version\fR
Print the version
{4}.SH COMMANDS
{5}.SH EXIT STATUS
.IP 0
Valid, equal or pass
.IP 1
Invalid, different or fail
.IP 2
The job could not be done
.IP 3
Undecided
.SH SEE ALSO
The manual, in \fIshare/doc/msverify\fR of the installation.
)",
                     msconv::upper_case(program.words), program.words, version, roff(program.summary),
                     man_entries(program), commands);
}

std::string bash_completion(const Outline& program) {
  // The first pattern that fits is taken, so members go before their group.
  const std::vector<const Outline*> commands = program.flattened();
  std::string cases;
  for (size_t i = commands.size(); i-- > 0;) cases += bash_case(*commands[i]);
  return fmt::format(R"sh(_{0}() {{
  local current=$2 previous=$3 words=
  # bash makes three words of --flag=value.
  [[ $previous != = ]] || previous=${{COMP_WORDS[COMP_CWORD - 2]}}
  case "{0} ${{COMP_WORDS[*]:1:COMP_CWORD-1}} " in
{1}  esac
  mapfile -t COMPREPLY < <(compgen -W "$words" -- "$current")
}}
complete -F _{0} {0}
)sh",
                     program.words, cases);
}

std::string zsh_completion(const Outline& program) {
  std::string text = "#compdef " + program.words + "\n\n";
  for (const Outline* command : program.flattened()) text += zsh_function(*command);
  return text + fmt::format(R"(# zsh loads this file from fpath as the function's body. It may also be sourced.
if [[ $funcstack[1] == _{0} ]]; then _{0} "$@"; else compdef _{0} {0}; fi
)",
                            program.words);
}

std::string fish_completion(const Outline& program) {
  std::string text = fmt::format(R"(function __{0}_follows --argument-names pattern
    set -l words (commandline -opc)
    set words[1] {0}
    string match -q -- $pattern "$words "
end

complete -c {0} -f -l help -d 'Print help'
complete -c {0} -f
)",
                                 program.words);
  for (const Outline* command : program.flattened()) text += fish_lines(program.words, *command);
  return text;
}

}  // namespace app
