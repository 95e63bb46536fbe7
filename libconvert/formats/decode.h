#pragma once

#include <string>

#include "libconvert/formats/message_limits.h"
#include "libconvert/support/open_file.h"

namespace google::protobuf {
class MessageLite;
}

namespace msconv {

// Reads in blocks, so that the file's pages do not count beside the weights that are parsed out of them. Returns false
// if the bytes are no such message, and throws Error past a limit. The file must be under 2 GiB.
bool decode_message(OpenFile& file, const std::string& path, FileMessage kind, google::protobuf::MessageLite& message);

}  // namespace msconv
