"""Merge the light cones of terms into patches, each of which is simulated once for all its terms.

From |0…0⟩, rotations about Pauli strings reach only the bit patterns that are sums of those they flip. So a
patch's state has one qubit for each linearly independent flip, however many physical qubits its gates touch.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from qiskit.quantum_info import Operator, PauliList, SparsePauliOp
from scipy.sparse import csr_array

from ...circuits.cones import LightCones
from ...circuits.lowering import LoweredCircuit
from ...circuits.rotations import Pauli, Remainder, Rotation, image_of

# A state of this many qubits takes 16 MB, and a term about 50 ms.
WIDEST = 20
# Shot noise needs the amplitudes of all patches at once, at about 60 bytes each.
_MOST_AMPLITUDES = 1 << 24
# What starting a pass costs, in packs.
_OVERHEAD = 3
# Merging is tried with this many of the patches that overlap a cone.
_CANDIDATES = 4


class WideCone(ValueError):
    """Light cones do not make the circuit small enough. Any message says why, as a clause."""


class Patch(NamedTuple):
    """Some terms, the steps that they depend on, a basis of their flips, and the sums that they enter."""

    terms: tuple[int, ...]
    steps: frozenset[int]
    basis: tuple[int, ...]
    sums: frozenset[int] = frozenset()

    @property
    def packs(self) -> int:
        """The size of its state."""
        return max(1, 1 << len(self.basis) >> 3)

    @property
    def work(self) -> int:
        """Passes over one pack: one run forwards, and one backwards for each sum."""
        return (len(self.steps) * (1 + len(self.sums)) + len(self.terms)) * (self.packs + _OVERHEAD)


class Terms:
    """Pauli terms with their light cones.

    Attributes:
        steps: Those of `LightCones`.
        expansions: Each step in some cone as a sum of Paulis with coefficients. For a rotation, its axis.
        images: Each term, as it is before the circuit's final Clifford gate.
        cones: A patch for each term.

    Raises:
        WideCone: At the first term whose cone has more than `widest` qubits, or a gate with no matrix.
    """

    def __init__(self, circuit: LoweredCircuit, paulis: PauliList, widest: int = WIDEST) -> None:
        cones = LightCones(circuit)
        self.steps, self._paulis, self._widest = cones.steps, paulis, widest
        self.expansions: dict[int, list[tuple[Pauli, complex]]] = {}
        self.images: list[Pauli] = []
        self.cones: list[Patch] = []
        for term, (image, steps) in enumerate(cones.of(paulis)):
            for step in steps:
                if step not in self.expansions:
                    self.expansions[step] = _expansion(self.steps[step])
            self.images.append(image)
            basis = extended((), self.flips(steps, [term]), widest)
            if len(basis) > widest:
                raise WideCone(
                    f"that of {named(paulis, term)} spans more than {widest} qubits. Fewer layers, CZ "
                    "gates or entanglement='pairwise', and terms on few qubits make it narrower"
                )
            self.cones.append(Patch((term,), frozenset(steps), basis))

    def flips(self, steps: Iterable[int], terms: Iterable[int]) -> list[int]:
        """The bits that each Pauli of `steps`, then each of `terms`, flips."""
        flips = [pauli[0] for step in steps for pauli, _ in self.expansions[step]]
        return flips + [self.images[term][0] for term in terms]

    def patches(self, sums: Sequence[Iterable[int]]) -> list[Patch]:
        """Add each cone, widest first, to the patch where it saves the most work, given each term's sums."""
        patches: list[Patch] = []
        holders: dict[int, list[int]] = defaultdict(list)
        for cone in sorted(self.cones, key=lambda cone: -len(cone.basis)):
            cone = cone._replace(sums=frozenset(sums[cone.terms[0]]))
            near = {index for step in cone.steps for index in holders[step][-_CANDIDATES:]}
            best, saving, merged = len(patches), 0, cone
            for index in sorted(near, key=lambda index: len(cone.steps - patches[index].steps))[:_CANDIDATES]:
                other = patches[index]
                basis = extended(other.basis, cone.basis, self._widest)
                both = Patch(
                    other.terms + cone.terms, other.steps | cone.steps, basis, other.sums | cone.sums
                )
                if len(basis) <= self._widest and other.work + cone.work - both.work > saving:
                    best, saving, merged = index, other.work + cone.work - both.work, both
            for step in cone.steps - patches[best].steps if saving else cone.steps:
                holders[step].append(best)
            patches[best : best + 1] = [merged]
        return patches

    def sampled_patches(self, weights: csr_array) -> list[Patch]:
        """The patches for the shot noise of the sums that `weights`, shaped (terms, sums), gives."""
        patches = self.patches(np.split(weights.indices, weights.indptr[1:-1]))
        if sum(8 * patch.packs * len(patch.sums) for patch in patches) > _MOST_AMPLITUDES:
            widest = max(self.cones, key=lambda cone: len(cone.basis))
            raise WideCone(
                f"they have more than {_MOST_AMPLITUDES:,} amplitudes in all, the most that shots allow. "
                f"That of {named(self._paulis, *widest.terms)} spans {len(widest.basis)} qubits"
            )
        return patches


def extended(basis: tuple[int, ...], flips: Iterable[int], widest: int = WIDEST) -> tuple[int, ...]:
    """`basis` with what Gaussian elimination leaves of each of `flips`, until it passes `widest`."""
    for flip in flips:
        if rest := coordinates(flip, basis)[1]:
            basis += (rest,)
            if len(basis) > widest:
                break
    return basis


def coordinates(flip: int, basis: Sequence[int]) -> tuple[int, int]:
    """The vectors of `basis` that add up to `flip`, as a mask, and what is left if they do not."""
    mask = 0
    for position, vector in enumerate(basis):
        if flip ^ vector < flip:
            flip, mask = flip ^ vector, mask | 1 << position
    return mask, flip


def named(paulis: PauliList, term: int) -> str:
    """A term, as an error gives it."""
    qubits = np.flatnonzero(paulis.x[term] | paulis.z[term]).tolist()
    letters = paulis[term].to_label()[::-1].replace("I", "")
    if len(qubits) > 8:
        return f"the term {letters[:8]}… on the {len(qubits)} qubits from {qubits[0]} to {qubits[-1]}"
    return f"the term {letters} on the qubits {qubits}"


def _expansion(step: Rotation | Remainder) -> list[tuple[Pauli, complex]]:
    if isinstance(step, Rotation):
        return [(step.pauli, -1j)]
    if step.gate.matrix is None:
        raise WideCone(f"the gate on the qubits {list(step.gate.qubits)} has no matrix")
    terms = SparsePauliOp.from_operator(Operator(step.gate.matrix), atol=1e-14, rtol=1e-14).to_list()
    return [(image_of(label[::-1], range(len(label)), step.images), weight) for label, weight in terms]
