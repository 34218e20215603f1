from dataclasses import replace

import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.circuit import ParameterVector
from qiskit.circuit.library import qaoa_ansatz, real_amplitudes, zz_feature_map
from qiskit.quantum_info import SparsePauliOp
from qiskit_machine_learning.circuit.library import qnn_circuit
from qiskit_machine_learning.neural_networks import EstimatorQNN

from qiskit_wsbd import WSBD, Budget, Problem
from qiskit_wsbd.circuits.readout import Classes, Observables
from qiskit_wsbd.problems.losses import Absolute, CrossEntropy, Linear, Squared
from qiskit_wsbd.runners.connection import Execution
from qiskit_wsbd.training.loop import Fit
from tests.models import ising, state
from tests.problems.asking import problem_with
from tests.spies import SpySampler, counts

either_shots = pytest.mark.parametrize("least", [1, 1000], ids=["free shots", "fixed shots"])


def energy(ansatz, operator, least=1):
    readout = Observables([operator])
    return problem_with(circuit=ansatz, weights=list(ansatz.parameters), readout=readout, least_shots=least)


def error(ansatz, operator, x):
    exact = state(ansatz, ansatz.parameters, x).expectation_value(operator).real
    return exact - np.linalg.eigvalsh(operator.to_matrix())[0]


def fit(problem, start, seed=0, bounds=None, **options):
    return WSBD(seed=seed, **{"shots": 1000} | options).minimize(problem, start, bounds=bounds)


def rotation(angle):
    """RY(angle(w)) read in Z."""
    circuit = QuantumCircuit(1)
    circuit.ry(angle(ParameterVector("w", 1)[0]), 0)
    return circuit, SparsePauliOp("Z")


def shifted_wave(loss, samples, least=1):
    """RY(x + w), with targets that w = 1 fits best."""
    w, x, circuit = ParameterVector("w", 1), ParameterVector("x", 1), QuantumCircuit(1)
    circuit.ry(x[0], 0)
    circuit.ry(w[0], 0)
    features = np.linspace(0.3, 6, samples)[:, None]
    targets, readout = np.cos(features + 1), Observables([SparsePauliOp("Z")])
    if isinstance(loss, CrossEntropy):
        targets, readout = np.hstack([1 + targets, 1 - targets]) / 2, Classes([0], int, 2)
    if isinstance(loss, Linear):
        targets = -targets
    data = {"features": features, "targets": targets, "least_shots": least}
    return problem_with(circuit=circuit, weights=w, inputs=x, readout=readout, loss=loss, **data)


@either_shots
def test_it_finds_a_ground_state_and_stops(least):
    ansatz, operator, start = ising(3, 2)
    result = fit(energy(ansatz, operator, least), start)
    assert result.stop_reason == "converged"
    assert error(ansatz, operator, result.x) < 0.03


@either_shots
@pytest.mark.parametrize(
    "loss", [Linear(), Squared(), Absolute(), CrossEntropy()], ids=lambda x: type(x).__name__
)
def test_every_loss_is_minimised(loss, least):
    result = fit(shifted_wave(loss, 60, least), [0.0])
    assert result.stop_reason == "converged"
    # −Σ cos(x + w)·cos(x + 1) is itself a sinusoid of w, whose minimum is only near 1.
    x = np.linspace(0.3, 6, 60)
    best = -np.angle(np.exp(1j * x) @ np.cos(x + 1)) if loss.linear else 1
    assert result.x[0] == pytest.approx(best, abs=0.1)


@pytest.mark.parametrize("loss", [Squared(), Absolute(), CrossEntropy()], ids=lambda x: type(x).__name__)
def test_one_sample(loss):
    assert fit(shifted_wave(loss, 1), [0.2]).x[0] == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize("scale", [1e-3, 1, -2, 500])
def test_a_scaled_angle_leaves_its_maximum(scale):
    result = fit(energy(*rotation(lambda w: scale * w)), [0.0])
    assert np.cos(scale * result.x[0]) < -0.999


def test_a_nonlinear_angle():
    assert np.cos(fit(energy(*rotation(lambda w: w * w)), [1.0]).x[0] ** 2) < -0.999


@either_shots
def test_qaoa_reaches_the_known_optimum_of_a_ring(least):
    """One round cuts three quarters of a ring's edges (Farhi et al., arXiv:1411.4028)."""
    operator = SparsePauliOp.from_sparse_list([("ZZ", [i, (i + 1) % 8], 0.5) for i in range(8)], 8)
    ansatz = qaoa_ansatz(operator)
    result = fit(energy(ansatz, operator, least), [0.1, 0.2])
    assert error(ansatz, operator, result.x) == pytest.approx(2, abs=0.02)


def test_a_loss_that_is_zero_everywhere_stops_where_it_began():
    problem = replace(energy(*rotation(lambda w: w)), targets=np.zeros((1, 1)))
    result = fit(problem, [0.5])
    assert (result.stop_reason, result.x.tolist()) == ("converged", [0.5])


def test_it_stops_where_the_optimum_has_no_shot_noise():
    ansatz, operator = real_amplitudes(4, reps=5), SparsePauliOp(["IIIZ", "IIZI", "IZII", "ZIII"])
    result = fit(energy(ansatz, operator), np.random.default_rng(0).random(24))
    assert result.stop_reason == "converged"
    assert error(ansatz, operator, result.x) < 0.01


@either_shots
@pytest.mark.parametrize(
    "change", [lambda h: 100 * h, lambda h: 1e-6 * h, lambda h: h + 50 * SparsePauliOp("III")]
)
def test_scaling_or_shifting_the_loss_changes_nothing(change, least):
    ansatz, operator, start = ising(3)
    plain, changed = (
        fit(energy(ansatz, h, least), start, maxiter=25).x for h in (operator, change(operator))
    )
    assert changed == pytest.approx(plain, abs=1e-6)


