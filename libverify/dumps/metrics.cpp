#include "libverify/dumps/metrics.h"

#include <sys/mman.h>
#include <unistd.h>
#include <zlib.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <type_traits>
#include <vector>

#include "libref/ball/vector.h"
#include "libref/exec/parallel.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "libverify/dumps/metrics.cpp"
#include <hwy/foreach_target.h>

#include "libref/ball/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace msverify::HWY_NAMESPACE {

using namespace msref::vector::HWY_NAMESPACE;

namespace {

HWY_INLINE V wide(const double* from) { return load(from); }
HWY_INLINE V wide(const float* from) { return hn::PromoteTo(kDoubles, hn::LoadU(hn::Rebind<float, Doubles>(), from)); }

template <typename T>
void add_sums(const T* actual, const T* expected, size_t count, PairMetrics& tile) {
  V actual_sum = all(0);
  V expected_sum = all(0);
  V actual_squares = all(0);
  V expected_squares = all(0);
  V products = all(0);
  V error_squares = all(0);
  V max_absolute = all(0);
  for (size_t i = 0; i < count; i += kLanes) {
    const V got = wide(actual + i);
    const V want = wide(expected + i);
    const V error = got - want;
    actual_sum += got;
    expected_sum += want;
    actual_squares = hn::MulAdd(got, got, actual_squares);
    expected_squares = hn::MulAdd(want, want, expected_squares);
    products = hn::MulAdd(got, want, products);
    error_squares = hn::MulAdd(error, error, error_squares);
    max_absolute = hn::Max(max_absolute, hn::Abs(error));
  }
  tile.actual.sum = sum_of(actual_sum);
  tile.expected.sum = sum_of(expected_sum);
  tile.actual.squares = sum_of(actual_squares);
  tile.expected.squares = sum_of(expected_squares);
  tile.products = sum_of(products);
  tile.error_squares = sum_of(error_squares);
  tile.max_absolute = max_of(max_absolute);
}

template <typename T>
void add_extremes(const T* actual, const T* expected, size_t count, PairMetrics& tile) {
  const hn::ScalableTag<T> d;
  const auto one = hn::Set(d, 1);
  auto actual_max = hn::LoadU(d, actual);
  auto actual_min = actual_max;
  auto expected_max = hn::LoadU(d, expected);
  auto expected_min = expected_max;
  auto max_relative = hn::Zero(d);
  auto over_one = hn::Zero(d);
  auto over_five = hn::Zero(d);
  for (size_t i = 0; i < count; i += hn::Lanes(d)) {
    const auto got = hn::LoadU(d, actual + i);
    const auto want = hn::LoadU(d, expected + i);
    actual_max = hn::Max(actual_max, got);
    actual_min = hn::Min(actual_min, got);
    expected_max = hn::Max(expected_max, want);
    expected_min = hn::Min(expected_min, want);
    const auto guard = hn::IfThenElseZero(want == hn::Zero(d), hn::Set(d, std::numeric_limits<T>::epsilon()));
    const auto relative = hn::Abs(((got + guard) - (want + guard)) / (want + guard));
    max_relative = hn::Max(max_relative, relative);
    over_one += hn::IfThenElseZero(relative >= hn::Set(d, static_cast<T>(0.001)), one);
    over_five += hn::IfThenElseZero(relative >= hn::Set(d, static_cast<T>(0.005)), one);
  }
  tile.actual.max = hn::GetLane(hn::MaxOfLanes(d, actual_max));
  tile.actual.min = hn::GetLane(hn::MinOfLanes(d, actual_min));
  tile.expected.max = hn::GetLane(hn::MaxOfLanes(d, expected_max));
  tile.expected.min = hn::GetLane(hn::MinOfLanes(d, expected_min));
  tile.max_relative = hn::GetLane(hn::MaxOfLanes(d, max_relative));
  tile.over_one_thousandth = static_cast<int64_t>(hn::GetLane(hn::SumOfLanes(d, over_one)));
  tile.over_five_thousandths = static_cast<int64_t>(hn::GetLane(hn::SumOfLanes(d, over_five)));
}

template <typename T>
PairMetrics measure_vectors(const T* actual, const T* expected, size_t count, double rtol, double atol) {
  PairMetrics tile;
  add_sums(actual, expected, count, tile);
  add_extremes(actual, expected, count, tile);
  if (rtol == 0 && atol == 0) return tile;
  V outside = all(0);
  for (size_t i = 0; i < count; i += kLanes) {
    const V want = wide(expected + i);
    outside += one_if(hn::Abs(wide(actual + i) - want) > all(atol) + all(rtol) * hn::Abs(want));
  }
  tile.outside_tolerance = static_cast<int64_t>(sum_of(outside));
  return tile;
}

}  // namespace

