#include "libconvert/formats/mindir/settings.h"

#include <fmt/core.h>

#include <span>

#include "libconvert/formats/mindir/codes.h"

namespace msconv::mindir {
namespace {

const Rule kEnum{"mindir.enum.unsupported", Basis::Format,
                 "A number that stands for a type, a format or a pad mode is a known one."};

[[noreturn]] void refuse(std::string_view setting, int64_t number, std::string_view allowed) {
  throw RuleError(kEnum, fmt::format("{} is {}, which is unsupported; it must be {}", setting, number, allowed));
}

Json named(std::string_view setting, int64_t number, std::span<const std::string_view> names) {
  if (number >= 0 && static_cast<size_t>(number) < names.size()) return names[static_cast<size_t>(number)];
  std::string allowed;
  for (size_t i = 0; i < names.size(); ++i) allowed += fmt::format("{}{} for {}", i == 0 ? "" : ", ", i, names[i]);
  refuse(setting, number, allowed);
}

Json decoded_enum(std::string_view setting, int64_t number, const Profile& release) {
  if (setting == "pad_mode") return named(setting, number, kPadModes);
  if (setting == "data_format") {
    if (number == release.traits.integer("mindir_ncdhw")) return "NCDHW";
    return number == release.traits.integer("mindir_ndhwc") ? "NDHWC" : named(setting, number, kFormats);
  }
  if (setting != "dtype" && setting != "dst_type" && setting != "output_type" && setting != "argmax_type")
    return number;
  if (const std::optional<DType> type = dtype_of_number(number)) return name_of(*type);
  refuse(setting, number, "the number of bool, an integer, a float or a complex type");
}

// [1,1,h,w] or [1,1,d,h,w], whatever the format.
void drop_batch_and_channels(std::string_view setting, Json::Array& list) {
  const bool is_window = setting == "kernel_size" || setting == "ksize" || setting == "pads" ||
                         setting.starts_with("stride") || setting.starts_with("dilation");
  if (is_window && list.size() >= 4 && list[0] == Json(1) && list[1] == Json(1)) {
    list.erase(list.begin(), list.begin() + 2);
  }
}

}  // namespace

void add_setting(Attrs& attrs, std::string_view name, Json value, const Profile& release) {
  if (value.is_int()) value = decoded_enum(name, value.as_int(), release);
  // StridedSlice's strides are no window.
  if (value.is_array() && !attrs.has("begin")) drop_batch_and_channels(name, value.as_array());
  attrs.set(name, std::move(value));
}

std::string_view setting_named_by(std::string_view attribute) {
  return attribute == "format" ? "data_format" : attribute;
}

}  // namespace msconv::mindir
