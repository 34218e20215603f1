"""Normal shot noise for a wide circuit under a device's errors.

Each term's variance is exact. So is the covariance of two terms on a common qubit, which share its readout
error: it comes from the mean of their product. The joint cone of two terms further apart is often too large,
so they get their ideal covariance, times the factor by which errors shrink each of them. That leaves out
the errors of a gate that joins the two.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np
from qiskit.quantum_info import PauliList
from scipy.sparse import csr_array, eye_array, triu

from ...circuits.cones import footprints
from ...circuits.lowering import LoweredCircuit
from ..arrays import NO_SLOTS, batches
from .columns import Columns
from .layout import cells_of, empty_states, lay_out
from .patches import Terms, WideCone
from .windows import Windows

# Each product of two terms is one more string to read.
_MOST_PRODUCTS = 10_000
# The random points at which noisy means are regressed on ideal ones.
_TRIALS = 8


class _Basis(NamedTuple):
    """The `terms` of one basis with their (terms, outputs) `weights`, and the pairs that covary.

    Those are `left[k]` and `right[k]`, by position in `terms`, and are `span` of the pairs of all bases.
    """

    terms: np.ndarray
    weights: csr_array
    left: np.ndarray
    right: np.ndarray
    span: slice


class NoisyShots:
    """Draws the `columns` of `paulis`. `windows` makes the reader of some strings.

    Raises:
        WideCone: If the ideal cones are too large, or too many terms overlap.
    """

    def __init__(
        self,
        circuit: LoweredCircuit,
        paulis: PauliList,
        columns: Columns,
        windows: Callable[[PauliList], Windows],
    ) -> None:
        near, self._bases, self._size = footprints(circuit, paulis), [], columns.size
        self._pairs, self._count, self._slots = (
            np.empty((0, 2), np.int64),
            len(paulis),
            len(circuit.expressions),
        )
        for group in np.unique(columns.groups):
            weights = columns.in_basis(group)
            terms, start = np.flatnonzero(np.diff(weights.indptr)), len(self._pairs)
            left, right = triu(near[terms] @ near[terms].T, k=1, format="csr").nonzero()
            self._bases.append(_Basis(terms, weights[terms], left, right, slice(start, start + len(left))))
            self._pairs = np.vstack([self._pairs, np.column_stack([terms[left], terms[right]])])
        support = csr_array(paulis.x | paulis.z)
        self._touching = np.flatnonzero((support[self._pairs[:, 0]] * support[self._pairs[:, 1]]).sum(axis=1))
        if len(self._touching) > _MOST_PRODUCTS:
            raise WideCone(f"more than {_MOST_PRODUCTS:,} pairs of terms overlap, the most that shots allow")
        ideal, each = Terms(circuit, paulis), eye_array(len(paulis), format="csr")
        self._layout, flips = lay_out(ideal, ideal.sampled_patches(each), each)
        self._cells = cells_of(self._layout, flips, np.zeros(len(paulis), int), np.arange(len(paulis)))
        left, right = self._pairs[self._touching].T
        bits = (np.vstack([b, b[left] ^ b[right]]) for b in (paulis.z, paulis.x))
        self.windows = windows(PauliList.from_symplectic(*bits))

    def draw(
        self, angles: np.ndarray, slots: np.ndarray, shots: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """Means and their variances, as `Simulator.shifted` gives them. `shots` broadcasts to either."""
        means = self.windows.shifted(angles, slots, rng)
        shape, means = (*means.shape[:2], self._size), means.reshape(-1, means.shape[2])
        rows, points = np.divmod(np.arange(len(means)), shape[1])
        columns, moves = (
            np.concatenate([[0], slots, slots]),
            np.repeat([0, 1, -1], [1, len(slots), len(slots)]),
        )
        found = np.zeros((3, len(means), self._size))
        for some in batches(len(means), self._count**2):
            moved = columns[points[some], None] == np.arange(self._slots)
            at = angles[rows[some]] + moved * (np.pi / 2 * moves[points[some], None])
            covariances = self._ideal(at)[1] * self._shrinkage
            left, right = self._pairs[self._touching].T
            own = means[some]
            covariances[:, self._touching] = own[:, self._count :] - own[:, left] * own[:, right]
            for basis in self._bases:
                found[:, some] += _one_shot(basis, own[:, basis.terms], covariances[:, basis.span], rng)
        mean, variance, noise = found.reshape(3, *shape)
        return np.stack([mean + noise / np.sqrt(shots), variance / shots], axis=1)

    @cached_property
    def _shrinkage(self) -> np.ndarray:
        """The factor on each pair's ideal covariance. A term whose mean is always 0 counts as not shrunk."""
        rng = np.random.default_rng(0)
        angles = rng.uniform(0, 2 * np.pi, (_TRIALS, self._slots))
        ideal = self._ideal(angles)[0]
        noisy = self.windows.shifted(angles, NO_SLOTS, rng)[:, 0, : self._count]
        factors = ((noisy * ideal).sum(axis=0) + 1e-3) / ((ideal * ideal).sum(axis=0) + 1e-3)
        return factors.clip(0, 1)[self._pairs].prod(axis=1)

    def _ideal(self, angles: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Without errors, the mean of each term and the covariance of each pair."""
        from .kernel import moments  # imports Numba, which is slow

        found = np.empty((len(angles), self._count)), np.empty((len(angles), len(self._pairs)))
        moments(self._layout, self._cells, self._pairs, angles, empty_states(self._layout), *found)
        return found


def _one_shot(
    basis: _Basis, means: np.ndarray, covariances: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """One basis's part of the outputs' mean, of a shot's variance, and of a draw of its noise."""
    _, weights, left, right, _ = basis
    own = 1 - means**2
    variance = np.maximum(own @ (weights * weights) + 2 * covariances @ (weights[left] * weights[right]), 0)
    if np.ptp(weights.indices) == 0:  # a single output needs only its variance
        return np.array([means @ weights, variance, np.sqrt(variance) * rng.standard_normal((len(means), 1))])
    lower = own[:, :, None] * np.eye(own.shape[1])
    lower[:, right, left] = covariances
    try:
        root = np.linalg.cholesky(lower)
    except np.linalg.LinAlgError:  # some sum of terms does not vary
        sizes, axes = np.linalg.eigh(lower)
        root = axes * np.sqrt(np.maximum(sizes, 0))[:, None]
    noise = (root @ rng.standard_normal((*own.shape, 1)))[..., 0]
    return np.array([means @ weights, variance, noise @ weights])
