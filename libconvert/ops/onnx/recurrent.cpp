// ONNX's recurrent layers, unrolled over the sequence.
#include <algorithm>
#include <array>
#include <optional>

#include "libconvert/ops/onnx/steps.h"
#include "libconvert/ops/permute.h"
#include "libconvert/ops/preconditions.h"
#include "libconvert/support/text.h"

namespace msconv::onnx_ops {
namespace {

constexpr int64_t kLongestSequence = 1024;

enum Input : size_t { kData, kWeights, kRecurrence, kBias, kLengths, kFirstState, kPeepholes = 7 };

struct Activation {
  std::string op;
  Attrs attrs;
};

struct KnownActivation {
  std::string_view name;
  int settings;  // It takes alpha, or alpha and beta.
};

constexpr std::array<KnownActivation, 9> kActivations{{{"Relu", 0},
                                                       {"Tanh", 0},
                                                       {"Sigmoid", 0},
                                                       {"Softsign", 0},
                                                       {"Softplus", 0},
                                                       {"LeakyRelu", 1},
                                                       {"ThresholdedRelu", 1},
                                                       {"Elu", 1},
                                                       {"HardSigmoid", 2}}};

// One direction of a layer. Its states are [batch, hidden].
struct Direction {
  Expr gate(Expr all, int64_t index) const { return part(all, all.rank() - 1, index * hidden, hidden); }

  // The state's part of `count` gates, from `first` on.
  Expr recurrent(Expr state, int64_t first, int64_t count) const {
    std::vector<Expr> inputs{state, part(recurrence, 0, first * hidden, count * hidden)};
    if (bias) inputs.push_back(part(*bias, 0, first * hidden, count * hidden));
    return state.builder().emit("MatMul", inputs, {{"transpose_a", false}, {"transpose_b", true}});
  }

  Expr activated(size_t which, Expr x) const {
    return x.builder().emit(activations[which].op, {x}, activations[which].attrs);
  }

  Expr clipped(size_t which, Expr x) const {
    const Attrs& attrs = x.builder().attrs();
    return activated(which, attrs.has("clip") ? minimum(maximum(x, -attrs.number("clip")), attrs.number("clip")) : x);
  }

