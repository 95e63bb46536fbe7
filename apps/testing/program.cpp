#include "apps/testing/program.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>

#include "libconvert/support/files.h"
#include "libconvert/testing/paths.h"

namespace app::testing {

void ProgramTest::SetUp() {
  std::string pattern = ::testing::TempDir() + "msverify-test-XXXXXX";
  ASSERT_NE(mkdtemp(pattern.data()), nullptr);
  folder_ = pattern;
}

void ProgramTest::TearDown() {
  if (!folder_.empty()) std::filesystem::remove_all(folder_);
}

std::string ProgramTest::scratch(const std::string& name) const { return folder_ + "/" + name; }

std::string ProgramTest::write(const std::string& name, std::string_view text) const {
  std::string path = scratch(name);
  std::filesystem::create_directories(std::filesystem::path(path).parent_path());
  msconv::write_file(path, {text});
  return path;
}

Finished ProgramTest::run(const std::string& program, std::vector<std::string> arguments) const {
  arguments.insert(arguments.begin(), msconv::testing::program_path(program));
  std::vector<char*> argv;
  argv.reserve(arguments.size() + 1);
  for (std::string& argument : arguments) argv.push_back(argument.data());
  argv.push_back(nullptr);

  const std::string out = write("stdout", "");
  const std::string err = write("stderr", "");
  posix_spawn_file_actions_t streams;
  posix_spawn_file_actions_init(&streams);
  posix_spawn_file_actions_addopen(&streams, STDOUT_FILENO, out.c_str(), O_WRONLY, 0);
  posix_spawn_file_actions_addopen(&streams, STDERR_FILENO, err.c_str(), O_WRONLY, 0);
  pid_t child = 0;
  int status = 0;
  const bool has_run =
      posix_spawn(&child, argv[0], &streams, nullptr, argv.data(), environ) == 0 && waitpid(child, &status, 0) == child;
  posix_spawn_file_actions_destroy(&streams);
  EXPECT_TRUE(has_run) << arguments[0];
  return {has_run && WIFEXITED(status) ? WEXITSTATUS(status) : -1, msconv::read_file(out), msconv::read_file(err)};
}

}  // namespace app::testing
