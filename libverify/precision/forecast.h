// What running a graph in a narrow float type would do, node by node. No device is involved.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "libverify/cases/case.h"

namespace msverify::precision {

enum class Kind { Overflow, Underflow, Accuracy, NotCompared };
enum class Place { Weight, Operand, Step, Result };

struct Hazard {
  Kind kind = Kind::Accuracy;
  Place place = Place::Result;
  std::optional<double> value;  // The exact value that the type cannot hold.
  std::string message;
  bool is_flag = true;  // Otherwise it is only a note.
};

struct NodeForecast {
  NodeRef node;
  bool is_narrowed = false;
  double error = 0;  // See scaled_error(). Of this node alone, on exact inputs.
  std::vector<Hazard> hazards;

  bool is_flagged() const;
};

// The errors of one of the graph's results; infinite if the narrowed graph could not run.
struct OutputForecast {
  std::string name;
  double all_narrowed = 0;
  double flagged_kept = 0;
};

struct ForecastOptions {
  msconv::DType narrow = msconv::DType::Float16;
  std::optional<double> tolerance;  // Empty: 20 units in the last place of the narrow type.
};

struct Forecast {
  CaseSetting setting;
  msconv::DType narrow = msconv::DType::Float16;
  double tolerance = 0;
  bool saturates = false;
  std::vector<NodeForecast> nodes;  // In execution order.
  std::vector<OutputForecast> outputs;

  std::vector<const NodeForecast*> flagged() const;
};

// Throws InvalidGraph, or Error, as for a chip that lacks the type.
Forecast forecast_precision(const std::string& path, const CaseOptions& case_options, const ForecastOptions& options);

}  // namespace msverify::precision
