// How the Graph Engine's pooling operators spell their layouts and windows, and the limits that their comments state.
#pragma once

#include <optional>
#include <string_view>

#include "libconvert/ops/pooling/request.h"

namespace msconv::pooling {

struct Limits {
  int64_t size = kLargestSetting;   // Of a window along one axis.
  int64_t cells = kLargestSetting;  // Of a whole window.
  int64_t stride = kLargestSetting;
  bool spares_global = false;  // From the limit on cells, for the one window that covers the image.
};

struct Layout {
  std::string_view name;
  size_t rank;
  size_t first_axis;
  size_t axes;

  bool is_blocked() const { return name == "NC1HWC0"; }
};

// Checks the signature, which must have at least these inputs. Gives the attributes with their defaults.
std::optional<Attrs> signed_attrs(Call& call, size_t inputs);

// The layout that an input states, or else the one that `format` names. Reports a layout or rank that does not fit.
std::optional<Layout> layout_of(Call& call, size_t position, std::string_view format, size_t axes = 2);

// Each is false after an error. `name` is the setting that has the values.
bool expect_length(Call& call, std::string_view name, const Sizes& values, size_t length);
bool expect_at_least(Call& call, std::string_view name, const Sizes& values, int64_t least);

void expect_limits(Call& call, const Windows& windows, const Limits& limits);

enum class Family { Max, Average };

// TensorFlow's windows, from `ksize`, `strides`, `padding` and `data_format`, over an input's pooled axes. A size of -1
// along both axes makes an average global.
struct LaidOut {
  Layout layout;
  Windows windows;
};
std::optional<LaidOut> tensorflow_windows(Call& call, const Attrs& attrs, size_t position, Family family,
                                          const Limits& limits, size_t axes = 2);

// Headers that the user gives may allow types for which nothing is known.
void expect_runnable_type(Call& call, size_t position, Family family);

}  // namespace msconv::pooling
