#include "libverify/inputs/draw.h"

#include <Random123/philox.h>
#include <tbb/parallel_for.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <functional>
#include <limits>
#include <numbers>

#include "libverify/inputs/interval.h"

namespace msverify {
namespace {

using msconv::DType;
using msconv::Tensor;

constexpr int64_t kBlock = 256;
using Words = std::array<uint32_t, kBlock>;
using Numbers = std::array<double, kBlock>;

// What a stream's words are used for. Each use has its own sequence.
enum class Use : uint64_t { Values, Places, Ends };

// Words `first` to `first + count` of a sequence; `first` is a multiple of 8.
void random_words(const Stream& stream, Use use, int64_t first, int64_t count, Words& words) {
  // Random123's authors know of no statistical flaw from seven rounds on.
  using Philox = r123::Philox4x64_R<7>;
  const Philox::key_type key{{stream.seed, stream.input}};
  for (int64_t i = 0; i < count; i += 8) {
    const Philox::ctr_type counter{
        {static_cast<uint64_t>((first + i) / 8), stream.attempt, static_cast<uint64_t>(use), 0}};
    const Philox::ctr_type bits = Philox()(counter, key);
    for (int64_t j = 0; j < 4; ++j) {
      words[i + 2 * j] = static_cast<uint32_t>(bits.v[j]);
      words[i + 2 * j + 1] = static_cast<uint32_t>(bits.v[j] >> 32);
    }
  }
}

// From 0 to `limit` - 1.
int64_t below(int64_t limit, uint32_t word) {
  return (limit >> 32) * word + static_cast<int64_t>(((static_cast<uint64_t>(limit) & 0xffffffffU) * word) >> 32);
}

constexpr int kCellBits = 10;
constexpr int kCells = 1 << kCellBits;
constexpr int kFractionBits = 32 - kCellBits;
constexpr int kBellSteps = kCells / 2;

// The z for which a standard normal value lies between 0 and z with this probability, by Newton's method.
double normal_quantile(double probability, double guess) {
  double z = guess;
  for (double step = 1; std::abs(step) > 1e-5;) {
    double area_over_density = 0;
    double term = z;
    for (int n = 3; term > 1e-12; n += 2) {
      area_over_density += term;
      term *= z * z / n;
    }
    const double density = portable_exp(-z * z / 2) * std::numbers::inv_sqrtpi / std::numbers::sqrt2;
    step = probability / density - area_over_density;
    z += step;
  }
  return z;
}

// How far from its peak to its cut a half bell has come when `share` of it lies behind.
double half_bell_position(double share) {
  static const auto positions = [] {
    std::array<double, kBellSteps + 1> table{};
    double z = 0;
    for (int i = 1; i < kBellSteps; ++i) {
      z = normal_quantile(0.5 * i / kBellSteps, z);
      table[i] = z / kBellWidth;
    }
    table.back() = 1;
    return table;
  }();
  const int step = std::min(static_cast<int>(share * kBellSteps), kBellSteps - 1);
  return positions[step] + (share * kBellSteps - step) * (positions[step + 1] - positions[step]);
}

// Any distribution as equally likely cells, each uniform. A word's high bits pick the cell, its low bits the place.
class Quantiles {
 public:
  explicit Quantiles(const Distribution& distribution) {
    double total = 0;
    for (const Piece& piece : distribution) total += piece.weight;
    double behind = 0;
    int first = 0;
    for (const Piece& piece : distribution) {
      behind += piece.weight;
      const int end = static_cast<int>(std::round(behind / total * kCells));
      for (int i = first; i < end; ++i) cells_[i] = cell_of(piece, i - first, end - first);
      first = end;
    }
  }

  double operator()(uint32_t word) const {
    const Cell& cell = cells_[word >> kFractionBits];
    return cell.start + cell.step * static_cast<int32_t>(word & ((1U << kFractionBits) - 1));
  }

 private:
  struct Cell {
    double start;
    double step;
  };

