#pragma once

#include <string>

namespace msconv::testing {

std::string source_path(const std::string& relative);

// Under the corpus folder beside the checkout. A test skips itself when the path does not exist.
std::string shared_path(const std::string& relative);

std::string program_path(const std::string& name);

}  // namespace msconv::testing
