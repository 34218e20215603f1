"""The opening for an exact loss with no data set, such as an energy."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from ..problems.base import Info
from .base import Evidence, Move, Probe
from .rules import exact_derivatives
from .start import aligned
from .tuning import Tuning


@dataclass
class BlockDescent:
    """Successive over-relaxation on the active block: x ← x − relaxation·g/(h + |g|/2).

    One number h stands for the curvature. Each step corrects it by how far the previous one fell short of
    its linear prediction, which takes no extra circuit. The solution is the lowest point measured.
    """

    curvature: float = 0.0
    predicted_loss: float = 0.0  # after the last move, to first order
    squared_move: float = 0.0
    trained: int = 0
    lowest: float = math.inf
    good: bool = False

    @staticmethod
    def block(tuning: Tuning, info: Info) -> int:
        """How many parameters a step should have."""
        return round((math.ceil(math.cbrt(info.live_count / info.sharing) / 2) + 2) * info.sharing)

    def done(self, tuning: Tuning, probe: Probe) -> bool:
        """Whether the finish should take over. Angles shared by many gates are too coupled to split."""
        info = probe.info
        whole = (
            self.good or self.block(tuning, info) >= info.live_count or info.occurrences[info.live].min() > 2
        )
        return self.trained >= (1 if whole else tuning.opening_sweeps * info.live_count)

    def move(self, tuning: Tuning, probe: Probe) -> Move:
        """One step. The first measures true curvatures too, and judges the start by them."""
        h, frequency = self.curvature, probe.objective.frequencies[probe.active]
        found = exact_derivatives(probe, None, curvature=not h)
        g, loss = found.gradient / frequency, found.loss
        curvature = 0 * g if found.curvature is None else found.curvature / frequency**2
        if not self.trained and not probe.explore:
            self.good = aligned(tuning, curvature, g, 0 * g, 0.0) > 0
        if not h:
            h = float(np.hypot(g, curvature).mean())
        elif self.squared_move > 1e-14:
            seen = 2 * (loss - self.predicted_loss) / self.squared_move
            h += (min(max(seen, h / tuning.trust), h * tuning.trust) - h) / tuning.memory
        move = -tuning.relaxation * g / np.maximum(np.maximum(h, curvature) + np.abs(g) / 2, 1e-300)
        delta = probe.within(move / frequency)
        self.curvature, self.predicted_loss = h, loss + found.gradient @ delta
        self.squared_move = ((delta * frequency) ** 2).sum()
        solution = probe.x if loss < self.lowest else probe.solution
        self.trained, self.lowest = self.trained + len(g), min(loss, self.lowest)
        return Move(delta, found.gradient, loss, solution=solution, evidence=Evidence(1, self.lowest))
