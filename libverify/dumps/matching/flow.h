// The dataflow of a dump, recovered from equal bytes, and which of the model's values those bytes are known to be.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "libverify/dumps/dump.h"
#include "libverify/dumps/matching/likeness.h"
#include "libverify/dumps/matching/model.h"

namespace msverify::matching {

// A tensor whose elements were read once, and let go.
struct Seen {
  const DumpTensor* tensor = nullptr;  // Null for a weight of the model.
  Content content = 0;
  int64_t size = 0;
  msconv::DType dtype = msconv::DType::Float32;
};

struct SeenOperator {
  std::vector<Seen> inputs;
  std::vector<Seen> outputs;
  bool lacks_an_input = false;  // It was not dumped, or shows nothing of the operand.
  bool reads_view = false;
  bool is_view = false;  // MindSpore dumps the start of the memory under a strided view, in place of its elements.
};

// An operator, with those before it that stand for no node yet, and what they all read from outside.
struct Cone {
  std::vector<size_t> operators;
  std::vector<Seen> leaves;
};

class Flow {
 public:
  Flow(const Model& model, const Dump& dump);

  const SeenOperator& at(size_t op) const { return operators_[op]; }
  const std::vector<std::string>& problems() const { return problems_; }  // Tensors whose elements were not to be had.
  std::span<const size_t> readers_of(Content content) const;

  // It gives its input again, perhaps in another layout or precision, as the operators that a backend inserts do.
  bool is_move(size_t op) const;

  // The same for a tensor and for its copies in other precisions.
  Content origin(Content content) const;
  void note_copy(Content copy, Content original);

  void note_unmatched(size_t op, const Seen& output) { made_by_[output.content] = op; }
  Cone cone_of(size_t op) const;

  void hold(msconv::ValueId value, const Seen& seen);
  const std::optional<Seen>& held(msconv::ValueId value) const { return held_[value]; }
  msconv::ValueId holder(msconv::ValueId value) const;  // The nearest that is held of those with its bytes, or kNone.
  std::span<const msconv::ValueId> values_of(Content content) const;

 private:
  std::vector<Seen> read_all(const DumpOperator& op, const std::vector<DumpTensor>& tensors);
  void hold_weights();
  void set_views_aside();

  const Model& model_;
  const Dump& dump_;
  std::vector<SeenOperator> operators_;
  std::vector<std::string> problems_;
  std::unordered_map<Content, std::vector<size_t>> readers_;
  std::unordered_map<Content, Content> origins_;
  std::unordered_map<Content, size_t> made_by_;
  std::unordered_map<Content, std::vector<msconv::ValueId>> values_;
  std::vector<std::optional<Seen>> held_;
};

Seen seen_in(const msconv::Tensor& elements, const DumpTensor* tensor);

}  // namespace msverify::matching
