// The reports that a command can write, each to the path of its flag. "-" is stdout, and silences the text.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "apps/common/command.h"

namespace app {

class ReportFiles {
 public:
  // Declares --json, --junit, --csv and --markdown.
  void declare(Arguments& arguments);

  // A path that cannot be written, or that another report has, is refused while the command line is parsed.
  void declare(Arguments& arguments, const std::string& flag, const std::string& help);

  bool is_wanted() const { return !wanted_.empty(); }
  bool is_wanted(std::string_view flag) const;
  bool silences_text() const;
  std::vector<std::string> paths() const;

  // Writes what `text_for` gives for each flag that was used. Throws Error only after it has tried them all.
  void write(const std::function<std::string(std::string_view flag)>& text_for) const;

  void withdraw(std::string_view flag);  // Nothing is written for it.

 private:
  struct Wanted {
    std::string flag;
    std::string path;
  };

  void accept(const std::string& flag, const std::string& path);

  std::vector<Wanted> wanted_;
};

// For a report to say how a case is repeated: this program with these arguments, quoted for a shell.
std::string own_command(const std::vector<std::string>& words);
std::string as_positional(const std::string& path);  // So that it cannot be taken for a flag.

}  // namespace app
