"""What is trained when. Plain WSBD has one stage that never ends.

Layerwise learning (Skolik et al., arXiv:2006.14904) has many. In phase I the circuit grows, and the step
starts afresh in each stage. In phase II the partitions of the whole circuit take turns, and the step goes on
from turn to turn, as it does from window to window in WSBD.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ..circuits.growth import Growth
from ..problems.base import Info, Objective
from ..problems.compiled import CompiledModel
from ..problems.objective import CircuitObjective
from ..runners.traits import noise_of

_SAMPLES_AT_ONCE = 1024


class Stage(NamedTuple):
    """A stretch of training.

    Attributes:
        objective: What is measured.
        info: What the step is told of it.
        trained: The parameters that may be active.
        phase: 1 or 2 in layerwise learning, else 0.
        turn: Its partition, or −1 in phase I.
    """

    objective: Objective
    info: Info
    trained: np.ndarray
    phase: int
    turn: int


@dataclass(frozen=True)
class Stages:
    """The stages of a fit, by position: those of phase I, then the partitions over and over.

    Attributes:
        whole: The whole loss.
        partitions: The live parameters of each partition.
        growth: The parameters that each stage of phase I trains.
        grown: The objective of such a stage, if it is not the whole one.
        steps: The length of a stage.
        first: The position to begin at.
    """

    whole: Objective
    partitions: Sequence[np.ndarray]
    growth: Sequence[np.ndarray] = ()
    grown: Callable[[int], Objective] | None = None
    steps: float = math.inf
    first: int = 0

    def at(self, position: int) -> Stage:
        """The stage at `position`."""
        if (turn := position - len(self.growth)) >= 0:
            turn %= len(self.partitions)
            return Stage(self.whole, self.whole.info, self.partitions[turn], 2 if self.growth else 0, turn)
        objective = self.grown(position) if self.grown else self.whole
        live = objective.info.live & self.growth[position]
        return Stage(objective, replace(objective.info, live=live), live, 1, -1)


class GrowingCircuit:
    """The objectives of phase I. Each weight waits at `zero` until the stage in `added`."""

    def __init__(self, whole: CircuitObjective, added: np.ndarray, zero: np.ndarray) -> None:
        self._whole, self._last = whole, int(added.max())
        model, samples = whole.model, whole.problem.samples
        slots, links = model.angles.link_slot, added[model.angles.link_weight]
        stages = np.full(len(model.lowered.expressions), -1)
        stages[slots] = self._last
        np.minimum.at(stages, slots, links)
        first = model.angles(zero, samples[:1])[0]
        still = stages > 0
        for start in range(0, len(samples), _SAMPLES_AT_ONCE):  # w·x is held still by w = 0, but not w + x
            still &= (model.angles(zero, samples[start : start + _SAMPLES_AT_ONCE]) == first).all(axis=0)
        held = dict(zip(np.flatnonzero(still).tolist(), first[still].tolist(), strict=True))
        self.growth = Growth(model.lowered, model.readout, self._last + 1, stages, held)

    def __call__(self, stage: int) -> Objective:
        whole, compiled, links = self._whole, self._whole.compiled, self._whole.links
        if stage >= self._last:
            return whole
        # An ideal simulation skips rotations at zero by itself, so it needs no shorter circuit.
        if not whole.info.capabilities.built_in or noise_of(compiled.connection.execution.primitive):
            compiled = CompiledModel(
                whole.model, compiled.connection, self.growth.circuit(stage), links is not None
            )
        if links is not None:
            links = links & ~np.isin(whole.model.angles.link_slot, self.growth.idle_slots(stage))
        return CircuitObjective(whole.problem, compiled, links)
