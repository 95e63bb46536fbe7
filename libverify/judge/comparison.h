#pragma once

#include <vector>

#include "libref/exec/execute.h"
#include "libverify/judge/differences.h"
#include "libverify/judge/judge.h"
#include "libverify/judge/sharpness.h"

namespace msverify {

// Holds one actual result against the reference's tiles as they are finished.
class Comparison final : public msref::Sink {
 public:
  Comparison(const msref::Expr& expected, const msconv::Tensor& actual, const msref::Numerics& numerics,
             const ClassicTolerance& classic);

  void start(size_t tasks) override;
  void take(size_t task, int64_t position, const msref::Tile& tile) override;

  // Fills in the figures and the verdict.
  void conclude(ResultJudgement& result) const;

  // For a survey of the errors. A ratio is over 1 exactly where take() finds an element outside.
  void find_ratios(const msref::Tile& tile, const msref::Tile& actual, double* ratios) const;
  msref::Ball allowed(msref::Ball reference) const;
  double as_number(double element) const;

 private:
  // Numbers are as in a tile, so an integer keeps its bits.
  struct Element {
    double ratio = 0;
    int64_t position = 0;
    double actual = 0;
    msref::Ball expected;
  };

  struct alignas(64) Task {
    Differences differences;
    int64_t outside = 0;
    bool has_misplaced_special = false;
    Element worst;
    double agreeing = 0;  // Elements in tiles without a difference, which `differences` leaves out.
    double agreeing_squares = 0;

    void add(const Glance& glance);
  };

  static void find_worst(const msref::Tile& tile, const msref::Tile& actual, int64_t position, Task& task);
  void take_carefully(const msref::Tile& tile, const msref::Tile& actual, int64_t position, Task& task) const;

  double stored_form(double mid) const;
  double float_ratio(double actual, msref::Ball expected) const;
  std::string as_text(double element) const;
  Metrics metrics_of(const Task& total) const;

  msconv::Tensor actual_;
  msconv::DType dtype_;
  size_t element_size_;
  Scale scale_;
  bool is_classic_;
  bool saturates_;
  SharpnessMeter meter_;
  std::vector<Task> tasks_;
};

}  // namespace msverify
