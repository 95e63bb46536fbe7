#include "libverify/dumps/msprobe_table.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "libconvert/ir/diagnostic.h"
#include "libverify/dumps/records.h"

namespace msverify {
namespace {

using msconv::Json;
using Cells = std::vector<std::string>;

constexpr std::string_view kHeadings =
    "NPU Name,Bench Name,NPU Dtype,Bench Dtype,NPU Tensor Shape,Bench Tensor Shape,NPU Requires_grad,"
    "Bench Requires_grad,Cosine,EucDist,MaxAbsErr,MaxRelativeErr,One Thousandth Err Ratio,Five Thousandths Err Ratio,"
    "NPU max,NPU min,NPU mean,NPU l2norm,Bench max,Bench min,Bench mean,Bench l2norm,Requires_grad Consistent,Result,"
    "Err_message,NPU_Stack_Info,Data_name\n";
constexpr const char* kAbsent = "N/A";
constexpr const char* kUnsupported = "unsupported";
constexpr size_t kMetricColumns = 6;

std::string python_float(double value) {
  if (std::isnan(value)) return "nan";
  const std::string text = fmt::format("{}", value);
  return text.find_first_of(".en") == std::string::npos ? text + ".0" : text;
}

std::string rounded(double value, int decimals = 12) {
  return python_float(figure_of(fmt::format("{:.{}f}", value, decimals)).value_or(value));
}

std::string python_string(std::string_view text) {
  const bool has_only_single = text.find('\'') != std::string_view::npos && text.find('"') == std::string_view::npos;
  const char quote = has_only_single ? '"' : '\'';
  std::string result(1, quote);
  for (const char c : text) {
    if (c == quote || c == '\\' || c == '\n') result += '\\';
    result += c == '\n' ? 'n' : c;
  }
  return result + quote;
}

std::string python_list(const Cells& items, bool are_strings = true) {
  std::string text = "[";
  for (const std::string& item : items)
    text.append(text.size() > 1 ? ", " : "").append(are_strings ? python_string(item) : item);
  return text + "]";
}

std::string csv_cell(const std::string& raw) {
  std::string text = msconv::printable(raw);
  // A spreadsheet would run such a cell as a formula.
  if (text.find_first_of("=+-@") == 0 && !figure_of(text)) text.insert(0, "'");
  if (text.find_first_of(",\"") == std::string::npos) return text;
  std::string quoted = "\"";
  for (const char c : text) quoted.append(c == '"' ? 2 : 1, c);
  return quoted + '"';
}

// One side of a row.
struct Side {
  std::string name = kAbsent;
  std::string dtype = kAbsent;
  std::string shape = kAbsent;
  std::string requires_grad = kAbsent;
  Cells statistics = Cells(4, kAbsent);  // Largest, smallest, mean and norm.
  std::string data_name = "-1";

