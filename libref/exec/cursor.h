#pragma once

#include <algorithm>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "libref/exec/plan.h"
#include "libref/exec/storage.h"

namespace msref {

// A plan while it runs.
struct Execution {
  Plan plan;
  std::vector<BallArray> kept;  // By expression id.
};

// Computes tiles of a program's roots. It holds the scratch memory, so each thread needs its own.
class Cursor {
 public:
  Cursor(const Program& program, const Execution& execution);
  ~Cursor();

  // For a program with one root. The region has from 1 to kTileSize positions; the tile is valid until the next call.
  Tile read(const Region& region);
  Tile read(int64_t begin, int64_t count);
  Tile read_rows(int64_t begin, int64_t rows, int64_t width, int64_t pitch);

  // Calls `visit(position, tile)` on consecutive tiles that cover a range of any length.
  template <typename Visit>
  void for_tiles(int64_t begin, int64_t count, Visit visit) {
    for (int64_t done = 0; done < count; done += kTileSize) {
      visit(begin + done, read(begin + done, std::min<int64_t>(kTileSize, count - done)));
    }
  }

  // Where a range lies, if the root only moves long runs of a stored float tensor. Valid until the next call.
  struct Located {
    const msconv::Tensor& tensor;
    const Region& region;
  };
  std::optional<Located> locate(int64_t begin, int64_t count);
  bool has_views() const { return program_.regions > 1; }

  using Emit = std::function<void(size_t root, const Tile& tile)>;
  void read_all(int64_t begin, int64_t count, const Emit& emit);

 private:
  class Stream;

  Tile run(const Emit* emit);  // Returns the last root.

  const Program& program_;
  const Execution& execution_;
  std::vector<TileBuffer> buffers_;
  std::vector<Tile> tiles_;
  std::vector<Region> regions_;
  std::vector<Tile> arguments_;
  std::vector<int64_t> last_starts_;              // Of each step that loads. The next region is likely as far on again.
  std::vector<std::unique_ptr<Stream>> streams_;  // One for each step that pulls.
};

// A kernel's way to its operands, for one thread.
class Operands {
 public:
  Operands(const Expr& kernel, const Execution& execution);

  Cursor& operator[](size_t position);
  size_t size() const { return cursors_.size(); }

  // For another thread.
  Operands fork() const { return {kernel_, execution_}; }

 private:
  const Expr& kernel_;
  const Execution& execution_;
  std::vector<std::unique_ptr<Cursor>> cursors_;
};

}  // namespace msref
