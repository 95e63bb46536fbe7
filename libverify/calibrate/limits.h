// An accuracy profile as a table that can be changed and written out.
#pragma once

#include <map>
#include <string>
#include <utility>
#include <vector>

#include "libconvert/support/json.h"
#include "libref/ball/accuracy.h"

namespace msverify {

using FunctionAndType = std::pair<std::string, msconv::DType>;
using Limits = std::map<FunctionAndType, msref::Tolerance>;

Limits limits_of(const msref::Accuracy& accuracy);  // Of every function that a profile may name, in every type.

msconv::Json functions_json(const Limits& limits);  // A profile's "functions".

// Spells everything out, so that it means the same over any default. msref::Accuracy::load() takes the text.
std::string profile_text(const msref::Accuracy& accuracy);

std::vector<std::string> measured_profiles();  // The names of those compiled in, apart from the default.

}  // namespace msverify
