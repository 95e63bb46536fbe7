// Finds CANN's libraries at run time, and calls them so that no failure goes unreported.
#pragma once

#include <string>
#include <type_traits>
#include <vector>

#include "libconvert/support/error.h"
#include "libverify/runners/ascend/acl.h"

namespace msverify::ascend {

// A call of AscendCL failed. The message has its name, its status and what aclGetRecentErrMsg said.
class AclError : public msconv::Error {
 public:
  AclError(const std::string& message, acl::Status failed_with) : Error(message), status(failed_with) {}
  acl::Status status;  // kSuccess for a function that returned null, or that no library has.
};

struct SearchedPlace {
  std::string place;    // As in "$ASCEND_HOME_PATH/lib64 (/opt/cann/lib64)".
  std::string outcome;  // "found", or why not.
};

class Cann : public acl::Functions {
 public:
  // Takes the first place that has the runtime library. The libraries are never closed: they have threads.
  Cann();

  bool is_found() const { return !libraries_.empty(); }
  const std::vector<SearchedPlace>& searched() const { return searched_; }
  const std::vector<std::string>& libraries() const { return libraries_; }  // Their paths.
  const std::vector<std::string>& problems() const { return problems_; }    // Libraries that are there but do not load.

  // For a function that returns a plain value or nothing.
  template <typename Signature, typename... Arguments>
  auto invoke(const acl::Function<Signature>& function, Arguments... arguments) const {
    if (!function) fail_as_missing(function.name);
    return jump_to(function, arguments...);
  }

  // For one that returns a status or a new object. Throws AclError.
  template <typename Signature, typename... Arguments>
  auto call(const acl::Function<Signature>& function, Arguments... arguments) const {
    const auto result = invoke(function, arguments...);
    if constexpr (std::is_pointer_v<decltype(result)>) {
      if (result == nullptr) fail(function.name, acl::kSuccess);
      return result;
    } else if (result != acl::kSuccess) {
      fail(function.name, result);
    }
  }

  // For one that we can do without. Returns false if this release or chip lacks it.
  template <typename Signature, typename... Arguments>
  bool call_if_offered(const acl::Function<Signature>& function, Arguments... arguments) const {
    if (!function) return false;
    const acl::Status status = jump_to(function, arguments...);
    if (status == acl::kApiUnsupported || status == acl::kFeatureUnsupported ||
        status == acl::kRuntimeFeatureUnsupported) {
      recent_message();  // Or it would be taken for part of the next failure.
      return false;
    }
    if (status != acl::kSuccess) fail(function.name, status);
    return true;
  }

  [[noreturn]] void fail(const char* function, acl::Status status) const;
  std::string recent_message() const;  // Clears it.

 private:
  // We give AscendCL's opaque types our own names, which clang's sanitizer would take for a wrong signature.
  template <typename Signature, typename... Arguments>
#ifdef __clang__
  [[clang::no_sanitize("function")]]
#endif
  static auto jump_to(const acl::Function<Signature>& function, Arguments... arguments) {
    return function.address(arguments...);
  }

  std::vector<void*> open_in(const std::string& place, const std::string& folder);
  [[noreturn]] void fail_as_missing(const char* function) const;

  std::vector<SearchedPlace> searched_;
  std::vector<std::string> libraries_;
  std::vector<std::string> problems_;
};

}  // namespace msverify::ascend
