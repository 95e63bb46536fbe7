#include "apps/msconv/report.h"

#include "apps/common/terminal.h"

namespace app {
namespace {

using namespace msconv;

Json diagnostic_report(const Diagnostic& diagnostic) {
  Json report;
  report.set("rule", diagnostic.rule->label).set("severity", name_of(diagnostic.severity));
  report.set("message", diagnostic.message).set("basis", name_of(diagnostic.rule->basis));
  if (diagnostic.where.line > 0) report.set("line", diagnostic.where.line).set("column", diagnostic.where.column);
  if (!diagnostic.node.empty()) report.set("node", diagnostic.node);
  return report;
}

}  // namespace

Json file_report(const LoadedGraph& loaded) {
  Json::Array diagnostics;
  for (const Diagnostic& diagnostic : loaded.diagnostics) diagnostics.push_back(diagnostic_report(diagnostic));
  Json report;
  report.set("path", loaded.graph.path).set("valid", !has_errors(loaded.diagnostics));
  report.set("ms_version", loaded.target.release->name);
  if (!loaded.target.chip->name.empty()) report.set("target", loaded.target.chip->name);
  report.set("diagnostics", std::move(diagnostics));
  return report;
}

Json tensor_report(const Value& value) {
  Json report;
  report.set("name", value.name);
  if (!value.has_type) return report;
  report.set("dtype", name_of(value.type.dtype)).set("format", value.type.layout);
  if (!value.has_rank) return report;

  const Shape& shape = value.is_declared_scalar ? Shape{1} : value.type.shape;
  Json::Array sizes;
  Json::Array expressions;
  for (const Dim& dim : shape) {
    sizes.emplace_back(dim.is_static() ? dim.size() : int64_t{-1});
    expressions.emplace_back(dim.to_string());
  }
  report.set("shape", std::move(sizes));
  if (!is_static(shape)) report.set("symbolic_shape", std::move(expressions));
  return report;
}

void log_diagnostics(const LoadedGraph& loaded) {
  for (const Diagnostic& diagnostic : loaded.diagnostics) log_line(to_string(diagnostic, loaded.graph.path));
}

}  // namespace app
