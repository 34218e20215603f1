"""Qiskit's own algorithms on the primitives, with no WSBD."""

import numpy as np
import pytest
from qiskit.circuit.library import real_amplitudes, z_feature_map, zz_feature_map
from qiskit.primitives import StatevectorEstimator
from qiskit.quantum_info import SparsePauliOp, Statevector
from qiskit_algorithms import QAOA, VQD, VQE, gradients
from qiskit_algorithms.optimizers import COBYLA, L_BFGS_B
from qiskit_algorithms.state_fidelities import ComputeUncompute
from qiskit_machine_learning import state_fidelities
from qiskit_machine_learning.circuit.library import raw_feature_vector
from qiskit_machine_learning.kernels import FidelityQuantumKernel, FidelityStatevectorKernel
from qiskit_machine_learning.neural_networks import EstimatorQNN, SamplerQNN
from qiskit_machine_learning.primitives import QMLEstimator, QMLSampler

from qiskit_wsbd.primitives import Estimator, Sampler

ANSATZ = real_amplitudes(2, reps=1)
HAMILTONIAN = SparsePauliOp(["ZZ", "XI", "IX", "ZI"], [1, 0.5, 0.5, 0.8])
LEVELS = np.linalg.eigvalsh(HAMILTONIAN.to_matrix())
START = np.array([0.3, -0.8, 1.1, 0.5])
X = np.random.default_rng(0).uniform(0.1, 2, (4, 2))


def test_vqe_with_a_gradient_class():
    gradient = gradients.ParamShiftEstimatorGradient(estimator := Estimator())
    vqe = VQE(estimator, ANSATZ, L_BFGS_B(), gradient=gradient, initial_point=START)
    result = vqe.compute_minimum_eigenvalue(HAMILTONIAN, aux_operators=[HAMILTONIAN @ HAMILTONIAN])
    assert result.eigenvalue == pytest.approx(LEVELS[0])
    assert result.aux_operators_evaluated[0][0] == pytest.approx(LEVELS[0] ** 2)


def test_vqd():
    fidelity = ComputeUncompute(Sampler(default_shots=4000, seed=1))
    vqd = VQD(Estimator(), fidelity, ANSATZ, COBYLA(maxiter=80), k=2, betas=[4, 4], initial_point=START)
    assert vqd.compute_eigenvalues(HAMILTONIAN).eigenvalues.real == pytest.approx(LEVELS[:2], abs=0.1)


def test_qaoa():
    qaoa = QAOA(Sampler(seed=1), COBYLA(maxiter=10), initial_point=[0.3, 0.3])
    result = qaoa.compute_minimum_eigenvalue(SparsePauliOp(["ZZI", "IZZ", "IIZ"]))
    assert result.best_measurement["bitstring"] == "101"


@pytest.mark.parametrize("kind", [gradients.ParamShiftEstimatorGradient, gradients.LinCombEstimatorGradient])
def test_estimator_gradients(kind):
    found, expected = (
        kind(estimator).run([ANSATZ], [HAMILTONIAN], [START]).result().gradients[0]
        for estimator in (Estimator(), StatevectorEstimator())
    )
    assert found == pytest.approx(expected, abs=1e-12)


def test_sampler_gradients():
    gradient = gradients.ParamShiftSamplerGradient(Sampler(default_shots=50_000, seed=1))
    found = gradient.run([ANSATZ.measure_all(inplace=False)], [START]).result().gradients[0][0]
    step = np.eye(4)[0] * 1e-6
    plus, minus = (
        Statevector(ANSATZ.assign_parameters(x)).probabilities() for x in (START + step, START - step)
    )
    assert [found[outcome] for outcome in range(4)] == pytest.approx((plus - minus) / 2e-6, abs=0.01)


def test_a_quantum_kernel():
    fidelity = state_fidelities.ComputeUncompute(Sampler(default_shots=50_000, seed=1))
    found = FidelityQuantumKernel(feature_map=zz_feature_map(2), fidelity=fidelity).evaluate(X)
    assert found == pytest.approx(
        FidelityStatevectorKernel(feature_map=zz_feature_map(2)).evaluate(X), abs=0.01
    )


def networks(features):
    wiring = {
        "circuit": features.compose(ANSATZ),
        "input_params": features.parameters,
        "weight_params": ANSATZ.parameters,
    }
    estimators, samplers = (
        (Estimator(), QMLEstimator()),
        (Sampler(default_shots=50_000, seed=1), QMLSampler()),
    )
    yield (
        [EstimatorQNN(**wiring, estimator=estimator, default_precision=0) for estimator in estimators],
        1e-12,
    )
    yield [SamplerQNN(**wiring, sampler=sampler) for sampler in samplers], 0.01


def test_networks_forward_and_backward():
    for (own, stock), error in networks(z_feature_map(2)):
        assert own.forward(X, START) == pytest.approx(stock.forward(X, START), abs=error)
        assert own.backward(X[:1], START)[1] == pytest.approx(stock.backward(X[:1], START)[1], abs=error)


def test_networks_with_amplitude_encoding():
    amplitudes = np.hstack([X, -X[::-1]])
    for (own, stock), error in networks(raw_feature_vector(4)):
        assert own.forward(amplitudes, START) == pytest.approx(stock.forward(amplitudes, START), abs=error)
