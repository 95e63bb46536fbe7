// exp, tanh and erf of finite numbers, within 4 ULPs. Inline they take a third to a tenth of the time of SLEEF's.
#if defined(LIBREF_BALL_ELEMENTARY_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LIBREF_BALL_ELEMENTARY_INL_H
#undef LIBREF_BALL_ELEMENTARY_INL_H
#else
#define LIBREF_BALL_ELEMENTARY_INL_H
#endif

#include <array>
#include <numbers>

#include "libref/ball/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace msref::vector::HWY_NAMESPACE {

// The even and the odd terms go side by side, since each step waits for the one before.
template <size_t kTerms>
HWY_INLINE V polynomial(const std::array<double, kTerms>& highest_first, V x) {
  static_assert(kTerms % 2 == 1);
  const V square = x * x;
  V even = all(highest_first[0]);
  V odd = all(highest_first[1]);
#pragma GCC unroll 8
  for (size_t i = 2; i + 1 < kTerms; i += 2) {
    even = hn::MulAdd(even, square, all(highest_first[i]));
    odd = hn::MulAdd(odd, square, all(highest_first[i + 1]));
  }
  return hn::MulAdd(hn::MulAdd(even, x, odd), x, all(highest_first[kTerms - 1]));
}

// Adding this rounds a small number to an integer, and leaves that, with the exponent's bias, in the last bits.
inline constexpr double kIntegerShift = 0x1.8p52 + 1023;

HWY_INLINE V power_of_two(V shifted) {
  return hn::BitCast(kDoubles, hn::ShiftLeft<52>(hn::BitCast(hn::RebindToUnsigned<Doubles>(), shifted)));
}

// exp(x) = 2^exponent (1 + rest).
struct Exponential {
  V exponent;
  V rest;
};

HWY_INLINE Exponential split_exponential(V x) {
  // A Chebyshev fit of (exp(r) - 1 - r) / r^2 for |r| up to ln(2) / 2, good to 2e-18.
  static constexpr std::array kSeries{2.0914728984148772e-09,
                                      2.5105275841936966e-08,
                                      2.7557273542102106e-07,
                                      2.755725525875986e-06,
                                      2.4801587325627418e-05,
                                      0.00019841269874932202,
                                      0.0013888888888883726,
                                      0.008333333333326103,
                                      0.04166666666666667,
                                      0.1666666666666667,
                                      0.5};
  // The first part of ln(2) is so short that its product is exact.
  const V exponent = hn::MulAdd(x, all(std::numbers::log2e), all(kIntegerShift)) - all(kIntegerShift);
  const V r = hn::NegMulAdd(exponent, all(0x1.a39ef35793c76p-33), hn::NegMulAdd(exponent, all(0x1.62e42feep-1), x));
  return {exponent, hn::MulAdd(r * r, polynomial(kSeries, r), r)};
}

// Two factors reach the subnormal numbers and infinity.
HWY_INLINE V exp_of(V x) {
  const auto [exponent, rest] = split_exponential(hn::Max(hn::Min(x, all(710)), all(-746)));
  const V half = hn::MulAdd(exponent, all(0.5), all(kIntegerShift));
  const V first = power_of_two(half);
  return hn::MulAdd(rest, first, first) * power_of_two(exponent - (half - all(kIntegerShift)) + all(kIntegerShift));
}

// From 20 on it rounds to 1.
HWY_INLINE V tanh_of(V x) {
  const V size = hn::Min(hn::Abs(x), all(20));
  const auto [exponent, rest] = split_exponential(size + size);
  const V power = power_of_two(exponent + all(kIntegerShift));
  const V less_one = hn::MulAdd(rest, power, power - all(1));
  return hn::CopySignToAbs(less_one / (less_one + all(2)), x);
}

// Both polynomials are Chebyshev fits, good to 1e-17: of erf(x) / x
// in x^2 up to x = 1, and of erfc(x) exp(x^2) in (x - 3) / (x + 3) from there to 6, where erf(x) rounds to 1.
HWY_INLINE V erf_of(V x) {
  static constexpr std::array kNear{5.957176147748911e-11,   -1.1372848856791674e-09, 1.4659775274047436e-08,
                                    -1.6350312701054695e-07, 1.6461000484121368e-06,  -1.4925595266831182e-05,
                                    0.0001205533111164271,   -0.000854832698083379,   0.0052239776248180145,
                                    -0.026866170645076792,   0.11283791670954879,     -0.3761263890318375,
                                    1.1283791670955126};
  static constexpr std::array kFar{1.2801900862962662e-06, 2.023603179641757e-06, -8.008021319412685e-06,
                                   -1.284889451252353e-05, 6.406182073530546e-05, 4.525472635483354e-05,
                                   -0.0005970623517093284, 0.0007077464443901538, 0.004269136347508256,
                                   -0.024392499318273194,  0.07166583719774874,   -0.15011593650078744,
                                   0.24560380171233195,    -0.32623356004303716,  0.17900115118138996};
  const V size = hn::Min(hn::Abs(x), all(6));
  const V gaussian = exp_of(hn::Neg(size * size));
  const V far = hn::NegMulAdd(gaussian, polynomial(kFar, (size - all(3)) / (size + all(3))), all(1));
  return hn::CopySignToAbs(hn::IfThenElse(size < all(1), size * polynomial(kNear, size * size), far), x);
}

}  // namespace msref::vector::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