  int64_t hidden;
  Expr recurrence;
  std::optional<Expr> bias;
  std::optional<Expr> peepholes;
  std::span<const Activation> activations;
};

using States = std::vector<Expr>;

// `fed` is the data's part of all gates.
States simple_step(const Direction& d, Expr fed, const States& old) {
  return {d.clipped(0, fed + d.recurrent(old[0], 0, 1))};
}

States gru_step(const Direction& d, Expr fed, const States& old) {
  const Expr state = old[0];
  const Expr gates = d.clipped(0, part(fed, 1, 0, 2 * d.hidden) + d.recurrent(state, 0, 2));
  const Expr update = d.gate(gates, 0);
  const Expr reset = d.gate(gates, 1);
  const Expr recalled =
      flag(fed.builder(), "linear_before_reset") ? reset * d.recurrent(state, 2, 1) : d.recurrent(reset * state, 2, 1);
  return {(1 - update) * d.clipped(1, d.gate(fed, 2) + recalled) + update * state};
}

States lstm_step(const Direction& d, Expr fed, const States& old) {
  const Expr sums = fed + d.recurrent(old[0], 0, 4);
  const auto opened = [&](int64_t index, Expr cell) {
    return d.clipped(0, d.peepholes ? d.gate(sums, index) + d.gate(*d.peepholes, index) * cell : d.gate(sums, index));
  };
  const Expr input = opened(0, old[1]);
  const Expr forget = flag(fed.builder(), "input_forget") ? 1 - input : opened(2, old[1]);
  const Expr cell = forget * old[1] + input * d.clipped(1, d.gate(sums, 3));
  return {opened(1, cell) * d.activated(2, cell), cell};
}

struct Cell {
  int64_t gates;
  size_t states;
  std::vector<std::string> activations;
  States (*step)(const Direction&, Expr, const States&);
};

std::vector<Activation> activations_of(const Builder& b, const Cell& cell, size_t directions) {
  const size_t count = cell.activations.size() * directions;
  Json::Array names;
  while (names.size() < count) names.emplace_back(cell.activations[names.size() % cell.activations.size()]);
  if (const Json* listed = b.attrs().find("activations")) {
    insist(b.call(), listed->is_array() && listed->as_array().size() >= count, kAttribute,
           "activations is {}; it must have {} names", excerpt(*listed), count);
    names = listed->as_array();
  }
  const std::array settings{numbers_attribute(b, "activation_alpha"), numbers_attribute(b, "activation_beta")};
  std::array<size_t, 2> taken{};
  std::vector<Activation> activations;
  for (const Json& name : names) {
    const auto* known = std::find_if(kActivations.begin(), kActivations.end(), [&](const KnownActivation& each) {
      return name.is_string() && equal_in_any_case(name.as_string(), each.name);
    });
    insist(b.call(), known != kActivations.end(), kUnsupported,
           "the activation {} is unsupported; use one that is an operator of its own", excerpt(name));
    Activation& activation = activations.emplace_back(Activation{fmt::format("onnx.{}", known->name), {}});
    for (size_t i = 0; i < static_cast<size_t>(known->settings); ++i) {
      if (taken[i] < settings[i].size()) activation.attrs.set(i == 0 ? "alpha" : "beta", settings[i][taken[i]++]);
    }
  }
  return activations;
}

Expr stacked(const std::vector<Expr>& parts, int64_t axis) {
  return parts.size() == 1 ? parts[0] : parts[0].builder().emit("Concat", parts, {{"axis", axis}});
}

// Works with the sequence first, whatever the layout.
class Layer {
 public:
  Layer(Builder& b, const Cell& cell) : b_(b), cell_(cell), is_batch_first_(flag(b, "layout")) {
    for (const size_t i : {kData, kWeights, kRecurrence}) operands::insist_on_rank(b.call(), i, 3, 3);
    require_same_types(b, kLengths);
    const Shape data = b.input(kData).shape();
    length_ = data[is_batch_first_ ? 1 : 0];
    batch_ = data[is_batch_first_ ? 0 : 1];
    direction_ = choice(b, "direction", {"forward", "reverse", "bidirectional"});
    directions_ = direction_ == "bidirectional" ? 2 : 1;
    hidden_ = b.attrs().integer("hidden_size", b.size(b.input(kRecurrence).shape()[2]));
    const Dim width = Dim(hidden_) * cell.gates;
    require_input(kWeights, {directions_, width, data[2]}, "W");
    require_input(kRecurrence, {directions_, width, hidden_}, "R");
    require_input(kBias, {directions_, width * 2}, "B");
    require_input(kLengths, {batch_}, "sequence_lens");
    require_input(kPeepholes, {directions_, Dim(hidden_) * 3}, "P");
    const Shape state = is_batch_first_ ? Shape{batch_, directions_, hidden_} : Shape{directions_, batch_, hidden_};
    for (size_t i = 0; i < cell.states; ++i) require_input(kFirstState + i, state, "an initial state");
    insist(b.call(), b.size(length_) >= 1 && b.size(length_) <= kLongestSequence, kUnsupported,
           "a sequence of {} steps is unsupported; feed it in parts of 1 to {}", length_, kLongestSequence);
    activations_ = activations_of(b, cell, static_cast<size_t>(directions_));
  }

  void add_results() const {
    std::vector<std::vector<Expr>> results(1 + cell_.states);
    for (int64_t index = 0; index < directions_; ++index) {
      const std::vector<Expr> own = run(index);
      for (size_t i = 0; i < own.size(); ++i) results[i].push_back(own[i]);
    }
    const DType dtype = b_.input(kData).dtype();
    const Expr y = shaped(stacked(results[0], 1), {length_, directions_, batch_, hidden_});
    b_.add_result(narrowed(is_batch_first_ ? permuted(y, {2, 0, 1, 3}) : y, dtype));
    for (size_t i = 1; i < results.size(); ++i) b_.add_result(narrowed(swap_axes(stacked(results[i], 0)), dtype));
  }

