#include "libverify/precision/hazards.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "libconvert/tensor/narrow_float.h"
#include "libref/ball/ball.h"
#include "libref/run.h"
#include "libverify/precision/measures.h"

namespace msverify::precision {
namespace {

using msconv::Graph;
using msconv::Tensor;
using msconv::ValueId;

// Each trial runs the node again, and a recurrent layer has thousands of steps.
constexpr size_t kMostUnderflowTrials = 32;

// A tensor that the narrowed node holds in the narrow type.
struct Held {
  ValueId id;
  Place place;
  std::string label;
  Tensor exact;
  RangeUse use;

  bool is_mask() const { return use.masking > 0 && use.masking == use.overflowing; }
};

class Examiner {
 public:
  Examiner(const NarrowedNode& node, const Tensors& inputs, const Tensors& exact, const Narrowing& narrowing)
      : node_(node), steps_(node.steps()), inputs_(inputs), exact_(exact), narrowing_(narrowing) {}

  NodeForecast examine() {
    hold_what_is_read();
    hold_results();
    // Saturation can hide an overflow that another input would show, so IEEE 754 has a say on every chip.
    const std::optional<Tensors> plain = node_.narrowed(inputs_, false);
    const double plain_error = node_.error(exact_, plain);
    const double error = narrowing_.saturates ? node_.error(exact_, node_.narrowed(inputs_)) : plain_error;
    const double worse = overflows_only_in_masks() ? error : std::max(error, plain_error);
    const bool is_harmed = worse > narrowing_.tolerance;

    if (is_harmed) {
      hold_steps();
      find_underflow();
    }
    find_overflows(is_harmed);
    if (is_harmed && hazards_.empty()) add_loss(plain.has_value(), worse);
    if (!is_harmed && plain) find_lost_guard(*plain);
    return {.is_narrowed = true, .error = error, .hazards = std::move(hazards_)};
  }

 private:
  void hold(ValueId id, Place place, std::string label, const Tensor& tensor) {
    if (!node_.is_narrowed(id)) return;
    held_.push_back({id, place, std::move(label), tensor, range_use(tensor, narrowing_.type)});
  }

  std::string named(std::string_view role, ValueId id) const {
    return fmt::format("the {} '{}'", role, steps_.values[id].name);
  }

  void hold_what_is_read() {
    for (ValueId id = 0; id < steps_.values.size(); ++id) {
      const std::optional<msconv::Constant>& constant = steps_.values[id].constant;
      if (!constant) continue;
      hold(id, Place::Weight, constant->data.size() == 1 ? "a constant" : named("weight", id), constant->data);
    }
    for (size_t i = 0; i < inputs_.size(); ++i) {
      hold(steps_.inputs[i], Place::Operand, named("operand", steps_.inputs[i]), inputs_[i]);
    }
  }

  void hold_results() {
    const std::vector<msconv::Result> results = results_of(steps_);
    for (size_t i = 0; i < results.size(); ++i) {
      if (!results[i].is_fake) hold(results[i].value, Place::Result, named("result", results[i].value), exact_[i]);
    }
  }

  bool overflows_only_in_masks() const {
    const auto is_mask = [](const Held& held) { return held.is_mask(); };
    const auto is_other = [](const Held& held) { return held.use.overflowing > held.use.masking; };
    return std::any_of(held_.begin(), held_.end(), is_mask) && std::none_of(held_.begin(), held_.end(), is_other);
  }

  void hold_steps() {
    Graph exposed = steps_;
    exposed.outputs.clear();
    std::vector<std::string> labels;
    for (const msconv::Node& step : steps_.nodes) {
      for (const ValueId id : step.outputs) {
        const bool is_result = std::find(steps_.outputs.begin(), steps_.outputs.end(), id) != steps_.outputs.end();
        if (is_result || !node_.is_narrowed(id)) continue;
        const bool is_square = step.op == "Mul" && step.inputs[0] == step.inputs[1];
        exposed.outputs.push_back(id);
        labels.push_back(is_square ? "a square inside it" : fmt::format("the step {} inside it", step.op));
      }
    }
    if (labels.empty()) return;
    const Tensors values = msref::run_midpoints(exposed, inputs_);
    for (size_t i = 0; i < labels.size(); ++i) hold(exposed.outputs[i], Place::Step, labels[i], values[i]);
  }

