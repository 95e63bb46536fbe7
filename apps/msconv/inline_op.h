#pragma once

#include <string>

#include "apps/common/command.h"
#include "libconvert/support/json.h"

namespace app {

// One operator, described by --op, --input and --attr in place of a file.
class InlineOp {
 public:
  void declare(Arguments& arguments);
  bool is_given() const;  // Throws Error for --input or --attr without --op.
  const std::string& name() const { return name_; }
  msconv::Json request() const;  // In the expand_info form.

 private:
  std::string name_;
  msconv::Json::Array inputs_;
  msconv::Json attrs_ = msconv::Json::Object();
};

}  // namespace app
