#include "libref/kernels/blas.h"

#include <cblas.h>
#include <dlfcn.h>

#include <algorithm>
#include <cstdlib>
#include <string>
#include <string_view>

#include "libconvert/support/error.h"
#include "libref/ball/vector_multiply.h"

namespace msref {
namespace {

struct Blas {
  decltype(&cblas_dgemm) dgemm;
  decltype(&cblas_sgemm) sgemm;
  decltype(&openblas_get_config) config;
  bool has_direct_kernels;
};

// We share the work out ourselves. OpenBLAS starts its threads as it loads, unless this variable stops it.
void* open_without_threads() {
  constexpr const char* kVariable = "OPENBLAS_NUM_THREADS";
  const char* set = std::getenv(kVariable);
  const std::string previous = set != nullptr ? set : "";
  setenv(kVariable, "1", 1);
  void* library = dlopen("libopenblas.so.0", RTLD_NOW | RTLD_LOCAL);
  previous.empty() ? unsetenv(kVariable) : setenv(kVariable, previous.c_str(), 1);
  return library;
}

const Blas& blas() {
  static const Blas functions = [] {
    void* library = open_without_threads();
    if (library == nullptr) throw msconv::Error(std::string("matrix products need OpenBLAS: ") + dlerror());
    const std::string_view core =
        reinterpret_cast<decltype(&openblas_get_corename)>(dlsym(library, "openblas_get_corename"))();
    return Blas{reinterpret_cast<decltype(&cblas_dgemm)>(dlsym(library, "cblas_dgemm")),
                reinterpret_cast<decltype(&cblas_sgemm)>(dlsym(library, "cblas_sgemm")),
                reinterpret_cast<decltype(&openblas_get_config)>(dlsym(library, "openblas_get_config")),
                core == "SkylakeX" || core == "Cooperlake" || core == "SapphireRapids"};
  }();
  return functions;
}

// A direct kernel multiplies operands where they lie, and reads whole vectors from the right one's padded rows.
bool suits_direct_kernels(const ProductShape& shape) { return !shape.transposes_b && shape.columns >= 32; }

// With AVX-512, OpenBLAS has such kernels for up to a million terms, a third faster than those that pack. A part's
// right operand fits in the first-level cache.
ProductShape part_of(const ProductShape& shape) {
  return blas().has_direct_kernels && suits_direct_kernels(shape) ? ProductShape{128, 64, 64, false, false} : shape;
}

template <typename Gemm, typename T>
void call(Gemm gemm, const ProductShape& shape, const T* a, const T* b, T* c, bool replaces) {
  const int64_t a_pitch = shape.transposes_a ? padded_pitch(shape.rows) : shape.depth;
  const int64_t b_pitch = shape.transposes_b ? shape.depth : padded_pitch(shape.columns);
  const int64_t c_pitch = padded_pitch(shape.columns);
  if (suits_direct_kernels(shape) && vector::multiplies_well()) {
    return vector::multiply_add(vector::BlockProduct<T>{shape.rows, shape.columns, shape.depth, a,
                                                        shape.transposes_a ? 1 : a_pitch,
                                                        shape.transposes_a ? a_pitch : 1, b, c, c_pitch, replaces});
  }
  const ProductShape part = part_of(shape);
  const auto size = [](int64_t value) { return static_cast<blasint>(value); };
  for (int64_t row = 0; row < shape.rows; row += part.rows) {
    for (int64_t column = 0; column < shape.columns; column += part.columns) {
      for (int64_t from = 0; from < shape.depth; from += part.depth) {
        gemm(CblasRowMajor, shape.transposes_a ? CblasTrans : CblasNoTrans,
             shape.transposes_b ? CblasTrans : CblasNoTrans, size(std::min(part.rows, shape.rows - row)),
             size(std::min(part.columns, shape.columns - column)), size(std::min(part.depth, shape.depth - from)), 1,
             a + (shape.transposes_a ? from * a_pitch + row : row * a_pitch + from), size(a_pitch),
             b + (shape.transposes_b ? column * b_pitch + from : from * b_pitch + column), size(b_pitch),
             replaces && from == 0 ? 0 : 1, c + row * c_pitch + column, size(c_pitch));
      }
    }
  }
}

}  // namespace

void open_blas() { blas(); }

std::string describe_blas() { return blas().config(); }

void multiply_add(const ProductShape& shape, const double* a, const double* b, double* c, bool replaces) {
  call(blas().dgemm, shape, a, b, c, replaces);
}

void multiply_add(const ProductShape& shape, const float* a, const float* b, float* c, bool replaces) {
  call(blas().sgemm, shape, a, b, c, replaces);
}

}  // namespace msref
