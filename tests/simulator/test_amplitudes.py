"""Amplitude encodings on the built-in simulator, against Statevector and finite differences."""

import numpy as np
import pytest
from qiskit.circuit import Parameter, ParameterVector, QuantumCircuit
from qiskit.circuit.library import PauliEvolutionGate, StatePreparation, efficient_su2, real_amplitudes
from qiskit.quantum_info import SparsePauliOp, Statevector, random_statevector
from qiskit_machine_learning.circuit.library import raw_feature_vector

from qiskit_wsbd.circuits import preparation
from qiskit_wsbd.circuits.angles import AngleMap
from qiskit_wsbd.circuits.lowering import lower
from qiskit_wsbd.circuits.readout import Classes, Observables
from qiskit_wsbd.simulator import Simulator, statevector, supports, threads

NONE = np.empty(0, int)


@pytest.fixture(autouse=True)
def small_states_stay_whole(monkeypatch):
    monkeypatch.setattr(preparation, "_LEAST_QUBITS", 4)


def raw(amplitudes):
    return raw_feature_vector(len(amplitudes)).assign_parameters(list(amplitudes))


def encoding(kind):
    circuit, x, y = QuantumCircuit(5), ParameterVector("a", 32), ParameterVector("b", 4)
    state = random_statevector(16, seed=0)
    if kind == "all":
        circuit.compose(raw(x), inplace=True)
    elif kind == "some":
        circuit.ry(y[0], 2)
        circuit.compose(raw(x[:8]), [4, 0, 3], inplace=True)
    elif kind == "two":
        circuit.compose(raw(x[:4]), [3, 1], inplace=True)
        circuit.compose(raw([x[0], *y[:3]]), [0, 4], inplace=True)
    elif kind == "complex":
        circuit.compose(raw([x[0] + 1j * x[1], 2 * x[0] - x[2] + 0.3, 0.5j, 0.0]), [1, 2], inplace=True)
    elif kind == "initialize":
        circuit.initialize(state, [2, 0, 4, 1])
        circuit.compose(raw(x[:2]), [3], inplace=True)
    elif kind == "nested":
        inner = QuantumCircuit(4)
        inner.prepare_state(3 * state.data, normalize=True)
        circuit.append(inner.to_gate(), [4, 3, 1, 0])
    elif kind == "bound":
        circuit.compose(raw(np.arange(32.0)), inplace=True)
    elif kind == "late":
        circuit.h(1)
        circuit.append(StatePreparation(state), range(4))
    elif kind == "inverse":
        circuit.append(StatePreparation(state).inverse(), range(4))
    return circuit


class Case:
    def __init__(self, circuit, readout, seed=0):
        self.circuit, self.readout, self.rng = circuit, readout, np.random.default_rng(seed)
        lowered = lower(circuit, ())
        self.map = AngleMap(lowered.expressions, circuit.parameters, [])
        self.simulator = Simulator(lowered, readout)
        self.values = self.rng.normal(size=(3, circuit.num_parameters))
        self.samples = self.map.encode(self.values)
        self.angles = self.map(np.empty(0), self.samples)

    def oracle(self, values):
        state = Statevector(self.circuit.assign_parameters(values))
        if isinstance(self.readout, Classes):
            return np.bincount(self.readout.table, state.probabilities(self.readout.qubits))
        return np.array([state.expectation_value(op).real for op in self.readout.operators])

    def outputs(self, angles):
        return self.simulator.shifted(angles, NONE, 0, 1, self.rng)[:, 0, 0]


READOUTS = {
    "observables": Observables([SparsePauliOp(["ZXIYZ", "IIZZI"], [1, 0.5]), SparsePauliOp("XIIIY")]),
    "energy": Observables([SparsePauliOp(["IIIXZ", "YYIII", "IIIII"], [1, -2, 3])]),
    "classes": Classes([0, 3, 4], lambda outcome: outcome % 3, 3),
}
KINDS = "all", "some", "two", "complex", "initialize", "nested", "bound", "late", "inverse"


