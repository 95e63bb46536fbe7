// ONNX's window functions.
#include <cmath>
#include <numbers>

#include "libconvert/ops/onnx/steps.h"

namespace msconv::onnx_ops {
namespace {

constexpr int64_t kLongestWindow = int64_t{1} << 24;

// level - first * cos(t) + second * cos(2 t), over one turn.
void cosine_window(Builder& b, double level, double first, double second) {
  const Sizes size = integers_operand(b, 0, "size");
  insist(b.call(), size.size() == 1 && size[0] >= 0, kAttribute, "size is {}; it must be one integer of 0 or more",
         size);
  const DType dtype = b.attrs().has("output_datatype") ? dtype_attribute(b, "output_datatype") : DType::Float32;
  support_only(b, is_float(dtype) && size[0] <= kLongestWindow, "a window of integers or of over 2^24 elements",
               "store it as an initializer");
  const auto turn = static_cast<double>(flag(b, "periodic", true) ? size[0] : size[0] - 1);
  Tensor window = Tensor::uninitialised(dtype, size);
  for (int64_t i = 0; i < size[0]; ++i) {
    const double angle = 2 * std::numbers::pi * static_cast<double>(i) / turn;
    window.set_number(i, level - first * std::cos(angle) + second * std::cos(2 * angle));
  }
  // ONNX's own definitions compute in float32.
  const double error = 8 * epsilon_of(DType::Float32) + epsilon_of(dtype);
  b.add_result(allowing(b.constant(std::move(window)), error));
}

void hann(Builder& b) { cosine_window(b, 0.5, 0.5, 0); }
void hamming(Builder& b) { cosine_window(b, 25.0 / 46, 21.0 / 46, 0); }
void blackman(Builder& b) { cosine_window(b, 0.42, 0.5, 0.08); }

const OpFamily kSignal{"ONNX signal",
                       {
                           composite("onnx.HannWindow", 1, hann, "The Hann window of a given size."),
                           composite("onnx.HammingWindow", 1, hamming, "The Hamming window of a given size."),
                           composite("onnx.BlackmanWindow", 1, blackman, "The Blackman window of a given size."),
                       }};

}  // namespace
}  // namespace msconv::onnx_ops