  std::string overflow_message(const Held& held) const {
    const double extreme = held.use.extreme;
    const double stored = narrowing_.saturates ? msconv::float_format(narrowing_.type).largest : msref::kInfinity;
    std::string message =
        fmt::format("{} {} {:.6g}, which becomes {} in {}", held.label, held.exact.size() == 1 ? "is" : "reaches",
                    extreme, fmt::format("{:g}", std::copysign(stored, extreme)), name_of(narrowing_.type));
    if (held.exact.size() > 1) message += fmt::format(" ({} of {} elements)", held.use.overflowing, held.exact.size());
    if (held.place == Place::Weight && held.is_mask()) {
      message += narrowing_.saturates ? "; if it is a mask, -1e4 would fit"
                                      : "; if it is a mask, a product with 0 or a wholly masked row gives NaN, and "
                                        "-1e4 would fit";
    }
    return message;
  }

  // An overflow that leaves the result right, as of a mask or a limit of Clip, is only a note. Not so in other
  // weights, of which other inputs may read other parts. Of the steps, the first is the cause and the rest follow.
  void find_overflows(bool is_harmed) {
    for (const Held& held : held_) {
      if (held.use.overflowing == 0 || (held.place == Place::Step && !hazards_.empty())) continue;
      const bool is_flag = is_harmed || (held.place == Place::Weight && held.exact.size() > 1 && !held.is_mask());
      hazards_.push_back({Kind::Overflow, held.place, held.use.extreme, overflow_message(held), is_flag});
    }
  }

  // The node's error if this one tensor underflowed and all else were exact.
  double error_of_underflow(const Held& held) const {
    const Tensor changed = with_underflow(held.exact, narrowing_.type, narrowing_.flushes_subnormals);
    if (held.place == Place::Result) return scaled_error(held.exact, changed);
    Graph trial = steps_;
    Tensors inputs = inputs_;
    if (held.place == Place::Operand) {
      for (size_t i = 0; i < inputs.size(); ++i) {
        if (trial.inputs[i] == held.id) inputs[i] = changed;
      }
    } else {
      const ValueId stand_in =
          trial.add_value({.type = steps_.type(held.id), .constant = msconv::Constant{changed, {}}});
      for (msconv::Node& step : trial.nodes) std::replace(step.inputs.begin(), step.inputs.end(), held.id, stand_in);
    }
    return node_.error(exact_, msref::run_midpoints(trial, inputs));
  }

  void add_underflow(const Held& held, std::string_view consequence) {
    const double smallest = held.use.smallest;
    const double stored = narrowing_.flushes_subnormals ? 0 : round_to(msconv::float_format(narrowing_.type), smallest);
    const std::string subject = held.exact.size() == 1
                                    ? fmt::format("{} is", held.label)
                                    : fmt::format("{} has {} of {} elements below the normal range, down to",
                                                  held.label, held.use.subnormal, held.exact.size());
    hazards_.push_back({Kind::Underflow, held.place, smallest,
                        fmt::format("{} {:.3g}, which becomes {:.3g} in {}; {}", subject, smallest, stored,
                                    name_of(narrowing_.type), consequence)});
  }

  void find_underflow() {
    size_t trials = 0;
    for (const Held& held : held_) {
      if (held.use.subnormal == 0) continue;
      if (++trials > kMostUnderflowTrials) return;
      if (error_of_underflow(held) > narrowing_.tolerance / 2) return add_underflow(held, "that changes the result");
    }
  }

  // In `variance + epsilon` the loss is tiny beside the other elements, but the sum was meant never to be zero.
  void find_lost_guard(const Tensors& narrowed) {
    for (const Held& held : held_) {
      if (held.place != Place::Weight || held.exact.size() != 1 || held.use.subnormal == 0) continue;
      if (held.use.vanishing == 0 && !narrowing_.flushes_subnormals) continue;
      if (loses_value(exact_[0], narrowed[0], held.use.smallest)) {
        return add_underflow(held, "it no longer keeps the result from 0");
      }
    }
  }

  void add_loss(bool has_run, double error) {
    std::string effect = fmt::format("changes the result by {:.3g}%", 100 * error);
    if (std::isinf(error)) effect = has_run ? "gives NaN or infinity in place of a number" : "makes an index illegal";
    hazards_.push_back({.message = fmt::format("rounding to {} {}", name_of(narrowing_.type), effect)});
  }

  const NarrowedNode& node_;
  const Graph& steps_;
  const Tensors& inputs_;
  const Tensors& exact_;
  const Narrowing& narrowing_;
  std::vector<Held> held_;
  std::vector<Hazard> hazards_;
};

}  // namespace

NodeForecast examine_node(const NarrowedNode& node, const Tensors& inputs, const Tensors& exact,
                          const Narrowing& narrowing) {
  return node.is_narrowed() ? Examiner(node, inputs, exact, narrowing).examine() : NodeForecast();
}

}  // namespace msverify::precision
