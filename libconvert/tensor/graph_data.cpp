#include "libconvert/tensor/graph_data.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "libconvert/support/open_file.h"
#include "libconvert/support/text.h"
#include "libconvert/tensor/golden_store.h"
#include "libconvert/tensor/misfit.h"
#include "libconvert/tensor/narrow_float.h"
#include "libconvert/tensor/tensor_store.h"

namespace msconv {
namespace {

const Rule kMisfit{"data.misfit", Basis::Format, "A data file holds its tensor's declared type and shape."};

// A tensor to look for. It is not looked for under a name that is empty.
struct Wanted {
  std::string name;
  std::string position;
  bool prefers_position = false;
};

std::string first_few(const std::vector<std::string>& names) { return names.empty() ? "no tensors" : listed(names, 6); }

std::unique_ptr<TensorStore> open_store(const std::string& path, const Graph& graph) {
  std::unique_ptr<TensorStore> golden = GoldenStoreReader::open ? GoldenStoreReader::open(path, graph) : nullptr;
  return golden ? std::move(golden) : TensorStore::open(path);
}

// A file's name cannot hold a slash, nor on some systems a colon.
std::string as_file_name(std::string name, std::string_view replaced) {
  std::replace_if(name.begin(), name.end(), [&](char c) { return replaced.find(c) != std::string_view::npos; }, '_');
  return name;
}

class Matcher {
 public:
  Matcher(const std::string& path, const Graph& graph)
      : path_(path), store_(open_store(path, graph)), names_(store_->names()) {}

  const TensorStore& store() const { return *store_; }

  // The stored name for a tensor's name, with or without MindIR's "<graph>:" prefix, or empty.
  std::string find(const std::string& name) const {
    const std::string bare = name.substr(name.find(':') + 1);
    for (const std::string& spelling :
         {name, bare, as_file_name(name, "/"), as_file_name(name, "/:"), as_file_name(bare, "/:")}) {
      if (std::binary_search(names_.begin(), names_.end(), spelling)) return spelling;
    }
    return "";
  }

  // The stored name of each, or empty.
  std::vector<std::string> match(const std::vector<Wanted>& wanted) const {
    std::vector<std::string> by_name;
    std::vector<std::string> by_position;
    std::vector<std::string> matched;
    std::map<std::string, size_t> positions;
    for (const Wanted& tensor : wanted) {
      if (!tensor.position.empty()) positions[tensor.position] = matched.size();
      by_name.push_back(find(tensor.name));
      by_position.push_back(find(tensor.position));
      const bool use_position = by_name.back().empty() || (tensor.prefers_position && !by_position.back().empty());
      matched.push_back(use_position ? by_position.back() : by_name.back());
    }
    refuse_shared_names(wanted, by_name);
    if (store_->is_one_file() && positions.size() == 1) matched[positions.begin()->second] = names_.front();

    // A graph may call its first input "in1". Then only a whole set of files shows which way they are named.
    for (size_t i = 0; i < wanted.size(); ++i) {
      const auto clash = positions.find(by_name[i]);
      if (clash == positions.end() || clash->second == i) continue;
      if (count_found(by_position) == positions.size()) return by_position;
      if (count_found(by_name) == positions.size()) return by_name;
      throw Error(fmt::format("{}: ambiguous, since '{}' is one tensor's name and another's position; give them all",
                              store_->source(by_name[i]), by_name[i]));
    }
    return matched;
  }

  std::vector<std::string> match_some(const std::vector<Wanted>& wanted, std::string_view role) const {
    std::vector<std::string> matched = match(wanted);
    std::vector<std::string> expected;
    for (const Wanted& tensor : wanted) {
      if (tensor.position.empty()) continue;
      expected.push_back(tensor.name.empty() ? tensor.position : tensor.name + " or " + tensor.position);
    }
    if (expected.empty() || count_found(matched) > 0) return matched;
    throw Error(fmt::format("{}: holds none of the graph's {}s ({}); it holds {}", path_, role, first_few(expected),
                            first_few(names_)));
  }

