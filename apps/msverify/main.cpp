#include <malloc.h>

#include "apps/common/command.h"
#include "apps/common/terminal.h"
#include "libref/progress.h"
#include "libverify/runners/ascend/worker.h"

int main(int argc, char** argv) {
  if (argc == 2 && argv[1] == msverify::ascend::kWorkerWord) return msverify::ascend::run_worker();

  // Working buffers of a few MiB come and go all the time. Keeping them on the heap saves their page faults.
  mallopt(M_MMAP_THRESHOLD, 32 << 20);
  mallopt(M_TRIM_THRESHOLD, 64 << 20);
  msref::set_progress_listener(app::show_progress);
  return app::run_program("msverify", "Judge the results of models, kernels and operators, with no tolerance to tune.",
                          argc, argv);
}
