"""A rerun of a finished fit gives the same answers, and sends and counts nothing twice."""

from functools import partial

import numpy as np
import pytest
import qiskit_algorithms
from qiskit import generate_preset_pass_manager
from qiskit.circuit.library import HamiltonianGate
from qiskit.primitives import StatevectorEstimator, StatevectorSampler
from qiskit.quantum_info import SparsePauliOp, Statevector
from qiskit_ibm_runtime import Estimator
from qiskit_machine_learning.utils.loss_functions import L2Loss
from qiskit_optimization import minimum_eigensolvers

from qiskit_wsbd import WSBD, Budget, Energy, primitives
from tests.adapters.toys import ANSATZ, DIAGONAL, ISING, MODELS, REALS, START, X
from tests.runners.service import Device
from tests.spies import SpyEstimator, SpySampler, counts
from tests.wide import chain, ising

EXTRAS = [SparsePauliOp("ZI"), 0, SparsePauliOp("IZ")]


def assert_measured(result, tolerance):
    state = Statevector(ANSATZ.assign_parameters(result.optimal_point))
    wanted = [operator != 0 and state.expectation_value(operator).real for operator in EXTRAS]
    np.testing.assert_allclose([value for value, _ in result.aux_operators_evaluated], wanted, atol=tolerance)


@pytest.mark.parametrize("aggregation", [None, 0.5])
@pytest.mark.parametrize("package", [qiskit_algorithms, minimum_eigensolvers])
def test_a_sampling_solver(package, aggregation, tmp_path):
    spy = SpySampler(seed=np.random.default_rng(0))

    def run():
        optimizer = WSBD(budget=Budget(jobs=9), checkpoint=tmp_path / "fit.npz", seed=0)
        solver = package.SamplingVQE(
            spy, ANSATZ.copy(), optimizer, initial_point=START, aggregation=aggregation
        )
        result = solver.compute_minimum_eigenvalue(DIAGONAL, list(EXTRAS))
        assert solver.sampler is spy
        assert counts(result.optimizer_result.cost) == spy.counted()
        return result, len(spy.jobs)

    (first, sent), *reruns = run(), run(), run()
    assert sent <= 9
    assert_measured(first, 0.12)
    exact = Statevector(ANSATZ.assign_parameters(first.optimal_point)).probabilities()
    for outcome, share in first.eigenstate.items():
        assert share == pytest.approx(
            exact[outcome if package is minimum_eigensolvers else int(outcome, 2)], abs=0.06
        )
    for again, total in reruns:
        assert total == sent
        for name in ("eigenvalue", "eigenstate", "best_measurement", "aux_operators_evaluated"):
            assert getattr(again, name) == getattr(first, name)


def test_the_best_measurement_of_a_fit_on_the_built_in_simulator(tmp_path):
    def run():
        optimizer = WSBD(maxiter=4, checkpoint=tmp_path / "fit.npz", seed=0)
        solver = qiskit_algorithms.SamplingVQE(
            StatevectorSampler(), ANSATZ.copy(), optimizer, initial_point=START
        )
        result = solver.compute_minimum_eigenvalue(DIAGONAL)
        return result.best_measurement, result.eigenstate, result.optimizer_result.cost

    assert run() == run()


def test_vqe(tmp_path):
    spy = SpyEstimator()
    for _ in range(3):
        optimizer = WSBD(maxiter=3, checkpoint=tmp_path / "fit.npz", seed=0)
        solver = qiskit_algorithms.VQE(spy, ANSATZ, optimizer, initial_point=START)
        result = solver.compute_minimum_eigenvalue(ISING, EXTRAS)
        assert_measured(result, 1e-9)
        assert solver.estimator is spy
        assert counts(result.optimizer_result.cost) == spy.counted()
        assert len(spy.jobs) == len(result.optimizer_result.history) + 2


def test_a_function_on_a_device(tmp_path):
    device, sent = Device(), []
    device.api.bill = lambda job: 2
    isa = generate_preset_pass_manager(1, device).run(ANSATZ)
    operator, estimator = ISING.apply_layout(isa.layout), Estimator(device, options={"default_shots": 64})

    def cost(x):
        return estimator.run([(isa, operator, x)]).result()[0].data.evs

    for _ in range(3):
        optimizer = WSBD.paper(budget=Budget(jobs=25), checkpoint=tmp_path / "fit.npz", seed=0)
        assert optimizer.minimize(cost, START).cost.jobs == len(device.api.jobs)
        sent.append(len(device.api.jobs))
    assert sent == sent[:1] * 3


def test_an_energy_counts_each_job_once(tmp_path):
    energy = Energy(ANSATZ, ISING, spy := SpyEstimator())
    for steps in (5, 8, 8):
        WSBD(maxiter=steps, checkpoint=tmp_path / "fit.npz", seed=0).minimize(energy, START)
        assert counts(energy.cost) == spy.counted()


def cvar(optimizer, alpha=0.3, operator=DIAGONAL):
    solver = qiskit_algorithms.SamplingVQE(SpySampler(), ANSATZ.copy(), optimizer, aggregation=alpha)
    solver.initial_point = START
    solver.compute_minimum_eigenvalue(operator)


def evolution(optimizer, field=1.0):
    circuit = ANSATZ.copy()
    circuit.append(
        HamiltonianGate((ISING + SparsePauliOp("YI", field)).to_matrix(), ANSATZ.parameters[0]), [0, 1]
    )
    optimizer.minimize(Energy(circuit, ISING, shots=100), START)


def regression(optimizer, weight=1.0, centred=False):
    class Own(L2Loss):
        def evaluate(self, predict, target):
            return weight * (predict - centred * predict.mean() - target) ** 2

    MODELS["VQR"][0](SpyEstimator(), loss=Own(), optimizer=optimizer, initial_point=START).fit(X, REALS)


@pytest.mark.parametrize(
    ("fit", "change"),
    [
        (cvar, {"alpha": 0.6}),
        (cvar, {"operator": -DIAGONAL}),
        (evolution, {"field": 2.0}),
        (regression, {"weight": 2.0}),
        (partial(regression, centred=True), {"weight": 2.0}),
    ],
)
def test_a_checkpoint_knows_a_black_box_or_a_custom_loss_from_another(fit, change, tmp_path):
    for _ in range(2):
        fit(optimizer := WSBD(maxiter=2, checkpoint=tmp_path / "fit.npz", seed=0))
    assert any("Resumed" in note for note in optimizer.last_result.notes)
    with pytest.raises(ValueError, match="another problem"):
        fit(WSBD(maxiter=2, checkpoint=tmp_path / "fit.npz", seed=0), **change)


@pytest.mark.parametrize(
    ("estimator", "label", "message"),
    [
        (StatevectorEstimator, "I" * 59 + "Z", "cannot hold 60"),
        (primitives.Estimator, "X" * 60, "Light cones"),
    ],
)
def test_aux_operators_that_cannot_be_simulated_are_refused_before_the_fit(estimator, label, message):
    vqe = qiskit_algorithms.VQE(estimator(), chain(60, 1), WSBD(maxiter=1))
    with pytest.raises(ValueError, match=message):
        vqe.compute_minimum_eigenvalue(ising(60), [SparsePauliOp(label)])
    assert vqe.optimizer.last_result is None


def test_local_aux_operators_of_a_wide_circuit_are_measured():
    vqe = qiskit_algorithms.VQE(primitives.Estimator(), chain(60, 1), WSBD(maxiter=1))
    result = vqe.compute_minimum_eigenvalue(ising(60), [ising(60)])
    assert result.aux_operators_evaluated[0][0] == pytest.approx(result.eigenvalue)
