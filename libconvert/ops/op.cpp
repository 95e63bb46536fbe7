#include "libconvert/ops/op.h"

#include <algorithm>
#include <deque>
#include <stdexcept>
#include <string>
#include <tuple>
#include <unordered_map>

#include "libconvert/ge/signature.h"

namespace msconv {
namespace {

struct Registry {
  std::deque<OpDef> defs;  // A deque never moves its elements.
  std::vector<ListedOp> listed;
  std::unordered_map<std::string_view, const OpDef*> by_name;
};

// A function's static, because families register themselves before main and in no fixed order.
Registry& registry() {
  static Registry instance;
  return instance;
}

void add_name(std::string_view name, const OpDef& def) {
  if (!registry().by_name.emplace(name, &def).second) {
    throw std::logic_error("the operator " + std::string(name) + " is registered twice");
  }
}

}  // namespace

OpFamily::OpFamily(std::string_view name, std::initializer_list<OpDef> ops) {
  for (const OpDef& op : ops) {
    const OpDef& def = registry().defs.emplace_back(op);
    registry().listed.push_back({name, &def});
    add_name(def.name, def);
    for (const std::string_view alias : def.aliases) add_name(alias, def);
  }
}

const OpDef* find_op(std::string_view name) {
  const auto found = registry().by_name.find(name);
  if (found != registry().by_name.end()) return found->second;
  return name.starts_with(ge::kOpPrefix) ? &ge::signature_only_op() : nullptr;
}

std::vector<ListedOp> all_ops() {
  std::vector<ListedOp> ops = registry().listed;
  std::sort(ops.begin(), ops.end(), [](const ListedOp& a, const ListedOp& b) {
    return std::tie(a.family, a.def->name) < std::tie(b.family, b.def->name);
  });
  return ops;
}

}  // namespace msconv
