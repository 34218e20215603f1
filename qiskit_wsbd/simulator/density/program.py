"""Turn a plan and a device's errors into the arrays that the kernel runs."""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

import numpy as np
from qiskit.quantum_info import Pauli

from ...circuits.lowering import LoweredCircuit
from .noise import RESET, DeviceNoise, transfer_matrix
from .plan import Block, Plan

_START = np.eye(16).reshape(16, 4, 4)


class Program(NamedTuple):
    """A block's matrix is a product of fixed matrices, with a rotation between each two.

    Matrices are transposed, so they multiply in time order. Rotation r of block b lies between the fixed
    matrices r + b and r + b + 1.

    Attributes:
        fixed: (rotations + blocks, 16, 16).
        pairs: (rotations, 4, 2): each rotation turns four of its block's Paulis towards four others.
        starts: (blocks + 1, 2): where each block starts in `pairs` and in `axes`.
        axes: The blocks' `others`, end to end.
        columns: (blocks, 16): where the pair's Paulis are in the state before each block.
        rooms, segment, packs, largest: As in `Plan`.
    """

    fixed: np.ndarray
    pairs: np.ndarray
    starts: np.ndarray
    axes: np.ndarray
    columns: np.ndarray
    rooms: np.ndarray
    segment: int
    packs: int
    largest: int


def compile_plan(plan: Plan, circuit: LoweredCircuit, noise: DeviceNoise) -> tuple[Program, np.ndarray]:
    """The program, and the slot of each of its rotations."""
    fixed, pairs, slots, starts, axes = [], [], [], [(0, 0)], []
    for block in plan.blocks:
        matrix = _START
        for qubit, stride in zip(block.pair, block.strides, strict=True):
            if not stride:  # all four columns hold the same number, which this turns into |0⟩
                matrix = _then(matrix, RESET, (qubit,), block)
        for gate, following in zip(block.gates, [*block.gates[1:], None], strict=False):
            if gate.pauli:
                fixed.append(matrix)
                letters = dict(zip(gate.qubits, gate.pauli, strict=True))
                pairs.append(_pairs("".join(letters.get(qubit, "I") for qubit in block.pair[::-1])))
                slots.append(gate.slot)
                matrix = _START
            else:
                ideal = RESET if gate.matrix is None else transfer_matrix(gate.matrix)
                matrix = _then(matrix, ideal, gate.qubits, block)
            if following is None or following.source != gate.source:  # `u` is three rotations and one error
                error = noise.after(circuit.circuit.data[gate.source], gate.qubits)
                matrix = matrix if error is None else _then(matrix, error, gate.qubits, block)
        for qubit in plan.paulis.keys() & block.leaving:
            reading = np.zeros((4, 4))
            reading[: len(plan.paulis[qubit])] = [noise.measurement(qubit, p) for p in plan.paulis[qubit]]
            matrix = _then(matrix, reading, (qubit,), block)
        fixed.append(matrix)
        axes += block.others
        starts.append((len(pairs), len(axes)))
    strides = np.array([block.strides for block in plan.blocks], np.int64).reshape(-1, 2)
    program = Program(
        np.array(fixed, float).reshape(-1, 16, 16),
        np.array(pairs, np.int64).reshape(-1, 4, 2),
        np.array(starts, np.int64),
        np.array(axes, np.int64).reshape(-1, 2),
        strides @ np.array(np.divmod(np.arange(16), 4)[::-1]),
        np.array(plan.rooms, np.int64),
        plan.segment,
        plan.packs,
        plan.largest,
    )
    return program, np.array(slots, np.int64)


def _then(matrix: np.ndarray, transfer: np.ndarray, qubits: tuple[int, ...], block: Block) -> np.ndarray:
    """`matrix`, shaped (inputs, second qubit, first qubit), followed by a channel on `qubits`."""
    if qubits == block.pair[1:]:
        return transfer @ matrix
    if qubits[0] != block.pair[0]:
        transfer = transfer.reshape(4, 4, 4, 4).transpose(1, 0, 3, 2).reshape(16, 16)
    return (matrix.reshape(-1, len(transfer)) @ transfer.T).reshape(16, 4, 4)


@cache
def _pairs(label: str) -> np.ndarray:
    """Each (P, Q) such that a quarter turn about the Pauli `label` takes P to Q."""
    quarter = transfer_matrix((np.eye(4) - 1j * Pauli(label).to_matrix()) / np.sqrt(2))
    return np.argwhere(quarter.T - np.eye(16) > 0.5)
