"""Decide the passes over the state, from the circuit's structure alone.

Only the gates in the causal cone of the readout are kept: the others preserve the trace, noise and all. Each
run of gates on one pair of qubits is a *block*, which takes one pass. A qubit joins the state at its first
block. After its last it keeps only the Paulis that are read from it, so an unread one is traced out.

The state has an axis for each qubit. A pass writes its pair's 16 Paulis side by side, so axes keep moving.
"""

from __future__ import annotations

import math
from collections import defaultdict
from dataclasses import dataclass, field
from itertools import accumulate

import numpy as np
from qiskit.circuit import ParameterExpression

from ...circuits.lowering import Gate, LoweredCircuit
from ...circuits.readout import Classes, Readout
from .noise import DeviceNoise

# In packs of 16 numbers. Up to 256 MiB every pass's result is kept, and beyond 2 GiB a circuit is refused.
_KEPT_PACKS, _MOST_PACKS = 1 << 21, 1 << 24
# Shots are drawn from a table of all outcomes of at most this many bits.
_MOST_BITS = 20
# The partner of a qubit that has no two-qubit gate.
_NO_QUBIT = -1
_IDENTITY = np.eye(2, dtype=complex)
_TOO_WIDE = "its density matrix is too large, as it entangles more than about 11 qubits at once"


class Unsupported(ValueError):
    """The circuit cannot be simulated here. `reason` is a clause that says why."""

    @property
    def reason(self) -> str:
        """Why not."""
        return self.args[0]

    def __str__(self) -> str:
        return f"The built-in simulator cannot run this circuit with a device's noise: {self.reason}."


