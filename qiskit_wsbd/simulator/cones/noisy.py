"""The light cones of an ISA circuit, under a device's noise."""

from __future__ import annotations

from concurrent.futures import Executor
from functools import cached_property

import numpy as np
from qiskit.quantum_info import PauliList
from scipy.sparse import csr_array

from ...circuits.lowering import LoweredCircuit
from ...circuits.readout import Observables
from ..arrays import checked_angles
from ..density import DeviceNoise
from .base import ByCones
from .columns import Columns
from .noisy_shots import NoisyShots
from .windows import Windows


class NoisyCones(ByCones):
    """The simulator under a device's noise. Its means are those of `NoisySimulator`.

    Attributes:
        work: What a row costs, in packs.

    Raises:
        WideCone: If a term's causal cone is too large, or its ideal one if it is `sampled`.
    """

    def __init__(
        self,
        circuit: LoweredCircuit,
        readout: Observables,
        noise: DeviceNoise,
        *,
        sampled: bool = False,
        executor: Executor | None = None,
    ) -> None:
        super().__init__(circuit, readout)
        self._noise, self._executor = noise, executor
        self.work = (self._sampled.windows if sampled else self._exact).work

    def adjoint(
        self, angles: np.ndarray, slots: np.ndarray, weights: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """See `Simulator.adjoint`."""
        angles, coefficients = checked_angles(angles, self._slots), self._readout.coefficients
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

    def _means(self, angles: np.ndarray, slots: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return _times(self._exact.shifted(angles, slots, rng), self._readout.coefficients)

    def _draw(
        self, parts: bool, angles: np.ndarray, slots: np.ndarray, shots: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        return (self._by_basis if parts else self._sampled).draw(angles, slots, shots, rng)

    def _windows(self, strings: PauliList) -> Windows:
        return Windows(self._circuit, strings, self._noise, self._executor)


def _times(array: np.ndarray, matrix: csr_array) -> np.ndarray:
    """`array @ matrix`, for an array of any rank."""
    return (array.reshape(-1, matrix.shape[0]) @ matrix).reshape(*array.shape[:-1], matrix.shape[1])
