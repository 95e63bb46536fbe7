// ONNX's matrix products, Einsum and Det.
#include <algorithm>
#include <bit>
#include <map>
#include <optional>

#include "libconvert/ops/onnx/steps.h"
#include "libconvert/ops/permute.h"
#include "libconvert/ops/preconditions.h"

namespace msconv::onnx_ops {
namespace {

using operands::joined;

const Rule kEquation{"onnx.einsum.equation", Basis::Format,
                     "Einsum's equation has a letter for each axis of each operand, and equal letters equal sizes."};

constexpr int64_t kLargestDeterminant = 8;

Expr matrix_product(Expr a, Expr b) {
  return a.builder().emit(a.rank() == 2 && b.rank() == 2 ? "MatMul" : "BatchMatMul", {a, b},
                          {{"transpose_a", false}, {"transpose_b", false}});
}

// A vector counts as a row on the left and as a column on the right, and gives the result no axis.
void matmul(Builder& b) {
  const auto [left, right] = b.inputs<2>();
  require_rank_at_least(left, 1);
  require_rank_at_least(right, 1);
  const Expr y = matrix_product(left.rank() == 1 ? reshape(left, {1, left.shape()[0]}) : left,
                                right.rank() == 1 ? reshape(right, {right.shape()[0], 1}) : right);
  Axes added;
  if (left.rank() == 1) added.push_back(y.rank() - 2);
  if (right.rank() == 1) added.push_back(y.rank() - 1);
  b.add_result(shaped(y, without_axes(y.shape(), added)));
}

void gemm(Builder& b) {
  const auto [left, right] = b.inputs<2>();
  for (size_t i = 0; i < 2; ++i) operands::insist_on_rank(b.call(), i, 2, 2);
  require_same_types(b, 3);
  const double alpha = b.attrs().number("alpha", 1);
  const double beta = b.attrs().number("beta", 1);
  const bool adds = b.has_input(2) && beta != 0;
  const Attrs transposes{{"transpose_a", flag(b, "transA")}, {"transpose_b", flag(b, "transB")}};
  const Expr plain = b.emit("MatMul", {left, right}, transposes);
  if (alpha == 1 && !adds) return b.add_result(plain);
  if (alpha == 1 && beta == 1 && b.input(2).shape() == Shape{plain.shape()[1]}) {
    return b.add_result(b.emit("MatMul", {left, right, b.input(2)}, transposes));
  }

  Expr y = b.emit("MatMul", {widened(left), widened(right)}, transposes);
  if (alpha != 1) y = y * alpha;
  if (adds) {
    Expr addend = beta == 1 ? widened(b.input(2)) : widened(b.input(2)) * beta;
    if (is_for_running(b) && is_float(y.dtype())) {
      // A runtime may add each product to it in turn.
      const auto depth = static_cast<double>(b.size(left.shape()[flag(b, "transA") ? 0 : 1]));
      addend = allowing(addend, shaped(addend * (depth * epsilon_of(y.dtype()) / 2), addend.shape()));
    }
    y = y + addend;
    operands::expect_broadcasts_to(b.call(), addend.shape(), plain.shape());
  }
  b.add_result(narrowed(y, left.dtype()));
}

// Einsum.

// A letter is its code. The axes under an ellipsis count down to -1, so that they line up from the right.
using Labels = std::vector<int>;

bool contains(const Labels& labels, int label) {
  return std::find(labels.begin(), labels.end(), label) != labels.end();
}

template <typename Test>
Labels those(Labels labels, Test test) {
  std::erase_if(labels, [&](int label) { return !test(label); });
  return labels;
}

Labels operator+(Labels front, const Labels& back) {
  front.insert(front.end(), back.begin(), back.end());
  return front;
}

// `hidden(letters)` is the number of axes that an ellipsis stands for.
template <typename Hidden>
Labels labels_of(const Call& call, std::string_view term, Hidden hidden) {
  const size_t dots = term.find("...");
  Labels labels;
  for (size_t i = 0; i < term.size(); ++i) {
    const char letter = term[i];
    if (i == dots) {
      for (int axis = hidden(static_cast<int>(term.size()) - 3); axis > 0; --axis) labels.push_back(-axis);
      i += 2;
      continue;
    }
    insist(call, (letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z'), kEquation,
           "the equation has the term {}; a term has letters and at most one ellipsis", excerpt(std::string(term)));
    labels.push_back(letter);
  }
  return labels;
}

struct Equation {
  std::vector<Labels> operands;
  Labels result;
  std::map<int, Dim> sizes;
};

void read_operand(Builder& b, std::string_view term, Equation& equation) {
  const size_t position = equation.operands.size();
  const Shape shape = b.input(position).shape();
  const Labels labels =
      labels_of(b.call(), term, [&](int letters) { return static_cast<int>(shape.size()) - letters; });
  insist(b.call(), labels.size() == shape.size(), kEquation, "the term {} names {} axes; input {} has {}",
         excerpt(std::string(term)), labels.size(), position, shape.size());
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    Dim& size = equation.sizes.try_emplace(labels[axis], 1).first->second;
    if (shape[axis] == 1) continue;
    if (size == 1) size = shape[axis];
    b.require(equal(size, shape[axis]), kEquation,
              fmt::format("axis {} of input {} has the size {}; it must have {}, like others of its letter", axis,
                          position, shape[axis].to_string(), size.to_string()));
    size = operands::better_known(size, shape[axis]);
  }
  equation.operands.push_back(labels);
}

Equation equation_of(Builder& b) {
  std::string text = b.attrs().text("equation");
  std::erase(text, ' ');
  const size_t arrow = text.find("->");
  const std::string_view terms = std::string_view(text).substr(0, arrow);
  const auto count = static_cast<size_t>(std::count(terms.begin(), terms.end(), ',')) + 1;
  insist(b.call(), count == b.input_count(), kEquation,
         "the equation has {} terms; it must have {}, one for each input", count, b.input_count());
  Equation equation;
  for (size_t start = 0; start <= terms.size();) {
    const size_t end = std::min(terms.find(',', start), terms.size());
    read_operand(b, terms.substr(start, end - start), equation);
    start = end + 1;
  }
  if (arrow == std::string::npos) {
    for (const auto& [label, size] : equation.sizes) {
      if (label < 0 || std::count(terms.begin(), terms.end(), label) == 1) equation.result.push_back(label);
    }
    return equation;
  }
  const int hidden = equation.sizes.empty() ? 0 : -equation.sizes.begin()->first;
  equation.result = labels_of(b.call(), std::string_view(text).substr(arrow + 2), [&](int) { return hidden; });
  for (const int label : equation.result) {
    insist(b.call(),
           equation.sizes.contains(label) && std::count(equation.result.begin(), equation.result.end(), label) == 1,
           kEquation, "the result is {}; each of its letters must stand there once, and in an operand",
           excerpt(text.substr(arrow + 2)));
  }
  return equation;
}

// A tensor with a label for each axis.
struct Factor {
  Expr x;
  Labels labels;

