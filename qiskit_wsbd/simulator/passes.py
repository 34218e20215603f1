"""The passes over a state. `program` says what their fields mean, and `packs` how a state is stored."""

from __future__ import annotations

from typing import Any

import numpy as np
from numba import njit

from .packs import conj, fill, flip, imag, load, parity, real, sign, store, total
from .program import RUN_MASKS, Program, Quaternion

# For functions that only compiled code calls and that allocate nothing. On a few qubits, counting
# references to their arrays would take longer than their arithmetic.
_OPTIONS: Any = {"_nrt": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True, "error_model": "numpy"}
inner: Any = njit(**_OPTIONS)
# On a few qubits, handing over a function's many arrays takes as long as its arithmetic, too.
inlined: Any = njit(forceinline=True, **_OPTIONS)

# (i, k) is part i of a pass cut into 2**k. Parts write to different packs, so threads can share them.
Part = tuple[np.int64, np.int64]
WHOLE: Part = np.int64(0), np.int64(0)
# A run's table has this many packs at most. Going backwards, as many again collect derivatives.
_ROWS = 1 << RUN_MASKS
TABLE_SHAPE = 2 * _ROWS, 16


@inner
def _span(count: int, part: Part) -> range:
    return range(count * part[0] >> part[1], count * (part[0] + 1) >> part[1])


@inner
def _product(a: Quaternion, b: Quaternion) -> Quaternion:
    return (
        a[0] * b[0] - a[1] * b[1] - a[2] * b[2] - a[3] * b[3],
        a[0] * b[1] + a[1] * b[0] + a[2] * b[3] - a[3] * b[2],
        a[0] * b[2] - a[1] * b[3] + a[2] * b[0] + a[3] * b[1],
        a[0] * b[3] + a[1] * b[2] - a[2] * b[1] + a[3] * b[0],
    )


@inner
def fuse(program: Program, angles: np.ndarray, row: int, turns: np.ndarray, axes: np.ndarray) -> None:
    """Multiply out each turn at `angles[row]`, keeping those that are as in the row before.

    `axes[slot]` gets the slot's axis as seen after its turn: moving the slot's angle is the same as
    rotating about that axis afterwards.
    """
    for index in range(len(program.passes)):
        step = program.passes[index]
        if not step.side:
            continue
        stale = row == 0
        for f in range(step.start, step.stop):
            slot = program.factors[f].slot
            stale = stale or (slot >= 0 and angles[row, slot] != angles[row - 1, slot])
        if not stale:
            continue
        later = (1.0, 0.0, 0.0, 0.0)
        for f in range(step.stop - 1, step.start - 1, -1):
            slot, value = program.factors[f].slot, program.factors[f].value
            moved = _product(later, (value[0], value[1], value[2], value[3]))
            if slot < 0:
                later = moved
                continue
            w, x, y, z = later
            _, axes[slot, 1], axes[slot, 2], axes[slot, 3] = _product(moved, (w, -x, -y, -z))
            c, s = np.cos(angles[row, slot] / 2), np.sin(angles[row, slot] / 2)
            later = (c * w + s * moved[0], c * x + s * moved[1], c * y + s * moved[2], c * z + s * moved[3])
        turns[index, 0], turns[index, 1], turns[index, 2], turns[index, 3] = later


@inner
def reset(state: np.ndarray) -> None:
    """Prepare |0…0⟩."""
    for i in range(len(state)):
        store(state, i, 0.0)
    state[0, 0] = 1.0


@inner
def _amplitude(program: Program, angles: np.ndarray, row: int, term: int, without: int) -> complex:
    """A term of the first state, less its factor from the encoding `without`."""
    factor = 1.0
    for encoding in range(program.sources.shape[1]):
        slot = program.sources[term, encoding]
        if slot >= 0 and encoding != without:
            factor *= angles[row, slot]
    weight = program.start[term].weight
    return complex(factor * weight.real, factor * weight.imag)


