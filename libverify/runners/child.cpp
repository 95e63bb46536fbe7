#include "libverify/runners/child.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <optional>
#include <utility>

namespace msverify {
namespace {

namespace fs = std::filesystem;
using msconv::Error;

constexpr size_t kKeptOutputBytes = 2000;
constexpr size_t kShownOutputLines = 8;
constexpr size_t kLongestReply = size_t{16} << 20;
constexpr double kSecondsToLeave = 5;

class Descriptor {
 public:
  explicit Descriptor(int number = -1) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor() {
    if (is_open()) close(number_);
  }

  int number() const { return number_; }
  bool is_open() const { return number_ >= 0; }

 private:
  int number_;
};

// Two joined ends. Theirs is numbered above all that a child is given, so that handing it over replaces no other.
struct Link {
  Descriptor ours;
  Descriptor theirs;
};

Link link_from(int status, const std::array<int, 2>& ends) {
  if (status != 0) throw Error(fmt::format("cannot connect to a child process: {}", std::strerror(errno)));
  const Descriptor low(ends[1]);
  return {Descriptor(ends[0]), Descriptor(fcntl(low.number(), F_DUPFD_CLOEXEC, kChildChannel + 1))};
}

Link make_socket() {
  std::array<int, 2> ends{};
  return link_from(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()), ends);
}

// A script can open a pipe as /dev/stderr, but not a socket.
Link make_pipe() {
  std::array<int, 2> ends{};
  return link_from(pipe2(ends.data(), O_CLOEXEC), ends);
}

class Deadline {
 public:
  explicit Deadline(double seconds) : seconds_(seconds) {}

  bool has_passed() const {
    return seconds_ > 0 && std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count() > seconds_;
  }

 private:
  double seconds_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

std::vector<std::string> environment_with(const std::vector<std::string>& settings) {
  std::vector<std::string> all = settings;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view name(*entry, std::strcspn(*entry, "=") + 1);
    const auto replaces = [&](const std::string& setting) { return setting.starts_with(name); };
    if (std::none_of(settings.begin(), settings.end(), replaces)) all.emplace_back(*entry);
  }
  return all;
}

std::vector<char*> pointers_to(std::vector<std::string>& texts) {
  std::vector<char*> pointers(texts.size() + 1);
  std::transform(texts.begin(), texts.end(), pointers.begin(), [](std::string& text) { return text.data(); });
  return pointers;
}

struct Launch {
  std::string name;
  std::vector<std::string> words;
  std::vector<std::string> environment;
  std::string directory;  // Empty for ours.
  int output = -1;        // Negative to discard it.
  int channel = -1;
};

// The process leads a new group.
pid_t spawn(Launch launch) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDWR, 0);
  for (const int stream : {STDOUT_FILENO, STDERR_FILENO}) {
    posix_spawn_file_actions_adddup2(&actions, launch.output < 0 ? STDIN_FILENO : launch.output, stream);
  }
  posix_spawn_file_actions_adddup2(&actions, launch.channel, kChildChannel);
  const std::string program = launch.words.at(0);
  if (!launch.directory.empty()) {
    posix_spawn_file_actions_addchdir_np(&actions, launch.directory.c_str());
    if (program.find('/') != std::string::npos) launch.words[0] = fs::absolute(program).string();
  }

  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t signals;
  sigfillset(&signals);
  posix_spawnattr_setsigdefault(&attributes, &signals);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGDEF);

  std::vector<std::string> environment = environment_with(launch.environment);
  pid_t pid = 0;
  const int error = posix_spawnp(&pid, launch.words[0].c_str(), &actions, &attributes, pointers_to(launch.words).data(),
                                 pointers_to(environment).data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) throw ChildError(fmt::format("{} cannot start '{}': {}", launch.name, program, std::strerror(error)));
  return pid;
}

void reap(pid_t pid) {
  while (waitpid(pid, nullptr, 0) < 0 && errno == EINTR) {
  }
}

bool has_succeeded(const siginfo_t& end) { return end.si_code == CLD_EXITED && end.si_status == 0; }

std::string describe(const siginfo_t& end) {
  if (end.si_code == CLD_EXITED) return fmt::format("exited with status {}", end.si_status);
  return fmt::format("was ended by signal {} ({})", end.si_status, strsignal(end.si_status));
}

std::string overran(double seconds) {
  return fmt::format("timed out after {} s and was stopped; --timeout gives it longer", seconds);
}

}  // namespace

