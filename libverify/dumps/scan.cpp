#include "libverify/dumps/scan.h"

#include <fmt/core.h>

#include <cmath>

#include "libconvert/support/text.h"
#include "libverify/dumps/listing.h"
#include "libverify/dumps/metrics.h"
#include "libverify/dumps/records.h"

namespace msverify {
namespace {

using msconv::Json;

// What is not finite in a tensor: empty text if all is, and nothing if that is not known.
using Finding = std::optional<std::string>;

Finding from_statistics(const DumpStatistics& s) {
  if (s.nan_count.value_or(0) > 0 || s.infinity_count.value_or(0) > 0) {
    return fmt::format("has {} NaN and {} infinite elements", s.nan_count.value_or(0), s.infinity_count.value_or(0));
  }
  if (s.nan_count && s.infinity_count) return "";
  if (s.max && !std::isfinite(*s.max)) return fmt::format("has the largest value {}", *s.max);
  if (s.min && !std::isfinite(*s.min)) return fmt::format("has the smallest value {}", *s.min);
  // Some devices leave NaN out of the extremes. A sum can overflow, but its squares cannot make a NaN.
  if (s.norm && std::isnan(*s.norm)) return "has the norm nan";
  return (s.max && s.min) || (s.norm && std::isfinite(*s.norm)) ? Finding("") : std::nullopt;
}

Finding inspect(const DumpTensor& tensor) {
  if (tensor.setting) {
    const double value = figure_of(*tensor.setting).value_or(0);
    return std::isfinite(value) ? "" : fmt::format("is {}", value);
  }
  if (!tensor.problem.empty() && !tensor.is_unsupported) return std::nullopt;
  if (tensor.dtype && !is_float(msconv::part_type(*tensor.dtype))) return "";
  if (tensor.shape && msconv::element_count(*tensor.shape) == 0) return "";
  if (!tensor.has_elements() || !tensor.dtype) return from_statistics(tensor.statistics);
  const msconv::Tensor elements = tensor.load();
  const TensorSummary summary = summarise({elements, tensor.is_mapped});
  if (summary.nans == 0 && summary.infinities == 0) return "";
  return fmt::format("has {} NaN and {} infinite elements of {}", summary.nans, summary.infinities,
                     elements.parts().size());
}

std::string title_of(const NonFinite& found) {
  return found.op == nullptr ? found.tensor->name
                             : fmt::format("{} of {}", found.tensor->label, found.op->shown_name());
}

class Scanner {
 public:
  Scanner(const Dump& dump, std::optional<msconv::DType> raw_dtype) : raw_dtype_(raw_dtype) {
    scan_.dump = &dump;
    scan_.unreadable = dump.unreadable;
    is_damaged_ = !dump.unreadable.empty();
  }

  DumpScan run() {
    scan_.given = look_at(scan_.dump->parameters, nullptr).found;
    for (const DumpOperator& op : scan_.dump->operators) {
      const Seen inputs = look_at(op.inputs, &op);
      const Seen outputs = look_at(op.outputs, &op);
      // Once such elements are about, a nameless input may be one of them again.
      const bool is_first = !has_spread_ && scan_.given.empty();
      for (const NonFinite& input : inputs.found) {
        const bool is_weight = input.tensor->label.starts_with("parameters.");
        if (is_first || is_weight || input.tensor->setting) scan_.given.push_back(input);
      }
      if (outputs.found.empty()) continue;
      // A cell repeats the results of the calls within it, and a backward call reads those of the forward pass.
      if (!inputs.found.empty() || (has_spread_ && (op.is_cell || op.is_backward))) {
        ++scan_.inheriting;
      } else {
        (inputs.has_unknown || op.inputs.empty() ? scan_.unexplained : scan_.made).push_back(outputs.found.front());
      }
      has_spread_ = true;
    }
    if (is_damaged_) {
      scan_.verdict = Verdict::Error;
    } else if (has_spread_ || !scan_.given.empty()) {
      scan_.verdict = Verdict::Fail;
    } else if (!scan_.not_scanned.empty() || scan_.scanned == 0) {
      scan_.verdict = Verdict::Undecided;
    }
    return std::move(scan_);
  }

 private:
  struct Seen {
    std::vector<NonFinite> found;
    bool has_unknown = false;
  };

