"""A section's timings, and the ratios that it prints."""

from __future__ import annotations

import statistics
from collections.abc import Collection
from dataclasses import dataclass

from .common import Options

LABEL_WIDTH = 56


@dataclass(frozen=True)
class Row:
    label: str
    ours: float
    peers: dict[str, float]
    kinds: Collection[str]


class Ratios:
    """A ratio says how many times as fast as a peer we are or, with `as_cost`, how many times as long we take."""

    def __init__(self, options: Options, *peers: str, as_cost: bool = False) -> None:
        self.is_verbose: bool = options.verbose
        self.peers = peers
        self.as_cost = as_cost
        self.rows: list[Row] = []
        if self.is_verbose:
            print(f"{'':<{LABEL_WIDTH}}{'ours, ms':>9}" + "".join(f"{peer:>24}{'ratio':>8}" for peer in peers))

    def add(self, label: str, ours: float, *peers: float, kinds: Collection[str] = ()) -> None:
        row = Row(label, ours, dict(zip(self.peers, peers, strict=True)), kinds)
        self.rows.append(row)
        if self.is_verbose:
            cells = "".join(f"{row.peers[peer] * 1e3:>24.2f}{self.ratio(row, peer):>8.2f}" for peer in self.peers)
            print(f"{label[-LABEL_WIDTH:]:<{LABEL_WIDTH}}{ours * 1e3:>9.2f}{cells}", flush=True)

    def ratio(self, row: Row, peer: str) -> float:
        return row.ours / row.peers[peer] if self.as_cost else row.peers[peer] / row.ours

    def summarise(self, peer: str, kind: str = "", target: str = "") -> None:
        """The geometric mean and the worst ratio, of all rows or of those of a kind."""
        ratios = {row.label: self.ratio(row, peer) for row in self.rows if not kind or kind in row.kinds}
        if not ratios:
            return
        worst = (max if self.as_cost else min)(ratios, key=ratios.__getitem__)
        mean, quality = statistics.geometric_mean(ratios.values()), "long" if self.as_cost else "fast"
        print(
            f"{kind or 'all'} ({len(ratios)}): {mean:.2f} times as {quality} as {peer};"
            f" worst {ratios[worst]:.2f}, {worst}" + (f" [target: {target}]" if target else "")
        )
