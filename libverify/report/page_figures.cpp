#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "libverify/report/page.h"

namespace msverify {
namespace {

constexpr int kShades = 4;  // Of a cell with some wrong elements; the style sheet has their colours.

// The upper end of a level.
std::string level_text(int level) {
  const int exponent = level - kLastRightLevel;
  if (level == kErrorLevels - 1) return "∞";
  if (exponent < 0) return fmt::format("1/{}", 1 << -exponent);
  if (exponent >= 20) return fmt::format("{}M", 1 << (exponent - 20));
  return exponent >= 10 ? fmt::format("{}K", 1 << (exponent - 10)) : std::to_string(1 << exponent);
}

std::string label(double x, double y, std::string_view anchor, std::string_view text) {
  return fmt::format(R"(<text x="{:.0f}" y="{:.0f}" text-anchor="{}">{}</text>)", x, y, anchor, text);
}

std::string figure(std::string_view kind, std::string_view caption, double width, double height,
                   std::string_view drawing) {
  return fmt::format(
      R"(<figure class="{0}"><figcaption>{1}</figcaption><svg role="img" aria-label="{1}" width="{2:.0f}" )"
      R"(height="{3:.0f}" viewBox="0 0 {2:.0f} {3:.0f}">{4}</svg></figure>)",
      kind, caption, width, height, drawing);
}

// Counts are on a scale of logarithms, so that one wrong element shows beside a million right ones.
std::string histogram_figure(const ErrorSurvey& survey, std::string_view bound) {
  constexpr double kLeft = 40;
  constexpr double kTop = 16;
  constexpr double kBottom = 208;
  constexpr double kWidth = 384;
  int levels = kErrorLevels;
  while (levels > 2 * kLastRightLevel + 1 && survey.histogram[static_cast<size_t>(levels - 1)] == 0) --levels;
  const double step = kWidth / levels;
  const int64_t most = std::max<int64_t>(*std::max_element(survey.histogram.begin(), survey.histogram.end()), 10);
  const auto decades = static_cast<int>(std::ceil(std::log10(most)));
  const auto height_at = [&](double decade) { return (kBottom - kTop) * (decade + 0.3) / (decades + 0.3); };

  std::string svg;
  for (int decade = 0; decade <= decades; ++decade) {
    const double y = kBottom - height_at(decade);
    svg += fmt::format(R"(<path class="rule" d="M{} {:.0f}h{}"/>)", kLeft, y, kWidth);
    svg += label(kLeft - 4, y + 4, "end",
                 decade < 4 ? fmt::format("{}", std::pow(10, decade)) : fmt::format("1e{}", decade));
  }
  const int label_step = levels > 20 ? 4 : 2;
  for (int level = 0; level < levels; ++level) {
    const double right = kLeft + step * (level + 1);
    if ((level - kLastRightLevel) % label_step == 0 ? level != kErrorLevels - 2 : level == kErrorLevels - 1) {
      svg += label(right, kBottom + 14, "middle", level_text(level));
    }
    const int64_t count = survey.histogram[static_cast<size_t>(level)];
    if (count == 0) continue;
    const double height = height_at(std::log10(count));
    svg += fmt::format(
        R"(<rect class="{}" x="{:.1f}" y="{:.1f}" width="{:.1f}" height="{:.1f}"><title>{} from {} to {}</title></rect>)",
        level > kLastRightLevel ? "wrong" : "right", right - step + 0.5, kBottom - height, step - 1, height, count,
        level == 0 ? "0" : level_text(level - 1), level_text(level));
  }
  const double limit = kLeft + step * (kLastRightLevel + 1);
  svg += fmt::format(R"(<path class="limit" d="M{:.1f} 2V{}"/>)", limit, kBottom);
  svg += label(limit - 5, 10, "end", "within") + label(limit + 5, 10, "start", "outside");
  return figure("histogram", fmt::format("Elements by error over {}", bound), kLeft + kWidth + 16, kBottom + 20, svg);
}

// One axis of a map. A strip's rows are the default.
struct MapAxis {
  int64_t size = 1;
  int64_t cell = 1;

