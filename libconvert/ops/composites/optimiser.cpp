// The update steps of optimisers. Most overwrite their inputs, and list fake results to keep those writes alive.
#include "libconvert/ops/formula.h"
#include "libconvert/ops/preconditions.h"

namespace msconv {
namespace {

constexpr double kLambFloat32Guard = 0x1p-126;

// A decay rate and its complement, which some operators take as an input of its own.
struct Rate {
  Expr beta;
  Expr rest;
};

Rate rate(Expr beta) { return {beta, 1 - beta}; }

struct Moments {
  Expr m;
  Expr v;
};

Moments decayed(const Moments& old, Expr gradient, const Rate& first, const Rate& second) {
  return {first.beta * old.m + first.rest * gradient, second.beta * old.v + second.rest * square(gradient)};
}

// The same function, rounded differently.
Moments interpolated(const Moments& old, Expr gradient, const Rate& first, const Rate& second) {
  return {old.m + first.rest * (gradient - old.m), old.v + second.rest * (square(gradient) - old.v)};
}

Expr direction(const Moments& moments, Expr epsilon) { return moments.m / (sqrt(moments.v) + epsilon); }

void fused_adam(Builder& b) {
  const auto [beta1, rest1, beta2, rest2, epsilon, lr, param, m, v, gradient] = b.inputs<10>();
  expect_same_layouts(b);
  const Moments next = decayed({m, v}, gradient, {beta1, rest1}, {beta2, rest2});
  Expr update = direction(next, epsilon);
  if (const bool has_decay = b.input_count() == 11; has_decay) update = update + b.input(10) * param;
  const Expr next_param = param - lr * update;
  b.add_result(inplace_assign(v, next.v, inplace_assign(m, next.m, inplace_assign(param, next_param, next_param))));
}

void adam(Builder& b) {
  const auto [param, m, v, beta1_power, beta2_power, lr, beta1, beta2, epsilon, gradient] = b.inputs<10>();
  require_float(param);
  expect_attrs(b, {"use_nesterov"});
  const bool interpolates = b.release().flag("adam_interpolates_moments");
  const Rate first = rate(beta1);
  const Moments next = (interpolates ? interpolated : decayed)({m, v}, gradient, first, rate(beta2));
  const Expr momentum = b.attrs().flag("use_nesterov", false) ? next.m * beta1 + first.rest * gradient : next.m;
  const Expr divisor = epsilon + sqrt(next.v);
  const Expr step = interpolates ? lr * sqrt(1 - beta2_power) / (1 - beta1_power) * momentum / divisor
                                 : lr * (sqrt(1 - beta2_power) / (1 - beta1_power)) / divisor * momentum;
  b.add_result(assign(param, param - step));
  b.add_result(assign(m, next.m));
  b.add_result(assign(v, next.v));
}

// Computes in the type of the moments.
void adam_weight_decay(Builder& b) {
  const auto [param, m, v, lr, beta1, beta2, epsilon, decay, gradient] = b.inputs<9>();
  const DType dtype = m.dtype();
  const auto inside = [dtype](Expr operand) {
    require_float(operand);
    return cast(operand, dtype);
  };
  const Expr weights = inside(param);
  const Moments next = decayed({m, v}, inside(gradient), rate(inside(beta1)), rate(inside(beta2)));
  const Expr next_weights = weights - inside(lr) * (direction(next, inside(epsilon)) + inside(decay) * weights);
  b.add_result(assign(param, cast(next_weights, param.dtype())));
  b.add_result(assign(m, next.m));
  b.add_result(assign(v, next.v));
}

void adam_apply_one_with_decay(Builder& b) {
  const auto [gradient, v, m, param, lr, beta1, rest1, beta2, rest2, decay, epsilon] = b.inputs<11>();
  const Moments next = decayed({m, v}, gradient, {beta1, rest1}, {beta2, rest2});
  b.add_result(next.v);
  b.add_result(next.m);
  b.add_result(param - lr * (direction(next, epsilon) + decay * param));
}

void apply_momentum(Builder& b) {
  const auto [param, velocity, lr, gradient, momentum] = b.inputs<5>();
  const bool looks_ahead = b.attrs().flag("use_nesterov", false);
  expect_that(b, !looks_ahead, "use_nesterov is true; the known expansion has no Nesterov step");
  const Expr next = velocity * momentum + gradient;
  const Expr written = assign(velocity, next);
  // The operator itself has one result; its expander has two.
  if (b.call().node().outputs.size() != 1) b.add_result(written);
  b.add_result(assign(param, param - (looks_ahead ? next * momentum + gradient : next) * lr));
}

void assign_add(Builder& b) {
  const auto [param, x] = b.inputs<2>();
  expect_same_layouts(b);
  b.add_result(assign(param, param + x));
}

void lamb_update(Builder& b) {
  const auto [gradient, v, m, param, beta1, rest1, beta2, rest2, epsilon, step, uses_decay, decay] = b.inputs<12>();
  expect_same_layouts(b);
  const Moments next = decayed({m, v}, gradient, {beta1, rest1}, {beta2, rest2});
  const Moments unbiased{next.m / (1 - exp(log(beta1) * step)), next.v / (1 - exp(log(beta2) * step))};
  b.add_result(param * decay * uses_decay + direction(unbiased, epsilon));
  b.add_result(assign(v, next.v));
  b.add_result(assign(m, next.m));
}

// A choice made by multiplying, so `x` must be finite even where it is not chosen.
Expr one_unless_positive(Expr norm, Expr x) {
  const Expr is_positive = cast(norm > 0, norm.dtype());
  return is_positive * x + (1 - is_positive);
}

void lamb_apply(Builder& b) {
  const auto [weight_norm, gradient_norm, lr, update, param] = b.inputs<5>();
  require_float(gradient_norm);
  expect_same_layouts(b);
  expect_dtype(gradient_norm, {DType::Float16, DType::Float32});
  const double guard =
      gradient_norm.dtype() == DType::Float16 ? b.release().number("lamb_float16_guard") : kLambFloat32Guard;
  const Expr trust =
      one_unless_positive(weight_norm, one_unless_positive(gradient_norm, weight_norm / (gradient_norm + guard)));
  b.add_result(assign(param, param - update * lr * trust));
}

const OpFamily kOptimiser{
    "optimiser",
    {
        composite("FusedAdam", 10, fused_adam, "Adam with no bias correction. Overwrites param, m and v."),
        composite("FusedAdamWeightDecay", 11, fused_adam, "FusedAdam with weight decay."),
        composite("Adam", 10, adam, "Adam with bias correction. Overwrites var, m and v."),
        composite("AdamWeightDecay", 9, adam_weight_decay,
                  "Adam with weight decay and no bias correction. Overwrites var, m and v."),
        composite("AdamApplyOneWithDecay", 11, adam_apply_one_with_decay,
                  "The new v, m and var of AdamWeightDecay. Overwrites nothing."),
        composite("ApplyMomentum", 5, apply_momentum, "Gradient descent with momentum. Overwrites var and accum."),
        composite("AssignAdd", 2, assign_add, "Adds b to the input a, in place."),
        composite("LambApplyOptimizerAssign", 12, lamb_update, "The update of LAMB. Overwrites v and m."),
        composite("LambApplyWeightAssign", 5, lamb_apply, "Applies an update of LAMB, scaled by the trust ratio."),
    }};

}  // namespace
}  // namespace msconv
