// What a program's commands declare, and the man page and shell completions that are written from it.
#pragma once

#include <string>
#include <vector>

#include "apps/common/command.h"

namespace app {

// A program, a group of commands, or a command.
struct Outline {
  std::string words;  // "msverify golden record"
  std::string summary;
  std::vector<std::string> examples;
  std::vector<Argument> arguments;  // Without their `accept`.
  std::vector<Outline> members;

  std::string name() const { return words.substr(words.rfind(' ') + 1); }

  // This outline and all below it, each before its members.
  std::vector<const Outline*> flattened() const;
};

inline bool is_positional(const Argument& argument) { return argument.names[0] != '-'; }

std::string joined(const std::vector<std::string>& items, const std::string& separator);

std::string man_page(const Outline& program, const std::string& version);

std::string bash_completion(const Outline& program);
std::string zsh_completion(const Outline& program);
std::string fish_completion(const Outline& program);

}  // namespace app