// Returns how many it has converted, which may be none.
size_t widen_halves(const uint16_t* halves, size_t count, bool is_bfloat16, float* out) {
  const hn::ScalableTag<float> d;
  size_t i = 0;
  const auto widen = [&](auto narrow) HWY_ATTR {
    const auto* from = reinterpret_cast<const hn::TFromD<decltype(narrow)>*>(halves);
    for (; i + hn::Lanes(d) <= count; i += hn::Lanes(d))
      hn::StoreU(hn::PromoteTo(d, hn::LoadU(narrow, from + i)), d, out + i);
  };
  if (is_bfloat16) widen(hn::Rebind<hwy::bfloat16_t, decltype(d)>());
  if (!is_bfloat16 && kHasFloat16) widen(hn::Rebind<hwy::float16_t, decltype(d)>());
  return i;
}

// `count` fills whole vectors.
PairMetrics measure_floats(const float* actual, const float* expected, size_t count, double rtol, double atol) {
  return measure_vectors(actual, expected, count, rtol, atol);
}

PairMetrics measure_doubles(const double* actual, const double* expected, size_t count, double rtol, double atol) {
  return measure_vectors(actual, expected, count, rtol, atol);
}

}  // namespace msverify::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace msverify {

HWY_EXPORT(widen_halves);
HWY_EXPORT(measure_floats);
HWY_EXPORT(measure_doubles);