// Owns the private directory. No code of ours runs after SIGKILL, so a second process waits for its channel to close,
// which any end of ours brings about, and then cleans up.
class Child::Guard {
 public:
  Guard() {
    const char* configured = std::getenv("TMPDIR");
    const std::string parent = configured != nullptr && *configured != '\0' ? configured : "/tmp";
    directory_ = (fs::absolute(parent) / "msverify-XXXXXX").string();
    Link link = make_socket();
    if (mkdtemp(directory_.data()) == nullptr) {
      throw Error(fmt::format("{}: cannot create a temporary directory: {}", parent, std::strerror(errno)));
    }
    constexpr const char* kScript =
        "trap '' HUP INT TERM; group=; while read -r line <&3; do group=$line; done;"
        "[ -z \"$group\" ] || kill -s KILL -- \"-$group\";"
        "command -p rm -rf -- \"$1\" || { command -p chmod -R u+rwx -- \"$1\"; command -p rm -rf -- \"$1\"; }";
    try {
      pid_ = spawn({"the clean-up", {"/bin/sh", "-c", kScript, "sh", directory_}, {}, "/", -1, link.theirs.number()});
    } catch (const Error&) {
      rmdir(directory_.c_str());
      throw;
    }
    channel_ = std::move(link.ours);
  }
  Guard(const Guard&) = delete;
  Guard& operator=(const Guard&) = delete;
  ~Guard() {
    channel_ = Descriptor();
    reap(pid_);
  }

  const std::string& directory() const { return directory_; }

  void watch(pid_t group) const { tell(std::to_string(group) + "\n"); }
  void forget() const { tell("\n"); }

 private:
  void tell(std::string_view line) const { send(channel_.number(), line.data(), line.size(), MSG_NOSIGNAL); }

  std::string directory_;
  Descriptor channel_;
  pid_t pid_ = 0;
};

class Child::Process {
 public:
  Process(Launch launch, const Guard& guard, std::string& output) : guard_(guard), output_(output) {
    Link channel = make_socket();
    Link printed = make_pipe();
    launch.channel = channel.theirs.number();
    launch.output = printed.theirs.number();
    pid_ = spawn(std::move(launch));
    guard_.watch(pid_);
    channel_ = std::move(channel.ours);
    printed_ = std::move(printed.ours);
  }
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  // The leader is reaped last: until then its number cannot pass to another group.
  ~Process() {
    kill(-pid_, SIGKILL);
    kill(pid_, SIGKILL);
    guard_.forget();
    reap(pid_);
  }

  void send_line(std::string_view line) {
    unsent_.append(line).push_back('\n');
    exchange(0);
  }
  void close_channel() { channel_ = Descriptor(); }
  bool is_flooding() const { return received_.size() > kLongestReply; }

  std::optional<std::string> take_line() {
    const size_t end = received_.find('\n');
    if (end == std::string::npos) return std::nullopt;
    std::string line = received_.substr(0, end);
    received_.erase(0, end + 1);
    return line;
  }

  // Waits a moment and moves what is ready. Once the process has ended and its last words are in, says how it ended.
  // Its own children may hold the channel open, so the end is asked for and not awaited there.
  std::optional<siginfo_t> step() {
    siginfo_t end{};
    waitid(P_PID, static_cast<id_t>(pid_), &end, WEXITED | WNOHANG | WNOWAIT);
    if (end.si_pid == 0) {
      exchange(printed_.is_open() ? 50 : 1);
      return std::nullopt;
    }
    kill(-pid_, SIGKILL);
    for (int reads = 0; reads < 64 && exchange(0); ++reads) {
    }
    return end;
  }

  std::optional<siginfo_t> wait(const Deadline& deadline) {
    std::optional<siginfo_t> end;
    while (!end && !deadline.has_passed()) end = step();
    return end;
  }

