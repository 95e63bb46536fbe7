// Highway's shared library calibrates a benchmark timer as it loads, which takes a third of a small verification. The
// program needs only these two of its functions, so with them defined here the linker leaves the library out.
#include <hwy/targets.h>

#if HWY_ARCH_X86_64 && HWY_COMPILER_GCC_ACTUAL >= 1200
namespace hwy {

// The levels of the x86-64 ABI also say that the operating system saves the wide registers.
int64_t SupportedTargets() {
  __builtin_cpu_init();
  const bool has_avx2 =
      __builtin_cpu_supports("x86-64-v3") && __builtin_cpu_supports("aes") && __builtin_cpu_supports("pclmul");
  const bool has_avx3 = has_avx2 && __builtin_cpu_supports("x86-64-v4");
  return HWY_SCALAR | HWY_EMU128 | (has_avx2 ? HWY_AVX2 : 0) | (has_avx3 ? HWY_AVX3 : 0);
}

ChosenTarget& GetChosenTarget() {
  static ChosenTarget chosen;
  return chosen;
}

}  // namespace hwy
#endif
