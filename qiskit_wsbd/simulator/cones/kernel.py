"""The compiled routines, each of which runs all patches of a `Layout` on some rows of angles.

`places` holds each rotation's position among the slots that are asked for, or −1.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from ..kernel import entry_point
from ..packs import fill, flip, load, sign, store
from ..passes import WHOLE, apply_gate, apply_sum, copy, inlined, inner, overlap
from .layout import Cells, Layout

# Numba would compile a function anew for each literal True or False.
_UNDO, _DO, _OVERWRITE = np.True_, np.False_, np.False_


@entry_point
def shift(
    layout: Layout, places: np.ndarray, angles: np.ndarray, states: np.ndarray, out: np.ndarray
) -> None:
    """Add to `out`, (rows, 1 + 2·slots, columns), the exact values, and how each shift changes them."""
    turns, count = np.empty(len(layout.slots), np.complex128), out.shape[1] // 2
    for row in range(len(angles)):
        _tabulate(layout, angles[row], turns)
        for patch in layout.patches:
            state, spare = states[0, : patch.packs], states[1, : patch.packs]
            _forward(layout, patch, turns, state, spare)
            _read(layout, patch, state, spare, 1.0, out[row, 0])
            for index in range(patch.start, patch.stop if count else 0):
                turn = layout.passes[index].turn
                for side in range(2 if turn >= 0 and places[turn] >= 0 else 0):
                    changes, moved = out[row, 1 + places[turn] + side * count], states[2, : patch.packs]
                    unmoved = _move(layout, turns, turn, side)
                    _forward(layout, patch, turns, moved, spare)
                    turns[turn] = unmoved
                    _read(layout, patch, moved, spare, 1.0, changes)
                    _read(layout, patch, state, spare, -1.0, changes)


@entry_point
def adjoint(
    layout: Layout,
    places: np.ndarray,
    angles: np.ndarray,
    weights: np.ndarray,
    states: np.ndarray,
    values: np.ndarray,
    slopes: np.ndarray,
) -> None:
    """Add the columns to `values`, and to `slopes`, (rows, slots, sums), the derivatives of their sums."""
    turns = np.empty(len(layout.slots), np.complex128)
    for row in range(len(angles)):
        _tabulate(layout, angles[row], turns)
        sums = weights[row % len(weights)]
        for patch in layout.patches:
            final, spare = states[0, : patch.packs], states[1, : patch.packs]
            state, costate = states[2, : patch.packs], states[3, : patch.packs]
            _forward(layout, patch, turns, final, spare)
            _read(layout, patch, final, spare, 1.0, values[row])
            for which in range(len(sums)):
                weighed: np.bool_ = np.bool_(False)
                for share in layout.shares[patch.first : patch.last]:
                    weight = sums[which, share.column]
                    if weight:
                        apply_sum(
                            final, costate, layout.terms[share.start : share.stop], weight, weighed, WHOLE
                        )
                        weighed = np.bool_(True)
                if weighed:
                    copy(final, state)
                    _backward(layout, patch, turns, places, states, slopes[row, :, which])


@entry_point
def sample(
    layout: Layout,
    cells: Cells,
    moves: np.ndarray,
    angles: np.ndarray,
    rng: np.random.Generator,
    states: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add to `out`, (rows, 3, 1 + 2·slots, outputs), the mean, one shot's variance, and a draw of its noise.

    `moves` holds the rotation of each slot that is shifted, or −1.

    For a column A, let v = U†AU|0…0⟩, which lives on A's light cones. Its first amplitude is A's mean, and
    the covariance of two columns of one basis is Re⟨v|v′⟩ over the other amplitudes. So Re⟨g|v⟩, with one
    standard normal vector g for the basis, has exactly the covariance of a shot.
    """
    turns = np.empty(len(layout.slots), np.complex128)
    vectors, normals = np.empty((len(cells.draws), 2)), np.empty((cells.draws.max() + 1, 2))
    for row in range(len(angles)):
        _tabulate(layout, angles[row], turns)
        for entry in range(out.shape[2]):
            turn = moves[(entry - 1) % len(moves)] if entry else -1
            unmoved = _move(layout, turns, turn, (entry - 1) // len(moves)) if turn >= 0 else 0j
            _pull_back(layout, cells, turns, states, vectors)
            if turn >= 0:
                turns[turn] = unmoved
            for draw in range(len(normals)):
                normals[draw, 0], normals[draw, 1] = rng.standard_normal(), rng.standard_normal()
            for column, output in enumerate(cells.outputs):
                own = shared = noise = 0.0
                for cell in range(cells.starts[column] + 1, cells.starts[column + 1]):
                    a, b, draw = vectors[cell, 0], vectors[cell, 1], cells.draws[cell]
                    if draw < 0:
                        own += a * a + b * b
                    else:
                        shared += a * a + b * b
                        noise += a * normals[draw, 0] + b * normals[draw, 1]
                out[row, 0, entry, output] += vectors[cells.starts[column], 0]
                out[row, 1, entry, output] += own + shared
                out[row, 2, entry, output] += noise + np.sqrt(own) * rng.standard_normal()


@entry_point
def moments(
    layout: Layout,
    cells: Cells,
    pairs: np.ndarray,
    angles: np.ndarray,
    states: np.ndarray,
    means: np.ndarray,
    covariances: np.ndarray,
) -> None:
    """Write each column's mean, and the covariance that `sample` gives each of `pairs` of columns."""
    turns, starts, draws = np.empty(len(layout.slots), np.complex128), cells.starts, cells.draws
    vectors, spread = np.empty((len(draws), 2)), np.zeros((draws.max() + 1, 2))
    for row in range(len(angles)):
        _tabulate(layout, angles[row], turns)
        _pull_back(layout, cells, turns, states, vectors)
        for column in range(means.shape[1]):
            means[row, column] = vectors[starts[column], 0]
        for pair in range(len(pairs)):
            left, right, total = pairs[pair, 0], pairs[pair, 1], 0.0
            if pair == 0 or left != pairs[pair - 1, 0]:
                _spread(cells, vectors, left, 1.0, spread)
            for cell in range(starts[right] + 1, starts[right + 1]):
                if draws[cell] >= 0:
                    total += (
                        vectors[cell, 0] * spread[draws[cell], 0] + vectors[cell, 1] * spread[draws[cell], 1]
                    )
            covariances[row, pair] = total
            if pair + 1 == len(pairs) or left != pairs[pair + 1, 0]:
                _spread(cells, vectors, left, 0.0, spread)


@inner
def _spread(cells: Cells, vectors: np.ndarray, column: int, scale: float, out: np.ndarray) -> None:
    """Write a column's amplitudes, times `scale`, where its random numbers would be."""
    for cell in range(cells.starts[column] + 1, cells.starts[column + 1]):
        if cells.draws[cell] >= 0:
            out[cells.draws[cell], 0] = scale * vectors[cell, 0]
            out[cells.draws[cell], 1] = scale * vectors[cell, 1]


@inner
def _pull_back(
    layout: Layout, cells: Cells, turns: np.ndarray, states: np.ndarray, vectors: np.ndarray
) -> None:
    """Write U†AU|0…0⟩ for each column A to its cells."""
    for cell in range(len(vectors)):
        vectors[cell, 0] = vectors[cell, 1] = 0.0
    amplitude = 0
    for index in range(len(layout.patches)):
        patch = layout.patches[index]
        final, spare, state = states[0, : patch.packs], states[1, : patch.packs], states[2, : patch.packs]
        _forward(layout, patch, turns, final, spare)
        for number in range(patch.first, patch.last):
            share = layout.shares[number]
            apply_sum(final, state, layout.terms[share.start : share.stop], 1.0, _OVERWRITE, WHOLE)
            for step in range(patch.stop - 1, patch.start - 1, -1):
                _apply(layout.terms, layout.passes[step], turns, _UNDO, state, spare)
            for pack in range(patch.packs):
                for lane in range(8):
                    cell = cells.of_amplitude[amplitude + lane]
                    vectors[cell, 0] += state[pack, lane]
                    vectors[cell, 1] += state[pack, 8 + lane]
                amplitude += 8


@inner
def _tabulate(layout: Layout, angles: np.ndarray, turns: np.ndarray) -> None:
    """Write exp(i·angle/2) for each rotation."""
    for turn in range(len(turns)):
        half = layout.scales[turn] * (angles[layout.slots[turn]] if layout.slots[turn] >= 0 else 1.0) / 2
        turns[turn] = complex(np.cos(half), np.sin(half))


@inlined
def _move(layout: Layout, turns: np.ndarray, turn: int, side: int) -> complex:
    """Shift a rotation's slot by +π/2 on side 0 or −π/2 on side 1, and return its entry as it was."""
    unmoved = turns[turn]
    turns[turn] = unmoved * complex(1, layout.scales[turn] * (1 - 2 * side)) * np.sqrt(0.5)
    return unmoved


@inner
def _forward(layout: Layout, patch: Any, turns: np.ndarray, state: np.ndarray, spare: np.ndarray) -> None:
    for i in range(len(state)):
        store(state, i, 0.0)
    state[0, 0] = 1.0
    for index in range(patch.start, patch.stop):
        step = layout.passes[index]
        _apply(layout.terms, step, turns, _DO, state[: step.packs], spare[: step.packs])


@inner
def _backward(
    layout: Layout,
    patch: Any,
    turns: np.ndarray,
    places: np.ndarray,
    states: np.ndarray,
    slopes: np.ndarray,
) -> None:
    """Undo the passes on the state and the costate, which are `states[2:]`."""
    for index in range(patch.stop - 1, patch.start - 1, -1):
        step = layout.passes[index]
        state, costate, spare = states[2, : step.packs], states[3, : step.packs], states[1, : step.packs]
        if step.turn >= 0 and places[step.turn] >= 0:
            axis = layout.terms[step.start : step.stop]
            apply_sum(state, spare, axis, layout.scales[step.turn], _OVERWRITE, WHOLE)
            slopes[places[step.turn]] += overlap(costate, spare, WHOLE)
        _apply(layout.terms, step, turns, _UNDO, state, spare)
        _apply(layout.terms, step, turns, _UNDO, costate, spare)


@inner
def _read(
    layout: Layout, patch: Any, state: np.ndarray, spare: np.ndarray, scale: float, out: np.ndarray
) -> None:
    for index in range(patch.first, patch.last):
        share = layout.shares[index]
        apply_sum(state, spare, layout.terms[share.start : share.stop], scale, _OVERWRITE, WHOLE)
        out[share.column] += overlap(state, spare, WHOLE)


@inlined
def _apply(
    terms: np.ndarray, step: Any, turns: np.ndarray, undo: bool, state: np.ndarray, spare: np.ndarray
) -> None:
    """Apply one pass, or its inverse, in place."""
    if step.turn < 0:
        start = step.stop if undo else step.start
        apply_gate(state, spare, terms[start : start + step.stop - step.start])
        return
    mask, side, by = terms[step.start].flip, terms[step.start].side, turns[step.turn]
    stay, cross = by.real, fill(terms[step.start].weight * (-by.imag if undo else by.imag))
    if not mask:
        for i in range(len(state)):
            store(state, i, (cross * sign(i, side) + stay) * load(state, i))
    elif mask < 8:
        for i in range(len(state)):
            a = load(state, i)
            store(state, i, a * stay + cross * sign(i, side) * flip(a, mask))
    else:
        pivot = (mask >> 3) & -(mask >> 3)
        for pair in range(len(state) >> 1):
            i = pair + (pair & -pivot)
            j = i ^ (mask >> 3)
            a, b = load(state, i), load(state, j)
            store(state, i, a * stay + cross * sign(i, side) * flip(b, mask))
            store(state, j, b * stay + cross * sign(j, side) * flip(a, mask))
