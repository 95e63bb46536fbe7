#include "libconvert/ge/binding.h"

#include <fmt/core.h>

#include <algorithm>

namespace msconv::ge {
namespace {

bool is_required(const Port& port) { return port.kind == PortKind::Required; }
bool is_dynamic(const Port& port) { return port.kind == PortKind::Dynamic; }

// An optional port keeps its position, so it counts if a required one follows.
size_t least_count(std::span<const Port> ports) {
  const auto last_required = std::find_if(ports.rbegin(), ports.rend(), is_required);
  return static_cast<size_t>(std::count_if(last_required, ports.rend(), [](const Port& p) { return !is_dynamic(p); }));
}

}  // namespace

std::optional<std::vector<Candidates>> bind_by_count(std::span<const Port> ports, size_t count) {
  const auto front = static_cast<size_t>(std::find_if(ports.begin(), ports.end(), is_dynamic) - ports.begin());
  const bool is_bounded = front == ports.size();
  if (count < least_count(ports) || (is_bounded && count > ports.size())) return std::nullopt;

  // Ports after the last dynamic one bind from the end, unless the last of them may have been left out.
  size_t back = 0;
  if (!is_bounded && is_required(ports.back())) {
    back = static_cast<size_t>(std::find_if(ports.rbegin(), ports.rend(), is_dynamic) - ports.rbegin());
  }
  std::vector<Candidates> bound;
  for (size_t i = 0; i < count; ++i) {
    if (i < front) {
      bound.push_back(ports.subspan(i, 1));
    } else if (count - i <= back) {
      bound.push_back(ports.subspan(ports.size() - (count - i), 1));
    } else {
      bound.push_back(ports.subspan(front, ports.size() - back - front));
    }
  }
  return bound;
}

std::optional<std::vector<Candidates>> bind_by_tag(std::span<const Port> ports, const std::vector<std::string>& tags) {
  std::vector<Candidates> bound;
  const auto next_is = [&](std::string_view tag) { return bound.size() < tags.size() && tags[bound.size()] == tag; };
  for (const Port& port : ports) {
    if (is_dynamic(port)) {
      while (next_is(port.name)) bound.emplace_back(&port, 1);
    } else if (next_is("")) {
      bound.emplace_back(&port, 1);
    } else if (is_required(port)) {
      return std::nullopt;
    }
  }
  return bound.size() == tags.size() ? std::optional(bound) : std::nullopt;
}

std::string port_names(std::span<const Port> ports) {
  std::string names;
  for (const Port& port : ports) {
    names += names.empty() ? "" : ", ";
    names += port.kind == PortKind::Optional ? "[" + port.name + "]" : port.name + (is_dynamic(port) ? "..." : "");
  }
  return names;
}

std::string describe_ports(std::span<const Port> ports) {
  if (ports.empty()) return "none";
  const std::string names = port_names(ports);
  const size_t least = least_count(ports);
  if (std::any_of(ports.begin(), ports.end(), is_dynamic)) return fmt::format("{} or more ({})", least, names);
  if (least == ports.size()) return fmt::format("{} ({})", least, names);
  return fmt::format("{} to {} ({})", least, ports.size(), names);
}

}  // namespace msconv::ge