  static size_t count_found(const std::vector<std::string>& matched) {
    return matched.size() - static_cast<size_t>(std::count(matched.begin(), matched.end(), ""));
  }

 private:
  // "a/b" and "a_b" are looked for in the same file.
  void refuse_shared_names(const std::vector<Wanted>& wanted, const std::vector<std::string>& by_name) const {
    std::map<std::string, std::string> owners;
    for (size_t i = 0; i < wanted.size(); ++i) {
      const std::string& owner = owners.try_emplace(by_name[i], wanted[i].name).first->second;
      if (by_name[i].empty() || owner == wanted[i].name) continue;
      throw Error(fmt::format("{}: ambiguous, since it may be '{}' or '{}'; name the files by position, as {}",
                              store_->source(by_name[i]), owner, wanted[i].name, wanted[i].position));
    }
  }

  std::string path_;
  std::unique_ptr<TensorStore> store_;
  std::vector<std::string> names_;
};

// NumPy has no bfloat16, so it comes as float32 or as raw bits in a 2-byte integer.
Tensor as_bfloat16(const Tensor& stored) {
  if (stored.dtype() == DType::Int16 || stored.dtype() == DType::UInt16) {
    auto owner = std::make_shared<Tensor>(stored);
    void* bits = owner->mutable_data();
    return {DType::BFloat16, stored.shape(), bits, std::move(owner)};
  }
  if (stored.dtype() != DType::Float32) return stored;
  Tensor result = Tensor::uninitialised(DType::BFloat16, stored.shape());
  std::transform(stored.data<float>(), stored.data<float>() + stored.size(), result.mutable_data<uint16_t>(),
                 to_bfloat16);
  return result;
}

bool fits(const Sizes& sizes, const Shape& shape) {
  const auto fits_axis = [](int64_t size, const Dim& dim) { return !dim.is_static() || dim.size() == size; };
  return std::equal(sizes.begin(), sizes.end(), shape.begin(), shape.end(), fits_axis);
}

Tensor read_as(const TensorStore& store, const std::string& stored_name, const Value& value, std::string_view role) {
  const TensorType& type = value.type;
  const auto misfit = [&](DType dtype, const Sizes& shape) {
    return RuleError(kMisfit, fmt::format("{}: holds {}{}, but {} '{}' is {}", store.source(stored_name),
                                          name_of(dtype), to_string(shape), role, value.name, to_string(type)));
  };
  if (const std::optional<NpyHeader> packed = store.packed_header(stored_name)) {
    const bool may_fit = !value.has_rank || element_count(packed->shape) == 1 || fits(packed->shape, type.shape);
    if (!may_fit) throw misfit(packed->dtype, packed->shape);
  }
  // A raw file's size can fix one open dimension, but not an unknown rank.
  const Shape unknown{Dim::symbol("?"), Dim::symbol("...")};
  const Tensor stored = store.read(stored_name, type.dtype, value.has_rank ? type.shape : unknown);
  Tensor tensor = type.dtype == DType::BFloat16 ? as_bfloat16(stored) : stored;
  if (value.has_rank && tensor.size() == 1 && tensor.shape().size() <= 1 && type.shape.size() <= 1) {
    tensor = tensor.reshaped(Sizes(type.shape.size(), 1));
  }
  if (tensor.dtype() == type.dtype && (!value.has_rank || fits(tensor.shape(), type.shape))) return tensor;
  throw misfit(stored.dtype(), stored.shape());
}

GivenTensors none_given(size_t count) {
  return {std::vector<std::optional<Tensor>>(count), std::vector<std::string>(count), std::vector<std::string>(count)};
}

std::vector<Wanted> wanted_inputs(const Graph& graph) {
  std::vector<Wanted> wanted;
  wanted.reserve(graph.inputs.size());
  for (const ValueId id : graph.inputs) wanted.push_back({graph.values[id].name, positional_input_name(wanted.size())});
  return wanted;
}

// An overwritten input's result has the input's name. That name means the result only where the inputs came from
// somewhere else, and no input that stays unchanged shows that they are kept here too.
bool input_names_mean_results(const Matcher& matcher, const Graph& graph, const std::set<std::string>& result_names) {
  return std::none_of(graph.inputs.begin(), graph.inputs.end(), [&](ValueId id) {
    return !result_names.contains(graph.values[id].name) && !matcher.find(graph.values[id].name).empty();
  });
}

std::vector<Wanted> wanted_results(const Matcher& matcher, const Graph& graph, const std::vector<Result>& results,
                                   bool inputs_are_elsewhere) {
  std::set<std::string> input_names;
  for (const ValueId id : graph.inputs) input_names.insert(graph.values[id].name);
  std::set<std::string> result_names;
  std::set<std::string> repeated_names;
  for (const Result& result : results) {
    const std::string& name = graph.values[result.value].name;
    if (!result_names.insert(name).second) repeated_names.insert(name);
  }
  const bool use_input_names = inputs_are_elsewhere && input_names_mean_results(matcher, graph, result_names);

  std::vector<Wanted> wanted(results.size());
  for (size_t i = 0; i < results.size(); ++i) {
    if (results[i].is_fake) continue;
    const std::string& name = graph.values[results[i].value].name;
    const bool names_input = input_names.contains(name);
    wanted[i] = {names_input && !use_input_names ? "" : name, positional_result_name(i),
                 names_input || repeated_names.contains(name)};
  }
  return wanted;
}

}  // namespace

std::string positional_input_name(size_t index) { return fmt::format("in{}", index); }

std::string positional_result_name(size_t index) { return fmt::format("out{}", index); }

GivenTensors read_inputs(const std::string& path, const Graph& graph) {
  const Matcher matcher(path, graph);
  const std::vector<std::string> matched = matcher.match_some(wanted_inputs(graph), "input");
  GivenTensors given = none_given(matched.size());
  Diagnostics misfits;
  for (size_t i = 0; i < matched.size(); ++i) {
    if (matched[i].empty()) continue;
    const Value& input = graph.values[graph.inputs[i]];
    given.sources[i] = matcher.store().source(matched[i]);
    try {
      given.tensors[i] = read_as(matcher.store(), matched[i], input, "input");
    } catch (const RuleError& misfit) {
      misfits.push_back({misfit.rule, Severity::Error, misfit.what(), input.where});
    }
  }
  if (!misfits.empty()) throw MisfitInputs(misfits.front().message, misfits, std::move(given));
  return given;
}

bool holds_inputs(const std::string& path, const Graph& graph) {
  const Matcher matcher(path, graph);
  const std::vector<Wanted> wanted = wanted_inputs(graph);
  return std::any_of(wanted.begin(), wanted.end(), [&](const Wanted& input) {
    return !matcher.find(input.name).empty() || !matcher.find(input.position).empty();
  });
}

GivenTensors read_results(const std::string& path, const Graph& graph, const std::string& inputs_path) {
  const Matcher matcher(path, graph);
  const std::vector<Result> results = results_of(graph);
  const bool inputs_are_elsewhere = !inputs_path.empty() && !is_same_file(inputs_path, path);
  const std::vector<Wanted> wanted = wanted_results(matcher, graph, results, inputs_are_elsewhere);
  const std::vector<std::string> matched = matcher.match_some(wanted, "result");

  GivenTensors given = none_given(results.size());
  for (size_t i = 0; i < results.size(); ++i) {
    if (results[i].is_fake) continue;
    if (matched[i].empty()) {
      const std::string by_name = wanted[i].name.empty() ? "" : wanted[i].name + " or ";
      given.problems[i] = fmt::format("missing: {} holds no {}{}", path, by_name, wanted[i].position);
      continue;
    }
    given.sources[i] = matcher.store().source(matched[i]);
    try {
      given.tensors[i] = read_as(matcher.store(), matched[i], graph.values[results[i].value], "result");
    } catch (const Error& error) {
      given.problems[i] = error.what();
    }
  }
  return given;
}

}  // namespace msconv
