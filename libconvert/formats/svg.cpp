// Lays a picture out in rows, with every arrow pointing down, and draws it.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "libconvert/formats/picture.h"
#include "libconvert/report/escape.h"

namespace msconv {
namespace {

constexpr double kCharWidth = 7.3;  // Of a 12-pixel monospace font.
constexpr double kLineHeight = 15;
constexpr double kPadding = 7;
constexpr double kColumnGap = 14;
constexpr double kRowGap = 40;
constexpr double kMargin = 20;
constexpr double kTitleHeight = 30;
constexpr double kArrowHead = 7;
constexpr double kTallestColumn = 4000;
constexpr double kGutter = 60;  // Between the columns of a wrapped picture.
constexpr size_t kMaxSlots = 200'000;
constexpr int kSweeps = 8;

// A box, or the gap through which the arrows from one box cross a row.
struct Slot {
  double width = 0;
  double height = 0;
  double x = 0;  // Of the middle.
  std::vector<size_t> above;
  std::vector<size_t> below;
};

struct Row {
  std::vector<size_t> slots;
  double top = 0;
  double height = 0;
  size_t column = 0;
};

class Drawing {
 public:
  explicit Drawing(const Picture& picture) : picture_(picture), boxes_(picture.boxes) {
    assign_rows();
    make_slots();
    assign_columns();
    for (int sweep = 0; sweep < kSweeps; ++sweep) {
      for (Row& row : rows_) arrange(row, &Slot::above);
      for (size_t row = rows_.size(); row-- > 0;) arrange(rows_[row], &Slot::below);
    }
    measure();
  }

  std::string svg() const {
    std::string svg = fmt::format(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{0:.0f}\" height=\"{1:.0f}\" viewBox=\"0 0 {0:.0f} "
        "{1:.0f}\" "
        "font-family=\"monospace\" font-size=\"12\">\n<title>{2}</title>\n"
        "<rect width=\"{0:.0f}\" height=\"{1:.0f}\" fill=\"#ffffff\"/>\n<text x=\"{3}\" y=\"{3}\">{2}</text>\n",
        width_, height_, report::xml_text(picture_.title), kMargin);
    for (size_t box = 0; box < boxes_.size(); ++box) svg += arrows(box);
    for (size_t box = 0; box < boxes_.size(); ++box) svg += frame(box);
    return svg + "</svg>\n";
  }

 private:
  // A box stands below its sources. One that has none stands just above its first reader.
  void assign_rows() {
    row_of_.assign(boxes_.size(), 0);
    for (size_t box = 0; box < boxes_.size(); ++box) {
      for (const size_t source : boxes_[box].sources) row_of_[box] = std::max(row_of_[box], row_of_[source] + 1);
    }
    constexpr size_t kUnread = std::numeric_limits<size_t>::max();
    std::vector<size_t> first_read(boxes_.size(), kUnread);
    for (size_t box = 0; box < boxes_.size(); ++box) {
      for (const size_t source : boxes_[box].sources) first_read[source] = std::min(first_read[source], row_of_[box]);
    }
    for (size_t box = 0; box < boxes_.size(); ++box) {
      if (boxes_[box].sources.empty() && first_read[box] != kUnread) row_of_[box] = first_read[box] - 1;
      rows_.resize(std::max(rows_.size(), row_of_[box] + 1));
    }
  }

  size_t add_slot(size_t row, double width, double height) {
    if (slots_.size() == kMaxSlots) throw Error("the graph is too large to lay out as SVG; use --format dot");
    slots_.push_back({width, height});
    rows_[row].slots.push_back(slots_.size() - 1);
    return slots_.size() - 1;
  }

  void link(size_t upper, size_t lower) {
    slots_[upper].below.push_back(lower);
    slots_[lower].above.push_back(upper);
  }

  // False only in an invalid graph, which reads a result before it is made.
  bool points_down(size_t source, size_t box) const { return row_of_[source] < row_of_[box]; }

  // The slot from which the source's arrow drops into the box.
  size_t last_stop(size_t source, size_t box) const {
    return points_down(source, box) ? trails_[source][row_of_[box] - row_of_[source] - 1] : source;
  }

