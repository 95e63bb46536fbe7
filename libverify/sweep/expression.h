// The small language in which hints.cpp states shapes and attributes. Evaluating an expression draws its values.
//
//   3  0.5  'same'  true  null    Literals                  a|b           One of them
//   [a,*list]                     A list; * spreads one     a..b          A whole number, often an end
//   x[i]  x[i:j]                  As in Python              + - * /       Of whole numbers; / rounds down
//   A to Z                        A size, the same at each mention
//   other names                   As set before, or as hints.cpp defines them; the same at each mention
//
// Arithmetic and ranges work on each entry of a list. The functions are:
//
//   shape(n)   n new sizes        len(x)  prod(x)  rev(x)   rep(n,v)      n times v
//   perm(n)    an order of axes   some(n) distinct axes     pick(x)       One entry
//   drop(x,i)  put(x,i,v)         Without, or with another, entry i
//   zip(x,y)   pairs              flat(x) their entries     broadcast(x)  A shape that broadcasts to x
#pragma once

#include <cstdint>
#include <map>
#include <random>
#include <string>
#include <string_view>

#include "libconvert/support/json.h"

namespace msverify::sweeping {

// How the sizes of one call are chosen. They are numbered in the order of their first mention.
struct SizePlan {
  size_t focus = 0;
  int64_t focus_size = 3;
  std::vector<int64_t> other_sizes{3};
};

// The choices for one call. The same seed gives the same choices under any plan, apart from the sizes.
class Draw {
 public:
  Draw(uint64_t seed, SizePlan plan) : random_(seed), plan_(std::move(plan)) {}

  // Throws Error if the choices do not fit each other, as for an empty range.
  msconv::Json evaluate(std::string_view expression);
  void set(std::string_view name, msconv::Json value) { variables_[std::string(name)] = std::move(value); }

  size_t below(size_t count) { return static_cast<size_t>(random_() % count); }
  size_t sizes_drawn() const { return sizes_drawn_; }

 private:
  friend class Evaluator;

  int64_t new_size();
  msconv::Json variable(const std::string& name);

  std::mt19937_64 random_;
  SizePlan plan_;
  size_t sizes_drawn_ = 0;
  std::map<std::string, msconv::Json> variables_;
};

}  // namespace msverify::sweeping
