"""Turn gates into the few passes over the state that the kernel makes.

CX, CZ and SWAP are never applied. They only change a *frame*: which Pauli string of the stored state
each qubit's X and Z stand for. What is left is of two kinds:

- a *turn*: a run of one-qubit gates, fused into w − i(xX + yY + zZ) and kept as the quaternion
  (w, x, y, z). A two-qubit rotation is a one-qubit rotation between changes of frame.
- a *sum* of Pauli strings: any other fixed gate, and an observable.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from qiskit.circuit.library import CXGate, CZGate, SwapGate
from qiskit.quantum_info import Operator, PauliList, SparsePauliOp

from ..circuits.lowering import Gate
from .encodings import first_state

Quaternion = tuple[float, float, float, float]

# In a turn, the qubit's X is Z^phase·X^flip and its Z is Z^side, as bit masks; `pivot` is the top bit in
# which paired packs differ, and its factors are start:stop. A sum has `side` 0, the terms start:stop,
# and those of its inverse straight after.
_PASS_FIELDS = ("flip", "side", "phase", "pivot", "start", "stop")
# A turn may be in the run head:tail (see `runs`). A pack's parities under the run's `rank` `masks` are its
# row in the run's table, and Z^code gives the turn's signs on that table.
_RUN_FIELDS = ("head", "tail", "rank", "code")
RUN_MASKS = 4
_NO_RUN = 0, 0, 0, 0, (0,) * RUN_MASKS
# Beyond the first `packs` the state is still zero, so a turn can leave the rest alone.
_FIELDS = (*_PASS_FIELDS, "packs", *_RUN_FIELDS)
ALL_PACKS = 1 << 62
PASS = np.dtype([*((name, np.int64) for name in _FIELDS), ("masks", np.int64, RUN_MASKS)])
# A rotation about the axis `value` by the angle in `slot`, or with slot −1 the fixed quaternion `value`.
FACTOR = np.dtype([("slot", np.int64), ("value", np.float64, 4)])
# weight·Z^side·X^flip.
TERM = np.dtype([("flip", np.int64), ("side", np.int64), ("weight", np.complex128)])
# The pass of a slot that the first state reads. One that nothing reads has the pass −1.
AT_START = -2

_AXES = {"X": (0.0, 1.0, 0.0, 0.0), "Y": (0.0, 0.0, 1.0, 0.0), "Z": (0.0, 0.0, 0.0, 1.0)}
# Steps are (name, positions among the gate's qubits). A two-qubit rotation is these steps, the rotation
# of one qubit, and the steps backwards.
_Step = tuple[str, tuple[int, ...]]
_CX: _Step = ("cx", (0, 1))
_CZ: _Step = ("cz", (0, 1))
_CONJUGATED: dict[str, tuple[list[_Step], _Step]] = {
    "XX": ([_CX], ("X", (0,))),
    "YY": ([_CZ, _CX], ("X", (0,))),
    "ZZ": ([_CX], ("Z", (1,))),
    "ZX": ([_CZ], ("X", (1,))),
}
_FRAME_GATES: dict[bytes, list[_Step]] = {
    CXGate().to_matrix().tobytes(): [_CX],
    CZGate().to_matrix().tobytes(): [_CZ],
    SwapGate().to_matrix().tobytes(): [_CX, ("cx", (1, 0)), _CX],
}


class Program(NamedTuple):
    """Passes in time order, with the factors and terms that they refer to, and the state they start from.

    Attributes:
        start: `TERM`s, whose sum makes that state of |0…0⟩, up to its norm.
        sources: (terms of `start`, encodings): the slots whose values multiply each term, or −1.
    """

    passes: np.ndarray
    factors: np.ndarray
    terms: np.ndarray
    start: np.ndarray = np.array([(0, 0, 1)], TERM)
    sources: np.ndarray = np.empty((1, 0), np.int64)


class Frame:
    """For each qubit, its X as sign·Z^phase·X^flip and its Z as Z^side on the stored state."""

    def __init__(self, width: int) -> None:
        self.flip = [1 << qubit for qubit in range(width)]
        self.side = list(self.flip)
        self.phase = [0] * width
        self.sign = [1] * width

    def cx(self, control: int, target: int) -> None:
        """X on the control becomes XX, and Z on the target ZZ."""
        self.sign[control] *= self.sign[target] * _parity(self.flip[control] & self.phase[target])
        self.flip[control] ^= self.flip[target]
        self.phase[control] ^= self.phase[target]
        self.side[target] ^= self.side[control]

    def cz(self, a: int, b: int) -> None:
        """X on either qubit gains a Z on the other."""
        self.phase[a] ^= self.side[b]
        self.phase[b] ^= self.side[a]

    def terms(self, x: np.ndarray, z: np.ndarray, weights: np.ndarray, qubits: Iterable[int]) -> np.ndarray:
        """Paulis, given by their bits on `qubits`, as `TERM`s. Those with the same flip are neighbours."""
        terms = np.zeros(len(weights), TERM)
        terms["weight"] = weights * np.array([1, -1j, -1, 1j])[(x & z).sum(axis=1) % 4]
        flip, side, weight = terms["flip"], terms["side"], terms["weight"]
        for has_x, has_z, qubit in zip(x.T, z.T, qubits, strict=True):
            odd = np.bitwise_count(flip[has_x] & self.phase[qubit]) & 1
            weight[has_x] *= self.sign[qubit] * (1.0 - 2.0 * odd)
            flip[has_x] ^= self.flip[qubit]
            side[has_x] ^= self.phase[qubit]
            side[has_z] ^= self.side[qubit]
        return terms[np.argsort(flip, kind="stable")]


def compile_gates(
    gates: Sequence[Gate], place: dict[int, int], width: int, growing: bool = False
) -> tuple[Program, Frame]:
    """The program for `gates`, whose qubit q is bit `place[q]` of the state, and the frame after it.

    The last frame permutes nothing, so the stored state ends with the true probabilities in their order.
    A `growing` program makes each turn as early as it can, on only the packs that are in use by then.
    """
    applied = (gate for gate in gates if not gate.preparation)
    steps = [
        (name, [place[gate.qubits[i]] for i in at], gate) for gate in applied for name, at in _steps(gate)
    ]
    # |0…0⟩ looks the same in every frame, so start in the one that the circuit's CX gates will undo.
    frame = Frame(width)
    for name, qubits, _ in reversed(steps):
        if name == "cx":
            frame.cx(*qubits)
    indices, weights, sources = first_state(gates, {qubit: frame.flip[bit] for qubit, bit in place.items()})
    start, writer = np.zeros(len(indices), TERM), Writer(frame)
    start["flip"], start["weight"] = indices, weights
    last = {qubit: i for i, (_, qubits, _) in enumerate(steps) for qubit in qubits} if growing else {}
    for i, (name, qubits, gate) in enumerate(steps):
        if name in _AXES:
            writer.turn(qubits[0], gate.slot, _AXES[name])
        elif name == "fixed":
            writer.turn(qubits[0], -1, quaternion(_bytes(gate)))
        else:
            writer.flush(qubits)
            if name == "sum":
                writer.sum(qubits, *_paulis(_bytes(gate), len(qubits)))
            else:
                getattr(frame, name)(*qubits)
        if last.get(qubits[0]) == i:
            writer.flush(qubits)
    writer.flush(range(width))
    program = writer.program()._replace(start=start, sources=sources)
    if growing:
        program.passes["packs"] = list(_packs_in_use(program))
    return program, frame


def _packs_in_use(program: Program) -> Iterator[int]:
    """After each pass, a number of packs that holds every bit that has been flipped."""
    top = program.start["flip"].max()
    for flip, side, start, stop in program.passes[["flip", "side", "start", "stop"]].tolist():
        top = max(top, flip if side else program.terms["flip"][start:stop].max())
        yield 1 << int(top >> 3).bit_length()


class Writer:
    """Collects passes. One-qubit gates wait, to be fused, until their qubit is flushed."""

    def __init__(self, frame: Frame) -> None:
        self.frame = frame
        self.passes: list[tuple[int, ...]] = []
        self._factors: list[tuple[int, Quaternion]] = []
        self._terms = [np.empty(0, TERM)]
        self._term_count = 0
        self._waiting: dict[int, list[tuple[int, Quaternion]]] = {}

    def turn(self, qubit: int, slot: int, value: Quaternion) -> None:
        """Add a `FACTOR` to the qubit's next turn."""
        w, x, y, z = value
        sign = self.frame.sign[qubit]
        self._waiting.setdefault(qubit, []).append((slot, (w, sign * x, sign * y, z)))

    def flush(self, qubits: Iterable[int]) -> None:
        """Write the turns that wait on `qubits`."""
        frame = self.frame
        for qubit in qubits:
            if qubit in self._waiting:
                start = len(self._factors)
                self._factors += self._waiting.pop(qubit)
                pivot = (1 << frame.flip[qubit].bit_length()) >> 4
                masks = frame.flip[qubit], frame.side[qubit], frame.phase[qubit]
                self.passes.append((*masks, pivot, start, len(self._factors)))

    def sum(self, qubits: Sequence[int], paulis: PauliList, weights: np.ndarray) -> None:
        """Write a gate given as a sum of Paulis."""
        start = self._term_count
        self._terms += [self.frame.terms(paulis.x, paulis.z, w, qubits) for w in (weights, weights.conj())]
        self._term_count += 2 * len(weights)
        self.passes.append((0, 0, 0, 0, start, start + len(weights)))

    def program(self) -> Program:
        """What has been written."""
        passes = np.array([(*step, ALL_PACKS, *_NO_RUN) for step in self.passes], PASS)
        return Program(passes, np.array(self._factors, FACTOR), np.concatenate(self._terms))