namespace {

using msconv::DType;
using msconv::Tensor;

constexpr size_t kTile = 2048;
constexpr size_t kWidestVector = 16;
constexpr size_t kChunk = size_t{1} << 19;  // Elements that one task reads, and then drops.

template <typename T>
using Buffer = std::array<T, kTile + kWidestVector>;

void widen(const Tensor& tensor, size_t first, size_t count, double* out) {
  const auto integers = [&]<typename Integer>(Integer /*type*/) {
    const Integer* from = tensor.data<Integer>() + first;
    std::transform(from, from + count, out, [](Integer x) { return static_cast<double>(x); });
  };
  // clang-format off
  switch (tensor.dtype()) {
    case DType::Int8: return integers(int8_t{});
    case DType::Int16: return integers(int16_t{});
    case DType::Int32: return integers(int32_t{});
    case DType::Int64: return integers(int64_t{});
    case DType::UInt8: return integers(uint8_t{});
    case DType::UInt16: return integers(uint16_t{});
    case DType::UInt32: return integers(uint32_t{});
    case DType::UInt64: return integers(uint64_t{});
    default: msref::vector::widen(tensor.dtype(), tensor.data() + first * size_of(tensor.dtype()), count, out);
  }
  // clang-format on
}

// Some of a tensor's elements as T, converted into `buffer` if need be.
template <typename T>
const T* elements_as(const Tensor& tensor, size_t first, size_t count, Buffer<T>& buffer) {
  if (tensor.dtype() == (std::is_same_v<T, float> ? DType::Float32 : DType::Float64)) return tensor.data<T>() + first;
  if constexpr (std::is_same_v<T, float>) {
    const bool is_bfloat16 = tensor.dtype() == DType::BFloat16;
    size_t i = HWY_DYNAMIC_DISPATCH(widen_halves)(tensor.data<uint16_t>() + first, count, is_bfloat16, buffer.data());
    for (; i < count; ++i) buffer[i] = static_cast<float>(tensor.number(static_cast<int64_t>(first + i)));
  } else {
    widen(tensor, first, count, buffer.data());
  }
  return buffer.data();
}

// Copies the finite elements, and counts the others.
template <typename T>
TensorSummary keep_finite(const T* elements, size_t count, Buffer<T>& finite) {
  TensorSummary summary;
  for (size_t i = 0; i < count; ++i) {
    summary.nans += std::isnan(elements[i]) ? 1 : 0;
    summary.infinities += std::isinf(elements[i]) ? 1 : 0;
    summary.max = std::max<double>(summary.max, elements[i]);
    summary.min = std::min<double>(summary.min, elements[i]);
    finite[i] = std::isfinite(elements[i]) ? elements[i] : 0;
  }
  return summary;
}

template <typename T>
PairMetrics measure_tile(const T* actual, const T* expected, size_t count, double rtol, double atol) {
  const auto measure = [&](const T* got, const T* want, size_t padded) {
    PairMetrics tile;
    if constexpr (std::is_same_v<T, float>) {
      tile = HWY_DYNAMIC_DISPATCH(measure_floats)(got, want, padded, rtol, atol);
    } else {
      tile = HWY_DYNAMIC_DISPATCH(measure_doubles)(got, want, padded, rtol, atol);
    }
    tile.count = static_cast<int64_t>(count);
    for (TensorSummary* side : {&tile.actual, &tile.expected}) side->largest = std::max(side->max, -side->min);
    return tile;
  };
  if (count % kWidestVector == 0) {
    const PairMetrics tile = measure(actual, expected, count);
    if (std::isfinite(tile.actual.sum) && std::isfinite(tile.expected.sum)) return tile;
  }

  // The last tile, or one with NaN or infinity. Zeros change no sum.
  Buffer<T> got{};
  Buffer<T> want{};
  const TensorSummary actual_ends = keep_finite(actual, count, got);
  const TensorSummary expected_ends = keep_finite(expected, count, want);
  PairMetrics tile = measure(got.data(), want.data(), (count + kWidestVector - 1) / kWidestVector * kWidestVector);
  for (const auto& [side, ends] : {std::pair{&tile.actual, actual_ends}, {&tile.expected, expected_ends}}) {
    *side = {ends.max, ends.min, side->largest, side->sum, side->squares, ends.nans, ends.infinities};
  }
  for (size_t i = 0; i < count; ++i) {
    const T a = actual[i];
    const T b = expected[i];
    if (a == b || (std::isfinite(a) && std::isfinite(b)) || (std::isnan(a) && std::isnan(b))) continue;
    ++tile.unlike_non_finite;
    tile.opposite_infinities += a == -b ? 1 : 0;
  }
  return tile;
}

template <typename T>
PairMetrics measure_chunk(const Tensor& actual, const Tensor& expected, size_t first, size_t end, double rtol,
                          double atol) {
  PairMetrics chunk;
  Buffer<T> got;
  Buffer<T> want;
  for (size_t at = first; at < end; at += kTile) {
    const size_t count = std::min(kTile, end - at);
    chunk.merge(
        measure_tile(elements_as(actual, at, count, got), elements_as(expected, at, count, want), count, rtol, atol));
  }
  if (is_integer(actual.dtype()) && actual.dtype() == expected.dtype()) {
    const size_t width = size_of(actual.dtype());
    chunk.has_unlike_bits =
        std::memcmp(actual.data() + first * width, expected.data() + first * width, (end - first) * width) != 0;
  }
  return chunk;
}

// From the page of the first element up to that of the end. A page that is dropped too soon is just read again.
void drop_pages(const Tensor& tensor, size_t first, size_t end) {
  static const auto kPage = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  const size_t width = size_of(tensor.dtype());
  const std::byte* start = tensor.data() + first * width;
  const size_t into_page = reinterpret_cast<uintptr_t>(start) % kPage;
  madvise(const_cast<std::byte*>(start - into_page), ((end - first) * width + into_page) / kPage * kPage,
          MADV_DONTNEED);
}

}  // namespace

