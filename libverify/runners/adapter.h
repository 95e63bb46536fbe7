// Our end of the adapter in scripts/adapter, which runs cases in a framework's own Python.
#pragma once

#include <optional>
#include <string>

#include "libverify/runners/child.h"
#include "libverify/runners/runner.h"

namespace msverify {

class AdapterRunner : public Runner {
 public:
  // `environment` has NAME=VALUE settings for the interpreter.
  AdapterRunner(const std::string& back_end, const std::string& python, const RunnerOptions& options,
                std::vector<std::string> environment = {});

  std::string name(const msconv::Target& /*target*/) const override { return spelling_; }
  void warm_up() const override;
  RunnerInfo info() const override { return found().info; }
  const msconv::Profile* chip(const msconv::Target& /*target*/) const override { return found().chip; }

 protected:
  // As Child::fresh_directory(). Throws Error if the framework is missing.
  std::string fresh_directory(std::string_view name) const;

  // Sets the back end to work on a directory that write_case() has filled. We may do other things until finish_case().
  void begin_case(const std::string& directory, bool is_alone) const;
  std::vector<msconv::Tensor> finish_case(const Job& job, const std::string& directory) const;

 private:
  struct Found {
    RunnerInfo info;
    const msconv::Profile* chip = nullptr;
  };

  const Found& found() const;
  void ask_for_description() const;
  Found description() const;
  msconv::Json reply(std::string_view on_error, double least_seconds = 0) const;

  std::string spelling_;
  mutable Child child_;
  mutable std::optional<Found> found_;
  mutable std::string absence_;
  mutable bool has_unfinished_case_ = false;
};

}  // namespace msverify
