// What the pooling dialects share: reading a call's settings, and turning its windows into results and steps.
#pragma once

#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>

#include "libconvert/ops/builder.h"
#include "libconvert/ops/layers/layer.h"
#include "libconvert/ops/operands.h"
#include "libconvert/ops/pooling/windows.h"

namespace msconv::pooling {

using layers::kIndexTypes;

using Words = std::initializer_list<std::string_view>;

// How a setting with a value for each axis may be written, besides one integer for all.
enum class Tuples { OfOneOrAll, OfAll, Never };

// Reads the settings of a MindSpore layer or primitive. A bad one is reported and replaced by a harmless value, so
// that every broken rule is found.
class Request {
 public:
  Request(Call& call, size_t axes, Words known_attrs);

  Call& call() const { return *call_; }
  size_t axes() const { return axes_; }
  const Shape& shape() const { return call_->input(0).shape; }
  bool has(std::string_view name) const { return call_->attrs().has(name); }

  // False once the windows or the rank are known to be wrong.
  bool is_sound() const { return is_sound_; }
  bool check(bool holds) {
    is_sound_ &= holds;
    return holds;
  }

  // An empty fallback makes the attribute required.
  Sizes window(std::string_view name, Tuples tuples, const Sizes& fallback = {});
  Sizes stride(std::string_view name, Tuples tuples, const Sizes& fallback = {});
  Sizes dilation(Tuples tuples);
  Sizes padding(std::string_view name, Tuples tuples, const Sizes& fallback = {0});
  Sizes per_axis(std::string_view name, size_t count, Tuples tuples, const Sizes& fallback, int64_t least,
                 const Rule& rule);
  bool flag(std::string_view name, bool fallback = false);
  std::string pad_mode(Words allowed);  // In lower case.

  // Checks the rank, and places the pooled axes by `data_format`, whose default is the first of `formats`.
  Windows windows(bool may_lack_batch, Words formats = {});

  // Calls `read`. If that throws RuleError, reports it and returns the fallback.
  template <typename Value, typename Read>
  Value reported(Value fallback, Read read) {
    check(layers::passes(*call_, [&] { fallback = read(); }));
    return fallback;
  }

 private:
  Call* call_;
  size_t axes_;
  bool is_sound_ = true;
};

// What a forward call asks for.
struct Pooling {
  std::string_view primitive;  // PoolMax or PoolMean.
  Windows windows;
  Shape result;
  std::optional<DType> index_type;  // Of a second result.
};

// Nothing unless the request is sound and the windows fit.
std::optional<Pooling> finish(Request& request, std::string_view primitive, const Windows& windows,
                              std::optional<DType> index_type = std::nullopt);

void add_results(Call& call, const Pooling& pooling);
void add_steps(Builder& b, const Pooling& pooling);

// Adds a step that gives the call's next result.
void add_last_step(Builder& b, std::string_view op, const std::vector<Expr>& inputs, Attrs attrs);

// The attributes that name a plane of fixed sizes.
Attrs with_plane(Builder& b, Attrs attrs, size_t first_axis, const Shape& plane);

// A call that has passed its check lacks a description only if the check had data that the expansion has not.
void insist_on_description(const Call& call, bool has_description);

// An operator whose `describe` checks a call and says what it asks for, or gives nothing after an error.
// add_results and add_steps do the rest.
template <auto describe>
OpDef described(std::string_view name, Arity inputs, std::string_view summary) {
  return {.name = name,
          .inputs = inputs,
          .infer =
              [](Call& call) {
                if (const auto asked = describe(call)) add_results(call, *asked);
              },
          .expand =
              [](Builder& b) {
                const auto asked = describe(b.call());
                insist_on_description(b.call(), asked.has_value());
                add_steps(b, *asked);
              },
          .summary = summary};
}

// int32 or int64, and by default the latter. Throws RuleError.
DType index_type(const Call& call, std::string_view attr);

// Input 1 has a number in [0, 1) for each plane and pooled axis.
void expect_samples(Call& call, const Windows& windows, const Shape& shape);

// For each pooled axis, which of a plane's samples is its own. Throws RuleError.
Sizes sample_order(const Attrs& attrs, size_t axes);

// If the indices are given, they lie in [0, limit).
void expect_indices_below(Call& call, size_t position, const Dim& limit);

// An int32 index must be able to count all the cells.
void expect_countable(Call& call, DType index_type, const Dim& cells);

// For an input that decides a shape. If its contents are not given but the results are declared, takes those, and
// returns true.
bool takes_declared_results(Call& call, size_t position);

// The contents of an input of integers that decides a shape. Throws RuleError unless they are given.
Sizes given_sizes(const Call& call, size_t position, std::string_view name);

}  // namespace msconv::pooling
