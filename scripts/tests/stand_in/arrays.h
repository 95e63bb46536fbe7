// The stand-in's own arithmetic: plain loops in long double, rounded once when a result is stored.
#pragma once

#include <complex>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <vector>

namespace stand_in {

enum ElementType {
  kFloat32 = 0,
  kFloat16 = 1,
  kInt8 = 2,
  kInt32 = 3,
  kUInt8 = 4,
  kInt16 = 6,
  kUInt16 = 7,
  kUInt32 = 8,
  kInt64 = 9,
  kUInt64 = 10,
  kFloat64 = 11,
  kBool = 12,
  kComplex64 = 16,
  kComplex128 = 17,
  kBFloat16 = 27,
};

using Real = long double;
using Number = std::complex<Real>;
using Shape = std::vector<int64_t>;

struct Array {
  int type = kFloat32;
  Shape shape;
  std::vector<Number> values;

  Number& at(const Shape& place) { return values[offset(place)]; }
  const Number& at(const Shape& place) const { return values[offset(place)]; }
  size_t offset(const Shape& place) const;  // Broadcasts, from the last axis on.
  Shape integers() const;
};

uint64_t wrapped(Real x);  // Truncated, modulo 2^64.
bool is_integer(int type);
bool is_complex(int type);
int64_t count_of(const Shape& shape);
size_t byte_size(int type, const Shape& shape);
Array decode(int type, const Shape& shape, const std::byte* bytes);
void encode(const Array& array, std::byte* bytes, bool saturates);

void for_places(const Shape& shape, const std::function<void(const Shape&)>& visit);
Array tabulate(int type, const Shape& shape, const std::function<Number(const Shape&)>& element);
Shape broadcast(Shape a, Shape b);
Shape part(const Shape& shape, size_t begin, size_t end = SIZE_MAX);
Shape operator+(Shape front, const Shape& back);

struct Attribute {
  std::string type;  // What follows aclopSetAttr.
  std::vector<Real> numbers;
  std::string text;
};

using Attributes = std::map<std::string, Attribute>;

struct Operation {
  std::string type;
  std::vector<Array> inputs;
  Attributes attrs;
  int result_type = kFloat32;  // As declared. Only a product may choose its own.
  int format = 0;              // Of the first input.

  // An attribute that is set must have the type. One with no fallback must be set.
  Shape integers(const std::string& name, const Shape& fallback = {}) const;
  int64_t scalar(const std::string& name, const std::string& attr_type) const;
  int64_t scalar(const std::string& name, const std::string& attr_type, int64_t fallback) const;
  std::string text(const std::string& name, const std::string& fallback) const;
  size_t axis(int64_t given) const;  // Of the first input.
};

struct Operator {
  // A letter for each input: T has the operands' type, b is bool, i an index, c a host constant, and ? is optional.
  // A lone * is a variadic input called x.
  std::string ports;
  std::function<Array(const Operation&)> compute;
};

using Operators = std::map<std::string, Operator>;

Operators arithmetic_operators();
Operators movement_operators();
const Operator* find_operator(const std::string& type);

}  // namespace stand_in