  static Cell cell_of(const Piece& piece, int index, int count) {
    if (piece.from == piece.to || std::isnan(piece.from)) return {piece.from, -0.0};  // Adding -0 keeps a -0.
    const auto edge = [&](int i) {
      const double share = static_cast<double>(i) / count;
      const double position = piece.form == Piece::Form::Flat ? share : half_bell_position(share);
      return std::clamp(piece.from * (1 - position) + piece.to * position, std::min(piece.from, piece.to),
                        std::max(piece.from, piece.to));
    };
    // Round ends would give round values, whose products are exact. The odd divisor fills every mantissa.
    constexpr double kSteps = (1 << kFractionBits) + std::numbers::inv_pi;
    const double step = edge(index + 1) / kSteps - edge(index) / kSteps;
    return {edge(index) + step / 2, step};
  }

  std::array<Cell, kCells> cells_{};
};

// Rounds to nearest even, without branches, so that the loop over it is vectorised.
uint16_t float16_bits(float value) {
  const auto bits = std::bit_cast<int32_t>(value);
  const int32_t size = bits & 0x7fffffff;
  const auto pick = [](bool first, int32_t a, int32_t b) { return b ^ ((a ^ b) & -static_cast<int32_t>(first)); };
  // Floats from 0.5 on are spaced like float16's subnormals.
  const int32_t subnormal = std::bit_cast<int32_t>(std::bit_cast<float>(size) + 0.5F) - std::bit_cast<int32_t>(0.5F);
  const int32_t normal = (size - ((127 - 15) << 23) + 0xfff + ((size >> 13) & 1)) >> 13;
  const int32_t finite = pick(size < std::bit_cast<int32_t>(0x1p-14F), subnormal, normal);
  const int32_t not_finite = pick(size > 0x7f800000, 0x7e00, 0x7c00);
  const int32_t sign = (bits >> 16) & 0x8000;
  return static_cast<uint16_t>(sign | pick(size < std::bit_cast<int32_t>(0x1p16F), finite, not_finite));
}

uint16_t bfloat16_bits(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  return static_cast<uint16_t>((bits + 0x7fff + ((bits >> 16) & 1)) >> 16);
}

template <typename T>
T clamped_floor(double value) {
  using Limits = std::numeric_limits<T>;
  if (value >= static_cast<double>(Limits::max())) return Limits::max();
  if (!(value > static_cast<double>(Limits::min()))) return Limits::min();
  const auto truncated = static_cast<T>(value);
  return static_cast<T>(truncated - static_cast<T>(static_cast<double>(truncated) > value));
}

void store(DType dtype, const Numbers& numbers, int64_t count, void* out) {
  const auto as = [&](auto convert) {
    auto* elements = static_cast<decltype(convert(0.0))*>(out);
    for (int64_t i = 0; i < count; ++i) elements[i] = convert(numbers[i]);
  };
  const auto as_integer = [&]<typename T>(T) { as([](double x) { return clamped_floor<T>(x); }); };
  switch (dtype) {
    case DType::Bool:
      return as([](double x) { return static_cast<uint8_t>(x >= 1); });
    case DType::Int8:
      return as_integer(int8_t{});
    case DType::Int16:
      return as_integer(int16_t{});
    case DType::Int32:
      return as_integer(int32_t{});
    case DType::Int64:
      return as_integer(int64_t{});
    case DType::UInt8:
      return as_integer(uint8_t{});
    case DType::UInt16:
      return as_integer(uint16_t{});
    case DType::UInt32:
      return as_integer(uint32_t{});
    case DType::UInt64:
      return as_integer(uint64_t{});
    case DType::Float16:
      return as([](double x) { return float16_bits(static_cast<float>(x)); });
    case DType::BFloat16:
      return as([](double x) { return bfloat16_bits(static_cast<float>(x)); });
    case DType::Float32:
    case DType::Complex64:
      return as([](double x) { return static_cast<float>(x); });
    case DType::Float64:
    case DType::Complex128:
      return as([](double x) { return x; });
  }
}

// Calls `work` with the start and the length of every block, in parallel if that is worth starting threads for.
void for_each_block(int64_t count, int64_t block, const std::function<void(int64_t, int64_t)>& work) {
  const int64_t task = 1024 * block;
  const auto run_task = [&](int64_t start) {
    for (int64_t first = start; first < std::min(count, start + task); first += block) {
      work(first, std::min(block, count - first));
    }
  };
  if (count <= task) return run_task(0);
  tbb::parallel_for(int64_t{0}, count, task, run_task);
}

// The elements of one tensor, in its own type.
class Source {
 public:
  Source(DType dtype, const Distribution& distribution, const Stream& stream)
      : dtype_(dtype), parts_(msconv::is_complex(dtype) ? 2 : 1), quantiles_(distribution), stream_(stream) {}

