"""Get less noise out of the same shots of one observable, by sharing them unequally among its bases."""

from __future__ import annotations

import numpy as np

from .base import Readings, Runner


class SharingRunner(Runner):
    """Reads `whole`'s operator with more shots on some bases. `copies` is (rows of a sample or 1, bases)."""

    def __init__(self, whole: Runner, copies: np.ndarray) -> None:
        super().__init__(whole.circuit, whole.readout, whole.capabilities, whole.tariff, whole.rng)
        self._whole, self._copies = whole, copies

    def run(self, angles: np.ndarray, shots: int | None) -> Readings:
        copies = np.tile(self._copies, (len(angles) // len(self._copies), 1))
        mean, variance = self._whole.by_basis(angles, shots or 0, copies)
        return Readings(mean.sum(axis=1) + self.readout.constants, variance.sum(axis=1))
