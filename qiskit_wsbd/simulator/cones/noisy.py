"""The light cones of an ISA circuit, under a device's noise.

Shot noise is normal. Each term's variance is exact, and so is the covariance of two terms of one basis that
share a qubit or whose ideal cones meet: it comes from the mean of their product. Any other two covary only
through one error that reaches both, which is left out.
"""

from __future__ import annotations

from collections.abc import Sequence
from concurrent.futures import Executor
from functools import cached_property
from typing import NamedTuple

import numpy as np
from qiskit.quantum_info import PauliList
from scipy.sparse import csr_array, triu, vstack

from ...circuits.cones import footprints
from ...circuits.lowering import LoweredCircuit
from ...circuits.readout import Observables
from ..density import DeviceNoise
from ..threads import blocks
from .columns import Columns, check_copies, checked, shot_counts
from .patches import WideCone
from .windows import Windows

# Each pair's product is one more string to read.
_MOST_PAIRS = 20_000
# Covariance matrices are factored in batches of about this many numbers.
_BATCH = 1 << 22
_NO_SLOTS = np.empty(0, np.int64)


class _Basis(NamedTuple):
    """The `terms` of one basis, with their (terms, outputs) `weights`.

    The terms `left[k]` and `right[k]`, by position, covary. Their product is the string `products[k]`.
    """

    terms: np.ndarray
    weights: csr_array
    left: np.ndarray
    right: np.ndarray
    products: np.ndarray


class NoisyCones:
    """A simulator with the methods and shapes of `Simulator`, and the values of `NoisySimulator`.

    Attributes:
        work: What a row costs, in packs.

    Raises:
        WideCone: If a term's causal cone is too large, or too many terms covary to be `sampled`.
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
        self._near = footprints(circuit, readout.paulis)
        self.work = (self._sampled[0] if sampled else self._exact).work

    def shifted(
        self, angles: np.ndarray, slots: np.ndarray, shots: int, repeats: int, rng: np.random.Generator
    ) -> np.ndarray:
        """See `Simulator.shifted`."""
        angles, slots = checked(angles, self._circuit), np.asarray(slots, np.int64)
        counts = shot_counts(shots, repeats, slots)
        if shots:
            out = _drawn(*self._sampled, angles, slots, counts, rng)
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
        out = _drawn(*self._by_basis, angles, _NO_SLOTS, shots * np.maximum(copies, 1)[:, None], rng)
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
        return Windows(self._circuit, self._readout.paulis, self._near, self._noise, self._executor)

    @cached_property
    def _sampled(self) -> tuple[Windows, list[_Basis]]:
        return self._compiled(Columns.of_outputs(self._readout))

    @cached_property
    def _by_basis(self) -> tuple[Windows, list[_Basis]]:
        return self._compiled(Columns.of_parts(self._readout))

    def _compiled(self, columns: Columns) -> tuple[Windows, list[_Basis]]:
        """Windows that read the terms, and after them the products of those that covary."""
        paulis, bases = self._readout.paulis, []
        count, factors = len(paulis), [np.empty((2, 0), int)]
        for group in np.unique(columns.groups):
            own = np.flatnonzero(columns.groups == group)
            adding = csr_array(
                (np.ones(len(own)), (own, columns.outputs[own])), (len(columns.groups), columns.size)
            )
            weights = columns.weights @ adding
            terms = np.flatnonzero(np.diff(weights.indptr))
            left, right = triu(self._near[terms] @ self._near[terms].T, k=1).nonzero()
            bases.append(_Basis(terms, weights[terms], left, right, count + np.arange(len(left))))
            factors.append(terms[np.array([left, right], int)])
            if (count := count + len(left)) > len(paulis) + _MOST_PAIRS:
                raise WideCone(f"more than {_MOST_PAIRS:,} pairs of terms covary, the most that shots allow")
        first, second = np.hstack(factors)
        bits = [np.vstack([b, b[first] ^ b[second]]) for b in (paulis.z, paulis.x)]
        near = vstack([self._near, self._near[first] + self._near[second]], format="csr")
        return Windows(
            self._circuit, PauliList.from_symplectic(*bits), near, self._noise, self._executor
        ), bases


def _drawn(
    windows: Windows,
    bases: Sequence[_Basis],
    angles: np.ndarray,
    slots: np.ndarray,
    shots: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """Noisy means and their variances. `shots` broadcasts to (rows, 1 + 2·slots, outputs)."""
    means = windows.shifted(angles, slots, rng)
    shape, means = (*means.shape[:2], bases[0].weights.shape[1]), means.reshape(-1, means.shape[2])
    mean, variance, noise = np.zeros((3, len(means), shape[2]))
    for terms, weights, left, right, products in bases:
        values = means[:, terms]
        own, shared = 1 - values**2, means[:, products] - values[:, left] * values[:, right]
        spread = np.maximum(own @ (weights * weights) + 2 * shared @ (weights[left] * weights[right]), 0)
        mean += values @ weights
        variance += spread
        if np.ptp(weights.indices) == 0:  # a single output needs only its variance
            noise += np.sqrt(spread) * rng.standard_normal((len(means), 1))
            continue
        for rows in blocks(len(means), 1 + len(means) * len(terms) ** 2 // _BATCH) if len(means) else ():
            covariance = own[rows, :, None] * np.eye(len(terms))
            covariance[:, right, left] = shared[rows]
            noise[rows] += (_root(covariance) @ rng.standard_normal((*own[rows].shape, 1)))[..., 0] @ weights
    return np.stack(
        [mean.reshape(shape) + noise.reshape(shape) / np.sqrt(shots), variance.reshape(shape) / shots], 1
    )


def _root(covariance: np.ndarray) -> np.ndarray:
    """R with R·Rᵀ = `covariance`, which is given by its lower triangle."""
    try:
        return np.linalg.cholesky(covariance)
    except np.linalg.LinAlgError:  # some sum of terms does not vary
        sizes, axes = np.linalg.eigh(covariance)
        return axes * np.sqrt(np.maximum(sizes, 0))[:, None]


def _times(array: np.ndarray, matrix: csr_array) -> np.ndarray:
    """`array @ matrix`, for an array of any rank."""
    return (array.reshape(-1, matrix.shape[0]) @ matrix).reshape(*array.shape[:-1], matrix.shape[1])