@inner
def prepare(program: Program, angles: np.ndarray, row: int, state: np.ndarray) -> float:
    """Write the state that `angles[row]` starts from. Returns the norm that it was divided by."""
    reset(state)
    if len(program.start) == 1 and not program.start[0].flip and not program.sources.size:
        return 1.0
    state[0, 0] = 0.0
    for term in range(len(program.start)):
        value, i = _amplitude(program, angles, row, term, np.int64(-1)), program.start[term].flip
        state[i >> 3, i & 7] += value.real
        state[i >> 3, 8 + (i & 7)] += value.imag
    norm = np.sqrt(overlap(state, state, WHOLE))
    if norm == 0:
        raise ValueError(
            "A sample's amplitudes are all zero, which is no quantum state. Leave out samples whose features "
            "are all zero, or add a constant feature."
        )
    for i in range(len(state)):
        store(state, i, load(state, i) * (1 / norm))
    return norm


@inner
def prepare_back(
    program: Program, angles: np.ndarray, row: int, state: np.ndarray, costate: np.ndarray, out: np.ndarray
) -> None:
    """Write to `out` the derivatives by each slot of Re⟨costate|state⟩, times the norm that `state` had."""
    along = overlap(state, costate, WHOLE)  # normalising undoes a move along the state
    for slot in range(len(out)):
        out[slot] = 0.0
    for term in range(len(program.start)):
        i, lane = program.start[term].flip >> 3, program.start[term].flip & 7
        re, im = costate[i, lane] - along * state[i, lane], costate[i, 8 + lane] - along * state[i, 8 + lane]
        for encoding in range(program.sources.shape[1]):
            if program.sources[term, encoding] >= 0:
                value = _amplitude(program, angles, row, term, encoding)
                out[program.sources[term, encoding]] += re * value.real + im * value.imag


@inner
def copy(source: np.ndarray, target: np.ndarray) -> None:
    """Overwrite `target` with `source`."""
    for i in range(len(source)):
        store(target, i, load(source, i))


@inner
def turn(source: np.ndarray, target: np.ndarray, step: Any, by: np.ndarray, part: Part) -> None:
    """Apply the quaternion `by`. `target` may be `source`."""
    mask, side, phase, pivot = step.flip, step.side, step.phase, step.pivot
    w, x, y, z = fill(by[0]), fill(complex(0, -by[1])), fill(-by[2]), fill(complex(0, -by[3]))
    for pair in _span(len(source) >> (pivot > 0), part):
        i = pair + (pair & -pivot)
        j = i ^ (mask >> 3)
        s = sign(i, side)
        stay, cross = w + z * s, (x + y * s) * sign(i, phase)
        a, b = load(source, i), flip(load(source, j), mask)
        store(target, i, stay * a + cross * b)
        if pivot:
            store(target, j, flip(conj(stay) * b - conj(cross) * a, mask))


@inner
def turn_back(
    state: np.ndarray, costate: np.ndarray, step: Any, by: np.ndarray, part: Part
) -> tuple[float, float, float]:
    """Undo a turn on both states. Returns Im⟨costate|P|state⟩ from before, for P = X, Y and Z."""
    mask, side, phase, pivot = step.flip, step.side, step.phase, step.pivot
    w, x, y, z = fill(by[0]), fill(complex(0, by[1])), fill(by[2]), fill(complex(0, by[3]))
    along_x = along_y = along_z = fill(0.0)
    for pair in _span(len(state) >> (pivot > 0), part):
        i = pair + (pair & -pivot)
        j = i ^ (mask >> 3)
        s, t = sign(i, side), sign(i, phase)
        stay, cross = w + z * s, (x + y * s) * t
        a, b = load(state, i), flip(load(state, j), mask)
        c, d = load(costate, i), flip(load(costate, j), mask)
        along_x = along_x + (conj(d) * a + conj(c) * b) * t
        along_y = along_y + (conj(d) * a - conj(c) * b) * (s * t)
        along_z = along_z + (conj(c) * a - conj(d) * b) * s
        store(state, i, stay * a + cross * b)
        store(costate, i, stay * c + cross * d)
        if pivot:
            store(state, j, flip(conj(stay) * b - conj(cross) * a, mask))
            store(costate, j, flip(conj(stay) * d - conj(cross) * c, mask))
    share = 1.0 if pivot else 0.5  # a pair within one pack was met from both ends
    return share * total(along_x).imag, share * total(along_y).real, share * total(along_z).imag


