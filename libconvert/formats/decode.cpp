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

bool decode_message(OpenFile& file, const std::string& path, FileMessage kind, google::protobuf::MessageLite& message) {
  const auto require_limits = [&] {
    if (file.size() > 0) require_message_limits({static_cast<const char*>(file.map().get()), file.size()}, kind, path);
  };
  if (file.size() > kMostFields) require_limits();
  constexpr int kBlockBytes = 1 << 18;
  FileSource source(file);
  google::protobuf::io::CopyingInputStreamAdaptor blocks(&source, kBlockBytes);
  if (message.ParseFromZeroCopyStream(&blocks)) return true;
  require_limits();  // The parser does not say if depth was the cause.
  return false;
}

}  // namespace msconv