  Shape shape_along(const Labels& wanted) const {
    Shape shape;
    for (const int label : wanted) shape.push_back(x.shape()[static_cast<size_t>(axis_of(label))]);
    return shape;
  }
  int64_t axis_of(int label) const { return std::find(labels.begin(), labels.end(), label) - labels.begin(); }

  Expr arranged(const Labels& wanted) const {
    Sizes order;
    for (const int label : wanted) order.push_back(axis_of(label));
    return permuted(x, order);
  }

  Factor summed_except(const Labels& needed) const {
    Axes axes;
    for (size_t axis = 0; axis < labels.size(); ++axis) {
      if (!contains(needed, labels[axis])) axes.push_back(axis);
    }
    return {shaped(sum(x, axes, Reduced::Dropped), without_axes(x.shape(), axes)),
            those(labels, [&](int label) { return contains(needed, label); })};
  }
};

// Axes of size 1 are dropped, which lets them broadcast. Of axes that share a letter, the diagonal is kept.
Factor factor_of(Expr x, const Labels& written) {
  Shape shape;
  Labels labels;
  for (size_t axis = 0; axis < written.size(); ++axis) {
    if (x.shape()[axis] == 1) continue;
    shape.push_back(x.shape()[axis]);
    labels.push_back(written[axis]);
  }
  Factor factor{shaped(x, shape), labels};
  Builder& b = x.builder();
  for (size_t axis = 0; axis < factor.labels.size();) {
    const int label = factor.labels[axis];
    if (std::count(factor.labels.begin(), factor.labels.end(), label) == 1) {
      ++axis;
      continue;
    }
    constexpr int kTwin = 0;
    factor.labels[axis] = kTwin;
    *std::find(factor.labels.begin(), factor.labels.end(), label) = kTwin + 1;
    Sizes order{static_cast<int64_t>(axis), factor.axis_of(kTwin + 1)};
    for (int64_t other = 0; other < std::ssize(factor.labels); ++other) {
      if (other != order[0] && other != order[1]) order.push_back(other);
    }
    const Expr pair_first = permuted(factor.x, order);
    const Dim side = pair_first.shape()[0];
    const Shape rest = operands::axes_between(pair_first.shape(), 2, order.size());
    const Expr diagonal =
        b.emit("Gather", {reshape(pair_first, joined({side * side}, rest)), counting(b, side, b.size(side) + 1)},
               {{"axis", 0}});
    factor = {shaped(diagonal, joined({side}, rest)),
              Labels{label} + those(factor.labels, [](int other) { return other != kTwin && other != kTwin + 1; })};
    axis = 0;
  }
  return factor;
}

// As one batch of matrix products.
Factor contracted(const Factor& first, const Factor& second, const Labels& needed) {
  const Factor a = first.summed_except(needed + second.labels);
  const Factor b = second.summed_except(needed + a.labels);
  const Labels shared = those(a.labels, [&](int label) { return contains(b.labels, label); });
  const auto is_own = [&](int label) { return !contains(shared, label); };
  const Labels batch = those(shared, [&](int label) { return contains(needed, label); });
  const Labels inner = those(shared, [&](int label) { return !contains(needed, label); });
  const Labels rows = those(a.labels, is_own);
  const Labels columns = those(b.labels, is_own);
  const auto matrices = [&](const Factor& factor, const Labels& down, const Labels& across) {
    return shaped(factor.arranged(batch + down + across),
                  joined(factor.shape_along(batch),
                         {element_count(factor.shape_along(down)), element_count(factor.shape_along(across))}));
  };
  const Expr y = matrix_product(matrices(a, rows, inner), matrices(b, inner, columns));
  return {shaped(y, joined(a.shape_along(batch + rows), b.shape_along(columns))), batch + rows + columns};
}

void einsum(Builder& b) {
  require_same_types(b, b.input_count());
  const Equation equation = equation_of(b);
  std::map<int, size_t> last_use;
  for (size_t i = 0; i < b.input_count(); ++i) {
    for (const int label : equation.operands[i]) last_use[label] = i;
  }
  Factor y = factor_of(b.input(0), equation.operands[0]);
  for (size_t i = 1; i < b.input_count(); ++i) {
    Labels needed = equation.result;
    for (const auto& [label, position] : last_use) {
      if (position > i) needed.push_back(label);
    }
    y = contracted(y, factor_of(b.input(i), equation.operands[i]), needed);
  }
  y = y.summed_except(equation.result);
  Shape shape;
  for (const int label : equation.result) shape.push_back(equation.sizes.at(label));
  b.add_result(shaped(y.arranged(those(equation.result, [&](int label) { return contains(y.labels, label); })), shape));
}

// By minors, each of which is named by the set of its columns and takes the first rows.
void determinant(Builder& b) {
  const Expr x = wide_input(b, 0);
  require_rank_at_least(x, 2);
  const Shape shape = x.shape();
  const size_t row_axis = x.rank() - 2;
  b.require(equal(shape[row_axis], shape.back()), kOperand,
            fmt::format("the input is {}; its last two sizes must be equal", to_string(shape)));
  const Shape result = operands::axes_between(shape, 0, row_axis);
  const int64_t side = b.size(shape.back());
  insist(b.call(), side >= 1 && side <= kLargestDeterminant, kUnsupported,
         "a matrix of side {} is unsupported; take any but 1 to {} out of the model", side, kLargestDeterminant);

  std::vector<Expr> cells;
  cells.reserve(static_cast<size_t>(side * side));
  for (int64_t i = 0; i < side * side; ++i)
    cells.push_back(part(part(x, row_axis, i / side, 1), row_axis + 1, i % side, 1));
  std::vector<std::optional<Expr>> minors(size_t{1} << side);
  for (size_t columns = 1; columns < minors.size(); ++columns) {
    const auto row = static_cast<size_t>(std::popcount(columns) - 1);
    std::optional<Expr>& minor = minors[columns];
    for (size_t column = 0; column < static_cast<size_t>(side); ++column) {
      if ((columns >> column & 1) == 0) continue;
      const Expr cell = cells[row * static_cast<size_t>(side) + column];
      const Expr term = row == 0 ? cell : cell * *minors[columns ^ (size_t{1} << column)];
      minor = minor ? term - *minor : term;  // The signs alternate, and the last is plus.
    }
  }
  // Elimination errs in proportion to the largest determinant that rows of these lengths can have.
  const Expr lengths = sqrt(sum(square(x), {row_axis + 1}, Reduced::Kept));
  const Expr bound = reduce("ReduceProd", lengths, {row_axis}, Reduced::Kept);
  const Expr y = allowing(*minors.back(), bound * (static_cast<double>(side * side) * epsilon_of(x.dtype())));
  b.add_result(shaped(narrowed(y, b.input(0).dtype()), result));
}

const OpFamily kProducts{
    "ONNX linear algebra",
    {
        composite("onnx.MatMul", 2, matmul, "The matrix product, as NumPy takes it."),
        composite("onnx.Gemm", {2, 3}, gemm, "alpha * A * B + beta * C, where A and B may be transposed."),
        composite("onnx.Einsum", {1, Arity::kAny}, einsum, "Sums of products, as the equation names them."),
        composite("onnx.Det", 1, determinant, "The determinants of matrices of up to 8 by 8."),
    }};

}  // namespace
}  // namespace msconv::onnx_ops
