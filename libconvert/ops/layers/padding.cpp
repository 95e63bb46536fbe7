// The rules of the padding layers and primitives.
#include <algorithm>
#include <cmath>
#include <map>

#include "libconvert/ops/formula.h"
#include "libconvert/ops/layers/layer.h"
#include "libconvert/ops/layers/pad_steps.h"
#include "libconvert/ops/operands.h"

namespace msconv::layers {
namespace {

using namespace operands;

const Rule kOddCount{"pad.widths.odd", Basis::Format, "Pad widths come in pairs."};
const Rule kCount{"pad.widths.count", Basis::Release, "A pad has as many pairs of widths as its operator takes."};
const Rule kPairs{"pad.widths.shape", Basis::Format,
                  "The paddings of Pad and MirrorPad have a pair for each axis, and those of PadV3 are a flat list."};
const Rule kUnknownWidths{"pad.widths.unknown", Basis::Format,
                          "The paddings of PadV3 and MirrorPad decide the result's shape, so their values are given."};
const Rule kNegative{"pad.widths.negative", Basis::Release, "Pad, MirrorPad and the reflection layers do not crop."};
const Rule kTooFewAxes{"pad.rank.too-low", Basis::Mathematics, "The data has an axis for each pair of widths."};
const Rule kRank{"pad.rank", Basis::Release, "Only a constant pad takes data of any rank."};
const Rule kCrop{"pad.crop.past-size", Basis::Mathematics, "A negative width crops no more than its axis holds."};
const Rule kEmpty{"pad.result.empty", Basis::Release, "A pad that may crop leaves 1 or more elements on every axis."};
const Rule kMirrorWidth{"pad.mirror.too-wide", Basis::Mathematics,
                        "A reflection is narrower than its axis, and a symmetric one is no wider."};
const Rule kNoData{"pad.data.empty", Basis::Mathematics, "A border that repeats the data has an element to repeat."};
const Rule kMode{"pad.mode", Basis::Format,
                 "PadV3's mode is constant, reflect, edge or circular, and MirrorPad's is REFLECT or SYMMETRIC."};
const Rule kFill{"pad.fill.shape", Basis::Format, "PadV3 takes a fill in constant mode only, and it is a scalar."};
const Rule kFillChanges{"pad.fill.not-representable", Basis::Mathematics,
                        "A fill that the data's type cannot hold is converted, with a warning."};
const Rule kPoison{"pad.fill.poisons-data", Basis::Release,
                   "Where ConstantPad is mask arithmetic, a fill that is not finite turns all data into NaN."};
const Rule kUndocumented{"pad.only-documented", Basis::Release,
                         "MindSpore runs some reflection pads that its manual forbids."};
const Rule kVectorRefused{"pad.mirror.rank-1", Basis::Release, "Some releases fail to mirror data of rank 1."};
const Rule kWrapsTwice{"pad.circular.too-wide", Basis::Release,
                       "MindSpore accepts a circular pad that is wider than its axis, but does not repeat the data."};
const Rule kKeepsState{"pad.crop.repeated-call", Basis::Chip,
                       "The CPU kernel of a constant pad that crops can be wrong from its second call on."};
const Rule kChipCrop{"pad.chip.negative", Basis::Chip, "On Ascend, PadV3 and the layers built on it do not crop."};
const Rule kChipRank{"pad.chip.rank", Basis::Chip, "On Ascend, PadV3 and the layers built on it take up to 5 axes."};
const Rule kChipWrap{"pad.chip.circular", Basis::Chip, "On Ascend, PadV3 has no circular mode."};

constexpr size_t kMostMirroredAxes = 5;

int64_t wider_side(const AxisPad& pad) { return std::max(pad.before, pad.after); }
int64_t narrower_side(const AxisPad& pad) { return std::min(pad.before, pad.after); }
bool crops(const Pads& pads) {
  return std::any_of(pads.begin(), pads.end(), [](const AxisPad& pad) { return narrower_side(pad) < 0; });
}

// Reading the widths.

size_t pair_count(const Call& call, const Sizes& widths) {
  insist(call, widths.size() % 2 == 0, kOddCount, "the count of widths is {}; it must be even", widths.size());
  return widths.size() / 2;
}

Pads from_last_axis(const Call& call, const Sizes& widths) {
  const size_t pairs = pair_count(call, widths);
  Pads pads(data_shape(call).size());
  insist(call, pairs <= pads.size(), kTooFewAxes, "the data {} has rank {}; for {} widths it must have {} or more",
         data_shape(call), pads.size(), widths.size(), pairs);
  for (size_t i = 0; i < pairs; ++i) pads[pads.size() - 1 - i] = {widths[2 * i], widths[2 * i + 1]};
  return pads;
}

// A bare integer stands for both sides of all the layer's axes.
Sizes layer_widths(const Call& call, size_t axes) {
  Sizes widths = call.attrs().integers("padding");
  if (!call.attrs().find("padding")->is_array()) widths.assign(2 * axes, call.attrs().integer("padding"));
  return widths;
}

Pads layer_pads(const Call& call, size_t axes) { return from_last_axis(call, layer_widths(call, axes)); }

void expect_pairs(Call& call, size_t least, size_t most) {
  const Sizes widths = layer_widths(call, most);
  const size_t pairs = pair_count(call, widths);
  expect(call, pairs >= least && pairs <= most, kCount, "padding has {} widths; it must have {}{}", widths.size(),
         least == most ? "" : "at most ", 2 * most);
}

// The paddings are input 1, unless an attribute takes its place.
bool has_widths_as_input(const Call& call) { return call.input_count() > 1 && !call.attrs().has("paddings"); }

Sizes input_widths(Call& call) {
  expect_type(call, 1, kIndexTypes);
  if (!kIndexTypes.contains(call.input(1).dtype)) return {};
  const Tensor* given = call.input_data(1);
  insist(call, given != nullptr, kUnknownWidths,
         "the values of input 1 decide the result's shape; give them with --inputs, as its \"value\", or as the "
         "attribute paddings in its place");
  Sizes widths;
  for (int64_t i = 0; i < given->size(); ++i) widths.push_back(given->integer(i));
  return widths;
}

Pads attribute_pairs(const Call& call) {
  if (!call.attrs().has("paddings")) call.attrs().integers("paddings");  // Throws that it is missing.
  const Json& listed = *call.attrs().find("paddings");
  const auto is_pair = [](const Json& entry) {
    return entry.is_array() && entry.as_array().size() == 2 && entry.as_array()[0].is_int() &&
           entry.as_array()[1].is_int();
  };
  const size_t rank = data_shape(call).size();
  insist(call,
         listed.is_array() && listed.as_array().size() == rank &&
             std::all_of(listed.as_array().begin(), listed.as_array().end(), is_pair),
         kPairs, "paddings is {}; for the data {} it must be a list of {} pairs of integers", excerpt(listed),
         data_shape(call), rank);
  Pads pads;
  for (const Json& entry : listed.as_array()) {
    const Sizes pair = Attrs{{"paddings", entry}}.integers("paddings");
    pads.push_back({pair[0], pair[1]});
  }
  return pads;
}

Pads mirror_pads(Call& call) {
  if (!has_widths_as_input(call)) return attribute_pairs(call);
  const Sizes widths = input_widths(call);
  Pads pads(data_shape(call).size());
  const Shape wanted{static_cast<int64_t>(pads.size()), 2};
  insist(call, call.input(1).shape == wanted, kPairs, "paddings has the shape {}; for the data {} it must have {}",
         call.input(1).shape, data_shape(call), wanted);
  for (size_t axis = 0; 2 * axis < widths.size(); ++axis) pads[axis] = {widths[2 * axis], widths[2 * axis + 1]};
  return pads;
}

// As pairs, even where the call lists all that go before and then all that go after.
Sizes pad_v3_widths(Call& call) {
  const bool is_input = has_widths_as_input(call);
  Sizes listed = is_input ? input_widths(call) : call.attrs().integers("paddings");
  if (is_input) {
    insist(call, call.input(1).shape.size() == 1, kPairs, "paddings has the shape {}; it must have one axis",
           call.input(1).shape);
  }
  const size_t pairs = pair_count(call, listed);
  if (call.attrs().flag("paddings_contiguous", true)) return listed;
  Sizes widths;
  for (size_t i = 0; i < pairs; ++i) widths.insert(widths.end(), {listed[i], listed[pairs + i]});
  return widths;
}

// Rules on the widths.

void add_padded_result(Call& call, const Pads& pads) {
  TensorType result = call.input(0);
  for (size_t axis = 0; axis < pads.size(); ++axis) {
    result.shape[axis] = result.shape[axis] + pads[axis].before + pads[axis].after;
  }
  call.add_result(std::move(result));
}

void expect_no_crops(Call& call, const Pads& pads) {
  for (size_t axis = 0; axis < pads.size(); ++axis) {
    const int64_t width = narrower_side(pads[axis]);
    expect(call, width >= 0, kNegative, "axis {} has the width {}; it must be 0 or more", axis, width);
  }
}

void expect_elements_left(Call& call, const Pads& pads) {
  for (size_t axis = 0; axis < pads.size(); ++axis) {
    const Dim& size = data_shape(call)[axis];
    const auto [before, after] = pads[axis];
    const Dim left = size + before + after;
    expect(call, at_most(1, left), kEmpty,
           "the widths {} and {} take axis {} from {} elements to {}; it must keep 1 or more", before, after, axis,
           size, left);
  }
}

void expect_crops_within(Call& call, const Pads& pads) {
  for (size_t axis = 0; axis < pads.size(); ++axis) {
    const Dim& size = data_shape(call)[axis];
    const int64_t width = narrower_side(pads[axis]);
    if (width >= 0) continue;
    expect(call, at_most(Dim(0) - width, size), kCrop,
           "axis {} has {} elements and the width {}; it must be {} or more", axis, size, width, Dim(0) - size);
  }
}

void expect_border(Call& call, const Pads& pads, Border border) {
  for (size_t axis = 0; axis < pads.size(); ++axis) {
    const int64_t width = wider_side(pads[axis]);
    if (width <= 0) continue;
    Dim size = data_shape(call)[axis];
    if (border == Border::Reflect || border == Border::Symmetric) {
      const Dim most = border == Border::Reflect ? size - 1 : size;
      expect(call, at_most(width, most), kMirrorWidth,
             "axis {} has {} elements and the width {}; it must be at most {}", axis, size, width, most);
      continue;
    }
    if (border == Border::Wrap) size = size + std::min<int64_t>(narrower_side(pads[axis]), 0);
    const bool has_data = expect(call, at_most(1, size), kNoData,
                                 "axis {} has {} elements to repeat; it must have 1 or more", axis, size);
    if (has_data && border == Border::Wrap && plainly_fails(at_most(width, size))) {
      call.warn(kWrapsTwice, message(call,
                                     "axis {} has {} elements and the width {}; the reference repeats the data, but "
                                     "MindSpore {} is known to differ, and PyTorch refuses the call",
                                     axis, size, width, release_name(call)));
    }
  }
}

// For PadV3, and for the layers that call it.
void expect_chip_takes(Call& call, const Pads& pads) {
  const Profile& chip = *call.target().chip;
  for (size_t axis = 0; axis < pads.size() && !chip.traits.flag("pad_v3_crops"); ++axis) {
    const int64_t width = narrower_side(pads[axis]);
    expect(call, width >= 0, kChipCrop, "axis {} has the width {}; on {} it must be 0 or more", axis, width, chip.name);
  }
  if (!chip.traits.has("pad_v3_most_axes")) return;
  const int64_t most = chip.traits.integer("pad_v3_most_axes");
  expect(call, static_cast<int64_t>(pads.size()) <= most, kChipRank,
         "the data has rank {}; on {} it must have at most {}", pads.size(), chip.name, most);
}

void expect_mirror(Call& call, const Pads& pads, Border border) {
  expect(call, !pads.empty() && pads.size() <= kMostMirroredAxes, kRank,
         "the data has rank {}; it must have from 1 to {}", pads.size(), kMostMirroredAxes);
  expect_no_crops(call, pads);
  expect_border(call, pads, border);
  if (pads.size() == 1 && release_has(call, "mirror_pad_fails_on_rank_1")) {
    call.warn(kVectorRefused, message(call,
                                      "the data has rank 1, which is legal, but MindSpore {} is known to fail on "
                                      "some such calls; add a leading axis of 1",
                                      release_name(call)));
  }
}

// Constant layers.

bool pads_by_mask(const Call& call) {
  return release_has(call, "constant_pad_uses_mask") && kReals.contains(call.input(0).dtype);
}

// The value as a tensor of the data's type holds it. An integer below 2^63 keeps all its digits.
Json held_fill(const Call& call) {
  if (!call.attrs().has("value")) return 0;
  const double value = call.attrs().number("value");
  const Json& given = *call.attrs().find("value");
  const DType dtype = part_type(call.input(0).dtype);
  const bool fits = dtype == DType::Int64 || (dtype == DType::UInt64 && value >= 0);
  if (fits && given.is_int() && value < 0x1p63) return given;
  const Tensor held = Tensor::from_doubles(dtype, {}, {&value, 1});
  return dtype == DType::Int64 ? Json(held.integer(0)) : Json(held.number(0));
}

void check_fill(Call& call) {
  const double value = call.attrs().number("value");
  const double held = number_of(held_fill(call));
  const DType dtype = call.input(0).dtype;
  if (!std::isfinite(held) && pads_by_mask(call)) {
    call.warn(kPoison, message(call,
                               "value is {} in {}; MindSpore {} multiplies it by a mask of zeros, so this non-finite "
                               "value poisons the data: all of it becomes NaN",
                               fmt::format("{}", held), dtype, release_name(call)));
  } else if (is_float(part_type(dtype)) ? std::isfinite(value) && !std::isfinite(held) : held != value) {
    call.warn(kFillChanges, message(call, "value is {}, which {} cannot hold; it is taken as {}",
                                    fmt::format("{}", value), dtype, fmt::format("{}", held)));
  }
}

void warn_of_state(Call& call, const Pads& pads) {
  if (call.target().process != "cpu" || !crops(pads) || !release_has(call, "cpu_pad_keeps_state")) return;
  call.warn(kKeepsState, message(call,
                                 "with a negative width, the CPU kernel of MindSpore {} may be right only on its "
                                 "first call in a process",
                                 release_name(call)));
}

void add_constant_layer_result(Call& call, size_t axes) {
  expect_pairs(call, axes == 1 ? 1 : 0, axes);
  const Pads pads = layer_pads(call, axes);
  expect_crops_within(call, pads);
  expect_elements_left(call, pads);
  if (!pads_by_mask(call)) expect_chip_takes(call, pads);
  warn_of_state(call, pads);
  add_padded_result(call, pads);
}

template <size_t kAxes>
void infer_constant_layer(Call& call) {
  expect_usable(call, {"padding", "value"});
  passes(call, [&] { check_fill(call); });
  add_constant_layer_result(call, kAxes);
}

void infer_zero_layer(Call& call) {
  expect_usable(call, {"padding"});
  add_constant_layer_result(call, 2);
}

template <size_t kAxes>
void expand_constant_layer(Builder& b) {
  const Expr x = b.input(0);
  const Pads pads = layer_pads(b.call(), kAxes);
  const Json fill = held_fill(b.call());
  const bool fits_constant = x.dtype() != DType::UInt64 || fill.as_double() < 0x1p63;
  if (pads_by_mask(b.call()) && fits_constant)
    return add_declared_result(pad_by_mask(x, pads, b.constant(fill, x.dtype())));
  const bool exceeds_double = fill.is_int() && std::abs(fill.as_double()) >= 0x1p53;
  add_declared_result(exceeds_double ? pad_with_tensor(x, pads, b.constant(fill, x.dtype()))
                                     : pad_with_number(x, pads, fill.as_double()));
}

// Reflection and replication layers.

template <size_t kAxes>
void infer_reflection_layer(Call& call) {
  expect_usable(call, {"padding"});
  const Sizes widths = layer_widths(call, kAxes);
  const Pads pads = from_last_axis(call, widths);
  if (!widths.empty()) expect_mirror(call, pads, Border::Reflect);
  if (widths.size() > 2 * kAxes) {
    call.warn(kUndocumented,
              message(call, "padding has {} widths; the manual allows {}, but MindSpore {} uses them all",
                      widths.size(), 2 * kAxes, release_name(call)));
  }
  if (kAxes == 3 && pads.size() == kMostMirroredAxes) {
    call.warn(kUndocumented, message(call,
                                     "the data has rank 5; the manual allows only 4, but MindSpore {} is known to "
                                     "differ and runs it on a CPU",
                                     release_name(call)));
  }
  add_padded_result(call, pads);
}

template <size_t kAxes>
void infer_replication_layer(Call& call) {
  expect_usable(call, {"padding"});
  const size_t rank = data_shape(call).size();
  const bool has_rank = expect(call, rank == kAxes + 1 || rank == kAxes + 2, kRank,
                               "the data has rank {}; it must have {} or {}", rank, kAxes + 1, kAxes + 2);
  expect_pairs(call, kAxes, kAxes);
  if (!has_rank) return;
  const Pads pads = layer_pads(call, kAxes);
  expect_border(call, pads, Border::Edge);
  expect_elements_left(call, pads);
  expect_chip_takes(call, pads);
  add_padded_result(call, pads);
}

template <size_t kAxes, Border kBorder>
void expand_border_layer(Builder& b) {
  add_declared_result(pad_from_data(b.input(0), layer_pads(b.call(), kAxes), kBorder));
}

// Primitives.

void infer_pad(Call& call) {
  expect_usable(call, {"paddings"});
  const Pads pads = attribute_pairs(call);
  expect_no_crops(call, pads);
  add_padded_result(call, pads);
}

void expand_pad(Builder& b) { add_declared_result(pad_with_number(b.input(0), attribute_pairs(b.call()), 0)); }

Border mirror_border(const Call& call) {
  const std::string mode = call.attrs().text("mode", "REFLECT");
  insist(call, mode == "REFLECT" || mode == "SYMMETRIC", kMode, "mode is {}; it must be REFLECT or SYMMETRIC",
         excerpt(mode));
  return mode == "REFLECT" ? Border::Reflect : Border::Symmetric;
}

void infer_mirror_pad(Call& call) {
  expect_usable(call, {"mode", "paddings"});
  expect(call, call.input_count() == 1 || has_widths_as_input(call), kPairs,
         "paddings is both an attribute and input 1; it must be only one of them");
  Border border = Border::Symmetric;  // The laxer one, if the mode is unknown.
  passes(call, [&] { border = mirror_border(call); });
  const Pads pads = mirror_pads(call);
  expect_mirror(call, pads, border);
  add_padded_result(call, pads);
}

void expand_mirror_pad(Builder& b) {
  add_declared_result(pad_from_data(b.input(0), mirror_pads(b.call()), mirror_border(b.call())));
}

// Empty in constant mode.
std::optional<Border> pad_v3_border(const Call& call) {
  const std::map<std::string, std::optional<Border>> borders{
      {"constant", std::nullopt}, {"reflect", Border::Reflect}, {"edge", Border::Edge}, {"circular", Border::Wrap}};
  const std::string mode = call.attrs().text("mode", "constant");
  insist(call, borders.contains(mode), kMode, "mode is {}; it must be constant, reflect, edge or circular",
         excerpt(mode));
  return borders.at(mode);
}

size_t fill_position(const Call& call) { return has_widths_as_input(call) ? 2 : 1; }

void expect_fill_input(Call& call, bool is_constant) {
  const size_t position = fill_position(call);
  const size_t most = is_constant ? position + 1 : position;
  if (!expect(call, call.input_count() <= most, kFill, "there are {} inputs; in this mode there must be at most {}",
              call.input_count(), most) ||
      call.input_count() <= position) {
    return;
  }
  expect_same_type(call, position, 0);
  expect_shape(call, call.input(position).shape, {}, kFill, "the fill");
}

// The data has a batch axis, a channel axis and those that are padded.
void expect_batch_of_channels(Call& call, size_t widths, Border border) {
  const size_t rank = data_shape(call).size();
  const size_t most = border == Border::Reflect ? 4 : 5;
  if (!expect(call, rank >= 3 && rank <= most, kRank, "the data has rank {}; in this mode it must have from 3 to {}",
              rank, most)) {
    return;
  }
  expect(call, widths == 2 * (rank - 2), kCount, "paddings has {} widths; in this mode and for rank {} it must have {}",
         widths, rank, 2 * (rank - 2));
}

void infer_pad_v3(Call& call) {
  expect_usable(call, {"mode", "paddings_contiguous", "paddings"});
  const bool has_mode = passes(call, [&] { pad_v3_border(call); });
  const bool has_border = has_mode && pad_v3_border(call).has_value();
  if (has_mode) expect_fill_input(call, !has_border);
  const Sizes widths = pad_v3_widths(call);
  if (has_widths_as_input(call) && !kIndexTypes.contains(call.input(1).dtype)) return;
  const Pads pads = from_last_axis(call, widths);
  if (has_border) {
    const Border kind = pad_v3_border(call).value();
    expect_batch_of_channels(call, widths.size(), kind);
    expect_border(call, pads, kind);
    const Profile& chip = *call.target().chip;
    expect(call, kind != Border::Wrap || chip.traits.flag("pad_v3_wraps"), kChipWrap,
           "mode is circular; on {} it must be constant, reflect or edge", chip.name);
  } else if (has_mode) {
    expect_crops_within(call, pads);
    warn_of_state(call, pads);
  }
  expect_elements_left(call, pads);
  expect_chip_takes(call, pads);
  add_padded_result(call, pads);
}

void expand_pad_v3(Builder& b) {
  const Expr x = b.input(0);
  const Pads pads = from_last_axis(b.call(), pad_v3_widths(b.call()));
  if (const auto border = pad_v3_border(b.call())) return add_declared_result(pad_from_data(x, pads, *border));
  const size_t fill = fill_position(b.call());
  add_declared_result(fill < b.input_count() ? pad_with_tensor(x, pads, b.input(fill)) : pad_with_number(x, pads, 0));
}

const OpFamily kPadding{
    "padding",
    {
        layer("nn.ConstantPad1d", 1, infer_constant_layer<1>, expand_constant_layer<1>,
              "Pads the last axis with a value. A negative width crops."),
        layer("nn.ConstantPad2d", 1, infer_constant_layer<2>, expand_constant_layer<2>,
              "Pads up to two axes, from the last, with a value. A negative width crops."),
        layer("nn.ConstantPad3d", 1, infer_constant_layer<3>, expand_constant_layer<3>,
              "Pads up to three axes, from the last, with a value. A negative width crops."),
        layer("nn.ZeroPad2d", 1, infer_zero_layer, expand_constant_layer<2>,
              "Pads up to two axes, from the last, with zeros. A negative width crops."),
        layer("nn.ReflectionPad1d", 1, infer_reflection_layer<1>, expand_border_layer<1, Border::Reflect>,
              "Pads the last axis with its mirror image about the outermost element."),
        layer("nn.ReflectionPad2d", 1, infer_reflection_layer<2>, expand_border_layer<2, Border::Reflect>,
              "Pads two axes, from the last, with their mirror images about the outermost elements."),
        layer("nn.ReflectionPad3d", 1, infer_reflection_layer<3>, expand_border_layer<3, Border::Reflect>,
              "Pads three axes, from the last, with their mirror images about the outermost elements."),
        layer("nn.ReplicationPad1d", 1, infer_replication_layer<1>, expand_border_layer<1, Border::Edge>,
              "Pads the last axis by repeating its outermost elements. A negative width crops."),
        layer("nn.ReplicationPad2d", 1, infer_replication_layer<2>, expand_border_layer<2, Border::Edge>,
              "Pads two axes, from the last, by repeating their outermost elements. A negative width crops."),
        layer("nn.ReplicationPad3d", 1, infer_replication_layer<3>, expand_border_layer<3, Border::Edge>,
              "Pads three axes, from the last, by repeating their outermost elements. A negative width crops."),
        layer("Pad", 1, infer_pad, expand_pad, "Pads with zeros, by a pair of widths for each axis from the first."),
        layer("MirrorPad", {1, 2}, infer_mirror_pad, expand_mirror_pad,
              "Pads with mirror images, by a pair of widths for each axis from the first."),
        layer("PadV3", {1, 3}, infer_pad_v3, expand_pad_v3,
              "Pads from the last axis with a fill, a reflection, the edge or the other end. A negative width crops."),
    }};

}  // namespace
}  // namespace msconv::layers