void TensorSummary::merge(const TensorSummary& other) {
  max = std::max(max, other.max);
  min = std::min(min, other.min);
  largest = std::max(largest, other.largest);
  sum += other.sum;
  squares += other.squares;
  nans += other.nans;
  infinities += other.infinities;
}

void PairMetrics::merge(const PairMetrics& other) {
  actual.merge(other.actual);
  expected.merge(other.expected);
  products += other.products;
  error_squares += other.error_squares;
  max_absolute = std::max(max_absolute, other.max_absolute);
  max_relative = std::max(max_relative, other.max_relative);
  has_unlike_bits = has_unlike_bits || other.has_unlike_bits;
  for (const auto counter :
       {&PairMetrics::count, &PairMetrics::over_one_thousandth, &PairMetrics::over_five_thousandths,
        &PairMetrics::outside_tolerance, &PairMetrics::unlike_non_finite, &PairMetrics::opposite_infinities}) {
    this->*counter += other.*counter;
  }
}

PairMetrics measure_pair(const MeasuredTensor& actual, const MeasuredTensor& expected, double rtol, double atol) {
  const Tensor got = actual.tensor.parts();
  const Tensor want = expected.tensor.parts();
  const auto is_narrow = [](const Tensor& x) { return is_float(x.dtype()) && x.dtype() != DType::Float64; };
  const auto measure = is_narrow(got) && is_narrow(want) ? measure_chunk<float> : measure_chunk<double>;
  const auto count = static_cast<size_t>(got.size());
  std::vector<PairMetrics> chunks((count + kChunk - 1) / kChunk);
  msref::for_ranges(std::ssize(chunks), [&](int64_t first_chunk, int64_t end_chunk) {
    for (auto i = static_cast<size_t>(first_chunk); i < static_cast<size_t>(end_chunk); ++i) {
      const size_t first = i * kChunk;
      const size_t end = std::min(count, first + kChunk);
      chunks[i] = measure(got, want, first, end, rtol, atol);
      if (actual.is_mapped) drop_pages(got, first, end);
      if (expected.is_mapped) drop_pages(want, first, end);
    }
  });
  PairMetrics total;
  for (const PairMetrics& chunk : chunks) total.merge(chunk);
  return total;
}

TensorSummary summarise(const MeasuredTensor& tensor) { return measure_pair(tensor, {tensor.tensor}).actual; }

DumpStatistics statistics_of(const TensorSummary& summary, int64_t count) {
  DumpStatistics figures{summary.max,
                         summary.min,
                         summary.sum / static_cast<double>(count),
                         std::sqrt(summary.squares),
                         static_cast<uint64_t>(summary.nans),
                         static_cast<uint64_t>(summary.infinities)};
  if (summary.nans > 0) {
    figures.max = figures.min = figures.mean = figures.norm = std::nan("");
  } else if (summary.infinities > 0) {
    figures.mean = summary.max + summary.min;
    figures.norm = std::numeric_limits<double>::infinity();
  }
  return figures;
}

uint32_t msprobe_checksum(const Tensor& tensor) {
  if (tensor.dtype() != DType::BFloat16)
    return static_cast<uint32_t>(crc32_z(0, tensor.data<Bytef>(), tensor.byte_size()));
  uLong checksum = 0;
  std::array<uint32_t, kTile> wide{};
  const auto size = static_cast<size_t>(tensor.size());
  for (size_t at = 0; at < size; at += kTile) {
    const size_t count = std::min(kTile, size - at);
    const uint16_t* bits = tensor.data<uint16_t>() + at;
    std::transform(bits, bits + count, wide.data(), [](uint16_t half) { return uint32_t{half} << 16; });
    checksum = crc32_z(checksum, reinterpret_cast<const Bytef*>(wide.data()), count * sizeof(uint32_t));
  }
  return static_cast<uint32_t>(checksum);
}

}  // namespace msverify
#endif
