#include "libverify/runners/ascend/cann.h"

#include <dlfcn.h>
#include <fmt/core.h>
#include <link.h>

#include <array>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <string_view>

namespace msverify::ascend {
namespace {

struct Library {
  const char* file;
  bool has_runtime;
};

// CANN 9 splits libascendcl.so into the first three.
constexpr std::array<Library, 5> kLibraries{{{"libacl_rt.so", true},
                                             {"libacl_mdl.so", false},
                                             {"libacl_op_executor.so", false},
                                             {"libascendcl.so", true},
                                             {"libacl_op_compiler.so", false}}};

constexpr std::array<const char*, 2> kHomeVariables{"ASCEND_TOOLKIT_HOME", "ASCEND_HOME_PATH"};
constexpr std::array<const char*, 2> kUsualHomes{"/usr/local/Ascend/ascend-toolkit/latest", "/usr/local/Ascend/cann"};

struct Meaning {
  acl::Status first;
  acl::Status last;
  std::string_view text;
};

constexpr std::array<Meaning, 23> kMeanings{{
    {100000, 100000, "bad parameter"},
    {100001, 100001, "not initialised"},
    {100020, 100023, "no kernel fits the operator's type, tensors or attributes"},
    {100024, 100024, "operator not found"},
    {100025, 100025, "the operator did not load"},
    {100026, 100026, "unsupported element type"},
    {100027, 100027, "format mismatch"},
    {100039, 100039, "a stub library is in use"},
    {107000, 107000, "bad parameter"},
    {107001, 107001, "bad device number"},
    {107002, 107002, "no context"},
    {148049, 148049, "bad ASCEND_OPP_PATH"},
    {200000, 200000, "out of memory"},
    {207001, 207001, "out of memory"},
    {207003, 207003, "AI Core overflow"},
    {207004, 207004, "no device"},
    {500002, 500002, "Graph Engine failure"},
    {507014, 507014, "AI Core timed out"},
    {507015, 507015, "AI Core exception"},
    {507018, 507018, "AI CPU exception"},
    {507034, 507034, "vector core timed out"},
    {507035, 507035, "vector core exception"},
    {507046, 507046, "timed out; --timeout gives it longer"},
}};

std::string meaning_of(acl::Status status) {
  for (const Meaning& meaning : kMeanings) {
    if (status >= meaning.first && status <= meaning.last) return fmt::format(" ({})", meaning.text);
  }
  return "";
}

std::string path_of(void* library) {
  const link_map* map = nullptr;
  return dlinfo(library, RTLD_DI_LINKMAP, static_cast<void*>(&map)) == 0 ? map->l_name : "";
}

// As against a library that is there and lacks one of its own.
bool is_absent(const std::string& path, std::string_view error) {
  return error.starts_with(path + ": ") && error.ends_with(std::strerror(ENOENT));
}

template <typename Signature>
void look_up(acl::Function<Signature>& function, const std::vector<void*>& libraries) {
  for (void* library : libraries) {
    if (!function) function.address = reinterpret_cast<Signature*>(dlsym(library, function.name));
  }
}

}  // namespace

Cann::Cann() {
  std::vector<void*> opened = open_in("the loader's path", "");
  for (const char* variable : kHomeVariables) {
    if (!opened.empty()) break;
    const char* home = std::getenv(variable);
    if (home == nullptr || *home == '\0') {
      searched_.push_back({fmt::format("${}/lib64", variable), "the variable is not set"});
    } else {
      opened = open_in(fmt::format("${}/lib64 ({}/lib64)", variable, home), fmt::format("{}/lib64/", home));
    }
  }
  for (const char* home : kUsualHomes) {
    if (opened.empty()) opened = open_in(fmt::format("{}/lib64", home), fmt::format("{}/lib64/", home));
  }

  for (void* library : opened) libraries_.push_back(path_of(library));
#define MSVERIFY_LOOK_UP(name, ...) look_up(name, opened);
  MSVERIFY_ACL_FUNCTIONS(MSVERIFY_LOOK_UP)
#undef MSVERIFY_LOOK_UP
}

// All come from one place, so that two releases are never mixed.
std::vector<void*> Cann::open_in(const std::string& place, const std::string& folder) {
  std::vector<void*> opened;
  std::vector<std::string> problems;
  const auto open = [&](const Library& library) {
    const std::string path = folder + library.file;
    void* handle = dlopen(path.c_str(), RTLD_LAZY | RTLD_GLOBAL);
    if (handle != nullptr) return opened.push_back(handle);
    const std::string error = dlerror();
    if (!is_absent(path, error)) problems.push_back(fmt::format("{} does not load: {}", library.file, error));
  };
  for (const bool is_runtime : {true, false}) {
    for (const Library& library : kLibraries) {
      if (library.has_runtime == is_runtime) open(library);
    }
    if (opened.empty()) break;
  }

  if (!opened.empty()) {
    searched_.push_back({place, "found"});
    problems_ = std::move(problems);
  } else {
    searched_.push_back({place, problems.empty() ? "no libacl_rt.so or libascendcl.so" : problems.front()});
  }
  return opened;
}

std::string Cann::recent_message() const {
  const char* message = aclGetRecentErrMsg ? aclGetRecentErrMsg.address() : nullptr;
  std::string text = message != nullptr ? message : "";
  text.erase(text.find_last_not_of(" \t\r\n") + 1);
  return text;
}

void Cann::fail(const char* function, acl::Status status) const {
  const std::string message = recent_message();
  const std::string outcome =
      status == acl::kSuccess ? "returned null" : fmt::format("failed with {}{}", status, meaning_of(status));
  throw AclError(fmt::format("{} {}{}{}", function, outcome, message.empty() ? "" : ": ", message), status);
}

void Cann::fail_as_missing(const char* function) const {
  std::string message = fmt::format("CANN's libraries have no {}; those loaded are", function);
  for (const std::string& library : libraries_) message += "\n  " + library;
  for (const std::string& problem : problems_) message += "\n  " + problem;
  throw AclError(message, acl::kSuccess);
}

}  // namespace msverify::ascend