@pytest.mark.parametrize("readout", READOUTS)
@pytest.mark.parametrize("kind", KINDS)
def test_values_and_derivatives_match_statevector(kind, readout):
    circuit = encoding(kind).compose(efficient_su2(5, reps=1, entanglement="circular"))
    circuit.cz(0, 3)
    circuit.ccx(1, 2, 4)
    case = Case(circuit, READOUTS[readout])
    np.testing.assert_allclose(case.outputs(case.angles), list(map(case.oracle, case.values)), atol=1e-9)

    slots = case.rng.permutation(case.angles.shape[1])
    steps = 1e-6 * np.eye(len(slots))[slots]
    slopes = [(case.outputs(case.angles + h) - case.outputs(case.angles - h)) / 2e-6 for h in steps]
    found = case.simulator.adjoint(case.angles, slots, np.eye(case.readout.size)[None])[1]
    np.testing.assert_allclose(found, np.stack(slopes, axis=1), atol=1e-8)
    plus, minus = np.split(case.simulator.shifted(case.angles, slots, 0, 1, case.rng)[:, 0, 1:], 2, axis=1)
    np.testing.assert_allclose((plus - minus) / 2, found, atol=1e-12)


def test_sampled_derivatives_by_amplitudes_are_unbiased():
    case = Case(encoding("some").compose(real_amplitudes(5, reps=1)), READOUTS["energy"])
    slots = np.arange(case.angles.shape[1])
    exact = case.simulator.adjoint(case.angles, slots, np.ones((1, 1, 1)))[1]
    plus, minus = np.split(
        case.simulator.shifted(case.angles, slots, 10**9, 1, case.rng)[:, :, 1:], 2, axis=2
    )
    error = (plus - minus)[:, 0] / 2 - exact
    assert 0.7 < np.std(error / np.sqrt((plus + minus)[:, 1] / 4)) < 1.4


@pytest.mark.parametrize("fixed", [False, True])
def test_ten_qubits_take_no_gate_for_each_amplitude(fixed, monkeypatch):
    monkeypatch.setattr(threads, "_PIECE_WORK", 1)
    circuit, state = QuantumCircuit(10), random_statevector(1024, seed=1)
    circuit.initialize(state) if fixed else circuit.compose(raw_feature_vector(1024), inplace=True)
    circuit.compose(real_amplitudes(10, reps=1), inplace=True)
    assert len(lower(circuit, ()).gates) == 30
    case = Case(circuit, Observables([SparsePauliOp("ZXIIIIIYYZ")]))
    found = case.simulator.adjoint(case.angles, np.arange(case.angles.shape[1]), np.ones((1, 1, 1)))[0]
    np.testing.assert_allclose(found[2], case.oracle(case.values[2]), atol=1e-12)


def test_threads_that_share_a_pass_start_from_the_encoding(monkeypatch):
    monkeypatch.setattr(statevector, "_SHARED_WIDTH", 3)
    case = Case(encoding("initialize").compose(real_amplitudes(5, reps=1)), READOUTS["energy"])
    np.testing.assert_allclose(case.outputs(case.angles[:1])[0], case.oracle(case.values[0]), atol=1e-9)


def test_pauli_evolutions_follow_an_encoding():
    circuit = encoding("initialize")
    circuit.h(0)
    circuit.cz(0, 1)
    for labels, angle in zip(
        (["XXXYI", "XYXXI"], ["YZZZX"], ["IZZIZ"]), ParameterVector("t", 3), strict=True
    ):
        circuit.append(PauliEvolutionGate(SparsePauliOp(labels), angle), range(5))
    case = Case(circuit, READOUTS["observables"])
    case.circuit = circuit.decompose("PauliEvolution")
    np.testing.assert_allclose(case.outputs(case.angles), list(map(case.oracle, case.values)), atol=1e-9)


def test_a_sample_of_zeros_is_refused():
    case = Case(encoding("all").compose(real_amplitudes(5, reps=1)), READOUTS["classes"])
    with pytest.raises(ValueError, match="features are all zero"):
        case.outputs(0 * case.angles)


def test_what_is_no_plain_encoding_is_left_to_the_primitive():
    late, x = QuantumCircuit(1), Parameter("x")
    late.h(0)
    for circuit in late.compose(raw([x, 1.0])), raw([x * x, 1.0]), raw([abs(x + 40), 1.0]):
        assert not supports(lower(circuit, ()), Observables([SparsePauliOp("Z")]))
