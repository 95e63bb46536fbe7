#include "libverify/dumps/pairing.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <list>
#include <map>
#include <set>
#include <unordered_map>

#include "libconvert/support/text.h"
#include "libverify/dumps/records.h"

namespace msverify {
namespace {

using Keys = std::vector<std::string>;  // One for each operator. An empty one pairs with nothing.

// "MatMul" and "matmul" are one type, as are "Add" and "__add__".
std::string plain_type(const DumpOperator& op) {
  std::string type = msconv::lower_case(op.type.substr(op.type.rfind('.') + 1));
  std::erase(type, '_');
  return type;
}

int64_t count_of(const DumpTensor& tensor) { return tensor.shape ? msconv::element_count(*tensor.shape) : -1; }

// The same for two tensors of one dump if they are the same value, and seldom otherwise. It reads a sample alone.
std::string contents_of(const DumpTensor& tensor) {
  constexpr size_t kSample = 1024;
  try {
    if (tensor.has_elements()) {
      const msconv::Tensor elements = tensor.load();
      const std::string_view bytes(elements.data<char>(), elements.byte_size());
      std::string sample;
      for (const size_t start : {size_t{0}, bytes.size() / 2, bytes.size() - std::min(bytes.size(), kSample)}) {
        sample += bytes.substr(start, kSample);
      }
      return fmt::format("{}:{}", elements.size(), std::hash<std::string>()(sample));
    }
  } catch (const msconv::Error&) {
    return tensor.file;  // Comparing it will report the cause.
  }
  const DumpStatistics& s = tensor.statistics;
  return fmt::format("{}:{}:{}:{}:{}", count_of(tensor), s.max.value_or(0), s.min.value_or(0), s.norm.value_or(0),
                     s.crc32.value_or(0));
}

// A dump has no edges, so they are found from the contents. A reshape changes none, and so is seen through.
struct Flow {
  struct Source {
    std::string contents;
    int64_t count;
    std::optional<size_t> maker;
  };

  explicit Flow(const Dump& dump) {
    std::unordered_map<std::string, size_t> makers;
    for (const DumpOperator& op : dump.operators) {
      heads.push_back(fmt::format("{} {}", plain_type(op), op.outputs.empty() ? -1 : count_of(op.outputs.front())));
      std::vector<Source>& list = sources.emplace_back();
      for (const DumpTensor& input : op.inputs) {
        Source source{contents_of(input), count_of(input)};
        if (const auto maker = makers.find(source.contents); maker != makers.end()) source.maker = maker->second;
        if (!input.setting && !may_be_setting(dump, input)) list.push_back(std::move(source));
      }
      for (const DumpTensor& output : op.outputs) makers.emplace(contents_of(output), sources.size() - 1);
    }
  }

  // From the surest to the weakest: the same inputs, the same makers and weights, the same makers. `common` turns a
  // maker into a number that both dumps share.
  template <typename Common>
  std::array<std::string, 3> keys(size_t op, const Common& common) const {
    std::array<std::string, 3> result{"inputs " + heads[op], "weights " + heads[op], "makers " + heads[op]};
    for (const Source& source : sources[op]) {
      const std::string maker = source.maker ? " #" + common(*source.maker) : "";
      result[0] += " " + source.contents;
      result[1] += source.maker ? maker : " " + source.contents;
      result[2] += source.maker ? maker : fmt::format(" {}", source.count);
    }
    return result;
  }

  Keys heads;  // The type, and the size of the first output.
  std::vector<std::vector<Source>> sources;
};

template <typename KeyOf>
Keys keys_of(const Dump& dump, const KeyOf& key_of) {
  Keys keys;
  keys.reserve(dump.operators.size());
  for (const DumpOperator& op : dump.operators) keys.push_back(key_of(op));
  return keys;
}

class Pairing {
 public:
  Pairing(const Dump& a, const Dump& b) : a_(a), b_(b), partners_(a.operators.size()), is_taken_(b.operators.size()) {}

  void by_map(std::span<const NamePair> map) {
    const auto positions = [](const Dump& dump) {
      std::map<std::string, std::set<size_t>> found;
      for (size_t i = 0; i < dump.operators.size(); ++i) {
        for (const std::string* name : {&dump.operators[i].name, &dump.operators[i].scoped_name})
          found[*name].insert(i);
      }
      return found;
    };
    auto in_a = positions(a_);
    auto in_b = positions(b_);
    for (const NamePair& pair : map) {
      const std::set<size_t>& firsts = in_a[pair.first];
      const std::set<size_t>& seconds = in_b[pair.second];
      if (firsts.empty() || seconds.empty()) {
        throw msconv::Error(fmt::format("{}: {} has no operator '{}'", pair.place, firsts.empty() ? a_.path : b_.path,
                                        firsts.empty() ? pair.first : pair.second));
      }
      for (auto i = firsts.begin(), j = seconds.begin(); i != firsts.end() && j != seconds.end(); ++i, ++j) {
        if (partners_[*i] || is_taken_[*j]) throw msconv::Error(pair.place + ": an earlier line pairs this operator");
        join(*i, *j);
      }
    }
  }