  int64_t cells() const { return (size - 1) / cell + 1; }
  double share_in(int64_t index) const {
    return static_cast<double>(std::min(cell, size - index * cell)) / static_cast<double>(size);
  }
};

// A path for each shade, in units of cells.
std::string shaded_cells(const ErrorMap& map, MapAxis rows, MapAxis columns, double elements) {
  const auto shade_at = [&](int64_t row, int64_t column) {
    const auto outside = static_cast<double>(map.outside[static_cast<size_t>(row * columns.cells() + column)]);
    const double share = outside / (elements * rows.share_in(row) * columns.share_in(column));
    return outside == 0 ? 0 : 1 + static_cast<int>(std::min(share * kShades, kShades - 1.0));
  };
  std::array<std::string, kShades + 1> paths;
  for (int64_t row = 0; row < rows.cells(); ++row) {
    for (int64_t start = 0, end = 0; start < columns.cells(); start = end) {
      const int shade = shade_at(row, start);
      while (end < columns.cells() && shade_at(row, end) == shade) ++end;
      paths[static_cast<size_t>(shade)] += fmt::format("M{0} {1}h{2}v1h-{2}z", start, row, end - start);
    }
  }
  std::string svg;
  for (size_t shade = 1; shade < paths.size(); ++shade) {
    if (!paths[shade].empty()) svg += fmt::format(R"(<path class="shade{}" d="{}"/>)", shade, paths[shade]);
  }
  return svg;
}

std::string map_figure(const ErrorMap& map, const msconv::Sizes& shape) {
  const bool is_plane = map.axes.size() == 2;
  const MapAxis rows = is_plane ? MapAxis{shape[static_cast<size_t>(map.axes[0])], map.cell[0]} : MapAxis{};
  const MapAxis columns{shape[static_cast<size_t>(map.axes.back())], map.cell.back()};
  double elements = 1;
  for (const int64_t size : shape) elements *= static_cast<double>(size);

  constexpr double kWidth = 256;
  constexpr double kTop = 4;
  const std::string last_row = std::to_string(rows.size - 1);
  const double left = is_plane ? 8 + 7 * static_cast<double>(last_row.size()) : 1;
  const double height = is_plane ? 204 : 22;
  std::string svg = fmt::format(R"svg(<rect class="shade0" x="{0}" y="{1}" width="{2}" height="{3}"/>)svg"
                                R"svg(<g transform="translate({0} {1}) scale({4:.4f} {5:.4f})">{6}</g>)svg",
                                left, kTop, kWidth, height, kWidth / static_cast<double>(columns.cells()),
                                height / static_cast<double>(rows.cells()), shaded_cells(map, rows, columns, elements));
  svg += label(left, kTop + height + 14, "start", "0");
  svg += label(left + kWidth, kTop + height + 14, "end", std::to_string(columns.size - 1));
  if (is_plane) svg += label(left - 4, kTop + 10, "end", "0") + label(left - 4, kTop + height, "end", last_row);
  const std::string caption = is_plane
                                  ? fmt::format("Wrong elements: axis {} down, {} across", map.axes[0], map.axes[1])
                                  : fmt::format("Wrong elements along axis {}", map.axes[0]);
  return figure("map", caption, left + kWidth + 2, kTop + height + 20, svg);
}

}  // namespace

std::string survey_figures(const ErrorSurvey& survey, std::string_view bound) {
  std::string planes;
  std::string strips;
  for (const ErrorMap& map : survey.maps) (map.axes.size() == 2 ? planes : strips) += map_figure(map, survey.shape);
  if (!survey.maps.empty()) {
    strips += R"(<p class="key">Share that is wrong<br><i class="shade0"></i>none <i class="shade1"></i>)"
              R"(<i class="shade2"></i><i class="shade3"></i><i class="shade4"></i>all</p>)";
  }
  return fmt::format(R"(<div class="figures">{}{}<div>{}</div></div>)", histogram_figure(survey, bound), planes,
                     strips);
}

}  // namespace msverify
