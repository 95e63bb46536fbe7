#include "libverify/reduce/script.h"

#include <fmt/core.h>

#include <algorithm>

#include "libconvert/convert/translate.h"
#include "libconvert/formats/kernel_json.h"
#include "libconvert/ops/algorithms.h"
#include "libconvert/support/files.h"

namespace msverify::reducing {
namespace {

using msconv::Json;

constexpr std::string_view kHead =
    R"py("""Runs a reduced case in MindSpore, and holds each result to expected/outN.npy, give or take expected/radiusN.npy.

    python reproduce.py [CPU|GPU|Ascend]    Exits with 1 if a result is wrong, and with 0 if none is.
    python reproduce.py --recorded          The same for outN.npy, the results that were reduced. Needs no MindSpore.
"""

import inspect
import json
import os
import sys

import numpy as np

HERE = os.path.dirname(os.path.abspath(__file__))
)py";

constexpr std::string_view kLoad = R"py(

def load(name):
    return np.load(os.path.join(HERE, name))
)py";

constexpr std::string_view kTail = R"py(

def is_wrong(source, index, actual):
    expected, radius = load(f"expected/out{index}.npy"), load(f"expected/radius{index}.npy")
    actual = np.stack([actual.real, actual.imag], -1) if np.iscomplexobj(actual) else actual
    if actual.size != expected.size:
        print(f"FAIL  {source}: {RESULTS[index]!a} has the shape {actual.shape}, and must have {expected.shape}")
        return True
    actual = actual.reshape(expected.shape)
    with np.errstate(all="ignore"):
        error = np.abs(actual.astype("float64") - expected)
        right = (actual == expected) | (radius > 0) & (error <= radius) | np.isinf(radius)
        if actual.dtype.kind == "f":  # NaN is right for NaN, and infinity where the type may overflow.
            right |= np.isnan(actual) & np.isnan(expected)
            right |= np.isinf(actual) & (np.sign(actual) * expected + radius > np.finfo(actual.dtype).max)
    wrong = np.argwhere(~right).tolist()
    print(f"{'FAIL' if wrong else 'PASS'}  {source}: {len(wrong)} of {right.size} wrong in {RESULTS[index]!a}")
    for at in map(tuple, wrong[:5]):
        print(f"      {list(at)} is {actual[at].item()}, expected {expected[at].item()} +- {radius[at]:.2g}")
    return bool(wrong)


if __name__ == "__main__":
    if ERROR:
        print(f"ERROR recorded: {ERROR!a}")
    failed = [bool(ERROR) or is_wrong("recorded", i, load(f"out{i}.npy")) for i in RESULTS]
    if run and sys.argv[1:] != ["--recorded"]:
        import mindspore as ms
        from mindspore import nn, ops

        ms.set_context(mode=ms.PYNATIVE_MODE, **({"device_target": sys.argv[1]} if sys.argv[1:] else {}))
        results = [y.astype(ms.float32) if str(getattr(y, "dtype", "")) == "BFloat16" else y for y in run()]
        source = f"MindSpore {ms.__version__} on {ms.get_context('device_target')}"
        failed = [is_wrong(source, i, results[i].asnumpy()) for i in RESULTS]
    sys.exit(any(failed))
)py";

constexpr std::string_view kModelBody = R"py(    ms.set_context(mode=ms.GRAPH_MODE)
    inputs = [ms.Tensor(load(f"in{i}.npy")) for i in range(len(INPUTS))]
    inputs = [x.astype(ms.bfloat16) if dtype == "bfloat16" else x for x, dtype in zip(inputs, INPUTS)]
    results = nn.GraphCell(ms.load(os.path.join(HERE, MODEL)))(*inputs)
    return results if isinstance(results, (tuple, list)) else [results]
)py";

// As scripts/adapter does it, with the compiler that MindSpore's wheel carries.
constexpr std::string_view kAkgBody = R"py(    import platform
    import tempfile

    wheel = os.path.dirname(ms.__file__)
    os.environ["TVM_LIBRARY_PATH"] = os.path.join(wheel, "lib", "plugin", "cpu")
    sys.path.insert(0, os.path.join(wheel, "_akg"))
    import akg.composite

    with open(os.path.join(HERE, KERNEL), encoding="utf-8") as file:
        kernel = json.load(file)
    vectors = {"cpu": "core-avx2", "feature": "avx"} if platform.machine() == "x86_64" else {"feature": "neon"}
    kernel["target_info"] = {"arch": platform.machine(), "system": "linux", **vectors}
    arrays = [load(f"in{i}.npy").reshape(x["shape"]) for i, (x,) in enumerate(kernel["input_desc"])]
    arrays += [np.full(y["shape"], 123, y["data_type"]) for y in kernel["output_desc"]]
    buffers = [akg.tvm.nd.array(array, akg.tvm.cpu(0)) for array in arrays]
    os.chdir(tempfile.mkdtemp())  # The build leaves files behind.
    akg.composite.build(json.dumps(kernel), {})(*buffers)
    return [buffers[i] for i in BUFFERS]
)py";

std::string constant(std::string_view name, const Json& value) {
  return fmt::format("{} = {}\n", name, python_literal(value));
}

std::string result_names(const msconv::Graph& graph) {
  std::string members;
  size_t index = 0;
  for (const msconv::Result& result : msconv::results_of(graph)) {
    if (!result.is_fake)
      members +=
          fmt::format("{}{}: {}", members.empty() ? "" : ", ", index, msconv::to_text(graph.values[result.value].name));
    ++index;
  }
  return fmt::format("RESULTS = {{{}}}\n", members);
}

// Returns the constants that kAkgBody reads.
std::string write_akg_kernel(const msconv::Graph& runnable, const std::string& directory) {
  msconv::Graph graph = msconv::with_first_algorithms(runnable);
  graph.name = "kernel";
  graph.process = "cpu";
  graph.extra = {};
  for (msconv::Value& value : graph.values) {
    if (value.type.shape.empty()) value.type.shape = {1};
    value.is_declared_scalar = false;
  }
  for (msconv::Node& node : graph.nodes) {
    const msconv::TensorType& result = graph.type(node.outputs[0]);
    if (node.op == "Cast") node.attrs.set("dst_type", name_of(result.dtype));
    if (node.op == "Reshape" || node.op == "BroadcastTo") node.attrs.set("shape", sizes_of(result.shape));
    node.attrs.erase("pack_b");
  }
  msconv::write_file(fmt::format("{}/{}", directory, kScriptKernelFile),
                     {to_text(msconv::write_kernel_json(graph), 1), "\n"});
  msconv::Sizes buffers;
  for (const msconv::Result& result : msconv::results_of(graph)) {
    const auto input = std::find(graph.inputs.begin(), graph.inputs.end(), result.value);
    buffers.push_back(result.is_overwritten_input ? input - graph.inputs.begin()
                                                  : std::ssize(graph.inputs) + std::ssize(buffers));
  }
  return constant("KERNEL", kScriptKernelFile) + constant("BUFFERS", buffers);
}

// Returns the constants that kModelBody reads. Throws Error.
std::string write_model(const msconv::LoadedGraph& whole, const std::string& directory, const std::string& graph_file) {
  const bool is_ready = whole.graph.format == msconv::Format::MindIr;
  if (!is_ready) {
    const msconv::Dialect& dialect = msconv::dialect_of(msconv::Format::MindIr);
    dialect.write(msconv::translate(whole, dialect, whole.target), whole.target, msconv::Encoding::Binary,
                  fmt::format("{}/{}", directory, kScriptModelFile));
  }
  Json::Array types;
  types.reserve(whole.graph.inputs.size());
  for (const msconv::ValueId id : whole.graph.inputs) types.emplace_back(name_of(whole.graph.type(id).dtype));
  return constant("MODEL", is_ready ? graph_file : kScriptModelFile) + constant("INPUTS", types);
}

}  // namespace

std::string write_script(const Trial& trial, const std::string& directory, const std::string& graph_file) {
  msconv::LoadedGraph whole = trial.prepared->job().whole();
  whole.graph.path = graph_file;
  const msconv::Graph& runnable = trial.prepared->loaded.graph;
  std::string constants =
      result_names(runnable) + constant("ERROR", trial.results.empty() ? Json(error_text(trial.report)) : Json());
  std::string obstacle;
  std::optional<EagerCode> code;
  try {
    if (trial.report.setting.runner.starts_with("akg") && !runnable.is_model()) {
      constants += write_akg_kernel(runnable, directory);
      code = {.body = std::string(kAkgBody)};
    } else if (code = eager_code(whole.graph, msconv::results_of(runnable)); !code) {
      constants += write_model(whole, directory, graph_file);
      code = {.body = std::string(kModelBody)};
    }
  } catch (const msconv::Error& error) {
    obstacle = error.what();
  }
  const std::string run = code ? fmt::format("{}\n\ndef run():\n{}", code->helpers, code->body)
                               : "\n\nrun = None  # MindSpore has no form of this graph.\n";
  msconv::write_file(fmt::format("{}/{}", directory, kScriptFile), {kHead, constants, kLoad, run, kTail});
  return obstacle;
}

}  // namespace msverify::reducing
