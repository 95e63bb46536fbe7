#include "libref/kernels/blas.h"

#include <cblas.h>
#include <dlfcn.h>

#include <cstdlib>
#include <string>

#include "libconvert/support/error.h"

namespace msref {
namespace {

struct Blas {
  decltype(&cblas_dgemm) dgemm;
  decltype(&cblas_sgemm) sgemm;
  decltype(&openblas_get_config) config;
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
    return Blas{reinterpret_cast<decltype(&cblas_dgemm)>(dlsym(library, "cblas_dgemm")),
                reinterpret_cast<decltype(&cblas_sgemm)>(dlsym(library, "cblas_sgemm")),
                reinterpret_cast<decltype(&openblas_get_config)>(dlsym(library, "openblas_get_config"))};
  }();
  return functions;
}

template <typename Gemm, typename T>
void call(Gemm gemm, const ProductShape& shape, const T* a, const T* b, T* c, bool replaces) {
  const auto rows = static_cast<blasint>(shape.rows);
  const auto columns = static_cast<blasint>(shape.columns);
  const auto depth = static_cast<blasint>(shape.depth);
  gemm(CblasRowMajor, shape.transposes_a ? CblasTrans : CblasNoTrans, shape.transposes_b ? CblasTrans : CblasNoTrans,
       rows, columns, depth, 1, a, shape.transposes_a ? rows : depth, b, shape.transposes_b ? depth : columns,
       replaces ? 0 : 1, c, columns);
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
