"""The light cones of one circuit, compiled for the kernel."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import Executor
from functools import cached_property
from typing import Any

import numpy as np

from ...circuits.lowering import LoweredCircuit
from ...circuits.readout import Observables
from ..arrays import checked_angles, checked_weights, rows_of
from ..threads import BYTES_PER_AMPLITUDE, Workers, blocks
from .base import ByCones
from .columns import Columns
from .layout import Cells, Layout, cells_of, empty_states, lay_out
from .patches import WIDEST, Patch, Terms


class ConeSimulator(ByCones):
    """The ideal simulator. Its shot noise has the exact covariance of real shots, among all outputs.

    Attributes:
        work: What a row costs, in passes over one pack.

    Raises:
        WideCone: If a cone has more than `widest` qubits, or they are too large in all to be `sampled`.
    """

    def __init__(
        self,
        circuit: LoweredCircuit,
        readout: Observables,
        *,
        sampled: bool = False,
        executor: Executor | None = None,
        widest: int = WIDEST,
    ) -> None:
        super().__init__(circuit, readout)
        self._terms = Terms(circuit, readout.paulis, widest)
        patches = self._sampled_patches if sampled else self._exact_patches
        self.work = sum(patch.work for patch in patches)
        self._workers = Workers(
            executor, max((len(p.basis) for p in patches), default=0), BYTES_PER_AMPLITUDE
        )

    def adjoint(
        self, angles: np.ndarray, slots: np.ndarray, weights: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """See `Simulator.adjoint`."""
        angles, weights = checked_angles(angles, self._slots), checked_weights(weights, self._readout)
        places, order, count = self._places(np.asarray(slots, np.int64))
        jobs = [
            (self._exact, places, angles[rows], rows_of(weights, rows), count)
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

    def _means(self, angles: np.ndarray, slots: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        places, order, count = self._places(slots)
        work = self.work * (1 + count // max(len(self._exact.patches), 1))
        shape = 1 + 2 * count, self._readout.size
        jobs = [(self._exact, places, angles[rows], shape) for rows in self._pieces(len(angles), work)]
        changes = np.concatenate(self._map(_shift, jobs))
        changes[:, 1:] += changes[:, :1]
        return changes[:, np.concatenate([[0], 1 + order, 1 + count + order])]

    def _draw(
        self, parts: bool, angles: np.ndarray, slots: np.ndarray, shots: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        layout, cells = self._by_basis if parts else self._sampled
        size = len(self._readout.parts) if parts else self._readout.size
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
        places, distinct = np.full(self._slots + 1, -1), np.unique(slots)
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