@dataclass(eq=False)
class Block:
    """The gates of one pass.

    Attributes:
        pair: Its qubits.
        gates: Its gates, in time order.
        past: The blocks that must run first, and itself, as a bit mask of their indices in the circuit.
        cone: Their qubits, as a bit mask.
        strides: Those of the pair's axes in the state before it. 0 for a qubit that joins here.
        others: The length and stride of each other axis in that state.
        leaving: The qubits whose last block this is.
    """

    pair: tuple[int, int]
    gates: list[Gate]
    past: int = 0
    cone: int = 0
    strides: tuple[int, ...] = ()
    others: list[tuple[int, int]] = field(default_factory=list)
    leaving: list[int] = field(default_factory=list)

    @property
    def packs(self) -> int:
        """The size of the state after it. The kernel takes packs four at a time."""
        return -(-math.prod(length for length, _ in self.others) // 4) * 4


class Plan:
    """The blocks in the order they run, and where their results are kept.

    Attributes:
        paulis: For each qubit that is read, the Paulis that the final state holds for it.
        blocks: The blocks.
        cut: With `encoding_first`, how many of them hold the gates that follow no trained one. Else 0.
        strides: Those of the final state's axes.
        segment: Each `segment`-th state is a checkpoint. Those between them share their memory.
        rooms: The first pack of the initial state, and of the state after each block.
        packs: The memory for all states.
        largest: That of the largest.

    Raises:
        Unsupported: If a gate cannot be applied, or the states are too large.
    """

    def __init__(
        self,
        circuit: LoweredCircuit,
        readout: Readout,
        noise: DeviceNoise,
        sampled: bool,
        keep_best: bool,
        encoding_first: bool = False,
    ) -> None:
        self.paulis = _paulis_read(readout, circuit, sampled, keep_best)
        gates = _causal_cone(noisy_gates(circuit), self.paulis)
        _check(circuit, gates, noise)
        encoding, rest = _split(circuit, gates) if encoding_first else ([], gates)
        blocks, self.cut, ends = _fused(encoding, rest, list(self.paulis))
        self.blocks = blocks[: self.cut] + _ordered(blocks, ends, self.cut)
        self.strides = self._lay_out()
        sizes = [1, *(block.packs for block in self.blocks)]
        self.largest = max(sizes)
        self.segment = 1 if sum(sizes) <= _KEPT_PACKS else math.isqrt(len(sizes))
        shared = [max(sizes[i :: self.segment]) for i in range(1, self.segment)]
        starts = list(accumulate([0, sizes[0], *shared, *sizes[self.segment :: self.segment]]))
        self.rooms = [starts[i % self.segment or len(shared) + i // self.segment] for i in range(len(sizes))]
        self.rooms[0], self.packs = 0, starts[-1]
        if self.packs + 2 * self.largest > _MOST_PACKS:
            raise Unsupported(_TOO_WIDE)

    def _lay_out(self) -> dict[int, int]:
        axes: dict[int, tuple[int, int]] = {}
        for block in self.blocks:
            block.strides = tuple(axes.pop(qubit, (1, 0))[1] for qubit in block.pair)
            block.others = list(axes.values())
            lengths = [len(self.paulis.get(q, [0])) if q in block.leaving else 4 for q in block.pair]
            moved = {
                q: (n, stride) for q, n, stride in zip(block.pair, lengths, (1, 4), strict=True) if n > 1
            }
            stride = 16
            for qubit, (length, _) in axes.items():
                moved[qubit], stride = (length, stride), stride * length
            if stride > 16 * _MOST_PACKS:
                raise Unsupported(_TOO_WIDE)
            axes = moved
        return {qubit: stride for qubit, (_, stride) in axes.items()}


def noisy_gates(circuit: LoweredCircuit) -> list[Gate]:
    """The circuit's gates, with an identity for each `id` and `delay`, during which a qubit decays."""
    whole, counts = circuit.circuit, circuit.circuit.count_ops()
    if "id" not in counts and "delay" not in counts:
        return list(circuit.gates)
    idle = [
        Gate((whole.find_bit(instruction.qubits[0]).index,), source, matrix=_IDENTITY)
        for source, instruction in enumerate(whole.data)
        if instruction.name in ("id", "delay")
    ]
    return sorted([*circuit.gates, *idle], key=lambda gate: gate.source)


def letters(x: np.ndarray, z: np.ndarray, qubits: list[int]) -> np.ndarray:
    """Paulis by their numbers, as (Paulis, `qubits`), given their X and Z bits."""
    return x[:, qubits] ^ 3 * z[:, qubits].astype(np.uint8)


def _paulis_read(
    readout: Readout, circuit: LoweredCircuit, sampled: bool, keep_best: bool
) -> dict[int, list[int]]:
    """The Paulis that outputs and shots need of each qubit. A best outcome needs every qubit in use."""
    if isinstance(readout, Classes):
        measured = [qubit for qubit in readout.qubits if qubit is not None]
        if len(set(measured)) < len(measured):
            raise Unsupported("it measures a qubit twice")
    x, z = readout.generators(circuit.circuit.num_qubits)
    qubits = np.flatnonzero((x | z).any(axis=0)).tolist()
    # The product of two terms, which shots need, has the identity where they agree.
    identity = {0} if len(x) > 1 else set()
    paulis = {
        q: set(np.unique(c).tolist()) | identity for q, c in zip(qubits, letters(x, z, qubits).T, strict=True)
    }
    if keep_best:
        paulis = {qubit: {0, 3} for qubit in (*paulis, *(q for gate in circuit.gates for q in gate.qubits))}
    if (sampled or readout.probabilities) and min(
        len(paulis), math.inf if keep_best else len(x)
    ) > _MOST_BITS:
        raise Unsupported(f"it measures more than {_MOST_BITS} qubits")
    return {qubit: sorted(paulis[qubit]) for qubit in sorted(paulis)}


def _causal_cone(gates: list[Gate], paulis: dict[int, list[int]]) -> list[Gate]:
    """The gates that can change the means of `paulis`, errors included.

    Going backwards, depolarizing and relaxation never turn I into anything else, nor Z into X or Y. So a
    diagonal gate on qubits that hold only I and Z brings its error, but not the past of its other qubit.
    """
    kept, reached = [], set(paulis)
    turned = {qubit for qubit, read in paulis.items() if not {0, 3}.issuperset(read)}
    for gate in reversed(gates):
        if reached.isdisjoint(gate.qubits):
            continue
        kept.append(gate)
        if not turned.issuperset(gate.qubits) and not _is_diagonal(gate):
            turned.update(gate.qubits)
        if not turned.isdisjoint(gate.qubits):
            reached.update(gate.qubits)
    return kept[::-1]


def _is_diagonal(gate: Gate) -> bool:
    if gate.matrix is None:
        return set(gate.pauli) == {"Z"}
    return np.count_nonzero(gate.matrix) == np.count_nonzero(gate.matrix.diagonal())


def _check(circuit: LoweredCircuit, gates: list[Gate], noise: DeviceNoise) -> None:
    data, seen = circuit.circuit.data, set()
    for gate in gates:
        name = (instruction := data[gate.source]).name
        if name == "delay":
            unit = instruction.operation.unit
            if instruction.is_parameterized() or unit == "expr" or (unit == "dt" and not noise.target.dt):
                raise Unsupported("it has a delay of unknown length")
        elif (name, gate.qubits) not in seen:
            seen.add((name, gate.qubits))
            if len(gate.qubits) > 2 or (gate.opaque and name != "reset"):
                raise Unsupported(f"it has the instruction '{name}'")
            if not noise.target.instruction_supported(name, gate.qubits):
                raise Unsupported(f"the backend has no '{name}' on the qubits {list(gate.qubits)}")


def _split(circuit: LoweredCircuit, gates: list[Gate]) -> tuple[list[Gate], list[Gate]]:
    """The gates that no trained rotation precedes, and the rest."""
    trained = {
        gate.source
        for gate in gates
        if gate.pauli
        and isinstance(angle := circuit.expressions[gate.slot], ParameterExpression)
        and not circuit.weights.isdisjoint(angle.parameters)
    }
    encoding, rest, reached = [], [], set[int]()
    for gate in gates:
        if gate.source in trained or not reached.isdisjoint(gate.qubits):
            reached.update(gate.qubits)
            rest.append(gate)
        else:
            encoding.append(gate)
    return encoding, rest


def _fused(encoding: list[Gate], rest: list[Gate], read: list[int]) -> tuple[list[Block], int, list[Block]]:
    """The blocks in the circuit's order, how many of them hold only `encoding`, and each qubit's last."""
    blocks: list[Block] = []
    last: dict[int, Block] = {}
    filling: dict[int, Block] = {}
    waiting: dict[int, list[Gate]] = defaultdict(list)
    bits: dict[int, int] = {}

    def begin(a: int, b: int) -> None:
        block = Block((a, b), waiting.pop(a, []) + waiting.pop(b, []), past=1 << len(blocks))
        for qubit in {a, b} - {_NO_QUBIT}:
            before = last.get(qubit, block)
            block.past |= before.past
            block.cone |= before.cone | bits.setdefault(qubit, 1 << len(bits))
            last[qubit] = filling[qubit] = block
        blocks.append(block)

    for gates in (encoding, rest):
        cut = len(blocks)
        for gate in gates:
            a, b = gate.qubits[0], gate.qubits[-1]
            if a != b and (a not in filling or filling[a] is not filling.get(b)):
                begin(a, b)
            (filling[a].gates if a in filling else waiting[a]).append(gate)
        filling.clear()
    for qubit in sorted({*waiting, *(qubit for qubit in read if qubit not in last)}):
        begin(qubit, _NO_QUBIT)
        last[qubit].leaving.append(_NO_QUBIT)
    for qubit, block in last.items():
        block.leaving.append(qubit)
    return blocks, cut, list(dict.fromkeys(last.values()))


def _ordered(blocks: list[Block], ends: list[Block], cut: int) -> list[Block]:
    """The blocks from `cut` on. For a small state, finish next the qubit that needs the fewest others."""
    order, done, joined = [], (1 << cut) - 1, 0
    while ends := [end for end in ends if end.past & ~done]:
        end = min(ends, key=lambda end: ((end.cone & ~joined).bit_count(), (end.past & ~done).bit_count()))
        due, done, joined = end.past & ~done, done | end.past, joined | end.cone
        while due:
            order.append(blocks[(due & -due).bit_length() - 1])
            due &= due - 1
    return order
