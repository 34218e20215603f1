"""Unmodified hosts, trained end to end on Aer, on fake backends and behind the in-memory service."""

import copy
from types import SimpleNamespace

import numpy as np
import pytest
import qiskit_aer.primitives as aer
from qiskit import QuantumCircuit, generate_preset_pass_manager
from qiskit.circuit import ParameterVector
from qiskit.circuit.library import efficient_su2, real_amplitudes
from qiskit.primitives import DataBin, PubResult
from qiskit.quantum_info import SparsePauliOp, Statevector
from qiskit_aer.noise import NoiseModel, depolarizing_error
from qiskit_algorithms import VQE
from qiskit_algorithms.optimizers import ADAM, GradientDescent
from qiskit_ibm_runtime import Batch, Estimator, Sampler, Session
from qiskit_ibm_runtime.fake_provider import FakeFez, FakeManilaV2
from qiskit_ibm_runtime.utils.utils import is_isa_circuit
from qiskit_machine_learning.algorithms import VQC, NeuralNetworkClassifier
from qiskit_machine_learning.neural_networks import EstimatorQNN

from qiskit_wsbd import WSBD, Budget, Energy
from qiskit_wsbd.circuits.readout import Observables
from qiskit_wsbd.runners.faults import NonFiniteResult
from tests.models import finite_differences
from tests.problems.asking import problem_with
from tests.runners.cases import routing
from tests.spies import SpyEstimator

BACKEND = FakeManilaV2()
# Qubits 4 and 1 are not coupled, so every circuit is routed.
ROUTING = routing(BACKEND, [4, 1])
X, Y = np.array([[0.1, 0.0], [2.9, 0.2], [0.3, 0.1], [3.1, -0.1]]), np.array([0, 1, 0, 1])
ANSATZ, START = real_amplitudes(2, reps=1), np.array([0.6, 1.0, 0.9, 0.8])
HAMILTONIAN = SparsePauliOp(["IZ", "XI"], [1.0, 0.5])
NOISE = NoiseModel()
NOISE.add_all_qubit_quantum_error(depolarizing_error(0.01, 2), "cx")


def feature_map():
    circuit = QuantumCircuit(2)
    for qubit, angle in enumerate(ParameterVector("x", 2)):
        circuit.ry(angle, qubit)
    return circuit


def checked(kind):
    """`kind`, failing on any circuit that the backend would reject, which local mode does not."""

    class Checked(kind):
        def run(self, pubs, **options):
            pubs = list(pubs)
            for pub in pubs:
                circuit = pub[0] if isinstance(pub, tuple) else pub.circuit
                assert is_isa_circuit(circuit, BACKEND.target) == ""
            return super().run(pubs, **options)

    return Checked


def primitive_for(where, sampler):
    if where.startswith("aer"):
        options = {"backend_options": {"noise_model": NOISE}} if where == "aer noisy" else {}
        return checked(aer.SamplerV2 if sampler else aer.EstimatorV2)(options=options)
    mode = {"job": BACKEND, "batch": Batch(BACKEND), "session": Session(BACKEND)}[where]
    return checked(Sampler if sampler else Estimator)(mode, {"default_shots": 128})


EVERYWHERE = pytest.mark.parametrize("where", ["aer", "aer noisy", "job", "batch", "session"])


def descent(rate, maxiter):
    return WSBD(GradientDescent(learning_rate=rate), freeze_fraction=0, maxiter=maxiter, shots=128, seed=1)


@EVERYWHERE
def test_a_vqc_with_a_pass_manager_predicts_what_it_was_trained_to(where):
    sampler = primitive_for(where, sampler=True)
    options = copy.deepcopy(sampler.options)
    model = VQC(
        feature_map=feature_map(),
        ansatz=ANSATZ,
        sampler=sampler,
        pass_manager=ROUTING,
        optimizer=descent(0.5, 4),
        initial_point=np.array([1.6, 1.0, 0.9, 0.8]),
    ).fit(X, Y)
    states = [
        Statevector(feature_map().assign_parameters(x).compose(ANSATZ.assign_parameters(model.weights)))
        for x in X
    ]
    np.testing.assert_allclose(
        model.predict_proba(X), [state.probabilities([0]) for state in states], atol=0.2
    )
    np.testing.assert_array_equal(model.predict(X), Y)
    assert model.fit_result.fun < model.fit_result.history[0].loss / 2
    assert sampler.options == options


@EVERYWHERE
def test_an_estimator_classifier_learns_on_a_transpiled_circuit(where):
    inputs = feature_map()
    isa = ROUTING.run(inputs.compose(ANSATZ))
    network = EstimatorQNN(
        circuit=isa,
        estimator=primitive_for(where, sampler=False),
        observables=SparsePauliOp("IZ").apply_layout(isa.layout),
        input_params=inputs.parameters,
        weight_params=ANSATZ.parameters,
        default_precision=128**-0.5,
    )
    model = NeuralNetworkClassifier(network, optimizer=descent(0.4, 3), initial_point=START)
    model.fit(X[:2], 1 - 2 * Y[:2])
    assert model.fit_result.fun < model.fit_result.history[0].loss / 3
    np.testing.assert_array_equal(model.predict(X).ravel(), 1 - 2 * Y)


@EVERYWHERE
@pytest.mark.parametrize("host", ["VQE", "Energy"])
def test_an_energy_falls_on_the_logical_hamiltonian(where, host):
    estimator, optimizer = primitive_for(where, sampler=False), descent(0.8, 4)
    if host == "VQE":
        solver = VQE(estimator, ANSATZ, optimizer, initial_point=START, transpiler=ROUTING)
        solver.compute_minimum_eigenvalue(HAMILTONIAN)
    else:
        optimizer.minimize(Energy(ANSATZ, HAMILTONIAN, estimator, pass_manager=ROUTING), START)
    result = optimizer.last_result
    first, last = (
        Statevector(ANSATZ.assign_parameters(x)).expectation_value(HAMILTONIAN).real
        for x in (START, result.x)
    )
    assert first > 0 > -1 > last
    assert result.fun == pytest.approx(last, abs=0.45)


