"""Which slots reach each term."""

import numpy as np
import pytest
from qiskit import QuantumCircuit, transpile
from qiskit.circuit import Gate, Parameter, ParameterVector
from qiskit.circuit.library import efficient_su2, qaoa_ansatz
from qiskit.quantum_info import DensityMatrix, PauliList, SparsePauliOp
from qiskit.transpiler import CouplingMap

from qiskit_wsbd.circuits.cones import reach
from qiskit_wsbd.circuits.lowering import lower
from qiskit_wsbd.circuits.pruning import effective_gates
from qiskit_wsbd.circuits.readout import Observables
from tests.wide import ising, local_terms, mixed_circuit


def lowered(circuit):
    return lower(circuit, circuit.parameters)


@pytest.mark.parametrize("seed", range(30))
def test_no_slot_is_missed_and_pruning_is_no_tighter(seed):
    rng = np.random.default_rng(seed)
    circuit = lowered(mixed_circuit(5, 18, rng, resets=seed % 3 == 0))
    paulis = local_terms(5, 6, rng).paulis
    found = reach(circuit, paulis).toarray()

    def values(angles):
        state = DensityMatrix(circuit.circuit.assign_parameters(angles))
        return np.array([state.expectation_value(pauli).real for pauli in paulis])

    angles = rng.uniform(0, 6, found.shape[1])
    before = values(angles)
    for slot, step in enumerate(np.eye(len(angles))):
        assert found[np.abs(values(angles + step) - before) > 1e-12, slot].all()
    for pauli, row in zip(paulis, found, strict=True):
        kept = effective_gates(circuit.gates, Observables([SparsePauliOp(pauli)]), 5)
        assert set(np.flatnonzero(row)) <= {gate.slot for gate in kept}


@pytest.mark.parametrize("level", [None, 1, 3])
def test_commuting_gates_and_routing_do_not_widen_a_cone(level):
    ring = SparsePauliOp.from_sparse_list([("ZZ", [q, (q + 1) % 40], 1) for q in range(40)], 40)
    circuit = qaoa_ansatz(ring, reps=2)
    if level:
        device = {"basis_gates": ["cz", "sx", "rz", "x"], "coupling_map": CouplingMap.from_heavy_hex(5)}
        circuit = transpile(circuit, **device, optimization_level=level, seed_transpiler=0)
        ring = ring.apply_layout(circuit.layout)
    assert set(reach(lowered(circuit), ring.paulis).sum(axis=1)) == {2 + 3 + 4 + 5}


def test_the_inputs_of_an_opaque_gate_reach_its_qubits():
    circuit = QuantumCircuit(3)
    circuit.append(Gate("unknown", 2, ParameterVector("x", 2)[:]), [0, 1])
    circuit.ry(Parameter("w"), 2)
    found = reach(lower(circuit, []), PauliList(["IIZ", "ZII", "III"]))
    assert found.toarray().tolist() == [[True, True, False], [False, False, True], [False] * 3]


def test_everything_reaches_through_classical_data_and_in_a_deep_narrow_circuit():
    branching = QuantumCircuit(2, 1)
    branching.ry(Parameter("a"), 0)
    branching.measure(0, 0)
    with branching.if_test((0, 1)):
        branching.x(1)
    assert reach(lowered(branching), PauliList(["ZI"])).toarray().all()
    assert reach(lowered(efficient_su2(3, reps=100)), ising(3).paulis).toarray().all()


def test_fixed_rotations_keep_their_own_axes():
    circuit = QuantumCircuit(3)
    circuit.h(range(3))
    circuit.rzz(Parameter("a"), 0, 1)
    circuit.rz(0.3, 0)
    circuit.rx(0.4, 0)
    circuit.cx(0, 1)
    assert not reach(lowered(circuit), PauliList(["IIX"])).nnz
