#include "apps/msconv/graph_flags.h"

#include "libconvert/tensor/misfit.h"

namespace app {

void GraphFlags::declare(Arguments& arguments) {
  add_load_options(arguments, load_);
  arguments.option("--inputs", "PATH", "Input data, which fixes dynamic sizes and is held to the rules on data",
                   inputs_);
  add_memory_option(arguments);
  add_threads_option(arguments, threads_);
}

void GraphFlags::check(msconv::LoadedGraph& loaded) const {
  msconv::GivenTensors given;
  try {
    if (!inputs_.empty() && !has_errors(loaded.diagnostics)) given = read_inputs(inputs_, loaded.graph);
  } catch (const msconv::MisfitInputs& misfit) {
    loaded.diagnostics.insert(loaded.diagnostics.end(), misfit.diagnostics.begin(), misfit.diagnostics.end());
    given = misfit.fitting;
  }
  msconv::check(loaded, given.tensors);
}

}  // namespace app
