// The numbers by which MindIR names types, kinds of value and enums.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

#include "libconvert/ir/dtype.h"

namespace msconv::mindir {

// Values of AttributeProto.type. Those below kTensor are also a tensor's `data_type`.
inline constexpr int kFloat = 1;
inline constexpr int kInt64 = 7;
inline constexpr int kString = 8;
inline constexpr int kBool = 9;
inline constexpr int kDouble = 11;
inline constexpr int kTensor = 17;
inline constexpr int kTensors = 19;
inline constexpr int kTuple = 20;
inline constexpr int kList = 21;
inline constexpr int kMemoryState = 23;
inline constexpr int kIoState = 24;
inline constexpr int kNone = 25;
inline constexpr int kScalar = 39;

inline constexpr int kPackedInt4 = 18;  // As a tensor's `data_type`.

inline constexpr std::array<std::string_view, 3> kPadModes{"PAD", "SAME", "VALID"};  // By number.
inline constexpr std::array<std::string_view, 2> kFormats{"NCHW", "NHWC"};           // The later numbers have changed.

inline constexpr std::string_view kReference = "REF::";
inline constexpr std::string_view kSplitGraphSuffix = "_graph.mindir";
inline constexpr std::string_view kSplitFolderSuffix = "_variables";

// A tensor's `data_type`.
std::optional<DType> dtype_of_code(int code);
int code_of(DType type);

// A type as a trailing input, such as Cast's, has other numbers.
std::optional<DType> dtype_of_number(int64_t number);
int64_t number_of_type(DType type);

}  // namespace msconv::mindir
