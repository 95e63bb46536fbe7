#pragma once

#include "libconvert/support/open_file.h"

namespace google::protobuf {
class MessageLite;
}

namespace msconv {

// Reads in blocks, so that the file's pages do not count beside the weights that are parsed out of them. Returns false
// if the bytes are no such message.
bool decode_message(OpenFile& file, google::protobuf::MessageLite& message);

}  // namespace msconv
