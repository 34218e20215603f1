"""WSBD's schedule: keep an importance-weighted random block active for a window of steps."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from ..steps.base import Move
from .scores import SCORES

SELECTIONS = ("weighted", "deterministic", "uniform", "layer")
_EPSILON = 1e-8
# The age of a parameter that has not been active yet, and so has no score: it goes before all others.
_NEVER = 1e6


@dataclass
class FreezingState:
    """The indices that may be and that are active, and for each parameter its score and its age.

    `a` and `b` are the two running numbers of a `Score`, and `seen` counts the steps behind them.
    `priority` holds the odds that the step asked for, if it did.
    """

    live: np.ndarray
    active: np.ndarray
    age: np.ndarray
    a: np.ndarray
    b: np.ndarray
    seen: np.ndarray
    priority: np.ndarray
    steps: int = 0


@dataclass(frozen=True)
class Freezing:
    """At the end of each window (τ), draw ⌈(1 − λ)·n⌉ of the n live parameters without replacement.

    The published weights are |score| + ε. The score "gain" has the weights (gain/mean + 0.1)·age⁶ instead,
    where age counts the windows since a parameter was last active, so that none waits for long.

    Attributes:
        fraction: λ, the share to freeze. With None, the step's own wish decides, or else it is a half.
        window: τ, the steps between draws.
        score: A key of `SCORES`.
        selection: One of `SELECTIONS`.
        reset: Whether the scores of drawn parameters start again from 0.
        layers: For the selection "layer", the layer of each parameter.
    """

    fraction: float | None
    window: int
    score: str
    selection: str
    reset: bool
    layers: np.ndarray | None = None

    @property
    def follows_priority(self) -> bool:
        """Whether each step's parameters are those that the step before asked for."""
        plain = self.fraction is None and self.window == 1 and self.score == "gain"
        return plain and self.selection in ("weighted", "deterministic")

    def init(self, live: np.ndarray) -> FreezingState:
        """The state before the first step, for training the parameters marked in `live`."""
        indices = np.flatnonzero(live)
        return FreezingState(indices, indices, np.full(len(live), _NEVER), *np.zeros((4, len(live))))

    def choose(
        self, state: FreezingState, rng: np.random.Generator, block: int, colours: np.ndarray | None = None
    ) -> np.ndarray:
        """Sorted indices of the next step's parameters. `block` is how many the step asked for, or 0.

        Parameters of one of `colours` share their circuits, so they are drawn together.
        """
        if state.steps % self.window:
            return state.active
        live = state.live
        if state.steps == 0 and not block:  # the first window has everything, unless the step asks for less
            block = len(live)
        elif self.fraction is not None or not block:
            # Rounded first, or (1 − 0.7)·10 would give 4.
            block = math.ceil(round((1 - (0.5 if self.fraction is None else self.fraction)) * len(live), 9))
        active = state.active = live if block >= len(live) else self._draw(state, rng, max(block, 1), colours)
        state.age += 1
        state.age[active] = 1
        if self.reset:
            state.a[active] = state.b[active] = state.seen[active] = 0
        return active

    def observe(self, state: FreezingState, active: np.ndarray, move: Move) -> None:
        """Take in a step."""
        state.a[active], state.b[active] = SCORES[self.score].update(state.a[active], state.b[active], move)
        state.seen[active] += 1
        state.steps += 1
        state.priority[:] = 0 if move.priority is None else move.priority

    def importance(self, state: FreezingState) -> np.ndarray:
        """Each parameter's non-negative importance, in any unit."""
        return SCORES[self.score].value(state.a, state.b, np.maximum(state.seen, 1))

    def _draw(
        self, state: FreezingState, rng: np.random.Generator, block: int, colours: np.ndarray | None
    ) -> np.ndarray:
        live = state.live
        weights = self.importance(state)[live]
        if self.selection == "uniform":
            weights = np.ones(len(live))
        elif self.score == "gain" and state.priority[live].any():
            weights = state.priority[live] + _EPSILON**2
        elif self.score == "gain":
            weights = (weights * (len(live) / (weights.sum() or 1.0)) + 0.1) * state.age[live] ** 6
        else:
            weights = weights + _EPSILON
        groups = colours if self.layers is None else self.layers
        group = np.arange(len(live))
        if groups is not None:
            group = np.unique(groups[live], return_inverse=True)[1]
            weights = np.bincount(group, weights)
            block = math.ceil(block * len(weights) / len(live))
        # The smallest of Exp(1)/weight are a weighted draw without replacement (Efraimidis and Spirakis).
        keys = (
            -weights
            if self.selection == "deterministic"
            else rng.standard_exponential(len(weights)) / weights
        )
        drawn = np.zeros(len(weights), bool)
        drawn[np.argsort(keys, kind="stable")[:block]] = True
        return live[drawn[group]]
