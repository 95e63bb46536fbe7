// The names that InputOptions::family takes beside input_families(). These are fitted to the graph, as the default is.
#pragma once

#include <array>
#include <string_view>

namespace msverify {

// Small whole numbers of both signs, and no zero.
inline constexpr std::string_view kExactFamily = "exact";
// The same, but each sum's second half undoes its first.
inline constexpr std::string_view kBalancedFamily = "balanced";
inline constexpr std::string_view kFewTermsFamily = "few-terms";

inline constexpr std::array kLongSumFamilies = {kExactFamily, kBalancedFamily, kFewTermsFamily};

// The default inputs with a few NaNs. Unlike on `special`, nothing overflows, so each NaN's way is certain.
inline constexpr std::string_view kNanFamily = "nan";

}  // namespace msverify