  Finding look_at(DumpTensor tensor) {
    if (tensor.is_raw && raw_dtype_) attach_raw(tensor, tensor.file, raw_dtype_);
    Finding finding;
    try {
      finding = inspect(tensor);
    } catch (const msconv::Error& error) {
      tensor.problem = error.what();
    }
    if (!tensor.problem.empty()) {
      scan_.unreadable.push_back(tensor.problem);
      is_damaged_ = is_damaged_ || !tensor.is_unsupported;
    }
    return finding;
  }

  Seen look_at(const std::vector<DumpTensor>& tensors, const DumpOperator* op) {
    Seen seen;
    for (const DumpTensor& tensor : tensors) {
      if (scan_.dump->kind == DumpKind::AllTensors && !tensor.shape)
        continue;  // A weight, of which it has the name alone.
      const Finding finding = look_at(tensor);
      if (!finding) {
        seen.has_unknown = true;
        const char* reason =
            tensor.is_raw && !raw_dtype_ ? "a raw file needs --dtype" : "no elements or extremes can be read";
        scan_.not_scanned.push_back(fmt::format("{}: {}", title_of(NonFinite{op, &tensor}), reason));
        continue;
      }
      ++scan_.scanned;
      if (!finding->empty()) seen.found.push_back({op, &tensor, *finding});
    }
    return seen;
  }

  std::optional<msconv::DType> raw_dtype_;
  DumpScan scan_;
  bool has_spread_ = false;  // Some operator has written such an element.
  bool is_damaged_ = false;
};

std::string headline(const DumpScan& scan) {
  if (!scan.made.empty()) {
    return fmt::format("{} is the first to make NaN or infinity from finite inputs", scan.made[0].op->shown_name());
  }
  if (!scan.given.empty()) return fmt::format("{} was NaN or infinite already", title_of(scan.given[0]));
  if (!scan.unexplained.empty()) return fmt::format("NaN or infinity first shows in {}", title_of(scan.unexplained[0]));
  return fmt::format("no NaN or infinity in {}", msconv::counted(scan.scanned, "tensor"));
}

Json findings_json(const std::vector<NonFinite>& findings) {
  Json::Array list;
  for (const NonFinite& found : findings) {
    Json json = found.op != nullptr ? node_json(*found.op)
                                    : Json(Json::Object{{"name", found.tensor->name}, {"op", "Parameter"}});
    json.set("tensor", found.tensor->name.empty() ? found.tensor->label : found.tensor->name);
    json.set("remark", found.remark);
    list.push_back(std::move(json));
  }
  return list;
}

}  // namespace

DumpScan scan_dump(const Dump& dump, std::optional<msconv::DType> raw_dtype) { return Scanner(dump, raw_dtype).run(); }

Lines dump_scan_text(const DumpScan& scan, bool verbose) {
  Lines lines{{fmt::format("{}: {}", scan.dump->path, headline(scan)), scan.verdict}};
  const auto list = [&](const std::string& heading, const std::vector<NonFinite>& findings) {
    std::vector<std::string> items;
    items.reserve(findings.size());
    for (const NonFinite& found : findings) items.push_back(fmt::format("{} {}", title_of(found), found.remark));
    add_listing(lines, heading, items, verbose);
  };
  list("made from finite inputs", scan.made);
  list("inputs and weights that were so already", scan.given);
  list("outputs whose inputs could not be scanned", scan.unexplained);
  add_listing(lines, "tensors not scanned", scan.not_scanned, verbose);
  add_listing(lines, "unreadable", scan.unreadable, verbose);
  lines.push_back({""});
  lines.push_back({fmt::format("operators   {}, of which {} inherit NaN or infinity", scan.dump->operators.size(),
                               scan.inheriting)});
  lines.push_back({fmt::format("tensors     {} scanned, {} not", scan.scanned, scan.not_scanned.size())});
  return lines;
}

Json dump_scan_json(const DumpScan& scan) {
  return Json::Object{{"verdict", verdict_name(scan.verdict)},
                      {"dump", dump_json(*scan.dump)},
                      {"failing_nodes", findings_json(scan.made)},
                      {"non_finite_inputs", findings_json(scan.given)},
                      {"unexplained", findings_json(scan.unexplained)},
                      {"inheriting", uint64_t{scan.inheriting}},
                      {"scanned", uint64_t{scan.scanned}},
                      {"not_scanned", json_list(scan.not_scanned)},
                      {"unreadable", json_list(scan.unreadable)}};
}

}  // namespace msverify
