"""The gradient of one energy on many qubits. With no rows to share out, threads share each pass.

A pass is always cut into the same parts, whose sums are added in order, so that the result does not
depend on the number of threads.
"""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import Any

import numpy as np

from .kernel import empty_states, entry_point
from .passes import TABLE_SHAPE, apply_sum, fuse, overlap, prepare, run, run_back, turn, turn_back
from .program import Program
from .reading import Reading

_PART_BITS = 4
_TURN, _TURN_BACK, _SUM = range(3)


def energy_gradient(
    program: Program,
    reading: Reading,
    angles: np.ndarray,
    slots: np.ndarray,
    slot_passes: np.ndarray,
    threads: int,
) -> tuple[float, np.ndarray]:
    """What `kernel.adjoint` gives for one row and one observable."""
    passes, terms = program.passes, program.terms
    turns, axes = np.zeros((len(passes), 4)), np.zeros((angles.shape[1], 4))
    along = np.zeros((len(passes) + 1, 3))
    state, costate, spare = empty_states(3, reading)
    _start(program, angles, turns, axes, state)
    # Each stage is the passes start:stop that are made as one: a run, or any other pass alone.
    starts = np.flatnonzero((passes["tail"] == 0) | (passes["head"] == np.arange(len(passes))))
    stages = list(pairwise([*starts.tolist(), len(passes)]))
    own, *others = np.array_split(np.arange(1 << _PART_BITS), min(threads, 1 << _PART_BITS))
    with ThreadPoolExecutor(len(others) or 1) as pool:

        def share(
            kind: int, a: np.ndarray, b: np.ndarray, start: int = 0, stop: int = 1, paulis: np.ndarray = terms
        ) -> Any:
            """Make one pass. Returns what `turn_back` does for each turn. For a sum, Re⟨a|b⟩ is first."""
            sums = np.zeros((1 << _PART_BITS, stop - start, 3))
            job = kind, a, b, program, turns, start, stop, paulis, sums
            futures = [pool.submit(_make_parts, parts, *job) for parts in others]
            _make_parts(own, *job)
            for future in futures:
                future.result()
            return sums.sum(axis=0)

        for start, stop in stages:
            step = passes[start]
            if step["side"]:
                share(_TURN, state, state, start, stop)
            else:
                share(_SUM, state, spare, paulis=terms[step["start"] : step["stop"]])
                state, spare = spare, state
        energy = share(_SUM, state, costate, paulis=reading.terms)[0, 0]
        first = slot_passes[slot_passes >= 0].min(initial=len(passes))
        for start, stop in reversed([stage for stage in stages if stage[1] > first]):
            step = passes[start]
            if step["side"]:
                along[start:stop] = share(_TURN_BACK, state, costate, start, stop)
            else:
                inverse = terms[step["stop"] : 2 * step["stop"] - step["start"]]
                share(_SUM, state, spare, paulis=inverse)
                share(_SUM, costate, state, paulis=inverse)
                state, costate, spare = spare, state, costate
    # A slot with no turn has the pass −1, whose row of `along` stays zero.
    return energy, (along[slot_passes] * axes[slots, 1:]).sum(axis=1)


@entry_point
def _start(
    program: Program, angles: np.ndarray, turns: np.ndarray, axes: np.ndarray, state: np.ndarray
) -> None:
    fuse(program, angles, np.int64(0), turns, axes)
    prepare(program, angles, np.int64(0), state)


@entry_point
def _make_parts(
    parts: np.ndarray,
    kind: int,
    a: np.ndarray,
    b: np.ndarray,
    program: Program,
    turns: np.ndarray,
    start: int,
    stop: int,
    terms: np.ndarray,
    sums: np.ndarray,
) -> None:
    table = np.empty(TABLE_SHAPE)
    for i in parts:
        part = i, np.int64(_PART_BITS)
        if kind == _SUM:
            apply_sum(a, b, terms, 1.0, np.bool_(False), part)
            sums[i, 0, 0] = overlap(a, b, part)
        elif stop > start + 1 and kind == _TURN:
            run(program, turns, start, stop, a, table, part)
        elif stop > start + 1:
            run_back(program, turns, start, stop, a, b, table, sums[i], part)
        elif kind == _TURN:
            turn(a[: program.passes[start].packs], b, program.passes[start], turns[start], part)
        else:
            sums[i, 0, 0], sums[i, 0, 1], sums[i, 0, 2] = turn_back(
                a[: program.passes[start].packs], b, program.passes[start], turns[start], part
            )
