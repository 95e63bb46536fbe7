#include "libconvert/ops/pooling/targets.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "libconvert/ops/operands.h"

namespace msconv::pooling {
namespace {

using operands::message;

const Rule kChipOption{"pool.chip.refused", Basis::Chip,
                       "A pooling operator or option is used only on a chip that has it."};
const Rule kChipType{"pool.chip.dtype", Basis::Chip, "A pooling's input has a type that the chip's kernel takes."};
const Rule kChipUndocumented{"pool.chip.undocumented", Basis::Chip,
                             "A pooling operator is used on a chip for which its manual lists it."};
const Rule kMaxNan{"pool.differs.max-nan", Basis::Release,
                   "NaN wins a maximum, but several of MindSpore's CPU kernels skip it."};
const Rule kMaxStart{"pool.differs.max-start-value", Basis::Release,
                     "A maximum is an element of its window, but several CPU kernels can return their start value."};
const Rule kArgmaxOrigin{"pool.differs.argmax-origin", Basis::Release,
                         "Indices count within a plane, but MaxPoolWithArgmaxV2 of 2.0.0 counts across channels."};
const Rule kSameAverage{
    "pool.differs.same-average", Basis::Release,
    "A `same` average divides by the whole window, but in 1-D and 2-D MindSpore leaves padding out."};
const Rule kSameLength{"pool.differs.same-length", Basis::Release,
                       "nn.AvgPool1d pads in `same` mode, but MindSpore does not where only one whole window fits."};
const Rule kOnlyDocumented{"pool.differs.only-documented", Basis::Release,
                           "The manual rules the pooling call out, but the release lets it pass."};
const Rule kNotRefused{"pool.differs.not-refused", Basis::Release,
                       "The pooling call is illegal, but the release does not refuse it."};
const Rule kRefused{"pool.differs.refused", Basis::Release, "The pooling call is legal, but the release fails on it."};

std::string process_of(const Call& call) { return call.target().chip->traits.text("process", ""); }

void warn_of_release(Call& call, const Rule& rule, std::string_view behaviour) {
  call.warn(rule, message(call, "MindSpore {} is known to differ: it {}", call.target().release->name, behaviour));
}

void warn_of_data(Call& call, const Rule& rule, bool (*shows_fault)(double), std::string_view value,
                  std::string_view behaviour) {
  const Tensor* data = call.input_data(0);
  if (data == nullptr) {
    call.note(rule, message(call, "if the input holds {}, MindSpore {} is known to differ on a CPU: it {}", value,
                            call.target().release->name, behaviour));
    return;
  }
  for (int64_t i = 0; i < data->size(); ++i) {
    if (!shows_fault(data->number(i))) continue;
    warn_of_release(call, rule, fmt::format("{} on a CPU, and the input holds {}", behaviour, value));
    return;
  }
}

}  // namespace

bool on_ascend(const Call& call) { return process_of(call) == "aicore"; }

bool chip_has(const Call& call, std::string_view trait) { return call.target().chip->traits.flag(trait); }

void refuse_on_chip(Call& call, std::string_view what, std::string_view instead) {
  call.require(false, kChipOption,
               message(call, "{} does not support {}; {}", call.target().chip->name, what, instead));
}

void expect_ascend(Call& call) {
  if (!process_of(call).empty() && !on_ascend(call)) refuse_on_chip(call, call.node().op, "only Ascend has a kernel");
}

void expect_ascend_types(Call& call, std::initializer_list<DType> allowed) {
  const DType type = call.input(0).dtype;
  if (!on_ascend(call) || std::find(allowed.begin(), allowed.end(), type) != allowed.end()) return;
  std::string names;
  for (const DType other : allowed) names += (names.empty() ? "" : " or ") + std::string(name_of(other));
  call.require(false, kChipType,
               message(call, "the input is {}; on {} it must be {}", type, call.target().chip->name, names));
}

bool asks_for_nhwc(const Call& call) {
  const Json* format = call.attrs().find("data_format");
  return format != nullptr && *format == Json("NHWC");
}

void expect_channels_first_or_gpu(Call& call) {
  if (asks_for_nhwc(call) && !chip_has(call, "pools_nhwc")) {
    refuse_on_chip(call, "data_format NHWC", "use NCHW, or a GPU");
  }
}

void warn_unless_documented_for(Call& call, std::initializer_list<std::string_view> processes) {
  const std::string process = process_of(call);
  if (process.empty() || std::find(processes.begin(), processes.end(), process) != processes.end()) return;
  call.warn(kChipUndocumented, message(call, "the manual does not list {} among the platforms of {}",
                                       call.target().chip->name, call.node().op));
}

void expect_average_layer_on_chip(Call& call, bool is_certain) {
  if (!release_has(call, "pools_state_atlas_limits") || chip_has(call, "has_average_pool_layers")) return;
  const std::string& release = call.target().release->name;
  if (is_certain) {
    refuse_on_chip(call, call.node().op, fmt::format("the manual of MindSpore {} rules out the Atlas A2", release));
  } else {
    call.warn(kChipUndocumented,
              message(call, "the manual of MindSpore {} says that {} does not support the Atlas A2 ({})", release,
                      call.node().op, call.target().chip->name));
  }
}

void warn_of(Call& call, const MaxFaults& faults) {
  if (!layers::may_run_on_cpu(call)) return;
  const DType type = call.input(0).dtype;
  if (is_float(type) && faults.skips_nan) {
    warn_of_data(call, kMaxNan, [](double x) { return std::isnan(x); }, "NaN", "can skip NaN in a window");
  }
  if (is_float(type) && faults.starts_at_lowest) {
    warn_of_data(
        call, kMaxStart, [](double x) { return std::isinf(x) && x < 0; }, "-inf",
        "gives the lowest finite float for a window of -inf");
  }
  if (is_integer(type) && !is_unsigned(type) && faults.starts_integers_at_zero) {
    warn_of_data(
        call, kMaxStart, [](double x) { return x < 0; }, "a negative integer",
        "gives 0 for a window of negative integers");
  }
}

void warn_of(Call& call, Dispute dispute, std::string_view behaviour) {
  const std::array rules{&kArgmaxOrigin, &kSameAverage, &kSameLength, &kOnlyDocumented, &kNotRefused, &kRefused};
  warn_of_release(call, *rules[static_cast<size_t>(dispute)], behaviour);
}

}  // namespace msconv::pooling
