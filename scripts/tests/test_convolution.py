"""Conv and ConvTranspose against their definitions, one tap at a time."""

import itertools

import numpy as np

from graphs import Graph, save_results
from harness import FAIL, ProgramTest


def along(starts, counts, steps):
    spans = [
        slice(start, start + (count - 1) * step + 1, step)
        for start, count, step in zip(starts, counts, steps, strict=True)
    ]
    return (..., *spans)


def conv(x, w, strides, dilations, pads, groups):
    rank = x.ndim - 2
    x = np.pad(x, [(0, 0), (0, 0), *zip(pads[:rank], pads[rank:], strict=True)])
    sizes = (np.array(x.shape[2:]) - (np.array(w.shape[2:]) - 1) * dilations - 1) // strides + 1
    x, w = x.reshape(len(x), groups, -1, *x.shape[2:]), w.reshape(groups, -1, *w.shape[1:])
    y = sum(
        np.einsum("ngc...,gmc->ngm...", x[along(np.multiply(tap, dilations), sizes, strides)], w[(..., *tap)])
        for tap in np.ndindex(w.shape[3:])
    )
    return y.reshape(len(x), -1, *sizes)


def conv_transpose(x, w, strides, dilations, pads, groups, output_padding):
    rank, spare = x.ndim - 2, 4  # Room for negative pads.
    whole = (np.array(x.shape[2:]) - 1) * strides + (np.array(w.shape[2:]) - 1) * dilations + 1 + output_padding
    x, w = x.reshape(len(x), groups, -1, *x.shape[2:]), w.reshape(groups, -1, *w.shape[1:])
    y = np.zeros((len(x), groups, w.shape[2], *(whole + 2 * spare)))
    for tap in np.ndindex(w.shape[3:]):
        places = along(np.multiply(tap, dilations) + spare, x.shape[3:], strides)
        y[places] += np.einsum("ngc...,gcm->ngm...", x, w[(..., *tap)])
    sizes = whole - pads[:rank] - pads[rank:]
    return y[along(np.add(pads[:rank], spare), sizes, [1] * rank)].reshape(len(x), -1, *sizes)


class Convolutions(ProgramTest):
    def add(self, graph, op, x, w, has_bias, **attrs):
        y = (conv if op == "Conv" else conv_transpose)(x.wide, w.wide, **attrs)
        bias = [graph.drawn([y.shape[1]], x.dtype)] if has_bias else []
        graph.op(op, [x, w, *bias], y + sum(b.wide.reshape(-1, *[1] * (y.ndim - 2)) for b in bias), **attrs)

    def add_random(self, graph, op, rank, dtype):
        def draw(low, high, count=rank):
            return graph.random.integers(low, high + 1, count).tolist()

        samples, groups, inputs, outputs = draw(1, 3, 4)
        attrs = {"strides": draw(1, 4), "dilations": draw(1, 3), "pads": draw(0, 2, 2 * rank), "groups": groups}
        x = graph.drawn([samples, groups * inputs, *draw(7, 9)], dtype)
        channels = [groups * outputs, inputs]
        if op == "ConvTranspose":
            attrs |= {"pads": draw(-2, 3, 2 * rank), "output_padding": draw(0, 2)}
            channels = [groups * inputs, outputs]
        self.add(graph, op, x, graph.drawn([*channels, *draw(1, 3)], dtype), draw(0, 1, 1)[0], **attrs)

    def judge(self, graph, factor=1, status=0):
        graph.save(self.dir)
        save_results(self.dir, [(y.wide * factor).astype(y.array.dtype) for y in graph.results])
        return self.case("k.json", "--inputs", "in.npz", "--outputs", "out.npz", status=status)

    def test_random_geometries(self):
        graph = Graph()
        for op, rank, dtype in itertools.product(
            ["Conv", "ConvTranspose"], [1, 1, 1, 2, 2, 2, 3], ["float32", "float16"]
        ):
            self.add_random(graph, op, rank, dtype)
        self.judge(graph)
        self.case("k.json", "--inputs", "in.npz", "--runner", "emulate:ascend910")
        self.case("k.json", "--runner", "emulate:ascend910")
        verdicts = {y["verdict"] for y in self.judge(graph, 1.002, FAIL)["results"]}
        self.assertEqual(verdicts, {"fail"})

    def test_more_than_a_block_of_channels_taps_and_places(self):
        graph = Graph()
        attrs = {"strides": [1, 1], "dilations": [1, 1], "pads": [1, 1, 1, 1], "groups": 1}
        self.add(graph, "Conv", graph.drawn([2, 31, 17, 18]), graph.drawn([133, 31, 3, 3]), True, **attrs)
        self.judge(graph)
        self.judge(graph, 1.001, FAIL)

    def test_terms_too_small_or_large_for_float32_magnitudes(self):
        graph = Graph()
        attrs = {"strides": [1], "dilations": [1], "pads": [0, 0], "groups": 1}
        for left, right in [(1e-25, 1e-8), (1e25, 1e-25), (1e18, 1e18)]:
            x, w = graph.drawn([1, 4, 9], low=-left, high=left), graph.drawn([3, 4, 2], low=-right, high=right)
            self.add(graph, "Conv", x, w, False, **attrs)
        self.judge(graph)
        self.assertEqual({y["verdict"] for y in self.judge(graph, 1.001, FAIL)["results"]}, {"fail"})

    def test_an_infinite_weight_reaches_only_the_results_of_its_tap(self):
        graph = Graph()
        x, w = graph.given([[[1, 2]]]), graph.given([[[np.inf, 3]]])
        graph.op("ConvTranspose", [x, w], [[[np.inf, 3, 0, np.inf, 6]]], strides=[3])
        self.judge(graph)

    def test_broken_rules(self):
        for op, weights, attrs, rule in [
            ("Conv", [4, 3, 3], {}, "convolution.channels"),
            ("Conv", [4, 2, 9], {}, "convolution.window"),
            ("Conv", [4, 2, 3], {"strides": [0]}, "convolution.settings"),
            ("Conv", [5, 2, 3], {}, "convolution.bias"),
            ("ConvTranspose", [2, 4, 3], {"pads": [9, 9]}, "convolution.transposed.size"),
        ]:
            with self.subTest(rule):
                graph = Graph()
                graph.step(op, graph.drawn([1, 2, 5]), graph.drawn(weights), graph.drawn([4]), **attrs)
                graph.save(self.dir)
                self.call("msconv", "check", "k.json", status=FAIL, says=[rule])
