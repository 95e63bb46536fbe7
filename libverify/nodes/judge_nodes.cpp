#include "libverify/nodes/judge_nodes.h"

#include <fmt/core.h>

#include <algorithm>
#include <unordered_map>

#include "libref/exec/parallel.h"
#include "libref/progress.h"
#include "libverify/judge/diagnosis.h"

namespace msverify {
namespace {

using msconv::Error;
using msconv::Graph;
using msconv::Tensor;
using msconv::ValueId;

// Pieces are gathered up to either limit, since most are too small to share out among threads.
constexpr size_t kBatchBytes = 8 << 20;
constexpr size_t kBatchPieces = 256;

// A piece with all that its verdict needs.
struct Loaded {
  PieceJudgement* outcome;
  std::vector<Tensor> inputs;
  std::vector<std::optional<Tensor>> actual;
  std::vector<ValueId> overwritten;  // Known once it has been judged.

  size_t bytes() const {
    size_t total = 0;
    for (const Tensor& input : inputs) total += input.byte_size();
    for (const std::optional<Tensor>& result : actual) total += result ? result->byte_size() : 0;
    return total;
  }
};

class NodeJudge {
 public:
  NodeJudge(const msconv::LoadedGraph& whole, ValueSource& source, const msref::Numerics& numerics,
            const ClassicTolerance& classic)
      : whole_(whole),
        graph_(whole.graph),
        source_(source),
        numerics_(numerics),
        classic_(classic),
        is_overwritten_(graph_.values.size()) {}

  void judge_all(std::vector<PieceJudgement>& outcomes) {
    msref::Progress progress("judging nodes", outcomes.size());
    for (size_t next = 0; next < outcomes.size();) {
      const size_t first = next;
      std::vector<Loaded> batch;
      for (size_t bytes = 0; next < outcomes.size() && bytes < kBatchBytes && batch.size() < kBatchPieces; ++next) {
        attempt(outcomes[next], [&] { bytes += batch.emplace_back(load(outcomes[next])).bytes(); });
      }
      msref::for_ranges(std::ssize(batch), [&](int64_t begin, int64_t end) {
        std::for_each(batch.begin() + begin, batch.begin() + end,
                      [&](Loaded& loaded) { attempt(*loaded.outcome, [&] { judge_one(loaded); }); });
      });
      for (const Loaded& loaded : batch) attempt(*loaded.outcome, [&] { track_overwriting(loaded); });
      progress.advance(next - first);
    }
  }

 private:
  template <typename Step>
  void attempt(PieceJudgement& outcome, const Step& step) const {
    try {
      step();
    } catch (const Error& error) {
      outcome.not_judged = error.what();
      outcome.judgement = {.verdict = Verdict::Error};
      for (const ValueId id : outcome.piece.outputs) {
        outcome.judgement.results.push_back({.index = outcome.judgement.results.size(),
                                             .name = graph_.values[id].name,
                                             .type = graph_.type(id),
                                             .producer = file_node(graph_, outcome.piece.nodes.back()),
                                             .verdict = Verdict::Error,
                                             .problem = outcome.not_judged});
      }
    }
  }

  Tensor load_input(ValueId id) {
    const msconv::Value& value = graph_.values[id];
    if (!source_.has(id)) throw Error(fmt::format("its input {} is missing", value.name));
    const Tensor tensor = source_.load(id);
    const msconv::Sizes shape = sizes_of(value.type.shape);
    const bool has_shape = tensor.shape() == shape || (tensor.size() == 1 && msconv::element_count(shape) == 1);
    if (tensor.dtype() == value.type.dtype && has_shape) return tensor.reshaped(shape);
    throw Error(fmt::format("its input {} is {}{}, and must be {}", value.name, name_of(tensor.dtype()),
                            msconv::to_string(tensor.shape()), to_string(value.type)));
  }

