"""The light cones of an ISA circuit, under a device's noise."""

from __future__ import annotations

from concurrent.futures import Executor
from functools import cached_property

import numpy as np
from qiskit.quantum_info import PauliList
from scipy.sparse import csr_array

from ...circuits.lowering import LoweredCircuit
from ...circuits.readout import Observables
from ..density import DeviceNoise
from .columns import Columns, check_copies, checked, shot_counts
from .noisy_shots import NoisyShots
from .windows import Windows

_NO_SLOTS = np.empty(0, np.int64)


class NoisyCones:
    """A simulator with the methods and shapes of `Simulator`, and the values of `NoisySimulator`.

    Attributes:
        work: What a row costs, in packs.

    Raises:
        WideCone: If a term's causal cone is too large, or its ideal one if it is `sampled`.
    """

    keeps_best = False

    def __init__(
        self,
        circuit: LoweredCircuit,
        readout: Observables,
        noise: DeviceNoise,
        *,
        sampled: bool = False,
        executor: Executor | None = None,
    ) -> None:
        self._circuit, self._readout, self._noise, self._executor = circuit, readout, noise, executor
        self.work = (self._sampled.windows if sampled else self._exact).work

    def shifted(
        self, angles: np.ndarray, slots: np.ndarray, shots: int, repeats: int, rng: np.random.Generator
    ) -> np.ndarray:
        """See `Simulator.shifted`."""
        angles, slots = checked(angles, self._circuit), np.asarray(slots, np.int64)
        counts = shot_counts(shots, repeats, slots)
        if shots:
            out = self._sampled.draw(angles, slots, counts, rng)
        else:
            out = np.zeros((len(angles), 2, len(counts), self._readout.size))
            out[:, 0] = _times(self._exact.shifted(angles, slots, rng), self._readout.coefficients)
        out[:, 0] += self._readout.constants
        return out

    def by_basis(
        self, angles: np.ndarray, shots: int, copies: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """See `Simulator.by_basis`."""
        angles = checked(angles, self._circuit)
        check_copies(copies, angles, self._readout)
        out = self._by_basis.draw(angles, _NO_SLOTS, shots * np.maximum(copies, 1)[:, None], rng)
        return (out[:, :, 0] * (copies > 0)[:, None])[..., None]

    def adjoint(
        self, angles: np.ndarray, slots: np.ndarray, weights: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """See `Simulator.adjoint`."""
        angles, coefficients = checked(angles, self._circuit), self._readout.coefficients
        values, slopes = self._exact.adjoint(
            angles, np.asarray(slots, np.int64), _times(weights, coefficients.T)
        )
        return values @ coefficients + self._readout.constants, slopes

    @cached_property
    def _exact(self) -> Windows:
        return self._windows(self._readout.paulis)

    @cached_property
    def _sampled(self) -> NoisyShots:
        return NoisyShots(
            self._circuit, self._readout.paulis, Columns.of_outputs(self._readout), self._windows
        )

    @cached_property
    def _by_basis(self) -> NoisyShots:
        return NoisyShots(self._circuit, self._readout.paulis, Columns.of_parts(self._readout), self._windows)

    def _windows(self, strings: PauliList) -> Windows:
        return Windows(self._circuit, strings, self._noise, self._executor)


def _times(array: np.ndarray, matrix: csr_array) -> np.ndarray:
    """`array @ matrix`, for an array of any rank."""
    return (array.reshape(-1, matrix.shape[0]) @ matrix).reshape(*array.shape[:-1], matrix.shape[1])
