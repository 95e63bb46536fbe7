// Which port each of a node's tensors belongs to.
#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "libconvert/ge/definition.h"

namespace msconv::ge {

// One port; several where the count of tensors cannot tell dynamic and optional ports apart.
using Candidates = std::span<const Port>;

// Tensors bind by position. Nothing if the ports cannot take `count` of them.
std::optional<std::vector<Candidates>> bind_by_count(std::span<const Port> ports, size_t count);

// `tags` has, for each tensor, the name of its dynamic port or "". Nothing if they do not follow the ports' order.
std::optional<std::vector<Candidates>> bind_by_tag(std::span<const Port> ports, const std::vector<std::string>& tags);

std::string port_names(std::span<const Port> ports);      // "x..., filter, [bias]"
std::string describe_ports(std::span<const Port> ports);  // "2 to 3 (x, filter, [bias])"

}  // namespace msconv::ge
