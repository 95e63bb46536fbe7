// One case of a golden file, in memory. docs/golden.md gives its layout on disk.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "libref/ball/ball.h"
#include "libverify/cases/case.h"

namespace msverify {

struct GoldenTensor {
  std::string name;
  msconv::DType dtype = msconv::DType::Float32;
  msconv::Sizes shape;

  std::string type_text() const;  // "float16[2,3]"
};

// The graph's own file, or one that it refers to.
struct GoldenPart {
  std::string path;  // Relative to the graph's directory.
  uint64_t size = 0;
  uint64_t checksum = 0;
  msconv::Tensor bytes;
};

struct GoldenInput : GoldenTensor {
  std::string recipe;  // Empty for a given input.
  uint64_t checksum = 0;
  bool has_chosen_size = false;
  bool is_stored = false;
  std::optional<msconv::Tensor> data;
};

// Midpoints and radii as tiles hold them: those of an integer result are 64-bit integers, and all else is float64.
struct StoredBalls {
  msconv::Tensor midpoint;
  msconv::Tensor radius;
};

struct GoldenResult : GoldenTensor {
  size_t index = 0;  // As in out0.npy. Fake outputs keep their numbers, and are not stored.
  NodeRef producer;
  StoredBalls reference;
  std::optional<msconv::Tensor> from_runner;

  msconv::DType midpoint_type() const;
  msconv::Sizes parts_shape() const;  // With a last axis of 2 for a complex result.
};

struct GoldenCase {
  std::string name;
  std::string tool_version;
  std::string runner;  // Empty if the case holds the reference alone.
  std::string runner_software;
  bool is_emulated = false;

  msconv::LoadOptions load;  // With the release filled in.
  std::string judged_chip;   // Whose arithmetic the radii allow for.
  std::string accuracy_name;
  std::string accuracy_text;
  InputOptions generation;
  uint64_t generator_version = kGeneratorVersion;

  std::vector<GoldenPart> parts;  // The graph first.
  std::vector<GoldenInput> inputs;
  std::vector<GoldenResult> results;

  msref::Numerics numerics() const;
  std::string source() const;  // Whose results it stands for, as a report names that.

  // The runner's result, or else the midpoints rounded to the result's type.
  msconv::Tensor values_of(const GoldenResult& result) const;
};

uint64_t checksum_of(const msconv::Tensor& tensor);  // XXH3, 64 bits.
msconv::Tensor map_bytes(const std::string& path);   // A regular file, as uint8.

// The options as the file spells them, in JSON.
std::string shapes_text(const msconv::LoadOptions& load);
std::string dims_text(const msconv::LoadOptions& load);
std::string ranges_text(const InputOptions& generation);

// The reference of each result that is not fake.
std::vector<GoldenResult> compute_reference(const PreparedCase& prepared);

// Hands the balls to `take` tile by tile, in order.
void for_each_tile(const GoldenResult& result, const std::function<void(int64_t, const msref::Tile&)>& take);

}  // namespace msverify