 private:
  void require_input(size_t position, const Shape& shape, const std::string& name) const {
    if (b_.has_input(position)) require_shape(b_.input(position), shape, name);
  }

  Expr swap_axes(Expr x) const { return is_batch_first_ ? permuted(x, {1, 0, 2}) : x; }

  static Expr entry(Expr x, int64_t index) { return reshape(part(x, 0, index, 1), without_axes(x.shape(), {0})); }

  // The outputs [length, 1, batch, hidden], then each last state [1, batch, hidden].
  std::vector<Expr> run(int64_t index) const {
    const auto own = [&](size_t position) { return entry(wide_input(b_, position), index); };
    const size_t count = cell_.activations.size();
    Direction d{
        hidden_, own(kRecurrence), {}, {}, std::span(activations_).subspan(static_cast<size_t>(index) * count, count)};
    const Expr data = swap_axes(wide_input(b_, kData));
    const int64_t width = hidden_ * cell_.gates;
    std::vector<Expr> inputs{reshape(data, {length_ * batch_, data.shape()[2]}), own(kWeights)};
    if (b_.has_input(kBias)) {
      inputs.push_back(part(own(kBias), 0, 0, width));
      d.bias = part(own(kBias), 0, width, width);
    }
    if (b_.has_input(kPeepholes)) d.peepholes = own(kPeepholes);
    const int64_t steps = table_size(b_, length_);
    const Expr fed =
        reshape(b_.emit("MatMul", inputs, {{"transpose_a", false}, {"transpose_b", true}}), {steps, batch_, width});

    States states;
    for (size_t i = kFirstState; i < kFirstState + cell_.states; ++i) {
      states.push_back(b_.has_input(i) ? entry(swap_axes(wide_input(b_, i)), index)
                                       : filled(b_, data.dtype(), {table_size(b_, batch_), hidden_}, 0));
    }
    const bool is_reversed = index == 1 || direction_ == "reverse";
    std::vector<Expr> outputs;
    for (int64_t done = 0; done < steps; ++done) {
      const int64_t time = is_reversed ? steps - 1 - done : done;
      States next = cell_.step(d, entry(fed, time), states);
      Expr output = next[0];
      if (b_.has_input(kLengths)) {
        const Expr is_within = reshape(b_.input(kLengths), {batch_, 1}) > static_cast<double>(time);
        output = select(is_within, output, 0);
        for (size_t i = 0; i < next.size(); ++i) next[i] = select(is_within, next[i], states[i]);
      }
      outputs.push_back(reshape(output, {1, 1, batch_, hidden_}));
      states = std::move(next);
    }
    if (is_reversed) std::reverse(outputs.begin(), outputs.end());
    std::vector<Expr> results{stacked(outputs, 0)};
    for (const Expr state : states) results.push_back(reshape(state, {1, batch_, hidden_}));
    return results;
  }

  Builder& b_;
  const Cell& cell_;
  bool is_batch_first_;
  std::string direction_;
  Dim length_;
  Dim batch_;
  int64_t directions_ = 1;
  int64_t hidden_ = 0;
  std::vector<Activation> activations_;
};

void simple(Builder& b) { Layer(b, {1, 1, {"Tanh"}, simple_step}).add_results(); }
void gru(Builder& b) { Layer(b, {3, 1, {"Sigmoid", "Tanh"}, gru_step}).add_results(); }
void lstm(Builder& b) { Layer(b, {4, 2, {"Sigmoid", "Tanh", "Tanh"}, lstm_step}).add_results(); }

const OpFamily kRecurrent{
    "ONNX recurrent",
    {
        composite("onnx.RNN", {3, 6}, simple, "A simple recurrent layer, in one or both directions."),
        composite("onnx.GRU", {3, 6}, gru, "A layer of gated recurrent units."),
        composite("onnx.LSTM", {3, 8}, lstm, "A long short-term memory layer."),
    }};

}  // namespace
}  // namespace msconv::onnx_ops
