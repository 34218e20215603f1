"""Compile rotations about Pauli strings, with those that commute and flip the same qubits in *runs*.

A run mixes the same pairs of amplitudes throughout, so its angles add up, each with a sign that depends on
the pair. The kernel tabulates those sums and makes one pass. The eight strings of a double excitation are a
run, and so are a few of QAOA's ZZ terms. Each rotation is still a turn of its own, for when the kernel has to
stop within a run.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from ..circuits.lowering import Gate
from ..circuits.rotations import Rotation
from ..circuits.strings import StringGate
from .program import ALL_PACKS, FACTOR, PASS, RUN_MASKS, Frame, Program, compile_gates

# A transpiler interleaves gates that commute, so a rotation may join any of this many latest runs.
_OPEN_RUNS = 8


class _Run:
    """Rotations, and independent masks from which each one's Z mask over the packs is made by XOR."""

    def __init__(self, first: Rotation) -> None:
        self.first = first
        self.rotations: list[Rotation] = []
        self.masks: list[int] = []
        self.codes: list[int] = []
        self.take(first)

    def take(self, rotation: Rotation) -> bool:
        """Add `rotation` if it fits."""
        first = self.first
        alike = rotation.x == first.x and rotation.commutes(first) and min(rotation.slot, first.slot) >= 0
        if self.rotations and not alike:
            return False
        _, _, side, phase = _turn(rotation)
        rest, code = divmod(phase if rotation.x else side, 8)
        for bit, mask in enumerate(self.masks):
            if rest ^ mask < rest:
                rest, code = rest ^ mask, code | 8 << bit
        if rest:
            if len(self.masks) == RUN_MASKS:
                return False
            code |= 8 << len(self.masks)
            self.masks.append(rest)
        self.rotations.append(rotation)
        self.codes.append(code)
        return True


def compile_strings(gates: Sequence[Gate], place: dict[int, int], width: int) -> tuple[Program, Frame]:
    """What `compile_gates` gives, for gates from `as_strings`."""
    # The preparation has no CZ gate, so its last frame is the plain one, in which the strings are given.
    start, frame = compile_gates([gate for gate in gates if not gate.pauli], place, width)
    passes, factors = start.passes.tolist(), start.factors.tolist()
    for run in _gathered([_placed(gate, place) for gate in gates if isinstance(gate, StringGate)]):
        extent = len(passes), len(passes) + len(run.rotations), len(run.masks)
        masks = (*run.masks, *[0] * RUN_MASKS)[:RUN_MASKS]
        for rotation, code in zip(run.rotations, run.codes, strict=True):
            axis, flip, side, phase = _turn(rotation)
            value = [0.0] * 4
            value[axis] = -rotation.scale if (rotation.x & rotation.z).bit_count() & 2 else rotation.scale
            if rotation.slot < 0:
                value[0], value[axis] = math.cos(value[axis] / 2), math.sin(value[axis] / 2)
            pivot = (1 << flip.bit_length()) >> 4
            turn = flip, side, phase, pivot, len(factors), len(factors) + 1
            passes.append((*turn, ALL_PACKS, *extent, code, masks))
            factors.append((rotation.slot, value))
    return start._replace(passes=np.array(passes, PASS), factors=np.array(factors, FACTOR)), frame


def _placed(gate: StringGate, place: dict[int, int]) -> Rotation:
    bits = [(1 << place[qubit], letter) for qubit, letter in zip(gate.qubits, gate.pauli, strict=True)]
    x, z = (sum(bit for bit, letter in bits if letter != other) for other in "ZX")
    return Rotation(x, z, gate.slot, gate.scale)


def _gathered(rotations: Sequence[Rotation]) -> list[_Run]:
    runs: list[_Run] = []
    for rotation in rotations:
        taken = False
        for run in reversed(runs[-_OPEN_RUNS:]):
            if (taken := run.take(rotation)) or not all(map(rotation.commutes, run.rotations)):
                break
        if not taken:
            runs.append(_Run(rotation))
    return runs


def _turn(rotation: Rotation) -> tuple[int, int, int, int]:
    """The axis (1 to 3 for X to Z), flip, side and phase of a turn about ± the rotation's string."""
    x, z = rotation.x, rotation.z
    if not x:
        return 3, z & -z, z, 0
    side = x & -x
    return (2, x, side, z ^ side) if (x & z).bit_count() & 1 else (1, x, side, z)
