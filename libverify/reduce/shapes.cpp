// Shortens axes. The checker says which must shrink together, and infers the shapes that follow.
#include <algorithm>
#include <array>
#include <cstring>
#include <map>
#include <optional>

#include "libverify/reduce/search.h"

namespace msverify::reducing {
namespace {

using msconv::Graph;
using msconv::Json;
using msconv::Sizes;
using msconv::Tensor;
using msconv::Value;
using msconv::ValueId;

constexpr int64_t kLongestSetting = 16;  // A longer integer constant is data.
constexpr size_t kMostPaired = 10;
constexpr size_t kTileAxes = 2;

using Place = std::pair<ValueId, size_t>;  // An axis of an input or a weight.

// How a number in an attribute follows a size.
enum class Edit { None, Equal, OneLess, Multiple, Divisor, AtMost };
constexpr std::array kEdits{Edit::None, Edit::Equal, Edit::OneLess, Edit::Multiple, Edit::Divisor, Edit::AtMost};

struct Change {
  std::vector<Place> places;  // Empty for a size that only attributes give.
  int64_t from = 0;
  int64_t to = 0;
  int64_t offset = 0;  // Of the part that stays.
};

bool is_setting(const Value& value) {
  return value.constant && is_integer(value.type.dtype) && value.constant->data.size() <= kLongestSetting;
}

// It wraps around, so the axis can also grow.
Tensor cropped(const Tensor& tensor, size_t axis, const Change& change) {
  Sizes shape = tensor.shape();
  shape[axis] = change.to;
  Tensor part = Tensor::uninitialised(tensor.dtype(), shape);
  const int64_t rows = msconv::element_count(Sizes(shape.begin(), shape.begin() + static_cast<ptrdiff_t>(axis)));
  if (part.size() == 0) return part;
  const size_t bytes = part.byte_size() / static_cast<size_t>(rows * change.to);
  for (int64_t i = 0; i < rows * change.to; ++i) {
    const int64_t source = i / change.to * change.from + (change.offset + i % change.to) % change.from;
    std::memcpy(part.mutable_data() + static_cast<size_t>(i) * bytes,
                tensor.data() + static_cast<size_t>(source) * bytes, bytes);
  }
  return part;
}

// Indices into the axis stay in range, or the case would test what a runner does outside it.
Tensor wrapped_indices(const Tensor& indices, const Change& change) {
  Tensor wrapped = Tensor::uninitialised(indices.dtype(), indices.shape());
  for (int64_t i = 0; i < indices.size(); ++i) {
    const int64_t index = indices.integer(i);
    if (index < -change.from || index >= change.from) return indices;
    wrapped.set_integer(i, index % change.to);
  }
  return wrapped;
}

class NumberEditor {
 public:
  NumberEditor(const Change& change, Edit edit) : from_(change.from), to_(change.to), edit_(edit) {}

  bool has_changed() const { return has_changed_; }

  void apply(Graph& graph) {
    for (msconv::Node& node : graph.nodes) {
      for (auto [name, value] : msconv::Json::Object(node.attrs.members())) {
        if (name.find("axis") != std::string::npos || name == "axes" || name == "perm" || name == "dim") continue;
        apply(value);
        node.attrs.set(name, std::move(value));
      }
    }
    for (Value& value : graph.values) {
      if (!is_setting(value) || (!graph.is_model() && !graph.is_single_op)) continue;
      const Tensor& old = value.constant->data;
      Tensor data = Tensor::uninitialised(old.dtype(), old.shape());
      for (int64_t i = 0; i < old.size(); ++i) data.set_integer(i, edited(old.integer(i)));
      value.constant->data = std::move(data);
      apply(value.constant->written);
    }
  }

 private:
  void apply(Json& value) {
    if (value.is_int() && value.as_double() < 0x1p31) value = edited(value.as_int());
    if (!value.is_array()) return;
    for (Json& entry : value.as_array()) apply(entry);
  }

