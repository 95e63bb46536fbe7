#include "libverify/report/figure_json.h"

#include <algorithm>
#include <tuple>

#include "libconvert/report/escape.h"
#include "libverify/report/verdict_picture.h"

namespace msverify {
namespace {

using msconv::Json;
using msconv::Picture;
using msconv::Sizes;

constexpr size_t kMostGraphs = 100;
constexpr size_t kMostSurveys = 200;
constexpr size_t kMostSurveysOfCase = 8;

constexpr std::array<std::string_view, 4> kKindNames{"input", "constant", "operator", "output"};

void require(bool holds, const Json& json, const std::string& what) {
  if (!holds) throw msconv::JsonError(json.where, excerpt(json) + " is not " + what);
}

Sizes counts_from(const Json& list, int64_t lowest) {
  Sizes counts;
  counts.reserve(list.as_array().size());
  for (const Json& item : list.as_array()) {
    require(item.as_int() >= lowest && item.as_int() < int64_t{1} << 56, item, "a count");
    counts.push_back(item.as_int());
  }
  return counts;
}

Picture::Box box_from(const Json& json, size_t boxes) {
  const auto* kind = std::find(kKindNames.begin(), kKindNames.end(), json.at("kind").as_string());
  require(kind != kKindNames.end(), json.at("kind"), "a kind of box");
  Picture::Box box{static_cast<Picture::Kind>(kind - kKindNames.begin())};
  for (const Json& line : json.at("lines").as_array())
    box.lines.push_back(msconv::report::plain_line(line.as_string()));
  for (const Json& source : json.at("sources").as_array()) {
    require(source.as_uint() < boxes, source, "the number of a box");
    box.sources.push_back(source.as_uint());
  }
  if (const Json* mark = json.find("mark")) {
    box.mark = mark->as_string();
    require(std::any_of(kMarks.begin(), kMarks.end(), [&](const MarkMeaning& each) { return each.mark == box.mark; }),
            *mark, "a mark");
  }
  return box;
}

ErrorMap map_from(const Json& json, const Sizes& shape) {
  ErrorMap map{counts_from(json.at("axes"), 0), counts_from(json.at("cell"), 1), counts_from(json.at("outside"), 0)};
  bool fits = !map.axes.empty() && map.axes.size() <= 2 && map.cell.size() == map.axes.size();
  double cells = 1;
  for (size_t i = 0; fits && i < map.axes.size(); ++i) {
    fits = map.axes[i] < std::ssize(shape);
    const int64_t along = fits ? (shape[static_cast<size_t>(map.axes[i])] - 1) / map.cell[i] + 1 : 0;
    cells *= static_cast<double>(along);
  }
  require(fits && cells == static_cast<double>(map.outside.size()), json, "a map of this tensor");
  return map;
}

Json graph_json(const Picture& picture) {
  Json::Array boxes;
  boxes.reserve(picture.boxes.size());
  for (const Picture::Box& box : picture.boxes) {
    Json& json = boxes.emplace_back();
    json.set("kind", kKindNames.at(static_cast<size_t>(box.kind)));
    json.set("lines", Json::Array(box.lines.begin(), box.lines.end()));
    json.set("sources", Json::Array(box.sources.begin(), box.sources.end()));
    if (!box.mark.empty()) json.set("mark", box.mark);
  }
  Json graph = Json::Object{{"title", picture.title}, {"may_wrap", picture.may_wrap}};
  graph.set("boxes", std::move(boxes));
  return graph;
}

Json pattern_json(const ErrorPattern& pattern) {
  Json json = Json::Object{{"kind", pattern.kind}, {"text", pattern.text}};
  if (!pattern.axes.empty()) json.set("axes", pattern.axes);
  if (pattern.factor) json.set("factor", *pattern.factor);
  return json;
}

Json errors_json(const ErrorSurvey& survey) {
  Json::Array maps;
  maps.reserve(survey.maps.size());
  for (const ErrorMap& map : survey.maps) {
    maps.emplace_back(Json::Object{{"axes", map.axes}, {"cell", map.cell}, {"outside", map.outside}});
  }
  return Json::Object{{"shape", survey.shape},
                      {"histogram", Sizes(survey.histogram.begin(), survey.histogram.end())},
                      {"maps", std::move(maps)}};
}

// As the page lists them.
std::vector<size_t> by_urgency(const Json::Array& cases) {
  std::vector<std::tuple<std::ptrdiff_t, double, size_t>> keys;
  keys.reserve(cases.size());
  constexpr std::array<std::string_view, 3> kUrgent{"fail", "error", "undecided"};
  for (const Json& each : cases) {
    keys.emplace_back(std::find(kUrgent.begin(), kUrgent.end(), each.at("verdict").as_string()) - kUrgent.begin(),
                      -each.at("worst_ratio").as_double(), keys.size());
  }
  std::sort(keys.begin(), keys.end());
  std::vector<size_t> order(keys.size());
  std::transform(keys.begin(), keys.end(), order.begin(), [](const auto& key) { return std::get<size_t>(key); });
  return order;
}

Json::Array& results_in(Json& each) {
  for (auto& [key, value] : each.as_object()) {
    if (key == "results") return value.as_array();
  }
  throw msconv::JsonError(each.where, "the case has no results");
}

void keep_while_room(Json& object, std::string_view key, size_t& room) {
  if (object.find(key) == nullptr) return;
  if (room > 0) {
    --room;
  } else {
    std::erase_if(object.as_object(), [&](const auto& member) { return member.first == key; });
  }
}

}  // namespace

void add_figures(Json::Array& cases, const std::function<CaseFigures(size_t)>& figures_of) {
  size_t graphs = 0;
  size_t surveys = 0;
  for (const size_t index : by_urgency(cases)) {
    const CaseFigures figures = figures_of(index);
    if (figures.picture != nullptr && graphs++ < kMostGraphs) cases[index].set("picture", graph_json(*figures.picture));
    const size_t last_survey = std::min(surveys + kMostSurveysOfCase, kMostSurveys);
    for (size_t i = 0; i < figures.surveys.size(); ++i) {
      const ErrorSurvey* survey = figures.surveys[i];
      if (survey == nullptr) continue;
      Json& result = results_in(cases[index]).at(i);
      if (survey->pattern) result.set("pattern", pattern_json(*survey->pattern));
      if (surveys == last_survey) continue;
      result.set("errors", errors_json(*survey));
      ++surveys;
    }
  }
}

void trim_figures(Json::Array& cases) {
  size_t graphs = kMostGraphs;
  size_t surveys = kMostSurveys;
  for (const size_t index : by_urgency(cases)) {
    keep_while_room(cases[index], "picture", graphs);
    for (Json& result : results_in(cases[index])) keep_while_room(result, "errors", surveys);
  }
}

Picture picture_from(const Json& graph) {
  Picture picture{.title = msconv::report::plain_line(graph.at("title").as_string()),
                  .may_wrap = graph.at("may_wrap").as_bool()};
  const Json::Array& boxes = graph.at("boxes").as_array();
  picture.boxes.reserve(boxes.size());
  for (const Json& box : boxes) picture.boxes.push_back(box_from(box, boxes.size()));
  return picture;
}

ErrorSurvey survey_from(const Json& errors) {
  ErrorSurvey survey{counts_from(errors.at("shape"), 1)};
  const Sizes histogram = counts_from(errors.at("histogram"), 0);
  require(histogram.size() == survey.histogram.size(), errors.at("histogram"), "a count for each level");
  std::copy(histogram.begin(), histogram.end(), survey.histogram.begin());
  for (const Json& map : errors.at("maps").as_array()) survey.maps.push_back(map_from(map, survey.shape));
  return survey;
}

}  // namespace msverify
