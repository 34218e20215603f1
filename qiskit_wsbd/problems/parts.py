"""Run a model's readout in the parts that its light cones tell apart."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from ..circuits.colouring import Cones
from ..circuits.readout import Observables
from ..runners.base import Readings, Runner, displaced, pooled, repeated
from ..runners.connection import Connection
from .shifts import SLOT_RULE, Expansion


class Parts:
    """The parts of what `whole` reads, with the cones of the `slots` and of the `weights`."""

    def __init__(self, slots: Cones, weights: Cones, whole: Runner, connection: Connection) -> None:
        self.slots, self.weights, self._whole, self._connection = slots, weights, whole, connection
        # Where any observable gets the same noise, parts are sent larger, so that theirs sums to the whole's.
        gaussian = whole.capabilities.noise == "gaussian"
        self._gains = np.sqrt(np.bincount(slots.outputs))[slots.outputs] ** gaussian

    @cached_property
    def runner(self) -> Runner:
        """What reads them."""
        parts = self.slots.parts
        if (self._gains > 1).any():
            parts = Observables([op * gain for op, gain in zip(parts.operators, self._gains, strict=True)])
        return self._connection.runner(self._whole.circuit, parts)

    def read(self, rows: np.ndarray, shots: int | None, copies: np.ndarray | None = None) -> Readings:
        """Each part, as (rows, parts)."""
        mean, variance = repeated(self.runner, rows, shots, copies)
        return Readings(mean / self._gains, variance / self._gains**2)

    def shifted(
        self, angles: np.ndarray, slots: np.ndarray, shots: int | None, repeats: int = 1
    ) -> Expansion:
        """Parameter shift of `slots`, with those of one colour in one row."""
        if self.slots.colours is None:
            readings = self.runner.shifted(angles, slots, shots, repeats)
        else:
            rows = displaced(angles, slots, SLOT_RULE.offsets, repeats, self.slots.rows(slots))
            readings = pooled(self.read(np.concatenate(rows), shots), len(angles), repeats)
        return SLOT_RULE.apply_within(self.slots, slots, readings)

    def merged(self, active: np.ndarray, sides: int, copies: np.ndarray) -> np.ndarray:
        """A request's `copies` for rows that weights share: each is run as often as any of them asks."""
        rows, shifted = self.weights.rows(active), sides * len(active)
        most = np.zeros((self.weights.count(active), sides), int)
        np.maximum.at(most, rows, copies[:shifted].reshape(sides, -1).T)
        return np.vstack([most.T.reshape(-1, 1), copies[shifted:]])