  int64_t edited(int64_t number) {
    int64_t result = number;
    if (number < 1 || number >= int64_t{1} << 31) return number;
    if ((edit_ == Edit::Equal || edit_ == Edit::Multiple) && number == from_) result = to_;
    if (edit_ == Edit::OneLess && number == from_ - 1) result = to_ - 1;
    if (edit_ == Edit::Multiple && number % from_ == 0) result = number / from_ * to_;
    if (edit_ == Edit::Divisor && !has_changed_ && from_ % number == 0 && to_ % (from_ / number) == 0) {
      result = to_ / (from_ / number);
    }
    if (edit_ == Edit::AtMost && number <= from_) result = std::min(number, to_);
    has_changed_ = has_changed_ || result != number;
    return result;
  }

  int64_t from_;
  int64_t to_;
  Edit edit_;
  bool has_changed_ = false;
};

int64_t total_elements(const Graph& graph) {
  int64_t total = 0;
  for (const Value& value : graph.values) {
    if (is_static(value.type.shape)) total += element_count(value.type.shape).size();
  }
  return total;
}

class Shrinker {
 public:
  explicit Shrinker(Search& search) : search_(search), has_indices_(search.best().has_indices()) {}

  bool shrink_all() {
    const int64_t before = total_elements(graph());
    for (const auto& [size, places] : places_by_size()) {
      for (std::vector<Place>& group : groups_of(places)) {
        Change change{std::move(group), size};
        if (search_.is_spent()) return false;
        if (!is_current(change) || !move_together(change)) continue;
        while (shrink_once(change)) change.from = change.to;
      }
    }
    return total_elements(graph()) < before;
  }

 private:
  const Graph& graph() const { return search_.best().loaded.graph; }

  // The largest first.
  std::map<int64_t, std::vector<Place>, std::greater<>> places_by_size() const {
    const std::set<ValueId> inputs(graph().inputs.begin(), graph().inputs.end());
    std::map<int64_t, std::vector<Place>, std::greater<>> places;
    for (ValueId id = 0; id < graph().values.size(); ++id) {
      const Value& value = graph().values[id];
      const msconv::Shape& shape = value.type.shape;
      const bool is_leaf = inputs.contains(id) || (value.constant && !is_setting(value));
      for (size_t axis = 0; axis + (value.type.is_tiled() ? kTileAxes : 0) < shape.size(); ++axis) {
        if (!shape[axis].is_static() || shape[axis].size() < 2) continue;
        std::vector<Place>& of_size = places[shape[axis].size()];
        if (is_leaf) of_size.emplace_back(id, axis);
      }
    }
    return places;
  }

  // All of one size; those that broadcasting aligns; each alone; and pairs, as in a product of square matrices.
  std::vector<std::vector<Place>> groups_of(const std::vector<Place>& places) const {
    std::vector<std::vector<Place>> groups{places};
    const auto add = [&](std::vector<Place> group) {
      if (std::find(groups.begin(), groups.end(), group) == groups.end()) groups.push_back(std::move(group));
    };
    std::map<size_t, std::vector<Place>> aligned;
    for (const Place& place : places) aligned[graph().type(place.first).shape.size() - place.second].push_back(place);
    for (const auto& [from_end, group] : aligned) add(group);
    for (size_t i = 0; i < places.size() && places.size() <= kMostPaired; ++i) {
      add({places[i]});
      for (size_t j = 0; j < i; ++j) add({places[j], places[i]});
    }
    return groups;
  }

  // An earlier group may have shrunk some of them. If all alike, they are still a group.
  bool is_current(Change& change) const {
    const auto size_at = [&](const Place& place) { return graph().type(place.first).shape[place.second].size(); };
    if (!change.places.empty()) change.from = size_at(change.places.front());
    return change.from > 1 && std::all_of(change.places.begin(), change.places.end(),
                                          [&](const Place& place) { return size_at(place) == change.from; });
  }

  // A size of 1 is legal almost anywhere, but would bring in a broadcast that the case did not have.
  bool move_together(Change change) const {
    for (const int64_t size : {change.from / 2, change.from - 1, change.from + 1, change.from * 2}) {
      change.to = size;
      if (size > 1 && resized(change)) return true;
    }
    return false;
  }

  Specimen with_cropped_data(const Change& change) const {
    Specimen specimen = search_.best();
    Graph& edited = specimen.loaded.graph;
    for (const auto& [id, axis] : change.places) {
      Value& value = edited.values[id];
      value.type.shape[axis] = change.to;
      if (value.constant) value.constant = msconv::Constant{cropped(value.constant->data, axis, change), {}};
    }
    for (size_t i = 0; i < edited.inputs.size(); ++i) {
      Tensor& input = specimen.inputs[i];
      for (const auto& [id, axis] : change.places) {
        if (id == edited.inputs[i]) input = cropped(input, axis, change);
      }
      if (has_indices_ && is_integer(input.dtype())) input = wrapped_indices(input, change);
    }
    return specimen;
  }

