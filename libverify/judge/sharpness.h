#pragma once

#include <map>
#include <vector>

#include "libref/exec/execute.h"
#include "libverify/judge/differences.h"
#include "libverify/judge/judge.h"

namespace msverify {

// Measures, in one pass over a result's tiles, how much a comparison with it could see.
class SharpnessMeter final : public msref::Sink {
 public:
  explicit SharpnessMeter(const msref::Expr& expr);

  void start(size_t tasks) override { tasks_.assign(tasks, {}); }
  void take(size_t task, int64_t position, const msref::Tile& tile) override;
  // For a tile of ordinary floats that has been measured.
  void take(size_t task, int64_t position, const msref::Tile& tile, const Magnitudes& magnitudes);

  Sharpness sharpness() const;
  int64_t unbounded() const;

 private:
  struct alignas(64) Task {
    double squares = 0;
    int64_t zeros = 0;
    int64_t special = 0;
    int64_t not_finite = 0;
    int64_t unbounded = 0;
    // Whether these are blind depends on the root mean square, which is known only at the end.
    std::map<uint32_t, int64_t> wide_by_radius;
    std::vector<msref::Ball> samples;
  };

  msref::Ball number(const msref::Tile& tile, size_t i) const;
  void sample(int64_t position, const msref::Tile& tile, Task& task) const;
  void take_one(msref::Ball ball, double limit, Task& task) const;

  msconv::DType dtype_;
  int64_t size_;
  int64_t sample_step_;
  std::vector<Task> tasks_;
};

}  // namespace msverify