  bool has_non_finite_end() const {
    return std::any_of(statistics.begin(), statistics.begin() + 2,
                       [](const std::string& cell) { return !std::isfinite(figure_of(cell).value_or(0)); });
  }
};

Side side_of(const std::string& call, const DumpTensor* tensor, const TensorSummary* measured, int64_t count) {
  Side side;
  if (tensor == nullptr) return side;
  side.name = call + "." + tensor->label;
  if (const std::optional<Json>& value = tensor->setting) {
    side.dtype = fmt::format("<class '{}'>", tensor->dtype_text);
    side.shape = "[]";
    std::string text = value->is_string() ? value->as_string() : to_text(*value);
    if (value->is_number()) text = python_float(value->as_double());
    if (value->is_bool()) text = value->as_bool() ? "True" : "False";
    side.statistics = Cells(4, text);
    return side;
  }
  if (tensor->dtype) side.dtype = name_of(*tensor->dtype);
  if (!tensor->dtype_text.empty()) side.dtype = tensor->dtype_text;
  if (tensor->shape) {
    Cells sizes;
    for (const int64_t size : *tensor->shape) sizes.push_back(std::to_string(size));
    side.shape = python_list(sizes, false);
  }
  if (tensor->requires_grad) side.requires_grad = *tensor->requires_grad ? "True" : "False";
  if (!tensor->file.empty()) side.data_name = tensor->file.substr(tensor->file.rfind('/') + 1);

  DumpStatistics figures = tensor->statistics;
  if (!figures.max && measured != nullptr && count > 0) figures = statistics_of(*measured, count);
  side.statistics.clear();
  for (const std::optional<double>& figure : {figures.max, figures.min, figures.mean, figures.norm}) {
    side.statistics.push_back(figure ? python_float(*figure) : kAbsent);
  }
  return side;
}

bool has_metrics(const MsprobeRow& row) {
  // msprobe does not compare the sign of an infinity.
  return row.metrics && row.metrics->count > 0 && row.metrics->unlike_non_finite == row.metrics->opposite_infinities;
}

double share_within(int64_t over, int64_t count) {
  return static_cast<double>(count - over) / static_cast<double>(count);
}

Cells metric_cells(const MsprobeRow& row, bool shapes_differ) {
  if (!has_metrics(row)) {
    const bool has_both = row.npu->has_elements() && row.bench != nullptr && row.bench->has_elements();
    const char* text = row.metrics && row.metrics->count > 0 ? kAbsent : kUnsupported;
    Cells cells(kMetricColumns, has_both && shapes_differ ? "shape unmatched" : text);
    return cells;
  }
  const PairMetrics& m = *row.metrics;
  const double cosine = cosine_of(m);
  Cells cells{std::isnan(cosine) ? "Nan" : rounded(cosine, cosine > 0.9999 ? 6 : 12),
              python_float(std::sqrt(m.error_squares)),
              rounded(m.max_absolute),
              rounded(m.max_relative),
              rounded(share_within(m.over_one_thousandth, m.count)),
              rounded(share_within(m.over_five_thousandths, m.count))};
  if (m.count == 1) cells[0] = kUnsupported;
  if (row.npu->shape && row.npu->shape->empty()) cells[1] = cells[4] = cells[5] = kUnsupported;
  return cells;
}

// What msprobe says of an operator as a whole, in the row of its first output.
Cells operator_findings(std::span<const MsprobeRow> rows) {
  struct Lowest {
    double cosine = 1;
    double share = 1;
  } inputs, outputs;
  for (const MsprobeRow& row : rows) {
    if (!has_metrics(row) || row.metrics->count == 1) continue;
    Lowest& lowest = row.is_output ? outputs : inputs;
    lowest.cosine = std::min(lowest.cosine, cosine_of(*row.metrics));
    lowest.share = std::min(lowest.share, share_within(row.metrics->over_one_thousandth, row.metrics->count));
  }
  Cells findings;
  // msprobe's manual says 0.6, and its code 0.1.
  if (inputs.share > 0.9 && outputs.share < 0.1) {
    findings.emplace_back("error: the share within one thousandth falls from over 0.9 to under 0.1");
  }
  if (inputs.cosine > 0.9 && inputs.cosine - outputs.cosine > 0.1) {
    findings.emplace_back("warning: the cosine falls by over 0.1");
  }
  return findings;
}

Cells row_findings(const MsprobeRow& row, const Side& npu, const Side& bench) {
  if (row.bench == nullptr) return {"warning: the other side has no such tensor"};
  Cells findings;
  const auto error_if = [&](bool holds, std::string_view text) {
    if (holds) findings.push_back(fmt::format("error: {}", text));
  };
  const DumpTensor& a = *row.npu;
  const DumpTensor& b = *row.bench;
  error_if(npu.has_non_finite_end() && !bench.has_non_finite_end(), "NaN or infinity on the NPU side alone");
  error_if(a.requires_grad && b.requires_grad && a.requires_grad != b.requires_grad, "requires_grad differs");
  error_if(!row.is_output && a.setting && b.setting && npu.statistics != bench.statistics, "the scalars differ");
  error_if(a.dtype && b.dtype && a.dtype != b.dtype, "the types differ");
  error_if(a.shape && b.shape && a.shape != b.shape && !row.is_shape_stale, "the shapes differ");
  error_if(a.statistics.crc32 && b.statistics.crc32 && a.statistics.crc32 != b.statistics.crc32,
           "the checksums differ");
  for (const DumpTensor* tensor : {&a, &b}) {
    if (!tensor->problem.empty()) findings.push_back("warning: " + tensor->problem);
  }
  return findings;
}

const char* result_of(const Cells& findings) {
  const auto is_error = [](const std::string& finding) { return finding.starts_with("error"); };
  return std::any_of(findings.begin(), findings.end(), is_error) ? "error" : findings.empty() ? "pass" : "warning";
}

// stack.json maps a number to a list of calls and their frames; formerly, each call to its frames.
std::map<std::string, std::string> read_stacks(const std::string& path) {
  std::map<std::string, std::string> stacks;
  const Json root = read_python_json(path);
  for (const auto& [key, entry] : root.as_object()) {
    if (!entry.is_array()) continue;
    const Json::Array& parts = entry.as_array();
    const bool is_grouped = parts.size() == 2 && parts[0].is_array() && parts[1].is_array();
    Cells frames;
    for (const Json& frame : is_grouped ? parts[1].as_array() : parts) frames.push_back(frame.as_string());
    for (const Json& call : is_grouped ? parts[0].as_array() : Json::Array{key})
      stacks[call.as_string()] = python_list(frames);
  }
  return stacks;
}

}  // namespace

double cosine_of(const PairMetrics& metrics) {
  constexpr double kZero = 0x1p-52;
  const double actual = std::sqrt(metrics.actual.squares);
  const double expected = std::sqrt(metrics.expected.squares);
  if (actual <= kZero && expected <= kZero) return 1;
  return actual <= kZero || expected <= kZero ? std::nan("") : metrics.products / (actual * expected);
}

MsprobeTable::MsprobeTable(const Dump& npu) : csv_(kHeadings) {
  try {
    if (npu.kind == DumpKind::Msprobe) stacks_ = read_stacks(npu.folder + "/stack.json");
  } catch (const msconv::Error&) {
    stacks_.clear();  // The column then reads N/A, and nothing else depends on it.
  }
}

void MsprobeTable::add(const std::string& npu_name, const std::string& bench_name, std::span<const MsprobeRow> rows) {
  const auto stack = stacks_.find(npu_name);
  const auto first_output = std::find_if(rows.begin(), rows.end(), [](const MsprobeRow& row) { return row.is_output; });
  for (auto row = rows.begin(); row != rows.end(); ++row) {
    const PairMetrics* m = row->metrics ? &*row->metrics : nullptr;
    const Side npu = side_of(npu_name, row->npu, m != nullptr ? &m->actual : nullptr, m != nullptr ? m->count : 0);
    const Side bench =
        side_of(bench_name, row->bench, m != nullptr ? &m->expected : nullptr, m != nullptr ? m->count : 0);
    Cells findings = row_findings(*row, npu, bench);
    const auto append = [](Cells& to, const Cells& more) { to.insert(to.end(), more.begin(), more.end()); };
    if (row == first_output) append(findings, operator_findings(rows));

    Cells cells{npu.name,  bench.name,  npu.dtype,         bench.dtype,
                npu.shape, bench.shape, npu.requires_grad, bench.requires_grad};
    append(cells, metric_cells(*row, npu.shape != bench.shape));
    append(cells, npu.statistics);
    append(cells, bench.statistics);
    append(cells, {npu.requires_grad == bench.requires_grad ? "True" : "False", result_of(findings),
                   python_list(findings), row == rows.begin() && stack != stacks_.end() ? stack->second : kAbsent,
                   python_list({npu.data_name, bench.data_name})});
    for (const std::string& cell : cells) csv_.append(csv_cell(cell)).push_back(',');
    csv_.back() = '\n';
  }
}

}  // namespace msverify
