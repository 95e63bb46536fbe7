#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

namespace msconv {

struct DimExpr;

// The size of an axis: a number, or an expression over symbols. Arithmetic that overflows throws RuleError.
class Dim {
 public:
  Dim(int64_t size = 0) : size_(size) {}
  explicit Dim(std::shared_ptr<const DimExpr> expr) : expr_(std::move(expr)) {}
  static Dim symbol(std::string name);

  bool is_static() const { return expr_ == nullptr; }
  int64_t size() const;  // Throws Error if the size is not static.
  std::string to_string() const;
  const DimExpr* expr() const { return expr_.get(); }  // See dim_expr.h. Null if the size is static.

  // The same number or the same expression. To demand equal sizes, use equal() and Call::require.
  bool operator==(const Dim& other) const;

  friend Dim operator+(const Dim& a, const Dim& b);
  friend Dim operator-(const Dim& a, const Dim& b);
  friend Dim operator*(const Dim& a, const Dim& b);
  friend Dim floor_div(const Dim& a, const Dim& b);
  friend Dim max(const Dim& a, const Dim& b);
  friend Dim min(const Dim& a, const Dim& b);

 private:
  int64_t size_ = 0;
  std::shared_ptr<const DimExpr> expr_;
};

Dim floor_div(const Dim& a, const Dim& b);
Dim ceil_div(const Dim& a, const Dim& b);
Dim max(const Dim& a, const Dim& b);
Dim min(const Dim& a, const Dim& b);

// A statement about sizes, which may hold for some values of the symbols and not for others.
struct Claim {
  enum class Kind { Equal, AtMost, MultipleOf, Broadcasts };
  Kind kind;
  Dim left;
  Dim right;
};

inline Claim equal(const Dim& a, const Dim& b) { return {Claim::Kind::Equal, a, b}; }
inline Claim at_most(const Dim& a, const Dim& b) { return {Claim::Kind::AtMost, a, b}; }
inline Claim multiple_of(const Dim& a, const Dim& b) { return {Claim::Kind::MultipleOf, a, b}; }
inline Claim broadcasts(const Dim& a, const Dim& b) { return {Claim::Kind::Broadcasts, a, b}; }  // Equal, or one is 1.

// Both are false if the answer takes knowledge of the symbols.
bool plainly_holds(const Claim& claim);
bool plainly_fails(const Claim& claim);

using Shape = std::vector<Dim>;
using Sizes = std::vector<int64_t>;

bool is_static(const Shape& shape);
Sizes sizes_of(const Shape& shape);  // Throws Error if a size is not static.
Shape shape_of(const Sizes& sizes);
Dim element_count(const Shape& shape);
int64_t element_count(const Sizes& sizes);
std::string to_string(const Shape& shape);  // "[2,N,3]"
std::string to_string(const Sizes& sizes);

}  // namespace msconv
