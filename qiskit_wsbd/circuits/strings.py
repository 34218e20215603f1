"""A circuit as the preparation of a stabilizer state, followed by rotations about Pauli strings.

This is the shortest form of a circuit of Pauli evolutions, transpiled or not: a UCC ansatz becomes its X
gates and one rotation for each string. It gives the same state from |0…0⟩, but is not the same unitary.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from qiskit.circuit import QuantumCircuit
from qiskit.quantum_info import Clifford, PauliList

from .grouping import letters_of
from .lowering import Gate, qubits_of
from .rotations import Pauli, pauli_rotations, product


@dataclass(frozen=True, eq=False)
class StringGate(Gate):
    """exp(−i·scale·θ·P/2), where θ is the angle in `slot`, or 1 if `slot` is −1."""

    scale: float = 1.0


def as_strings(gates: Sequence[Gate]) -> list[Gate] | None:
    """Any encodings, Clifford gates, then `StringGate`s, with no `source`. None if there is no such form."""
    encodings = [gate for gate in gates if gate.preparation]
    gates = [gate for gate in gates if not gate.preparation]
    qubits = sorted(qubits_of(gates))
    width = len(qubits)
    if qubits != list(range(width)):
        gates = [Gate(tuple(map(qubits.index, g.qubits)), -1, g.pauli, g.slot, g.matrix) for g in gates]
    found, images = pauli_rotations(gates, width)
    rotations = list(filter(None, found))
    if not rotations or len(rotations) < len(found):
        return None
    # C·R = (C·R·C†)·C, so the Clifford gate C can go first.
    inverse = _paulis(images[::2] + images[1::2], width)
    clifford = Clifford(np.column_stack([inverse.x, inverse.z, inverse.phase > 0]), validate=False).adjoint()
    paulis = _paulis([rotation.pauli for rotation in rotations], width).evolve(clifford, frame="s")
    if encodings or (preparation := _product_state(images)) is None:
        preparation = clifford.to_circuit()
    rewritten = [
        Gate(tuple(qubits[preparation.find_bit(q).index] for q in step.qubits), -1, matrix=step.matrix)
        for step in preparation.data
    ]
    for rotation, letters, phase in zip(rotations, letters_of(paulis).tolist(), paulis.phase, strict=True):
        support = tuple(qubit for qubit, letter in zip(qubits, letters, strict=True) if letter)
        label = "".join("IXZY"[letter] for letter in letters if letter)
        rewritten.append(
            StringGate(support, -1, label, rotation.slot, scale=rotation.scale * (-1 if phase else 1))
        )
    return encodings + rewritten


def _product_state(images: Sequence[Pauli]) -> QuantumCircuit | None:
    """C|0…0⟩ by one-qubit gates, if it is not entangled. Synthesising C would keep the SWAPs of routing."""
    circuit = QuantumCircuit(len(images) // 2)
    for qubit, (x, z) in enumerate(zip(images[::2], images[1::2], strict=True)):
        # The qubit is in an eigenstate of P if C†PC is ± a product of Zs.
        for (flips, _, phase), turns in (z, ""), (x, "h"), (product((0, 0, 1), product(x, z)), "hs"):
            if not flips:
                for name in ("x" if phase else "") + turns:
                    getattr(circuit, name)(qubit)
                break
        else:
            return None
    return circuit


def _paulis(paulis: Sequence[Pauli], width: int) -> PauliList:
    x, z, phase = np.array(paulis).T
    bits = [(masks[:, None] >> np.arange(width) & 1).astype(bool) for masks in (z, x)]
    return PauliList.from_symplectic(*bits, (np.bitwise_count(x & z) - phase) % 4)