  int64_t block() const { return kBlock / parts_; }

  void write(Use use, int64_t first, int64_t count, void* out) const {
    Words words;
    Numbers numbers;
    // Philox is the dearest step, so a word serves two numbers: each half places one, and fills the other's last bits.
    const int64_t pairs = (count * parts_ + 1) / 2;
    random_words(stream_, use, first * parts_ / 2, pairs, words);
    for (int64_t i = 0; i < pairs; ++i) {
      numbers[2 * i] = quantiles_(words[i]);
      numbers[2 * i + 1] = quantiles_(std::rotl(words[i], 16));
    }
    store(dtype_, numbers, count * parts_, out);
  }

  // Puts element `first + i` at position_of(i), if that is inside the tensor.
  template <typename PositionOf>
  void scatter(Use use, int64_t first, int64_t count, Tensor& tensor, PositionOf position_of) const {
    alignas(double) std::array<std::byte, sizeof(Numbers)> elements;
    write(use, first, count, elements.data());
    const size_t size = msconv::size_of(dtype_);
    for (int64_t i = 0; i < count; ++i) {
      const int64_t position = position_of(i);
      if (position < tensor.size()) std::memcpy(tensor.mutable_data() + position * size, &elements[i * size], size);
    }
  }

 private:
  DType dtype_;
  int64_t parts_;
  Quantiles quantiles_;
  Stream stream_;
};

void fill_random_places(Tensor& tensor, const Source& source, int64_t period, const Stream& stream) {
  const Stream shared{.seed = stream.seed, .attempt = stream.attempt};
  for_each_block((tensor.size() - 1) / period + 1, source.block(), [&](int64_t first, int64_t count) {
    Words places;
    random_words(shared, Use::Places, first, count, places);
    source.scatter(Use::Values, first, count, tensor,
                   [&](int64_t i) { return (first + i) * period + below(period, places[i]); });
  });
}

void fill_ends_of_sums(Tensor& tensor, const Source& source, std::vector<Sparsity::Axis> summed) {
  if (summed.empty()) summed.push_back({1, tensor.size()});
  int64_t sums = tensor.size();
  int64_t last_term = 0;
  for (const auto [stride, size] : summed) {
    sums /= size;
    last_term += (size - 1) * stride;
  }
  for_each_block(2 * sums, source.block(), [&](int64_t first, int64_t count) {
    source.scatter(Use::Ends, first, count, tensor, [&](int64_t i) {
      int64_t position = (first + i) / 2;
      for (const auto [stride, size] : summed) position = position / stride * stride * size + position % stride;
      return i % 2 == 0 ? position : position + last_term;
    });
  });
}

}  // namespace

Tensor draw(DType dtype, const msconv::Sizes& shape, const Distribution& distribution, const Stream& stream,
            const Sparsity& sparsity) {
  const Source source(dtype, distribution, stream);
  if (sparsity.is_dense()) {
    Tensor tensor = Tensor::uninitialised(dtype, shape);
    for_each_block(tensor.size(), source.block(), [&](int64_t first, int64_t count) {
      source.write(Use::Values, first, count, tensor.mutable_data() + first * msconv::size_of(dtype));
    });
    return tensor;
  }
  Tensor tensor = Tensor::zeros(dtype, shape);
  if (tensor.size() == 0) return tensor;
  fill_random_places(tensor, source, sparsity.period, stream);
  fill_ends_of_sums(tensor, source, sparsity.summed);
  return tensor;
}

Tensor draw_indices(DType dtype, const msconv::Sizes& shape, const std::vector<int64_t>& limits, const Stream& stream) {
  Tensor tensor = Tensor::uninitialised(dtype, shape);
  for_each_block(tensor.size(), kBlock, [&](int64_t first, int64_t count) {
    Words words;
    Numbers numbers;
    random_words(stream, Use::Values, first, count, words);
    for (int64_t i = 0; i < count; ++i) {
      numbers[i] = static_cast<double>(below(limits[(first + i) % limits.size()], words[i]));
    }
    store(dtype, numbers, count, tensor.mutable_data() + first * msconv::size_of(dtype));
  });
  return tensor;
}

}  // namespace msverify
