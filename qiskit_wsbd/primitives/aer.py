"""Run on Aer what the built-in simulator cannot, with the same meaning.

Each row is bound first and sent alone. Aer runs some parameterised gates at angle 0, and gives the circuits
of one job seeds so close that their shots overlap.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator
from functools import cache
from typing import Any

import numpy as np
from qiskit.circuit import CircuitInstruction, ClassicalRegister, Gate, QuantumCircuit
from qiskit.circuit.library import HGate, SXGate, UnitaryGate
from qiskit.quantum_info import Operator, PauliList, SparsePauliOp

from ..circuits.inlining import flatten
from ..circuits.lowering import split_final_measurements
from ..circuits.readout import Observables
from ..simulator.density import DeviceNoise
from ..simulator.reading import group_weights
from .limits import needs_shots, used_qubits
from .templates import Rows

# What is taken where Aer has no exact value: the default of IBM's Estimator.
SHOTS = 4096
# What turns X and Y into Z.
_TO_Z = {1: [HGate()], 2: [SXGate()]}


def in_aer_gates(circuit: QuantumCircuit, method: str = "automatic") -> QuantumCircuit:
    """Decompose what Aer's `method` lacks, such as `ch`, `iswap` and custom gates, and nothing else."""
    known, plain = _known_gates(method), circuit.copy_empty_like()
    for step in flatten(circuit, lambda step: step.is_standard_gate() and step.name in known):
        if step.is_control_flow():
            blocks = [in_aer_gates(block, method) for block in step.operation.blocks]
            step = step.replace(operation=step.operation.replace_blocks(blocks))
        elif _needs_matrix(step):
            step = step.replace(operation=UnitaryGate(Operator(step.operation), check_input=False))
        if step.name != "global_phase":
            plain.append(step, copy=False)
    return plain


def expectations(
    rows: Rows, readout: Observables, shots: int, noise: DeviceNoise | None, rng: np.random.Generator
) -> tuple[np.ndarray, int]:
    """The means and their variances as (2, rows, outputs), and the shots that were taken."""
    found = np.zeros((2, len(rows.values), readout.size))
    for row, circuit in enumerate(_bound(rows)):
        # Qiskit's `remove_final_measurements` would also take one that a later condition reads.
        if "store" not in circuit.count_ops():
            circuit.data = split_final_measurements(list(circuit.data))[0]
        if noise or needs_shots(circuit):
            shots = shots or SHOTS
        if shots:
            found[:, row] = _sampled(circuit, readout, shots, noise, rng)
        else:
            found[0, row] = _exact(circuit, readout)
    return found, shots


def outcomes(
    rows: Rows, shots: int, idle: Collection[int], noise: DeviceNoise | None, rng: np.random.Generator
) -> np.ndarray:
    """All clbits as (rows, shots, bytes), least significant byte first. `idle` qubits are not measured."""
    found = np.zeros((len(rows.values), shots, -(-rows.circuit.num_clbits // 8)), np.uint8)
    skipped = {rows.circuit.qubits[qubit] for qubit in idle}
    for row, circuit in enumerate(_bound(rows)):
        if skipped:
            circuit.data = [step for step in circuit.data if not skipped.issuperset(step.qubits)]
        found[row] = _memory(circuit, shots, noise, rng)
    return found


def _exact(circuit: QuantumCircuit, readout: Observables) -> list[float]:
    """The means. Operators are cut to the qubits in use, so that Aer leaves out the others."""
    read = np.flatnonzero((readout.paulis.x | readout.paulis.z).any(axis=0)).tolist()
    used = sorted({*used_qubits(circuit), *read}) or [0]
    for output, operator in enumerate(readout.operators):
        paulis = PauliList.from_symplectic(operator.paulis.z[:, used], operator.paulis.x[:, used])
        circuit.save_expectation_value(SparsePauliOp(paulis, operator.coeffs), used, label=str(output))
    method = "density_matrix" if "reset" in circuit.count_ops() else "automatic"
    data = _run(circuit, None, shots=1, method=method)
    return [data[str(output)] for output in range(readout.size)]


def _sampled(
    circuit: QuantumCircuit,
    readout: Observables,
    shots: int,
    noise: DeviceNoise | None,
    rng: np.random.Generator,
) -> np.ndarray:
    """The means and their variances, as (2, outputs), from `shots` in each basis."""
    found = np.array([readout.constants, np.zeros(readout.size)])
    for group, weights in group_weights(readout):
        support, measured = group.x | group.z, circuit.copy()
        qubits = np.flatnonzero(support.any(axis=0)).tolist()
        for qubit in np.flatnonzero(group.x.any(axis=0)).tolist():
            pauli = 2 if group.z[:, qubit].any() else 1
            for gate in [step.operation for step in noise.rotation(qubit, pauli)] if noise else _TO_Z[pauli]:
                measured.append(gate, [qubit])
        measured.add_register(register := ClassicalRegister(len(qubits), "_basis"))
        measured.measure(qubits, register)
        bits = np.unpackbits(_memory(measured, shots, noise, rng), axis=1, bitorder="little")
        parities = bits[:, circuit.num_clbits : measured.num_clbits] @ support[:, qubits].T & 1
        values = (1.0 - 2.0 * parities) @ weights
        found += values.mean(axis=0), values.var(axis=0, ddof=1) / shots if shots > 1 else values[0] ** 2
    return found


def _memory(
    circuit: QuantumCircuit, shots: int, noise: DeviceNoise | None, rng: np.random.Generator
) -> np.ndarray:
    """The clbits after each shot, as (shots, bytes)."""
    model, size = noise and noise.aer_model(used_qubits(circuit)), -(-circuit.num_clbits // 8)
    data = _run(circuit, model, shots=shots, memory=True, seed_simulator=int(rng.integers(1 << 31)))
    packed = b"".join(int(shot, 16).to_bytes(size, "little") for shot in data.get("memory", ["0"] * shots))
    return np.frombuffer(packed, np.uint8).reshape(shots, size)


def _run(circuit: QuantumCircuit, noise_model: Any, **options: Any) -> dict[str, Any]:
    from qiskit_aer import AerSimulator

    circuit.metadata = {}  # Aer refuses what JSON cannot hold
    result = AerSimulator(noise_model=noise_model).run(circuit, **options).result()
    if not result.success:
        raise ValueError(
            f"Neither the built-in simulator nor Aer can run the circuit. Aer says: {result.status}"
        )
    return result.data(0)


def _bound(rows: Rows) -> Iterator[QuantumCircuit]:
    """Each row's circuit. A reset takes a density matrix, for which Aer knows the fewest gates."""
    return (in_aer_gates(rows.circuit.assign_parameters(row), "density_matrix") for row in rows.values)


def _needs_matrix(step: CircuitInstruction) -> bool:
    custom = not step.is_standard_gate() and not step.is_parameterized()
    return custom and isinstance(step.operation, Gate) and not isinstance(step.operation, UnitaryGate)


@cache
def _known_gates(method: str) -> frozenset[str]:
    from qiskit_aer import AerSimulator

    return frozenset(AerSimulator(method=method).configuration().basis_gates)
