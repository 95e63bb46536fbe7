#include "scripts/tests/stand_in/arrays.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "scripts/tests/stand_in/state.h"

namespace stand_in {
namespace {

// A 16-bit float.
struct Narrow {
  int fraction_bits;

  int bias() const { return (1 << (14 - fraction_bits)) - 1; }
  int infinity() const { return 0x7FFF >> fraction_bits << fraction_bits; }

  Real value(uint16_t bits) const {
    const int magnitude = bits & 0x7FFF;
    const int exponent = magnitude >> fraction_bits;
    const int fraction = magnitude - (exponent << fraction_bits);
    Real size = std::ldexp(Real(fraction + (exponent > 0 ? 1 << fraction_bits : 0)),
                           std::max(exponent, 1) - bias() - fraction_bits);
    if (magnitude >= infinity()) size = fraction == 0 ? INFINITY : NAN;
    return bits == magnitude ? size : -size;
  }

  uint16_t bits(Real x, bool saturates) const {
    if (std::isnan(x)) return saturates ? 0 : 0x7FFF;
    int magnitude = infinity();
    if (std::isfinite(x)) {
      const int exponent = x == 0 ? 1 - bias() : std::max(std::ilogb(x), 1 - bias());
      const auto steps = static_cast<int>(std::nearbyint(std::ldexp(std::abs(x), fraction_bits - exponent)));
      magnitude = (exponent + bias() - 1) * (1 << fraction_bits) + steps;
    }
    return static_cast<uint16_t>(std::min(magnitude, infinity() - (saturates ? 1 : 0)) |
                                 (std::signbit(x) ? 0x8000 : 0));
  }
};

constexpr Narrow kHalf{10};
constexpr Narrow kBrain{7};

// Calls `visit` with a value of the type that stores an element, or a part of a complex one.
template <typename Visit>
auto with_storage(int type, Visit visit) {
  if (type == kFloat32 || type == kComplex64) return visit(float{});
  if (type == kFloat64 || type == kComplex128) return visit(double{});
  if (type == kInt8) return visit(int8_t{});
  if (type == kUInt8 || type == kBool) return visit(uint8_t{});
  if (type == kInt16) return visit(int16_t{});
  if (type == kInt32) return visit(int32_t{});
  if (type == kUInt32) return visit(uint32_t{});
  if (type == kInt64) return visit(int64_t{});
  if (type == kUInt64) return visit(uint64_t{});
  require(type == kUInt16 || type == kFloat16 || type == kBFloat16, "an element type is one of aclDataType", 100026);
  return visit(uint16_t{});
}

const Attribute* typed(const Attributes& attrs, const std::string& name, const std::string& type) {
  const auto found = attrs.find(name);
  if (found == attrs.end()) return nullptr;
  require(found->second.type == type, "the attribute " + name + " is a " + type, 100023);
  return &found->second;
}

}  // namespace

uint64_t wrapped(Real x) {
  if (!std::isfinite(x)) return 0;
  const auto magnitude = static_cast<uint64_t>(std::fmod(std::abs(x), 0x1p64L));
  return x < 0 ? -magnitude : magnitude;
}

bool is_integer(int type) { return type >= kInt8 && type <= kUInt64; }
bool is_complex(int type) { return type == kComplex64 || type == kComplex128; }

int64_t count_of(const Shape& shape) {
  int64_t count = 1;
  for (const int64_t size : shape) count *= size;
  return count;
}

size_t byte_size(int type, const Shape& shape) {
  const size_t each = with_storage(type, [](auto stored) { return sizeof(stored); });
  return each * (is_complex(type) ? 2 : 1) * static_cast<size_t>(count_of(shape));
}

Array decode(int type, const Shape& shape, const std::byte* bytes) {
  Array array{type, shape, std::vector<Number>(static_cast<size_t>(count_of(shape)))};
  with_storage(type, [&](auto stored) {
    const auto next = [&]() -> Real {
      std::memcpy(&stored, bytes, sizeof(stored));
      bytes += sizeof(stored);
      if (type == kFloat16 || type == kBFloat16) {
        return (type == kFloat16 ? kHalf : kBrain).value(static_cast<uint16_t>(stored));
      }
      return type == kBool ? Real(stored != 0) : Real(stored);
    };
    for (Number& value : array.values) {
      value.real(next());
      if (is_complex(type)) value.imag(next());
    }
  });
  return array;
}

void encode(const Array& array, std::byte* bytes, bool saturates) {
  const int type = array.type;
  with_storage(type, [&]<typename Stored>(Stored stored) {
    const auto put = [&](Real x) {
      if (type == kFloat16 || type == kBFloat16) {
        stored = static_cast<Stored>(type == kFloat16 ? kHalf.bits(x, saturates) : kBrain.bits(x, false));
      } else if (type == kBool) {
        stored = static_cast<Stored>(x != 0);
      } else {
        stored = is_integer(type) ? static_cast<Stored>(wrapped(x)) : static_cast<Stored>(x);
      }
      std::memcpy(bytes, &stored, sizeof(stored));
      bytes += sizeof(stored);
    };
    for (const Number& value : array.values) {
      put(type == kBool ? std::abs(value) : value.real());
      if (is_complex(type)) put(value.imag());
    }
  });
}

size_t Array::offset(const Shape& place) const {
  int64_t position = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const int64_t index = shape[axis] == 1 ? 0 : place.at(place.size() - shape.size() + axis);
    if (index < 0 || index >= shape[axis]) throw Failure(507015, "an index is out of range");
    position = position * shape[axis] + index;
  }
  return static_cast<size_t>(position);
}

