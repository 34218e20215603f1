"""Light cones: the gates on which the value of a Pauli term depends.

With its Clifford gates commuted to the end, a circuit is a list of rotations about Pauli strings. A term
depends on the rotations that it does not commute with, on the earlier ones that those do not commute with,
and so on. So neither commuting gates nor a transpiler's basis changes and SWAPs widen a cone.

Sets of qubits and of steps are bit masks.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import reduce
from operator import or_

import numpy as np
from qiskit.quantum_info import PauliList
from scipy.sparse import csr_array

from .grouping import letters_of
from .lowering import LoweredCircuit, qubits_of
from .pruning import pauli_structure
from .rotations import Pauli, Remainder, Rotation, image_of, product, rewritten

# Up to this many qubits, a circuit with more gates or terms than this for each is not worth analysing.
_NARROW, _GATES_PER_QUBIT, _TERMS_PER_QUBIT = 32, 200, 50


class LightCones:
    """The light cones of one circuit, which must not use classical data.

    Attributes:
        steps: The circuit up to its final Clifford gate, less the steps that only change its global phase.
    """

    def __init__(self, circuit: LoweredCircuit) -> None:
        width = circuit.circuit.num_qubits
        found = rewritten(circuit.gates, width, residues=False)
        # Merged, fixed gates lose their own axes and commute with less. That pays only if some cancel.
        if any(isinstance(step, Rotation) and step.slot < 0 for step in found[0]):
            found = min(found, rewritten(circuit.gates, width), key=lambda form: len(form[0]))
        steps, self._images = found
        self.steps: list[Rotation | Remainder] = []
        # A step has a bit for each of its Paulis. For each qubit, these are the bits with an X, and with a Z.
        self._with_x, self._with_z = [0] * width, [0] * width
        self._step_of_bit: list[int] = []
        self._cone_of_bit: list[int] = []
        self._first_bits = 0
        for step in steps:
            self._add(step)

    def of(self, paulis: PauliList) -> Iterator[tuple[Pauli, list[int]]]:
        """Each term as it is before the final Clifford gate, and the positions in `steps` of its cone."""
        for letters in letters_of(paulis):
            qubits = np.flatnonzero(letters)
            image = image_of(["IXZY"[letter] for letter in letters[qubits]], qubits.tolist(), self._images)
            yield image, [self._step_of_bit[bit] for bit in members(self._cone([image]) & self._first_bits)]

    def _add(self, step: Rotation | Remainder) -> None:
        paulis = _spanning(step)
        cone, first = self._cone(paulis), len(self._step_of_bit)
        if not cone and not any(x for x, _, _ in paulis):  # it acts on |0…0⟩, which is an eigenstate
            return
        for bit, (x, z, _) in enumerate(paulis, first):
            for columns, qubits in (self._with_x, x), (self._with_z, z):
                for qubit in members(qubits):
                    columns[qubit] |= 1 << bit
        self._first_bits |= 1 << first
        self._step_of_bit += [len(self.steps)] * len(paulis)
        self._cone_of_bit += [cone | (1 << len(paulis)) - 1 << first] * len(paulis)
        self.steps.append(step)

    def _cone(self, paulis: Iterable[Pauli]) -> int:
        """The bits of the steps so far on which any of `paulis` depends."""
        cone = 0
        for x, z, _ in paulis:
            clashes = 0
            for columns, qubits in (self._with_z, x), (self._with_x, z):
                for qubit in members(qubits):
                    clashes ^= columns[qubit]
            while clashes := clashes & ~cone:  # the latest first, since its cone holds most of the others
                cone |= self._cone_of_bit[clashes.bit_length() - 1]
        return cone


def reach(circuit: LoweredCircuit, paulis: PauliList) -> csr_array:
    """Which slots can change each term, as booleans shaped (terms, slots). It never misses one.

    Where `has_cones` is false, every slot is taken to reach every term.
    """
    shape = len(paulis), len(circuit.expressions)
    if not has_cones(circuit, len(paulis)):
        return csr_array(np.ones(shape, bool))
    cones = LightCones(circuit)
    slots = [[step.slot] if isinstance(step, Rotation) else _inputs(circuit, step) for step in cones.steps]
    rows = [sorted(s for step in cone for s in slots[step] if s >= 0) for _, cone in cones.of(paulis)]
    return _matrix(rows, shape[1])


def footprints(circuit: LoweredCircuit, paulis: PauliList) -> csr_array:
    """The qubits that each term acts on or that its cone flips, as booleans shaped (terms, qubits).

    The outcomes of two terms are uncorrelated unless they share one.
    """
    cones = LightCones(circuit)
    flips = [reduce(or_, (x for x, _, _ in _spanning(step))) for step in cones.steps]
    rows = [
        members(reduce(or_, (flips[step] for step in cone), image[0])) for image, cone in cones.of(paulis)
    ]
    return _matrix(rows, circuit.circuit.num_qubits) + csr_array(paulis.x | paulis.z)


def has_cones(circuit: LoweredCircuit, terms: int) -> bool:
    """False if the circuit uses classical data, or is narrow and has very many gates or `terms`."""
    width = len(qubits_of(circuit.gates))
    crowded = len(circuit.gates) > _GATES_PER_QUBIT * width or terms > _TERMS_PER_QUBIT * max(width, 4)
    return not (crowded and 0 < width <= _NARROW) and not any(gate.classical for gate in circuit.gates)


def members(mask: int) -> list[int]:
    """The positions of the set bits, ascending."""
    found = []
    while mask:
        found.append(mask.bit_length() - 1)
        mask ^= 1 << found[-1]
    return found[::-1]


def _matrix(rows: list[list[int]], width: int) -> csr_array:
    columns = np.array([column for row in rows for column in row], np.int32)
    return csr_array(
        (np.ones(len(columns), bool), columns, np.cumsum([0, *map(len, rows)])), (len(rows), width)
    )


def _spanning(step: Rotation | Remainder) -> list[Pauli]:
    """Paulis, up to their phases, whose products span the gate."""
    if isinstance(step, Rotation):
        return [step.pauli]
    by_bit = step.images[::2] + step.images[1::2]
    return [reduce(product, (by_bit[bit] for bit in term)) for term in pauli_structure(step.gate)[0]]


def _inputs(circuit: LoweredCircuit, step: Remainder) -> list[int]:
    """The slots of a gate that is no rotation, such as an amplitude encoding."""
    values = circuit.circuit.data[step.gate.source].params if step.gate.opaque else ()
    return list({slot.index for value in values for slot in getattr(value, "parameters", ())})