  void by_name() {
    const auto name_of = [](const DumpOperator& op) { return flattened_name(op.shown_name()); };
    const Keys first = keys_of(a_, name_of);
    const Keys second = keys_of(b_, name_of);
    if (a_.kind == DumpKind::MindSpore || b_.kind == DumpKind::MindSpore) {
      // MindSpore numbers operators anew when it loads a model, so a name that both have proves little unless most
      // agree.
      const std::set<std::string> names(second.begin(), second.end());
      const auto shared =
          std::count_if(first.begin(), first.end(), [&](const auto& name) { return names.contains(name); });
      if (static_cast<size_t>(shared) * 10 < std::min(first.size(), second.size()) * 9) return;
    }
    in_order(first, second, false);
  }

  // out0.npy goes with model_output_0.bin.
  void by_number() {
    if (partners_.size() == 1 && is_taken_.size() == 1) return in_order({"alone"}, {"alone"}, true);
    const auto number_of = [](const DumpOperator& op) {
      const size_t digits = op.name.find_last_not_of("0123456789") + 1;
      const std::string stem = op.name.substr(0, digits);
      return stem == "in" || stem == "input" || stem == "input_" ? std::string() : op.name.substr(digits);
    };
    in_order(keys_of(a_, number_of), keys_of(b_, number_of), true);
  }

  void by_place() {
    if (std::count(partners_.begin(), partners_.end(), std::nullopt) == 0) return;
    if (std::count(is_taken_.begin(), is_taken_.end(), false) == 0) return;
    const Flow first(a_);
    const Flow second(b_);
    Queues waiting;
    for (size_t j = 0; j < is_taken_.size(); ++j) {
      for (const std::string& key : second.keys(j, [](size_t op) { return std::to_string(op); }))
        waiting[key].push_back(j);
    }
    const auto partner_of = [&](size_t op) { return partners_[op] ? std::to_string(*partners_[op]) : "none"; };
    // Each round pairs what the last one could not follow, because a maker had no partner yet.
    for (int round = 0; round < 2; ++round) {
      for (size_t i = 0; i < partners_.size(); ++i) {
        for (const std::string& key : first.keys(i, partner_of)) take_next(i, waiting[key]);
      }
      in_order(first.heads, second.heads, true);
    }
    in_order(keys_of(a_, plain_type), keys_of(b_, plain_type), true);
  }

  const std::vector<std::optional<size_t>>& partners() const { return partners_; }

 private:
  using Queues = std::unordered_map<std::string, std::list<size_t>>;

  void join(size_t i, size_t j) {
    partners_[i] = j;
    is_taken_[j] = true;
  }

  void take_next(size_t i, std::list<size_t>& queue) {
    while (!queue.empty() && is_taken_[queue.front()]) queue.pop_front();
    if (!partners_[i] && !queue.empty()) join(i, queue.front());
  }

  // Pairs the operators that are left and share a key, first with first. If `only_as_many`, both have equally many.
  void in_order(const Keys& first, const Keys& second, bool only_as_many) {
    Queues waiting;
    std::unordered_map<std::string, int64_t> surplus;
    for (size_t j = 0; j < second.size(); ++j) {
      if (is_taken_[j]) continue;
      waiting[second[j]].push_back(j);
      --surplus[second[j]];
    }
    for (size_t i = 0; i < first.size(); ++i) surplus[first[i]] += partners_[i] ? 0 : 1;
    for (size_t i = 0; i < first.size(); ++i) {
      if (!first[i].empty() && (!only_as_many || surplus[first[i]] == 0)) take_next(i, waiting[first[i]]);
    }
  }

  const Dump& a_;
  const Dump& b_;
  std::vector<std::optional<size_t>> partners_;
  std::vector<bool> is_taken_;
};

}  // namespace

std::vector<std::optional<size_t>> pair_operators(const Dump& a, const Dump& b, std::span<const NamePair> map) {
  Pairing pairing(a, b);
  pairing.by_map(map);
  pairing.by_name();
  if (a.kind != DumpKind::Files && b.kind != DumpKind::Files) {
    pairing.by_place();
  } else if (a.kind == b.kind) {
    pairing.by_number();
  }
  return pairing.partners();
}

bool may_be_setting(const Dump& dump, const DumpTensor& input) {
  constexpr int64_t kMostAxes = 8;
  if (dump.kind != DumpKind::MindSpore || input.slot == 0 || !input.shape || input.shape->size() > 1) return false;
  return count_of(input) <= (input.dtype == msconv::DType::Int64 ? kMostAxes : 1);
}

}  // namespace msverify
