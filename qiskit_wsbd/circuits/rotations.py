"""Rewrite a circuit as rotations about Pauli strings, followed by one Clifford gate.

Each Clifford gate is commuted to the end, and conjugates the rotations that it passes. That undoes the basis
changes, CX ladders and routing around the strings of a Pauli evolution.

A transpiler that resynthesises a Clifford block leaves one-qubit gates at arbitrary angles, which cancel
only later. So a qubit may carry a *residue*, a one-qubit gate that is commuted along for as long as it can
be. Only then does it become fixed rotations.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from functools import lru_cache, reduce
from typing import NamedTuple

import numpy as np

from .lowering import Gate

# (x, z, k) is iᵏ·Xˣ·Zᶻ, where x and z are bit masks over the qubits.
Pauli = tuple[int, int, int]
# A Clifford C: for the X and Z of each of its qubits, C†PC as iᵏ times a product of those, by position.
_Table = list[tuple[int, list[int]]]
# A Clifford, and the residue after it on each qubit, if any.
_Factors = tuple[_Table, list[np.ndarray | None]]

# Smaller entries of a Pauli transfer matrix are rounding errors.
_ROUNDING = 1e-12
# Any two-qubit block is resynthesised in fewer gates than this.
_LONGEST_BLOCK = 64
_NO_RESIDUE = np.eye(4)
_ONE_QUBIT = np.array([[[1, 0], [0, 1]], [[0, 1], [1, 0]], [[0, -1j], [1j, 0]], [[1, 0], [0, -1]]])
_PAULIS = {2: _ONE_QUBIT, 4: np.array([np.kron(high, low) for high in _ONE_QUBIT for low in _ONE_QUBIT])}


class Rotation(NamedTuple):
    """exp(−i·scale·θ·P/2), where θ is the angle in `slot`, or 1 if `slot` is −1.

    P has an X on the qubits in the mask `x` alone, a Z on those in `z` alone, and a Y on those in both.
    """

    x: int
    z: int
    slot: int
    scale: float

    @property
    def pauli(self) -> Pauli:
        """P."""
        return self.x, self.z, (self.x & self.z).bit_count()

    def commutes(self, other: Rotation) -> bool:
        """Whether the two can swap places."""
        return not (self.x & other.z ^ self.z & other.x).bit_count() & 1


class Remainder(NamedTuple):
    """A gate that is no rotation, and what the X and Z of each of its qubits have become at its place."""

    gate: Gate
    images: list[Pauli]


def pauli_rotations(gates: Iterable[Gate], width: int) -> tuple[list[Rotation | None], list[Pauli]]:
    """The rotations in time order, and the Clifford C after them as C†PC for P = X₀, Z₀, X₁, Z₁, ….

    None stands for a gate that has no such form, such as a reset or a Toffoli gate.
    """
    steps, images = rewritten(gates, width)
    return [step if isinstance(step, Rotation) else None for step in steps], images


def rewritten(
    gates: Iterable[Gate], width: int, residues: bool = True
) -> tuple[list[Rotation | Remainder], list[Pauli]]:
    """`pauli_rotations`, with a `Remainder` for each None. Without `residues`, no fixed gates are merged."""
    rewriter = _Rewriter(width)
    for gate in gates:
        rewriter.add(gate)
        if not residues:
            rewriter.settle(gate.qubits)
    rewriter.settle(range(width))
    return rewriter.rotations, rewriter.images


def image_of(letters: Sequence[str], qubits: Iterable[int], images: Sequence[Pauli]) -> Pauli:
    """C†PC for the Pauli string P, given that for X₀, Z₀, X₁, Z₁, …."""
    phase, sources = _spelt(letters, qubits)
    return reduce(product, (images[source] for source in sources), (0, 0, phase))


def product(a: Pauli, b: Pauli) -> Pauli:
    """a·b."""
    return a[0] ^ b[0], a[1] ^ b[1], (a[2] + b[2] + 2 * (a[1] & b[0]).bit_count()) & 3


class _Block(NamedTuple):
    """Fixed gates on two qubits, whose product with the residues before them does not factor yet."""

    qubits: tuple[int, ...]
    gates: list[Gate]
    transfer: np.ndarray


class _Rewriter:
    """The gates so far equal `rotations`, then the Clifford of `images`, then residues, then open blocks."""

    def __init__(self, width: int) -> None:
        self.rotations: list[Rotation | Remainder] = []
        self.images = [pauli for q in range(width) for pauli in ((1 << q, 0, 0), (0, 1 << q, 0))]
        self._residues: dict[int, np.ndarray] = {}
        self._blocks: dict[int, _Block] = {}

    def add(self, gate: Gate) -> None:
        qubits = gate.qubits
        if gate.matrix is None or not 0 < len(qubits) <= 2:
            self._add_other(gate)
            return
        block = self._blocks.get(qubits[0])
        if block and qubits[-1] in block.qubits and len(block.gates) < _LONGEST_BLOCK:
            self._extend(block, gate)
            return
        if self._blocks:
            self._close(qubits)
        if self._residues.keys().isdisjoint(qubits) and (factors := _gate_factors(_bytes(gate))):
            self._apply(qubits, factors)
            return
        before = [self._residues.get(qubit, _NO_RESIDUE) for qubit in qubits]
        if len(qubits) == 2:
            self._extend(_Block(qubits, [], np.einsum("ab,cd->cadb", *before).reshape(16, 16)), gate)
        elif factors := _factors((_transfer(_bytes(gate)) @ before[0]).tobytes()):
            self._apply(qubits, factors)

    def settle(self, qubits: Sequence[int]) -> None:
        """Write out the blocks and residues on `qubits`."""
        self._close(qubits)
        for qubit in qubits:
            if (r := self._residues.pop(qubit, None)) is not None:
                angles = math.atan2(r[3, 2], r[3, 3]), -math.asin(r[3, 1]), math.atan2(r[2, 1], r[1, 1])
                for letter, angle in zip("XYZ", angles, strict=True):  # Tait-Bryan angles
                    if abs(angle) > _ROUNDING:
                        self._rotate(letter, [qubit], -1, angle)

    def _add_other(self, gate: Gate) -> None:
        if not gate.pauli:
            self.settle(gate.qubits)
            self._keep(gate)
            return
        self._close(gate.qubits)
        for letter, qubit in zip(gate.pauli, gate.qubits, strict=True):
            axis = "IXYZ".index(letter)
            if qubit in self._residues and (np.abs(self._residues[qubit][axis]) > _ROUNDING).sum() > 1:
                self.settle([qubit])  # only a residue about the same axis commutes with the rotation
        self._rotate(gate.pauli, gate.qubits, gate.slot, 1.0)

    def _extend(self, block: _Block, gate: Gate) -> None:
        block.gates.append(gate)
        block.transfer[:] = (
            _transfer_in_pair(_bytes(gate), gate.qubits[0] == block.qubits[0]) @ block.transfer
        )
        self._blocks.update(dict.fromkeys(block.qubits, block))
        if len(gate.qubits) == 2 and (factors := _factors(block.transfer.tobytes())):
            del self._blocks[block.qubits[0]], self._blocks[block.qubits[1]]
            self._apply(block.qubits, factors)

    def _close(self, qubits: Iterable[int]) -> None:
        """Give up on the blocks on `qubits`, and take their gates one by one."""
        for block in filter(None, map(self._blocks.get, qubits)):
            del self._blocks[block.qubits[0]], self._blocks[block.qubits[1]]
            for gate in block.gates:
                if len(gate.qubits) == 2:
                    self.settle(gate.qubits)
                if _gate_factors(_bytes(gate)):
                    self.add(gate)
                else:
                    self._keep(gate)

    def _apply(self, qubits: Sequence[int], factors: _Factors) -> None:
        places = [2 * qubit + is_z for qubit in qubits for is_z in (0, 1)]
        old = [self.images[place] for place in places]
        for place, (phase, sources) in zip(places, factors[0], strict=True):
            image = 0, 0, phase
            for source in sources:
                image = product(image, old[source])
            self.images[place] = image
        for qubit, residue in zip(qubits, factors[1], strict=True):
            if residue is None:
                self._residues.pop(qubit, None)
            else:
                self._residues[qubit] = residue

    def _keep(self, gate: Gate) -> None:
        self.rotations.append(Remainder(gate, [self.images[2 * q + i] for q in gate.qubits for i in (0, 1)]))

    def _rotate(self, letters: str, qubits: Sequence[int], slot: int, scale: float) -> None:
        x, z, phase = image_of(letters, qubits, self.images)
        self.rotations.append(Rotation(x, z, slot, -scale if (phase - (x & z).bit_count()) & 2 else scale))


def _spelt(letters: Sequence[str], qubits: Iterable[int]) -> tuple[int, list[int]]:
    """A Pauli string as iᵏ times a product of X₀, Z₀, X₁, Z₁, …, given by position."""
    parts = {"I": (), "X": (0,), "Y": (0, 1), "Z": (1,)}
    return letters.count("Y"), [2 * q + i for a, q in zip(letters, qubits, strict=True) for i in parts[a]]


@lru_cache(maxsize=4096)
def _factors(data: bytes) -> _Factors | None:
    """Split a transfer matrix into a Clifford and the smallest one-qubit gates after it, if possible."""
    transfer = np.frombuffer(data).reshape(math.isqrt(len(data) // 8), -1)
    table: _Table = []
    residues: list[np.ndarray | None] = []
    for rows in [transfer[1:4]] if len(transfer) == 4 else [transfer[1:4], transfer[4::4]]:
        sizes = np.abs(rows)
        columns = np.flatnonzero(sizes.max(axis=0) > _ROUNDING).tolist()
        if len(columns) != 3:
            return None
        x = max(columns, key=sizes[0].__getitem__)
        columns.remove(x)
        y, z = sorted(columns, key=sizes[2].__getitem__)
        for column, negative in (x, rows[0, x] < 0), (z, rows[2, z] < 0):
            phase, sources = _spelt(["IXYZ"[column & 3], "IXYZ"[column >> 2]], (0, 1))
            table.append((phase + 2 * int(negative), sources))
        residue = None
        if np.count_nonzero(sizes > _ROUNDING) > 3:
            residue = np.eye(4)
            residue[1:, 1:] = rows[:, [x, y, z]] * np.copysign(1, [rows[0, x], 1, rows[2, z]])
            residue[:, 2] *= np.sign(np.linalg.det(residue))
        residues.append(residue)
    return table, residues


@lru_cache(maxsize=1024)
def _gate_factors(matrix: bytes) -> _Factors | None:
    return _factors(_transfer(matrix).tobytes())


@lru_cache(maxsize=1024)
def _transfer(matrix: bytes) -> np.ndarray:
    """The Pauli transfer matrix T of a gate U: U†PᵢU = Σⱼ Tᵢⱼ Pⱼ."""
    size = math.isqrt(len(matrix) // 16)
    gate, paulis = np.frombuffer(matrix, complex).reshape(size, size), _PAULIS[size]
    return np.einsum("iab,jba->ij", gate.conj().T @ paulis @ gate, paulis).real / size


@lru_cache(maxsize=1024)
def _transfer_in_pair(matrix: bytes, first: bool) -> np.ndarray:
    """`_transfer` on a pair of qubits, given whether the gate's first qubit is the pair's."""
    transfer = _transfer(matrix)
    if len(transfer) == 4:
        transfer = np.kron(np.eye(4), transfer)
    return transfer if first else transfer.reshape(4, 4, 4, 4).transpose(1, 0, 3, 2).reshape(16, 16)


def _bytes(gate: Gate) -> bytes:
    return np.asarray(gate.matrix, complex).tobytes()
