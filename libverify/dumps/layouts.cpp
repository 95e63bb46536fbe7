#include "libverify/dumps/layouts.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cstring>

namespace msverify {
namespace {

using msconv::Sizes;
using msconv::Tensor;

// Where the positions along one plain axis lie among the stored elements.
struct Axis {
  int64_t size;
  int64_t stride;     // From one block to the next.
  int64_t block = 1;  // Positions within a block are neighbours.

  int64_t offset(int64_t position) const { return position / block * stride + position % block; }
};

using Axes = std::vector<Axis>;

int64_t blocks(int64_t size, int64_t block) { return size / block + (size % block == 0 ? 0 : 1); }

// A shape whose axes are named by letters. One that it lacks has size 1.
struct Named {
  const Sizes& shape;
  std::string_view letters;

  int64_t operator[](char letter) const {
    const size_t at = letters.find(letter);
    return at == std::string_view::npos ? 1 : shape[at];
  }

  // `axes` has one for each letter of "NCDHW".
  Axes pick(const std::array<Axis, 5>& axes) const {
    Axes picked;
    for (const char letter : letters) picked.push_back(axes.at(std::string_view("NCDHW").find(letter)));
    return picked;
  }
};

// N, D, C1, H, W, C0
std::optional<Axes> channel_blocks(const Sizes& stored, const Named& x) {
  const int64_t c0 = stored.back();
  if (stored != Sizes{x['N'], x['D'], blocks(x['C'], c0), x['H'], x['W'], c0}) return std::nullopt;
  const int64_t plane = x['H'] * x['W'] * c0;
  const int64_t volume = stored[2] * plane;
  return x.pick(
      {{{x['N'], x['D'] * volume}, {x['C'], plane, c0}, {x['D'], volume}, {x['H'], x['W'] * c0}, {x['W'], c0}}});
}

// C1 * H * W, N1, N0, C0
std::optional<Axes> fractal_z(const Sizes& stored, const Named& x) {
  if (stored.size() < 4 || x['D'] != 1) return std::nullopt;
  const int64_t c0 = stored.back();
  const int64_t n0 = stored[stored.size() - 2];
  const int64_t n1 = stored[stored.size() - 3];
  const int64_t tap = n1 * n0 * c0;
  if (n1 != blocks(x['N'], n0) || msconv::element_count(stored) / tap != blocks(x['C'], c0) * x['H'] * x['W']) {
    return std::nullopt;
  }
  return x.pick({{{x['N'], c0}, {x['C'], x['H'] * x['W'] * tap, c0}, {1, 0}, {x['H'], x['W'] * tap}, {x['W'], tap}}});
}

// ..., K1, R1, R0, K0, where a vector is one row.
std::optional<Axes> fractal_nz(const Sizes& stored, Sizes shape) {
  if (stored.size() < 4) return std::nullopt;
  while (shape.size() < 2) shape.insert(shape.begin(), 1);
  const int64_t rows = shape[shape.size() - 2];
  const int64_t columns = shape.back();
  const auto tiles = stored.end() - 4;
  const int64_t batch = msconv::element_count(Sizes(stored.begin(), tiles));
  if (batch != msconv::element_count(shape) / rows / columns || tiles[0] != blocks(columns, tiles[3]) ||
      tiles[1] != blocks(rows, tiles[2])) {
    return std::nullopt;
  }
  const int64_t strip = tiles[1] * tiles[2] * tiles[3];
  return Axes{{batch, tiles[0] * strip}, {rows, tiles[3]}, {columns, strip, tiles[3]}};
}

std::optional<Axes> fitting_axes(std::string_view layout, Sizes stored, const Sizes& shape, std::string_view given) {
  if (layout == "FRACTAL_NZ") return fractal_nz(stored, shape);
  if (layout == "NC1HWC0") stored.insert(stored.begin() + 1, 1);
  constexpr std::array<std::string_view, 13> kOrders{"",    "C",    "NC",   "CH",   "CN",    "CHW",  "HWC",
                                                     "NCH", "NCHW", "NHWC", "HWCN", "NCDHW", "NDHWC"};
  const bool is_given = given.size() == shape.size() && std::count(kOrders.begin(), kOrders.end(), given) > 0;
  for (const std::string_view order : kOrders) {
    if (order.size() != shape.size() || (is_given && order != given)) continue;
    auto axes = layout == "FRACTAL_Z" ? fractal_z(stored, {shape, order}) : channel_blocks(stored, {shape, order});
    if (axes) return axes;
  }
  return std::nullopt;
}

// The plain shape with its padding. FRACTAL_Z does not show it.
std::optional<Sizes> padded_shape(std::string_view layout, const Sizes& s) {
  if (layout == "NC1HWC0" && s.size() == 5) return Sizes{s[0], s[1] * s[4], s[2], s[3]};
  if (layout == "NDC1HWC0" && s.size() == 6) return Sizes{s[0], s[2] * s[5], s[1], s[3], s[4]};
  if (layout != "FRACTAL_NZ" || s.size() < 4) return std::nullopt;
  const auto tiles = s.end() - 4;
  Sizes shape(s.begin(), tiles);
  shape.push_back(tiles[1] * tiles[2]);
  shape.push_back(tiles[0] * tiles[3]);
  return shape;
}

Tensor gathered(const Tensor& stored, const Sizes& shape, Axes axes) {
  Tensor plain = Tensor::uninitialised(stored.dtype(), shape);
  if (axes.empty()) axes.push_back({1, 0});
  const Axis last = axes.back();
  axes.pop_back();
  const size_t width = size_of(stored.dtype());
  std::byte* to = plain.mutable_data();
  for (int64_t row = 0; row < plain.size() / last.size; ++row) {
    int64_t start = 0;
    int64_t rest = row;
    for (size_t i = axes.size(); i-- > 0;) {
      start += axes[i].offset(rest % axes[i].size);
      rest /= axes[i].size;
    }
    for (int64_t done = 0; done < last.size; done += last.block, start += last.stride) {
      const size_t bytes = static_cast<size_t>(std::min(last.block, last.size - done)) * width;
      std::memcpy(to, stored.data() + static_cast<size_t>(start) * width, bytes);
      to += bytes;
    }
  }
  return plain;
}

void refuse(DumpTensor& tensor, const std::string& cause, bool is_unsupported) {
  tensor.problem = fmt::format("{}: {} {}", tensor.file, tensor.label, cause);
  tensor.is_unsupported = is_unsupported;
  tensor.load = nullptr;
}

}  // namespace

void undo_layout(DumpTensor& tensor, std::string_view layout, const std::optional<Sizes>& original,
                 std::string_view axes) {
  constexpr std::array<std::string_view, 13> kPlain{
      "DefaultFormat", "ND", "NCHW", "NHWC", "HWCN", "CHWN", "NCDHW", "NDHWC", "DHWCN", "NC", "NCL", "", "RESERVED"};
  constexpr std::array<std::string_view, 4> kTiled{"NC1HWC0", "NDC1HWC0", "FRACTAL_NZ", "FRACTAL_Z"};
  if (!tensor.has_elements() || std::count(kPlain.begin(), kPlain.end(), layout) > 0) return;
  if (std::count(kTiled.begin(), kTiled.end(), layout) == 0) {
    return refuse(tensor, fmt::format("is in the layout {}, which cannot be undone", layout), true);
  }
  const Sizes stored = *tensor.shape;
  if (msconv::element_count(stored) == 0) return;
  const std::optional<Sizes> shape = original ? original : padded_shape(layout, stored);
  if (!shape) return refuse(tensor, fmt::format("is in {}, and its original shape was not recorded", layout), true);
  std::optional<Axes> found;
  if (!stored.empty() && msconv::element_count(*shape) > 0) {
    found = fitting_axes(layout, stored, *shape, original ? axes : "");
  }
  if (!found) {
    return refuse(tensor,
                  fmt::format("is stored as {} in {}, which does not fit its original shape {}",
                              msconv::to_string(stored), layout, msconv::to_string(*shape)),
                  false);
  }
  tensor.shape = shape;
  tensor.may_be_padded = !original;
  tensor.is_mapped = false;
  tensor.load = [load = tensor.load, plain = *shape, steps = *found] { return gathered(load(), plain, steps); };
}

}  // namespace msverify
