#include "apps/common/command.h"

int main(int argc, char** argv) {
  return app::run_program("msconv", "Check, expand and convert MindSpore models, graph kernels and operators.", argc,
                          argv);
}
