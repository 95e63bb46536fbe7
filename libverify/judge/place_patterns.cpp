// Regions that hold every wrong element: a tail, a channel or a border. The smallest one is named.
#include <fmt/core.h>

#include <bit>
#include <limits>

#include "libverify/judge/patterns.h"

namespace msverify {
namespace {

using msconv::Sizes;

// A region is named only if errors in random places would all fall in one of its kind less often than this.
constexpr double kChanceOfTail = 1e-3;
constexpr double kChanceOfOthers = 1e-4;
constexpr int64_t kSmallestBlock = 8;
constexpr int64_t kWidestBorder = 8;

// The first and the last wrong index along an axis.
struct Extent {
  int64_t size = 0;
  int64_t first = std::numeric_limits<int64_t>::max();
  int64_t last = 0;

  void add(int64_t low, int64_t high) {
    first = std::min(first, low);
    last = std::max(last, high);
  }
  int64_t length() const { return last - first + 1; }
  bool is_one_index() const { return size > 1 && first == last; }
  int64_t last_block(int64_t block) const { return (size - 1) / block * block; }
};

struct Border {
  Sizes axes;
  int64_t width = 0;
};

struct Region {
  ErrorPattern pattern;
  int64_t elements = 0;
  double allowed_chance = 0;
};

int64_t depth_in(int64_t index, int64_t size) { return std::min(index, size - 1 - index) + 1; }

// The axes that the usual layouts have for space.
std::vector<Sizes> spatial_axes(size_t rank) {
  const std::array<std::vector<Sizes>, 6> by_rank{
      {{}, {{0}}, {{1}, {0, 1}}, {{2}, {1, 2}, {0, 1}}, {{2, 3}, {1, 2}}, {{3, 4}, {2, 3}, {2, 3, 4}, {1, 2, 3}}}};
  return rank < by_rank.size() ? by_rank[rank] : std::vector<Sizes>{};
}

class PlaceFinder {
 public:
  explicit PlaceFinder(const WrongElements& wrong)
      : wrong_(wrong), shape_(wrong.shape), row_axis_(wrong.row_axis()), flat_{std::ssize(wrong.levels)} {
    extents_.reserve(shape_.size());
    for (const int64_t size : shape_) extents_.push_back({size});
    for (Sizes& axes : spatial_axes(shape_.size())) {
      std::erase_if(axes, [&](int64_t axis) { return extent(axis).size == 1; });
      if (!axes.empty()) borders_.push_back({std::move(axes)});
    }
    for (int64_t block = kSmallestBlock; row_axis_ > 0 && block < std::min(shape_[row_axis_ - 1], shape_[row_axis_]);
         block *= 2) {
      tiles_.push_back(block);
    }
    wrong.for_each_row([this](const Sizes& at, std::span<const uint8_t> row) { add_row(at, row); });
  }

  // Of two regions of one size, the earlier is the better name.
  std::optional<ErrorPattern> find() {
    add_tails(&PlaceFinder::partial_block);
    add_edge_tiles();
    add_channel();
    if (!best_ || best_->pattern.kind != "tail") add_tails(&PlaceFinder::plain_tail);
    for (const Border& border : borders_) add_border(border);
    return best_ ? std::optional(best_->pattern) : std::nullopt;
  }

 private:
  const Extent& extent(int64_t axis) const { return extents_[static_cast<size_t>(axis)]; }

  void add_row(const Sizes& at, std::span<const uint8_t> row) {
    Extent columns{std::ssize(row)};
    int64_t deepest = 0;
    for (int64_t i = 0; i < columns.size; ++i) {
      if (!is_wrong_level(row[static_cast<size_t>(i)])) continue;
      columns.add(i, i);
      deepest = std::max(deepest, depth_in(i, columns.size));
    }
    const int64_t start = row.data() - wrong_.levels.data();
    flat_.add(start + columns.first, start + columns.last);
    for (size_t axis = 0; axis < at.size(); ++axis) {
      extents_[axis].add(axis == row_axis_ ? columns.first : at[axis], axis == row_axis_ ? columns.last : at[axis]);
    }
    for (Border& border : borders_) {
      int64_t depth = std::numeric_limits<int64_t>::max();
      for (const int64_t each : border.axes) {
        const auto axis = static_cast<size_t>(each);
        depth = std::min(depth, axis == row_axis_ ? deepest : depth_in(at[axis], shape_[axis]));
      }
      border.width = std::max(border.width, depth);
    }
    std::erase_if(tiles_, [&](int64_t block) {
      return at[row_axis_ - 1] < extents_[row_axis_ - 1].last_block(block) && columns.first < columns.last_block(block);
    });
  }

  void consider(Region region) {
    if (best_ && best_->elements <= region.elements) return;
    if (region.elements == flat_.size) return;
    double chance = 1;
    for (int64_t i = 0; i < wrong_.count && chance > region.allowed_chance; ++i) {
      chance *= static_cast<double>(region.elements - i) / static_cast<double>(flat_.size - i);
    }
    if (chance <= region.allowed_chance) best_ = std::move(region);
  }

  // As in NumPy: "[:,3,:,:]".
  std::string slice(const std::function<std::string(size_t)>& index_at) const {
    std::string text;
    for (size_t axis = 0; axis < shape_.size(); ++axis) text.append(axis == 0 ? "[" : ",").append(index_at(axis));
    return text + "]";
  }

  std::string from(size_t along, int64_t start) const {
    return slice([&](size_t axis) { return axis == along ? fmt::format("{}:", start) : ":"; });
  }

