#include "apps/common/terminal.h"

#include <fmt/core.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>

#include "libconvert/support/error.h"

namespace app {
namespace {

bool progress_is_showing = false;
int output_error = 0;

std::string_view environment(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

bool is_capable_terminal(int descriptor) { return isatty(descriptor) != 0 && environment("TERM") != "dumb"; }

std::string spell_out_controls(std::string_view text, std::string_view kept) {
  std::string safe;
  safe.reserve(text.size());
  for (size_t i = 0; i < text.size(); ++i) {
    const auto byte = static_cast<unsigned char>(text[i]);
    const auto next = static_cast<unsigned char>(i + 1 < text.size() ? text[i + 1] : '\0');
    if (byte == 0xc2 && next >= 0x80 && next <= 0x9f) {  // The second block of controls, in UTF-8.
      safe += fmt::format("\\u{:04x}", next);
      ++i;
    } else if ((byte < 0x20 || byte == 0x7f) && kept.find(text[i]) == std::string_view::npos) {
      safe += fmt::format("\\x{:02x}", byte);
    } else {
      safe += text[i];
    }
  }
  return safe;
}

void erase_progress() {
  if (progress_is_showing) std::fputs("\r\x1b[K", stderr);
  progress_is_showing = false;
}

void flush_stdout() {
  if (std::fflush(stdout) != 0) output_error = errno;
}

}  // namespace

void print(std::string_view text, Colour colour) {
  static const bool use_colour = is_capable_terminal(STDOUT_FILENO) && environment("NO_COLOR").empty();
  constexpr std::array<const char*, 5> kCodes{"0", "1", "1;31", "1;32", "1;33"};  // In the order of Colour.
  std::string safe = spell_out_controls(text, "\n\t");
  if (use_colour && colour != Colour::Plain) {
    safe = fmt::format("\x1b[{}m{}\x1b[0m", kCodes[static_cast<size_t>(colour)], safe);
  }
  print_verbatim(safe);
}

void print_verbatim(std::string_view text) {
  erase_progress();
  if (!text.empty() && std::fwrite(text.data(), 1, text.size(), stdout) != text.size()) output_error = errno;
}

void log_line(std::string_view text) {
  erase_progress();
  flush_stdout();
  std::string line = spell_out_controls(text, "\n\t");
  if (!line.ends_with('\n')) line += '\n';
  std::fputs(line.c_str(), stderr);
}

void show_progress(std::string_view text) {
  static const bool on_terminal = is_capable_terminal(STDERR_FILENO);
  if (!on_terminal) return;
  // A line that wrapped could not be erased.
  winsize window{};
  const size_t columns = ioctl(STDERR_FILENO, TIOCGWINSZ, &window) == 0 && window.ws_col > 0 ? window.ws_col : 80;
  flush_stdout();
  std::fprintf(stderr, "\r\x1b[K%s", spell_out_controls(text, "").substr(0, columns - 1).c_str());
  progress_is_showing = true;
}

void finish_output() {
  erase_progress();
  flush_stdout();
  if (output_error != 0) throw msconv::Error(fmt::format("cannot write to stdout: {}", std::strerror(output_error)));
}

}  // namespace app
