"""Write patches as the arrays that the kernel reads."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import reduce
from operator import xor
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from ...circuits.cones import members
from ...circuits.rotations import Pauli, Rotation
from ..arrays import empty_packs
from ..program import TERM
from .patches import Patch, Terms, coordinates, extended

# The rotation number `turn`, about the one term at `start`. Or with `turn` −1, the sum of the terms
# start:stop, whose inverse follows them. After it, only the first `packs` packs of the state are not zero.
_PASS = np.dtype([(name, np.int64) for name in ("turn", "start", "stop", "packs")])
# The terms start:stop, which are one patch's share of `column`.
_SHARE = np.dtype([(name, np.int64) for name in ("column", "start", "stop")])
# The passes start:stop, and the shares first:last.
_PATCH = np.dtype([(name, np.int64) for name in ("start", "stop", "first", "last", "packs")])


class Layout(NamedTuple):
    """Patches that give weighted sums of terms, the *columns*.

    Attributes:
        slots: The slot of each rotation, or −1.
        scales: The factor from that slot's angle, or from 1, to the rotation's.
    """

    patches: np.ndarray
    passes: np.ndarray
    shares: np.ndarray
    terms: np.ndarray
    slots: np.ndarray
    scales: np.ndarray


class Cells(NamedTuple):
    """Where the amplitudes of all patches meet. A *cell* is one bit pattern of all qubits, in one column.

    Attributes:
        of_amplitude: The cell of each amplitude, share after share.
        starts: Where each column's cells start, and the last one's stop.
        draws: For each cell, its random number if other columns of its basis have its pattern too, else −1.
        outputs: The output that each column adds to.
    """

    of_amplitude: np.ndarray
    starts: np.ndarray
    draws: np.ndarray
    outputs: np.ndarray


def lay_out(
    terms: Terms, patches: Sequence[Patch], weights: csr_array
) -> tuple[Layout, list[tuple[int, ...]]]:
    """The layout for `weights`, shaped (terms, columns), and the basis of each patch's state."""
    turns = {step: found for step in terms.expansions if isinstance(found := terms.steps[step], Rotation)}
    numbers = {step: number for number, step in enumerate(turns)}
    rows, bases = [], []
    passes: list[tuple[int, ...]] = []
    shares: list[tuple[int, ...]] = []
    written: list[tuple[int, int, complex]] = []
    for patch in patches:
        steps, start, first, reached = sorted(patch.steps), len(passes), len(shares), 0
        basis = extended((), terms.flips(steps, patch.terms))  # in time order, so that the state grows late
        for step in steps:
            local = _local(terms.expansions[step], basis)
            reached = max(reached, local[-1][0].bit_length())
            passes.append(
                (numbers.get(step, -1), len(written), len(written) + len(local), 1 << max(reached - 3, 0))
            )
            written += local
            if step not in turns:
                written += _local([(pauli, np.conj(w)) for pauli, w in terms.expansions[step]], basis)
        by_column = defaultdict(list)
        for term in patch.terms:
            for entry in range(*weights.indptr[term : term + 2]):
                by_column[weights.indices[entry]].append((terms.images[term], weights.data[entry]))
        for column, share in by_column.items():
            shares.append((column, len(written), len(written) + len(share)))
            written += _local(share, basis)
        rows.append((start, len(passes), first, len(shares), patch.packs))
        bases.append(basis)
    layout = Layout(
        np.array(rows, _PATCH),
        np.array(passes, _PASS),
        np.array(shares, _SHARE),
        np.array(written, TERM),
        np.array([turn.slot for turn in turns.values()], np.int64),
        np.array([turn.scale for turn in turns.values()], float),
    )
    return layout, bases


def cells_of(
    layout: Layout, bases: Sequence[Sequence[int]], groups: np.ndarray, outputs: np.ndarray
) -> Cells:
    """The cells of columns that are measured in the bases `groups`, and add to `outputs`."""
    # Patterns have as many bits as the circuit has qubits, so they are told apart by a linear 64-bit hash.
    rng = np.random.default_rng(0)
    width = max((vector.bit_length() for basis in bases for vector in basis), default=0)
    by_qubit = rng.integers(1 << 63, size=width).tolist()
    by_group = rng.integers(1 << 63, size=groups.max(initial=0) + 1)
    found: list[list[tuple[int, np.ndarray]]] = [[] for _ in groups]
    size = 0
    for patch, basis in zip(layout.patches, bases, strict=True):
        keys = np.zeros(8 * patch["packs"], np.int64)
        for bit, vector in enumerate(basis):
            keys[1 << bit : 2 << bit] = keys[: 1 << bit] ^ reduce(xor, (by_qubit[q] for q in members(vector)))
        for column in layout.shares["column"][patch["first"] : patch["last"]]:
            found[column].append((size, keys))
            size += len(keys)
    of_amplitude, starts, distinct = np.empty(size, np.int32), [0], [np.empty(0, np.int64)]
    for group, shares in zip(groups, found, strict=True):
        # The pattern 0 sorts first, so a column's first cell is its mean.
        keys, cells = np.unique(np.concatenate([keys for _, keys in shares]), return_inverse=True)
        places = np.concatenate([np.arange(start, start + len(keys)) for start, keys in shares])
        of_amplitude[places] = starts[-1] + cells
        starts.append(starts[-1] + len(keys))
        distinct.append(keys ^ by_group[group])
    _, patterns, counts = np.unique(np.concatenate(distinct), return_inverse=True, return_counts=True)
    draws = np.where(counts > 1, np.cumsum(counts > 1) - 1, -1).astype(np.int32)[patterns]
    return Cells(of_amplitude, np.array(starts), draws, outputs)


def empty_states(layout: Layout) -> np.ndarray:
    """Room for four states."""
    return empty_packs(4 * layout.patches["packs"].max(initial=1)).reshape(4, -1, 16)


def _local(paulis: Iterable[tuple[Pauli, complex]], basis: Sequence[int]) -> list[tuple[int, int, complex]]:
    """A sum of Paulis as `TERM`s on the qubits of `basis`, sorted by flip."""
    terms = [
        (
            coordinates(x, basis)[0],
            sum(((z & vector).bit_count() & 1) << bit for bit, vector in enumerate(basis)),
            weight * (1, 1j, -1, -1j)[(phase + 2 * (x & z).bit_count()) & 3],
        )
        for (x, z, phase), weight in paulis
    ]
    return sorted(terms, key=lambda term: term[0])