@pytest.mark.parametrize("shots", [1, 10**8])
def test_a_deep_circuit_is_stable_at_any_noise(shots):
    ansatz, operator, start = ising(3, 15)
    result = fit(energy(ansatz, operator, shots), start, shots=shots, maxiter=800)
    assert error(ansatz, operator, result.x) < (0.1 if shots == 1 else 0.01)


def test_a_long_run_does_not_average_across_a_curved_valley():
    ansatz, operator, start = ising(3, 8)
    short, long = (
        np.median(
            [
                error(ansatz, operator, fit(energy(ansatz, operator, 1000), start, s, maxiter=n).x)
                for s in range(15)
            ]
        )
        for n in (100, 1000)
    )
    assert long < short / 2


def test_costly_rows_freeze_most_parameters_and_each_gets_a_turn_first():
    ansatz, operator, start = ising(3, 15)
    cheap, costly = (fit(energy(ansatz, operator, least), start, maxiter=20).history for least in (1, 1000))
    assert len(costly[0].active) < 96 / 2 < len(cheap[0].active)
    turns = np.concatenate([record.active for record in costly])
    assert len(set(turns[:80])) == 80


def test_a_budget_in_circuits_takes_all_the_shots():
    ansatz, operator, start = ising(3)
    cost = fit(energy(ansatz, operator), start, budget=Budget(circuits=300)).cost
    assert cost.shots == 1000 * cost.circuits


def test_the_users_batch_size_and_shots_hold():
    spy = SpySampler(default_shots=300)
    problem = replace(shifted_wave(CrossEntropy(), 9), execution=Execution(primitive=spy))
    result = fit(problem, [0.0], shots=None, batch_size=5, maxiter=3)
    for job in spy.jobs[:3]:
        assert len(np.unique(job.pubs[0].parameter_values.as_array()[:, 0])) == 5
    assert max(pub.shots for job in spy.jobs for pub in job.pubs) <= 300
    assert counts(result.cost) == spy.counted()


def test_a_bound_holds_one_parameter_and_does_not_slow_the_other():
    w, circuit = ParameterVector("w", 2), QuantumCircuit(2)
    circuit.ry(w[0], 0)
    circuit.ry(w[1], 1)
    problem = energy(circuit, SparsePauliOp(["IZ", "ZI"], [30, 1]))
    assert fit(problem, [1, 1], bounds=[(0, 1.5), (0, 4)]).x == pytest.approx([1.5, np.pi], abs=0.05)


def noisy(function, noise):
    rng = np.random.default_rng(0)
    return lambda x: function(x) + noise * rng.normal()


@pytest.mark.parametrize("frequency", [1, 6])
def test_a_black_box_finds_its_own_shifts(frequency):
    def waves(x):
        return -np.cos(frequency * x - 1).sum() - np.cos(frequency * (x[0] - x[1]))

    result = WSBD(seed=0).minimize(noisy(waves, 0.1), np.zeros(4))
    assert result.stop_reason == "converged"
    assert waves(result.x) < -4.97


def test_a_black_box_without_a_ceiling_does_not_diverge():
    def valley(x):
        return 100 * (x[1] - x[0] ** 2) ** 2 + (1 - x[0]) ** 2

    assert valley(WSBD(seed=0, maxiter=300).minimize(noisy(valley, 0.01), [-1.0, 1.0]).x) < 0.6


def test_a_black_box_is_never_called_outside_its_bounds():
    def bowl(x):
        assert ((x >= 0) & (x <= 1)).all()
        return ((x - [2, 0.5]) ** 2).sum()

    result = WSBD(seed=0).minimize(noisy(bowl, 0.01), [0.0, 0.0], bounds=[(0, 1)] * 2)
    assert result.x == pytest.approx([1, 0.5], abs=0.03)


def test_a_black_box_that_repeats_its_noise():
    def counted(x):
        return np.random.default_rng(1).binomial(1000, np.cos(x / 2) ** 2).sum() / 1000

    assert np.cos(WSBD(seed=0).minimize(counted, [1.0, 2.0]).x).max() < -0.99


def test_rounding_does_not_pick_the_way_down_from_a_maximum():
    """With 4 shots the two sides of a maximum often tie, and every seed must ignore the operator's scale."""
    circuit, w = QuantumCircuit(3), ParameterVector("w", 3)
    for qubit in range(3):
        circuit.ry(w[qubit], qubit)
    operator = SparsePauliOp(["ZZI", "IZZ", "IIZ"], [0.1, 0.7, 0.3])
    for seed in range(30):
        plain, scaled = (
            fit(energy(circuit, h, 4), np.zeros(3), seed, shots=4, maxiter=3).x
            for h in (operator, 100 * operator)
        )
        assert scaled == pytest.approx(plain, abs=1e-6)


def test_a_fit_to_random_labels_is_reheated_twice_and_then_stops(monkeypatch):
    restarts, restart = [], Fit.restart
    monkeypatch.setattr(Fit, "restart", lambda *arguments: (restarts.append(1), restart(*arguments)))
    rng, (circuit, inputs, weights) = (
        np.random.default_rng(0),
        qnn_circuit(None, zz_feature_map(2), real_amplitudes(2)),
    )
    qnn = EstimatorQNN(circuit=circuit, input_params=inputs, weight_params=weights)
    problem = Problem(qnn, rng.random((400, 2)), rng.choice([-1, 1], 400), loss="squared_error", shots=100)
    result = WSBD(seed=0).minimize(problem, rng.uniform(0, 6, qnn.num_weights))
    assert (result.stop_reason, len(restarts)) == ("converged", 1 + 2)