 private:
  bool exchange(int milliseconds) {
    const auto wanted = static_cast<short>(unsent_.empty() ? POLLIN : POLLIN | POLLOUT);
    std::array<pollfd, 2> ready{{{channel_.number(), wanted, 0}, {printed_.number(), POLLIN, 0}}};
    if (poll(ready.data(), ready.size(), milliseconds) <= 0) return false;
    if ((ready[0].revents & POLLOUT) != 0) {
      const ssize_t sent = send(channel_.number(), unsent_.data(), unsent_.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
      if (sent > 0) unsent_.erase(0, static_cast<size_t>(sent));
    }
    if ((ready[0].revents & ~POLLOUT) != 0) receive(channel_, received_);
    if (ready[1].revents != 0) receive(printed_, output_);
    if (output_.size() > kKeptOutputBytes) output_.erase(0, output_.size() - kKeptOutputBytes);
    return true;
  }

  static void receive(Descriptor& source, std::string& text) {
    std::array<char, 65536> buffer;
    const ssize_t count = read(source.number(), buffer.data(), buffer.size());
    if (count > 0) {
      text.append(buffer.data(), static_cast<size_t>(count));
    } else if (count == 0 || errno != EINTR) {
      source = Descriptor();
    }
  }

  const Guard& guard_;
  std::string& output_;
  pid_t pid_ = 0;
  Descriptor channel_;
  Descriptor printed_;
  std::string unsent_;
  std::string received_;
};

Child::Child(ChildSetup setup) : setup_(std::move(setup)) {}

Child::~Child() { stop(); }

const std::string& Child::directory() {
  if (!guard_) guard_ = std::make_unique<Guard>();
  return guard_->directory();
}

std::string Child::fresh_directory(std::string_view name) {
  const fs::path path = fs::path(directory()) / name;
  std::error_code error;
  fs::remove_all(path, error);
  if (!error) fs::create_directories(path, error);
  if (error) throw Error(fmt::format("{}: cannot make it an empty directory: {}", path.string(), error.message()));
  return path.string();
}

void Child::start(const std::vector<std::string>& arguments) {
  Launch launch{setup_.name, setup_.words, setup_.environment, directory()};
  launch.words.insert(launch.words.end(), arguments.begin(), arguments.end());
  if (setup_.works_in_directory) {
    launch.environment.insert(launch.environment.end(), {"TMPDIR=" + directory(), "PWD=" + directory()});
  } else {
    launch.directory.clear();
  }
  process_ = std::make_unique<Process>(std::move(launch), *guard_, output_);
}

void Child::fail(const std::string& cause) {
  process_.reset();
  throw ChildError(setup_.name + " " + cause + last_output());
}

std::string Child::request(std::string_view line, double least_seconds) {
  post(line);
  return reply(least_seconds);
}

void Child::post(std::string_view line) {
  output_.clear();
  if (!process_) start({});
  process_->send_line(line);
}

std::string Child::reply(double least_seconds) {
  const double seconds = setup_.timeout_seconds > 0 ? std::max(setup_.timeout_seconds, least_seconds) : 0;
  const Deadline deadline(seconds);
  while (true) {
    const std::optional<siginfo_t> end = process_->step();
    if (std::optional<std::string> reply = process_->take_line()) {
      if (end) process_.reset();
      return std::move(*reply);
    }
    if (end) fail(describe(*end) + " before it replied");
    if (process_->is_flooding()) fail("sent a reply that does not end");
    if (deadline.has_passed()) fail(overran(seconds));
  }
}

void Child::run(const std::vector<std::string>& arguments) {
  stop();
  output_.clear();
  start(arguments);
  process_->close_channel();
  const std::optional<siginfo_t> end = process_->wait(Deadline(setup_.timeout_seconds));
  if (!end) fail(overran(setup_.timeout_seconds));
  if (!has_succeeded(*end)) fail(describe(*end));
  process_.reset();
}

void Child::stop() {
  if (!process_) return;
  process_->close_channel();
  process_->wait(Deadline(kSecondsToLeave));
  process_.reset();
}

bool Child::is_running() const { return process_ != nullptr; }

std::string Child::last_output() const {
  std::vector<std::string_view> lines;
  for (std::string_view rest = output_; !rest.empty();) {
    const std::string_view line = rest.substr(0, rest.find_first_of("\r\n"));
    if (line.find_first_not_of(" \t") != std::string_view::npos) lines.push_back(line);
    rest.remove_prefix(std::min(line.size() + 1, rest.size()));
  }
  std::string text;
  for (size_t i = lines.size() - std::min(lines.size(), kShownOutputLines); i < lines.size(); ++i) {
    text.append("\n  | ").append(lines[i]);
  }
  return text;
}

std::string own_executable() {
  std::error_code error;
  const fs::path path = fs::read_symlink("/proc/self/exe", error);
  if (error) throw Error("/proc/self/exe: " + error.message());
  return path.string();
}

}  // namespace msverify
