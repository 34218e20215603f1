"""What the ideal and the noisy simulator of light cones share."""

from __future__ import annotations

from abc import ABC, abstractmethod

import numpy as np

from ...circuits.lowering import LoweredCircuit
from ...circuits.readout import Observables


class ByCones(ABC):
    """A simulator with the methods and shapes of `Simulator`.

    It draws no outcomes. Shot noise is normal, and the variances that it reports are the true ones.
    """

    keeps_best = False

    def __init__(self, circuit: LoweredCircuit, readout: Observables) -> None:
        self._circuit, self._readout = circuit, readout

    def shifted(
        self, angles: np.ndarray, slots: np.ndarray, shots: int, repeats: int, rng: np.random.Generator
    ) -> np.ndarray:
        """See `Simulator.shifted`."""
        angles, slots = self._checked(angles), np.asarray(slots, np.int64)
        if repeats < 1:
            raise ValueError(f"repeats={repeats} is out of range. Give 1 or more.")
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
        angles = self._checked(angles)
        if copies.shape != (shape := (len(angles), len(self._readout.parts))):
            raise ValueError(f"copies has the shape {copies.shape}. Give {shape}: the rows by the parts.")
        out = self._draw(True, angles, np.empty(0, np.int64), shots * np.maximum(copies, 1)[:, None], rng)
        return (out[:, :, 0] * (copies > 0)[:, None])[..., None]

    @abstractmethod
    def _means(self, angles: np.ndarray, slots: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Exact outputs less their constants, as (rows, 1 + 2·slots, outputs)."""

    @abstractmethod
    def _draw(
        self, parts: bool, angles: np.ndarray, slots: np.ndarray, shots: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """Noisy means and variances of the outputs, or of the `parts`. `shots` broadcasts to either."""

    def _checked(self, angles: np.ndarray) -> np.ndarray:
        """Compiled code checks no bounds, and would be compiled anew for each other kind of array."""
        angles, slots = np.require(angles, float, ["C", "W"]), len(self._circuit.expressions)
        if angles.ndim != 2 or angles.shape[1] != slots:
            raise ValueError(f"angles has the shape {angles.shape}. Give (rows, {slots}).")
        return angles