@inner
def _tabulate(program: Program, turns: np.ndarray, start: int, stop: int, table: np.ndarray) -> None:
    """Write exp(−i·Σ ±angle/2) over the turns start:stop of a run, for each row of its table."""
    rows = 1 << program.passes[start].rank
    for row in range(rows):
        store(table, row, 1.0)
    for index in range(start, stop):
        by, code = turns[index], program.passes[index].code
        cosine, sine = fill(by[0]), fill(complex(0, -by[1] - by[2] - by[3]))
        for row in range(rows):
            store(table, row, load(table, row) * (cosine + sine * sign(row, code)))


@inner
def _row(i: int, masks: tuple[int, int, int, int]) -> int:
    return (
        parity(i & masks[0])
        | parity(i & masks[1]) << 1
        | parity(i & masks[2]) << 2
        | parity(i & masks[3]) << 3
    )


@inner
def _run_shape(program: Program, index: int) -> tuple[float, float, tuple[int, int, int, int]]:
    """Whether a run turns about X, and whether about Y, as 0 or 1; and its masks."""
    step = program.passes[index]
    axis, masks = program.factors[step.start].value, step.masks
    return abs(axis[1]), abs(axis[2]), (masks[0], masks[1], masks[2], masks[3])


@inner
def run(
    program: Program,
    turns: np.ndarray,
    start: int,
    stop: int,
    state: np.ndarray,
    table: np.ndarray,
    part: Part,
) -> None:
    """Apply the turns start:stop of one run, in place."""
    _tabulate(program, turns, start, stop, table)
    x, y, masks = _run_shape(program, start)
    if not x and not y:
        for i in _span(len(state), part):
            store(state, i, load(table, _row(i, masks)) * load(state, i))
        return
    step = program.passes[start]
    mask, side, pivot = step.flip, step.side, step.pivot
    for pair in _span(len(state) >> (pivot > 0), part):
        i = pair + (pair & -pivot)
        j = i ^ (mask >> 3)
        entry = load(table, _row(i, masks))
        stay, cross = real(entry), imag(entry) * (sign(i, side) * y + complex(0, x))
        a, b = load(state, i), flip(load(state, j), mask)
        store(state, i, stay * a + cross * b)
        if pivot:
            store(state, j, flip(stay * b - conj(cross) * a, mask))


@inner
def run_back(
    program: Program,
    turns: np.ndarray,
    start: int,
    stop: int,
    state: np.ndarray,
    costate: np.ndarray,
    table: np.ndarray,
    along: np.ndarray,
    part: Part,
) -> None:
    """Undo the turns start:stop of one run. `along` gets what `turn_back` gives for each one's own axis."""
    _tabulate(program, turns, start, stop, table)
    x, y, masks = _run_shape(program, start)
    step = program.passes[start]
    mask, side, pivot, share = step.flip, step.side, step.pivot, 1.0
    for row in range(1 << step.rank):
        store(table, _ROWS + row, 0.0)
    if not x and not y:
        for i in _span(len(state), part):
            row = _row(i, masks)
            a, c, entry = load(state, i), load(costate, i), conj(load(table, row))
            store(table, _ROWS + row, load(table, _ROWS + row) + imag(conj(c) * a))
            store(state, i, entry * a)
            store(costate, i, entry * c)
    else:
        share = 1.0 if pivot else 0.5
        for pair in _span(len(state) >> (pivot > 0), part):
            i = pair + (pair & -pivot)
            j, row = i ^ (mask >> 3), _row(i, masks)
            entry, axis = load(table, row), sign(i, side) * y + complex(0, x)
            stay, cross = real(entry), imag(conj(entry)) * axis
            a, b = load(state, i), flip(load(state, j), mask)
            c, d = load(costate, i), flip(load(costate, j), mask)
            slope = real(conj(axis) * (conj(d) * a) - axis * (conj(c) * b))
            store(table, _ROWS + row, load(table, _ROWS + row) + slope)
            store(state, i, stay * a + cross * b)
            store(costate, i, stay * c + cross * d)
            if pivot:
                store(state, j, flip(stay * b - conj(cross) * a, mask))
                store(costate, j, flip(stay * d - conj(cross) * c, mask))
    for k in range(stop - start):
        slope = fill(0.0)
        for row in range(1 << step.rank):
            slope = slope + load(table, _ROWS + row) * sign(row, program.passes[start + k].code)
        along[k, 0] = along[k, 1] = along[k, 2] = share * total(slope).real