@lru_cache(maxsize=1024)
def quaternion(matrix: bytes) -> Quaternion:
    """A 2×2 unitary, without its global phase."""
    a, b, c, d = np.frombuffer(matrix, complex).tolist()
    phase = (a * d - b * c) ** 0.5
    a, c = a / phase, c / phase
    return a.real, -c.imag, c.real, -a.imag


def _steps(gate: Gate) -> Iterator[_Step]:
    if gate.pauli in _CONJUGATED:
        around, rotation = _CONJUGATED[gate.pauli]
        yield from (*around, rotation, *reversed(around))
    elif len(gate.qubits) == 1:
        yield gate.pauli or "fixed", (0,)
    else:
        yield from _FRAME_GATES.get(_bytes(gate)) or [("sum", tuple(range(len(gate.qubits))))]


def _bytes(gate: Gate) -> bytes:
    return np.asarray(gate.matrix, complex).tobytes()


@lru_cache(maxsize=16)
def _paulis(matrix: bytes, qubits: int) -> tuple[PauliList, np.ndarray]:
    square = np.frombuffer(matrix, complex).reshape(1 << qubits, -1).copy()
    operator = SparsePauliOp.from_operator(Operator(square), atol=1e-15, rtol=1e-15)
    return operator.paulis, operator.coeffs


def _parity(mask: int) -> int:
    return -1 if mask.bit_count() & 1 else 1
