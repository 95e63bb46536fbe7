// What a command did, case by case, in the terms that CI systems and pull requests share. All text is as it came.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace msconv::report {

enum class Outcome { Pass, Undecided, Fail, Error };  // From the mildest to the gravest.

inline constexpr std::array kOutcomes{Outcome::Pass, Outcome::Fail, Outcome::Undecided, Outcome::Error};

std::string_view name_of(Outcome outcome);

struct Entry {
  std::string name;     // The file, or the case of a golden file.
  std::string variant;  // What tells it from other entries of that name and group, as in "seed 3".
  std::string group;    // The runner, if there is one.
  Outcome outcome = Outcome::Error;
  std::optional<double> ratio;  // The worst error over its bound.
  double seconds = 0;
  std::string cause;  // One line.
  std::string pattern;
  std::vector<std::string> lines;  // What the terminal shows of it.
  std::string repeat;              // A shell command.

  std::string title() const { return variant.empty() ? name : name + ", " + variant; }
};

struct Summary {
  std::string command;  // As in "msverify compare".
  Outcome outcome = Outcome::Error;
  std::vector<std::string> remarks;  // On the whole run.
  std::vector<Entry> entries;

  size_t count(Outcome wanted) const;
  std::string headline() const;  // "3 cases: 2 pass, 1 fail"

  // The positions of the entries: fails, then errors, undecided ones and passes, each with the worst ratio first.
  std::vector<size_t> by_urgency() const;
};

std::string ratio_text(std::optional<double> ratio);  // Empty if there is none.

std::string to_junit(const Summary& summary);

// At most the 65,536 characters of a pull request's comment on GitHub.
std::string to_markdown(const Summary& summary);

std::string csv_row(const std::vector<std::string>& fields);

}  // namespace msconv::report