  void make_slots() {
    for (size_t box = 0; box < boxes_.size(); ++box) {
      size_t longest = 0;
      for (const std::string& line : boxes_[box].lines) longest = std::max(longest, line.size());
      trails_.push_back({add_slot(row_of_[box], static_cast<double>(longest) * kCharWidth + 2 * kPadding,
                                  static_cast<double>(boxes_[box].lines.size()) * kLineHeight + kPadding)});
    }
    for (size_t box = 0; box < boxes_.size(); ++box) {
      for (const size_t source : boxes_[box].sources) {
        if (!points_down(source, box)) continue;
        std::vector<size_t>& trail = trails_[source];
        while (row_of_[source] + trail.size() < row_of_[box]) {
          const size_t gap = add_slot(row_of_[source] + trail.size(), 0, 0);
          link(trail.back(), gap);
          trail.push_back(gap);
        }
        link(last_stop(source, box), box);
      }
    }
  }

  // Moves each slot towards the mean of its neighbours, then pushes overlapping ones apart evenly.
  void arrange(Row& row, std::vector<size_t> Slot::* neighbours) {
    for (const size_t id : row.slots) {
      const std::vector<size_t>& others = slots_[id].*neighbours;
      double sum = 0;
      for (const size_t other : others) sum += slots_[other].x;
      if (!others.empty()) slots_[id].x = sum / static_cast<double>(others.size());
    }
    std::sort(row.slots.begin(), row.slots.end(),
              [&](size_t a, size_t b) { return std::pair(slots_[a].x, a) < std::pair(slots_[b].x, b); });

    std::vector<double> pushed_right;
    double edge = std::numeric_limits<double>::lowest();
    for (const size_t id : row.slots) {
      const double reach = (slots_[id].width + kColumnGap) / 2;
      pushed_right.push_back(std::max(slots_[id].x, edge + reach));
      edge = pushed_right.back() + reach;
    }
    edge = std::numeric_limits<double>::max();
    for (size_t i = row.slots.size(); i-- > 0;) {
      Slot& slot = slots_[row.slots[i]];
      const double reach = (slot.width + kColumnGap) / 2;
      const double pushed_left = std::min(slot.x, edge - reach);
      edge = pushed_left - reach;
      slot.x = (pushed_left + pushed_right[i]) / 2;
    }
  }

  // A tall picture goes on in another column, so that it is about as wide as high. It is cut where few arrows cross.
  void assign_columns() {
    double total = 0;
    for (Row& row : rows_) {
      for (const size_t id : row.slots) row.height = std::max(row.height, slots_[id].height);
      total += row.height + kRowGap;
    }
    if (!picture_.may_wrap) return;
    constexpr double kUsualWidth = 900;
    const double tallest = std::max(kTallestColumn, std::sqrt(total * kUsualWidth));
    for (size_t first = 0, column = 0; first < rows_.size(); ++column) {
      size_t end = first + 1;
      size_t next = first;
      for (double height = 0; next < rows_.size() && height < tallest; ++next) {
        height += rows_[next].height + kRowGap;
        if (height < 0.75 * tallest || rows_[next].slots.size() <= rows_[end - 1].slots.size()) end = next + 1;
      }
      if (next == rows_.size()) end = next;
      while (first < end) rows_[first++].column = column;
    }
  }

  void measure() {
    width_ = static_cast<double>(picture_.title.size()) * kCharWidth + 2 * kMargin;
    height_ = kMargin + kTitleHeight;
    double start = kMargin;
    for (auto first = rows_.begin(); first != rows_.end();) {
      const auto end = std::find_if(first, rows_.end(), [&](const Row& row) { return row.column != first->column; });
      double left = std::numeric_limits<double>::max();
      for (auto row = first; row != end; ++row) {
        for (const size_t id : row->slots) left = std::min(left, slots_[id].x - slots_[id].width / 2);
      }
      double right = start;
      double y = kMargin + kTitleHeight + (first->column > 0 ? kRowGap : 0);
      for (; first != end; ++first) {
        for (const size_t id : first->slots) {
          slots_[id].x += start - left;
          right = std::max(right, slots_[id].x + slots_[id].width / 2);
        }
        first->top = y;
        y += first->height + kRowGap;
      }
      width_ = std::max(width_, right + kMargin);
      height_ = std::max(height_, y);
      start = right + kGutter;
    }
  }

