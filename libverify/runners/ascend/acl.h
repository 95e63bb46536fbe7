// The part of AscendCL that we call, declared here so that building needs no CANN. A test holds every signature and
// number in this file against Huawei's headers.
#pragma once

#include <cstddef>
#include <cstdint>

namespace msverify::acl {

struct TensorDesc;
struct DataBuffer;
struct Attr;
struct ModelDesc;
struct Dataset;
using Stream = void*;

// A row is our name, AscendCL's and the number.
#define MSVERIFY_ACL_STATUSES(X)                                \
  X(kSuccess, ACL_SUCCESS, 0)                                   \
  X(kInitialisedTwice, ACL_ERROR_REPEAT_INITIALIZE, 100002)     \
  X(kApiUnsupported, ACL_ERROR_API_NOT_SUPPORT, 200001)         \
  X(kFeatureUnsupported, ACL_ERROR_FEATURE_UNSUPPORTED, 200006) \
  X(kRuntimeFeatureUnsupported, ACL_ERROR_RT_FEATURE_NOT_SUPPORT, 207000)

#define MSVERIFY_ACL_FORMATS(X)              \
  X(NCHW, ACL_FORMAT_NCHW, 0)                \
  X(NHWC, ACL_FORMAT_NHWC, 1)                \
  X(ND, ACL_FORMAT_ND, 2)                    \
  X(NC1HWC0, ACL_FORMAT_NC1HWC0, 3)          \
  X(FRACTAL_Z, ACL_FORMAT_FRACTAL_Z, 4)      \
  X(NC1HWC0_C04, ACL_FORMAT_NC1HWC0_C04, 12) \
  X(HWCN, ACL_FORMAT_HWCN, 16)               \
  X(NDHWC, ACL_FORMAT_NDHWC, 27)             \
  X(FRACTAL_NZ, ACL_FORMAT_FRACTAL_NZ, 29)   \
  X(NCDHW, ACL_FORMAT_NCDHW, 30)             \
  X(NDC1HWC0, ACL_FORMAT_NDC1HWC0, 32)       \
  X(FRACTAL_Z_3D, ACL_FRACTAL_Z_3D, 33)

using Status = int;
#define MSVERIFY_ACL_STATUS(ours, theirs, number) inline constexpr Status ours = number;
MSVERIFY_ACL_STATUSES(MSVERIFY_ACL_STATUS)
#undef MSVERIFY_ACL_STATUS

#define MSVERIFY_ACL_FORMAT(ours, theirs, number) ours = (number),
enum class Format : int { Undefined = -1, MSVERIFY_ACL_FORMATS(MSVERIFY_ACL_FORMAT) };
#undef MSVERIFY_ACL_FORMAT

enum class DataType : int { Undefined = -1 };  // The others have GE's numbers.
enum class CopyKind : int { HostToDevice = 1, DeviceToHost = 2 };
enum class MallocPolicy : int { HugeFirst = 0 };
enum class Placement : int { Host = 1 };
enum class OverflowMode : int { InfNan = 1 };
enum class CompileOption : int { PrecisionMode = 0 };
enum class Engine : int { System = 0 };
enum class CompileType : int { System = 0 };

// A row is the name, the result and the parameters.
#define MSVERIFY_ACL_FUNCTIONS(X)                                                                              \
  X(aclInit, Status, const char*)                                                                              \
  X(aclFinalize, Status, void)                                                                                 \
  X(aclGetRecentErrMsg, const char*, void)                                                                     \
  X(aclrtGetSocName, const char*, void)                                                                        \
  X(aclrtGetVersion, Status, int32_t*, int32_t*, int32_t*)                                                     \
  X(aclrtGetDeviceCount, Status, uint32_t*)                                                                    \
  X(aclrtSetDevice, Status, int32_t)                                                                           \
  X(aclrtResetDevice, Status, int32_t)                                                                         \
  X(aclrtSetDeviceSatMode, Status, OverflowMode)                                                               \
  X(aclrtCreateStream, Status, Stream*)                                                                        \
  X(aclrtDestroyStream, Status, Stream)                                                                        \
  X(aclrtSynchronizeStream, Status, Stream)                                                                    \
  X(aclrtSynchronizeStreamWithTimeout, Status, Stream, int32_t)                                                \
  X(aclrtMalloc, Status, void**, size_t, MallocPolicy)                                                         \
  X(aclrtFree, Status, void*)                                                                                  \
  X(aclrtMemcpy, Status, void*, size_t, const void*, size_t, CopyKind)                                         \
  X(aclrtMemset, Status, void*, size_t, int32_t, size_t)                                                       \
  X(aclCreateDataBuffer, DataBuffer*, void*, size_t)                                                           \
  X(aclDestroyDataBuffer, Status, const DataBuffer*)                                                           \
  X(aclCreateTensorDesc, TensorDesc*, DataType, int, const int64_t*, Format)                                   \
  X(aclDestroyTensorDesc, void, const TensorDesc*)                                                             \
  X(aclSetTensorDescName, void, TensorDesc*, const char*)                                                      \
  X(aclSetTensorPlaceMent, Status, TensorDesc*, Placement)                                                     \
  X(aclSetTensorConst, Status, TensorDesc*, void*, size_t)                                                     \
  X(aclSetTensorDynamicInput, Status, TensorDesc*, const char*)                                                \
  X(aclopCreateAttr, Attr*, void)                                                                              \
  X(aclopDestroyAttr, void, const Attr*)                                                                       \
  X(aclopSetAttrBool, Status, Attr*, const char*, uint8_t)                                                     \
  X(aclopSetAttrInt, Status, Attr*, const char*, int64_t)                                                      \
  X(aclopSetAttrFloat, Status, Attr*, const char*, float)                                                      \
  X(aclopSetAttrString, Status, Attr*, const char*, const char*)                                               \
  X(aclopSetAttrDataType, Status, Attr*, const char*, DataType)                                                \
  X(aclopSetAttrListBool, Status, Attr*, const char*, int, const uint8_t*)                                     \
  X(aclopSetAttrListInt, Status, Attr*, const char*, int, const int64_t*)                                      \
  X(aclopSetAttrListFloat, Status, Attr*, const char*, int, const float*)                                      \
  X(aclopSetAttrListString, Status, Attr*, const char*, int, const char**)                                     \
  X(aclopSetAttrListDataType, Status, Attr*, const char*, int, const DataType*)                                \
  X(aclopSetAttrListListInt, Status, Attr*, const char*, int, const int*, const int64_t* const*)               \
  X(aclSetCompileopt, Status, CompileOption, const char*)                                                      \
  X(aclopCompileAndExecute, Status, const char*, int, const TensorDesc* const*, const DataBuffer* const*, int, \
    const TensorDesc* const*, DataBuffer* const*, const Attr*, Engine, CompileType, const char*, Stream)       \
  X(aclmdlLoadFromFile, Status, const char*, uint32_t*)                                                        \
  X(aclmdlUnload, Status, uint32_t)                                                                            \
  X(aclmdlCreateDesc, ModelDesc*, void)                                                                        \
  X(aclmdlDestroyDesc, Status, ModelDesc*)                                                                     \
  X(aclmdlGetDesc, Status, ModelDesc*, uint32_t)                                                               \
  X(aclmdlGetNumInputs, size_t, ModelDesc*)                                                                    \
  X(aclmdlGetNumOutputs, size_t, ModelDesc*)                                                                   \
  X(aclmdlGetInputSizeByIndex, size_t, ModelDesc*, size_t)                                                     \
  X(aclmdlGetOutputSizeByIndex, size_t, ModelDesc*, size_t)                                                    \
  X(aclmdlGetInputNameByIndex, const char*, const ModelDesc*, size_t)                                          \
  X(aclmdlGetOutputNameByIndex, const char*, const ModelDesc*, size_t)                                         \
  X(aclmdlGetInputDataType, DataType, const ModelDesc*, size_t)                                                \
  X(aclmdlGetOutputDataType, DataType, const ModelDesc*, size_t)                                               \
  X(aclmdlCreateDataset, Dataset*, void)                                                                       \
  X(aclmdlDestroyDataset, Status, const Dataset*)                                                              \
  X(aclmdlAddDatasetBuffer, Status, Dataset*, DataBuffer*)                                                     \
  X(aclmdlExecute, Status, uint32_t, const Dataset*, Dataset*)

template <typename Signature>
struct Function {
  const char* name;
  Signature* address = nullptr;  // Null if no library has it.

  explicit operator bool() const { return address != nullptr; }
};

struct Functions {
// NOLINTNEXTLINE(bugprone-macro-parentheses): a declared name takes none.
#define MSVERIFY_ACL_FUNCTION(name, result, ...) Function<result(__VA_ARGS__)> name{#name};
  MSVERIFY_ACL_FUNCTIONS(MSVERIFY_ACL_FUNCTION)
#undef MSVERIFY_ACL_FUNCTION
};

}  // namespace msverify::acl
