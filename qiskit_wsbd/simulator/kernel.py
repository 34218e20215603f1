"""The two compiled routines: outputs with their shifts, and adjoint derivatives.

Both take rows one at a time, so a state stays in cache and memory does not grow with the rows. They hold
no lock and keep nothing between calls.
"""

from __future__ import annotations

import logging
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numba import njit, typeof

from .arrays import empty_packs
from .passes import (
    TABLE_SHAPE,
    WHOLE,
    advance,
    apply_gate,
    apply_sum,
    copy,
    fuse,
    inlined,
    inner,
    is_identity,
    level_probabilities,
    overlap,
    prepare,
    prepare_back,
    run_back,
    turn,
    turn_back,
    weigh_levels,
)
from .program import AT_START, Program
from .reading import Reading
from .sampling import SHOTS_PER_BINOMIAL, sample

logger = logging.getLogger(__name__)

# Where states are kept. After these come the final state in each basis.
_FINAL, _SPARE, _WALKER, _TANGENT, _TURNED = range(5)
_STATES = 5
# Smaller states gain less from starting on a cache line than it takes to find one.
_ALIGNED_PACKS = 8
_typed_adjoint: list[Callable[..., None]] = []


def entry_point(function: Callable[..., Any]) -> Any:
    """Compile `function`, cached on disk. Numba watches only this file, so the name covers the others."""
    names = "packs", "passes", "program", "sampling"
    sources = [Path(__file__).with_name(f"{name}.py").read_bytes() for name in names]
    function.__qualname__ += f"_{zlib.crc32(b''.join(sources)):x}"
    compiled = njit(nogil=True, error_model="numpy")(function)
    try:
        compiled.enable_caching()
    except RuntimeError:
        logger.info(
            "No folder is writable, so each process compiles %s anew. Set NUMBA_CACHE_DIR.", function.__name__
        )
    return compiled


class Draws(NamedTuple):
    """The shots that `shift` draws.

    Attributes:
        shots: For each circuit. 0 means exact values.
        repeats: How many times the unshifted circuit is run.
        copies: (rows, bases): how many times each basis of each row is run. If there are any, each basis
            has outputs of its own. Empty, each is run once and their outputs are added up.
        keep_best: Whether to look for the level drawn whose outputs have the lowest sum.
    """

    shots: int
    repeats: int
    copies: np.ndarray
    keep_best: bool


class _Workspace(NamedTuple):
    """The working memory of `shift`."""

    states: np.ndarray
    turns: np.ndarray
    basis_turns: np.ndarray
    axes: np.ndarray
    probabilities: np.ndarray
    uniforms: np.ndarray
    moments: np.ndarray
    table: np.ndarray
    best: np.ndarray


