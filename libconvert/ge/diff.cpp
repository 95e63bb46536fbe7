#include "libconvert/ge/diff.h"

#include <fmt/core.h>

#include <algorithm>
#include <iterator>
#include <map>
#include <unordered_set>
#include <utility>

namespace msconv::ge {
namespace {

constexpr bool kBreaking = true;
constexpr bool kCompatible = false;

template <typename Named>
struct Pairing {
  std::vector<std::pair<const Named*, const Named*>> kept;  // Old and new, in the old order.
  std::vector<const Named*> removed;
  std::vector<const Named*> added;
};

template <typename Named>
Pairing<Named> pair_by_name(const std::vector<Named>& older, const std::vector<Named>& newer) {
  std::multimap<std::string_view, const Named*> unpaired;
  for (const Named& item : newer) unpaired.emplace(item.name, &item);
  Pairing<Named> pairing;
  for (const Named& item : older) {
    const auto twin = unpaired.lower_bound(item.name);
    if (twin == unpaired.end() || twin->first != item.name) {
      pairing.removed.push_back(&item);
    } else {
      pairing.kept.emplace_back(&item, twin->second);
      unpaired.erase(twin);
    }
  }
  for (const auto& [name, item] : unpaired) pairing.added.push_back(item);
  std::sort(pairing.added.begin(), pairing.added.end());
  return pairing;
}

// A port that vanishes where another appears has been renamed.
void pair_by_position(Pairing<Port>& pairing, const std::vector<Port>& older, const std::vector<Port>& newer) {
  for (const Port* port : std::exchange(pairing.removed, {})) {
    const auto is_in_its_place = [&](const Port* added) { return added - newer.data() == port - older.data(); };
    const auto twin = std::find_if(pairing.added.begin(), pairing.added.end(), is_in_its_place);
    if (twin == pairing.added.end()) {
      pairing.removed.push_back(port);
    } else {
      pairing.kept.emplace_back(port, *twin);
      pairing.added.erase(twin);
    }
  }
  std::sort(pairing.kept.begin(), pairing.kept.end());
}

PortTypes without(const PortTypes& types, const PortTypes& others) {
  PortTypes rest{types.allowed & ~others.allowed};
  std::set_difference(types.unknown.begin(), types.unknown.end(), others.unknown.begin(), others.unknown.end(),
                      std::back_inserter(rest.unknown));
  return rest;
}

std::string describe(const Attribute& attr) {
  return attr.type + (attr.is_required ? ", required" : ", default " + attr.default_text());
}

class OpComparison {
 public:
  OpComparison(const Definition& older, const Definition& newer, std::vector<Change>& changes)
      : older_(older), newer_(newer), changes_(changes) {}

  void run() {
    compare_ports("input", older_.inputs, newer_.inputs);
    compare_ports("output", older_.outputs, newer_.outputs);
    compare_ports("subgraph", older_.subgraphs, newer_.subgraphs);
    compare_attrs();
  }

 private:
  void add(const std::string& name, std::string_view kind, bool is_breaking, const std::string& detail) {
    changes_.push_back(
        {older_.name, subject_, name, kind, is_breaking, fmt::format("{} {} {}", subject_, name, detail)});
  }

  void compare_ports(std::string_view subject, const std::vector<Port>& older, const std::vector<Port>& newer) {
    subject_ = subject;
    Pairing<Port> pairing = pair_by_name(older, newer);
    pair_by_position(pairing, older, newer);
    for (const Port* port : pairing.removed) add(port->name, "removed", kBreaking, "removed");

    ptrdiff_t last_kept = -1;
    for (const auto& [was, is] : pairing.kept) last_kept = std::max(last_kept, is - newer.data());
    for (const Port* port : pairing.added) {
      const ptrdiff_t position = port - newer.data();
      const bool shifts_others = position < last_kept;
      add(port->name, "added", port->kind == PortKind::Required || shifts_others,
          fmt::format("added at position {} ({}){}", position, name_of(port->kind),
                      shifts_others ? ", which shifts later ones" : ""));
    }
    compare_order(pairing, older, newer);
    for (const auto& [was, is] : pairing.kept) {
      if (was->name != is->name) add(was->name, "renamed", kBreaking, "renamed to " + is->name);
      if (was->kind != is->kind) {
        add(is->name, "kind", was->kind != PortKind::Required || is->kind != PortKind::Optional,
            fmt::format("was {}, now {}", name_of(was->kind), name_of(is->kind)));
      }
      compare_types(is->name, was->types, is->types);
      compare_ties(*was, *is);
    }
  }

  // Reports those that changed places with each other, and not those that an addition or a removal only shifted.
  template <typename Named>
  void compare_order(const Pairing<Named>& pairing, const std::vector<Named>& older, const std::vector<Named>& newer) {
    std::vector<const Named*> new_order;
    new_order.reserve(pairing.kept.size());
    for (const auto& [was, is] : pairing.kept) new_order.push_back(is);
    std::sort(new_order.begin(), new_order.end());
    for (size_t i = 0; i < new_order.size(); ++i) {
      const auto& [was, is] = pairing.kept[i];
      const ptrdiff_t from = was - older.data();
      const ptrdiff_t to = is - newer.data();
      if (is != new_order[i] && from != to)
        add(is->name, "moved", kBreaking, fmt::format("moved from position {} to {}", from, to));
    }
  }

