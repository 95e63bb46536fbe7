// The flags with which check, expand and inspect load a graph.
#pragma once

#include <string>

#include "apps/common/options.h"

namespace app {

class GraphFlags {
 public:
  void declare(Arguments& arguments);

  const msconv::LoadOptions& load() const { return load_; }
  int threads() const { return threads_; }  // 0 if the flag is absent.

  // Checks the graph, together with the data of --inputs.
  void check(msconv::LoadedGraph& loaded) const;

 private:
  msconv::LoadOptions load_;
  std::string inputs_;
  int threads_ = 0;
};

}  // namespace app
