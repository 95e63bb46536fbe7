#include "libverify/dumps/settings.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <filesystem>

#include "libverify/dumps/records.h"

namespace msverify {
namespace {

using msconv::Error;
using msconv::Json;

std::string absolute_folder(const DumpRequest& request) {
  return std::filesystem::absolute(request.folder).lexically_normal().string();
}

Json operator_list(const DumpRequest& request) {
  return Json::Array(request.operators.begin(), request.operators.end());
}

}  // namespace

std::string parse_dump_steps(const std::string& text) {
  if (text == "all") return text;
  std::string steps = text;
  std::replace(steps.begin(), steps.end(), ',', '|');
  for (const std::string_view range : split_at(steps, '|')) {
    const std::vector<std::string_view> ends = split_at(range, '-');
    const std::optional<uint64_t> first = whole_number(ends.front());
    const std::optional<uint64_t> last = whole_number(ends.back());
    if (ends.size() > 2 || !first || !last || *first > *last) {
      throw Error(fmt::format("'{}' is not 'all', or steps and rising ranges as in 0,5-8", text));
    }
  }
  return steps;
}

Json mindspore_dump_settings(const DumpRequest& request) {
  const auto is_plain = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_' || c == '-'; };
  if (!std::all_of(request.model.begin(), request.model.end(), is_plain)) {
    throw Error(fmt::format("MindSpore takes letters, digits, _ and - in a net's name, not '{}'", request.model));
  }
  const std::string folder = absolute_folder(request);
  if (!std::all_of(folder.begin(), folder.end(), [&](unsigned char c) { return is_plain(c) || c == '/'; })) {
    throw Error(fmt::format(
        "MindSpore takes letters, digits, _, - and / in a dump's path, not '{}'; give another --path", folder));
  }
  const Json::Object common{{"op_debug_mode", 0},
                            {"dump_mode", request.operators.empty() ? 0 : 1},
                            {"path", folder},
                            {"net_name", request.model.empty() ? "Net" : request.model},
                            {"iteration", request.steps},
                            {"saved_data", request.statistics_only ? "statistic" : "tensor"},
                            {"input_output", 0},
                            {"kernels", operator_list(request)},
                            {"support_device", std::vector<int64_t>{0, 1, 2, 3, 4, 5, 6, 7}}};
  return Json::Object{{"common_dump_settings", common},
                      {"e2e_dump_settings", Json::Object{{"enable", true}, {"trans_flag", true}}}};
}

Json acl_dump_settings(const DumpRequest& request) {
  if (!request.operators.empty() && request.model.empty()) throw Error("AscendCL needs --model to go with --op");
  Json model = Json::Object{};
  if (!request.model.empty()) model.set("model_name", request.model);
  if (!request.operators.empty()) model.set("layer", operator_list(request));
  Json dump = Json::Object{{"dump_path", absolute_folder(request)},
                           {"dump_list", Json::Array(1, model)},
                           {"dump_mode", "all"},
                           {"dump_op_switch", request.model.empty() ? "on" : "off"},
                           {"dump_data", request.statistics_only ? "stats" : "tensor"}};
  if (request.steps != "all") dump.set("dump_step", request.steps);
  return Json::Object{{"dump", dump}};
}

}  // namespace msverify
