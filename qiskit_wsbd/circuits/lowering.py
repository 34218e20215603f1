"""Rewrite a circuit so that every variable angle is one Pauli rotation with a parameter of its own.

Each such angle is a *slot*. Outputs are a plain sinusoid of any one slot, so shifts of ±π/2 give exact
derivatives, whatever sharing or expressions the user's parameters went through (see `angles`).
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from qiskit.circuit import (
    CircuitInstruction,
    Clbit,
    Parameter,
    ParameterExpression,
    ParameterVector,
    QuantumCircuit,
    Qubit,
)
from qiskit.circuit import Gate as UnitaryOperation
from qiskit.circuit.library import PauliEvolutionGate
from qiskit.exceptions import QiskitError
from qiskit.quantum_info import Operator

from .expressions import Expression, parameters_of
from .inlining import flatten
from .preparation import Preparation, is_fixed_state, is_raw_feature_vector, preparation_of

# Gates that are sent as they are, which keeps an ISA circuit ISA: for each, its rotations in time order
# as (Pauli, position of the angle). Controlled rotations are absent on purpose: they need a four-term
# rule, and Aer's primitives run them at angle 0 when their angle is a parameter.
_EULER = (("Z", 2), ("Y", 0), ("Z", 1))
_ROTATIONS: dict[str, tuple[tuple[str, int], ...]] = {
    **{f"r{pauli.lower()}": ((pauli, 0),) for pauli in ("X", "Y", "Z", "XX", "YY", "ZZ", "ZX")},
    "p": (("Z", 0),),
    "u1": (("Z", 0),),
    "u": _EULER,
    "u3": _EULER,
}
# On a device, a qubit decays during these, so they are kept up to its measurement.
_IDLE = ("delay", "id")
_NO_EFFECT = ("barrier", "global_phase", *_IDLE)


class NoShiftRule(ValueError):
    """A trained parameter sits in an instruction that parameter shift cannot differentiate."""


@dataclass(frozen=True, eq=False)
class Gate:
    """A rotation exp(−i·angle·P/2), a fixed unitary, or neither: then it is *opaque*.

    Opaque gates (resets, mid-circuit measurements, control flow) are left to the user's primitive. An
    amplitude encoding is opaque too, but the statevector simulator starts from its `preparation`.

    Attributes:
        qubits: Indices of the qubits it acts on.
        source: Index of its instruction in `LoweredCircuit.circuit`.
        pauli: For a rotation, the letter of P on each of `qubits`, in that order.
        slot: For a rotation, the column of its angle in a row of angles.
        matrix: For a fixed unitary, its matrix; `qubits[0]` is the least significant bit.
        classical: Whether it reads or writes classical data.
        preparation: For an amplitude encoding that is the first gate on its qubits, the state it makes.
    """

    qubits: tuple[int, ...]
    source: int
    pauli: str = ""
    slot: int = -1
    matrix: np.ndarray | None = None
    classical: bool = False
    preparation: Preparation | None = None

    @property
    def opaque(self) -> bool:
        """Whether nothing is known of what it does to an arbitrary state."""
        return not self.pauli and self.matrix is None


@dataclass(frozen=True, eq=False)
class LoweredCircuit:
    """A circuit whose parameters are slots.

    Attributes:
        circuit: What primitives run. It has no final measurements. Each parameter's `index` is its slot;
            slots of instructions that were left out do not appear.
        gates: The same circuit, up to a global phase, for analysis and simulation.
        expressions: The angle of each slot, in the user's parameters.
        measurements: The final measurements that were taken off, as the qubit index of each clbit index.
        weights: The user's parameters that are trained.
    """

    circuit: QuantumCircuit
    gates: tuple[Gate, ...]
    expressions: tuple[ParameterExpression | float, ...]
    measurements: dict[int, int]
    weights: frozenset[Parameter] = frozenset()

    @property
    def branches(self) -> bool:
        """Whether it has a reset, a mid-circuit measurement or control flow."""
        opaque = (gate for gate in self.gates if gate.opaque)
        return any(gate.classical or self.circuit.data[gate.source].name == "reset" for gate in opaque)

    def keeping(self, gates: Sequence[Gate]) -> LoweredCircuit:
        """This circuit with only the instructions that `gates` came from. Slots keep their numbers."""
        position = {source: i for i, source in enumerate(sorted({gate.source for gate in gates}))}
        circuit = self.circuit.copy_empty_like()
        for source in position:
            circuit.append(self.circuit.data[source], copy=False)
        kept = (replace(g, source=position[g.source]) for g in self.gates if g.source in position)
        return replace(self, circuit=circuit, gates=tuple(kept))


def qubits_of(gates: Iterable[Gate]) -> set[int]:
    """The qubits that `gates` act on."""
    return {qubit for gate in gates for qubit in gate.qubits}


def lower(circuit: QuantumCircuit, weights: Sequence[Parameter]) -> LoweredCircuit:
    """Give each variable angle of `circuit` a slot, decomposing only what needs it.

    Raises:
        NoShiftRule: If one of `weights` sits in an instruction that cannot be reduced to rotations.
    """
    flat = [i for i in _instructions(circuit) if i.name != "global_phase"]
    trained = frozenset(weights)
    for instruction in flat:
        _check_shift_rule(instruction, trained)
    qubit_index = {qubit: i for i, qubit in enumerate(circuit.qubits)}
    flat, final = split_final_measurements(flat)
    measurements = {circuit.find_bit(m.clbits[0]).index: qubit_index[m.qubits[0]] for m in final}

    lowered = circuit.copy_empty_like()
    lowered.global_phase = 0
    each = list(map(_angles, flat))
    slots = ParameterVector("angle", sum(map(len, each)))
    expressions: list[ParameterExpression | float] = []
    gates: list[Gate] = []
    touched: set[int] = set()
    for instruction, angles in zip(flat, each, strict=True):
        qubits = tuple(qubit_index[qubit] for qubit in instruction.qubits)
        if instruction.name == "reset" and qubits[0] not in touched:
            continue  # `initialize` opens with these, and they would rule out the built-in simulator
        source, first = len(lowered.data), len(expressions)
        expressions += angles
        if angles:
            instruction = _with_slots(instruction, slots[first : len(expressions)])
        lowered._append(instruction)  # the checks of `append` would take a third of the time
        if instruction.name in _NO_EFFECT:
            continue
        if angles and _is_rotation(instruction):
            gates += [Gate(qubits, source, pauli, first + i) for pauli, i in _ROTATIONS[instruction.name]]
        else:
            classical = bool(instruction.clbits) or instruction.is_control_flow()
            own = {slots[slot]: slot for slot in range(first, len(expressions))}
            state = preparation_of(instruction, own) if touched.isdisjoint(qubits) else None
            matrix = None if angles or state else _matrix(instruction)
            gates.append(Gate(qubits, source, matrix=matrix, classical=classical, preparation=state))
        touched.update(qubits)
    return LoweredCircuit(lowered, tuple(gates), tuple(expressions), measurements, trained)


def _instructions(circuit: QuantumCircuit) -> Iterator[CircuitInstruction]:
    """Elementary instructions, and whole states on qubits that are still |0⟩."""
    touched: set[Qubit] = set()
    for instruction in flatten(circuit, lambda i: _is_elementary(i) or is_fixed_state(i)):
        if is_fixed_state(instruction) and not touched.isdisjoint(instruction.qubits):
            yield from flatten(_alone(instruction), _is_elementary)
        else:
            yield instruction
        if instruction.name not in (*_NO_EFFECT, "reset"):
            touched.update(instruction.qubits)


def _is_elementary(instruction: CircuitInstruction) -> bool:
    return _is_rotation(instruction) or (instruction.is_standard_gate() and not _variables(instruction))


def _check_shift_rule(instruction: CircuitInstruction, weights: frozenset[Parameter]) -> None:
    if _is_rotation(instruction) or not (trained := weights.intersection(_variables(instruction))):
        return
    where = f"the instruction '{instruction.name}', which cannot be decomposed into rotations"
    if isinstance(instruction.operation, PauliEvolutionGate):
        where = (
            "a Pauli evolution whose terms do not commute, which is evaluated exactly. Decompose it to train "
            "its product formula, as a device would run it"
        )
    raise NoShiftRule(f"the parameter {min(p.name for p in trained)} sits in {where}")


def split_final_measurements(
    instructions: list[CircuitInstruction],
) -> tuple[list[CircuitInstruction], list[CircuitInstruction]]:
    """The instructions without their final measurements, and those measurements."""
    body: dict[int, CircuitInstruction] = {}
    final: list[CircuitInstruction] = []
    used_later: set[Qubit | Clbit] = set()
    idle: defaultdict[Qubit, list[int]] = defaultdict(list)
    for position, instruction in enumerate(reversed(instructions)):
        bits = (*instruction.qubits, *instruction.clbits)
        if instruction.name == "measure" and used_later.isdisjoint(bits):
            final.append(instruction)
            used_later.update(instruction.clbits)
            for after_it in idle.pop(bits[0], ()):
                del body[after_it]
        elif instruction.name not in _NO_EFFECT:
            body[position] = instruction
            used_later.update(bits)
        elif instruction.name in _IDLE:
            body[position] = instruction
            idle[bits[0]].append(position)
        elif body:
            body[position] = instruction
    return list(body.values())[::-1], final


def _is_rotation(instruction: CircuitInstruction) -> bool:
    return instruction.name in _ROTATIONS and instruction.is_standard_gate()


def _variables(instruction: CircuitInstruction) -> list[Parameter]:
    holders = (v for v in instruction.params if isinstance(v, ParameterExpression | QuantumCircuit))
    return sorted({p for holder in holders for p in holder.parameters}, key=lambda p: p.name)


def _angles(instruction: CircuitInstruction) -> list[ParameterExpression | float]:
    """What gets a slot: all angles of a variable rotation, or the inputs of an opaque instruction."""
    if _is_rotation(instruction):
        angles = instruction.params
        return list(angles) if any(map(parameters_of, angles)) else []
    return list(_variables(instruction))


def _with_slots(instruction: CircuitInstruction, slots: Sequence[Parameter]) -> CircuitInstruction:
    if _is_rotation(instruction):
        return instruction.replace(operation=instruction.operation.base_class(*slots))
    own = dict(zip(_variables(instruction), slots, strict=True))
    if is_raw_feature_vector(instruction):  # assigning takes time quadratic in the amplitudes
        amplitudes = [_renamed(amplitude, own) for amplitude in instruction.params]
        return instruction.replace(operation=type(instruction.operation)(amplitudes))
    return _alone(instruction).assign_parameters(own).data[0]


def _renamed(value: Expression, names: dict[Parameter, Parameter]) -> Expression:
    if isinstance(value, Parameter):
        return names[value]
    return (
        value.subs({p: names[p] for p in value.parameters})
        if isinstance(value, ParameterExpression)
        else value
    )


def _alone(instruction: CircuitInstruction) -> QuantumCircuit:
    circuit = QuantumCircuit(list(instruction.qubits), list(instruction.clbits))
    circuit.append(instruction)
    return circuit


def _matrix(instruction: CircuitInstruction) -> np.ndarray | None:
    if instruction.is_standard_gate():
        return instruction.matrix
    if not isinstance(instruction.operation, UnitaryOperation):
        return None
    try:
        return Operator(instruction.operation).data
    except QiskitError:  # a gate that only a backend knows
        return None