  void compare_types(const std::string& name, const PortTypes& was, const PortTypes& is) {
    const PortTypes lost = without(was, is);
    const PortTypes gained = without(is, was);
    if (was.allowed.none() != is.allowed.none()) {  // A port that lists no known type takes any.
      if (is.allowed.none()) {
        add(name, "types-added", kCompatible, "no longer restricts its type");
      } else {
        add(name, "types-removed", kBreaking, "now takes only " + to_string(is));
      }
      return;
    }
    if (const std::string names = to_string(lost); !names.empty())
      add(name, "types-removed", kBreaking, "loses " + names);
    if (const std::string names = to_string(gained); !names.empty())
      add(name, "types-added", kCompatible, "gains " + names);
  }

  // A variable's name means nothing. What counts is which ports it ties together.
  void compare_ties(const Port& was, const Port& is) {
    const auto are_tied = [](const Port* a, const Port* b) {
      return !a->types.variable.empty() && a->types.variable == b->types.variable;
    };
    const PortPair pair{&was, &is};
    const PortPair old_first = first_by_old_variable_.try_emplace(was.types.variable, pair).first->second;
    const PortPair new_first = first_by_new_variable_.try_emplace(is.types.variable, pair).first->second;
    if (new_first != pair && are_tied(new_first.second, &is) && !are_tied(new_first.first, &was)) {
      add(is.name, "tied", kBreaking, "must now have the type of " + new_first.second->name);
    }
    if (old_first != pair && are_tied(old_first.first, &was) && !are_tied(old_first.second, &is)) {
      add(is.name, "untied", kCompatible, "need no longer have the type of " + old_first.second->name);
    }
  }

  void compare_attrs() {
    subject_ = "attr";
    const Pairing<Attribute> pairing = pair_by_name(older_.attrs, newer_.attrs);
    for (const Attribute* attr : pairing.removed) add(attr->name, "removed", kBreaking, "removed");
    for (const Attribute* attr : pairing.added) {
      add(attr->name, "added", attr->is_required, fmt::format("added ({})", describe(*attr)));
    }
    compare_order(pairing, older_.attrs, newer_.attrs);
    for (const auto& [was, is] : pairing.kept) {
      const std::optional<AttrType> type = find_attr_type(was->type);
      const bool is_respelt = type && type->element != AttrType::Element::Opaque && type == find_attr_type(is->type);
      if (was->type != is->type && !is_respelt) {
        add(is->name, "type", kBreaking, fmt::format("was ({}), now ({})", describe(*was), describe(*is)));
      } else if (was->is_required != is->is_required) {
        add(is->name, "kind", is->is_required,
            is->is_required ? "is now required" : "now defaults to " + is->default_text());
      } else if (was->default_text() != is->default_text()) {
        add(is->name, "default", kBreaking,
            fmt::format("defaulted to {}, now to {}", was->default_text(), is->default_text()));
      }
    }
  }

  using PortPair = std::pair<const Port*, const Port*>;

  const Definition& older_;
  const Definition& newer_;
  std::vector<Change>& changes_;
  std::string_view subject_;
  std::map<std::string_view, PortPair> first_by_old_variable_;
  std::map<std::string_view, PortPair> first_by_new_variable_;
};

std::span<const Definition> take_named(std::span<const Definition>& rest, std::string_view name) {
  size_t count = 0;
  while (count < rest.size() && rest[count].name == name) ++count;
  return std::exchange(rest, rest.subspan(count)).first(count);
}

std::vector<const Definition*> lacking_twin(std::span<const Definition> these, std::span<const Definition> others) {
  std::unordered_set<std::string> keys;
  for (const Definition& other : others) keys.insert(other.signature_key());
  std::vector<const Definition*> lacking;
  for (const Definition& definition : these) {
    if (!keys.contains(definition.signature_key())) lacking.push_back(&definition);
  }
  return lacking;
}

// A name has several definitions where the headers of one set disagree.
void compare_namesakes(std::span<const Definition> older, std::span<const Definition> newer,
                       std::vector<Change>& changes) {
  const std::vector<const Definition*> was = lacking_twin(older, newer);
  const std::vector<const Definition*> is = lacking_twin(newer, older);
  const size_t paired = std::min(was.size(), is.size());
  const std::string_view what = older.empty() || newer.empty() ? "operator" : "another definition";
  for (size_t i = 0; i < paired; ++i) OpComparison(*was[i], *is[i], changes).run();
  for (size_t i = paired; i < was.size(); ++i) {
    changes.push_back(
        {was[i]->name, "op", "", "removed", kBreaking, fmt::format("{} removed from {}", what, was[i]->header())});
  }
  for (size_t i = paired; i < is.size(); ++i) {
    changes.push_back(
        {is[i]->name, "op", "", "added", kCompatible, fmt::format("{} added in {}", what, is[i]->header())});
  }
}

}  // namespace

std::vector<Change> compare(std::span<const Definition> older, std::span<const Definition> newer) {
  std::vector<Change> changes;
  while (!older.empty() || !newer.empty()) {
    const bool is_old_first = newer.empty() || (!older.empty() && older[0].name < newer[0].name);
    const std::string& name = is_old_first ? older[0].name : newer[0].name;
    compare_namesakes(take_named(older, name), take_named(newer, name), changes);
  }
  return changes;
}

}  // namespace msconv::ge
