#include "libref/exec/execute.h"

#include "libref/exec/cursor.h"
#include "libref/exec/parallel.h"
#include "libref/progress.h"

namespace msref {
namespace {

class Keeper final : public Sink {
 public:
  explicit Keeper(Balls kept) : kept_(kept) {}
  void take(size_t /*task*/, int64_t position, const Tile& tile) override {
    copy(tile, 0, tile.size, kept_.from(position));
    if (tile.has_special) has_special_ = true;
  }

  bool has_special() const { return has_special_; }

 private:
  Balls kept_;
  std::atomic<bool> has_special_ = false;
};

void run_program(const Stage& stage, const Execution& execution, const std::vector<Sink*>& sinks) {
  const int64_t tasks = divide_up(stage.size, stage.task_size);
  for (Sink* sink : sinks) sink->start(static_cast<size_t>(tasks));
  for_ranges(tasks, [&](int64_t first, int64_t last) {
    Cursor cursor(stage.program, execution);
    int64_t task = first;
    int64_t position = 0;
    const Cursor::Emit emit = [&](size_t root, const Tile& tile) {
      sinks[root]->take(static_cast<size_t>(task), position, tile);
    };
    for (; task < last; ++task) {
      const int64_t end = std::min(stage.size, (task + 1) * stage.task_size);
      for (position = task * stage.task_size; position < end; position += kTileSize) {
        cursor.read_all(position, std::min<int64_t>(kTileSize, end - position), emit);
      }
    }
  });
}

// Returns whether a result may be special. Other threads write next to a chunk, so its last elements are read singly.
bool run_kernel(const Expr& expr, const Execution& execution, Balls kept) {
  std::atomic<bool> has_special = false;
  const int64_t chunk = expr.kernel->chunk() > 1 ? expr.kernel->chunk() : int64_t{kTileSize};
  for_ranges(divide_up(expr.size, chunk), [&](int64_t first, int64_t last) {
    Operands operands(expr, execution);
    for (int64_t begin = first * chunk; begin < std::min(last * chunk, expr.size); begin += chunk) {
      const auto count = static_cast<size_t>(std::min(chunk, expr.size - begin));
      const Balls results = kept.from(begin);
      expr.kernel->compute(begin, static_cast<int64_t>(count), operands, results);
      const Tile whole_vectors = tile_of(results, count - count % kPadding, expr.dtype);
      bool found = whole_vectors.has_special;
      for (size_t i = whole_vectors.size; i < count; ++i) found |= whole_vectors.is_special(i);
      if (found) has_special = true;
    }
  });
  return has_special;
}

}  // namespace

void execute(const Exprs& exprs, std::span<const Output> outputs) {
  std::vector<const Expr*> roots;
  roots.reserve(outputs.size());
  for (const Output& output : outputs) roots.push_back(output.expr);
  Execution execution{make_plan(exprs, roots), std::vector<BallArray>(exprs.size())};

  Progress progress("computing", execution.plan.stages.size());
  for (const Stage& stage : execution.plan.stages) {
    if (stage.kept == nullptr) {
      std::vector<Sink*> sinks;
      sinks.reserve(stage.outputs.size());
      for (const size_t position : stage.outputs) sinks.push_back(outputs[position].sink);
      run_program(stage, execution, sinks);
    } else {
      BallArray& kept = execution.kept[stage.kept->id] = BallArray(stage.size);
      if (stage.kept->kind == Expr::Kind::Kernel) {
        kept.is_ordinary = !run_kernel(*stage.kept, execution, kept.balls());
      } else {
        Keeper keeper(kept.balls());
        run_program(stage, execution, {&keeper});
        kept.is_ordinary = !keeper.has_special();
      }
    }
    for (const Expr* expr : stage.last_use_of) execution.kept[expr->id] = {};
    progress.advance();
  }
}

}  // namespace msref
