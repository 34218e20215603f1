"""Quality against cost: what many paired runs say together."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from qiskit_wsbd.diagnostics.drawing import quartiles
from qiskit_wsbd.diagnostics.trials import Trace

from .conditions import Setting

# Runs one method on a setting, from the start with this index, until this cost.
Method = Callable[[Setting, int, float], Trace]


@dataclass(frozen=True)
class Curve:
    """One method over all starts. Every field has an entry for each checkpoint.

    Attributes:
        costs: The checkpoints.
        quartiles: The lower quartile, median and upper quartile of quality.
        work: The median jobs, circuits and shots.
        accuracy: The median test accuracy, for a classifier.
    """

    costs: np.ndarray
    quartiles: np.ndarray
    work: np.ndarray
    accuracy: np.ndarray

    @classmethod
    def of(cls, setting: Setting, traces: Sequence[Trace]) -> Curve:
        """Judge the recorded points."""
        points, work = zip(*(trace.answers() for trace in traces), strict=True)
        quality, accuracy = zip(*map(setting.task.assess, points), strict=True)
        return cls(
            traces[0].costs, quartiles(quality), np.median(work, axis=0).T, np.median(accuracy, axis=0)
        )

    @classmethod
    def load(cls, stored: dict[str, Any]) -> Curve:
        """The inverse of `dump`. Other keys are ignored."""
        return cls(*(np.array(stored[name], dtype=float) for name in cls.__dataclass_fields__))

    def dump(self) -> dict[str, Any]:
        """Plain lists, to five digits."""
        shorten = np.vectorize(lambda value: float(f"{value:.5g}"), otypes=[float])
        return {name: shorten(values).tolist() for name, values in asdict(self).items()}

    def at(self, cost: float, values: np.ndarray | None = None) -> float:
        """The median quality, or else `values`, interpolated at `cost`."""
        return float(np.interp(cost, self.costs, self.quartiles[1] if values is None else values))

    def cost_to(self, target: float, quartile: int = 1) -> float:
        """The cost at which half of the runs (or a quarter, or three) meet `target`; infinite if never.

        Unlike each run's own first crossing, this gives no credit for a lucky dip that the run then leaves.
        """
        quality = np.maximum(self.quartiles[quartile], 1e-300)
        (met,) = np.nonzero(quality <= target)
        if not len(met):
            return math.inf
        span = [met[0], max(met[0] - 1, 0)]
        return float(np.exp(np.interp(np.log(target), np.log(quality[span]), np.log(self.costs[span]))))


def new_trace(setting: Setting, start: int, limit: float) -> Trace:
    """The record of the run from this start, at the setting's checkpoints."""
    return Trace(setting.checkpoints(limit), setting.unit, setting.task.start(start))


def measure(method: Method, setting: Setting, limit: float) -> Curve:
    """Run `method` from every start."""
    return Curve.of(setting, [method(setting, start, limit) for start in range(setting.starts)])
