#pragma once

#include <gtest/gtest.h>

#include <string>
#include <string_view>
#include <vector>

namespace app::testing {

struct Finished {
  int status = -1;  // -1 if a signal ended it.
  std::string out;
  std::string err;
};

// Runs the built programs as a user would. Each test has a scratch folder of its own.
class ProgramTest : public ::testing::Test {
 protected:
  void SetUp() override;
  void TearDown() override;

  std::string scratch(const std::string& name) const;
  std::string write(const std::string& name, std::string_view text) const;  // Makes its folders; returns the path.
  Finished run(const std::string& program, std::vector<std::string> arguments) const;

 private:
  std::string folder_;
};

// Why the JSON text is not valid against schemas/<name>.schema.json. Empty if it is valid.
std::string schema_errors(const std::string& name, const std::string& text);

}  // namespace app::testing