  Loaded load(PieceJudgement& outcome) {
    Loaded loaded{&outcome};
    for (const ValueId id : outcome.piece.inputs) loaded.inputs.push_back(load_input(id));
    for (const ValueId id : outcome.piece.outputs) loaded.actual.emplace_back(source_.load(id));
    return loaded;
  }

  void judge_one(Loaded& loaded) const {
    const GraphPiece& piece = loaded.outcome->piece;
    const Graph graph = runnable_piece(whole_, piece, loaded.inputs).graph;
    const std::vector<msconv::Result> results = results_of(graph);
    for (const msconv::Result& result : results) {
      // A piece's inputs are its first values.
      if (result.is_overwritten_input) loaded.overwritten.push_back(piece.inputs.at(result.value));
    }
    Judgement judgement = judge(graph, loaded.inputs, loaded.actual, numerics_, classic_);
    if (judgement.results.size() != loaded.actual.size() || results.size() != loaded.actual.size()) {
      throw Error("it overwrites an input, whose new contents are not known");
    }
    survey_failures(graph, loaded.inputs, loaded.actual, numerics_, classic_, judgement);
    loaded.outcome->judgement = std::move(judgement);
  }

  // Called in execution order. It withdraws the verdict on a piece that read stale contents.
  void track_overwriting(const Loaded& loaded) {
    for (const size_t node : loaded.outcome->piece.nodes) {
      for (const ValueId id : graph_.nodes[node].inputs) {
        if (is_overwritten_[id]) throw Error(fmt::format("an earlier node overwrites {}", graph_.values[id].name));
      }
    }
    for (const ValueId id : loaded.overwritten) is_overwritten_[id] = true;
  }

  const msconv::LoadedGraph& whole_;
  const Graph& graph_;
  ValueSource& source_;
  const msref::Numerics& numerics_;
  const ClassicTolerance& classic_;
  std::vector<bool> is_overwritten_;
};

}  // namespace

double PieceJudgement::worst_ratio() const {
  double worst = 0;
  for (const ResultJudgement& result : judgement.results) worst = std::max(worst, result.worst_ratio);
  return worst;
}

NodeJudgement judge_nodes(const msconv::LoadedGraph& whole, ValueSource& source, const msref::Numerics& numerics,
                          const ClassicTolerance& classic) {
  const Graph& graph = whole.graph;
  std::vector<bool> is_present(graph.values.size());
  for (ValueId id = 0; id < graph.values.size(); ++id) is_present[id] = !graph.values[id].is_absent && source.has(id);

  NodeJudgement nodes;
  std::vector<bool> is_seen(graph.nodes.size());
  for (GraphPiece& piece : cut_into_pieces(graph, is_present)) {
    for (const size_t node : piece.nodes) is_seen[node] = true;
    nodes.pieces.push_back({.piece = std::move(piece)});
  }
  for (size_t node = 0; node < graph.nodes.size(); ++node) {
    if (!is_seen[node]) nodes.unseen_nodes.push_back(node);
  }
  NodeJudge(whole, source, numerics, classic).judge_all(nodes.pieces);
  return nodes;
}

Judgement joined(const Graph& whole, const NodeJudgement& nodes) {
  std::unordered_map<ValueId, size_t> positions;
  for (size_t i = 0; i < whole.outputs.size(); ++i) positions.emplace(whole.outputs[i], i);
  size_t next_inner = whole.outputs.size();

  Judgement all;
  for (const PieceJudgement& outcome : nodes.pieces) {
    for (ResultJudgement result : outcome.judgement.results) {
      const auto position = positions.find(outcome.piece.outputs[result.index]);
      result.index = position != positions.end() ? position->second : next_inner++;
      all.results.push_back(std::move(result));
    }
    all.findings.insert(all.findings.end(), outcome.judgement.findings.begin(), outcome.judgement.findings.end());
  }
  all.verdict = worst_verdict(all.results);
  return all;
}

NodeRef file_node(const Graph& whole, size_t node) {
  return {whole.nodes[node].name, std::string(spelled_op(whole, whole.nodes[node]))};
}

}  // namespace msverify
