"""The light cones of one circuit, compiled for the kernel."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import Executor
from functools import cached_property
from typing import Any

import numpy as np

from ...circuits.lowering import LoweredCircuit
from ...circuits.readout import Observables
from ..threads import BYTES_PER_AMPLITUDE, Workers, blocks
from .columns import Columns, check_copies, checked, shot_counts
from .layout import Cells, Layout, cells_of, empty_states, lay_out
from .patches import WIDEST, Patch, Terms

_NO_SLOTS = np.empty(0, np.int64)


class ConeSimulator:
    """An ideal simulator of the light cone of each term, with the methods and shapes of `Simulator`.

    It draws no outcomes. Shot noise is normal, with the exact covariance of real shots among all outputs,
    and the variances that it reports are the true ones.

    Attributes:
        work: What a row costs, in passes over one pack.

    Raises:
        WideCone: If a cone has more than `widest` qubits, or they are too large in all to be `sampled`.
    """

    keeps_best = False

    def __init__(
        self,
        circuit: LoweredCircuit,
        readout: Observables,
        *,
        sampled: bool = False,
        executor: Executor | None = None,
        widest: int = WIDEST,
    ) -> None:
        self._circuit, self._readout = circuit, readout
        self._terms = Terms(circuit, readout.paulis, widest)
        patches = self._sampled_patches if sampled else self._exact_patches
        self.work = sum(patch.work for patch in patches)
        self._workers = Workers(
            executor, max((len(p.basis) for p in patches), default=0), BYTES_PER_AMPLITUDE
        )

    def shifted(
        self, angles: np.ndarray, slots: np.ndarray, shots: int, repeats: int, rng: np.random.Generator
    ) -> np.ndarray:
        """See `Simulator.shifted`."""
        angles, slots = checked(angles, self._circuit), np.asarray(slots, np.int64)
        counts = shot_counts(shots, repeats, slots)
        if shots and len(self._readout.paulis):
            out = self._sample(*self._sampled, self._readout.size, angles, slots, counts, rng)
        else:
            out = np.zeros((len(angles), 2, 1 + 2 * len(slots), self._readout.size))
            places, order, count = self._places(slots)
            work = self.work * (1 + count // max(len(self._exact.patches), 1))
            shape = 1 + 2 * count, self._readout.size
            jobs = [(self._exact, places, angles[rows], shape) for rows in self._pieces(len(angles), work)]
            changes = np.concatenate(self._map(_shift, jobs))
            changes[:, 1:] += changes[:, :1]
            out[:, 0] = changes[:, np.concatenate([[0], 1 + order, 1 + count + order])]
        out[:, 0] += self._readout.constants
        return out

    def by_basis(
        self, angles: np.ndarray, shots: int, copies: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """See `Simulator.by_basis`."""
        angles = checked(angles, self._circuit)
        check_copies(copies, angles, self._readout)
        counts = shots * np.maximum(copies, 1)[:, None]
        out = self._sample(*self._by_basis, copies.shape[1], angles, _NO_SLOTS, counts, rng)
        return (out[:, :, 0] * (copies > 0)[:, None])[..., None]

    def adjoint(
        self, angles: np.ndarray, slots: np.ndarray, weights: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """See `Simulator.adjoint`."""
        angles, weights = checked(angles, self._circuit), np.require(weights, float, ["C", "W"])
        places, order, count = self._places(np.asarray(slots, np.int64))
        jobs = [
            (self._exact, places, angles[rows], weights[rows] if len(weights) > 1 else weights, count)
            for rows in self._pieces(len(angles), 3 * self.work)
        ]
        values, slopes = zip(*self._map(_adjoint, jobs), strict=True)
        return np.concatenate(values) + self._readout.constants, np.concatenate(slopes)[:, order]

    @cached_property
    def _exact_patches(self) -> list[Patch]:
        return self._terms.patches([(0,)] * len(self._readout.paulis))

    @cached_property
    def _exact(self) -> Layout:
        return lay_out(self._terms, self._exact_patches, self._readout.coefficients)[0]

    @cached_property
    def _sampled_columns(self) -> Columns:
        return Columns.of_outputs(self._readout)

    @cached_property
    def _sampled_patches(self) -> list[Patch]:
        return self._terms.sampled_patches(self._sampled_columns.weights)

    @cached_property
    def _sampled(self) -> tuple[Layout, Cells]:
        return self._compiled(self._sampled_columns, self._sampled_patches)

    @cached_property
    def _by_basis(self) -> tuple[Layout, Cells]:
        columns = Columns.of_parts(self._readout)
        return self._compiled(columns, self._terms.sampled_patches(columns.weights))

    def _compiled(self, columns: Columns, patches: list[Patch]) -> tuple[Layout, Cells]:
        layout, bases = lay_out(self._terms, patches, columns.weights)
        return layout, cells_of(layout, bases, columns.groups, columns.outputs)

    def _sample(
        self,
        layout: Layout,
        cells: Cells,
        size: int,
        angles: np.ndarray,
        slots: np.ndarray,
        shots: np.ndarray,
        rng: np.random.Generator,
    ) -> np.ndarray:
        """Noisy means and their variances. `shots` broadcasts to (rows, 1 + 2·slots, outputs)."""
        turns = np.full(angles.shape[1] + 1, -1)  # fixed rotations, with slot −1, land last
        turns[layout.slots] = np.arange(len(layout.slots))
        pieces = self._pieces(len(angles), self.work * (1 + 2 * len(slots)))
        rngs = (
            [rng] if len(pieces) == 1 else map(np.random.default_rng, rng.integers(1 << 63, size=len(pieces)))
        )
        jobs = [
            (layout, cells, turns[:-1][slots], angles[rows], own, size)
            for rows, own in zip(pieces, rngs, strict=True)
        ]
        out = np.concatenate(self._map(_sample, jobs))
        out[:, 0] += out[:, 2] / np.sqrt(shots)
        out[:, 1] /= shots
        return out[:, :2]

    def _places(self, slots: np.ndarray) -> tuple[np.ndarray, np.ndarray, int]:
        """The position of each rotation and of each of `slots` among the distinct slots, and their number."""
        places, distinct = np.full(len(self._circuit.expressions) + 1, -1), np.unique(slots)
        places[distinct] = np.arange(len(distinct))
        return places[self._exact.slots], places[slots], len(distinct)

    def _pieces(self, rows: int, work: int) -> list[slice]:
        return blocks(rows, self._workers.pieces(rows * work)) if rows else [slice(0)]

    def _map(self, function: Callable[..., Any], jobs: list[Any]) -> list[Any]:
        return [function(*jobs[0])] if len(jobs) == 1 else self._workers.map(function, jobs)


def _shift(layout: Layout, places: np.ndarray, angles: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    from .kernel import shift  # imports Numba, which is slow

    out = np.zeros((len(angles), *shape))
    shift(layout, places, angles, empty_states(layout), out)
    return out


def _adjoint(
    layout: Layout, places: np.ndarray, angles: np.ndarray, weights: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    from .kernel import adjoint

    values, slopes = (
        np.zeros((len(angles), weights.shape[2])),
        np.zeros((len(angles), count, weights.shape[1])),
    )
    adjoint(layout, places, angles, weights, empty_states(layout), values, slopes)
    return values, slopes


def _sample(
    layout: Layout, cells: Cells, moves: np.ndarray, angles: np.ndarray, rng: np.random.Generator, size: int
) -> np.ndarray:
    from .kernel import sample

    out = np.zeros((len(angles), 3, 1 + 2 * len(moves), size))
    sample(layout, cells, moves, angles, rng, empty_states(layout), out)
    return out
