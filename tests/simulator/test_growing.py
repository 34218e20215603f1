"""A state that grows qubit by qubit gives what the whole one does."""

import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.circuit import ParameterVector
from qiskit.circuit.library import CPhaseGate, CXGate, CZGate, RZZGate, UnitaryGate
from qiskit.quantum_info import SparsePauliOp, Statevector, random_statevector, random_unitary

from qiskit_wsbd.circuits.readout import Classes, Observables
from qiskit_wsbd.problems.model import Model
from qiskit_wsbd.simulator import Simulator, compiling, statevector

WIDTH = 13


def ladders(rng):
    """Ladders of assorted gates along the qubits in a random order, after a state on the first of them."""
    order, fresh = rng.permutation(WIDTH).tolist(), iter(ParameterVector("w", 12 * WIDTH))
    circuit = QuantumCircuit(WIDTH)
    if rng.random() < 0.3:
        circuit.prepare_state(random_statevector(128, seed=rng), order[:7])
    for _ in range(2):
        for qubit in range(WIDTH):
            circuit.u(next(fresh), next(fresh), 0.3, qubit)
        for pair in zip(order[1:], order, strict=False):
            fixed = CXGate(), CZGate(), CPhaseGate(0.4), UnitaryGate(random_unitary(4, seed=rng))
            circuit.append([*fixed, RZZGate(next(fresh))][rng.integers(5)], pair)
    for qubit in range(WIDTH):
        circuit.ry(next(fresh), qubit)
    return circuit


@pytest.mark.parametrize("kind", ["observables", "one wide energy", "classes"])
@pytest.mark.parametrize("seed", range(4))
def test_values_derivatives_and_shots(seed, kind, monkeypatch):
    rng = np.random.default_rng(seed)
    circuit = ladders(rng)
    point = rng.normal(size=circuit.num_parameters)
    state = Statevector(circuit.assign_parameters(point))
    if kind == "classes":
        readout = Classes(range(WIDTH), lambda outcome: outcome % 3, 3)
        expected = np.bincount(np.arange(2**WIDTH) % 3, state.probabilities())
    else:
        monkeypatch.setattr(statevector, "_SHARED_WIDTH", WIDTH)
        terms = [(str(rng.choice(list("XYZ"))), [qubit], rng.normal()) for qubit in range(WIDTH)]
        parts = [terms[:5], terms[5:]] if kind == "observables" else [terms]
        readout = Observables([SparsePauliOp.from_sparse_list(part, WIDTH) for part in parts])
        expected = [state.expectation_value(operator).real for operator in readout.operators]
    model = Model(circuit, list(circuit.parameters), readout)
    angles = model.angles(point[None], np.zeros((1, 1)))
    slots, weights = rng.permutation(angles.shape[1])[:12], rng.normal(size=(1, 2, readout.size))
    growing = Simulator(model.lowered, readout, sampled=True)
    monkeypatch.setattr(compiling, "_GROWING_QUBITS", 99)
    whole = Simulator(model.lowered, readout, sampled=True)
    assert growing._program.passes["packs"].min() < 2**WIDTH // 8 <= whole._program.passes["packs"].min()

    values, slopes = growing.adjoint(angles, slots, weights)
    assert values[0] == pytest.approx(expected, abs=1e-9)
    assert slopes == pytest.approx(whole.adjoint(angles, slots, weights)[1], abs=1e-12)
    shifted = whole.shifted(angles, slots, 0, 1, rng)[:, 0]
    assert growing.shifted(angles, slots, 0, 1, rng)[:, 0] == pytest.approx(shifted, abs=1e-12)
    assert growing.shifted(angles, slots, 10**10, 1, rng)[:, 0] == pytest.approx(shifted, abs=3e-4)
