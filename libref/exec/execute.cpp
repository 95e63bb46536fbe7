#include "libref/exec/execute.h"

#include <atomic>
#include <mutex>

#include "libref/exec/cursor.h"
#include "libref/exec/parallel.h"
#include "libref/progress.h"

namespace msref {
namespace {

// Notes what all threads put into a kept array.
class Survey {
 public:
  void add(const Tile& tile) {
    if (tile.has_special) has_special_ = true;
    if (!has_radii_ && has_radii(tile)) has_radii_ = true;
  }

  void describe(BallArray& array) const {
    array.is_ordinary = !has_special_;
    array.is_exact = !has_radii_;
  }

 private:
  std::atomic<bool> has_special_ = false;
  std::atomic<bool> has_radii_ = false;
};

class Keeper final : public Sink {
 public:
  Keeper(Balls kept, Survey& survey) : kept_(kept), survey_(survey) {}

  void take(size_t /*task*/, int64_t position, const Tile& tile) override {
    copy(tile, 0, tile.size, kept_.from(position));
    survey_.add(tile);
  }

 private:
  Balls kept_;
  Survey& survey_;
};

// A cursor goes from one range of tasks to the next, since fresh memory for its chunks can cost more than filling it.
class CursorPool {
 public:
  CursorPool(const Program& program, const Execution& execution) : program_(program), execution_(execution) {}

  std::unique_ptr<Cursor> take() {
    std::unique_lock lock(mutex_);
    if (spare_.empty()) {
      lock.unlock();
      return std::make_unique<Cursor>(program_, execution_);
    }
    std::unique_ptr<Cursor> cursor = std::move(spare_.back());
    spare_.pop_back();
    return cursor;
  }

  void give_back(std::unique_ptr<Cursor> cursor) {
    const std::lock_guard lock(mutex_);
    spare_.push_back(std::move(cursor));
  }

 private:
  const Program& program_;
  const Execution& execution_;
  std::mutex mutex_;
  std::vector<std::unique_ptr<Cursor>> spare_;
};

void run_program(const Stage& stage, const Execution& execution, const std::vector<Sink*>& sinks) {
  const int64_t tasks = divide_up(stage.size, stage.task_size);
  for (Sink* sink : sinks) sink->start(static_cast<size_t>(tasks));
  CursorPool cursors(stage.program, execution);
  for_ranges(tasks, [&](int64_t first, int64_t last) {
    std::unique_ptr<Cursor> cursor = cursors.take();
    int64_t task = first;
    int64_t position = 0;
    const Cursor::Emit emit = [&](size_t root, const Tile& tile) {
      sinks[root]->take(static_cast<size_t>(task), position, tile);
    };
    for (; task < last; ++task) {
      const int64_t end = std::min(stage.size, (task + 1) * stage.task_size);
      for (position = task * stage.task_size; position < end; position += kTileSize) {
        cursor->read_all(position, std::min<int64_t>(kTileSize, end - position), emit);
      }
    }
    cursors.give_back(std::move(cursor));
  });
}

void run_kernel(const Expr& expr, const Execution& execution, Balls kept, Survey& survey) {
  const int64_t chunk = expr.kernel->chunk() > 1 ? expr.kernel->chunk() : int64_t{kTileSize};
  for_ranges(divide_up(expr.size, chunk), [&](int64_t first, int64_t last) {
    Operands operands(expr, execution);
    for (int64_t begin = first * chunk; begin < std::min(last * chunk, expr.size); begin += chunk) {
      const auto count = static_cast<size_t>(std::min(chunk, expr.size - begin));
      const Balls results = kept.from(begin);
      expr.kernel->compute(begin, static_cast<int64_t>(count), operands, results);
      // Other threads write next to the chunk, so vector loops keep off its last elements.
      const Tile most = tile_of(results, count - count % kPadding, expr.dtype);
      Tile all = most;
      all.size = count;
      for (size_t i = most.size; i < count; ++i) all.has_special |= all.is_special(i);
      survey.add(all);
    }
  });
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
      Survey survey;
      if (stage.kept->kind == Expr::Kind::Kernel) {
        run_kernel(*stage.kept, execution, kept.balls(), survey);
      } else {
        Keeper keeper(kept.balls(), survey);
        run_program(stage, execution, {&keeper});
      }
      survey.describe(kept);
    }
    for (const Expr* expr : stage.last_use_of) execution.kept[expr->id] = {};
    progress.advance();
  }
}

}  // namespace msref