  // An arrow that leaves one column and enters the next has the same mark at both ends.
  std::string connector(size_t slot, size_t row, double x, double y) const {
    const std::vector<size_t>& peers = rows_[row].slots;
    const std::string mark = fmt::format("{}{}", static_cast<char>('A' + rows_[row].column % 26),
                                         std::find(peers.begin(), peers.end(), slot) - peers.begin() + 1);
    const double leaves = rows_[row].top + rows_[row].height + kRowGap / 3;
    const double enters = rows_[row + 1].top - kRowGap / 2;
    const auto label = [&](double middle, double baseline) {
      return fmt::format(
          "<text x=\"{:.1f}\" y=\"{:.1f}\" text-anchor=\"middle\" font-size=\"10\" fill=\"#b45309\">{}</text>\n",
          middle, baseline, mark);
    };
    return fmt::format("<path d=\"M{:.1f} {:.1f}V{:.1f}M{:.1f} {:.1f}V{:.1f}\" fill=\"none\" stroke=\"#6b7280\"/>\n",
                       slots_[slot].x, rows_[row].top + slots_[slot].height, leaves, x, enters, y) +
           label(slots_[slot].x, leaves + 11) + label(x, enters - 3);
  }

  // From the bottom of the slot, to the bottom of its row, then in a curve to the point.
  std::string stroke(size_t slot, size_t row, double x, double y) const {
    if (row + 1 < rows_.size() && rows_[row + 1].column != rows_[row].column) return connector(slot, row, x, y);
    const double bottom = rows_[row].top + rows_[row].height;
    return fmt::format(
        "<path d=\"M{0:.1f} {1:.1f}L{0:.1f} {2:.1f}C{0:.1f} {3:.1f} {4:.1f} {3:.1f} {4:.1f} {5:.1f}\" fill=\"none\" "
        "stroke=\"#6b7280\"/>\n",
        slots_[slot].x, rows_[row].top + slots_[slot].height, bottom, (bottom + y) / 2, x, y);
  }

  // The box's own trail, and the arrows into it. Those arrive from left to right in the order of the operands.
  std::string arrows(size_t box) const {
    std::string svg;
    const std::vector<size_t>& trail = trails_[box];
    for (size_t i = 1; i < trail.size(); ++i) {
      svg += stroke(trail[i - 1], row_of_[box] + i - 1, slots_[trail[i]].x, rows_[row_of_[box] + i].top);
    }
    const std::vector<size_t>& sources = boxes_[box].sources;
    const double spacing = slots_[box].width / static_cast<double>(sources.size() + 1);
    const double top = rows_[row_of_[box]].top;
    for (size_t i = 0; i < sources.size(); ++i) {
      const double x = slots_[box].x - slots_[box].width / 2 + spacing * static_cast<double>(i + 1);
      const size_t row = points_down(sources[i], box) ? row_of_[box] - 1 : row_of_[sources[i]];
      svg += stroke(last_stop(sources[i], box), row, x, top - kArrowHead);
      svg += fmt::format("<path d=\"M{:.1f} {:.1f}l-3.5 -{}h7z\" fill=\"#6b7280\"/>\n", x, top, kArrowHead);
    }
    return svg;
  }

  std::string frame(size_t box) const {
    const Slot& slot = slots_[box];
    double y = rows_[row_of_[box]].top;
    std::string svg = fmt::format(
        "<rect x=\"{:.1f}\" y=\"{:.1f}\" width=\"{:.1f}\" height=\"{:.1f}\" rx=\"5\" fill=\"{}\" "
        "stroke=\"#374151\"/>\n",
        slot.x - slot.width / 2, y, slot.width, slot.height, fill_colour(boxes_[box].kind));
    for (const std::string& line : boxes_[box].lines) {
      y += kLineHeight;
      const bool is_heading = &line == boxes_[box].lines.data();
      svg += fmt::format("<text x=\"{:.1f}\" y=\"{:.1f}\" text-anchor=\"middle\"{}>{}</text>\n", slot.x, y,
                         is_heading ? " font-weight=\"bold\"" : "", report::xml_text(line));
    }
    const std::string mark = report::xml_text(boxes_[box].mark);
    return mark.empty() ? svg : fmt::format("<g class=\"{0}\"><title>{0}</title>\n{1}</g>\n", mark, svg);
  }

  const Picture& picture_;
  const std::vector<Picture::Box>& boxes_;
  std::vector<size_t> row_of_;               // By box.
  std::vector<std::vector<size_t>> trails_;  // By box: its own slot, then a gap in each row that its arrows cross.
  std::vector<Slot> slots_;                  // The boxes' come first, under the same numbers.
  std::vector<Row> rows_;
  double width_ = 0;
  double height_ = 0;
};

}  // namespace

std::string to_svg(const Picture& picture) { return Drawing(picture).svg(); }

}  // namespace msconv
