#include <malloc.h>

#include "apps/common/command.h"

int main(int argc, char** argv) {
  // Working buffers of a few MiB come and go all the time. Keeping them on the heap saves their page faults.
  mallopt(M_MMAP_THRESHOLD, 32 << 20);
  mallopt(M_TRIM_THRESHOLD, 64 << 20);
  return app::run_program("msverify", "Run MindSpore graph kernels, and judge results with no tolerance to tune.", argc,
                          argv);
}
