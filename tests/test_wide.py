"""Wide circuits, through the interfaces that users call."""

import numpy as np
import pytest
from qiskit.circuit.library import qaoa_ansatz
from qiskit.primitives import StatevectorEstimator, StatevectorSampler
from qiskit_algorithms import QAOA, VQE

from qiskit_wsbd import WSBD, Budget, Energy
from qiskit_wsbd.diagnostics import check_model
from qiskit_wsbd.primitives import Estimator
from tests.wide import chain, ising

WIDTH = 40
ANSATZ, OPERATOR = chain(WIDTH, 1), ising(WIDTH)
START = np.random.default_rng(0).uniform(0, 1, ANSATZ.num_parameters)


def test_qaoa_on_a_ring_reaches_its_known_optimum():
    ring = OPERATOR.from_sparse_list([("ZZ", [q, (q + 1) % WIDTH], 1) for q in range(WIDTH)], WIDTH)
    result = WSBD(seed=0).minimize(Energy(qaoa_ansatz(ring), ring), [-0.3, 0.3])
    assert result.fun == pytest.approx(-WIDTH / 2)


@pytest.mark.parametrize("estimator", [StatevectorEstimator, Estimator])
def test_vqe_passes_the_best_product_state(estimator):
    vqe = VQE(estimator(), ANSATZ, WSBD(seed=0, maxiter=60), initial_point=START)
    assert vqe.compute_minimum_eigenvalue(OPERATOR).eigenvalue < -(1 + 0.8**2 / 4) * (WIDTH - 1)


def test_a_sampling_host_is_refused_with_a_way_out():
    qaoa = QAOA(StatevectorSampler(), WSBD(maxiter=1))
    with pytest.raises(ValueError, match="whole outcomes, while an Energy"):
        qaoa.compute_minimum_eigenvalue(OPERATOR[: WIDTH - 1])


def test_the_dry_run_foresees_the_fit():
    optimizer, energy = WSBD(seed=0, budget=Budget(qpu_seconds=40)), Energy(ANSATZ, OPERATOR, shots=256)
    estimate = optimizer.estimate(energy, x0=START)
    assert "ideal simulation" in estimate.basis
    assert estimate.fit == optimizer.minimize(energy, START).cost


def test_the_model_check_measures_gradients():
    check = check_model(Energy(ANSATZ, OPERATOR), at=START, seed=0)
    moves = np.eye(len(START))[check.layers == 0] * np.pi / 2
    energy = Energy(ANSATZ, OPERATOR)
    slopes = [(energy(START + move) - energy(START - move)) / 2 for move in moves]
    assert check.gradient[0] == pytest.approx(np.sqrt(np.mean(np.square(slopes))))


def test_a_checkpoint_knows_a_wide_circuit_by_what_it_computes(tmp_path):
    def fit(ansatz, steps):
        optimizer = WSBD(seed=0, maxiter=steps, checkpoint=tmp_path / "fit")
        return optimizer.minimize(Energy(ansatz, OPERATOR), START)

    fit(ANSATZ, 2)
    assert fit(ANSATZ.decompose("cz"), 4).nit == 4
    changed = ANSATZ.copy()
    changed.ry(0.1, 7)
    with pytest.raises(ValueError, match="circuit's outputs"):
        fit(changed, 6)
