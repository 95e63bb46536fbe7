// Builds a Graph from the calls of a MindIR model. Private to the reader.
#pragma once

#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "libconvert/formats/mindir/attributes.h"
#include "libconvert/ops/models/signature.h"

namespace msconv::mindir {

// What a name in the file stands for.
struct Item {
  enum class Kind {
    Tensor,   // The value `index`. Sizes that the graph computes are int64 tensors too.
    Results,  // Those of the node `index`. Where one tensor is wanted, the first.
    Literal,
    Tuple,
    State,    // Orders side effects.
    Opaque,   // Something of the compiler's, such as a function or a class.
    Refused,  // What an earlier error left undefined.
  };

  Kind kind = Kind::Refused;
  size_t index = 0;
  std::shared_ptr<const Json> literal;
  std::shared_ptr<const std::vector<Item>> elements;
  size_t weight = 1;  // How many items it holds at all depths, itself included.
  size_t depth = 0;
};

Item literal_item(Json value);
Item tuple_item(std::vector<Item> elements);  // Throws RuleError if it is too large.

struct PrimitiveCall {
  std::string primitive;
  std::string node_name;
  std::string result_name;
  std::vector<Item> arguments;  // Without states.
  Json::Object attributes;
  Declaration declaration;
};

// Each method may throw RuleError.
class Assembly {
 public:
  Assembly(Graph& graph, const Profile& release) : graph_(graph), release_(release) {}

  Item add_value(Value value);  // Under a name that no other has.
  Item add_constant(std::string name, Tensor data);
  Item add_call(PrimitiveCall call);

  // Stands for the results of a call that is refused, so that their readers can still be checked.
  Item add_undefined(const std::string& name, Declaration declaration);

  // `name` is for the result, if it needs one or the file gives it.
  Item element(const Item& tuple, const Item& position, const std::string& name, bool is_name_given);
  std::vector<Item> elements(const Item& tuple);  // Of anything else, itself.
  bool is_tuple(const Item& item) const;
  ValueId tensor(const Item& item);

  bool is_overgrown() const { return unpacked_ > allowed_; }  // Then reading must stop.

  void finish();  // Drops the last results of each node, as far as nothing reads them.

 private:
  static std::string unique(std::string name, std::map<std::string, size_t>& taken);
  Item add_node(Node node, const std::string& result_name, Declaration declaration);
  ValueId result(size_t node, size_t position);
  std::optional<Json> fixed(const Item& item);
  void count_unpacked(size_t items);
  void bind(Node& node, const models::Signature& signature, const PrimitiveCall& call);
  void bind_unlisted(Node& node, const OpDef* def, const PrimitiveCall& call);
  bool needs_own_operator(const Node& node) const;

  Graph& graph_;
  const Profile& release_;
  std::map<std::string, size_t> value_names_;  // With how often each was asked for.
  std::map<std::string, size_t> node_names_;
  std::set<size_t> tuple_nodes_;
  size_t unpacked_ = 0;
  size_t allowed_ = size_t{1} << 17;
};

}  // namespace msconv::mindir
