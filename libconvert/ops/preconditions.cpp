#include "libconvert/ops/preconditions.h"

#include <fmt/core.h>

#include <algorithm>

namespace msconv {
namespace {

const Rule kNotFloat{"composite.operand.not-float", Basis::Mathematics,
                     "A composite that is defined on real numbers has float operands."};
const Rule kRank{"composite.operand.rank", Basis::Mathematics, "An operand has the axes that its composite works on."};
const Rule kShape{"composite.operand.shape", Basis::Mathematics, "A composite's operands have shapes that agree."};
const Rule kLayout{"expand.layout", Basis::Release, "An expander takes only the layouts that it lists."};
const Rule kDType{"expand.dtype", Basis::Release, "An expander takes only the types that it lists."};
const Rule kCondition{"expand.condition", Basis::Release, "An expander takes only the cases that it was written for."};
const Rule kWrongAxis{"expand.wrong-axis", Basis::Release,
                      "Where a release's expander reduces the wrong axes, its profile does the same and warns."};
const Rule kMissingAttr{"expand.missing-attribute", Basis::Release,
                        "An expander needs its attributes spelled out; a run takes the operator's defaults."};

const std::string& op_of(Expr x) { return x.builder().call().node().op; }

// Gives "a", "a or b" or "a, b or c".
template <typename Item, typename Name>
std::string alternatives(std::initializer_list<Item> items, Name name) {
  std::string text;
  for (const Item& item : items) {
    if (!text.empty()) text += &item + 1 == items.end() ? " or " : ", ";
    text += name(item);
  }
  return text;
}

}  // namespace

void require_float(Expr x) {
  x.builder().require(is_float(x.dtype()), kNotFloat,
                      fmt::format("{} has an operand of type {}; it takes float16, bfloat16, float32 or float64",
                                  op_of(x), name_of(x.dtype())));
}

void require_rank_at_least(Expr x, size_t rank) {
  x.builder().require(
      x.rank() >= rank, kRank,
      fmt::format("{} has an operand of shape {}; it takes rank {} or more", op_of(x), to_string(x.shape()), rank));
}

void require_shape(Expr x, const Shape& shape, const std::string& role) {
  const Shape found = x.rank() == 0 ? Shape{1} : x.shape();
  const Shape wanted = shape.empty() ? Shape{1} : shape;
  if (found == wanted) return;
  const std::string message =
      fmt::format("in {}, {} has shape {}; it must be {}", op_of(x), role, to_string(found), to_string(wanted));
  x.builder().require(found.size() == wanted.size(), kShape, message);
  for (size_t i = 0; i < found.size(); ++i) x.builder().require(equal(found[i], wanted[i]), kShape, message);
}

void expect_that(Builder& b, bool holds, const std::string& found) { b.decline_unless(holds, kCondition, found); }

void expect_layout(Expr x, std::initializer_list<std::string_view> layouts) {
  const std::string layout = x.type().layout;
  if (std::find(layouts.begin(), layouts.end(), layout) != layouts.end()) return;
  x.builder().decline_unless(false, kLayout,
                             fmt::format("an operand has layout {}; the expander takes {}", layout,
                                         alternatives(layouts, [](std::string_view name) { return name; })));
}

void expect_default_layouts(Builder& b, size_t first_input) {
  for (size_t i = first_input; i < b.input_count(); ++i) expect_layout(b.input(i), {kDefaultLayout});
}

void expect_same_layouts(Builder& b) {
  const std::string& first = b.call().input(0).layout;
  for (size_t i = 1; i < b.input_count(); ++i) {
    const std::string& layout = b.call().input(i).layout;
    b.decline_unless(layout == first, kLayout,
                     fmt::format("input {} has layout {} and input 0 has {}; the expander wants one layout for all", i,
                                 layout, first));
  }
}

void expect_dtype(Expr x, std::initializer_list<DType> dtypes) {
  x.builder().decline_unless(std::find(dtypes.begin(), dtypes.end(), x.dtype()) != dtypes.end(), kDType,
                             fmt::format("an operand has type {}; the expander takes {}", name_of(x.dtype()),
                                         alternatives(dtypes, [](DType dtype) { return name_of(dtype); })));
}

void expect_attrs(Builder& b, std::initializer_list<std::string_view> names) {
  for (const std::string_view name : names) {
    if (b.attrs().has(name)) continue;
    b.decline_unless(false, kMissingAttr, fmt::format("the attribute {} is missing", name));
    b.call().warn(kMissingAttr, fmt::format("{} lacks the attribute {}; a run takes the operator's default",
                                            b.call().node().op, name));
  }
}

bool takes_axis_0_as_all(const Builder& b, size_t rank) {
  const Json* axis = b.attrs().find("axis");
  return rank > 1 && axis != nullptr && axis->is_int() && axis->as_int() == 0 &&
         b.release().flag("bare_axis_0_means_all");
}

void warn_of_wrong_axis(Builder& b, const std::string& fault) {
  b.call().warn(kWrongAxis, fmt::format("in MindSpore {}, the expander of {} {}; so does this expansion",
                                        b.call().target().release->name, b.call().node().op, fault));
}

void refuse_blocked_layout(Expr x) {
  const std::string layout = x.type().layout;
  for (const std::string_view plain : {"DefaultFormat", "NCHW", "NHWC", "ND", "HWCN", "NCDHW", "NDHWC"}) {
    if (layout == plain) return;
  }
  throw Declined(kLayout, fmt::format("{} names axes, which are not known in layout {}; use a plain one such as {}",
                                      op_of(x), layout, kDefaultLayout));
}

}  // namespace msconv
