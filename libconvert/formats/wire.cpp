#include "libconvert/formats/wire.h"

#include <google/protobuf/io/coded_stream.h>

#include <array>
#include <limits>

#include "libconvert/support/error.h"
#include "libconvert/support/files.h"

namespace msconv {

void WireMessage::append(std::string encoded) {
  pieces_.emplace_back(owned_.emplace_back(std::move(encoded)));
  size_ += pieces_.back().size();
}

void WireMessage::begin_field(int field, uint64_t length) {
  using google::protobuf::io::CodedOutputStream;
  constexpr uint32_t kLengthDelimited = 2;
  std::array<uint8_t, 16> head{};
  uint8_t* end = CodedOutputStream::WriteTagToArray(static_cast<uint32_t>(field) << 3 | kLengthDelimited, head.data());
  append({head.data(), CodedOutputStream::WriteVarint64ToArray(length, end)});
  size_ += length;
}

void WireMessage::add_bytes(int field, std::string_view bytes) {
  begin_field(field, bytes.size());
  pieces_.push_back(bytes);
}

void WireMessage::add_message(int field, WireMessage message) {
  begin_field(field, message.size_);
  owned_.splice(owned_.end(), message.owned_);
  pieces_.insert(pieces_.end(), message.pieces_.begin(), message.pieces_.end());
}

void WireMessage::write(const std::string& path) const {
  if (size_ > std::numeric_limits<int32_t>::max()) throw Error(path + ": the model is over protobuf's limit of 2 GiB");
  write_file(path, pieces_);
}

}  // namespace msconv
