// What MindIR can hold: the calls of shared operators for which MindSpore 2.0.0 to 2.10.0 have a CPU kernel.
#pragma once

#include <map>
#include <optional>
#include <string_view>

#include "libconvert/convert/translate.h"
#include "libconvert/formats/mindir/writer.h"

namespace msconv::to_mindir {

// How the call is written for the target's release. Empty if it has to be rewritten first.
std::optional<mindir::Form> form_of(const Call& call);

// Whether MindSpore's kernel of the operator takes the type. True for an operator that has no form.
bool has_kernel(std::string_view op, DType dtype);
std::vector<std::string_view> operators_with_forms();

// Each rule brings the calls of an operator into a shape that has a form.
using Rules = std::map<std::string_view, Expansion>;
Rules general_rules();
Rules window_rules();

}  // namespace msconv::to_mindir
