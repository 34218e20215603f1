"""The compiled routine: runs forwards for values, and backwards for their dependence on every rotation.

An output is c + a·cos δ + b·sin δ in the shift δ of one rotation. The run backwards carries the output's
weights on the state. With the state before a block, they give the derivative by the block's matrix, and from
that come the a and b of its rotations. Noise cannot be undone, so states are kept from the run forwards.

Here a pack is simply 16 real numbers: the Paulis of a pair of qubits, or a row of its matrix.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from ..arrays import empty_packs
from ..kernel import entry_point
from ..packs import conj, fill, load, store, total
from ..passes import inlined, inner
from .program import Program


class _Workspace(NamedTuple):
    """The working memory of `run`.

    Attributes:
        states: All states.
        costates: The weights on the states before and after a block.
        offsets: Where each pack of a block's result is gathered from.
        products: For each fixed matrix, its product with the rest of its block.
        turns: Each rotation's cosine and sine.
        parts: Each rotation's a and b.
        small: Matrices for the run backwards.
        grid: The offsets of a matrix's rows, and of its columns.
    """

    states: np.ndarray
    costates: np.ndarray
    offsets: np.ndarray
    products: np.ndarray
    turns: np.ndarray
    parts: np.ndarray
    small: np.ndarray
    grid: np.ndarray


class Stretch(NamedTuple):
    """The blocks to run, and as (rows or 1, numbers) the state before them."""

    start: int
    stop: int
    initial: np.ndarray


def run(
    program: Program,
    stretch: Stretch,
    angles: np.ndarray,
    entries: np.ndarray,
    weights: np.ndarray,
    wanted: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """The `entries` of each row's final state, and how weighted sums of them depend on `wanted` rotations.

    `angles` has a column for each rotation, and `weights` is (rows or 1, sums, entries). The entry −1 is the
    trace, and the rotation −1 has no effect. A row reuses the states that it shares with the row before.

    Returns:
        The values as (rows, entries), and a and b as (2, rows, wanted, sums).
    """
    values, parts = (
        np.empty((len(angles), len(entries))),
        np.zeros((2, len(angles), len(wanted), weights.shape[1])),
    )
    sizes = program.packs, 2 * program.largest * bool(parts.size), 16 * len(program.fixed), 48
    packs = empty_packs(sum(sizes))
    _run(program, stretch, angles, entries, weights, wanted, packs, sizes[1], values, parts)
    return values, parts


@entry_point
def _run(
    program: Program,
    stretch: Stretch,
    angles: np.ndarray,
    entries: np.ndarray,
    weights: np.ndarray,
    wanted: np.ndarray,
    packs: np.ndarray,
    costate_packs: int,
    values: np.ndarray,
    parts: np.ndarray,
) -> None:
    rotations, split = len(program.pairs), program.packs + costate_packs
    grid, chosen = np.empty((2, 16), np.int64), np.zeros(rotations + 1, np.bool_)
    for i in range(16):
        grid[0, i], grid[1, i] = 16 * i, i
    space = _Workspace(
        packs,
        packs[program.packs : split].reshape(2, costate_packs // 2, 16),
        np.empty(program.largest, np.int64),
        packs[split:-48].reshape(len(program.fixed), 16, 16),
        np.empty((rotations, 2)),
        np.zeros((rotations + 1, 2)),
        packs[-48:].reshape(3, 16, 16),
        grid,
    )
    earliest, opening, final = rotations, 16 * program.rooms[stretch.start], 16 * program.rooms[stretch.stop]
    for rotation in wanted:
        chosen[rotation], earliest = True, earliest if rotation < 0 else min(earliest, rotation)
    for row in range(len(angles)):
        first = _multiply_out(program, space, stretch, angles, row)
        if row < len(stretch.initial):
            first = stretch.start
            for i in range(stretch.initial.shape[1]):
                packs.flat[opening + i] = stretch.initial[row, i]
        _forward(program, space, first - first % program.segment, stretch.stop)
        for i in range(len(entries)):
            values[row, i] = 1.0 if entries[i] < 0 else packs.flat[final + entries[i]]
        for which in range(weights.shape[1] if earliest < rotations else 0):
            _backward(program, space, entries, weights[row % len(weights), which], chosen, earliest)
            for k in range(len(wanted)):
                for part in range(2):
                    parts[part, row, k, which] = space.parts[wanted[k], part]


@inner
def _multiply_out(program: Program, space: _Workspace, stretch: Stretch, angles: np.ndarray, row: int) -> int:
    """Update the matrices of the blocks whose angles have changed, and return the first of them."""
    first, turned = stretch.stop, space.small[0]
    for block in range(first - 1, stretch.start - 1, -1):
        start, stop, stale = program.starts[block, 0], program.starts[block + 1, 0], row == 0
        for r in range(start, stop):
            if row == 0 or angles[row, r] != angles[row - 1, r]:
                space.turns[r, 0], space.turns[r, 1] = np.cos(angles[row, r]), np.sin(angles[row, r])
                stale = True
        if not stale:
            continue
        first = block
        _copy(program.fixed[stop + block], space.products[stop + block])
        for r in range(stop - 1, start - 1, -1):
            _copy(space.products[r + block + 1], turned)
            _rotate(turned, program.pairs[r], space.turns[r, 0], -space.turns[r, 1])
            _apply(program.fixed[r + block], space.grid[0], space.grid[1], turned, space.products[r + block])
    return first


@inner
def _forward(program: Program, space: _Workspace, first: int, stop: int) -> None:
    for block in range(first, stop):
        before, after = space.states[program.rooms[block] :], space.states[program.rooms[block + 1] :]
        matrix = space.products[program.starts[block, 0] + block]
        offsets = space.offsets[: _offsets(program, block, space.offsets)]
        _apply(before, offsets, program.columns[block], matrix, after)


@inner
def _backward(
    program: Program,
    space: _Workspace,
    entries: np.ndarray,
    weights: np.ndarray,
    chosen: np.ndarray,
    earliest: int,
) -> None:
    """Fill in the `parts` of the `chosen` rotations, for one weighted sum of the final state's entries."""
    last, gradient, spare = len(program.columns) - 1, space.small[0], space.small[1]
    after, before = space.costates[0], space.costates[1]
    _clear(after, _count(program, last))
    for i in range(len(entries)):
        if entries[i] >= 0:
            after.flat[entries[i]] += weights[i]
    for block in range(last, -1, -1):
        if block == last or (block + 1) % program.segment == 0:
            _forward(program, space, block - block % program.segment, block)
        start, stop, needed = program.starts[block, 0], program.starts[block + 1, 0], False
        offsets, columns = space.offsets[: _offsets(program, block, space.offsets)], program.columns[block]
        for r in range(start, stop):
            needed = needed or chosen[r]
        if needed:
            _correlate(space.states[program.rooms[block] :], offsets, columns, after, gradient)
            for r in range(start, stop):
                _apply(program.fixed[r + block], space.grid[1], space.grid[0], gradient, spare)
                gradient, spare = spare, gradient
                _rotate(gradient, program.pairs[r], space.turns[r, 0], space.turns[r, 1])
                _sinusoid(gradient, space.products[r + block + 1], program.pairs[r], space.parts[r])
        if start <= earliest:
            return
        _clear(before, _count(program, block - 1))
        _pull_back(after, offsets, columns, space.products[start + block], space, before)
        after, before = before, after