@inner
def apply_sum(
    source: np.ndarray, target: np.ndarray, terms: np.ndarray, scale: float, add: bool, part: Part
) -> None:
    """Write `scale`·Σ terms·`source` to `target`, or add it."""
    for i in _span(len(source), part):
        result = weight = fill(0.0)
        for t in range(len(terms)):
            mask = terms[t].flip
            weight = weight + sign(i, terms[t].side) * terms[t].weight
            if t + 1 == len(terms) or terms[t + 1].flip != mask:
                result = result + weight * flip(load(source, i ^ (mask >> 3)), mask)
                weight = fill(0.0)
        store(target, i, result * scale + (load(target, i) if add else fill(0.0)))


@inner
def apply_gate(state: np.ndarray, spare: np.ndarray, terms: np.ndarray) -> None:
    """Apply a gate that is a sum of Paulis, in place."""
    apply_sum(state, spare, terms, 1.0, np.bool_(False), WHOLE)
    copy(spare, state)


@inner
def is_identity(by: np.ndarray) -> bool:
    """Whether a turn does nothing, as in a layer that layerwise learning has not added yet."""
    return by[1] == 0 and by[2] == 0 and by[3] == 0


@inner
def advance(
    program: Program,
    turns: np.ndarray,
    start: int,
    stop: int,
    state: np.ndarray,
    spare: np.ndarray,
    table: np.ndarray,
) -> None:
    """Apply the passes start:stop, in place."""
    done = start
    for index in range(start, stop):
        step = program.passes[index]
        if not step.side:
            apply_gate(state, spare, program.terms[step.start : step.stop])
        elif index >= done and not is_identity(turns[index]):
            done = min(step.tail, stop)
            if done > index + 1:
                run(program, turns, index, done, state, table, WHOLE)
            else:
                turn(state[: step.packs], state, step, turns[index], WHOLE)


@inner
def overlap(a: np.ndarray, b: np.ndarray, part: Part) -> float:
    """Re⟨a|b⟩."""
    result = fill(0.0)
    for i in _span(len(a), part):
        result = result + conj(load(a, i)) * load(b, i)
    return total(result).real


@inner
def level_probabilities(
    a: np.ndarray,
    b: np.ndarray,
    mixed: bool,
    patterns: np.ndarray,
    levels: np.ndarray,
    count: int,
    spare: np.ndarray,
    out: np.ndarray,
) -> None:
    """Write the probabilities of `count` levels to `out[0]` and `out[1]`.

    They are those of (a + b)/√2 and (a − b)/√2 if `mixed`, and else both those of a.
    """
    share, other = (0.5, 1.0) if mixed else (1.0, 0.0)
    for pattern in range(len(levels)):
        store(spare, pattern, 0.0)
    for i in range(len(a)):
        plus, minus = load(a, i) + load(b, i) * other, load(a, i) - load(b, i) * other
        both = real(conj(plus) * plus) + real(conj(minus) * minus) * 1j
        store(spare, patterns[i], load(spare, patterns[i]) + both)
    for level in range(count):
        out[0, level] = out[1, level] = 0.0
    for pattern in range(len(levels)):
        for lane in range(8):
            out[0, levels[pattern, lane]] += share * spare[pattern, lane]
            out[1, levels[pattern, lane]] += share * spare[pattern, 8 + lane]


@inner
def weigh_levels(
    source: np.ndarray,
    target: np.ndarray,
    patterns: np.ndarray,
    levels: np.ndarray,
    weights: np.ndarray,
    spare: np.ndarray,
) -> None:
    """Write `source` to `target`, each amplitude times the weight of its level."""
    for pattern in range(len(levels)):
        for lane in range(8):
            spare[pattern, lane] = weights[levels[pattern, lane]]
    for i in range(len(source)):
        store(target, i, load(source, i) * real(load(spare, patterns[i])))
