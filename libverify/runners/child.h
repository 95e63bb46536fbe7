// Frameworks and devices run in a child process, so that their crash or hang is a result and not our end.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "libconvert/support/error.h"

namespace msverify {

// A socket on which the child reads requests and writes replies, a line each. Whatever it prints on stdout or stderr is
// only kept for messages, and its stdin is empty.
inline constexpr int kChildChannel = 3;

struct ChildSetup {
  std::string name;                      // Begins each message, as in "the runner mindspore".
  std::vector<std::string> words;        // The program, which is looked up in PATH, and its arguments. No shell.
  std::vector<std::string> environment;  // NAME=VALUE, laid over ours.
  double timeout_seconds = 0;            // For each request or run; 0 is no limit.
  bool works_in_directory = true;        // Its working directory and TMPDIR are the private one, and not ours.
};

// The child could not start, died or overran its time. The message has the cause and the last lines that it printed.
class ChildError : public msconv::Error {
 public:
  using msconv::Error::Error;
};

// A case went wrong in a process that had run other cases, so it may go well in a fresh one.
class UsedProcessError : public msconv::Error {
 public:
  using msconv::Error::Error;
};

// A program in a process group of its own, with a private directory. Both go when this object does, and also when we
// are killed. Use it from the main thread, since a child inherits the CPUs that its starting thread may use.
class Child {
 public:
  explicit Child(ChildSetup setup);  // Starts nothing yet.
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child();

  const std::string& directory();  // Absolute. It outlasts restarts.

  // An empty directory inside it. What the last one of that name held is removed, so that no file can be stale.
  std::string fresh_directory(std::string_view name);

  // Sends a line and returns the reply, both without their newline. Starts the program if it is not running, so the
  // request after a ChildError goes to a new process. `least_seconds` lengthens a shorter time-out.
  std::string request(std::string_view line, double least_seconds = 0);

  // The same in two halves, between which the program works alone. The time-out counts from the second.
  void post(std::string_view line);
  std::string reply(double least_seconds = 0);

  // Runs the program once, with these arguments added. Throws ChildError unless it exits with status 0.
  void run(const std::vector<std::string>& arguments);

  // Closes the channel, gives the program a moment to leave by itself, and kills its group.
  void stop();

  bool is_running() const;

  // The last lines printed during the latest request or run, each indented after a newline; or empty.
  std::string last_output() const;

 private:
  class Process;
  class Guard;

  void start(const std::vector<std::string>& arguments);
  [[noreturn]] void fail(const std::string& cause);

  ChildSetup setup_;
  std::unique_ptr<Guard> guard_;
  std::unique_ptr<Process> process_;
  std::string output_;
};

std::string own_executable();  // The absolute path of the running program.

}  // namespace msverify
