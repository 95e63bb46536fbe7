#pragma once

#include <cstdint>
#include <list>
#include <string>
#include <string_view>
#include <vector>

#include "libconvert/tensor/bytes.h"

namespace msconv {

// An encoded protobuf message whose large fields stay where they lie until it is written. Protobuf's own classes would
// copy every weight. Fields may come in any order, so these follow those that the classes have encoded.
class WireMessage {
 public:
  explicit WireMessage(std::string encoded) { append(std::move(encoded)); }
  WireMessage(WireMessage&&) = default;

  void add_bytes(int field, std::string_view bytes);  // They must outlive the message.
  void add_message(int field, WireMessage message);

  uint64_t size() const { return size_; }
  void write(const std::string& path) const;  // Atomically. Throws Error, also past protobuf's limit of 2 GiB.

 private:
  void append(std::string encoded);
  void begin_field(int field, uint64_t length);

  std::list<std::string> owned_;
  std::vector<std::string_view> pieces_;
  uint64_t size_ = 0;
};

}  // namespace msconv