def test_parameters_that_the_transpiler_removes_or_merges_get_the_right_gradient():
    circuit, w = QuantumCircuit(2), ParameterVector("w", 5)
    circuit.ry(w[0], 0)
    circuit.rz(w[1], 0)
    circuit.rz(w[2], 0)
    circuit.sx(0)
    circuit.rz(w[3], 1)
    circuit.rz(-w[3], 1)
    circuit.cx(0, 1)
    circuit.rz(w[4], 1)
    x0, observable = np.array([0.4, 0.7, 0.2, 0.9, 1.3]), SparsePauliOp("ZI")

    def exact(x):
        return Statevector(circuit.assign_parameters(x)).expectation_value(observable).real

    optimizer = WSBD(GradientDescent(learning_rate=1.0), freeze_fraction=0, maxiter=1)
    manager = generate_preset_pass_manager(3, BACKEND, initial_layout=[4, 1], seed_transpiler=1)
    measured = QuantumCircuit(2, 2).compose(circuit)
    measured.measure([0, 1], [0, 1])
    isa = manager.run(measured)
    assert w[4] not in isa.parameters
    readout = Observables([observable.apply_layout(isa.layout)])
    problem = problem_with(
        circuit=isa, weights=list(w), readout=readout, primitive=checked(aer.EstimatorV2)()
    )
    result = optimizer.minimize(problem, x0)
    np.testing.assert_allclose(x0 - result.x, finite_differences(exact, x0), atol=1e-7)


@pytest.mark.parametrize("limit", [{"jobs": 6}, {"circuits": 100}, {"shots": 9000}, {"qpu_seconds": 16}])
def test_no_limit_is_passed_with_mitigation_retries_and_the_final_evaluation(device, limit):
    device.api.fates = [None, 9999, "reply lost"]
    energy = Energy(ANSATZ, HAMILTONIAN, Estimator(device), pass_manager=ROUTING, shots=100)
    result = WSBD(ADAM(), budget=Budget(**limit), seed=1).minimize(energy, START)
    ((unit, most),) = limit.items()
    assert (result.stop_reason, result.fun_samples) == ("budget", 1)
    assert most / 2 < getattr(result.cost, unit) <= most
    assert (result.cost.jobs, result.cost.shots) == (
        len(device.api.jobs),
        sum(job.shots for job in device.api.jobs),
    )


def test_a_device_that_bills_above_the_model_is_still_held_to_the_budget(device):
    device.api.bill = lambda job: 10
    energy = Energy(
        ANSATZ, SparsePauliOp("IZ"), Estimator(device, {"resilience_level": 0}), pass_manager=ROUTING, shots=8
    )
    result = WSBD(ADAM(), budget=Budget(qpu_seconds=45)).minimize(energy, START)
    assert result.cost.qpu_seconds == pytest.approx(10 * len(device.api.jobs)) == 40


def test_non_finite_results_never_reach_the_parameters():
    class Rotting(SpyEstimator):
        def _run_pub(self, pub):
            result = super()._run_pub(pub)
            result.data.evs[0] += np.inf if len(self.jobs) > 2 else 0
            return result

    optimizer = WSBD(ADAM(lr=0.1), seed=1)
    with pytest.raises(NonFiniteResult, match="last_result"):
        optimizer.minimize(Energy(ANSATZ, HAMILTONIAN, Rotting()), START)
    sound = WSBD(ADAM(lr=0.1), seed=1, maxiter=2).minimize(Energy(ANSATZ, HAMILTONIAN, SpyEstimator()), START)
    np.testing.assert_array_equal(optimizer.last_result.x, sound.x)


def test_a_step_on_a_hundred_qubits_is_isa_split_and_never_simulated(monkeypatch):
    backend, pubs = FakeFez(), []

    class Silent(Estimator):
        def run(self, sent):
            pubs.extend(sent)
            result = PubResult(DataBin(evs=np.zeros(sent[0].shape), shape=sent[0].shape))
            return SimpleNamespace(result=lambda: [result])

    monkeypatch.setattr("qiskit_wsbd.runners.builtin.simulator_for", None)
    ansatz = efficient_su2(100, reps=4, entanglement="pairwise")
    manager = generate_preset_pass_manager(1, backend, seed_transpiler=1)
    energy = Energy(ansatz, SparsePauliOp(["X" * 100, "Z" * 100]), Silent(backend), pass_manager=manager)
    result = WSBD.paper(freeze_fraction=0, maxiter=1).minimize(energy, np.ones(1000))

    *step, final = pubs
    assert (sum(pub.size for pub in step), final.size, result.cost.jobs) == (2001, 1, len(pubs))
    assert len(step) > 1
    assert all((2 * pub.size + 1) * 4096 <= 10**7 and pub.circuit is final.circuit for pub in step)
    assert is_isa_circuit(final.circuit, backend.target) == ""


def test_a_subclass_that_rounds_its_values_still_reaches_the_minimum():
    class Single(SpyEstimator):
        def _run_pub(self, pub):
            result = super()._run_pub(pub)
            result.data.evs[...] = result.data.evs.astype(np.float32)
            return result

    energy = Energy(ANSATZ, SparsePauliOp(["ZZ", "XI", "IX"]), Single())
    assert WSBD(seed=0).minimize(energy, [0.1, 0.5, 0.9, 0.3]).fun == pytest.approx(-np.sqrt(5), abs=1e-4)
