"""Gradient descent and Adam, with the update rules of Qiskit's own."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from ..problems.base import Info
from .base import Move, Probe

State = dict[str, np.ndarray]


def scheduled(values: np.ndarray, index: int) -> float:
    """A schedule's value at a step. Past its end, the last value holds."""
    return values.item(min(index, len(values) - 1))


def _settled(sizes: np.ndarray, probe: Probe, latest: np.ndarray, tol: float) -> bool:
    """Whether the latest sizes of all parameters, frozen ones too, have a norm within `tol`."""
    if not probe.deterministic:
        return False
    sizes[probe.active] = latest
    return math.sqrt(sizes.dot(sizes)) <= tol


@dataclass(frozen=True)
class GradientStep:
    """x ← x − η·g, until ‖g‖ ≤ `tol`."""

    rates: np.ndarray
    tol: float

    def init(self, objective: Info) -> State:
        return {"sizes": np.where(objective.live, np.inf, 0.0)}

    def move(self, state: State, probe: Probe) -> Move:
        loss, gradient = probe.gradient()
        done = _settled(state["sizes"], probe, gradient, self.tol)
        delta = -scheduled(self.rates, probe.index) * gradient
        return Move(delta, gradient, loss, converged="the gradient is below tol" if done else "")


@dataclass(frozen=True)
class AdamStep:
    """m ← β₁m + (1 − β₁)g, v ← β₂v + (1 − β₂)g², x ← x − lr·√(1 − β₂ᵗ)/(1 − β₁ᵗ)·m/(√v + ε).

    AMSGrad divides by the running maximum of v. As published for WSBD, the moments of a frozen parameter
    are cleared and t counts all steps.
    """

    lr: float
    beta_1: float
    beta_2: float
    epsilon: float
    amsgrad: bool
    tol: float

    def init(self, objective: Info) -> State:
        moments = {name: np.zeros(objective.size) for name in ("mean", "square", "peak")}
        return moments | {"sizes": np.where(objective.live, np.inf, 0.0)}

    def move(self, state: State, probe: Probe) -> Move:
        loss, gradient = probe.gradient()
        active = probe.active
        m = self.beta_1 * state["mean"][active] + (1 - self.beta_1) * gradient
        v = self.beta_2 * state["square"][active] + (1 - self.beta_2) * gradient * gradient
        peak = np.maximum(state["peak"][active], v) if self.amsgrad else v
        for name, moment in (("mean", m), ("square", v), ("peak", peak)):
            state[name].fill(0)
            state[name][active] = moment
        t = probe.index + 1
        rate = self.lr * math.sqrt(1 - self.beta_2**t) / (1 - self.beta_1**t)
        delta = -rate * m / np.maximum(np.sqrt(peak) + self.epsilon, 1e-300)
        done = _settled(state["sizes"], probe, delta, self.tol)
        return Move(delta, gradient, loss, converged="the step is below tol" if done else "")