@inner
def _count(program: Program, block: int) -> int:
    """The packs that a block writes."""
    count = 1
    for axis in range(program.starts[block, 1], program.starts[block + 1, 1]):
        count *= program.axes[axis, 0]
    return count + 3 & -4


@inner
def _offsets(program: Program, block: int, room: np.ndarray) -> int:
    """Write a block's offsets to `room`, and return their number."""
    room[0], count = 0, 1
    for axis in range(program.starts[block, 1], program.starts[block + 1, 1]):
        for step in range(1, program.axes[axis, 0]):
            later, shift = room[step * count :], step * program.axes[axis, 1]
            for i in range(count):
                later[i] = room[i] + shift
        count *= program.axes[axis, 0]
    for i in range(count, count + 3 & -4):
        room[i] = 0
    return count + 3 & -4


@inlined
def _four(
    source: np.ndarray, at: Any, columns: np.ndarray, matrix: np.ndarray, out: np.ndarray, to: int
) -> None:
    """Gather four vectors and multiply each by `matrix`. Four at once share its loads, and fill the CPU."""
    a = b = c = d = fill(0.0)
    for j in range(16):
        row, column = load(matrix, j), columns[j]
        a, b = a + source.flat[at[0] + column] * row, b + source.flat[at[1] + column] * row
        c, d = c + source.flat[at[2] + column] * row, d + source.flat[at[3] + column] * row
    store(out, to, a)
    store(out, to + 1, b)
    store(out, to + 2, c)
    store(out, to + 3, d)


