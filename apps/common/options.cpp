#include "apps/common/options.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>
#include <limits>

#include "apps/common/graph_files.h"
#include "apps/common/terminal.h"
#include "libconvert/ge/catalog.h"
#include "libconvert/support/files.h"
#include "libconvert/support/text.h"
#include "libconvert/tensor/memory.h"

namespace app {
namespace {

using msconv::Error;

template <typename T>
bool parse_whole(std::string_view text, T& value) {
  const auto [stop, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  return error == std::errc() && stop == text.data() + text.size();
}

int64_t parse_size(std::string_view text) {
  return static_cast<int64_t>(parse_count(text, 0, std::numeric_limits<int64_t>::max()));
}

// No sizes at all are a scalar's shape.
msconv::Sizes parse_sizes(std::string_view text) {
  msconv::Sizes sizes;
  for (size_t start = 0; !text.empty() && start <= text.size();) {
    const size_t end = std::min(text.find(',', start), text.size());
    sizes.push_back(parse_size(text.substr(start, end - start)));
    start = end + 1;
  }
  return sizes;
}

uint64_t parse_bytes(const std::string& text) {
  const size_t digits = std::min(text.find_first_not_of("0123456789."), text.size());
  std::string unit = msconv::upper_case(text.substr(digits));

  double scale = 1;
  for (const std::string prefix : {"", "K", "M", "G", "T"}) {
    double amount = 0;
    const bool is_this_unit = unit == prefix || unit == prefix + "B" || unit == prefix + "IB";
    if (is_this_unit && parse_whole(text.substr(0, digits), amount) && amount * scale >= 1 && amount * scale < 0x1p63) {
      return static_cast<uint64_t>(amount * scale);
    }
    scale *= 1024;
  }
  throw Error(fmt::format("'{}' is not a size such as 512M or 1.5G", text));
}

template <typename Map>
void insert_once(Map& map, const std::string& name, typename Map::mapped_type value) {
  if (!map.emplace(name, std::move(value)).second) throw Error(fmt::format("'{}' is given twice", name));
}

std::string ge_version_help(std::string_view whose) {
  return fmt::format("Graph Engine release of {}, for named type sets (default: the newest)", whose);
}

// The two flags may come in either order, so each reads the headers named so far.
void add_ge_options(Arguments& arguments, msconv::LoadOptions& options) {
  struct Headers {
    std::vector<std::string> paths;
    std::string version;
  };
  const auto headers = std::make_shared<Headers>();
  const auto read = [headers, &options] {
    const msconv::ge::Release& release = msconv::ge::find_release(headers->version);
    if (headers->paths.empty()) return;
    options.ge_ops = std::make_shared<msconv::ge::Catalog>(headers->paths, release);
    options.ge_ops->require_no_errors();
  };
  const auto add_path = [headers, read](const std::string& path) {
    headers->paths.push_back(path);
    read();
  };
  const auto set_version = [headers, read](const std::string& version) {
    headers->version = version;
    read();
  };
  arguments.option("--ge-ops", "DIR", "GE headers, or one header, whose definitions ge.* nodes must fit", add_path)
      .repeatable();
  arguments.option("--ge-version", "V", ge_version_help("those headers"), set_version);
}

}  // namespace

void add_load_options(Arguments& arguments, msconv::LoadOptions& options) {
  arguments.option("--ms-version", "V", "MindSpore release whose rules apply (default: the file's, else the newest)",
                   [&options](const std::string& version) {
                     msconv::find_release(version);
                     options.ms_version = version;
                   });
  arguments.option("--target", "CHIP", "Chip whose limits apply, such as ascend910b (default: the file's, else none)",
                   [&options](const std::string& chip) {
                     msconv::find_chip(chip);
                     options.chip = chip;
                   });
  const auto add_shape = [&options](const std::string& text) {
    const auto [name, sizes] = split_assignment(text, "NAME=1,3,224,224");
    insert_once(options.shapes, name, parse_sizes(sizes));
  };
  arguments.option("--shape", "NAME=SIZES", "Fix a dynamic input's shape, as in x=1,3,224,224", add_shape).repeatable();
  const auto add_dim = [&options](const std::string& text) {
    const auto [name, size] = split_assignment(text, "NAME=8");
    insert_once(options.dims, name, parse_size(size));
  };
  arguments.option("--dim", "NAME=SIZE", "Fix a dynamic dimension, as in N=8", add_dim).repeatable();
  add_ge_options(arguments, options);
}

void add_ge_version_option(Arguments& arguments, std::string name, std::string_view whose,
                           const msconv::ge::Release*& release) {
  arguments.option(std::move(name), "V", ge_version_help(whose),
                   [&release](const std::string& version) { release = &msconv::ge::find_release(version); });
}

void add_memory_option(Arguments& arguments) {
  arguments.option("--max-memory", "SIZE", "Most memory for tensors, as in 8G (default: the machine's)",
                   [](const std::string& text) { msconv::set_memory_limit(parse_bytes(text)); });
}

void add_threads_option(Arguments& arguments, int& threads) {
  arguments.option("--threads", "N", "Most threads to use (default: one for each core)",
                   [&threads](const std::string& text) { threads = static_cast<int>(parse_count(text, 1, 1024)); });
}

void JsonOutput::declare(Arguments& arguments) {
  arguments.option("--json", "PATH", "Write the whole result as JSON; - is stdout and silences the text",
                   [this](const std::string& path) {
                     path_ = path;
                     if (!silences_text()) refuse_to_replace_graph(path);
                   });
}

void JsonOutput::write(const msconv::Json& report) const {
  if (!is_wanted()) return;
  const std::string text = msconv::to_text(report, 2) + "\n";
  if (silences_text()) {
    print_verbatim(text);
  } else {
    msconv::write_file(path_, {text});
  }
}

uint64_t parse_count(std::string_view text, uint64_t lowest, uint64_t highest) {
  uint64_t value = 0;
  if (parse_whole(text, value) && value >= lowest && value <= highest) return value;
  throw Error(fmt::format("'{}' is not a whole number from {} to {}", text, lowest, highest));
}

double parse_finite(std::string_view text) {
  double value = 0;
  if (parse_whole(text, value) && std::isfinite(value)) return value;
  throw Error(fmt::format("'{}' is not a finite number", text));
}

std::pair<std::string, std::string> split_assignment(const std::string& text, std::string_view form) {
  const size_t equals = text.rfind('=');
  if (equals == 0 || equals == std::string::npos) throw Error(fmt::format("'{}' is not of the form {}", text, form));
  return {text.substr(0, equals), text.substr(equals + 1)};
}

}  // namespace app
