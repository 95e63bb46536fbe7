// From a graph file to a golden case, and back to a case that can run.
#pragma once

#include <string>
#include <vector>

#include "libverify/golden/golden_case.h"
#include "libverify/runners/child.h"

namespace msverify {

// A name for each graph that does not depend on where it lies: its path under the directory argument that holds it,
// else its file name. Names that would clash take in parent directories, and then a number.
std::vector<std::string> case_names(const std::vector<std::string>& arguments, const std::vector<std::string>& paths);

// A case with today's reference and the runner's results, and what it was computed from.
struct Recording {
  GoldenCase golden;
  PreparedCase prepared;
};

// Each throws InvalidGraph or Error. A null runner leaves the reference alone.
class Recorder {
 public:
  Recording record(const std::string& path, const CaseOptions& options, const Runner* runner, bool stores_inputs);

  // The stored case, on the very inputs that it was recorded with. It is good until the next call.
  PreparedCase restore(const GoldenCase& stored);
  Recording repeat(const GoldenCase& stored, const Runner* runner);

  // Records the stored case anew with these options. `graph_path` is empty or replaces the stored graph. Generated
  // inputs stay the same where they can.
  Recording renew(const GoldenCase& stored, const CaseOptions& options, const std::string& graph_path,
                  const Runner* runner);

  // The message of the exception in flight, without the path of any unpacked copy.
  std::string current_error() const;

 private:
  std::string unpack(const GoldenCase& stored);
  Recording prepare(const std::string& path, const CaseOptions& options, const Runner* runner,
                    const GoldenCase* earlier);

  Child scratch_{ChildSetup{}};  // Never started: readers need files, and its directory goes even if we are killed.
  std::string unpacked_;
};

// The options that a case was recorded with.
CaseOptions options_of(const GoldenCase& stored);

}  // namespace msverify
