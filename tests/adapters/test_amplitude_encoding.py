"""Amplitude encodings as users meet them: in fits, dry runs, diagnostics and checkpoints."""

from dataclasses import replace

import numpy as np
import pytest
from qiskit.circuit import QuantumCircuit
from qiskit.circuit.library import real_amplitudes
from qiskit.primitives import StatevectorEstimator
from qiskit.quantum_info import SparsePauliOp, random_statevector
from qiskit_aer.primitives import EstimatorV2 as AerEstimator
from qiskit_machine_learning.algorithms import VQC
from qiskit_machine_learning.circuit.library import raw_feature_vector
from qiskit_machine_learning.neural_networks import EstimatorQNN

from qiskit_wsbd import WSBD, Energy
from qiskit_wsbd.adapters.networks import wiring
from qiskit_wsbd.circuits import preparation
from qiskit_wsbd.circuits.inlining import inlined
from qiskit_wsbd.problems.compiled import CompiledModel
from qiskit_wsbd.runners.connection import Connection
from qiskit_wsbd.runners.metering import Meter
from qiskit_wsbd.training.checkpoint.fingerprint import describe_problem, differences
from qiskit_wsbd.training.checkpoint.migration import describe_as_version_1

RNG = np.random.default_rng(0)
X = RNG.uniform(0.1, 3, (6, 16))
Y = np.arange(6) % 2
H = SparsePauliOp(["ZZII", "IXXI", "YIIY"], [1, 0.5, -0.3])


@pytest.fixture(autouse=True)
def small_states_stay_whole(monkeypatch):
    monkeypatch.setattr(preparation, "_LEAST_QUBITS", 4)


def prepared(method, width=4, seed=0):
    circuit = QuantumCircuit(width)
    getattr(circuit, method)(random_statevector(1 << width, seed=seed))
    return circuit.compose(real_amplitudes(width, reps=1))


def test_a_classifier_trains_on_the_simulator_and_reports_the_stock_loss():
    vqc = VQC(
        feature_map=raw_feature_vector(16), ansatz=real_amplitudes(4), optimizer=WSBD(maxiter=5, seed=0)
    )
    result = vqc.fit(X, Y).fit_result
    assert result.route == "built-in simulator"
    stock = vqc.neural_network.forward(X, vqc.weights)
    assert result.fun == pytest.approx(-np.log2(stock[np.arange(6), Y]).mean(), abs=1e-9)


@pytest.mark.parametrize(("shots", "tolerance"), [(None, 1e-7), (10**12, 1e-5)])
def test_derivatives_by_features_match_differences_of_the_stock_network(shots, tolerance):
    encoding, ansatz = raw_feature_vector(16), real_amplitudes(4, reps=1)
    qnn = EstimatorQNN(
        circuit=encoding.compose(ansatz),
        observables=[H, SparsePauliOp("ZIIZ")],
        input_params=encoding.parameters,
        weight_params=ansatz.parameters,
        default_precision=0,
    )
    x, cotangent = np.linspace(0, 2, 8), np.array([[0.5, -2.0]])
    plus, minus = (qnn.forward(X[0] + h * np.eye(16), x) for h in (1e-5, -1e-5))
    model, execution = wiring(qnn)
    compiled = CompiledModel(model, Connection(replace(execution, shots=shots), Meter(), RNG))
    plan, samples = model.angles.plan(np.arange(8), model.live_links), model.angles.encode(X[:1])
    found = compiled.vjp(x, samples, lambda _: cotangent, plan, shots, by_inputs=True)[2]
    np.testing.assert_allclose(found, cotangent @ (plus - minus).T / 2e-5, atol=tolerance)


@pytest.mark.parametrize("method", ["initialize", "prepare_state"])
def test_primitives_can_run_a_fixed_state(method):
    ansatz, x = prepared(method), np.linspace(0, 2, 8)
    expected = StatevectorEstimator().run([(ansatz, H, x)]).result()[0].data.evs
    assert len(Energy(ansatz, H).problem.model.lowered.gates) == 12
    for estimator in None, AerEstimator():
        assert Energy(ansatz, H, estimator)(x) == pytest.approx(expected, abs=1e-8)
    fits = [
        WSBD.paper(maxiter=1, seed=0, simulator=own).minimize(Energy(ansatz, H), x) for own in (True, False)
    ]
    assert [fit.route for fit in fits] == ["built-in simulator", "StatevectorEstimator"]
    np.testing.assert_allclose(fits[0].x, fits[1].x, atol=1e-8)


@pytest.mark.parametrize("width", [4, 13])
def test_a_checkpoint_knows_a_state_as_gates_too_and_tells_states_apart(width):
    def problem(seed):
        circuit = QuantumCircuit(width).compose(prepared("initialize", seed=seed))
        circuit.h(range(width))
        return Energy(circuit, "Z" * width).problem

    whole = problem(0)
    as_gates = replace(whole, model=replace(whole.model, circuit=inlined(whole.circuit)))
    for describe in describe_problem, describe_as_version_1:
        assert not differences(describe(as_gates), describe(whole))
    assert not differences(describe_problem(problem(0)), describe_problem(whole))
    assert differences(describe_problem(problem(1)), describe_problem(whole))
