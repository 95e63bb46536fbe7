#include "libref/exec/cursor.h"

#include <utility>

namespace msref {
namespace {

Tile load_from(const Execution& execution, const Expr& expr, const Region& region, TileBuffer& buffer,
               int64_t ahead = 0) {
  if (expr.kind == Expr::Kind::Stored) return load(expr.stored, region, buffer, ahead);
  return load(execution.kept[expr.id], expr.dtype, region, buffer);
}

Tile apply(const Expr& expr, std::span<const Tile> operands, TileBuffer& out) {
  const auto is_exact = [](const Tile& tile) { return tile.radius == zero_radii() && !tile.has_special; };
  const bool has_special = expr.elementwise->apply(operands, out);
  const bool stays_exact =
      !has_special && std::all_of(operands.begin(), operands.end(), is_exact) && expr.elementwise->keeps_exact();
  return {out.mid, stays_exact ? zero_radii() : out.radius, operands[0].size, overflow_limit(expr.dtype), has_special};
}

Tile relabel(const Expr& expr, const Tile& tile, TileBuffer& own) {
  if (!tile.has_special) return {tile.mid, tile.radius, tile.size, overflow_limit(expr.dtype)};
  TileBuffer spare;
  const Tile result = apply(expr, {&tile, 1}, spare);
  copy(result, 0, result.size, own.balls());
  return {own.mid, own.radius, result.size, result.limit, result.has_special};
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

std::optional<Cursor::Located> Cursor::locate(int64_t begin, int64_t count) {
  using Kind = Program::Step::Kind;
  const auto only_moves = [](const Program::Step& step) {
    if (step.kind == Kind::Load) return step.expr->kind == Expr::Kind::Stored && is_float(step.expr->dtype);
    return step.kind == Kind::MapRegion || step.kind == Kind::Relabel || step.kind == Kind::Emit;
  };
  if (!std::all_of(program_.steps.begin(), program_.steps.end(), only_moves)) return std::nullopt;
  regions_[0].assign(1, {begin, 1, count});
  for (const Program::Step& step : program_.steps) {
    if (step.kind == Kind::Load) return Located{step.expr->stored, regions_[step.region]};
    if (!step.expr->view.keeps_runs()) break;
    step.expr->view.map(regions_[step.region], regions_[step.slot]);
  }
  return std::nullopt;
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
      case Kind::Load: {
        const int64_t advance = region[0].start - std::exchange(*last_start++, region[0].start);
        tiles_[step.slot] = load_from(execution_, expr, region, buffers_[step.slot], 2 * advance);
        break;
      }
      case Kind::Fill:
        tiles_[step.slot].size = size;
        break;
      case Kind::Apply:
        arguments_.clear();
        for (const size_t argument : step.arguments) arguments_.push_back(tiles_[argument]);
        tiles_[step.slot] = apply(expr, arguments_, buffers_[step.slot]);
        break;
      case Kind::Relabel:
        tiles_[step.slot] = relabel(expr, tiles_[step.slot], buffers_[step.slot]);
        break;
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
