"""Matrix products and convolutions, against the one product in fp64 that their midpoints need."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from .cases import Operator, sample_of, stored
from .common import Options, best_of, blas_timer
from .ratios import Ratios

PEER = "one dgemm"


@dataclass(frozen=True)
class Product:
    operator: Operator
    kind: str
    sizes: tuple[int, int, int]  # Of the dgemm: rows, terms and columns.

    @property
    def label(self) -> str:
        return self.operator.label


def matrix_product(rows: int, terms: int, columns: int, *, transpose_b: bool = False) -> Product:
    label = f"MatMul {rows}x{terms}x{columns}" + (", B transposed" if transpose_b else "")
    shapes = (rows, terms), (columns, terms) if transpose_b else (terms, columns)
    attrs = {"transpose_a": False, "transpose_b": transpose_b}
    return Product(Operator(label, "MatMul", shapes, attrs), "matrix products", (rows, terms, columns))


def convolution(batch: int, channels: int, side: int, filters: int, size: int, stride: int = 1) -> Product:
    label = f"Conv {size}x{size}/{stride}, {batch}x{channels}x{side}x{side} to {filters} channels"
    shapes = (batch, channels, side, side), (filters, channels, size, size)
    attrs = {"stride": [stride] * 2, "padding": [size // 2] * 2, "dilation": [1, 1], "groups": 1}
    sizes = filters, channels * size**2, batch * math.ceil(side / stride) ** 2
    return Product(Operator(label, "Conv2DExt", shapes, attrs), "convolutions", sizes)


# Square products, then layers of BERT and of ResNet.
PRODUCTS = (
    matrix_product(1024, 1024, 1024),
    matrix_product(2048, 2048, 2048),
    matrix_product(2048, 768, 768, transpose_b=True),
    matrix_product(512, 768, 3072),
    matrix_product(512, 3072, 768, transpose_b=True),
    convolution(8, 3, 224, 64, 7, stride=2),
    convolution(8, 64, 56, 64, 3),
    convolution(8, 64, 56, 128, 3, stride=2),
    convolution(8, 256, 56, 64, 1),
    convolution(32, 256, 14, 256, 3),
)


def time_product(product: Product, rounds: int) -> list[float]:
    rows, terms, columns = product.sizes
    random = np.random.default_rng(0)
    a, b, c = random.random((rows, terms)), random.random((terms, columns)), np.ones((rows, columns))
    with stored(product.operator.graph()) as case:
        return best_of(rounds, [case.verdict_seconds, blas_timer(lambda: np.matmul(a, b, out=c))])


def bench(options: Options) -> None:
    """Matrix products and convolutions in float32, with radius and verdict, against one dgemm of as many terms in
    NumPy's OpenBLAS. Its operands are ready in fp64, and a convolution's windows are already laid out.
    """
    sample = sample_of(PRODUCTS, options)
    ratios = Ratios(options, PEER, as_cost=True)
    for product in sample:
        ratios.add(product.label, *time_product(product, options.rounds), kinds=[product.kind])
    ratios.summarise(PEER, target="within 2.2")
    ratios.summarise(PEER, "matrix products")
    ratios.summarise(PEER, "convolutions")