Shape Array::integers() const {
  Shape list;
  for (const Number& value : values) list.push_back(static_cast<int64_t>(value.real()));
  return list;
}

void for_places(const Shape& shape, const std::function<void(const Shape&)>& visit) {
  Shape place(shape.size());
  for (int64_t left = count_of(shape); left > 0; --left) {
    visit(place);
    for (size_t axis = shape.size(); axis-- > 0;) {
      if (++place[axis] < shape[axis]) break;
      place[axis] = 0;
    }
  }
}

Array tabulate(int type, const Shape& shape, const std::function<Number(const Shape&)>& element) {
  Array array{type, shape, {}};
  array.values.reserve(static_cast<size_t>(count_of(shape)));
  for_places(shape, [&](const Shape& place) { array.values.push_back(element(place)); });
  return array;
}

Shape broadcast(Shape a, Shape b) {
  if (a.size() < b.size()) std::swap(a, b);
  b.insert(b.begin(), a.size() - b.size(), 1);
  for (size_t axis = 0; axis < a.size(); ++axis) {
    require(a[axis] == b[axis] || a[axis] == 1 || b[axis] == 1, "shapes broadcast", 100021);
    if (a[axis] == 1) a[axis] = b[axis];
  }
  return a;
}

Shape part(const Shape& shape, size_t begin, size_t end) {
  return {shape.begin() + static_cast<ptrdiff_t>(begin),
          shape.begin() + static_cast<ptrdiff_t>(std::min(end, shape.size()))};
}

Shape operator+(Shape front, const Shape& back) {
  front.insert(front.end(), back.begin(), back.end());
  return front;
}

Shape Operation::integers(const std::string& name, const Shape& fallback) const {
  const Attribute* attribute = typed(attrs, name, "ListInt");
  require(attribute != nullptr || !fallback.empty(), type + " has its attribute " + name, 100023);
  return attribute != nullptr ? Shape(attribute->numbers.begin(), attribute->numbers.end()) : fallback;
}

int64_t Operation::scalar(const std::string& name, const std::string& attr_type) const {
  require(attrs.contains(name), type + " has its attribute " + name, 100023);
  return scalar(name, attr_type, 0);
}

int64_t Operation::scalar(const std::string& name, const std::string& attr_type, int64_t fallback) const {
  const Attribute* attribute = typed(attrs, name, attr_type);
  return attribute != nullptr ? static_cast<int64_t>(attribute->numbers.at(0)) : fallback;
}

std::string Operation::text(const std::string& name, const std::string& fallback) const {
  const Attribute* attribute = typed(attrs, name, "String");
  return attribute != nullptr ? attribute->text : fallback;
}

size_t Operation::axis(int64_t given) const {
  const int64_t rank = std::ssize(inputs[0].shape);
  require(given >= -rank && given < rank, "an axis is within the rank", 100023);
  return static_cast<size_t>(given < 0 ? given + rank : given);
}

const Operator* find_operator(const std::string& type) {
  static const Operators all = [] {
    Operators joined = arithmetic_operators();
    joined.merge(movement_operators());
    return joined;
  }();
  const auto found = all.find(type);
  return found == all.end() ? nullptr : &found->second;
}

}  // namespace stand_in
