#include "libref/exec/cursor.h"

#include <utility>

namespace msref {
namespace {

Tile load_from(const Execution& execution, const Expr& expr, const Region& region, TileBuffer& buffer) {
  if (expr.kind == Expr::Kind::Stored) return load(expr.stored, region, buffer);
  return load(execution.kept[expr.id], expr.dtype, region, buffer);
}

}  // namespace

// Reads a kernel that is not kept, remembering its latest chunk.
class Cursor::Stream {
 public:
  Stream(const Expr& expr, const Execution& execution)
      : expr_(expr), chunk_size_(expr.kernel->chunk()), operands_(expr, execution) {
    if (chunk_size_ > 1) chunk_ = BallArray(std::min(chunk_size_, expr.size));
  }

  Tile read(const Region& region, TileBuffer& buffer) {
    int64_t done = 0;
    for (const Run& run : region) {
      const int64_t together = run.step == 1 ? run.count : 1;
      for (int64_t i = 0; i < run.count; i += together, done += together) {
        read_neighbours(run.start + i * run.step, together, buffer.balls().from(done));
      }
    }
    return tile_of(buffer.balls(), static_cast<size_t>(done), expr_.dtype);
  }

 private:
  void read_neighbours(int64_t begin, int64_t count, Balls out) {
    if (chunk_size_ == 1) return expr_.kernel->compute(begin, count, operands_, out);
    for (int64_t position = begin; position < begin + count;) {
      if (position < chunk_begin_ || position >= chunk_end_) {
        chunk_begin_ = position - position % chunk_size_;
        chunk_end_ = std::min(chunk_begin_ + chunk_size_, expr_.size);
        expr_.kernel->compute(chunk_begin_, chunk_end_ - chunk_begin_, operands_, chunk_.balls());
      }
      const int64_t available = std::min(chunk_end_, begin + count) - position;
      copy({chunk_.balls().mid, chunk_.balls().radius}, static_cast<size_t>(position - chunk_begin_),
           static_cast<size_t>(available), out.from(position - begin));
      position += available;
    }
  }

  const Expr& expr_;
  int64_t chunk_size_;
  Operands operands_;
  BallArray chunk_;
  int64_t chunk_begin_ = 0;
  int64_t chunk_end_ = 0;
};

Cursor::Cursor(const Program& program, const Execution& execution)
    : program_(program),
      execution_(execution),
      buffers_(program.registers),
      tiles_(program.registers),
      regions_(program.regions),
      last_starts_(program.steps.size()) {
  for (const Program::Step& step : program.steps) {
    if (step.kind == Program::Step::Kind::Pull) streams_.push_back(std::make_unique<Stream>(*step.expr, execution));
    if (step.kind == Program::Step::Kind::Fill) {
      tiles_[step.slot] = load_from(execution, *step.expr->operands[0], {{0, 0, kTileSize}}, buffers_[step.slot]);
    }
  }
}

Cursor::~Cursor() = default;

Tile Cursor::read(const Region& region) {
  regions_[0] = region;
  return run(nullptr);
}

Tile Cursor::read(int64_t begin, int64_t count) {
  regions_[0].assign(1, {begin, 1, count});
  return run(nullptr);
}

Tile Cursor::read_rows(int64_t begin, int64_t rows, int64_t width, int64_t pitch) {
  if (width == pitch) return read(begin, rows * width);
  regions_[0].clear();
  for (int64_t row = 0; row < rows; ++row) regions_[0].push_back({begin + row * pitch, 1, width});
  return run(nullptr);
}

void Cursor::read_all(int64_t begin, int64_t count, const Emit& emit) {
  regions_[0].assign(1, {begin, 1, count});
  run(&emit);
}

Tile Cursor::run(const Emit* emit) {
  using Kind = Program::Step::Kind;
  auto stream = streams_.begin();
  auto last_start = last_starts_.begin();
  size_t size = 0;
  for (const Run& run : regions_[0]) size += static_cast<size_t>(run.count);
  for (const Program::Step& step : program_.steps) {
    const Expr& expr = *step.expr;
    const Region& region = regions_[step.region];
    switch (step.kind) {
      case Kind::MapRegion:
        expr.view.map(region, regions_[step.slot]);
        break;
      case Kind::Load:
        tiles_[step.slot] = load_from(execution_, expr, region, buffers_[step.slot]);
        if (expr.kind == Expr::Kind::Stored) {
          prefetch(expr.stored, region, region[0].start - std::exchange(*last_start++, region[0].start));
        }
        break;
      case Kind::Fill:
        tiles_[step.slot].size = size;
        break;
      case Kind::Apply: {
        arguments_.clear();
        for (const size_t argument : step.arguments) arguments_.push_back(tiles_[argument]);
        TileBuffer& out = buffers_[step.slot];
        const bool has_special = expr.elementwise->apply(arguments_, out);
        tiles_[step.slot] = {out.mid, out.radius, size, overflow_limit(expr.dtype), has_special};
        break;
      }
      case Kind::Pull:
        tiles_[step.slot] = (*stream++)->read(region, buffers_[step.slot]);
        break;
      case Kind::Emit:
        if (emit != nullptr) (*emit)(step.slot, tiles_[step.arguments[0]]);
        break;
    }
  }
  return tiles_[program_.steps.back().arguments[0]];
}

Operands::Operands(const Expr& kernel, const Execution& execution)
    : kernel_(kernel), execution_(execution), cursors_(kernel.operands.size()) {}

Cursor& Operands::operator[](size_t position) {
  std::unique_ptr<Cursor>& cursor = cursors_[position];
  if (!cursor) cursor = std::make_unique<Cursor>(execution_.plan.operand_programs[kernel_.id][position], execution_);
  return *cursor;
}

}  // namespace msref
