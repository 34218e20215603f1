"""One run of any optimizer under a budget, with a record of what it would have returned along the way."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..adapters.peers import reporting
from ..cost import Cost
from ..problems.base import Request
from ..problems.shifts import ParameterShift
from ..training.result import Result

_DIFFERENCE = 1e-7


class Trace:
    """The point that a run from `start` would return, had its budget ended at each of `costs` in `unit`."""

    def __init__(self, costs: np.ndarray, unit: str, start: np.ndarray) -> None:
        self.costs, self.start, self._unit = costs, start, unit
        self._upcoming = [math.inf, *costs[::-1].tolist()]
        self._passed: list[tuple[np.ndarray, Cost]] = []
        self._latest = (start, Cost())

    def add(self, point: np.ndarray, cost: Cost) -> None:
        """Note that `point` is the answer once `cost` is spent."""
        while getattr(cost, self._unit) > self._upcoming[-1]:
            self._upcoming.pop()
            self._passed.append(self._latest)
        self._latest = (np.array(point), cost)

    def answers(self) -> tuple[np.ndarray, np.ndarray]:
        """At each of `costs`, the point, and the jobs, circuits and shots spent on it."""
        entries = self._passed + [self._latest] * (len(self.costs) - len(self._passed))
        work = [(cost.jobs, cost.circuits, cost.shots) for _, cost in entries]
        return np.array([point for point, _ in entries]), np.array(work)

    def follow(self, fit: Callable[..., Result], billed: Callable[[Cost], Cost] = lambda c: c) -> Result:
        """Record one of our fits, which `fit` runs with the callback that it is given."""
        result = fit(lambda step: self.add(step.solution, billed(step.cost)))
        # A fit may return another point than its last step's, such as its start or an earlier minimum.
        self.add(result.x, billed(result.cost))
        return result


class Trial:
    """Another optimizer's view of a run. Each question is one job, and may raise `BudgetExhausted`.

    Args:
        objective: What answers and charges, through its `measure` and its `meter`.
        trace: Where the run's answers go.
        precise: Whether values are exact to the last digits.
    """

    def __init__(self, objective: Any, trace: Trace, precise: bool) -> None:
        self.objective, self.trace, self.x0, self._precise = objective, trace, trace.start, precise

    def losses(self, points: np.ndarray) -> np.ndarray:
        """The loss at each point."""
        return self.objective.measure(Request.at(points)).losses

    def shifted(self, x: np.ndarray) -> np.ndarray:
        """The whole gradient by parameter shift."""
        return self.objective.measure(Request(x, np.arange(len(x)), ParameterShift(curvature=False))).gradient

    def gradient(self, x: np.ndarray, loss: float | None = None) -> np.ndarray:
        """The whole gradient: by parameter shift, or from precise values by forward differences."""
        if not self._precise:
            return self.shifted(x)
        values = self.losses(x + _DIFFERENCE * np.eye(len(x) + (loss is None), len(x)))
        return (values[: len(x)] - (values[-1] if loss is None else loss)) / _DIFFERENCE

    def report(self, x: np.ndarray) -> None:
        """Note a new answer."""
        self.trace.add(x, self.objective.meter.spent)

    def minimize(self, optimizer: Any) -> Any:
        """Run one of Qiskit's optimizers, or a SciPy-style minimizer, and report its answers as it goes.

        They are its iterates, if it reports them or begins by asking for a gradient, as Adam does. Any other
        method, such as COBYLA or a line search, stands at the lowest point that it has seen.
        """
        minimize, reports = reporting(optimizer, self.report)
        lowest, descends = math.inf, False
        known: dict[bytes, float] = {}

        def fun(x: np.ndarray) -> Any:
            nonlocal lowest, known
            points = np.reshape(x, (-1, len(self.x0))).astype(float)  # a group may come as one flat array
            if descends:
                self.report(points[-1])
            values = self.losses(points)
            known = {points[-1].tobytes(): values[-1]}
            if not (descends or reports) and values.min() < lowest:
                lowest = values.min()
                self.report(points[values.argmin()])
            return float(values[0]) if np.shape(x) == self.x0.shape else values

        def jac(x: np.ndarray) -> np.ndarray:
            nonlocal descends
            x = np.asarray(x, dtype=float)
            if descends:
                self.report(x)
            descends = descends or not known
            return self.gradient(x, known.get(x.tobytes()))

        return minimize(fun=fun, x0=self.x0.copy(), jac=jac)