  // Each gives the start of a tail that the errors fill well, or 0.
  int64_t partial_block(const Extent& along, int64_t /*elements_per_index*/) const {
    int64_t block = kSmallestBlock;
    while (along.last_block(block) > along.first) block *= 2;
    const int64_t start = along.last_block(block);
    return along.size % block != 0 && 2 * along.length() >= along.size - start ? start : 0;
  }

  int64_t plain_tail(const Extent& along, int64_t elements_per_index) const {
    const bool is_dense = 2 * wrong_.count >= along.length() * elements_per_index;
    return along.last == along.size - 1 && 4 * along.length() <= along.size && is_dense ? along.first : 0;
  }

  static std::string block_text(int64_t start, int64_t size) {
    const int64_t block = int64_t{1} << std::countr_zero(static_cast<uint64_t>(start));
    return block >= std::max(size - start, kSmallestBlock) ? fmt::format(", past a multiple of {}", block) : "";
  }

  void add_tails(int64_t (PlaceFinder::*start_of)(const Extent&, int64_t) const) {
    for (size_t axis = 0; axis < shape_.size(); ++axis) {
      const int64_t size = shape_[axis];
      const int64_t start = (this->*start_of)(extents_[axis], flat_.size / size);
      if (start == 0) continue;
      consider({{"tail",
                 fmt::format("only the tail block is wrong: {}, the last {} of {}{}", from(axis, start), size - start,
                             size, block_text(start, size)),
                 {static_cast<int64_t>(axis)}},
                flat_.size / size * (size - start),
                kChanceOfTail});
    }
    if (const int64_t start = (this->*start_of)(flat_, 1); start > 0) {
      consider({{"tail", fmt::format("only the tail block is wrong: the last {} of {} elements{}", flat_.size - start,
                                     flat_.size, block_text(start, flat_.size))},
                flat_.size - start,
                kChanceOfTail});
    }
  }

  // The partial tiles of a matrix, below and to the right.
  void add_edge_tiles() {
    if (tiles_.empty()) return;
    const int64_t block = tiles_.front();
    const Extent& rows = extents_[row_axis_ - 1];
    const Extent& columns = extents_[row_axis_];
    const int64_t top = rows.last_block(block);
    const int64_t left = columns.last_block(block);
    if (rows.size % block == 0 || columns.size % block == 0 || rows.first >= top || columns.first >= left) return;
    consider({{"tail",
               fmt::format("only the tail blocks are wrong: {} and {}, beyond the whole tiles of {} x {}",
                           from(row_axis_ - 1, top), from(row_axis_, left), block, block),
               {static_cast<int64_t>(row_axis_ - 1), static_cast<int64_t>(row_axis_)}},
              flat_.size - flat_.size / rows.size / columns.size * top * left,
              kChanceOfOthers});
  }

  bool is_edge_of_image(int64_t axis) const {
    const Extent& along = extent(axis);
    return shape_.size() == 4 && axis >= 2 && shape_[2] == shape_[3] && depth_in(along.first, along.size) == 1;
  }

  void add_channel() {
    Region region{{"channel"}, 1, kChanceOfOthers};
    int64_t spanned = 1;
    for (size_t axis = 0; axis < shape_.size(); ++axis) {
      spanned *= extents_[axis].length();
      if (extents_[axis].is_one_index()) {
        region.pattern.axes.push_back(static_cast<int64_t>(axis));
        region.allowed_chance /= static_cast<double>(shape_[axis]);
      } else {
        region.elements *= shape_[axis];
      }
    }
    const Sizes& axes = region.pattern.axes;
    if (axes.empty() || axes.size() > 2 || spanned < (region.elements + 3) / 4) return;  // A mere spot is no channel.
    const bool is_edge = axes.size() == 1 && is_edge_of_image(axes[0]);
    if (is_edge) region.pattern.kind = "border";
    region.pattern.text = fmt::format(
        "only {} is wrong: {}", is_edge ? "one side of the border" : "one channel",
        slice([&](size_t axis) { return extents_[axis].is_one_index() ? std::to_string(extents_[axis].first) : ":"; }));
    consider(std::move(region));
  }

  void add_border(const Border& border) {
    if (border.width > kWidestBorder) return;
    int64_t inside = flat_.size;
    for (const int64_t axis : border.axes) {
      const Extent& along = extent(axis);
      const bool is_one_side = along.last < border.width || along.first >= along.size - border.width;
      if (is_one_side || along.size <= 2 * border.width) return;
      inside = inside / along.size * (along.size - 2 * border.width);
    }
    const std::string right = slice([&](size_t axis) {
      const bool is_spatial = std::count(border.axes.begin(), border.axes.end(), static_cast<int64_t>(axis)) > 0;
      return is_spatial ? fmt::format("{0}:-{0}", border.width) : ":";
    });
    consider(
        {{"border", fmt::format("only the border is wrong, {} wide: {} is right", border.width, right), border.axes},
         flat_.size - inside,
         kChanceOfOthers});
  }

  const WrongElements& wrong_;
  const Sizes& shape_;
  size_t row_axis_;
  Extent flat_;
  std::vector<Extent> extents_;
  std::vector<Border> borders_;
  std::vector<int64_t> tiles_;  // The sizes of square tile whose last row and column hold all errors.
  std::optional<Region> best_;
};

}  // namespace

std::optional<ErrorPattern> find_place_pattern(const WrongElements& wrong) {
  if (wrong.count == std::ssize(wrong.levels)) return std::nullopt;
  return PlaceFinder(wrong).find();
}

}  // namespace msverify
