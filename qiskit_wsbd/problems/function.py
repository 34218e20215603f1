"""A circuit's loss as a plain callable that counts its cost: what `Energy` and `Problem` share."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..circuits.lowering import LoweredCircuit, lower
from ..cost import Cost
from ..runners.metering import Meter
from .base import Request
from .model import Model
from .objective import CircuitObjective
from .problem import CircuitProblem


class CircuitFunction:
    """`problem` as a function of its weights. `seed` makes the simulated noise of calls repeatable."""

    def __init__(self, problem: CircuitProblem, seed: int | np.random.Generator | None) -> None:
        self.problem = problem
        self._meter = Meter()
        self._rng = np.random.default_rng(seed)

    @property
    def num_parameters(self) -> int:
        """The length of a point."""
        return self.problem.size

    @property
    def cost(self) -> Cost:
        """What has been spent on it so far, by calls and by finished fits."""
        return self._meter.spent

    def __call__(self, x: ArrayLike) -> Any:
        """The loss at one point, or an array of the losses at each row of `x`. Either is one job."""
        points = np.asarray(x, dtype=float)
        size = self.num_parameters
        if points.ndim not in (1, 2) or points.shape[-1] != size or not points.size:
            raise ValueError(
                f"x has shape {points.shape}. Give {size} values, or an array of shape (k, {size})."
            )
        if not np.isfinite(points).all():
            raise ValueError(f"x holds {points[~np.isfinite(points)][0]}. Give finite angles.")
        losses = self._objective.measure(Request.at(np.atleast_2d(points))).losses
        return float(losses[0]) if points.ndim == 1 else losses

    def __repr__(self) -> str:
        qubits = self.problem.circuit.num_qubits
        return f"<{type(self).__name__} of {self.num_parameters} parameters on {qubits} qubits>"

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_objective"}

    @cached_property
    def _objective(self) -> CircuitObjective:
        model = self.problem.model
        model = _ForValues(model.circuit, model.weights, model.readout, model.inputs)
        return CircuitObjective.of(replace(self.problem, model=model), self._meter, self._rng, prune=False)


class _ForValues(Model):
    """A model that is evaluated and never differentiated, so its weights need no shift rule."""

    @cached_property
    def lowered(self) -> LoweredCircuit:
        return lower(self.circuit, ())
