#include "libconvert/formats/decode.h"

#include <google/protobuf/io/zero_copy_stream_impl_lite.h>
#include <google/protobuf/message_lite.h>

namespace msconv {
namespace {

class FileSource : public google::protobuf::io::CopyingInputStream {
 public:
  explicit FileSource(OpenFile& file) : file_(file) {}
  int Read(void* buffer, int size) override { return static_cast<int>(file_.read(buffer, static_cast<size_t>(size))); }

 private:
  OpenFile& file_;
};

}  // namespace

bool decode_message(OpenFile& file, google::protobuf::MessageLite& message) {
  constexpr int kBlockBytes = 1 << 18;
  FileSource source(file);
  google::protobuf::io::CopyingInputStreamAdaptor blocks(&source, kBlockBytes);
  return message.ParseFromZeroCopyStream(&blocks);
}

}  // namespace msconv