@inner
def _apply(
    source: np.ndarray, offsets: np.ndarray, columns: np.ndarray, matrix: np.ndarray, out: np.ndarray
) -> None:
    """out[i] = Σ_j source[offsets[i] + columns[j]] · matrix[j]."""
    for i in range(0, len(offsets), 4):
        _four(source, (offsets[i], offsets[i + 1], offsets[i + 2], offsets[i + 3]), columns, matrix, out, i)


@inner
def _pull_back(
    after: np.ndarray,
    offsets: np.ndarray,
    columns: np.ndarray,
    matrix: np.ndarray,
    space: _Workspace,
    before: np.ndarray,
) -> None:
    """The transpose of `_apply`, added to `before`."""
    transposed, found = space.small[2], space.small[1]
    for j in range(16):
        for k in range(16):
            transposed[j, k] = matrix[k, j]
    for i in range(0, len(offsets), 4):
        _four(after, (16 * i, 16 * i + 16, 16 * i + 32, 16 * i + 48), space.grid[1], transposed, found, 0)
        a, b, c, d = offsets[i], offsets[i + 1], offsets[i + 2], offsets[i + 3]
        for j in range(16):
            column = columns[j]
            before.flat[a + column] += found[0, j]
            before.flat[b + column] += found[1, j]
            before.flat[c + column] += found[2, j]
            before.flat[d + column] += found[3, j]


@inner
def _correlate(
    state: np.ndarray, offsets: np.ndarray, columns: np.ndarray, after: np.ndarray, out: np.ndarray
) -> None:
    """out[j] = Σ_i state[offsets[i] + columns[j]] · after[i], the derivative by the matrix of `_apply`."""
    _clear(out, np.int64(16))
    for i in range(0, len(offsets), 4):
        a, b, c, d = offsets[i], offsets[i + 1], offsets[i + 2], offsets[i + 3]
        p, q, r, s = load(after, i), load(after, i + 1), load(after, i + 2), load(after, i + 3)
        for j in range(16):
            column = columns[j]
            row = load(out, j) + state.flat[a + column] * p + state.flat[b + column] * q
            store(out, j, row + state.flat[c + column] * r + state.flat[d + column] * s)


@inner
def _rotate(matrix: np.ndarray, pairs: np.ndarray, cosine: float, sine: float) -> None:
    for i in range(4):
        p, q = load(matrix, pairs[i, 0]), load(matrix, pairs[i, 1])
        store(matrix, pairs[i, 0], cosine * p - sine * q)
        store(matrix, pairs[i, 1], sine * p + cosine * q)


@inner
def _sinusoid(past: np.ndarray, future: np.ndarray, pairs: np.ndarray, out: np.ndarray) -> None:
    """The a and b of Σ past·future, if `_rotate` were to turn `past` by δ."""
    a = b = fill(0.0)
    for i in range(4):
        p, q = conj(load(past, pairs[i, 0])), conj(load(past, pairs[i, 1]))
        u, v = load(future, pairs[i, 0]), load(future, pairs[i, 1])
        a, b = a + p * u + q * v, b + p * v - q * u
    out[0], out[1] = total(a).real, total(b).real


@inner
def _copy(matrix: np.ndarray, out: np.ndarray) -> None:
    for j in range(16):
        store(out, j, load(matrix, j))


@inner
def _clear(packs: np.ndarray, count: int) -> None:
    for i in range(count):
        store(packs, i, 0.0)