  // Results keep their types and ranks, on which some operators depend. Some also need their declared sizes.
  static bool infers_results(Specimen& specimen, const Change& change, bool declares_sizes) {
    Graph& edited = specimen.loaded.graph;
    for (const msconv::Node& node : edited.nodes) {
      for (const ValueId id : node.outputs) {
        for (msconv::Dim& size : edited.values[id].type.shape) {
          if (declares_sizes ? size != change.from : size == 1) continue;
          size = declares_sizes ? change.to : edited.symbols.unknown();
        }
      }
    }
    if (!specimen.recheck()) return false;
    const auto is_fixed = [](const Value& value) { return is_static(value.type.shape); };
    if (std::all_of(edited.values.begin(), edited.values.end(), is_fixed)) edited.symbols = {};
    return true;
  }

  std::optional<Specimen> resized(const Change& change) const {
    const Specimen cut = with_cropped_data(change);
    const auto is_integral = [](const Tensor& input) { return is_integer(input.dtype()); };
    // A part of a sparse tensor's indices is no longer legal, so those are generated anew.
    for (const bool generates : {false, true}) {
      if (generates && std::none_of(cut.inputs.begin(), cut.inputs.end(), is_integral)) break;
      for (const Edit edit : kEdits) {
        Specimen edited = cut;
        NumberEditor editor(change, edit);
        editor.apply(edited.loaded.graph);
        if (!editor.has_changed() && (edit != Edit::None || change.places.empty())) continue;
        if (generates) edited.inputs.clear();
        for (const bool declares_sizes : {false, true}) {
          Specimen candidate = edited;
          if (infers_results(candidate, change, declares_sizes)) return candidate;
        }
      }
    }
    return std::nullopt;
  }

  // Halving finds a wrong place. A fault that needs a whole block and a partial one shows just past a power of two.
  static Sizes smaller_sizes(int64_t size) {
    Sizes sizes{1, (size + 1) / 2};
    for (int64_t power = 2; power < size; power *= 2) sizes.insert(sizes.end(), {power, power + 1});
    for (int64_t step = size / 4; step > 0; step /= 2) sizes.push_back(size - step);
    sizes.push_back(size - 1);
    std::erase_if(sizes, [&](int64_t smaller) { return smaller < 1 || smaller >= size; });
    return sizes;
  }

  // First the part that ends at the worst element, if its result has such an axis.
  Sizes offsets_for(const Change& change) const {
    Sizes offsets;
    const ResultJudgement* result = worst_result(search_.trial().report);
    if (result != nullptr && result->worst && !change.places.empty()) {
      const auto& [id, axis] = change.places.front();
      const msconv::Shape& shape = result->type.shape;
      for (size_t i = 0; i < shape.size() && i < result->worst->position.size(); ++i) {
        const bool is_aligned = shape.size() - i == graph().type(id).shape.size() - axis;
        if (shape[i] != change.from || !(is_aligned || offsets.empty())) continue;
        offsets = {std::max<int64_t>(result->worst->position[i] + 1 - change.to, 0)};
      }
    }
    if (change.to == (change.from + 1) / 2) offsets.insert(offsets.end(), {0, change.from - change.to});
    return offsets.empty() ? Sizes{0} : offsets;
  }

  bool shrink_once(Change& change) {
    for (const int64_t size : smaller_sizes(change.from)) {
      change.to = size;
      for (const int64_t offset : offsets_for(change)) {
        change.offset = offset;
        std::optional<Specimen> candidate = search_.is_spent() ? std::nullopt : resized(change);
        if (!candidate || total_elements(candidate->loaded.graph) >= total_elements(graph())) break;
        if (search_.accepts(std::move(*candidate), Stage::Shapes)) return true;
      }
    }
    return false;
  }

  Search& search_;
  bool has_indices_;
};

}  // namespace

void shrink_shapes(Search& search) {
  Shrinker shrinker(search);
  while (shrinker.shrink_all()) {
  }
}

}  // namespace msverify::reducing
