"""Replace composite gates by their definitions, without changing what the circuit computes.

A gate means its matrix, as it does to Qiskit's reference primitives. So a Pauli evolution whose terms do not
commute stays whole, unless its product formula (Trotterization) is asked for.
"""

from __future__ import annotations

import cmath
from collections.abc import Callable, Iterator

from qiskit.circuit import (
    AnnotatedOperation,
    CircuitInstruction,
    ControlFlowOp,
    Operation,
    ParameterExpression,
    PowerModifier,
    QuantumCircuit,
)
from qiskit.circuit.library import GlobalPhaseGate, PauliEvolutionGate, UnitaryGate
from qiskit.exceptions import QiskitError
from qiskit.quantum_info import Operator, SparsePauliOp
from qiskit.synthesis import SuzukiTrotter

from .preparation import is_fixed_state

# Qiskit copies and binds nested gates by recursion, and runs out of stack not far beyond this.
MAX_DEPTH = 100


def flatten(
    circuit: QuantumCircuit,
    keep: Callable[[CircuitInstruction], bool],
    product_formula: bool = False,
    depth: int = 0,
) -> Iterator[CircuitInstruction]:
    """The instructions of `circuit`, each inlined until `keep` accepts it or it has no definition.

    Raises:
        ValueError: If gates are nested more than `MAX_DEPTH` deep.
    """
    if depth > MAX_DEPTH:
        raise ValueError(
            f"The circuit has gates nested more than {MAX_DEPTH} deep. Build it with `compose`, which adds "
            "a circuit's gates without wrapping them, in place of `append` or `to_gate`."
        )
    for instruction in circuit.data:
        inner = None if keep(instruction) else _definition(instruction.operation, product_formula, depth)
        if inner is None:
            yield instruction
            continue
        wire = dict(zip([*inner.qubits, *inner.clbits], instruction.qubits + instruction.clbits, strict=True))
        if inner.global_phase != 0:
            yield CircuitInstruction(GlobalPhaseGate(inner.global_phase))
        for part in flatten(inner, keep, product_formula, depth + 1):
            yield part.replace(qubits=[wire[q] for q in part.qubits], clbits=[wire[c] for c in part.clbits])


def inlined(
    circuit: QuantumCircuit, product_formula: bool = False, keep_states: bool = False
) -> QuantumCircuit:
    """`circuit` without composite gates and parameterised controlled ones. It is itself if it has none.

    With `keep_states`, an `initialize` or a `StatePreparation` of many amplitudes is not synthesised.
    """

    def keep(instruction: CircuitInstruction) -> bool:
        return _is_plain(instruction) or (keep_states and is_fixed_state(instruction))

    if all(map(keep, circuit.data)):
        return circuit
    flat = circuit.copy_empty_like()
    for instruction in flatten(circuit, keep, product_formula):
        if instruction.is_control_flow():
            blocks = [inlined(block, product_formula) for block in instruction.operation.blocks]
            instruction = instruction.replace(operation=instruction.operation.replace_blocks(blocks))
        if instruction.name == "global_phase":
            flat.global_phase += instruction.params[0]
        else:
            flat.append(instruction)
    for ignored in set(circuit.parameters) - set(flat.parameters):  # callers still bind these
        flat.global_phase += 0 * ignored
    return flat


def _is_plain(instruction: CircuitInstruction) -> bool:
    if instruction.is_standard_gate():
        return not (instruction.is_controlled_gate() and instruction.is_parameterized())
    return instruction.name in ("measure", "barrier", "reset", "delay")


def _definition(operation: Operation, product_formula: bool, depth: int) -> QuantumCircuit | None:
    """The circuit that `operation` stands for, if it has one before its parameters are bound."""
    if isinstance(operation, UnitaryGate | ControlFlowOp):
        return None
    if isinstance(operation, PauliEvolutionGate) and not product_formula:
        if not _commutes(operation):
            return None
        if not isinstance(operation.synthesis, SuzukiTrotter):  # QDrift, for one, is never exact
            operation = PauliEvolutionGate(operation.operator, operation.time)
    try:
        if isinstance(operation, AnnotatedOperation):
            return _modified(operation, product_formula, depth)
        return operation.definition if hasattr(type(operation), "definition") else _synthesised(operation)
    except (QiskitError, TypeError):  # as a HamiltonianGate does while its time is unbound
        return None


def _modified(operation: AnnotatedOperation, product_formula: bool, depth: int) -> QuantumCircuit | None:
    """The circuit for a gate's inverse, power or controlled form."""
    bound = not any(isinstance(value, ParameterExpression) and value.parameters for value in operation.params)
    if not operation.num_qubits:  # a global phase, which no measurement sees
        return QuantumCircuit(global_phase=cmath.phase(Operator(operation).data.item()) if bound else 0)
    whole = all(m.power == round(m.power) for m in operation.modifiers if isinstance(m, PowerModifier))
    base = flatten(_alone(operation.base_op), CircuitInstruction.is_standard_gate, product_formula, depth + 1)
    parts = [part.operation for part in base if not part.is_standard_gate()]
    if whole and all(isinstance(part, UnitaryGate) for part in parts):
        return _synthesised(operation)
    # A fractional power is defined by the matrix alone, and so is an exact evolution inside the gate.
    return _alone(UnitaryGate(Operator(operation))) if bound else None


def _synthesised(operation: Operation) -> QuantumCircuit:
    from qiskit.transpiler.passes import HighLevelSynthesis

    return HighLevelSynthesis(qubits_initially_zero=False)(_alone(operation))


def _alone(operation: Operation) -> QuantumCircuit:
    circuit = QuantumCircuit(operation.num_qubits)
    circuit.append(operation, circuit.qubits)
    return circuit


def _commutes(evolution: PauliEvolutionGate) -> bool:
    parts = evolution.operator if isinstance(evolution.operator, list) else [evolution.operator]
    terms = SparsePauliOp.sum(
        [p if isinstance(p, SparsePauliOp) else SparsePauliOp.from_sparse_observable(p) for p in parts]
    ).paulis
    return not terms.x.any() or len(terms.commutes_with_all(terms)) == len(terms)