def shift(
    program: Program,
    reading: Reading,
    angles: np.ndarray,
    slots: np.ndarray,
    slot_passes: np.ndarray,
    draws: Draws,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """Means and their variances, as (rows, 2, 1 + 2·slots, outputs): unshifted, all +π/2, then all −π/2.

    With them come the value, number and frequency of the best level. The frequency is 0 if there is none.

    With φ the state at θ + π, the states at θ ± π/2 are (ψ ± φ)/√2. So a slot costs one run, and only of
    the passes after the one in `slot_passes`, which holds its gate (−1 if it has none).
    """
    out = np.zeros((len(angles), 2, 1 + 2 * len(slots), reading.size * (draws.copies.shape[1] or 1)))
    states = empty_states(_STATES + (len(reading.patterns) if len(slots) else 1), reading)
    order, best = slot_passes.argsort(kind="stable"), np.zeros(3)
    _shift(program, reading, angles, slots, slot_passes, order, draws, rng, states, out, best)
    return out, best


def adjoint(
    program: Program,
    reading: Reading,
    angles: np.ndarray,
    slots: np.ndarray,
    slot_passes: np.ndarray,
    weights: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Exact outputs, and as (rows, slots, sums) the derivatives of weighted sums of them.

    `weights` is (rows or 1, sums, outputs), in C order. Each sum costs one run backwards, which ends at the
    first turn that holds one of `slots`. A slot whose pass is `AT_START` is read by an amplitude encoding.
    """
    outputs = np.zeros((len(angles), 2, reading.size))
    derivatives = np.zeros((len(angles), len(slots), weights.shape[1]))
    job = (
        program,
        reading,
        angles,
        slots,
        slot_passes,
        weights,
        empty_states(4, reading),
        outputs,
        derivatives,
    )
    # On a few qubits, finding the arguments' types would take longer than the work. They never change.
    if not _typed_adjoint:
        _typed_adjoint.append(_adjoint.compile(tuple(map(typeof, job))))
    _typed_adjoint[0](*job)
    return outputs[:, 0], derivatives


def empty_states(count: int, reading: Reading) -> np.ndarray:
    """Room for `count` states."""
    if (packs := reading.patterns.shape[1]) < _ALIGNED_PACKS:
        return np.empty((count, packs, 16))
    return empty_packs(count * packs).reshape(count, -1, 16)


@entry_point
def _shift(
    program: Program,
    reading: Reading,
    angles: np.ndarray,
    slots: np.ndarray,
    slot_passes: np.ndarray,
    order: np.ndarray,
    draws: Draws,
    rng: np.random.Generator,
    states: np.ndarray,
    out: np.ndarray,
    best: np.ndarray,
) -> None:
    turns, basis_turns = np.empty((len(program.passes), 4)), np.empty((len(reading.turns.passes), 4))
    axes, levels = np.zeros((angles.shape[1], 4)), 0
    for basis in range(len(reading.patterns)):
        levels = max(levels, reading.bases[basis + 1, 2] - reading.bases[basis, 2])
    uniforms, moments = np.empty((1 + SHOTS_PER_BINOMIAL) * levels), np.empty((2, reading.size))
    probabilities, table = np.empty((2, levels)), np.empty(TABLE_SHAPE)
    space = _Workspace(states, turns, basis_turns, axes, probabilities, uniforms, moments, table, best)
    fuse(reading.turns, angles, np.int64(0), basis_turns, axes)
    for row in range(len(angles)):
        fuse(program, angles, row, turns, axes)
        prepare(program, angles, row, states[_FINAL])
        _shift_row(program, reading, space, slots, slot_passes, order, draws, row, rng, out[row])


@inlined
def _shift_row(
    program: Program,
    reading: Reading,
    space: _Workspace,
    slots: np.ndarray,
    slot_passes: np.ndarray,
    order: np.ndarray,
    draws: Draws,
    row: int,
    rng: np.random.Generator,
    out: np.ndarray,
) -> None:
    states, turns, walked, end = space.states, space.turns, np.int64(0), len(program.passes)
    final, spare, walker, tangent = states[_FINAL], states[_SPARE], states[_WALKER], states[_TANGENT]
    if len(slots):
        copy(final, walker)
    advance(program, turns, walked, end, final, spare, space.table)
    for entry in range(-1, len(slots)):  # the unshifted point first, then slots in the order of their turns
        k = order[entry] if entry >= 0 else -1
        moved = entry >= 0 and slot_passes[k] >= 0
        if moved:
            advance(program, turns, walked, slot_passes[k] + 1, walker, spare, space.table)
            walked = slot_passes[k] + 1
            turn(walker, tangent, program.passes[slot_passes[k]], space.axes[slots[k]], WHOLE)
            advance(program, turns, walked, end, tangent, spare, space.table)
        state = tangent if moved else final
        for output in range(len(reading.sums) - 1):
            terms = reading.terms[reading.sums[output] : reading.sums[output + 1]]
            apply_sum(state, spare, terms, 1.0, np.bool_(False), WHOLE)
            mean, slope = overlap(state, spare, WHOLE), 0.0
            if moved:
                mean, slope = (mean + out[0, 0, output]) / 2, overlap(final, spare, WHOLE)
            out[0, 1 + k, output] = mean + slope
            if entry >= 0:
                out[0, 1 + len(slots) + k, output] = mean - slope
        for basis in range(len(reading.patterns)):
            shots, column = draws.shots * (1 if entry >= 0 else draws.repeats), 0
            if draws.copies.size:
                shots, column = shots * draws.copies[row, basis], basis * reading.size
                if not shots:
                    continue
            start, stop = reading.bases[basis, 0], reading.bases[basis + 1, 0]
            center, other = states[_STATES + (basis if len(slots) else 0)] if start < stop else final, state
            if moved or entry < 0:
                turned = states[_TURNED] if moved else center
                for index in range(start, stop):
                    turn(other, turned, reading.turns.passes[index], space.basis_turns[index], WHOLE)
                    other = turned
            levels = reading.levels[reading.bases[basis, 1] : reading.bases[basis + 1, 1]]
            first, count = reading.bases[basis, 2], reading.bases[basis + 1, 2] - reading.bases[basis, 2]
            other = other if moved else center
            level_probabilities(
                center, other, moved, reading.patterns[basis], levels, count, spare, space.probabilities
            )
            for side in range(2 if entry >= 0 else 1):
                seen = space.probabilities[side, :count]
                if shots:
                    sample(rng, shots, seen, space.uniforms)
                    if draws.keep_best:
                        _keep_best(seen, reading.values, space.best)
                _moments(seen, reading.values, first, space.moments)
                for output in range(reading.size):
                    mean, square = space.moments[0, output], space.moments[1, output]
                    # One shot shows no spread, so its square stands in as an upper bound.
                    variance = max(square - mean * mean, 0.0) / (shots - 1) if shots > 1 else square * shots
                    out[0, 1 + k + side * len(slots), column + output] += mean
                    out[1, 1 + k + side * len(slots), column + output] += variance


@inner
def _keep_best(frequencies: np.ndarray, values: np.ndarray, best: np.ndarray) -> None:
    """What `Best.offer` does, for each level that was drawn."""
    for level in range(len(frequencies)):
        frequency = frequencies[level]
        if frequency:
            value = 0.0
            for output in range(values.shape[1]):
                value += values[level, output]
            if not best[2] or value < best[0] or (value == best[0] and frequency > best[2]):
                best[0], best[1], best[2] = value, level, frequency


@inner
def _moments(frequencies: np.ndarray, values: np.ndarray, first: int, out: np.ndarray) -> None:
    """Write each output's mean and mean square over one basis's levels. A class has no table of values."""
    for output in range(out.shape[1]):
        start = 0.0 if len(values) else frequencies[output]
        out[0, output], out[1, output] = start, start
    for level in range(len(frequencies) if len(values) else 0):
        frequency = frequencies[level]
        if frequency:  # with many levels, most get no shot
            for output in range(out.shape[1]):
                value = values[first + level, output]
                out[0, output] += frequency * value
                out[1, output] += frequency * value * value


@entry_point
def _adjoint(
    program: Program,
    reading: Reading,
    angles: np.ndarray,
    slots: np.ndarray,
    slot_passes: np.ndarray,
    weights: np.ndarray,
    states: np.ndarray,
    outputs: np.ndarray,
    derivatives: np.ndarray,
) -> None:
    end, first, last, encoded = len(program.passes), len(program.passes), np.int64(-1), False
    for index in slot_passes:
        if index != -1:
            first, last, encoded = min(first, max(index, 0)), max(last, index), encoded or index == AT_START
    turns, axes, along = np.empty((end, 4)), np.zeros((angles.shape[1], 4)), np.empty((end, 3))
    table, by_slot = np.empty(TABLE_SHAPE), np.empty(angles.shape[1])
    for row in range(len(angles)):
        fuse(program, angles, row, turns, axes)
        norm = prepare(program, angles, row, states[_FINAL])
        _forward(program, reading, turns, states, table, outputs[row])
        sums = weights[row % len(weights)]
        for which in range(len(sums)):
            scale = _backward(program, reading, turns, sums, which, first, last, states, table, along)
            if encoded:
                state = states[_WALKER if which + 1 < len(sums) else _FINAL]
                prepare_back(program, angles, row, state, states[_TANGENT], by_slot)
            for k in range(len(slots)):
                if slot_passes[k] == AT_START:
                    derivatives[row, k, which] = 2 * scale / norm * by_slot[slots[k]]
                if slot_passes[k] >= 0:
                    for axis in range(3):
                        derivatives[row, k, which] += (
                            scale * along[slot_passes[k], axis] * axes[slots[k], 1 + axis]
                        )


@inner
def _forward(
    program: Program,
    reading: Reading,
    turns: np.ndarray,
    states: np.ndarray,
    table: np.ndarray,
    out: np.ndarray,
) -> None:
    """Write the outputs to `out[0]`. The last observable times the final state is left as the tangent."""
    final, spare, costate = states[_FINAL], states[_SPARE], states[_TANGENT]
    advance(program, turns, np.int64(0), len(program.passes), final, spare, table)
    if len(reading.patterns):
        level_probabilities(
            final, final, np.bool_(False), reading.patterns[0], reading.levels, reading.size, spare, out
        )
    for output in range(len(reading.sums) - 1):
        terms = reading.terms[reading.sums[output] : reading.sums[output + 1]]
        apply_sum(final, costate, terms, 1.0, np.bool_(False), WHOLE)
        out[0, output] = overlap(final, costate, WHOLE)


@inner
def _backward(
    program: Program,
    reading: Reading,
    turns: np.ndarray,
    sums: np.ndarray,
    which: int,
    first: int,
    last: int,
    states: np.ndarray,
    table: np.ndarray,
    along: np.ndarray,
) -> float:
    """Write to `along` the derivative of sum `which` by a rotation about X, Y or Z after each turn.

    Only the turns first:last + 1 are wanted. Returns the factor that they have yet to be multiplied by.
    """
    state, spare, costate = states[_FINAL], states[_SPARE], states[_TANGENT]
    weights, scale = sums[which], 1.0
    if len(reading.patterns):
        weigh_levels(state, costate, reading.patterns[0], reading.levels, weights, spare)
    elif sums.size == 1:
        scale = weights[0]
    else:
        for output in range(reading.size):
            if output == 0 or weights[output]:
                terms = reading.terms[reading.sums[output] : reading.sums[output + 1]]
                apply_sum(state, costate, terms, weights[output], output > 0, WHOLE)
    if which + 1 < len(sums):  # the next sum needs the final state too
        copy(state, states[_WALKER])
        state = states[_WALKER]
    undone = len(program.passes)
    for index in range(len(program.passes) - 1, first - 1, -1):
        step = program.passes[index]
        if index >= undone or (step.side and index > last and is_identity(turns[index])):
            continue
        if step.tail and step.head < index:
            undone = step.head
            run_back(program, turns, undone, index + 1, state, costate, table, along[undone:], WHOLE)
        elif step.side:
            along[index, 0], along[index, 1], along[index, 2] = turn_back(
                state[: step.packs], costate, step, turns[index], WHOLE
            )
        else:
            inverse = program.terms[step.stop : 2 * step.stop - step.start]
            apply_gate(state, spare, inverse)
            apply_gate(costate, spare, inverse)
    return scale
