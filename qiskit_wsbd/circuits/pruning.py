"""Find the gates that cannot change the outputs. The analysis may miss one, but never drops a live one.

Going backwards from the readout, it keeps Paulis whose products span the evolved observables. A gate
whose Pauli terms commute with all of them is idle: that covers both the light cone and gates that commute
through to the measurement. Any other Clifford gate maps the Paulis, and any other gate joins them.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache, reduce
from operator import xor

import numpy as np
from qiskit.exceptions import QiskitError
from qiskit.quantum_info import Clifford, Operator, SparsePauliOp

from .lowering import Gate
from .readout import Readout

# Expanding a matrix in Paulis takes 4**qubits terms, so wider gates are assumed to do anything.
_ANALYSED_QUBITS = 3

# A Pauli on a gate's k qubits is the positions of its set bits among (x_0..x_k-1, z_0..z_k-1).
_Bits = tuple[int, ...]


def effective_gates(gates: Sequence[Gate], readout: Readout, width: int) -> list[Gate]:
    """The gates that can change the outputs. Leaving out all others changes no measured distribution."""
    if any(gate.classical for gate in gates):  # classical wires carry effects that Paulis do not show
        return list(gates)
    return PauliSpan(readout, width).pull_back(_without_leading_phases(gates))


class PauliSpan:
    """Paulis whose products span the readout, as evolved backwards to some point of a circuit."""

    def __init__(self, readout: Readout, width: int) -> None:
        x, z = readout.generators(width)
        self._width, self._count = width, len(x)
        # Bit j of columns[q] is the X part of Pauli j on qubit q, and of columns[width + q] its Z part.
        self._columns = tuple(
            int.from_bytes(np.packbits(bits, bitorder="little").tobytes(), "little") for bits in (*x.T, *z.T)
        )

    def pull_back(self, gates: Sequence[Gate]) -> list[Gate]:
        """Move to the point before `gates`, and return those of them that can change the outputs."""
        columns, kept = list(self._columns), []
        for gate in reversed(gates):
            places = [*gate.qubits, *(self._width + qubit for qubit in gate.qubits)]
            local = [columns[place] for place in places]
            terms, clifford = pauli_structure(gate)
            k = len(gate.qubits)
            if not any(reduce(xor, (local[bit - k] for bit in term), 0) for term in terms):
                continue
            kept.append(gate)
            if clifford is not None:
                for place, sources in zip(places, clifford, strict=True):
                    columns[place] = reduce(xor, (local[bit] for bit in sources), 0)
                continue
            for term in terms:
                for bit in term:
                    columns[places[bit]] |= 1 << self._count
                self._count += 1
        self._columns = tuple(columns)
        return kept[::-1]


def _without_leading_phases(gates: Sequence[Gate]) -> list[Gate]:
    """Drop diagonal gates on qubits that are still |0⟩, where they are a global phase."""
    moved: set[int] = set()
    kept = []
    for gate in gates:
        diagonal = all(bit >= len(gate.qubits) for term in pauli_structure(gate)[0] for bit in term)
        if not diagonal:
            moved.update(gate.qubits)
        if not moved.isdisjoint(gate.qubits):
            kept.append(gate)
    return kept


def pauli_structure(gate: Gate) -> tuple[tuple[_Bits, ...], tuple[_Bits, ...] | None]:
    """A gate's Pauli terms and, if it is a Clifford U, the bits of P that make each bit of U†PU."""
    k = len(gate.qubits)
    if gate.pauli:
        x = [i for i, letter in enumerate(gate.pauli) if letter in "XY"]
        return ((*x, *(k + i for i, letter in enumerate(gate.pauli) if letter in "ZY")),), None
    if gate.matrix is None or k > _ANALYSED_QUBITS:
        return tuple((bit,) for bit in range(2 * k)), None
    return _matrix_structure(gate.matrix.astype(complex).tobytes(), k)


@lru_cache(maxsize=1024)
def _matrix_structure(data: bytes, k: int) -> tuple[tuple[_Bits, ...], tuple[_Bits, ...] | None]:
    matrix = np.frombuffer(data, dtype=complex).reshape(2**k, 2**k)
    paulis = SparsePauliOp.from_operator(Operator(matrix.copy()), atol=1e-14, rtol=1e-14).paulis
    terms = tuple(tuple(np.flatnonzero(row).tolist()) for row in np.hstack([paulis.x, paulis.z]) if row.any())
    try:
        inverse = Clifford.from_matrix(matrix.conj().T)
    except QiskitError:
        return terms, None
    # `from_matrix` rounds, and a gate that is only nearly Clifford does let other Paulis through.
    if not Operator(matrix.conj().T).equiv(inverse.to_operator(), atol=1e-13, rtol=0):
        return terms, None
    return terms, tuple(tuple(np.flatnonzero(column).tolist()) for column in inverse.symplectic_matrix.T)
