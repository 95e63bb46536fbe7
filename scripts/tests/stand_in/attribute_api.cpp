// What libacl_op_executor.so has.
#include "scripts/tests/stand_in/state.h"

using namespace stand_in;

namespace {

int set(const char* function, void* handle, const char* name, const std::function<void(Attribute&)>& fill) {
  return guarded(function, [&] {
    require(name != nullptr && !live<AttrSet>(handle).values.contains(name), "an attribute has a name of its own");
    Attribute& attribute = live<AttrSet>(handle).values[name];
    attribute.type = std::string(function).substr(std::string("aclopSetAttr").size());
    fill(attribute);
  });
}

template <typename T>
int set_numbers(const char* function, void* handle, const char* name, int count, const T* values) {
  return set(function, handle, name, [&](Attribute& attribute) {
    require(values != nullptr && count >= 0, "a list has an address and a length");
    attribute.numbers.assign(values, values + count);
  });
}

}  // namespace

extern "C" {

void* aclopCreateAttr() {
  AttrSet* attrs = nullptr;
  guarded(__func__, [&] { attrs = create<AttrSet>("attributes"); });
  return attrs;
}

void aclopDestroyAttr(const void* handle) {
  unfailing(__func__, [&] { destroy<AttrSet>(handle); });
}

int aclopSetAttrBool(void* to, const char* name, uint8_t value) { return set_numbers(__func__, to, name, 1, &value); }
int aclopSetAttrInt(void* to, const char* name, int64_t value) { return set_numbers(__func__, to, name, 1, &value); }
int aclopSetAttrFloat(void* to, const char* name, float value) { return set_numbers(__func__, to, name, 1, &value); }
int aclopSetAttrDataType(void* to, const char* name, int value) { return set_numbers(__func__, to, name, 1, &value); }

int aclopSetAttrString(void* to, const char* name, const char* value) {
  return set(__func__, to, name, [&](Attribute& attribute) { attribute.text = value; });
}

int aclopSetAttrListInt(void* to, const char* name, int count, const int64_t* values) {
  return set_numbers(__func__, to, name, count, values);
}
}
