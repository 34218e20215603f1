"""What the ideal and the noisy simulator of light cones share."""

from __future__ import annotations

from abc import ABC, abstractmethod

import numpy as np

from ...circuits.lowering import LoweredCircuit
from ...circuits.readout import Observables
from ..arrays import NO_SLOTS, check_copies, check_repeats, checked_angles


class ByCones(ABC):
    """A simulator with the methods and shapes of `Simulator`.

    It draws no outcomes. Shot noise is normal, and the variances that it reports are the true ones.
    """

    keeps_best = False

    def __init__(self, circuit: LoweredCircuit, readout: Observables) -> None:
        self._circuit, self._readout, self._slots = circuit, readout, len(circuit.expressions)

    def shifted(
        self, angles: np.ndarray, slots: np.ndarray, shots: int, repeats: int, rng: np.random.Generator
    ) -> np.ndarray:
        """See `Simulator.shifted`."""
        angles, slots = checked_angles(angles, self._slots), np.asarray(slots, np.int64)
        check_repeats(repeats)
        if shots and len(self._readout.paulis):
            counts = np.full((1 + 2 * len(slots), 1), float(shots))
            counts[0] *= repeats
            out = self._draw(False, angles, slots, counts, rng)
        else:
            out = np.zeros((len(angles), 2, 1 + 2 * len(slots), self._readout.size))
            out[:, 0] = self._means(angles, slots, rng)
        out[:, 0] += self._readout.constants
        return out

    def by_basis(
        self, angles: np.ndarray, shots: int, copies: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """See `Simulator.by_basis`."""
        angles = checked_angles(angles, self._slots)
        check_copies(copies, len(angles), self._readout)
        out = self._draw(True, angles, NO_SLOTS, shots * np.maximum(copies, 1)[:, None], rng)
        return (out[:, :, 0] * (copies > 0)[:, None])[..., None]

    @abstractmethod
    def _means(self, angles: np.ndarray, slots: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Exact outputs less their constants, as (rows, 1 + 2·slots, outputs)."""

    @abstractmethod
    def _draw(
        self, parts: bool, angles: np.ndarray, slots: np.ndarray, shots: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """Noisy means and variances of the outputs, or of the `parts`. `shots` broadcasts to either."""
