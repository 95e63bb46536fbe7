// What `run` and `compare` share.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "apps/common/options.h"
#include "libverify/cases/case.h"
#include "libverify/report/text_report.h"

namespace app {

// The flags that set up a case.
class CaseFlags {
 public:
  void declare(Arguments& arguments);

  // Call once, after parsing. The thread limit holds for as long as this object lives.
  msverify::CaseOptions apply();

  // The words that give these settings again, apart from the seed.
  const std::vector<std::string>& words() const { return words_; }

 private:
  msverify::CaseOptions options_;
  std::vector<std::string> words_;
  std::string accuracy_;
  int threads_ = 0;
  std::shared_ptr<void> thread_limit_;
};

// --runner, --timeout, --om and --precision-mode.
class RunnerFlags {
 public:
  // `verb` begins the help, as in "Judge". Returns --runner, which the caller may make repeatable or required.
  Argument& declare(Arguments& arguments, const std::string& verb);

  bool is_given() const { return !spellings_.empty() || !options_.compiled_model.empty(); }

  // Call these after parsing.
  std::vector<std::unique_ptr<msverify::Runner>> make_all() const;
  std::unique_ptr<msverify::Runner> make_one(const std::string& fallback = "reference") const;
  const msverify::RunnerOptions& options() const { return options_; }
  std::vector<std::string> words() const;  // That give the options again.

 private:
  std::vector<std::string> chosen() const;

  std::vector<std::string> spellings_;
  msverify::RunnerOptions options_;
};

// The limit holds for as long as the result lives. 0 sets none.
std::shared_ptr<void> limit_threads(int threads);

void add_tolerance_options(Arguments& arguments, msverify::ClassicTolerance& classic);  // --rtol and --atol.
void add_timeout_option(Arguments& arguments, msverify::RunnerOptions& options);
void add_precision_mode_option(Arguments& arguments, msverify::RunnerOptions& options);

void print_lines(const msverify::Lines& lines);

}  // namespace app
