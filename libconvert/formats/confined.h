#pragma once

#include <string>

namespace msconv {

// The path of a model's further file. Throws Error unless that is a regular file in the model's folder or below it,
// also once links are followed.
std::string confined(const std::string& model_path, const std::string& location);

}  // namespace msconv
