#include "apps/common/command.h"

int main(int argc, char** argv) {
  return app::run_program("msconv", "Check, expand and inspect MindSpore graph kernels and operators.", argc, argv);
}
