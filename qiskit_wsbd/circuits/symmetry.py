"""Find the weights that a symmetry holds at zero, such as excitations that a point group forbids.

With its Clifford gates moved to the end, a circuit is rotations about Pauli strings, applied to |0…0⟩. The
observable's terms and the rotations that are not at zero flip only a linear space of bit patterns. A rotation
that flips a pattern outside that space breaks a Z₂ symmetry of all the rest, so its derivative at zero is
exactly zero, wherever the other weights go (Bravyi et al., arXiv:1701.08213, use the same symmetries).
"""

from __future__ import annotations

from functools import reduce
from operator import xor

import numpy as np

from .angles import AngleMap
from .lowering import LoweredCircuit
from .readout import Observables
from .rotations import pauli_rotations

# Angles and relative coefficients below this are the rounding errors of a zero.
_ROUNDING = 1e-7


def held_by_symmetry(
    lowered: LoweredCircuit, angles: AngleMap, readout: Observables, at: np.ndarray
) -> np.ndarray:
    """Which weights have no derivative at the slot angles `at`, and get none while they all stay there."""
    off = np.abs(at) < _ROUNDING
    held = np.bincount(angles.link_weight[~off[angles.link_slot]], minlength=angles.size) == 0
    if not held.any():
        return held
    rotations, images = pauli_rotations(lowered.gates, lowered.circuit.num_qubits)
    if None in rotations:
        return held & False
    flips = {rotation.slot: rotation.x for rotation in rotations if rotation}
    space = _Space()
    terms, large = readout.paulis, (abs(readout.coefficients) > _ROUNDING * readout.scale).sum(axis=1) > 0
    for letters in np.stack([terms.x, terms.z], axis=2).reshape(len(terms), len(images))[large]:
        space.add(reduce(xor, (images[i][0] for i in np.flatnonzero(letters).tolist()), 0))
    trained = set(angles.link_slot.tolist())
    for rotation in rotations:
        if rotation and rotation.slot not in trained and (rotation.slot < 0 or not off[rotation.slot]):
            space.add(rotation.x)
    # A weight that can move brings all its rotations into the space, which may free further weights.
    links, joined = (
        list(zip(angles.link_weight.tolist(), angles.link_slot.tolist(), strict=True)),
        held & False,
    )
    while True:
        for weight, slot in links:
            if not held[weight] and not joined[weight]:
                space.add(flips[slot])
        joined = ~held
        held[[weight for weight, slot in links if held[weight] and not space.outside(flips[slot])]] = False
        if (held != joined).all():
            return held


class _Space:
    """A linear space of bit masks over GF(2). In reduced echelon form, a sparse mask takes few steps."""

    def __init__(self) -> None:
        self._basis: dict[int, int] = {}  # by its pivot, a bit that no other vector has
        self._pivots = 0

    def outside(self, mask: int) -> int:
        """What is left of `mask` after Gaussian elimination: 0 if it is in the space."""
        while pivot := (mask & self._pivots).bit_length():
            mask ^= self._basis[pivot]
        return mask

    def add(self, mask: int) -> None:
        """Grow the space to hold `mask`."""
        if rest := self.outside(mask):
            bit = 1 << rest.bit_length() - 1
            self._basis |= {pivot: vector ^ rest for pivot, vector in self._basis.items() if vector & bit}
            self._basis[rest.bit_length()] = rest
            self._pivots |= bit
