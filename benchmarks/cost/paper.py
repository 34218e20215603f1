"""The rows, ablations and scores of the WSBD paper (Kverne et al., arXiv:2602.11383), run again."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from qiskit_algorithms.optimizers import GradientDescent

from qiskit_wsbd import WSBD

from .conditions import Setting
from .curves import Curve, measure
from .heron import on_heron
from .scoring import ours
from .tasks import Task, energy, ising, mnist, paper_ansatz, parity

# Forward passes as published: SGD, WSBD-SGD, Adam, WSBD-Adam. None stands for "unsolved".
PUBLISHED = {
    ("MNIST", 4, 2): (39_600, 7_800, 41_250, 22_200),
    ("MNIST", 8, 3): (223_100, 137_300, 126_100, 88_000),
    ("MNIST", 10, 5): (261_300, 184_800, 120_600, 99_400),
    ("Parity", 4, 2): (None, 51_720, 3_960, 3_660),
    ("Parity", 8, 3): (318_160, 162_820, 13_580, 13_180),
    ("Parity", 10, 5): (None, None, 88_440, 70_120),
    ("Ising", 1, 2): (1_072, 794, 624, 350),
    ("Ising", 1, 4): (1_280, 1_016, 5_456, 920),
    ("Ising", 1, 8): (2_080, 1_632, 9_888, 3_064),
    ("Ising", 2, 1): (2_416, 1_738, 976, 436),
    ("Ising", 2, 2): (3_664, 1_532, 4_464, 768),
    ("Ising", 2, 4): (6_848, 4_112, 4_896, 1_688),
    ("Ising", 4, 1): (7_216, 4_760, 3_280, 1_316),
    ("Ising", 4, 2): (11_936, 9_152, 4_384, 2_664),
    ("Ising", 4, 3): (13_440, 7_200, 8_496, 1_994),
}
VARIANTS = {
    "Adam, nothing frozen": {"freeze_fraction": 0.0},
    "WSBD, sum of gradients": {},
    "Deterministic": {"selection": "deterministic"},
    "Uniform": {"selection": "uniform"},
    "By layer": {"selection": "layer"},
    "No reset": {"reset_scores": False},
    "Score: latest gradient": {"score": "latest"},
    "Score: variance": {"score": "variance"},
    "Score: moving average": {"score": "ema"},
    "Score: Fisher": {"score": "fisher"},
}
ABLATED = (("MNIST", 4, 2), ("MNIST", 8, 3), ("Ising", 4, 2))
_LEAST_STEPS = 600

Row = tuple[str, int, int]


@dataclass(frozen=True)
class _Passes(Setting):
    """Cost is circuits, and `scale` is the budget in forward passes."""

    @property
    def unit(self) -> str:
        return "circuits"

    @property
    def horizons(self) -> np.ndarray:
        return self.scale * self.problem.readout.bases / np.array([16, 4, 1])

    def checkpoints(self, limit: float) -> np.ndarray:
        return limit * 2 ** (np.arange(-72, 1) / 8)


def title(row: Row) -> str:
    """Such as "MNIST 4×2"."""
    return "{} {}×{}".format(*row)


def reproduce(row: Row, starts: int = 5) -> dict[str, Any]:
    """Forward passes to the baseline's best result, in the order of `PUBLISHED`, and final accuracies."""
    passes, accuracy = [], []
    for step, published in (
        (GradientDescent(learning_rate=0.01), PUBLISHED[row][:2]),
        (None, PUBLISHED[row][2:]),
    ):
        setting = _setting(row, published, starts)
        curves = [_curve(setting, step, **options) for options in ({"freeze_fraction": 0.0}, {})]
        passes += _passes(row, setting, curves)
        accuracy += [round(curve.accuracy[-1], 4) for curve in curves]
    return {"passes": passes, "accuracy": accuracy}


def ablate(row: Row, starts: int = 8) -> dict[str, float | None]:
    """Forward passes to plain Adam's best result, for each of `VARIANTS`."""
    setting = _setting(row, PUBLISHED[row][2:], starts)
    curves = [_curve(setting, None, **options) for options in VARIANTS.values()]
    return dict(zip(VARIANTS, _passes(row, setting, curves), strict=True))


def _setting(row: Row, published: tuple[int | None, ...], starts: int) -> Setting:
    """The paper gives no length for a run. Here it is the published figure, or 600 full steps if more."""
    family, qubits, layers = row
    build = {
        "MNIST": lambda: mnist(qubits, layers),
        "Parity": lambda: parity(qubits, layers),
        "Ising": lambda: on_heron(energy(paper_ansatz(qubits, layers), ising(qubits))),
    }[family]
    budget = max(_LEAST_STEPS * (4 * qubits * layers + 1), *(figure or 0 for figure in published))
    return _Passes(
        Task(title(row), title(row), build), "device" if family == "Ising" else "exact", budget, starts
    )


def _curve(setting: Setting, step: GradientDescent | None, **options: Any) -> Curve:
    endless = partial(WSBD.paper, step, maxiter=10**6, **options)
    return measure(ours(endless), setting, setting.horizons[-1])


def _passes(row: Row, setting: Setting, curves: list[Curve]) -> Iterator[int | None]:
    """For each curve, the passes to full accuracy (parity) or to within 2 % of the first curve's best."""
    baseline = curves[0].quartiles[1]
    target = baseline.min() + 0.02 * (baseline[0] - baseline.min())
    for curve in curves:
        solved = min(curve.costs[curve.accuracy == 1], default=math.inf)
        circuits = solved if row[0] == "Parity" else curve.cost_to(target)
        yield round(circuits / setting.problem.readout.bases) if circuits < math.inf else None
